//! What can be done to an object of any kind: rename it, move it to another schema, and give it away.

use base::{Error, Oid, Result, SqlState, bail};
use catalog::{NameSpace, Object, Privileges, TransactionAccess, oids};
use storage::LockMode;
use syntax::ast::{ObjectChange, ObjectKind, ObjectName};

use crate::Host;
use crate::cluster::database;
use crate::object::{find, naming, schema};

pub fn run(host: &mut dyn Host, name: &ObjectName, if_exists: bool, change: ObjectChange) -> Result<()> {
    let found = open(host, name, matches!(change, ObjectChange::Rename(_)), LockMode::Alter);
    let Some(object) = find::optional(host, found, if_exists)? else { return Ok(()) };
    let is_builtin = matches!(&object, Object::Routine(routine) if routine.is_builtin());
    match change {
        ObjectChange::Rename(_) | ObjectChange::SetSchema(_) if is_builtin => {
            Err(Error::unsupported("renaming or moving a built-in function"))
        }
        ObjectChange::SetSchema(_) if object.oid() == catalog::AvailableExtension::PLPGSQL => {
            bail!(FEATURE_NOT_SUPPORTED, "extension \"plpgsql\" does not support SET SCHEMA")
        }
        ObjectChange::Rename(name) => {
            object.schema().map_or(Ok(()), |schema| naming::require_may_create(host, schema))?;
            rename(host, object, name)
        }
        ObjectChange::SetSchema(schema) => set_schema(host, object, schema),
        ObjectChange::SetOwner(role) => set_owner(host, object, role),
    }
}

/// ALTER TABLE takes a relation of any kind, and so does ALTER INDEX if it only renames.
pub fn open(host: &mut dyn Host, written: &ObjectName, renames: bool, mode: LockMode) -> Result<Object> {
    let ObjectName { kind, name, .. } = *written;
    let found = if kind.is_relation() {
        find::check_before_locking(host, &name, find::require_owner)?;
        find::open_relation(host, &name, mode)?.ok_or_else(|| binder::missing_relation(&name))?
    } else {
        find::open(host, written, mode)?
    };
    let takes_any = !kind.is_relation() || kind == ObjectKind::Table || (renames && kind == ObjectKind::Index);
    if !takes_any && find::kind_of(&found) != Some(kind) {
        return Err(find::wrong_kind(name.name, kind));
    }
    match &found {
        Object::UserType(defined) if matches!(defined.shape, catalog::UserTypeKind::Multirange { .. }) => {
            bail!(WRONG_OBJECT_TYPE, "cannot alter multirange type {}", defined.name)
        }
        _ if kind.is_relation() && find::kind_of(&found) == Some(ObjectKind::Type) => {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is a composite type", found.name())
        }
        _ => find::require_owner(host, &found).map(|()| found),
    }
}

/// Puts an object in the catalog under a name, or in a schema, that is new for it.
fn put_under_new_name(host: &mut dyn TransactionAccess, object: Object) -> Result<()> {
    let (space, name) = (object.name_space(), object.name());
    let taken = match space {
        NameSpace::Relations(schema) if !matches!(object, Object::Index(_)) => {
            return naming::require_free(host, schema, name).and_then(|()| crate::put(host, object.clone()));
        }
        NameSpace::Relations(_) => SqlState::DUPLICATE_TABLE,
        NameSpace::Schemas => SqlState::DUPLICATE_SCHEMA,
        NameSpace::Databases => SqlState::DUPLICATE_DATABASE,
        NameSpace::Routines(_) => SqlState::DUPLICATE_FUNCTION,
        _ => SqlState::DUPLICATE_OBJECT,
    };
    let names_a_table = matches!(space, NameSpace::Types(schema) if !naming::claim(host, schema, name)?);
    if names_a_table || !naming::claim_in(host, space, &object.key())? {
        let noun = find::kind_of(&object).filter(|kind| !kind.is_relation()).map_or("relation", ObjectKind::noun);
        return Err(Error::new(taken, format!("{noun} \"{name}\" already exists")));
    }
    crate::put(host, object)
}

pub fn rename(host: &mut dyn Host, object: Object, name: &str) -> Result<()> {
    match &object {
        Object::Extension(_) => bail!(SYNTAX_ERROR, "an extension cannot be renamed"),
        Object::Schema(_) => schema::check_name(name)
            .and_then(|()| host.require_privilege(host.catalog().current_database(), Privileges::CREATE))?,
        Object::Role(role) if [host.role(), host.session_role()].contains(&role.oid) => {
            bail!(FEATURE_NOT_SUPPORTED, "current user cannot be renamed")
        }
        Object::Role(role) => [&*role.name, name].into_iter().try_for_each(crate::access::check_name)?,
        Object::Database(it) if it.oid == host.catalog().current_database() => {
            bail!(FEATURE_NOT_SUPPORTED, "current database cannot be renamed")
        }
        Object::Database(it) => database::require_unused(host, it, false)?,
        Object::Index(index) => {
            let mut table = crate::table_copy(host, index.table);
            if let Some(position) = table.constraints.iter().position(|it| it.index() == Some(index.oid)) {
                crate::constraint::require_unused_name(&table, name)?;
                name.clone_into(&mut table.constraints[position].name);
                crate::put(host, table)?;
            }
        }
        _ => {}
    }
    put_under_new_name(host, object.renamed(name))
}

fn set_schema(host: &mut dyn binder::Host, object: Object, name: &str) -> Result<()> {
    let (to, catalog) = (binder::existing_schema(host, name)?, host.catalog());
    host.require_privilege(to, Privileges::CREATE)?;
    let is_temporary = |schema: Oid| catalog.schema(schema).is_some_and(|schema| schema.is_temporary());
    match (&object, object.schema()) {
        (Object::Index(_), _) | (_, None) => bail!(WRONG_OBJECT_TYPE, "cannot change schema of \"{}\"", object.name()),
        (_, Some(from)) if is_temporary(from) || is_temporary(to) || to == oids::PG_CATALOG => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary or system schemas")
        }
        (_, Some(from)) if from == to => return Ok(()),
        (Object::Extension(_), _) => return crate::put(host, object.moved(to)),
        (Object::Table(table), _) if table.sequence().is_some_and(|it| it.owned_by.is_some()) => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move an owned sequence into another schema")
        }
        _ => {}
    }
    let indexes = catalog.indexes_of(object.oid()).cloned().map(Object::Index);
    let sequences = catalog.sequences_of(object.oid()).map(|(_, sequence)| sequence.oid).collect::<Vec<_>>();
    let mut moved: Vec<_> = [object.clone()].into_iter().chain(indexes).collect();
    for oid in sequences {
        moved.extend(find::open_oid(host, oid, LockMode::Alter)?);
    }
    moved.into_iter().try_for_each(|object| put_under_new_name(host, object.moved(to)))
}

pub fn set_owner(host: &mut dyn TransactionAccess, object: Object, role: Option<&str>) -> Result<()> {
    let (owner, catalog) = (crate::new_owner(host, role)?, host.catalog());
    if !catalog.is_superuser(host.role())
        && let Some(schema) = object.schema().and_then(|it| catalog.object(it))
    {
        catalog.require(owner, schema, Privileges::CREATE)?;
    }
    if matches!(&object, Object::Table(it) if it.owner != owner && it.sequence().is_some_and(|it| it.owned_by.is_some()))
    {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot change owner of sequence \"{}\", which is linked to a table",
            object.name()
        );
    }
    crate::access::transfer(host, object, owner)
}
