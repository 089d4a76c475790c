//! How a reader keeps its version of a table while another transaction alters it.
//!
//! A query locks its tables for [`LockMode::Read`], which does not hold up a schema change, and storage keeps the old trees for
//! the transactions that had such a lock at the time. What remains is to keep the catalog and the snapshot in step:
//!
//! - A snapshot from before the change goes on with the catalog that it had, which is *pinned*. So REPEATABLE READ sees a table
//!   as it first saw it, columns and all. The whole catalog is pinned, since a definition fits only the partitions, views and
//!   functions of its own time.
//! - A snapshot from after the change must not meet the old definition, whose trees nobody writes any more. So a statement
//!   notes a [`ReadMark`] when its tables are locked and bound, and asks after taking its snapshot whether any has changed. If
//!   so it is planned again. Only if the tables have merely gained columns does a pin serve the newer snapshots of the routines
//!   that a statement calls.
//!
//! The pin goes when the transaction does more than read a table that has changed, or runs DDL, or privileges change, or
//! it needs a tree that is gone. The tables
//! that it has read are then *outdated*, and using one fails with 40001 wherever that could give a wrong result.
//! `storage/txn/rewrite.rs` says what an old snapshot sees of other tables.

use std::sync::Arc;

use base::{Oid, Result, TreeId, bail};
use storage::{Isolation, LockMode, LockTag, Txn};

use crate::{Catalog, CatalogTxn, Column, Table};

/// Counts the changes that a session has noticed to tables that it had locked for reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadMark(u64);

#[derive(Default)]
pub(crate) struct Pins {
    pub catalog: Option<Catalog>,
    /// Whether a snapshot has been taken since, which may see commits that the pinned catalog lacks.
    is_behind: bool,
    mark: ReadMark,
    /// The old versions of the tables that have been altered since the transaction read them.
    outdated: Vec<Arc<Table>>,
    /// That of the transaction which all this belongs to.
    epoch: u64,
}

impl Pins {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.catalog.is_none() && self.outdated.is_empty()
    }

    /// Follows the committed catalog from `before` to `after`. True if a pin has come or gone.
    pub fn follow(&mut self, before: &Catalog, after: &Catalog, has_own_changes: bool, txn: &mut Txn) -> bool {
        let mut has_changed = false;
        if std::mem::replace(&mut self.epoch, txn.epoch()) != txn.epoch() {
            has_changed = self.catalog.take().is_some();
            self.outdated.clear();
        }
        let was_pinned = self.catalog.is_some();
        // SSI could not tell a reader of the old trees about writes to the new ones.
        let may_pin = txn.holds_snapshot() && txn.isolation() != Isolation::Serializable && !has_own_changes;
        let reads = if before.is(after) { Vec::new() } else { Vec::from_iter(txn.confirmed_reads()) };
        for tag in reads {
            let LockTag::Table { table, .. } = tag else { continue };
            if is_unchanged(table, before, after) {
                continue;
            }
            self.mark.0 += u64::from(!was_pinned);
            let (Some(old), Some(new)) = (before.table(table), after.table(table)) else { continue };
            if txn.has_read(tag) {
                self.note_read(table, before, after, txn);
            }
            let is_alike =
                old.tree() == new.tree() && old.columns.len() == new.columns.len() && means_the_same(old, new);
            if may_pin && !is_alike && self.catalog.is_none() {
                (self.catalog, self.is_behind) = (Some(before.clone()), false);
            }
        }
        self.catalog.take_if(|pinned| !may_stay(pinned, after, txn));
        has_changed |= was_pinned != self.catalog.is_some();
        self.mark.0 += u64::from(has_changed);
        has_changed
    }

    /// Notes that the transaction has read a table as it was `before` a change.
    fn note_read(&mut self, table: Oid, before: &Catalog, after: &Catalog, txn: &mut Txn) {
        let (Some(old), Some(new)) = (before.table(table), after.table(table)) else { return };
        if old.tree() != new.tree() {
            trees_of(table, after).for_each(|tree| txn.note_replacement(tree));
        }
        let reads_must_repeat = !txn.is_next_snapshot_fresh();
        if self.outdated.iter().any(|known| Arc::ptr_eq(known, old)) {
            return;
        }
        if old.conversions != new.conversions {
            // A conversion takes in a whole hierarchy, whose rows are one table to an application.
            let root = before.partition_ancestors(old).last().map_or(table, |root| root.oid);
            self.outdated.extend(before.with_descendants(root).into_iter().cloned());
        } else if reads_must_repeat && !means_the_same(old, new) {
            self.outdated.push(Arc::clone(old));
        }
    }
}

fn locked_tables(txn: &Txn) -> impl Iterator<Item = (Oid, LockMode)> {
    txn.held_locks().filter_map(|(tag, mode)| match tag {
        LockTag::Table { table, .. } => Some((table, mode)),
        _ => None,
    })
}

/// Whether a transaction may go on with an old catalog, for all the tables that it has locked.
fn may_stay(pinned: &Catalog, newest: &Catalog, txn: &Txn) -> bool {
    let has_same_privileges = |table| {
        pinned.table(table).zip(newest.table(table)).is_some_and(|(old, new)| {
            (old.owner, &old.acl, false) == (new.owner, &new.acl, new.security.is_enabled)
                && old.columns.iter().zip(&new.columns).all(|(old, new)| new.dropped || old.acl == new.acl)
        })
    };
    let has_its_trees = |table| {
        let current = Vec::from_iter(trees_of(table, newest));
        trees_of(table, pinned).all(|tree| current.contains(&tree) || txn.may_read_replaced(tree))
    };
    pinned.roles().map(Arc::as_ptr).eq(newest.roles().map(Arc::as_ptr))
        && locked_tables(txn).all(|(table, mode)| {
            is_unchanged(table, pinned, newest)
                || (mode == LockMode::Read && has_same_privileges(table) && has_its_trees(table))
        })
}

fn trees_of(table: Oid, catalog: &Catalog) -> impl Iterator<Item = TreeId> {
    let rows = catalog.table(table).and_then(|table| table.tree());
    rows.into_iter().chain(catalog.indexes_of(table).flat_map(|index| index.trees()))
}

fn is_unchanged(table: Oid, before: &Catalog, after: &Catalog) -> bool {
    before.table(table).map(Arc::as_ptr) == after.table(table).map(Arc::as_ptr)
        && before.indexes_of(table).map(Arc::as_ptr).eq(after.indexes_of(table).map(Arc::as_ptr))
}

/// Whether a table's name and those of its old columns stand for what they did.
fn means_the_same(old: &Table, new: &Table) -> bool {
    let formula = |column: &Column| column.default.as_ref().filter(|_| column.is_virtual()).map(Arc::as_ptr);
    let is_same =
        |(a, b): (&Column, &Column)| (&a.name, a.ty, a.dropped, formula(a)) == (&b.name, b.ty, b.dropped, formula(b));
    (old.schema, &old.name, old.conversions) == (new.schema, &new.name, new.conversions)
        && old.view().map(Arc::as_ptr) == new.view().map(Arc::as_ptr)
        && old.columns.iter().zip(&new.columns).all(is_same)
}

/// Whether a table has lost nothing that a plan could rely on, so that its old definition reads its newest rows.
fn has_only_grown(table: Oid, before: &Catalog, after: &Catalog) -> bool {
    let (Some(old), Some(new)) = (before.table(table), after.table(table)) else { return false };
    old.tree() == new.tree()
        && means_the_same(old, new)
        && old.constraints.iter().all(|it| new.constraint(it.oid).is_some_and(|new| new.standing == it.standing))
        && before.indexes_of(table).all(|old| after.indexes_of(table).any(|new| Arc::ptr_eq(old, new)))
        // Children are locked only once they are read.
        && before.children_of(table).chain(after.children_of(table)).next().is_none()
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
        let Some(pinned) = &self.pins.catalog else { return };
        self.pins.is_behind |= is_fresh;
        if self.pins.is_behind {
            let newest = self.newest();
            if !locked_tables(txn).all(|(table, _)| has_only_grown(table, pinned, &newest)) {
                self.unpin();
            }
        }
    }

    /// Locks a relation. The catalog may be a newer one afterwards.
    #[inline]
    pub(crate) fn lock_table(&mut self, txn: &mut Txn, table: Oid, mode: LockMode) -> Result<()> {
        txn.lock(LockTag::Table { database: self.current().current_database(), table }, mode)?;
        self.refresh(txn);
        if mode >= LockMode::ShareUpdateExclusive {
            self.unpin();
        }
        if let Some(pinned) = self.pins.catalog.clone() {
            self.pins.note_read(table, &pinned, &self.newest(), txn);
        }
        if self.pins.outdated.is_empty() { Ok(()) } else { self.require_as_read(txn, table, mode) }
    }

    /// Fails where PostgreSQL would have made a change wait for this transaction, and it would be misled by that change.
    #[cold]
    fn require_as_read(&self, txn: &Txn, table: Oid, mode: LockMode) -> Result<()> {
        let Some(new) = self.current().table(table).filter(|_| self.pins.catalog.is_none()) else { return Ok(()) };
        let is_misled = |old: &Arc<Table>| match (txn.is_next_snapshot_fresh(), old.oid == table) {
            // It may write back what it has read.
            (true, is_same) => is_same && mode == LockMode::RowExclusive,
            (false, true) => true,
            (false, false) => (old.schema, &old.name) == (new.schema, &new.name),
        };
        if self.pins.outdated.iter().any(is_misled) {
            bail!(
                T_R_SERIALIZATION_FAILURE,
                "could not serialize access due to a concurrent change of \"{}\"",
                new.name
            );
        }
        Ok(())
    }

    /// Moves on to the newest catalog.
    #[inline]
    pub fn unpin(&mut self) {
        if self.pins.catalog.take().is_some() {
            self.pins.mark.0 += 1;
            self.version += 1;
            self.replay();
        }
    }
}
