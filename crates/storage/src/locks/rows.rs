//! Explicit row locks, as taken by `SELECT ... FOR UPDATE` and its weaker forms. They live in memory, and change no page.
//! One is taken only under the row's leaf latch, so it cannot cross a write to that row.

use std::collections::hash_map::Entry;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use base::{RowId, TreeId};
use foldhash::HashMap;
use runtime::{Mutex, Padded};
use smallvec::SmallVec;

use super::{Holder, RowLockMode, shard_hash};
use crate::mvcc::slots::{SlotId, Slots};

const SHARDS: usize = 256;

type Row = (TreeId, RowId);
type Holders = SmallVec<[(SlotId, RowLockMode); 2]>;

pub(crate) struct RowLocks(Box<[Padded<Shard>]>);

#[derive(Default)]
struct Shard {
    /// Lets a write skip the mutex.
    len: AtomicUsize,
    rows: Mutex<HashMap<Row, Holders>>,
}

/// What the explicit locks on a row mean for one request.
#[derive(Default)]
pub(crate) struct RowLockStatus {
    /// The strongest mode that the asker has.
    pub own: Option<RowLockMode>,
    pub blocker: Option<Holder>,
}

fn lock_status(holders: &Holders, slots: &Slots, asker: SlotId, mode: RowLockMode) -> RowLockStatus {
    let blocker = holders.iter().find(|&&(slot, held)| slot != asker && held.conflicts_with(mode));
    RowLockStatus {
        own: holders.iter().filter(|holder| holder.0 == asker).map(|holder| holder.1).max(),
        // A holder removes its locks first, and counts the release afterwards.
        blocker: blocker.map(|&(slot, _)| Holder { slot, releases: slots.get(slot).releases.load(Acquire) }),
    }
}

impl RowLocks {
    pub fn new() -> RowLocks {
        RowLocks((0..SHARDS).map(|_| Padded::default()).collect())
    }

    #[inline]
    fn shard(&self, row: Row) -> &Shard {
        &self.0[shard_hash(row) % SHARDS]
    }

    #[inline]
    pub fn examine(&self, slots: &Slots, row: Row, asker: SlotId, mode: RowLockMode) -> RowLockStatus {
        let shard = self.shard(row);
        if shard.len.load(Relaxed) == 0 {
            return RowLockStatus::default();
        }
        shard.rows.lock().get(&row).map(|holders| lock_status(holders, slots, asker, mode)).unwrap_or_default()
    }

    /// The caller holds the leaf exclusively, and has found no blocker.
    pub fn insert(&self, row: Row, slot: SlotId, mode: RowLockMode) {
        let shard = self.shard(row);
        let mut rows = shard.rows.lock();
        rows.entry(row).or_default().push((slot, mode));
        shard.len.store(rows.len(), Relaxed);
    }

    pub fn remove(&self, row: Row, slot: SlotId, mode: RowLockMode) {
        let shard = self.shard(row);
        let mut rows = shard.rows.lock();
        if let Entry::Occupied(mut entry) = rows.entry(row) {
            entry.get_mut().retain(|holder| *holder != (slot, mode));
            if entry.get().is_empty() {
                entry.remove();
            }
        }
        if rows.is_empty() && rows.capacity() > 64 {
            rows.shrink_to_fit();
        }
        shard.len.store(rows.len(), Relaxed);
    }
}
