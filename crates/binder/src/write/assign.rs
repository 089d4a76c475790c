//! The values that a write gives to columns: those that it lists, and defaults.

use base::{Result, bail, error};
use catalog::{Address, Column, Table};
use functions::CastContext;
use ir::{Assignments, Expr, ExprKind};
use syntax::ast::{self, ExprKind as Syntax};

use crate::names::clause::Clause;
use crate::names::scope::is_system_column;
use crate::typing::coerce::{REWRITE_HINT, checked};
use crate::{Binder, Operand, unsupported};

/// A column that a statement writes, or a part of one.
#[derive(Clone, Copy)]
pub(crate) struct AssignmentTarget<'a> {
    pub position: usize,
    path: &'a [ast::Indirection<'a>],
    offset: u32,
}

/// `columns` are the target's names, with their positions in the table if they can be written.
fn destination<'a>(
    table: &Table,
    columns: &[(&str, Option<usize>)],
    target: &ast::ColumnTarget<'a>,
) -> Result<AssignmentTarget<'a>> {
    let ast::Ident { name, offset } = target.name;
    match columns.iter().find(|(known, _)| *known == name) {
        Some(&(_, Some(position))) => Ok(AssignmentTarget { position, path: target.path, offset }),
        Some(_) => Err(not_writable(name)),
        None => {
            Err(error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name).at(offset))
        }
    }
}

fn not_writable(name: &str) -> base::Error {
    error!(FEATURE_NOT_SUPPORTED, "cannot write to column \"{name}\" of a view, which is not a column of its table")
}

/// Whether a column is assigned twice. That is allowed only if each assignment is to a part of it.
fn clashes(new: AssignmentTarget, earlier: &[AssignmentTarget]) -> bool {
    earlier.iter().any(|old| old.position == new.position && (old.path.is_empty() || new.path.is_empty()))
}

/// The columns that an INSERT lists, or else all of them.
pub(crate) fn insert_columns<'a>(
    binder: &Binder,
    table: &Table,
    listed: &[ast::ColumnTarget<'a>],
) -> Result<Vec<AssignmentTarget<'a>>> {
    let columns = binder.writable_columns(table);
    if listed.is_empty() {
        let positions = columns.iter().map_while(|&(_, position)| position);
        return Ok(positions.map(|position| AssignmentTarget { position, path: &[], offset: 0 }).collect());
    }
    let mut destinations = Vec::new();
    for target in listed {
        let new = destination(table, &columns, target)?;
        if clashes(new, &destinations) {
            return Err(
                error!(DUPLICATE_COLUMN, "column \"{}\" specified more than once", target.name.name).at(new.offset)
            );
        }
        destinations.push(new);
    }
    Ok(destinations)
}

/// `offset_of` finds one of the `given` expressions in the text.
pub(crate) fn check_width(
    listed: &[ast::ColumnTarget],
    columns: usize,
    given: usize,
    offset_of: impl Fn(usize) -> Option<u32>,
) -> Result<()> {
    if given > columns {
        let mut error = error!(SYNTAX_ERROR, "INSERT has more expressions than target columns");
        error.offset = offset_of(columns);
        return Err(error);
    }
    listed.get(given).map_or(Ok(()), |extra| {
        Err(error!(SYNTAX_ERROR, "INSERT has more target columns than expressions").at(extra.name.offset))
    })
}

impl Binder<'_> {
    /// One row of VALUES. Each value is converted for its column directly.
    pub(crate) fn inserted_values(
        &mut self,
        table: &Table,
        listed: &[ast::ColumnTarget],
        destinations: &[AssignmentTarget],
        row: &[ast::Expr],
    ) -> Result<Vec<(usize, Expr)>> {
        let given = self.values_or_defaults(row)?;
        check_width(listed, destinations.len(), given.len(), |position| row.get(position).map(ast::Expr::start))?;
        let mut values = Vec::with_capacity(given.len());
        for (value, &destination) in given.into_iter().zip(destinations) {
            self.put(table, destination, value, None, &mut values)?;
        }
        Ok(values)
    }

    /// Adds the defaults of the columns that have no value.
    pub(crate) fn with_defaults(&mut self, table: &Table, mut values: Vec<(usize, Expr)>) -> Result<Assignments> {
        for (position, column) in table.live_columns() {
            if (column.default.is_some() || column.ty.is_domain()) && values.iter().all(|&(given, _)| given != position)
            {
                values.push((position, self.default_of(column)?));
            }
        }
        values.sort_by_key(|&(position, _)| position);
        self.generate(table, None, Assignments { shared: Vec::new(), values })
    }

    /// A SET clause, on the row `old`.
    pub(crate) fn assignments(&mut self, old: &ir::TableRef, written: &[ast::Assignment]) -> Result<Assignments> {
        let (mut assignments, mut destinations) = (Assignments::default(), Vec::new());
        for assignment in written {
            let (targets, values) = self.in_clause(Clause::UpdateValue, |binder| match assignment {
                ast::Assignment::Single(target, source) => {
                    Ok((std::slice::from_ref(target), vec![binder.value_or_default(source)?]))
                }
                ast::Assignment::Multiple(targets, source) => {
                    Ok((*targets, binder.row_source(source, targets.len(), &mut assignments)?))
                }
            })?;
            for (target, value) in targets.iter().zip(values) {
                let ast::Ident { name, offset } = target.name;
                if is_system_column(name) {
                    return Err(error!(FEATURE_NOT_SUPPORTED, "cannot assign to system column \"{name}\"").at(offset));
                }
                let new = destination(&old.table, &self.writable_columns(&old.table), target)?;
                if clashes(new, &destinations) {
                    bail!(SYNTAX_ERROR, "multiple assignments to same column \"{name}\"");
                }
                destinations.push(new);
                let value = if value.is_none() && new.path.is_empty() { self.view_default(new)? } else { value };
                let before = self.columns.read(old.columns[new.position]);
                self.put(&old.table, new, value, Some(before), &mut assignments.values)?;
            }
        }
        assignments.values.sort_by_key(|&(position, _)| position);
        self.generate(&old.table, Some(old), assignments)
    }

    /// What `SET column = DEFAULT` stores through a view: the view's default, or else NULL. Only an INSERT falls back on
    /// the table's. `None` if the target is no view.
    fn view_default(&mut self, AssignmentTarget { position, offset, .. }: AssignmentTarget) -> Result<Option<Operand>> {
        let Some(written) = &self.level().written_view else { return Ok(None) };
        let own = written.positions.iter().position(|&it| it == Some(position)).expect("the view has the column");
        let column = written.view.columns[own].clone();
        Ok(Some(Operand { expr: self.default_of(&column)?, offset }))
    }

    /// The values of `SET (a, b) = source`.
    fn row_source(
        &mut self,
        source: &ast::Expr,
        columns: usize,
        assignments: &mut Assignments,
    ) -> Result<Vec<Option<Operand>>> {
        let values = match source.kind {
            Syntax::Row(fields) => self.values_or_defaults(fields)?,
            Syntax::Subquery(query) => {
                let (row, fields) = self.row_query(query, source.offset)?;
                assignments.shared.push(row);
                fields.into_iter().map(Some).collect()
            }
            _ => {
                let message = "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression";
                return Err(error!(FEATURE_NOT_SUPPORTED, "{message}").at(source.start()));
            }
        };
        if values.len() != columns {
            return Err(error!(SYNTAX_ERROR, "number of columns does not match number of values").at(source.start()));
        }
        Ok(values)
    }

    /// Binds a value that is assigned. `None` for `DEFAULT`.
    fn value_or_default(&mut self, value: &ast::Expr) -> Result<Option<Operand>> {
        if matches!(value.kind, Syntax::Default) { Ok(None) } else { self.operand(value).map(Some) }
    }

    fn values_or_defaults(&mut self, row: &[ast::Expr]) -> Result<Vec<Option<Operand>>> {
        let mut values = Vec::with_capacity(row.len());
        for expr in row {
            match expr.kind {
                Syntax::Star(_) | Syntax::Field { field: None, .. } => {
                    values.extend(self.fields(&[*expr])?.into_iter().map(Some))
                }
                _ => values.push(self.value_or_default(expr)?),
            }
        }
        Ok(values)
    }

    /// Adds to `values` what a column stores when it is given `value`, or else its default. In an update, `before` is
    /// what it held.
    pub(crate) fn put(
        &mut self,
        table: &Table,
        AssignmentTarget { position, path, offset }: AssignmentTarget,
        value: Option<Operand>,
        before: Option<Expr>,
        values: &mut Vec<(usize, Expr)>,
    ) -> Result<()> {
        self.note_write(if before.is_some() { catalog::Event::Update } else { catalog::Event::Insert }, Some(position));
        self.host.lookup_mode().note_use(Address::column(table.oid, position));
        let column = &table.columns[position];
        let stored = match self.admitted(column, value, before.is_some())? {
            None if !path.is_empty() => return unsupported("setting a part of a column to DEFAULT", offset),
            Some(value) if !path.is_empty() => {
                // Several parts are set one after another, and only the outcome is checked.
                let earlier = values.iter().position(|&(given, _)| given == position).map(|at| values.remove(at).1);
                let old = match earlier {
                    Some(Expr { kind: ExprKind::Call { mut args, .. }, ty, .. }) if ty.def().has_domain => {
                        args.remove(0)
                    }
                    earlier => earlier.or(before).unwrap_or(Expr::null(column.ty)),
                };
                checked(self.with_part(old, &column.name, path, value)?, column.ty)
            }
            Some(value) => self.convert_for(column, value, "expression")?,
            None => self.default_of(column)?,
        };
        values.push((position, stored));
        Ok(())
    }

    pub(crate) fn default_of(&mut self, column: &Column) -> Result<Expr> {
        match &column.default.clone().or_else(|| self.type_default(column.ty)) {
            Some(_) if column.is_generated() => Ok(Expr::null(column.ty)),
            Some(default) => self.stored(default, |binder, default| binder.default_expr(default, column)),
            None => Ok(checked(Expr::null(column.ty), column.ty)),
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
