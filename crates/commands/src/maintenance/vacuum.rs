//! VACUUM and ANALYZE.

use base::{Result, bail, error};
use catalog::{Object, Table};
use std::sync::Arc;
use storage::{LockMode, LockTag, Upkeep};
use syntax::ast::{Ident, NamedOption, QualifiedName, SetValue};

use crate::Host;
use crate::table::{online, rewrite};

const ANALYZE_OPTIONS: &[&str] = &["verbose", "skip_locked", "buffer_usage_limit"];
const VACUUM_OPTIONS: &[&str] = &[
    "analyze",
    "disable_page_skipping",
    "freeze",
    "full",
    "index_cleanup",
    "only_database_stats",
    "parallel",
    "process_main",
    "process_toast",
    "skip_database_stats",
    "truncate",
];

/// The options that are checked against each other, or acted on.
#[derive(Default)]
struct Options {
    analyzes: bool,
    is_full: bool,
    skips_table: bool,
    skips_large_values: bool,
    limits_buffers: bool,
    only_database_stats: bool,
}

impl Options {
    fn read(is_vacuum: bool, options: &[NamedOption]) -> Result<Options> {
        let mut read = Options { analyzes: !is_vacuum, ..Options::default() };
        for option in options {
            let Ident { name, offset } = option.name;
            if !(ANALYZE_OPTIONS.contains(&name) || (is_vacuum && VACUUM_OPTIONS.contains(&name))) {
                let command = if is_vacuum { "VACUUM" } else { "ANALYZE" };
                return Err(error!(SYNTAX_ERROR, "unrecognized {command} option \"{name}\"").at(offset));
            }
            match name {
                "analyze" => read.analyzes = option.boolean()?,
                "full" => read.is_full = option.boolean()?,
                "process_main" => read.skips_table = !option.boolean()?,
                "process_toast" => read.skips_large_values = !option.boolean()?,
                "only_database_stats" => read.only_database_stats = option.boolean()?,
                "parallel" if option.text()?.parse::<u16>().is_err() => {
                    bail!(SYNTAX_ERROR, "parallel requires an integer value")
                }
                "index_cleanup" if option.text().is_ok_and(|text| text.eq_ignore_ascii_case("auto")) => {}
                "parallel" => {}
                "buffer_usage_limit" => read.limits_buffers = true,
                _ => _ = option.boolean()?,
            }
        }
        if read.is_full && read.limits_buffers && !read.analyzes {
            bail!(FEATURE_NOT_SUPPORTED, "BUFFER_USAGE_LIMIT cannot be specified for VACUUM FULL");
        } else if read.is_full && read.skips_large_values {
            bail!(FEATURE_NOT_SUPPORTED, "PROCESS_TOAST required with VACUUM FULL");
        }
        Ok(read)
    }
}

/// Purge removes dead rows in the background. So VACUUM only analyzes the tables, or with FULL compacts them.
pub fn run(
    host: &mut dyn Host,
    is_vacuum: bool,
    options: &[NamedOption],
    tables: &[(QualifiedName, &[Ident])],
) -> Result<()> {
    for option in options.iter().filter(|option| option.name.name == "buffer_usage_limit") {
        let limit = option.text()?;
        host.settings().check("vacuum_buffer_usage_limit", &[SetValue::Text(limit)]).map_err(|_| {
            error!(INVALID_PARAMETER_VALUE, "BUFFER_USAGE_LIMIT option must be 0 or between 128 kB and 16777216 kB")
        })?;
    }
    let Options { analyzes, is_full, skips_table, only_database_stats, .. } = Options::read(is_vacuum, options)?;
    if !analyzes && tables.iter().any(|(_, columns)| !columns.is_empty()) {
        bail!(FEATURE_NOT_SUPPORTED, "ANALYZE option must be specified when a column list is provided");
    } else if only_database_stats && !tables.is_empty() {
        bail!(FEATURE_NOT_SUPPORTED, "ONLY_DATABASE_STATS cannot be specified with a list of tables");
    } else if only_database_stats && (analyzes || is_full) {
        bail!(FEATURE_NOT_SUPPORTED, "ONLY_DATABASE_STATS cannot be specified with other VACUUM options");
    }
    if is_vacuum {
        crate::refuse_in_block(host, "VACUUM")?;
    }
    let mut chosen = Vec::new();
    for (name, columns) in tables {
        let table = crate::object::find::open_table(host, name, LockMode::AccessShare)?;
        if let Some(missing) = columns.iter().find(|column| table.column_named(column.name).is_none()) {
            bail!(UNDEFINED_COLUMN, "column \"{}\" of relation \"{}\" does not exist", missing.name, table.name);
        }
        let mut named = std::collections::HashSet::new();
        if let Some(Ident { name, .. }) = columns.iter().find(|column| !named.insert(column.name)) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" of relation \"{}\" appears more than once", table.name);
        }
        if crate::object::find::require_maintainer(host, &catalog::Object::Table(table.clone())).is_ok() {
            chosen.extend(host.catalog().with_descendants(table.oid).into_iter().cloned());
        } else {
            let verb = if is_vacuum { "vacuum" } else { "analyze" };
            let warning = error!(WARNING, "permission denied to {verb} \"{}\", skipping it", table.name);
            host.notice(warning.severity(base::Severity::Warning));
        }
    }
    if tables.is_empty() && !only_database_stats {
        let may = |table: &&Arc<Table>| {
            !table.persistence.is_temporary()
                && crate::object::find::require_maintainer(host, &Object::Table(Arc::clone(table))).is_ok()
        };
        chosen.extend(host.catalog().tables().filter(may).cloned());
    }
    let stored = Vec::from_iter(chosen.iter().filter(|table| table.tree().is_some() && !table.is_partitioned()));
    for table in stored {
        if is_vacuum && !skips_table {
            if is_full {
                compact(host, table.oid)?;
            } else if let Some(Ok(tree)) = table.tree().map(|tree| host.txn().engine().tree(tree)) {
                tree.note_upkeep(Upkeep::Vacuum, std::time::Duration::ZERO);
            }
        }
        if analyzes {
            analyze(host, table.oid)?;
        }
    }
    Ok(())
}

/// Passes over a table that is being altered or analyzed by someone else. It keeps its lock only if it has something to store.
fn analyze(host: &mut dyn Host, oid: base::Oid) -> Result<()> {
    let tag = LockTag::Table { database: host.catalog().current_database(), table: oid };
    let (catalog, txn) = host.catalog_txn();
    let before = txn.savepoint();
    if !txn.try_lock(tag, LockMode::ShareUpdateExclusive) {
        return Ok(());
    }
    // This does not wait, and brings the catalog up to date. The table may have been dropped.
    catalog.lock_object(txn, oid, LockMode::ShareUpdateExclusive)?;
    if let Some(table) = catalog.current().table(oid).cloned()
        && let Some(tree) = table.tree()
    {
        let (tree, start) = (txn.engine().tree(tree)?, runtime::now());
        let distinct_counts = planner::analyze_table(txn, &tree, &table)?.map(Arc::new);
        tree.note_upkeep(Upkeep::Analyze, runtime::now() - start);
        if distinct_counts != table.distinct_counts {
            return catalog.put(txn, Table { distinct_counts, ..Table::clone(&table) });
        }
    }
    txn.rollback_to(before);
    Ok(())
}

/// Writes a table and its indexes afresh, in a transaction of their own.
pub fn compact(host: &mut dyn Host, oid: base::Oid) -> Result<()> {
    host.transaction().commit_and_begin()?;
    rewrite_table(host, oid)
}

pub fn rewrite_table(host: &mut dyn Host, oid: base::Oid) -> Result<()> {
    let is_online = online::is_worthwhile(host, oid);
    let mode = if is_online { online::COPYING_LOCK } else { LockMode::Alter };
    let Some(ref object @ Object::Table(ref table)) = crate::object::find::open_oid(host, oid, mode)? else {
        return Ok(());
    };
    crate::require_unused(host, object)?;
    rewrite::compact(host, table, is_online)
}
