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
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use base::codec::Put;
use base::{Lsn, Xid};
use runtime::Signal;
use smallvec::SmallVec;

use crate::engine::Core;
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::slots::{Slot, SlotId};
use crate::recovery::wal_record::{Record, RecordKind};

/// A leader needs about a microsecond, which is less than a park and a wake-up cost.
const FOLLOWER_SPINS: u32 = 300;
const COMMITS: u8 = 1;
const LOGGED: u8 = 2;

#[derive(Clone, Copy)]
pub(crate) struct TxnEnd {
    pub xid: Xid,
    pub commits: bool,
    /// Whether the transaction has written any WAL. If not, its end is not logged either.
    pub logged: bool,
    /// The newest commit that the transaction has seen. Whoever sees this transaction depends on that commit too.
    pub observed: Lsn,
}

/// A session's link in the list.
#[derive(Default)]
pub(crate) struct GroupRequest {
    /// The slot that joined before, plus one, or zero.
    next: AtomicU32,
    flags: AtomicU8,
    /// On the way in, the newest commit that the member has seen. On the way out, the LSN that must be durable for its own
    /// end to count.
    lsn: AtomicU64,
    /// The member's CSN, or zero until the leader has answered.
    csn: AtomicU64,
    answered: Signal,
}

/// The record that ends a transaction.
#[derive(Default)]
struct EndRecord(SmallVec<[u8; 24]>);

impl Put for EndRecord {
    fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn put_u8(&mut self, byte: u8) {
        self.0.push(byte);
    }
}

impl Core {
    /// Returns the transaction's place in the order of visibility, and what must be durable for it to count.
    pub(crate) fn end_transaction(&self, id: SlotId, ending: TxnEnd) -> (Csn, Lsn) {
        let publishing = &self.commit_log.publishing;
        let alone = match self.config.group_update {
            // A simulation has no second thread to meet, so it takes the list by chance.
            true if runtime::simulated_race() => None,
            true => publishing.latch.try_exclusive(),
            false => Some(publishing.latch.exclusive()),
        };
        if let Some(_latch) = alone {
            let (csn, end) = self.end_all(&[ending]);
            return (csn, ending.lsn(end));
        }

        let request = &self.slots.get(id).request;
        request.flags.store(u8::from(ending.commits) * COMMITS + u8::from(ending.logged) * LOGGED, Relaxed);
        request.lsn.store(ending.observed.0, Relaxed);
        request.csn.store(0, Relaxed);
        let join = |first| {
            request.next.store(first, Relaxed);
            Some(id.0 + 1)
        };
        if publishing.group.fetch_update(AcqRel, Acquire, join) == Ok(0) {
            self.lead();
        }
        let is_answered = || request.csn.load(Acquire) != 0;
        for _ in 0..FOLLOWER_SPINS {
            if is_answered() {
                break;
            }
            std::hint::spin_loop();
        }
        request.answered.wait_until(is_answered);
        (Csn(request.csn.load(Relaxed)), Lsn(request.lsn.load(Relaxed)))
    }

    /// Ends a transaction that has no session.
    pub(crate) fn end_alone(&self, ending: TxnEnd) -> (Csn, Lsn) {
        let _latch = self.commit_log.publishing.latch.exclusive();
        self.end_all(&[ending])
    }

    fn lead(&self) {
        if runtime::simulated_race() {
            runtime::yield_now();
        }
        let publishing = &self.commit_log.publishing;
        let latch = publishing.latch.exclusive();
        let slot_at = |link: u32| link.checked_sub(1).map(|index| self.slots.get(SlotId(index)));
        let first = slot_at(publishing.group.swap(0, AcqRel));
        let members: SmallVec<[&Slot; 16]> =
            std::iter::successors(first, |slot| slot_at(slot.request.next.load(Relaxed))).collect();
        let endings: SmallVec<[TxnEnd; 16]> = members.iter().map(|slot| TxnEnd::requested_by(slot)).collect();
        let (csn, end) = self.end_all(&endings);
        drop(latch);
        for (slot, ending) in members.iter().zip(&endings) {
            slot.request.lsn.store(ending.lsn(end).0, Relaxed);
            slot.request.csn.store(csn.0, Release);
            slot.request.answered.notify();
        }
    }

    /// Ends a group, under the latch. Its members hold their locks until this is over, so none depends on another, and they
    /// can share a CSN.
    #[inline]
    fn end_all(&self, endings: &[TxnEnd]) -> (Csn, Lsn) {
        debug_assert!(
            !endings.is_empty() && endings.iter().all(|ending| ending.xid != Xid(0)),
            "each member has an id"
        );
        let time = crate::backup::unix_micros().to_le_bytes();
        let records: SmallVec<[EndRecord; 4]> =
            endings.iter().filter(|ending| ending.logged).map(|ending| ending.record(&time)).collect();
        let end = if records.is_empty() { Lsn(0) } else { self.wal.append_each(records.iter().map(|r| &r.0[..])) };
        let csn = Csn(self.commit_log.visible().0 + 1);
        let status = |ending: &TxnEnd| match ending.commits {
            true => Status::Committed { csn, lsn: ending.lsn(end) },
            false => Status::Aborted { csn },
        };
        self.commit_log.publish(csn, endings.iter().map(|ending| (ending.xid, status(ending))));
        let stats = &self.commit_log.publishing;
        stats.groups.store(stats.groups.load(Relaxed) + 1, Relaxed);
        stats.endings.store(stats.endings.load(Relaxed) + endings.len() as u64, Relaxed);
        (csn, end)
    }
}

impl TxnEnd {
    fn requested_by(slot: &Slot) -> TxnEnd {
        let flags = slot.request.flags.load(Relaxed);
        TxnEnd {
            xid: Xid(slot.xid.load(Relaxed)),
            commits: flags & COMMITS != 0,
            logged: flags & LOGGED != 0,
            observed: Lsn(slot.request.lsn.load(Relaxed)),
        }
    }

    fn record(&self, time: &[u8]) -> EndRecord {
        let mut record = EndRecord::default();
        let (kind, undo) = if self.commits { (RecordKind::Commit, time) } else { (RecordKind::Abort, &[][..]) };
        Record { undo, ..Record::ending(kind, self.xid) }.encode(&mut record);
        record
    }

    fn lsn(&self, group_end: Lsn) -> Lsn {
        if self.logged { group_end } else { self.observed }
    }
}
