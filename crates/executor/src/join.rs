//! Nested loops, and the hash table that spares a correlated scan from being repeated.

use base::Result;
use expr::{Program, Register};
use planner::plan::JoinKind;

use crate::context::{Context, Input, Operator};
use crate::hash_join::{Key, Table};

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
pub enum ProbeStage {
    /// A table would not pay for a single use.
    Unused,
    UsedOnce,
    Built,
    TooLarge,
}

pub struct Probe {
    pub input: Input,
    pub own_key: Key,
    pub sought_key: Key,
    pub table: Table,
    pub stage: ProbeStage,
    pub candidate: Option<usize>,
    /// Whether the rows come from the input this time.
    pub scans: bool,
}

impl Probe {
    fn build(&mut self, cx: &mut Context<'_>) -> Result<ProbeStage> {
        let limit_bytes =
            cx.hash_limit_bytes().saturating_mul(PROBE_MEMORY_FACTOR).min(crate::memory::STATEMENT_LIMIT_BYTES / 8);
        self.input.open(cx)?;
        while self.input.next(cx)? {
            if let Some(key) = self.own_key.compute(cx)? {
                self.table.add(Some(key), cx)?;
            }
            if self.table.bytes() > limit_bytes {
                self.table.clear(cx);
                return Ok(ProbeStage::TooLarge);
            }
        }
        Ok(ProbeStage::Built)
    }
}

impl Operator for Probe {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.stage = match self.stage {
            ProbeStage::Unused => ProbeStage::UsedOnce,
            ProbeStage::UsedOnce => self.build(cx)?,
            settled => settled,
        };
        let sought = self.sought_key.compute(cx)?;
        self.scans = sought.is_some() && self.stage != ProbeStage::Built;
        self.candidate = sought.and_then(|key| self.table.first(key));
        if self.scans { self.input.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.scans && self.input.next(cx)? {
            if self.own_key.compute(cx)? == Some(self.sought_key.encoder.key()) {
                return Ok(true);
            }
        }
        runtime::breathe()?;
        let Some(row) = self.candidate else { return Ok(false) };
        self.candidate = self.table.restore(row, cx.registers);
        Ok(true)
    }

    fn close(&mut self) {
        self.stage = ProbeStage::Unused;
        self.table.close();
        self.own_key.encoder.close();
        self.sought_key.encoder.close();
        self.input.close();
    }
}
