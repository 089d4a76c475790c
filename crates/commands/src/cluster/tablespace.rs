//! Tablespaces.
//!
//! T1. Storage has every tablespace that the catalog has: it learns of one first, and forgets it last. Both commands
//!     therefore commit by themselves, and [`clear_orphans`] removes what a crash left between the two steps.
//! T2. Whoever puts a relation in a tablespace holds a shared lock on it, and DROP an exclusive one.

use std::path::Path;

use base::{Oid, Result, SqlState, bail, error};
use catalog::{Catalog, NameSpace, Tablespace, TransactionAccess, oids};
use storage::{Engine, LockMode};
use syntax::ast::Ident;

use crate::refuse_in_block;

fn missing(name: &str) -> base::Error {
    error!(UNDEFINED_OBJECT, "tablespace \"{name}\" does not exist")
}

fn open(host: &mut dyn TransactionAccess, name: &str, mode: LockMode) -> Result<Option<Oid>> {
    Ok(crate::object::find::open_in(host, NameSpace::Tablespaces, name, mode)?.map(|found| found.oid()))
}

/// Where a relation goes: the named tablespace, or else `default_tablespace` if that exists. Zero stands for the
/// database's own.
pub fn choose(host: &mut dyn TransactionAccess, name: Option<Ident>) -> Result<Oid> {
    let found = match name {
        Some(Ident { name, .. }) => Some(open(host, name, LockMode::AccessShare)?.ok_or_else(|| missing(name))?),
        None => {
            let default = host.setting("default_tablespace").unwrap_or_default();
            open(host, &default, LockMode::AccessShare)?
        }
    };
    match found {
        None | Some(oids::DEFAULT_TABLESPACE) => Ok(Oid(0)),
        Some(oids::GLOBAL_TABLESPACE) => {
            bail!(INVALID_PARAMETER_VALUE, "only shared relations can be placed in pg_global tablespace")
        }
        Some(oid) => host.require_privilege(oid, catalog::Privileges::CREATE).map(|()| oid),
    }
}

pub fn create(host: &mut dyn TransactionAccess, name: &str, owner: Option<&str>, location: &str) -> Result<()> {
    refuse_in_block(host, "CREATE TABLESPACE")?;
    if !host.catalog().is_superuser(host.role()) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create tablespace \"{name}\"");
    }
    let owner = crate::role(host, owner)?;
    let path: std::path::PathBuf = Path::new(location).components().collect();
    if !path.is_absolute() {
        bail!(INVALID_OBJECT_DEFINITION, "tablespace location must be an absolute path");
    } else if name.starts_with("pg_") {
        return Err(error!(RESERVED_NAME, "unacceptable tablespace name \"{name}\"")
            .detail("The prefix \"pg_\" is reserved for system tablespaces."));
    }
    let (catalog, txn) = host.catalog_txn();
    catalog.lock_name(txn, NameSpace::Tablespaces, name)?;
    if catalog.current().named(NameSpace::Tablespaces, name).is_some() {
        bail!(DUPLICATE_OBJECT, "tablespace \"{name}\" already exists");
    }
    let (oid, engine) = (catalog.new_oid(), txn.engine().clone());
    catalog.put(txn, Tablespace { oid, name: name.to_owned(), owner, acl: None })?;
    engine.add_tablespace(oid, &path).map_err(|error| match error.code {
        SqlState::UNDEFINED_FILE => error!(UNDEFINED_FILE, "directory \"{}\" does not exist", path.display()),
        _ => error,
    })?;
    catalog.commit(txn).inspect_err(|_| _ = engine.remove_tablespace(oid))
}

pub fn drop(host: &mut dyn TransactionAccess, name: &str, if_exists: bool) -> Result<()> {
    refuse_in_block(host, "DROP TABLESPACE")?;
    if host.catalog().named(NameSpace::Tablespaces, name).is_some_and(|found| found.oid() < oids::FIRST_USER) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied for tablespace {name}");
    }
    let Some(oid) = open(host, name, LockMode::AccessExclusive)? else {
        return crate::skip_if(host, if_exists, missing(name));
    };
    host.catalog().object(oid).map_or(Ok(()), |object| crate::object::find::require_owner(host, object))?;
    crate::object::comment::set(host, catalog::Address::whole(oid), None)?;
    let (catalog, txn) = host.catalog_txn();
    if txn.engine().trees().iter().any(|tree| tree.options().tablespace == oid) {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "tablespace \"{name}\" is not empty");
    }
    catalog.remove(txn, oid)?;
    catalog.commit(txn)?;
    txn.wait_until_durable();
    txn.engine().remove_tablespace(oid)
}

/// Makes storage forget the tablespaces that the catalog lacks (T1). It runs at the start, before any session.
pub fn clear_orphans(engine: &Engine, catalog: &Catalog) -> Result<()> {
    let mut orphans = engine.tablespaces().into_keys().filter(|&oid| catalog.tablespace(oid).is_none());
    orphans.try_for_each(|oid| engine.remove_tablespace(oid))
}
