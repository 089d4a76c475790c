//! Roles and privileges.

use base::Oid;
use catalog::{Catalog, Grant, Object, PUBLIC, Schema, Securable, oids};
use types::{Array, Type};

use crate::declare::{Key, NO_OID, array, letter, settings, virtual_table};

/// Grants as an array of `aclitem`s, such as `app=r*w/owner`.
pub fn acl_array(catalog: &Catalog, grants: &[Grant]) -> Array {
    let name = |role: Oid| match catalog.role(role).map(|role| &role.name) {
        Some(name) if name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') => name.clone(),
        Some(name) => format!("\"{}\"", name.replace('"', "\"\"")),
        None if role == PUBLIC => String::new(),
        None => role.to_string(),
    };
    let item = |grant: &Grant| {
        let letters = grant
            .privileges
            .each()
            .flat_map(|(each, _, letter)| [letter].into_iter().chain(grant.options.overlaps(each).then_some('*')));
        format!("{}={}/{}", name(grant.grantee), String::from_iter(letters), name(grant.grantor))
    };
    array(Type::ACLITEM, grants.iter().map(item))
}

pub(crate) fn acl(catalog: &Catalog, acl: &catalog::Acl) -> Option<Array> {
    acl.as_ref().map(|grants| acl_array(catalog, grants))
}

virtual_table! {
    PG_AUTHID = table "pg_authid" 1260, keys [oid, rolname], about 50 rows;
    |catalog, key| for role in match key {
        Key::All => catalog.roles().collect(),
        Key::Oid(_, oid) => Vec::from_iter(catalog.role(oid)),
        Key::Name(name) => Vec::from_iter(catalog.role_named(name)),
    } => {
        oid: OID = role.oid,
        rolname: NAME = &*role.name,
        rolsuper: BOOL = role.superuser,
        rolinherit: BOOL = role.inherits,
        rolcreaterole: BOOL = role.creates_roles,
        rolcreatedb: BOOL = role.creates_databases,
        rolcanlogin: BOOL = role.can_login,
        rolreplication: BOOL = role.replicates,
        rolbypassrls: BOOL = role.bypasses_row_security,
        rolconnlimit: INT4 = role.connection_limit,
        rolpassword: TEXT = role.password.as_deref(),
        rolvaliduntil: TIMESTAMPTZ = role.valid_until,
    }
}

virtual_table! {
    PG_AUTH_MEMBERS = table "pg_auth_members" 1261, keys [], about 50 rows;
    |catalog, _| for (member, it) in catalog.roles().flat_map(|role| role.memberships.iter().map(|it| (role.oid, it))) => {
        oid: OID = it.oid,
        roleid: OID = it.role,
        member: OID = member,
        grantor: OID = it.grantor,
        admin_option: BOOL = it.admin,
        inherit_option: BOOL = it.inherit,
        set_option: BOOL = it.set,
    }
}

/// Each list of settings with its database and its role, of which one may be zero.
fn stored_settings(catalog: &Catalog) -> impl Iterator<Item = (Oid, Oid, &Vec<(String, String)>)> {
    let of_databases = catalog.databases().map(|database| (database.oid, NO_OID, &database.settings));
    let of_roles =
        catalog.roles().flat_map(|role| role.settings.iter().map(|(database, list)| (*database, role.oid, list)));
    of_databases
        .chain(of_roles)
        .filter(|&(database, _, list)| !list.is_empty() && (database == NO_OID || catalog.database(database).is_some()))
}

virtual_table! {
    PG_DB_ROLE_SETTING = table "pg_db_role_setting" 2964, keys [], about 10 rows;
    |catalog, _| for (database, role, list) in stored_settings(catalog) => {
        setdatabase: OID = database,
        setrole: OID = role,
        setconfig: TEXT_ARRAY = settings(list),
    }
}

virtual_table! {
    PG_DEFAULT_ACL = table "pg_default_acl" 826, keys [], about 10 rows;
    |catalog, _| for defaults in catalog.objects_in(catalog::NameSpace::DefaultGrants).filter_map(|object| {
        if let Object::DefaultGrants(defaults) = object { Some(defaults) } else { None }
    }) => {
        oid: OID = defaults.oid,
        defaclrole: OID = defaults.role,
        defaclnamespace: OID = defaults.schema.unwrap_or(NO_OID),
        defaclobjtype: CHAR = letter(match defaults.kind {
            Securable::Sequence => b'S',
            Securable::Routine => b'f',
            Securable::Type => b'T',
            Securable::Schema => b'n',
            _ => b'r',
        }),
        defaclacl: ACLITEM_ARRAY = acl_array(catalog, &defaults.grants),
    }
}

virtual_table! {
    // pg_dump leaves out the privileges of built-in objects only where it finds them here.
    PG_INIT_PRIVS = table "pg_init_privs" 3394, keys [], about 200 rows;
    |catalog, _| for (oid, class, grants) in initial_grants(catalog) => {
        objoid: OID = oid,
        classoid: OID = class,
        objsubid: INT4 = 0_i64,
        privtype: CHAR = letter(b'i'),
        initprivs: ACLITEM_ARRAY = acl_array(catalog, &grants),
    }
}

/// Only routines and the schema `public` can come to have other privileges than they began with.
fn initial_grants(catalog: &Catalog) -> impl Iterator<Item = (Oid, Oid, Vec<Grant>)> {
    let schemas = catalog.schemas().filter_map(|schema| catalog.object(schema.oid));
    let tables = Key::All.relations(catalog).into_iter().filter(|object| matches!(object, Object::Table(_)));
    let builtin = schemas.chain(tables).filter(|object| object.oid() < oids::FIRST_USER);
    let restricted = listing::routines().iter().map(|it| &it.routine).filter(|it| it.acl.is_some());
    let routines = restricted.filter(|it| listing::schema_of(catalog, it).is_some());
    let routines = routines.filter_map(|it| Some((it.oid, crate::routines::PG_PROC.oid, it.acl.clone()?)));
    let others = builtin.filter_map(|object| {
        let acl = match object.oid() {
            oids::PUBLIC_SCHEMA => Schema::open_to_all(oids::PUBLIC_SCHEMA, "", oids::DATABASE_OWNER).acl,
            _ => object.acl()?.clone(),
        };
        Some((object.oid(), crate::class_of(object), acl?))
    });
    others.chain(routines)
}
