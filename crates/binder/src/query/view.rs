//! Views and sequences in FROM. Each becomes a subquery.

use std::sync::Arc;

use base::{Error, Oid, Result, bail};
use catalog::{Column, PolicyScope, RelationKind, Sql, Table, oids};
use ir::{Body, ComputedColumn, Expr, ExprKind, FromItem, OutputColumn, Query, Select, TableRef};
use storage::LockMode;
use syntax::ast;
use types::{Type, Value};

use crate::names::open_table;
use crate::names::scope::Relation;
use crate::query::BoundQuery;
use crate::{Binder, Host};

/// Checks the query of a view, and gives its columns too.
pub fn stored_query(host: &mut dyn Host, query: &ast::Parsed) -> Result<(Arc<Sql>, Vec<OutputColumn>)> {
    let ast::Statement::Query(written) = query.statement else { return Err(Error::internal("a view needs a query")) };
    let (bound, sql) = Binder::new(host).recording(query.text, |binder| binder.query(written))?;
    if bound.query.with.iter().any(|table| matches!(table.command, ir::Command::Write(_))) {
        bail!(FEATURE_NOT_SUPPORTED, "views must not contain data-modifying statements in WITH");
    }
    Ok((sql, bound.output))
}

/// A view's query as it was written, with the views that it reads left as if they were tables.
pub fn bind_definition(host: &mut dyn Host, view: &Table) -> Result<(ir::Query, ir::Columns)> {
    let mut binder = Binder::new(host);
    let query = binder.expand(view)?.query;
    Ok((query, binder.columns))
}

/// For each column of a view, the relation and the `attnum` that it is a plain copy of.
pub fn column_origins(host: &mut dyn Host, view: &Table) -> Result<Vec<Option<(Oid, i16)>>> {
    let sql = view.query().ok_or_else(|| Error::internal("a view needs a query"))?;
    let mut binder = Binder::new(host);
    let bound = binder.within_view(view, sql, |binder, query| binder.query(query))?;
    Ok(bound.output.into_iter().map(|column| column.origin).collect())
}

/// The rows of a materialized view, as they would be now.
pub fn bind_refresh(host: &mut dyn Host, view: &Table) -> Result<ir::Statement> {
    let mut binder = Binder::new(host);
    let BoundQuery { query, output, .. } = binder.expand(view)?;
    let mut command = ir::Command::Select(Box::new(query));
    binder.inline_functions(&mut command)?;
    Ok(binder.into_statement(command, Vec::new(), output))
}

impl Binder<'_> {
    /// Opens a relation of any kind for reading, and brings it into sight.
    pub(crate) fn read_relation(&mut self, written: &ast::TableRef) -> Result<FromItem> {
        let at_name = |error: Error| error.at(written.name.offset);
        let table = open_table(self.host, &written.name, LockMode::Read).map_err(at_name)?;
        let alias = written.alias.map_or(written.name.name, |alias| alias.name.name).to_owned();
        let (item, relation) = match &table.rows {
            _ if self.is_for_deparser => {
                let row = self.mention_table(&table, &alias, written.only);
                let relation = Relation::of_table(&row);
                (FromItem::Table(row), relation)
            }
            RelationKind::Stored(_) | RelationKind::Virtual(_) => {
                let mut row = self.mention_table(&table, &alias, written.only);
                self.apply_policies(self.role, &mut row, PolicyScope::Select)?;
                let relation = Relation::of_table(&row);
                (FromItem::Table(row), relation)
            }
            RelationKind::View(_) | RelationKind::Sequence(_) | RelationKind::Composite => {
                self.require_unrestricted(&table)?;
                let bound = self.expand(&table)?;
                let row_type = table.view().map(|_| table.ty()).transpose()?;
                let relation = Relation { name: Some(alias.clone()), row_type, ..bound.relation() };
                (FromItem::Subquery { query: Box::new(bound.query), alias }, relation)
            }
        };
        if table.materialized.as_ref().is_some_and(|it| !it.is_populated) {
            let error = base::error!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "materialized view \"{}\" has not been populated",
                table.name
            );
            self.denial.get_or_insert(error.hint("Use the REFRESH MATERIALIZED VIEW command."));
        }
        if table.schema == oids::PG_CATALOG {
            self.note_execute_behind(&table.name);
        }
        self.note_read(
            &table,
            match &item {
                FromItem::Table(row) => Some(row.row_id),
                FromItem::Subquery { query, .. } => query.output.first().copied(),
                _ => None,
            },
        );
        let relation = Relation { unaliased: Some(table.oid), ..self.as_recorded(&table, relation) };
        self.add_relation(relation, written.alias.as_ref()).map(|()| item)
    }

    /// `pg_dump` restricts views, so that an owner who puts one in a table's place cannot have it run their code.
    pub(crate) fn require_unrestricted(&self, relation: &Table) -> Result<()> {
        let is_run = self.open_views.is_empty() && !self.is_recording && !self.is_for_deparser;
        if is_run
            && relation.view().is_some()
            && relation.oid >= oids::FIRST_USER
            && self.host.setting("restrict_nonsystem_relation_kind").is_some_and(|kinds| kinds.contains("view"))
        {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "access to non-system view \"{}\" is restricted", relation.name);
        }
        Ok(())
    }

    /// The rows of a view, in the columns of a mention of it. Their ids say only that there is a row.
    pub(crate) fn view_rows(&mut self, mention: &TableRef) -> Result<FromItem> {
        let (query, alias) = (self.expand(&mention.table)?.query, mention.alias.clone());
        let values =
            query.output.iter().map(|&id| self.columns.read(id)).chain([Expr::constant(Value::Int(0), Type::TID)]);
        let output: Vec<_> = mention.columns.iter().copied().chain([mention.row_id]).collect();
        let targets = output.iter().zip(values).map(|(&id, expr)| ComputedColumn { id, expr }).collect();
        let from = vec![FromItem::Subquery { query: Box::new(query), alias: alias.clone() }];
        let select = Body::Select(Box::new(Select { from, targets, ..Select::default() }));
        Ok(FromItem::Subquery { query: Box::new(Query::of(select, output)), alias })
    }

    fn expand(&mut self, view: &Table) -> Result<BoundQuery> {
        let sql = view.query().cloned().unwrap_or_else(|| {
            let text = format!("SELECT s[1], s[2], s[3] = 1 FROM trunkline_sequence_state({}) s", view.oid);
            Arc::new(Sql { text, ..Sql::default() })
        });
        let mut bound = self.within_view(view, &sql, |binder, query| binder.query(query))?;
        let differs = |(now, then): (&OutputColumn, &Column)| {
            now.ty.base().oid != then.ty.base().oid || self.needs_label(view, now.ty, then.ty)
        };
        if bound.output.iter().zip(&view.columns).any(differs) {
            bound = self.with_stored_types(bound, view)?;
        }
        // No condition from outside may see a row that the view's own would hide.
        if view.has_option("security_barrier") && !self.is_for_deparser {
            bound.query.offset.get_or_insert(Expr::constant(Value::Int(0), Type::INT8));
        }
        for (number, (output, column)) in (1..).zip(bound.output.iter_mut().zip(&view.columns)) {
            (output.name, output.origin) = (column.name.clone(), Some((view.oid, number)));
        }
        Ok(bound)
    }

    /// The query of a view of `information_schema` gives base types. Its values are known to suit the standard's domains.
    fn needs_label(&self, view: &Table, given: Type, declared: Type) -> bool {
        view.schema == oids::INFORMATION_SCHEMA && given != declared && !self.is_for_deparser
    }

    fn with_stored_types(&mut self, BoundQuery { query, mut output }: BoundQuery, view: &Table) -> Result<BoundQuery> {
        let mut targets = Vec::new();
        for ((&id, described), column) in query.output.iter().zip(&mut output).zip(&view.columns) {
            let mut expr = self.as_stored_type(self.columns.read(id), column.ty)?;
            if self.needs_label(view, expr.ty, column.ty) {
                expr = Expr::new(ExprKind::Relabel(Box::new(expr)), column.ty);
            }
            described.ty = expr.ty;
            targets.push(ComputedColumn { id: self.columns.add(&column.name, expr.ty), expr });
        }
        let ids = targets.iter().map(|target| target.id).collect();
        let from = vec![FromItem::Subquery { query: Box::new(query), alias: view.name.clone() }];
        let select = Body::Select(Box::new(Select { from, targets, ..Select::default() }));
        Ok(BoundQuery { query: Query::of(select, ids), output })
    }

    /// Parses a view's query for `bind`, and has the plan lock the view.
    pub(crate) fn within_view<T>(
        &mut self,
        view: &Table,
        sql: &Arc<Sql>,
        bind: impl FnOnce(&mut Self, &ast::Query) -> Result<T>,
    ) -> Result<T> {
        if self.open_views.contains(&view.oid) {
            bail!(INVALID_OBJECT_DEFINITION, "infinite recursion detected in rules for relation \"{}\"", view.name);
        } else if !self.views.contains(&view.oid) {
            self.views.push(view.oid);
        }
        self.host.yield_point()?;
        self.open_views.push(view.oid);
        let is_invokers = view.has_option("security_invoker");
        let outer = std::mem::replace(&mut self.role, if is_invokers { self.host.role() } else { view.owner });
        let bound =
            self.replaying(sql, |binder| match syntax::parse_routine_statement(&syntax::Arena::new(), &sql.text)? {
                ast::Statement::Query(query) => bind(binder, query),
                _ => Err(Error::corrupted(format!("the definition of view \"{}\" is no query", view.name))),
            });
        self.open_views.pop();
        self.role = outer;
        bound
    }
}
