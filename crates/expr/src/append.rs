//! Recognizes `variable || piece` in an expression whose result goes back into that variable, which can then grow in place.

use ir::{Expr, ExprKind};
use types::{Append, Type, Value};

/// If `expr` appends to a parameter, leaves in it only the piece that is appended, and says how to do that.
///
/// `target_type` gives the declared type of a parameter that stands for the variable, and `None` for any other.
pub fn split_append(expr: &mut Expr, target_type: &dyn Fn(usize) -> Option<Type>) -> Option<Append> {
    // A type with a modifier or with constraints must check the whole result.
    let is_target = |operand: &Expr, result: Type| match operand.strip_relabel().kind {
        ExprKind::Param(number) => target_type(number)
            .is_some_and(|ty| ty == result.without_typmod() || (ty == Type::VARCHAR && result == Type::TEXT)),
        _ => false,
    };
    let result = expr.ty;
    let how = match builtin_name(expr)? {
        "array_append" => Append::Item,
        "array_cat" => Append::Array,
        _ => {
            // Concatenation is associative: `s || a || b` is `s || ('' || a || b)`.
            let mut first = expr;
            while matches!(builtin_name(first), Some("textcat" | "textanycat" | "byteacat")) {
                first = &mut arguments(first)[0];
            }
            if !is_target(first, result) {
                return None;
            }
            let empty = if result == Type::BYTEA { Value::from(Vec::new()) } else { Value::text("") };
            *first = Expr::constant(empty, first.ty);
            return Some(Append::String);
        }
    };
    if !is_target(&arguments(expr)[0], result) {
        return None;
    }
    *expr = arguments(expr).pop()?;
    Some(how)
}

fn builtin_name(expr: &Expr) -> Option<&'static str> {
    match expr.kind {
        ExprKind::Call { function, .. } if function.is_builtin() => Some(function.name),
        _ => None,
    }
}

fn arguments(call: &mut Expr) -> &mut Vec<Expr> {
    let ExprKind::Call { args, .. } = &mut call.kind else { unreachable!("it is a call") };
    args
}
