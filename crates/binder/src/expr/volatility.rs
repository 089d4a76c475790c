//! How much the value of an expression can vary. Index keys, partition keys and generated columns must be immutable.

use base::Result;
use functions::Volatility::{self, Immutable, Stable};
use functions::{CastMethod, Function};
use ir::{Expr, ExprKind};
use types::{Type, TypeCategory, Value, oid};

use crate::{Binder, Host};

/// How many SQL functions deep a call is looked into. It also ends the search in one that calls itself.
const MAX_INLINING: usize = 8;

/// The volatility of an expression with no subquery.
///
/// PostgreSQL asks after it has folded constants and inlined SQL functions. So a function whose body is one expression is
/// judged by that expression, if it is not declared IMMUTABLE already.
pub fn volatility(host: &mut dyn Host, expr: &Expr) -> Result<Volatility> {
    let mut folded = expr.clone();
    host.fold(&mut folded)?;
    volatility_within(host, &folded, MAX_INLINING)
}

fn volatility_within(host: &mut dyn Host, expr: &Expr, depth: usize) -> Result<Volatility> {
    let mut worst = Immutable;
    expr.walk(&mut |node| {
        let mut own = of_node(node);
        if own != Immutable
            && depth > 0
            && let Some(body) = Binder::new(host).scalar_body(node)?
        {
            host.yield_point()?;
            own = own.min(volatility_within(host, &body, depth - 1)?);
        }
        worst = worst.max(own);
        Ok(())
    })?;
    Ok(worst)
}

/// The volatility of an expression by what its functions declare, with no look into their bodies.
pub(crate) fn declared_volatility(expr: &Expr) -> Result<Volatility> {
    let mut worst = Immutable;
    expr.walk(&mut |node| {
        worst = worst.max(of_node(node));
        Ok(())
    })?;
    Ok(worst)
}

/// The volatility of one operation, whatever its operands.
fn of_node(node: &Expr) -> Volatility {
    let stable_if = |varies: bool| if varies { Stable } else { Immutable };
    match &node.kind {
        // This is declared stable only so that it is not folded.
        ExprKind::Call { function, .. } if std::ptr::eq(*function, functions::special_forms::CHECK_DOMAINS) => {
            Immutable
        }
        ExprKind::Call { function, args } if ::json::sql_json::depends_only_on_datetime_settings(function) => {
            let reads_times = |arg: &Expr| match arg.as_const() {
                _ if arg.ty != Type::JSONPATH => holds_times(arg.ty),
                Some(Value::Text(path)) => [".date", ".time"].iter().any(|method| path.contains(method)),
                _ => true,
            };
            stable_if(holds_times(node.ty) || args.iter().any(reads_times))
        }
        ExprKind::Call { function, args } if casts_to_text(function) => {
            stable_if(args.iter().any(|arg| cast_to_text_varies(arg.ty)))
        }
        ExprKind::Call { function, .. }
        | ExprKind::Quantified { operator: function, .. }
        | ExprKind::IsDistinct { equals: function, .. }
        | ExprKind::NullIf { equals: function, .. } => function.volatility,
        ExprKind::CastViaText(value) => stable_if(output_varies(value.ty) || input_varies(node.ty)),
        _ => Immutable,
    }
}

/// Whether a builtin is stable only because it casts an argument of any type to text.
fn casts_to_text(function: &Function) -> bool {
    function.is_builtin() && matches!(function.name, "textanycat" | "anytextcat" | "quote_literal" | "quote_nullable")
}

fn cast_to_text_varies(from: Type) -> bool {
    match functions::cast(from, Type::TEXT).map(|cast| cast.method) {
        Some(CastMethod::Relabel) => false,
        Some(CastMethod::Function(function)) => function.volatility != Immutable,
        _ => output_varies(from),
    }
}

/// Whether the text of a value depends on a setting or on the catalog. A container's does, whatever it holds.
fn output_varies(ty: Type) -> bool {
    let ty = ty.base();
    match ty.def().category {
        _ if matches!(ty.oid, oid::TIME | oid::TIMETZ | oid::INT2VECTOR | oid::OIDVECTOR) => false,
        TypeCategory::Array | TypeCategory::Composite | TypeCategory::Range | TypeCategory::Enum => true,
        TypeCategory::DateTime | TypeCategory::Timespan => true,
        _ => matches!(ty.oid, oid::MONEY | oid::ACLITEM | oid::RECORD | oid::RECORD_ARRAY) || ty.def().is_reg_type(),
    }
}

/// Whether reading a text as this type can vary. A time is always printed the same way, but can be read from `'now'`.
fn input_varies(ty: Type) -> bool {
    output_varies(ty) || matches!(ty.base().oid, oid::TIME | oid::TIMETZ | oid::XML)
}

fn holds_times(ty: Type) -> bool {
    let fields = ty.fields().unwrap_or_default().iter().map(|field| field.ty);
    let mut parts = fields.chain(ty.base().element()).chain(ty.base().subtype());
    ty.def().category == TypeCategory::DateTime || parts.any(holds_times)
}
