//! SELECT, with the clauses that order, cut and lock its rows.

pub(crate) mod cte;
pub(crate) mod from;
pub(crate) mod group;
pub(crate) mod grouping_sets;
pub(crate) mod locking;
pub(crate) mod recursive_cte;
pub(crate) mod set_operation;
pub(crate) mod table_function;
pub(crate) mod values;
pub(crate) mod view;
pub(crate) mod window;

use base::{Oid, Result, error};
use ir::{Body, ComputedColumn, Distinct, Expr, ExprKind, FromItem, Grouping, OutputColumn, Query, SortKey, SortOrder};
use syntax::ast::{self, ExprKind as Syntax, Literal};
use types::Type;

use crate::names::clause::Clause;
use crate::names::scope::{NamedColumn, Relation};
use crate::names::{column_label, is_named_by_subquery};
use crate::query::group::{columns_read, misplaced_aggregate};
use crate::typing::collate::require_collation;
use crate::{Binder, Operand};

pub(crate) const MAX_TARGETS: usize = 1664;

pub(crate) struct BoundQuery {
    pub query: Query,
    pub output: Vec<OutputColumn>,
}

/// An item of a select list, or one that only sorting or grouping needs.
pub(crate) struct TargetEntry {
    name: String,
    pub value: Operand,
    origin: Option<(Oid, i16)>,
}

/// The select list, and after it what other clauses have added.
struct TargetList {
    items: Vec<TargetEntry>,
    selected: usize,
}

/// HAVING, ORDER BY, GROUP BY and DISTINCT, once bound. Numbers are positions among the targets.
#[derive(Default)]
struct SelectClauses {
    having: Option<Expr>,
    order_by: Vec<(usize, SortOrder)>,
    keys: Vec<Expr>,
    /// The grouping sets, as positions among the keys. A plain GROUP BY is one set.
    sets: Vec<Vec<usize>>,
    distinct: Option<Vec<usize>>,
}

pub(crate) fn require_equality(ty: Type, offset: u32) -> Result<()> {
    require_collation(ty, offset)?;
    if !ty.def().has_equality() {
        return Err(error!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}").at(offset));
    }
    Ok(())
}

pub(crate) fn sort_order(key: &ast::SortKey, ty: Type) -> Result<SortOrder> {
    require_collation(ty, key.expr.offset)?;
    if !ty.def().is_ordered() {
        return Err(error!(UNDEFINED_FUNCTION, "could not identify an ordering operator for type {ty}")
            .hint("Use an explicit ordering operator or modify the query.")
            .at(key.expr.start()));
    }
    let descending = match key.using {
        None => key.descending,
        Some(operator) if matches!(operator.name, "<" | ">") => operator.name == ">",
        Some(operator) => {
            return Err(error!(WRONG_OBJECT_TYPE, "operator {} is not a valid ordering operator", operator.name)
                .at(operator.offset));
        }
    };
    Ok(SortOrder { descending, nulls_first: key.nulls_first.unwrap_or(descending) })
}

impl Binder<'_> {
    pub(crate) fn query(&mut self, query: &ast::Query) -> Result<BoundQuery> {
        self.query_for(query, Some(&[]))
    }

    /// Items of the select list that nothing else gives a type take theirs from `wanted`, as for an INSERT, or else are
    /// text. With `None` they stay `unknown`.
    pub(crate) fn query_for(&mut self, query: &ast::Query, wanted: Option<&[Type]>) -> Result<BoundQuery> {
        self.in_level(|binder| {
            let with = binder.open_with(query.with)?;
            let mut bound = match query.body {
                ast::QueryBody::Select(select) => {
                    let from = binder.from_clause(select.from)?;
                    binder.select(query, select, from, wanted)
                }
                ast::QueryBody::Values(rows) => binder.values_query(query, rows),
                ast::QueryBody::SetOperation { operator, all, left, right } => {
                    binder.set_operation(query, (operator, all), [left, right])
                }
            }?;
            (bound.query.with, bound.query.written) = (binder.close_with(with), binder.take_notes());
            Ok(bound)
        })
    }

    pub(crate) fn select(
        &mut self,
        query: &ast::Query,
        written: &ast::Select,
        from: Vec<FromItem>,
        wanted: Option<&[Type]>,
    ) -> Result<BoundQuery> {
        let inputs = self.level().first_column..self.columns.len();
        self.level().mentions.clear();
        self.level().clause = Clause::Output;
        // These clauses match their expressions with the select list's, so the values of literals matter.
        let matches_targets = !query.order_by.is_empty() || !written.group_by.is_empty() || written.distinct.is_some();
        let items = self.keeping_literals(matches_targets, |binder| {
            binder.window_clause(written.windows)?;
            binder.target_list(written.targets)
        })?;
        let mut targets = TargetList { selected: items.len(), items };
        let mentions = self.level().mentions.len();
        let filter = self.where_clause(written.filter)?;
        self.level().mentions.truncate(mentions);
        let SelectClauses { having, order_by, keys, sets, distinct } =
            self.keeping_literals(matches_targets, |binder| binder.select_clauses(query, written, &mut targets))?;

        let (computed, mut output) = self.define_targets(targets.items, wanted)?;
        output.truncate(targets.selected);
        let id = |position: usize| computed[position].id;
        let order_by = order_by.into_iter().map(|(position, order)| SortKey { column: id(position), order }).collect();
        let distinct = distinct.map_or(Distinct::No, |positions| Distinct::On(positions.into_iter().map(id).collect()));
        let ids = (0..targets.selected).map(id).collect();
        let level = self.level();
        let windows = std::mem::take(&mut level.windows);
        let set_calls = std::mem::take(&mut level.sets);
        let mut select = ir::Select {
            from,
            filter,
            grouping: None,
            windows,
            set_returning_calls: set_calls,
            targets: computed,
            distinct,
        };
        if !sets.is_empty() || having.is_some() || !level.aggregates.is_empty() || !level.grouping_calls.is_empty() {
            self.group(&mut select, Grouping { keys, having, ..Grouping::default() }, sets, inputs)?;
        }
        if !self.is_for_deparser {
            query.locking.iter().try_for_each(|locking| self.lock_rows(&mut select, locking))?;
        }
        let mut bound = Query { order_by, ..Query::of(Body::Select(Box::new(select)), ids) };
        self.limits(query, &mut bound)?;
        Ok(BoundQuery { query: bound, output })
    }

    pub(crate) fn limits(&mut self, written: &ast::Query, query: &mut Query) -> Result<()> {
        query.offset = self.row_count(Clause::Offset, written.skip)?;
        query.limit = self.row_count(Clause::Limit, written.limit)?;
        query.with_ties = written.with_ties;
        if query.with_ties && written.locking.iter().any(|locking| locking.wait == ast::LockWait::SkipLocked) {
            return Err(error!(SYNTAX_ERROR, "SKIP LOCKED and WITH TIES options cannot be used together"));
        }
        if query.with_ties && query.limit.as_ref().is_some_and(|limit| limit.as_const().is_some_and(|n| n.is_null())) {
            return Err(error!(
                INVALID_ROW_COUNT_IN_LIMIT_CLAUSE,
                "row count cannot be null in FETCH FIRST ... WITH TIES clause"
            ));
        }
        Ok(())
    }

    pub(crate) fn target_list(&mut self, written: &[ast::SelectItem]) -> Result<Vec<TargetEntry>> {
        let mut targets = Vec::with_capacity(written.len());
        for ast::SelectItem { expr, alias } in written {
            let offset = expr.offset;
            let target =
                |NamedColumn { name, expr, origin }| TargetEntry { name, value: Operand { expr, offset }, origin };
            if let Some(columns) = self.expansion(expr)? {
                targets.extend(columns.into_iter().map(target));
                continue;
            }
            let mut target = match expr.kind {
                Syntax::Column(path) => target(self.column_or_variable(path, offset)?),
                _ => {
                    let value = self.operand(expr)?;
                    let inner_name = if is_named_by_subquery(expr) { self.subquery_label(&value.expr)? } else { None };
                    let name = inner_name.unwrap_or_else(|| column_label(expr).unwrap_or("?column?").to_owned());
                    TargetEntry { name, value, origin: None }
                }
            };
            if let Some(alias) = alias {
                target.name = (*alias).to_owned();
            }
            targets.push(target);
        }
        if targets.len() > MAX_TARGETS {
            return Err(error!(TOO_MANY_COLUMNS, "target lists can have at most {MAX_TARGETS} entries"));
        }
        Ok(targets)
    }

    /// The name of the column of the first subquery in `expr`.
    fn subquery_label(&self, expr: &Expr) -> Result<Option<String>> {
        let mut label = None;
        expr.walk(&mut |expr| {
            if let (ExprKind::Subquery(subquery), None) = (&expr.kind, &label) {
                label = subquery.query.output.first().map(|&id| self.columns[id].name.clone());
            }
            Ok(())
        })?;
        Ok(label)
    }

    /// Gives each target a column, and a type if it still has none.
    pub(crate) fn define_targets(
        &mut self,
        targets: Vec<TargetEntry>,
        wanted: Option<&[Type]>,
    ) -> Result<(Vec<ComputedColumn>, Vec<OutputColumn>)> {
        let define = |(position, TargetEntry { name, value, origin }): (usize, TargetEntry)| {
            let ty = wanted
                .map_or(Type::UNKNOWN, |wanted| wanted.get(position).map_or(Type::TEXT, |ty| ty.without_typmod()));
            let expr = if value.is_unknown() { self.coerce(value, ty)? } else { value.expr };
            let expr = self.keep_column_collation(expr)?;
            let (id, ty) = (self.columns.add(&name, expr.ty), expr.ty);
            Ok((ComputedColumn { id, expr }, OutputColumn { name, ty, origin }))
        };
        targets.into_iter().enumerate().map(define).collect()
    }

    fn select_clauses(
        &mut self,
        query: &ast::Query,
        select: &ast::Select,
        targets: &mut TargetList,
    ) -> Result<SelectClauses> {
        let having =
            select.having.map(|having| self.in_clause(Clause::Having, |binder| binder.condition("HAVING", having)));
        let having = having.transpose()?;
        let mut arrangement = SelectClauses { having, ..SelectClauses::default() };
        for key in query.order_by {
            let position = self.find_target("ORDER BY", &key.expr, targets)?;
            let order = sort_order(key, targets.items[position].value.ty())?;
            if arrangement.order_by.iter().all(|&(earlier, _)| earlier != position) {
                arrangement.order_by.push((position, order));
            }
        }
        let needed = targets.items.len();
        let mut keys_by_expr = Vec::new();
        let mut keys_of = |expr: &ast::Expr, set: &mut Vec<usize>| {
            self.group_key(expr, targets, &mut arrangement.keys, set)?;
            if self.is_for_deparser {
                keys_by_expr.push(set.iter().map(|&position| arrangement.keys[position].clone()).collect());
            }
            Ok(())
        };
        arrangement.sets = crate::query::grouping_sets::expand(select.group_by, select.group_distinct, &mut keys_of)?;
        if self.is_for_deparser {
            self.note_select(query, select, keys_by_expr)?;
        }
        targets.items.truncate(needed);
        arrangement.distinct = match select.distinct {
            None => None,
            Some([]) => Some(self.distinct_rows(targets)?),
            Some(exprs) => Some(self.distinct_on(exprs, &arrangement.order_by, targets)?),
        };
        Ok(arrangement)
    }

    /// Adds the positions among `keys` of what an item of GROUP BY stands for to `set`.
    fn group_key(
        &mut self,
        expr: &ast::Expr,
        targets: &mut TargetList,
        keys: &mut Vec<Expr>,
        set: &mut Vec<usize>,
    ) -> Result<()> {
        base::stack::check()?;
        if let Syntax::Row(fields) = expr.kind {
            return fields.iter().try_for_each(|field| self.group_key(field, targets, keys, set));
        }
        let position = self.in_clause(Clause::GroupBy, |binder| binder.find_target("GROUP BY", expr, targets))?;
        let key = &targets.items[position].value.expr;
        let read = columns_read(key)?;
        if let Some(offset) = self.level().aggregate_among(&read) {
            return Err(misplaced_aggregate(Clause::GroupBy, offset));
        } else if self.level().has_window_among(&read) {
            return Err(crate::query::window::misplaced(Clause::GroupBy, expr.start()));
        }
        require_equality(key.ty, expr.start())?;
        set.push(keys.iter().position(|known| known == key).unwrap_or_else(|| {
            keys.push(key.clone());
            keys.len() - 1
        }));
        Ok(())
    }

    fn distinct_rows(&mut self, targets: &mut TargetList) -> Result<Vec<usize>> {
        if let Some(extra) = targets.items.get(targets.selected) {
            let message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
            return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(extra.value.offset));
        }
        for target in &mut targets.items {
            self.settle_target(target)?;
            require_equality(target.value.ty(), target.value.offset)?;
        }
        Ok((0..targets.selected).collect())
    }

    fn distinct_on(
        &mut self,
        exprs: &[ast::Expr],
        order_by: &[(usize, SortOrder)],
        targets: &mut TargetList,
    ) -> Result<Vec<usize>> {
        let positions =
            exprs.iter().map(|expr| self.find_target("DISTINCT ON", expr, targets)).collect::<Result<Vec<_>>>()?;
        let leading: Vec<_> =
            order_by.iter().map(|&(position, _)| position).take_while(|p| positions.contains(p)).collect();
        for (position, expr) in positions.iter().zip(exprs) {
            require_equality(targets.items[*position].value.ty(), expr.start())?;
            if leading.len() < order_by.len() && !leading.contains(position) {
                let message = "SELECT DISTINCT ON expressions must match initial ORDER BY expressions";
                return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(expr.start()));
            }
        }
        Ok(positions)
    }

    fn settle_target(&mut self, target: &mut TargetEntry) -> Result<()> {
        if target.value.is_unknown() {
            target.value.expr = self.unknown_as_text(target.value.clone())?;
        }
        Ok(())
    }

    /// The target that an item of ORDER BY, GROUP BY or DISTINCT ON means, which is added if need be.
    fn find_target(&mut self, clause: &str, expr: &ast::Expr, targets: &mut TargetList) -> Result<usize> {
        let position = match self.selected_target(clause, expr, &targets.items[..targets.selected])? {
            Some(position) => position,
            None => {
                let value = self.operand(expr)?;
                targets.items.iter().position(|target| target.value.expr == value.expr).unwrap_or_else(|| {
                    targets.items.push(TargetEntry { name: String::new(), value, origin: None });
                    targets.items.len() - 1
                })
            }
        };
        if position >= MAX_TARGETS {
            return Err(error!(TOO_MANY_COLUMNS, "target lists can have at most {MAX_TARGETS} entries"));
        }
        self.settle_target(&mut targets.items[position])?;
        Ok(position)
    }

    /// A number is a position in the select list, and a bare name may be one of its labels.
    fn selected_target(&mut self, clause: &str, expr: &ast::Expr, selected: &[TargetEntry]) -> Result<Option<usize>> {
        let error = match expr.kind {
            Syntax::Column(&[name]) => {
                let level = self.level();
                if level.clause == Clause::GroupBy && level.unqualified_column(name, expr.offset)?.is_some() {
                    return Ok(None);
                }
                let Some(first) = selected.iter().position(|target| target.name == name) else { return Ok(None) };
                if selected.iter().all(|target| target.name != name || target.value.expr == selected[first].value.expr)
                {
                    return Ok(Some(first));
                }
                error!(AMBIGUOUS_COLUMN, "{clause} \"{name}\" is ambiguous")
            }
            Syntax::Literal(Literal::Integer { value, .. }) if i32::try_from(value).is_ok() => {
                if (1..=selected.len() as i64).contains(&value) {
                    return Ok(Some(value as usize - 1));
                }
                error!(INVALID_COLUMN_REFERENCE, "{clause} position {value} is not in select list")
            }
            Syntax::Literal(_) => error!(SYNTAX_ERROR, "non-integer constant in {clause}"),
            _ => return Ok(None),
        };
        Err(error.at(expr.offset))
    }

    /// LIMIT or OFFSET. Its value is left for the planner to see.
    fn row_count(&mut self, clause: Clause, count: Option<&ast::Expr>) -> Result<Option<Expr>> {
        let Some(count) = count else { return Ok(None) };
        self.level().mentions.clear();
        let value = self.keeping_literals(true, |binder| binder.operand_in(clause, count))?;
        let count = self.argument_of(clause.name(), value, Type::INT8)?;
        match self.level().mentions.first() {
            Some(&(_, offset)) => {
                Err(error!(INVALID_COLUMN_REFERENCE, "argument of {} must not contain variables", clause.name())
                    .at(offset))
            }
            None => Ok(Some(count)),
        }
    }
}

impl BoundQuery {
    /// Its result, as the query around it sees it.
    pub fn relation(&self) -> Relation {
        let columns = self.output.iter().zip(&self.query.output).map(|(column, &id)| NamedColumn {
            name: column.name.clone(),
            expr: Expr::column(id, column.ty),
            origin: column.origin,
        });
        Relation { columns: columns.collect(), ..Relation::default() }
    }
}
