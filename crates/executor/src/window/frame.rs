//! Window frames: which rows of its partition a window function sees from the current row. The rules are SQL's, as in
//! PostgreSQL's `nodeWindowAgg.c`.
//!
//! *Peers* are rows that tie under the window's ORDER BY. An offset counts rows (ROWS), groups of peers (GROUPS), or a
//! distance between sort keys (RANGE). With the keys `1 3 3 4`, `BETWEEN 1 PRECEDING AND CURRENT ROW` gives the second row
//! these frames:
//!
//! ```text
//! ROWS    1 3       the row before, and itself
//! GROUPS  1 3 3     the group before, and its peers
//! RANGE     3 3     all keys from 2 to 3
//! ```
//!
//! EXCLUDE then cuts a hole, so a frame is at most three ranges of rows.

use std::ops::Range;

use base::{Result, bail};
use expr::Program;
use functions::Body;
use ir::{FrameExclusion, FrameUnit, SortOrder};
use types::Value;

use crate::aggregate::Signature;
use crate::memory::spool::Spool;
use crate::operator::Context;

/// The rows of a partition, and a position among them.
pub struct PartitionCursor<'a> {
    pub rows: &'a mut Spool,
    /// Where each group of peers begins, and then the number of rows.
    pub groups: &'a [usize],
    pub row: usize,
    pub group: usize,
}

impl PartitionCursor<'_> {
    pub fn peers(&self) -> Range<usize> {
        self.groups[self.group]..self.groups[self.group + 1]
    }
}

pub enum Bound {
    Unbounded,
    CurrentRow,
    Offset(Box<Offset>),
}

pub struct Offset {
    pub preceding: bool,
    pub compute: Program,
    pub amount: Value,
    pub in_range: Option<Signature>,
    /// Where the bound of a RANGE was for the row before. It only ever moves forward.
    pub reached: usize,
}

pub struct Frame {
    pub unit: FrameUnit,
    /// The start and the end.
    pub bounds: [Bound; 2],
    pub exclusion: FrameExclusion,
    /// Where a row has its first sort key, and that key's order.
    pub key: Option<(usize, SortOrder)>,
}

impl Frame {
    pub fn compute_offsets(&mut self, cx: &mut Context<'_>) -> Result<()> {
        for (bound, which) in self.bounds.iter_mut().zip(["starting", "ending"]) {
            let Bound::Offset(offset) = bound else { continue };
            offset.amount = offset.compute.value(cx)?.clone();
            if offset.amount.is_null() {
                bail!(NULL_VALUE_NOT_ALLOWED, "frame {which} offset must not be null");
            } else if offset.in_range.is_none() && offset.amount.as_int() < 0 {
                bail!(INVALID_PRECEDING_OR_FOLLOWING_SIZE, "frame {which} offset must not be negative");
            }
        }
        Ok(())
    }

    /// The frame, before any exclusion. It must be asked for each row in turn.
    pub fn span(&mut self, cursor: &mut PartitionCursor<'_>, cx: &mut Context<'_>) -> Result<Range<usize>> {
        let start = self.edge(false, cursor, cx)?;
        debug_assert!(start <= cursor.rows.len(), "a frame starts within its partition");
        Ok(start..self.edge(true, cursor, cx)?.max(start))
    }

    /// What is left of a span after the exclusion, in order.
    pub fn parts(&self, span: Range<usize>, cursor: &PartitionCursor<'_>) -> [Range<usize>; 3] {
        let (current, clip) = (cursor.row..cursor.row + 1, |at: usize| at.clamp(span.start, span.end));
        let (excluded, kept) = match self.exclusion {
            FrameExclusion::NoOthers => (0..0, 0..0),
            FrameExclusion::CurrentRow => (current, 0..0),
            FrameExclusion::Group => (cursor.peers(), 0..0),
            FrameExclusion::Ties => (cursor.peers(), current),
        };
        [span.start..clip(excluded.start), clip(kept.start)..clip(kept.end), clip(excluded.end)..span.end]
    }

    /// The first row of the frame, or the first one past it.
    fn edge(&mut self, is_end: bool, cursor: &mut PartitionCursor<'_>, cx: &mut Context<'_>) -> Result<usize> {
        let (past, rows) = (usize::from(is_end), cursor.rows.len());
        let steps = match (&mut self.bounds[past], self.key) {
            (Bound::Unbounded, _) => return Ok(past * rows),
            (Bound::CurrentRow, _) => 0,
            (Bound::Offset(offset), Some(key)) if self.unit == FrameUnit::Range => {
                return offset.seek(is_end, key, cursor, cx);
            }
            (Bound::Offset(offset), _) => offset.amount.as_int() as isize * if offset.preceding { -1 } else { 1 },
        };
        Ok(match self.unit {
            FrameUnit::Rows => (cursor.row + past).saturating_add_signed(steps).min(rows),
            _ => cursor.groups[(cursor.group + past).saturating_add_signed(steps).min(cursor.groups.len() - 1)],
        })
    }
}

impl Offset {
    fn seek(
        &mut self,
        is_end: bool,
        (slot, order): (usize, SortOrder),
        cursor: &mut PartitionCursor<'_>,
        cx: &mut Context<'_>,
    ) -> Result<usize> {
        let Some(signature @ Signature { function: functions::Function { body: Body::Scalar(in_range), .. }, .. }) =
            &self.in_range
        else {
            unreachable!("a RANGE has its measure")
        };
        let base = cursor.rows.row(cursor.row)?[slot].clone();
        if cursor.row == 0 {
            self.reached = 0;
        }
        if base.is_null() {
            return Ok(cursor.groups[cursor.group + usize::from(is_end)]);
        }
        let subtracts = Value::Bool(self.preceding != order.descending);
        let less = Value::Bool(is_end != order.descending);
        while self.reached < cursor.rows.len() {
            let value = &cursor.rows.row(self.reached)?[slot];
            let is_before_edge = match value {
                Value::Null => order.nulls_first,
                _ => {
                    in_range(&mut signature.call(cx.host), &[value, &base, &self.amount, &subtracts, &less])?.is_true()
                        == is_end
                }
            };
            if !is_before_edge {
                break;
            }
            self.reached += 1;
        }
        Ok(self.reached)
    }
}
