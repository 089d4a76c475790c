//! Which operands need brackets in the pretty style. In the plain style, every operation has its own.

use functions::parts::{ALL_NULL, NONE_NULL, SPELLED};
use ir::written::Notation;
use ir::{Expr, ExprKind};
use types::{Category, Type, oid};

use crate::expr::cast_operand;

/// How loosely a form holds together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// A name, a constant, or something that has brackets or keywords at both ends.
    Closed,
    Product,
    Sum,
    /// Any other operator, a test such as IS NULL, or a subquery.
    Operator,
    Not,
    And,
    Or,
    /// It is bracketed wherever it is an operand.
    Loose,
}

/// What an expression is an operand of.
#[derive(Clone, Copy)]
pub enum Place {
    Left(Shape),
    Right(Shape),
}

pub fn shape(mut expr: &Expr) -> Shape {
    loop {
        expr = match (&expr.kind, expr.notation) {
            (_, Notation::Collate | Notation::RowComparison) => return Shape::Loose,
            (ExprKind::Let { body, .. }, _) => body,
            _ if is_cast_by_function(expr) => return Shape::Closed,
            // Any other cast counts as what it converts.
            _ if let Some(value) = cast_operand(expr) => value,
            _ => return own_shape(expr),
        };
    }
}

/// Whether it is a cast that calls a function in PostgreSQL, which brackets those as it does calls.
pub fn is_cast_by_function(expr: &Expr) -> bool {
    let Some(value) = cast_operand(expr) else { return false };
    let is_like_oid = |ty: Type| matches!(ty.oid, oid::OID | oid::INT4) || ty.def().names_objects();
    let (from, to) = (value.ty.base(), expr.ty);
    match expr.kind {
        ExprKind::Fit { .. } => true,
        _ if from.oid == to.oid || to.is_domain() || (is_like_oid(from) && is_like_oid(to)) => false,
        ExprKind::Relabel(_) => to.def().category == Category::Numeric || from.oid == oid::NAME,
        ExprKind::Call { .. } => true,
        _ => false,
    }
}

fn own_shape(expr: &Expr) -> Shape {
    match &expr.kind {
        ExprKind::Or(_) => Shape::Or,
        ExprKind::And(_) => Shape::And,
        ExprKind::Not(_) if negated_test(expr).is_none() => Shape::Not,
        ExprKind::Not(_) | ExprKind::IsNull(_) | ExprKind::IsBool(..) | ExprKind::IsDistinct { .. } => Shape::Operator,
        ExprKind::Subquery(_) => Shape::Operator,
        ExprKind::Quantified { .. } => Shape::Loose,
        ExprKind::Call { .. } if expr.notation != Notation::Usual => Shape::Closed,
        ExprKind::Call { function, args } => match (function.operator, args.len()) {
            (Some("+" | "-"), 2) => Shape::Sum,
            (Some("*" | "/" | "%"), 2) => Shape::Product,
            (Some(_), _) => Shape::Operator,
            _ if [ALL_NULL, NONE_NULL].iter().any(|test| std::ptr::eq(*test, *function)) => Shape::Operator,
            _ if is_template(expr, "{open") => Shape::Operator,
            _ => Shape::Closed,
        },
        _ => Shape::Closed,
    }
}

/// Whether it is a form that the binder has spelled out, and begins with `start`.
pub fn is_template(expr: &Expr, start: &str) -> bool {
    let ExprKind::Call { function, args } = &expr.kind else { return false };
    std::ptr::eq(*function, SPELLED) && args[0].as_const().is_some_and(|template| template.as_str().starts_with(start))
}

/// The test within `IS NOT NULL`, `IS NOT TRUE` or the like.
pub fn negated_test(expr: &Expr) -> Option<&Expr> {
    let (ExprKind::Not(test), Notation::Usual) = (&expr.kind, expr.notation) else { return None };
    matches!(test.kind, ExprKind::IsNull(_) | ExprKind::IsBool(..)).then_some(test)
}

pub fn needs_brackets(operand: Shape, place: Place) -> bool {
    let (Place::Left(within) | Place::Right(within)) = place;
    match (operand, within) {
        (Shape::Closed, _) | (Shape::Product, Shape::Sum) => false,
        (Shape::Sum | Shape::Product, _) if operand == within => matches!(place, Place::Right(_)),
        (Shape::Not, Shape::Not) => true,
        (_, Shape::Not | Shape::And | Shape::Or) => operand > within,
        _ => true,
    }
}
