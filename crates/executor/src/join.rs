//! Nested-loop and hash joins.

use base::Result;
use expr::{Program, Register};
use ir::JoinKind;

use crate::context::{Context, Input, Operator};
use crate::keys::{KeyEncoder, KeyTable};
use crate::memory::{RowStore, recycle};

pub struct NestedLoop {
    pub outer: Input,
    pub inner: Input,
    pub condition: Option<Program>,
    /// In a left join, what to null for an outer row that has no partner.
    pub nullable: Option<Vec<Register>>,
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
                    return Ok(true);
                }
            }
            self.has_outer_row = false;
            if let Some(nullable) = self.nullable.as_ref().filter(|_| !self.matched) {
                cx.set_null(nullable);
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        self.outer.close();
        self.inner.close();
    }
}

/// One input of a hash join, with its key.
pub struct Keyed {
    pub input: Input,
    pub compute_key: Program,
    pub key: KeyEncoder,
}

impl Keyed {
    /// The current row's key, unless it has a NULL and so equals no other.
    fn key(&mut self, cx: &mut Context<'_>) -> Result<Option<&[u8]>> {
        self.compute_key.run(cx)?;
        Ok(if self.key.has_null(cx.registers) { None } else { Some(self.key.encode(cx.registers)) })
    }

    fn close(&mut self) {
        self.key.close();
        self.input.close();
    }
}

/// A stored row's place among those with the same key.
struct Link {
    next: Option<usize>,
    matched: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    NeedsProbe,
    Matching {
        candidate: Option<usize>,
        matched: bool,
    },
    /// Giving the stored rows that found no partner, from this one on.
    Leftovers(usize),
    Done,
}

pub struct HashJoin {
    probe: Keyed,
    build: Keyed,
    condition: Option<Program>,
    keeps_probe_rows: bool,
    keeps_build_rows: bool,
    probe_registers: Vec<Register>,
    reusable: bool,
    is_built: bool,
    keys: KeyTable,
    /// The first and the last row for each key.
    chains: Vec<(usize, usize)>,
    links: Vec<Link>,
    rows: RowStore,
    phase: Phase,
}

impl HashJoin {
    pub fn new(plan: &planner::plan::HashJoin, probe: Keyed, build: Keyed, condition: Option<Program>) -> HashJoin {
        HashJoin {
            probe,
            build,
            condition,
            keeps_probe_rows: matches!(plan.kind, JoinKind::Left | JoinKind::Full),
            keeps_build_rows: matches!(plan.kind, JoinKind::Right | JoinKind::Full),
            probe_registers: crate::build::registers(&plan.probe_columns),
            reusable: plan.reusable,
            is_built: false,
            keys: KeyTable::default(),
            chains: Vec::new(),
            links: Vec::new(),
            rows: RowStore::new(crate::build::registers(&plan.build_columns)),
            phase: Phase::Done,
        }
    }

    fn build_table(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.keys.clear(cx.memory);
        self.rows.clear(cx.memory);
        self.chains.clear();
        self.links.clear();
        self.build.input.open(cx)?;
        while self.build.input.next(cx)? {
            let row = self.links.len();
            match self.build.key(cx)?.map(|key| self.keys.insert(key, cx.memory)).transpose()? {
                Some((_, true)) => self.chains.push((row, row)),
                Some((number, false)) => {
                    self.links[std::mem::replace(&mut self.chains[number].1, row)].next = Some(row)
                }
                None if self.keeps_build_rows => {}
                None => continue,
            }
            self.links.push(Link { next: None, matched: false });
            self.rows.save(cx.registers, cx.memory, size_of::<(Link, (usize, usize))>())?;
        }
        self.is_built = true;
        Ok(())
    }
}

impl Operator for HashJoin {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if !(self.reusable && self.is_built) {
            self.build_table(cx)?;
        } else if self.keeps_build_rows {
            self.links.iter_mut().for_each(|link| link.matched = false);
        }
        if self.links.is_empty() && !self.keeps_probe_rows {
            self.phase = Phase::Done;
            return Ok(());
        }
        self.phase = Phase::NeedsProbe;
        self.probe.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            runtime::breathe()?;
            match self.phase {
                Phase::NeedsProbe if self.probe.input.next(cx)? => {
                    let number = self.probe.key(cx)?.and_then(|key| self.keys.find(key));
                    self.phase = Phase::Matching { candidate: number.map(|at| self.chains[at].0), matched: false };
                }
                Phase::NeedsProbe if self.keeps_build_rows => {
                    cx.set_null(&self.probe_registers);
                    self.phase = Phase::Leftovers(0);
                }
                Phase::Matching { candidate: Some(row), matched } => {
                    self.rows.restore(row, cx.registers);
                    let matches = cx.holds(&self.condition)?;
                    self.phase = Phase::Matching { candidate: self.links[row].next, matched: matched || matches };
                    if matches {
                        self.links[row].matched = true;
                        return Ok(true);
                    }
                }
                Phase::Matching { candidate: None, matched } => {
                    self.phase = Phase::NeedsProbe;
                    if self.keeps_probe_rows && !matched {
                        cx.set_null(self.rows.registers());
                        return Ok(true);
                    }
                }
                Phase::Leftovers(row) if row < self.links.len() => {
                    self.phase = Phase::Leftovers(row + 1);
                    if !self.links[row].matched {
                        self.rows.restore(row, cx.registers);
                        return Ok(true);
                    }
                }
                Phase::NeedsProbe | Phase::Leftovers(_) | Phase::Done => return Ok(false),
            }
        }
    }

    fn close(&mut self) {
        self.is_built = false;
        self.keys.close();
        self.rows.close();
        recycle(&mut self.chains);
        recycle(&mut self.links);
        self.probe.close();
        self.build.close();
    }
}
