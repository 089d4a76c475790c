//! The operators that make rows without reading a tree.

use base::Result;
use expr::Program;

use crate::operator::{Context, Input, Operator};

/// Each program makes a row. An empty one gives a row with no columns.
pub struct Values {
    pub rows: Vec<Program>,
    pub position: usize,
}

impl Operator for Values {
    fn open(&mut self, _: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let Some(row) = self.rows.get(self.position) else { return Ok(false) };
        self.position += 1;
        runtime::yield_point()?;
        row.run(cx)?;
        Ok(true)
    }

    fn close(&mut self) {}
}

pub struct Append {
    pub inputs: Vec<Input>,
    pub current: usize,
}

impl Operator for Append {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.current = 0;
        self.inputs[0].open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while !self.inputs[self.current].next(cx)? {
            self.current += 1;
            let Some(input) = self.inputs.get_mut(self.current) else { return Ok(false) };
            input.open(cx)?;
        }
        Ok(true)
    }

    fn close(&mut self) {
        for input in &mut self.inputs {
            input.close();
        }
    }
}
