//! What is known of a column or an expression: its sampled values in order, and what follows from them.

use catalog::Table;
use types::{Order, Pins, Type, Value};

/// Larger values are counted, and not kept.
const MAX_VALUE_BYTES: usize = 256;
/// A column with more distinct values than this share of its rows is taken to gain more as the table grows.
pub const PROPORTIONAL_SHARE: f64 = 0.1;
/// ANALYZE's count is outdated once the sample's own estimate has moved by this factor.
const MAX_DRIFT: f64 = 3.0;

pub fn is_kept(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Large(_)) && value.memory_bytes() <= MAX_VALUE_BYTES
}

pub struct Statistics {
    /// The values outlive the statement, so they pin the types that they point at.
    _pins: Pins,
    order: Order,
    /// Without NULLs.
    sorted: Vec<Value>,
    pub null_share: f64,
    pub distinct: f64,
    /// How many values the sample holds more than once, and the share of the rows that all others have together.
    repeated: f64,
    rest_share: f64,
    /// The share of the rows whose neighbour in the table is also near them in this order.
    pub clustering: f64,
    pub table_rows: f64,
}

impl Statistics {
    /// `neighbours` has, for any number of the `values`, the value in the next row of the table.
    pub fn new(
        values: &[Value],
        neighbours: &[Option<Value>],
        (ty, _pins): (Type, Pins),
        table_rows: f64,
    ) -> Statistics {
        let order = ty.def().order();
        let mut sorted = Vec::from_iter(values.iter().filter(|value| is_kept(value)).cloned());
        sorted.sort_unstable_by(|a, b| order.compare(a, b));
        let (mut pairs, mut changes, mut near) = (1.0, 1.0, 0.0);
        for (value, next) in values.iter().zip(neighbours).filter(|(value, _)| !value.is_null()) {
            let Some(next) = next else { continue };
            pairs += 1.0;
            if is_kept(value) && is_kept(next) {
                let (low, high) = if order.compare(value, next).is_lt() { (value, next) } else { (next, value) };
                let above = sorted.get(sorted.partition_point(|item| order.compare(item, low).is_le()));
                changes += f64::from(order.compare(low, high).is_ne());
                near += f64::from(above.is_none_or(|above| order.compare(above, high).is_ge()));
            } else {
                changes += 1.0;
            }
        }
        let runs = Vec::from_iter(sorted.chunk_by(|a, b| order.compare(a, b).is_eq()).map(<[Value]>::len));
        let nulls = values.iter().filter(|value| value.is_null()).count();
        let large = values.len() - nulls - sorted.len();
        let (seen, once) = ((runs.len() + large) as f64, (runs.iter().filter(|&&run| run == 1).count() + large) as f64);
        let null_share = nulls as f64 / values.len() as f64;
        let sampled = ((values.len() - nulls) as f64).max(1.0);
        let present = (table_rows * (1.0 - null_share)).max(sampled);
        // The estimator of Haas and Stokes misses small groups. Those are often stored together, as the lines of an order
        // are, and there are no more values than stretches of equal ones.
        let by_repeats = sampled * seen / (sampled - once + once * sampled / present);
        let distinct = by_repeats.min(present * changes / pairs).max(seen).clamp(1.0, present);
        let (repeated, rest_share) = (seen - once, (1.0 - null_share) * once.max(0.5) / sampled);
        let clustering = near / pairs;
        Statistics { _pins, order, sorted, null_share, distinct, repeated, rest_share, clustering, table_rows }
    }

    /// Takes ANALYZE's count of the column's values, if the sample still looks as it did then.
    pub fn refine(&mut self, table: &Table, position: usize) {
        let Some(counts) = table.distinct_counts.as_ref().filter(|it| Some(it.tree) == table.tree()) else { return };
        let Some(Some(count)) = counts.columns.get(position) else { return };
        let (counted, rows) = (count.counted as f64, counts.rows as f64);
        let growth = if counted > PROPORTIONAL_SHARE * rows { self.table_rows / rows } else { 1.0 };
        let drift = self.distinct / (count.sampled as f64 * growth);
        // A sample that holds every value twice needs no help.
        if (1.0 / MAX_DRIFT..MAX_DRIFT).contains(&drift) && self.distinct > self.repeated {
            self.distinct = (counted * growth).min(self.table_rows * (1.0 - self.null_share)).max(self.repeated + 1.0);
        }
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
            0 | 1 => self.rest_share / (self.distinct - self.repeated).max(1.0),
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
