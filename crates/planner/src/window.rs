//! Plans window functions, and set-returning functions outside FROM.

use base::Result;
use ir::{ComputedColumn, SortKey, SortOrder, TableFunction, TableFunctions};

use crate::analyze::{ColumnSet, add_reads, reads};
use crate::plan::{Node, Op, Window, WindowCall};
use crate::query::sorted;
use crate::{Planner, cost};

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
    /// The calls of one depth advance together, and those that read them come in a step above.
    pub(crate) fn expand_sets(&mut self, mut node: Node, mut pending: Vec<ComputedColumn>) -> Result<Node> {
        while !pending.is_empty() {
            let (waiting, mut calls): (ColumnSet, _) = (pending.iter().map(|call| call.id).collect(), Vec::new());
            for ComputedColumn { id, expr } in std::mem::take(&mut pending) {
                match reads(&expr)?.is_disjoint(&waiting) {
                    true => calls.push(TableFunction { call: expr, columns: vec![id], expands: false }),
                    false => pending.push(ComputedColumn { id, expr }),
                }
            }
            let rows = node.rows * crate::from::function_rows(&calls);
            let op = Op::Functions(TableFunctions { calls, ordinality: None, alias: String::new() });
            node = Node { rows, ..node.under(op, cost::SCANNED_ROW) };
        }
        Ok(node)
    }

    /// Also says whether the rows end up in `order`.
    pub(crate) fn plan_windows(
        &mut self,
        input: Node,
        mut windows: Vec<ir::Window>,
        set_calls: &mut Vec<ComputedColumn>,
        order: &[SortKey],
    ) -> Result<(Node, bool)> {
        let mut read = ColumnSet::new();
        windows.iter().try_for_each(|window| window.for_each_expr(&mut |expr| add_reads(expr, &mut read)))?;
        let mut node = self.expand_sets(input, take_sets_read(set_calls, read)?)?;
        // The sort for a window with more keys may serve one with fewer.
        windows.sort_by_key(|window| std::cmp::Reverse(window.partition_by.len() + window.order_by.len()));
        let mut current: Vec<SortKey> = Vec::new();
        for ir::Window { partition_by, order_by, frame, calls } in windows {
            let mut computed = Vec::new();
            let mut column = |expr| self.column_of(expr, &mut computed);
            let partition_by: Vec<_> = partition_by.into_iter().map(&mut column).collect();
            let order_by: Vec<_> =
                order_by.into_iter().map(|(key, order)| SortKey { column: column(key), order }).collect();
            let call = |ir::WindowCall { id, function, mut args, filter }| {
                // An aggregate must not see the arguments of a row that its filter drops.
                if let Some(filter) = &filter {
                    args = args.into_iter().map(|arg| arg.only_if(filter.clone())).collect();
                }
                WindowCall {
                    id,
                    function,
                    args: args.into_iter().map(&mut column).collect(),
                    filter: filter.map(&mut column),
                }
            };
            let calls: Vec<_> = calls.into_iter().map(call).collect();
            let partitions = partition_by.iter().map(|&column| SortKey { column, order: SortOrder::default() });
            let keys: Vec<_> = partitions.chain(order_by.iter().copied()).collect();
            node = node.project(computed);
            if !current.starts_with(&keys) {
                (node, current) = (sorted(node, keys.clone(), None), keys);
            }
            let per_row = cost::HASHED_ROW * calls.len() as f64;
            node =
                node.under(Op::Window(Window { partition_by, order_by, frame, calls, carried: Vec::new() }), per_row);
        }
        Ok((node, current.starts_with(order)))
    }
}
