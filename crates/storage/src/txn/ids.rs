//! Hands out a table's row ids, and the numbers of what it keeps out of line.
//!
//! Ids rise, so rows lie in the order of their insertion, and every insert goes to the last leaf. When many inserts overlap
//! there, a worker takes a *block* of ids for itself instead, and with it leaves of its own. Once that is used up or has lain
//! idle, it comes back to the common counter, and takes another only if it meets others there again.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use base::{Result, RowId, bail};
use pager::Access;
use runtime::{Instant, Mutex, Padded};

use super::Txn;
use crate::btree::node::Node;
use crate::btree::{ROW_ID_BYTES, Seek, Tree, row_key, split_row_id};

/// Each block leaves about one leaf part empty.
const BLOCK_IDS: u64 = 4096;
/// After a burst, rows that come one by one lie in their order again.
const BLOCK_LAPSES_AFTER: Duration = Duration::from_millis(5);
/// An insert that overlaps another adds this much to the crowding, and any other takes one off. So it rises while more than one
/// in nine overlap.
const OVERLAP_WEIGHT: u64 = 8;
const MAX_CROWDING: u64 = 64 * OVERLAP_WEIGHT;

#[derive(Clone, Copy)]
pub(super) enum IdCounter {
    Rows,
    /// Numbers the large values, and the rows that are cut into chunks.
    OutOfLine,
}

#[derive(Default)]
pub(crate) struct Ids {
    counters: Padded<Counters>,
    /// The least id that a new row may get, whatever the tree holds.
    least_row_id: AtomicU64,
    /// What is left of each worker's block.
    blocks: OnceLock<Box<[Padded<Lane>]>>,
}

type Lane = Mutex<Option<Block>>;

struct Block {
    ids: Range<u64>,
    last_used: Instant,
}

impl Block {
    fn next_id(&mut self) -> Option<u64> {
        let before = std::mem::replace(&mut self.last_used, runtime::now());
        self.ids.next().filter(|_| self.last_used - before < BLOCK_LAPSES_AFTER)
    }
}

#[derive(Default)]
struct Counters {
    /// By [`IdCounter`].
    next: [AtomicU64; 2],
    crowding: AtomicU64,
}

impl Txn {
    pub fn insert(&mut self, table: &Tree, row: &[u8]) -> Result<RowId> {
        let ids = &table.0.ids;
        if let Some(id) = self.id_from_block(ids) {
            return self.insert_as(table, RowId(id), row).map(|()| RowId(id));
        }
        let id = table.reserve_ids(IdCounter::Rows, 1)?;
        self.insert_as(table, RowId(id), row)?;
        if ids.is_crowded_after(id) {
            let first = table.reserve_ids(IdCounter::Rows, BLOCK_IDS)?;
            let lanes = 0..self.core().config.threads.max(2);
            let blocks = ids.blocks.get_or_init(|| lanes.map(|_| Padded::default()).collect());
            *blocks[self.lane(blocks.len())].lock() =
                Some(Block { ids: first..first + BLOCK_IDS, last_used: runtime::now() });
        }
        Ok(RowId(id))
    }

    #[inline]
    fn id_from_block(&self, ids: &Ids) -> Option<u64> {
        let blocks = ids.blocks.get()?;
        let mut block = blocks[self.lane(blocks.len())].lock();
        let id = block.as_mut()?.next_id();
        block.take_if(|_| id.is_none());
        id
    }

    fn lane(&self, lanes: usize) -> usize {
        self.id.lane() % lanes
    }
}

impl Ids {
    /// Zero until first needed.
    #[inline]
    pub(super) fn next(&self, counter: IdCounter) -> &AtomicU64 {
        &self.counters.next[counter as usize]
    }

    /// Notes whether another insert began while the one of `id` ran. Updates may get lost, since this is only an estimate.
    #[inline]
    fn is_crowded_after(&self, id: u64) -> bool {
        let crowding = &self.counters.crowding;
        let (has_overlapped, before) = (self.next(IdCounter::Rows).load(Relaxed) != id + 1, crowding.load(Relaxed));
        let after = if has_overlapped { before + OVERLAP_WEIGHT } else { before.saturating_sub(1) };
        let is_crowded = after >= MAX_CROWDING || (has_overlapped && runtime::simulated_race());
        crowding.store(if is_crowded { 0 } else { after }, Relaxed);
        is_crowded
    }
}

impl Tree {
    /// Reserves consecutive numbers, and returns the first. After a restart they go on from the greatest in the tree.
    #[inline]
    pub(super) fn reserve_ids(&self, counter: IdCounter, count: u64) -> Result<u64> {
        let next = self.0.ids.next(counter);
        if next.load(Acquire) == 0 {
            let _ = next.compare_exchange(0, self.greatest_id(counter)? + 1, AcqRel, Acquire);
        }
        if let (IdCounter::Rows, least @ 1..) = (counter, self.0.ids.least_row_id.load(Acquire)) {
            next.fetch_max(least, AcqRel);
        }
        let mut first = next.fetch_add(count, Relaxed);
        // A row id's low 16 bits are shown as the item of a `ctid`, which clients take never to be zero.
        while matches!(counter, IdCounter::Rows) && first.next_multiple_of(1 << 16) < first + count {
            first = next.fetch_add(count, Relaxed);
        }
        if (first + count) >> (8 * ROW_ID_BYTES) != 0 {
            bail!(PROGRAM_LIMIT_EXCEEDED, "the table has used up its row ids");
        }
        Ok(first)
    }

    pub(super) fn skip_row_ids_to(&self, least: u64) {
        self.0.ids.least_row_id.fetch_max(least, AcqRel);
    }

    /// The highest id of a row that any snapshot might see, or zero.
    pub fn last_row_id(&self) -> Result<RowId> {
        self.greatest_id(IdCounter::Rows).map(RowId)
    }

    #[cold]
    fn greatest_id(&self, counter: IdCounter) -> Result<u64> {
        let (mut limit, id_bytes) = match counter {
            IdCounter::Rows => (vec![0xFF; ROW_ID_BYTES + 1], ..ROW_ID_BYTES),
            IdCounter::OutOfLine => (row_key(RowId(1)).to_vec(), ..2 * ROW_ID_BYTES),
        };
        let mut fence = Vec::new();
        loop {
            let leaf = self.read_leaf(Seek::Before(&limit), Access::Normal)?;
            match (leaf.index.checked_sub(1), leaf.lower) {
                (Some(index), _) => {
                    return Ok(leaf.page.key(index).get(id_bytes).map_or(0, |key| split_row_id(key).1.0));
                }
                (None, None) => return Ok(0),
                (None, Some(lower)) if lower.copy_to(&mut fence) => limit.clone_from(&fence),
                (None, Some(_)) => {}
            }
        }
    }
}
