//! The privileges that new objects start with, and ALTER DEFAULT PRIVILEGES.

use base::{Oid, Result, bail};
use catalog::{Acl, Catalog, CatalogAccess, DefaultGrants, NameSpace, Object, Privileges, Securable};
use storage::LockMode;
use syntax::ast::{self, ObjectKind, ObjectName, QualifiedName, RoleName};

use crate::Host;
use crate::access::privileges::{Change, add, privilege};
use crate::object::find;

fn defaults(catalog: &Catalog, role: Oid, schema: Option<Oid>, kind: Securable) -> Option<&DefaultGrants> {
    match catalog.named(NameSpace::DefaultGrants, &DefaultGrants::name_for(role, schema, kind))? {
        Object::DefaultGrants(defaults) => Some(defaults),
        _ => None,
    }
}

/// The access control list that a new object starts with.
pub fn initial_acl(host: &dyn CatalogAccess, owner: Oid, schema: Option<Oid>, kind: Securable) -> Acl {
    let (usual, catalog) = (kind.default_grants(owner), host.catalog());
    let mut grants = defaults(catalog, owner, None, kind).map_or(&usual, |global| &global.grants).clone();
    if schema.is_some()
        && let Some(local) = defaults(catalog, owner, schema, kind)
    {
        for &grant in &local.grants {
            add(&mut grants, grant);
        }
    }
    grants.sort_by_key(|grant| grant.grantee);
    Some(grants).filter(|grants| *grants != usual)
}

pub fn run(
    host: &mut dyn Host,
    roles: &[RoleName],
    schemas: &[&str],
    kind: ObjectKind,
    written: &ast::Grant,
) -> Result<()> {
    let (change, noun, mut privileges) = (Change::new(host, written)?, kind.noun(), Privileges::NONE);
    let kind = match kind {
        ObjectKind::Table => Securable::Table,
        ObjectKind::Sequence => Securable::Sequence,
        ObjectKind::Type => Securable::Type,
        ObjectKind::Schema if schemas.is_empty() => Securable::Schema,
        ObjectKind::Schema => {
            bail!(INVALID_GRANT_OPERATION, "cannot use IN SCHEMA clause when using GRANT/REVOKE ON SCHEMAS")
        }
        _ => Securable::Routine,
    };
    for &(name, columns) in written.privileges {
        if !columns.is_empty() {
            bail!(INVALID_GRANT_OPERATION, "default privileges cannot be set for columns");
        }
        privileges = privileges | privilege(name, kind.privileges(), noun)?.unwrap_or(kind.privileges());
    }
    let schema = |name: &&str| {
        find::open(host, &ObjectName::new(ObjectKind::Schema, QualifiedName::bare(name, 0)), LockMode::AccessShare)
            .map(|it| Some(it.oid()))
    };
    let schemas = if schemas.is_empty() { vec![None] } else { schemas.iter().map(schema).collect::<Result<_>>()? };
    for (&name, &schema) in (if roles.is_empty() { &[None] } else { roles })
        .iter()
        .flat_map(|role| schemas.iter().map(move |it| (role, it)))
    {
        let role = crate::role(host, name)?;
        if !host.catalog().has_privileges_of(host.role(), role) {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to change default privileges");
        }
        let (name, (catalog, txn)) = (DefaultGrants::name_for(role, schema, kind), host.catalog_txn());
        catalog.lock_name(txn, NameSpace::DefaultGrants, &name)?;
        let usual = if schema.is_some() { Vec::new() } else { kind.default_grants(role) };
        let old = defaults(catalog.current(), role, schema, kind).cloned();
        let mut grants = old.as_ref().map_or(&usual, |old| &old.grants).clone();
        change.apply(&mut grants, privileges, role, role)?;
        grants.sort_by_key(|grant| grant.grantee);
        match old.map(|old| old.oid) {
            old if grants != usual => catalog.put(
                txn,
                DefaultGrants { oid: old.unwrap_or_else(|| catalog.new_oid()), name, role, schema, kind, grants },
            )?,
            old => old.map_or(Ok(()), |oid| catalog.remove(txn, oid))?,
        }
    }
    Ok(())
}
