//! The commit log: for each transaction id, whether it runs, has committed or has aborted. It is PostgreSQL's `pg_xact`
//! (CLOG), with a commit sequence number (CSN) in each entry, and it is kept only for as long as some snapshot may ask.
//!
//! Two watermarks spare most look-ups:
//!
//! ```text
//! ids:  ... 99 | 100        101      | 102      103        | 104 ...
//!              | committed  aborted  | running  committed  | not given out
//!           horizon               settled               next_xid
//! ```
//!
//! A new snapshot has the floor 102, and looks up only 102 and 103. An old one that began while 100 ran keeps the horizon
//! there.
//!
//! CL1. A status is read with no lock and no write. Statuses are set, and pages are recycled, under `publishing`.
//! CL2. Recent ids live in a ring of pages. A page that the ring comes round to is dropped if it is below the horizon, and
//!      otherwise spills to a scratch page. A transaction still running then becomes a straggler, with an entry in a map.
//! CL3. Every id below `settled` has ended durably, at or before the visible CSN. A snapshot remembers the `settled` of its
//!      time as its floor, and never looks those ids up. So an old snapshot costs the new ones nothing.
//! CL4. Every id below `horizon` is seen as ended by every snapshot. A rollback has restored its entries by then, so an id
//!      that is found in an entry and is below the horizon has committed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use base::{Lsn, Result, Xid};
use pager::{Access, HEADER_BYTES, PAGE_BYTES, PageNo};
use runtime::{Latch, Mutex, Padded, TaskMutex};

use crate::mvcc::scratch::Scratch;
use crate::mvcc::slots::SlotId;

const ENTRY_BYTES: usize = 16;
const MAX_PAGE_XIDS: u64 = 511;
const _: () = assert!(HEADER_BYTES + MAX_PAGE_XIDS as usize * ENTRY_BYTES <= PAGE_BYTES);
const RECYCLING: u64 = u64::MAX;
const NO_SLOT: u64 = 1 << 32;

/// A commit sequence number: the place of a transaction's end in the order of visibility. It restarts with the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Csn(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// The transaction has its id, and has written nothing. The entry repeats the id, so that a late store cannot hit an
    /// entry that has been recycled.
    Starting(Xid),
    Running(SlotId),
    /// It is being rolled back in the background, and holds no locks.
    Aborting,
    /// `lsn` must be durable before any client is shown its effects.
    Committed {
        csn: Csn,
        lsn: Lsn,
    },
    Aborted {
        csn: Csn,
    },
}

impl Status {
    /// What is known of a transaction below the horizon whose id is still in an entry.
    pub const ANCIENT: Status = Status::Committed { csn: Csn(0), lsn: Lsn(0) };

    #[inline]
    fn pack(self) -> [u64; 2] {
        match self {
            Status::Starting(xid) => [xid.0 << 2, 0],
            Status::Running(slot) => [u64::from(slot.0) << 2 | 1, 0],
            Status::Aborting => [NO_SLOT << 2 | 1, 0],
            Status::Committed { csn, lsn } => [csn.0 << 2 | 2, lsn.0],
            Status::Aborted { csn } => [csn.0 << 2 | 3, 0],
        }
    }

    #[inline]
    fn unpack([word, lsn]: [u64; 2]) -> Status {
        match word & 3 {
            0 => Status::Starting(Xid(word >> 2)),
            1 if word >> 2 == NO_SLOT => Status::Aborting,
            1 => Status::Running(SlotId((word >> 2) as u32)),
            2 => Status::Committed { csn: Csn(word >> 2), lsn: Lsn(lsn) },
            _ => Status::Aborted { csn: Csn(word >> 2) },
        }
    }

    fn has_ended(self) -> bool {
        matches!(self, Status::Committed { .. } | Status::Aborted { .. })
    }
}

#[derive(Default)]
struct RingPage {
    /// Which page of the commit log this is. Readers check it before and after they read an entry.
    number: AtomicU64,
    entries: OnceLock<Box<[[AtomicU64; 2]]>>,
}

#[derive(Default)]
struct Spill {
    pages: BTreeMap<u64, PageNo>,
    stragglers: BTreeMap<Xid, Status>,
}

#[derive(Debug, Default)]
pub struct CommitLogStats {
    pub pages_opened: AtomicU64,
    pub pages_spilled: AtomicU64,
    /// Look-ups that missed the ring, and those of them that had to read the disk.
    pub spill_lookups: AtomicU64,
    pub spill_reads: AtomicU64,
    pub truncations: AtomicU64,
}

pub(crate) struct CommitLog {
    ring: Box<[RingPage]>,
    page_xids: u64,
    scratch: Arc<Scratch>,
    next_xid: Padded<AtomicU64>,
    /// The first id that this run of the server gave out.
    first_xid: Xid,
    /// The CSN of the last group that ended. A new snapshot takes this number.
    visible: Padded<AtomicU64>,
    watermarks: Padded<Watermarks>,
    pub publishing: Padded<Publishing>,
    opening: TaskMutex<()>,
    spill: Mutex<Spill>,
    pub stats: Padded<CommitLogStats>,
}

/// Ids that are read all the time and written seldom, so they share a cache line.
struct Watermarks {
    /// Ids below this have their entry in the ring.
    opened: AtomicU64,
    settled: AtomicU64,
    horizon: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Publishing {
    pub latch: Latch,
    /// The head of group update's list: the slot that joined last, plus one, or zero.
    pub group: AtomicU32,
    /// How often the latch was taken to end transactions, and how many were ended.
    pub groups: AtomicU64,
    pub endings: AtomicU64,
}

impl CommitLog {
    /// The horizon stays at zero until recovery has restored the open transactions.
    pub fn new(bytes: u64, next_xid: Xid, scratch: Arc<Scratch>) -> CommitLog {
        // A budget of less than two pages gets smaller pages, which lets tests come round the ring quickly.
        let page_xids = (bytes / 2 / ENTRY_BYTES as u64).clamp(2, MAX_PAGE_XIDS);
        let start = || AtomicU64::new(next_xid.0);
        let empty_page = |_| RingPage { number: AtomicU64::new(RECYCLING), entries: OnceLock::new() };
        CommitLog {
            ring: (0..(bytes / PAGE_BYTES as u64).max(2)).map(empty_page).collect(),
            page_xids,
            scratch,
            next_xid: Padded(start()),
            first_xid: next_xid,
            visible: Padded(AtomicU64::new(1)),
            watermarks: Padded(Watermarks { opened: start(), settled: start(), horizon: AtomicU64::new(0) }),
            publishing: Padded::default(),
            opening: TaskMutex::default(),
            spill: Mutex::default(),
            stats: Padded::default(),
        }
    }

    #[inline]
    pub fn visible(&self) -> Csn {
        Csn(self.visible.load(Acquire))
    }

    #[inline]
    pub fn settled(&self) -> Xid {
        Xid(self.watermarks.settled.load(Acquire))
    }

    #[inline]
    pub fn horizon(&self) -> Xid {
        Xid(self.watermarks.horizon.load(Acquire))
    }

    pub fn next_xid(&self) -> Xid {
        Xid(self.next_xid.load(Acquire))
    }

    /// About how many transactions have an id and have not ended.
    #[inline]
    pub fn open_writers(&self) -> u64 {
        (self.next_xid().0 - self.first_xid.0).saturating_sub(self.publishing.endings.load(Relaxed))
    }

    /// Gives the session in `slot` a new id.
    pub fn begin(&self, slot: SlotId) -> Result<Xid> {
        let take = |next: u64| (next < self.watermarks.opened.load(Acquire)).then_some(next + 1);
        let xid = loop {
            match self.next_xid.fetch_update(AcqRel, Acquire, take) {
                Ok(xid) => break Xid(xid),
                Err(next) => self.open_page(Xid(next))?,
            }
        };
        let starting = Status::Starting(xid).pack()[0];
        let running = Status::Running(slot).pack()[0];
        if self
            .entry(xid)
            .is_none_or(|(_, entry)| entry[0].compare_exchange(starting, running, AcqRel, Relaxed).is_err())
        {
            self.spill.lock().stragglers.insert(xid, Status::Running(slot));
        }
        Ok(xid)
    }

    /// Takes in a transaction that an earlier run has left open.
    pub fn restore(&self, xid: Xid) {
        self.spill.lock().stragglers.insert(xid, Status::Aborting);
        self.watermarks.settled.fetch_min(xid.0, Release);
    }

    /// The caller holds `publishing`, unless recovery is still alone.
    #[inline]
    pub fn set_status(&self, xid: Xid, status: Status) {
        let [word, lsn] = status.pack();
        match self.entry(xid) {
            Some((_, entry)) => {
                entry[1].store(lsn, Release);
                entry[0].store(word, Release);
            }
            None => _ = self.spill.lock().stragglers.insert(xid, status),
        }
    }

    /// Ends transactions, and makes them all visible in one step. The caller holds `publishing`.
    #[inline]
    pub fn publish(&self, csn: Csn, endings: impl Iterator<Item = (Xid, Status)>) {
        debug_assert_eq!(csn.0, self.visible().0 + 1, "CL1: one group at a time is published");
        for (xid, status) in endings {
            debug_assert!(status.has_ended(), "only the end of {xid} is published");
            self.set_status(xid, status);
        }
        self.visible.store(csn.0, Release);
    }

    #[inline]
    fn entry(&self, xid: Xid) -> Option<(&RingPage, &[AtomicU64; 2])> {
        let number = xid.0 / self.page_xids;
        let page = &self.ring[(number % self.ring.len() as u64) as usize];
        let entries = page.entries.get()?;
        if page.number.load(Acquire) != number {
            return None;
        }
        Some((page, &entries[(xid.0 % self.page_xids) as usize]))
    }

    /// Looks a status up without parking. If it has spilled to a page that is not in the pool, the error names that page,
    /// for [`CommitLog::load`].
    #[inline]
    pub fn try_status(&self, xid: Xid) -> Result<Status, PageNo> {
        if xid < self.horizon() {
            return Ok(Status::ANCIENT);
        }
        if let Some((page, entry)) = self.entry(xid) {
            let words = [entry[0].load(Acquire), entry[1].load(Acquire)];
            if page.number.load(Acquire) == xid.0 / self.page_xids {
                return Ok(Status::unpack(words));
            }
        }
        self.spilled_status(xid)
    }

    #[inline]
    pub fn status(&self, xid: Xid) -> Result<Status> {
        loop {
            match self.try_status(xid) {
                Ok(status) => return Ok(status),
                Err(page) => self.load(xid, page)?,
            }
        }
    }

    #[cold]
    pub fn load(&self, xid: Xid, page: PageNo) -> Result<()> {
        self.stats.spill_reads.fetch_add(1, Relaxed);
        let loaded = self.scratch.pool.load(&self.scratch.file, page, Access::Normal);
        // The page may have been freed meanwhile, and then nobody needs it.
        if xid < self.horizon() { Ok(()) } else { loaded }
    }

    #[cold]
    fn spilled_status(&self, xid: Xid) -> Result<Status, PageNo> {
        self.stats.spill_lookups.fetch_add(1, Relaxed);
        let spill = self.spill.lock();
        if let Some(&status) = spill.stragglers.get(&xid) {
            return Ok(status);
        }
        let page = match spill.pages.get(&(xid.0 / self.page_xids)) {
            Some(&page) if xid >= self.horizon() => page,
            _ => return Ok(Status::ANCIENT),
        };
        let latched = self.scratch.pool.shared_if_resident(&self.scratch.file, page, Access::Normal).ok_or(page)?;
        let entry = latched[HEADER_BYTES..].as_chunks::<ENTRY_BYTES>().0[(xid.0 % self.page_xids) as usize];
        let entry = u128::from_le_bytes(entry);
        Ok(Status::unpack([entry as u64, (entry >> 64) as u64]))
    }

    /// Puts the page for `xid` in the ring, in place of the oldest.
    #[cold]
    fn open_page(&self, xid: Xid) -> Result<()> {
        let _opening = self.opening.lock();
        if xid.0 < self.watermarks.opened.load(Acquire) {
            return Ok(());
        }
        let number = xid.0 / self.page_xids;
        let page = &self.ring[(number % self.ring.len() as u64) as usize];
        let entries = page.entries.get_or_init(|| (0..self.page_xids).map(|_| Default::default()).collect());
        let old = page.number.load(Acquire);
        let is_needed = old != RECYCLING && (old + 1) * self.page_xids > self.horizon().0;
        let Scratch { pool, file, .. } = &*self.scratch;
        let spill_page = is_needed.then(|| self.scratch.allocate()).transpose()?;
        let create = |spill_page| pool.create(file, spill_page).inspect_err(|_| self.scratch.release(spill_page));
        let mut spilled = spill_page.map(create).transpose()?;

        let _publishing = self.publishing.latch.exclusive();
        let mut spill = self.spill.lock();
        page.number.store(RECYCLING, SeqCst);
        for (index, entry) in (0..).zip(entries) {
            // The first page of a run may begin with ids of earlier runs.
            let own = Xid(number * self.page_xids + index);
            let starting = if own < xid { Status::ANCIENT } else { Status::Starting(own) }.pack()[0];
            let words = [entry[0].swap(starting, AcqRel), entry[1].load(Relaxed)];
            let Some(spilled) = &mut spilled else { continue };
            let spilled_entry = &mut spilled.edit()[HEADER_BYTES..].as_chunks_mut::<ENTRY_BYTES>().0[index as usize];
            *spilled_entry = (u128::from(words[0]) | u128::from(words[1]) << 64).to_le_bytes();
            let (xid, status) = (Xid(old * self.page_xids + index), Status::unpack(words));
            if !status.has_ended() && xid >= self.horizon() {
                spill.stragglers.insert(xid, status);
            }
        }
        if let Some(spill_page) = spill_page {
            spill.pages.insert(old, spill_page);
        }
        page.number.store(number, Release);
        self.watermarks.opened.store((number + 1) * self.page_xids, Release);
        self.stats.pages_opened.fetch_add(1, Relaxed);
        self.stats.pages_spilled.fetch_add(is_needed.into(), Relaxed);
        Ok(())
    }

    /// Moves `settled` over the transactions that have ended durably, and returns it with the number that sees them all.
    /// `on_abort` hears of each that rolled back.
    pub fn settle(&self, durable: Lsn, mut on_abort: impl FnMut(Xid)) -> Result<(Xid, Csn)> {
        let visible = self.visible();
        let next = self.next_xid();
        let mut xid = self.settled();
        while xid < next {
            match self.status(xid)? {
                Status::Committed { csn, lsn } if csn <= visible && lsn <= durable => {}
                Status::Aborted { csn } if csn <= visible => on_abort(xid),
                _ => break,
            }
            xid.0 += 1;
        }
        self.watermarks.settled.store(xid.0, Release);
        Ok((xid, visible))
    }

    /// Forgets the transactions below `horizon`, which is a value that `settled` had at a time when the visible CSN was at
    /// most the oldest snapshot.
    pub fn advance_horizon(&self, horizon: Xid) {
        assert!(horizon <= self.settled(), "CL4: the horizon passes only transactions that have ended");
        self.watermarks.horizon.store(horizon.0, Release);
        let freed: Vec<_> = {
            let mut spill = self.spill.lock();
            spill.stragglers = spill.stragglers.split_off(&horizon);
            spill.pages.extract_if(..horizon.0 / self.page_xids, |_, _| true).collect()
        };
        self.stats.truncations.fetch_add(u64::from(!freed.is_empty()), Relaxed);
        for (_, page) in freed {
            self.scratch.release(page);
        }
    }
}
