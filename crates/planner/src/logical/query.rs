//! Builds the logical tree of a query: FROM and WHERE, then grouping, windows, order, DISTINCT, row locks, the select list
//! and limits.

use base::Result;
use ir::{Body, ColumnId, ComputedColumn, Distinct, Expr, ExprKind, FromItem, Query, Select, SortKey, SortOrder};
use types::Value;

use super::grouping::take_sets_read;
use super::recheck::Rechecks;
use super::{Limit, Rel, RelOp};
use crate::Planner;
use crate::analyze::{add_reads, is_volatile};
use crate::column_set::ColumnSet;
use crate::plan::Op;

/// Whether it matters how often, and for which rows, the query runs.
pub fn has_effects(query: &Query) -> Result<bool> {
    let mut found = matches!(&query.body, Body::Select(select) if locks_rows(&select.from)?);
    query.for_each_expr(&mut |expr| is_volatile(expr).map(|volatile| found |= volatile))?;
    Ok(found)
}

fn locks_rows(from: &[FromItem]) -> Result<bool> {
    let mut pending = Vec::from_iter(from);
    while let Some(item) = pending.pop() {
        runtime::yield_point()?;
        match item {
            FromItem::Table(table) if table.lock.is_some() => return Ok(true),
            FromItem::Subquery { query, .. } if let Body::Select(select) = &query.body => pending.extend(&select.from),
            FromItem::Join(join) => pending.extend([&join.left, &join.right]),
            _ => {}
        }
    }
    Ok(false)
}

/// Whether it makes other rows of those that it reads.
fn summarizes(select: &Select) -> bool {
    select.grouping.is_some() || !select.windows.is_empty() || select.distinct != Distinct::No
}

/// Whether it gives one row for each row of its FROM and WHERE, in no particular order.
pub fn is_plain(query: &Query) -> bool {
    let Query { body: Body::Select(select), limit: None, offset: None, .. } = query else { return false };
    query.with.is_empty() && query.order_by.is_empty() && !summarizes(select) && select.set_returning_calls.is_empty()
}

impl Planner<'_> {
    /// Gives the tree, and the columns of it that are the query's output. With `outer`, the query that this one is a part of
    /// locks and rechecks its rows.
    pub(crate) fn build_query(&mut self, query: Query, outer: Option<&mut Rechecks>) -> Result<(Rel, Vec<ColumnId>)> {
        base::stack::check()?;
        let Query { with, body, output, mut order_by, limit, offset, with_ties, .. } = query;
        let commons = self.build_with(with)?;
        let limit = limit.map(|limit| self.prepare(limit)).transpose()?;
        let offset = offset.map(|offset| self.prepare(offset)).transpose()?;
        let mut rel = match body {
            Body::Select(select) => self.build_select(*select, &mut order_by, outer)?,
            Body::SetOperation(operation) => {
                let rel = self.build_set_operation(operation)?;
                self.sort(rel, order_by.clone())?
            }
            Body::Values(mut values) => {
                values.rows = values.rows.into_iter().map(|row| self.prepare_all(row)).collect::<Result<_>>()?;
                self.sort(Rel::leaf(Op::Values(values))?, order_by.clone())?
            }
        };
        if limit.is_none() && offset.as_ref().and_then(Expr::as_const) == Some(&Value::Int(0)) {
            // This is how people fence a subquery off, and how the binder marks a view as a security barrier.
            rel = self.barrier(rel)?;
        } else if limit.is_some() || offset.is_some() {
            let ties = order_by.iter().filter(|_| with_ties).map(|key| key.column).collect();
            rel = rel.under(RelOp::Limit(Limit { limit, offset, ties }))?;
        }
        Ok((super::with::around(rel, commons)?, output.into_iter().map(|id| self.register_of(id)).collect()))
    }

    /// Changes `order` to name the columns that hold its keys.
    fn build_select(&mut self, select: Select, order: &mut [SortKey], outer: Option<&mut Rechecks>) -> Result<Rel> {
        let mut own = Rechecks::new(outer.is_none() && !summarizes(&select) && locks_rows(&select.from)?);
        let (locks_here, rechecks) = (outer.is_none(), outer.unwrap_or(&mut own));
        let Select { from, filter, grouping, mut windows, set_returning_calls: mut sets, mut targets, distinct } =
            select;
        let rel = self.build_from(None, from, rechecks)?;
        let mut rel = self.restrict(rel, filter, rechecks)?;
        let mut above: Vec<&mut Expr> = sets.iter_mut().chain(&mut targets).map(|column| &mut column.expr).collect();
        above.iter_mut().try_for_each(|expr| self.prepare_in_place(expr))?;
        windows.iter_mut().try_for_each(|window| window.for_each_expr_mut(&mut |expr| self.prepare_in_place(expr)))?;
        if let Some(grouping) = grouping {
            rel = self.build_grouping(rel, grouping, &mut sets, &mut targets, &windows)?;
        }
        rel = self.build_windows(rel, windows, &mut sets)?;

        let mut available = rel.defined.clone();
        available.extend(sets.iter().map(|set| set.id));
        let mut targets = self.drop_copies(targets, &|column| available.contains(&column));
        for key in order.iter_mut() {
            key.column = self.register_of(key.column);
        }
        let distinct: Option<Vec<_>> = match distinct {
            Distinct::No => None,
            Distinct::On(keys) => Some(keys.into_iter().map(|id| self.register_of(id)).collect()),
        };

        // What the sort and DISTINCT do not need is computed after them, for fewer rows.
        let mut early: ColumnSet = order.iter().map(|key| &key.column).chain(distinct.iter().flatten()).collect();
        let keys: Vec<ComputedColumn> = targets.extract_if(.., |target| early.contains(&target.id)).collect();
        keys.iter().try_for_each(|key| add_reads(&key.expr, &mut early))?;
        if distinct.is_some() || !take_sets_read(&mut sets.clone(), early)?.is_empty() {
            rel = self.expand_sets(rel, std::mem::take(&mut sets))?;
        }
        rechecks.compute(&keys);
        rel = self.project(rel, keys)?;
        rel = match distinct {
            Some(keys) => self.build_distinct(rel, keys, order.to_vec())?,
            None => self.sort(rel, order.to_vec())?,
        };
        if locks_here {
            rel = rechecks.lock(rel)?;
        } else {
            rechecks.compute(&targets);
        }
        rel = self.expand_sets(rel, sets)?;
        self.project(rel, targets)
    }

    /// Keeps the first row in `order` for each value of the keys, and gives them in that order.
    fn build_distinct(&mut self, input: Rel, keys: Vec<ColumnId>, mut order: Vec<SortKey>) -> Result<Rel> {
        if order.iter().all(|key| keys.contains(&key.column)) {
            let distinct = self.distinct(input, keys)?;
            return self.sort(distinct, order);
        }
        let missing: Vec<_> = keys.iter().filter(|&&key| order.iter().all(|sorted| sorted.column != key)).collect();
        order.extend(missing.into_iter().map(|&column| SortKey { column, order: SortOrder::default() }));
        input.under(RelOp::DistinctOn { keys, order })
    }

    /// Lets each target that is a plain copy of an `available` column share that column's register, and gives the others.
    pub(super) fn drop_copies(
        &mut self,
        mut targets: Vec<ComputedColumn>,
        available: &dyn Fn(ColumnId) -> bool,
    ) -> Vec<ComputedColumn> {
        targets.retain(|target| match target.expr.kind {
            // A copy under another collation compares otherwise, so it keeps a column of its own.
            ExprKind::Column(id)
                if available(id)
                    && self.columns[id].ty.def().collation() == self.columns[target.id].ty.def().collation() =>
            {
                self.parts.replacements.insert(target.id, target.expr.clone());
                false
            }
            _ => true,
        });
        targets
    }

    pub(super) fn register_of(&self, id: ColumnId) -> ColumnId {
        self.parts.replacements.get(&id).and_then(Expr::as_column).unwrap_or(id)
    }
}
