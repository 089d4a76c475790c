//! Tablespaces, and moving relations between them.
//!
//! T1. Storage has every tablespace that the catalog has: it learns of one first, and forgets it last. Both commands
//!     therefore commit by themselves, and [`clear_orphans`] removes what a crash left between the two steps.
//! T2. Whoever puts a relation in a tablespace holds a shared lock on it, and DROP an exclusive one.

use std::path::Path;

use base::{Oid, Result, SqlState, bail, error};
use catalog::{Catalog, Index, NameSpace, Object, Rows, Table, Tablespace, oids};
use storage::{Cursor, Engine, LockMode, Snapshot, Tree, TreeKind, Txn};
use syntax::ast::{Ident, ObjectKind, QualifiedName};

use crate::{Host, remove};

/// How much of a table is copied at a time.
const BATCH_BYTES: usize = 256 << 10;

fn missing(name: &str) -> base::Error {
    error!(UNDEFINED_OBJECT, "tablespace \"{name}\" does not exist")
}

fn refuse_in_block(host: &dyn Host, command: &str) -> Result<()> {
    if host.in_transaction_block() {
        bail!(ACTIVE_SQL_TRANSACTION, "{command} cannot run inside a transaction block");
    }
    Ok(())
}

/// Finds a tablespace and locks it, until the name leads to what has been locked.
fn open(host: &mut dyn Host, name: &str, mode: LockMode) -> Result<Option<Oid>> {
    let ((catalog, txn), mut locked) = (host.catalog_txn(), None);
    loop {
        match catalog.current().named(NameSpace::Tablespaces, name).map(Object::oid) {
            Some(oid) if locked != Some(oid) => catalog.lock_object(txn, *locked.insert(oid), mode)?,
            found => return Ok(found),
        }
    }
}

/// Where a relation goes: the named tablespace, or else `default_tablespace` if that exists. Zero stands for the
/// database's own.
pub fn choose(host: &mut dyn Host, name: Option<Ident>) -> Result<Oid> {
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
        Some(oid) => Ok(oid),
    }
}

pub fn create(host: &mut dyn Host, name: &str, owner: Option<&str>, location: &str) -> Result<()> {
    refuse_in_block(host, "CREATE TABLESPACE")?;
    let owner = owner.unwrap_or(host.user());
    let Some(owner) = host.catalog().role_named(owner).map(|role| role.oid) else {
        bail!(UNDEFINED_OBJECT, "role \"{owner}\" does not exist");
    };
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
    catalog.put(txn, Tablespace { oid, name: name.to_owned(), owner })?;
    engine.add_tablespace(oid, &path).map_err(|error| match error.code {
        SqlState::UNDEFINED_FILE => error!(UNDEFINED_FILE, "directory \"{}\" does not exist", path.display()),
        _ => error,
    })?;
    catalog.commit(txn).inspect_err(|_| _ = engine.remove_tablespace(oid))
}

pub fn drop(host: &mut dyn Host, name: &str, if_exists: bool) -> Result<()> {
    refuse_in_block(host, "DROP TABLESPACE")?;
    if host.catalog().named(NameSpace::Tablespaces, name).is_some_and(|found| found.oid() < oids::FIRST_USER) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied for tablespace {name}");
    }
    let oid = match open(host, name, LockMode::AccessExclusive)? {
        Some(oid) => oid,
        None if if_exists => {
            crate::skip(host, SqlState::SUCCESSFUL_COMPLETION, &missing(name));
            return Ok(());
        }
        None => return Err(missing(name)),
    };
    let (catalog, txn) = host.catalog_txn();
    if txn.engine().trees().iter().any(|tree| tree.options().tablespace == oid) {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "tablespace \"{name}\" is not empty");
    }
    catalog.remove(txn, oid)?;
    catalog.commit(txn)?;
    txn.wait_until_durable();
    txn.engine().remove_tablespace(oid)
}

/// For the start, before any session.
pub fn clear_orphans(engine: &Engine, catalog: &Catalog) -> Result<()> {
    let mut orphans = engine.tablespaces().into_keys().filter(|&oid| catalog.tablespace(oid).is_none());
    orphans.try_for_each(|oid| engine.remove_tablespace(oid))
}

/// Changes `table`, which the caller then puts into the catalog. Its rows get new ids, so its indexes are built again.
pub fn move_table(host: &mut dyn Host, table: &mut Table, to: Ident) -> Result<()> {
    let tablespace = choose(host, Some(to))?;
    if tablespace == table.tablespace {
        return Ok(());
    }
    let (old, new) =
        (crate::stored_tree(table)?, crate::create_tree(host, TreeKind::Table, table.persistence, tablespace)?);
    let txn = host.txn();
    let (source, target, snapshot) = (txn.engine().tree(old)?, txn.engine().tree(new)?, txn.latest_snapshot());
    let copied = copy_rows(txn, &source, &snapshot, &target);
    txn.release(snapshot);
    copied.and_then(|()| txn.drop_tree(&source))?;
    (table.tablespace, table.rows, table.copied_at) = (tablespace, Rows::Stored(new), snapshot.number());
    remove::indexes_of(host, table).iter().try_for_each(|index| rebuild(host, table, index, index.tablespace))
}

fn copy_rows(txn: &mut Txn, source: &Tree, snapshot: &Snapshot, target: &Tree) -> Result<()> {
    let mut cursor = Cursor::default();
    cursor.open_table();
    loop {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(entry) = cursor.next(txn, source, snapshot)?
        {
            runtime::breathe()?;
            bytes += entry.bytes.len();
            rows.push(entry.bytes.to_vec());
        }
        if !rows.is_empty() {
            txn.insert_many(target, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        }
        if bytes < BATCH_BYTES {
            return Ok(());
        }
    }
}

pub fn move_index(host: &mut dyn Host, name: &QualifiedName, if_exists: bool, to: Ident) -> Result<()> {
    let index = match remove::find(host, ObjectKind::Index, name) {
        Ok(Object::Index(index)) => index,
        Ok(_) => unreachable!("an index was asked for"),
        Err(error) if !remove::is_absence(&error) => return Err(error),
        Err(_) if if_exists => {
            crate::skip(host, SqlState::SUCCESSFUL_COMPLETION, &binder::missing_relation(name));
            return Ok(());
        }
        Err(_) => return Err(binder::missing_relation(name)),
    };
    let tablespace = choose(host, Some(to))?;
    let table = host.catalog().table(index.table).expect("it is locked").clone();
    if tablespace == index.tablespace { Ok(()) } else { rebuild(host, &table, &index, tablespace) }
}

fn rebuild(host: &mut dyn Host, table: &Table, old: &Index, tablespace: Oid) -> Result<()> {
    let tree = crate::create_tree(host, TreeKind::Index, table.persistence, tablespace)?;
    let mut index = Index { tree, tablespace, ..old.clone() };
    index.built_at = executor::build_index(host, table, &index)?;
    remove::drop_tree(host, old.tree)?;
    crate::put(host, index)
}
