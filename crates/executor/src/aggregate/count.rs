//! `count(*)` and nothing else, over all rows. It needs no values, so its input can [pass over](Operator::skip) the rows.

use base::Result;
use expr::Register;

use crate::operator::{Context, Input, Operator};

pub struct CountRows {
    pub input: Input,
    pub result: Register,
    pub is_done: bool,
}

impl Operator for CountRows {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_done = false;
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if std::mem::replace(&mut self.is_done, true) {
            return Ok(false);
        }
        let count = self.input.skip(u64::MAX, cx)?;
        cx.registers[self.result].set_int(count as i64);
        Ok(true)
    }

    fn close(&mut self) {
        self.input.close();
    }
}
