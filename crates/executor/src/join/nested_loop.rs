//! The nested-loop join: the inner input is opened again for each outer row.

use base::Result;
use expr::{Program, Register};
use planner::plan::JoinKind;

use crate::operator::{Context, Input, Operator};

pub struct NestedLoop {
    pub outer: Input,
    pub inner: Input,
    pub kind: JoinKind,
    pub condition: Option<Program>,
    pub inner_registers: Vec<Register>,
    pub has_outer_row: bool,
    pub matched: bool,
}

impl Operator for NestedLoop {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.has_outer_row = false;
        self.outer.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            if !self.has_outer_row {
                if !self.outer.next(cx)? {
                    return Ok(false);
                }
                self.inner.open(cx)?;
                (self.has_outer_row, self.matched) = (true, false);
            }
            while self.inner.next(cx)? {
                if cx.holds(&self.condition)? {
                    self.matched = true;
                    if self.kind == JoinKind::Anti {
                        break;
                    }
                    self.has_outer_row = self.kind != JoinKind::Semi;
                    return Ok(true);
                }
            }
            self.has_outer_row = false;
            if !self.matched && matches!(self.kind, JoinKind::Left | JoinKind::Anti) {
                cx.set_null(&self.inner_registers);
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        self.outer.close();
        self.inner.close();
    }
}
