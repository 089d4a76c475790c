//! CREATE INDEX: fills an index from its table. [`build_index`] sorts all keys and loads the tree bottom-up.
//! [`add_missing_entries`] serves CONCURRENTLY, and adds entries row by row while writers go on.

use std::ops::Bound;
use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Error, Result, RowId, error};
use catalog::{Index, Table};
use storage::{Cursor, IndexLoader, RowLockMode, WriteOutcome};

use crate::Host;
use crate::maintenance::table_reader::{TableReader, tree_of};
use crate::sort::external::Sorter;

const MIN_SORT_BYTES: usize = 64 << 20;

/// Is called for each pair of rows that break an index's constraint, with the error that says how. The build goes on unless
/// it returns an error.
pub type ConflictHandler<'a> = &'a mut dyn FnMut(Error, [RowId; 2]) -> Result<()>;

/// Fills the index's new, empty trees. The caller's lock keeps writers out. Gives its [`Index::built_at`].
pub fn build_index(host: &mut dyn Host, table: &Table, index: &Index, on_conflict: ConflictHandler<'_>) -> Result<u64> {
    if !index.is_maintained() {
        return Ok(0);
    }
    let mut sorter = Sorter::default();
    sorter.start(host.work_mem_bytes().max(MIN_SORT_BYTES), None);
    let (mut reader, mut indexer) = TableReader::for_index(host, &Arc::new(table.clone()), &Arc::new(index.clone()))?;
    // Rows come in the order of their ids, and the sort is stable, so ids need not be part of its key.
    let mut payload = Vec::new();
    while let Some(id) = reader.next()? {
        indexer.compute_keys(&mut reader)?;
        if !indexer.has_row {
            continue;
        }
        indexer.entry.check_size(reader.host)?;
        indexer.record(id, reader.host.txn())?;
        payload.clear();
        payload.put_varint(id.0 << 1 | u64::from(indexer.entry.must_be_unique(&reader.registers.values)));
        indexer.keys().try_for_each(|key| sorter.push(reader.host.txn().engine(), key, &payload))?;
    }
    sorter.sort(reader.host.txn().engine())?;

    let mut loader = IndexLoader::new(&indexer.entry.tree);
    // The last key that must be unique, and the first row that has it.
    let (mut last_key, mut holder) = (Vec::new(), RowId(0));
    while let Some(record) = sorter.next()? {
        let packed = Reader::new(record.payload).varint()?;
        let (id, must_be_unique) = (RowId(packed >> 1), packed & 1 == 1);
        debug_assert!(record.key >= &last_key[..], "the sort gives the keys in order");
        if must_be_unique && record.key == last_key {
            reader.fetch(id, false)?;
            indexer.compute_keys(&mut reader)?;
            let registers = &reader.registers.values;
            let error = indexer.entry.about_key(duplicated(index), "is duplicated", registers, reader.host)?;
            on_conflict(error, [holder, id])?;
        } else if must_be_unique {
            record.key.clone_into(&mut last_key);
            holder = id;
        }
        loader.push(reader.host.txn(), record.key, id)?;
    }
    loader.finish(reader.host.txn())?;

    reader.cursor.open_table();
    while !index.exclusion.is_empty()
        && let Some(id) = reader.next()?
    {
        indexer.compute_keys(&mut reader)?;
        let registers = &reader.registers.values;
        if indexer.has_row
            && let Some(conflict) = indexer.entry.search(id, true, registers, reader.host)?
        {
            let error = error!(EXCLUSION_VIOLATION, "could not create exclusion constraint \"{}\"", index.name);
            on_conflict(
                indexer.entry.about_conflict(error, "key", &conflict, registers, reader.host)?,
                [id, conflict.id],
            )?;
        }
    }
    reader.host.txn().note_index_build();
    Ok(reader.snapshot.number())
}

/// Adds the missing entries to an index that writers already maintain, for one batch of the rows after `after` and up to
/// `end`. Each row is locked meanwhile. Returns the last row that it has handled, or `None` once there are no more.
///
/// It waits only for a batch's first row, so that it holds up no writer while it does.
pub fn add_missing_entries(
    host: &mut dyn Host,
    table: &Arc<Table>,
    index: &Arc<Index>,
    after: Option<RowId>,
    end: RowId,
) -> Result<Option<RowId>> {
    const BATCH_ROWS: usize = 256;
    let (mut reader, mut indexer) = TableReader::for_index(host, table, index)?;
    reader.cursor.open_rows(RowId(after.map_or(1, |id| id.0 + 1)), end);
    let mut last = None;
    for _ in 0..BATCH_ROWS {
        let Some(id) = reader.next()? else { break };
        let txn = reader.host.txn();
        if txn.lock_row(&reader.tree, id, &reader.snapshot, RowLockMode::Share, last.is_none())? == WriteOutcome::Busy {
            break;
        }
        last = Some(id);
        indexer.load_recorded_keys(id, None, txn)?;
        let is_recorded = indexer.stored_keys.is_some() && indexer.has_row;
        if is_recorded || !reader.fetch(id, true)? {
            continue;
        }
        indexer.compute_keys(&mut reader)?;
        if !indexer.has_row {
            continue;
        }
        let (entry, registers) = (&indexer.entry, &reader.registers.values);
        entry.check_size(reader.host)?;
        for key in entry.keys() {
            let txn = reader.host.txn();
            if txn.index_has(&entry.tree, key, id)? {
                continue;
            } else if !entry.must_be_unique(registers) {
                txn.index_insert(&entry.tree, key, id)?;
            } else if txn.index_insert_unique(&entry.tree, key, id)?.is_some() {
                return Err(entry.about_key(duplicated(index), "is duplicated", registers, reader.host)?);
            }
        }
        indexer.record(id, reader.host.txn())?;
    }
    Ok(last)
}

/// The id of a table's last row, or zero.
pub fn last_row(host: &mut dyn Host, table: &Table) -> Result<RowId> {
    let (tree, mut cursor) = (tree_of(host, table)?, Cursor::default());
    let txn = host.txn();
    let snapshot = txn.latest_snapshot();
    cursor.open_index(Bound::Unbounded, Bound::Unbounded, storage::Direction::Backward);
    let found = cursor.next(txn, &tree, &snapshot).map(|last| last.map_or(RowId(0), |last| last.id));
    txn.release(snapshot);
    found
}

fn duplicated(index: &Index) -> Error {
    error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name)
}
