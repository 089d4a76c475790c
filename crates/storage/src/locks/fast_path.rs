//! Fast-path locking, as in PostgreSQL: the weak table locks that every statement takes write to no shared cache line.
//!
//! A session notes a weak lock in its own slot, and then checks that nobody wants a strong one. Whoever wants a strong
//! one first counts itself, and then moves every such lock to the lock table. One of the two always sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use base::Oid;

use super::{LockMode, LockTag, Locks};
use crate::mvcc::slots::{Slot, SlotId, Slots};

const WEAK_MODES: [LockMode; 3] = [LockMode::Read, LockMode::RowShare, LockMode::RowExclusive];
const ENTRIES: usize = 16;
const PARTITIONS: usize = 1024;

const EMPTY: u64 = 0;
/// The lock is in the lock table now.
const MOVED: u64 = 1;

/// A session's fast-path locks. Each entry is a table's OID (32 bits), its database's (30 bits), and the mode plus one (2
/// bits).
#[derive(Default)]
pub(crate) struct FastLocks([AtomicU64; ENTRIES]);

/// How many strong locks are held or awaited, for the tables that fall in each partition.
pub(super) struct StrongCounts(Box<[AtomicU32]>);

impl StrongCounts {
    pub fn new() -> StrongCounts {
        StrongCounts((0..PARTITIONS).map(|_| AtomicU32::new(0)).collect())
    }

    #[inline]
    fn of(&self, table: Oid) -> &AtomicU32 {
        &self.0[table.0 as usize % PARTITIONS]
    }
}

#[inline]
fn pack(tag: LockTag, mode: LockMode) -> Option<(Oid, u64)> {
    let LockTag::Table { database, table } = tag else { return None };
    let weak = WEAK_MODES.iter().position(|&weak| weak == mode)?;
    let entry = u64::from(table.0) << 32 | u64::from(database.0) << 2 | (weak as u64 + 1);
    (database.0 < 1 << 30 && table.0 != 0).then_some((table, entry))
}

/// The table, if this is a strong lock: one that conflicts with a weak one.
fn strong(tag: LockTag, mode: LockMode) -> Option<Oid> {
    match tag {
        LockTag::Table { table, .. } if mode >= LockMode::Share => Some(table),
        _ => None,
    }
}

impl FastLocks {
    pub(super) fn held(&self) -> impl Iterator<Item = (LockTag, LockMode)> {
        self.0.iter().map(|entry| entry.load(Relaxed)).filter(|&entry| entry > MOVED).map(|entry| {
            let tag = LockTag::Table { database: Oid(entry as u32 >> 2), table: Oid((entry >> 32) as u32) };
            (tag, WEAK_MODES[(entry & 3) as usize - 1])
        })
    }
}

impl Locks {
    /// Takes a weak lock in the session's own slot, and returns the entry's index. `None` if the lock must be requested in
    /// the ordinary way.
    #[inline]
    pub fn take_fast(&self, slots: &Slots, (id, slot): (SlotId, &Slot), tag: LockTag, mode: LockMode) -> Option<u8> {
        let (table, entry) = pack(tag, mode)?;
        let index = slot.fast_locks.0.iter().position(|entry| entry.load(Relaxed) == EMPTY)? as u8;
        slot.fast_locks.0[usize::from(index)].store(entry, SeqCst);
        if self.strong.of(table).load(SeqCst) == 0 {
            return Some(index);
        }
        self.release_fast(slots, (id, slot), index, tag, mode);
        None
    }

    #[inline]
    pub fn release_fast(&self, slots: &Slots, (id, slot): (SlotId, &Slot), index: u8, tag: LockTag, mode: LockMode) {
        if slot.fast_locks.0[usize::from(index)].swap(EMPTY, SeqCst) == MOVED {
            self.release(slots, id, tag, mode);
        }
    }

    /// Before a strong lock is requested: turns the table's fast path off, and moves its fast-path locks to the lock table.
    pub(super) fn shut_fast_path(&self, slots: &Slots, tag: LockTag, mode: LockMode) {
        let Some(table) = strong(tag, mode) else { return };
        self.strong.of(table).fetch_add(1, SeqCst);
        let wanted = WEAK_MODES.map(|mode| pack(tag, mode).map(|entry| entry.1));
        for (id, slot) in slots.iter() {
            for cell in &slot.fast_locks.0 {
                let seen = cell.load(SeqCst);
                let Some(weak) = wanted.iter().position(|&entry| entry == Some(seen)) else { continue };
                // The move is made under the shard's mutex, so that an owner who finds its entry moved also finds the lock
                // in the table.
                let mut shard = self.queues.shard(tag);
                if cell.compare_exchange(seen, MOVED, SeqCst, SeqCst).is_ok() {
                    shard.entry(tag).or_default().holders.push((id, WEAK_MODES[weak]));
                }
            }
        }
    }

    pub(super) fn reopen_fast_path(&self, tag: LockTag, mode: LockMode) {
        if let Some(table) = strong(tag, mode) {
            self.strong.of(table).fetch_sub(1, SeqCst);
        }
    }
}
