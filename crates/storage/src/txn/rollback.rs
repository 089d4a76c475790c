//! Rollback: applying undo records, newest first, for a session or for recovery. Each is logged as a compensation log record
//! (ARIES's CLR), so a crash in the middle neither repeats nor skips one.

use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use base::{Result, RowId, SqlState, TreeId, Xid};
use wal::Purpose;

use super::Txn;
use crate::backup::Marker;
use crate::btree::node::{Node, Searchable};
use crate::btree::page_op::PageOp;
use crate::btree::{Tree, row_key};
use crate::mvcc::undo::{Undo, UndoAddress, UndoLog};
use crate::mvcc::version::{Splice, Version};
use crate::recovery::wal_record::{Record, RecordKind};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const IO_ERROR_TRIES: u32 = 10;

/// Retries work that can neither fail nor be left half done. It waits for disk space. Any other error that persists ends
/// the process, and leaves the work to recovery.
pub(super) fn retry_until_done<T>(mut attempt: impl FnMut() -> Result<T>) -> T {
    let mut failures = 0;
    loop {
        match attempt() {
            Ok(done) => return done,
            Err(error) if error.is_shortage() => {}
            Err(error) if error.code == SqlState::IO_ERROR && failures < IO_ERROR_TRIES => failures += 1,
            Err(error) => runtime::fatal(&error.context("while rolling back a transaction")),
        }
        runtime::pause(RETRY_PAUSE);
    }
}

impl Txn {
    /// Takes over a transaction that a crash cut short, to roll it back.
    pub(crate) fn resume(&mut self, xid: Xid, undo: UndoLog) {
        let own = std::mem::replace(&mut self.undo, undo).close();
        self.core().purge.free_later(self.core().commit_log.visible(), own);
        (self.xid, self.writes.logged) = (Some(xid), true);
        self.slot.xid.store(xid.0, Release);
    }

    pub(super) fn undo_to(&mut self, target: UndoAddress) {
        let (mut body, mut tree) = (Vec::new(), None);
        while self.undo.last != target {
            assert!(self.undo.last != UndoAddress::NONE, "a savepoint lies on its transaction's undo chain");
            self.undo.last = retry_until_done(|| {
                let (previous, id) = self.core().scratch.copy_undo(self.undo.last, &mut body)?;
                self.undo_one(id, &mut tree, &body).map(|()| previous)
            });
            runtime::interleave();
        }
    }

    /// Applies one undo record. If that fails, no compensation has been logged, and it may be tried again.
    fn undo_one(&mut self, id: TreeId, cached: &mut Option<Tree>, body: &[u8]) -> Result<()> {
        let tree = match cached {
            Some(tree) if tree.id() == id => tree,
            _ => cached.insert(self.core().tree_registry.get(id)?),
        };
        body.clone_into(&mut self.undo_body);
        let outcome = self.apply_undo(tree, Undo::decode(body)?);
        match self.unless_damaged(tree, outcome)? {
            None if tree.options().logged => self.compensate(tree),
            _ => Ok(()),
        }
    }

    /// Takes the outcome of work on a tree that cannot be put off. `None` if the work has met damage, for which the tree is
    /// then condemned.
    pub(super) fn unless_damaged<T>(&self, tree: &Tree, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(done) => return Ok(Some(done)),
            Err(error) => tree.tolerate_damage(error, &self.core().config)?,
        }
        tree.condemn();
        // A restore from a sound backup must learn of this too.
        self.core().mark(Marker::Condemned(tree.id())).map(|_| None)
    }

    fn apply_undo(&mut self, tree: &Tree, undo: Undo<'_>) -> Result<()> {
        match undo {
            Undo::Inserted { key } => self.restore(tree, key, None),
            Undo::Replaced { key, before, splice, .. } => self.restore(tree, key, Some((before, splice))),
            Undo::Appended { first, count } => {
                remove_rows(tree, first, count)?;
                if tree.options().logged { self.compensate(tree) } else { Ok(()) }
            }
            Undo::CreatedTree(_) => {
                self.compensate(tree)?;
                tree.mark_dropped();
                self.writes.to_remove.push(tree.clone());
                Ok(())
            }
            Undo::DroppedTree => {
                self.compensate(tree)?;
                self.writes.dropped.pop();
                Ok(())
            }
        }
    }

    /// Logs a compensation that changes no page.
    fn compensate(&mut self, tree: &Tree) -> Result<()> {
        self.core().wal.make_room(Purpose::Finish)?;
        self.begin_record(RecordKind::Compensation, tree);
        self.core().wal.append(&self.record);
        Ok(())
    }

    /// Puts an entry back as it was, or removes it if it was not there.
    fn restore(&mut self, tree: &Tree, key: &[u8], before: Option<(Version, Splice<'_>)>) -> Result<()> {
        let horizon = self.core().commit_log.horizon();
        loop {
            let mut leaf = tree.write_leaf(key, Purpose::Finish)?;
            if leaf.value().map(|value| Version::of(value).0.writer) != self.xid {
                return Err(tree.damaged("an entry that is to be rolled back is not the transaction's"));
            }
            let op = match before {
                // Purge may have come for the old version while ours hid it, and will not come again.
                Some((version, splice)) if !version.is_dead(horizon) => {
                    PageOp::Patch { index: leaf.index, version, splice }
                }
                _ => PageOp::Remove { index: leaf.index, count: 1 },
            };
            if before.zip(leaf.value()).is_some_and(|((_, splice), value)| !splice.fits(Version::of(value).1)) {
                return Err(tree.damaged("an entry that is to be rolled back does not match its undo"));
            }
            let (growth, used) = (op.growth(&leaf.page), leaf.page.used());
            if growth > leaf.page.room() {
                drop(leaf);
                tree.make_room(key, growth, horizon, Purpose::Finish)?;
                continue;
            }
            self.begin_record(RecordKind::Compensation, tree);
            tree.change(&mut self.record, leaf.number, &mut leaf.page, op);
            tree.merge_if_thin(leaf, used, key);
            return Ok(());
        }
    }
}

/// Removes whichever of the rows are still there, so it can be repeated.
fn remove_rows(table: &Tree, first: RowId, count: u64) -> Result<()> {
    let (mut next, end) = (first, row_key(RowId(first.0 + count)));
    while row_key(next) < end {
        let key = row_key(next);
        let mut leaf = table.write_leaf(&key, Purpose::Finish)?;
        let (index, used) = (leaf.index, leaf.page.used());
        let count = (index..leaf.page.count()).take_while(|&index| leaf.page.key(index) < &end[..]).count();
        next.0 += if leaf.found { count as u64 } else { 1 };
        if leaf.found {
            let mut record = Record::redo_only(table.id()).to_vec();
            table.change(&mut record, leaf.number, &mut leaf.page, PageOp::Remove { index, count });
            table.merge_if_thin(leaf, used, &key);
        }
    }
    Ok(())
}
