//! Streaming aggregation, for an input that has the rows of each group together. It holds one group at a time, and gives it as
//! soon as the next begins.

use base::Result;
use expr::Program;

use super::AggregateCall;
use crate::keys::KeyRuns;
use crate::memory::ParkedRow;
use crate::operator::{Context, Input, Operator};

pub struct SortedAggregate {
    pub input: Input,
    pub compute_key: Program,
    pub runs: KeyRuns,
    pub calls: Vec<AggregateCall>,
    /// What is kept from the first row of the group.
    pub first: ParkedRow,
    /// The first row of the next group.
    pub ahead: ParkedRow,
    pub has_more: bool,
}

impl SortedAggregate {
    /// Moves the input on. Says whether that gives another row of the same group.
    #[inline]
    fn advance(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.has_more = self.input.next(cx)?;
        if !self.has_more {
            return Ok(false);
        }
        self.compute_key.run(cx)?;
        let is_new = self.runs.begins(cx.registers);
        if is_new {
            self.ahead.park(cx.registers);
        }
        Ok(!is_new)
    }
}

impl Operator for SortedAggregate {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.runs.restart();
        self.input.open(cx)?;
        self.advance(cx).map(drop)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if !self.has_more {
            return Ok(false);
        }
        self.ahead.resume(cx.registers);
        self.first.park(cx.registers);
        for call in &mut self.calls {
            call.forget_groups(cx);
            call.start_group();
        }
        loop {
            self.calls.iter_mut().try_for_each(|call| call.add(cx, 0))?;
            if !self.advance(cx)? {
                break;
            }
        }
        self.calls.iter_mut().try_for_each(|call| call.accumulate_sorted(cx))?;
        self.first.resume(cx.registers);
        self.calls.iter_mut().try_for_each(|call| call.finish(cx, 0)).map(|()| true)
    }

    fn close(&mut self) {
        self.runs.close();
        self.first.close();
        self.ahead.close();
        self.calls.iter_mut().for_each(AggregateCall::close);
        self.input.close();
    }
}
