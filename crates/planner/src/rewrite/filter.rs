//! Predicate pushdown: a condition moves down the tree for as long as it drops the same rows there.
//!
//! The same code makes a look-up of any subtree. Given `v.k = outer.k`, it takes that through a view's joins, groupings and
//! unions to the tables that have an index on `k`.

use base::Result;
use ir::{ColumnId, Expr, ExprKind};

use super::condition::normalize;
use super::equality::respects_equality;
use super::project::inlined;
use crate::analyze::{conjuncts, is_volatile, reads, subplan_reads};
use crate::column_set::ColumnSet;
use crate::logical::properties::is_never_null;
use crate::logical::{Grouping, Rel, RelOp};
use crate::plan::Op;
use crate::{Planner, Rule};

impl Planner<'_> {
    /// The rows of `rel` that meet the conditions.
    pub(crate) fn filter(&mut self, rel: Rel, conditions: Vec<Expr>) -> Result<Rel> {
        base::stack::check()?;
        runtime::yield_point()?;
        if conditions.is_empty() {
            return Ok(rel);
        } else if matches!(*rel.op, RelOp::Get(_)) {
            let conditions = without_impossible_nulls(conditions, &rel)?;
            return rel.under(RelOp::Filter(conditions));
        }
        // A volatile condition is tested once for each row that it is written for. One that reads none of the rows' columns
        // is best tested once, before they are made.
        let (mut movable, mut kept) = (Vec::new(), Vec::new());
        for condition in conditions {
            let is_movable = reads(&condition)?.overlaps(&rel.defined) && !is_volatile(&condition)?;
            if is_movable { &mut movable } else { &mut kept }.push(condition);
        }
        let (rel, mut stopped) = if movable.is_empty() { (rel, movable) } else { self.push_into(rel, movable)? };
        stopped.append(&mut kept);
        filter_here(rel, stopped)
    }

    /// Gives the new tree, and the conditions that must still be tested above it.
    fn push_into(&mut self, rel: Rel, conditions: Vec<Expr>) -> Result<(Rel, Vec<Expr>)> {
        match &*rel.op {
            RelOp::Get(_) => {
                let conditions = without_impossible_nulls(conditions, &rel)?;
                return Ok((rel, conditions));
            }
            RelOp::Filter(own) => {
                let (input, stopped) = self.push_into(rel.input().clone(), conditions)?;
                return Ok((filter_here(input, own.clone())?, stopped));
            }
            RelOp::Join(kind, on) => return self.push_into_join(*kind, &rel, on, conditions),
            _ if !self.settings.allows(Rule::PushFilters) => return Ok((rel, conditions)),
            RelOp::UnionAll(_) => {
                let branches = rel.inputs.iter().map(|branch| self.filter(branch.clone(), conditions.clone()));
                return Ok((rel.with_inputs(branches.collect::<Result<_>>()?)?, Vec::new()));
            }
            _ if rel.inputs.len() != 1 => return Ok((rel, conditions)),
            _ => {}
        }
        let (mut pushed, mut stopped) = (Vec::new(), Vec::new());
        for condition in conditions {
            match self.below(&rel, &condition)? {
                Some(below) => pushed.extend(conjuncts(below)),
                None => {
                    stopped.push(condition);
                    continue;
                }
            }
            // The row that is locked may be a newer version than the one that was tested.
            if matches!(*rel.op, RelOp::Fixed(Op::LockRows { .. })) {
                stopped.push(condition);
            }
        }
        let input = self.filter(rel.input().clone(), normalize(pushed)?)?;
        Ok((rel.with_inputs(vec![input])?, stopped))
    }

    /// The condition as the input of an operator can test it, if it can.
    fn below(&mut self, rel: &Rel, condition: &Expr) -> Result<Option<Expr>> {
        let own = &reads(condition)? & &rel.defined;
        let passes = match &*rel.op {
            RelOp::Project(columns) => {
                let mut below = inlined(condition, columns)?;
                // A branch of a union may be ruled out by the constant that labels it.
                let has_constant = columns.iter().any(|it| own.contains(&it.id) && it.expr.as_const().is_some());
                if let Some(below) = below.as_mut().filter(|_| has_constant) {
                    crate::fold(below, self.host)?;
                }
                return Ok(below);
            }
            RelOp::Sort(_) | RelOp::Fixed(Op::With(_) | Op::LockRows { .. }) => true,
            RelOp::Barrier => self.may_pass_barrier(condition, rel.input())?,
            RelOp::Aggregate(Grouping { keys, sets: None, .. }) | RelOp::DistinctOn { keys, .. } => {
                self.drops_whole_groups(condition, rel.input(), &own, keys)?
            }
            RelOp::Window(window) => self.drops_whole_groups(condition, rel.input(), &own, &window.partition_by)?,
            RelOp::Fixed(Op::Functions(_)) => own.is_subset(&rel.input().defined) && !rel.has_effects,
            _ => false,
        };
        Ok(passes.then(|| condition.clone()))
    }

    /// Whether a condition that reads the `own` columns gives the same for all rows with equal keys. A subquery is better run
    /// once for a group.
    fn drops_whole_groups(
        &mut self,
        condition: &Expr,
        input: &Rel,
        own: &ColumnSet,
        keys: &[ColumnId],
    ) -> Result<bool> {
        let is_keys = own.iter().all(|column| keys.contains(&column));
        let identical = if is_keys || !self.settings.allows(Rule::UseKeys) {
            ColumnSet::new()
        } else {
            self.determined_by(input, keys)?
        };
        for column in (own - &identical).iter() {
            if !keys.contains(&column) || !respects_equality(condition, column, self.columns[column].ty)? {
                return Ok(false);
            }
        }
        Ok(subplan_reads(condition)?.is_disjoint(own))
    }
}

/// `a IS NULL` is false for a column that is declared NOT NULL, as a condition and as an arm of one.
fn without_impossible_nulls(mut conditions: Vec<Expr>, table: &Rel) -> Result<Vec<Expr>> {
    let mut has_changed = false;
    for condition in &mut conditions {
        let arms = match condition {
            Expr { kind: ExprKind::Or(arms), .. } => &mut arms[..],
            _ => std::slice::from_mut(condition),
        };
        for arm in arms {
            if matches!(&arm.kind, ExprKind::IsNull(it) if it.as_column().is_some_and(|it| is_never_null(table, it))) {
                (*arm, has_changed) = (Expr::bool(false), true);
            }
        }
    }
    if has_changed { normalize(conditions) } else { Ok(conditions) }
}

/// Tests the conditions right above `rel`, after any that are there already.
pub(super) fn filter_here(rel: Rel, mut conditions: Vec<Expr>) -> Result<Rel> {
    if conditions.is_empty() {
        return Ok(rel);
    }
    let RelOp::Filter(earlier) = &*rel.op else { return rel.under(RelOp::Filter(conditions)) };
    conditions.retain(|condition| !earlier.contains(condition) || is_volatile(condition) != Ok(false));
    if conditions.is_empty() {
        return Ok(rel);
    }
    conditions.splice(..0, earlier.iter().cloned());
    rel.input().clone().under(RelOp::Filter(conditions))
}
