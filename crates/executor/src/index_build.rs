//! What DDL needs of a table's rows. The caller's lock keeps writers out, and every committed row counts.

use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Error, Result, RowId, error};
use catalog::{Index, Table};
use storage::{Cursor, IndexLoader, Snapshot, Tree};
use types::Value;

use crate::Host;
use crate::scan::RowDecoder;
use crate::sorter::Sorter;
use crate::table::{IndexEntry, about_table};

const MIN_SORT_BYTES: usize = 64 << 20;

/// Reads some columns of a table, each into the register with its position.
struct TableReader {
    tree: Tree,
    snapshot: Snapshot,
    decoder: RowDecoder,
    cursor: Cursor,
    registers: Vec<Value>,
}

impl TableReader {
    fn with<T>(
        host: &mut dyn Host,
        table: &Arc<Table>,
        mut columns: Vec<usize>,
        work: impl FnOnce(&mut dyn Host, &mut TableReader) -> Result<T>,
    ) -> Result<T> {
        columns.sort_unstable();
        columns.dedup();
        let tree =
            host.txn().engine().tree(table.tree().ok_or_else(|| Error::unsupported("changing a system catalog"))?)?;
        let count = table.columns.len();
        let decoder = RowDecoder::new(Arc::clone(table), columns.into_iter().map(|at| (at, at)).collect(), count);
        let (snapshot, registers) = (host.txn().latest_snapshot(), vec![Value::Null; count + 1]);
        let mut reader = TableReader { tree, snapshot, decoder, cursor: Cursor::default(), registers };
        reader.cursor.open_table();
        let result = work(host, &mut reader);
        host.txn().release(snapshot);
        result
    }

    #[inline]
    fn next(&mut self, host: &mut dyn Host) -> Result<Option<RowId>> {
        runtime::breathe()?;
        let Some(entry) = self.cursor.next(host.txn(), &self.tree, &self.snapshot)? else { return Ok(None) };
        self.decoder.decode(entry.id, entry.bytes, &mut self.registers)?;
        Ok(Some(entry.id))
    }

    fn fetch(&mut self, host: &mut dyn Host, id: RowId) -> Result<()> {
        let mut row = Vec::new();
        host.txn().get(&self.tree, id, &self.snapshot, &mut row)?;
        self.decoder.decode(id, &row, &mut self.registers)
    }
}

/// Fills the index's new, empty tree. Gives its [`Index::built_at`].
pub fn build_index(host: &mut dyn Host, table: &Table, index: &Index) -> Result<u64> {
    let (table, tree) = (Arc::new(table.clone()), host.txn().engine().tree(index.tree)?);
    let mut loader = IndexLoader::new(&tree);
    let mut entry = IndexEntry::new(
        &table,
        &Arc::new(index.clone()),
        tree,
        index.keys.iter().map(|key| (key.column, table.columns[key.column].ty)),
    );
    TableReader::with(host, &table, index.keys.iter().map(|key| key.column).collect(), |host, reader| {
        let (mut sorter, mut payload) = (Sorter::default(), Vec::new());
        sorter.start(host.work_mem_bytes().max(MIN_SORT_BYTES), None);
        // Rows come in the order of their ids, and the sort is stable, so ids need not be part of its key.
        while let Some(id) = reader.next(host)? {
            entry.key.encode(&reader.registers);
            entry.check_size(host)?;
            payload.clear();
            payload.put_varint(id.0 << 1 | u64::from(entry.must_be_unique(&reader.registers)));
            sorter.push(host.txn().engine(), entry.key.key(), &payload)?;
        }
        sorter.sort(host.txn().engine())?;

        let mut previous = Vec::new();
        while let Some(record) = sorter.next()? {
            let packed = Reader::new(record.payload).varint()?;
            let (id, must_be_unique) = (RowId(packed >> 1), packed & 1 == 1);
            if must_be_unique {
                if record.key == previous {
                    reader.fetch(host, id)?;
                    let error = error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name);
                    return Err(entry.about_key(error, "is duplicated", &reader.registers, host)?);
                }
                record.key.clone_into(&mut previous);
            }
            loader.push(host.txn(), record.key, id)?;
        }
        loader.finish(host.txn())?;
        Ok(reader.snapshot.number())
    })
}

/// Fails if a row has NULL at one of these positions.
pub fn validate_not_null(host: &mut dyn Host, table: &Table, columns: &[usize]) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    TableReader::with(host, &Arc::new(table.clone()), columns.to_vec(), |host, reader| {
        while reader.next(host)?.is_some() {
            if let Some(&position) = columns.iter().find(|&&position| reader.registers[position].is_null()) {
                let (column, name) = (&table.columns[position].name, &table.name);
                let error =
                    error!(NOT_NULL_VIOLATION, "column \"{column}\" of relation \"{name}\" contains null values");
                return Err(about_table(error.column(column), table, host));
            }
        }
        Ok(())
    })
}
