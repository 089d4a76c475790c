//! Builds again the indexes that another release has made, wherever this one might give a row other keys.
//!
//! Format 1 could store a key in the wrong collation, and could not remove a key that it no longer computed. A new collator,
//! stemmer or table of Unicode changes keys too. Until its turn, such an index is [outdated](Index::is_outdated): writers keep
//! it as well as they can, and no query reads it. Each index takes a transaction of its own, so a crash loses only the one
//! in hand.

use base::{Error, Oid, Result, RowId};
use catalog::{Index, IndexState, Object, Table};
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
    is_in_use && !trees::has_plain_keys(table, index, trees::is_simple_order)
}

/// Gives the first `max_conflicts` conflicts, and the number of all. With any, no row is lost and the index has them all.
pub fn upgrade_index(host: &mut dyn Host, oid: Oid, max_conflicts: usize) -> Result<(Vec<Conflict>, u64)> {
    let (catalog, txn) = host.catalog_txn();
    let table = catalog.open(txn, LockMode::AccessExclusive, |catalog| catalog.object(catalog.index(oid)?.table))?;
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
    let (mut found, mut count) = (Vec::new(), 0);
    let mut note_conflict = |error, rows: [RowId; 2]| {
        count += 1;
        if found.len() < max_conflicts {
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
