//! Finds and locks the object that a command names.

use std::sync::Arc;

use base::{Error, Oid, Result, SqlState, bail, error};
use catalog::{Address, CatalogAccess, NameKind, NameSpace, Object, RelationKind, Table, TransactionAccess, oids};
use storage::LockMode;
use syntax::ast::{ObjectKind, ObjectName, QualifiedName};

use crate::Host;

/// Whether an error from [`open`] says only that there is no such object.
pub fn is_not_found(error: &Error) -> bool {
    use SqlState as S;
    [S::UNDEFINED_TABLE, S::UNDEFINED_OBJECT, S::UNDEFINED_FUNCTION, S::INVALID_SCHEMA_NAME].contains(&error.code)
}

/// With `if_exists`, an absence is only a notice.
pub fn optional<T>(host: &mut dyn CatalogAccess, found: Result<T>, if_exists: bool) -> Result<Option<T>> {
    match found {
        Err(error) if if_exists && is_not_found(&error) => {
            crate::skip(host, SqlState::SUCCESSFUL_COMPLETION, &error);
            Ok(None)
        }
        found => found.map(Some),
    }
}

pub fn kind_of(object: &Object) -> Option<ObjectKind> {
    Some(match object {
        Object::Table(table) => match table.rows {
            _ if table.materialized.is_some() => ObjectKind::MaterializedView,
            RelationKind::Virtual(table) if table.is_view => ObjectKind::View,
            RelationKind::View(_) => ObjectKind::View,
            RelationKind::Composite => ObjectKind::Type,
            RelationKind::Sequence(_) => ObjectKind::Sequence,
            RelationKind::Stored(_) | RelationKind::Virtual(_) => ObjectKind::Table,
        },
        Object::Index(_) => ObjectKind::Index,
        Object::UserType(defined) if defined.domain().is_some() => ObjectKind::Domain,
        Object::UserType(_) => ObjectKind::Type,
        Object::Schema(_) => ObjectKind::Schema,
        Object::UserCollation(_) => ObjectKind::Collation,
        Object::SearchConfiguration(_) => ObjectKind::SearchConfiguration,
        Object::SearchDictionary(_) => ObjectKind::SearchDictionary,
        Object::Database(_) => ObjectKind::Database,
        Object::Routine(routine)
            if routine.is_aggregate() || (routine.is_builtin() && crate::routine::builtin::is_aggregate(routine)) =>
        {
            ObjectKind::Aggregate
        }
        Object::Routine(routine) if routine.is_procedure => ObjectKind::Procedure,
        Object::Routine(_) => ObjectKind::Function,
        Object::Role(_) => ObjectKind::Role,
        Object::Tablespace(_) => ObjectKind::Tablespace,
        Object::Statistics(_) => ObjectKind::Statistics,
        Object::Cast(_) => ObjectKind::Cast,
        Object::Extension(_) => ObjectKind::Extension,
        Object::Comment(_) | Object::DefaultGrants(_) => return None,
    })
}

pub fn wrong_kind(name: impl std::fmt::Display, wanted: ObjectKind) -> Error {
    let article = if wanted.noun().starts_with(['a', 'i']) { "an" } else { "a" };
    error!(WRONG_OBJECT_TYPE, "\"{name}\" is not {article} {}", wanted.noun())
}

/// Finds and locks an object, which must be of the kind that the command names.
pub fn open(host: &mut dyn Host, written: &ObjectName, mode: LockMode) -> Result<Object> {
    let ObjectName { kind, name, .. } = *written;
    let missing = |code| Error::new(code, format!("{} \"{name}\" does not exist", kind.noun()));
    let found = match kind {
        ObjectKind::Schema => {
            open_in(host, NameSpace::Schemas, name.name, mode)?.ok_or_else(|| missing(SqlState::INVALID_SCHEMA_NAME))?
        }
        ObjectKind::Database => open_in(host, NameSpace::Databases, name.name, mode)?
            .ok_or_else(|| missing(SqlState::INVALID_CATALOG_NAME))?,
        ObjectKind::Role | ObjectKind::Tablespace | ObjectKind::Extension => {
            let space = match kind {
                ObjectKind::Role => NameSpace::Roles,
                ObjectKind::Tablespace => NameSpace::Tablespaces,
                _ => NameSpace::Extensions,
            };
            open_in(host, space, name.name, mode)?.ok_or_else(|| missing(SqlState::UNDEFINED_OBJECT))?
        }
        ObjectKind::Cast => return crate::object::cast::open(host, written, mode),
        ObjectKind::SearchConfiguration | ObjectKind::SearchDictionary => {
            return crate::object::text_search::open(host, written, mode);
        }
        ObjectKind::Index => open_relation(host, &name, mode)?.ok_or_else(|| missing(SqlState::UNDEFINED_OBJECT))?,
        _ if kind.is_relation() => {
            open_relation(host, &name, mode)?.ok_or_else(|| missing(SqlState::UNDEFINED_TABLE))?
        }
        _ if kind.is_routine() => return crate::routine::open(host, written, mode),
        _ => {
            let name_kind = match kind {
                ObjectKind::Collation => NameKind::Collation,
                ObjectKind::Statistics => NameKind::Statistics,
                _ => NameKind::Type,
            };
            let oid = binder::find_named(host, name_kind, &name, false)?.map(|object| object.oid());
            let (catalog, txn) = host.catalog_txn();
            catalog
                .find_and_lock(txn, mode, |catalog| catalog.object(oid?))?
                .ok_or_else(|| missing(SqlState::UNDEFINED_OBJECT))?
        }
    };
    match kind_of(&found) {
        Some(ObjectKind::Domain) if kind == ObjectKind::Type => Ok(found),
        actual if actual == Some(kind) => Ok(found),
        Some(_) if kind == ObjectKind::Type => {
            let table = crate::describe(host, Address::whole(found.oid()));
            bail!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot change type {name} because {table} requires it")
        }
        _ => Err(wrong_kind(name.name, kind)),
    }
}

pub fn open_in(
    host: &mut dyn TransactionAccess,
    space: NameSpace,
    name: &str,
    mode: LockMode,
) -> Result<Option<Object>> {
    let (catalog, txn) = host.catalog_txn();
    catalog.find_and_lock(txn, mode, |catalog| catalog.named(space, name))
}

/// A relation of any kind. An index is used under its table's lock, so that is the one that is taken.
pub fn open_relation(host: &mut dyn binder::Host, name: &QualifiedName, mode: LockMode) -> Result<Option<Object>> {
    let schemas = binder::schemas_for(host, NameKind::Relation, name)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.find_and_lock(txn, mode, |catalog| match catalog.find_relation(&schemas, name.name)? {
        Object::Index(index) => catalog.object(index.table),
        relation => Some(relation),
    })?;
    Ok(catalog.current().find_relation(&schemas, name.name).cloned())
}

/// The relation that a name stands for just now, without its lock.
pub fn peek_relation(host: &mut dyn binder::Host, name: &QualifiedName) -> Option<Object> {
    let schemas = binder::schemas_for(host, NameKind::Relation, name).ok()?;
    let (catalog, txn) = host.catalog_txn();
    catalog.refresh(txn);
    catalog.current().find_relation(&schemas, name.name).cloned()
}

/// Checks permission before the wait for a relation's lock, since that wait would hold up everyone who comes later. The caller
/// checks again once it has the lock. PostgreSQL does this in a callback of `RangeVarGetRelidExtended`.
pub fn check_before_locking(
    host: &mut dyn Host,
    name: &QualifiedName,
    check: impl Fn(&dyn CatalogAccess, &Object) -> Result<()>,
) -> Result<()> {
    peek_relation(host, name).map_or(Ok(()), |relation| check(host, &relation))
}

/// Locks an object, unless it has gone meanwhile.
pub fn open_oid(host: &mut dyn TransactionAccess, oid: Oid, mode: LockMode) -> Result<Option<Object>> {
    let (catalog, txn) = host.catalog_txn();
    catalog.find_and_lock(txn, mode, |catalog| catalog.object(oid))
}

/// Unlike a query, a command tells a missing schema from a missing table.
pub fn open_table(host: &mut dyn binder::Host, name: &QualifiedName, mode: LockMode) -> Result<Arc<Table>> {
    binder::named_schema(host, name)?;
    binder::open_table(host, name, mode)
}

/// A table that has rows of its own, so not a view or a system catalog.
pub fn open_stored_table(host: &mut dyn binder::Host, name: &QualifiedName, mode: LockMode) -> Result<Arc<Table>> {
    let table = open_table(host, name, mode)?;
    refuse_builtin(&Object::Table(Arc::clone(&table)))?;
    table.tree().map(|_| table).ok_or_else(|| wrong_kind(name.name, ObjectKind::Table))
}

/// Like [`open_stored_table`], for work that only the table's owner may do.
pub fn open_own_table(host: &mut dyn Host, name: &QualifiedName, mode: LockMode) -> Result<Arc<Table>> {
    check_before_locking(host, name, require_owner)?;
    let table = open_stored_table(host, name, mode)?;
    require_table_owner(host, &table).map(|()| table)
}

/// Only its owner may change an object.
pub fn require_owner(host: &dyn CatalogAccess, object: &Object) -> Result<()> {
    match object {
        Object::Role(role) => crate::access::require_administers(host, role, "alter"),
        _ if host.catalog().owns(host.role(), object) => refuse_builtin(object),
        _ => bail!(INSUFFICIENT_PRIVILEGE, "must be owner of {} {}", object.noun(), object.name()),
    }
}

pub fn require_table_owner(host: &dyn CatalogAccess, table: &Arc<Table>) -> Result<()> {
    require_owner(host, &Object::Table(Arc::clone(table)))
}

/// Fails unless the role owns the object or has MAINTAIN on it. That is enough for work that changes neither its definition nor
/// its contents.
pub fn require_maintainer(host: &dyn CatalogAccess, object: &Object) -> Result<()> {
    let (catalog, role) = (host.catalog(), host.role());
    let table = if let Object::Index(index) = object { index.table } else { object.oid() };
    let oversees =
        catalog.has_privileges_of(role, oids::DATABASE_OWNER) || catalog.has_privileges_of(role, oids::MAINTAIN);
    if oversees || catalog.owns(role, object) {
        Ok(())
    } else {
        host.require_privilege(table, catalog::Privileges::MAINTAIN)
    }
}

pub fn refuse_builtin(object: &Object) -> Result<()> {
    if matches!(object.name_space().schema(), Some(oids::PG_CATALOG | oids::INFORMATION_SCHEMA)) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system catalog", object.name());
    }
    Ok(())
}

pub fn column(table: &Table, name: &str) -> Result<usize> {
    match table.column_named(name) {
        Some((position, _)) => Ok(position),
        None if binder::is_system_column(name) => bail!(FEATURE_NOT_SUPPORTED, "cannot alter system column \"{name}\""),
        None => bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name),
    }
}

pub fn constraint<'a>(table: &'a Table, name: &str) -> Result<&'a catalog::Constraint> {
    let missing = || error!(UNDEFINED_OBJECT, "constraint \"{name}\" of relation \"{}\" does not exist", table.name);
    table.constraint_named(name).ok_or_else(missing)
}

pub fn trigger<'a>(table: &'a Table, name: &str) -> Result<&'a catalog::Trigger> {
    let missing = || error!(UNDEFINED_OBJECT, "trigger \"{name}\" for table \"{}\" does not exist", table.name);
    table.triggers.iter().find(|trigger| trigger.name == name).ok_or_else(missing)
}

pub fn policy<'a>(table: &'a Table, name: &str) -> Result<&'a catalog::Policy> {
    let missing = || error!(UNDEFINED_OBJECT, "policy \"{name}\" for table \"{}\" does not exist", table.name);
    table.security.policies.iter().find(|policy| policy.name == name).ok_or_else(missing)
}
