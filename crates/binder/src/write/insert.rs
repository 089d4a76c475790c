//! INSERT, and the loads that COPY and CREATE TABLE AS make.

use std::sync::Arc;

use base::{Result, error};
use catalog::{Event, Table};
use ir::{Body, Change, Command, ComputedColumn, Expr, InsertSource, Query};
use syntax::ast;
use types::Type;

use crate::names::clause::Clause;
use crate::query::values::uneven_values;
use crate::write::assign::{AssignmentTarget, check_width, insert_columns};
use crate::write::{BoundWrite, WriteTarget};
use crate::{Binder, Operand};

/// Where an INSERT's rows come from, and the values that it gives columns.
type Inserted = (InsertSource, Vec<(usize, Expr)>);

impl Binder<'_> {
    pub(crate) fn insert(&mut self, insert: &ast::Insert) -> Result<BoundWrite> {
        let mut target = self.open_target(insert.with, &insert.table, &[Event::Insert])?;
        self.route_insert(&mut target.old);
        if let Some(row) = self.level().relations[0].table.as_mut() {
            row.table_oid = target.old.table_oid;
        }
        let table = &target.defaults;
        self.level().overriding = insert.overriding;
        let destinations = insert_columns(self, table, insert.columns)?;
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
            }) => binder.inserted_rows(table, insert.columns, &destinations, rows),
            Some(query) => binder.inserted_query(insert, table, &destinations, query),
        })?;
        let values = self.with_defaults(table, values)?;
        let mut on_conflict = insert.on_conflict.map(|clause| self.on_conflict(&target.old, clause)).transpose()?;
        if target.old.table.view().is_some() {
            // Its INSTEAD OF triggers store the row. It has no index, so a clause that asks for one fails when it runs.
            on_conflict.take_if(|clause| clause.undecided.is_none());
        }
        self.finish_write(target, Change::Insert { source, values, on_conflict }, insert.returning)
    }

    fn inserted_rows(
        &mut self,
        table: &Table,
        listed: &[ast::ColumnTarget],
        destinations: &[AssignmentTarget],
        written: &[&[ast::Expr]],
    ) -> Result<Inserted> {
        let clause = if written.len() == 1 { Clause::SingleRow } else { Clause::Values };
        let mut rows: Vec<Vec<(usize, Expr)>> = Vec::with_capacity(written.len());
        for row in written {
            self.host.yield_point()?;
            if row.len() != written[0].len() {
                return Err(uneven_values(row));
            }
            rows.push(self.in_clause(clause, |binder| binder.inserted_values(table, listed, destinations, row))?);
            if rows[0].len() != rows[rows.len() - 1].len() {
                return Err(uneven_values(row));
            }
        }
        let sets = std::mem::take(&mut self.level().sets);
        if rows.len() == 1 && sets.is_empty() {
            return Ok((InsertSource::Single, rows.remove(0)));
        }
        let positions: Vec<_> = rows[0].iter().map(|&(position, _)| position).collect();
        let mut rows: Vec<Vec<Expr>> =
            rows.into_iter().map(|row| row.into_iter().map(|(_, value)| value).collect()).collect();
        let query = if sets.is_empty() {
            let types: Vec<_> = positions.iter().map(|&position| table.columns[position].ty).collect();
            self.values_of(rows, &types).query
        } else {
            let define = |expr: Expr| ComputedColumn { id: self.columns.add("", expr.ty), expr };
            let targets: Vec<_> = rows.remove(0).into_iter().map(define).collect();
            let output = targets.iter().map(|target| target.id).collect();
            Query::of(
                Body::Select(Box::new(ir::Select { set_returning_calls: sets, targets, ..ir::Select::default() })),
                output,
            )
        };
        let values = positions.into_iter().zip(query.output.iter().map(|&id| self.columns.read(id))).collect();
        Ok((InsertSource::Query(Box::new(query)), values))
    }

    fn inserted_query(
        &mut self,
        insert: &ast::Insert,
        table: &Table,
        destinations: &[AssignmentTarget],
        written: &ast::Query,
    ) -> Result<Inserted> {
        let types: Vec<Type> = destinations.iter().map(|destination| table.columns[destination.position].ty).collect();
        let query = self.query_for(written, Some(&types))?.query;
        let offset_of = |position: usize| match written.body {
            ast::QueryBody::Select(select) => {
                select.targets.get(position).or(select.targets.last()).map(|target| target.expr.start())
            }
            _ => None,
        };
        check_width(insert.columns, destinations.len(), query.output.len(), offset_of)?;
        let mut values = Vec::new();
        for (position, (&id, &destination)) in query.output.iter().zip(destinations).enumerate() {
            let offset = offset_of(position).unwrap_or(insert.table.name.offset);
            self.put(table, destination, Some(Operand { expr: self.columns.read(id), offset }), None, &mut values)?;
        }
        Ok((InsertSource::Query(Box::new(query)), values))
    }

    pub(crate) fn load(&mut self, table: Arc<Table>, supplied: &[usize]) -> Result<Command> {
        if self.has_row_security(self.role, &table) && self.denial.is_none() {
            return Err(error!(FEATURE_NOT_SUPPORTED, "COPY FROM not supported with row-level security")
                .hint("Use INSERT statements instead."));
        }
        let ids: Vec<_> = supplied.iter().map(|&position| self.columns.add("", table.columns[position].ty)).collect();
        let values = supplied.iter().zip(&ids).map(|(&position, &id)| (position, self.columns.read(id))).collect();
        let values = self.with_defaults(&table, values)?;
        let mut old = self.columns.add_table(Arc::clone(&table), &table.name);
        self.route_insert(&mut old);
        let target = WriteTarget::of_table(old);
        let change = Change::Insert { source: InsertSource::Supplied(ids), values, on_conflict: None };
        self.in_level(|binder| {
            binder.level().layers = vec![binder.layer_of(&target.defaults)];
            for &position in supplied.iter() {
                binder.note_write(Event::Insert, Some(position));
            }
            binder.finish_write(target, change, None).map(|(command, _)| command)
        })
    }
}
