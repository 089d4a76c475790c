//! Automatically updatable views: a write to a plain selection from one table becomes a write to that table. PostgreSQL's
//! counterpart is `rewriteTargetView`.
//!
//! If `v` is `SELECT a AS x FROM t WHERE b > 0`, then `UPDATE v SET x = 1` is `UPDATE t SET a = 1 WHERE b > 0`. WITH CHECK
//! OPTION also tests `b > 0` on the new row.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{Column, Event, Table, Timing};
use ir::{Check, CheckKind, Expr, ExprKind, TableRef};
use storage::LockMode;
use syntax::ast::{self, QualifiedName};
use types::Type;

use crate::names::clause::Clause;
use crate::names::open_table;
use crate::names::scope::{NamedColumn, Relation};
use crate::{Binder, Operand};

/// A view, in terms of one mention of the table beneath it.
pub(crate) struct Projection {
    pub row: TableRef,
    pub columns: Vec<NamedColumn>,
    /// What a row must meet to be in the view.
    pub filters: Vec<Expr>,
    /// Whether this view, or one beneath it, is a security barrier.
    pub is_barrier: bool,
    /// What WITH CHECK OPTION asks of a row that is written.
    pub checks: Vec<Check>,
    /// The table, with the defaults that the views give its columns.
    pub defaults: Table,
    /// What is beneath the view, the table first.
    pub layers: Vec<crate::security::privileges::WriteLayer>,
}

/// A view that is being written to.
pub(crate) struct WrittenView {
    pub view: Arc<Table>,
    /// For each of its columns, the position in the table of which it is a plain copy.
    pub positions: Vec<Option<usize>>,
}

/// Where a write to a view ends up.
#[derive(Clone, Copy)]
pub(crate) enum BaseRelation<'a> {
    /// The first relation that [`takes_writes`] of these events.
    Taking(&'a [Event]),
    Known(&'a TableRef),
    /// Whatever the view selects from, be it writable or not.
    Next,
}

/// Whether a relation is a table, or a view with INSTEAD OF triggers for these events.
pub(crate) fn takes_writes(relation: &Table, events: &[Event]) -> Result<bool> {
    let taken = events.iter().filter(|&&event| relation.has_row_triggers(Timing::InsteadOf, event)).count();
    if (1..events.len()).contains(&taken) {
        return Err(error!(FEATURE_NOT_SUPPORTED, "cannot merge into view \"{}\"", relation.name)
            .detail("MERGE is not supported for views with INSTEAD OF triggers for some actions but not all."));
    }
    Ok(relation.tree().is_some() || taken > 0)
}

impl Projection {
    pub fn relation(&self, name: &str) -> Relation {
        Relation { name: Some(name.to_owned()), columns: self.columns.clone(), ..Relation::default() }
    }

    pub fn positions(&self) -> Vec<Option<usize>> {
        let position =
            |column: &NamedColumn| self.row.columns.iter().position(|&id| column.expr.kind == ExprKind::Column(id));
        self.columns.iter().map(position).collect()
    }
}

fn not_updatable(view: &Table) -> base::Error {
    error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot change view \"{}\"", view.name)
        .detail("Only a view that simply selects rows from one table or view is automatically updatable.")
}

impl Binder<'_> {
    /// Expresses a view in terms of the table beneath it. `cascades` says that a view above has a CASCADED check option.
    pub(crate) fn project_view(&mut self, view: &Table, bottom: BaseRelation, cascades: bool) -> Result<Projection> {
        let sql = view.view().ok_or_else(|| not_updatable(view))?;
        let option = view.option("check_option");
        self.within_view(view, sql, |binder, query| {
            let ast::Query { with: None, limit: None, skip: None, body: ast::QueryBody::Select(select), .. } = *query
            else {
                return Err(not_updatable(view));
            };
            let ast::Select {
                distinct: None,
                group_by: [],
                having: None,
                from: [ast::FromItem::Table { table, sample: None }],
                ..
            } = select
            else {
                return Err(not_updatable(view));
            };
            let beneath = open_table(binder.host, &table.name, LockMode::RowExclusive)?;
            if beneath.materialized.is_some() {
                return Err(not_updatable(view));
            }
            let row = match bottom {
                BaseRelation::Known(row) => (row.table.oid == beneath.oid).then(|| row.clone()),
                BaseRelation::Next => Some(binder.mention_table(&beneath, &beneath.name, table.only)),
                BaseRelation::Taking(events) => {
                    takes_writes(&beneath, events)?.then(|| binder.mention_table(&beneath, &beneath.name, table.only))
                }
            };
            let mut projection = match row {
                None => binder.project_view(&beneath, bottom, cascades || option == Some("cascaded"))?,
                Some(row) => {
                    let (columns, defaults) = (Relation::of_table(&row).columns, Table::clone(&beneath));
                    Projection {
                        row,
                        columns,
                        filters: Vec::new(),
                        is_barrier: false,
                        checks: Vec::new(),
                        defaults,
                        layers: Vec::new(),
                    }
                }
            };
            projection.is_barrier |= view.has_option("security_barrier");
            let layer = binder.layer_of(&beneath);
            projection.layers.push(if projection.layers.is_empty() {
                layer
            } else {
                crate::security::privileges::WriteLayer { positions: projection.positions(), ..layer }
            });
            binder.in_level(|binder| {
                let own = Relation {
                    table: beneath.tree().map(|_| projection.row.clone()),
                    ..projection.relation(table.name.name)
                };
                let relation = binder.as_recorded(&beneath, own);
                binder.add_relation(relation, table.alias.as_ref())?;
                binder.select_through(view, select, &mut projection, cascades || option.is_some())
            })?;
            Ok(projection)
        })
    }

    fn select_through(
        &mut self,
        view: &Table,
        select: &ast::Select,
        projection: &mut Projection,
        is_checked: bool,
    ) -> Result<()> {
        let targets = self.in_clause(Clause::Output, |binder| binder.target_list(select.targets))?;
        let level = self.level();
        if !(level.aggregates.is_empty() && level.windows.is_empty() && level.sets.is_empty()) {
            return Err(not_updatable(view));
        }
        projection.columns.clear();
        for (number, (target, column)) in (1..).zip(targets.into_iter().zip(&view.columns)) {
            let (name, expr) = (column.name.clone(), self.unknown_as_text(target.value)?);
            projection.columns.push(NamedColumn { name, expr, origin: Some((view.oid, number)) });
        }
        for (position, column) in projection.positions().into_iter().zip(&view.columns) {
            // The default of a domain counts as the view's, and so comes before the table's.
            let default = column.default.clone().or_else(|| self.type_default(column.ty));
            if let Some(position) = position
                && default.is_some()
                && !projection.defaults.columns[position].is_generated()
            {
                projection.defaults.columns[position].default = default;
            }
        }
        let Some(filter) = self.where_clause(select.filter)? else { return Ok(()) };
        if is_checked {
            let args = [filter.clone(), Expr::constant(view.name.as_str().into(), Type::TEXT)];
            let args = args.map(|expr| Operand { expr, offset: 0 }).to_vec();
            let condition = self.function(&QualifiedName::builtin("trunkline_check_option", 0), args)?.into_expr();
            projection.checks.push(Check { name: view.name.clone(), condition, kind: CheckKind::View });
        }
        projection.filters.push(filter);
        Ok(())
    }

    /// A mention of the target of the write that is being bound, as its statement sees it.
    pub(crate) fn target_relation(&mut self, row: &TableRef) -> Result<Relation> {
        match self.level().written_view.as_ref().map(|written| Arc::clone(&written.view)) {
            Some(view) => {
                let relation = self.project_view(&view, BaseRelation::Known(row), false)?.relation(&row.alias);
                Ok(self.as_recorded(&view, relation))
            }
            None => Ok(self.as_recorded(&row.table, Relation::of_table(row))),
        }
    }

    /// The names that a write can give values to, in order, with their positions in the table.
    pub(crate) fn writable_columns<'t>(&'t self, table: &'t Table) -> Vec<(&'t str, Option<usize>)> {
        let level = self.levels.last();
        let view = level.and_then(|level| level.written_view.as_ref());
        let former = level.and_then(|level| level.written_names.as_ref());
        let named = |(at, column): (usize, &'t Column)| {
            let name = former.map_or(Some(&column.name), |names| names.get(at))?;
            Some((name.as_str(), view.map_or(Some(at), |view| view.positions[at])))
        };
        view.map_or(table, |written| &written.view).live_columns().filter_map(named).collect()
    }
}

/// For each column of a view, whether a write can set it. `None` if no write goes through the view to a table.
pub fn updatable_columns(host: &mut dyn crate::Host, view: &Table) -> Option<Vec<bool>> {
    let projection = Binder::new(host).project_view(view, BaseRelation::Taking(&[]), false).ok()?;
    Some(projection.positions().iter().map(Option::is_some).collect())
}

/// Fails if a view has a check option that cannot apply to it.
pub fn check_view_options(host: &mut dyn crate::Host, view: &Table) -> Result<()> {
    if view.option("check_option").is_none() {
        return Ok(());
    }
    match Binder::new(host).project_view(view, BaseRelation::Next, false) {
        Err(error) if error.code == base::SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => {
            bail!(FEATURE_NOT_SUPPORTED, "WITH CHECK OPTION is supported only on automatically updatable views")
        }
        outcome => outcome.map(drop),
    }
}
