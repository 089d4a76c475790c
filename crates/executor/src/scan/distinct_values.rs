//! Walks over the distinct values of a column, by asking again and again for the least that is above the last.

use base::Result;
use expr::Register;
use types::Value;

use crate::operator::{Context, Input, Operator};

pub struct DistinctValues {
    /// They leave the least value in `source`, and the least that is above `current`.
    pub first: Input,
    pub later: Input,
    pub source: Register,
    pub current: Register,
    pub ends_with_null: bool,
    /// The value that was given last.
    pub last: Option<Value>,
}

impl Operator for DistinctValues {
    fn open(&mut self, _: &mut Context<'_>) -> Result<()> {
        self.last = None;
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let search = match self.last.take() {
            None => &mut self.first,
            Some(Value::Null) => return Ok(false),
            Some(last) => {
                cx.registers[self.current] = last;
                &mut self.later
            }
        };
        search.open(cx)?;
        let is_found = search.next(cx)?;
        let value = if is_found { cx.registers[self.source].clone() } else { Value::Null };
        cx.registers[self.current] = self.last.insert(value).clone();
        Ok(is_found || self.ends_with_null)
    }

    fn close(&mut self) {
        self.last = None;
        self.first.close();
        self.later.close();
    }
}
