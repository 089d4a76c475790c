//! Orders: what a path gives of one, and the sort that makes up for the rest.

use base::Result;
use ir::{Expr, ExprKind, SortKey, SortOrder};

use super::{Goal, Path};
use crate::Planner;
use crate::cost::{self, Cost};
use crate::logical::{Rel, RelOp};
use crate::plan::{Node, Op};

#[derive(Clone, Debug, PartialEq)]
pub struct OrderKey {
    pub expr: Expr,
    pub order: SortOrder,
}

impl OrderKey {
    /// The same as a key of a sort, if it needs no computing.
    pub fn as_sort_key(&self) -> Option<SortKey> {
        let ExprKind::Column(column) = self.expr.kind else { return None };
        Some(SortKey { column, order: self.order })
    }
}

/// How many leading keys of `wanted` an order by `keys` gives.
pub fn common_prefix(keys: &[SortKey], wanted: &[OrderKey]) -> usize {
    keys.iter().zip(wanted).take_while(|&(key, wanted)| wanted.as_sort_key() == Some(*key)).count()
}

/// The same for the ORDER BY of the subquery that a tree is, however that is planned.
pub fn delivered(mut rel: &Rel, wanted: &[OrderKey]) -> usize {
    loop {
        match &*rel.op {
            RelOp::Sort(keys) | RelOp::DistinctOn { order: keys, .. } => return common_prefix(keys, wanted),
            RelOp::Project(_) | RelOp::Limit(_) | RelOp::Barrier => rel = rel.input(),
            _ => return 0,
        }
    }
}

impl Planner<'_> {
    pub(crate) fn order_of(&self, keys: &[SortKey]) -> Vec<OrderKey> {
        keys.iter().map(|key| OrderKey { expr: self.columns.read(key.column), order: key.order }).collect()
    }

    /// The goal for the input of an operator that gives its rows in the order of `keys`, one for each of the input's.
    pub(super) fn goal_in_order(&self, keys: &[SortKey], goal: &Goal) -> Goal {
        let order = self.order_of(keys);
        match common_prefix(keys, &goal.order) {
            given if given == goal.order.len() => Goal { order, ..*goal },
            0 => Goal { order, ..goal.whole() },
            _ => Goal { order, bound: None, ..*goal },
        }
    }

    pub(super) fn plan_sort(&mut self, input: &Rel, keys: &[SortKey], goal: &Goal) -> Result<Path> {
        let node = self.plan_sorted(input, &self.goal_in_order(keys, goal))?;
        Ok(Path { node, sorted: common_prefix(keys, &goal.order) })
    }

    /// A plan whose rows are in the whole order of the goal.
    pub(crate) fn plan_sorted(&mut self, rel: &Rel, goal: &Goal) -> Result<Node> {
        let path = self.plan(rel, goal)?;
        self.enforce(path, goal)
    }

    /// Adds the sort that a path needs, if any. Where the path gives a prefix of the order, that is an incremental sort: it
    /// sorts a few runs of equal prefixes at a time, so under a limit it reads little.
    pub(crate) fn enforce(&mut self, path: Path, goal: &Goal) -> Result<Node> {
        if path.sorted >= goal.order.len() {
            return Ok(path.node);
        }
        let cost = self.cost_in_order(path.node.rows, path.node.cost, path.sorted, goal)?;
        let (presorted, mut computed) = (self.usable_prefix(path.sorted), Vec::new());
        let key =
            |key: &OrderKey| SortKey { column: self.column_of(key.expr.clone(), &mut computed), order: key.order };
        let keys = goal.order.iter().map(key).collect();
        let sort = Op::Sort { keys, presorted, carried: Vec::new(), bound: goal.bound };
        Ok(Node { cost, ..path.node.project(computed).under(sort, 0.0) })
    }

    fn usable_prefix(&self, sorted: usize) -> usize {
        if self.settings.enable_incremental_sort { sorted } else { 0 }
    }

    /// What some rows cost once they are in the goal's order.
    fn cost_in_order(&mut self, rows: f64, cost: Cost, sorted: usize, goal: &Goal) -> Result<Cost> {
        if sorted >= goal.order.len() {
            return Ok(cost);
        } else if self.usable_prefix(sorted) == 0 {
            let work = cost::sort(rows, goal.rows.filter(|_| goal.bound.is_some()));
            return Ok(cost.blocked(work).if_enabled(self.settings.enable_sort));
        }
        let prefix = Vec::from_iter(goal.order[..sorted].iter().map(|key| key.expr.clone()));
        let first_run = 1.0 / self.groups(&prefix, rows)?;
        let run = cost.run + rows * cost::SORTED_ROW * 0.75;
        Ok(Cost { once: cost.once, startup: cost.startup + run * first_run, run: run * (1.0 - first_run) })
    }

    /// What it is expected to cost to meet the goal with a path.
    pub(super) fn price(&mut self, path: &Path, goal: &Goal) -> Result<f64> {
        self.price_of(path.node.rows, path.node.cost, path.sorted, goal)
    }

    pub(super) fn price_of(&mut self, rows: f64, cost: Cost, sorted: usize, goal: &Goal) -> Result<f64> {
        Ok(self.cost_in_order(rows, cost, sorted, goal)?.expected(goal.loops, goal.fraction(rows)))
    }
}
