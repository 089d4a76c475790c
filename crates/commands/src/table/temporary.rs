//! The schema in which a session keeps its temporary objects.
//!
//! They are in the catalog like any others, with unlogged trees. Their schema is dropped when its session ends, or after a
//! crash at the next start.

use std::sync::Arc;

use base::{Oid, Result, error};
use catalog::{
    Address, CatalogAccess, CatalogStore, CatalogTxn, NameSpace, Object, OnCommit, Persistence, Schema, Table,
    TransactionAccess,
};
use storage::{Cursor, LockMode, Txn};

use crate::Host;
use crate::maintenance::truncate;
use crate::object::drop::remove_quietly;
use crate::table::rewrite;

fn existing(host: &dyn CatalogAccess) -> Option<Oid> {
    host.catalog().schema_named(&host.temporary_schema()).map(|schema| schema.oid)
}

/// Whether a table is another session's temporary one. A command can reach that only as the child of another table.
pub fn is_of_another_session(host: &dyn CatalogAccess, table: &Table) -> bool {
    table.persistence.is_temporary() && existing(host) != Some(table.schema)
}

/// The session's schema for temporary objects, which is made at its first use.
pub fn schema(host: &mut dyn Host) -> Result<Oid> {
    host.security().require_unrestricted("create temporary table")?;
    host.require_privilege(host.catalog().current_database(), catalog::Privileges::TEMPORARY)?;
    if let Some(oid) = existing(host) {
        return Ok(oid);
    }
    host.transaction().note_temporary_schema();
    let schema = Schema {
        oid: crate::new_oid(host),
        name: host.temporary_schema(),
        owner: catalog::oids::BOOTSTRAP_ROLE,
        acl: None,
    };
    crate::put(host, schema.clone()).map(|()| schema.oid)
}

/// Drops the session's temporary objects, and perhaps their schema too.
pub fn drop_temporary(host: &mut dyn TransactionAccess, with_schema: bool) -> Result<()> {
    let Some(schema) = existing(host).map(Address::whole) else { return Ok(()) };
    let contents = host.catalog().dependents(schema).into_iter().map(|dependency| dependency.dependent);
    let roots: Vec<_> = contents.chain(with_schema.then_some(schema)).collect();
    let (catalog, txn) = host.catalog_txn();
    remove_quietly(catalog, txn, &roots)
}

/// Does what the session's temporary tables have asked for with ON COMMIT.
pub fn before_commit(host: &mut dyn binder::Host) -> Result<()> {
    let Some(schema) = existing(host) else { return Ok(()) };
    let relations = host.catalog().objects_in(NameSpace::Relations(schema));
    let acting = relations.filter_map(|relation| match relation {
        Object::Table(table)
            if matches!(table.persistence, Persistence::Temporary(OnCommit::DeleteRows | OnCommit::Drop)) =>
        {
            Some(Arc::clone(table))
        }
        _ => None,
    });
    let (dropped, emptied): (Vec<_>, Vec<_>) =
        acting.partition(|it| it.persistence == Persistence::Temporary(OnCommit::Drop));
    for table in &emptied {
        require_unreferenced(host, table, &emptied)?;
        if has_rows(host.txn(), table)? {
            let (catalog, txn) = host.catalog_txn();
            catalog.lock_object(txn, table.oid, LockMode::AccessExclusive)?;
            rewrite::empty(host, table)?;
        }
    }
    let (catalog, txn) = host.catalog_txn();
    remove_quietly(catalog, txn, &dropped.iter().map(|table| Address::whole(table.oid)).collect::<Vec<_>>())
}

fn require_unreferenced(host: &dyn CatalogAccess, parent: &Table, emptied: &[Arc<Table>]) -> Result<()> {
    let Some(child) = truncate::referrer_outside(host, parent, emptied) else { return Ok(()) };
    Err(error!(FEATURE_NOT_SUPPORTED, "unsupported ON COMMIT and foreign key combination").detail(format!(
        "Table \"{}\" references \"{}\", but they do not have the same ON COMMIT setting.",
        child.name, parent.name
    )))
}

fn has_rows(txn: &mut Txn, table: &Table) -> Result<bool> {
    let tree = txn.engine().tree(table.tree().ok_or_else(|| base::Error::internal("the table has no stored rows"))?)?;
    let (snapshot, mut cursor) = (txn.latest_snapshot(), Cursor::default());
    cursor.open_table();
    let found = cursor.next(txn, &tree, &snapshot).map(|entry| entry.is_some());
    txn.release(snapshot);
    found
}

/// Drops the temporary objects that a crash has left. It runs at the start, before any session.
pub fn clear_orphans(store: &Arc<CatalogStore>, txn: &mut Txn) -> Result<()> {
    for database in store.newest().databases() {
        let mut catalog = CatalogTxn::new(Arc::clone(store), database.oid);
        let schemas = catalog.current().objects_in(NameSpace::Schemas);
        let orphans = schemas.filter(|schema| schema.name().starts_with(Schema::TEMPORARY_PREFIX));
        let orphans: Vec<_> = orphans.map(|schema| Address::whole(schema.oid())).collect();
        remove_quietly(&mut catalog, txn, &orphans)?;
        catalog.commit(txn)?;
    }
    Ok(())
}
