//! LOCK TABLE, VACUUM and ANALYZE.

use std::collections::HashSet;

use base::{Result, bail, error};
use catalog::{Family, Object, Privileges, Table};
use std::sync::Arc;
use storage::{LockMode, LockTag};
use syntax::ast::{Ident, NamedOption, QualifiedName, TableLockMode};

use crate::Host;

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

pub fn lock(host: &mut dyn Host, names: &[syntax::ast::TableRef], mode: TableLockMode, nowait: bool) -> Result<()> {
    if !host.in_transaction_block() {
        bail!(NO_ACTIVE_SQL_TRANSACTION, "LOCK TABLE can only be used in transaction blocks");
    }
    let mode = match mode {
        TableLockMode::AccessShare => LockMode::AccessShare,
        TableLockMode::RowShare => LockMode::RowShare,
        TableLockMode::RowExclusive => LockMode::RowExclusive,
        TableLockMode::ShareUpdateExclusive => LockMode::ShareUpdateExclusive,
        TableLockMode::Share => LockMode::Share,
        TableLockMode::ShareRowExclusive => LockMode::ShareRowExclusive,
        TableLockMode::Exclusive => LockMode::Exclusive,
        TableLockMode::AccessExclusive => LockMode::AccessExclusive,
    };
    for &syntax::ast::TableRef { ref name, only, .. } in names {
        if nowait && !try_lock(host, name, mode)? {
            bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{}\"", name.name);
        }
        binder::named_schema(host, name)?;
        let table = binder::open_table(host, name, mode)?;
        if table.sequence().is_some() || table.materialized.is_some() {
            bail!(WRONG_OBJECT_TYPE, "cannot lock relation \"{}\"", table.name);
        }
        let writing = Privileges::UPDATE | Privileges::DELETE | Privileges::TRUNCATE | Privileges::MAINTAIN;
        crate::require(
            host,
            table.oid,
            writing
                | match mode {
                    LockMode::AccessShare => Privileges::SELECT | Privileges::INSERT,
                    LockMode::RowShare | LockMode::RowExclusive => Privileges::INSERT,
                    _ => Privileges::NONE,
                },
        )?;
        if !only || table.view().is_some() {
            lock_beneath(host, &table, mode, nowait)?;
        }
    }
    Ok(())
}

/// Locks a table's children or the relations that a view reads, and so on.
fn lock_beneath(host: &mut dyn Host, view: &Table, mode: LockMode, nowait: bool) -> Result<()> {
    let read_by = |catalog: &catalog::Catalog, view: &Table| {
        let meanings = view.view().into_iter().flat_map(|query| &query.meanings);
        meanings
            .filter(|meaning| meaning.family == Family::Relation)
            .map(|meaning| meaning.oid)
            .chain(catalog.children_of(view.oid).map(|child| child.oid))
            .collect::<Vec<_>>()
    };
    let (mut pending, mut seen, (catalog, txn)) = (read_by(host.catalog(), view), HashSet::new(), host.catalog_txn());
    while let Some(table) = pending.pop() {
        if nowait && !txn.try_lock(LockTag::Table { database: catalog.current().current_database(), table }, mode) {
            bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on a relation beneath \"{}\"", view.name);
        }
        catalog.lock_object(txn, table, mode)?;
        pending.extend(
            catalog
                .current()
                .table(table)
                .filter(|_| seen.insert(table))
                .into_iter()
                .flat_map(|it| read_by(catalog.current(), it)),
        );
    }
    Ok(())
}

/// Returns false only if the relation exists and someone else holds a conflicting lock.
fn try_lock(host: &mut dyn Host, name: &QualifiedName, mode: LockMode) -> Result<bool> {
    let schemas = binder::schemas_for(host, Family::Relation, name)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.refresh(txn);
    let database = catalog.current().current_database();
    let found = catalog.current().find_relation(&schemas, name.name);
    Ok(found.is_none_or(|relation| txn.try_lock(LockTag::Table { database, table: relation.oid() }, mode)))
}

/// Purge runs by itself, so all that is left to do is to have the planner sample the tables afresh, or with FULL to compact them.
pub fn vacuum(
    host: &mut dyn Host,
    is_vacuum: bool,
    options: &[NamedOption],
    tables: &[(QualifiedName, &[Ident])],
) -> Result<()> {
    let (mut analyzes, mut is_full) = (!is_vacuum, false);
    for option in options {
        let Ident { name, offset } = option.name;
        if !(ANALYZE_OPTIONS.contains(&name) || (is_vacuum && VACUUM_OPTIONS.contains(&name))) {
            let command = if is_vacuum { "VACUUM" } else { "ANALYZE" };
            return Err(error!(SYNTAX_ERROR, "unrecognized {command} option \"{name}\"").at(offset));
        }
        analyzes |= name == "analyze" && option.boolean()?;
        is_full |= name == "full" && option.boolean()?;
    }
    if !analyzes && tables.iter().any(|(_, columns)| !columns.is_empty()) {
        bail!(FEATURE_NOT_SUPPORTED, "ANALYZE option must be specified when a column list is provided");
    }
    if is_vacuum && host.in_transaction_block() {
        bail!(ACTIVE_SQL_TRANSACTION, "VACUUM cannot run inside a transaction block");
    }
    let mut chosen = Vec::new();
    for (name, columns) in tables {
        binder::named_schema(host, name)?;
        let table = binder::open_table(host, name, LockMode::AccessShare)?;
        if let Some(missing) = columns.iter().find(|column| table.column_named(column.name).is_none()) {
            bail!(UNDEFINED_COLUMN, "column \"{}\" of relation \"{}\" does not exist", missing.name, table.name);
        }
        if crate::find::require_maintainer(host, &catalog::Object::Table(table.clone())).is_ok() {
            chosen.extend(host.catalog().family_of(table.oid).into_iter().cloned());
        } else {
            let verb = if is_vacuum { "vacuum" } else { "analyze" };
            let warning = error!(WARNING, "permission denied to {verb} \"{}\", skipping it", table.name);
            host.notice(warning.severity(base::Severity::Warning));
        }
    }
    if tables.is_empty() {
        let may = |table: &&Arc<Table>| {
            !table.persistence.is_temporary()
                && crate::find::require_maintainer(host, &Object::Table(Arc::clone(table))).is_ok()
        };
        chosen.extend(host.catalog().tables().filter(may).cloned());
    }
    for (table, tree) in chosen.iter().filter_map(|table| Some((table, table.tree()?))) {
        if is_full && !table.is_partitioned() {
            compact(host, table.oid)?;
        }
        // A table that is not locked may have been dropped.
        else if let (true, Ok(tree)) = (analyzes, host.txn().engine().tree(tree)) {
            planner::forget_statistics(&tree);
        }
    }
    Ok(())
}

/// Writes a table and its indexes afresh, in a transaction of their own.
fn compact(host: &mut dyn Host, oid: base::Oid) -> Result<()> {
    host.commit_and_go_on()?;
    let (catalog, txn) = host.catalog_txn();
    let Some(ref object @ Object::Table(ref table)) =
        catalog.open(txn, LockMode::AccessExclusive, |catalog| catalog.object(oid))?
    else {
        return Ok(());
    };
    crate::require_unused(host, object)?;
    crate::rewrite::table(host, table, Table::clone(table), None)
}
