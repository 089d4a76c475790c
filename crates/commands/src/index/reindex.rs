//! REINDEX.

use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{Index, Object};
use storage::LockMode;
use syntax::ast::{ObjectKind, ObjectName};

use crate::Host;
use crate::object::find;

pub fn run(host: &mut dyn Host, name: &ObjectName, concurrently: bool) -> Result<()> {
    let mode = if concurrently { crate::index::concurrently::LOCK } else { LockMode::Alter };
    if concurrently || !name.kind.is_relation() {
        crate::refuse_in_block(
            host,
            if concurrently { "REINDEX CONCURRENTLY" } else { "REINDEX of a schema or a database" },
        )?;
    }
    if name.kind.is_relation() {
        find::check_before_locking(host, &name.name, find::require_maintainer)?;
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
            .flat_map(|table| catalog.partition_ancestors(table))
            .map(|table| table.oid);
        !is_partitioned(index.table)
            && indexes
                .chain(above)
                .chain([index.table, index.schema, catalog.current_database()])
                .any(|oid| oid == found.oid())
    };
    for oid in Vec::from_iter(host.catalog().indexes().filter(is_within).map(|index| index.oid)) {
        let (catalog, txn) = host.catalog_txn();
        let table = catalog.find_and_lock(txn, mode, |catalog| catalog.object(catalog.index(oid)?.table))?;
        let (Some(Object::Table(table)), Some(old)) = (table, catalog.current().index(oid).cloned()) else { continue };
        match table.persistence.is_temporary() {
            true if !name.kind.is_relation() => {}
            false if concurrently => crate::index::concurrently::rebuild(host, &table, &old)?,
            _ => crate::table::rewrite::index(host, &table, Index::clone(&old))?,
        }
    }
    Ok(())
}
