//! What is known of a column: a sorted sample of its values.
//!
//! A column is sampled when a choice first depends on it, and again once its table has changed in size or the sample has
//! aged. Samples are kept with the tree, in memory only.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base::Result;
use catalog::Table;
use runtime::Instant;
use storage::Tree;
use types::{DefinitionId, Order, Pins, Value, row};

const SAMPLE_ROWS: usize = 1000;
/// Larger values are counted, and not kept.
const MAX_VALUE_BYTES: usize = 256;
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_SIZE_CHANGE: f64 = 1.5;

pub(crate) struct Statistics {
    /// The column's type when it was sampled. The sample outlives the statement, so it pins what it points at.
    ty: DefinitionId,
    _pins: Pins,
    order: Order,
    /// Without NULLs.
    pub sorted: Vec<Value>,
    pub null_share: f64,
    pub distinct: f64,
    /// The share of the rows that a value has if the sample does not hold it twice.
    rare_share: f64,
    pub table_rows: f64,
    taken: Instant,
}

type ByColumn = BTreeMap<usize, Arc<Statistics>>;

/// Has the table sampled afresh when it is next planned for.
pub fn forget_statistics(tree: &Tree) {
    *tree.notes().lock() = None;
}

impl Statistics {
    /// `None` if the sample shows nothing.
    pub fn of(tree: &Tree, table: &Table, column: usize, rows: f64) -> Result<Option<Arc<Statistics>>> {
        let is_current = |known: &Arc<Statistics>| {
            known.ty == table.columns[column].ty.handle()
                && (known.table_rows / rows).max(rows / known.table_rows) < MAX_SIZE_CHANGE
                && known.taken.elapsed() < MAX_AGE
        };
        let known =
            tree.notes().lock().as_ref().and_then(|notes| notes.downcast_ref::<ByColumn>()?.get(&column).cloned());
        if let Some(known) = known.filter(is_current) {
            return Ok(Some(known));
        }
        let Some(fresh) = Statistics::sample(tree, table, column, rows)?.map(Arc::new) else { return Ok(None) };
        if let Some(all) =
            tree.notes().lock().get_or_insert_with(|| Box::new(ByColumn::new())).downcast_mut::<ByColumn>()
        {
            all.insert(column, Arc::clone(&fresh));
        }
        Ok(Some(fresh))
    }

    fn sample(tree: &Tree, table: &Table, column: usize, table_rows: f64) -> Result<Option<Statistics>> {
        let (def, rows) = (table.columns[column].ty.def(), tree.sample(SAMPLE_ROWS)?);
        if rows.is_empty() || !def.has_equality() {
            return Ok(None);
        }
        let value_in = |row: &[u8]| -> Result<Value> {
            let mut slot = [Value::Null];
            let is_stored = row::decode(row, &[row::ColumnToDecode { column, register: 0, def }], &mut slot)? > column;
            let [value] = if is_stored { slot } else { [table.columns[column].missing.clone()] };
            Ok(value)
        };
        let is_large = |value: &Value| matches!(value, Value::Large(_));
        let (mut sorted, mut nulls, mut pairs, mut changes) = (Vec::new(), 0, 1.0, 1.0);
        for (row, next) in &rows {
            let value = value_in(row)?;
            if let Some(next) = next.as_ref().filter(|_| !value.is_null()) {
                let next = value_in(next)?;
                pairs += 1.0;
                changes += f64::from(is_large(&value) || is_large(&next) || def.compare(&value, &next).is_ne());
            }
            nulls += usize::from(value.is_null());
            sorted.extend(
                (!value.is_null() && !is_large(&value) && value.memory_bytes() <= MAX_VALUE_BYTES).then_some(value),
            );
        }
        sorted.sort_unstable_by(|a, b| def.compare(a, b));
        let runs: Vec<_> = sorted.chunk_by(|a, b| def.compare(a, b).is_eq()).map(<[Value]>::len).collect();
        let large = rows.len() - nulls - sorted.len();
        let (seen, once) = ((runs.len() + large) as f64, (runs.iter().filter(|&&run| run == 1).count() + large) as f64);
        let null_share = nulls as f64 / rows.len() as f64;
        let sampled = ((rows.len() - nulls) as f64).max(1.0);
        let present = (table_rows * (1.0 - null_share)).max(sampled);
        // The estimator of Haas and Stokes misses small groups. Those are often stored together, as the lines of an order
        // are, and there are no more values than stretches of equal ones.
        let by_repeats = sampled * seen / (sampled - once + once * sampled / present);
        let distinct = by_repeats.min(present * changes / pairs).max(seen).clamp(1.0, present);
        let rare_share = (1.0 - null_share) * once.max(0.5) / sampled / (distinct - (seen - once)).max(1.0);
        let (order, taken) = (def.order(), runtime::now());
        let (ty, _pins) = (table.columns[column].ty.handle(), table.columns[column].pins());
        Ok(Some(Statistics { ty, _pins, order, sorted, null_share, distinct, rare_share, table_rows, taken }))
    }

    fn share_of(&self, count: f64) -> f64 {
        (1.0 - self.null_share) * count / self.sorted.len().max(1) as f64
    }

    fn count_below(&self, value: &Value, or_equal: bool) -> usize {
        self.sorted.partition_point(|item| {
            let order = self.order.compare(item, value);
            order.is_lt() || (or_equal && order.is_eq())
        })
    }

    pub fn share_equal(&self, value: &Value) -> f64 {
        match self.count_below(value, true) - self.count_below(value, false) {
            _ if value.is_null() => 0.0,
            0 | 1 => self.rare_share,
            count => self.share_of(count as f64),
        }
    }

    pub fn share_below(&self, value: &Value, or_equal: bool) -> f64 {
        let count = self.count_below(value, or_equal);
        // Between two sampled integers or dates, the rest are taken to lie evenly.
        match (self.sorted.get(count.wrapping_sub(1)), value, self.sorted.get(count)) {
            (Some(&Value::Int(low)), &Value::Int(value), Some(&Value::Int(high))) if low < high => {
                self.share_of(count as f64 - 0.5 + (value as f64 - low as f64) / (high as f64 - low as f64).max(1.0))
            }
            _ => self.share_of(count as f64),
        }
    }
}
