//! Giving objects away, and clearing out what a role has before it is dropped.

use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{Address, CatalogAccess, Grant, Object, Privileges, TransactionAccess, oids};
use storage::LockMode;
use syntax::ast::RoleName;

use crate::Host;
use crate::access::privileges::Change;
use crate::access::{membership, privileges};

/// Every list of grants that an object has.
fn grants_of(object: &mut Object) -> Vec<&mut Vec<Grant>> {
    match object {
        Object::Table(table) => {
            let catalog::Table { acl, columns, .. } = Arc::make_mut(table);
            columns.iter_mut().map(|column| &mut column.acl).chain([acl]).flatten().collect()
        }
        Object::DefaultGrants(defaults) => vec![&mut Arc::make_mut(defaults).grants],
        other => other.acl_mut().into_iter().flatten().collect(),
    }
}

/// The new owner takes the old one's place in the grants, and gets a table's sequences too.
pub fn transfer(host: &mut dyn TransactionAccess, mut object: Object, new: Oid) -> Result<()> {
    let Some(old) = object.owner_mut().map(|owner| std::mem::replace(owner, new)) else { return Ok(()) };
    let successor = |role| if role == old { new } else { role };
    for grants in grants_of(&mut object) {
        for it in std::mem::take(grants) {
            privileges::add(grants, Grant { grantee: successor(it.grantee), grantor: successor(it.grantor), ..it });
        }
    }
    for oid in Vec::from_iter(host.catalog().sequences_of(object.oid()).map(|(_, sequence)| sequence.oid)) {
        crate::object::find::open_oid(host, oid, LockMode::AccessExclusive)?
            .map_or(Ok(()), |it| transfer(host, it, new))?;
    }
    crate::put(host, object)
}

fn own_roles(host: &dyn CatalogAccess, names: &[RoleName]) -> Result<Vec<Oid>> {
    let find = |&name: &RoleName| match crate::role(host, name)? {
        role if !host.catalog().has_privileges_of(host.role(), role) => {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to dispose of another role's objects")
        }
        role if role < oids::FIRST_USER => {
            bail!(DEPENDENT_OBJECTS_STILL_EXIST, "the objects of this role are required by the database system")
        }
        role => Ok(role),
    };
    names.iter().map(find).collect()
}

/// Calls `visit` with each object that `is_wanted`, once it is locked.
fn visit_objects(
    host: &mut dyn Host,
    mode: LockMode,
    is_wanted: impl Fn(&Object) -> bool,
    mut visit: impl FnMut(&mut dyn Host, Object) -> Result<()>,
) -> Result<()> {
    for oid in Vec::from_iter(host.catalog().objects().filter(|it| is_wanted(it)).map(Object::oid)) {
        let (catalog, txn) = host.catalog_txn();
        catalog
            .find_and_lock(txn, mode, |it| it.object(oid).filter(|it| is_wanted(it)))?
            .map_or(Ok(()), |object| visit(host, object))?;
    }
    Ok(())
}

pub fn reassign(host: &mut dyn Host, names: &[RoleName], successor: RoleName) -> Result<()> {
    let (roles, successor) = (own_roles(host, names)?, crate::new_owner(host, successor)?);
    visit_objects(
        host,
        LockMode::AccessExclusive,
        |it| it.owner().is_some_and(|owner| roles.contains(&owner)),
        |host, object| transfer(host, object, successor),
    )
}

/// Takes the roles out of every policy. A policy that is left with no role is dropped.
fn leave_policies(host: &mut dyn Host, roles: &[Oid]) -> Result<()> {
    let names_them = |policy: &catalog::Policy| policy.roles.iter().any(|role| roles.contains(role));
    let has_such =
        |object: &Object| matches!(object, Object::Table(table) if table.security.policies.iter().any(names_them));
    visit_objects(host, LockMode::AccessExclusive, has_such, |host, object| {
        let mut table = crate::table_copy(host, object.oid());
        for policy in &mut table.security.policies {
            policy.roles.retain(|role| !roles.contains(role));
        }
        let unused = table.security.policies.iter().filter(|policy| policy.roles.is_empty());
        let unused = Vec::from_iter(unused.map(|policy| Address::policy(table.oid, policy.oid)));
        crate::put(host, table).and_then(|()| crate::object::drop::remove(host, &unused, false))
    })
}

pub fn drop(host: &mut dyn Host, names: &[RoleName], cascade: bool) -> Result<()> {
    let roles = own_roles(host, names)?;
    let is_theirs = |object: &&Object| match object {
        Object::DefaultGrants(defaults) => roles.contains(&defaults.role),
        _ => object.owner().is_some_and(|owner| roles.contains(&owner)),
    };
    let roots =
        Vec::from_iter(host.catalog().own_objects().filter(is_theirs).map(|object| Address::whole(object.oid())));
    crate::object::drop::remove(host, &roots, cascade)?;
    leave_policies(host, &roles)?;
    let revocation = Change { grantees: roles.clone(), revokes: true, is_about_option: false, cascade: true };
    visit_objects(
        host,
        privileges::LOCK,
        |it| !is_theirs(&it) && it.roles().iter().any(|role| roles.contains(role)),
        |host, mut object| {
            if let Object::Role(member) = &object {
                let mut granted = member.memberships.iter().filter(|it| roles.contains(&it.grantor));
                return granted.try_for_each(|it| {
                    membership::withdraw(host, it.role, member.oid, Default::default(), it.grantor, true).map(|_| ())
                });
            }
            let owner = if let Object::DefaultGrants(defaults) = &object {
                defaults.role
            } else {
                object.owner().unwrap_or_default()
            };
            for grants in grants_of(&mut object) {
                for grantor in Vec::from_iter(grants.iter().map(|grant| grant.grantor)) {
                    revocation.apply(grants, Privileges(u16::MAX), grantor, owner)?;
                }
            }
            match &object {
                Object::DefaultGrants(it)
                    if it.grants == if it.schema.is_some() { Vec::new() } else { it.kind.default_grants(owner) } =>
                {
                    crate::object::drop::remove(host, &[Address::whole(it.oid)], false)
                }
                _ => crate::put(host, object),
            }
        },
    )
}
