//! GRANT and REVOKE of roles.

use base::{Oid, Result, Severity, bail, error};
use catalog::{CatalogAccess, Membership, NameSpace, TransactionAccess, oids};
use storage::LockMode;
use syntax::ast::Grant;

use crate::Host;
use crate::access::role::open;

/// The options of a membership. Each is `None` if the statement leaves it out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Options {
    pub admin: Option<bool>,
    pub inherit: Option<bool>,
    pub set: Option<bool>,
}

impl Options {
    fn apply(self, membership: &mut Membership) {
        let Membership { admin, inherit, set, .. } = membership;
        (*admin, *inherit, *set) =
            (self.admin.unwrap_or(*admin), self.inherit.unwrap_or(*inherit), self.set.unwrap_or(*set));
    }
}

pub fn run(host: &mut dyn Host, written: &Grant) -> Result<()> {
    let (mut said, grantor) = (Options::default(), written.grantor.map(|name| crate::role(host, name)).transpose()?);
    for &(name, value) in written.options {
        *match name {
            "admin" => &mut said.admin,
            "inherit" => &mut said.inherit,
            "set" => &mut said.set,
            _ => bail!(SYNTAX_ERROR, "unrecognized role option \"{name}\""),
        } = Some(value);
    }
    for &(name, columns) in written.privileges {
        if !columns.is_empty() {
            bail!(INVALID_GRANT_OPERATION, "column names cannot be included in GRANT/REVOKE ROLE");
        }
        for &member in written.grantees {
            let (role, member) = (crate::role(host, Some(name))?, crate::role(host, member)?);
            if written.revokes {
                revoke(host, role, member, said, grantor, written.cascade)?
            } else {
                grant(host, role, member, said, grantor)?
            }
        }
    }
    Ok(())
}

fn name_of(host: &dyn CatalogAccess, role: Oid) -> String {
    host.catalog().role(role).map(|role| role.name.clone()).unwrap_or_default()
}

/// Chooses the grantor that a GRANT or a REVOKE is recorded under. It also takes a lock that all changes of membership share,
/// so that two of them cannot form a cycle together.
fn choose_grantor(host: &mut dyn TransactionAccess, role: Oid, named: Option<Oid>) -> Result<Oid> {
    let (catalog, txn) = host.catalog_txn();
    catalog.lock_name(txn, NameSpace::Roles, "")?;
    let (catalog, own) = (host.catalog(), host.role());
    let is_out_of_reach = catalog.is_superuser(role) && !catalog.is_superuser(own);
    let usual = if is_out_of_reach { None } else { catalog.administrator(own, role) };
    let may_stand_in =
        |&other: &Oid| catalog.has_privileges_of(own, other) && catalog.administrator(other, role) == Some(other);
    let denial =
        || error!(INSUFFICIENT_PRIVILEGE, "permission denied to grant or revoke role \"{}\"", name_of(host, role));
    usual.and(if named.is_some() { named.filter(may_stand_in) } else { usual }).ok_or_else(denial)
}

/// Whether `holder` would lose the right to grant `role` if `source` did. A loop of grants would outlive any REVOKE.
fn admin_depends_on(catalog: &catalog::Catalog, role: Oid, holder: Oid, source: Oid) -> bool {
    let (mut reached, mut next) = (vec![holder], 0);
    while let Some(&each) = reached.get(next) {
        next += 1;
        let grants =
            catalog.role(each).into_iter().flat_map(|it| &it.memberships).filter(|it| it.role == role && it.admin);
        let grantors = Vec::from_iter(grants.map(|it| it.grantor));
        if each != source && grantors.is_empty() {
            return false;
        }
        reached.extend(Vec::from_iter(grantors.into_iter().filter(|it| each != source && !reached.contains(it))));
    }
    !catalog.is_superuser(source)
}

pub fn grant(host: &mut dyn Host, role: Oid, member: Oid, said: Options, grantor: Option<Oid>) -> Result<()> {
    let grantor = choose_grantor(host, role, grantor)?;
    let mut member = open(host, member, LockMode::ShareUpdateExclusive)?;
    if [role, member.oid].contains(&oids::DATABASE_OWNER) {
        bail!(FEATURE_NOT_SUPPORTED, "role \"pg_database_owner\" cannot have explicit members, or be a member");
    } else if host.catalog().roles_of(role, |_| true).contains(&member.oid) {
        bail!(INVALID_GRANT_OPERATION, "role \"{}\" is a member of role \"{}\"", name_of(host, role), member.name);
    }
    if said.admin == Some(true) && admin_depends_on(host.catalog(), role, grantor, member.oid) {
        bail!(INVALID_GRANT_OPERATION, "ADMIN option cannot be granted back to your own grantor");
    }
    let known = member.memberships.iter().position(|it| (it.role, it.grantor) == (role, grantor));
    if known.is_none() {
        member.memberships.push(Membership {
            oid: crate::new_oid(host),
            role,
            grantor,
            admin: false,
            inherit: member.inherits,
            set: true,
        });
    } else if said == Options::default() {
        let notice = error!(
            SUCCESSFUL_COMPLETION,
            "role \"{}\" has already been granted membership in role \"{}\"",
            member.name,
            name_of(host, role)
        );
        crate::send_notice(host, notice);
    }
    let position = known.unwrap_or(member.memberships.len() - 1);
    said.apply(&mut member.memberships[position]);
    crate::put(host, member)
}

/// If the statement names an option, only that option is revoked and the membership stays.
pub fn revoke(
    host: &mut dyn Host,
    role: Oid,
    member: Oid,
    said: Options,
    grantor: Option<Oid>,
    cascade: bool,
) -> Result<()> {
    let grantor = choose_grantor(host, role, grantor)?;
    if !withdraw(host, role, member, said, grantor, cascade)? {
        let warning = error!(
            WARNING,
            "role \"{}\" has not been granted membership in role \"{}\"",
            name_of(host, member),
            name_of(host, role)
        );
        host.notice(warning.severity(Severity::Warning));
    }
    Ok(())
}

/// Removes a membership, and with it those that the member has granted to others. False if there is no such membership.
pub fn withdraw(
    host: &mut dyn Host,
    role: Oid,
    member: Oid,
    said: Options,
    grantor: Oid,
    cascade: bool,
) -> Result<bool> {
    base::stack::check()?;
    let mut changed = open(host, member, LockMode::ShareUpdateExclusive)?;
    let Some(position) = changed.memberships.iter().position(|it| (it.role, it.grantor) == (role, grantor)) else {
        return Ok(false);
    };
    if said == Options::default() {
        _ = changed.memberships.remove(position)
    } else {
        said.apply(&mut changed.memberships[position])
    }
    let may_grant = member == oids::BOOTSTRAP_ROLE || changed.memberships.iter().any(|it| it.role == role && it.admin);
    crate::put(host, changed)?;
    let depends = |other: &&std::sync::Arc<catalog::Role>| {
        !may_grant && other.memberships.iter().any(|it| (it.role, it.grantor) == (role, member))
    };
    for other in Vec::from_iter(host.catalog().roles().filter(depends).map(|other| other.oid)) {
        if !cascade {
            return Err(super::privileges::dependents_exist());
        }
        withdraw(host, role, other, Options::default(), member, true)?;
    }
    Ok(true)
}
