//! The lock manager: PostgreSQL's heavyweight locks, which are held until a transaction ends, and deadlock detection over them.
//!
//! Tables, catalog objects and advisory keys are locked in `queues`, with a shortcut for weak table locks in `fast_path`. A row
//! is locked by being written (ST2), or explicitly in `rows`. To wait for a row is to stand in its queue, and from the head of
//! that to wait for the holder's next release. `deadlock` looks for cycles among all of these waits.

mod deadlock;
mod fast_path;
mod queues;
mod rows;

use std::fmt;

use base::{Oid, RowId, TreeId, Xid};
use runtime::{Mutex, Task};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(crate) use fast_path::FastLocks;
use fast_path::StrongCounts;
pub(crate) use queues::Admission;
use queues::Queues;
pub(crate) use rows::RowLocks;

use crate::mvcc::slots::{Slot, SlotId, Slots};

/// PostgreSQL's eight lock modes and two more, from the weakest. Those two let queries and schema changes pass each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode {
    /// A query's. Like `AccessShare`, but it lets the table be altered: the query goes on with the version that it has.
    Read,
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    /// A schema change's. Like `AccessExclusive`, but it neither waits for `Read` nor holds it up.
    Alter,
    AccessExclusive,
}

impl LockMode {
    /// In the order of their numbers on disk.
    pub(crate) const ALL: [LockMode; 10] = {
        use LockMode::*;
        [
            AccessShare,
            RowShare,
            RowExclusive,
            ShareUpdateExclusive,
            Share,
            ShareRowExclusive,
            Exclusive,
            AccessExclusive,
            Read,
            Alter,
        ]
    };

    pub(crate) fn number(self) -> u64 {
        LockMode::ALL.iter().position(|&mode| mode == self).expect("all are listed") as u64
    }

    pub(crate) fn bit(self) -> u16 {
        1 << self as u16
    }

    /// A bit for each mode that it conflicts with.
    pub(crate) fn conflicts(self) -> u16 {
        match self {
            LockMode::Read => 0b10_0000_0000,
            LockMode::AccessShare => 0b11_0000_0000,
            LockMode::RowShare => 0b11_1000_0000,
            LockMode::RowExclusive => 0b11_1110_0000,
            LockMode::ShareUpdateExclusive => 0b11_1111_0000,
            LockMode::Share => 0b11_1101_1000,
            LockMode::ShareRowExclusive => 0b11_1111_1000,
            LockMode::Exclusive => 0b11_1111_1100,
            LockMode::Alter => 0b11_1111_1110,
            LockMode::AccessExclusive => 0b11_1111_1111,
        }
    }

    pub fn conflicts_with(self, other: LockMode) -> bool {
        self.conflicts() & other.bit() != 0
    }
}

impl fmt::Display for LockMode {
    /// As in `pg_locks`, which names the mode that PostgreSQL would have taken.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LockMode::Read => LockMode::AccessShare.fmt(f),
            LockMode::Alter => LockMode::AccessExclusive.fmt(f),
            _ => write!(f, "{self:?}Lock"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowLockMode {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

impl RowLockMode {
    pub(crate) const ALL: [RowLockMode; 4] = [Self::KeyShare, Self::Share, Self::NoKeyUpdate, Self::Update];

    /// The mode in which it queues. The four conflict with each other exactly as these do.
    pub(crate) fn queue_mode(self) -> LockMode {
        match self {
            RowLockMode::KeyShare => LockMode::AccessShare,
            RowLockMode::Share => LockMode::RowShare,
            RowLockMode::NoKeyUpdate => LockMode::Exclusive,
            RowLockMode::Update => LockMode::AccessExclusive,
        }
    }

    pub(crate) fn conflicts_with(self, other: RowLockMode) -> bool {
        self.queue_mode().conflicts_with(other.queue_mode())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockTag {
    Table {
        database: Oid,
        table: Oid,
    },
    /// Any other catalog object, or a name's hash.
    Object {
        database: Oid,
        class: Oid,
        id: u64,
    },
    /// `pair` tells the form with two 32-bit keys from the form with one 64-bit key.
    Advisory {
        database: Oid,
        key: u64,
        pair: bool,
    },
    /// The queue for a row. Storage takes these itself.
    Row {
        tree: TreeId,
        row: RowId,
    },
    /// Only in a [`LockInfo`]: a writer holds its own id, and those who want its rows wait for that.
    Transaction(Xid),
}

impl fmt::Display for LockTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LockTag::Table { database, table } => write!(f, "relation {table} of database {database}"),
            LockTag::Object { database, class, id } => write!(f, "object {id} of class {class} of database {database}"),
            LockTag::Advisory { database, key, pair } => {
                write!(f, "advisory lock [{database},{},{},{}]", key >> 32, *key as u32, 1 + u8::from(*pair))
            }
            LockTag::Row { tree, row } => write!(f, "row {row} of tree {tree}"),
            LockTag::Transaction(xid) => write!(f, "transaction {xid}"),
        }
    }
}

/// A lock that is held or awaited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockInfo {
    /// The session's, from [`crate::Txn::set_label`].
    pub label: u32,
    /// Tells the session's transactions apart.
    pub epoch: u64,
    pub tag: LockTag,
    pub mode: LockMode,
    pub granted: bool,
    pub fast_path: bool,
}

/// A session that holds a row, and how many times it had let go of rows when that was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Holder {
    pub slot: SlotId,
    pub releases: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    Lock(LockTag, LockMode),
    Release(Holder),
}

impl Awaited {
    pub fn describe(self, slots: &Slots) -> (LockTag, LockMode) {
        match self {
            Awaited::Lock(tag, mode) => (tag, mode),
            Awaited::Release(holder) => {
                (LockTag::Transaction(Xid(slots.get(holder.slot).xid.load(Relaxed))), LockMode::Share)
            }
        }
    }
}

/// What a session waits for.
#[derive(Default)]
pub(crate) struct LockWait {
    pub current: Option<(Awaited, Task)>,
    /// Tells one wait from the next.
    pub number: u64,
}

pub(crate) struct Locks {
    queues: Queues,
    strong: StrongCounts,
    pub rows: RowLocks,
    /// One search at a time, so that a deadlock has one victim.
    detector: Mutex<()>,
}

impl Locks {
    pub fn new() -> Locks {
        Locks { queues: Queues::new(), strong: StrongCounts::new(), rows: RowLocks::new(), detector: Mutex::default() }
    }

    /// The sessions that hold a lock in a mode that conflicts with `mode`, each with its slot's epoch. The epoch is read first,
    /// so it is never that of a later transaction.
    pub fn holders(&self, slots: &Slots, tag: LockTag, mode: LockMode) -> Vec<(SlotId, u64)> {
        let noted = |slot: &Slot| slot.fast_locks.held().any(|held| held.0 == tag && held.1.conflicts_with(mode));
        let all = Vec::from_iter(slots.iter().map(|(id, slot)| (id, slot.epoch.load(SeqCst), noted(slot))));
        // A weak lock moves only from its slot to here.
        let shard = self.queues.shard(tag);
        let queued = shard.get(&tag).into_iter().flat_map(|queue| &queue.holders);
        let queued = BTreeSet::from_iter(queued.filter(|it| it.1.conflicts_with(mode)).map(|it| it.0));
        let holders = all.into_iter().filter(|(id, _, is_noted)| *is_noted || queued.contains(id));
        holders.map(|(id, epoch, _)| (id, epoch)).collect()
    }

    /// Gives another slot all that one holds of a lock.
    pub fn pass_on(&self, tag: LockTag, from: SlotId, to: SlotId) {
        let mut shard = self.queues.shard(tag);
        let Some(queue) = shard.get_mut(&tag) else { return };
        for (holder, _) in &mut queue.holders {
            if *holder == from {
                *holder = to;
            }
        }
    }

    /// Every lock but those on rows, each as it was at some moment during the call.
    pub fn list(&self, slots: &Slots) -> Vec<LockInfo> {
        let mut locks = Vec::new();
        let mut add = |slot, tag, mode, granted, fast_path| {
            let label = slots.get(slot).label.load(Relaxed);
            let epoch = slots.get(slot).epoch.load(Relaxed);
            locks.push(LockInfo { label, epoch, tag, mode, granted, fast_path });
        };
        self.queues.for_each(|tag, slot, mode, granted| add(slot, tag, mode, granted, false));
        for (id, slot) in slots.iter() {
            for (tag, mode) in slot.fast_locks.held() {
                add(id, tag, mode, true, true);
            }
            let transaction = |slot: SlotId| LockTag::Transaction(Xid(slots.get(slot).xid.load(Relaxed)));
            if transaction(id) != LockTag::Transaction(Xid(0)) {
                add(id, transaction(id), LockMode::Exclusive, true, false);
            }
            if let Some((Awaited::Release(holder), _)) = slot.wait.lock().current {
                add(id, transaction(holder.slot), LockMode::Share, false, false);
            }
        }
        locks.sort_unstable();
        locks.dedup();
        locks
    }
}

/// Spreads keys over shards. It is the same in every run, so that a simulation replays.
pub(crate) fn shard_hash(key: impl std::hash::Hash) -> usize {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::with_seed(0), key) as usize
}
