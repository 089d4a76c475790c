//! Plans UNION ALL: its branches in turn, or merged if each can give the wanted order cheaply.

use base::Result;
use ir::ColumnId;

use super::{Goal, OrderKey, Path};
use crate::Planner;
use crate::cost::{self, Cost};
use crate::logical::Rel;
use crate::plan::{Node, Op};

impl Planner<'_> {
    pub(super) fn plan_union(&mut self, columns: &[ColumnId], branches: &[Rel], goal: &Goal) -> Result<Path> {
        let unordered = Goal { bound: None, ..goal.unordered() };
        let inputs = branches.iter().map(|branch| self.plan_shared(branch, &unordered).map(|path| path.node));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let rows = inputs.iter().map(|input| input.rows).sum();
        let later = |input: &Node| Cost { startup: 0.0, run: input.cost.each(), ..input.cost };
        let cost = inputs[1..].iter().map(later).fold(inputs[0].cost, |sum, next| sum + next);
        let appended = Path::unsorted(Node::new(Op::Append, inputs, rows, cost));

        let keys = goal.order.iter().map_while(OrderKey::as_sort_key).take_while(|key| columns.contains(&key.column));
        let keys = Vec::from_iter(keys);
        if keys.is_empty() || !self.has_effort_left() {
            return Ok(appended);
        }
        let ordered = goal.with_prefix(self.order_of(&keys));
        let inputs = branches.iter().map(|branch| self.plan_sorted(branch, &ordered)).collect::<Result<Vec<_>>>()?;
        let merging = Cost::running(rows * cost::HASHED_ROW * (inputs.len() as f64).log2());
        let cost = inputs.iter().fold(merging, |sum, input| sum + input.cost);
        let (sorted, op) = (keys.len(), Op::MergeAppend { keys, carried: Vec::new() });
        self.better(appended, Path { node: Node::new(op, inputs, rows, cost), sorted }, goal)
    }
}
