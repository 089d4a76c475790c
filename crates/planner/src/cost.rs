//! The cost model. One unit is about what a sequential scan spends on a hundred rows.
//!
//! There are no statistics on columns, so selectivities are fixed guesses.

use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier};
use types::Value;

use crate::analyze::comparison;

pub const SCANNED_ROW: f64 = 0.01;
pub const EXPRESSION: f64 = 0.0025;
pub const DESCENT: f64 = 0.08;
pub const HASHED_ROW: f64 = 0.02;
pub const SORTED_ROW: f64 = 0.04;
/// Added to what a setting has switched off, so that it is used only when nothing else will do.
pub const DISABLED: f64 = 1e10;

/// A table is taken to have at least this many rows, since an empty one is usually about to be filled.
pub const MIN_TABLE_ROWS: u64 = 1000;
/// A join is planned again when one of its tables has grown by this factor.
pub const GROWTH_FACTOR: u64 = 4;
pub const VIRTUAL_TABLE_ROWS: f64 = 1000.0;
pub const FUNCTION_ROWS: f64 = 1000.0;
/// The most rows that an IN subquery may be expected to give, to be made an array rather than a hash table.
pub const SHORT_LIST_ROWS: f64 = 10_000.0;
pub const GROUPS: f64 = 200.0;

pub const EQUAL: f64 = 0.005;
pub const INEQUAL: f64 = 1.0 / 3.0;
pub const BETWEEN: f64 = 0.01;

pub fn penalty(enabled: bool) -> f64 {
    if enabled { 0.0 } else { DISABLED }
}

pub fn array_length(array: &Expr) -> f64 {
    match &array.unlabelled().kind {
        ExprKind::Array(items) => items.len() as f64,
        ExprKind::Const(Value::Array(array)) => array.items.len() as f64,
        _ => 10.0,
    }
}

pub fn selectivity_of_all(conditions: &[Expr]) -> f64 {
    conditions.iter().map(|condition| selectivity(condition, 0)).product()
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
        _ => match comparison(condition) {
            Some((Comparison::Eq, ..)) => EQUAL,
            Some((Comparison::Ne, ..)) => 1.0 - EQUAL,
            Some(_) => INEQUAL,
            None => 0.5,
        },
    }
}
