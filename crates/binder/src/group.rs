//! Aggregates, and the rule that a grouped query reads only what is the same throughout a group.

use std::ops::Range;

use base::{Error, Result, error};
use ir::{AggregateCall, ColumnId, Expr, ExprKind};
use syntax::ast;

use crate::call::Resolved;
use crate::query::{require_equality, sort_order};
use crate::scope::{Clause, Level};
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
        self.aggregates.iter().find(|(call, _)| columns.contains(&call.id)).map(|&(_, offset)| offset)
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
        if args.is_empty() && !call.star {
            return Err(error!(WRONG_OBJECT_TYPE, "{name}(*) must be used to call a parameterless aggregate function")
                .at(offset));
        }
        let filter =
            call.filter.map(|filter| self.in_clause(Clause::Filter, |binder| binder.condition("FILTER", filter)));
        let filter = filter.transpose()?;
        for (arg, written) in args.iter_mut().zip(call.args).filter(|_| call.distinct) {
            *arg = self.settle(Operand { expr: arg.clone(), offset: written.start() })?;
            require_equality(arg.ty, written.start())?;
        }
        let mut order_by = Vec::new();
        for key in call.order_by {
            let value = self.operand(&key.expr)?;
            let value = self.settle(value)?;
            if call.distinct && !args.iter().any(|arg| arg.unlabelled() == value.unlabelled()) {
                let message = "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
                return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(key.expr.start()));
            }
            let order = sort_order(key, value.ty)?;
            order_by.push((value, order));
        }

        let mut read = Vec::new();
        for expr in args.iter().chain(&filter).chain(order_by.iter().map(|(key, _)| key)) {
            read.extend(columns_read(expr)?);
        }
        let outer_columns = read.iter().filter(|column| column.index() < first_inner_column);
        let owner = outer_columns.map(|&column| self.level_of(column)).max().unwrap_or(self.levels.len() - 1);
        if let Some(inner) = self.levels[owner..].iter().find_map(|level| level.aggregate_among(&read)) {
            return Err(error!(GROUPING_ERROR, "aggregate function calls cannot be nested").at(inner));
        }
        let level = &mut self.levels[owner];
        if level.clause != Clause::Output {
            return Err(misplaced_aggregate(level.clause, offset));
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

    /// Checks the expressions above a grouping by `keys`. `inputs` are the ids of the columns of FROM.
    pub(crate) fn check_grouping<'e>(
        &mut self,
        keys: &[Expr],
        inputs: Range<usize>,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<()> {
        let mut constant: Vec<_> = keys.iter().filter_map(Expr::as_column).collect();
        // A table's primary key determines its other columns.
        let catalog = self.host.catalog_txn().0.current();
        let level = self.levels.last().expect("a query has a level");
        for table in level.relations.iter().filter_map(|relation| relation.table.as_ref()) {
            let key = table.table.primary_key().and_then(|index| catalog.index(index));
            if key.is_some_and(|key| key.keys.iter().all(|key| constant.contains(&table.columns[key.column]))) {
                constant.extend(table.columns.iter().chain([&table.row_id, &table.writer]));
            }
        }
        let check = GroupingCheck { level, keys, inputs, constant };
        exprs.into_iter().try_for_each(|expr| check.expr(expr))
    }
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
