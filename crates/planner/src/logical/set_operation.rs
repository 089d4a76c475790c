//! Builds UNION, INTERSECT and EXCEPT. Each is a `UnionAll`, most with a grouping above it, or else a semi- or anti-join.

use base::Result;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, ExprKind, SetOperand, SetOperation, SetOperator};
use types::{Type, Value};

use super::properties::is_never_null;
use super::{Rel, RelOp};
use crate::plan::JoinKind;
use crate::rewrite::equality::is_equality_identity;
use crate::{Planner, Rule, builtin, call};

/// A branch before its row is put in the operation's columns.
struct Branch {
    rel: Rel,
    values: Vec<Expr>,
}

impl Planner<'_> {
    /// Leaves the branch's row in `columns`.
    pub(super) fn build_branch(&mut self, branch: SetOperand, columns: &[ColumnId]) -> Result<Rel> {
        let branch = self.branch(branch)?;
        self.in_columns(branch, columns)
    }

    fn branch(&mut self, branch: SetOperand) -> Result<Branch> {
        Ok(Branch { rel: self.build_query(branch.query, None)?.0, values: self.prepare_all(branch.values)? })
    }

    fn in_columns(&mut self, Branch { rel, values }: Branch, columns: &[ColumnId]) -> Result<Rel> {
        self.project(rel, columns.iter().zip(values).map(|(&id, expr)| ComputedColumn { id, expr }).collect())
    }

    /// The equalities that pair the rows of two branches, if `=` agrees with a set operation. That takes NULL to equal NULL, so
    /// one side of each must have none.
    fn pairing(&self, branches: [&Branch; 2]) -> Option<Vec<Expr>> {
        let [first, second] = branches;
        let equality = |(a, b): (&Expr, &Expr)| {
            let is_sure = |rel, value: &Expr| value.as_column().is_some_and(|column| is_never_null(rel, column));
            let types = [a.ty.without_typmod(); 2];
            let is_plain = a.as_column().is_some() && b.as_column().is_some() && a.ty == b.ty;
            let function = functions::operators("=").iter().find(|function| function.args == types)?;
            // Types are equal whatever their collations are.
            let is_exact = is_equality_identity(a.ty) && is_equality_identity(b.ty);
            (is_plain && is_exact && (is_sure(&first.rel, a) || is_sure(&second.rel, b)))
                .then(|| Expr::new(ExprKind::Call { function, args: vec![a.clone(), b.clone()] }, Type::BOOL))
        };
        let is_allowed = self.settings.allows(Rule::SemiJoins) && branches.iter().all(|it| !it.rel.has_effects);
        first.values.iter().zip(&second.values).map(equality).collect::<Option<_>>().filter(|_| is_allowed)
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

        let mut branches = branches.into_iter().map(|branch| self.branch(branch)).collect::<Result<Vec<_>>>()?;
        if let (false, [first, second]) = (all || columns.is_empty(), &mut branches[..])
            && let Some(on) = self.pairing([first, second])
        {
            let kind = if operator == SetOperator::Except { JoinKind::Anti } else { JoinKind::Semi };
            first.rel = self.join(kind, first.rel.clone(), second.rel.clone(), on)?;
            let rows = self.in_columns(branches.swap_remove(0), &columns)?;
            let result = self.distinct(rows, columns)?;
            return if operator == SetOperator::Except { self.barrier(result) } else { Ok(result) };
        }

        // Each group counts its rows from either side.
        let (is_first, mut inputs) = (self.columns.add("side", Type::BOOL), Vec::new());
        for (branch, side) in branches.into_iter().zip([true, false]) {
            let branch = self.in_columns(branch, &columns)?;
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
