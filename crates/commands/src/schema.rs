//! Schemas, and the one in which a session keeps its temporary objects.
//!
//! Temporary objects are in the catalog like any others, with unlogged trees. Their schema is dropped when its session
//! ends, or after a crash at the next start.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Address, CatalogTxn, NameSpace, Object, OnCommit, Persistence, Schema, Store, Table};
use storage::{Cursor, LockMode, Txn};
use syntax::ast::{self, Command};

use crate::drop::remove_quietly;
use crate::{Host, naming, rewrite};

pub fn check_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(error!(RESERVED_NAME, "unacceptable schema name \"{name}\"")
            .detail("The prefix \"pg_\" is reserved for system schemas."));
    }
    Ok(())
}

pub fn create(
    host: &mut dyn Host,
    name: Option<&str>,
    owner: Option<&str>,
    if_not_exists: bool,
    elements: &[Command],
) -> Result<()> {
    let owner = crate::new_owner(host, owner)?;
    let name = name.or(host.catalog().role(owner).map(|role| &*role.name)).unwrap_or_default().to_owned();
    crate::require(host, host.catalog().current_database(), catalog::Privileges::CREATE)?;
    check_name(&name)?;
    if !naming::claim_in(host, NameSpace::Schemas, &name)? {
        let taken = error!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
        return crate::skip_if(host, if_not_exists, taken);
    }
    let oid = crate::new_oid(host);
    let acl = crate::access::initial_acl(host, owner, None, catalog::Securable::Schema);
    crate::put(host, Schema { oid, name: name.clone(), owner, acl })?;
    if elements.is_empty() { Ok(()) } else { host.as_role(owner, &mut |host| create_elements(host, &name, elements)) }
}

/// They are made in an order in which each can use the others, with the new schema first in the path.
fn create_elements(host: &mut dyn Host, schema: &str, elements: &[Command]) -> Result<()> {
    let mut ordered = Vec::new();
    for element in elements {
        let (rank, name) = match element {
            Command::CreateSequence { head, .. } => (0, head.name),
            Command::CreateTable(create) => (1, create.head.name),
            Command::CreateView(create) => (2, create.head.name),
            Command::CreateIndex(create) => (3, create.table),
            Command::Trigger(command) => (4, command.table),
            Command::Access(_) => (5, ast::QualifiedName::bare("", 0)),
            _ => unreachable!("the parser admits no other"),
        };
        if let Command::CreateSequence { head, .. }
        | Command::CreateTable(ast::CreateTable { head, .. })
        | Command::CreateView(ast::CreateView { head, .. }) = element
            && head.persistence == ast::Persistence::Temporary
        {
            bail!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema");
        } else if let Some(other) = name.schema.filter(|&other| other != schema) {
            bail!(
                INVALID_SCHEMA_DEFINITION,
                "CREATE specifies a schema ({other}) different from the one being created ({schema})"
            );
        }
        ordered.push((rank, element));
    }
    ordered.sort_by_key(|&(rank, _)| rank);
    let (path, quoted) = (host.setting("search_path").unwrap_or_default(), syntax::quote_identifier(schema));
    let widened = if path.trim().is_empty() { quoted.into_owned() } else { format!("{quoted}, {path}") };
    host.set_setting("search_path", Some(&widened), true)?;
    ordered.into_iter().try_for_each(|(_, element)| crate::run(host, element).map(drop))?;
    host.set_setting("search_path", Some(&path), true)
}

fn existing_temporary(host: &dyn Host) -> Option<Oid> {
    host.catalog().schema_named(&host.temporary_schema()).map(|schema| schema.oid)
}

/// The session's schema for temporary objects, which is made at its first use.
pub fn temporary(host: &mut dyn Host) -> Result<Oid> {
    crate::require(host, host.catalog().current_database(), catalog::Privileges::TEMPORARY)?;
    if let Some(oid) = existing_temporary(host) {
        return Ok(oid);
    }
    host.note_temporary_schema();
    let schema = Schema {
        oid: crate::new_oid(host),
        name: host.temporary_schema(),
        owner: catalog::oids::BOOTSTRAP_ROLE,
        acl: None,
    };
    crate::put(host, schema.clone()).map(|()| schema.oid)
}

/// Drops the session's temporary objects, and perhaps their schema too.
pub fn drop_temporary(host: &mut dyn Host, with_schema: bool) -> Result<()> {
    let Some(schema) = existing_temporary(host).map(Address::whole) else { return Ok(()) };
    let contents = host.catalog().dependents(schema).into_iter().map(|dependency| dependency.dependent);
    let roots: Vec<_> = contents.chain(with_schema.then_some(schema)).collect();
    let (catalog, txn) = host.catalog_txn();
    remove_quietly(catalog, txn, &roots)
}

/// Does what the session's temporary tables have asked for with ON COMMIT.
pub fn before_commit(host: &mut dyn Host) -> Result<()> {
    let Some(schema) = existing_temporary(host) else { return Ok(()) };
    let relations = host.catalog().objects_in(NameSpace::Relations(schema));
    let acting = relations.filter_map(|relation| match relation {
        Object::Table(table) if table.persistence != Persistence::Temporary(OnCommit::PreserveRows) => {
            Some(Arc::clone(table))
        }
        _ => None,
    });
    let (dropped, emptied): (Vec<_>, Vec<_>) =
        acting.partition(|it| it.persistence == Persistence::Temporary(OnCommit::Drop));
    for table in emptied {
        if has_rows(host.txn(), &table)? {
            let (catalog, txn) = host.catalog_txn();
            catalog.lock_object(txn, table.oid, LockMode::AccessExclusive)?;
            rewrite::empty(host, &table)?;
        }
    }
    let (catalog, txn) = host.catalog_txn();
    remove_quietly(catalog, txn, &dropped.iter().map(|table| Address::whole(table.oid)).collect::<Vec<_>>())
}

fn has_rows(txn: &mut Txn, table: &Table) -> Result<bool> {
    let tree = txn.engine().tree(table.tree().ok_or_else(|| base::Error::internal("the table has no stored rows"))?)?;
    let (snapshot, mut cursor) = (txn.latest_snapshot(), Cursor::default());
    cursor.open_table();
    let found = cursor.next(txn, &tree, &snapshot).map(|entry| entry.is_some());
    txn.release(snapshot);
    found
}

/// For the start, before any session: drops the temporary objects that a crash has left.
pub fn clear_orphans(store: &Arc<Store>, txn: &mut Txn) -> Result<()> {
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
