//! Copies a live PostgreSQL database from one snapshot: a rehearsal, the tables, their rows, a comparison, the indexes.

mod copy_format;
mod database;
mod differences;
mod locale;
mod rows;
mod schema;

use std::path::Path;

use base::{Error, Result, Severity, bail, error};
use client::{Address, Connection, literal};

use crate::say;
use database::Database;
use differences::{Locale, Suspect};
use rows::Table;
use schema::Schema;

/// The first statement must be one that no time-out can cut short. Older servers lack some of the others.
const NO_TIMEOUTS: [&str; 2] = [
    "SET statement_timeout = 0",
    "SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=)
        ANY ('{transaction_timeout,lock_timeout,idle_session_timeout,idle_in_transaction_session_timeout}')",
];
/// Both ends then write each value as the same text, and nothing is hidden.
const SETTINGS: &str = "SET search_path = ''; SET datestyle = ISO; SET intervalstyle = postgres; SET timezone = UTC;
    SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'; SET row_security = off;
    SET standard_conforming_strings = on";
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// Of `pg_class c` and `pg_namespace n`.
const IS_USERS: &str = "n.oid = relnamespace AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')";

pub struct Import<'a> {
    pub source: Address,
    pub target: Address,
    pub jobs: usize,
    pub pg_dump: &'a Path,
    /// Try the rows too, and stop after the report, having changed nothing.
    pub is_dry_run: bool,
    /// Go on without what is unsupported.
    pub skips_unsupported: bool,
    /// Go on with what would give other answers.
    pub accepts_differences: bool,
}

fn connect_plainly(address: &mut Address) -> Result<Connection> {
    let mut server = address.connect()?;
    for sql in NO_TIMEOUTS {
        server.query(sql)?;
    }
    Ok(server)
}

fn connect(address: &mut Address) -> Result<Connection> {
    let mut server = connect_plainly(address)?;
    server.query(SETTINGS).map(|_| server)
}

/// Runs `work` under a savepoint. An error of the server's is given back inside, and leaves the transaction usable.
fn attempt<T>(target: &mut Connection, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<Result<T>> {
    target.query("SAVEPOINT attempt")?;
    match work(target) {
        Ok(done) => target.query("RELEASE attempt").map(|_| Ok(done)),
        Err(error) if error.severity == Severity::Error => {
            target.query("ROLLBACK TO attempt; RELEASE attempt").map(|_| Err(error))
        }
        Err(error) => Err(error),
    }
}

/// What stands in the way of an import. Each is printed as it is found.
#[derive(Default)]
struct Problems {
    unsupported: usize,
    differences: usize,
    /// No option gets past these.
    failures: usize,
}

impl Problems {
    fn unsupported(&mut self, what: &str) -> Result<()> {
        self.unsupported += 1;
        say(&format!("unsupported: {what}"))
    }

    fn differs(&mut self, what: &str) -> Result<()> {
        self.differences += 1;
        say(&format!("warning: {what}"))
    }

    fn fails(&mut self, what: &str, error: &Error) -> Result<()> {
        self.failures += 1;
        say(&format!("would fail: {what}: {}", error.message))
    }
}

impl Import<'_> {
    pub fn run(mut self) -> Result<()> {
        let (mut source, mut target) = (connect_plainly(&mut self.source)?, connect_plainly(&mut self.target)?);
        let server_settings = database::server_settings(&mut source, &mut target)?;
        for server in [&mut source, &mut target] {
            server.query(client::SAFE_PATH)?;
        }
        let has_other_money = differences::has_other_money(&mut source, &mut target)?;
        for server in [&mut source, &mut target] {
            server.query(SETTINGS)?;
        }
        let tables = format!(
            "SELECT c.oid::regclass FROM pg_class c, pg_namespace n WHERE {IS_USERS} AND relkind IN ('r', 'p')"
        );
        if let Some([name]) = target.table(&format!("{tables} LIMIT 1"))?.pop() {
            bail!(DUPLICATE_TABLE, "the target must be an empty database, and it has the table {name}");
        }
        let mut objections = Problems::default();
        target.query("BEGIN")?;
        let adoption = locale::adopt(&mut source, &mut target, &mut objections)?;
        let locale = Locale::compare(&mut source, &mut target)?;
        target.query("ROLLBACK")?;

        source.query(BEGIN_READING)?;
        let snapshot = source.value("SELECT pg_export_snapshot()")?;
        let mut tables = rows::lock_tables(&mut source)?;
        let mut database = Database::read(&mut source, &mut target, &server_settings)?;
        database.first.splice(..0, adoption);
        let mut schema = Schema::read(&self, &snapshot, database)?;

        let findings = differences::find(&mut source, &locale, has_other_money, !self.is_dry_run)?;
        for difference in &findings.certain {
            objections.differs(difference)?;
        }
        for role in database::unlike_roles(&mut source, &mut target)? {
            objections
                .differs(&format!("the role {role} exists in the target, and would keep its other attributes"))?;
        }
        if source.value("SELECT to_regclass('pg_largeobject_metadata') IS NULL")? == "f"
            && !source.query("SELECT FROM pg_largeobject_metadata LIMIT 1")?.is_empty()
        {
            objections.unsupported("large objects")?;
        }
        self.rehearse(&mut source, &mut target, &mut schema, &mut tables, &mut objections)?;
        self.judge(&objections)?;
        if self.is_dry_run {
            let is_clean = objections.unsupported + objections.differences == 0;
            return say(&format!("The database can be imported{}.", if is_clean { "" } else { ", but for the above" }));
        }
        schema.create_tables(&mut target)?;
        self.fill(&mut source, &mut target, &snapshot, &schema, &tables, &findings.suspects)
            .map_err(|error| error.hint("The target is incomplete. Drop its database before you try again."))
    }

    /// Tries everything in a transaction that is rolled back. What is unsupported is taken out.
    fn rehearse(
        &self,
        source: &mut Connection,
        target: &mut Connection,
        schema: &mut Schema,
        tables: &mut Vec<Table>,
        objections: &mut Problems,
    ) -> Result<()> {
        target.query("BEGIN")?;
        schema::rehearse(&mut schema.before_rows, target, objections)?;
        if objections.unsupported > 0 {
            let made = target.table("SELECT oid::regclass FROM pg_class")?;
            tables.retain(|table| made.iter().any(|[name]| *name == table.name));
        }
        // First without rows, to tell what is unsupported from what the rows make fail.
        target.query("SAVEPOINT empty")?;
        schema::rehearse(&mut schema.after_rows, target, objections)?;
        if self.is_dry_run {
            target.query("ROLLBACK TO empty")?;
            rows::rehearse(source, target, tables, objections)?;
            schema.rehearse_with_rows(target, objections)?;
        }
        target.query("ROLLBACK").map(drop)
    }

    fn judge(&self, &Problems { unsupported, differences, failures }: &Problems) -> Result<()> {
        let (mut count, mut advice) = (failures, Vec::new());
        if failures > 0 {
            advice.push("Change what would fail in the source.");
        }
        if unsupported > 0 && !self.skips_unsupported {
            count += unsupported;
            advice.push("To go on without what is unsupported, add --skip-unsupported.");
        }
        if differences > 0 && !self.accepts_differences {
            count += differences;
            advice.push("To go on despite the warnings, add --accept-differences.");
        }
        if count == 0 {
            return Ok(());
        }
        let error =
            error!(FEATURE_NOT_SUPPORTED, "{count} things cannot be imported as they are, and nothing was changed");
        Err(error.hint(advice.join(" ")))
    }

    /// For a difference that only the copy has shown.
    fn judge_late(&self, difference: &str) -> Result<()> {
        if !self.accepts_differences {
            bail!(FEATURE_NOT_SUPPORTED, "{difference}, which takes --accept-differences");
        }
        say(&format!("warning: {difference}"))
    }

    fn fill(
        &self,
        source: &mut Connection,
        target: &mut Connection,
        snapshot: &str,
        schema: &Schema,
        tables: &[Table],
        suspects: &[Suspect],
    ) -> Result<()> {
        let sums = rows::copy(self, snapshot, tables)?;
        for (table, _) in tables.iter().zip(&sums).filter(|(_, sum)| sum.has_non_ascii) {
            for suspect in suspects.iter().filter(|suspect| suspect.table == table.name) {
                if suspect.applies(source, None)? {
                    self.judge_late(&suspect.message)?;
                }
            }
        }
        copy_sequences(source, target)?;
        let (indexes, rest) = schema.indexes_and_rest(tables);
        std::thread::scope(|scope| {
            let building = scope.spawn(|| schema::build_indexes(self, &indexes));
            rows::compare(self, tables, &sums).and(building.join().expect("it does not panic"))
        })?;
        rest.iter().try_for_each(|sql| schema::run(target, sql))?;
        let rows: u64 = sums.iter().map(|sum| sum.rows).sum();
        say(&format!(
            "Imported {} tables with {rows} rows. Every count and checksum of what was copied agrees.",
            tables.len()
        ))
    }
}

/// Sequences stand outside of snapshots, so they are read last: then no copied row is ahead of its sequence.
fn copy_sequences(source: &mut Connection, target: &mut Connection) -> Result<()> {
    for [name] in target
        .table(&format!("SELECT c.oid::regclass FROM pg_class c, pg_namespace n WHERE {IS_USERS} AND relkind = 'S'"))?
    {
        for [value, is_called] in source.table(&format!("SELECT last_value, is_called FROM {name}"))? {
            target.query(&format!(
                "SELECT setval({}, {}, {})",
                literal(&name),
                literal(&value),
                literal(&is_called)
            ))?;
        }
    }
    Ok(())
}
