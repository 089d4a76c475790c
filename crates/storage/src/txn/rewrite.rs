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
//!   fails with 40001, and a statement's sees the newer rows. A transaction that has read the old tree fails too.

use std::sync::atomic::Ordering::Relaxed;

use base::{Result, TreeId, Xid, bail};

use super::{Snapshot, Txn};
use crate::btree::Tree;
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::slots::SlotId;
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

/// Says that a tree's rows were made from those of another.
#[derive(Clone, Copy)]
pub(crate) struct Rewrite {
    pub(super) by: Xid,
    /// The last change to the other tree.
    pub(super) last_change: Csn,
}

impl Tree {
    pub(crate) fn kept_for(&self) -> &[(SlotId, u64)] {
        self.0.kept_for.get().map_or(&[], |readers| readers)
    }

    /// The flag for the versions that `writer` puts here.
    #[inline]
    pub(super) fn backdating_flag(&self, writer: Xid) -> u8 {
        let packed = self.0.backdating.load(Relaxed);
        if packed >> 8 == writer.0 { packed as u8 } else { 0 }
    }
}

impl Txn {
    /// Backdates this transaction's further writes to a tree that it has made, and that others cannot reach yet.
    pub fn backdate(&mut self, tree: &Tree, backdating: Backdating) {
        let own = self.xid.expect("making a tree assigns one");
        tree.0.backdating.store(own.0 << 8 | backdating as u64, Relaxed);
        if backdating == Backdating::ForAll {
            tree.0.remade_by.store(own.0, Relaxed);
        }
    }

    pub fn is_backdating(&self, tree: &Tree) -> bool {
        self.xid.is_some_and(|own| tree.backdating_flag(own) != 0)
    }

    /// Whether a tree that has been replaced stays until this transaction ends.
    pub fn may_read_replaced(&self, tree: TreeId) -> bool {
        self.core().tree_registry.find(tree).is_some_and(|tree| tree.kept_for().contains(&(self.id, self.epoch())))
    }

    /// Says that a tree has taken the place of one that this transaction has read.
    pub fn note_replacement(&mut self, tree: TreeId) {
        if self.first_snapshot.is_some() && !self.replacements.contains(&tree) {
            self.replacements.push(tree);
        }
    }

    /// Fails if a transaction's snapshot would see changes in a rewritten table that it does not see elsewhere, or other rows
    /// than it has seen before.
    #[inline]
    pub(crate) fn require_history(&self, tree: &Tree, snapshot: &Snapshot) -> Result<()> {
        if snapshot.backdating != Version::BACKDATED {
            return Ok(());
        }
        let by = match tree.0.rewrite.get() {
            _ if self.replacements.contains(&tree.id()) => Xid(tree.0.remade_by.load(Relaxed)),
            Some(rewrite) if snapshot.csn < rewrite.last_change => rewrite.by,
            _ => return Ok(()),
        };
        if by >= snapshot.floor
            && Some(by) != self.xid
            && !matches!(self.core().commit_log.status(by)?, Status::Committed { csn, .. } if csn <= snapshot.csn)
        {
            bail!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent rewrite of a table");
        }
        Ok(())
    }
}
