//! The simple operators with one input.

use base::{Result, bail};
use expr::{Program, Register};
use types::Value;

use crate::context::{Context, Input, Operator};
use crate::keys::{KeyEncoder, KeyTable};
use crate::memory::RowStore;

pub struct Filter {
    pub input: Input,
    pub condition: Program,
}

impl Operator for Filter {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.input.next(cx)? {
            if self.condition.is_true(cx)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Gate {
    pub input: Input,
    pub condition: Program,
    pub is_open: bool,
}

impl Operator for Gate {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_open = self.condition.is_true(cx)?;
        if self.is_open { self.input.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        Ok(self.is_open && self.input.next(cx)?)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Project {
    pub input: Input,
    pub columns: Program,
}

impl Operator for Project {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if !self.input.next(cx)? {
            return Ok(false);
        }
        self.columns.run(cx)?;
        Ok(true)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Limit {
    pub input: Input,
    pub limit: Option<Program>,
    pub offset: Option<Program>,
    pub bound: Register,
    pub to_skip: i64,
    pub to_give: i64,
}

impl Operator for Limit {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let mut count = |program: &Option<Program>| -> Result<Option<i64>> {
            let Some(program) = program else { return Ok(None) };
            Ok(Some(program.value(cx)?).filter(|value| !value.is_null()).map(Value::as_int))
        };
        self.to_skip = count(&self.offset)?.unwrap_or(0);
        if self.to_skip < 0 {
            bail!(INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE, "OFFSET must not be negative");
        }
        self.to_give = count(&self.limit)?.unwrap_or(i64::MAX);
        if self.to_give < 0 {
            bail!(INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "LIMIT must not be negative");
        }
        cx.registers[self.bound].set_int(self.to_give.saturating_add(self.to_skip));
        if self.to_give > 0 { self.input.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.to_give > 0 && self.input.next(cx)? {
            if self.to_skip == 0 {
                self.to_give -= 1;
                return Ok(true);
            }
            self.to_skip -= 1;
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Distinct {
    pub input: Input,
    pub key: KeyEncoder,
    pub seen: KeyTable,
}

impl Operator for Distinct {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.seen.clear(cx.memory);
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.input.next(cx)? {
            if let (_, true) = self.seen.insert(self.key.encode(cx.registers), cx.memory)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.key.close();
        self.seen.close();
        self.input.close();
    }
}

pub struct Materialize {
    pub input: Input,
    pub rows: RowStore,
    pub reusable: bool,
    pub is_filled: bool,
    pub position: usize,
}

impl Operator for Materialize {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        if !(self.reusable && self.is_filled) {
            self.rows.clear(cx.memory);
            self.input.open(cx)?;
            while self.input.next(cx)? {
                self.rows.save(cx.registers, cx.memory, 0)?;
            }
            self.is_filled = true;
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::breathe()?;
        if self.position == self.rows.len() {
            return Ok(false);
        }
        self.rows.restore(self.position, cx.registers);
        self.position += 1;
        Ok(true)
    }

    fn close(&mut self) {
        self.is_filled = false;
        self.rows.close();
        self.input.close();
    }
}
