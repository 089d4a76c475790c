//! Incremental sort, for rows that are already in the order of the first keys.
//!
//! It sorts a batch at a time, and a batch ends only where those keys change. So `ORDER BY created_at, id LIMIT 20` reads
//! about 20 entries of an index on `created_at`.

use base::Result;
use expr::Register;

use super::{RowSorter, bound_in};
use crate::keys::KeyRuns;
use crate::memory::ParkedRow;
use crate::operator::{Context, Input, Operator};

/// Short runs are sorted together, since each sort has a cost of its own.
const MIN_BATCH_ROWS: usize = 32;

pub struct IncrementalSort {
    pub input: Input,
    pub runs: KeyRuns,
    pub rows: RowSorter,
    pub bound: Option<Register>,
    /// How many more rows can be wanted, if that is known.
    pub wanted: Option<usize>,
    /// The first row of the next batch, which had to be read to tell that the last had ended.
    pub ahead: ParkedRow,
    pub has_more: bool,
}

impl IncrementalSort {
    /// The batch's first row is in the registers.
    fn sort_batch(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let (least, mut count) = (self.wanted.map_or(MIN_BATCH_ROWS, |wanted| wanted.min(MIN_BATCH_ROWS)), 0);
        self.rows.start(cx, self.wanted);
        self.runs.begins(cx.registers);
        loop {
            self.rows.push(cx, &[])?;
            count += 1;
            self.has_more = self.input.next(cx)?;
            if !self.has_more || (self.runs.begins(cx.registers) && count >= least) {
                break;
            }
        }
        self.ahead.park(cx.registers);
        self.wanted = self.wanted.and_then(|wanted| wanted.checked_sub(count)).filter(|&wanted| wanted > 0);
        self.rows.sort(cx)
    }
}

impl Operator for IncrementalSort {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.wanted = bound_in(self.bound, cx);
        self.input.open(cx)?;
        self.has_more = self.input.next(cx)?;
        if self.has_more {
            return self.sort_batch(cx);
        }
        self.rows.start(cx, None);
        self.rows.sort(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.rows.next(cx.registers)?.is_none() {
            if !self.has_more {
                return Ok(false);
            }
            self.ahead.resume(cx.registers);
            self.sort_batch(cx)?;
        }
        Ok(true)
    }

    fn close(&mut self) {
        self.runs.close();
        self.rows.close();
        self.ahead.close();
        self.input.close();
    }
}
