//! Session slots: what each session publishes to the others, like PostgreSQL's `PGPROC` array. A slot is written by its owner
//! and seldom read by anyone else, so taking a snapshot or a weak lock moves no cache line, however many sessions there are.
//!
//! Only purge needs all snapshots, and it collects them with no lock. It first publishes a cutoff and then reads the slots,
//! while a session first publishes its snapshot and then reads the cutoff. So either purge sees the snapshot, or the session
//! sees that its snapshot is too old and takes another.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, OnceLock};

use base::{Result, Xid, bail};
use clog::GroupRequest;
pub(crate) use clog::SlotId;
use runtime::{Mutex, Padded, Signal};

use crate::locks::{FastLocks, LockWait};
use crate::mvcc::commit_log::Csn;
use crate::recovery::txn_table::TxnEntry;

const NONE: u64 = u64::MAX;

#[repr(align(128))]
#[derive(Default)]
pub(crate) struct Slot {
    /// How many transactions have ended in this slot.
    pub epoch: AtomicU64,
    /// The least and the greatest CSN among the session's snapshots.
    oldest_snapshot: AtomicU64,
    newest_snapshot: AtomicU64,
    /// The open transaction's id, or zero if it has none.
    pub xid: AtomicU64,
    pub txn_entry: TxnEntry,
    /// The number by which users know the session.
    pub label: AtomicU32,
    pub fast_locks: FastLocks,
    /// Counts the times that the session has released row locks, by ending a transaction or by rolling back to a savepoint.
    pub releases: AtomicU64,
    pub released: Signal,
    pub wait: Mutex<LockWait>,
    /// Set when the session has been granted the lock that it waits for.
    pub granted: AtomicBool,
    /// Set when the session's place in a lock queue may have put it in a deadlock, so that it checks at once.
    pub displaced: AtomicBool,
    pub request: GroupRequest,
}

pub(crate) struct Slots {
    handovers: AtomicU64,
    /// Made when first used, since most servers never see their `max_connections`.
    slots: Box<[OnceLock<Arc<Slot>>]>,
    used: AtomicUsize,
    vacant: Mutex<Vec<SlotId>>,
    /// No snapshot older than this may be registered any more.
    cutoff: Padded<AtomicU64>,
}

/// The snapshots that were registered at one moment.
pub(crate) struct ActiveSnapshots {
    /// Every later snapshot is at least this.
    pub cutoff: Csn,
    /// The first and last snapshot of each session that has one.
    ranges: Vec<SnapshotRange>,
    /// Every snapshot, now or later, is at least this.
    pub oldest: Csn,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SnapshotRange {
    oldest: Csn,
    newest: Csn,
}

impl ActiveSnapshots {
    /// Finds a session that may see an entry alive: one that may see the commit at `born` and not the one at `died`. Gives
    /// that session's oldest snapshot. `died` is not after the cutoff.
    pub fn witness(&self, born: Csn, died: Csn) -> Option<Csn> {
        debug_assert!(died <= self.cutoff, "a snapshot taken since could still see the entry");
        let sees_it_alive = |range: &&SnapshotRange| range.oldest < died && range.newest >= born && born < died;
        self.ranges.iter().rfind(sees_it_alive).map(|range| range.oldest)
    }

    pub fn includes(&self, witness: Csn) -> bool {
        self.ranges.binary_search_by_key(&witness, |range| range.oldest).is_ok()
    }
}

impl Slots {
    pub fn new(capacity: usize) -> Slots {
        let slots = (0..capacity).map(|_| OnceLock::new()).collect();
        Slots {
            slots,
            used: AtomicUsize::new(0),
            vacant: Mutex::default(),
            cutoff: Padded::default(),
            handovers: AtomicU64::new(0),
        }
    }

    pub fn claim(&self) -> Result<(SlotId, Arc<Slot>)> {
        let mut vacant = self.vacant.lock();
        let id = vacant.pop().unwrap_or(SlotId(self.used.load(Relaxed) as u32));
        let Some(cell) = self.slots.get(id.0 as usize) else {
            bail!(TOO_MANY_CONNECTIONS, "sorry, too many clients already")
        };
        let slot = cell.get_or_init(|| Arc::new(Slot { oldest_snapshot: AtomicU64::new(NONE), ..Slot::default() }));
        self.used.fetch_max(id.0 as usize + 1, SeqCst);
        Ok((id, slot.clone()))
    }

    pub fn vacate(&self, id: SlotId) {
        self.vacant.lock().push(id);
    }

    #[inline]
    pub fn get(&self, id: SlotId) -> &Slot {
        self.slots[id.0 as usize].get().expect("an id comes from `claim`")
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &Slot)> {
        (0..self.used.load(SeqCst) as u32).map(|index| (SlotId(index), self.get(SlotId(index))))
    }

    /// Checks a snapshot that a slot has just published. False if purge may have missed it, and it must be taken again.
    #[inline]
    pub fn is_in_time(&self, newest: Csn) -> bool {
        // Pairs with the fence in `active_snapshots`: either it sees this snapshot, or we see its cutoff.
        fence(SeqCst);
        self.cutoff.load(Relaxed) <= newest.0
    }

    /// Call it when a slot has published a snapshot that it imported from another slot.
    pub fn note_handover(&self) {
        self.handovers.fetch_add(1, SeqCst);
    }

    pub fn active_snapshots(&self, visible: Csn) -> ActiveSnapshots {
        self.cutoff.fetch_max(visible.0, Relaxed);
        fence(SeqCst);
        let range = |(_, slot): (_, &Slot)| {
            let oldest = Some(slot.oldest_snapshot.load(Acquire)).filter(|&oldest| oldest != NONE)?;
            Some(SnapshotRange { oldest: Csn(oldest), newest: Csn(slot.newest_snapshot.load(Acquire)) })
        };
        // A snapshot that passes from one slot to another could be missed in both.
        let mut ranges: Vec<_> = loop {
            let before = self.handovers.load(SeqCst);
            let ranges = self.iter().filter_map(range).collect();
            if self.handovers.load(SeqCst) == before {
                break ranges;
            }
        };
        ranges.sort_unstable();
        ranges.dedup();
        ActiveSnapshots {
            cutoff: visible,
            oldest: ranges.first().map_or(visible, |range| range.oldest.min(visible)),
            ranges,
        }
    }

    /// The transactions that have an id and have not ended, in order.
    pub fn running(&self) -> Vec<Xid> {
        let mut xids: Vec<_> =
            self.iter().map(|(_, slot)| Xid(slot.xid.load(Acquire))).filter(|xid| xid.0 != 0).collect();
        xids.sort_unstable();
        xids
    }
}

impl Slot {
    #[inline]
    pub fn publish_snapshots(&self, range: Option<(Csn, Csn)>) {
        if let Some((_, newest)) = range {
            self.newest_snapshot.store(newest.0, Release);
        }
        self.oldest_snapshot.store(range.map_or(NONE, |range| range.0.0), Release);
    }

    pub fn oldest_snapshot(&self) -> Csn {
        Csn(self.oldest_snapshot.load(Acquire))
    }

    /// Wakes the sessions that wait for this one's row locks.
    #[inline]
    pub fn announce_release(&self) {
        self.releases.store(self.releases.load(Relaxed) + 1, Release);
        self.released.notify();
    }
}
