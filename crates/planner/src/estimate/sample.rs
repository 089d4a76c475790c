//! A uniform sample of a table's rows.
//!
//! It is drawn when a choice first depends on it, which takes about a millisecond for a table in memory, so nobody has to run
//! ANALYZE. Storage picks the same rows each time. So what is kept here is only a cache of their values, and neither renewing it
//! nor a restart changes a plan unless the table has changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base::Result;
use catalog::{DistinctCounts, Table};
use runtime::{Instant, Mutex};
use storage::Tree;
use types::{DefinitionId, Pins, Value, row};

use super::statistics::Statistics;

pub const SAMPLE_ROWS: usize = 1000;
/// A sample of wide rows has fewer.
const MAX_SAMPLE_BYTES: usize = 2 << 20;
/// The copies are renewed when they are this old, or the table has changed in size by this factor.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_SIZE_CHANGE: f64 = 1.5;

pub struct Sample {
    /// Each stored row, with the one after it in the table.
    rows: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub table_rows: f64,
    taken: Instant,
    /// The types of the columns then. Under another definition the same bytes may mean something else.
    types: Vec<(DefinitionId, Pins)>,
    /// What ANALYZE had counted then.
    counts: Option<Arc<DistinctCounts>>,
    /// By the column's position.
    columns: Mutex<BTreeMap<usize, Arc<Statistics>>>,
}

impl Sample {
    /// Has the table's rows read afresh when they are next needed.
    pub fn forget(tree: &Tree) {
        *tree.notes().lock() = None;
    }

    /// `None` if it would have no row.
    pub fn of(tree: &Tree, table: &Table, table_rows: f64) -> Result<Option<Arc<Sample>>> {
        let known = tree.notes().lock().as_ref().and_then(|notes| notes.downcast_ref::<Arc<Sample>>().cloned());
        if let Some(known) = known
            && (known.table_rows / table_rows).max(table_rows / known.table_rows) < MAX_SIZE_CHANGE
            && known.types.iter().map(|(ty, _)| *ty).eq(table.columns.iter().map(|column| column.ty.handle()))
            && known.counts == table.distinct_counts
            && known.taken.elapsed() < MAX_AGE
        {
            return Ok(Some(known));
        }
        let (mut rows, mut bytes) = (tree.sample(SAMPLE_ROWS)?, 0);
        rows.retain(|(row, next)| {
            bytes += row.len() + next.as_ref().map_or(0, Vec::len);
            bytes <= MAX_SAMPLE_BYTES
        });
        if rows.is_empty() {
            return Ok(None);
        }
        let types = table.columns.iter().map(|column| (column.ty.handle(), column.pins())).collect();
        let (taken, counts) = (runtime::now(), table.distinct_counts.clone());
        let fresh = Arc::new(Sample { rows, table_rows, taken, types, counts, columns: Mutex::default() });
        *tree.notes().lock() = Some(Box::new(Arc::clone(&fresh)));
        Ok(Some(fresh))
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().map(|(row, _)| &row[..])
    }

    /// `None` if the column's values cannot be compared.
    pub fn statistics(&self, table: &Table, position: usize) -> Result<Option<Arc<Statistics>>> {
        if let Some(known) = self.columns.lock().get(&position) {
            return Ok(Some(Arc::clone(known)));
        }
        let Some(mut fresh) = self.own_statistics(table, position)? else { return Ok(None) };
        fresh.refine(table, position);
        let fresh = Arc::new(fresh);
        self.columns.lock().insert(position, Arc::clone(&fresh));
        Ok(Some(fresh))
    }

    /// The same, without what ANALYZE has counted.
    pub fn own_statistics(&self, table: &Table, position: usize) -> Result<Option<Statistics>> {
        let column = &table.columns[position];
        if !column.ty.def().has_equality() {
            return Ok(None);
        }
        let (mut values, mut neighbours) = (Vec::new(), Vec::new());
        for (row, next) in &self.rows {
            values.push(value_in(row, table, position)?);
            neighbours.push(next.as_ref().map(|next| value_in(next, table, position)).transpose()?);
        }
        Ok(Some(Statistics::new(&values, &neighbours, (column.ty, column.pins()), self.table_rows)))
    }
}

pub fn value_in(row: &[u8], table: &Table, column: usize) -> Result<Value> {
    let (mut slot, def) = ([Value::Null], table.columns[column].ty.def());
    let is_stored = row::decode(row, &[row::ColumnToDecode { column, register: 0, def }], &mut slot)? > column;
    let [value] = if is_stored { slot } else { [table.columns[column].missing.clone()] };
    Ok(value)
}
