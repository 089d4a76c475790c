//! Gives relations new trees: emptying a table, REINDEX, and the changes to a table that must write its rows again.

use std::sync::Arc;

use base::{Oid, Result, bail};
use binder::RowValue;
use catalog::{Index, Object, Rows, Table};
use storage::{LockMode, TreeKind};
use syntax::ast::{ObjectKind, ObjectName};

use crate::drop::drop_tree;
use crate::{Host, find};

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

/// Replaces `old` with `new`, whose rows are those of the old but for any `changed` column. They get new ids, so the
/// indexes are built again.
pub fn table(host: &mut dyn Host, old: &Table, mut new: Table, changed: Option<(usize, RowValue)>) -> Result<()> {
    let mut wanted: Vec<_> = (0..new.columns.len()).map(RowValue::Column).collect();
    changed.into_iter().for_each(|(position, value)| wanted[position] = value);
    let values = binder::bind_row_values(host, old, &wanted)?;
    let tree = crate::create_tree(host, TreeKind::Table, new.persistence, new.tablespace)?;
    let target = host.txn().engine().tree(tree)?;
    (new.rows, new.copied_at) = (Rows::Stored(tree), executor::rewrite_rows(host, &values, &target)?);
    new.columns.iter_mut().for_each(|column| column.missing = types::Value::Null);
    old.tree().map_or(Ok(()), |tree| drop_tree(host.txn(), tree))?;
    crate::put(host, new.clone())?;
    indexes_of(host, new.oid).iter().try_for_each(|old| index(host, &new, Index::clone(old)))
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

pub fn reindex(host: &mut dyn Host, name: &ObjectName, concurrently: bool) -> Result<()> {
    let mode = if concurrently { crate::concurrently::LOCK } else { LockMode::AccessExclusive };
    if concurrently || !name.kind.is_relation() {
        crate::refuse_in_block(
            host,
            if concurrently { "REINDEX CONCURRENTLY" } else { "REINDEX of a schema or a database" },
        )?;
    }
    let found = match name.kind {
        ObjectKind::Database if !["", host.database()].contains(&name.name.name) => {
            bail!(FEATURE_NOT_SUPPORTED, "can only reindex the currently open database")
        }
        ObjectKind::Database => {
            host.catalog().object(host.catalog().current_database()).expect("the session is in it").clone()
        }
        ObjectKind::Table => Object::Table(find::open_stored_table(host, &name.name, mode)?),
        kind => find::open(host, name, if kind.is_relation() { mode } else { LockMode::AccessShare })?,
    };
    find::require_maintainer(host, &found)?;
    let catalog = host.catalog();
    let is_partitioned = |table: Oid| catalog.table(table).is_some_and(|table| table.is_partitioned());
    if is_partitioned(catalog.index(found.oid()).map_or(found.oid(), |index| index.table)) {
        crate::refuse_in_block(host, "REINDEX of a partitioned table")?;
    }
    let is_within = |index: &&Arc<Index>| {
        let indexes = std::iter::successors(Some(*index), |index| catalog.index(index.parent?)).map(|index| index.oid);
        let above = catalog
            .table(index.table)
            .into_iter()
            .flat_map(|table| catalog.partitioned_above(table))
            .map(|table| table.oid);
        !is_partitioned(index.table)
            && indexes
                .chain(above)
                .chain([index.table, index.schema, catalog.current_database()])
                .any(|oid| oid == found.oid())
    };
    for oid in Vec::from_iter(host.catalog().indexes().filter(is_within).map(|index| index.oid)) {
        let (catalog, txn) = host.catalog_txn();
        let table = catalog.open(txn, mode, |catalog| catalog.object(catalog.index(oid)?.table))?;
        let (Some(Object::Table(table)), Some(old)) = (table, catalog.current().index(oid).cloned()) else { continue };
        match table.persistence.is_temporary() {
            true if !name.kind.is_relation() => {}
            false if concurrently => crate::concurrently::rebuild(host, &table, &old)?,
            _ => index(host, &table, Index::clone(&old))?,
        }
    }
    Ok(())
}
