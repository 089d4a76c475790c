//! Gives relations new trees: for emptying a table, building an index again, and the changes that must write all rows again.

use std::sync::Arc;

use base::{Oid, Result, RowId};
use catalog::{CatalogAccess, Index, IndexState, RelationKind, Table, TransactionAccess};
use storage::{Backdating, TableCopy};

use crate::Host;
use crate::index::trees;
use crate::object::drop::drop_tree;
use crate::table::online;

pub fn indexes_of(host: &dyn CatalogAccess, table: Oid) -> Vec<Arc<Index>> {
    host.catalog().indexes_of(table).cloned().collect()
}

pub fn empty(host: &mut dyn binder::Host, table: &Table) -> Result<()> {
    table.tree().map_or(Ok(()), |tree| drop_tree(host.txn(), tree))?;
    let rows = RelationKind::Stored(crate::create_tree(host, table.persistence, table.tablespace)?);
    let table = Table { rows, ..table.clone() };
    crate::put(host, table.clone())?;
    for index in indexes_of(host, table.oid) {
        let mut index = Index { built_at: 0, ..Index::clone(&index) };
        trees::replace_for_index(host, &table, &mut index)?;
        let state = if is_unproven(&index) { index.state } else { IndexState::Valid };
        set_complete(host, &table, index, state)?;
    }
    trees::backdate(host, &table, Backdating::ForStatements)
}

/// Whether an index serves a constraint and its concurrent build has failed. Only REINDEX tries that again.
fn is_unproven(index: &Index) -> bool {
    (index.unique || !index.exclusion.is_empty())
        && matches!(index.state, IndexState::Incomplete | IndexState::Abandoned)
}

/// Gives a table a new tree with the same rows. If that `is_online`, the caller has only [`online::COPYING_LOCK`] so far.
pub fn compact(host: &mut dyn Host, old: &Table, is_online: bool) -> Result<()> {
    let values = binder::bind_rewrite(host, old, old, &[])?;
    let is_online = is_online && can_catch_up(host, old.oid, &values)?;
    if !is_online {
        online::swap(host, &[old.oid], |_| Ok(0))?;
    }
    let mut new = old.clone();
    let mut copy = RowCopy::make(host, values, &mut new, true)?;
    replace(host, old, &new)?;
    if is_online {
        online::swap(host, &[old.oid], |host| copy.catch_up(host).map(|ids| ids.len()))?;
    }
    copy.finish(host);
    Ok(())
}

/// Whether a table's rows can be copied while they change.
pub fn can_catch_up(host: &mut dyn Host, table: Oid, values: &ir::RowExprs) -> Result<bool> {
    // A routine might read the table, or do something that must not be done twice for a row.
    let mut calls_routine = false;
    for value in &values.values {
        value.walk(&mut |node| {
            calls_routine |= matches!(node.kind, ir::ExprKind::Call { function, .. } if host.catalog().routine(function.oid).is_some());
            Ok(())
        })?;
    }
    // The check of a deferrable key needs a statement to belong to.
    let has_deferrable_key = host.catalog().indexes_of(table).any(|index| index.deferrable);
    Ok(!calls_routine && !has_deferrable_key && host.txn().losses().is_none())
}

/// A table's rows in a new tree.
pub struct RowCopy {
    table: Oid,
    /// What makes a new row of an old one. `None` if the rows keep their bytes.
    values: Option<ir::RowExprs>,
    rows: TableCopy,
}

impl RowCopy {
    /// Gives `new` a tree with the `values` of each old row. The catalog does not change until [`replace`]. If it
    /// `keeps_values`, the old rows would do for it as they are stored.
    pub fn make(host: &mut dyn Host, values: ir::RowExprs, new: &mut Table, keeps_values: bool) -> Result<RowCopy> {
        let tree = crate::create_tree(host, new.persistence, new.tablespace)?;
        let (source, target) = (executor::tree_of(host, &values.row.table)?, host.txn().engine().tree(tree)?);
        new.rows = RelationKind::Stored(tree);
        let txn = host.txn();
        let mut rows = TableCopy::begin(txn, &source, &target)?;
        // Making the rows anew frees what dropped columns take, and stores the large values of format 1 apart.
        let would_gain =
            new.columns.iter().any(|column| column.dropped) || source.options().format < base::format::VERSION;
        if keeps_values && txn.losses().is_none() && (!would_gain || rows.has_history_to_keep(txn)) {
            rows.load_verbatim(txn)?;
            return Ok(RowCopy { table: new.oid, values: None, rows });
        }
        executor::load_rows(host, &values, &mut rows)?;
        for column in &mut new.columns {
            column.missing = types::Value::Null;
        }
        Ok(RowCopy { table: new.oid, values: Some(values), rows })
    }

    /// Takes in what writers have committed since, and gives the ids of those rows. It comes after [`replace`].
    pub fn catch_up(&mut self, host: &mut dyn Host) -> Result<Vec<RowId>> {
        let table = Arc::clone(host.catalog().table(self.table).expect("it is locked"));
        let mut indexes = indexes_of(host, self.table);
        indexes.retain(|index| index.is_maintained());
        let ids = self.rows.begin_round(host.txn())?;
        // All old entries go before any new one comes, or two rows that have swapped a unique key would seem to conflict.
        host.security().as_owner(table.owner, &mut |host| {
            indexes.iter().try_for_each(|index| executor::unindex_rows(host, &table, index, &ids))
        })?;
        match &self.values {
            Some(values) => executor::convert_rows(host, values, &mut self.rows, &ids)?,
            None => self.rows.catch_up_verbatim(host.txn())?,
        }
        host.security().as_owner(table.owner, &mut |host| {
            indexes.iter().try_for_each(|index| executor::index_rows(host, &table, index, &ids))
        })?;
        Ok(ids)
    }

    pub fn finish(self, host: &mut dyn Host) {
        self.rows.finish(host.txn());
    }
}

/// Puts a [copy](RowCopy) in the place of its original, and builds the indexes again.
pub fn replace(host: &mut dyn Host, old: &Table, new: &Table) -> Result<()> {
    old.tree().map_or(Ok(()), |tree| drop_tree(host.txn(), tree))?;
    crate::put(host, new.clone())?;
    for old in indexes_of(host, new.oid) {
        let mut rebuilt = Index::clone(&old);
        if is_unproven(&old) && !new.is_partitioned() {
            crate::index::check_keys(host, new, &mut rebuilt)?;
            trees::replace_for_index(host, new, &mut rebuilt)?;
            crate::put(host, Index { state: IndexState::Abandoned, ..rebuilt })?;
        } else {
            index(host, new, rebuilt)?;
        }
    }
    Ok(())
}

/// Builds an index again, in a new tree.
pub fn index(host: &mut dyn Host, table: &Table, mut index: Index) -> Result<()> {
    crate::require_unused(host, &index.clone().into())?;
    crate::index::check_keys(host, table, &mut index)?;
    trees::replace_for_index(host, table, &mut index)?;
    if !table.is_partitioned() {
        index.state = IndexState::Valid;
    }
    crate::index::fill(host, table, &mut index, &mut |conflict, _| Err(conflict))?;
    set_complete(host, table, index, IndexState::Valid)
}

/// Puts an index that has all its table's rows in the catalog, as valid or violated. An index of a partitioned table is
/// violated while that of any partition is.
pub fn set_complete(host: &mut dyn TransactionAccess, table: &Table, index: Index, state: IndexState) -> Result<()> {
    let mut parent = index.parent;
    crate::put(host, Index { state: if table.is_partitioned() { index.state } else { state }, ..index })?;
    while let Some(above) = parent.and_then(|oid| host.catalog().index(oid)).cloned() {
        let is_violated = host.catalog().partitions_of_index(above.oid).any(|it| it.state == IndexState::Violated);
        let state = match (above.state, is_violated) {
            (IndexState::Valid, true) => IndexState::Violated,
            (IndexState::Violated, false) => IndexState::Valid,
            _ => break,
        };
        host.lock_table(above.table, storage::LockMode::ShareUpdateExclusive)?;
        crate::put(host, Index { state, ..Index::clone(&above) })?;
        parent = above.parent;
    }
    Ok(())
}
