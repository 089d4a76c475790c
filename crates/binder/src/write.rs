//! INSERT, UPDATE and DELETE, with the defaults and checks of the rows that they store.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{Column, ConstraintKind, Table};
use functions::CastContext;
use ir::{Check, Command, Computed, Expr, InsertSource, NewRow, OutputColumn, TableRef};
use storage::LockMode;
use syntax::ast::{self, ExprKind as Syntax};
use types::Type;

use crate::coerce::REWRITE_HINT;
use crate::query::{refuse_with, uneven_values};
use crate::scope::{Clause, Relation, is_system_column};
use crate::{Binder, Operand, unsupported};

type Bound = (Command, Vec<OutputColumn>);

/// The position of a column that a statement writes.
fn written_column(table: &Table, target: &ast::ColumnTarget) -> Result<usize> {
    let ast::Ident { name, offset } = target.name;
    match table.column_named(name) {
        Some(_) if !target.path.is_empty() => unsupported("assigning to a part of a column", offset),
        Some((position, _)) => Ok(position),
        None => {
            Err(error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name).at(offset))
        }
    }
}

/// The columns that an INSERT lists, or else all of them.
fn insert_columns(table: &Table, listed: &[ast::ColumnTarget]) -> Result<Vec<usize>> {
    if listed.is_empty() {
        return Ok(table.live_columns().map(|(position, _)| position).collect());
    }
    let mut positions = Vec::new();
    for target in listed {
        let position = written_column(table, target)?;
        if positions.contains(&position) {
            return Err(error!(DUPLICATE_COLUMN, "column \"{}\" specified more than once", target.name.name)
                .at(target.name.offset));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// `offset_of` finds one of the `given` expressions in the text.
fn check_width(
    insert: &ast::Insert,
    columns: usize,
    given: usize,
    offset_of: impl Fn(usize) -> Option<u32>,
) -> Result<()> {
    if given > columns {
        let mut error = error!(SYNTAX_ERROR, "INSERT has more expressions than target columns");
        error.offset = offset_of(columns);
        return Err(error);
    }
    match insert.columns.get(given) {
        Some(extra) => {
            Err(error!(SYNTAX_ERROR, "INSERT has more target columns than expressions").at(extra.name.offset))
        }
        None => Ok(()),
    }
}

impl Binder<'_> {
    fn target_table(&mut self, written: &ast::TableRef) -> Result<TableRef> {
        let target = self.table(written, LockMode::RowExclusive)?;
        if target.table.tree().is_none() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot change system catalog \"{}\"", target.table.name);
        }
        Ok(target)
    }

    pub(crate) fn insert(&mut self, insert: &ast::Insert) -> Result<Bound> {
        refuse_with(insert.with)?;
        if let Some(clause) = insert.on_conflict {
            return unsupported("ON CONFLICT", clause.offset);
        }
        let target = self.target_table(&insert.table)?;
        let positions = insert_columns(&target.table, insert.columns)?;
        let columns: Vec<_> = positions.iter().map(|&position| &target.table.columns[position]).collect();
        // The source cannot see the target.
        let (source, values) = self.seeing_from(1, |binder| match insert.source {
            None => Ok((InsertSource::Single, Vec::new())),
            Some(&ast::Query {
                body: ast::QueryBody::Values(rows),
                with: None,
                order_by: [],
                limit: None,
                skip: None,
                locking: [],
                ..
            }) => binder.in_clause(Clause::Values, |binder| binder.inserted_values(insert, rows, &columns)),
            Some(query) => binder.inserted_query(insert, query, &columns),
        })?;
        let new = self.inserted_row(target, positions.into_iter().zip(values).collect())?;
        let (returning, output) = self.returning(insert.returning)?;
        Ok((Command::Insert(ir::Insert { source, new, returning }), output))
    }

    /// Each value is converted for its column directly, so the rows need no common type.
    fn inserted_values(
        &mut self,
        insert: &ast::Insert,
        written: &[&[ast::Expr]],
        columns: &[&Column],
    ) -> Result<(InsertSource, Vec<Expr>)> {
        let mut rows = Vec::with_capacity(written.len());
        for row in written {
            self.host.breathe()?;
            if row.len() != written[0].len() {
                return Err(uneven_values(row));
            }
            let values = row.iter().map(|value| self.value_or_default(value)).collect::<Result<Vec<_>>>()?;
            check_width(insert, columns.len(), row.len(), |position| Some(row[position].start()))?;
            rows.push(
                values
                    .into_iter()
                    .zip(columns)
                    .map(|(value, column)| self.assign(value, column))
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        if rows.len() == 1 {
            return Ok((InsertSource::Single, rows.remove(0)));
        }
        let types: Vec<_> = columns.iter().take(written[0].len()).map(|column| column.ty).collect();
        let query = self.values_of(rows, &types).query;
        let values = query.output.iter().map(|&id| self.columns.read(id)).collect();
        Ok((InsertSource::Query(Box::new(query)), values))
    }

    fn inserted_query(
        &mut self,
        insert: &ast::Insert,
        written: &ast::Query,
        columns: &[&Column],
    ) -> Result<(InsertSource, Vec<Expr>)> {
        let types: Vec<Type> = columns.iter().map(|column| column.ty).collect();
        let query = self.query_for(written, &types)?.query;
        let offset_of = |position: usize| match written.body {
            ast::QueryBody::Select(select) => {
                select.targets.get(position).or(select.targets.last()).map(|t| t.expr.start())
            }
            _ => None,
        };
        check_width(insert, columns.len(), query.output.len(), offset_of)?;
        let mut values = Vec::new();
        for (position, (&id, column)) in query.output.iter().zip(columns).enumerate() {
            let value = Operand {
                expr: self.columns.read(id),
                offset: offset_of(position).unwrap_or(insert.table.name.offset),
            };
            values.push(self.assign(Some(value), column)?);
        }
        Ok((InsertSource::Query(Box::new(query)), values))
    }

    pub(crate) fn load(&mut self, table: Arc<Table>, supplied: &[usize]) -> Result<ir::Insert> {
        let ids: Vec<_> = supplied.iter().map(|&position| self.columns.add("", table.columns[position].ty)).collect();
        let values = supplied.iter().zip(&ids).map(|(&position, &id)| (position, self.columns.read(id))).collect();
        let target = self.columns.add_table(Arc::clone(&table), &table.name);
        Ok(ir::Insert {
            source: InsertSource::Supplied(ids),
            new: self.inserted_row(target, values)?,
            returning: Vec::new(),
        })
    }

    /// Adds the defaults of the columns that have no value.
    fn inserted_row(&mut self, target: TableRef, mut values: Vec<(usize, Expr)>) -> Result<NewRow> {
        for (position, column) in target.table.live_columns() {
            if column.default.is_some() && values.iter().all(|&(given, _)| given != position) {
                values.push((position, self.assign(None, column)?));
            }
        }
        self.new_row(target, values)
    }

    fn new_row(&mut self, table: TableRef, mut values: Vec<(usize, Expr)>) -> Result<NewRow> {
        values.sort_by_key(|&(position, _)| position);
        let mut checks = Vec::new();
        for constraint in &table.table.constraints {
            if let ConstraintKind::Check { condition } = &constraint.kind {
                let condition = self.stored(condition, |binder, condition| binder.check_expr(condition, &table))?;
                checks.push(Check { name: constraint.name.clone(), condition });
            }
        }
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(NewRow { table, values, checks })
    }

    pub(crate) fn update(&mut self, update: &ast::Update) -> Result<Bound> {
        refuse_with(update.with)?;
        let target = self.target_table(&update.table)?;
        let from = self.other_sources(update.from)?;
        let filter = self.where_clause(update.filter)?;
        let values =
            self.in_clause(Clause::UpdateValue, |binder| binder.assignments(&target.table, update.assignments))?;
        let written = self.columns.add_table(Arc::clone(&target.table), &target.alias);
        self.level().relations[0] = Relation::of_table(&written);
        let new = self.new_row(written, values)?;
        let (returning, output) = self.returning(update.returning)?;
        Ok((Command::Update(ir::Update { target, from, filter, new, returning }), output))
    }

    fn assignments(&mut self, table: &Table, assignments: &[ast::Assignment]) -> Result<Vec<(usize, Expr)>> {
        let mut values: Vec<(usize, Expr)> = Vec::new();
        for assignment in assignments {
            let (targets, sources) = match assignment {
                ast::Assignment::Single(target, source) => (std::slice::from_ref(target), std::slice::from_ref(source)),
                ast::Assignment::Multiple(targets, source) => (*targets, row_source(source, targets.len())?),
            };
            for (target, source) in targets.iter().zip(sources) {
                let (value, name) = (self.value_or_default(source)?, target.name.name);
                if is_system_column(name) {
                    return Err(error!(FEATURE_NOT_SUPPORTED, "cannot assign to system column \"{name}\"")
                        .at(target.name.offset));
                }
                let position = written_column(table, target)?;
                if values.iter().any(|&(earlier, _)| earlier == position) {
                    bail!(SYNTAX_ERROR, "multiple assignments to same column \"{name}\"");
                }
                values.push((position, self.assign(value, &table.columns[position])?));
            }
        }
        Ok(values)
    }

    pub(crate) fn delete(&mut self, delete: &ast::Delete) -> Result<Bound> {
        refuse_with(delete.with)?;
        let target = self.target_table(&delete.table)?;
        let using = self.other_sources(delete.using)?;
        let filter = self.where_clause(delete.filter)?;
        let (returning, output) = self.returning(delete.returning)?;
        Ok((Command::Delete(ir::Delete { target, using, filter, returning }), output))
    }

    /// The FROM of an UPDATE, or the USING of a DELETE. Not even LATERAL lets them read the target.
    fn other_sources(&mut self, items: &[ast::FromItem]) -> Result<Vec<ir::FromItem>> {
        self.set_off_limits(0..1, true);
        let items = self.from_clause(items)?;
        self.set_off_limits(0..1, false);
        Ok(items)
    }

    fn returning(&mut self, returning: Option<ast::Returning>) -> Result<(Vec<Computed>, Vec<OutputColumn>)> {
        let Some(returning) = returning else { return Ok(Default::default()) };
        if let Some(alias) = returning.old_alias.or(returning.new_alias) {
            return unsupported("RETURNING with OLD or NEW", alias.offset);
        }
        let targets = self.in_clause(Clause::Returning, |binder| binder.target_list(returning.targets))?;
        if targets.is_empty() {
            return Err(
                error!(SYNTAX_ERROR, "RETURNING must have at least one column").at(returning.targets[0].expr.offset)
            );
        }
        self.define_targets(targets, &[])
    }

    /// None for `DEFAULT`.
    fn value_or_default(&mut self, value: &ast::Expr) -> Result<Option<Operand>> {
        if matches!(value.kind, Syntax::Default) { Ok(None) } else { self.operand(value).map(Some) }
    }

    /// What `column` stores when it is given `value`, or else its default.
    fn assign(&mut self, value: Option<Operand>, column: &Column) -> Result<Expr> {
        match (value, &column.default) {
            (Some(value), _) => self.convert_for(column, value, "expression"),
            (None, Some(default)) => self.stored(default, |binder, default| binder.default_expr(default, column)),
            (None, None) => Ok(Expr::null(column.ty)),
        }
    }

    pub(crate) fn convert_for(&mut self, column: &Column, value: Operand, role: &str) -> Result<Expr> {
        let Column { name, ty, .. } = column;
        self.coerce_or(value, *ty, CastContext::Assignment, |from| {
            error!(DATATYPE_MISMATCH, "column \"{name}\" is of type {ty} but {role} is of type {from}")
                .hint(REWRITE_HINT)
        })
    }
}

/// The values of `SET (a, b) = source`.
fn row_source<'a>(source: &ast::Expr<'a>, columns: usize) -> Result<&'a [ast::Expr<'a>]> {
    let error = match source.kind {
        Syntax::Row(fields) if fields.len() == columns => return Ok(fields),
        Syntax::Row(_) => error!(SYNTAX_ERROR, "number of columns does not match number of values"),
        Syntax::Subquery(_) => base::Error::unsupported("assigning several columns from a subquery"),
        _ => error!(
            FEATURE_NOT_SUPPORTED,
            "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression"
        ),
    };
    Err(error.at(source.start()))
}
