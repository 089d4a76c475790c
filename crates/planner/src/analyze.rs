//! Questions about expressions and nodes: which columns they read and define, and what they compare.

use std::collections::BTreeSet;

use base::Result;
use functions::{Comparison, Function, Intrinsic, Volatility};
use ir::{ColumnId, Expr, ExprKind, FrameBound, Quantifier, TableRef};
use types::{Type, Value};

use crate::plan::{Action, JoinKey, Method, Node, Op, Recheck, Store, Write};

pub type ColumnSet = BTreeSet<ColumnId>;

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
        ExprKind::Let { column: local, .. } | ExprKind::CastArray { item: local, .. } => _ = columns.remove(local),
        _ => {}
    }
    Ok(())
}

pub fn reads(expr: &Expr) -> Result<ColumnSet> {
    let mut columns = ColumnSet::new();
    add_reads(expr, &mut columns)?;
    Ok(columns)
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
    Ok(found
        .filter(|_| is_volatile(condition) == Ok(false))
        .map(|([x, y], _)| [x.clone(), y.clone(), condition.clone()]))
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

/// Whether the condition plainly cannot hold when all these columns are NULL.
pub fn rejects_nulls(condition: &Expr, columns: &ColumnSet) -> bool {
    let is_null = |expr: &Expr| expr.as_column().is_some_and(|column| columns.contains(&column));
    match &condition.kind {
        ExprKind::Call { function, args } => function.strict && args.iter().any(is_null),
        ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, .. } => operator.strict && is_null(left),
        ExprKind::Not(negated) => matches!(&negated.kind, ExprKind::IsNull(tested) if is_null(tested)),
        _ => is_null(condition),
    }
}

pub fn columns_of(table: &TableRef) -> impl Iterator<Item = ColumnId> {
    table.columns.iter().copied().chain(table.system_columns())
}

impl Store {
    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.values
            .iter()
            .map(|value| &value.expr)
            .chain(self.checks.iter().map(|check| &check.condition))
            .chain(self.fits.iter().flat_map(|fit| &fit.key))
            .chain(self.routes.iter().flat_map(|(_, key)| key))
    }
}

impl Action {
    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.old.iter().flatten().flat_map(|index| index.terms.keys.iter().chain(&index.terms.predicate));
        keys.chain(self.store.iter().flat_map(Store::exprs))
    }
}

impl Write {
    fn exprs(&self) -> Vec<&Expr> {
        let mut exprs: Vec<_> =
            recheck_exprs(&self.recheck).chain(self.hooks.iter().flat_map(ir::Hooks::exprs)).collect();
        match &self.method {
            Method::Always(action) => exprs.extend(action.exprs()),
            Method::Upsert { insert, update, .. } => {
                exprs.extend(insert.exprs().chain(update.iter().flat_map(|it| it.action.exprs().chain(&it.filter))));
            }
            Method::Merge { arms, condition, .. } => {
                exprs.push(condition);
                exprs.extend(
                    arms.iter().flat_map(|arm| arm.action.iter().flat_map(Action::exprs).chain(&arm.condition)),
                );
            }
        }
        exprs
    }
}

fn recheck_exprs(steps: &[Recheck]) -> impl Iterator<Item = &Expr> {
    steps.iter().map(|step| match step {
        Recheck::Require(expr) | Recheck::NullUnless(expr, _) => expr,
        Recheck::Compute(computed) => &computed.expr,
    })
}

impl Op {
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        match self {
            Op::Single
            | Op::Supplied(_)
            | Op::SeqScan(_)
            | Op::CommonScan { .. }
            | Op::With(_)
            | Op::Append
            | Op::Recursion { .. }
            | Op::Materialize { .. }
            | Op::Expand(_)
            | Op::Unique(_)
            | Op::Sort { .. } => Vec::new(),
            Op::Values(values) => values.rows.iter().flatten().collect(),
            Op::Functions(functions) => functions.calls.iter().map(|function| &function.call).collect(),
            Op::VirtualScan { key, .. } => key.iter().map(|(_, value)| value).collect(),
            Op::IndexScan(_, access) => access.search.values().collect(),
            Op::InvertedScan(_, access) => access.tests.iter().map(|test| &test.operand).collect(),
            Op::SummaryScan(_, access) => access.searches.iter().flat_map(|(_, search)| search.values()).collect(),
            Op::FamilyScan(family) => family.operands.iter().map(|it| &it.expr).chain(&family.conditions).collect(),
            Op::Gate(expr) | Op::RowIdScan(_, expr) => vec![expr],
            Op::RowIdRangeScan(_, bounds) => bounds.iter().collect(),
            Op::Project(columns) => columns.iter().map(|column| &column.expr).collect(),
            Op::NestedLoop { condition, .. } => condition.iter().collect(),
            Op::HashJoin(join) => join.keys.iter().flat_map(|key| &key[..2]).chain(&join.condition).collect(),
            Op::Probe { keys, .. } => keys.iter().flat_map(|key| &key[..2]).collect(),
            Op::Aggregate(aggregate) => {
                let operands = aggregate.calls.iter().flat_map(|call| {
                    call.args.iter().chain(&call.filter).chain(call.order_by.iter().map(|(key, _)| key))
                });
                aggregate.keys.iter().chain(operands).collect()
            }
            Op::Window(window) => {
                let bounds = [&window.frame.start, &window.frame.end].into_iter();
                bounds
                    .filter_map(|bound| if let FrameBound::Offset { amount, .. } = bound { Some(amount) } else { None })
                    .collect()
            }
            Op::Limit { limit, offset, .. } => limit.iter().chain(offset).collect(),
            Op::LockRows { recheck, .. } => recheck_exprs(recheck).collect(),
            Op::Write(write) => write.exprs(),
        }
    }

    /// Adds the columns that the operation itself reads.
    pub(crate) fn add_reads(&self, columns: &mut ColumnSet) -> Result<()> {
        match self {
            Op::Unique(read)
            | Op::Limit { ties: read, .. }
            | Op::CommonScan { reads: read, .. }
            | Op::Recursion { columns: read, .. } => {
                columns.extend(read);
            }
            Op::Sort { keys, .. } => columns.extend(keys.iter().map(|key| key.column)),
            Op::Expand(expand) => columns.extend(expand.keys.iter().map(|[source, _]| source)),
            Op::Window(window) => {
                columns.extend(window.partition_by.iter().chain(window.order_by.iter().map(|key| &key.column)));
                columns.extend(window.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter)));
            }
            Op::LockRows { tables, .. } => columns.extend(
                tables.iter().flat_map(|table| table.source.table_oid.into_iter().chain([table.source.row_id])),
            ),
            Op::FamilyScan(family) => columns.extend(family.order.iter().map(|key| key.column)),
            Op::Write(write) => {
                columns.insert(write.old.source.row_id);
                columns.extend(write.old.source.table_oid);
                match &write.method {
                    Method::Always(action) => columns.extend(action.store.iter().flat_map(|store| &store.row.columns)),
                    Method::Merge { source_presence, .. } => columns.extend([source_presence]),
                    Method::Upsert { .. } => {}
                }
            }
            _ => {}
        }
        self.exprs().into_iter().try_for_each(|expr| add_reads(expr, columns))
    }

    fn add_defined(&self, columns: &mut ColumnSet) {
        match self {
            Op::Supplied(ids) | Op::Values(ir::Values { columns: ids, .. }) | Op::CommonScan { columns: ids, .. } => {
                columns.extend(ids);
            }
            Op::Functions(functions) => {
                columns.extend(functions.calls.iter().flat_map(|call| &call.columns).chain(&functions.ordinality));
            }
            Op::VirtualScan { scan, .. }
            | Op::SeqScan(scan)
            | Op::IndexScan(scan, _)
            | Op::InvertedScan(scan, _)
            | Op::SummaryScan(scan, _)
            | Op::RowIdRangeScan(scan, _)
            | Op::RowIdScan(scan, _) => {
                columns.extend(columns_of(&scan.source));
            }
            Op::Recursion { round, .. } => columns.extend([round]),
            Op::FamilyScan(family) => {
                columns.extend(columns_of(&family.scan.source).chain(family.operands.iter().map(|it| it.id)))
            }
            Op::Project(computed) => columns.extend(computed.iter().map(|column| column.id)),
            Op::Expand(expand) => columns.extend(expand.keys.iter().map(|[_, key]| key).chain([&expand.number])),
            Op::Aggregate(aggregate) => columns.extend(aggregate.calls.iter().map(|call| call.id)),
            Op::Window(window) => columns.extend(window.calls.iter().map(|call| call.id)),
            Op::Write(write) => columns.extend(columns_of(&write.old.source).chain(columns_of(&write.new))),
            _ => {}
        }
    }
}

impl Node {
    /// This node and all below it, parents first.
    pub(crate) fn descendants(&self) -> impl Iterator<Item = &Node> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(&node.inputs)))
    }

    pub(crate) fn defined(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.descendants().for_each(|node| node.op.add_defined(&mut columns));
        columns
    }

    /// The columns that it reads and does not define.
    pub(crate) fn outer_reads(&self) -> Result<ColumnSet> {
        let mut columns = ColumnSet::new();
        for node in self.descendants() {
            node.op.add_reads(&mut columns)?;
            node.filter.iter().try_for_each(|filter| add_reads(filter, &mut columns))?;
        }
        Ok(&columns - &self.defined())
    }
}
