//! Builds the operators for GROUP BY, for window functions, and for set-returning functions outside FROM.

use base::Result;
use ir::{
    AggregateCall, ColumnId, ComputedColumn, Expr, ExprKind, GroupingSets, SortKey, Subscript, TableFunction,
    TableFunctions,
};
use types::{Array, Type, Value};

use super::{Grouping, Rel, RelOp};
use crate::Planner;
use crate::analyze::{add_reads, reads};
use crate::column_set::ColumnSet;
use crate::plan::{Expand, Op, Window, WindowCall};

/// Takes out the calls that give the `read` columns, and those that they read in turn.
pub fn take_sets_read(calls: &mut Vec<ComputedColumn>, mut read: ColumnSet) -> Result<Vec<ComputedColumn>> {
    for call in calls.iter().rev() {
        if read.contains(&call.id) {
            add_reads(&call.expr, &mut read)?;
        }
    }
    Ok(calls.extract_if(.., |call| read.contains(&call.id)).collect())
}

impl Planner<'_> {
    /// The prepared `targets` and `set_calls` come to read each key's column, in place of computing it again. The calls that
    /// the keys read are taken out.
    pub(super) fn build_grouping(
        &mut self,
        input: Rel,
        grouping: ir::Grouping,
        set_calls: &mut Vec<ComputedColumn>,
        targets: &mut [ComputedColumn],
        windows: &[ir::Window],
    ) -> Result<Rel> {
        let ir::Grouping { keys, sets, mut aggregates, having } = grouping;
        let mut having = self.conditions(having)?;
        // An aggregate in a branch that has been folded away is never computed.
        let mut used = ColumnSet::new();
        let above = set_calls.iter().chain(&*targets).map(|column| &column.expr).chain(&having);
        above.into_iter().try_for_each(|expr| add_reads(expr, &mut used))?;
        windows.iter().try_for_each(|window| window.for_each_expr(&mut |expr| add_reads(expr, &mut used)))?;
        aggregates.retain(|call| used.contains(&call.id));
        for call in &mut aggregates {
            let order = call.order_by.iter_mut().map(|(key, _)| key);
            call.args.iter_mut().chain(&mut call.filter).chain(order).try_for_each(|it| self.prepare_in_place(it))?;
        }

        let (mut computed, mut read, mut columns) = (Vec::new(), ColumnSet::new(), Vec::new());
        for key in self.prepare_all(keys)? {
            add_reads(&key, &mut read)?;
            columns.push(self.column_of(key, &mut computed));
        }
        let input = self.expand_sets(input, take_sets_read(set_calls, read)?)?;
        let above = set_calls.iter_mut().chain(targets).map(|column| &mut column.expr).chain(&mut having);
        for expr in above.filter(|_| sets.is_none() && !computed.is_empty()) {
            expr.walk_mut(&mut |node| {
                if let Some(key) = computed.iter().find(|key| key.expr == *node && node.as_const().is_none()) {
                    node.kind = ExprKind::Column(key.id);
                }
                Ok(())
            })?;
        }
        // HAVING alone makes one group, whatever the rows are.
        let input = if columns.is_empty() && aggregates.is_empty() { Rel::leaf(Op::Single)? } else { input };
        let input = self.project(input, computed)?;
        let grouped = match sets {
            None => input.under(RelOp::Aggregate(Grouping { keys: columns, calls: aggregates, sets: None }))?,
            Some(sets) => self.by_sets(input, columns, sets, aggregates)?,
        };
        self.filter(grouped, having)
    }

    /// Repeats each row for each set, and groups by the set's number and its keys.
    fn by_sets(
        &mut self,
        input: Rel,
        keys: Vec<ColumnId>,
        sets: GroupingSets,
        calls: Vec<AggregateCall>,
    ) -> Result<Rel> {
        let GroupingSets { sets, columns, grouping_calls } = sets;
        let number = self.columns.add("set", Type::INT4);
        // GROUPING looks its answer up by the set's number.
        let answer = |(id, asked): (_, Vec<usize>)| {
            let bits = |set: &Vec<usize>| {
                Value::Int(asked.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key))))
            };
            let mut answers = Array::new(Type::INT4.def(), sets.iter().map(bits).collect());
            answers.dims[0].lower = 0;
            let array = Box::new(Expr::constant(answers.into(), Type::INT4_ARRAY));
            let subscripts = vec![Subscript::Index(Expr::column(number, Type::INT4))];
            ComputedColumn { id, expr: Expr::new(ExprKind::Subscript { array, subscripts }, Type::INT4) }
        };
        let answers = grouping_calls.into_iter().map(answer).collect();
        let pairs = keys.into_iter().zip(&columns).map(|(source, &key)| [source, key]).collect();
        let (keys, sets) = ([number].into_iter().chain(columns).collect(), Expand { sets, keys: pairs, number });
        let grouped = input.under(RelOp::Aggregate(Grouping { keys, calls, sets: Some(sets) }))?;
        self.project(grouped, answers)
    }

    /// One row for each value of the keys.
    pub(crate) fn distinct(&mut self, input: Rel, keys: Vec<ColumnId>) -> Result<Rel> {
        self.grouped_rows(input, keys, Vec::new())
    }

    /// A grouping that makes no group of no rows, even with no keys.
    pub(super) fn grouped_rows(
        &mut self,
        input: Rel,
        mut keys: Vec<ColumnId>,
        calls: Vec<AggregateCall>,
    ) -> Result<Rel> {
        let mut computed = Vec::new();
        if keys.is_empty() {
            keys.push(self.column_of(Expr::bool(true), &mut computed));
        }
        self.project(input, computed)?.under(RelOp::Aggregate(Grouping { keys, calls, sets: None }))
    }

    /// The calls of one depth advance together, and those that read them come in a step above.
    pub(super) fn expand_sets(&mut self, mut rel: Rel, mut pending: Vec<ComputedColumn>) -> Result<Rel> {
        while !pending.is_empty() {
            let (waiting, mut calls): (ColumnSet, _) = (pending.iter().map(|call| call.id).collect(), Vec::new());
            for ComputedColumn { id, expr } in std::mem::take(&mut pending) {
                if reads(&expr)?.is_disjoint(&waiting) {
                    calls.push(TableFunction { call: expr, columns: vec![id], expands: false });
                } else {
                    pending.push(ComputedColumn { id, expr });
                }
            }
            let functions = TableFunctions { calls, ordinality: None, alias: String::new() };
            rel = rel.under(RelOp::Fixed(Op::Functions(functions)))?;
        }
        Ok(rel)
    }

    pub(super) fn build_windows(
        &mut self,
        input: Rel,
        mut windows: Vec<ir::Window>,
        set_calls: &mut Vec<ComputedColumn>,
    ) -> Result<Rel> {
        let mut read = ColumnSet::new();
        windows.iter().try_for_each(|window| window.for_each_expr(&mut |expr| add_reads(expr, &mut read)))?;
        let mut rel = self.expand_sets(input, take_sets_read(set_calls, read)?)?;
        // The sort for a window with more keys may serve one with fewer.
        windows.sort_by_key(|window| std::cmp::Reverse(window.partition_by.len() + window.order_by.len()));
        for ir::Window { partition_by, order_by, frame, calls } in windows {
            let mut computed = Vec::new();
            let mut column = |expr| self.column_of(expr, &mut computed);
            let partition_by = partition_by.into_iter().map(&mut column).collect();
            let order_by = order_by.into_iter().map(|(key, order)| SortKey { column: column(key), order }).collect();
            let call = |ir::WindowCall { id, function, mut args, filter }| {
                // An aggregate must not see the arguments of a row that its filter drops.
                if let Some(filter) = &filter {
                    args = args.into_iter().map(|arg| arg.only_if(filter.clone())).collect();
                }
                let args = args.into_iter().map(&mut column).collect();
                WindowCall { id, function, args, filter: filter.map(&mut column) }
            };
            let calls = calls.into_iter().map(call).collect();
            let window = Window { partition_by, order_by, frame, calls, carried: Vec::new() };
            rel = self.project(rel, computed)?.under(RelOp::Window(window))?;
        }
        Ok(rel)
    }
}
