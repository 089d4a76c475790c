//! Checks that a table's rows can be read, and that an index holds exactly their keys. Nobody may be writing.

use std::hash::BuildHasher;
use std::ops::Bound;
use std::sync::Arc;

use base::{Error, Result, RowId};
use catalog::{Index, Table};
use storage::{Cursor, Direction, Tree, Txn};
use types::Value;

use crate::scan::RowDecoder;
use crate::table::IndexEntry;

/// Decodes every live column into the register with its position.
fn open(txn: &Txn, table: &Arc<Table>) -> Result<(Tree, RowDecoder, Vec<Value>)> {
    let tree = txn.engine().tree(table.tree().ok_or_else(|| Error::internal("the table has no stored rows"))?)?;
    let (wanted, count) = (table.live_columns().map(|(at, _)| (at, at)).collect(), table.columns.len());
    Ok((tree, RowDecoder::new(Arc::clone(table), wanted, count), vec![Value::Null; count + 1]))
}

/// Gives the number of rows. Its snapshot lasts until the transaction's end.
pub fn verify_rows(txn: &mut Txn, table: &Arc<Table>) -> Result<u64> {
    let (tree, decoder, mut registers) = open(txn, table)?;
    let (snapshot, mut cursor, mut rows) = (txn.latest_snapshot(), Cursor::default(), 0);
    cursor.open_table();
    while let Some(row) = cursor.next(txn, &tree, &snapshot)? {
        let unreadable = |error: Error| tree.damaged(format_args!("row {}: {}", row.id.0, error.message));
        decoder.decode(row.id, row.bytes, &mut registers).map_err(unreadable)?;
        rows += 1;
    }
    Ok(rows)
}

/// No two entries are alike, so if each has its row's key and there are as many as `rows`, every row has its entry.
/// Expressions and predicates need a session, so they are not computed.
pub fn verify_index(txn: &mut Txn, table: &Arc<Table>, index: &Arc<Index>, rows: u64) -> Result<()> {
    let ((heap, decoder, mut registers), tree) = (open(txn, table)?, txn.engine().tree(index.tree)?);
    let keys: Option<Vec<_>> = index.keys.iter().map(|key| key.column().map(|at| (at, table.columns[at].ty))).collect();
    let mut expected = keys.map(|keys| IndexEntry::new(table, index, tree.clone(), keys.into_iter()));
    let (snapshot, mut cursor) = (txn.latest_snapshot(), Cursor::default());
    // An inverted index has too many entries to look up each, so they are summed on both sides.
    let (hasher, mut sum) = (std::hash::RandomState::new(), None::<u64>);
    if let Some(mut expected) = expected.take_if(|_| index.is_inverted)
        && index.predicate.is_none()
    {
        let sum = sum.insert(0);
        cursor.open_table();
        while let Some(row) = cursor.next(txn, &heap, &snapshot)? {
            decoder.decode(row.id, row.bytes, &mut registers)?;
            expected.encode(&registers);
            expected.keys().for_each(|key| *sum ^= hasher.hash_one((key, row.id)));
        }
    }
    let (mut row, mut previous, mut entries) = (Vec::new(), Vec::new(), 0);
    cursor.open_index(Bound::Unbounded, Bound::Unbounded, Direction::Forward);
    while let Some(entry) = cursor.next(txn, &tree, &snapshot)? {
        let fault = |what: &str, RowId(id)| Err(tree.damaged(format_args!("the entry for row {id} {what}")));
        if txn.get(&heap, entry.id, &snapshot, &mut row)?.is_none() {
            return fault("has no row in the table", entry.id);
        }
        decoder.decode(entry.id, &row, &mut registers)?;
        if let Some(expected) = &mut expected {
            if expected.encode(&registers) != entry.bytes {
                return fault("has another key than the row", entry.id);
            } else if entry.bytes == previous && expected.must_be_unique(&registers) {
                return fault("repeats a key that must be unique", entry.id);
            }
        }
        entry.bytes.clone_into(&mut previous);
        entries += 1;
        sum = sum.map(|sum| sum ^ hasher.hash_one((entry.bytes, entry.id)));
    }
    if sum.is_some_and(|sum| sum != 0) {
        return Err(tree.damaged("its entries are not those of the table's rows"));
    } else if !index.is_inverted && (entries > rows || (entries < rows && index.predicate.is_none())) {
        return Err(tree.damaged(format_args!("it has {entries} entries for the table's {rows} rows")));
    }
    Ok(())
}
