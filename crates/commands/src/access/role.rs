//! CREATE, ALTER and DROP ROLE.

use base::{Oid, Result, bail, error};
use catalog::{Address, CatalogAccess, Membership, NameSpace, Object, Role, TransactionAccess, oids};
use storage::LockMode;
use syntax::ast::{RoleName, RoleOption, SettingChange};
use types::Type;

use crate::Host;
use crate::access::membership::Options;
use crate::access::{membership, password};
use crate::object::{find, naming};

pub fn check_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") || matches!(name, "public" | "none") {
        bail!(RESERVED_NAME, "role name \"{name}\" is reserved");
    }
    Ok(())
}

/// Locks a role, and gives a copy for the caller to change and put back in the catalog.
pub(super) fn open(host: &mut dyn TransactionAccess, oid: Oid, mode: LockMode) -> Result<Role> {
    match find::open_oid(host, oid, mode)? {
        Some(Object::Role(role)) => Ok(Role::clone(&role)),
        _ => bail!(UNDEFINED_OBJECT, "role {oid} was concurrently dropped"),
    }
}

fn current(host: &dyn CatalogAccess) -> Role {
    host.catalog().role(host.role()).map_or_else(|| Role::new(host.role(), ""), |role| Role::clone(role))
}

/// Fails unless the current role may administer `role`. `verb` is for the message.
pub fn require_administers(host: &dyn CatalogAccess, role: &Role, verb: &str) -> Result<()> {
    let own = current(host);
    if !own.superuser
        && (role.superuser || !own.creates_roles || host.catalog().administrator(own.oid, role.oid).is_none())
    {
        return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied to {verb} role").detail(format!(
            "That takes the CREATEROLE attribute and the ADMIN option on role \"{}\", which must be no superuser.",
            role.name
        )));
    }
    Ok(())
}

pub fn create(host: &mut dyn Host, name: &str, options: &[RoleOption]) -> Result<()> {
    let (own, mut role) = (current(host), Role::new(crate::new_oid(host), name));
    if !own.superuser && !own.creates_roles {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create role");
    }
    set_attributes(host, &mut role, options, true)?;
    check_name(name)?;
    if !naming::claim_in(host, NameSpace::Roles, name)? {
        bail!(DUPLICATE_OBJECT, "role \"{name}\" already exists");
    }
    let oid = role.oid;
    crate::put(host, role)?;
    if !own.superuser {
        let (mut creator, grantor) = (open(host, own.oid, LockMode::ShareUpdateExclusive)?, oids::BOOTSTRAP_ROLE);
        creator.memberships.push(Membership {
            oid: crate::new_oid(host),
            role: oid,
            grantor,
            admin: true,
            inherit: false,
            set: false,
        });
        let wanted = host.setting("createrole_self_grant").unwrap_or_default().to_ascii_lowercase();
        if let (inherit, set) = (wanted.contains("inherit"), wanted.contains("set"))
            && (inherit || set)
        {
            let own_grant =
                Membership { oid: crate::new_oid(host), role: oid, grantor: own.oid, admin: false, inherit, set };
            creator.memberships.push(own_grant);
        }
        crate::put(host, creator)?;
    }
    set_members(host, oid, options)
}

pub fn alter(host: &mut dyn Host, name: RoleName, options: &[RoleOption]) -> Result<()> {
    name.map_or(Ok(()), |name| if name.starts_with("pg_") { check_name(name) } else { Ok(()) })?;
    let mut role = crate::role(host, name).and_then(|oid| open(host, oid, LockMode::ShareUpdateExclusive))?;
    let needs_no_more = |option: &RoleOption| match option {
        RoleOption::Password(_) => role.oid == host.role(),
        other => matches!(other, RoleOption::Members(_) | RoleOption::DropMembers(_)),
    };
    if !options.iter().all(needs_no_more) {
        require_administers(host, &role, "alter")?;
    }
    set_attributes(host, &mut role, options, false)?;
    if role.oid == oids::BOOTSTRAP_ROLE && !role.superuser {
        bail!(FEATURE_NOT_SUPPORTED, "the bootstrap superuser must have the SUPERUSER attribute");
    }
    let oid = role.oid;
    crate::put(host, role).and_then(|()| set_members(host, oid, options))
}

fn flag<'r>(role: &'r mut Role, name: &str) -> &'r mut bool {
    match name {
        "superuser" => &mut role.superuser,
        "createdb" => &mut role.creates_databases,
        "createrole" => &mut role.creates_roles,
        "inherit" => &mut role.inherits,
        "login" => &mut role.can_login,
        "replication" => &mut role.replicates,
        _ => &mut role.bypasses_row_security,
    }
}

fn set_attributes(host: &mut dyn CatalogAccess, role: &mut Role, options: &[RoleOption], is_new: bool) -> Result<()> {
    let mut own = current(host);
    for (position, option) in options.iter().enumerate() {
        let repeats = |earlier: &RoleOption| match (earlier, option) {
            (RoleOption::Flag(a, _), RoleOption::Flag(b, _)) => a == b,
            _ => std::mem::discriminant(earlier) == std::mem::discriminant(option),
        };
        match *option {
            _ if options[..position].iter().any(repeats) => bail!(SYNTAX_ERROR, "conflicting or redundant options"),
            // A role can give another only the attributes that it has itself.
            RoleOption::Flag(name, is_on)
                if !own.superuser
                    && !matches!(name, "inherit" | "login")
                    && (is_on || !is_new)
                    && !*flag(&mut own, name) =>
            {
                bail!(
                    INSUFFICIENT_PRIVILEGE,
                    "permission denied to set the {} attribute of a role",
                    name.to_uppercase()
                )
            }
            RoleOption::Flag(name, is_on) => *flag(role, name) = is_on,
            RoleOption::Password(text) => {
                let iterations = host.setting("scram_iterations").and_then(|count| count.parse().ok());
                let store = |text| password::stored(text, iterations.unwrap_or(password::ITERATIONS));
                role.password = text.filter(|text| !text.is_empty()).map(store).transpose()?;
                role.has_set_password = true;
            }
            RoleOption::ConnectionLimit(text) => {
                role.connection_limit = crate::cluster::database::connection_limit(host, text)?
            }
            RoleOption::ValidUntil(text) => role.valid_until = Some(Type::TIMESTAMPTZ.parse(text, host)?.as_int()),
            _ => {}
        }
    }
    Ok(())
}

fn set_members(host: &mut dyn Host, role: Oid, options: &[RoleOption]) -> Result<()> {
    use RoleOption::{Administrators, DropMembers, MemberOf, Members};
    for option in options {
        let (MemberOf(names) | Members(names) | Administrators(names) | DropMembers(names)) = option else { continue };
        for &name in *names {
            let (other, said) = (
                crate::role(host, name)?,
                Options { admin: matches!(option, Administrators(_)).then_some(true), ..Options::default() },
            );
            match option {
                MemberOf(_) => membership::grant(host, other, role, said, None)?,
                DropMembers(_) => membership::revoke(host, role, other, said, None, false)?,
                _ => membership::grant(host, role, other, said, None)?,
            }
        }
    }
    Ok(())
}

pub fn change_setting(
    host: &mut dyn Host,
    name: Option<RoleName>,
    database: Option<&str>,
    change: SettingChange,
) -> Result<()> {
    let name = match (name, database) {
        (Some(name), _) => name,
        (None, Some(database)) => return crate::cluster::database::alter(host, database, &[], Some(change)),
        (None, None) => return Err(base::Error::unsupported("a setting for all roles in all databases")),
    };
    let mut role = crate::role(host, name).and_then(|oid| open(host, oid, LockMode::ShareUpdateExclusive))?;
    if role.oid != host.role() {
        require_administers(host, &role, "alter")?;
    }
    let named = |name| {
        host.catalog().database_named(name).map(|it| it.oid).ok_or_else(|| crate::cluster::database::missing(name))
    };
    let database = database.map_or(Ok(Oid(0)), named)?;
    let mut settings = role.settings.extract_if(.., |own| own.0 == database).next().unwrap_or_default().1;
    crate::object::options::change_setting(host, &mut settings, change)?;
    if !settings.is_empty() {
        role.settings.push((database, settings));
    }
    role.settings.sort_by_key(|own| own.0);
    crate::put(host, role)
}

pub fn drop(host: &mut dyn Host, name: RoleName, if_exists: bool) -> Result<()> {
    if name.is_none_or(|name| name.is_empty() || name == "public") {
        bail!(INVALID_PARAMETER_VALUE, "cannot use special role specifier in DROP ROLE");
    }
    let found = crate::role(host, name);
    let Some(oid) = find::optional(host, found, if_exists)? else { return Ok(()) };
    let role = open(host, oid, LockMode::AccessExclusive)?;
    if [host.role(), host.session_role()].contains(&oid) {
        bail!(OBJECT_IN_USE, "current user cannot be dropped");
    }
    require_administers(host, &role, "drop")?;
    require_unneeded(host, &role)?;
    for member in Vec::from_iter(
        host.catalog().roles().filter(|it| it.memberships.iter().any(|it| it.role == oid)).map(|it| it.oid),
    ) {
        let mut member = open(host, member, LockMode::ShareUpdateExclusive)?;
        member.memberships.retain(|membership| membership.role != oid);
        crate::put(host, member)?;
    }
    crate::object::comment::set(host, Address::whole(oid), None)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.remove(txn, oid)
}

fn require_unneeded(host: &dyn Host, role: &Role) -> Result<()> {
    let (catalog, name) = (host.catalog(), &role.name);
    if role.oid < oids::FIRST_USER {
        bail!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop role {name} because it is required by the database system");
    }
    let needs_it = |object: &&Object| match object {
        Object::Role(other) => {
            other.oid != role.oid && other.memberships.iter().any(|it| it.grantor == role.oid && it.role != role.oid)
        }
        _ => object.roles().contains(&role.oid),
    };
    let tie = |object: &Object| if object.owner() == Some(role.oid) { "owner of" } else { "privileges for" };
    let mut lines = Vec::from_iter(
        catalog
            .objects()
            .filter(needs_it)
            .map(|it| format!("{} {}", tie(it), crate::describe(host, Address::whole(it.oid())))),
    );
    for database in catalog.databases().filter(|database| database.oid != catalog.current_database()) {
        let count = catalog.seen_from(database.oid).own_objects().filter(needs_it).count();
        lines.extend(
            (count > 0)
                .then(|| format!("{count} object{} in database {}", if count == 1 { "" } else { "s" }, database.name)),
        );
    }
    if lines.is_empty() {
        return Ok(());
    }
    lines.truncate(crate::object::drop::LISTED);
    Err(error!(DEPENDENT_OBJECTS_STILL_EXIST, "role \"{name}\" cannot be dropped because some objects depend on it")
        .detail(lines.join("\n")))
}
