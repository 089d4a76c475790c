//! Aggregates, and the rule that a grouped query reads only what is the same throughout a group. PostgreSQL's counterpart is
//! `parse_agg.c`.
//!
//! `SELECT a + 1, b FROM t GROUP BY a` is refused for `b`, unless `a` is the primary key of `t` and so determines it.

use std::ops::Range;

use base::{Error, Result, error};
use functions::Body;
use ir::{AggregateCall, ColumnId, Expr, ExprKind, Grouping, Select, SortOrder};
use syntax::ast;

use crate::expr::calls::Resolved;
use crate::names::clause::Clause;
use crate::names::scope::Level;
use crate::query::grouping_sets::read_keys_from;
use crate::query::{require_equality, sort_order};
use crate::{Binder, Operand};

/// Every column that `expr` reads, in subqueries too.
pub(crate) fn columns_read(expr: &Expr) -> Result<Vec<ColumnId>> {
    let mut columns = Vec::new();
    expr.walk(&mut |expr| {
        if let ExprKind::Column(id) = expr.kind {
            columns.push(id);
        }
        Ok(())
    })?;
    Ok(columns)
}

impl Level {
    /// Where the first of this level's aggregates among `columns` is called.
    pub fn aggregate_among(&self, columns: &[ColumnId]) -> Option<u32> {
        let tests = self.grouping_calls.iter().map(|call| (call.result, call.offset));
        let mut calls = self.aggregates.iter().map(|(call, offset)| (call.id, *offset)).chain(tests);
        calls.find(|(id, _)| columns.contains(id)).map(|(_, offset)| offset)
    }
}

pub(crate) fn misplaced_aggregate(clause: Clause, offset: u32) -> Error {
    error!(GROUPING_ERROR, "aggregate functions are not allowed in {}", clause.name()).at(offset)
}

impl Binder<'_> {
    /// An aggregate belongs to the innermost level whose columns it reads, which is returned with its result. Columns
    /// from `first_inner_column` on were defined within the call.
    pub(crate) fn aggregate(
        &mut self,
        call: &ast::Call,
        resolved: Resolved,
        first_inner_column: usize,
    ) -> Result<(usize, Expr)> {
        let (name, offset) = (&call.name, call.name.offset);
        let Resolved { function: aggregate, mut args, result } = resolved;
        require_star(call)?;
        let filter = self.filter_clause(call)?;
        let order_by = match (aggregate.body, call.within_group) {
            (Body::OrderedSet(_), true) => self.within_group(call, aggregate.variadic, &mut args)?,
            (Body::OrderedSet(_), false) => {
                return Err(
                    error!(WRONG_OBJECT_TYPE, "WITHIN GROUP is required for ordered-set aggregate {name}").at(offset)
                );
            }
            (_, true) => {
                let message = format!("{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP");
                return Err(error!(WRONG_OBJECT_TYPE, "{message}").at(offset));
            }
            (_, false) => self.aggregate_order(call, &mut args)?,
        };

        let mut read = Vec::new();
        for expr in args.iter().chain(&filter).chain(order_by.iter().map(|(key, _)| key)) {
            read.extend(columns_read(expr)?);
        }
        let owner = self.owner_of(&read, first_inner_column);
        if let Some(inner) = self.levels[owner..].iter().find_map(|level| level.aggregate_among(&read)) {
            return Err(error!(GROUPING_ERROR, "aggregate function calls cannot be nested").at(inner));
        }
        self.level().refuse_sets_among(&read, "aggregate", offset)?;
        if self.level().has_window_among(&read) {
            return Err(
                error!(GROUPING_ERROR, "aggregate function calls cannot contain window function calls").at(offset)
            );
        }
        let level = &mut self.levels[owner];
        if !level.clause.follows_grouping() {
            return Err(misplaced_aggregate(level.clause, offset));
        }
        if call.within_group {
            level.direct_args.extend(args.iter().take(call.args.len()).cloned());
        }

        let mut new = AggregateCall { id: ColumnId(0), aggregate, args, distinct: call.distinct, filter, order_by };
        let is_repeated = level.aggregates.iter().any(|(earlier, _)| {
            new.id = earlier.id;
            new == *earlier
        });
        if !is_repeated {
            new.id = self.columns.add(name.name, result);
        }
        let result = Expr::column(new.id, result);
        if !is_repeated {
            level.aggregates.push((new, offset));
        }
        Ok((owner, result))
    }

    /// The innermost level with one of the `read` columns, leaving out those from `first_inner_column` on.
    pub(crate) fn owner_of(&self, read: &[ColumnId], first_inner_column: usize) -> usize {
        let level_of = |&column: &ColumnId| match self
            .levels
            .iter()
            .position(|level| level.aggregate_among(&[column]).is_some())
        {
            None => (column.index() < first_inner_column).then(|| self.level_of(column)),
            of_aggregate => of_aggregate,
        };
        read.iter().filter_map(level_of).max().unwrap_or(self.levels.len() - 1)
    }

    pub(crate) fn filter_clause(&mut self, call: &ast::Call) -> Result<Option<Expr>> {
        call.filter
            .map(|filter| self.in_clause(Clause::Filter, |binder| binder.condition("FILTER", filter)))
            .transpose()
    }

    /// Binds an aggregate's own ORDER BY, and readies its arguments for DISTINCT.
    fn aggregate_order(&mut self, call: &ast::Call, args: &mut [Expr]) -> Result<Vec<(Expr, SortOrder)>> {
        if call.distinct {
            for (arg, written) in args.iter_mut().zip(call.args) {
                *arg = self.unknown_as_text(Operand { expr: arg.clone(), offset: written.start() })?;
                require_equality(arg.ty, written.start())?;
            }
        }
        let mut order_by = Vec::new();
        for key in call.order_by {
            let (value, order) = self.sort_key(key)?;
            if call.distinct && !args.iter().any(|arg| arg.strip_relabel() == value.strip_relabel()) {
                let message = "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
                return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(key.expr.start()));
            }
            order_by.push((value, order));
        }
        Ok(order_by)
    }

    /// A key that is an expression, and never a label or a position in the select list.
    pub(crate) fn sort_key(&mut self, key: &ast::SortKey) -> Result<(Expr, SortOrder)> {
        let value = self.operand(&key.expr)?;
        let value = self.unknown_as_text(value)?;
        sort_order(key, value.ty).map(|order| (value, order))
    }

    /// Binds WITHIN GROUP. `args` has the direct arguments and then the sorted ones. A `hypothetical` aggregate, such as
    /// `rank`, has one of each for every column, and each pair gets a common type.
    fn within_group(
        &mut self,
        call: &ast::Call,
        hypothetical: bool,
        args: &mut [Expr],
    ) -> Result<Vec<(Expr, SortOrder)>> {
        let (name, (direct, sorted)) = (&call.name, args.split_at_mut(call.args.len()));
        if sorted.len() != if hypothetical { direct.len() } else { 1 } {
            let types: Vec<_> = direct.iter().chain(&*sorted).map(|arg| arg.ty.to_string()).collect();
            return Err(
                error!(UNDEFINED_FUNCTION, "function {name}({}) does not exist", types.join(", ")).at(name.offset)
            );
        }
        if hypothetical {
            for (own, key) in direct.iter_mut().zip(&mut *sorted) {
                let pair = [&*key, &*own].map(|expr| Operand { expr: expr.clone(), offset: name.offset });
                let (mut unified, _) = self.unify("WITHIN GROUP", pair.into())?;
                (*key, *own) = (unified.remove(0), unified.remove(0));
            }
        }
        sorted.iter().zip(call.order_by).map(|(arg, key)| Ok((arg.clone(), sort_order(key, arg.ty)?))).collect()
    }

    /// Completes a query's grouping by `sets`. `inputs` are the ids of the columns of FROM.
    pub(crate) fn group(
        &mut self,
        select: &mut Select,
        mut grouping: Grouping,
        sets: Vec<Vec<usize>>,
        inputs: Range<usize>,
    ) -> Result<()> {
        if self.is_for_deparser {
            grouping.aggregates = self.level().aggregates.drain(..).map(|(call, _)| call).collect();
            select.grouping = Some(grouping);
            return Ok(());
        }
        let Grouping { keys, having, .. } = &mut grouping;
        let always = (0..keys.len()).filter(|position| sets.iter().all(|set| set.contains(position)));
        let check =
            self.grouping_check(keys, always.filter_map(|position| keys[position].as_column()).collect(), inputs);
        check.level.direct_args.iter().try_for_each(|arg| check.expr(arg))?;
        above_grouping(select, keys, having, &mut |expr| check.expr(expr))?;
        if sets.len() > 1 || !self.level().grouping_calls.is_empty() {
            let sets = self.grouping_sets(keys, if sets.is_empty() { vec![Vec::new()] } else { sets })?;
            above_grouping(select, keys, having, &mut |expr| read_keys_from(expr, keys, &sets.columns))?;
            grouping.sets = Some(sets);
        }
        grouping.aggregates = self.level().aggregates.drain(..).map(|(call, _)| call).collect();
        select.grouping = Some(grouping);
        Ok(())
    }

    /// `determining` are the columns that every set groups by.
    fn grouping_check<'a>(
        &'a mut self,
        keys: &'a [Expr],
        determining: Vec<ColumnId>,
        inputs: Range<usize>,
    ) -> GroupingCheck<'a> {
        let mut constant: Vec<_> = keys.iter().filter_map(Expr::as_column).collect();
        // A table's primary key determines its other columns.
        let catalog = self.host.catalog();
        let level = self.levels.last().expect("a query has a level");
        let mut relied_on = Vec::new();
        for table in level.relations.iter().filter_map(|relation| relation.table.as_ref()) {
            let is_determining =
                |key: &catalog::IndexKey| key.column().is_some_and(|at| determining.contains(&table.columns[at]));
            let key = table.table.primary_key().and_then(|index| catalog.index(index));
            if let Some(key) = key.filter(|key| !key.deferrable && key.keys.iter().all(is_determining)) {
                let is_needed = |&(id, _): &(ColumnId, u32)| table.columns.contains(&id) && !constant.contains(&id);
                let constraint = table.table.constraints.iter().find(|it| it.index() == Some(key.oid));
                if let Some(constraint) = constraint
                    && level.mentions.iter().any(is_needed)
                {
                    relied_on.push(catalog::Address::constraint(table.table.oid, constraint.oid));
                }
                constant.extend(table.columns.iter().chain([&table.row_id, &table.xmin]));
            }
        }
        for key in relied_on {
            self.host.lookup_mode().note_use(key);
        }
        constant.extend(level.relations.iter().filter_map(|relation| relation.presence));
        GroupingCheck { level, keys, inputs, constant }
    }
}

pub(crate) fn require_star(call: &ast::Call) -> Result<()> {
    let name = &call.name;
    if call.args.is_empty() && !call.star && !call.within_group {
        return Err(error!(WRONG_OBJECT_TYPE, "{name}(*) must be used to call a parameterless aggregate function")
            .at(name.offset));
    }
    Ok(())
}

/// Visits the expressions that are computed from groups.
fn above_grouping(
    select: &mut Select,
    keys: &[Expr],
    having: &mut Option<Expr>,
    visit: &mut dyn FnMut(&mut Expr) -> Result<()>,
) -> Result<()> {
    select.targets.iter_mut().map(|target| &mut target.expr).chain(having).try_for_each(&mut *visit)?;
    select.windows.iter_mut().try_for_each(|window| window.for_each_expr_mut(visit))?;
    let mut below = keys.iter().map(columns_read).collect::<Result<Vec<_>>>()?.concat();
    for set in select.set_returning_calls.iter_mut().rev() {
        if below.contains(&set.id) { below.extend(columns_read(&set.expr)?) } else { visit(&mut set.expr)? }
    }
    Ok(())
}

struct GroupingCheck<'a> {
    level: &'a Level,
    keys: &'a [Expr],
    inputs: Range<usize>,
    /// The inputs that have one value in each group.
    constant: Vec<ColumnId>,
}

impl GroupingCheck<'_> {
    fn varies(&self, column: ColumnId) -> bool {
        self.inputs.contains(&column.index()) && !self.constant.contains(&column)
    }

    fn expr(&self, expr: &Expr) -> Result<()> {
        match &expr.kind {
            _ if self.keys.contains(expr) => return Ok(()),
            &ExprKind::Column(column) if self.varies(column) => {
                return Err(self.error(column, |name| {
                    format!("column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function")
                }));
            }
            ExprKind::Subquery(subquery) => subquery.query.for_each_expr(&mut |inner| {
                columns_read(inner)?.into_iter().find(|&column| self.varies(column)).map_or(Ok(()), |column| {
                    Err(self
                        .error(column, |name| format!("subquery uses ungrouped column \"{name}\" from outer query")))
                })
            })?,
            _ => {}
        }
        expr.for_each_child(&mut |child| self.expr(child))
    }

    fn error(&self, id: ColumnId, message: impl FnOnce(String) -> String) -> Error {
        let name = self.level.relations.iter().find_map(|relation| {
            let system = relation.table.as_ref().and_then(|table| table.system_column(id));
            let column = relation.columns.iter().find(|column| column.expr.kind == ExprKind::Column(id));
            let column = system.or(column.map(|column| column.name.as_str()))?;
            Some(format!("{}.{column}", relation.name.as_deref().unwrap_or("unnamed_subquery")))
        });
        let mut error = Error::new(base::SqlState::GROUPING_ERROR, message(name.unwrap_or_default()));
        error.offset = self.level.mention_of(id);
        error
    }
}
