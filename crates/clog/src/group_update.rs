//! Group update: how transactions end. PostgreSQL does the same in `TransactionGroupUpdateXidStatus` and
//! `ProcArrayGroupClearXid`. It is not group commit, the sharing of one WAL flush, which comes later and is in the crate `wal`.
//!
//! A transaction that finds the commit log's latch free does the work itself. Otherwise it joins a lock-free list. The first
//! member of the list is the *leader*, which waits for the latch on behalf of all. So the busier it gets, the less each costs.
//!
//! Say that A holds the latch, with CSN 41, while B, C and D arrive. B finds the list empty and leads. Once it has the
//! latch, it appends three commit records with one reservation, stores three statuses with CSN 42, advances the visible
//! CSN a single time, and wakes C and D.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use base::{Lsn, Xid};
use runtime::Latch;
#[cfg(not(all(test, loom)))]
use runtime::Signal;
use smallvec::SmallVec;

use crate::atomic::{AtomicU8, AtomicU32, AtomicU64};
#[cfg(all(test, loom))]
use crate::model::Signal;
use crate::{Csn, SlotId, Status};

/// A leader needs about a microsecond, which is less than a park and a wake-up cost.
const FOLLOWER_SPINS: u32 = if cfg!(loom) { 0 } else { 300 };
const COMMITS: u8 = 1;
const LOGGED: u8 = 2;

#[derive(Clone, Copy)]
pub struct TxnEnd {
    pub xid: Xid,
    pub commits: bool,
    /// Whether the transaction has written any WAL. If not, its end is not logged either.
    pub logged: bool,
    /// The newest commit that the transaction has seen. Whoever sees this transaction depends on that commit too.
    pub observed: Lsn,
}

/// A session's link in the list.
#[derive(Default)]
pub struct GroupRequest {
    /// The slot that joined before, plus one, or zero.
    next: AtomicU32,
    xid: AtomicU64,
    flags: AtomicU8,
    /// On the way in, the newest commit that the member has seen. On the way out, the LSN that must be durable for its own
    /// end to count.
    lsn: AtomicU64,
    /// The member's CSN, or zero until the leader has answered.
    csn: AtomicU64,
    answered: Signal,
}

/// The latch under which transactions end, and those who wait for it.
#[derive(Default)]
pub struct Publishing {
    pub latch: Latch,
    /// The head of group update's list: the slot that joined last, plus one, or zero.
    group: AtomicU32,
    /// How often the latch was taken to end transactions, and how many were ended.
    pub groups: AtomicU64,
    pub endings: AtomicU64,
}

impl Publishing {
    /// Joins the list, and returns the transaction's CSN and what must be durable for it to count.
    ///
    /// If this member leads, `end_all` is called under the latch. It returns the group's CSN and the end of its WAL records.
    #[inline]
    pub fn end_in_group<'a>(
        &self,
        slot: SlotId,
        ending: TxnEnd,
        request_of: impl Fn(SlotId) -> &'a GroupRequest,
        end_all: impl FnOnce(&[TxnEnd]) -> (Csn, Lsn),
    ) -> (Csn, Lsn) {
        let request = request_of(slot);
        request.ask(ending);
        let join = |first| {
            request.next.store(first, Relaxed);
            Some(slot.0 + 1)
        };
        if self.group.fetch_update(AcqRel, Acquire, join) == Ok(0) {
            self.lead(request_of, end_all);
        }
        request.wait_for_answer()
    }

    fn lead<'a>(&self, request_of: impl Fn(SlotId) -> &'a GroupRequest, end_all: impl FnOnce(&[TxnEnd]) -> (Csn, Lsn)) {
        if runtime::simulated_race() {
            runtime::yield_now();
        }
        let latch = self.latch.exclusive();
        let request_at = |link: u32| link.checked_sub(1).map(|index| request_of(SlotId(index)));
        let first = request_at(self.group.swap(0, AcqRel));
        let members: SmallVec<[&GroupRequest; 16]> =
            std::iter::successors(first, |request| request_at(request.next.load(Relaxed))).collect();
        let endings: SmallVec<[TxnEnd; 16]> = members.iter().map(|request| request.ending()).collect();
        let (csn, end) = end_all(&endings);
        drop(latch);
        for (request, ending) in members.iter().zip(&endings) {
            request.answer(csn, ending.lsn(end));
        }
    }
}

impl GroupRequest {
    #[inline]
    fn ask(&self, ending: TxnEnd) {
        self.xid.store(ending.xid.0, Relaxed);
        self.flags.store(u8::from(ending.commits) * COMMITS + u8::from(ending.logged) * LOGGED, Relaxed);
        self.lsn.store(ending.observed.0, Relaxed);
        self.csn.store(0, Relaxed);
    }

    #[inline]
    fn ending(&self) -> TxnEnd {
        let flags = self.flags.load(Relaxed);
        TxnEnd {
            xid: Xid(self.xid.load(Relaxed)),
            commits: flags & COMMITS != 0,
            logged: flags & LOGGED != 0,
            observed: Lsn(self.lsn.load(Relaxed)),
        }
    }

    #[inline]
    fn answer(&self, csn: Csn, lsn: Lsn) {
        self.lsn.store(lsn.0, Relaxed);
        self.csn.store(csn.0, Release);
        self.answered.notify();
    }

    #[inline]
    fn wait_for_answer(&self) -> (Csn, Lsn) {
        let is_answered = || self.csn.load(Acquire) != 0;
        for _ in std::iter::repeat_n((), FOLLOWER_SPINS as usize) {
            if is_answered() {
                break;
            }
            std::hint::spin_loop();
        }
        self.answered.wait_until(is_answered);
        (Csn(self.csn.load(Relaxed)), Lsn(self.lsn.load(Relaxed)))
    }
}

impl TxnEnd {
    /// What must be durable for this end to count, if the records of its group reach to `group_end`.
    #[inline]
    pub fn lsn(&self, group_end: Lsn) -> Lsn {
        if self.logged { group_end } else { self.observed }
    }

    #[inline]
    pub fn status(&self, csn: Csn, group_end: Lsn) -> Status {
        if self.commits { Status::Committed { csn, lsn: self.lsn(group_end) } } else { Status::Aborted { csn } }
    }
}
