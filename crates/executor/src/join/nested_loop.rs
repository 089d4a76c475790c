//! The nested-loop join, and the hash table that spares a correlated scan from being repeated.
//!
//! The inner input is opened again for each outer row. If it is a scan with a condition such as `inner.k = outer.k` and no
//! index, [`HashLookup`] hashes it by `k` at its second use, and answers from the table from then on.

use base::Result;
use expr::{Program, Register};
use planner::plan::JoinKind;

use crate::join::hash::JoinTable;
use crate::keys::ComputedKey;
use crate::operator::{Context, Input, Operator};

/// A probe's table cannot spill, so it is allowed this many times a hash table's memory. Past that the scan is repeated.
const PROBE_MEMORY_FACTOR: usize = 16;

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LookupState {
    /// Not opened yet. The first use scans, since a table would not pay for a single use.
    Unused,
    UsedOnce,
    Built,
    TooLarge,
}

pub struct HashLookup {
    pub input: Input,
    pub own_key: ComputedKey,
    pub sought_key: ComputedKey,
    pub table: JoinTable,
    pub stage: LookupState,
    pub candidate: Option<usize>,
    /// Whether the rows come from the input this time.
    pub scans: bool,
}

impl HashLookup {
    fn build(&mut self, cx: &mut Context<'_>) -> Result<LookupState> {
        let limit_bytes =
            cx.hash_limit_bytes().saturating_mul(PROBE_MEMORY_FACTOR).min(crate::memory::STATEMENT_LIMIT_BYTES / 8);
        self.input.open(cx)?;
        while self.input.next(cx)? {
            if let Some(key) = self.own_key.compute(cx)? {
                self.table.add(Some(key), cx)?;
            }
            if self.table.bytes() > limit_bytes {
                self.table.clear(cx);
                return Ok(LookupState::TooLarge);
            }
        }
        Ok(LookupState::Built)
    }
}

impl Operator for HashLookup {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.stage = match self.stage {
            LookupState::Unused => LookupState::UsedOnce,
            LookupState::UsedOnce => self.build(cx)?,
            settled => settled,
        };
        let sought = self.sought_key.compute(cx)?;
        self.scans = sought.is_some() && self.stage != LookupState::Built;
        self.candidate = sought.and_then(|key| self.table.first(key));
        if self.scans { self.input.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.scans && self.input.next(cx)? {
            if self.own_key.compute(cx)? == Some(self.sought_key.encoder.key()) {
                return Ok(true);
            }
        }
        runtime::yield_point()?;
        let Some(row) = self.candidate else { return Ok(false) };
        self.candidate = self.table.restore(row, cx.registers);
        Ok(true)
    }

    fn close(&mut self) {
        self.stage = LookupState::Unused;
        self.table.close();
        self.own_key.encoder.close();
        self.sought_key.encoder.close();
        self.input.close();
    }
}
