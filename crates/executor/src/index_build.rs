//! What DDL needs of a table's rows. The caller's lock keeps writers out, and every committed row counts.

use std::ops::Bound;
use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Error, Result, RowId, error};
use catalog::{Index, Table};
use expr::{Compiler, Program, Register, Registers};
use ir::{Columns, Expr, ExprKind, RowValues, TableRef};
use storage::{Cursor, IndexLoader, RowLockMode, Snapshot, Tree, Verdict};
use types::{Env, Value};

use crate::Host;
use crate::scan::RowDecoder;
use crate::sorter::Sorter;
use crate::table::IndexEntry;

const MIN_SORT_BYTES: usize = 64 << 20;
/// How much of a table is written at a time.
const BATCH_BYTES: usize = 256 << 10;

/// Computes expressions for each row of a table that passes a filter.
struct TableReader<'h> {
    host: &'h mut dyn Host,
    tree: Tree,
    snapshot: Snapshot,
    decoder: RowDecoder,
    cursor: Cursor,
    registers: Registers,
}

struct Programs {
    filter: Option<Program>,
    compute: Program,
    results: Vec<Register>,
}

impl expr::Context for TableReader<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (&mut self.registers.values, self.host)
    }

    fn subplan(&mut self, _: usize) -> Result<Value> {
        Err(Error::internal("a table's definition has no subquery"))
    }
}

impl Drop for TableReader<'_> {
    fn drop(&mut self) {
        self.host.txn().release(self.snapshot);
    }
}

impl<'h> TableReader<'h> {
    fn new(host: &'h mut dyn Host, wanted: &RowValues, filter: Option<&Expr>) -> Result<(Self, Programs)> {
        let RowValues { columns, row, values } = wanted;
        let tree = row.table.tree().ok_or_else(|| Error::internal("the table has no stored rows"))?;
        let tree = host.txn().engine().tree(tree)?;
        let mut compiler = Compiler::new(columns.len(), 0);
        let compiled_filter = filter.map(|filter| compiler.compile(filter)).transpose()?;
        let (compute, results) = compiler.compile_each(values)?;
        let decoder = RowDecoder::new(
            Arc::clone(&row.table),
            columns_read(row, values.iter().chain(filter))?,
            row.row_id.index(),
        );
        let (snapshot, mut cursor) = (host.txn().latest_snapshot(), Cursor::default());
        cursor.open_table();
        let reader = TableReader { host, tree, snapshot, decoder, cursor, registers: compiler.finish() };
        Ok((reader, Programs { filter: compiled_filter, compute, results }))
    }

    #[inline]
    fn next(&mut self, programs: &Programs) -> Result<Option<RowId>> {
        loop {
            runtime::breathe()?;
            let Some(entry) = self.cursor.next(self.host.txn(), &self.tree, &self.snapshot)? else { return Ok(None) };
            let id = entry.id;
            self.decoder.decode(id, entry.bytes, &mut self.registers.values)?;
            if programs.filter.as_ref().map_or(Ok(true), |filter| filter.is_true(self))? {
                return programs.compute.run(self).map(|()| Some(id));
            }
        }
    }

    fn fetch(&mut self, programs: &Programs, id: RowId) -> Result<()> {
        let mut row = Vec::new();
        self.host.txn().get(&self.tree, id, &self.snapshot, &mut row)?;
        self.compute(programs, id, &row).map(drop)
    }

    /// False if the row does not pass the filter.
    fn compute(&mut self, programs: &Programs, id: RowId, row: &[u8]) -> Result<bool> {
        self.decoder.decode(id, row, &mut self.registers.values)?;
        let passes = programs.filter.as_ref().map_or(Ok(true), |filter| filter.is_true(self))?;
        if passes { programs.compute.run(self).map(|()| true) } else { Ok(false) }
    }
}

/// The positions of the columns that expressions read, each with its register.
fn columns_read<'a>(row: &TableRef, exprs: impl Iterator<Item = &'a Expr>) -> Result<Vec<(usize, Register)>> {
    let mut read = std::collections::HashSet::new();
    for expr in exprs {
        expr.walk(&mut |node| {
            read.extend(if let ExprKind::Column(id) = node.kind { Some(id) } else { None });
            Ok(())
        })?;
    }
    Ok(row.columns.iter().enumerate().filter(|(_, id)| read.contains(id)).map(|(at, id)| (at, id.index())).collect())
}

/// Fills the index's new, empty tree. Gives its [`Index::built_at`].
pub fn build_index(host: &mut dyn Host, table: &Table, index: &Index) -> Result<u64> {
    if !index.is_maintained() {
        return Ok(0);
    }
    let (table, tree) = (Arc::new(table.clone()), host.txn().engine().tree(index.tree)?);
    let mut columns = Columns::default();
    let row = columns.add_table(Arc::clone(&table), "");
    let terms = host.index_terms(&mut columns, index, &row)?;
    let (mut loader, mut sorter, mut payload) = (IndexLoader::new(&tree), Sorter::default(), Vec::new());
    sorter.start(host.work_mem_bytes().max(MIN_SORT_BYTES), None);
    let keys = RowValues { columns, row, values: terms.keys };
    let (mut reader, programs) = TableReader::new(host, &keys, terms.predicate.as_ref())?;
    let registers = programs.results.iter().copied().zip(keys.values.iter().map(|key| key.ty));
    let mut entry = IndexEntry::new(&table, &Arc::new(index.clone()), tree, registers);
    // Rows come in the order of their ids, and the sort is stable, so ids need not be part of its key.
    while let Some(id) = reader.next(&programs)? {
        entry.encode(&reader.registers.values);
        entry.check_size(reader.host)?;
        payload.clear();
        payload.put_varint(id.0 << 1 | u64::from(entry.must_be_unique(&reader.registers.values)));
        entry.keys().try_for_each(|key| sorter.push(reader.host.txn().engine(), key, &payload))?;
    }
    sorter.sort(reader.host.txn().engine())?;

    let mut previous = Vec::new();
    while let Some(record) = sorter.next()? {
        let packed = Reader::new(record.payload).varint()?;
        let (id, must_be_unique) = (RowId(packed >> 1), packed & 1 == 1);
        if must_be_unique {
            if record.key == previous {
                reader.fetch(&programs, id)?;
                return Err(entry.about_key(
                    duplicated(index),
                    "is duplicated",
                    &reader.registers.values,
                    reader.host,
                )?);
            }
            record.key.clone_into(&mut previous);
        }
        loader.push(reader.host.txn(), record.key, id)?;
    }
    loader.finish(reader.host.txn())?;
    reader.cursor.open_table();
    while !index.exclusion.is_empty()
        && let Some(id) = reader.next(&programs)?
    {
        let registers = &reader.registers.values;
        entry.encode(registers);
        if let Some(rival) = entry.search(id, true, registers, reader.host)? {
            let error = error!(EXCLUSION_VIOLATION, "could not create exclusion constraint \"{}\"", index.name);
            return Err(entry.about_conflict(error, "key", &rival, registers, reader.host)?);
        }
    }
    Ok(reader.snapshot.number())
}

/// Gives an index that writers keep already the entries that it lacks, for some of the rows after `after` and up to `end`. Each row is locked
/// meanwhile. Returns the last row that it has seen to, or `None` once there are no more.
///
/// It waits only for a batch's first row, so that it holds up no writer while it does.
pub fn complete_index(
    host: &mut dyn Host,
    table: &Arc<Table>,
    index: &Arc<Index>,
    after: Option<RowId>,
    end: RowId,
) -> Result<Option<RowId>> {
    const BATCH_ROWS: usize = 256;
    let (mut columns, tree) = (Columns::default(), host.txn().engine().tree(index.tree)?);
    let row = columns.add_table(Arc::clone(table), "");
    let terms = host.index_terms(&mut columns, index, &row)?;
    let keys = RowValues { columns, row, values: terms.keys };
    let (mut reader, programs) = TableReader::new(host, &keys, terms.predicate.as_ref())?;
    let mut entry =
        IndexEntry::new(table, index, tree, programs.results.iter().copied().zip(keys.values.iter().map(|key| key.ty)));
    reader.cursor.open_rows(RowId(after.map_or(1, |id| id.0 + 1)), end);
    let (mut last, mut bytes) = (None, Vec::new());
    for _ in 0..BATCH_ROWS {
        let (txn, heap) = (reader.host.txn(), &reader.tree);
        let Some(id) = reader.cursor.next(txn, heap, &reader.snapshot)?.map(|found| found.id) else { break };
        if txn.lock_row(heap, id, &reader.snapshot, RowLockMode::Share, last.is_none())? == Verdict::Busy {
            break;
        }
        last = Some(id);
        if txn.get_locked(heap, id, &mut bytes)?.is_none() || !reader.compute(&programs, id, &bytes)? {
            continue;
        }
        entry.encode(&reader.registers.values);
        entry.check_size(reader.host)?;
        for key in entry.keys() {
            let (txn, registers) = (reader.host.txn(), &reader.registers.values);
            if txn.index_has(&entry.tree, key, id)? {
                continue;
            } else if !entry.must_be_unique(registers) {
                txn.index_insert(&entry.tree, key, id)?;
            } else if txn.index_insert_unique(&entry.tree, key, id)?.is_some() {
                return Err(entry.about_key(duplicated(index), "is duplicated", registers, reader.host)?);
            }
        }
    }
    Ok(last)
}

/// The id of a table's last row, or zero.
pub fn last_row(host: &mut dyn Host, table: &Table) -> Result<RowId> {
    let (txn, mut cursor) = (host.txn(), Cursor::default());
    let (tree, snapshot) = (
        txn.engine().tree(table.tree().ok_or_else(|| Error::internal("the table has no stored rows"))?)?,
        txn.latest_snapshot(),
    );
    cursor.open_index(Bound::Unbounded, Bound::Unbounded, storage::Direction::Backward);
    let found = cursor.next(txn, &tree, &snapshot).map(|last| last.map_or(RowId(0), |last| last.id));
    txn.release(snapshot);
    found
}

fn duplicated(index: &Index) -> Error {
    error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name)
}

/// The position of the first of the values that `is_wrong` for some row.
pub fn find_wrong_value(
    host: &mut dyn Host,
    values: &RowValues,
    is_wrong: fn(&Value) -> bool,
) -> Result<Option<usize>> {
    let (mut reader, programs) = TableReader::new(host, values, None)?;
    while reader.next(&programs)?.is_some() {
        if let found @ Some(_) = programs.results.iter().position(|&result| is_wrong(&reader.registers.values[result]))
        {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Whether some row has a partition key, given by `key`, that `is_wrong`.
pub fn find_misfit(host: &mut dyn Host, key: &RowValues, is_wrong: &dyn Fn(&[&Value]) -> bool) -> Result<bool> {
    let (mut reader, programs) = TableReader::new(host, key, None)?;
    while reader.next(&programs)?.is_some() {
        if expr::with_args(&reader.registers.values, &programs.results, is_wrong) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Stores the values for each row as a row of a new tree. Gives its [`Table::copied_at`].
pub fn rewrite_rows(host: &mut dyn Host, values: &RowValues, target: &Tree) -> Result<u64> {
    let (mut reader, programs) = TableReader::new(host, values, None)?;
    loop {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && reader.next(&programs)?.is_some() {
            let mut row = Vec::new();
            types::row::put_count(programs.results.len(), &mut row);
            for (&result, value) in programs.results.iter().zip(&values.values) {
                types::row::put_column(value.ty.def(), &reader.registers.values[result], &mut row);
            }
            bytes += row.len();
            rows.push(row);
        }
        if !rows.is_empty() {
            reader.host.txn().insert_many(target, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        }
        if bytes < BATCH_BYTES {
            return Ok(reader.snapshot.number());
        }
    }
}
