//! Builds again the indexes that another release has made, wherever this one might give a row other keys.
//!
//! Format 1 could store a key in the wrong collation, and could not remove a key that it no longer computed. A new collator,
//! stemmer or table of Unicode changes keys too. Until its turn, such an index [awaits its rebuild](Index::awaits_rebuild):
//! nobody reads or writes it, and a write that its constraint would have to judge is refused. Each index takes a transaction
//! of its own, so a crash loses only the one in hand.

use std::collections::HashSet;

use base::{Error, Oid, Result, RowId};
use binder::NewValue;
use catalog::{Index, IndexState, Object, Table, TransactionAccess};
use storage::LockMode;
use types::{Type, Value};

use crate::{Host, rewrite, trees};

/// Two rows that break an index's constraint, which the old entries had let in.
pub struct Conflict {
    /// Its detail quotes the key.
    pub error: Error,
    /// The `ctid` of each.
    pub rows: [String; 2],
}

/// Whether bringing an outdated index up to date takes more than to say so.
pub fn needs_rebuilding(table: &Table, index: &Index) -> bool {
    // One whose concurrent build was cut short has never been of use.
    let is_in_use = table.is_partitioned() || matches!(index.state, IndexState::Valid | IndexState::Violated);
    is_in_use && index.awaits_rebuild(table)
}

/// What [`upgrade_index`] takes on the table. It lets readers be, since none of them uses the index.
pub fn table_lock(table: &Table, index: &Index) -> LockMode {
    if needs_rebuilding(table, index) { LockMode::Exclusive } else { LockMode::ShareUpdateExclusive }
}

/// Gives the first `max_conflicts` conflicts, and the number of all. With any, no row is lost and the index has them all.
pub fn upgrade_index(host: &mut dyn Host, oid: Oid, max_conflicts: usize) -> Result<(Vec<Conflict>, u64)> {
    let (catalog, txn) = host.catalog_txn();
    let found = catalog.current().index(oid).and_then(|index| Some((catalog.current().table(index.table)?, index)));
    let mode = found.map_or(LockMode::Exclusive, |(table, index)| table_lock(table, index));
    let table = catalog.open(txn, mode, |catalog| catalog.object(catalog.index(oid)?.table))?;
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

/// Computes a table's generated columns again, if [their stems are outdated](catalog::Column::has_outdated_stems). Gives the
/// names of its other such columns, which only the application can compute.
pub fn upgrade_stems(host: &mut dyn Host, oid: Oid) -> Result<Vec<String>> {
    let (catalog, txn) = host.catalog_txn();
    let Some(Object::Table(old)) = catalog.open(txn, LockMode::AccessExclusive, |catalog| catalog.object(oid))? else {
        return Ok(Vec::new());
    };
    let (mut new, mut recomputed, mut left) = (Table::clone(&old), Vec::new(), Vec::new());
    for (position, column) in new.columns.iter_mut().enumerate() {
        if column.has_outdated_stems() && old.tree().is_some() && !host.catalog().is_computed_on_read(&old, position) {
            match column.is_computed() {
                true => recomputed.push((position, NewValue::Generated)),
                false => left.push(column.name.clone()),
            }
        }
        column.predates_stemmers = false;
    }
    if recomputed.is_empty() {
        return crate::put(host, new).map(|()| left);
    }
    host.security().as_owner(old.owner, &mut |host| {
        let values = binder::bind_rewrite(host, &old, &new, &recomputed)?;
        let new = rewrite::copy(host, &values, new.clone(), false)?;
        rewrite::replace(host, &old, &new)
    })?;
    Ok(left)
}

/// Takes an index out of use until it is built again, if any of its trees is condemned.
pub fn mark_damaged(host: &mut dyn TransactionAccess, oid: Oid) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    catalog.open(txn, LockMode::ShareUpdateExclusive, |catalog| catalog.object(catalog.index(oid)?.table))?;
    let Some(index) = catalog.current().index(oid).cloned() else { return Ok(()) };
    if !index.trees().any(|id| txn.engine().tree(id).is_ok_and(|tree| tree.is_condemned())) {
        return Ok(());
    }
    crate::put(host, Index { is_damaged: true, ..Index::clone(&index) })
}
