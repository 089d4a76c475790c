//! Builds UNION, INTERSECT and EXCEPT. All are a `UnionAll`, and most a grouping above it.

use base::Result;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, ExprKind, SetOperand, SetOperation, SetOperator};
use types::{Type, Value};

use super::{Rel, RelOp};
use crate::{Planner, builtin, call};

impl Planner<'_> {
    /// Leaves the branch's row in `columns`.
    pub(super) fn build_branch(&mut self, branch: SetOperand, columns: &[ColumnId]) -> Result<Rel> {
        let (rel, _) = self.build_query(branch.query, None)?;
        let values = columns.iter().zip(self.prepare_all(branch.values)?);
        self.project(rel, values.map(|(&id, expr)| ComputedColumn { id, expr }).collect())
    }

    pub(super) fn build_union_all(&mut self, branches: Vec<SetOperand>, columns: &[ColumnId]) -> Result<Rel> {
        let branches = branches.into_iter().map(|branch| self.build_branch(branch, columns));
        let mut branches = branches.collect::<Result<Vec<_>>>()?;
        if branches.len() == 1 { Ok(branches.remove(0)) } else { Rel::new(RelOp::UnionAll(columns.to_vec()), branches) }
    }

    pub(super) fn build_set_operation(&mut self, operation: SetOperation) -> Result<Rel> {
        let SetOperation { operator, all, columns, branches } = operation;
        if operator == SetOperator::Union {
            let union = self.build_union_all(branches, &columns)?;
            return if all { Ok(union) } else { self.distinct(union, columns) };
        }

        // Each group counts its rows from either side.
        let (is_first, mut inputs) = (self.columns.add("side", Type::BOOL), Vec::new());
        for (branch, side) in branches.into_iter().zip([true, false]) {
            let branch = self.build_branch(branch, &columns)?;
            inputs.push(self.project(branch, vec![ComputedColumn { id: is_first, expr: Expr::bool(side) }])?);
        }
        let counts = [self.columns.read(is_first), self.columns.read(is_first).negated()].map(|side| AggregateCall {
            id: self.columns.add("count", Type::INT8),
            aggregate: builtin("count", &[]),
            args: Vec::new(),
            distinct: false,
            filter: Some(side),
            order_by: Vec::new(),
        });
        let [first, second] = counts.each_ref().map(|count| self.columns.read(count.id));
        let union = Rel::new(RelOp::UnionAll(columns.iter().copied().chain([is_first]).collect()), inputs)?;
        let groups = self.grouped_rows(union, columns, counts.into())?;
        let number = |n| Expr::constant(Value::Int(n), Type::INT8);
        let least = |args| Expr::new(ExprKind::MinMax { greatest: false, args }, Type::INT8);
        let copies = |planner: &mut Planner<'_>, count| {
            let id = planner.columns.add("copy", Type::INT8);
            planner.expand_sets(
                groups.clone(),
                vec![ComputedColumn { id, expr: call("generate_series", vec![number(1), count]) }],
            )
        };
        let result = match (operator, all) {
            (SetOperator::Except, false) => self.filter(groups, vec![call("=", vec![second, number(0)])])?,
            (SetOperator::Except, true) => copies(self, call("-", vec![first, second]))?,
            (_, false) => self.filter(groups, vec![call(">", vec![least(vec![first, second]), number(0)])])?,
            (_, true) => copies(self, least(vec![first, second]))?,
        };
        // The rows that are taken away are no business of a condition above, and must not make it fail.
        if operator == SetOperator::Except { self.barrier(result) } else { Ok(result) }
    }
}
