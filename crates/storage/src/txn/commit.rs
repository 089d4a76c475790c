//! Commit, rollback and savepoints.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use base::{Lsn, Result, Xid};
use wal::Purpose;

use super::rollback::{Rollback, retry_until_done};
use super::{Role, Txn};
use crate::mvcc::commit_log::Status;
use crate::mvcc::group_update::TxnEnd;
use crate::mvcc::purge::PurgeWork;
use crate::mvcc::undo::{Undo, UndoAddress};
use crate::recovery::wal_record::{Record, RecordKind};

/// What a buffer may keep between transactions.
const RESTING_BUFFER_BYTES: usize = 1024;
/// A rollback of more entries than this would take tens of milliseconds, and is left to the background.
const MAX_FOREGROUND_UNDO: u64 = 40_000;
/// With so many waiting there, a session does its own, so that the background cannot fall ever further behind.
const MAX_BACKGROUND_ROLLBACKS: usize = 8;

/// A position in the undo and in each list of locks. Unlike a PostgreSQL subtransaction it costs no id, no WAL record, and
/// nothing at commit.
#[derive(Clone, Copy, Debug)]
pub struct Savepoint {
    undo: UndoAddress,
    created: usize,
    dropped: usize,
    locks: usize,
    row_locks: usize,
}

impl Savepoint {
    const START: Savepoint = Savepoint { undo: UndoAddress::NONE, created: 0, dropped: 0, locks: 0, row_locks: 0 };
}

impl Txn {
    pub fn savepoint(&mut self) -> Savepoint {
        Savepoint {
            undo: self.undo.last,
            created: self.writes.created.len(),
            dropped: self.writes.dropped.len(),
            locks: self.locks.len(),
            row_locks: self.row_locks.len(),
        }
    }

    /// Undoes the changes, and releases the locks, that came after the savepoint.
    pub fn rollback_to(&mut self, savepoint: Savepoint) {
        self.withdraw_vectors_after(savepoint.undo);
        self.undo_trees_to(savepoint);
        self.undo_to(savepoint.undo);
        self.release_after(savepoint);
    }

    pub fn rollback(&mut self) {
        if let Some(xid) = self.xid {
            let is_large = self.writes.entries > MAX_FOREGROUND_UNDO || runtime::simulated_race();
            if self.role == Role::Prepared {
                self.slot.txn_entry.state.lock().is_prepared = false;
                self.log_for_rollback(Record::ending(RecordKind::Rollback, xid));
            }
            self.withdraw_vectors_after(UndoAddress::NONE);
            self.undo_trees_to(Savepoint::START);
            if self.role == Role::Prepared || (is_large && self.core().rollbacks.len() < MAX_BACKGROUND_ROLLBACKS) {
                self.leave_to_background(xid);
            } else {
                self.undo_to(UndoAddress::NONE);
                retry_until_done(|| self.make_room_to_end());
                let work = self.end(xid, false);
                self.core().purge.enqueue(work);
            }
        }
        self.release_all();
    }

    /// Takes back the creations and the drops of trees. It comes first, so that no entry of a doomed tree is undone.
    fn undo_trees_to(&mut self, savepoint: Savepoint) {
        let compensation = Record::ending(RecordKind::Compensation, self.xid.unwrap_or_default());
        for tree in self.writes.dropped.split_off(savepoint.dropped) {
            self.slot.txn_entry.state.lock().dropping.remove(&tree.id());
            self.log_for_rollback(Record { tree: tree.id(), undo: &[Undo::DROPPED_TREE], ..compensation });
        }
        for tree in self.writes.created.split_off(savepoint.created) {
            tree.abandon();
            self.log_for_rollback(Record { tree: tree.id(), undo: &[Undo::CREATED_TREE], ..compensation });
            self.slot.txn_entry.state.lock().created.remove(&tree.id());
            self.writes.to_remove.push(tree);
        }
    }

    fn log_for_rollback(&self, record: Record<'_>) {
        retry_until_done(|| self.core().wal.make_room(Purpose::Finish));
        self.core().wal.append(&record.to_vec());
    }

    /// Makes the transaction an aborting one, and leaves the session free for its next.
    fn leave_to_background(&mut self, xid: Xid) {
        let (core, writes) = (&self.engine.0, mem::take(&mut self.writes));
        let mut pages = self.slot.txn_entry.state.lock().pages.clone();
        pages.extend(self.undo.take_tail());
        let rollback = Rollback { xid, last: self.undo.last, pages, set_aside_bytes: writes.set_aside_bytes };
        // Whoever sees the status must find the queue not empty. The latch keeps the background from ending it in between.
        let publishing = core.commit_log.publishing.latch.exclusive();
        core.rollbacks.add(rollback);
        core.commit_log.set_status(xid, Status::Aborting);
        drop(publishing);
        core.purge.enqueue(PurgeWork { lsn: core.wal.end(), trees: writes.to_remove, ..PurgeWork::default() });
        core.purge.wake();
        self.slot.xid.store(0, Release);
        self.slot.txn_entry.clear();
        self.undo.finish();
    }

    /// Commits, without waiting for the disk (ST3). After an error, the caller must roll back.
    #[inline]
    pub fn commit(&mut self) -> Result<()> {
        self.commit_with(|_| {})
    }

    /// Calls `publish` with the commit's place in the WAL, once it is visible and before any lock is released.
    #[inline]
    pub fn commit_with(&mut self, publish: impl FnOnce(Lsn)) -> Result<()> {
        self.make_room_to_end()?;
        let core = self.core();
        if let Some(serializable) = &self.serializable {
            core.ssi.prepare(serializable, || core.commit_log.visible())?;
        }
        if let (Role::Prepared, Some(xid)) = (self.role, self.xid) {
            // Recovery lists a prepared transaction among those that did not commit.
            core.outcomes.lock().set_committed(xid);
        }
        let work = self.xid.map(|xid| self.end(xid, true));
        if let Some(work) = &work {
            self.observe(work.lsn);
        }
        if let Some(serializable) = self.serializable.take() {
            let core = self.core();
            core.ssi.end(serializable, Some(work.as_ref().map_or_else(|| core.commit_log.visible(), |work| work.csn)));
        }
        publish(self.observed);
        if let Some(work) = work {
            if !work.trees.is_empty() {
                // Whoever locks a table after this finds its new trees in the catalog.
                std::sync::atomic::fence(SeqCst);
                let readers = Arc::from(self.readers_of_altered_tables());
                for tree in &work.trees {
                    tree.0.kept_for.get_or_init(|| Arc::clone(&readers));
                }
            }
            self.core().purge.enqueue(work);
        }
        self.release_all();
        Ok(())
    }

    fn make_room_to_end(&self) -> Result<()> {
        if self.writes.logged { self.core().wal.make_room(Purpose::Finish) } else { Ok(()) }
    }

    fn end(&mut self, xid: Xid, commits: bool) -> PurgeWork {
        let core = &self.engine.0;
        assert!(commits || self.undo.last == UndoAddress::NONE, "CL4: {xid} restores its entries before it aborts");
        let mut writes = mem::take(&mut self.writes);
        let (csn, lsn) =
            core.end_transaction(self.id, TxnEnd { xid, commits, logged: writes.logged, observed: self.observed });
        // Trees are marked as dropped while the slot still shows our id: a checkpoint must either leave these trees out, or
        // save this transaction.
        for tree in &writes.dropped {
            tree.mark_dropped();
            core.ssi.note_tree_dropped(tree);
        }
        writes.to_remove.append(&mut writes.dropped);
        let pages = self.slot.txn_entry.clear();
        self.slot.xid.store(0, Release);
        if writes.set_aside_bytes > 0 {
            core.wal.give_back(writes.set_aside_bytes);
        }

        let deletes = if writes.has_deletes { self.undo.last } else { UndoAddress::NONE };
        self.undo.finish();
        for buffer in [&mut self.record, &mut self.undo_body, &mut self.key, &mut self.fence] {
            if buffer.capacity() > RESTING_BUFFER_BYTES {
                *buffer = Vec::new();
            }
        }
        PurgeWork { xid, csn, lsn, deletes, trees: writes.to_remove, pages }
    }

    #[inline]
    pub(super) fn release_all(&mut self) {
        if let Some(serializable) = self.serializable.take() {
            self.core().ssi.end(serializable, None);
        }
        self.release_after(Savepoint::START);
        if self.row_locks.capacity() > 32 {
            self.row_locks = Vec::new();
        }
        self.xid = None;
        self.first_snapshot = None;
        self.may_see_duplicates = false;
        self.replacements.clear();
        self.has_snapshot = false;
        self.watches_all = false;
        self.last_index_build = None;
        self.snapshots.clear();
        self.slot.epoch.store(self.slot.epoch.load(Relaxed) + 1, Relaxed);
        self.slot.publish_snapshots(None);
    }

    #[inline]
    fn release_after(&mut self, savepoint: Savepoint) {
        // A deferrable transaction may be waiting for a serializable one that never wrote.
        if self.xid.is_some() || self.watches_all {
            for (tree, row, mode) in self.row_locks.drain(savepoint.row_locks..) {
                self.engine.0.locks.rows.remove((tree, row), self.id, mode);
            }
            self.slot.announce_release();
        }
        self.unlock_after(savepoint.locks);
    }
}
