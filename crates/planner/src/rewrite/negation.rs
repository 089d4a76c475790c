//! Brings logic into negation normal form, and takes off the wrappers that query builders put around a condition.
//!
//! `NOT (id > 100 OR (kind = 'a') = false)` becomes `id <= 100 AND kind = 'a'`, which indexes, joins and estimates know. Each
//! step holds in three-valued logic, and keeps the order in which the parts are computed.

use base::Result;
use functions::{Comparison, Function, Intrinsic};
use ir::{Expr, ExprKind, Quantifier, SubqueryKind};
use types::Value;

use crate::fold::take;

pub fn push_negations(expr: &mut Expr) -> Result<()> {
    base::stack::check()?;
    while let Some(simpler) = simplified(expr) {
        *expr = simpler;
    }
    expr.for_each_child_mut(&mut push_negations)
}

/// The same for a filter, where NULL is as good as false.
pub fn simplify_filter(filter: &mut Expr) -> Result<()> {
    push_negations(filter)?;
    unwrap_truth_tests(filter)
}

/// Only what is built of other conditions is unwrapped. An index may be on a plain boolean as it is written.
fn is_condition(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::And(_) | ExprKind::Or(_) | ExprKind::Not(_) | ExprKind::IsNull(_) | ExprKind::Quantified { .. } => {
            true
        }
        ExprKind::Subquery(subquery) => matches!(subquery.kind, SubqueryKind::Exists | SubqueryKind::Quantified { .. }),
        ExprKind::Case { .. } => is_truth_test(expr),
        _ => expr.comparison().is_some(),
    }
}

/// `CASE WHEN condition THEN true ELSE false END`
fn is_truth_test(expr: &Expr) -> bool {
    let ExprKind::Case { arms, otherwise } = &expr.kind else { return false };
    matches!(&arms[..], [(_, then)] if then.as_const() == Some(&Value::Bool(true)))
        && otherwise.as_const() == Some(&Value::Bool(false))
}

/// Rewrites the top of the expression once, and takes what it needs out of it.
fn simplified(expr: &mut Expr) -> Option<Expr> {
    if let Some((comparison @ (Comparison::Eq | Comparison::Ne), left, right)) = expr.comparison()
        && let (true, Some(&Value::Bool(value))) = (is_condition(left), right.as_const())
        && let ExprKind::Call { args, .. } = &mut expr.kind
    {
        let condition = take(&mut args[0]);
        return Some(if value == (comparison == Comparison::Eq) { condition } else { condition.negated() });
    }
    let ExprKind::Not(operand) = &mut expr.kind else { return None };
    let negate_all = |parts: &mut Vec<Expr>| parts.drain(..).map(Expr::negated).collect();
    let kind = match &mut operand.kind {
        ExprKind::Not(twice) => return Some(take(twice)),
        ExprKind::And(parts) => ExprKind::Or(negate_all(parts)),
        ExprKind::Or(parts) => ExprKind::And(negate_all(parts)),
        ExprKind::Call { function, args } => {
            ExprKind::Call { function: negator(function)?, args: std::mem::take(args) }
        }
        ExprKind::Quantified { operator, quantifier: Quantifier::All, left, array } => ExprKind::Quantified {
            operator: negator(operator)?,
            quantifier: Quantifier::Any,
            left: Box::new(take(left)),
            array: Box::new(take(array)),
        },
        _ => return None,
    };
    Some(Expr::new(kind, expr.ty))
}

/// The comparison of the same operands, under the same collation, that holds where this one does not.
fn negator(function: &Function) -> Option<&'static Function> {
    let Intrinsic::Compare(comparison, order) = function.intrinsic? else { return None };
    let symbol = match (comparison, function.operator?) {
        (Comparison::Eq, "=") => "<>",
        (Comparison::Ne, "<>") => "=",
        (Comparison::Lt, "<") => ">=",
        (Comparison::Le, "<=") => ">",
        (Comparison::Gt, ">") => "<=",
        (Comparison::Ge, ">=") => "<",
        _ => return None,
    };
    let plain = functions::operators(symbol).iter().copied().find(|it| it.args == function.args)?;
    let Intrinsic::Compare(opposite, plain_order) = plain.intrinsic? else { return None };
    if plain_order == order { Some(plain) } else { functions::collated_comparison(plain, opposite, order).ok() }
}

/// `c IS TRUE`, `coalesce(c, false)` and `CASE WHEN c THEN true ELSE false END` differ from `c` only where that is NULL.
fn unwrap_truth_tests(filter: &mut Expr) -> Result<()> {
    base::stack::check()?;
    let is_case = is_truth_test(filter);
    let condition = match &mut filter.kind {
        ExprKind::And(parts) | ExprKind::Or(parts) => return parts.iter_mut().try_for_each(unwrap_truth_tests),
        ExprKind::IsBool(condition, true) => condition,
        ExprKind::Case { arms, .. } if is_case => &mut arms[0].0,
        ExprKind::Coalesce(args) if args.len() == 2 && args[1].as_const() == Some(&Value::Bool(false)) => &mut args[0],
        _ => return Ok(()),
    };
    if !is_condition(condition) {
        return Ok(());
    }
    *filter = take(condition);
    unwrap_truth_tests(filter)
}
