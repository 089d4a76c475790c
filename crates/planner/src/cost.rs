//! The cost model. One unit is about what a sequential scan spends on a hundred rows.

use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier, TableFunction};
use types::Value;

pub const SCANNED_ROW: f64 = 0.01;
pub const EXPRESSION: f64 = 0.0025;
/// A call of a function that users have defined.
pub const ROUTINE: f64 = 0.2;
/// Starting the inner side of a loop again.
pub const RESCAN: f64 = 0.008;
/// Finding a key in an index.
pub const DESCENT: f64 = 0.12;
pub const INDEX_ENTRY: f64 = 0.012;
/// The row of an entry, if it lies near the last one, and if it does not.
pub const NEARBY_ROW: f64 = 0.018;
pub const SCATTERED_ROW: f64 = 0.08;
/// Reading a page that is not in the buffer pool, by itself and in the course of a scan.
pub const PAGE_MISS: f64 = 4.0;
pub const SEQUENTIAL_MISS: f64 = 1.0;
/// Looking a row's key up in a hash table, and putting a row into one.
pub const PROBED_ROW: f64 = 0.012;
pub const HASHED_ROW: f64 = 0.03;
/// What those are multiplied by when the table outgrows `work_mem`.
pub const SPILL_FACTOR: f64 = 4.0;
pub const HASHED_ROW_BYTES: f64 = 120.0;
pub const SORTED_ROW: f64 = 0.05;
/// A row that a sort under a limit drops at once.
pub const REJECTED_ROW: f64 = 0.008;
/// Added to what a setting has switched off, so that it is used only when nothing else will do.
pub const DISABLED: f64 = 1e10;

/// A table is taken to have at least this many rows, since an empty one is usually about to be filled.
pub const MIN_TABLE_ROWS: u64 = 10;
/// Below this, any index that narrows a scan is taken: the loss is small at worst.
pub const SMALL_TABLE_ROWS: f64 = 1000.0;
/// A statement is planned again when a table whose size mattered has grown by this factor.
pub const GROWTH_FACTOR: u64 = 4;
pub const VIRTUAL_TABLE_ROWS: f64 = 1000.0;
/// The least share of those that a filter is taken to keep. They have no statistics, and a guess of one row invites loops.
pub const VIRTUAL_TABLE_SHARE: f64 = 0.2;
pub const FUNCTION_ROWS: f64 = 100.0;
/// The most rows that an IN subquery may be expected to give, to be made an array rather than a hash table.
pub const SHORT_LIST_ROWS: f64 = 10_000.0;
pub const UNKNOWN_LIMIT: f64 = 100.0;
/// The share of its rows that a cursor is planned for.
pub const CURSOR_SHARE: f64 = 0.1;
pub const GROUPS: f64 = 200.0;
/// How often a correlated plan is expected to run.
pub const LOOPS: f64 = 100.0;
/// How many rounds a recursion is expected to take, and how many rows each to give.
pub const ROUNDS: f64 = 10.0;
pub const ROUND_ROWS: f64 = 10.0;
/// Estimates are capped, so that products of them stay finite.
pub const MAX_ROWS: f64 = 1e100;

pub const EQUAL: f64 = 0.005;
pub const INEQUAL: f64 = 1.0 / 3.0;
pub const BETWEEN: f64 = 0.005;

/// What a plan costs, by when it is paid.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Once in an execution, however often the plan is run in it: a hash table that is kept, for example.
    pub once: f64,
    /// In each run, before the first row.
    pub startup: f64,
    /// In each run, spread evenly over its rows.
    pub run: f64,
}

impl Cost {
    pub fn running(run: f64) -> Cost {
        Cost { once: 0.0, startup: 0.0, run }
    }

    pub fn total(self) -> f64 {
        self.once + self.each()
    }

    /// Of one more whole run.
    pub fn each(self) -> f64 {
        self.startup + self.run
    }

    /// Of one of `loops` runs, each of which is read for a `fraction` of its rows.
    pub fn expected(self, loops: f64, fraction: f64) -> f64 {
        self.once / loops + self.startup + self.run * fraction
    }

    /// Under an operator that reads all rows, and does `work`, before it gives one.
    pub fn blocked(self, work: f64) -> Cost {
        Cost { once: self.once, startup: self.each() + work, run: 0.0 }
    }

    /// The same, if the operator can keep what it has read for later runs.
    pub fn kept(self, work: f64, is_reusable: bool) -> Cost {
        if is_reusable { Cost { once: self.total() + work, ..Cost::default() } } else { self.blocked(work) }
    }

    pub fn plus_run(self, work: f64) -> Cost {
        Cost { run: self.run + work, ..self }
    }

    /// With the penalty for a method that is switched off.
    pub fn if_enabled(self, is_enabled: bool) -> Cost {
        Cost { startup: self.startup + if is_enabled { 0.0 } else { DISABLED }, ..self }
    }
}

impl std::ops::Add for Cost {
    type Output = Cost;

    fn add(self, other: Cost) -> Cost {
        Cost { once: self.once + other.once, startup: self.startup + other.startup, run: self.run + other.run }
    }
}

/// What the work of a hash table is multiplied by as its rows outgrow the processor's caches.
pub fn cache_factor(rows: f64) -> f64 {
    const CACHED_ROWS: f64 = 10_000.0;
    (1.0 + 0.5 * (rows / CACHED_ROWS).log2()).clamp(1.0, SPILL_FACTOR - 1.0)
}

/// Of sorting `rows`, of which only the first `kept` may be wanted.
pub fn sort(rows: f64, kept: Option<f64>) -> f64 {
    // The rows that are ever among the best so far, if they come in random order.
    let admitted = kept.map_or(rows, |kept| (kept * (1.0 + (rows / kept.max(1.0)).max(1.0).ln())).min(rows));
    admitted * SORTED_ROW * (1.0 + cache_factor(admitted)) / 2.0 + (rows - admitted) * REJECTED_ROW
}

pub fn array_length(array: &Expr) -> f64 {
    match &array.strip_relabel().kind {
        ExprKind::Array(items) => items.len() as f64,
        ExprKind::Const(Value::Array(array)) => array.items.len() as f64,
        _ => 10.0,
    }
}

pub fn function_rows(calls: &[TableFunction]) -> f64 {
    let rows = |function: &TableFunction| match &function.call.kind {
        ExprKind::Call { function: called, args } if function.call.is_set_returning() => {
            match (called.name, &args.iter().map(Expr::as_const).collect::<Vec<_>>()[..]) {
                ("generate_series", &[Some(&Value::Int(first)), Some(&Value::Int(last))]) => {
                    last as f64 - first as f64 + 1.0
                }
                ("unnest", [_]) => array_length(&args[0]),
                _ => FUNCTION_ROWS,
            }
        }
        _ => 1.0,
    };
    calls.iter().map(rows).fold(1.0, f64::max)
}

/// The selectivity of a condition, going by its form alone.
pub fn guess(condition: &Expr) -> f64 {
    guess_at(condition, 0)
}

fn guess_at(condition: &Expr, depth: u32) -> f64 {
    const MAX_DEPTH: u32 = 8;
    let of = |part| guess_at(part, depth + 1);
    match &condition.kind {
        _ if depth > MAX_DEPTH => 0.5,
        ExprKind::And(parts) => parts.iter().map(of).product(),
        ExprKind::Or(parts) => 1.0 - parts.iter().map(|part| 1.0 - of(part)).product::<f64>(),
        ExprKind::Not(part) => 1.0 - of(part),
        ExprKind::IsNull(_) => EQUAL,
        ExprKind::IsDistinct { .. } => 1.0 - EQUAL,
        ExprKind::Quantified { quantifier: Quantifier::Any, array, .. } => (EQUAL * array_length(array)).min(0.5),
        _ => match condition.comparison() {
            Some((Comparison::Eq, ..)) => EQUAL,
            Some((Comparison::Ne, ..)) => 1.0 - EQUAL,
            Some(_) => INEQUAL,
            None => 0.5,
        },
    }
}
