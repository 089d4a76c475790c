//! Gives relations new trees: TRUNCATE, REINDEX, and the changes to a table that must write its rows again.

use std::sync::Arc;

use base::{Oid, Result};
use binder::RowValue;
use catalog::{Index, NameSpace, Object, Rows, Table};
use storage::{LockMode, TreeKind};
use syntax::ast::{ObjectName, QualifiedName};

use crate::drop::drop_tree;
use crate::{Host, find, sequence};

pub fn indexes_of(host: &dyn Host, table: Oid) -> Vec<Arc<Index>> {
    host.catalog().indexes_of(table).cloned().collect()
}

pub fn truncate(host: &mut dyn Host, names: &[QualifiedName], restart_identity: bool) -> Result<()> {
    for name in names {
        let table = find::open_stored_table(host, name, LockMode::AccessExclusive)?;
        crate::require_unused(host, &Object::Table(Arc::clone(&table)))?;
        empty(host, &table)?;
        let sequences = host.catalog().sequences_of(table.oid).filter(|_| restart_identity);
        for oid in sequences.map(|(_, sequence)| sequence.oid).collect::<Vec<_>>() {
            sequence::change(host, oid, &[syntax::ast::SequenceOption::Restart(None)])?;
        }
    }
    Ok(())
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
    index.built_at = executor::build_index(host, table, &index)?;
    crate::put(host, index)
}

pub fn reindex(host: &mut dyn Host, name: &ObjectName) -> Result<()> {
    let indexes: Vec<Oid> = match find::open(host, name, LockMode::AccessExclusive)? {
        Object::Index(index) => vec![index.oid],
        Object::Table(table) => host.catalog().indexes_of(table.oid).map(|index| index.oid).collect(),
        schema => {
            crate::refuse_in_block(host, "REINDEX SCHEMA")?;
            host.catalog().objects_in(NameSpace::Relations(schema.oid())).map(Object::oid).collect()
        }
    };
    for oid in indexes {
        let (catalog, txn) = host.catalog_txn();
        let table =
            catalog.open(txn, LockMode::AccessExclusive, |catalog| catalog.object(catalog.index(oid)?.table))?;
        if let (Some(Object::Table(table)), Some(old)) = (table, catalog.current().index(oid).cloned()) {
            index(host, &table, Index::clone(&old))?;
        }
    }
    Ok(())
}
