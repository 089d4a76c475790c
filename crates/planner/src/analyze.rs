//! Questions about expressions and nodes: which columns they read and define, and what they compare.

use std::collections::BTreeSet;

use base::Result;
use functions::{Comparison, Function, Intrinsic, Volatility};
use ir::{ColumnId, Expr, ExprKind, Quantifier, TableRef};
use types::{Type, Value};

use crate::plan::{Node, Op, Recheck, Store};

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

pub fn is_volatile(expr: &Expr) -> Result<bool> {
    let mut found = false;
    expr.walk(&mut |node| {
        found |= called(node).is_some_and(|function| function.volatility == Volatility::Volatile)
            || matches!(node.kind, ExprKind::Subplan { volatile: true, .. });
        Ok(())
    })?;
    Ok(found)
}

pub fn comparison_of(function: &Function) -> Option<Comparison> {
    match function.intrinsic {
        Some(Intrinsic::Compare(comparison, _)) => Some(comparison),
        _ => None,
    }
}

pub fn same_key_form(a: Type, b: Type) -> bool {
    a.def().order == b.def().order
}

/// A comparison that the key forms of its two sides decide.
pub fn comparison(expr: &Expr) -> Option<(Comparison, &Expr, &Expr)> {
    match &expr.kind {
        ExprKind::Call { function, args } => Some((comparison_of(function)?, args.first()?, args.get(1)?)),
        _ => None,
    }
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
    table.columns.iter().copied().chain([table.row_id, table.writer])
}

fn store_exprs(store: &Store) -> impl Iterator<Item = &Expr> {
    store.values.iter().map(|value| &value.expr).chain(store.checks.iter().map(|check| &check.condition))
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
            | Op::Materialize { .. }
            | Op::Distinct(_)
            | Op::Sort { .. } => Vec::new(),
            Op::Values(values) => values.rows.iter().flatten().collect(),
            Op::Function(scan) => scan.args.iter().collect(),
            Op::VirtualScan { key, .. } => key.iter().map(|(_, value)| value).collect(),
            Op::IndexScan(_, access) => access.values().collect(),
            Op::Gate(condition) => vec![condition],
            Op::Project(columns) => columns.iter().map(|column| &column.expr).collect(),
            Op::NestedLoop { condition, .. } => condition.iter().collect(),
            Op::HashJoin(join) => join.keys.iter().flat_map(|key| &key[..2]).chain(&join.condition).collect(),
            Op::Aggregate { keys, calls, .. } => {
                let operands = calls.iter().flat_map(|call| {
                    call.args.iter().chain(&call.filter).chain(call.order_by.iter().map(|(key, _)| key))
                });
                keys.iter().chain(operands).collect()
            }
            Op::Limit { limit, offset, .. } => limit.iter().chain(offset).collect(),
            Op::LockRows { recheck, .. } | Op::Delete { recheck, .. } => recheck_exprs(recheck).collect(),
            Op::Insert(new) => store_exprs(new).collect(),
            Op::Update { new, recheck, .. } => store_exprs(new).chain(recheck_exprs(recheck)).collect(),
        }
    }

    /// Adds the columns that the operation itself reads.
    pub(crate) fn add_reads(&self, columns: &mut ColumnSet) -> Result<()> {
        match self {
            Op::Distinct(keys) => columns.extend(keys),
            Op::Sort { keys, .. } => columns.extend(keys.iter().map(|key| key.column)),
            Op::LockRows { tables, .. } => columns.extend(tables.iter().map(|table| table.source.row_id)),
            Op::Insert(new) => columns.extend(&new.row.columns),
            Op::Update { old, new, .. } => {
                columns.extend(old.source.columns.iter().chain(&new.row.columns).chain([&old.source.row_id]))
            }
            Op::Delete { old, indexes, .. } => {
                columns.insert(old.source.row_id);
                columns.extend(indexes.iter().flat_map(|index| &index.keys).map(|key| old.source.columns[key.column]));
            }
            _ => {}
        }
        self.exprs().into_iter().try_for_each(|expr| add_reads(expr, columns))
    }

    fn add_defined(&self, columns: &mut ColumnSet) {
        match self {
            Op::Supplied(ids) | Op::Values(ir::Values { columns: ids, .. }) => columns.extend(ids),
            Op::Function(scan) => columns.extend(scan.columns.iter().chain(&scan.ordinality)),
            Op::VirtualScan { scan, .. } | Op::SeqScan(scan) | Op::IndexScan(scan, _) => {
                columns.extend(columns_of(&scan.source));
            }
            Op::Project(computed) => columns.extend(computed.iter().map(|column| column.id)),
            Op::Aggregate { calls, .. } => columns.extend(calls.iter().map(|call| call.id)),
            Op::Insert(new) | Op::Update { new, .. } => columns.extend(columns_of(&new.row)),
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
