//! DROP and TRUNCATE. The trees that they give up go when the transaction commits.

use std::sync::Arc;

use base::{Oid, Result, SqlState, TreeId, bail, error};
use catalog::{ConstraintKind, Index, Object, Rows, Table};
use storage::{LockMode, TreeKind};
use syntax::ast::{ObjectKind, QualifiedName};

use crate::Host;

/// Everything is found before anything goes, so a name may be given twice.
pub fn drop(host: &mut dyn Host, kind: ObjectKind, names: &[QualifiedName], if_exists: bool) -> Result<()> {
    let mut doomed: Vec<Object> = Vec::new();
    for name in names {
        match find(host, kind, name) {
            Ok(object) if doomed.iter().any(|earlier| earlier.oid() == object.oid()) => {}
            Ok(object) => doomed.push(object),
            Err(error) if if_exists && is_absence(&error) => crate::skip(host, SqlState::SUCCESSFUL_COMPLETION, &error),
            Err(error) => return Err(error),
        }
    }
    doomed.iter().try_for_each(|object| match object {
        Object::Table(table) => drop_table(host, table),
        Object::Index(index) => drop_index(host, index),
        _ => unreachable!("only relations are found"),
    })
}

pub fn is_absence(error: &base::Error) -> bool {
    [SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_OBJECT, SqlState::INVALID_SCHEMA_NAME].contains(&error.code)
}

pub fn find(host: &mut dyn Host, kind: ObjectKind, written: &QualifiedName) -> Result<Object> {
    let schemas = binder::named_schema(host, written)?.map_or_else(|| binder::search_path(host), |schema| vec![schema]);
    let (name, (catalog, txn)) = (written.name, host.catalog_txn());
    catalog.refresh(txn);
    // An index is used under its table's lock, which comes first.
    let mut locked = None;
    let found = loop {
        match catalog.current().find_relation(&schemas, name) {
            Some(Object::Index(index)) if kind == ObjectKind::Index && locked != Some(index.table) => {
                let table = *locked.insert(index.table);
                catalog.lock_object(txn, table, LockMode::AccessExclusive)?;
            }
            Some(Object::Index(_)) | None => break catalog.current().find_relation(&schemas, name).cloned(),
            Some(_) => break catalog.open_relation(txn, &schemas, name, LockMode::AccessExclusive)?,
        }
    };
    match (kind, found) {
        (ObjectKind::Table, Some(table @ Object::Table(_))) => Ok(table),
        (ObjectKind::Index, Some(Object::Index(index))) if locked == Some(index.table) => Ok(Object::Index(index)),
        (ObjectKind::Table, Some(_)) => {
            Err(error!(WRONG_OBJECT_TYPE, "\"{name}\" is not a table").hint("Use DROP INDEX to remove an index."))
        }
        (ObjectKind::Index, Some(_)) => {
            Err(error!(WRONG_OBJECT_TYPE, "\"{name}\" is not an index").hint("Use DROP TABLE to remove a table."))
        }
        (ObjectKind::Table, None) => bail!(UNDEFINED_TABLE, "table \"{name}\" does not exist"),
        (ObjectKind::Index, None) => bail!(UNDEFINED_OBJECT, "index \"{name}\" does not exist"),
    }
}

pub fn indexes_of(host: &dyn Host, table: &Table) -> Vec<Arc<Index>> {
    host.catalog().indexes_of(table.oid).cloned().collect()
}

pub fn drop_tree(host: &mut dyn Host, tree: TreeId) -> Result<()> {
    let tree = host.txn().engine().tree(tree)?;
    host.txn().drop_tree(&tree)
}

fn remove(host: &mut dyn Host, oid: Oid, tree: TreeId) -> Result<()> {
    drop_tree(host, tree)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.remove(txn, oid)
}

fn drop_table(host: &mut dyn Host, table: &Table) -> Result<()> {
    let tree = crate::stored_tree(table)?;
    indexes_of(host, table).iter().try_for_each(|index| remove(host, index.oid, index.tree))?;
    remove(host, table.oid, tree)
}

fn drop_index(host: &mut dyn Host, index: &Index) -> Result<()> {
    let needs_it = |constraint: &catalog::Constraint| match constraint.kind {
        ConstraintKind::PrimaryKey { index: oid } | ConstraintKind::Unique { index: oid } => oid == index.oid,
        ConstraintKind::Check { .. } => false,
    };
    if let Some(table) = host.catalog().table(index.table).filter(|table| table.constraints.iter().any(needs_it)) {
        let index = syntax::quote_identifier(&index.name);
        let constraint = format!("constraint {index} on table {}", syntax::quote_identifier(&table.name));
        return Err(error!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop index {index} because {constraint} requires it"
        )
        .hint(format!("You can drop {constraint} instead.")));
    }
    remove(host, index.oid, index.tree)
}

pub fn truncate(host: &mut dyn Host, names: &[QualifiedName]) -> Result<()> {
    for name in names {
        binder::named_schema(host, name)?;
        let table = match binder::open_relation(host, name, LockMode::AccessExclusive)? {
            Some(Object::Table(table)) => table,
            Some(_) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", name.name),
            None => return Err(binder::missing_relation(name)),
        };
        drop_tree(host, crate::stored_tree(&table)?)?;
        let rows = Rows::Stored(crate::create_tree(host, TreeKind::Table, table.persistence, table.tablespace)?);
        crate::put(host, Table { rows, copied_at: 0, ..Table::clone(&table) })?;
        for index in indexes_of(host, &table) {
            drop_tree(host, index.tree)?;
            let tree = crate::create_tree(host, TreeKind::Index, table.persistence, index.tablespace)?;
            crate::put(host, Index { tree, built_at: 0, ..Index::clone(&index) })?;
        }
    }
    Ok(())
}
