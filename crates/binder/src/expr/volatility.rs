//! How much the value of an expression can vary. Index keys, partition keys and generated columns must be immutable.

use base::Result;
use catalog::{Routine, RoutineBody};
use functions::Volatility::{self, Immutable, Stable};
use functions::{CastMethod, Function};
use ir::{Body, Command, Expr, ExprKind};
use types::{Type, TypeCategory, Value, oid};

use crate::{Host, Variables};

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
        if let ExprKind::Call { function, args } = &node.kind
            && own != Immutable
            && depth > 0
            && let Some(routine) = host.catalog().routine(function.oid).cloned()
            && let Some(body) = inlined(host, &routine, args)?
        {
            host.yield_point()?;
            own = own.min(volatility_within(host, &body, depth - 1)?);
        }
        worst = worst.max(own);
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
    output_varies(ty) || matches!(ty.base().oid, oid::TIME | oid::TIMETZ)
}

fn holds_times(ty: Type) -> bool {
    let fields = ty.fields().unwrap_or_default().iter().map(|field| field.ty);
    let mut parts = fields.chain(ty.base().element()).chain(ty.base().subtype());
    ty.def().category == TypeCategory::DateTime || parts.any(holds_times)
}

/// The expression that is the whole body of a function, if it could take the place of a call.
fn inlined(host: &mut dyn Host, routine: &Routine, args: &[Expr]) -> Result<Option<Expr>> {
    if routine.security_definer || routine.returns_set || !routine.settings.is_empty() || routine.result == Type::RECORD
    {
        return Ok(None);
    }
    let arena = syntax::Arena::new();
    let (statement, stored) = match &routine.body {
        RoutineBody::Standard(statements) if let [sql] = &statements[..] => {
            (syntax::parse_routine_statement(&arena, &sql.text)?, Some(sql))
        }
        RoutineBody::Text(text)
            if let Ok(script) = syntax::parse(&arena, text)
                && let [only] = script.statements =>
        {
            (only.statement, None)
        }
        _ => return Ok(None),
    };
    let types: Vec<Type> = args.iter().map(|arg| arg.ty).collect();
    // A body that does not bind is reported when it is called.
    let Ok(bound) = crate::bind_nested(host, &statement, stored, &Variables::of(routine, &types)) else {
        return Ok(None);
    };
    let Command::Select(query) = bound.command else { return Ok(None) };
    let Body::Select(select) = &query.body else { return Ok(None) };
    let bare = ir::Select { targets: select.targets.clone(), ..ir::Select::default() };
    let [target] = &bare.targets[..] else { return Ok(None) };
    if *query != ir::Query::of(Body::Select(Box::new(bare.clone())), vec![target.id]) {
        return Ok(None);
    }
    let (mut is_plain, mut is_strict, mut unread) = (true, true, vec![true; args.len()]);
    target.expr.walk(&mut |node| {
        match &node.kind {
            ExprKind::Subquery(_) => is_plain = false,
            &ExprKind::Param(position) => unread[position] = false,
            ExprKind::Call { function, .. } => is_strict &= function.strict,
            ExprKind::Const(_) | ExprKind::Relabel(_) | ExprKind::CastViaText(_) | ExprKind::ApplyTypmod { .. } => {}
            ExprKind::Not(_) | ExprKind::Field { .. } => {}
            _ => is_strict = false,
        }
        Ok(())
    })?;
    let keeps_strictness = !routine.strict || (is_strict && !unread.contains(&true));
    let mut body = target.expr.clone();
    // The conversion of the result is a part of the body.
    if !routine.result.def().is_polymorphic() && body.ty.oid != routine.result.oid {
        let Ok((conversion, _)) = crate::bind_conversion(host, body.ty, routine.result) else { return Ok(None) };
        body = Expr::new(ExprKind::Row(vec![body, conversion]), Type::RECORD);
    }
    Ok((is_plain && keeps_strictness).then_some(body))
}
