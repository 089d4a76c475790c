//! The functions that ask what a role may do.

use std::sync::{Arc, LazyLock};

use base::{Oid, Result, bail, error};
use catalog::CatalogAccess;
use catalog::{Catalog, NameSpace, Object, PUBLIC, Privileges, Securable};
use functions::{Body, Call, Function, Hosted, HostedBody, Volatility, builtins};
use types::{AclItem, Array, ObjectKind, Type, Value};

use crate::oid;

pub static BUILTINS: &[Hosted<dyn CatalogAccess>] = builtins! {
    for dyn CatalogAccess;
    stable "session_user" [call] () -> NAME { call.env.catalog().role(call.env.session_role()).map(|role| &*role.name) }
    stable "row_security_active" [call] (table: OID) -> BOOL { call.env.has_row_security(oid(table)) }
    stable "row_security_active" [call] (name: TEXT) -> BOOL {
        call.env.has_row_security(call.env.object_oid(ObjectKind::Relation, name)?)
    }
    immutable "acldefault" [call] (kind: CHAR, owner: OID) -> ACLITEM_ARRAY {
        let (catalog, owner) = (call.env.catalog(), oid(owner));
        let of = |kind: Securable| introspection::acl_array(catalog, &kind.default_grants(owner));
        let owners_only = |names| Array::new(Type::ACLITEM.def(), Vec::from_iter(acl_item(catalog, owner, owner, names, false)));
        match kind as u8 {
            b'r' => of(Securable::Table),
            b'c' => of(Securable::Column),
            b's' => of(Securable::Sequence),
            b'f' => of(Securable::Routine),
            b'T' | b'l' => of(Securable::Type),
            b'n' => of(Securable::Schema),
            b'd' => of(Securable::Database),
            b't' => of(Securable::Tablespace),
            b'F' | b'S' => owners_only("USAGE"),
            b'L' => owners_only("SELECT, UPDATE"),
            b'p' => owners_only("SET, ALTER SYSTEM"),
            other => bail!(INVALID_PARAMETER_VALUE, "unrecognized object type abbreviation: {}", char::from(other)),
        }
    }
    immutable "makeaclitem" [call] (grantee: OID, grantor: OID, names: TEXT, is_grantable: BOOL) -> ACLITEM {
        acl_item(call.env.catalog(), oid(grantee), oid(grantor), names, is_grantable)?
    }
    stable "aclexplode" [call] (acl: ACLITEM_ARRAY)
        -> RECORD ["grantor": OID, "grantee": OID, "privilege_type": TEXT, "is_grantable": BOOL] rows {
        let (catalog, mut rows) = (call.env.catalog(), Vec::new());
        for item in AclItem::list(acl)? {
            let (grantor, grantee) = (acl_role(catalog, &item.grantor)?, acl_role(catalog, &item.grantee)?);
            for (name, is_grantable) in item.privileges() {
                rows.push(Ok(crate::record(call, [grantor.into(), grantee.into(), name.into(), is_grantable.into()]).into()));
            }
        }
        rows.into_iter()
    }
};

/// `names` is a list of privileges. A role that does not exist is shown by its number.
fn acl_item(catalog: &Catalog, grantee: Oid, grantor: Oid, names: &str, is_grantable: bool) -> Result<Value> {
    let name = |role: Oid| catalog.role(role).map_or_else(|| role.to_string(), |role| role.name.clone());
    let mut item = AclItem::new(if grantee == PUBLIC { String::new() } else { name(grantee) }, name(grantor));
    names.split(',').try_for_each(|name| item.grant(name.trim(), is_grantable))?;
    Ok(item.into())
}

/// The role that an `aclitem` names.
fn acl_role(catalog: &Catalog, name: &str) -> Result<Oid> {
    let found = if name.is_empty() { Some(PUBLIC) } else { catalog.role_named(name).map(|role| role.oid) };
    found.or(name.parse().ok().map(Oid)).ok_or_else(|| error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist"))
}

/// Each takes a role or none, an object, for some a column, and a list of privileges. All but the list are names or numbers.
pub static INQUIRIES: LazyLock<Vec<Hosted<dyn CatalogAccess>>> = LazyLock::new(|| {
    #[rustfmt::skip]
    const NAMES: [&str; 13] = [
        "has_table_privilege", "has_sequence_privilege", "has_any_column_privilege", "has_column_privilege",
        "has_function_privilege", "has_type_privilege", "has_schema_privilege", "has_database_privilege",
        "has_tablespace_privilege", "has_language_privilege", "has_server_privilege",
        "has_foreign_data_wrapper_privilege", "pg_has_role",
    ];
    let mut all = Vec::new();
    for name in NAMES {
        let columns: &[&[Type]] = if name == "has_column_privilege" { &[&[Type::TEXT], &[Type::INT2]] } else { &[&[]] };
        for role in [&[][..], &[Type::NAME], &[Type::OID]] {
            for (object, column) in [if name == "pg_has_role" { Type::NAME } else { Type::TEXT }, Type::OID]
                .into_iter()
                .flat_map(|it| columns.iter().map(move |column| (it, column)))
            {
                let args = [role, &[object], column, &[Type::TEXT]].concat().leak();
                let function = Function {
                    volatility: Volatility::Stable,
                    ..Function::plain(name, args, Type::BOOL, Body::SCALAR_UPCALL)
                };
                all.push(Hosted { function, body: HostedBody::Scalar(inquire) });
            }
        }
    }
    all
});

/// Parses a list of privileges into those that are asked for plainly, and those that are asked for WITH GRANT OPTION.
fn wanted(names: &str, allowed: Privileges) -> Result<(Privileges, Privileges)> {
    names.split(',').map(str::trim).try_fold(
        Default::default(),
        |(plain, options): (Privileges, Privileges), written| {
            let lower = written.to_ascii_lowercase();
            let name = lower.strip_suffix(" with grant option");
            match Privileges::named(name.unwrap_or(&lower)).filter(|it| it.overlaps(allowed)) {
                Some(privilege) => {
                    Ok(if name.is_some() { (plain, options | privilege) } else { (plain | privilege, options) })
                }
                None => bail!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{written}\""),
            }
        },
    )
}

fn find_role(catalog: &Catalog, role: &Value) -> Result<Oid> {
    match role {
        Value::Text(name) if **name == *"public" => Ok(PUBLIC),
        Value::Text(name) => catalog
            .role_named(name)
            .map(|role| role.oid)
            .ok_or_else(|| error!(UNDEFINED_OBJECT, "role \"{}\" does not exist", &**name)),
        number => Ok(oid(number.as_int())),
    }
}

fn has_role(catalog: &Catalog, member: Oid, role: Oid, names: &str) -> Result<bool> {
    names.split(',').try_fold(false, |holds, written| {
        Ok(holds
            | match &*written.trim().to_ascii_lowercase() {
                "usage" => catalog.has_privileges_of(member, role),
                "set" => catalog.may_set_role(member, role),
                "member" => catalog.is_superuser(member) || catalog.roles_of(member, |_| true).contains(&role),
                other if other.ends_with(" with admin option") || other.ends_with(" with grant option") => {
                    catalog.administrator(member, role).is_some()
                }
                _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{written}\""),
            })
    })
}

/// The body of every `has_..._privilege` function. It gives NULL if an OID or a column's number stands for nothing.
fn inquire(call: &mut Call<dyn CatalogAccess>, args: &[&Value]) -> Result<Value> {
    let (host, subject) =
        (&mut *call.env, call.function.name.trim_start_matches("has_").trim_end_matches("_privilege"));
    let (role, rest) = args.split_at(args.len() - if subject == "column" { 3 } else { 2 });
    let (catalog, object, names) = (host.catalog(), rest[0], rest[rest.len() - 1].as_str());
    let role = role.first().map_or(Ok(host.role()), |role| find_role(catalog, role))?;
    let kind = match subject {
        "pg_has_role" => return has_role(catalog, role, find_role(catalog, object)?, names).map(Value::from),
        "language" => {
            return wanted(names, Privileges::USAGE)
                .map(|(plain, _)| (!plain.is_empty() || catalog.is_superuser(role)).into());
        }
        // There are no objects of these kinds.
        "server" | "foreign_data_wrapper" => {
            if let Value::Text(name) = object {
                let noun = if subject == "server" { "server" } else { "foreign-data wrapper" };
                bail!(UNDEFINED_OBJECT, "{noun} \"{}\" does not exist", &**name);
            }
            return wanted(names, Privileges::USAGE).map(|_| catalog.is_superuser(role).then_some(true).into());
        }
        "table" => Securable::Table,
        "sequence" => Securable::Sequence,
        "function" => Securable::Routine,
        "type" => Securable::Type,
        "schema" => Securable::Schema,
        "database" => Securable::Database,
        "tablespace" => Securable::Tablespace,
        _ => Securable::Column,
    };
    let ((plain, options), oid) = (wanted(names, kind.privileges())?, find_object(host, kind, object)?);
    let suffices = |held: (Privileges, Privileges)| held.0.overlaps(plain) || held.1.overlaps(options);
    let builtin = (kind == Securable::Routine).then(|| listing::routine(oid)).flatten();
    let builtin = builtin.map(|it| Object::Routine(Arc::clone(&it.routine)));
    let found =
        if kind == Securable::Type { catalog.containing_object(oid) } else { catalog.object(oid).or(builtin.as_ref()) };
    let (found, whole) = match found {
        Some(found) if kind == Securable::Sequence && found.securable() != Some(kind) => {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", found.name())
        }
        Some(found) if !matches!(kind, Securable::Routine | Securable::Type) || found.securable() == Some(kind) => {
            (found, suffices(catalog.privileges(role, found)))
        }
        _ if matches!(kind, Securable::Routine | Securable::Type)
            && (found.is_some() || oid < catalog::oids::FIRST_USER) =>
        {
            return Ok(suffices(catalog.acl_privileges(role, catalog::oids::BOOTSTRAP_ROLE, kind, &None)).into());
        }
        _ => return Ok(Value::Null),
    };
    let (Object::Table(table), Securable::Column) = (found, kind) else { return Ok(whole.into()) };
    let holds = |column: &catalog::Column| {
        whole || (column.acl.is_some() && suffices(catalog.acl_privileges(role, table.owner, kind, &column.acl)))
    };
    Ok(match (subject, rest[1]) {
        ("any_column", _) => (whole || table.live_columns().any(|(_, column)| holds(column))).into(),
        (_, Value::Text(name)) if binder::is_system_column(name) => whole.into(),
        (_, Value::Text(name)) => holds(column_named(table, name)?).into(),
        (_, number) if number.as_int() < 0 => whole.into(),
        (_, number) => table
            .columns
            .get((number.as_int() as usize).wrapping_sub(1))
            .filter(|column| !column.dropped)
            .map(holds)
            .into(),
    })
}

fn column_named<'t>(table: &'t Arc<catalog::Table>, name: &str) -> Result<&'t catalog::Column> {
    let missing = || error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name);
    table.column_named(name).map(|(_, column)| column).ok_or_else(missing)
}

fn find_object(host: &dyn CatalogAccess, kind: Securable, object: &Value) -> Result<Oid> {
    let Value::Text(name) = object else { return Ok(oid(object.as_int())) };
    let (space, code) = match kind {
        Securable::Table | Securable::Column | Securable::Sequence => {
            return host.object_oid(ObjectKind::Relation, name);
        }
        Securable::Routine => return host.object_oid(ObjectKind::Signature, name),
        Securable::Type => return host.object_oid(ObjectKind::Type, name),
        Securable::Schema => (NameSpace::Schemas, base::SqlState::INVALID_SCHEMA_NAME),
        Securable::Database => (NameSpace::Databases, base::SqlState::INVALID_CATALOG_NAME),
        Securable::Tablespace => (NameSpace::Tablespaces, base::SqlState::UNDEFINED_OBJECT),
    };
    let missing =
        || base::Error::new(code, format!("{} \"{}\" does not exist", format!("{kind:?}").to_lowercase(), &**name));
    host.catalog().named(space, name).map(Object::oid).ok_or_else(missing)
}
