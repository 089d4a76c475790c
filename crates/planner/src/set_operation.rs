//! Plans UNION, INTERSECT and EXCEPT. All are an append, and most a grouping above it.

use base::Result;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, ExprKind, SetOperand, SetOperation, SetOperator};
use types::{Type, Value};

use crate::plan::{Node, Op};
use crate::{Planner, builtin, call};

impl Planner<'_> {
    /// Leaves the branch's row in `columns`.
    pub(crate) fn plan_branch(&mut self, branch: SetOperand, columns: &[ColumnId]) -> Result<Node> {
        let (node, _) = self.plan_query(branch.query)?;
        let values =
            columns.iter().zip(self.prepare_all(branch.values)?).map(|(&id, expr)| ComputedColumn { id, expr });
        Ok(node.project(values.collect()))
    }

    pub(crate) fn plan_set_operation(&mut self, operation: SetOperation) -> Result<Node> {
        let SetOperation { operator, all, columns, branches } = operation;
        let mut inputs =
            branches.into_iter().map(|branch| self.plan_branch(branch, &columns)).collect::<Result<Vec<_>>>()?;
        let mut keys: Vec<_> = columns.iter().map(|&id| self.columns.read(id)).collect();
        if keys.is_empty() {
            // Rows with no columns are all alike, and still no rows make no group.
            keys.push(Expr::bool(true));
        }
        if operator == SetOperator::Union {
            let node = Node::over(inputs, Op::Append);
            return if all { Ok(node) } else { self.aggregated(node, keys, Vec::new()) };
        }

        let is_first = self.columns.add("side", Type::BOOL);
        let marked =
            |(node, side): (Node, bool)| node.project(vec![ComputedColumn { id: is_first, expr: Expr::bool(side) }]);
        inputs = inputs.into_iter().zip([true, false]).map(marked).collect();
        let counts = [self.columns.read(is_first), self.columns.read(is_first).negated()].map(|side| AggregateCall {
            id: self.columns.add("count", Type::INT8),
            aggregate: builtin("count", &[]),
            args: Vec::new(),
            distinct: false,
            filter: Some(side),
            order_by: Vec::new(),
        });
        let [first, second] = counts.each_ref().map(|count| self.columns.read(count.id));
        let node = self.aggregated(Node::over(inputs, Op::Append), keys, counts.into())?;
        let number = |n| Expr::constant(Value::Int(n), Type::INT8);
        let copies = match operator {
            SetOperator::Except if !all => return Ok(node.filtered_to(vec![call("=", vec![second, number(0)])], 0.5)),
            SetOperator::Except => call("-", vec![first, second]),
            _ => Expr::new(ExprKind::MinMax { greatest: false, args: vec![first, second] }, Type::INT8),
        };
        if !all {
            return Ok(node.filtered_to(vec![call(">", vec![copies, number(0)])], 0.5));
        }
        let (rows, id) = (node.rows, self.columns.add("copy", Type::INT8));
        let repeated = self
            .expand_sets(node, vec![ComputedColumn { id, expr: call("generate_series", vec![number(1), copies]) }])?;
        Ok(Node { rows, ..repeated })
    }
}
