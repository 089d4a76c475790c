//! Keeps indexes true when a text search configuration or a dictionary is altered.
//!
//! `to_tsvector('mine', body)` is immutable, yet ALTER changes what it gives. PostgreSQL leaves an index on it as it is, and
//! searches then miss rows. Here the ALTER builds the index again. A key may also take its configuration from the row, or hide
//! it in a user's function, and such an index is built again whichever is altered.
//!
//! No dependency leads to those two kinds. So whoever builds an index of any kind shares one lock, which ALTER takes alone.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Index, Object, Table, TransactionAccess, oids};
use ir::{Expr, ExprKind};
use storage::LockMode;
use types::{Type, Value};

use crate::Host;
use crate::object::find;
use crate::table::rewrite;

/// Whether an expression may use a configuration or a dictionary for which `is_meant` holds.
fn may_use(expr: &Expr, is_meant: &dyn Fn(Oid) -> bool) -> Result<bool> {
    let mut is_found = false;
    expr.walk(&mut |node| {
        let ExprKind::Call { function, args } = &node.kind else { return Ok(()) };
        is_found |= !function.is_builtin() && [Type::TSVECTOR, Type::TSQUERY].contains(&node.ty.base());
        for arg in args.iter().filter(|arg| [Type::REGCONFIG, Type::REGDICTIONARY].contains(&arg.ty.base())) {
            is_found |= match arg.strip_relabel().as_const() {
                Some(&Value::Int(oid)) => is_meant(Oid(oid as u32)),
                _ => true,
            };
        }
        Ok(())
    })?;
    Ok(is_found)
}

/// Whether a key or a predicate may use a user's configuration or dictionary. If so, none is altered until this transaction ends.
pub fn pin_definitions(host: &mut dyn TransactionAccess, term: &Expr) -> Result<bool> {
    let is_user = may_use(term, &|oid| oid >= oids::FIRST_USER)?;
    if is_user {
        lock_definitions(host, LockMode::AccessShare)?;
    }
    Ok(is_user)
}

/// The lock of the parser, which all configurations have, stands for them all.
fn lock_definitions(host: &mut dyn TransactionAccess, mode: LockMode) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    catalog.lock_object(txn, search::PARSER, mode)
}

/// Puts an altered configuration or dictionary in the catalog, and builds the indexes again that may use it. Fails if it is part
/// of a partition key, and that no longer leads to where the rows are.
pub fn redefine(host: &mut dyn Host, altered: Object) -> Result<()> {
    lock_definitions(host, LockMode::AccessExclusive)?;
    let mut changed = vec![altered.oid()];
    changed.extend(host.catalog().dependents_of(altered.oid()));
    crate::put(host, altered)?;

    let catalog = host.catalog();
    let computes = |index: &Index| index.predicate.is_some() || index.keys.iter().any(|key| key.column().is_none());
    let mut tables = Vec::from_iter(catalog.indexes().filter(|index| computes(index)).map(|index| index.table));
    tables.extend(catalog.tables().filter(|it| it.is_partitioned() && computes(&it.key_as_index())).map(|it| it.oid));
    tables.sort_unstable();
    tables.dedup();
    for oid in tables {
        runtime::yield_point()?;
        // Most of these tables have nothing to do with search, and need no strong lock.
        if affected(host, oid, &changed)?.is_empty() {
            continue;
        }
        let Some(Object::Table(table)) = find::open_oid(host, oid, LockMode::Alter)? else { continue };
        for index in affected(host, oid, &changed)? {
            match host.catalog().index(index.oid) {
                Some(_) => rewrite::index(host, &table, index)?,
                None => crate::inheritance::partition::require_rows_in_place(host, &table)?,
            }
        }
    }
    Ok(())
}

/// The indexes of a table that may use one of the `changed`. Its partition key counts as one, with no OID.
fn affected(host: &mut dyn Host, table: Oid, changed: &[Oid]) -> Result<Vec<Index>> {
    let Some(table): Option<Arc<Table>> = host.catalog().table(table).cloned() else { return Ok(Vec::new()) };
    let mut indexes = Vec::from_iter(host.catalog().indexes_of(table.oid).map(|index| Index::clone(index)));
    indexes.retain(|index| index.is_maintained() && !table.is_partitioned());
    indexes.extend(table.is_partitioned().then(|| table.key_as_index()));
    let mut found = Vec::new();
    for index in indexes {
        let mut columns = ir::Columns::default();
        let row = columns.add_table(Arc::clone(&table), "");
        let terms = binder::index_terms(host, &mut columns, &index, &row)?;
        for term in terms.keys.iter().chain(&terms.predicate) {
            if may_use(term, &|oid| changed.contains(&oid))? {
                found.push(index);
                break;
            }
        }
    }
    Ok(found)
}
