//! Subqueries in FROM: merged into their parent if they can be, and otherwise handed its conditions.

use base::Result;
use ir::{Body, ColumnId, Columns, ComputedColumn, Distinct, Expr, ExprKind, FromItem, Query, Select, SetOperator};

use crate::Planner;
use crate::analyze::{has_subquery, is_volatile, reads, substitute};
use crate::from::Scope;
use crate::plan::Node;
use crate::pushdown::{cannot_fail, respects_equality};

/// Whether it matters how often, and for which rows, the query runs.
pub fn has_effects(query: &Query) -> Result<bool> {
    let mut found = locks_rows(query)?;
    query.for_each_expr(&mut |expr| is_volatile(expr).map(|volatile| found |= volatile))?;
    Ok(found)
}

fn locks_rows(query: &Query) -> Result<bool> {
    base::stack::check()?;
    let Body::Select(select) = &query.body else { return Ok(false) };
    let mut pending = Vec::from_iter(&select.from);
    while let Some(item) = pending.pop() {
        match item {
            FromItem::Table(table) if table.lock.is_some() => return Ok(true),
            FromItem::Subquery { query, .. } if locks_rows(query)? => return Ok(true),
            FromItem::Join(join) => pending.extend([&join.left, &join.right]),
            _ => {}
        }
    }
    Ok(false)
}

/// Its SELECT, if that gives one row for each row of its FROM and WHERE.
pub fn plain_select(query: &Query) -> Option<&Select> {
    let Query { body: Body::Select(select), limit: None, offset: None, .. } = query else { return None };
    let is_plain = query.with.is_empty()
        && select.grouping.is_none()
        && select.windows.is_empty()
        && select.set_returning_calls.is_empty();
    is_plain.then_some(select)
}

impl Planner<'_> {
    /// `nullable` if an outer join above can null its columns, which it cannot do to an expression.
    pub(crate) fn can_merge(&self, query: &Query, nullable: bool) -> Result<bool> {
        let Some(select) =
            plain_select(query).filter(|select| select.distinct == Distinct::No && query.order_by.is_empty())
        else {
            return Ok(false);
        };
        // Its rows must be locked while they are still the table's.
        if self.parts.is_summarizing && locks_rows(query)? {
            return Ok(false);
        }
        let is_own =
            |id| select.from.iter().any(|item| matches!(item, FromItem::Table(table) if table.columns.contains(&id)));
        if nullable && !select.targets.iter().all(|target| target.expr.as_column().is_some_and(is_own)) {
            return Ok(false);
        }
        // Each use of a column gets a copy of its expression. Copies of copies could grow without bound.
        let is_leaf = |expr: &Expr| expr.as_column().is_some() || expr.as_const().is_some();
        let mut pending = Vec::from_iter(&select.from);
        let mut is_nested = false;
        while let Some(item) = pending.pop() {
            match item {
                FromItem::Join(join) => pending.extend([&join.left, &join.right]),
                item => is_nested |= matches!(item, FromItem::Subquery { .. } | FromItem::Cte { .. }),
            }
        }
        for target in select.targets.iter().filter(|target| !is_leaf(&target.expr)) {
            let mut copies_again = is_nested;
            target.expr.walk(&mut |node| {
                copies_again |=
                    node.as_column().and_then(|id| self.parts.replacements.get(&id)).is_some_and(|e| !is_leaf(e));
                Ok(())
            })?;
            if copies_again || select.from.is_empty() || is_volatile(&target.expr)? {
                return Ok(false);
            }
        }
        select.filter.as_ref().map_or(Ok(true), |filter| is_volatile(filter).map(|volatile| !volatile))
    }

    /// Takes over a subquery's sources and conditions. Its columns come to stand for their expressions.
    pub(crate) fn merge(&mut self, query: Query, scope: &mut Scope, nullable: bool) -> Result<()> {
        let Body::Select(select) = query.body else { unreachable!("only a SELECT is merged") };
        self.flatten(select.from, select.filter, scope, nullable)?;
        for target in select.targets {
            let expr = self.prepare(target.expr)?;
            self.parts.replacements.insert(target.id, expr);
        }
        Ok(())
    }

    /// Plans a subquery so that it defines its own output columns, and applies `conditions` as early as it can.
    pub(crate) fn plan_derived(&mut self, mut query: Query, conditions: Vec<Expr>) -> Result<Node> {
        let mut remaining = Vec::new();
        for condition in conditions {
            if is_volatile(&condition)?
                || has_subquery(&condition)?
                || !push_into(&mut query, &condition, &self.columns)?
            {
                remaining.push(condition);
            }
        }
        let declared = query.output.clone();
        let (node, output) = self.plan_query(query)?;
        let mut copies = Vec::new();
        for (id, actual) in declared.into_iter().zip(output).filter(|(id, actual)| id != actual) {
            self.parts.replacements.remove(&id);
            copies.push(ComputedColumn { id, expr: self.columns.read(actual) });
        }
        Ok(node.project(copies).filtered(remaining))
    }
}

/// Has the query apply a condition on its output. False if the condition is still needed above it.
fn push_into(query: &mut Query, condition: &Expr, columns: &Columns) -> Result<bool> {
    base::stack::check()?;
    if query.limit.is_some() || query.offset.is_some() {
        return Ok(false);
    }
    let mut pushed = condition.clone();
    match &mut query.body {
        Body::Values(_) => Ok(false),
        Body::SetOperation(operation) => {
            if operation.operator != SetOperator::Union || !operation.all {
                for &id in &operation.columns {
                    if !respects_equality(condition, id, columns[id].ty)? {
                        return Ok(false);
                    }
                }
            }
            // The rows that EXCEPT takes away are none of the condition's business, and must not make it fail.
            let skips_second = operation.operator == SetOperator::Except && !cannot_fail(condition);
            let mut is_applied = true;
            for branch in operation.branches.iter_mut().take(if skips_second { 1 } else { usize::MAX }) {
                let value_of =
                    |id| operation.columns.iter().position(|&own| own == id).map(|at| branch.values[at].clone());
                pushed.clone_from(condition);
                substitute(&mut pushed, &value_of)?;
                is_applied &= push_into(&mut branch.query, &pushed, columns)?;
            }
            Ok(is_applied)
        }
        Body::Select(select) => {
            let read = reads(condition)?;
            for target in select.targets.iter().filter(|target| read.contains(&target.id)) {
                let is_distinct_key = !matches!(&select.distinct, Distinct::On(keys) if !keys.contains(&target.id));
                let partitions = select.windows.iter().all(|window| window.partition_by.contains(&target.expr));
                // A longer expression would be copied again at each level that the condition passes.
                let is_small = target.expr.as_column().is_some() || target.expr.as_const().is_some() || is_flat(select);
                let merges_equals = select.distinct != Distinct::No || !select.windows.is_empty();
                if !(is_distinct_key && partitions && is_small)
                    || (merges_equals && !respects_equality(condition, target.id, target.expr.ty)?)
                    || is_volatile(&target.expr)?
                    || has_subquery(&target.expr)?
                {
                    return Ok(false);
                }
            }
            if !select.set_returning_calls.is_empty() {
                return Ok(false);
            }
            let expr_of =
                |id: ColumnId| select.targets.iter().find(|target| target.id == id).map(|target| target.expr.clone());
            substitute(&mut pushed, &expr_of)?;
            let place = select.grouping.as_mut().map_or(&mut select.filter, |grouping| &mut grouping.having);
            *place = Some(match place.take() {
                Some(earlier) => Expr::new(ExprKind::And(vec![earlier, pushed]), condition.ty),
                None => pushed,
            });
            Ok(true)
        }
    }
}

fn is_flat(select: &Select) -> bool {
    select.from.iter().all(|item| matches!(item, FromItem::Table(_)))
}
