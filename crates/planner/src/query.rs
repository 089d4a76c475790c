//! Plans one query: its sources, then grouping, order, DISTINCT, row locks, the select list and limits.

use base::Result;
use ir::{
    AggregateCall, Body, ColumnId, Computed, Distinct, Expr, ExprKind, Grouping, Query, Select, SortKey, SortOrder,
    TableRef,
};
use types::{Type, Value};

use crate::access::Wanted;
use crate::analyze::{ColumnSet, columns_of, is_volatile, reads, same_key_form};
use crate::from::{Scope, Source};
use crate::plan::{Node, Op, Recheck, Scan};
use crate::{Planner, cost};

impl Planner<'_> {
    /// Gives the plan, and the registers in which it leaves the query's output.
    pub(crate) fn plan_query(&mut self, query: Query) -> Result<(Node, Vec<ColumnId>)> {
        base::stack::check()?;
        let Query { body, output, order_by, limit, offset } = query;
        let limit = limit.map(|limit| self.prepare(limit)).transpose()?;
        let offset = offset.map(|offset| self.prepare(offset)).transpose()?;
        let bound = limit.is_some().then(|| self.columns.add("bound", Type::INT8));
        let mut node = match body {
            Body::Select(select) => self.plan_select(*select, order_by, bound)?,
            Body::Values(mut values) => {
                values.rows = values.rows.into_iter().map(|row| self.prepare_all(row)).collect::<Result<_>>()?;
                let rows = values.rows.len() as f64;
                self.sorted(Node::leaf(Op::Values(values), rows, rows * cost::SCANNED_ROW), order_by, bound)
            }
        };
        if limit.is_some() || offset.is_some() {
            node = self.limited(node, limit, offset, bound);
        }
        Ok((node, output.into_iter().map(|id| self.register_of(id)).collect()))
    }

    fn plan_select(&mut self, select: Select, mut order: Vec<SortKey>, bound: Option<ColumnId>) -> Result<Node> {
        let mut scope = Scope::default();
        self.flatten(select.from, select.filter, &mut scope, false)?;
        let mut grouping = select.grouping.map(|grouping| self.prepare_grouping(grouping)).transpose()?;
        let mut targets = select.targets;
        for target in &mut targets {
            target.expr = self.prepare(crate::fold::take(&mut target.expr))?;
        }
        let group_keys = grouping.as_mut().map(|grouping| self.name_group_keys(grouping, &mut targets)).transpose()?;
        let mut targets = self.drop_copies(targets);
        order.iter_mut().for_each(|key| key.column = self.register_of(key.column));
        let distinct: Option<Vec<_>> = match select.distinct {
            Distinct::No => None,
            Distinct::On(keys) => Some(keys.into_iter().map(|id| self.register_of(id)).collect()),
        };

        // What the sort and DISTINCT do not need is computed after them, for fewer rows.
        let is_key = |id| order.iter().any(|key| key.column == id) || distinct.iter().flatten().any(|&key| key == id);
        let keys: Vec<Computed> = targets.extract_if(.., |target| is_key(target.id)).collect();
        let lock = lock_rows(&scope, &keys)?;
        let (mut node, ordered) = match grouping {
            Some(grouping) => (self.plan_grouping(scope, grouping, group_keys.unwrap_or_default())?, false),
            None => self.plan_scope(scope, Wanted { order: &order, limited: bound.is_some() })?,
        };
        node = node.project(keys);
        if !ordered {
            // Both of the steps that follow can drop rows, so the sort could not know how many to keep.
            node = self.sorted(node, order, bound.filter(|_| distinct.is_none() && lock.is_none()));
        }
        if let Some(keys) = distinct {
            node = node.under(Op::Distinct(keys), cost::HASHED_ROW);
            node.rows = node.rows.min(cost::GROUPS);
        }
        if let Some(lock) = lock {
            node = node.under(lock, cost::DESCENT);
        }
        Ok(node.project(targets))
    }

    /// Lets each target that is a plain column share that column's register, and gives the others.
    pub(crate) fn drop_copies(&mut self, mut targets: Vec<Computed>) -> Vec<Computed> {
        targets.retain(|target| match target.expr.kind {
            ExprKind::Column(_) => {
                self.replacements.insert(target.id, target.expr.clone());
                false
            }
            _ => true,
        });
        targets
    }

    pub(crate) fn register_of(&self, id: ColumnId) -> ColumnId {
        self.replacements.get(&id).and_then(Expr::as_column).unwrap_or(id)
    }

    fn sorted(&self, node: Node, keys: Vec<SortKey>, bound: Option<ColumnId>) -> Node {
        if keys.is_empty() {
            return node;
        }
        node.under(Op::Sort { keys, carried: Vec::new(), bound }, cost::SORTED_ROW)
    }

    fn limited(&mut self, node: Node, limit: Option<Expr>, offset: Option<Expr>, bound: Option<ColumnId>) -> Node {
        let rows = match limit.as_ref().map(Expr::as_const) {
            Some(Some(&Value::Int(count))) => node.rows.min(count as f64),
            Some(None) => node.rows / 10.0,
            _ => node.rows,
        };
        let bound = bound.unwrap_or_else(|| self.columns.add("bound", Type::INT8));
        Node { rows: rows.max(1.0), ..node.under(Op::Limit { limit, offset, bound }, 0.0) }
    }

    fn prepare_grouping(&mut self, grouping: Grouping) -> Result<Grouping> {
        let Grouping { keys, mut aggregates, having } = grouping;
        for call in &mut aggregates {
            let order = call.order_by.iter_mut().map(|(key, _)| key);
            for operand in call.args.iter_mut().chain(&mut call.filter).chain(order) {
                *operand = self.prepare(crate::fold::take(operand))?;
            }
        }
        Ok(Grouping { keys: self.prepare_all(keys)?, aggregates, having: Expr::all(self.conditions(having)?) })
    }

    /// Gives each computed key a column, and has the select list and HAVING read that instead of computing it again.
    fn name_group_keys(&mut self, grouping: &mut Grouping, targets: &mut [Computed]) -> Result<Vec<Computed>> {
        let mut named = Vec::new();
        for key in grouping.keys.iter_mut().filter(|key| key.as_column().is_none() && key.as_const().is_none()) {
            let id = self.columns.add("key", key.ty);
            named.push(Computed { id, expr: std::mem::replace(key, self.columns.read(id)) });
        }
        for expr in targets.iter_mut().map(|target| &mut target.expr).chain(&mut grouping.having) {
            expr.walk_mut(&mut |node| {
                if let Some(key) = named.iter().find(|key| key.expr == *node) {
                    node.kind = ExprKind::Column(key.id);
                }
                Ok(())
            })?;
        }
        Ok(named)
    }

    fn plan_grouping(&mut self, scope: Scope, grouping: Grouping, named_keys: Vec<Computed>) -> Result<Node> {
        let Grouping { keys, aggregates, having } = grouping;
        let from_indexes = match &scope.sources[..] {
            [Source::Table(table)] if keys.is_empty() => self.extremes(table, &scope.conditions, &aggregates)?,
            _ => None,
        };
        let node = match from_indexes {
            Some(node) => node,
            None => aggregated(self.plan_scope(scope, Wanted::default())?.0.project(named_keys), keys, aggregates),
        };
        Ok(node.filtered(having.into_iter().collect()))
    }

    /// If every aggregate is a `min` or `max` that an index can answer, reads one row for each.
    fn extremes(&mut self, table: &TableRef, conditions: &[Expr], calls: &[AggregateCall]) -> Result<Option<Node>> {
        if conditions.iter().try_fold(false, |any, condition| is_volatile(condition).map(|volatile| any || volatile))? {
            return Ok(None);
        }
        let mut result: Option<Node> = None;
        for call in calls {
            let (name @ ("min" | "max"), [arg], None) = (call.aggregate.name, &call.args[..], &call.filter) else {
                return Ok(None);
            };
            let own = |id: &ColumnId| table.columns.contains(id) && same_key_form(self.columns[*id].ty, arg.ty);
            let Some(column) = arg.as_column().filter(own) else { return Ok(None) };
            let is_null = Expr::new(ExprKind::IsNull(Box::new(arg.clone())), Type::BOOL);
            let not_null = Expr::new(ExprKind::Not(Box::new(is_null)), Type::BOOL);
            let order = [SortKey { column, order: SortOrder { descending: name == "max", nulls_first: false } }];
            let wanted = Wanted { order: &order, limited: true };
            let (scan, true) = self.access(table, [conditions, &[not_null]].concat(), wanted)? else { return Ok(None) };
            let first = self.limited(scan, Some(Expr::constant(Value::Int(1), Type::INT8)), None, None);
            let node = aggregated(first, Vec::new(), vec![call.clone()]);
            result = Some(match result {
                None => node,
                Some(others) => {
                    let op = Op::NestedLoop { kind: ir::JoinKind::Inner, condition: None, inner_columns: Vec::new() };
                    Node { op, cost: others.cost + node.cost, inputs: vec![others, node], filter: None, rows: 1.0 }
                }
            });
        }
        Ok(result)
    }
}

fn aggregated(input: Node, keys: Vec<Expr>, calls: Vec<AggregateCall>) -> Node {
    let (rows, hashing) = if keys.is_empty() { (1.0, 0.0) } else { (input.rows.min(cost::GROUPS), cost::HASHED_ROW) };
    let per_row = hashing + cost::EXPRESSION * calls.len() as f64;
    Node { rows, ..input.under(Op::Aggregate { keys, calls, carried: Vec::new() }, per_row) }
}

/// The step that locks the scope's rows, if any are to be. `computed` have been derived from them before it.
pub fn lock_rows(scope: &Scope, computed: &[Computed]) -> Result<Option<Op>> {
    let tables = scope.locked_tables();
    if tables.is_empty() {
        return Ok(None);
    }
    let mut changed: ColumnSet = tables.iter().flat_map(columns_of).collect();
    let mut recheck = Vec::new();
    scope.add_recheck(&mut changed, &mut recheck)?;
    for column in computed {
        if !reads(&column.expr)?.is_disjoint(&changed) {
            recheck.push(Recheck::Compute(column.clone()));
        }
    }
    Ok(Some(Op::LockRows { tables: tables.into_iter().map(Scan::new).collect(), recheck }))
}
