//! Computed columns: they move up past joins and sorts, and what reads them lower down gets a copy of their expressions.

use base::Result;
use ir::{ComputedColumn, Expr, ExprKind, SortKey};

use crate::analyze::{has_subquery, is_volatile, reads, size, subplan_reads, substitute};
use crate::logical::{Rel, RelOp};
use crate::{Planner, Rule};

/// The most nodes that inlining may add to an expression. Copies of copies, through nested views, could grow without bound.
const MAX_GROWTH: usize = 200;

/// `expr` with the expressions of `columns` in their places, unless that would compute something twice that must not be.
pub fn inlined(expr: &Expr, columns: &[ComputedColumn]) -> Result<Option<Expr>> {
    let (read, by_subplans) = (reads(expr)?, subplan_reads(expr)?);
    let used = Vec::from_iter(columns.iter().filter(|column| read.contains(&column.id)));
    let mut copy = expr.clone();
    if used.is_empty() {
        return Ok(Some(copy));
    }
    for column in &used {
        if by_subplans.contains(&column.id) || is_volatile(&column.expr)? || has_subquery(&column.expr)? {
            return Ok(None);
        }
    }
    substitute(&mut copy, &|id| used.iter().find(|column| column.id == id).map(|column| column.expr.clone()))?;
    let (before, after) = (size(expr)?, size(&copy)?);
    Ok((after <= before || after <= MAX_GROWTH).then_some(copy))
}

/// The columns and the input of a projection that could as well be computed later.
pub fn movable_projection(rel: &Rel) -> Result<Option<(&[ComputedColumn], &Rel)>> {
    let RelOp::Project(columns) = &*rel.op else { return Ok(None) };
    for column in columns {
        // With no FROM it is computed once, which is less than for each row of a join.
        let is_once = rel.input().is_single()
            && rel.outer.is_empty()
            && !matches!(column.expr.strip_relabel().kind, ExprKind::Const(_) | ExprKind::Param(_));
        if is_once || is_volatile(&column.expr)? {
            return Ok(None);
        }
    }
    Ok(Some((columns, rel.input())))
}

impl Planner<'_> {
    pub(crate) fn project(&mut self, input: Rel, columns: Vec<ComputedColumn>) -> Result<Rel> {
        for ComputedColumn { id, expr } in &columns {
            let is_copy =
                expr.as_const().is_some() || expr.as_column().is_some_and(|it| !self.parts.computed.contains(&it));
            if !is_copy {
                self.parts.computed.insert(*id);
            }
            self.parts.definitions.entry(*id).or_insert_with(|| expr.clone());
        }
        if columns.is_empty() { Ok(input) } else { input.under(RelOp::Project(columns)) }
    }

    /// What is not a key is computed after the sort, and so under a limit for few rows.
    pub(crate) fn sort(&mut self, input: Rel, keys: Vec<SortKey>) -> Result<Rel> {
        base::stack::check()?;
        if keys.is_empty() {
            return Ok(input);
        }
        let movable = if self.settings.allows(Rule::PullProjections) { movable_projection(&input)? } else { None };
        let Some((columns, below)) = movable else { return input.under(RelOp::Sort(keys)) };
        let is_key = |column: &ComputedColumn| keys.iter().any(|key| key.column == column.id);
        let (early, late): (Vec<_>, Vec<_>) = columns.iter().cloned().partition(is_key);
        let sorted = if early.is_empty() {
            self.sort(below.clone(), keys)?
        } else {
            self.project(below.clone(), early)?.under(RelOp::Sort(keys))?
        };
        self.project(sorted, late)
    }
}
