//! Moving aggregates: an aggregate follows its frame from row to row, and does not start afresh for each.
//!
//! Rows that enter the frame are added. There are three ways to be rid of those that leave it:
//!
//! 1. An aggregate with an exact inverse takes them back. When `sum(x)` moves from rows 1..4 to 2..5, row 1 is subtracted.
//! 2. An associative one, such as `max`, uses the *two-stacks* algorithm (Tangwongsan, Hirzel and Schneider, 2017). The
//!    frame is a front part, for which the result of every suffix is stored, and a back part, which is accumulated. Once the
//!    front is used up, the whole frame becomes the front. So each row is visited twice.
//! 3. Any other starts afresh, as a sum of floats must if it is to be rounded as in PostgreSQL.
//!
//! ```text
//! rows              7  2  5 | 1  3
//! max of a suffix   7  5  5 |    3 accumulated      max from the second row on = max(5, 3)
//! ```

use std::ops::Range;

use base::Result;
use expr::{any_null, with_args};
use functions::Accumulator;
use types::Value;

use super::WindowCall;
use super::partition::Partition;
use crate::memory::spool::Spool;
use crate::operator::Context;

pub struct MovingAggregate {
    accumulator: Box<dyn Accumulator>,
    /// The rows in the accumulator.
    rows: Range<usize>,
    /// The result for each suffix of the front part, shortest first. That part ends where `rows` begins.
    suffixes: Option<Box<Spool>>,
    /// The last frame, and its result.
    last: Option<(Range<usize>, Value)>,
}

impl MovingAggregate {
    /// The first row that it has not seen.
    pub fn end(&self) -> usize {
        self.rows.end
    }
}

impl WindowCall {
    #[inline]
    fn takes(&self, values: &[Value]) -> bool {
        self.filter.is_none_or(|slot| values[slot].is_true())
            && !(self.signature.function.strict && any_null(values, &self.args))
    }

    fn add_rows(
        &self,
        accumulator: &mut dyn Accumulator,
        rows: Range<usize>,
        partition: &mut Partition,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        let mut call = self.signature.call(cx.host);
        for row in rows {
            runtime::yield_point()?;
            let values = partition.values(row)?;
            if self.takes(values) {
                with_args(values, &self.args, |args| call.accumulate(accumulator, args))?;
            }
        }
        Ok(())
    }

    /// False if a row cannot be taken back, which leaves the accumulator of no use.
    fn remove_rows(
        &self,
        accumulator: &mut dyn Accumulator,
        rows: Range<usize>,
        partition: &mut Partition,
    ) -> Result<bool> {
        for row in rows {
            runtime::yield_point()?;
            let values = partition.values(row)?;
            if self.takes(values) && !with_args(values, &self.args, |args| accumulator.remove(args)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Aggregates a frame that has a hole.
    pub(super) fn recompute(
        &self,
        frame: &[Range<usize>; 3],
        partition: &mut Partition,
        cx: &mut Context<'_>,
    ) -> Result<Value> {
        let mut accumulator = self.signature.start(&[]);
        for part in frame {
            self.add_rows(&mut *accumulator, part.clone(), partition, cx)?;
        }
        self.signature.call(cx.host).result_of(&mut *accumulator)
    }

    /// Moves the aggregate on from the last row's frame.
    pub(super) fn slide(
        &self,
        state: &mut Option<MovingAggregate>,
        frame: Range<usize>,
        partition: &mut Partition,
        cx: &mut Context<'_>,
    ) -> Result<Value> {
        let state = match state {
            Some(MovingAggregate { last: Some((last, result)), .. }) if *last == frame => return Ok(result.clone()),
            Some(state) if frame.start < state.rows.end && state.rows.end <= frame.end => state,
            _ => state.insert(self.empty_at(frame.start)),
        };
        // Sharing the state of an aggregate would keep it from growing in place.
        state.last = None;
        if state.rows.start < frame.start {
            self.leave_behind(state, &frame, partition, cx)?;
        }
        self.add_rows(&mut *state.accumulator, state.rows.end..frame.end, partition, cx)?;
        state.rows.end = frame.end;
        let mut call = self.signature.call(cx.host);
        let mut result = call.result_of(&mut *state.accumulator)?;
        if frame.start < state.rows.start {
            let suffixes = state.suffixes.as_mut().expect("a frame's start only moves forward");
            let front = &suffixes.row(state.rows.start - 1 - frame.start)?[0];
            result = call.combine(&mut *state.accumulator, front, &result)?;
        }
        state.last = Some((frame, result.clone()));
        Ok(result)
    }

    fn empty_at(&self, row: usize) -> MovingAggregate {
        MovingAggregate { accumulator: self.signature.start(&[]), rows: row..row, suffixes: None, last: None }
    }

    /// Rids the accumulator of the rows before the frame.
    fn leave_behind(
        &self,
        state: &mut MovingAggregate,
        frame: &Range<usize>,
        partition: &mut Partition,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        if !state.accumulator.is_associative() {
            if self.remove_rows(&mut *state.accumulator, state.rows.start..frame.start, partition)? {
                state.rows.start = frame.start;
            } else {
                *state = self.empty_at(frame.start);
            }
            return Ok(());
        }
        let suffixes = state.suffixes.get_or_insert_with(|| Spool::new(vec![self.signature.result_type.def()]).into());
        suffixes.clear();
        let mut result = Value::Null;
        for row in frame.clone().rev() {
            runtime::yield_point()?;
            let values = partition.values(row)?;
            if self.takes(values) {
                result =
                    self.signature.call(cx.host).combine(&mut *state.accumulator, &values[self.args[0]], &result)?;
            }
            suffixes.push(cx.host, [&result].into_iter())?;
        }
        (state.accumulator, state.rows) = (self.signature.start(&[]), frame.end..frame.end);
        Ok(())
    }
}
