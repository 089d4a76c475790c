//! How a reader keeps its version of a table while another transaction alters it.
//!
//! A query locks its tables for [`LockMode::Read`], which does not hold up a schema change, and storage keeps the old trees for
//! as long as the transaction has that lock. What remains is to keep the catalog and the snapshot in step:
//!
//! - A snapshot from before the change goes on with the old definition, which is *pinned*: laid over each newer catalog. So
//!   REPEATABLE READ sees a table as it first saw it, columns and all.
//! - A snapshot from after the change must not meet the old definition, whose trees nobody writes any more. So a statement
//!   notes a [`ReadMark`] when its tables are locked and bound, and asks after taking its snapshot whether any has changed. If
//!   so it is planned again.
//!
//! A pin goes when the transaction does more to the table than read it, or runs DDL of its own. `storage/txn/rewrite.rs` says
//! what an old snapshot then sees. If a table has only gained columns, its pin also serves the newer snapshots of the routines that
//! a statement calls.

use std::sync::Arc;

use base::{Oid, Result, bail};
use storage::{Isolation, LockMode, LockTag, Txn};

use crate::snapshot::Change;
use crate::{Catalog, CatalogTxn, Object, Table};

/// Counts the changes that a session has noticed to tables that it had locked for reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadMark(u64);

#[derive(Default)]
pub(crate) struct Pins {
    tables: Vec<Pin>,
    mark: ReadMark,
    /// The old versions of the tables that have been altered since the transaction read them, and that transaction's epoch.
    outdated: Vec<Arc<Table>>,
    epoch: u64,
}

struct Pin {
    table: Oid,
    /// It has the table's old version.
    old: Catalog,
    /// Whether the old version would do for a newer snapshot too.
    has_only_grown: bool,
}

impl Pins {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.outdated.is_empty()
    }

    /// Follows the committed catalog from `before` to `after`. True if the pins have changed.
    pub fn follow(&mut self, before: &Catalog, after: &Catalog, txn: &mut Txn) -> bool {
        if std::mem::replace(&mut self.epoch, txn.epoch()) != txn.epoch() {
            self.outdated.clear();
        }
        let database = after.current_database();
        let count = self.tables.len();
        self.tables.retain(|&Pin { table, ref old, .. }| {
            txn.only_reads(LockTag::Table { database, table }) && can_pin(old.table(table), after.table(table))
        });
        let mut has_changed = self.tables.len() < count;
        self.mark.0 += u64::from(has_changed);
        if before.is(after) {
            return has_changed;
        }
        // SSI could not tell a reader of the old trees about writes to the new ones.
        let may_pin = txn.holds_snapshot() && txn.isolation() != Isolation::Serializable;
        for tag in Vec::from_iter(txn.confirmed_reads()) {
            let LockTag::Table { table, .. } = tag else { continue };
            if is_unchanged(table, before, after) {
                continue;
            } else if let (Some(old), Some(new), true) = (before.table(table), after.table(table), txn.has_read(tag)) {
                self.note_outdated(old, new, after, txn);
            }
            if self.tables.iter().any(|pin| pin.table == table) {
                continue;
            }
            self.mark.0 += 1;
            if may_pin && txn.only_reads(tag) && can_pin(before.table(table), after.table(table)) {
                self.tables.push(Pin { table, old: before.clone(), has_only_grown: false });
                has_changed = true;
            }
        }
        for pin in &mut self.tables {
            pin.has_only_grown = has_only_grown(pin.table, &pin.old, after);
        }
        has_changed
    }

    fn note_outdated(&mut self, old: &Arc<Table>, new: &Table, after: &Catalog, txn: &mut Txn) {
        if old.tree() != new.tree() {
            let trees = new.tree().into_iter().chain(after.indexes_of(new.oid).map(|index| index.tree));
            trees.for_each(|tree| txn.note_replacement(tree));
        }
        let is_renamed = (old.schema, &old.name) != (new.schema, &new.name);
        if old.conversions != new.conversions || (is_renamed && !txn.is_next_snapshot_fresh()) {
            self.outdated.push(Arc::clone(old));
        }
    }

    /// Puts the pinned tables and their indexes in the place of the newer ones.
    pub fn lay_over(&self, catalog: &mut Catalog) {
        let scope = catalog.current_database();
        for Pin { table: oid, old, .. } in &self.tables {
            let (Some(pinned), Some(newest)) = (old.table(*oid), catalog.table(*oid)) else { continue };
            // Privileges take effect at once.
            let mut table = Table { owner: newest.owner, acl: newest.acl.clone(), ..Table::clone(pinned) };
            for (column, newest) in table.columns.iter_mut().zip(&newest.columns).filter(|(_, it)| !it.dropped) {
                column.acl.clone_from(&newest.acl);
            }
            for oid in Vec::from_iter(catalog.indexes_of(*oid).map(|index| index.oid)) {
                catalog.apply(&Change::Remove { scope, oid });
            }
            let indexes = old.indexes_of(*oid).cloned().map(Object::Index);
            for object in [Object::from(table)].into_iter().chain(indexes) {
                let row = old.row_of(scope, object.oid()).expect("a table that can be altered is stored");
                catalog.apply(&Change::Put { scope, object, row });
            }
        }
    }
}

fn is_unchanged(table: Oid, before: &Catalog, after: &Catalog) -> bool {
    let indexes = |catalog: &Catalog| Vec::from_iter(catalog.indexes_of(table).map(Arc::as_ptr));
    before.table(table).map(Arc::as_ptr) == after.table(table).map(Arc::as_ptr) && indexes(before) == indexes(after)
}

/// Whether a table has gained columns, and lost nothing that a plan could rely on.
fn has_only_grown(table: Oid, before: &Catalog, after: &Catalog) -> bool {
    let (Some(old), Some(new)) = (before.table(table), after.table(table)) else { return false };
    let keeps_index = |old| after.indexes_of(table).any(|new| Arc::ptr_eq(old, new));
    old.tree().is_some_and(|tree| new.tree() == Some(tree))
        && (old.schema, &old.name) == (new.schema, &new.name)
        && old.columns.len() < new.columns.len()
        && has_columns_of(old, new)
        && old.constraints.iter().all(|it| new.constraint(it.oid).is_some_and(|new| new.standing == it.standing))
        && before.indexes_of(table).all(keeps_index)
}

fn has_columns_of(old: &Table, new: &Table) -> bool {
    old.columns.iter().zip(&new.columns).all(|(a, b)| (&a.name, a.ty, a.dropped) == (&b.name, b.ty, b.dropped))
}

/// Whether a query could tell the two versions apart, and may go on with the old one. New policies apply at once.
fn can_pin(old: Option<&Arc<Table>>, new: Option<&Arc<Table>>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return false };
    let is_alike = old.columns.len() == new.columns.len()
        && has_columns_of(old, new)
        && (old.tree(), old.schema, &old.name) == (new.tree(), new.schema, &new.name)
        && old.view().map(Arc::as_ptr) == new.view().map(Arc::as_ptr);
    !is_alike && !new.security.is_enabled && old.parents == new.parents
}

impl CatalogTxn {
    #[inline]
    pub fn read_mark(&self) -> ReadMark {
        self.pins.mark
    }

    /// Call it just after taking a statement's snapshot. False if the statement must be bound and planned again, since a table
    /// has been altered after `mark`. The snapshot `is_fresh` unless an earlier statement took it.
    #[inline]
    pub fn confirm_reads(&mut self, txn: &mut Txn, mark: ReadMark, is_fresh: bool) -> bool {
        self.refresh_for_snapshot(txn, is_fresh);
        let is_current = self.pins.mark == mark;
        if is_current {
            txn.note_locks_used();
        }
        is_current
    }

    /// Brings the catalog in step with a snapshot that has just been taken, or is about to be.
    #[inline]
    pub fn refresh_for_snapshot(&mut self, txn: &mut Txn, is_fresh: bool) {
        self.store.await_publications();
        self.refresh(txn);
        if is_fresh && !self.pins.is_empty() {
            self.unpin_unless(|pin| pin.has_only_grown);
        }
    }

    /// Fails if the transaction is about to write to a table whose values have been converted since it read them, or to take
    /// another table for one that it has read. In PostgreSQL the change would have waited for it.
    #[inline]
    pub(crate) fn require_as_read(&self, table: Oid, mode: LockMode) -> Result<()> {
        for old in &self.pins.outdated {
            let Some(new) = self.current().table(table) else { break };
            let is_mistaken = match old.oid == table {
                true => old.conversions != new.conversions && mode == LockMode::RowExclusive,
                false => (old.schema, &old.name) == (new.schema, &new.name),
            };
            if is_mistaken {
                bail!(
                    T_R_SERIALIZATION_FAILURE,
                    "could not serialize access due to a concurrent change of \"{}\"",
                    new.name
                );
            }
        }
        Ok(())
    }

    /// Moves on to the newest version of every table.
    #[inline]
    pub fn unpin(&mut self) {
        if !self.pins.is_empty() {
            self.unpin_unless(|_| false);
        }
    }

    #[cold]
    fn unpin_unless(&mut self, stays: fn(&Pin) -> bool) {
        if !self.pins.tables.iter().all(stays) {
            self.pins.tables.retain(stays);
            self.pins.mark.0 += 1;
            self.version += 1;
            self.replay();
        }
    }
}
