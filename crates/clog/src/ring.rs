//! The statuses of recent transactions, in a ring of pages, with the next id and the visible CSN.
//!
//! RI1. A status is read with no lock and no write. The reader checks the page's number before and after, as with a seqlock.
//! RI2. Statuses are set, and pages are recycled, under the latch of [`crate::Publishing`]. Only [`Ring::start`] is not, so
//!      it and [`Ring::recycle`] each change an entry in one atomic step, and exactly one of them wins.
//! RI3. Whoever sees a CSN as visible also sees the status of every transaction that ended with it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use base::Xid;
use runtime::Padded;

use crate::atomic::AtomicU64;
use crate::{Csn, SlotId, Status};

/// The number of a page that is unused, or is being recycled.
const NO_PAGE: u64 = u64::MAX;

type Entry = [AtomicU64; 2];

struct Page {
    /// Which page of the commit log this is.
    number: AtomicU64,
    entries: OnceLock<Box<[Entry]>>,
}

pub struct Ring {
    pages: Box<[Page]>,
    page_xids: u64,
    /// Ids below this have been given their entry.
    opened: AtomicU64,
    next_xid: Padded<AtomicU64>,
    /// The CSN of the last group that ended. A new snapshot takes this number.
    visible: Padded<AtomicU64>,
}

impl Ring {
    pub fn new(pages: u64, page_xids: u64, next_xid: Xid) -> Ring {
        Ring {
            pages: (0..pages).map(|_| Page { number: AtomicU64::new(NO_PAGE), entries: OnceLock::new() }).collect(),
            page_xids,
            opened: AtomicU64::new(next_xid.0),
            next_xid: Padded(AtomicU64::new(next_xid.0)),
            visible: Padded(AtomicU64::new(1)),
        }
    }

    #[inline]
    pub fn page_xids(&self) -> u64 {
        self.page_xids
    }

    #[inline]
    pub fn visible(&self) -> Csn {
        Csn(self.visible.load(Acquire))
    }

    #[inline]
    pub fn next_xid(&self) -> Xid {
        Xid(self.next_xid.load(Acquire))
    }

    #[inline]
    pub fn is_opened(&self, xid: Xid) -> bool {
        xid.0 < self.opened.load(Acquire)
    }

    /// Gives out the next id. If that has no entry yet, the error names it, for [`Ring::recycle`].
    #[inline]
    pub fn take_xid(&self) -> Result<Xid, Xid> {
        let take = |next: u64| self.is_opened(Xid(next)).then_some(next + 1);
        self.next_xid.fetch_update(AcqRel, Acquire, take).map(Xid).map_err(Xid)
    }

    /// Marks a new transaction as running. False if its entry has already left the ring.
    #[inline]
    #[must_use]
    pub fn start(&self, xid: Xid, slot: SlotId) -> bool {
        let starting = Status::Starting(xid).pack()[0];
        let running = Status::Running(slot).pack()[0];
        self.entry(xid).is_some_and(|(_, entry)| entry[0].compare_exchange(starting, running, AcqRel, Relaxed).is_ok())
    }

    /// False if the entry has left the ring.
    #[inline]
    #[must_use]
    pub fn set(&self, xid: Xid, status: Status) -> bool {
        let Some((_, entry)) = self.entry(xid) else { return false };
        let [word, lsn] = status.pack();
        entry[1].store(lsn, Release);
        entry[0].store(word, Release);
        true
    }

    /// Ends transactions, and makes them all visible in one step. `set_elsewhere` gets those that have left the ring.
    #[inline]
    pub fn publish(&self, csn: Csn, endings: impl Iterator<Item = (Xid, Status)>, set_elsewhere: impl Fn(Xid, Status)) {
        debug_assert_eq!(csn.0, self.visible().0 + 1, "RI2: one group at a time is published");
        for (xid, status) in endings {
            debug_assert!(status.has_ended(), "only the end of {xid} is published");
            if !self.set(xid, status) {
                set_elsewhere(xid, status);
            }
        }
        self.visible.store(csn.0, Release);
    }

    /// `None` if the entry has left the ring, or is leaving it.
    #[inline]
    pub fn get(&self, xid: Xid) -> Option<Status> {
        let (page, entry) = self.entry(xid)?;
        let words = [entry[0].load(Acquire), entry[1].load(Acquire)];
        (page.number.load(Acquire) == xid.0 / self.page_xids).then(|| Status::unpack(words))
    }

    /// The number of the page that must leave the ring to make room for `xid`, if any must.
    pub fn page_in_place_of(&self, xid: Xid) -> Option<u64> {
        Some(self.page(xid).number.load(Acquire)).filter(|&number| number != NO_PAGE)
    }

    /// Puts the page for `xid` in the ring, in place of the oldest, whose statuses go to `evict`. Those who then miss the
    /// ring must not look for them until this has returned.
    pub fn recycle(&self, xid: Xid, mut evict: impl FnMut(Xid, Status)) {
        let (page, number) = (self.page(xid), xid.0 / self.page_xids);
        let entries = page.entries.get_or_init(|| (0..self.page_xids).map(|_| Entry::default()).collect());
        let old = self.page_in_place_of(xid);
        page.number.store(NO_PAGE, SeqCst);
        for (index, entry) in (0..).zip(entries) {
            // The first page of a run may begin with ids of earlier runs.
            let own = Xid(number * self.page_xids + index);
            let starting = if own < xid { Status::ANCIENT } else { Status::Starting(own) }.pack()[0];
            let words = [entry[0].swap(starting, AcqRel), entry[1].load(Relaxed)];
            if let Some(old) = old {
                evict(Xid(old * self.page_xids + index), Status::unpack(words));
            }
        }
        page.number.store(number, Release);
        self.opened.store((number + 1) * self.page_xids, Release);
    }

    #[inline]
    fn page(&self, xid: Xid) -> &Page {
        &self.pages[(xid.0 / self.page_xids % self.pages.len() as u64) as usize]
    }

    #[inline]
    fn entry(&self, xid: Xid) -> Option<(&Page, &Entry)> {
        let page = self.page(xid);
        let entries = page.entries.get()?;
        if page.number.load(Acquire) != xid.0 / self.page_xids {
            return None;
        }
        Some((page, &entries[(xid.0 % self.page_xids) as usize]))
    }
}
