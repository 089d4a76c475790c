//! Builds again the indexes that another release has made, wherever this one might give a row other keys.
//!
//! Format 1 could store a key in the wrong collation, and could not remove a key that it no longer computed. A new collator,
//! stemmer or table of Unicode changes keys too. Until its turn, such an index [awaits its rebuild](Index::awaits_rebuild):
//! nobody reads or writes it, and a write that its constraint would have to judge is refused. Each index takes a transaction
//! of its own, so a crash loses only the one in hand.

use std::collections::HashSet;
use std::sync::Arc;

use base::{Error, Oid, Result, RowId, bail};
use binder::RowValue;
use catalog::{Index, IndexState, Object, Table};
use storage::LockMode;
use types::{Type, Value};

use crate::Host;
use crate::alter_table::rewrite_plan::RewritePlan;
use crate::index::trees;
use crate::table::rewrite;

/// Two rows that break an index's constraint, which the old entries had let in.
pub struct Conflict {
    /// Its detail quotes the key.
    pub error: Error,
    /// The `ctid` of each.
    pub rows: [String; 2],
}

/// Whether an outdated index must be built again. If not, it is enough to record the new versions.
pub fn needs_rebuilding(table: &Table, index: &Index) -> bool {
    // One whose concurrent build was cut short has never been of use.
    let is_in_use = table.is_partitioned() || matches!(index.state, IndexState::Valid | IndexState::Violated);
    is_in_use && index.awaits_rebuild(table)
}

/// The lock that [`upgrade_index`] takes on the table. It lets readers go on, since none of them uses the index.
pub fn table_lock(table: &Table, index: &Index) -> LockMode {
    if needs_rebuilding(table, index) { LockMode::Exclusive } else { LockMode::ShareUpdateExclusive }
}

/// Brings one index up to date. Gives the first `max_conflicts` conflicts, and the number of all. Even with conflicts no row is
/// lost, and the index has an entry for each.
pub fn upgrade_index(host: &mut dyn Host, oid: Oid, max_conflicts: usize) -> Result<(Vec<Conflict>, u64)> {
    let (catalog, txn) = host.catalog_txn();
    let found = catalog.current().index(oid).and_then(|index| Some((catalog.current().table(index.table)?, index)));
    let mode = found.map_or(LockMode::Exclusive, |(table, index)| table_lock(table, index));
    let table = catalog.find_and_lock(txn, mode, |catalog| catalog.object(catalog.index(oid)?.table))?;
    catalog.lock_object(txn, oid, LockMode::AccessExclusive)?;
    let index = catalog.current().index(oid).filter(|index| index.is_outdated());
    let (Some(Object::Table(table)), Some(mut index)) = (table, index.map(|index| Index::clone(index))) else {
        return Ok((Vec::new(), 0));
    };
    if !needs_rebuilding(&table, &index) {
        if index.state == IndexState::Incomplete && !table.is_partitioned() {
            index.state = IndexState::Abandoned;
        }
        crate::put(host, Index { key_versions: Some(Vec::new()), ..index })?;
        return Ok((Vec::new(), 0));
    }
    let (mut found, mut named, mut count) = (Vec::new(), HashSet::new(), 0);
    let mut note_conflict = |error, rows: [RowId; 2]| {
        // Under an exclusion constraint, each of two rows finds the other.
        if named.contains(&[rows[1], rows[0]]) {
            return Ok(());
        }
        count += 1;
        if found.len() < max_conflicts {
            named.insert(rows);
            found.push((error, rows));
        }
        Ok(())
    };
    trees::replace_for_index(host, &table, &mut index)?;
    crate::index::fill(host, &table, &mut index, &mut note_conflict)?;
    rewrite::set_complete(host, &table, index, if count == 0 { IndexState::Valid } else { IndexState::Violated })?;

    let ctid = |id: RowId| Type::TID.def().to_text(&Value::Int(id.0 as i64), host);
    let describe =
        |(error, [first, second]): (Error, [RowId; 2])| Ok(Conflict { error, rows: [ctid(first)?, ctid(second)?] });
    Ok((found.into_iter().map(describe).collect::<Result<_>>()?, count))
}

/// The columns of a table whose [stems were outdated](catalog::Column::may_have_outdated_stems), by name.
#[derive(Default)]
pub struct Stems {
    pub recomputed: Vec<String>,
    /// These are not generated, so only the application can compute them again.
    pub left: Vec<String>,
}

/// Computes the generated columns that hold stems again. If that takes a rewrite and the table `is_in_use`, it fails with
/// LOCK_NOT_AVAILABLE.
pub fn upgrade_stems(host: &mut dyn Host, oid: Oid, is_in_use: bool) -> Result<Stems> {
    let (catalog, txn) = host.catalog_txn();
    let found = catalog.find_and_lock(txn, LockMode::ShareUpdateExclusive, |catalog| catalog.object(oid))?;
    let Some(Object::Table(old)) = found else { return Ok(Stems::default()) };
    let (mut new, mut stems, mut positions) = (Table::clone(&old), Stems::default(), Vec::new());
    for (position, column) in new.columns.iter_mut().enumerate() {
        let is_stored = old.tree().is_some() && !host.catalog().is_computed_on_read(&old, position);
        if is_stored && column.may_have_outdated_stems() {
            if !column.is_generated() {
                stems.left.push(column.name.clone());
            } else if column.has_search_type() || uses_text_search(host, &old, position)? {
                stems.recomputed.push(column.name.clone());
                positions.push(position);
            }
        }
        column.predates_stemmers = false;
    }
    crate::put(host, new)?;
    if positions.is_empty() {
        return Ok(stems);
    } else if is_in_use {
        bail!(LOCK_NOT_AVAILABLE, "the table is in use");
    }
    host.lock_table(oid, LockMode::AccessExclusive)?;
    host.security().as_owner(old.owner, &mut |host| RewritePlan::recompute(host, Arc::clone(&old), &positions))?;
    Ok(stems)
}

fn uses_text_search(host: &mut dyn binder::Host, table: &Table, position: usize) -> Result<bool> {
    const TYPES: [Type; 4] = [Type::TSVECTOR, Type::TSQUERY, Type::REGCONFIG, Type::REGDICTIONARY];
    let mut is_found = false;
    binder::bind_row_values(host, table, &[RowValue::Generated(position)])?.values[0].walk(&mut |node| {
        is_found |= TYPES.contains(&node.ty.base());
        Ok(())
    })?;
    Ok(is_found)
}

/// Takes an index out of use until it is built again, if any of its trees is condemned.
pub fn mark_damaged(host: &mut dyn catalog::TransactionAccess, oid: Oid) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    catalog.find_and_lock(txn, LockMode::ShareUpdateExclusive, |catalog| catalog.object(catalog.index(oid)?.table))?;
    let Some(index) = catalog.current().index(oid).cloned() else { return Ok(()) };
    if !index.trees().any(|id| txn.engine().tree(id).is_ok_and(|tree| tree.is_condemned())) {
        return Ok(());
    }
    crate::put(host, Index { is_damaged: true, ..Index::clone(&index) })
}
