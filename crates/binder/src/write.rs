//! INSERT, UPDATE and DELETE, and what all writes share: the target, its checks and RETURNING.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{ConstraintKind, Event, Rows, Table};
use ir::{
    Body, Change, Check, Command, CommonTable, Computed, Expr, ExprKind, InsertSource, OutputColumn, Query, TableRef,
};
use storage::LockMode;
use syntax::ast;
use types::{Type, Value};

use crate::assign::{Destination, check_width, insert_columns};
use crate::names::open_table;
use crate::query::uneven_values;
use crate::scope::{Clause, Relation};
use crate::updatable::{Bottom, WrittenView, takes_writes};
use crate::{Binder, Operand};

pub(crate) type Bound = (Command, Vec<OutputColumn>);

/// Where an INSERT's rows come from, and the values that it gives columns.
type Inserted = (InsertSource, Vec<(usize, Expr)>);

/// A write whose target has been opened. That is the first relation of its level.
pub(crate) struct Opened {
    with: Vec<CommonTable>,
    pub old: TableRef,
    /// Its table, with any defaults that a view gives the columns.
    pub defaults: Arc<Table>,
    /// What a row must meet to be in the view that is written to.
    filters: Vec<Expr>,
}

impl Opened {
    /// A condition of the statement, for only the rows that it can see.
    pub fn restrict(&self, condition: Option<Expr>) -> Option<Expr> {
        Expr::all(self.filters.iter().cloned().chain(condition).collect())
    }
}

impl Binder<'_> {
    pub(crate) fn open_target(
        &mut self,
        with: Option<&ast::With>,
        written: &ast::TableRef,
        events: &[Event],
    ) -> Result<Opened> {
        if self.find_transition(&written.name).is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "relation \"{}\" cannot be the target of a modifying statement", written.name);
        }
        let with = self.open_with(with)?;
        let found =
            open_table(self.host, &written.name, LockMode::RowExclusive).map_err(|it| it.at(written.name.offset))?;
        let alias = written.alias.map_or(written.name.name, |alias| alias.name.name);
        match found.rows {
            Rows::Sequence(_) => bail!(WRONG_OBJECT_TYPE, "cannot change sequence \"{}\"", found.name),
            Rows::Virtual(_) => bail!(FEATURE_NOT_SUPPORTED, "cannot change system catalog \"{}\"", found.name),
            _ if found.materialized.is_some() => {
                bail!(WRONG_OBJECT_TYPE, "cannot change materialized view \"{}\"", found.name)
            }
            Rows::Composite => unreachable!("a composite type is not opened as a table"),
            _ if takes_writes(&found, events)? => {
                let old = self.mention_table(&found, alias, written.only);
                self.add_relation(Relation::of_table(&old), None)?;
                self.level().layers = vec![self.layer_of(&found)];
                Ok(Opened { with, old, defaults: found, filters: Vec::new() })
            }
            _ => {
                let window = self.look_through(&found, Bottom::Taking(events), false)?;
                self.add_relation(window.relation(alias), None)?;
                let own = crate::access::Layer { positions: window.positions(), ..self.layer_of(&found) };
                self.level().layers = [own].into_iter().chain(window.layers.iter().rev().cloned()).collect();
                self.level().written_view = Some(WrittenView { view: found, positions: window.positions() });
                let old = TableRef { alias: alias.to_owned(), ..window.row };
                Ok(Opened { with, old, defaults: window.defaults.into(), filters: window.filters })
            }
        }
    }

    pub(crate) fn insert(&mut self, insert: &ast::Insert) -> Result<Bound> {
        let mut target = self.open_target(insert.with, &insert.table, &[Event::Insert])?;
        self.aim_insert(&mut target.old);
        self.level().relations[0].table.iter_mut().for_each(|row| row.member = target.old.member);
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
        let on_conflict = insert.on_conflict.map(|clause| self.on_conflict(&target.old, clause)).transpose()?;
        self.finish_write(target, Change::Insert { source, values, on_conflict }, insert.returning)
    }

    fn inserted_rows(
        &mut self,
        table: &Table,
        listed: &[ast::ColumnTarget],
        destinations: &[Destination],
        written: &[&[ast::Expr]],
    ) -> Result<Inserted> {
        let clause = if written.len() == 1 { Clause::SingleRow } else { Clause::Values };
        let mut rows: Vec<Vec<(usize, Expr)>> = Vec::with_capacity(written.len());
        for row in written {
            self.host.breathe()?;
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
            let define = |expr: Expr| Computed { id: self.columns.add("", expr.ty), expr };
            let targets: Vec<_> = rows.remove(0).into_iter().map(define).collect();
            let output = targets.iter().map(|target| target.id).collect();
            Query::of(Body::Select(Box::new(ir::Select { sets, targets, ..ir::Select::default() })), output)
        };
        let values = positions.into_iter().zip(query.output.iter().map(|&id| self.columns.read(id))).collect();
        Ok((InsertSource::Query(Box::new(query)), values))
    }

    fn inserted_query(
        &mut self,
        insert: &ast::Insert,
        table: &Table,
        destinations: &[Destination],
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
        if self.is_policed(self.role, &table) && self.denial.is_none() {
            return Err(error!(FEATURE_NOT_SUPPORTED, "COPY FROM not supported with row-level security")
                .hint("Use INSERT statements instead."));
        }
        let ids: Vec<_> = supplied.iter().map(|&position| self.columns.add("", table.columns[position].ty)).collect();
        let values = supplied.iter().zip(&ids).map(|(&position, &id)| (position, self.columns.read(id))).collect();
        let values = self.with_defaults(&table, values)?;
        let mut old = self.columns.add_table(Arc::clone(&table), &table.name);
        self.aim_insert(&mut old);
        let target = Opened { with: Vec::new(), old, defaults: table, filters: Vec::new() };
        let change = Change::Insert { source: InsertSource::Supplied(ids), values, on_conflict: None };
        self.in_level(|binder| {
            binder.level().layers = vec![binder.layer_of(&target.defaults)];
            supplied.iter().for_each(|&position| binder.note_write(Event::Insert, Some(position)));
            binder.finish_write(target, change, None).map(|(command, _)| command)
        })
    }

    pub(crate) fn clear(&mut self, table: Arc<Table>) -> Result<Command> {
        let old = self.columns.add_table(Arc::clone(&table), &table.name);
        let target = Opened { with: Vec::new(), old, defaults: table, filters: Vec::new() };
        self.in_level(|binder| binder.finish_write(target, Change::Delete { using: Vec::new(), filter: None }, None))
            .map(|(command, _)| command)
    }

    pub(crate) fn update(&mut self, update: &ast::Update) -> Result<Bound> {
        let target = self.open_target(update.with, &update.table, &[Event::Update])?;
        let (from, filter) = (self.other_sources(update.from)?, self.where_clause(update.filter)?);
        let values = self.assignments(&target.old, update.assignments)?;
        let filter = target.restrict(filter);
        self.finish_write(target, Change::Update { from, filter, values }, update.returning)
    }

    pub(crate) fn delete(&mut self, delete: &ast::Delete) -> Result<Bound> {
        let target = self.open_target(delete.with, &delete.table, &[Event::Delete])?;
        let (using, filter) = (self.other_sources(delete.using)?, self.where_clause(delete.filter)?);
        let filter = target.restrict(filter);
        self.finish_write(target, Change::Delete { using, filter }, delete.returning)
    }

    /// What a write reads besides its target. Not even LATERAL lets them read that.
    pub(crate) fn other_sources(&mut self, items: &[ast::FromItem]) -> Result<Vec<ir::FromItem>> {
        self.set_off_limits(0..1, true);
        let items = self.from_clause(items)?;
        self.set_off_limits(0..1, false);
        Ok(items)
    }

    pub(crate) fn finish_write(
        &mut self,
        target: Opened,
        change: Change,
        returning: Option<ast::Returning>,
    ) -> Result<Bound> {
        let Opened { with, old, .. } = target;
        let mut write = ir::Write { with, ..self.write_of(old, change)? };
        let output = returning.map(|returning| self.returning(&mut write, returning)).transpose()?;
        self.police_write(&mut write)?;
        write.with = self.close_with(write.with);
        Ok((Command::Write(Box::new(write)), output.unwrap_or_default()))
    }

    pub(crate) fn write_of(&mut self, old: TableRef, change: Change) -> Result<ir::Write> {
        let mut new = self.columns.add_table(Arc::clone(&old.table), &old.alias);
        old.member.inspect(|_| self.columns.add_member(&mut new));
        let checks = if matches!(change, Change::Delete { .. }) { Vec::new() } else { self.checks(&new)? };
        let hooks = self.hooks(&old, &new, &change)?;
        let view_rows = old.table.view().map(|_| self.view_rows(&old)).transpose()?;
        Ok(ir::Write {
            with: Vec::new(),
            old,
            new,
            change,
            checks,
            hooks,
            view_rows,
            returning: Vec::new(),
            delegated: None,
        })
    }

    /// The members of a family have their own copies of its constraints.
    fn checks(&mut self, row: &TableRef) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for constraint in
            row.table.constraints.iter().filter(|constraint| constraint.is_enforced() && row.member.is_none())
        {
            if let ConstraintKind::Check { condition, .. } = &constraint.kind {
                let condition = self.stored(condition, |binder, condition| binder.check_expr(condition, row))?;
                let condition = crate::scope::for_new_row(condition, row)?;
                checks.push(Check { name: constraint.name.clone(), condition, policy_for: None });
            }
        }
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(view) = self.level().written_view.as_ref().map(|written| Arc::clone(&written.view)) {
            checks.extend(self.look_through(&view, Bottom::Known(row), false)?.checks);
        }
        Ok(checks)
    }

    fn returning(&mut self, write: &mut ir::Write, returning: ast::Returning) -> Result<Vec<OutputColumn>> {
        let [default, old, new] = self.returned_rows(write)?;
        let relations = &mut self.level().relations;
        relations[0] = default;
        // In a MERGE, `*` begins with the source.
        relations.rotate_left(usize::from(matches!(write.change, Change::Merge(_))));
        for (mut relation, alias, usual) in [(old, returning.old_alias, "old"), (new, returning.new_alias, "new")] {
            let (name, relations) = (alias.map_or(usual, |alias| alias.name), &mut self.level().relations);
            match (relations.iter().any(|relation| relation.is_named(name) && !relation.hidden), alias) {
                (true, Some(alias)) => {
                    return Err(
                        error!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once").at(alias.offset)
                    );
                }
                (true, None) => {}
                (false, _) => {
                    (relation.name, relation.joined) = (Some(name.to_owned()), true);
                    relations.push(relation);
                }
            }
        }
        let targets = self.in_clause(Clause::Returning, |binder| binder.target_list(returning.targets))?;
        if targets.is_empty() {
            return Err(
                error!(SYNTAX_ERROR, "RETURNING must have at least one column").at(returning.targets[0].expr.offset)
            );
        }
        let output;
        (write.returning, output) = self.define_targets(targets, Some(&[]))?;
        Ok(output)
    }

    /// What the target's own name, OLD and NEW mean in RETURNING.
    fn returned_rows(&mut self, write: &ir::Write) -> Result<[Relation; 3]> {
        let mut own =
            self.target_relation(if let Change::Delete { .. } = write.change { &write.old } else { &write.new })?;
        let old = Relation { presence: Some(write.old.row_id), ..self.target_relation(&write.old)? };
        let new = Relation { presence: Some(write.new.row_id), ..self.target_relation(&write.new)? };
        let exists = |row: &TableRef| self.columns.read(row.row_id).is_null().negated();
        match write.change {
            // A client tells an upsert's two outcomes apart by this.
            Change::Insert { on_conflict: Some(_), .. } => {
                let updater = self.columns.read(write.new.writer).only_if(exists(&write.old));
                let zero = Expr::constant(Value::Int(0), Type::XID);
                own.xmax = Some(Expr::new(ExprKind::Coalesce(vec![updater, zero]), Type::XID));
            }
            Change::Merge(_) => {
                for (column, old) in own.columns.iter_mut().zip(old.columns.clone()) {
                    let (arms, otherwise) = (vec![(exists(&write.new), column.expr.clone())], Box::new(old.expr));
                    column.expr.kind = ExprKind::Case { arms, otherwise };
                }
            }
            _ => {}
        }
        Ok([own, old, new])
    }
}
