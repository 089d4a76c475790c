//! GRANT and REVOKE of privileges.

use std::sync::Arc;

use base::{Error, Oid, Result, Severity, SqlState, bail, error};
use catalog::{Acl, Catalog, CatalogAccess, Grant, NameSpace, Object, PUBLIC, Privileges, Securable};
use storage::LockMode;
use syntax::ast::{self, Grantable, ObjectKind, ObjectName, RoleName};

use crate::Host;
use crate::object::find;
use crate::routine::builtin;

/// This lock keeps out other changes to the object, and lets its readers and writers go on.
pub const LOCK: LockMode = LockMode::ShareUpdateExclusive;

pub fn dependents_exist() -> Error {
    error!(DEPENDENT_OBJECTS_STILL_EXIST, "dependent privileges exist").hint("Use CASCADE to revoke them too.")
}

/// What one statement does to a list of grants.
pub struct Change {
    pub grantees: Vec<Oid>,
    pub revokes: bool,
    /// WITH GRANT OPTION, or GRANT OPTION FOR.
    pub is_about_option: bool,
    pub cascade: bool,
}

impl Change {
    pub fn new(host: &dyn CatalogAccess, written: &ast::Grant) -> Result<Change> {
        let grantee = |&name: &RoleName| if name == Some("public") { Ok(PUBLIC) } else { crate::role(host, name) };
        let (grantees, revokes) = (written.grantees.iter().map(grantee).collect::<Result<Vec<_>>>()?, written.revokes);
        let is_about_option = !written.options.is_empty();
        if is_about_option && written.options != [("grant", !revokes)] {
            bail!(SYNTAX_ERROR, "privileges have only the GRANT OPTION");
        } else if is_about_option && !revokes && grantees.contains(&PUBLIC) {
            bail!(INVALID_GRANT_OPERATION, "grant options can only be granted to roles");
        } else if written.grantor.map_or(Ok(host.role()), |name| crate::role(host, name))? != host.role() {
            bail!(FEATURE_NOT_SUPPORTED, "grantor must be current user");
        }
        Ok(Change { grantees, revokes, is_about_option, cascade: written.cascade })
    }

    pub fn apply(&self, grants: &mut Vec<Grant>, privileges: Privileges, grantor: Oid, owner: Oid) -> Result<()> {
        for &grantee in &self.grantees {
            let options = if self.is_about_option { privileges } else { Privileges::NONE };
            if !self.revokes {
                add(grants, Grant { grantee, grantor, privileges, options });
            } else if let Some(grant) = grants.iter_mut().find(|it| (it.grantee, it.grantor) == (grantee, grantor)) {
                (grant.privileges, grant.options) =
                    (grant.privileges - (privileges - options), grant.options - privileges);
            }
        }
        // Every grant must lead back to the owner through grant options.
        let mut founded: Vec<Grant> = Vec::new();
        for _ in 0..=grants.len() {
            let held = |role| {
                founded.iter().filter(|it| it.grantee == role).fold(Privileges::NONE, |held, it| held | it.options)
            };
            let limited = |it: &Grant| {
                if it.grantor == owner {
                    *it
                } else {
                    Grant {
                        privileges: it.privileges & held(it.grantor),
                        options: it.options & held(it.grantor),
                        ..*it
                    }
                }
            };
            let next: Vec<_> = grants.iter().map(limited).collect();
            if std::mem::replace(&mut founded, next) == founded {
                break;
            }
        }
        if self.revokes && founded != *grants {
            *grants = if self.cascade { founded } else { return Err(dependents_exist()) };
        }
        grants.retain(|grant| !grant.privileges.is_empty());
        Ok(())
    }
}

pub fn add(grants: &mut Vec<Grant>, new: Grant) {
    match grants.iter_mut().find(|it| (it.grantee, it.grantor) == (new.grantee, new.grantor)) {
        Some(old) => (old.privileges, old.options) = (old.privileges | new.privileges, old.options | new.options),
        None => grants.push(new),
    }
}

/// Looks a privilege up by its name. `None` stands for ALL.
pub fn privilege(name: &str, allowed: Privileges, noun: &str) -> Result<Option<Privileges>> {
    match Privileges::named(name) {
        _ if name == "all" => Ok(None),
        Some(privilege) if allowed.overlaps(privilege) => Ok(Some(privilege)),
        None if !matches!(name, "alter system" | "set") => {
            bail!(SYNTAX_ERROR, "unrecognized privilege type \"{name}\"")
        }
        _ => bail!(INVALID_GRANT_OPERATION, "invalid privilege type {} for {noun}", name.to_uppercase()),
    }
}

/// The privileges on catalogs are fixed. Scripts that set up monitoring grant SELECT on some that everyone may read already.
fn require_no_change(host: &dyn Host, written: &ast::Grant, catalog: &Object) -> Result<()> {
    let is_open = host.catalog().require(catalog::PUBLIC, catalog, Privileges::SELECT).is_ok();
    let grants_select = !written.revokes && written.options.is_empty() && matches!(written.privileges, [("select", _)]);
    if !(is_open && grants_select) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot change the privileges on system catalog \"{}\"", catalog.name());
    }
    Ok(())
}

pub fn run(host: &mut dyn Host, written: &ast::Grant, subject: Grantable) -> Result<()> {
    let (objects, change) = (find_objects(host, subject)?, Change::new(host, written)?);
    for oid in objects {
        let Some(mut object) = find::open_oid(host, oid, LOCK)? else { continue };
        if let Object::Table(table) = &object
            && table.oid < catalog::oids::FIRST_USER
        {
            require_no_change(host, written, &object)?;
            continue;
        }
        find::refuse_builtin(&object)?;
        // ON TABLE may list sequences among the tables.
        let is_stray = object.securable() == Some(Securable::Sequence)
            && matches!(subject, Grantable::Objects([ObjectName { kind: ObjectKind::Table, .. }, ..]));
        let (unfit, fit): (Vec<_>, _) = written.privileges.iter().partition(|it| is_stray && is_for_tables_only(it.0));
        if !unfit.is_empty() {
            let message = format!("sequence \"{}\" only supports USAGE, SELECT, and UPDATE privileges", object.name());
            host.notice(Error::new(SqlState::INVALID_GRANT_OPERATION, message).severity(Severity::Warning));
        }
        for &(name, columns) in fit {
            change_object(host, &mut object, &change, name, columns)?;
        }
        crate::put(host, object)?;
    }
    Ok(())
}

fn is_for_tables_only(privilege: &str) -> bool {
    let has = |kind: Securable| Privileges::named(privilege).is_some_and(|it| kind.privileges().overlaps(it));
    has(Securable::Table) && !has(Securable::Sequence)
}

fn find_objects(host: &mut dyn Host, subject: Grantable) -> Result<Vec<Oid>> {
    let mut found = Vec::new();
    match subject {
        Grantable::Objects(names) => {
            for name in names {
                found.push(match name.kind {
                    ObjectKind::Table => binder::open_table(host, &name.name, LOCK)?.oid,
                    ObjectKind::Function => {
                        find::open(host, &ObjectName { kind: ObjectKind::Routine, ..*name }, LOCK)?.oid()
                    }
                    _ => find::open(host, name, LOCK)?.oid(),
                });
            }
        }
        Grantable::AllInSchemas(kind, schemas) => {
            for &schema in schemas {
                let schema = binder::existing_schema(host, schema)?;
                let fits = |object: &&Object| match (kind, object) {
                    (ObjectKind::Table, _) => object.securable() == Some(Securable::Table),
                    (ObjectKind::Sequence, _) => object.securable() == Some(Securable::Sequence),
                    (_, Object::Routine(routine)) => {
                        kind == ObjectKind::Routine || routine.is_procedure == (kind == ObjectKind::Procedure)
                    }
                    _ => false,
                };
                let space = if kind.is_routine() { NameSpace::Routines(schema) } else { NameSpace::Relations(schema) };
                found.extend(host.catalog().objects_in(space).filter(fits).map(Object::oid));
                if matches!(kind, ObjectKind::Function | ObjectKind::Routine) {
                    let builtins = builtin::in_schema(host.catalog(), schema, listing::routines());
                    for oid in Vec::from_iter(builtins.map(|it| it.routine.oid)) {
                        builtin::store_copy(host, oid)?;
                        found.push(oid);
                    }
                }
            }
        }
    }
    Ok(found)
}

/// Grants or revokes one privilege on one object. To revoke it on a table is to revoke it on the columns too.
fn change_object(
    host: &mut dyn CatalogAccess,
    object: &mut Object,
    change: &Change,
    name: &str,
    columns: &[ast::Ident],
) -> Result<()> {
    let (Some(owner), Some(kind)) = (object.owner(), object.securable()) else {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" has no privileges", object.name());
    };
    let (whole, before) =
        (object.acl().cloned().flatten().unwrap_or_else(|| kind.default_grants(owner)), object.clone());
    let own_kind = if columns.is_empty() { kind } else { Securable::Column };
    let noun = match own_kind {
        Securable::Table => "relation",
        Securable::Column => "column",
        _ => object.noun(),
    };
    let named = privilege(name, own_kind.privileges(), noun)?;
    let wanted = named.unwrap_or(own_kind.privileges());
    let mut apply = |acl: &mut Acl, kind: Securable, is_asked: bool| -> Result<()> {
        let mut grants = acl.clone().unwrap_or_else(|| kind.default_grants(owner));
        let (grantor, allowed) =
            choose_grantor(host.catalog(), host.role(), owner, &[&whole[..], &grants].concat(), wanted);
        if is_asked && allowed.is_empty() && host.catalog().privileges(host.role(), &before).0.is_empty() {
            return Err(before.permission_denied());
        } else if is_asked && (allowed.is_empty() || (allowed != wanted && named.is_some())) {
            let (code, verb) = if change.revokes {
                (SqlState::WARNING_PRIVILEGE_NOT_REVOKED, "could be revoked")
            } else {
                (SqlState::WARNING_PRIVILEGE_NOT_GRANTED, "were granted")
            };
            host.notice(
                Error::new(code, format!("no privileges {verb} for \"{}\"", before.name())).severity(Severity::Warning),
            );
        }
        change.apply(
            &mut grants,
            allowed & kind.privileges(),
            grantor,
            if kind == Securable::Column { grantor } else { owner },
        )?;
        *acl = Some(grants).filter(|grants| kind != Securable::Column || !grants.is_empty());
        Ok(())
    };
    if columns.is_empty()
        && let Some(acl) = object.acl_mut()
    {
        apply(acl, kind, true)?;
    }
    match object {
        Object::Table(table) if kind == Securable::Table => {
            let (listed, table) = (
                columns.iter().map(|it| find::column(table, it.name)).collect::<Result<Vec<_>>>()?,
                Arc::make_mut(table),
            );
            let implied = |column: &catalog::Column| listed.is_empty() && change.revokes && column.acl.is_some();
            let mut affected = table
                .columns
                .iter_mut()
                .enumerate()
                .filter(|(position, column)| listed.contains(position) || implied(column));
            affected.try_for_each(|(_, column)| apply(&mut column.acl, Securable::Column, !listed.is_empty()))
        }
        _ if columns.is_empty() => Ok(()),
        _ => bail!(INVALID_GRANT_OPERATION, "column privileges are only valid for relations"),
    }
}

/// The role in whose name `role` can pass on the most of `wanted`, and which of them that is.
fn choose_grantor(catalog: &Catalog, role: Oid, owner: Oid, grants: &[Grant], wanted: Privileges) -> (Oid, Privileges) {
    if catalog.has_privileges_of(role, owner) {
        return (owner, wanted);
    }
    let options = |role| {
        grants.iter().filter(|grant| grant.grantee == role).fold(Privileges::NONE, |held, grant| held | grant.options)
    };
    let choices = catalog.roles_of(role, |it| it.inherit).into_iter().rev().map(|role| (role, options(role) & wanted));
    choices.max_by_key(|(_, allowed)| allowed.0.count_ones()).unwrap_or((role, Privileges::NONE))
}
