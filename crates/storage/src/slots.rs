//! What each session shows of itself to the others. A slot is written by its owner and seldom read by anyone else, so
//! taking a snapshot or a weak lock moves no cache line, however many sessions there are.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, OnceLock};

use base::{Lsn, Result, Xid, bail};
use runtime::{Mutex, Padded, Signal};

use crate::commit_log::Csn;
use crate::group::Request;
use crate::locks::{FastLocks, Wait};

const NONE: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SlotId(pub u32);

#[repr(align(128))]
#[derive(Default)]
pub(crate) struct Slot {
    /// How many transactions have ended in it.
    pub epoch: AtomicU64,
    /// The least and the greatest of its snapshots.
    oldest_snapshot: AtomicU64,
    newest_snapshot: AtomicU64,
    /// No record of its open transaction is before this.
    first_lsn: AtomicU64,
    /// Zero if it has none.
    pub xid: AtomicU64,
    /// The number by which users know the session.
    pub label: AtomicU32,
    pub fast_locks: FastLocks,
    /// Counts the times that it has let go of rows, by ending a transaction or by rolling back to a savepoint.
    pub releases: AtomicU64,
    pub released: Signal,
    pub wait: Mutex<Wait>,
    /// Set when the lock that it waits for is its own.
    pub granted: AtomicBool,
    /// Set when its place in a queue may have put it in a deadlock.
    pub displaced: AtomicBool,
    pub request: Request,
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
pub(crate) struct Census {
    /// Every later snapshot is at least this.
    pub cutoff: Csn,
    /// The first and last snapshot of each session that has one.
    ranges: Vec<(Csn, Csn)>,
    /// Every snapshot, now or later, is at least this.
    pub oldest: Csn,
}

impl Census {
    /// A session that may see the commit at `born` and not the one at `died`, which is not after the cutoff. It is named
    /// by its first snapshot.
    pub fn witness(&self, born: Csn, died: Csn) -> Option<Csn> {
        let sees_it_alive = |range: &&(Csn, Csn)| range.0 < died && range.1 >= born && born < died;
        self.ranges.iter().rfind(sees_it_alive).map(|range| range.0)
    }

    pub fn includes(&self, witness: Csn) -> bool {
        self.ranges.binary_search_by_key(&witness, |range| range.0).is_ok()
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
        let Some(place) = self.slots.get(id.0 as usize) else {
            bail!(TOO_MANY_CONNECTIONS, "sorry, too many clients already")
        };
        let slot = place.get_or_init(|| {
            Arc::new(Slot { oldest_snapshot: AtomicU64::new(NONE), first_lsn: AtomicU64::new(NONE), ..Slot::default() })
        });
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

    /// For a snapshot that a slot has just shown. False if a census may have missed it, and it must be taken again.
    #[inline]
    pub fn is_in_time(&self, newest: Csn) -> bool {
        // Pairs with the fence in `census`: either it sees this snapshot, or we see its cutoff.
        fence(SeqCst);
        self.cutoff.load(Relaxed) <= newest.0
    }

    /// For a slot that has just shown a snapshot which another still shows.
    pub fn note_handover(&self) {
        self.handovers.fetch_add(1, SeqCst);
    }

    pub fn census(&self, visible: Csn) -> Census {
        self.cutoff.fetch_max(visible.0, Relaxed);
        fence(SeqCst);
        let range = |(_, slot): (_, &Slot)| {
            let oldest = Some(slot.oldest_snapshot.load(Acquire)).filter(|&oldest| oldest != NONE)?;
            Some((Csn(oldest), Csn(slot.newest_snapshot.load(Acquire))))
        };
        // A snapshot that passes from one slot to another could be missed in both.
        let mut ranges: Vec<_> = loop {
            let (before, ranges) = (self.handovers.load(SeqCst), self.iter().filter_map(range).collect());
            if self.handovers.load(SeqCst) == before {
                break ranges;
            }
        };
        ranges.sort_unstable();
        ranges.dedup();
        Census { cutoff: visible, oldest: ranges.first().map_or(visible, |range| range.0.min(visible)), ranges }
    }

    /// Where the log of the oldest open transaction begins, or else `limit`.
    pub fn first_lsn(&self, limit: Lsn) -> Lsn {
        self.iter().map(|(_, slot)| Lsn(slot.first_lsn.load(SeqCst))).fold(limit, Lsn::min)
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
    pub fn show_snapshots(&self, range: Option<(Csn, Csn)>) {
        if let Some((_, newest)) = range {
            self.newest_snapshot.store(newest.0, Release);
        }
        self.oldest_snapshot.store(range.map_or(NONE, |range| range.0.0), Release);
    }

    #[inline]
    pub fn show_first_lsn(&self, lsn: Option<Lsn>) {
        self.first_lsn.store(lsn.map_or(NONE, |lsn| lsn.0), Release);
    }

    pub fn oldest_snapshot(&self) -> Csn {
        Csn(self.oldest_snapshot.load(Acquire))
    }

    /// Wakes those who wait for its rows.
    #[inline]
    pub fn announce_release(&self) {
        self.releases.store(self.releases.load(Relaxed) + 1, Release);
        self.released.notify();
    }
}
