//! Keeps the rows that policies and security barriers hide from the conditions that could give them away.

use base::Result;
use ir::{Expr, ExprKind, TableRef};

use crate::Planner;
use crate::analyze::{ColumnSet, called, columns_of, comparison_of, reads};

impl Planner<'_> {
    pub(crate) fn prepare_policies(&mut self, table: &mut TableRef) -> Result<()> {
        table.policies = self.conditions(Expr::conjunction(std::mem::take(&mut table.policies)))?;
        table.barrier = self.conditions(Expr::conjunction(std::mem::take(&mut table.barrier)))?;
        Ok(())
    }

    /// Gives the table without its screens, the conditions to scan it by, and those that must follow that in order.
    pub(crate) fn screened(&self, table: &TableRef, conditions: &[Expr]) -> Result<(TableRef, Vec<Expr>, Vec<Expr>)> {
        let (own, mut bare) = (columns_of(table).collect(), table.clone());
        let (mut early, mut late) = (std::mem::take(&mut bare.policies), Vec::new());
        for condition in std::mem::take(&mut bare.barrier).iter().chain(conditions) {
            if self.may_leak(condition, &own)? { &mut late } else { &mut early }.push(condition.clone());
        }
        Ok((bare, early, late))
    }

    /// Whether it hands one of the columns to anything that could keep it, or fail and quote it.
    fn may_leak(&self, expr: &Expr, columns: &ColumnSet) -> Result<bool> {
        use ExprKind::{And, Coalesce, Column, IsBool, IsNull, Not, Or, Relabel};
        if reads(expr)?.is_disjoint(columns) {
            return Ok(false);
        }
        let mut leaks = match called(expr) {
            Some(function) if function.is_builtin() => comparison_of(function).is_none(),
            Some(function) => !self.catalog.routine(function.oid).is_some_and(|routine| routine.hints.leakproof),
            None => !matches!(
                expr.kind,
                Column(_) | Relabel(_) | And(_) | Or(_) | Not(_) | IsNull(_) | IsBool(..) | Coalesce(_)
            ),
        };
        expr.for_each_child(&mut |child| self.may_leak(child, columns).map(|found| leaks |= found))?;
        Ok(leaks)
    }
}
