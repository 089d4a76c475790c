//! What older snapshots see of a table whose tree has been replaced.
//!
//! TRUNCATE, REFRESH and a rewrite put a table's rows in a new tree. A snapshot from before their commit can still come
//! to that tree: it belongs to a REPEATABLE READ transaction, or to a statement that has waited for the table's lock. By
//! the plain rule of visibility it would find the table empty. There are two remedies.
//!
//! - If the rows keep their bytes, the new tree gets their version headers too, and so shares their undo. Every snapshot
//!   then sees the table as it was.
//! - Otherwise the new rows are *backdated*: marked as visible to older snapshots, like PostgreSQL's frozen rows. For a
//!   rewrite that is again the table as it was, unless it has changed since the snapshot. A transaction's snapshot then
//!   fails with 40001, and a statement's sees the newer rows.

use std::sync::atomic::Ordering::Relaxed;

use base::{Result, Xid, bail};
use pager::Access;

use super::{IndexLoader, Snapshot, Txn};
use crate::btree::node::{Node, Searchable};
use crate::btree::{Seek, Tree};
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::version::Version;

/// Which older snapshots see what a transaction writes to a tree that it has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Backdating {
    None = 0,
    /// The snapshots of READ COMMITTED, which promises nothing about a table that the statement has had to wait for.
    ForStatements = Version::BACKDATED_FOR_STATEMENTS,
    ForAll = Version::BACKDATED,
}

/// When a table's rows last changed.
#[derive(Clone, Copy, Debug)]
pub struct LastChange(Csn);

impl LastChange {
    /// Stands for a change by the asking transaction itself.
    const UNCOMMITTED: Csn = Csn(u64::MAX);
}

/// Says that a tree's rows were made from those of another.
#[derive(Clone, Copy)]
pub(crate) struct Rewrite {
    by: Xid,
    /// The last change to the other tree.
    last_change: Csn,
}

impl Tree {
    /// The flag for the versions that `writer` puts here.
    #[inline]
    pub(super) fn backdating_flag(&self, writer: Xid) -> u8 {
        let packed = self.0.backdating.load(Relaxed);
        if packed >> 8 == writer.0 { packed as u8 } else { 0 }
    }

    /// Calls `visit` on the key and the value of every entry, deleted or not, with no latch held.
    fn for_each_entry(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let (mut from, mut fence) = (Vec::new(), Vec::new());
        loop {
            runtime::yield_point()?;
            let leaf = self.read_leaf(Seek::At(&from), Access::Bulk)?;
            if leaf.upper.is_some_and(|upper| !upper.copy_to(&mut fence)) {
                continue;
            }
            let page = Box::new(*leaf.page);
            let first = leaf.index;
            let is_last = leaf.upper.is_none();
            drop(leaf);
            for (key, value) in (first..page.count()).map(|index| page.cell(index)) {
                visit(key, value)?;
            }
            if is_last {
                return Ok(());
            }
            from.clone_from(&fence);
        }
    }
}

impl Txn {
    /// Backdates this transaction's further writes to a tree that it has made, and that others cannot reach yet.
    pub fn backdate(&mut self, tree: &Tree, backdating: Backdating) {
        let own = self.xid.expect("making a tree assigns one");
        tree.0.backdating.store(own.0 << 8 | backdating as u64, Relaxed);
    }

    pub fn is_backdating(&self, tree: &Tree) -> bool {
        self.xid.is_some_and(|own| tree.backdating_flag(own) != 0)
    }

    /// Finds when a table last changed. It reads the whole table, whose lock must keep other writers out.
    pub fn last_change(&mut self, table: &Tree) -> Result<LastChange> {
        let commit_log = &self.core().commit_log;
        let commit_of = |writer| match commit_log.status(writer)? {
            Status::Committed { csn, .. } => Ok::<_, base::Error>(csn),
            _ => Ok(LastChange::UNCOMMITTED),
        };
        let mut last = match table.0.rewrite.get() {
            Some(rewrite) => rewrite.last_change.min(commit_of(rewrite.by)?),
            None => Csn(0),
        };
        let horizon = commit_log.horizon();
        let read = table.for_each_entry(|_, value| {
            let version = Version::of(value).0;
            if version.writer >= horizon && !version.has(Version::BACKDATED) {
                last = last.max(commit_of(version.writer)?);
            }
            Ok(())
        });
        match read {
            // No older snapshot has seen the table without the rows that are to be lost.
            Err(error) if error.code == base::SqlState::DATA_CORRUPTED && self.losses.is_some() => {
                Ok(LastChange(LastChange::UNCOMMITTED))
            }
            read => read.map(|()| LastChange(last)),
        }
    }

    /// Whether an open snapshot sees an earlier state, which [`Txn::copy_with_history`] can keep for it.
    pub fn has_history_to_keep(&self, LastChange(last): LastChange) -> bool {
        let core = self.core();
        // Recovery could not point copies of a prepared transaction's own versions at its undo.
        last != LastChange::UNCOMMITTED && core.slots.active_snapshots(core.commit_log.visible()).oldest < last
    }

    /// Fills a new tree with another's entries as they are stored, row ids and version headers included.
    pub fn copy_with_history(&mut self, source: &Tree, target: &Tree) -> Result<()> {
        let mut loader = IndexLoader::new(target);
        let horizon = self.core().commit_log.horizon();
        source.for_each_entry(|key, value| {
            let version = Version::of(value).0;
            if version.is_dead(horizon) {
                return Ok(());
            } else if version.has(Version::DELETED) {
                target.note_delete_mark();
            }
            loader.push_entry(self, key, value)
        })?;
        if let Some(&rewrite) = source.0.rewrite.get() {
            target.0.rewrite.get_or_init(|| rewrite);
        }
        loader.finish(self)
    }

    /// Backdates the rows that are now written to a new tree, and that stand for those of a table with this last change.
    pub fn begin_rewrite(&mut self, target: &Tree, LastChange(last_change): LastChange) {
        self.backdate(target, Backdating::ForAll);
        target.0.rewrite.get_or_init(|| Rewrite { by: self.xid.expect("making a tree assigns one"), last_change });
    }

    /// Fails if a transaction's snapshot would see changes in a rewritten table that it does not see elsewhere.
    #[inline]
    pub(crate) fn require_history(&self, tree: &Tree, snapshot: &Snapshot) -> Result<()> {
        if snapshot.backdating == Version::BACKDATED
            && let Some(&Rewrite { by, last_change }) = tree.0.rewrite.get()
            && snapshot.csn < last_change
            && by >= snapshot.floor
            && Some(by) != self.xid
            && !matches!(self.core().commit_log.status(by)?, Status::Committed { csn, .. } if csn <= snapshot.csn)
        {
            bail!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent rewrite of a table");
        }
        Ok(())
    }
}
