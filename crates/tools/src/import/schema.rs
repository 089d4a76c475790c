//! Roles, and the schema as `pg_dump` gives it.

use std::process::{Command, Stdio};

use base::{Error, Result, Severity, bail, share_out};
use client::Connection;

use super::{Import, connect};
use crate::say;
use crate::script::{Splitter, Step};

/// Gives each role's name, and the statements that make it.
const ROLES: &str = "SELECT rolname, concat_ws(' ', 'CREATE ROLE', quote_ident(rolname), CASE WHEN rolsuper THEN 'SUPERUSER' END,
    CASE WHEN NOT rolinherit THEN 'NOINHERIT' END, CASE WHEN rolcreaterole THEN 'CREATEROLE' END, CASE WHEN rolcreatedb THEN 'CREATEDB' END,
    CASE WHEN rolcanlogin THEN 'LOGIN' END, CASE WHEN rolreplication THEN 'REPLICATION' END, CASE WHEN rolbypassrls THEN 'BYPASSRLS' END,
    'CONNECTION LIMIT', rolconnlimit, 'VALID UNTIL ' || quote_literal(rolvaliduntil),
    CASE WHEN rolpassword LIKE 'SCRAM-%' THEN 'PASSWORD ' || quote_literal(rolpassword) END),
    rolcanlogin AND coalesce(rolpassword, '') NOT LIKE 'SCRAM-%' FROM $roles WHERE rolname !~ '^pg_' ORDER BY 1";
const MEMBERSHIPS: &str = "SELECT pg_get_userbyid(member), format('GRANT %I TO %I WITH ADMIN %s, INHERIT %s, SET %s', pg_get_userbyid(roleid), pg_get_userbyid(member),
    admin_option::text, coalesce(to_jsonb(m) ->> 'inherit_option', (SELECT rolinherit::text FROM pg_roles WHERE oid = member)), coalesce(to_jsonb(m) ->> 'set_option', 'true')) FROM pg_auth_members m";
const OWN_SETTINGS: &str = "SELECT CASE setrole WHEN 0 THEN 'the database' ELSE 'the role ' || pg_get_userbyid(setrole) END, split_part(unnest(setconfig), '=', 1)
    FROM pg_db_role_setting WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))";
const COLLATION: &str =
    "SELECT coalesce(to_jsonb(d) ->> 'datlocale', datcollate) FROM pg_database d WHERE datname = current_database()";

pub(super) struct Schema {
    before_rows: Vec<String>,
    after_rows: Vec<String>,
}

impl Schema {
    pub fn read(import: &Import, source: &mut Connection, target: &mut Connection, snapshot: &str) -> Result<Schema> {
        let (before, after) = std::thread::scope(|scope| {
            let after = scope.spawn(|| dump(import, snapshot, "post-data"));
            (dump(import, snapshot, "pre-data"), after.join().expect("it does not panic"))
        });
        Ok(Schema { before_rows: [new_roles(source, target)?, before?].concat(), after_rows: after? })
    }

    /// Tries everything in a transaction that is rolled back. What fails is reported, counted and taken out.
    pub fn rehearse(&mut self, source: &mut Connection, target: &mut Connection) -> Result<usize> {
        let (theirs, ours) = (source.value(COLLATION)?, target.value(COLLATION)?);
        let is_by_code_point = |name: &str| name == "C" || name == "POSIX" || name.starts_with("C.");
        if theirs != ours && !(is_by_code_point(&theirs) && is_by_code_point(&ours)) {
            say(&format!("note: the source sorts text by {theirs}, and the target by {ours}"))?;
        }
        for [whose, name] in source.table(OWN_SETTINGS)? {
            say(&format!("note: {whose} has a setting of its own, {name}, which is not copied"))?;
        }
        let mut refused = 0;
        if source.value("SELECT to_regclass('pg_largeobject_metadata') IS NULL")? == "f"
            && !source.query("SELECT FROM pg_largeobject_metadata LIMIT 1")?.is_empty()
        {
            refused += 1;
            say("unsupported: large objects")?;
        }
        target.query("BEGIN")?;
        for statements in [&mut self.before_rows, &mut self.after_rows] {
            for sql in std::mem::take(statements) {
                target.query("SAVEPOINT statement")?;
                match target.query(&sql) {
                    Ok(_) => statements.push(sql),
                    Err(error) if error.severity == Severity::Error => {
                        refused += 1;
                        say(&format!("unsupported: {}: {}", beginning(&sql), error.message))?;
                        target.query("ROLLBACK TO statement")?;
                    }
                    Err(error) => return Err(error),
                }
                target.query("RELEASE statement")?;
            }
        }
        target.query("ROLLBACK").map(|_| refused)
    }

    pub fn create_tables(&self, target: &mut Connection) -> Result<()> {
        target.query("BEGIN")?;
        self.before_rows.iter().try_for_each(|sql| run(target, sql))?;
        target.query("COMMIT").map(drop)
    }

    /// Plain indexes depend on nothing of each other, so each run of them is built in parallel.
    pub fn finish(&self, import: &Import, target: &mut Connection) -> Result<()> {
        let is_index = |sql: &String| sql.starts_with("CREATE INDEX ") || sql.starts_with("CREATE UNIQUE INDEX ");
        for group in self.after_rows.chunk_by(|one, next| is_index(one) && is_index(next)) {
            match group {
                [sql] => run(target, sql)?,
                _ => share_out(import.jobs.min(group.len()), group.iter(), |indexes| {
                    let mut target = connect(&mut import.target.clone())?;
                    for sql in indexes {
                        run(&mut target, sql)?;
                    }
                    Ok(())
                })?,
            }
        }
        Ok(())
    }
}

fn beginning(sql: &str) -> String {
    syntax::without_passwords(sql).lines().next().unwrap_or_default().chars().take(120).collect()
}

fn run(target: &mut Connection, sql: &str) -> Result<()> {
    target.query(sql).map(drop).map_err(|error| error.context(beginning(sql)))
}

/// A role that the target has stays as it is.
fn new_roles(source: &mut Connection, target: &mut Connection) -> Result<Vec<String>> {
    let known = target.table("SELECT rolname FROM pg_roles")?;
    let is_new = |name: &String| !name.starts_with("pg_") && known.iter().all(|[other]| other != name);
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
    statements
        .extend(source.table(MEMBERSHIPS)?.into_iter().filter_map(|[member, sql]| is_new(&member).then_some(sql)));
    Ok(statements)
}

fn dump(import: &Import, snapshot: &str, section: &str) -> Result<Vec<String>> {
    let mut command = Command::new(import.pg_dump);
    command.args([
        "--no-password",
        "--no-tablespaces",
        "--no-blobs",
        "--encoding=UTF8",
        "--section",
        section,
        "--snapshot",
        snapshot,
    ]);
    let output = command.envs(import.source.environment()).stdin(Stdio::null()).output().map_err(|cause| {
        Error::io(format_args!("run \"{}\"", import.pg_dump.display()), &cause)
            .hint("Install PostgreSQL's client programs, or name the program with --pg-dump.")
    })?;
    if !output.status.success() {
        bail!(EXTERNAL_ROUTINE_EXCEPTION, "{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    let mut splitter = Splitter::default();
    splitter.push(
        &String::from_utf8(output.stdout)
            .map_err(|_| base::error!(CHARACTER_NOT_IN_REPERTOIRE, "the schema is not valid UTF-8"))?,
    );
    Ok(splitter.filter_map(|step| if let Step::Sql(sql) = step { Some(sql) } else { None }).collect())
}
