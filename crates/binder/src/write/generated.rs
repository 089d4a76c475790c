//! Identity and generated columns. A stored column is computed when its row is written, and a virtual one when it is read.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{Column, Event, Generated, Table, Timing, oids};
use ir::{Assignments, Columns, ComputedColumn, Expr, ExprKind, TableRef};
use syntax::ast::Overriding;
use types::Type;

use crate::names::scope::for_new_row;
use crate::{Binder, Host, Operand};

/// A virtual column may use only builtin types and functions. PostgreSQL computes one with the privileges of whoever reads
/// it, so it refuses any other, and would not restore such a table.
pub(crate) fn check_virtual(column: &Column, value: &Expr) -> Result<()> {
    if !column.is_virtual() {
        return Ok(());
    }
    let name = &column.name;
    if column.ty.is_domain() {
        bail!(FEATURE_NOT_SUPPORTED, "virtual generated column \"{name}\" cannot have a domain type");
    } else if is_users(column.ty) {
        bail!(FEATURE_NOT_SUPPORTED, "virtual generated column \"{name}\" cannot have a user-defined type");
    }
    value.walk(&mut |node| {
        if matches!(node.kind, ExprKind::Call { function, .. } if function.oid >= oids::FIRST_USER) {
            bail!(FEATURE_NOT_SUPPORTED, "generation expression uses user-defined function");
        } else if is_users(node.ty) {
            bail!(FEATURE_NOT_SUPPORTED, "generation expression uses user-defined type");
        }
        Ok(())
    })
}

/// An extension's types count as users' too.
fn is_users(ty: Type) -> bool {
    let item = ty.element().unwrap_or(ty);
    item.oid >= oids::FIRST_USER || [Type::CITEXT.oid, Type::HSTORE.oid].contains(&item.oid)
}

/// The columns of a mention of a table that are computed when they are read, each with its expression.
pub fn virtual_columns(host: &mut dyn Host, columns: &mut Columns, row: &TableRef) -> Result<Vec<ComputedColumn>> {
    Binder::continuing(host, columns, |binder| binder.virtual_columns(row))
}

impl Binder<'_> {
    /// Read through a parent, a virtual column has the parent's expression, whatever that of a child.
    fn virtual_columns(&mut self, row: &TableRef) -> Result<Vec<ComputedColumn>> {
        let mut computed = Vec::new();
        for (position, _) in row.table.live_columns().filter(|(_, column)| column.is_virtual()) {
            let catalog = self.host.catalog();
            let lacks_value = |table: &Arc<Table>| {
                table
                    .corresponding_column(&row.table, position)
                    .is_some_and(|own| catalog.is_computed_on_read(table, own))
            };
            if lacks_value(&row.table)
                || (row.table_oid.is_some() && catalog.with_descendants(row.table.oid).into_iter().any(lacks_value))
            {
                let expr = for_new_row(self.generated_value(row, position)?, row)?;
                // It has the column's collation, whatever those of its sources.
                let ty = row.table.columns[position].ty;
                let expr = if ty.def().is_collatable() { crate::typing::collate::retyped(expr, ty) } else { expr };
                computed.push(ComputedColumn { id: row.columns[position], expr });
            }
        }
        Ok(computed)
    }

    /// Puts each virtual column's expression in its place. The planner does that for whatever it is given.
    pub(crate) fn expand_virtual_columns<'e>(
        &mut self,
        row: &TableRef,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<()> {
        let computed = if self.is_for_deparser { Vec::new() } else { self.virtual_columns(row)? };
        if computed.is_empty() {
            return Ok(());
        }
        for expr in exprs {
            expr.walk_mut(&mut |node| {
                if let Some(column) = computed.iter().find(|column| node.kind == ExprKind::Column(column.id)) {
                    *node = column.expr.clone();
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// What a row that is written holds for a generated column.
    pub(crate) fn value_to_store(&mut self, row: &TableRef, position: usize) -> Result<Expr> {
        if self.host.catalog().is_computed_on_read(&row.table, position) {
            return Ok(Expr::null(row.table.columns[position].ty));
        }
        self.generated_value(row, position)
    }

    /// Checks a value that a statement gives a column against GENERATED and OVERRIDING. `None` stands for the default.
    pub(crate) fn admitted(
        &mut self,
        column: &Column,
        value: Option<Operand>,
        is_update: bool,
    ) -> Result<Option<Operand>> {
        let overriding = if is_update { None } else { self.level().overriding };
        let kind = match (column.generated, overriding) {
            (Some(Generated::Identity { .. }), Some(Overriding::UserValue)) => return Ok(None),
            (Some(Generated::Identity { always: true }), None) if value.is_some() => {
                "an identity column defined as GENERATED ALWAYS"
            }
            (Some(Generated::Expression { .. }), _) if value.is_some() => "a generated column",
            _ => return Ok(value),
        };
        let name = &column.name;
        let error = match is_update {
            true => error!(GENERATED_ALWAYS, "column \"{name}\" can only be updated to DEFAULT"),
            false => error!(GENERATED_ALWAYS, "cannot insert a non-DEFAULT value into column \"{name}\""),
        };
        Err(error.detail(format!("Column \"{name}\" is {kind}.")))
    }

    /// Adds the generated columns to the other values of a row. `old` is the row that is updated.
    pub(crate) fn generate(
        &mut self,
        table: &Table,
        old: Option<&TableRef>,
        mut row: Assignments,
    ) -> Result<Assignments> {
        if !table.columns.iter().any(Column::is_generated) {
            return Ok(row);
        }
        let event = if old.is_some() { Event::Update } else { Event::Insert };
        let is_hierarchy = table.is_partitioned() || old.is_some_and(|old| old.table_oid.is_some());
        if table.has_row_triggers(Timing::Before, event) || is_hierarchy {
            // Triggers may change what the columns are computed from, and a descendant may compute them otherwise.
            // Until then they are NULL, but in a row that an update has moved here, as PostgreSQL shows it to triggers.
            row.values.retain(|&(position, _)| old.is_none() || !table.columns[position].is_generated());
            for (position, column) in table.live_columns() {
                if column.is_generated() && row.values.iter().all(|&(given, _)| given != position) {
                    row.values.push((position, Expr::null(column.ty)));
                }
            }
            row.values.sort_by_key(|&(position, _)| position);
            return Ok(row);
        }
        row.values.retain(|&(position, _)| !table.columns[position].is_generated());
        // An update leaves a stored column as it is unless it assigns one of the column's sources.
        let is_due = |column: &Column| {
            let mut sources = column.default.iter().flat_map(|sql| sql.columns_of(table.oid));
            old.is_none() || sources.any(|source| row.values.iter().any(|&(assigned, _)| assigned == source))
        };
        let mut due = Vec::new();
        for (position, column) in table.live_columns() {
            if column.is_generated() && is_due(column) {
                due.push(position);
            }
        }
        let new = self.columns.add_table(table.clone().into(), "");
        let unchanged = |(position, column): (usize, &Column)| {
            old.map_or(Expr::null(column.ty), |old| self.columns.read(old.columns[position]))
        };
        let mut sources: Vec<_> = table.columns.iter().enumerate().map(unchanged).collect();
        // Each value is computed once, for its own column and for those that read it.
        for (position, value) in &mut row.values {
            // It has the column's collation from here on, whatever that of its source.
            let id = self.columns.add("", table.columns[*position].ty);
            sources[*position] = self.columns.read(id);
            row.shared.push(ComputedColumn { id, expr: std::mem::replace(value, self.columns.read(id)) });
        }
        for position in due {
            let mut value = for_new_row(self.value_to_store(&new, position)?, &new)?;
            value.walk_mut(&mut |node| {
                if let Some(read) = node.as_column().and_then(|id| new.columns.binary_search(&id).ok()) {
                    *node = sources[read].clone();
                }
                Ok(())
            })?;
            row.values.push((position, value));
        }
        row.values.sort_by_key(|&(position, _)| position);
        Ok(row)
    }
}
