//! CREATE INDEX: fills an index from its table. [`build_index`] reads the table once, and loads the tree bottom-up.
//! [`add_missing_entries`] serves CONCURRENTLY, and adds entries row by row while writers go on.

use std::ops::Bound;
use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Error, Result, RowId, error};
use catalog::{Index, Table};
use storage::{Cursor, IndexLoader, RowLockMode, Txn, WriteOutcome};

use crate::Host;
use crate::index::entry::IndexEntry;
use crate::index::indexer::Indexer;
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
    let (reader, indexer) = TableReader::for_index(host, &Arc::new(table.clone()), &Arc::new(index.clone()))?;
    let method = Arc::clone(&indexer.entry.method);
    let mut build = IndexBuild { reader, indexer, on_conflict };
    method.build(&mut build)?;
    if !index.exclusion.is_empty() {
        build.check_exclusion()?;
    }
    build.txn().note_index_build();
    Ok(build.reader.snapshot.number())
}

/// Gives an access method the keys of a table's rows.
pub struct IndexBuild<'h> {
    reader: TableReader<'h>,
    indexer: Indexer,
    on_conflict: ConflictHandler<'h>,
}

impl IndexBuild<'_> {
    /// Moves to the next row that belongs in the index, in the order of their ids. Its keys are then in [`Self::entry`].
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<RowId>> {
        while let Some(id) = self.reader.next()? {
            self.indexer.compute_keys(&mut self.reader)?;
            if self.indexer.has_row {
                self.indexer.entry.check_size(self.reader.host)?;
                self.indexer.record(id, self.reader.host.txn())?;
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    #[inline]
    pub fn entry(&self) -> &IndexEntry {
        &self.indexer.entry
    }

    #[inline]
    pub fn txn(&mut self) -> &mut Txn {
        self.reader.host.txn()
    }

    pub fn sorter(&self) -> Sorter {
        let mut sorter = Sorter::default();
        sorter.start(self.reader.host.work_mem_bytes().max(MIN_SORT_BYTES), None);
        sorter
    }

    /// Makes an entry of each key of each row, and reports the unique keys that repeat.
    pub fn sort_and_load(&mut self) -> Result<()> {
        let (engine, mut sorter) = (self.txn().engine().clone(), self.sorter());
        // Rows come in the order of their ids, and the sort is stable, so ids need not be part of its key.
        let mut payload = Vec::new();
        while let Some(id) = self.next_row()? {
            payload.clear();
            payload.put_varint(id.0 << 1 | u64::from(self.entry().must_be_unique(&self.reader.registers.values)));
            self.entry().keys().try_for_each(|key| sorter.push(&engine, key, &payload))?;
        }
        sorter.sort(&engine)?;

        let mut loader = IndexLoader::new(&self.entry().tree);
        // The last key that must be unique, and the first row that has it.
        let (mut last_key, mut holder) = (Vec::new(), RowId(0));
        while let Some(record) = sorter.next()? {
            let packed = Reader::new(record.payload).varint()?;
            let (id, must_be_unique) = (RowId(packed >> 1), packed & 1 == 1);
            debug_assert!(record.key >= &last_key[..], "the sort gives the keys in order");
            if must_be_unique {
                let key = self.entry().without_stored_columns(record.key);
                if key == last_key {
                    self.report_duplicate(holder, id)?;
                } else {
                    key.clone_into(&mut last_key);
                    holder = id;
                }
            }
            loader.push(self.txn(), record.key, id)?;
        }
        loader.finish(self.txn())
    }

    fn report_duplicate(&mut self, holder: RowId, id: RowId) -> Result<()> {
        let IndexBuild { reader, indexer, on_conflict } = self;
        reader.fetch(id, false)?;
        indexer.compute_keys(reader)?;
        on_conflict(duplicated(&indexer.entry, reader)?, [holder, id])
    }

    /// Reports the rows that conflict under the exclusion constraint, once all have their entries.
    fn check_exclusion(&mut self) -> Result<()> {
        let IndexBuild { reader, indexer, on_conflict } = self;
        reader.cursor.open_table();
        while let Some(id) = reader.next()? {
            indexer.compute_keys(reader)?;
            let (entry, registers) = (&indexer.entry, &reader.registers.values);
            if indexer.has_row
                && let Some(conflict) = entry.search(id, true, registers, reader.host)?
            {
                let error =
                    error!(EXCLUSION_VIOLATION, "could not create exclusion constraint \"{}\"", entry.index.name);
                on_conflict(entry.about_conflict(error, "key", &conflict, registers, reader.host)?, [id, conflict.id])?;
            }
        }
        Ok(())
    }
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
            if !entry.contains(key, id, txn)? && !entry.try_insert(key, id, registers, txn)? {
                return Err(duplicated(entry, &mut reader)?);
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

/// The error for the reader's current row, whose key another row has too.
fn duplicated(entry: &IndexEntry, reader: &mut TableReader<'_>) -> Result<Error> {
    let error = error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", entry.index.name);
    entry.about_key(error, "is duplicated", &reader.registers.values, reader.host)
}
