//! In a definition that is to be shown, keeps those forms of the text that binding would reduce to calls and casts.

use functions::parts::SPELLED;
use ir::{Expr, ExprKind};
use syntax::ast::{self, ExprKind as Syntax};
use types::Type;

/// The SQL for a call of a function with so many arguments. `{0}` is the first.
fn template(function: &str, count: usize) -> Option<&'static str> {
    Some(match (function, count) {
        ("btrim", 1) => "TRIM(BOTH FROM {0})",
        ("btrim", 2) => "TRIM(BOTH {1} FROM {0})",
        ("ltrim", 1) => "TRIM(LEADING FROM {0})",
        ("ltrim", 2) => "TRIM(LEADING {1} FROM {0})",
        ("rtrim", 1) => "TRIM(TRAILING FROM {0})",
        ("rtrim", 2) => "TRIM(TRAILING {1} FROM {0})",
        ("substring", 2) => "SUBSTRING({0} FROM {1})",
        ("substring", 3) => "SUBSTRING({0} FROM {1} FOR {2})",
        ("position", 2) => "POSITION(({1}) IN ({0}))",
        ("overlay", 3) => "OVERLAY({0} PLACING {1} FROM {2})",
        ("overlay", 4) => "OVERLAY({0} PLACING {1} FROM {2} FOR {3})",
        ("timezone", 1) => "({0} AT LOCAL)",
        ("timezone", 2) => "({1} AT TIME ZONE {0})",
        ("overlaps", 4) => "(({0}, {1}) OVERLAPS ({2}, {3}))",
        _ => return None,
    })
}

fn row_id_in(test: &Expr) -> Option<Expr> {
    match &test.kind {
        ExprKind::Not(inner) | ExprKind::IsNull(inner) => row_id_in(inner),
        _ => test.as_column().map(|_| test.clone()),
    }
}

pub(crate) fn keep(written: &ast::Expr, bound: Expr) -> Expr {
    let (template, args) = match (written.kind, &bound.kind) {
        (Syntax::SessionValue { keyword, precision }, _) => {
            (keyword.to_uppercase() + &precision.map(|digits| format!("({digits})")).unwrap_or_default(), Vec::new())
        }
        (Syntax::Column([.., "tableoid"]), ExprKind::Case { arms, .. }) if let Some(row_id) = row_id_in(&arms[0].0) => {
            ("{table 0}tableoid".to_owned(), vec![row_id])
        }
        // The whole row of an item that an outer join may pad.
        (Syntax::Column(_) | Syntax::Star(_), ExprKind::Case { arms, .. }) if matches!(&arms[0].1.kind, ExprKind::Relabel(row) if matches!(row.kind, ExprKind::Row(_))) =>
        {
            return arms[0].1.clone();
        }
        // A test of a record's fields.
        (Syntax::Is { test: ast::IsTest::Null, negated, .. }, ExprKind::Call { args, .. }) => {
            (format!("({{0}} IS {}NULL)", if negated { "NOT " } else { "" }), args[..1].to_vec())
        }
        // It only tells a cast that was asked for from one that was not.
        (Syntax::Cast { .. }, kind) if !matches!(kind, ExprKind::Const(_) | ExprKind::Row(_)) => {
            ("{0}".to_owned(), vec![bound.clone()])
        }
        (Syntax::Call(call), ExprKind::Call { args, .. }) if call.name.schema == Some("pg_catalog") => {
            match (call.name.name, &args[..]) {
                ("extract", [field, source])
                    if let Some(field) = field
                        .as_const()
                        .filter(|it| !it.is_null() && it.as_str().bytes().all(|it| it.is_ascii_alphabetic())) =>
                {
                    (format!("EXTRACT({} FROM {{0}})", field.as_str()), vec![source.clone()])
                }
                ("substring", [_, pattern, _]) if pattern.ty != Type::INT4 => {
                    ("SUBSTRING({0} SIMILAR {1} ESCAPE {2})".to_owned(), args.clone())
                }
                (name, _) if let Some(template) = template(name, args.len()) => (template.to_owned(), args.clone()),
                _ => return bound,
            }
        }
        _ => return bound,
    };
    spelled(template, args, bound.ty)
}

/// In the template, `{0}` is the first part, `{type 0}` its type, `{table 0}` what qualifies it, and `{name 0}` its text as an identifier.
pub(crate) fn spelled(template: String, parts: Vec<Expr>, ty: Type) -> Expr {
    let args = [Expr::constant(template.into(), Type::TEXT)].into_iter().chain(parts).collect();
    Expr::new(ExprKind::Call { function: SPELLED, args }, ty)
}
