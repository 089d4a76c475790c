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
//! CL2. Recent ids live in a [`Ring`] of pages. A page that the ring comes round to is dropped if it is below the horizon,
//!      and otherwise spills to a scratch page. A transaction still running then becomes a straggler, with an entry in a map.
//! CL3. Every id below `settled` has ended durably, at or before the visible CSN. A snapshot remembers the `settled` of its
//!      time as its floor, and never looks those ids up. So an old snapshot costs the new ones nothing.
//! CL4. Every id below `horizon` is seen as ended by every snapshot. A rollback has restored its entries by then, so an id
//!      that is found in an entry and is below the horizon has committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use base::{Lsn, Result, Xid};
pub(crate) use clog::{Csn, Status};
use clog::{Publishing, Ring};
use pager::{Access, HEADER_BYTES, PAGE_BYTES, PageNo};
use runtime::{Mutex, Padded, TaskMutex};

use crate::mvcc::scratch::Scratch;
use crate::mvcc::slots::SlotId;

const ENTRY_BYTES: usize = 16;
const MAX_PAGE_XIDS: u64 = 511;
const _: () = assert!(HEADER_BYTES + MAX_PAGE_XIDS as usize * ENTRY_BYTES <= PAGE_BYTES);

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
    ring: Ring,
    scratch: Arc<Scratch>,
    /// The first id that this run of the server gave out.
    first_xid: Xid,
    watermarks: Padded<Watermarks>,
    pub publishing: Padded<Publishing>,
    opening: TaskMutex<()>,
    spill: Mutex<Spill>,
    pub stats: Padded<CommitLogStats>,
}

/// Ids that are read all the time and written seldom, so they share a cache line.
struct Watermarks {
    settled: AtomicU64,
    horizon: AtomicU64,
}

impl CommitLog {
    /// The horizon stays at zero until recovery has restored the open transactions.
    pub fn new(bytes: u64, next_xid: Xid, scratch: Arc<Scratch>) -> CommitLog {
        // A budget of less than two pages gets smaller pages, which lets tests come round the ring quickly.
        let page_xids = (bytes / 2 / ENTRY_BYTES as u64).clamp(2, MAX_PAGE_XIDS);
        CommitLog {
            ring: Ring::new((bytes / PAGE_BYTES as u64).max(2), page_xids, next_xid),
            scratch,
            first_xid: next_xid,
            watermarks: Padded(Watermarks { settled: AtomicU64::new(next_xid.0), horizon: AtomicU64::new(0) }),
            publishing: Padded::default(),
            opening: TaskMutex::default(),
            spill: Mutex::default(),
            stats: Padded::default(),
        }
    }

    #[inline]
    pub fn visible(&self) -> Csn {
        self.ring.visible()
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
        self.ring.next_xid()
    }

    /// About how many transactions have an id and have not ended.
    #[inline]
    pub fn open_writers(&self) -> u64 {
        (self.next_xid().0 - self.first_xid.0).saturating_sub(self.publishing.endings.load(Relaxed))
    }

    /// Gives the session in `slot` a new id.
    pub fn begin(&self, slot: SlotId) -> Result<Xid> {
        let xid = loop {
            match self.ring.take_xid() {
                Ok(xid) => break xid,
                Err(next) => self.open_page(next)?,
            }
        };
        if !self.ring.start(xid, slot) {
            self.set_straggler(xid, Status::Running(slot));
        }
        Ok(xid)
    }

    /// Takes in a transaction that an earlier run has left open.
    pub fn restore(&self, xid: Xid) {
        self.set_straggler(xid, Status::Aborting);
        self.watermarks.settled.fetch_min(xid.0, Release);
    }

    /// The caller holds `publishing`, unless recovery is still alone.
    #[inline]
    pub fn set_status(&self, xid: Xid, status: Status) {
        if !self.ring.set(xid, status) {
            self.set_straggler(xid, status);
        }
    }

    /// Ends transactions, and makes them all visible in one step. The caller holds `publishing`.
    #[inline]
    pub fn publish(&self, csn: Csn, endings: impl Iterator<Item = (Xid, Status)>) {
        self.ring.publish(csn, endings, |xid, status| self.set_straggler(xid, status));
    }

    #[cold]
    fn set_straggler(&self, xid: Xid, status: Status) {
        self.spill.lock().stragglers.insert(xid, status);
    }

    /// Looks a status up without parking. If it has spilled to a page that is not in the pool, the error names that page,
    /// for [`CommitLog::load`].
    #[inline]
    pub fn try_status(&self, xid: Xid) -> Result<Status, PageNo> {
        if xid < self.horizon() {
            return Ok(Status::ANCIENT);
        }
        self.ring.get(xid).map_or_else(|| self.spilled_status(xid), Ok)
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
        let page = match spill.pages.get(&(xid.0 / self.ring.page_xids())) {
            Some(&page) if xid >= self.horizon() => page,
            _ => return Ok(Status::ANCIENT),
        };
        let latched = self.scratch.pool.shared_if_resident(&self.scratch.file, page, Access::Normal).ok_or(page)?;
        let entry = latched[HEADER_BYTES..].as_chunks::<ENTRY_BYTES>().0[(xid.0 % self.ring.page_xids()) as usize];
        let entry = u128::from_le_bytes(entry);
        Ok(Status::unpack([entry as u64, (entry >> 64) as u64]))
    }

    /// Puts the page for `xid` in the ring, in place of the oldest.
    #[cold]
    fn open_page(&self, xid: Xid) -> Result<()> {
        let _opening = self.opening.lock_out_of_turn();
        if self.ring.is_opened(xid) {
            return Ok(());
        }
        let page_xids = self.ring.page_xids();
        let needed = self.ring.page_in_place_of(xid).filter(|old| (old + 1) * page_xids > self.horizon().0);
        let Scratch { pool, file, .. } = &*self.scratch;
        let spill_page = needed.map(|_| self.scratch.allocate()).transpose()?;
        let create = |spill_page| pool.create(file, spill_page).inspect_err(|_| self.scratch.release(spill_page));
        let mut spilled = spill_page.map(create).transpose()?;

        let _publishing = self.publishing.latch.exclusive();
        let mut spill = self.spill.lock();
        self.ring.recycle(xid, |xid, status| {
            let Some(spilled) = &mut spilled else { return };
            let entries = spilled.edit()[HEADER_BYTES..].as_chunks_mut::<ENTRY_BYTES>().0;
            let [word, lsn] = status.pack().map(u128::from);
            entries[(xid.0 % page_xids) as usize] = (word | lsn << 64).to_le_bytes();
            if !status.has_ended() && xid >= self.horizon() {
                spill.stragglers.insert(xid, status);
            }
        });
        spill.pages.extend(needed.zip(spill_page));
        self.stats.pages_opened.fetch_add(1, Relaxed);
        self.stats.pages_spilled.fetch_add(needed.is_some().into(), Relaxed);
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
            spill.pages.extract_if(..horizon.0 / self.ring.page_xids(), |_, _| true).collect()
        };
        self.stats.truncations.fetch_add(u64::from(!freed.is_empty()), Relaxed);
        for (_, page) in freed {
            self.scratch.release(page);
        }
    }
}
