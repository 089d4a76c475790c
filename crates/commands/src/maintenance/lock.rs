//! LOCK TABLE.

use std::collections::HashSet;

use base::{Result, bail};
use catalog::{NameKind, Privileges, Table, TransactionAccess};
use storage::{LockMode, LockTag};
use syntax::ast::{QualifiedName, TableLockMode};

use crate::Host;
use crate::object::find;

pub fn run(host: &mut dyn Host, names: &[syntax::ast::TableRef], mode: TableLockMode, nowait: bool) -> Result<()> {
    if !host.is_in_transaction_block() {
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
    let writing = Privileges::UPDATE | Privileges::DELETE | Privileges::TRUNCATE | Privileges::MAINTAIN;
    let any_of = match mode {
        LockMode::AccessShare => writing | Privileges::SELECT | Privileges::INSERT,
        LockMode::RowShare | LockMode::RowExclusive => writing | Privileges::INSERT,
        _ => writing,
    };
    for &syntax::ast::TableRef { ref name, only, .. } in names {
        find::check_before_locking(host, name, |host, relation| host.require_privilege(relation.oid(), any_of))?;
        if nowait && !try_lock(host, name, mode) {
            bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{}\"", name.name);
        }
        let table = find::open_table(host, name, mode)?;
        if table.sequence().is_some() || table.materialized.is_some() {
            bail!(WRONG_OBJECT_TYPE, "cannot lock relation \"{}\"", table.name);
        }
        host.require_privilege(table.oid, any_of)?;
        if !only || table.view().is_some() {
            lock_beneath(host, &table, mode, nowait)?;
        }
    }
    Ok(())
}

/// Locks a table's children or the relations that a view reads, and so on.
fn lock_beneath(host: &mut dyn TransactionAccess, view: &Table, mode: LockMode, nowait: bool) -> Result<()> {
    let read_by = |catalog: &catalog::Catalog, view: &Table| {
        let meanings = view.view().into_iter().flat_map(|query| &query.meanings);
        meanings
            .filter(|meaning| meaning.name_kind == NameKind::Relation)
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
        if let Some(found) = catalog.current().table(table)
            && seen.insert(table)
        {
            pending.extend(read_by(catalog.current(), found));
        }
    }
    Ok(())
}

/// Returns false only if the relation exists and someone else holds a conflicting lock.
fn try_lock(host: &mut dyn binder::Host, name: &QualifiedName, mode: LockMode) -> bool {
    let (found, database) = (find::peek_relation(host, name), host.catalog().current_database());
    found.is_none_or(|relation| host.txn().try_lock(LockTag::Table { database, table: relation.oid() }, mode))
}
