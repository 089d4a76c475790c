//! Plans window functions, and reads only the first rows where a condition on `row_number()` drops the rest.

use base::Result;
use functions::Comparison;
use ir::{Expr, ExprKind, SortKey, SortOrder};
use types::{Type, Value};

use super::group::key_orders;
use super::order::common_prefix;
use super::{Goal, Path};
use crate::analyze::reads;
use crate::logical::properties::is_constant;
use crate::logical::{Limit, Rel, RelOp};
use crate::plan::{Node, Op, Window};
use crate::{Planner, cost};

/// Whether no call looks at a row after the current one.
fn only_ranks(window: &Window) -> bool {
    let is_rank = |name| matches!(name, "row_number" | "rank" | "dense_rank");
    window.calls.iter().all(|call| call.function.is_builtin() && is_rank(call.function.name))
}

/// The highest `row_number()` that the conditions admit, or more, if they bound it.
fn last_row_number(window: &Window, conditions: &[Expr]) -> Result<Option<Expr>> {
    let is_row_number = |expr: &Expr| {
        window.calls.iter().any(|call| call.function.name == "row_number" && expr.as_column() == Some(call.id))
    };
    for (comparison, left, right) in conditions.iter().filter_map(Expr::comparison) {
        let (comparison, bound) = match (is_row_number(left), is_row_number(right)) {
            (true, false) => (comparison, right),
            (false, true) => (comparison.commuted(), left),
            _ => continue,
        };
        let is_simple = matches!(bound.strip_relabel().kind, ExprKind::Const(_) | ExprKind::Param(_));
        if matches!(comparison, Comparison::Lt | Comparison::Le | Comparison::Eq)
            && is_simple
            && reads(bound)?.is_empty()
        {
            let zero = Expr::constant(Value::Int(0), Type::INT8);
            let args = vec![crate::implied::cast(bound.clone(), Type::INT8), zero];
            return Ok(Some(Expr::new(ExprKind::MinMax { greatest: true, args }, Type::INT8)));
        }
    }
    Ok(None)
}

fn windowed(input: Node, window: &Window) -> Node {
    let mut node = input.under(Op::Window(window.clone()), cost::HASHED_ROW * window.calls.len() as f64);
    if window.partition_by.is_empty() && !only_ranks(window) {
        node.cost = node.cost.blocked(0.0);
    }
    node
}

impl Planner<'_> {
    pub(super) fn plan_window(&mut self, window: &Window, input: &Rel, goal: &Goal) -> Result<Path> {
        let mut keys = key_orders(&window.partition_by, &goal.order).swap_remove(0);
        keys.extend(&window.order_by);
        let mut below = self.goal_in_order(&keys, goal);
        if !only_ranks(window) {
            below = if window.partition_by.is_empty() {
                Goal { order: below.order, ..goal.whole() }
            } else {
                below.scaled(1.0)
            };
        }
        for key in std::mem::take(&mut below.order) {
            below.order.extend((!is_constant(input, &key.expr)?).then_some(key));
        }
        let node = windowed(self.plan_sorted(input, &below)?, window);
        Ok(Path { node, sorted: common_prefix(&keys, &goal.order) })
    }

    /// Plans a window whose rows are then tested by the conditions.
    pub(super) fn plan_ranking(
        &mut self,
        window: &Window,
        input: &Rel,
        conditions: &[Expr],
        goal: &Goal,
    ) -> Result<Path> {
        let all = self.plan_window(window, input, goal)?;
        let last = if only_ranks(window) && !input.has_effects && self.has_effort_left() {
            last_row_number(window, conditions)?
        } else {
            None
        };
        let Some(mut last) = last else { return Ok(all) };
        crate::fold(&mut last, self.host)?;
        let limit = Limit { limit: Some(last), offset: None, ties: Vec::new() };
        let first_rows = match window.partition_by[..] {
            [] => {
                let first = self.sort(input.clone(), window.order_by.clone())?.under(RelOp::Limit(limit))?;
                Some(self.plan(&first, &goal.whole())?.node)
            }
            [key] => self.first_of_each(input, key, window.order_by.clone(), limit, goal)?,
            _ => None,
        };
        let Some(first_rows) = first_rows else { return Ok(all) };
        let partition = window.partition_by.iter().map(|&column| SortKey { column, order: SortOrder::default() });
        let keys = Vec::from_iter(partition.chain(window.order_by.iter().copied()));
        let few = Path { node: windowed(first_rows, window), sorted: common_prefix(&keys, &goal.order) };
        Ok(if few.node.cost.total() < self.price(&all, goal)? { few } else { all })
    }
}
