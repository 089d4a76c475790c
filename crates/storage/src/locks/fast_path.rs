//! Fast-path locking, as in PostgreSQL: the weak table locks that every statement takes write to no shared cache line.
//!
//! A session notes a weak lock in its own slot, and then checks that nobody wants a strong one. Whoever wants a strong
//! one first counts itself, and then moves every such note to the lock table. One of the two always sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use base::Oid;

use super::{LockMode, LockTag, Locks};
use crate::mvcc::slots::{Slot, SlotId, Slots};

const WEAK_MODES: [LockMode; 3] = [LockMode::AccessShare, LockMode::RowShare, LockMode::RowExclusive];
const NOTES: usize = 16;
const PARTITIONS: usize = 1024;

const EMPTY: u64 = 0;
/// The lock is in the lock table now.
const MOVED: u64 = 1;

/// A note is a table's OID (32 bits), its database's (30 bits), and the mode plus one (2 bits).
#[derive(Default)]
pub(crate) struct FastLocks([AtomicU64; NOTES]);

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
fn note(tag: LockTag, mode: LockMode) -> Option<(Oid, u64)> {
    let LockTag::Table { database, table } = tag else { return None };
    let note = u64::from(table.0) << 32 | u64::from(database.0) << 2 | (mode as u64 + 1);
    (mode <= LockMode::RowExclusive && database.0 < 1 << 30 && table.0 != 0).then_some((table, note))
}

/// The table, if this lock conflicts with a weak one.
fn strong(tag: LockTag, mode: LockMode) -> Option<Oid> {
    match tag {
        LockTag::Table { table, .. } if mode >= LockMode::Share => Some(table),
        _ => None,
    }
}

impl FastLocks {
    pub(super) fn held(&self) -> impl Iterator<Item = (LockTag, LockMode)> {
        self.0.iter().map(|note| note.load(Relaxed)).filter(|&note| note > MOVED).map(|note| {
            let tag = LockTag::Table { database: Oid(note as u32 >> 2), table: Oid((note >> 32) as u32) };
            (tag, WEAK_MODES[(note & 3) as usize - 1])
        })
    }
}

impl Locks {
    /// Returns the note's index, or `None` if the lock must be requested in the ordinary way.
    #[inline]
    pub fn take_fast(&self, slots: &Slots, (id, slot): (SlotId, &Slot), tag: LockTag, mode: LockMode) -> Option<u8> {
        let (table, note) = note(tag, mode)?;
        let index = slot.fast_locks.0.iter().position(|note| note.load(Relaxed) == EMPTY)? as u8;
        slot.fast_locks.0[usize::from(index)].store(note, SeqCst);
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

    pub(super) fn shut_fast_path(&self, slots: &Slots, tag: LockTag, mode: LockMode) {
        let Some(table) = strong(tag, mode) else { return };
        self.strong.of(table).fetch_add(1, SeqCst);
        let wanted = WEAK_MODES.map(|mode| note(tag, mode).map(|note| note.1));
        for (id, slot) in slots.iter() {
            for place in &slot.fast_locks.0 {
                let seen = place.load(SeqCst);
                let Some(weak) = wanted.iter().position(|&note| note == Some(seen)) else { continue };
                // Under the shard's mutex, so that an owner who finds the note moved also finds the lock.
                let mut shard = self.queues.shard(tag);
                if place.compare_exchange(seen, MOVED, SeqCst, SeqCst).is_ok() {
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
