//! Which columns each node of a plan reads and defines.

use base::Result;
use ir::{ColumnId, Expr, FrameBound};

use crate::analyze::{add_reads, call_operands, columns_of};
use crate::column_set::ColumnSet;
use crate::plan::{Action, Expand, Method, Node, Op, Recheck, Store, SubplanKind, Window, Write};

impl SubplanKind {
    /// The columns that are read to make its value of its rows.
    pub(crate) fn reads(&self) -> Result<ColumnSet> {
        let mut read = ColumnSet::new();
        match self {
            SubplanKind::Exists => {}
            SubplanKind::Scalar(column) | SubplanKind::Array(column, _) => read.insert(*column),
            SubplanKind::Quantified(_, test) => add_reads(test, &mut read)?,
            SubplanKind::Hashed { values, keys } => {
                values.iter().chain(keys).try_for_each(|it| add_reads(it, &mut read))?
            }
        }
        Ok(read)
    }
}

impl Window {
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        let mut amounts = Vec::new();
        for bound in [&self.frame.start, &self.frame.end] {
            if let FrameBound::Offset { amount, .. } = bound {
                amounts.push(amount);
            }
        }
        amounts
    }

    pub(crate) fn columns_read(&self) -> impl Iterator<Item = &ColumnId> {
        let operands = self.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter));
        self.partition_by.iter().chain(self.order_by.iter().map(|key| &key.column)).chain(operands)
    }
}

impl Expand {
    pub(crate) fn defined(&self) -> impl Iterator<Item = &ColumnId> {
        self.keys.iter().map(|[_, key]| key).chain([&self.number])
    }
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
            self.recheck.iter().filter_map(Recheck::expr).chain(self.hooks.iter().flat_map(ir::Hooks::exprs)).collect();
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

impl Recheck {
    pub(crate) fn expr(&self) -> Option<&Expr> {
        match self {
            Recheck::Require(expr) | Recheck::NullUnless(expr, _) => Some(expr),
            Recheck::Compute(computed) => Some(&computed.expr),
            Recheck::Preserve(_) => None,
        }
    }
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
            | Op::MergeAppend { .. }
            | Op::BitmapScan(_)
            | Op::BitmapAnd(_)
            | Op::BitmapOr(_)
            | Op::DistinctValues { .. }
            | Op::Memoize { .. }
            | Op::Recursion { .. }
            | Op::Materialize { .. }
            | Op::Expand(_)
            | Op::Unique(_)
            | Op::Sort { .. } => Vec::new(),
            Op::Values(values) => values.rows.iter().flatten().collect(),
            Op::Functions(functions) => functions.calls.iter().map(|function| &function.call).collect(),
            Op::VirtualScan { keys, .. } => keys.iter().map(|(_, value)| value).collect(),
            Op::IndexScan(_, access) => access.search.values().collect(),
            Op::InvertedScan(_, access) => access.iter().flat_map(|it| &it.tests).map(|test| &test.operand).collect(),
            Op::ExclusionScan(_, access) => access.values().collect(),
            Op::SummaryScan(_, access) => access.searches.iter().flat_map(|(_, search)| search.values()).collect(),
            Op::FamilyScan(family) => family.operands.iter().map(|it| &it.expr).chain(&family.conditions).collect(),
            Op::Gate(expr) | Op::RowIdScan(_, expr) => vec![expr],
            Op::RowIdRangeScan(_, bounds) => bounds.iter().collect(),
            Op::Project(columns) => columns.iter().map(|column| &column.expr).collect(),
            Op::NestedLoop { condition, .. } => condition.iter().collect(),
            Op::HashJoin(join) => {
                join.keys.iter().flat_map(|key| [&key.first, &key.second]).chain(&join.condition).collect()
            }
            Op::MergeSide { key, .. } => vec![&key.first, &key.second],
            Op::Probe { keys, .. } => keys.iter().flat_map(|key| [&key.first, &key.second]).collect(),
            Op::Aggregate(it) => it.keys.iter().chain(it.calls.iter().flat_map(call_operands)).collect(),
            Op::Window(window) => window.exprs(),
            Op::Limit { limit, offset, .. } => limit.iter().chain(offset).collect(),
            Op::LockRows { recheck, .. } => recheck.iter().filter_map(Recheck::expr).collect(),
            Op::Write(write) => write.exprs(),
        }
    }

    /// Adds the columns that the operation itself reads.
    pub(crate) fn add_reads(&self, columns: &mut ColumnSet) -> Result<()> {
        match self {
            Op::Unique(read)
            | Op::Memoize { keys: read, .. }
            | Op::Limit { ties: read, .. }
            | Op::CommonScan { reads: read, .. }
            | Op::Recursion { columns: read, .. } => {
                columns.extend(read);
            }
            Op::DistinctValues { source, .. } => columns.insert(*source),
            Op::Sort { keys, .. } | Op::MergeAppend { keys, .. } => columns.extend(keys.iter().map(|key| key.column)),
            Op::Expand(expand) => columns.extend(expand.keys.iter().map(|[source, _]| source)),
            Op::Window(window) => columns.extend(window.columns_read()),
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

    pub(crate) fn add_defined(&self, columns: &mut ColumnSet) {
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
            | Op::ExclusionScan(scan, _)
            | Op::SummaryScan(scan, _)
            | Op::BitmapScan(scan)
            | Op::RowIdRangeScan(scan, _)
            | Op::RowIdScan(scan, _) => {
                columns.extend(columns_of(&scan.source));
            }
            Op::Recursion { round: own, .. } | Op::DistinctValues { current: own, .. } => columns.insert(*own),
            Op::FamilyScan(family) => {
                columns.extend(columns_of(&family.scan.source).chain(family.operands.iter().map(|it| it.id)))
            }
            Op::Project(computed) => columns.extend(computed.iter().map(|column| column.id)),
            Op::Expand(expand) => columns.extend(expand.defined()),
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
