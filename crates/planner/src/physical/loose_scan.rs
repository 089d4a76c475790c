//! Loose index scans: a walk over the distinct values of a column, which jumps from each to the next by one search.
//!
//! With an index on `(kind, at)` and six kinds, `SELECT DISTINCT kind` takes six searches. With a look-up for each value,
//! so do `max(at) … GROUP BY kind`, the latest row of each kind, and `WHERE at = $1` (PostgreSQL's skip scan).

use base::Result;
use functions::Comparison;
use ir::{ColumnId, Expr, ExprKind, SortKey, SortOrder};
use types::Type;

use super::Goal;
use crate::analyze::comparison_of;
use crate::cost::{self, Cost};
use crate::logical::properties::is_never_null;
use crate::logical::{Limit, Rel, RelOp};
use crate::plan::{JoinKind, Node, Op};
use crate::{Planner, Rule};

/// A walk is considered only if each value has at least so many rows.
const MIN_ROWS_PER_VALUE: f64 = 20.0;

/// The built-in operator that compares two values as a column of this type is ordered.
fn operator(comparison: Comparison, symbol: &str, ty: Type) -> Option<&'static functions::Function> {
    let order = Some(functions::Intrinsic::Compare(comparison, ty.def().order()));
    let fitting = || functions::operators(symbol).iter().copied().filter(|function| function.intrinsic == order);
    let found = fitting().find(|function| function.args == [ty.without_typmod(); 2]).or_else(|| fitting().next());
    found.filter(|function| comparison_of(function) == Some(comparison))
}

impl Planner<'_> {
    /// The rows of a table that `limit` lets through in `order`, for each value of `key` in ascending order.
    pub(super) fn first_of_each(
        &mut self,
        input: &Rel,
        key: ColumnId,
        order: Vec<SortKey>,
        limit: Limit,
        goal: &Goal,
    ) -> Result<Option<Node>> {
        self.for_each_value(input, key, goal, |planner, is_current| {
            let rows = planner.filter(input.clone(), vec![is_current])?;
            planner.sort(rows, order)?.under(RelOp::Limit(limit))
        })
    }

    /// Walks over the values that `key` has in `source`, which is a table with its conditions. For each, it runs the tree that
    /// `body` makes of the condition that `key` has that value.
    pub(super) fn for_each_value(
        &mut self,
        source: &Rel,
        key: ColumnId,
        goal: &Goal,
        body: impl FnOnce(&mut Self, Expr) -> Result<Rel>,
    ) -> Result<Option<Node>> {
        let column = self.columns.read(key);
        let operators = operator(Comparison::Gt, ">", column.ty).zip(operator(Comparison::Eq, "=", column.ty));
        let (Some((get, _)), Some((greater, equals))) = (source.as_table(), operators) else { return Ok(None) };
        let is_plain = get.table.table_oid.is_none() && get.table.columns.contains(&key) && !source.has_effects;
        if !is_plain || self.parts.is_skipping || !self.settings.allows(Rule::SkipScan) {
            return Ok(None);
        }
        let Some(values) = self.distinct_values(&column)? else { return Ok(None) };
        let is_forced = !self.settings.enable_seqscan;
        if values * MIN_ROWS_PER_VALUE > self.mention_rows(&get.table)? && !is_forced {
            return Ok(None);
        }
        let current = self.columns.add(self.columns[key].name.clone(), column.ty);
        let operands = [column.clone(), self.columns.read(current)];
        let is_later = Expr::new(ExprKind::Call { function: greater, args: operands.to_vec() }, Type::BOOL);
        let is_current = Expr::new(ExprKind::IsDistinct { equals, args: Box::new(operands) }, Type::BOOL).negated();

        self.parts.is_skipping = true;
        let each = Goal { loops: goal.loops * values, ..Goal::ALL };
        let mut least = |condition: Expr| {
            let sort = RelOp::Sort(vec![SortKey { column: key, order: SortOrder::default() }]);
            let least =
                self.filter(source.clone(), vec![condition])?.under(sort)?.under(RelOp::Limit(Limit::one_row()))?;
            self.plan(&least, &each).map(|path| path.node)
        };
        let (first, next) = (least(column.is_null().negated())?, least(is_later)?);
        let inner = body(self, is_current)?;
        let inner = self.plan(&inner, &each)?.node;
        self.parts.is_skipping = false;

        let repeated = |cost: Cost| Cost { startup: 0.0, run: cost.each() * values, ..cost };
        let op = Op::DistinctValues { source: key, current, ends_with_null: !is_never_null(source, key) };
        let walking = (first.cost + repeated(next.cost)).plus_run(values * cost::DESCENT);
        let (rows, cost) = (values * inner.rows, walking + repeated(inner.cost));
        let walk = Node::new(op, vec![first, next], values, walking);
        Ok(Some(Node::new(Op::nested_loop(JoinKind::Inner, None), vec![walk, inner], rows, cost)))
    }
}
