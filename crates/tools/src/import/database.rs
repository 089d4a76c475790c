//! What `pg_dump` leaves out: roles, and the database's owner, privileges and settings.

use base::Result;
use client::{Connection, literal};
use syntax::{Lexer, TokenKind, quote_identifier};

use crate::say;

/// Gives each role's name, the statement that makes it, and whether it needs a password.
const ROLES: &str = "SELECT rolname, concat_ws(' ', 'CREATE ROLE', quote_ident(rolname), CASE WHEN rolsuper THEN 'SUPERUSER' END,
    CASE WHEN NOT rolinherit THEN 'NOINHERIT' END, CASE WHEN rolcreaterole THEN 'CREATEROLE' END, CASE WHEN rolcreatedb THEN 'CREATEDB' END,
    CASE WHEN rolcanlogin THEN 'LOGIN' END, CASE WHEN rolreplication THEN 'REPLICATION' END, CASE WHEN rolbypassrls THEN 'BYPASSRLS' END,
    'CONNECTION LIMIT', rolconnlimit, 'VALID UNTIL ' || quote_literal(rolvaliduntil),
    CASE WHEN rolpassword LIKE 'SCRAM-%' THEN 'PASSWORD ' || quote_literal(rolpassword) END),
    rolcanlogin AND coalesce(rolpassword, '') NOT LIKE 'SCRAM-%' FROM $roles WHERE rolname !~ '^pg_' ORDER BY 1";
const MEMBERSHIPS: &str = "SELECT pg_get_userbyid(member), pg_get_userbyid(roleid),
    format('GRANT %I TO %I WITH ADMIN %s, INHERIT %s, SET %s', pg_get_userbyid(roleid), pg_get_userbyid(member),
    admin_option::text, coalesce(to_jsonb(m) ->> 'inherit_option', (SELECT rolinherit::text FROM pg_roles WHERE oid = member)),
    coalesce(to_jsonb(m) ->> 'set_option', 'true')) FROM pg_auth_members m";
const COMMENTS: &str = "SELECT rolname, format('COMMENT ON ROLE %I IS %L', rolname, note)
    FROM pg_roles, shobj_description(oid, 'pg_authid') note WHERE note IS NOT NULL";
const PARAMETER_GRANTS: &str = "SELECT format('GRANT %s ON PARAMETER %I TO %s', privilege_type, parname,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END)
    FROM pg_parameter_acl, aclexplode(paracl) WHERE grantee NOT IN (SELECT oid FROM pg_roles WHERE rolsuper)";
const ATTRIBUTES: &str =
    "SELECT rolname, (rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolreplication, rolbypassrls)
    FROM pg_roles WHERE rolname !~ '^pg_'";
const OWN: &str =
    "SELECT quote_ident(pg_get_userbyid(datdba)), datconnlimit, shobj_description(oid, 'pg_database'), datacl IS NULL
    FROM pg_database WHERE datname = current_database()";
const GRANTS: &str = "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END, privilege_type, is_grantable
    FROM pg_database, aclexplode(coalesce(datacl, acldefault('d', datdba))) WHERE datname = current_database()";
/// What is set for all roles or databases comes first, so that the rest overrides it.
const SETTINGS: &str =
    "SELECT CASE WHEN setrole <> 0 THEN pg_get_userbyid(setrole) END, setdatabase = 0, unnest(setconfig)
    FROM pg_db_role_setting WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    ORDER BY setdatabase";
/// The settings of the whole server that shape answers.
const SERVER_SETTINGS: &str = "SELECT name, reset_val FROM pg_catalog.pg_settings
    WHERE source OPERATOR(pg_catalog.=) ANY ('{configuration file,command line}')
    AND name OPERATOR(pg_catalog.=) ANY ('{TimeZone,DateStyle,IntervalStyle,bytea_output,extra_float_digits,search_path,
        default_text_search_config,default_transaction_isolation,transform_null_equals,array_nulls}')";

/// The statements to run on the target.
pub(super) struct Database {
    pub first: Vec<String>,
    /// Settings could get in the way of the import itself.
    pub last: Vec<String>,
}

/// Those of the source's server that the target's does not share. It must come before the sessions set any of their own.
pub(super) fn server_settings(source: &mut Connection, target: &mut Connection) -> Result<Vec<[String; 2]>> {
    let ours = target.table::<2>("SELECT name, setting FROM pg_catalog.pg_settings")?;
    let mut settings = source.table(SERVER_SETTINGS)?;
    settings.retain(|setting| !ours.contains(setting));
    Ok(settings)
}

impl Database {
    pub fn read(source: &mut Connection, target: &mut Connection, server_settings: &[[String; 2]]) -> Result<Database> {
        let known = target.table("SELECT rolname FROM pg_roles")?;
        let is_new = |name: &str| !name.starts_with("pg_") && known.iter().all(|[other]| other != name);
        let database = target.value("SELECT quote_ident(current_database())")?;
        let mut last = Vec::from_iter(
            server_settings.iter().map(|[name, value]| format!("ALTER DATABASE {database} {}", set(name, value))),
        );
        for [role, is_everywhere, setting] in source.table(SETTINGS)? {
            let (name, value) = setting.split_once('=').unwrap_or((&setting, ""));
            let subject = match &*role {
                "" => format!("DATABASE {database}"),
                _ if is_everywhere == "t" && is_new(&role) => format!("ROLE {}", quote_identifier(&role)),
                // What a role of the target's does in other databases stays as it is.
                _ => format!("ROLE {} IN DATABASE {database}", quote_identifier(&role)),
            };
            last.push(format!("ALTER {subject} {}", set(name, value)));
        }
        let mut first = roles(source, &is_new)?;
        first.extend(ownership(source, target, &database)?);
        Ok(Database { first, last })
    }
}

/// Those that the target has already, with other attributes, which it keeps. The importer's own does not count.
pub(super) fn unlike_roles(source: &mut Connection, target: &mut Connection) -> Result<Vec<String>> {
    let ours = target.table::<2>(&format!("{ATTRIBUTES} AND rolname <> current_user"))?;
    let is_unlike =
        |[name, attributes]: &[String; 2]| ours.iter().any(|[own, others]| own == name && others != attributes);
    Ok(source.table(ATTRIBUTES)?.into_iter().filter(is_unlike).map(|[name, _]| name).collect())
}

fn roles(source: &mut Connection, is_new: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    let sees_passwords = source.value("SELECT has_table_privilege('pg_authid', 'SELECT')")? == "t";
    let mut statements = Vec::new();
    for [name, sql, lacks_password] in
        source.table(&ROLES.replace("$roles", if sees_passwords { "pg_authid" } else { "pg_roles" }))?
    {
        if is_new(&name) {
            statements.push(sql);
            if lacks_password == "t" {
                say(&format!("note: the role {name} comes without a password"))?;
            }
        }
    }
    for [name, sql] in source.table(COMMENTS)? {
        if is_new(&name) {
            statements.push(sql);
        }
    }
    if source.value("SELECT to_regclass('pg_parameter_acl') IS NULL")? == "f" {
        statements.extend(source.table(PARAMETER_GRANTS)?.into_iter().map(|[sql]| sql));
    }
    for [member, role, sql] in source.table(MEMBERSHIPS)? {
        if is_new(&member) || is_new(&role) {
            statements.push(sql);
        }
    }
    Ok(statements)
}

fn ownership(source: &mut Connection, target: &mut Connection, database: &str) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    for [owner, limit, comment, has_default_privileges] in source.table(OWN)? {
        let [old_owner, old_limit, _, had_default_privileges] = target.table(OWN)?.pop().unwrap_or_default();
        if has_default_privileges != "t" || had_default_privileges != "t" {
            for [grantee, privilege, _] in target.table(GRANTS)? {
                statements.push(format!("REVOKE {privilege} ON DATABASE {database} FROM {grantee} CASCADE"));
            }
        }
        if owner != old_owner {
            statements.push(format!("ALTER DATABASE {database} OWNER TO {owner}"));
        }
        if has_default_privileges != "t" || had_default_privileges != "t" {
            for [grantee, privilege, is_grantable] in source.table(GRANTS)? {
                let option = if is_grantable == "t" { " WITH GRANT OPTION" } else { "" };
                statements.push(format!("GRANT {privilege} ON DATABASE {database} TO {grantee}{option}"));
            }
        }
        if limit != old_limit {
            statements.push(format!("ALTER DATABASE {database} CONNECTION LIMIT {limit}"));
        }
        if !comment.is_empty() {
            statements.push(format!("COMMENT ON DATABASE {database} IS {}", literal(&comment)));
        }
    }
    Ok(statements)
}

fn set(name: &str, value: &str) -> String {
    let quoted = Vec::from_iter(name.split('.').map(quote_identifier)).join(".");
    // Its value is a list of names, each of which SET quotes again.
    let items = if name == "search_path" { names_in(value) } else { vec![value.to_owned()] };
    format!("SET {quoted} = {}", Vec::from_iter(items.iter().map(|item| literal(item))).join(", "))
}

fn names_in(list: &str) -> Vec<String> {
    let (mut lexer, mut names) = (Lexer::new(list), vec![String::new()]);
    loop {
        let token = lexer.next_token();
        let (text, name) = (token.text(list), names.last_mut().expect("there is always one"));
        match token.kind {
            TokenKind::End => return names,
            TokenKind::QuotedName => *name += &text[1..text.len() - 1].replace("\"\"", "\""),
            _ if text == "," => names.push(String::new()),
            _ if text == "\"\"" => {}
            _ => *name += &text.to_ascii_lowercase(),
        }
    }
}
