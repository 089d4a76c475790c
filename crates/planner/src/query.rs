//! Plans one query: its sources, then grouping, windows, order, DISTINCT, row locks, the select list and limits.

use base::Result;
use ir::{Body, ColumnId, ComputedColumn, Distinct, Expr, ExprKind, Query, Select, SortKey, SortOrder};
use types::{Type, Value};

use crate::access::Wanted;
use crate::analyze::{ColumnSet, add_reads, columns_of, reads};
use crate::from::Scope;
use crate::plan::{Node, Op, Recheck, Scan};
use crate::{Planner, cost};

/// What a limit above means for a sort, and for the choice of a plan.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    bound: Option<ColumnId>,
    rows: Option<f64>,
}

impl Planner<'_> {
    /// Gives the plan, and the registers in which it leaves the query's output.
    pub(crate) fn plan_query(&mut self, query: Query) -> Result<(Node, Vec<ColumnId>)> {
        base::stack::check()?;
        let Query { with, body, output, order_by, limit, offset, with_ties, .. } = query;
        let commons = self.plan_with(with)?;
        let limit = limit.map(|limit| self.prepare(limit)).transpose()?;
        let offset = offset.map(|offset| self.prepare(offset)).transpose()?;
        let count =
            |expr: &Expr| if let Some(&Value::Int(rows)) = expr.as_const() { rows as f64 } else { cost::UNKNOWN_LIMIT };
        let cut = Cut {
            bound: (limit.is_some() && !with_ties).then(|| self.columns.add("bound", Type::INT8)),
            rows: limit.as_ref().map(|limit| count(limit) + offset.as_ref().map_or(0.0, count)),
        };
        let ties: Vec<_> = order_by.iter().filter(|_| with_ties).map(|key| key.column).collect();
        let mut node = match body {
            Body::Select(select) => self.plan_select(*select, order_by, cut)?,
            Body::SetOperation(operation) => sorted(self.plan_set_operation(operation)?, order_by, cut.bound),
            Body::Values(mut values) => {
                values.rows = values.rows.into_iter().map(|row| self.prepare_all(row)).collect::<Result<_>>()?;
                let rows = values.rows.len() as f64;
                sorted(Node::leaf(Op::Values(values), rows, rows * cost::SCANNED_ROW), order_by, cut.bound)
            }
        };
        if limit.is_some() || offset.is_some() {
            let bound = cut.bound.unwrap_or_else(|| self.columns.add("bound", Type::INT8));
            let ties = ties.into_iter().map(|id| self.register_of(id)).collect();
            let rows = limit.as_ref().map_or(node.rows, |limit| node.rows.min(count(limit))).max(1.0);
            node = Node { rows, ..node.under(Op::Limit { limit, offset, bound, ties }, 0.0) };
        }
        Ok((crate::with::around(node, commons), output.into_iter().map(|id| self.register_of(id)).collect()))
    }

    fn plan_select(&mut self, select: Select, mut order: Vec<SortKey>, cut: Cut) -> Result<Node> {
        let Select { from, filter, grouping, mut windows, set_returning_calls: mut sets, mut targets, distinct } =
            select;
        let mut scope = Scope::default();
        let is_summarizing = grouping.is_some() || !windows.is_empty() || distinct != Distinct::No;
        let outer = std::mem::replace(&mut self.parts.is_summarizing, is_summarizing);
        self.flatten(from, filter, &mut scope, false)?;
        self.parts.is_summarizing = outer;
        self.settle_subqueries(&mut scope, false)?;
        let mut above: Vec<&mut Expr> = sets.iter_mut().chain(&mut targets).map(|column| &mut column.expr).collect();
        above.iter_mut().try_for_each(|expr| self.prepare_in_place(expr))?;
        let grouped = grouping.map(|grouping| self.prepare_grouping(grouping, &mut scope, above)).transpose()?;
        windows.iter_mut().try_for_each(|window| window.for_each_expr_mut(&mut |expr| self.prepare_in_place(expr)))?;
        let mut targets = self.drop_copies(targets);
        order.iter_mut().for_each(|key| key.column = self.register_of(key.column));
        let distinct: Option<Vec<_>> = match distinct {
            Distinct::No => None,
            Distinct::On(keys) => Some(keys.into_iter().map(|id| self.register_of(id)).collect()),
        };

        // What the sort and DISTINCT do not need is computed after them, for fewer rows.
        let is_key = |id| order.iter().any(|key| key.column == id) || distinct.iter().flatten().any(|&key| key == id);
        let keys: Vec<ComputedColumn> = targets.extract_if(.., |target| is_key(target.id)).collect();
        let lock = lock_rows(&scope, &keys)?;
        let (mut node, mut ordered) = match grouped {
            Some(grouped) => (self.plan_grouping(scope, grouped, &mut sets)?, false),
            None if windows.is_empty() => self.plan_scope(scope, Wanted { order: &order, limit: cut.rows })?,
            None => (self.plan_scope(scope, Wanted::default())?.0, false),
        };
        if !windows.is_empty() {
            (node, ordered) = self.plan_windows(node, windows, &mut sets, &order)?;
        }
        let mut early: ColumnSet = order.iter().map(|key| key.column).collect();
        keys.iter().try_for_each(|key| add_reads(&key.expr, &mut early))?;
        if distinct.is_some() || sets.iter().any(|set| early.contains(&set.id)) {
            ordered &= sets.is_empty();
            node = self.expand_sets(node, std::mem::take(&mut sets))?;
        }
        node = node.project(keys);
        node = match distinct {
            Some(keys) => self.distinct(node, keys, order, ordered, cut)?,
            None if ordered => node,
            // Both of these can drop rows, so the sort could not know how many to keep.
            None => sorted(node, order, cut.bound.filter(|_| lock.is_none() && sets.is_empty())),
        };
        if let Some(lock) = lock {
            node = node.under(lock, cost::DESCENT);
        }
        Ok(self.expand_sets(node, sets)?.project(targets))
    }

    /// Keeps the first row in `order` for each value of the keys.
    fn distinct(
        &mut self,
        node: Node,
        keys: Vec<ColumnId>,
        mut order: Vec<SortKey>,
        ordered: bool,
        cut: Cut,
    ) -> Result<Node> {
        let exprs: Vec<_> = keys.iter().map(|&key| self.columns.read(key)).collect();
        let sorts_by_all = keys.iter().all(|&key| order.iter().any(|sorted| sorted.column == key));
        let is_ordered_by_keys = order.iter().all(|key| keys.contains(&key.column));
        if is_ordered_by_keys && !(ordered && sorts_by_all) {
            return Ok(sorted(self.aggregated(node, exprs, Vec::new())?, order, cut.bound));
        }
        let rows = self.groups(&exprs, node.rows)?;
        if !sorts_by_all {
            order.extend(keys.iter().map(|&column| SortKey { column, order: SortOrder::default() }));
        }
        let node = if ordered && sorts_by_all { node } else { sorted(node, order, None) };
        Ok(Node { rows, ..node.under(Op::Unique(keys), cost::EXPRESSION) })
    }

    /// Lets each target that is a plain column share that column's register, and gives the others.
    pub(crate) fn drop_copies(&mut self, mut targets: Vec<ComputedColumn>) -> Vec<ComputedColumn> {
        targets.retain(|target| match target.expr.kind {
            // A copy under another collation compares otherwise, so it keeps a column of its own.
            ExprKind::Column(id)
                if self.columns[id].ty.def().collation() == self.columns[target.id].ty.def().collation() =>
            {
                self.parts.replacements.insert(target.id, target.expr.clone());
                false
            }
            _ => true,
        });
        targets
    }

    pub(crate) fn register_of(&self, id: ColumnId) -> ColumnId {
        self.parts.replacements.get(&id).and_then(Expr::as_column).unwrap_or(id)
    }
}

pub fn sorted(node: Node, keys: Vec<SortKey>, bound: Option<ColumnId>) -> Node {
    if keys.is_empty() { node } else { node.under(Op::Sort { keys, carried: Vec::new(), bound }, cost::SORTED_ROW) }
}

/// The step that locks the scope's rows, if any are to be. `computed` have been derived from them before it.
pub fn lock_rows(scope: &Scope, computed: &[ComputedColumn]) -> Result<Option<Op>> {
    let tables: Vec<_> = scope.locked_tables().cloned().collect();
    if tables.is_empty() {
        return Ok(None);
    }
    let mut changed: ColumnSet = tables.iter().flat_map(columns_of).collect();
    let mut recheck = scope.recheck(&mut changed)?;
    for column in computed {
        if !reads(&column.expr)?.is_disjoint(&changed) {
            recheck.push(Recheck::Compute(column.clone()));
        }
    }
    Ok(Some(Op::LockRows { tables: tables.into_iter().map(Scan::new).collect(), recheck }))
}
