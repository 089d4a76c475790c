//! Merge join of inputs that are already sorted, as the inner side of a nested loop.
//!
//! Each run asks for the rows of one key. The keys come in ascending order, so the input is read only once: it skips to the
//! key, and keeps that key's rows in case the next run asks for it again. A key that is out of order starts the input afresh,
//! so the answer never depends on the outer order.

use std::cmp::Ordering;

use base::Result;

use crate::keys::{ComputedKey, compare_keys};
use crate::memory::spool::RegisterSpool;
use crate::memory::{ParkedRow, recycle};
use crate::operator::{Context, Input, Operator};

pub struct MergeSide {
    input: Input,
    own_key: ComputedKey,
    sought_key: ComputedKey,
    /// The last key that was asked for, which is empty before the first, and its rows.
    key: Vec<u8>,
    rows: RegisterSpool,
    /// How many of those this run has left.
    left: usize,
    /// The first row after them. Its key is the last that `own_key` has computed.
    ahead: ParkedRow,
    has_more: bool,
}

impl MergeSide {
    pub fn new(input: Input, own_key: ComputedKey, sought_key: ComputedKey, rows: RegisterSpool) -> MergeSide {
        let ahead = ParkedRow::new(rows.registers.clone());
        MergeSide { input, own_key, sought_key, key: Vec::new(), rows, left: 0, ahead, has_more: false }
    }

    /// NULLs sort last, and match nothing.
    #[inline]
    fn advance(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.has_more = self.input.next(cx)? && self.own_key.compute(cx)?.is_some();
        Ok(())
    }

    /// The input's current row is in the registers.
    fn gather(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.rows.rows.clear();
        while self.has_more {
            match compare_keys(self.own_key.encoder.key(), &self.key) {
                Ordering::Less => {}
                Ordering::Equal => self.rows.save(cx)?,
                Ordering::Greater => break,
            }
            self.advance(cx)?;
        }
        self.ahead.park(cx.registers);
        Ok(())
    }
}

impl Operator for MergeSide {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.left = 0;
        let Some(sought) = self.sought_key.compute(cx)? else { return Ok(()) };
        let order = if self.key.is_empty() { Ordering::Less } else { compare_keys(sought, &self.key) };
        if order.is_ne() {
            sought.clone_into(&mut self.key);
            if order.is_lt() {
                self.input.open(cx)?;
                self.advance(cx)?;
            } else {
                self.ahead.resume(cx.registers);
            }
            self.gather(cx)?;
        }
        self.left = self.rows.rows.len();
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        if self.left == 0 {
            return Ok(false);
        }
        self.left -= 1;
        self.rows.restore(self.rows.rows.len() - self.left - 1, cx.registers).map(|()| true)
    }

    fn close(&mut self) {
        recycle(&mut self.key);
        self.rows.rows.clear();
        self.ahead.close();
        self.own_key.encoder.close();
        self.sought_key.encoder.close();
        self.input.close();
    }
}
