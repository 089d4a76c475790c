//! The cost model. One unit is about what a sequential scan spends on a hundred rows.

use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier};
use types::Value;

pub const SCANNED_ROW: f64 = 0.01;
pub const EXPRESSION: f64 = 0.0025;
pub const DESCENT: f64 = 0.08;
/// An entry of an index, and its row.
pub const INDEXED_ROW: f64 = 0.06;
pub const HASHED_ROW: f64 = 0.02;
/// What hashing a row is multiplied by when its table outgrows `work_mem`.
pub const SPILL_FACTOR: f64 = 4.0;
pub const HASHED_ROW_BYTES: f64 = 150.0;
pub const SORTED_ROW: f64 = 0.04;
/// Added to what a setting has switched off, so that it is used only when nothing else will do.
pub const DISABLED: f64 = 1e10;

/// A table is taken to have at least this many rows, since an empty one is usually about to be filled.
pub const MIN_TABLE_ROWS: u64 = 10;
/// Below this, any index that narrows a scan is taken without a look at the data: the loss is small at worst.
pub const SMALL_TABLE_ROWS: f64 = 1000.0;
/// A statement is planned again when a table whose size mattered has grown by this factor.
pub const GROWTH_FACTOR: u64 = 4;
pub const VIRTUAL_TABLE_ROWS: f64 = 1000.0;
/// The least share of those that a filter is taken to keep. They have no statistics, and a guess of one row invites loops.
pub const VIRTUAL_TABLE_SHARE: f64 = 0.2;
pub const FUNCTION_ROWS: f64 = 1000.0;
/// The most rows that an IN subquery may be expected to give, to be made an array rather than a hash table.
pub const SHORT_LIST_ROWS: f64 = 10_000.0;
pub const UNKNOWN_LIMIT: f64 = 100.0;
pub const GROUPS: f64 = 200.0;

pub const EQUAL: f64 = 0.005;
pub const INEQUAL: f64 = 1.0 / 3.0;
pub const BETWEEN: f64 = 0.005;

pub fn penalty(enabled: bool) -> f64 {
    if enabled { 0.0 } else { DISABLED }
}

pub fn array_length(array: &Expr) -> f64 {
    match &array.strip_relabel().kind {
        ExprKind::Array(items) => items.len() as f64,
        ExprKind::Const(Value::Array(array)) => array.items.len() as f64,
        _ => 10.0,
    }
}

/// The share of rows that pass, going by the condition's form alone.
pub fn guess(condition: &Expr) -> f64 {
    selectivity(condition, 0)
}

fn selectivity(condition: &Expr, depth: u32) -> f64 {
    const MAX_DEPTH: u32 = 8;
    let of = |part| selectivity(part, depth + 1);
    match &condition.kind {
        _ if depth > MAX_DEPTH => 0.5,
        ExprKind::And(parts) => parts.iter().map(of).product(),
        ExprKind::Or(parts) => 1.0 - parts.iter().map(|part| 1.0 - of(part)).product::<f64>(),
        ExprKind::Not(part) => 1.0 - of(part),
        ExprKind::IsNull(_) => EQUAL,
        ExprKind::Quantified { quantifier: Quantifier::Any, array, .. } => (EQUAL * array_length(array)).min(0.5),
        _ => match condition.comparison() {
            Some((Comparison::Eq, ..)) => EQUAL,
            Some((Comparison::Ne, ..)) => 1.0 - EQUAL,
            Some(_) => INEQUAL,
            None => 0.5,
        },
    }
}
