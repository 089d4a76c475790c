//! UPDATE and DELETE, and what all writes share: the target and its checks.

pub(crate) mod assign;
pub(crate) mod current_of;
pub(crate) mod generated;
pub(crate) mod hierarchy;
pub(crate) mod hooks;
pub(crate) mod insert;
pub(crate) mod merge;
pub(crate) mod on_conflict;
pub(crate) mod returning;
mod trigger_fields;
pub(crate) mod updatable_view;

use std::sync::Arc;

use base::{Result, bail};
use catalog::{ConstraintKind, Event, NameKind, RelationKind, Table};
use ir::{Change, Check, CheckKind, Command, Cte, Expr, OutputColumn, TableRef};
use storage::LockMode;
use syntax::ast;

use crate::Binder;
use crate::names::open_table;
use crate::names::scope::Relation;
use crate::write::updatable_view::{BaseRelation, WrittenView, takes_writes};

pub(crate) type BoundWrite = (Command, Vec<OutputColumn>);

/// The target of a write, once it is opened and locked. It is the first relation of its level.
pub(crate) struct WriteTarget {
    with: Vec<Cte>,
    pub old: TableRef,
    /// Its table, with any defaults that a view gives the columns.
    pub defaults: Arc<Table>,
    /// What a row must meet to be in the view that is written to.
    filters: Vec<Expr>,
    /// Whether the rows that fail those must be kept from the statement's own conditions.
    is_barrier: bool,
}

impl WriteTarget {
    pub fn of_table(old: TableRef) -> WriteTarget {
        WriteTarget { with: Vec::new(), defaults: Arc::clone(&old.table), old, filters: Vec::new(), is_barrier: false }
    }

    /// A condition of the statement, for only the rows that it can see.
    pub fn restrict(&mut self, mut condition: Option<Expr>) -> Option<Expr> {
        if self.is_barrier && self.old.table.tree().is_some() {
            self.old.barrier.clone_from(&self.filters);
        } else if self.is_barrier
            && let Some(visible) = Expr::conjunction(self.filters.clone())
        {
            // The rows of a view with triggers come from no scan that could screen them.
            condition = condition.map(|condition| condition.only_if(visible));
        }
        Expr::conjunction(self.filters.iter().cloned().chain(condition).collect())
    }
}

impl Binder<'_> {
    pub(crate) fn open_target(
        &mut self,
        with: Option<&ast::With>,
        written: &ast::TableRef,
        events: &[Event],
    ) -> Result<WriteTarget> {
        if self.find_transition(&written.name).is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "relation \"{}\" cannot be the target of a modifying statement", written.name);
        }
        let with = self.open_with(with)?;
        let named =
            open_table(self.host, &written.name, LockMode::RowExclusive).map_err(|it| it.at(written.name.offset))?;
        self.require_unrestricted(&named)?;
        let catalog = if events == [Event::Update] { named.as_updatable_catalog() } else { None };
        let found = catalog.map_or_else(|| Arc::clone(&named), Arc::new);
        let alias = written.alias.map_or(written.name.name, |alias| alias.name.name);
        self.level().written_names = self.former_names(NameKind::Relation, &found).map(<[_]>::to_vec);
        let unaliased = written.alias.is_none().then_some(found.oid);
        match found.rows {
            RelationKind::Sequence(_) => bail!(WRONG_OBJECT_TYPE, "cannot change sequence \"{}\"", found.name),
            RelationKind::Virtual(_) => bail!(FEATURE_NOT_SUPPORTED, "cannot change system catalog \"{}\"", found.name),
            _ if found.materialized.is_some() => {
                bail!(WRONG_OBJECT_TYPE, "cannot change materialized view \"{}\"", found.name)
            }
            RelationKind::Composite => unreachable!("a composite type is not opened as a table"),
            _ if takes_writes(&found, events)? => {
                let old = self.mention_table(&found, alias, written.only);
                let relation = self.as_recorded(&found, Relation::of_table(&old));
                self.add_relation(Relation { unaliased, ..relation }, None)?;
                self.level().layers = vec![self.layer_of(&named)];
                Ok(WriteTarget { with, ..WriteTarget::of_table(old) })
            }
            _ => {
                let projection = self.project_view(&found, BaseRelation::Taking(events), false)?;
                let relation = self.as_recorded(&found, projection.relation(alias));
                self.add_relation(Relation { unaliased, ..relation }, None)?;
                let own = crate::security::privileges::WriteLayer {
                    positions: projection.positions(),
                    ..self.layer_of(&found)
                };
                self.level().layers = [own].into_iter().chain(projection.layers.iter().rev().cloned()).collect();
                self.level().written_view = Some(WrittenView { view: found, positions: projection.positions() });
                let old = TableRef { alias: alias.to_owned(), ..projection.row };
                Ok(WriteTarget {
                    with,
                    old,
                    defaults: projection.defaults.into(),
                    filters: projection.filters,
                    is_barrier: projection.is_barrier,
                })
            }
        }
    }

    pub(crate) fn clear(&mut self, table: Arc<Table>) -> Result<Command> {
        let old = self.columns.add_table(Arc::clone(&table), &table.name);
        let target = WriteTarget::of_table(old);
        self.in_level(|binder| binder.finish_write(target, Change::Delete { using: Vec::new(), filter: None }, None))
            .map(|(command, _)| command)
    }

    pub(crate) fn update(&mut self, update: &ast::Update) -> Result<BoundWrite> {
        let mut target = self.open_target(update.with, &update.table, &[Event::Update])?;
        let (from, filter) = (self.other_sources(update.from)?, self.where_clause(update.filter)?);
        let values = self.assignments(&target.old, update.assignments)?;
        let filter = target.restrict(filter);
        self.finish_write(target, Change::Update { from, filter, values }, update.returning)
    }

    pub(crate) fn delete(&mut self, delete: &ast::Delete) -> Result<BoundWrite> {
        let mut target = self.open_target(delete.with, &delete.table, &[Event::Delete])?;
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
        target: WriteTarget,
        change: Change,
        returning: Option<ast::Returning>,
    ) -> Result<BoundWrite> {
        let WriteTarget { with, old, .. } = target;
        let mut write = ir::Write { with, ..self.write_of(old, change)? };
        let output = returning.map(|returning| self.returning(&mut write, returning)).transpose()?;
        self.apply_write_policies(&mut write)?;
        write.with = self.close_with(write.with);
        Ok((Command::Write(Box::new(write)), output.unwrap_or_default()))
    }

    pub(crate) fn write_of(&mut self, old: TableRef, change: Change) -> Result<ir::Write> {
        let mut new = self.columns.add_table(Arc::clone(&old.table), &old.alias);
        if old.table_oid.is_some() {
            self.columns.add_table_oid(&mut new);
        }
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
            routed: None,
        })
    }

    /// The checks on a new row. A hierarchy's root has no constraints here, since each child table has its own copies.
    fn checks(&mut self, row: &TableRef) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for constraint in
            row.table.constraints.iter().filter(|constraint| constraint.is_enforced() && row.table_oid.is_none())
        {
            if let ConstraintKind::Check { condition, .. } = &constraint.kind {
                let condition = self.stored(condition, |binder, condition| binder.check_expr(condition, row))?;
                let condition = crate::names::scope::for_new_row(condition, row)?;
                checks.push(Check { name: constraint.name.clone(), condition, kind: CheckKind::Constraint });
            }
        }
        for (position, column) in row.table.live_columns() {
            if column.is_virtual() && column.not_null && row.table_oid.is_none() {
                let condition = self.columns.read(row.columns[position]).is_null().negated();
                checks.push(Check { name: String::new(), condition, kind: CheckKind::NotNull(position) });
            }
        }
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(view) = self.level().written_view.as_ref().map(|written| Arc::clone(&written.view)) {
            checks.extend(self.project_view(&view, BaseRelation::Known(row), false)?.checks);
        }
        Ok(checks)
    }
}
