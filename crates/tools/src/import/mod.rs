//! Copies a live PostgreSQL database from one snapshot: a rehearsal, the tables, their rows, a comparison, the indexes.

mod rows;
mod schema;

use std::path::Path;

use base::{Result, bail};
use client::{Address, Connection, literal};

use crate::say;
use schema::Schema;

/// Both ends then write each value as the same text, and nothing is cut short or hidden.
const SETTINGS: &str = "SET search_path = ''; SET datestyle = ISO; SET intervalstyle = postgres; SET timezone = UTC; SET extra_float_digits = 3;
    SET bytea_output = hex; SET row_security = off; SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0";
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// Of `pg_class c` and `pg_namespace n`.
const IS_USERS: &str = "n.oid = relnamespace AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')";

pub struct Import<'a> {
    pub source: Address,
    pub target: Address,
    pub jobs: usize,
    pub pg_dump: &'a Path,
    /// Stop after the report, having changed nothing.
    pub is_rehearsal: bool,
    /// Go on without what the report lists.
    pub skips_unsupported: bool,
}

fn connect(address: &mut Address) -> Result<Connection> {
    let mut server = address.connect()?;
    server.query(SETTINGS).map(|_| server)
}

impl Import<'_> {
    pub fn run(mut self) -> Result<()> {
        let (mut source, mut target) = (connect(&mut self.source)?, connect(&mut self.target)?);
        if let Some([name]) = target.table(&format!("SELECT c.oid::regclass FROM pg_class c, pg_namespace n WHERE {IS_USERS} AND relkind IN ('r', 'p') LIMIT 1"))?.pop() {
            bail!(DUPLICATE_TABLE, "the target must be an empty database, and it has the table {name}");
        }
        source.query(BEGIN_READING)?;
        let snapshot = source.value("SELECT pg_export_snapshot()")?;
        let mut tables = rows::lock_tables(&mut source)?;
        let mut schema = Schema::read(&self, &mut source, &mut target, &snapshot)?;
        let refused = schema.rehearse(&mut source, &mut target)?;
        if refused > 0 && !self.skips_unsupported {
            return Err(base::Error::new(
                base::SqlState::FEATURE_NOT_SUPPORTED,
                format!("{refused} things cannot be imported, and nothing was changed"),
            )
            .hint("To import the rest, add --skip-unsupported."));
        } else if self.is_rehearsal {
            return say(&format!(
                "The schema can be imported{}.",
                if refused > 0 { ", but for the above" } else { "" }
            ));
        }
        schema.create_tables(&mut target)?;
        let mut fill = || {
            if refused > 0 {
                let made = target.table("SELECT oid::regclass FROM pg_class")?;
                tables.retain(|table| made.iter().any(|[name]| *name == table.name));
            }
            let sums = rows::copy(&self, &snapshot, &tables)?;
            copy_sequences(&mut source, &mut target)?;
            rows::compare(&self, &tables, &sums)?;
            schema.finish(&self, &mut target)?;
            say(&format!(
                "Imported {} tables with {} rows. Every count and checksum agrees.",
                tables.len(),
                sums.iter().map(|sum| sum.rows).sum::<u64>()
            ))
        };
        fill().map_err(|error| error.hint("The target is incomplete. Drop its database before you try again."))
    }
}

/// They stand outside of snapshots, so they are read last: no copied row is ahead of its sequence.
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
