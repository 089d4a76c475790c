//! Puts conditions in the forms that indexes, joins and estimates know.

use base::Result;
use functions::Comparison;
use ir::source_form::Notation;
use ir::{ComputedColumn, Expr, ExprKind, Quantifier};
use types::Type;

use super::project::inlined;
use crate::analyze::{called, has_subquery, is_volatile, reads, size};
use crate::column_set::ColumnSet;

/// Takes and gives the conjuncts of a filter, for which NULL is as good as false.
pub fn normalize(conjuncts: Vec<Expr>) -> Result<Vec<Expr>> {
    let (mut found, mut pending) = (Vec::new(), conjuncts);
    pending.reverse();
    while let Some(mut condition) = pending.pop() {
        spell_out(&mut condition)?;
        match &condition.kind {
            ExprKind::Const(value) if value.is_true() => {}
            ExprKind::Const(_) => return Ok(vec![Expr::bool(false)]),
            ExprKind::And(parts) => pending.extend(parts.iter().rev().cloned()),
            ExprKind::Or(arms) if !is_volatile(&condition)? => add_disjunction(arms, &mut found)?,
            _ => found.push(condition),
        }
    }
    Ok(found)
}

/// `lower(a) BETWEEN x AND y` is bound so that it computes `lower(a)` once. An index knows it only as two comparisons.
fn spell_out(condition: &mut Expr) -> Result<()> {
    const MAX_NODES: usize = 100;
    match &mut condition.kind {
        ExprKind::And(_) | ExprKind::Or(_) => condition.for_each_child_mut(&mut spell_out),
        ExprKind::Let { column, value, body } if size(value)? < MAX_NODES && !is_volatile(value)? => {
            spell_out(body)?;
            let is_searchable = matches!(body.kind, ExprKind::And(_)) || body.notation == Notation::RowComparison;
            let held = [ComputedColumn { id: *column, expr: (**value).clone() }];
            if is_searchable && let Some(spelled) = inlined(body, &held)? {
                *condition = spelled;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Moves what all arms require out in front, where it can serve as a join's key or lead an index scan.
fn add_disjunction(nested: &[Expr], found: &mut Vec<Expr>) -> Result<()> {
    let (mut arms, mut pending) = (Vec::new(), Vec::from_iter(nested.iter().rev()));
    while let Some(arm) = pending.pop() {
        match &arm.kind {
            ExprKind::Or(inner) => pending.extend(inner.iter().rev()),
            _ if arm.conjuncts().any(|part| part.as_const().is_some_and(|value| !value.is_true())) => {}
            _ => arms.push(arm),
        }
    }
    let Some((first, others)) = arms.split_first() else {
        found.push(Expr::bool(false));
        return Ok(());
    };
    let is_common = |part: &&Expr| others.iter().all(|arm| arm.conjuncts().any(|other| other == *part));
    let common: Vec<_> = first.conjuncts().filter(is_common).cloned().collect();
    let rest = |arm: &&Expr| Expr::conjunction(arm.conjuncts().filter(|it| !common.contains(it)).cloned().collect());
    let rest = arms.iter().map(rest).collect::<Option<Vec<_>>>();
    found.extend(common);
    if let Some(arms) = rest {
        found.push(as_list(&arms)?.unwrap_or_else(|| Expr::new(ExprKind::Or(arms), Type::BOOL)));
    }
    Ok(())
}

/// `a = 1 OR a = 2` as `a = ANY (ARRAY[1, 2])`.
fn as_list(arms: &[Expr]) -> Result<Option<Expr>> {
    let (Some((Comparison::Eq, subject, model)), Some(operator)) = (arms[0].comparison(), called(&arms[0])) else {
        return Ok(None);
    };
    let mut items = Vec::new();
    for arm in arms {
        let Some((_, own, value)) = arm.comparison().filter(|_| called(arm) == Some(operator)) else { return Ok(None) };
        let is_simple = matches!(value.strip_relabel().kind, ExprKind::Const(_) | ExprKind::Param(_));
        if own != subject || value.ty != model.ty || !is_simple {
            return Ok(None);
        }
        items.push(value.clone());
    }
    let Some(ty) = model.ty.array().filter(|_| !model.ty.is_array()) else { return Ok(None) };
    let (left, array) = (Box::new(subject.clone()), Box::new(Expr::new(ExprKind::Array(items), ty)));
    Ok(Some(Expr::new(ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }, Type::BOOL)))
}

/// If every arm of an OR has parts that read some of the `own` columns and none of the `others`, the OR of those parts.
pub fn implied_by_or(condition: &Expr, own: &ColumnSet, others: &ColumnSet) -> Result<Option<Expr>> {
    let ExprKind::Or(arms) = &condition.kind else { return Ok(None) };
    if has_subquery(condition)? {
        return Ok(None);
    }
    let mut implied = Vec::new();
    for arm in arms {
        let mut parts = Vec::new();
        for part in arm.conjuncts() {
            let read = reads(part)?;
            parts.extend((read.overlaps(own) && read.is_disjoint(others)).then(|| part.clone()));
        }
        let Some(arm) = Expr::conjunction(parts) else { return Ok(None) };
        implied.push(arm);
    }
    Ok(Some(as_list(&implied)?.unwrap_or_else(|| Expr::new(ExprKind::Or(implied), Type::BOOL))))
}

/// A condition that pins `subject`, with `other` in its place. The two are the sides of an equality.
pub fn transferred(pin: &Expr, subject: &Expr, other: &Expr) -> Result<Option<Expr>> {
    // One comparison serves integers of any width. Other types each have their own.
    let is_integer = |expr: &Expr| [Type::INT2, Type::INT4, Type::INT8].contains(&expr.ty);
    if subject.ty.without_typmod() != other.ty.without_typmod() && !(is_integer(subject) && is_integer(other)) {
        return Ok(None);
    }
    let mut copy = pin.clone();
    copy.for_each_child_mut(&mut |operand| {
        if operand == subject {
            *operand = other.clone();
        }
        Ok(())
    })?;
    Ok(Some(copy))
}
