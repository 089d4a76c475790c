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
//! what an old snapshot then sees.

use std::sync::Arc;

use base::Oid;
use storage::{Isolation, LockTag, Txn};

use crate::snapshot::Change;
use crate::{Catalog, CatalogTxn, Object, Table};

/// Counts the changes that a session has noticed to tables that it had locked for reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadMark(u64);

#[derive(Default)]
pub(crate) struct Pins {
    /// Each table, with a catalog that has its old version.
    tables: Vec<(Oid, Catalog)>,
    mark: ReadMark,
}

impl Pins {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// Follows the committed catalog from `before` to `after`. True if the pins have changed.
    pub fn follow(&mut self, before: &Catalog, after: &Catalog, txn: &Txn) -> bool {
        let database = after.current_database();
        let count = self.tables.len();
        self.tables.retain(|&(table, ref old)| {
            txn.only_reads(LockTag::Table { database, table }) && can_pin(old.table(table), after.table(table))
        });
        let mut has_changed = self.tables.len() < count;
        self.mark.0 += u64::from(has_changed);
        if before.is(after) {
            return has_changed;
        }
        // SSI could not tell a reader of the old trees about writes to the new ones.
        let may_pin = txn.holds_snapshot() && txn.isolation() != Isolation::Serializable;
        for tag in txn.confirmed_reads() {
            let LockTag::Table { table, .. } = tag else { continue };
            if self.tables.iter().any(|pin| pin.0 == table) || is_unchanged(table, before, after) {
                continue;
            }
            self.mark.0 += 1;
            if may_pin && txn.only_reads(tag) && can_pin(before.table(table), after.table(table)) {
                self.tables.push((table, before.clone()));
                has_changed = true;
            }
        }
        has_changed
    }

    /// Puts the pinned tables and their indexes in the place of the newer ones.
    pub fn lay_over(&self, catalog: &mut Catalog) {
        let scope = catalog.current_database();
        for (oid, old) in &self.tables {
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

/// Whether a query could tell the two versions apart, and may go on with the old one. New policies apply at once.
fn can_pin(old: Option<&Arc<Table>>, new: Option<&Arc<Table>>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return false };
    let has_same_columns = old.columns.len() == new.columns.len()
        && old.columns.iter().zip(&new.columns).all(|(a, b)| (&a.name, a.ty, a.dropped) == (&b.name, b.ty, b.dropped));
    let is_alike = has_same_columns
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
        self.store.await_publications();
        self.refresh(txn);
        if is_fresh {
            self.unpin();
        }
        self.pins.mark == mark
    }

    /// Moves on to the newest version of every table.
    #[inline]
    pub fn unpin(&mut self) {
        if !self.pins.is_empty() {
            self.pins.tables.clear();
            self.pins.mark.0 += 1;
            self.version += 1;
            self.replay();
        }
    }
}
