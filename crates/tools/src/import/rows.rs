//! Copies the tables' rows, and reads them back.

use std::sync::mpsc;

use base::{Error, Result, Severity, run_in_worker_pool};
use client::{Connection, Reply, literal};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::copy_format::{BINARY_TYPES, Format};
use super::{BEGIN_READING, IS_USERS, Import, Problems, attempt, connect};

const CHUNK_BYTES: usize = 128 << 10;
/// A table with more of the source's pages than this is copied in parts.
const PART_PAGES: u64 = 8192;

pub(super) struct Table {
    /// Qualified and quoted.
    pub name: String,
    /// All but the generated ones.
    columns: String,
    /// The stored generated ones. They are not copied, but they are compared.
    generated: String,
    format: Format,
    /// Zero if the source cannot read ranges of them.
    pages: u64,
    rows: u64,
}

impl Table {
    fn copy_out(&self, condition: &str) -> String {
        let separator = if self.columns.is_empty() || self.generated.is_empty() { "" } else { ", " };
        let (Table { name, columns, generated, .. }, options) = (self, self.format.options());
        format!("COPY (SELECT {columns}{separator}{generated} FROM ONLY {name} WHERE {condition}) TO STDOUT {options}")
    }

    fn copy(
        &self,
        source: &mut Connection,
        target: &mut Connection,
        condition: &str,
        bar: &ProgressBar,
    ) -> Result<Checksum> {
        let columns = if self.columns.is_empty() { String::new() } else { format!("({})", self.columns) };
        target.start(&format!("COPY {} {columns} FROM STDIN {}", self.name, self.format.options()))?;
        let sum = self.read(source, condition, bar, |chunk| target.send_copy_data(chunk));
        // The source's transaction is of no more use after an error.
        let sum = sum.map_err(|error| error.severity(Severity::Fatal))?;
        target.end_copy(true).and_then(|()| target.finish(|_| Ok(()))).map(|()| sum)
    }

    /// Passes the rows on in chunks.
    fn read(
        &self,
        server: &mut Connection,
        condition: &str,
        bar: &ProgressBar,
        mut pass_on: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Checksum> {
        let (mut sum, mut chunk, mut shown) = (Checksum::default(), Vec::new(), 0);
        server.start(&self.copy_out(condition))?;
        server.finish(|reply| {
            // A server sends one row in each message.
            if let Reply::CopyData(message) = reply
                && let Some((row, copied)) = self.format.append(message, &mut chunk)
            {
                let whole = if self.generated.is_empty() { 0 } else { self.format.checksum(row) };
                sum.add(Checksum {
                    rows: 1,
                    copied: self.format.checksum(copied),
                    whole,
                    has_non_ascii: !self.format.is_ascii(copied),
                });
            }
            if chunk.len() >= CHUNK_BYTES || matches!(reply, Reply::Done(_)) {
                pass_on(&chunk)?;
                chunk.clear();
                bar.inc(sum.rows - std::mem::replace(&mut shown, sum.rows));
            }
            Ok(())
        })?;
        Ok(sum)
    }

    /// Fails unless the copied columns are the source's. Says so if the generated ones are not.
    fn compare(&self, target: &mut Connection, sent: Checksum, bar: &ProgressBar) -> Result<Option<String>> {
        let (found, Table { name, generated, .. }) = (self.read(target, "true", bar, |_| Ok(()))?, self);
        if (found.rows, found.copied) != (sent.rows, sent.copied) {
            let [sent, found] =
                [sent, found].map(|sum| format!("{} rows with the checksum {:016x}", sum.rows, sum.copied));
            return Err(Error::corrupted(format!("{name} differs: the source has {sent}, and the target has {found}")));
        }
        Ok((found != sent).then(|| format!("{name} ({generated}) is computed to other values than the source has")))
    }

    fn parts(&self) -> impl Iterator<Item = String> + use<> {
        let count = self.pages.div_ceil(PART_PAGES).max(1);
        (0..count).map(move |part| {
            let from = (part > 0).then(|| format!("ctid >= '({},0)'", part * PART_PAGES));
            let to = (part + 1 < count).then(|| format!("ctid < '({},0)'", (part + 1) * PART_PAGES));
            [from, to].map(|bound| bound.unwrap_or("true".into())).join(" AND ")
        })
    }
}

/// A table's checksum. It does not depend on the order of the rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Checksum {
    pub rows: u64,
    /// The hashes of the rows without their generated columns, and with them.
    copied: u64,
    whole: u64,
    pub has_non_ascii: bool,
}

impl Checksum {
    fn add(&mut self, other: Checksum) {
        self.rows += other.rows;
        self.copied = self.copied.wrapping_add(other.copied);
        self.whole = self.whole.wrapping_add(other.whole);
        self.has_non_ascii |= other.has_non_ascii;
    }
}

/// Lists and locks the source's tables, the largest first. The locks keep them from being truncated or rewritten, which a
/// snapshot would not.
pub(super) fn lock_tables(source: &mut Connection) -> Result<Vec<Table>> {
    let listed = source.table(&format!(
        "SELECT c.oid::regclass, (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
        (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND NOT attisdropped AND attgenerated = 's'),
        (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped AND attgenerated = 's'),
        (SELECT CASE WHEN bool_and(atttypid = ANY ('{{{BINARY_TYPES}}}'::regtype[]) AND attgenerated = '')
            THEN string_agg((attcollation <> 0)::text, ' ' ORDER BY attnum) END
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
        CASE WHEN current_setting('server_version_num')::int >= 140000 AND to_regclass('trunkline_stats') IS NULL THEN pg_relation_size(c.oid) / 8192 END,
        greatest(reltuples, 0)::int8 FROM pg_class c, pg_namespace n WHERE {IS_USERS} AND relkind = 'r' ORDER BY relpages DESC, 1"))?;
    let is_recoded = source.value("SHOW server_encoding")? != "UTF8";
    let number = |text: String| text.parse().unwrap_or(0);
    let tables =
        Vec::from_iter(listed.into_iter().map(|[name, columns, generated, generated_count, is_text, pages, rows]| {
            Table {
                name,
                columns,
                generated,
                format: match is_text.is_empty() || is_recoded {
                    true => Format::Text { generated_count: number(generated_count) as usize, is_recoded },
                    false => Format::Binary { is_text: is_text.split(' ').map(|flag| flag == "true").collect() },
                },
                pages: number(pages),
                rows: number(rows),
            }
        }));
    for some in tables.chunks(100) {
        source.query(&format!(
            "LOCK {} IN ACCESS SHARE MODE",
            Vec::from_iter(some.iter().map(|table| &*table.name)).join(", ")
        ))?;
    }
    Ok(tables)
}

fn progress(what: &'static str, rows: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} rows").expect("the template is valid");
    ProgressBar::new(rows).with_style(style).with_message(what).with_finish(ProgressFinish::AndClear)
}

/// Copies and compares each table within the target's open transaction.
pub(super) fn rehearse(
    source: &mut Connection,
    target: &mut Connection,
    tables: &[Table],
    objections: &mut Problems,
) -> Result<()> {
    let bar = progress("trying", 2 * tables.iter().map(|table| table.rows).sum::<u64>());
    for table in tables {
        let copy = |target: &mut Connection| {
            let sent = table.copy(source, target, "true", &bar)?;
            table.compare(target, sent, &bar)
        };
        match attempt(target, copy).map_err(|error| error.context(format!("while copying {}", table.name)))? {
            Ok(None) => {}
            Ok(Some(difference)) => bar.suspend(|| objections.differs(&difference))?,
            Err(error) => bar.suspend(|| objections.fails(&format!("the rows of {}", table.name), &error))?,
        }
    }
    Ok(())
}

pub(super) fn copy(import: &Import, snapshot: &str, tables: &[Table]) -> Result<Vec<Checksum>> {
    let (bar, (tell, told)) = (progress("copying", tables.iter().map(|table| table.rows).sum()), mpsc::channel());
    let parts =
        tables.iter().enumerate().flat_map(|(at, table)| table.parts().map(move |condition| (at, table, condition)));
    run_in_worker_pool(import.jobs, parts, |parts| {
        let (mut source, mut target) = (connect(&mut import.source.clone())?, connect(&mut import.target.clone())?);
        source.query(&format!("{BEGIN_READING}; SET TRANSACTION SNAPSHOT {}", literal(snapshot)))?;
        // The commits that follow make these durable.
        target.query("SET client_min_messages = error; SET synchronous_commit = off")?;
        for (at, table, condition) in parts {
            let sum = table.copy(&mut source, &mut target, &condition, &bar);
            _ = tell.send((at, sum.map_err(|error| error.context(format!("while copying {}", table.name)))?));
        }
        Ok(())
    })?;
    let mut sums = vec![Checksum::default(); tables.len()];
    for (at, sum) in told.try_iter() {
        sums[at].add(sum);
    }
    Ok(sums)
}

pub(super) fn compare(import: &Import, tables: &[Table], sums: &[Checksum]) -> Result<()> {
    let bar = progress("comparing", sums.iter().map(|sum| sum.rows).sum());
    run_in_worker_pool(import.jobs, tables.iter().zip(sums), |tables| {
        let mut target = connect(&mut import.target.clone())?;
        for (table, &sent) in tables {
            if let Some(difference) = table.compare(&mut target, sent, &bar)? {
                bar.suspend(|| import.judge_late(&difference))?;
            }
        }
        Ok(())
    })
}
