//! The definitions of objects as SQL: `pg_get_viewdef`, `pg_get_indexdef`, `pg_get_expr` and their like, which PostgreSQL has
//! in `ruleutils.c`. The words are exactly PostgreSQL's, since clients parse and compare them.
//!
//! The stored text of a definition is never shown. It is bound again and handed to the deparser, so the result has today's
//! names. A default that was written `lower('X')` comes back as `lower('X'::text)`.

mod partitions;
mod routines;
mod tables;

use std::sync::Arc;

use base::{Error, Oid, Result};
use binder::{Host, LookupMode, RowValue};
use catalog::{Catalog, Column, ConstraintKind, Index, Object, Table};
use deparser::{ColumnSource, Deparser, Style};
use introspection::{Names, NodeTree};
use ir::{Columns, Expr};
use syntax::{quote_identifier, quote_literal as literal};

/// Deparses definitions. Each method gives `None` if there is no such object.
pub struct Definitions<'h> {
    host: &'h mut dyn Host,
    names: Names,
    /// Whether brackets that the precedence of operators makes needless are left out.
    pretty: bool,
    width: Option<usize>,
    outer: LookupMode,
}

impl Drop for Definitions<'_> {
    fn drop(&mut self) {
        *self.host.lookup_mode() = std::mem::take(&mut self.outer);
    }
}

fn column_list(table: &Table, positions: impl IntoIterator<Item = usize>) -> String {
    Vec::from_iter(positions.into_iter().map(|position| quote_identifier(&table.columns[position].name))).join(", ")
}

impl<'h> Definitions<'h> {
    pub fn new(host: &'h mut dyn Host, names: Names, pretty: bool) -> Self {
        Definitions {
            outer: std::mem::replace(host.lookup_mode(), LookupMode::Deparsing),
            host,
            names,
            pretty,
            width: Some(0),
        }
    }

    fn catalog(&self) -> Catalog {
        self.names.catalog.clone()
    }

    /// A select list is filled up to this column, in place of having a line for each item. A negative one has no limit.
    #[must_use]
    pub fn with_width(mut self, width: i64) -> Self {
        self.width = usize::try_from(width).ok();
        self
    }

    fn writer<'w>(&'w self, columns: &'w Columns) -> Deparser<'w> {
        Deparser::new(
            &self.names,
            self.host,
            columns,
            Style { is_pretty: self.pretty, has_lines: true, width: self.width },
        )
    }

    /// A table's name. It always has its schema, except in the pretty style.
    fn table_name(&self, table: &Arc<Table>) -> String {
        if self.pretty {
            self.names.relation_name(table.oid)
        } else {
            self.names.qualified(&Object::Table(Arc::clone(table)))
        }
    }

    /// An expression of a table. The casts that fit a value to its column are left out.
    pub fn over_row(&mut self, table: &Table, wanted: RowValue) -> Result<String> {
        let bound = binder::bind_row_values(self.host, table, &[wanted])?;
        self.writer(&bound.columns).with_row(&bound.row, None).expression(&bound.values[0])
    }

    fn column_default(&mut self, column: &Column) -> Result<String> {
        let bound = binder::bind_column_default(self.host, column)?;
        self.closed(bound)
    }

    fn closed(&self, (bound, columns): (Expr, Columns)) -> Result<String> {
        self.writer(&columns).expression(&bound)
    }

    pub fn view(&mut self, oid: Oid) -> Result<Option<String>> {
        let Some(view) = self.catalog().table(oid).filter(|it| it.query().is_some()).cloned() else { return Ok(None) };
        let (query, columns) = binder::bind_definition(self.host, &view)?;
        let names: Vec<_> = view.columns.iter().map(|column| column.name.clone()).collect();
        self.writer(&columns).view(&query, &names).map(|text| Some(text + ";"))
    }

    pub fn rule(&mut self, oid: Oid) -> Result<Option<String>> {
        let Some(Object::Table(view)) = self.catalog().containing_object(oid).cloned() else { return Ok(None) };
        let query = self.view(view.oid)?;
        if view.query().is_none_or(|query| query.oid != oid) {
            return Ok(None);
        }
        Ok(query.map(|query| {
            format!("CREATE RULE \"_RETURN\" AS\n    ON SELECT TO {} DO INSTEAD {query}", self.table_name(&view))
        }))
    }

    /// `pg_get_expr`
    pub fn expression(&mut self, text: &str) -> Result<Option<String>> {
        let (tree, oid) = NodeTree::read(text)
            .ok_or_else(|| Error::new(base::SqlState::INVALID_PARAMETER_VALUE, "input is not an expression"))?;
        let Some(owner) = self.catalog().containing_object(oid).cloned() else { return Ok(None) };
        match (tree, &owner) {
            (NodeTree::Default, Object::Table(table)) => {
                let found =
                    table.live_columns().find(|(_, column)| column.default.as_ref().is_some_and(|it| it.oid == oid));
                match found {
                    Some((at, column)) if column.is_generated() => {
                        self.over_row(table, RowValue::Generated(at)).map(Some)
                    }
                    Some((_, column)) => self.column_default(column).map(Some),
                    None => Ok(None),
                }
            }
            (NodeTree::DomainDefault, Object::UserType(defined)) if let Some(domain) = defined.domain() => {
                let column = Column { default: domain.default.clone(), ..Column::new("", domain.base) };
                self.column_default(&column).map(Some)
            }
            (NodeTree::Check, _) => self.check(&owner, oid),
            (NodeTree::When, Object::Table(table)) => {
                table.trigger(oid).and_then(|it| it.condition.as_ref()).map(|it| self.when(table, it)).transpose()
            }
            (NodeTree::Bound, Object::Table(table)) => self.partition_bound(table),
            (NodeTree::Using | NodeTree::WithCheck, Object::Table(table)) => {
                let Some(sql) = table
                    .policy(oid)
                    .and_then(|it| if tree == NodeTree::Using { &it.using } else { &it.check }.as_ref())
                else {
                    return Ok(None);
                };
                let (columns, row, bound) = binder::bind_policy(self.host, table, sql)?;
                self.writer(&columns).with_row(&row, None).expression(&bound).map(Some)
            }
            (NodeTree::Keys, _) => {
                let index = &match &owner {
                    Object::Index(index) => Index::clone(index),
                    Object::Table(table) => table.key_as_index(),
                    _ => return Ok(None),
                };
                let keys =
                    self.index_parts(index)?.0.into_iter().zip(&index.keys).filter(|(_, key)| key.column().is_none());
                Ok(Some(Vec::from_iter(keys.map(|(key, _)| key.bare)).join(", ")))
            }
            (NodeTree::Predicate, Object::Index(index)) => Ok(self.index_parts(index)?.1),
            (NodeTree::Arguments, Object::Routine(routine)) => {
                let defaults = routine.parameters.iter().filter_map(|parameter| self.default_of(parameter).transpose());
                Ok(Some(defaults.collect::<Result<Vec<_>>>()?.join(", ")))
            }
            _ => Ok(None),
        }
    }

    /// The condition of a table's or a domain's constraint.
    fn check(&mut self, owner: &Object, oid: Oid) -> Result<Option<String>> {
        let Some(ConstraintKind::Check { condition }) = constraint_of(owner, oid).map(|it| &it.kind) else {
            return Ok(None);
        };
        match owner {
            Object::Table(table) => self.over_row(table, RowValue::Check(condition)).map(Some),
            Object::UserType(defined) if let Some(domain) = defined.domain() => {
                let (bound, _) = binder::bind_domain_check(self.host, condition, domain.base)?;
                let columns = Columns::default();
                let mut writer = self.writer(&columns);
                writer.define(ir::ColumnId(0), ColumnSource::Keyword("VALUE"));
                writer.expression(&bound).map(Some)
            }
            _ => Ok(None),
        }
    }
}

fn constraint_of(owner: &Object, oid: Oid) -> Option<&catalog::Constraint> {
    match owner {
        Object::Table(table) => table.constraint(oid),
        Object::UserType(defined) => defined.domain()?.constraints.iter().find(|it| it.oid == oid),
        _ => None,
    }
}
