//! Constant folding. It takes operands in the order that execution would, so an arm that cannot be reached cannot fail.

use std::mem;

use base::Result;
use functions::Volatility;
use ir::{Expr, ExprKind};
use types::datetime::DAY;
use types::{Env, Type, Value, oid};

use crate::analyze::called;

pub fn fold(expr: &mut Expr, env: &mut dyn Env) -> Result<()> {
    base::stack::check()?;
    runtime::yield_point()?;
    crate::mixed_times::widen_operands(expr);
    let folded = match &mut expr.kind {
        ExprKind::Const(_)
        | ExprKind::Param(_)
        | ExprKind::Column(_)
        | ExprKind::Subquery(_)
        | ExprKind::Subplan { .. } => None,
        ExprKind::And(parts) => fold_connective(parts, false, env)?,
        ExprKind::Or(parts) => fold_connective(parts, true, env)?,
        ExprKind::Case { arms, otherwise } => fold_case(arms, otherwise, env)?,
        ExprKind::Coalesce(args) => fold_coalesce(args, env)?,
        ExprKind::Let { column, value, body } => {
            fold(value, env)?;
            let inline =
                matches!(value.strip_relabel().kind, ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_));
            if inline {
                body.walk_mut(&mut |node| {
                    if node.kind == ExprKind::Column(*column) {
                        node.kind = value.kind.clone();
                    }
                    Ok(())
                })?;
            }
            fold(body, env)?;
            inline.then(|| take(body))
        }
        _ => fold_operands(expr, env)?.or_else(|| compare_as_dates(expr)),
    };
    if let Some(mut folded) = folded {
        if matches!(folded.kind, ExprKind::Const(_)) {
            folded.ty = expr.ty;
        } else if folded.ty.def().collation() != expr.ty.def().collation() {
            // The collation may have come from an operand that is gone now.
            folded = Expr::new(ExprKind::Relabel(Box::new(folded)), expr.ty);
        }
        *expr = folded;
    }
    Ok(())
}

pub fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::null(expr.ty))
}

fn fold_operands(expr: &mut Expr, env: &mut dyn Env) -> Result<Option<Expr>> {
    let (mut all_constant, mut any_null) = (true, false);
    expr.for_each_child_mut(&mut |operand| {
        fold(operand, env)?;
        all_constant &= operand.as_const().is_some();
        any_null |= matches!(operand.as_const(), Some(Value::Null));
        Ok(())
    })?;
    let immutable = match &expr.kind {
        _ if expr.is_set_returning() => false,
        ExprKind::Call { function, .. } if function.strict && any_null => return Ok(Some(Expr::null(expr.ty))),
        // Text forms can depend on settings.
        ExprKind::CastViaText(_) => false,
        ExprKind::CastArray { array, element, .. } => {
            all_constant = array.as_const().is_some();
            is_immutable(element)?
        }
        _ => called(expr).is_none_or(|function| function.volatility == Volatility::Immutable),
    };
    if !all_constant || !immutable {
        return Ok(None);
    }
    let value = expr::evaluate(expr, env)?;
    env.note_constant(value.memory_bytes());
    Ok(Some(Expr::constant(value, expr.ty)))
}

/// A date that is compared with a constant midnight need not be cast to a timestamp for each row.
fn compare_as_dates(expr: &Expr) -> Option<Expr> {
    let (_, left, right) = expr.comparison().filter(|(_, left, _)| left.ty.oid == oid::TIMESTAMP)?;
    let as_date = |side: &Expr| match side.as_const() {
        Some(&Value::Int(micros)) if micros % DAY == 0 => Some(Expr::constant(Value::Int(micros / DAY), Type::DATE)),
        _ => crate::implied::widened(side).cloned(),
    };
    let args = vec![as_date(left)?, as_date(right)?];
    let function =
        functions::operators(called(expr)?.operator?).iter().find(|function| function.args == [Type::DATE; 2])?;
    Some(Expr::new(ExprKind::Call { function, args }, expr.ty))
}

/// Whether the mapping of an array's items depends on nothing but the item.
fn is_immutable(element: &Expr) -> Result<bool> {
    let mut immutable = true;
    element.walk(&mut |node| {
        immutable &= !matches!(node.kind, ExprKind::CastViaText(_))
            && called(node).is_none_or(|function| function.volatility == Volatility::Immutable);
        Ok(())
    })?;
    Ok(immutable)
}

/// AND or OR. One part that is `decisive` settles it.
fn fold_connective(parts: &mut Vec<Expr>, decisive: bool, env: &mut dyn Env) -> Result<Option<Expr>> {
    for mut part in mem::take(parts) {
        fold(&mut part, env)?;
        match part.as_const() {
            Some(&Value::Bool(value)) if value == decisive => return Ok(Some(part)),
            Some(Value::Bool(_)) => {}
            _ => parts.push(part),
        }
    }
    Ok((parts.len() < 2).then(|| parts.pop().unwrap_or(Expr::bool(!decisive))))
}

fn fold_case(arms: &mut Vec<(Expr, Expr)>, otherwise: &mut Expr, env: &mut dyn Env) -> Result<Option<Expr>> {
    for (mut condition, mut result) in mem::take(arms) {
        fold(&mut condition, env)?;
        match condition.as_const() {
            Some(Value::Bool(true)) => {
                *otherwise = result;
                break;
            }
            Some(_) => {}
            None => {
                fold(&mut result, env)?;
                arms.push((condition, result));
            }
        }
    }
    fold(otherwise, env)?;
    Ok(arms.is_empty().then(|| take(otherwise)))
}

fn fold_coalesce(args: &mut Vec<Expr>, env: &mut dyn Env) -> Result<Option<Expr>> {
    let mut null = None;
    for mut arg in mem::take(args) {
        fold(&mut arg, env)?;
        match arg.as_const() {
            Some(Value::Null) => null = Some(arg),
            Some(_) => {
                args.push(arg);
                break;
            }
            None => args.push(arg),
        }
    }
    Ok(if args.len() < 2 { args.pop().or(null) } else { None })
}
