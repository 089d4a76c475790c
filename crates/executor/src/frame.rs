//! Which rows of its partition a window's frame holds.

use std::ops::Range;

use base::{Result, bail};
use expr::Program;
use functions::Body;
use ir::{FrameExclusion, FrameUnit, SortOrder};
use types::Value;

use crate::aggregate::Signature;
use crate::context::Context;
use crate::spool::Spool;

/// The rows of a partition, and a position among them.
pub struct Place<'a> {
    pub rows: &'a mut Spool,
    /// Where each group of peers begins, and then the number of rows.
    pub groups: &'a [usize],
    pub row: usize,
    pub group: usize,
}

impl Place<'_> {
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
    pub fn span(&mut self, place: &mut Place<'_>, cx: &mut Context<'_>) -> Result<Range<usize>> {
        let start = self.edge(false, place, cx)?;
        Ok(start..self.edge(true, place, cx)?.max(start))
    }

    /// What is left of a span after the exclusion, in order.
    pub fn parts(&self, span: Range<usize>, place: &Place<'_>) -> [Range<usize>; 3] {
        let (current, clip) = (place.row..place.row + 1, |at: usize| at.clamp(span.start, span.end));
        let (excluded, kept) = match self.exclusion {
            FrameExclusion::NoOthers => (0..0, 0..0),
            FrameExclusion::CurrentRow => (current, 0..0),
            FrameExclusion::Group => (place.peers(), 0..0),
            FrameExclusion::Ties => (place.peers(), current),
        };
        [span.start..clip(excluded.start), clip(kept.start)..clip(kept.end), clip(excluded.end)..span.end]
    }

    /// The first row of the frame, or the first one past it.
    fn edge(&mut self, is_end: bool, place: &mut Place<'_>, cx: &mut Context<'_>) -> Result<usize> {
        let (past, rows) = (usize::from(is_end), place.rows.len());
        let steps = match (&mut self.bounds[past], self.key) {
            (Bound::Unbounded, _) => return Ok(past * rows),
            (Bound::CurrentRow, _) => 0,
            (Bound::Offset(offset), Some(key)) if self.unit == FrameUnit::Range => {
                return offset.seek(is_end, key, place, cx);
            }
            (Bound::Offset(offset), _) => offset.amount.as_int() as isize * if offset.preceding { -1 } else { 1 },
        };
        Ok(match self.unit {
            FrameUnit::Rows => (place.row + past).saturating_add_signed(steps).min(rows),
            _ => place.groups[(place.group + past).saturating_add_signed(steps).min(place.groups.len() - 1)],
        })
    }
}

impl Offset {
    fn seek(
        &mut self,
        is_end: bool,
        (slot, order): (usize, SortOrder),
        place: &mut Place<'_>,
        cx: &mut Context<'_>,
    ) -> Result<usize> {
        let Some(signature @ Signature { function: functions::Function { body: Body::Scalar(in_range), .. }, .. }) =
            &self.in_range
        else {
            unreachable!("a RANGE has its measure")
        };
        let base = place.rows.row(place.row)?[slot].clone();
        if place.row == 0 {
            self.reached = 0;
        }
        if base.is_null() {
            return Ok(place.groups[place.group + usize::from(is_end)]);
        }
        let (subtracts, less) =
            (Value::Bool(self.preceding != order.descending), Value::Bool(is_end != order.descending));
        while self.reached < place.rows.len() {
            let value = &place.rows.row(self.reached)?[slot];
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
