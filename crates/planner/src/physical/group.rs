//! Plans groupings: by hashing, or by streaming over sorted rows, or by reading only the rows that decide the answer.

use base::Result;
use ir::{AggregateCall, ColumnId, SortKey, SortOrder};

use super::order::common_prefix;
use super::{Goal, OrderKey, Path};
use crate::analyze::call_operands;
use crate::cost::{self, Cost};
use crate::logical::properties::is_constant;
use crate::logical::{Grouping, Limit, Rel, RelOp};
use crate::plan::{Aggregate, JoinKind, Node, Op};
use crate::rewrite::aggregate::builtin_name;
use crate::{Planner, Rule};

/// With fewer rows, no other way of grouping them could save what it takes to consider it.
const FEW_ROWS: f64 = 100.0;

/// If the call is `min(x)` or `max(x)`: `x`, in the order that has the answer first.
fn extreme(call: &AggregateCall) -> Option<OrderKey> {
    let (name @ ("min" | "max"), [argument], None) = (builtin_name(call), &call.args[..], &call.filter) else {
        return None;
    };
    Some(OrderKey { expr: argument.clone(), order: SortOrder { descending: name == "max", nulls_first: false } })
}

impl Planner<'_> {
    pub(super) fn plan_grouping(&mut self, grouping: &Grouping, input: &Rel, goal: &Goal) -> Result<Path> {
        let mut best = self.plan_grouping_as_written(grouping, input, goal)?;
        if best.node.cost.total() > FEW_ROWS * cost::DESCENT
            && self.settings.allows(Rule::EagerAggregation)
            && self.has_effort_left()
            && !self.parts.is_eager
            && let Some(rewritten) = self.aggregated_early(grouping, input)?
        {
            self.parts.is_eager = true;
            let mut eager = self.plan(&rewritten, goal)?;
            self.parts.is_eager = false;
            eager.node.rows = best.node.rows;
            best = self.better(best, eager, goal)?;
        }
        Ok(best)
    }

    fn plan_grouping_as_written(&mut self, grouping: &Grouping, input: &Rel, goal: &Goal) -> Result<Path> {
        let all_rows = self.plan_shared(input, &goal.whole())?.node;
        let rows = all_rows.rows;
        if grouping.keys.is_empty() {
            let plain = Path::unsorted(self.aggregate(all_rows, grouping, 1.0, false)?);
            let Some(extremes) = self.extremes(&grouping.calls, input, goal)? else { return Ok(plain) };
            return self.better(plain, Path::unsorted(extremes), &goal.whole());
        } else if let Some(sets) = &grouping.sets {
            let mut groups = 0.0;
            for set in &sets.sets {
                groups += self.count_groups(input, &Vec::from_iter(set.iter().map(|&key| sets.keys[key][0])), rows)?;
            }
            let expanded =
                Node { rows: rows * sets.sets.len() as f64, ..all_rows.under(Op::Expand(sets.clone()), 0.0) };
            return self.aggregate(expanded, grouping, groups, false).map(Path::unsorted);
        }
        let groups = self.count_groups(input, &grouping.keys, rows)?;
        let mut best = Path::unsorted(self.aggregate(all_rows, grouping, groups, false)?);
        if self.settings.enable_hashagg && (rows < FEW_ROWS || !self.has_effort_left()) {
            return Ok(best);
        }
        let tries = if self.has_effort_left() { usize::MAX } else { 1 };
        for keys in key_orders(&grouping.keys, &goal.order).into_iter().take(tries) {
            let below = self.goal_in_order(&keys, goal).scaled(rows / groups);
            let sorted = self.plan_sorted(input, &below)?;
            let node = self.aggregate(sorted, grouping, groups, true)?;
            best = self.better(best, Path { node, sorted: common_prefix(&keys, &goal.order) }, goal)?;
        }
        // With no aggregate, any row stands for its group. With one `min` or `max`, the first in its order does.
        let deciding = match &grouping.calls[..] {
            [] => Some(Vec::new()),
            [call] => extreme(call).and_then(|key| key.as_sort_key()).map(|key| vec![key]),
            _ => None,
        };
        if let (Some(order), &[key]) = (deciding, &grouping.keys[..])
            && let Some(first_rows) = self.first_of_each(input, key, order, Limit::one_row(), goal)?
        {
            let node = self.aggregate(first_rows, grouping, groups, true)?;
            let keys = [SortKey { column: key, order: SortOrder::default() }];
            best = self.better(best, Path { node, sorted: common_prefix(&keys, &goal.order) }, goal)?;
        }
        Ok(best)
    }

    pub(super) fn count_groups(&mut self, input: &Rel, keys: &[ColumnId], rows: f64) -> Result<f64> {
        let mut varying = Vec::new();
        for key in keys.iter().map(|&key| self.columns.read(key)) {
            varying.extend((!is_constant(input, &key)?).then_some(key));
        }
        self.groups(&varying, rows)
    }

    /// `is_sorted` if the rows of each group come together.
    pub(super) fn aggregate(&mut self, input: Node, grouping: &Grouping, groups: f64, is_sorted: bool) -> Result<Node> {
        let Grouping { keys, calls, sets } = grouping;
        let sorting = calls.iter().filter(|call| call.distinct || !call.order_by.is_empty()).count() as f64;
        let accumulating = cost::EXPRESSION * calls.len() as f64 + cost::SORTED_ROW * sorting;
        let work = input.rows * (accumulating + self.cost_of(calls.iter().flat_map(call_operands))?);
        let cost = if keys.is_empty() {
            input.cost.blocked(work)
        } else if is_sorted {
            input.cost.plus_run(work + input.rows * 2.0 * cost::EXPRESSION + groups * cost::HASHED_ROW)
        } else {
            let factor = self.spill_factor(groups).max(cost::cache_factor(groups));
            let hashing = (input.rows * cost::PROBED_ROW + groups * cost::HASHED_ROW) * factor;
            input.cost.blocked(work + hashing).if_enabled(self.settings.enable_hashagg || sets.is_some())
        };
        let all_sets = sets.iter().flat_map(|expand| expand.sets.iter().enumerate());
        let aggregate = Aggregate {
            keys: keys.iter().map(|&key| self.columns.read(key)).collect(),
            calls: calls.clone(),
            is_sorted,
            empty_sets: all_sets.filter(|(_, set)| set.is_empty()).map(|(number, _)| number).collect(),
            carried: Vec::new(),
            input_columns: Vec::new(),
        };
        Ok(Node::new(Op::Aggregate(aggregate), vec![input], groups.max(1.0), cost))
    }

    /// What the work of a hash table of so many rows is multiplied by.
    pub(super) fn spill_factor(&self, rows: f64) -> f64 {
        if rows * cost::HASHED_ROW_BYTES > 2.0 * self.host.work_mem_bytes() as f64 { cost::SPILL_FACTOR } else { 1.0 }
    }

    /// If every aggregate is a `min` or a `max`, a plan that reads one row in order for each.
    fn extremes(&mut self, calls: &[AggregateCall], input: &Rel, goal: &Goal) -> Result<Option<Node>> {
        let Some(orders) = calls.iter().map(extreme).collect::<Option<Vec<_>>>() else { return Ok(None) };
        if input.has_effects || !self.settings.allows(Rule::MinMax) || !self.has_effort_left() {
            return Ok(None);
        }
        let mut product: Option<Node> = None;
        for (call, OrderKey { expr, order }) in calls.iter().zip(orders) {
            if crate::analyze::is_volatile(&expr)? {
                return Ok(None);
            }
            let present = self.filter(input.clone(), vec![expr.clone().is_null().negated()])?;
            let mut computed = Vec::new();
            let keys = vec![SortKey { column: self.column_of(expr, &mut computed), order }];
            let first =
                self.project(present, computed)?.under(RelOp::Sort(keys))?.under(RelOp::Limit(Limit::one_row()))?;
            let first = self.plan(&first, &goal.whole())?.node;
            let node =
                self.aggregate(first, &Grouping { calls: vec![call.clone()], ..Grouping::default() }, 1.0, false)?;
            product = Some(match product {
                None => node,
                Some(others) => {
                    let cost: Cost = others.cost + node.cost;
                    Node::new(Op::nested_loop(JoinKind::Inner, None), vec![others, node], 1.0, cost)
                }
            });
        }
        Ok(product)
    }

    pub(super) fn plan_distinct_on(
        &mut self,
        input: &Rel,
        keys: &[ColumnId],
        order: &[SortKey],
        goal: &Goal,
    ) -> Result<Path> {
        let rows = self.plan_shared(input, &goal.whole())?.node.rows;
        let (groups, sorted) = (self.count_groups(input, keys, rows)?, common_prefix(order, &goal.order));
        let mut varying = Vec::new();
        for key in order {
            varying.extend((!is_constant(input, &self.columns.read(key.column))?).then_some(*key));
        }
        let below = Goal { order: self.order_of(&varying), ..self.goal_in_order(order, goal).scaled(rows / groups) };
        let unique = self.plan_sorted(input, &below)?.under(Op::Unique(keys.to_vec()), cost::EXPRESSION);
        let best = Path { node: Node { rows: groups, ..unique }, sorted };
        let (&[key], [first, rest @ ..]) = (keys, order) else { return Ok(best) };
        let Some(node) = self.first_of_each(input, key, rest.to_vec(), Limit::one_row(), goal)? else {
            return Ok(best);
        };
        let by_key = Path { node, sorted: usize::from(first.order == SortOrder::default()) };
        let node = self.enforce(by_key, &Goal { order: self.order_of(&order[..1]), ..goal.whole() })?;
        self.better(best, Path { node: Node { rows: groups, ..node }, sorted }, goal)
    }
}

/// Orders in which equal keys come together, and that begin with as much of the `wanted` order as they can.
pub(super) fn key_orders(keys: &[ColumnId], wanted: &[OrderKey]) -> Vec<Vec<SortKey>> {
    let leading = wanted.iter().map_while(OrderKey::as_sort_key).take_while(|key| keys.contains(&key.column));
    let leading = Vec::from_iter(leading);
    let order = leading.last().map_or(SortOrder::default(), |key| key.order);
    let rest = keys.iter().filter(|&&key| leading.iter().all(|sorted| sorted.column != key));
    let mut rest = Vec::from_iter(rest.map(|&column| SortKey { column, order }));
    let mut orders = vec![[&leading[..], &rest].concat()];
    // An index may have two keys the other way round.
    if rest.len() == 2 {
        rest.reverse();
        orders.push([leading, rest].concat());
    }
    orders
}
