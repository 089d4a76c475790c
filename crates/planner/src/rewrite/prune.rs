//! Takes out of a finished tree what nothing above it needs: columns, aggregates, windows, joins and keys.

use std::rc::Rc;

use base::Result;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, SortKey};

use super::aggregate::builtin_name;
use crate::analyze::{add_reads, call_operands, columns_of, is_volatile, reads};
use crate::column_set::ColumnSet;
use crate::logical::properties::{is_constant, joined_tables};
use crate::logical::{Get, Grouping, Limit, Rel, RelOp};
use crate::plan::{JoinKind, Window};
use crate::{Planner, Rule};

impl Planner<'_> {
    /// `needed` are the columns that are read above the tree.
    pub(crate) fn prune(&mut self, rel: &Rel, needed: &ColumnSet) -> Result<Rel> {
        base::stack::check()?;
        runtime::yield_point()?;
        let op = match &*rel.op {
            RelOp::Get(get) => {
                return Rel::new(RelOp::Get(Get { needed: needed & &rel.defined, ..get.clone() }), Vec::new());
            }
            RelOp::Project(columns) => {
                let is_kept = |it: &&ComputedColumn| needed.contains(&it.id) || is_volatile(&it.expr) != Ok(false);
                let kept = Vec::from_iter(columns.iter().filter(is_kept).cloned());
                (!kept.is_empty()).then(|| RelOp::Project(kept).into())
            }
            RelOp::Window(window) => {
                let calls = Vec::from_iter(window.calls.iter().filter(|call| needed.contains(&call.id)).cloned());
                (!calls.is_empty()).then(|| RelOp::Window(Window { calls, ..window.clone() }).into())
            }
            RelOp::DistinctOn { keys, order } if self.are_constant(keys, rel.input())? => {
                let first = rel.input().clone().under(RelOp::Sort(order.clone()))?;
                return self.prune(&first.under(RelOp::Limit(Limit::one_row()))?, needed);
            }
            RelOp::Aggregate(Grouping { keys, calls, sets: None })
                if calls.is_empty() && self.are_constant(keys, rel.input())? =>
            {
                Some(RelOp::Limit(Limit::one_row()).into())
            }
            RelOp::Aggregate(grouping) => {
                let op = self.prune_grouping(grouping, rel.input(), needed)?;
                if let Some(op) = &op
                    && let Some(fewer) = self.without_repeating_join(op, rel.input(), needed)?
                {
                    return self.prune(&Rel::new(Rc::clone(op), vec![fewer])?, needed);
                }
                op
            }
            RelOp::Sort(keys) => {
                let keys = self.deciding_keys(rel.input(), keys)?;
                (!keys.is_empty()).then(|| RelOp::Sort(keys).into())
            }
            RelOp::Join(kind, on) => match self.without_join(*kind, rel, on, needed)? {
                Some(simpler) => return self.prune(&simpler, needed),
                None => Some(Rc::clone(&rel.op)),
            },
            _ => Some(Rc::clone(&rel.op)),
        };
        let Some(op) = op else { return self.prune(rel.input(), needed) };
        let (mut needed, mut inputs) = (needed.clone(), rel.inputs.clone());
        op.add_reads(&mut needed)?;
        // A lateral input reads the one before it.
        for input in inputs.iter_mut().rev() {
            *input = self.prune(input, &needed)?;
            needed.add_all(&input.outer);
        }
        let pruned = Rel::new(op, inputs)?;
        self.split_distinct(pruned)
    }

    /// Whether the keys put all rows in one group, so that the first will do for it.
    fn are_constant(&self, keys: &[ColumnId], input: &Rel) -> Result<bool> {
        let mut all = !keys.is_empty() && !input.has_effects && self.settings.allows(Rule::UseKeys);
        for &key in keys {
            all = all && is_constant(input, &self.columns.read(key))?;
        }
        Ok(all)
    }

    /// `None` if each row of the input is a group by itself, and nothing is computed of it.
    fn prune_grouping(&mut self, grouping: &Grouping, input: &Rel, needed: &ColumnSet) -> Result<Option<Rc<RelOp>>> {
        let mut pruned = Grouping { calls: Vec::new(), ..grouping.clone() };
        for call in &grouping.calls {
            if needed.contains(&call.id) || call_operands(call).any(|operand| is_volatile(operand) != Ok(false)) {
                pruned.calls.push(call.clone());
            }
        }
        if pruned.sets.is_none() && !pruned.keys.is_empty() && self.settings.allows(Rule::UseKeys) {
            if pruned.calls.is_empty() && self.is_key(input, pruned.keys.iter().collect())? {
                return Ok(None);
            }
            self.drop_dependent_keys(&mut pruned.keys, input)?;
        }
        Ok(Some(RelOp::Aggregate(pruned).into()))
    }

    /// Of `GROUP BY u.id, u.name`, the name need not be hashed: it is the same in all rows of a group (L2).
    fn drop_dependent_keys(&mut self, keys: &mut Vec<ColumnId>, input: &Rel) -> Result<()> {
        for table in joined_tables(input) {
            let own: ColumnSet = keys.iter().filter(|key| table.defined.contains(key)).collect();
            for key in own.iter().filter(|_| own.iter().count() > 1) {
                if self.is_key(table, ColumnSet::from_iter([key]))? {
                    keys.retain(|other| *other == key || !own.contains(other));
                    break;
                }
            }
        }
        Ok(())
    }

    /// The keys that can tell two rows apart: not those that are constant or repeated, nor any after a unique prefix.
    fn deciding_keys(&mut self, input: &Rel, keys: &[SortKey]) -> Result<Vec<SortKey>> {
        if !self.settings.allows(Rule::UseKeys) {
            return Ok(keys.to_vec());
        }
        let (mut deciding, mut seen) = (Vec::new(), ColumnSet::new());
        for key in keys {
            if self.is_key(input, seen.clone())? {
                break;
            } else if !seen.contains(&key.column) && !is_constant(input, &self.columns.read(key.column))? {
                deciding.push(*key);
            }
            seen.insert(key.column);
        }
        Ok(deciding)
    }

    /// The input of a grouping without a left join that only repeats rows, if the grouping takes no notice of repeats.
    fn without_repeating_join(&self, op: &RelOp, input: &Rel, needed: &ColumnSet) -> Result<Option<Rel>> {
        let ignores_repeats = |call: &AggregateCall| call.distinct || matches!(builtin_name(call), "min" | "max");
        let is_possible = matches!(op, RelOp::Aggregate(grouping) if grouping.calls.iter().all(ignores_repeats));
        if !is_possible || input.has_effects || op.has_effects()? || !self.settings.allows(Rule::RemoveJoins) {
            return Ok(None);
        }
        let mut read = needed.clone();
        op.add_reads(&mut read)?;
        without_unread_left_join(input, read)
    }

    /// A tree with the same rows and one join less, if there is one.
    fn without_join(&mut self, kind: JoinKind, join: &Rel, on: &[Expr], needed: &ColumnSet) -> Result<Option<Rel>> {
        let (left, right) = (&join.inputs[0], &join.inputs[1]);
        if right.has_effects || on.iter().any(|condition| is_volatile(condition) != Ok(false)) {
            return Ok(None);
        }
        match kind {
            JoinKind::Left if self.settings.allows(Rule::RemoveJoins) && needed.is_disjoint(&right.defined) => {
                Ok(self.matches_at_most_once(right, on)?.then(|| left.clone()))
            }
            JoinKind::Inner | JoinKind::Semi if self.settings.enable_self_join_elimination => {
                self.without_self_join(left, right, on, needed)
            }
            _ => Ok(None),
        }
    }

    /// A table that is joined to itself by a unique key pairs each row with that same row, so it is read only once.
    fn without_self_join(&mut self, left: &Rel, right: &Rel, on: &[Expr], needed: &ColumnSet) -> Result<Option<Rel>> {
        let Some((Get { table: second, .. }, restrictions)) = right.as_table() else { return Ok(None) };
        for candidate in joined_tables(left) {
            let RelOp::Get(Get { table: first, .. }) = &*candidate.op else { continue };
            let is_same_table = first.table.oid == second.table.oid && first.only == second.only;
            // The two mentions of a row that is locked or changed may come to show different versions of it.
            if !is_same_table || [first, second].iter().any(|table| needed.contains(&table.row_id)) {
                continue;
            }
            let pairs = Vec::from_iter(columns_of(first).zip(columns_of(second)));
            let pairs_up = |condition: &&Expr| {
                let columns = condition.comparison().and_then(|(_, a, b)| a.as_column().zip(b.as_column()));
                columns.is_some_and(|(a, b)| pairs.contains(&(a, b)) || pairs.contains(&(b, a)))
            };
            let on_same_columns = Vec::from_iter(on.iter().filter(pairs_up).cloned());
            let bare = right.inputs.first().unwrap_or(right);
            if on_same_columns.is_empty() || !self.matches_at_most_once(bare, &on_same_columns)? {
                continue;
            }
            let mut read = needed.clone();
            on.iter().chain(restrictions).try_for_each(|condition| add_reads(condition, &mut read))?;
            let copies = pairs.iter().filter(|(_, copy)| read.contains(copy));
            let copies = copies.map(|&(source, id)| ComputedColumn { id, expr: self.columns.read(source) }).collect();
            let copied = self.project(left.clone(), copies)?;
            let mut conditions = restrictions.to_vec();
            for condition in on {
                conditions.push(match condition.comparison() {
                    // Of `a.id = b.id`, all that is left is that it is not NULL.
                    Some((functions::Comparison::Eq, a, b)) if on_same_columns.contains(condition) => {
                        if reads(a)?.overlaps(&left.defined) { a } else { b }.clone().is_null().negated()
                    }
                    _ => condition.clone(),
                });
            }
            return self.filter(copied, conditions).map(Some);
        }
        Ok(None)
    }
}

/// The tree without its topmost left join that adds none of the columns that are `read`, if it has one.
fn without_unread_left_join(rel: &Rel, mut read: ColumnSet) -> Result<Option<Rel>> {
    base::stack::check()?;
    match &*rel.op {
        RelOp::Join(JoinKind::Left, _) if read.is_disjoint(&rel.inputs[1].defined) => {
            return Ok(Some(rel.input().clone()));
        }
        RelOp::Join(JoinKind::Full, _) => return Ok(None),
        RelOp::Join(..) => read.add_all(&rel.inputs[1].outer),
        RelOp::Filter(_) | RelOp::Project(_) => {}
        _ => return Ok(None),
    }
    rel.op.add_reads(&mut read)?;
    let Some(first) = without_unread_left_join(rel.input(), read)? else { return Ok(None) };
    rel.with_inputs([&[first], &rel.inputs[1..]].concat()).map(Some)
}
