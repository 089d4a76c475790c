//! Plans GROUP BY and aggregates.

use base::Result;
use ir::{
    AggregateCall, ComputedColumn, Expr, ExprKind, Grouping, GroupingSets, SortKey, SortOrder, Subscript, TableRef,
};
use types::{Array, Type, Value};

use crate::access::Wanted;
use crate::analyze::{ColumnSet, add_reads, has_subquery, is_volatile, reads, same_key_form};
use crate::from::{Scope, Source};
use crate::plan::{Aggregate, Expand, JoinKind, Node, Op};
use crate::pushdown::respects_equality;
use crate::{Planner, cost};

/// A grouping whose expressions are ready, and whose computed keys have columns.
pub struct Grouped {
    grouping: Grouping,
    named_keys: Vec<ComputedColumn>,
}

impl Planner<'_> {
    /// The prepared expressions `above` come to read each key's column, in place of computing it again.
    pub(crate) fn prepare_grouping(
        &mut self,
        mut grouping: Grouping,
        scope: &mut Scope,
        above: Vec<&mut Expr>,
    ) -> Result<Grouped> {
        for call in &mut grouping.aggregates {
            let order = call.order_by.iter_mut().map(|(key, _)| key);
            call.args
                .iter_mut()
                .chain(&mut call.filter)
                .chain(order)
                .try_for_each(|operand| self.prepare_in_place(operand))?;
        }
        grouping.keys = self.prepare_all(grouping.keys)?;
        // A condition on nothing but plain keys may as well drop the rows as their groups.
        let local = scope.defined();
        let plain: ColumnSet =
            grouping.keys.iter().filter_map(Expr::as_column).filter(|key| local.contains(key)).collect();
        let mut having = Vec::new();
        for condition in self.conditions(grouping.having)? {
            let read = reads(&condition)?;
            let mut is_early =
                !read.is_empty() && read.is_subset(&plain) && !is_volatile(&condition)? && !has_subquery(&condition)?;
            for key in &grouping.keys {
                is_early &= key.as_column().map_or(Ok(true), |id| respects_equality(&condition, id, key.ty))?;
            }
            if is_early && grouping.sets.is_none() { &mut scope.conditions } else { &mut having }.push(condition);
        }
        grouping.having = Expr::conjunction(having);

        let mut named_keys = Vec::new();
        for key in &mut grouping.keys {
            let id = self.column_of(crate::fold::take(key), &mut named_keys);
            key.kind = ExprKind::Column(id);
        }
        for expr in above.into_iter().chain(&mut grouping.having).filter(|_| grouping.sets.is_none()) {
            expr.walk_mut(&mut |node| {
                if let Some(key) = named_keys.iter().find(|key| key.expr == *node && node.as_const().is_none()) {
                    node.kind = ExprKind::Column(key.id);
                }
                Ok(())
            })?;
        }
        Ok(Grouped { grouping, named_keys })
    }

    /// Takes the set-returning calls that the keys read out of `set_calls`.
    pub(crate) fn plan_grouping(
        &mut self,
        scope: Scope,
        grouped: Grouped,
        set_calls: &mut Vec<ComputedColumn>,
    ) -> Result<Node> {
        let Grouped { grouping: Grouping { keys, sets, aggregates, having }, named_keys } = grouped;
        let having = having.map(crate::analyze::conjuncts).unwrap_or_default();
        if let ([Source::Table(table)], [], None) = (&scope.sources[..], &keys[..], &sets)
            && let Some(node) = self.extremes(table, &scope.conditions, &aggregates)?
        {
            return Ok(node.filtered(having));
        }
        // HAVING alone makes one group, whatever the rows are.
        let scope = if keys.is_empty() && aggregates.is_empty() { Scope::default() } else { scope };
        let mut read = ColumnSet::new();
        keys.iter().chain(named_keys.iter().map(|key| &key.expr)).try_for_each(|key| add_reads(key, &mut read))?;
        let input = self.plan_scope(scope, Wanted::default())?.0;
        let input = self.expand_sets(input, crate::window::take_sets_read(set_calls, read)?)?.project(named_keys);
        let node = match sets {
            None => self.aggregated(input, keys, aggregates)?,
            Some(sets) => self.by_sets(input, keys, sets, aggregates)?,
        };
        Ok(node.filtered(having))
    }

    pub(crate) fn aggregated(&mut self, input: Node, keys: Vec<Expr>, calls: Vec<AggregateCall>) -> Result<Node> {
        let rows = self.groups(&keys, input.rows)?;
        let per_row = if keys.is_empty() { 0.0 } else { cost::HASHED_ROW } + cost::EXPRESSION * calls.len() as f64;
        let (empty_sets, carried, input_columns) = Default::default();
        Ok(Node {
            rows,
            ..input.under(Op::Aggregate(Aggregate { keys, calls, empty_sets, carried, input_columns }), per_row)
        })
    }

    /// Repeats each row for each set, and groups by the set's number and its keys.
    fn by_sets(&mut self, input: Node, keys: Vec<Expr>, sets: GroupingSets, calls: Vec<AggregateCall>) -> Result<Node> {
        let GroupingSets { sets, columns, grouping_calls: tests } = sets;
        let number = self.columns.add("set", Type::INT4);
        let test = |(id, asked): (_, Vec<usize>)| {
            let bits = |set: &Vec<usize>| {
                Value::Int(asked.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key))))
            };
            let mut answers = Array::new(Type::INT4.def(), sets.iter().map(bits).collect());
            answers.dims[0].lower = 0;
            let array = Box::new(Expr::constant(answers.into(), Type::INT4_ARRAY));
            let subscripts = vec![Subscript::Index(Expr::column(number, Type::INT4))];
            ComputedColumn { id, expr: Expr::new(ExprKind::Subscript { array, subscripts }, Type::INT4) }
        };
        let tests = tests.into_iter().map(test).collect();
        let (rows, count) = (self.groups(&keys, input.rows)?, sets.len() as f64);
        let empty = (0..sets.len()).filter(|&number| sets[number].is_empty()).collect();
        let pairs = keys.iter().filter_map(Expr::as_column).zip(&columns).map(|(source, &key)| [source, key]).collect();
        let expanded =
            Node { rows: input.rows * count, ..input.under(Op::Expand(Expand { sets, keys: pairs, number }), 0.0) };
        let keys = [number].iter().chain(&columns).map(|&id| self.columns.read(id)).collect();
        let mut node = Node { rows: rows * count, ..self.aggregated(expanded, keys, calls)? };
        if let Op::Aggregate(aggregate) = &mut node.op {
            aggregate.empty_sets = empty;
        }
        Ok(node.project(tests))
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
            let own = |id: &ir::ColumnId| table.columns.contains(id) && same_key_form(self.columns[*id].ty, arg.ty);
            let Some(column) = arg.as_column().filter(own).filter(|_| call.aggregate.is_builtin()) else {
                return Ok(None);
            };
            let order = [SortKey { column, order: SortOrder { descending: name == "max", nulls_first: false } }];
            let conditions = [conditions, &[arg.clone().is_null().negated()]].concat();
            let (scan, true) = self.access(table, conditions, Wanted { order: &order, limit: Some(1.0) })? else {
                return Ok(None);
            };
            let (limit, bound) =
                (Some(Expr::constant(Value::Int(1), Type::INT8)), self.columns.add("bound", Type::INT8));
            let cost = scan.cost / scan.rows;
            let first =
                Node { rows: 1.0, cost, ..scan.under(Op::Limit { limit, offset: None, bound, ties: Vec::new() }, 0.0) };
            let node = self.aggregated(first, Vec::new(), vec![call.clone()])?;
            let op = Op::NestedLoop { kind: JoinKind::Inner, condition: None, inner_columns: Vec::new() };
            result = Some(match result {
                None => node,
                Some(others) => Node { rows: 1.0, ..Node::over(vec![others, node], op) },
            });
        }
        Ok(result)
    }
}
