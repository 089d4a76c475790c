//! The schema, as `pg_dump` gives it.

use std::collections::HashSet;
use std::process::{Command, Stdio};

use base::{Error, Result, bail, run_in_worker_pool};
use client::Connection;
use syntax::Lexer;

use super::database::Database;
use super::rows::Table;
use super::{Import, Problems, attempt, connect};
use crate::script::{ScriptItem, Splitter, Variables};

pub(super) struct Schema {
    pub before_rows: Vec<String>,
    pub after_rows: Vec<String>,
}

/// Runs each statement, and takes out those that fail.
pub(super) fn rehearse(statements: &mut Vec<String>, target: &mut Connection, objections: &mut Problems) -> Result<()> {
    for sql in std::mem::take(statements) {
        match attempt(target, |target| target.query(&sql))? {
            Ok(_) => statements.push(sql),
            Err(error) => objections.unsupported(&format!("{}: {}", beginning(&sql), error.message))?,
        }
    }
    Ok(())
}

impl Schema {
    pub fn read(import: &Import, snapshot: &str, database: Database) -> Result<Schema> {
        let (before, after) = std::thread::scope(|scope| {
            let after = scope.spawn(|| dump(import, snapshot, "post-data"));
            (dump(import, snapshot, "pre-data"), after.join().expect("it does not panic"))
        });
        Ok(Schema { before_rows: [database.first, before?].concat(), after_rows: [after?, database.last].concat() })
    }

    pub fn rehearse_with_rows(&self, target: &mut Connection, objections: &mut Problems) -> Result<()> {
        for sql in &self.after_rows {
            if let Err(error) = attempt(target, |target| target.query(sql))? {
                objections.fails(&beginning(sql), &error)?;
            }
        }
        Ok(())
    }

    pub fn create_tables(&self, target: &mut Connection) -> Result<()> {
        target.query("BEGIN")?;
        self.before_rows.iter().try_for_each(|sql| run(target, sql))?;
        target.query("COMMIT").map(drop)
    }

    /// Splits what follows the rows into the indexes of tables, and the rest. An index depends on nothing of the rest, and
    /// lets its table be read meanwhile. So a key is built as an index too, which its constraint then takes over.
    pub fn indexes_and_rest(&self, tables: &[Table]) -> (Vec<String>, Vec<String>) {
        let names = HashSet::from_iter(tables.iter().map(|table| &*table.name));
        let (mut indexes, mut rest) = (Vec::new(), Vec::new());
        for sql in &self.after_rows {
            if sql.starts_with("CREATE INDEX ") || sql.starts_with("CREATE UNIQUE INDEX ") {
                indexes.push(sql.clone());
            } else if let Some((index, constraint)) = split_key(sql, &names) {
                indexes.push(index);
                rest.push(constraint);
            } else {
                rest.push(sql.clone());
            }
        }
        (indexes, rest)
    }
}

/// For a primary key or a unique constraint of one of these tables, unless it is deferrable.
fn split_key(sql: &str, tables: &HashSet<&str>) -> Option<(String, String)> {
    let (table, rest) = sql.strip_prefix("ALTER TABLE ONLY ")?.split_once("\n    ADD CONSTRAINT ")?;
    let (name, rest) = rest.split_at(Lexer::new(rest).next_token().end as usize);
    let (kind, columns) = rest.split_at(rest.find('(')?);
    let is_plain = [" PRIMARY KEY ", " UNIQUE "].contains(&kind) && columns.ends_with(");") && tables.contains(table);
    is_plain.then(|| {
        let index = format!("CREATE UNIQUE INDEX {name} ON {table} {columns}");
        (index, format!("ALTER TABLE ONLY {table} ADD CONSTRAINT {name}{kind}USING INDEX {name}"))
    })
}

pub(super) fn build_indexes(import: &Import, indexes: &[String]) -> Result<()> {
    run_in_worker_pool(import.jobs.min(indexes.len()), indexes.iter(), |indexes| {
        let mut target = connect(&mut import.target.clone())?;
        for sql in indexes {
            run(&mut target, sql)?;
        }
        Ok(())
    })
}

fn beginning(sql: &str) -> String {
    let sql = syntax::without_passwords(sql);
    Vec::from_iter(sql.split_whitespace().take(20)).join(" ").chars().take(120).collect()
}

pub(super) fn run(target: &mut Connection, sql: &str) -> Result<()> {
    target.query(sql).map(drop).map_err(|error| error.context(beginning(sql)))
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
    let steps = std::iter::from_fn(|| splitter.next(&Variables::new()));
    Ok(steps.filter_map(|step| if let ScriptItem::Sql(sql) = step { Some(sql) } else { None }).collect())
}
