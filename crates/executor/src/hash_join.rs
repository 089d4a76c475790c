//! Hash joins, and merge joins.
//!
//! When the table outgrows its memory, both inputs are sorted by key. Then the table holds one stretch of keys at a time,
//! and is probed by the rows of the same stretch. A merge join is that from the start, with short stretches.

use base::Result;
use expr::{Program, Register};
use planner::plan::JoinKind;
use types::Value;

use crate::context::{Context, Input, Operator};
use crate::keys::{KeyEncoder, KeyTable};
use crate::memory::{RowStore, recycle, reserve};
use crate::order::RowSorter;

/// A stretch of sorted rows that stays in the cache.
const STRETCH_BYTES: usize = 16 << 10;
/// What a row is sorted by if its key has a NULL. All other keys follow it.
const NULL_KEY: &[u8] = &[0];
const NONE: u32 = u32::MAX;

pub struct Key {
    pub compute: Program,
    pub encoder: KeyEncoder,
}

impl Key {
    /// The current row's, unless it has a NULL and so equals no other.
    #[inline]
    pub fn compute(&mut self, cx: &mut Context<'_>) -> Result<Option<&[u8]>> {
        self.compute.run(cx)?;
        Ok(if self.encoder.has_null(cx.registers) { None } else { Some(self.encoder.encode_after(&[1], cx.registers)) })
    }
}

/// A stored row's key, and the next row that has it.
struct Link {
    key: u32,
    next: u32,
    matched: bool,
}

/// Rows by their keys, in the order in which they came.
pub struct Table {
    keys: KeyTable,
    /// The first and the last row for each key.
    chains: Vec<[u32; 2]>,
    links: Vec<Link>,
    rows: RowStore,
}

impl Table {
    pub fn new(registers: Vec<Register>) -> Table {
        Table { keys: KeyTable::default(), chains: Vec::new(), links: Vec::new(), rows: RowStore::new(registers) }
    }

    pub fn add(&mut self, key: Option<&[u8]>, cx: &mut Context<'_>) -> Result<()> {
        let (row, found) = (self.links.len() as u32, key.map(|key| self.keys.insert(key, cx.memory)).transpose()?);
        match found {
            Some((_, true)) => self.chains.push([row, row]),
            Some((key, false)) => self.links[std::mem::replace(&mut self.chains[key][1], row) as usize].next = row,
            None => {}
        }
        reserve(&mut self.links, 1);
        self.links.push(Link { key: found.map_or(NONE, |(key, _)| key as u32), next: NONE, matched: false });
        self.rows.save(cx.registers, cx.memory, size_of::<(Link, [u32; 2])>())
    }

    #[inline]
    pub fn first(&self, key: &[u8]) -> Option<usize> {
        // While each row has a key of its own, the two have the same number, and that saves a cache miss.
        self.keys
            .find(key)
            .map(|key| if self.keys.len() == self.links.len() { key } else { self.chains[key][0] as usize })
    }

    /// Gives the next row with the same key.
    #[inline]
    pub fn restore(&self, row: usize, registers: &mut [Value]) -> Option<usize> {
        self.rows.restore(row, registers);
        Some(self.links[row].next).filter(|&next| next != NONE).map(|next| next as usize)
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.rows.bytes()
    }

    pub fn clear(&mut self, cx: &mut Context<'_>) {
        self.keys.clear(cx.memory);
        self.rows.clear(cx.memory);
        self.chains.clear();
        self.links.clear();
    }

    pub fn close(&mut self) {
        self.keys.close();
        self.rows.close();
        recycle(&mut self.chains);
        recycle(&mut self.links);
    }
}

pub struct Side {
    pub input: Input,
    pub key: Key,
    pub registers: Vec<Register>,
    pub sorter: RowSorter,
    /// Whether rows with no partner are wanted.
    pub keeps_unmatched: bool,
}

impl Side {
    /// Sorts the rest of the input.
    fn sort(&mut self, cx: &mut Context<'_>) -> Result<()> {
        while self.input.next(cx)? {
            if let Some(key) = self.key.compute(cx)?.or(self.keeps_unmatched.then_some(NULL_KEY)) {
                self.sorter.push(cx, key)?;
            }
        }
        self.sorter.sort_and_peek(cx)
    }

    fn close(&mut self) {
        self.key.encoder.close();
        self.sorter.close();
        self.input.close();
    }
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
    kind: JoinKind,
    probe: Side,
    build: Side,
    condition: Option<Program>,
    merges: bool,
    reusable: bool,
    /// Whether the table has all of the build side.
    is_whole: bool,
    table: Table,
    /// If the inputs are sorted, the last key of the table's stretch.
    last_key: Vec<u8>,
    phase: Phase,
}

impl HashJoin {
    pub fn new(plan: &planner::plan::HashJoin, probe: Side, build: Side, condition: Option<Program>) -> HashJoin {
        let (&planner::plan::HashJoin { kind, merges, reusable, .. }, table) =
            (plan, Table::new(build.registers.clone()));
        HashJoin {
            kind,
            probe,
            build,
            condition,
            merges,
            reusable,
            is_whole: false,
            table,
            last_key: Vec::new(),
            phase: Phase::Done,
        }
    }

    /// False if it stopped for lack of memory.
    fn fill_table(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let limit_bytes = if self.merges { 0 } else { cx.hash_limit_bytes() };
        self.table.clear(cx);
        self.build.input.open(cx)?;
        while self.build.input.next(cx)? {
            let key = self.build.key.compute(cx)?;
            if key.is_some() || self.build.keeps_unmatched {
                self.table.add(key, cx)?;
            }
            if self.table.bytes() > limit_bytes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn sort_inputs(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.build.sorter.start(cx, None);
        // The row that is restored last is the one that the input is at.
        for (row, link) in self.table.links.iter().enumerate() {
            runtime::breathe()?;
            self.table.restore(row, cx.registers);
            self.build
                .sorter
                .push(cx, if link.key == NONE { NULL_KEY } else { self.table.keys.get(link.key as usize) })?;
        }
        self.table.clear(cx);
        self.build.sort(cx)?;
        self.probe.sorter.start(cx, None);
        self.probe.sort(cx)?;
        self.load_stretch(cx)
    }

    fn load_stretch(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.table.clear(cx);
        while let Some(key) = self.build.sorter.peeked_key()
            && (self.table.bytes() < STRETCH_BYTES || (key == self.last_key && key != NULL_KEY))
        {
            key.clone_into(&mut self.last_key);
            self.build.sorter.take_peeked(cx.registers)?;
            self.table.add(Some(&self.last_key[..]).filter(|&key| key != NULL_KEY), cx)?;
        }
        Ok(())
    }

    /// Moves to the next row that probes the table as it now is, and gives its first candidate.
    #[inline]
    fn next_probe(&mut self, cx: &mut Context<'_>) -> Result<Option<Option<usize>>> {
        if self.is_whole {
            let more = self.probe.input.next(cx)?;
            return Ok(if more {
                Some(self.probe.key.compute(cx)?.and_then(|key| self.table.first(key)))
            } else {
                None
            });
        }
        let is_last_stretch = self.build.sorter.peeked_key().is_none();
        let key = self.probe.sorter.peeked_key().filter(|&key| is_last_stretch || key <= &self.last_key[..]);
        let Some(candidate) = key.map(|key| self.table.first(key)) else { return Ok(None) };
        self.probe.sorter.take_peeked(cx.registers).map(|()| Some(candidate))
    }

    /// Tries the probing row against a stored one. Says whether that gives a row.
    #[inline]
    fn try_pair(&mut self, row: usize, matched: bool, cx: &mut Context<'_>) -> Result<bool> {
        let next = self.table.restore(row, cx.registers);
        let is_settled =
            matches!(self.kind, JoinKind::RightSemi | JoinKind::RightAnti) && self.table.links[row].matched;
        let matches = !is_settled && cx.holds(&self.condition)?;
        self.table.links[row].matched |= matches;
        // With no further condition, all rows of one key are settled together.
        let is_over = (matches && matches!(self.kind, JoinKind::Semi | JoinKind::Anti))
            || (is_settled && self.condition.is_none());
        self.phase = Phase::Matching { candidate: next.filter(|_| !is_over), matched: matched || matches };
        Ok(matches && !matches!(self.kind, JoinKind::Anti | JoinKind::RightAnti))
    }
}

impl Operator for HashJoin {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if !(self.reusable && self.is_whole) {
            self.is_whole = self.fill_table(cx)?;
        } else if !matches!(self.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Semi | JoinKind::Anti) {
            self.table.links.iter_mut().for_each(|link| link.matched = false);
        }
        if self.table.links.is_empty() && !self.probe.keeps_unmatched {
            self.phase = Phase::Done;
            return Ok(());
        }
        self.phase = Phase::NeedsProbe;
        self.probe.input.open(cx)?;
        if self.is_whole { Ok(()) } else { self.sort_inputs(cx) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            runtime::breathe()?;
            match self.phase {
                Phase::NeedsProbe => {
                    self.phase = match self.next_probe(cx)? {
                        None => Phase::Leftovers(0),
                        Some(None) if !self.probe.keeps_unmatched => continue,
                        Some(candidate) => Phase::Matching { candidate, matched: false },
                    };
                }
                Phase::Matching { candidate: Some(row), matched } => {
                    if self.try_pair(row, matched, cx)? {
                        return Ok(true);
                    }
                }
                Phase::Matching { candidate: None, matched } => {
                    self.phase = Phase::NeedsProbe;
                    if self.probe.keeps_unmatched && !matched {
                        cx.set_null(&self.build.registers);
                        return Ok(true);
                    }
                }
                Phase::Leftovers(row) if self.build.keeps_unmatched && row < self.table.links.len() => {
                    self.phase = Phase::Leftovers(row + 1);
                    if !self.table.links[row].matched {
                        cx.set_null(&self.probe.registers);
                        self.table.restore(row, cx.registers);
                        return Ok(true);
                    }
                }
                Phase::Leftovers(_) if !self.is_whole && self.build.sorter.peeked_key().is_some() => {
                    self.load_stretch(cx)?;
                    self.phase = Phase::NeedsProbe;
                }
                Phase::Leftovers(_) | Phase::Done => return Ok(false),
            }
        }
    }

    fn close(&mut self) {
        self.is_whole = false;
        self.table.close();
        recycle(&mut self.last_key);
        self.probe.close();
        self.build.close();
    }
}
