//! Tests a table's rows for DDL.

use base::{Result, RowId};
use ir::RowExprs;
use types::Value;

use crate::Host;
use crate::maintenance::table_reader::TableReader;

/// The rows to test.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    All,
    /// For values that are the same in every row.
    First,
    /// Those of these that exist.
    Listed(&'a [RowId]),
}

/// The position of the first of the values that `is_wrong` for some row.
pub fn find_wrong_value(
    host: &mut dyn Host,
    values: &RowExprs,
    rows: Rows<'_>,
    is_wrong: fn(&Value) -> bool,
) -> Result<Option<usize>> {
    let (mut reader, compute, results) = TableReader::for_values(host, values)?;
    let mut listed = if let Rows::Listed(ids) = rows { Some(ids.iter()) } else { None };
    loop {
        match listed.as_mut().map(Iterator::next) {
            Some(Some(&id)) if reader.fetch(id, false)? => {}
            Some(Some(_)) => continue,
            None if reader.next()?.is_some() => {}
            _ => break,
        }
        compute.run(&mut reader)?;
        if let found @ Some(_) = results.iter().position(|&result| is_wrong(&reader.registers.values[result])) {
            return Ok(found);
        } else if let Rows::First = rows {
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
