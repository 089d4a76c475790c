//! A table's sample, summed up as PostgreSQL's `pg_stats` does it. Plans are made from the sample itself.
//!
//! A summary shows values to a client. So its rows are read afresh, through a snapshot.

use std::sync::Arc;

use base::{Result, RowId};
use catalog::{Generated, Table};
use storage::{Snapshot, Tree, Txn};
use types::{Order, TypeDef, Value, row};

use super::sample::{SAMPLE_ROWS, value_in};
use super::statistics::{PROPORTIONAL_SHARE, Statistics, is_kept};

/// How many common values and how many buckets there are at most, unless SET STATISTICS asks for fewer.
const DEFAULT_TARGET: usize = 100;
/// What PostgreSQL counts for a value that is stored apart from its row.
const LARGE_VALUE_WIDTH: usize = 18;

pub struct ColumnSummary {
    pub null_share: f64,
    pub average_width: usize,
    /// If it grows with the table, it is the share of the rows, negated. Zero if values cannot be compared.
    pub distinct: f64,
    /// Each with its share of the rows, the commonest first.
    pub common: Vec<(Value, f64)>,
    /// They part the other values into buckets of equal size.
    pub bounds: Vec<Value>,
    /// Between the order of the values and that of their rows.
    pub correlation: Option<f64>,
}

/// The sampled rows that a snapshot sees, of a table or of all in a hierarchy.
pub struct VisibleSample {
    /// In stored order.
    rows: Vec<SampledRow>,
    table_rows: f64,
}

struct SampledRow {
    table: Arc<Table>,
    row: Vec<u8>,
    next: Option<Vec<u8>>,
}

impl VisibleSample {
    /// Each table gives rows in proportion to its size.
    pub fn read(txn: &mut Txn, snapshot: &Snapshot, tables: &[(Arc<Table>, Tree)]) -> Result<VisibleSample> {
        let sizes = tables.iter().map(|(_, tree)| tree.estimate_entries()).collect::<Result<Vec<_>>>()?;
        let total = sizes.iter().sum::<u64>().max(1);
        let mut sample = VisibleSample { rows: Vec::new(), table_rows: 0.0 };
        for ((table, tree), size) in tables.iter().zip(sizes) {
            let wanted = (SAMPLE_ROWS as u64 * size).div_ceil(total).max(1) as usize;
            let (mut ids, before) = (tree.sample_ids(wanted)?, sample.rows.len());
            ids.sort_unstable();
            let mut get = |id| -> Result<_> {
                let mut row = Vec::new();
                Ok(txn.get(tree, id, snapshot, &mut row)?.map(|_| row))
            };
            for &id in &ids {
                if let Some(row) = get(id)? {
                    sample.rows.push(SampledRow { table: Arc::clone(table), row, next: get(RowId(id.0 + 1))? });
                }
            }
            let is_whole = ids.len() < wanted && size <= SAMPLE_ROWS as u64;
            let rows_for_each = if is_whole { 1.0 } else { (size as f64 / ids.len().max(1) as f64).max(1.0) };
            sample.table_rows += (sample.rows.len() - before) as f64 * rows_for_each;
        }
        Ok(sample)
    }

    /// Of a column of the table, or of the hierarchy's root. `None` if there is nothing to show.
    pub fn summary(&self, table: &Table, position: usize) -> Result<Option<ColumnSummary>> {
        let column = &table.columns[position];
        let target = column.tuning.statistics.and_then(|target| usize::try_from(target).ok()).unwrap_or(DEFAULT_TARGET);
        if self.rows.is_empty() || target == 0 || column.generated == Some(Generated::Expression { is_virtual: true }) {
            return Ok(None);
        }
        runtime::yield_point()?;
        let (mut values, mut neighbours) = (Vec::new(), Vec::new());
        for SampledRow { table: member, row, next } in &self.rows {
            let Some(position) = member.corresponding_column(table, position) else { return Ok(None) };
            values.push(value_in(row, member, position)?);
            neighbours.push(next.as_ref().map(|next| value_in(next, member, position)).transpose()?);
        }
        let def = column.ty.def();
        let widths = Vec::from_iter(values.iter().filter(|value| !value.is_null()).map(|value| width(def, value)));
        let mut summary = ColumnSummary {
            null_share: (values.len() - widths.len()) as f64 / values.len() as f64,
            average_width: widths.iter().sum::<usize>().checked_div(widths.len()).unwrap_or(def.len.max(0) as usize),
            distinct: 0.0,
            common: Vec::new(),
            bounds: Vec::new(),
            correlation: None,
        };
        if widths.is_empty() || !def.has_equality() {
            return Ok(Some(summary));
        }
        let mut statistics = Statistics::new(&values, &neighbours, (column.ty, column.pins()), self.table_rows);
        if self.rows.iter().all(|row| row.table.oid == table.oid) {
            statistics.refine(table, position);
        }
        let share = (statistics.distinct / self.table_rows).min(1.0 - summary.null_share);
        summary.distinct = if share > PROPORTIONAL_SHARE { -share } else { statistics.distinct.round() };
        let is_whole = values.len() as f64 >= self.table_rows;
        summary.add_distribution(&values, def, statistics.distinct, is_whole, target.min(DEFAULT_TARGET));
        Ok(Some(summary))
    }
}

impl ColumnSummary {
    fn add_distribution(&mut self, values: &[Value], def: &TypeDef, distinct: f64, is_whole: bool, target: usize) {
        let order = def.order();
        let mut sorted = Vec::from_iter(values.iter().filter(|value| is_kept(value)).enumerate());
        sorted.sort_by(|(_, a), (_, b)| order.compare(a, b));
        let runs = Vec::from_iter(sorted.chunk_by(|(_, a), (_, b)| order.compare(a, b).is_eq()));
        // Unless all values can be listed, one is common if chance hardly explains how often the sample has it.
        let usual = sorted.len() as f64 / distinct;
        let lists_all = is_whole || (runs.len() <= target && runs.iter().all(|run| run.len() > 1));
        let least = if lists_all { 2.0 } else { usual + 3.0 * usual.sqrt() + 3.0 };
        let mut common = Vec::from_iter(runs.iter().filter(|run| run.len() as f64 >= least));
        common.sort_by_key(|run| std::cmp::Reverse(run.len()));
        common.truncate(target);
        self.common = common.iter().map(|run| (run[0].1.clone(), run.len() as f64 / values.len() as f64)).collect();
        if def.is_ordered() {
            let is_rare = |run: &[(usize, &Value)]| common.iter().all(|other| other[0].0 != run[0].0);
            let rare = Vec::from_iter(runs.iter().filter(|run| is_rare(run)).flat_map(|run| *run).map(|it| it.1));
            self.bounds = histogram(&rare, order, target);
            self.correlation = correlation(sorted.iter().map(|&(place, _)| place));
        }
    }
}

fn histogram(sorted: &[&Value], order: Order, most_buckets: usize) -> Vec<Value> {
    let distinct = sorted.chunk_by(|a, b| order.compare(a, b).is_eq()).count();
    match distinct.saturating_sub(1).min(most_buckets) {
        0 => Vec::new(),
        buckets => (0..=buckets).map(|bound| sorted[bound * (sorted.len() - 1) / buckets].clone()).collect(),
    }
}

/// Spearman's rank correlation, from the place in the table that each value has, in the order of the values.
fn correlation(places: impl ExactSizeIterator<Item = usize>) -> Option<f64> {
    let count = places.len() as f64;
    let squares: f64 = places.enumerate().map(|(rank, place)| rank.abs_diff(place).pow(2) as f64).sum();
    (count > 1.0).then(|| 1.0 - 6.0 * squares / (count * (count * count - 1.0)))
}

fn width(def: &TypeDef, value: &Value) -> usize {
    match value {
        _ if def.len > 0 => def.len as usize,
        Value::Large(_) => LARGE_VALUE_WIDTH,
        Value::Text(text) => text.len() + 1,
        _ => {
            let mut stored = Vec::new();
            row::put_column(def, value, &mut stored);
            stored.len()
        }
    }
}
