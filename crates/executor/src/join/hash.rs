//! Hash join, which spills by becoming a sort-merge join. For both algorithms, see Graefe, "Query Evaluation Techniques for
//! Large Databases" (1993).
//!
//! The *build* input goes into a hash table, and each row of the *probe* input looks its key up there. If the table outgrows
//! its memory, both inputs are sorted by key. (PostgreSQL partitions them by hash instead.) The table then holds one small
//! batch of consecutive keys at a time, and is probed by the rows of the same keys. A planned merge join takes this path from
//! the start.
//!
//! With the build keys `1 2 2 5 7`, the probe keys `2 3 7` and room for two rows, the first batch is `1 2 2`, since a key is
//! never split, and `2` probes it. The second is `5 7`, which `3` and `7` probe.

use base::Result;
use expr::{Program, Register};
use planner::plan::JoinKind;
use types::Value;

use crate::key_table::KeyTable;
use crate::keys::ComputedKey;
use crate::memory::{RowStore, recycle, reserve};
use crate::operator::{Context, Input, Operator};
use crate::sort::RowSorter;

/// How large the hash table grows for one batch of sorted rows. A table of this size stays in the CPU's cache.
const BATCH_BYTES: usize = 16 << 10;
/// What a row is sorted by if its key has a NULL. All other keys follow it.
const NULL_KEY: &[u8] = &[0];
const NONE: u32 = u32::MAX;

impl ComputedKey {
    /// The key of the current row. `None` if it has a NULL, and so equals no other.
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

/// The first and the last of the rows that share a key.
struct Chain {
    first: u32,
    last: u32,
}

/// A hash table of rows. Those that share a key are chained in the order in which they came.
pub struct JoinTable {
    keys: KeyTable,
    /// Indexed by the number of the key.
    chains: Vec<Chain>,
    links: Vec<Link>,
    rows: RowStore,
}

impl JoinTable {
    pub fn new(registers: Vec<Register>) -> JoinTable {
        JoinTable { keys: KeyTable::default(), chains: Vec::new(), links: Vec::new(), rows: RowStore::new(registers) }
    }

    pub fn add(&mut self, key: Option<&[u8]>, cx: &mut Context<'_>) -> Result<()> {
        let row = self.links.len() as u32;
        let found = key.map(|key| self.keys.insert(key, cx.memory)).transpose()?;
        match found {
            Some((_, true)) => self.chains.push(Chain { first: row, last: row }),
            Some((key, false)) => self.links[std::mem::replace(&mut self.chains[key].last, row) as usize].next = row,
            None => {}
        }
        reserve(&mut self.links, 1);
        self.links.push(Link { key: found.map_or(NONE, |(key, _)| key as u32), next: NONE, matched: false });
        debug_assert_eq!(self.chains.len(), self.keys.len(), "each key has a chain");
        self.rows.save(cx.registers, cx.memory, size_of::<(Link, Chain)>())
    }

    #[inline]
    pub fn first(&self, key: &[u8]) -> Option<usize> {
        self.keys.find(key).map(|key| if self.is_unique() { key } else { self.chains[key].first as usize })
    }

    /// While each row has a key of its own, the two have the same number and there are no chains. That saves cache misses.
    #[inline]
    fn is_unique(&self) -> bool {
        self.keys.len() == self.links.len()
    }

    /// Puts a stored row in the registers, and gives the next row with the same key.
    #[inline]
    pub fn restore(&self, row: usize, registers: &mut [Value]) -> Option<usize> {
        self.rows.restore(row, registers);
        if self.is_unique() {
            return None;
        }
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
    pub key: ComputedKey,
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
    Unmatched(usize),
    Done,
}

pub struct HashJoin {
    kind: JoinKind,
    probe: Side,
    build: Side,
    condition: Option<Program>,
    merges: bool,
    /// Whether the build side is the same at every `open`, so that its table can be kept.
    reusable: bool,
    /// Whether the table has all of the build side.
    is_whole: bool,
    table: JoinTable,
    /// If the inputs are sorted, the last key of the batch that is in the table.
    last_key: Vec<u8>,
    phase: Phase,
}

impl HashJoin {
    pub fn new(plan: &planner::plan::HashJoin, probe: Side, build: Side, condition: Option<Program>) -> HashJoin {
        let (&planner::plan::HashJoin { kind, merges, reusable, .. }, table) =
            (plan, JoinTable::new(build.registers.clone()));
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

    /// Whether it matters which of the stored rows have found a partner.
    fn marks_matches(&self) -> bool {
        !matches!(self.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Semi | JoinKind::Anti)
    }

    /// Reads the build side into the table. False if it stopped for lack of memory.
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
        // The rows in the table go to the sort first. The last of them is the input's current row, so its registers end as
        // they were.
        for (row, link) in self.table.links.iter().enumerate() {
            runtime::yield_point()?;
            self.table.restore(row, cx.registers);
            self.build
                .sorter
                .push(cx, if link.key == NONE { NULL_KEY } else { self.table.keys.get(link.key as usize) })?;
        }
        self.table.clear(cx);
        self.build.sort(cx)?;
        self.probe.sorter.start(cx, None);
        self.probe.sort(cx)?;
        self.load_batch(cx)
    }

    fn load_batch(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.table.clear(cx);
        while let Some(key) = self.build.sorter.peeked_key()
            && (self.table.bytes() < BATCH_BYTES || (key == self.last_key && key != NULL_KEY))
        {
            debug_assert!(self.table.links.is_empty() || key >= &self.last_key[..], "the build side is sorted");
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
        let is_last_batch = self.build.sorter.peeked_key().is_none();
        let key = self.probe.sorter.peeked_key().filter(|&key| is_last_batch || key <= &self.last_key[..]);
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
        if matches && self.marks_matches() {
            self.table.links[row].matched = true;
        }
        // With no further condition, all rows of one key are settled together.
        let is_over = (matches && matches!(self.kind, JoinKind::Semi | JoinKind::Anti))
            || (is_settled && self.condition.is_none());
        self.phase = Phase::Matching { candidate: if is_over { None } else { next }, matched: matched || matches };
        Ok(matches && !matches!(self.kind, JoinKind::Anti | JoinKind::RightAnti))
    }
}

impl Operator for HashJoin {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if !(self.reusable && self.is_whole) {
            self.is_whole = self.fill_table(cx)?;
        } else if self.marks_matches() {
            for link in &mut self.table.links {
                link.matched = false;
            }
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
            runtime::yield_point()?;
            match self.phase {
                Phase::NeedsProbe => {
                    self.phase = match self.next_probe(cx)? {
                        None => Phase::Unmatched(0),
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
                Phase::Unmatched(row) if self.build.keeps_unmatched && row < self.table.links.len() => {
                    self.phase = Phase::Unmatched(row + 1);
                    if !self.table.links[row].matched {
                        cx.set_null(&self.probe.registers);
                        self.table.restore(row, cx.registers);
                        return Ok(true);
                    }
                }
                Phase::Unmatched(_) if !self.is_whole && self.build.sorter.peeked_key().is_some() => {
                    self.load_batch(cx)?;
                    self.phase = Phase::NeedsProbe;
                }
                Phase::Unmatched(_) | Phase::Done => return Ok(false),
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
