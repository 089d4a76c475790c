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

use super::partition::Partition;
use crate::aggregate::Signature;
use crate::operator::Context;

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

    pub fn uses_peers(&self) -> bool {
        let is_bounded = self.bounds.iter().any(|bound| !matches!(bound, Bound::Unbounded));
        (self.unit != FrameUnit::Rows && is_bounded)
            || matches!(self.exclusion, FrameExclusion::Group | FrameExclusion::Ties)
    }

    pub fn starts_with_partition(&self) -> bool {
        matches!(self.bounds[0], Bound::Unbounded)
    }

    /// The first row that is needed to find the bounds of later frames.
    pub fn first_needed(&self, partition: &Partition) -> usize {
        let mut first = partition.row;
        for bound in &self.bounds {
            match (bound, self.unit) {
                (Bound::Offset(offset), FrameUnit::Range) => first = first.min(offset.reached),
                (Bound::Offset(offset), FrameUnit::Groups) if offset.preceding => {
                    let group = partition.group.saturating_sub(offset.amount.as_int() as usize);
                    first = first.min(partition.group_start(group));
                }
                _ => {}
            }
        }
        first
    }

    /// The frame, before any exclusion, which has then been read. It must be asked for each row in turn.
    #[inline]
    pub fn span(&mut self, partition: &mut Partition, cx: &mut Context<'_>) -> Result<Range<usize>> {
        let start = self.edge(false, partition, cx)?;
        debug_assert!(start <= partition.len(), "a frame starts within its partition");
        Ok(start..self.edge(true, partition, cx)?.max(start))
    }

    /// What is left of a span after the exclusion, in order. Peers that have not been read lie beyond the span.
    pub fn parts(&self, span: &Range<usize>, partition: &Partition) -> [Range<usize>; 3] {
        let (current, clip) = (partition.row..partition.row + 1, |at: usize| at.clamp(span.start, span.end));
        let (excluded, kept) = match self.exclusion {
            FrameExclusion::NoOthers => (0..0, 0..0),
            FrameExclusion::CurrentRow => (current, 0..0),
            FrameExclusion::Group => (partition.peers(), 0..0),
            FrameExclusion::Ties => (partition.peers(), current),
        };
        [span.start..clip(excluded.start), clip(kept.start)..clip(kept.end), clip(excluded.end)..span.end]
    }

    /// The first row of the frame, or the first one past it.
    #[inline]
    fn edge(&mut self, is_end: bool, partition: &mut Partition, cx: &mut Context<'_>) -> Result<usize> {
        let past = usize::from(is_end);
        let steps = match (&mut self.bounds[past], self.key) {
            (Bound::Unbounded, _) if is_end => return partition.read_rows(usize::MAX, cx).map(|()| partition.len()),
            (Bound::Unbounded, _) => return Ok(0),
            (Bound::CurrentRow, _) => 0,
            (Bound::Offset(offset), Some(key)) if self.unit == FrameUnit::Range => {
                return offset.seek(is_end, key, partition, cx);
            }
            (Bound::Offset(offset), _) => offset.amount.as_int() as isize * if offset.preceding { -1 } else { 1 },
        };
        if self.unit != FrameUnit::Rows {
            return partition.read_to_group((partition.group + past).saturating_add_signed(steps), cx);
        }
        let edge = (partition.row + past).saturating_add_signed(steps);
        partition.read_rows(edge, cx)?;
        Ok(edge.min(partition.len()))
    }
}

impl Offset {
    fn seek(
        &mut self,
        is_end: bool,
        (slot, order): (usize, SortOrder),
        partition: &mut Partition,
        cx: &mut Context<'_>,
    ) -> Result<usize> {
        let Some(signature @ Signature { function: functions::Function { body: Body::Scalar(in_range), .. }, .. }) =
            &self.in_range
        else {
            unreachable!("a RANGE has its measure")
        };
        let base = partition.values(partition.row)?[slot].clone();
        if partition.row == 0 {
            self.reached = 0;
        }
        if base.is_null() {
            return partition.read_to_group(partition.group + usize::from(is_end), cx);
        }
        let subtracts = Value::Bool(self.preceding != order.descending);
        let less = Value::Bool(is_end != order.descending);
        loop {
            partition.read_rows(self.reached + 1, cx)?;
            if self.reached == partition.len() {
                break;
            }
            let value = &partition.values(self.reached)?[slot];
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
