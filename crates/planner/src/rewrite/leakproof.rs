//! Keeps the rows that policies and security barriers hide from the conditions that could give them away.

use base::Result;
use functions::Function;
use ir::{Expr, ExprKind};

use crate::Planner;
use crate::analyze::{called, comparison_of, reads};
use crate::column_set::ColumnSet;
use crate::logical::{Rel, RelOp};

impl Planner<'_> {
    pub(crate) fn barrier(&mut self, input: Rel) -> Result<Rel> {
        self.parts.screened.add_all(&input.defined);
        input.under(RelOp::Barrier)
    }

    /// Whether a condition may be tested on the rows that the barrier above `input` hides. A computed column would bring
    /// its expression along, which may do anything.
    pub(super) fn may_pass_barrier(&self, condition: &Expr, input: &Rel) -> Result<bool> {
        let own = &reads(condition)? & &input.defined;
        Ok(own.is_disjoint(&self.parts.computed) && !self.may_leak(condition, &input.defined)?)
    }

    /// Whether it hands one of the columns to anything that could keep it, or fail and quote it.
    fn may_leak(&self, expr: &Expr, columns: &ColumnSet) -> Result<bool> {
        let is_leakproof =
            |function: &Function| self.catalog.routine(function.oid).is_some_and(|it| it.hints.leakproof);
        does_more_than_compare(expr, columns, &is_leakproof)
    }
}

/// Whether some value of the columns could make the expression fail.
pub fn may_fail(expr: &Expr, columns: &ColumnSet) -> Result<bool> {
    does_more_than_compare(expr, columns, &|_| false)
}

fn does_more_than_compare(expr: &Expr, columns: &ColumnSet, is_trusted: &dyn Fn(&Function) -> bool) -> Result<bool> {
    use ExprKind::{And, Coalesce, Column, IsBool, IsNull, Not, Or, Relabel};
    if reads(expr)?.is_disjoint(columns) {
        return Ok(false);
    }
    let mut does_more = match called(expr) {
        Some(function) if function.is_builtin() => comparison_of(function).is_none(),
        Some(function) => !is_trusted(function),
        None => !matches!(
            expr.kind,
            Column(_) | Relabel(_) | And(_) | Or(_) | Not(_) | IsNull(_) | IsBool(..) | Coalesce(_)
        ),
    };
    expr.for_each_child(&mut |child| {
        does_more_than_compare(child, columns, is_trusted).map(|found| does_more |= found)
    })?;
    Ok(does_more)
}
