//! Questions about expressions: which columns they read, and what they compare.

use base::Result;
use functions::{Comparison, Function, Intrinsic, Volatility};
use ir::{AggregateCall, ColumnId, Expr, ExprKind, Quantifier, TableRef};
use types::{Type, Value};

use crate::column_set::ColumnSet;
use crate::plan::JoinKey;

/// Splits a condition at its ANDs, and leaves out what is plainly true.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    let mut pending = vec![condition];
    let mut found = Vec::new();
    while let Some(expr) = pending.pop() {
        match expr.kind {
            ExprKind::And(parts) => pending.extend(parts.into_iter().rev()),
            ExprKind::Const(Value::Bool(true)) => {}
            _ => found.push(expr),
        }
    }
    found
}

/// Adds the columns that `expr` reads from outside itself. Its subqueries must have been planned.
pub fn add_reads(expr: &Expr, columns: &mut ColumnSet) -> Result<()> {
    expr.for_each_child(&mut |child| add_reads(child, columns))?;
    match &expr.kind {
        ExprKind::Column(id) => columns.extend([id]),
        ExprKind::Subplan { reads, .. } => columns.extend(reads),
        ExprKind::Let { column: local, .. } | ExprKind::CastArray { item: local, .. } => columns.remove(local),
        _ => {}
    }
    Ok(())
}

pub fn reads(expr: &Expr) -> Result<ColumnSet> {
    let mut columns = ColumnSet::new();
    add_reads(expr, &mut columns)?;
    Ok(columns)
}

/// The outer columns that its subplans read. No expression can take their place.
pub fn subplan_reads(expr: &Expr) -> Result<ColumnSet> {
    let mut columns = ColumnSet::new();
    expr.walk(&mut |node| {
        if let ExprKind::Subplan { reads, .. } = &node.kind {
            columns.extend(reads);
        }
        Ok(())
    })?;
    Ok(columns)
}

/// How many nodes it has.
pub fn size(expr: &Expr) -> Result<usize> {
    let mut nodes = 0;
    expr.walk(&mut |_| {
        nodes += 1;
        Ok(())
    })?;
    Ok(nodes)
}

pub fn call_operands(call: &AggregateCall) -> impl Iterator<Item = &Expr> {
    call.args.iter().chain(&call.filter).chain(call.order_by.iter().map(|(key, _)| key))
}

/// The function that this node itself calls.
pub fn called(expr: &Expr) -> Option<&'static Function> {
    match expr.kind {
        ExprKind::Call { function, .. }
        | ExprKind::IsDistinct { equals: function, .. }
        | ExprKind::NullIf { equals: function, .. }
        | ExprKind::Quantified { operator: function, .. } => Some(function),
        _ => None,
    }
}

/// Whether users have defined it. It may then run any query, whatever volatility it declares.
pub fn is_routine(function: &Function) -> bool {
    function.oid >= catalog::oids::FIRST_FREE
}

pub fn is_volatile(expr: &Expr) -> Result<bool> {
    let mut found = false;
    expr.walk(&mut |node| {
        found |= called(node).is_some_and(|function| function.volatility == Volatility::Volatile)
            || matches!(node.kind, ExprKind::Subplan { volatile: true, .. });
        Ok(())
    })?;
    Ok(found)
}

/// Whether it has a subquery, planned or not.
pub fn has_subquery(expr: &Expr) -> Result<bool> {
    let mut found = false;
    expr.walk(&mut |node| {
        found |= matches!(node.kind, ExprKind::Subquery(_) | ExprKind::Subplan { .. });
        Ok(())
    })?;
    Ok(found)
}

/// Puts an expression in the place of each column that `replacement` has one for.
pub fn substitute(expr: &mut Expr, replacement: &dyn Fn(ColumnId) -> Option<Expr>) -> Result<()> {
    match expr.kind {
        ExprKind::Column(id) => replacement(id).into_iter().for_each(|new| *expr = new),
        // Its test is dealt with when it is planned.
        ExprKind::Subquery(_) => {}
        _ => expr.for_each_child_mut(&mut |child| substitute(child, replacement))?,
    }
    Ok(())
}

/// An equality as a key, if one side reads `first` and not `second`, and the other side the reverse.
pub fn join_key(condition: &Expr, first: &ColumnSet, second: &ColumnSet) -> Result<Option<JoinKey>> {
    let Some((Comparison::Eq, a, b)) = condition.comparison() else { return Ok(None) };
    let only = |read: &ColumnSet, side, other| !read.is_disjoint(side) && read.is_disjoint(other);
    let (reads_a, reads_b) = (reads(a)?, reads(b)?);
    let sides = [([a, b], [&reads_a, &reads_b]), ([b, a], [&reads_b, &reads_a])];
    let found = sides.into_iter().find(|(_, [x, y])| only(x, first, second) && only(y, second, first));
    Ok(found.filter(|_| is_volatile(condition) == Ok(false)).map(|([x, y], _)| JoinKey {
        first: x.clone(),
        second: y.clone(),
        equality: condition.clone(),
    }))
}

pub fn comparison_of(function: &Function) -> Option<Comparison> {
    match function.intrinsic {
        Some(Intrinsic::Compare(comparison, _)) => Some(comparison),
        _ => None,
    }
}

pub fn same_key_form(a: Type, b: Type) -> bool {
    a.def().order() == b.def().order()
}

/// How deep the next two look into an expression.
const MAX_DEPTH: u32 = 16;

/// Whether the condition plainly cannot hold when all these columns are NULL.
pub fn rejects_nulls(condition: &Expr, columns: &ColumnSet) -> bool {
    rejects_at(condition, columns, 0)
}

fn rejects_at(condition: &Expr, columns: &ColumnSet, depth: u32) -> bool {
    let rejects = |part| rejects_at(part, columns, depth + 1);
    let is_null = |operand| is_null_at(operand, columns, depth + 1);
    match &condition.kind {
        _ if depth > MAX_DEPTH => false,
        ExprKind::And(parts) => parts.iter().any(rejects),
        ExprKind::Or(parts) => parts.iter().all(rejects),
        ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, .. } => operator.strict && is_null(left),
        ExprKind::Not(negated) if let ExprKind::IsNull(tested) = &negated.kind => is_null(tested),
        ExprKind::IsBool(tested, _) => is_null(tested),
        _ => is_null(condition),
    }
}

/// Whether the value is NULL when all these columns are.
fn is_null_at(expr: &Expr, columns: &ColumnSet, depth: u32) -> bool {
    let is_null = |operand| is_null_at(operand, columns, depth + 1);
    match &expr.kind {
        _ if depth > MAX_DEPTH => false,
        ExprKind::Column(column) => columns.contains(column),
        ExprKind::Relabel(operand) | ExprKind::Not(operand) => is_null(operand),
        ExprKind::Call { function, args } => function.strict && args.iter().any(is_null),
        _ => false,
    }
}

pub fn columns_of(table: &TableRef) -> impl Iterator<Item = ColumnId> {
    table.columns.iter().copied().chain(table.system_columns())
}
