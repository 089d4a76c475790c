//! Gives relations new trees: for emptying a table, building an index again, and the changes that must write all rows again.

use std::sync::Arc;

use base::{Oid, Result};

use catalog::{Index, Rows, Table};
use storage::TreeKind;

use crate::Host;
use crate::drop::drop_tree;

pub fn indexes_of(host: &dyn Host, table: Oid) -> Vec<Arc<Index>> {
    host.catalog().indexes_of(table).cloned().collect()
}

pub fn empty(host: &mut dyn Host, table: &Table) -> Result<()> {
    table.tree().map_or(Ok(()), |tree| drop_tree(host.txn(), tree))?;
    let rows = Rows::Stored(crate::create_tree(host, TreeKind::Table, table.persistence, table.tablespace)?);
    crate::put(host, Table { rows, copied_at: 0, ..table.clone() })?;
    for index in indexes_of(host, table.oid) {
        drop_tree(host.txn(), index.tree)?;
        let tree = crate::create_tree(host, TreeKind::Index, table.persistence, index.tablespace)?;
        crate::put(host, Index { tree, built_at: 0, ..Index::clone(&index) })?;
    }
    Ok(())
}

/// Replaces `old` with `new`, which has the same columns and rows in a new tree.
pub fn table(host: &mut dyn Host, old: &Table, new: Table) -> Result<()> {
    let values = binder::bind_rewrite(host, old, &new, &[])?;
    let new = copy(host, &values, new)?;
    replace(host, old, &new)
}

/// Gives `new` a tree with the `values` of each old row. The catalog does not change until [`replace`].
pub fn copy(host: &mut dyn Host, values: &ir::RowValues, mut new: Table) -> Result<Table> {
    let tree = crate::create_tree(host, TreeKind::Table, new.persistence, new.tablespace)?;
    let target = host.txn().engine().tree(tree)?;
    (new.rows, new.copied_at) = (Rows::Stored(tree), executor::rewrite_rows(host, values, &target)?);
    new.columns.iter_mut().for_each(|column| column.missing = types::Value::Null);
    Ok(new)
}

/// Puts a [`copy`] in the place of its original. Its rows have new ids, so the indexes are built again.
pub fn replace(host: &mut dyn Host, old: &Table, new: &Table) -> Result<()> {
    old.tree().map_or(Ok(()), |tree| drop_tree(host.txn(), tree))?;
    crate::put(host, new.clone())?;
    indexes_of(host, new.oid).iter().try_for_each(|old| index(host, new, Index::clone(old)))
}

/// Builds an index again, in a new tree.
pub fn index(host: &mut dyn Host, table: &Table, mut index: Index) -> Result<()> {
    crate::require_unused(host, &index.clone().into())?;
    drop_tree(host.txn(), index.tree)?;
    index.tree = crate::create_tree(host, TreeKind::Index, table.persistence, index.tablespace)?;
    crate::index::check_keys(host, table, &mut index)?;
    if !table.is_partitioned() {
        index.state = catalog::IndexState::Valid;
    }
    crate::index::fill(host, table, &mut index)?;
    crate::put(host, index)
}
