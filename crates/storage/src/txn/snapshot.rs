//! Taking and releasing MVCC snapshots. `visibility.rs` decides what one sees.
//!
//! A snapshot is a commit sequence number (CSN): it sees the transactions that committed at or before that number. Taking one
//! reads two counters and writes the session's own slot. PostgreSQL's `GetSnapshotData` lists every running transaction
//! instead, so its cost grows with the connections.
//!
//! If the newest commit has CSN 41, a snapshot taken now is 41. A transaction that is still running will get 42 or more, so
//! the snapshot never sees it, whatever its id.

use base::{Error, Result, RowId, Xid};

use super::Txn;
use crate::btree::{Tree, row_key};
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::undo::UndoPosition;
use crate::mvcc::version::Version;
use crate::ssi::Read;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// The commits up to a number, and this transaction's changes up to a position. It is valid until it is released or the
/// transaction ends.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub(super) csn: Csn,
    /// The snapshot sees every transaction whose id is below this, with no look-up. It is PostgreSQL's `xmin`.
    pub(crate) floor: Xid,
    /// The snapshot sees those of its own transaction's changes whose undo lies before this.
    pub(super) position: UndoPosition,
    /// Whether reads through this snapshot take SSI's predicate locks.
    pub(super) is_serializable: bool,
    /// The flags of the backdated versions that it sees.
    pub(super) backdating: u8,
}

impl Snapshot {
    /// Orders snapshots within one run of the server, and is never zero. An index serves only the snapshots whose number
    /// is at least that of the one that it was built from.
    pub fn number(&self) -> u64 {
        self.csn.0
    }
}

/// A snapshot in PostgreSQL's terms, as `pg_current_snapshot` shows one.
pub struct XidSnapshot {
    /// All ids below it had ended.
    pub xmin: Xid,
    /// None from it on had ended.
    pub xmax: Xid,
    /// The ids between the two that were still running.
    pub open: Vec<Xid>,
}

impl Txn {
    /// The level holds for later transactions too. It may change only while the transaction has taken no snapshot.
    pub fn set_isolation(&mut self, isolation: Isolation) {
        self.isolation = isolation;
    }

    pub fn isolation(&self) -> Isolation {
        self.isolation
    }

    /// Whether this transaction has called [`Txn::snapshot`].
    pub fn has_snapshot(&self) -> bool {
        self.has_snapshot
    }

    /// Whether a snapshot is in use, and so could be older than a change that comes now.
    pub fn holds_snapshot(&self) -> bool {
        !self.snapshots.is_empty()
    }

    /// Whether [`Txn::snapshot`] would see every commit so far.
    #[inline]
    pub fn is_next_snapshot_fresh(&self) -> bool {
        self.first_snapshot.is_none()
    }

    /// A statement's snapshot: new at READ COMMITTED, and otherwise the transaction's first. It sees the transaction's
    /// own changes so far.
    #[inline]
    pub fn snapshot(&mut self) -> Snapshot {
        self.has_snapshot = true;
        if self.isolation == Isolation::ReadCommitted {
            return self.latest_snapshot();
        }
        let first = match self.first_snapshot {
            Some(first) => first,
            // This registration lasts as long as the transaction.
            None if self.isolation == Isolation::Serializable => self.first_serializable_snapshot(),
            None => self.latest_snapshot(),
        };
        self.first_snapshot = Some(first);
        self.snapshots.insert(self.snapshots.partition_point(|&csn| csn <= first.csn), first.csn);
        Snapshot { position: self.undo.position(), backdating: Version::BACKDATED, ..first }
    }

    /// Sees every commit so far, whatever the isolation level. It costs the same however many sessions there are.
    #[inline]
    pub fn latest_snapshot(&mut self) -> Snapshot {
        let snapshot = self.publish_latest_snapshot();
        self.snapshots.push(snapshot.csn);
        snapshot
    }

    /// The caller adds it to `snapshots`.
    #[inline]
    pub(super) fn publish_latest_snapshot(&self) -> Snapshot {
        let core = &self.engine.0;
        loop {
            // The floor is read first, so that every transaction below it has a CSN that the snapshot sees.
            let (floor, csn) = (core.commit_log.settled(), core.commit_log.visible());
            self.publish_snapshots(Some((self.snapshots.first().copied().unwrap_or(csn), csn)));
            if core.slots.is_in_time(csn) {
                let (position, backdating) = (self.undo.position(), Version::ANY_BACKDATING);
                return Snapshot { csn, floor, position, is_serializable: false, backdating };
            }
        }
    }

    /// Says that an index has been built from this transaction's changes so far.
    pub fn note_index_build(&mut self) {
        self.last_index_build = Some(self.undo.position());
    }

    /// The snapshot's [number](Snapshot::number), for the choice of indexes. An index that this transaction has built lacks
    /// the history of its own changes too, so a snapshot from before the build counts as older by one.
    #[inline]
    pub fn number_for_indexes(&self, snapshot: &Snapshot) -> u64 {
        snapshot.number() - u64::from(self.last_index_build.is_some_and(|built| snapshot.position < built))
    }

    /// Makes the snapshot of another transaction, which still holds it, this one's first. Only for REPEATABLE READ.
    pub fn adopt_snapshot(&mut self, theirs: Snapshot) {
        let own = self.retain(Snapshot { position: self.undo.position(), is_serializable: false, ..theirs });
        self.publish_snapshots(self.snapshots.first().copied().zip(self.snapshots.last().copied()));
        self.core().slots.note_handover();
        (self.first_snapshot, self.has_snapshot) = (Some(own), true);
    }

    /// Registers a held snapshot a second time, so that it must be released twice.
    pub fn retain(&mut self, snapshot: Snapshot) -> Snapshot {
        self.snapshots.insert(self.snapshots.partition_point(|&csn| csn <= snapshot.csn), snapshot.csn);
        snapshot
    }

    /// Does nothing if the snapshot's transaction has ended.
    #[inline]
    pub fn release(&mut self, snapshot: Snapshot) {
        if let Some(index) = self.snapshots.iter().rposition(|&csn| csn == snapshot.csn) {
            self.snapshots.remove(index);
            self.publish_snapshots(self.snapshots.first().copied().zip(self.snapshots.last().copied()));
        }
    }

    #[inline]
    fn publish_snapshots(&self, range: Option<(Csn, Csn)>) {
        let widened = |(first, last)| (first, if self.watches_all { Csn(u64::MAX) } else { last });
        debug_assert!(self.snapshots.is_sorted(), "the first registered snapshot is the oldest, and holds purge back");
        self.slot.publish_snapshots(range.map(widened));
    }

    pub fn snapshot_as_xids(&mut self, snapshot: &Snapshot) -> Result<XidSnapshot> {
        let mut end = snapshot.floor;
        let mut open = Vec::new();
        let mut first_open = None;
        for xid in (snapshot.floor.0..self.core().commit_log.next_xid().0).map(Xid) {
            runtime::yield_point()?;
            match self.core().commit_log.status(xid)? {
                Status::Committed { csn, .. } | Status::Aborted { csn } if csn <= snapshot.csn => {
                    open.extend((end.0..xid.0).map(Xid).filter(|&other| Some(other) != self.xid));
                    end = Xid(xid.0 + 1);
                }
                _ => _ = first_open.get_or_insert(xid),
            }
        }
        Ok(XidSnapshot { xmin: first_open.map_or(end, |first| first.min(end)), xmax: end, open })
    }

    /// Replaces `row` with the version that the snapshot sees, and returns its writer. `None` if there is none.
    #[inline]
    pub fn get(&mut self, table: &Tree, id: RowId, snapshot: &Snapshot, row: &mut Vec<u8>) -> Result<Option<Xid>> {
        if id.0 == 0 || id.0 >> (8 * crate::btree::ROW_ID_BYTES) != 0 {
            return Ok(None);
        }
        let key = row_key(id);
        self.require_history(table, snapshot)?;
        self.note_read(snapshot, table, || Read::Prefix(&key))?;
        let Some(version) = self.leaf_hints.copy_row(table, id, row)? else { return Ok(None) };
        self.visible_version(table, version, row, snapshot)
    }

    /// Says that a row will soon be asked for, so that the cache misses of several can overlap. False if it must come from
    /// the disk, which calls for [`Tree::load_rows`].
    #[inline]
    pub fn prefetch_row(&mut self, table: &Tree, id: RowId) -> bool {
        self.leaf_hints.expect(table, id)
    }

    /// The newest committed version, for the recheck after [`super::WriteOutcome::Updated`].
    pub fn get_locked(&mut self, table: &Tree, id: RowId, row: &mut Vec<u8>) -> Result<Option<Xid>> {
        self.with_latest_snapshot(|txn, latest| txn.get(table, id, latest, row))
    }

    /// Above READ COMMITTED, fails unless a row's newest version is our own or the one that the snapshot sees.
    pub fn require_unchanged(&mut self, table: &Tree, id: RowId, snapshot: &Snapshot) -> Result<()> {
        if self.isolation == Isolation::ReadCommitted {
            return Ok(());
        }
        let mut row = Vec::new();
        let seen = self.get(table, id, snapshot, &mut row)?;
        let newest = self.get_locked(table, id, &mut row)?;
        if newest == seen || (newest.is_some() && newest == self.xid) {
            Ok(())
        } else {
            Err(serialization_failure("update"))
        }
    }

    pub(super) fn with_latest_snapshot<T>(&mut self, run: impl FnOnce(&mut Txn, &Snapshot) -> T) -> T {
        let latest = self.latest_snapshot();
        let result = run(self, &latest);
        self.release(latest);
        result
    }
}

pub(super) fn serialization_failure(what: &str) -> Error {
    base::error!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent {what}")
}
