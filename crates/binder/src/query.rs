//! SELECT and VALUES, with the clauses that order, cut and lock their rows.

use base::{Oid, Result, error};
use ir::{
    Body, ColumnId, Computed, Distinct, Expr, ExprKind, FromItem, Grouping, OutputColumn, Query, SortKey, SortOrder,
};
use syntax::ast::{self, ExprKind as Syntax, Literal};
use types::Type;

use crate::group::{columns_read, misplaced_aggregate};
use crate::names::{column_label, is_named_by_subquery};
use crate::scope::{Clause, NamedColumn, Relation};
use crate::{Binder, Operand, unsupported};

pub(crate) const MAX_TARGETS: usize = 1664;

pub(crate) struct BoundQuery {
    pub query: Query,
    pub output: Vec<OutputColumn>,
}

/// An item of a select list, or one that only sorting or grouping needs.
pub(crate) struct Target {
    name: String,
    pub value: Operand,
    origin: Option<(Oid, i16)>,
}

/// The select list, and after it what other clauses have added.
struct Targets {
    items: Vec<Target>,
    selected: usize,
}

/// What the clauses after the select list make of it. Numbers are positions among the targets.
#[derive(Default)]
struct Arrangement {
    having: Option<Expr>,
    order_by: Vec<(usize, SortOrder)>,
    keys: Vec<Expr>,
    distinct: Option<Vec<usize>>,
}

pub(crate) fn require_equality(ty: Type, offset: u32) -> Result<()> {
    if !ty.def().has_equality() {
        return Err(error!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}").at(offset));
    }
    Ok(())
}

pub(crate) fn sort_order(key: &ast::SortKey, ty: Type) -> Result<SortOrder> {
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

pub(crate) fn refuse_with(with: Option<&ast::With>) -> Result<()> {
    with.map_or(Ok(()), |with| unsupported("WITH", with.offset))
}

impl Binder<'_> {
    pub(crate) fn query(&mut self, query: &ast::Query) -> Result<BoundQuery> {
        self.query_for(query, &[])
    }

    /// Items of the select list that nothing else gives a type take theirs from `wanted`, as for an INSERT.
    pub(crate) fn query_for(&mut self, query: &ast::Query, wanted: &[Type]) -> Result<BoundQuery> {
        refuse_with(query.with)?;
        if query.with_ties {
            return Err(base::Error::unsupported("WITH TIES"));
        }
        self.in_level(|binder| match query.body {
            ast::QueryBody::Select(select) => {
                let from = binder.from_clause(select.from)?;
                binder.select(query, select, from, wanted)
            }
            ast::QueryBody::Values(rows) => binder.values_query(query, rows),
            ast::QueryBody::SetOperation { operator, .. } => {
                Err(base::Error::unsupported(format!("{operator:?}").to_uppercase()))
            }
        })
    }

    fn select(
        &mut self,
        query: &ast::Query,
        select: &ast::Select,
        from: Vec<FromItem>,
        wanted: &[Type],
    ) -> Result<BoundQuery> {
        if let [(name, _), ..] = select.windows {
            return unsupported("WINDOW", name.offset);
        }
        let inputs = self.level().first_column..self.columns.len();
        self.level().mentions.clear();
        self.level().clause = Clause::Output;
        // These clauses match their expressions with the select list's, so the values of literals matter.
        let matches_targets = !query.order_by.is_empty() || !select.group_by.is_empty() || select.distinct.is_some();
        let items = self.keeping_literals(matches_targets, |binder| binder.target_list(select.targets))?;
        let mut targets = Targets { selected: items.len(), items };
        let mentions = self.level().mentions.len();
        let filter = self.where_clause(select.filter)?;
        self.level().mentions.truncate(mentions);
        let Arrangement { having, order_by, keys, distinct } =
            self.keeping_literals(matches_targets, |binder| binder.arrange(query, select, &mut targets))?;

        let is_grouped = !select.group_by.is_empty() || having.is_some() || !self.level().aggregates.is_empty();
        if is_grouped {
            self.check_grouping(&keys, inputs, targets.items.iter().map(|target| &target.value.expr).chain(&having))?;
        }
        let (offset, limit) =
            (self.row_count(Clause::Offset, query.skip)?, self.row_count(Clause::Limit, query.limit)?);
        let aggregates = self.level().aggregates.drain(..).map(|(call, _)| call).collect();
        let (computed, mut output) = self.define_targets(targets.items, wanted)?;
        output.truncate(targets.selected);

        let id = |position: usize| computed[position].id;
        let order_by = order_by.into_iter().map(|(position, order)| SortKey { column: id(position), order }).collect();
        let distinct = distinct.map_or(Distinct::No, |positions| Distinct::On(positions.into_iter().map(id).collect()));
        let ids = (0..targets.selected).map(id).collect();
        let grouping = is_grouped.then_some(Grouping { keys, aggregates, having });
        let mut select = ir::Select { from, filter, grouping, targets: computed, distinct };
        query.locking.iter().try_for_each(|locking| self.lock_rows(&mut select, locking))?;
        Ok(BoundQuery {
            query: Query { body: Body::Select(Box::new(select)), output: ids, order_by, limit, offset },
            output,
        })
    }

    pub(crate) fn target_list(&mut self, written: &[ast::Target]) -> Result<Vec<Target>> {
        let mut targets = Vec::with_capacity(written.len());
        for ast::Target { expr, alias } in written {
            let offset = expr.offset;
            let target = |NamedColumn { name, expr, origin }| Target { name, value: Operand { expr, offset }, origin };
            let mut target = match expr.kind {
                Syntax::Star(table) => {
                    targets.extend(self.star(table, offset)?.into_iter().map(target));
                    continue;
                }
                Syntax::Column(path) => target(self.column(path, offset)?),
                _ => {
                    let value = self.operand(expr)?;
                    let inner_name = if is_named_by_subquery(expr) { self.subquery_label(&value.expr)? } else { None };
                    let name = inner_name.unwrap_or_else(|| column_label(expr).unwrap_or("?column?").to_owned());
                    Target { name, value, origin: None }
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
        targets: Vec<Target>,
        wanted: &[Type],
    ) -> Result<(Vec<Computed>, Vec<OutputColumn>)> {
        let define = |(position, Target { name, value, origin }): (usize, Target)| {
            let ty = wanted.get(position).map_or(Type::TEXT, |wanted| wanted.bare());
            let expr = if value.is_unknown() { self.coerce(value, ty)? } else { value.expr };
            let (id, ty) = (self.columns.add(&name, expr.ty), expr.ty);
            Ok((Computed { id, expr }, OutputColumn { name, ty, origin }))
        };
        targets.into_iter().enumerate().map(define).collect()
    }

    fn arrange(&mut self, query: &ast::Query, select: &ast::Select, targets: &mut Targets) -> Result<Arrangement> {
        let having = select.having.map(|having| self.condition("HAVING", having)).transpose()?;
        let mut arrangement = Arrangement { having, ..Arrangement::default() };
        for key in query.order_by {
            let position = self.find_target("ORDER BY", &key.expr, targets)?;
            let order = sort_order(key, targets.items[position].value.ty())?;
            if arrangement.order_by.iter().all(|&(earlier, _)| earlier != position) {
                arrangement.order_by.push((position, order));
            }
        }
        let needed = targets.items.len();
        for item in select.group_by {
            match item {
                ast::GroupItem::Expr(expr) => self.group_key(expr, targets, &mut arrangement.keys)?,
                ast::GroupItem::Empty => {}
                _ => return Err(base::Error::unsupported("grouping by ROLLUP, CUBE or GROUPING SETS")),
            }
        }
        targets.items.truncate(needed);
        arrangement.distinct = match select.distinct {
            None => None,
            Some([]) => Some(self.distinct_rows(targets)?),
            Some(exprs) => Some(self.distinct_on(exprs, &arrangement.order_by, targets)?),
        };
        Ok(arrangement)
    }

    fn group_key(&mut self, expr: &ast::Expr, targets: &mut Targets, keys: &mut Vec<Expr>) -> Result<()> {
        base::stack::check()?;
        if let Syntax::Row(fields) = expr.kind {
            return fields.iter().try_for_each(|field| self.group_key(field, targets, keys));
        }
        let position = self.in_clause(Clause::GroupBy, |binder| binder.find_target("GROUP BY", expr, targets))?;
        let key = &targets.items[position].value.expr;
        if let Some(offset) = self.level().aggregate_among(&columns_read(key)?) {
            return Err(misplaced_aggregate(Clause::GroupBy, offset));
        }
        require_equality(key.ty, expr.start())?;
        if !keys.contains(key) {
            keys.push(key.clone());
        }
        Ok(())
    }

    fn distinct_rows(&mut self, targets: &mut Targets) -> Result<Vec<usize>> {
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
        targets: &mut Targets,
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

    fn settle_target(&mut self, target: &mut Target) -> Result<()> {
        if target.value.is_unknown() {
            target.value.expr = self.settle(target.value.clone())?;
        }
        Ok(())
    }

    /// The target that an item of ORDER BY, GROUP BY or DISTINCT ON means, which is added if need be.
    fn find_target(&mut self, clause: &str, expr: &ast::Expr, targets: &mut Targets) -> Result<usize> {
        let position = match self.selected_target(clause, expr, &targets.items[..targets.selected])? {
            Some(position) => position,
            None => {
                let value = self.operand(expr)?;
                targets.items.iter().position(|target| target.value.expr == value.expr).unwrap_or_else(|| {
                    targets.items.push(Target { name: String::new(), value, origin: None });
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
    fn selected_target(&mut self, clause: &str, expr: &ast::Expr, selected: &[Target]) -> Result<Option<usize>> {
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

    /// VALUES with clauses after it is a selection of everything from the bare VALUES.
    fn values_query(&mut self, query: &ast::Query, rows: &[&[ast::Expr]]) -> Result<BoundQuery> {
        if let [locking, ..] = query.locking {
            return Err(error!(FEATURE_NOT_SUPPORTED, "{} cannot be applied to VALUES", locking.strength.clause()));
        }
        let values = self.in_clause(Clause::Values, |binder| binder.values(rows))?;
        if query.order_by.is_empty() && query.limit.is_none() && query.skip.is_none() {
            return Ok(values);
        }
        let alias = "*VALUES*".to_owned();
        self.add_relation(Relation { name: Some(alias.clone()), ..values.relation() }, None)?;
        let everything = ast::Target { expr: ast::Expr { kind: Syntax::Star(&[]), offset: 0 }, alias: None };
        let select = ast::Select { targets: &[everything], ..ast::Select::default() };
        self.select(query, &select, vec![FromItem::Subquery { query: Box::new(values.query), alias }], &[])
    }

    fn values(&mut self, written: &[&[ast::Expr]]) -> Result<BoundQuery> {
        let mut columns: Vec<Vec<Operand>> = Vec::new();
        for (number, row) in written.iter().enumerate() {
            self.host.breathe()?;
            let fields = self.fields(row)?;
            if number == 0 {
                columns.resize(fields.len(), Vec::new());
            } else if fields.len() != columns.len() {
                return Err(uneven_values(row));
            }
            columns.iter_mut().zip(fields).for_each(|(column, field)| column.push(field));
        }
        let (mut rows, mut types) = (vec![Vec::new(); written.len()], Vec::new());
        for column in columns {
            let (values, ty) = self.unify("VALUES", column)?;
            rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
            types.push(ty);
        }
        Ok(self.values_of(rows, &types))
    }

    pub(crate) fn values_of(&mut self, rows: Vec<Vec<Expr>>, types: &[Type]) -> BoundQuery {
        let describe =
            |(&ty, number): (&Type, usize)| OutputColumn { name: format!("column{number}"), ty, origin: None };
        let output: Vec<_> = types.iter().zip(1..).map(describe).collect();
        let columns: Vec<ColumnId> = output.iter().map(|column| self.columns.add(&column.name, column.ty)).collect();
        let body = Body::Values(ir::Values { columns: columns.clone(), rows });
        BoundQuery { query: Query { body, output: columns, order_by: Vec::new(), limit: None, offset: None }, output }
    }
}

pub(crate) fn uneven_values(row: &[ast::Expr]) -> base::Error {
    error!(SYNTAX_ERROR, "VALUES lists must all be the same length").at(row[0].start())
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
