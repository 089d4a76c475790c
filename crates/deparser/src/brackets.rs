//! Which operands need brackets in the pretty style, as in PostgreSQL's `isSimpleNode`. In the plain style, every operation
//! has its own: `((a + (b * c)) > 0)` there is `(a + b * c) > 0` here.

use functions::special_forms::{ALL_NULL, NONE_NULL, SPELLED};
use ir::source_form::Notation;
use ir::{Expr, ExprKind};
use types::{Type, TypeCategory, oid};

use crate::expr::cast_operand;

/// The precedence of a form, from the tightest to the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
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

/// Which operand an expression is, and the precedence of the operation around it.
#[derive(Clone, Copy)]
pub enum OperandSide {
    Left(Precedence),
    Right(Precedence),
}

pub fn precedence(mut expr: &Expr) -> Precedence {
    loop {
        expr = match (&expr.kind, expr.notation) {
            (_, Notation::Collate | Notation::RowComparison) => return Precedence::Loose,
            (ExprKind::Let { body, .. }, _) => body,
            _ if is_cast_by_function(expr) => return Precedence::Closed,
            // Any other cast counts as what it converts.
            _ if let Some(value) = cast_operand(expr) => value,
            _ => return own_precedence(expr),
        };
    }
}

/// Whether it is a cast that calls a function in PostgreSQL, which brackets those as it does calls.
pub fn is_cast_by_function(expr: &Expr) -> bool {
    let Some(value) = cast_operand(expr) else { return false };
    let is_like_oid = |ty: Type| matches!(ty.oid, oid::OID | oid::INT4) || ty.def().is_reg_type();
    let (from, to) = (value.ty.base(), expr.ty);
    match expr.kind {
        ExprKind::ApplyTypmod { .. } => true,
        _ if from.oid == to.oid || to.is_domain() || (is_like_oid(from) && is_like_oid(to)) => false,
        ExprKind::Relabel(_) => to.def().category == TypeCategory::Numeric || from.oid == oid::NAME,
        ExprKind::Call { .. } => true,
        _ => false,
    }
}

fn own_precedence(expr: &Expr) -> Precedence {
    match &expr.kind {
        ExprKind::Or(_) => Precedence::Or,
        ExprKind::And(_) => Precedence::And,
        ExprKind::Not(_) if negated_test(expr).is_none() => Precedence::Not,
        ExprKind::Not(_) | ExprKind::IsNull(_) | ExprKind::IsBool(..) | ExprKind::IsDistinct { .. } => {
            Precedence::Operator
        }
        ExprKind::Subquery(_) => Precedence::Operator,
        ExprKind::Quantified { .. } => Precedence::Loose,
        ExprKind::Call { .. } if expr.notation != Notation::Standard => Precedence::Closed,
        ExprKind::Call { function, args } => match (function.operator, args.len()) {
            (Some("+" | "-"), 2) => Precedence::Sum,
            (Some("*" | "/" | "%"), 2) => Precedence::Product,
            (Some(_), _) => Precedence::Operator,
            _ if [ALL_NULL, NONE_NULL].iter().any(|test| std::ptr::eq(*test, *function)) => Precedence::Operator,
            _ if is_template(expr, "{open") => Precedence::Operator,
            _ => Precedence::Closed,
        },
        _ => Precedence::Closed,
    }
}

/// Whether it is a form that the binder has spelled out, and begins with `start`.
pub fn is_template(expr: &Expr, start: &str) -> bool {
    let ExprKind::Call { function, args } = &expr.kind else { return false };
    std::ptr::eq(*function, SPELLED) && args[0].as_const().is_some_and(|template| template.as_str().starts_with(start))
}

/// The test within `IS NOT NULL`, `IS NOT TRUE` or the like.
pub fn negated_test(expr: &Expr) -> Option<&Expr> {
    let (ExprKind::Not(test), Notation::Standard) = (&expr.kind, expr.notation) else { return None };
    matches!(test.kind, ExprKind::IsNull(_) | ExprKind::IsBool(..)).then_some(test)
}

pub fn needs_brackets(operand: Precedence, side: OperandSide) -> bool {
    let (OperandSide::Left(within) | OperandSide::Right(within)) = side;
    match (operand, within) {
        (Precedence::Closed, _) | (Precedence::Product, Precedence::Sum) => false,
        (Precedence::Sum | Precedence::Product, _) if operand == within => matches!(side, OperandSide::Right(_)),
        (Precedence::Not, Precedence::Not) => true,
        (_, Precedence::Not | Precedence::And | Precedence::Or) => operand > within,
        _ => true,
    }
}
