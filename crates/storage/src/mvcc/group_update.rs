//! How transactions end: the WAL records and statuses of a group. The crate `clog` has the lock-free list by which a group
//! forms, and explains the idea.

use std::sync::atomic::Ordering::Relaxed;

use base::codec::Put;
use base::{Lsn, Xid};
pub(crate) use clog::TxnEnd;
use smallvec::SmallVec;

use crate::engine::Core;
use crate::mvcc::commit_log::Csn;
use crate::mvcc::slots::SlotId;
use crate::recovery::wal_record::{Record, RecordKind};

/// The record that ends a transaction.
#[derive(Default)]
struct EndRecord(SmallVec<[u8; 24]>);

impl EndRecord {
    fn new(ending: &TxnEnd, time: &[u8]) -> EndRecord {
        let mut record = EndRecord::default();
        let (kind, undo) = if ending.commits { (RecordKind::Commit, time) } else { (RecordKind::Abort, &[][..]) };
        Record { undo, ..Record::ending(kind, ending.xid) }.encode(&mut record);
        record
    }
}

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
        publishing.end_in_group(id, ending, |id| &self.slots.get(id).request, |endings| self.end_all(endings))
    }

    /// Ends a transaction that has no session.
    pub(crate) fn end_alone(&self, ending: TxnEnd) -> (Csn, Lsn) {
        let _latch = self.commit_log.publishing.latch.exclusive();
        self.end_all(&[ending])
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
            endings.iter().filter(|ending| ending.logged).map(|ending| EndRecord::new(ending, &time)).collect();
        let end = if records.is_empty() { Lsn(0) } else { self.wal.append_each(records.iter().map(|r| &r.0[..])) };
        let csn = Csn(self.commit_log.visible().0 + 1);
        self.commit_log.publish(csn, endings.iter().map(|ending| (ending.xid, ending.status(csn, end))));
        let stats = &self.commit_log.publishing;
        stats.groups.store(stats.groups.load(Relaxed) + 1, Relaxed);
        stats.endings.store(stats.endings.load(Relaxed) + endings.len() as u64, Relaxed);
        (csn, end)
    }
}
