//! Fills a table's new tree, and keeps it and its indexes up with the writers of the old one. [`TableCopy`] has the protocol.

use std::sync::Arc;

use base::{Result, RowId};
use catalog::{Index, Table};
use expr::Register;
use ir::RowExprs;
use storage::TableCopy;
use types::{Value, row};

use crate::Host;
use crate::maintenance::table_reader::TableReader;
use crate::write::large_values;

/// Stores the `values` of each old row as its new version.
pub fn load_rows(host: &mut dyn Host, values: &RowExprs, copy: &mut TableCopy) -> Result<()> {
    let (mut reader, compute, results) = TableReader::for_values(host, values)?;
    let mut row = Vec::new();
    while let Some(id) = reader.next()? {
        compute.run(&mut reader)?;
        encode(values, &results, &reader.registers.values, &mut row);
        let txn = reader.host.txn();
        let stored = large_values::store_apart(txn, copy.target(), &row)?;
        copy.load_row(txn, id, reader.writer, &stored)?;
    }
    copy.end_load(reader.host.txn())
}

fn encode(values: &RowExprs, results: &[Register], registers: &[Value], row: &mut Vec<u8>) {
    row.clear();
    row::put_count(results.len(), row);
    for (&result, value) in results.iter().zip(&values.values) {
        row::put_column(value.ty.def(), &registers[result], row);
    }
}

/// Deletes the index entries of those of the rows that exist.
pub fn unindex_rows(host: &mut dyn Host, table: &Arc<Table>, index: &Arc<Index>, ids: &[RowId]) -> Result<()> {
    let (mut reader, mut indexer) = TableReader::for_index(host, table, index)?;
    for &id in ids {
        if reader.fetch(id, false)? {
            indexer.compute_old_keys(&mut reader)?;
            indexer.load_recorded_keys(id, None, reader.host.txn())?;
            indexer.delete(id, reader.host.txn())?;
        }
    }
    Ok(())
}

/// Inserts the index entries of those of the rows that exist.
pub fn index_rows(host: &mut dyn Host, table: &Arc<Table>, index: &Arc<Index>, ids: &[RowId]) -> Result<()> {
    let (mut reader, mut indexer) = TableReader::for_index(host, table, index)?;
    for &id in ids {
        if reader.fetch(id, false)? {
            indexer.compute_keys(&mut reader)?;
            indexer.insert(id, &reader.registers.values, reader.host)?;
        }
    }
    Ok(())
}

/// Makes these rows of the copy anew, from the old ones as the copy's round sees them.
pub fn convert_rows(host: &mut dyn Host, values: &RowExprs, copy: &mut TableCopy, ids: &[RowId]) -> Result<()> {
    let (mut reader, compute, results) = TableReader::for_values(host, values)?;
    reader.read_as_of(copy.snapshot());
    let (target, mut row) = (copy.target().clone(), Vec::new());
    for &id in ids {
        let exists = reader.fetch(id, false)?;
        if exists {
            compute.run(&mut reader)?;
            encode(values, &results, &reader.registers.values, &mut row);
        }
        let txn = reader.host.txn();
        large_values::replace(txn, &target, id, None, exists.then_some(&row), |txn, stored| {
            copy.catch_up_row(txn, id, stored.map(|stored| (reader.writer, stored)))
                .map(|()| storage::WriteOutcome::Done)
        })
        .map(drop)?;
    }
    Ok(())
}
