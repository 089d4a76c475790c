//! Validates or rewrites all of a table's rows. The caller's lock keeps writers out.

use base::Result;
use ir::RowExprs;
use storage::{Backdating, LastChange, Tree};
use types::Value;

use crate::Host;
use crate::maintenance::table_reader::TableReader;

/// How much of a table is written at a time.
const BATCH_BYTES: usize = 256 << 10;

/// The position of the first of the values that `is_wrong` for some row.
/// If the values `are_uniform`, which is the same for all rows, only one row is read.
pub fn find_wrong_value(
    host: &mut dyn Host,
    values: &RowExprs,
    are_uniform: bool,
    is_wrong: fn(&Value) -> bool,
) -> Result<Option<usize>> {
    let (mut reader, compute, results) = TableReader::for_values(host, values)?;
    while reader.next()?.is_some() {
        compute.run(&mut reader)?;
        if let found @ Some(_) = results.iter().position(|&result| is_wrong(&reader.registers.values[result])) {
            return Ok(found);
        } else if are_uniform {
            break;
        }
    }
    Ok(None)
}

/// Whether some row has a partition key, given by `key`, that `is_wrong`.
pub fn any_partition_key(host: &mut dyn Host, key: &RowExprs, is_wrong: &dyn Fn(&[&Value]) -> bool) -> Result<bool> {
    let (mut reader, compute, results) = TableReader::for_values(host, key)?;
    while reader.next()?.is_some() {
        compute.run(&mut reader)?;
        if expr::with_args(&reader.registers.values, &results, is_wrong) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Stores the values for each row as a row of a new tree, where older snapshots see them too.
pub fn rewrite_rows(host: &mut dyn Host, values: &RowExprs, target: &Tree, last_change: LastChange) -> Result<()> {
    host.txn().begin_rewrite(target, last_change);
    let (mut reader, compute, results) = TableReader::for_values(host, values)?;
    loop {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && reader.next()?.is_some() {
            compute.run(&mut reader)?;
            let mut row = Vec::new();
            types::row::put_count(results.len(), &mut row);
            for (&result, value) in results.iter().zip(&values.values) {
                types::row::put_column(value.ty.def(), &reader.registers.values[result], &mut row);
            }
            bytes += row.len();
            rows.push(row);
        }
        if !rows.is_empty() {
            reader.host.txn().insert_many(target, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        }
        if bytes < BATCH_BYTES {
            reader.host.txn().backdate(target, Backdating::None);
            return Ok(());
        }
    }
}
