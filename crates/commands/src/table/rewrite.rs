//! Gives relations new trees: for emptying a table, building an index again, and the changes that must write all rows again.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{CatalogAccess, Index, IndexState, RelationKind, Table, TransactionAccess};
use storage::Backdating;

use crate::Host;
use crate::index::trees;
use crate::object::drop::drop_tree;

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

/// Replaces `old` with `new`, which has the same columns and rows in a new tree.
pub fn table(host: &mut dyn Host, old: &Table, new: Table) -> Result<()> {
    let values = binder::bind_rewrite(host, old, &new, &[])?;
    let new = copy(host, &values, new, true)?;
    replace(host, old, &new)
}

/// Gives `new` a tree with the `values` of each old row. The catalog does not change until [`replace`].
/// If it `keeps_values`, the old rows would do for it as they are stored.
pub fn copy(host: &mut dyn Host, values: &ir::RowExprs, mut new: Table, keeps_values: bool) -> Result<Table> {
    let tree = crate::create_tree(host, new.persistence, new.tablespace)?;
    let (source, target) = (executor::tree_of(host, &values.row.table)?, host.txn().engine().tree(tree)?);
    let last_change = host.txn().last_change(&source)?;
    new.rows = RelationKind::Stored(tree);
    if keeps_values && host.txn().has_history_to_keep(last_change) {
        host.txn().copy_with_history(&source, &target)?;
    } else {
        executor::rewrite_rows(host, values, &target, last_change)?;
        for column in &mut new.columns {
            column.missing = types::Value::Null;
        }
    }
    Ok(new)
}

/// Puts a [`copy`] in the place of its original, and builds the indexes again.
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
