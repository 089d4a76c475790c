//! JSON_TABLE: a function that gives the items of its paths, and columns that are query functions of those.

use base::{Result, error};
use ir::{ColumnId, Expr, FromItem, TableFunction, TableFunctions};
use syntax::ast::{Ident, JsonBehavior, JsonColumn, JsonFunction, JsonQuery, JsonRows, JsonTable};
use types::{Array, Type, Value};

use super::is_structured;
use crate::Binder;
use crate::expr::call;
use crate::names::clause::Clause;
use crate::names::scope::{NamedColumn, Relation};
use crate::query::MAX_TARGETS;

/// What has been gathered of the paths so far. See [`json::table`].
#[derive(Default)]
struct Layout<'a> {
    paths: Vec<Value>,
    depths: Vec<Value>,
    slots: Vec<ColumnId>,
    columns: Vec<NamedColumn>,
    names: Vec<&'a str>,
}

impl<'a> Layout<'a> {
    fn claim(&mut self, Ident { name, offset }: Ident<'a>) -> Result<()> {
        if self.names.contains(&name) {
            return Err(error!(DUPLICATE_ALIAS, "duplicate JSON_TABLE column or path name: {name}").at(offset));
        } else if self.columns.len() == MAX_TARGETS {
            return Err(error!(TOO_MANY_COLUMNS, "JSON_TABLE function has more than {MAX_TARGETS} columns").at(offset));
        }
        self.names.push(name);
        Ok(())
    }
}

impl Binder<'_> {
    pub(crate) fn json_table(&mut self, table: &JsonTable) -> Result<FromItem> {
        if !matches!(table.on_error, None | Some(JsonBehavior::Error | JsonBehavior::EmptyArray)) {
            return Err(error!(SYNTAX_ERROR, "invalid ON ERROR behavior").at(table.offset));
        }
        let mut layout = Layout::default();
        let (document, passing) = self.in_clause(Clause::FromFunction, |binder| {
            let document = binder.without_sets("JSON_TABLE", |binder| binder.json_document(&table.document))?;
            let passing = binder.without_sets("JSON_TABLE", |binder| binder.passing(table.passing))?;
            layout.slots.push(binder.columns.add("passing", passing.ty));
            binder.json_rows(&table.rows, 0, &mut layout).map(|()| (document, passing))
        })?;
        let Layout { paths, depths, mut slots, mut columns, .. } = layout;
        let call = if self.is_for_deparser {
            slots = columns.iter().map(|column| self.columns.add(&column.name, column.expr.ty)).collect();
            for (column, &slot) in columns.iter_mut().zip(&slots) {
                column.expr = self.columns.read(slot);
            }
            self.in_clause(Clause::FromFunction, |binder| binder.spelled_json_table(table))?
        } else {
            let paths = Expr::constant(Array::new(Type::JSONPATH.def(), paths).into(), Type::JSONPATH_ARRAY);
            let depths = Expr::constant(Array::new(Type::INT4.def(), depths).into(), Type::INT4_ARRAY);
            let args = vec![document, passing, paths, depths, Expr::bool(table.on_error == Some(JsonBehavior::Error))];
            call(json::table::ROWS, args, types::record_of(slots.iter().map(|&slot| ("", self.columns[slot].ty)))?)
        };
        let alias = table.alias.map_or("json_table", |alias| alias.name.name).to_owned();
        self.add_relation(
            Relation { name: Some(alias.clone()), columns, ..Relation::default() },
            table.alias.as_ref(),
        )?;
        let calls = vec![TableFunction { call, columns: slots, expands: true }];
        Ok(FromItem::Functions(TableFunctions { calls, ordinality: None, alias }))
    }

    fn json_rows<'a>(&mut self, rows: &JsonRows<'a>, depth: i64, layout: &mut Layout<'a>) -> Result<()> {
        base::stack::check()?;
        rows.name.map_or(Ok(()), |name| layout.claim(name))?;
        layout.paths.push(Type::JSONPATH.parse(rows.path, self.host)?);
        layout.depths.push(Value::Int(depth));
        let item = self.columns.add("item", Type::JSONB);
        let ordinal = self.columns.add("ordinal", Type::INT4);
        layout.slots.extend([item, ordinal]);
        let mut has_ordinality = false;
        for column in rows.columns {
            let (name, expr) = match *column {
                JsonColumn::Nested(_) => continue,
                JsonColumn::Ordinality(name) if std::mem::replace(&mut has_ordinality, true) => {
                    return Err(error!(SYNTAX_ERROR, "only one FOR ORDINALITY column is allowed").at(name.offset));
                }
                JsonColumn::Ordinality(name) => (name, self.columns.read(ordinal)),
                JsonColumn::Computed { name, path, query } => {
                    (name, self.json_column(name, path, query, [item, layout.slots[0]])?)
                }
            };
            layout.claim(name)?;
            layout.columns.push(NamedColumn { name: name.name.to_owned(), expr, origin: None });
        }
        rows.columns.iter().try_for_each(|column| match column {
            JsonColumn::Nested(rows) => self.json_rows(rows, depth + 1, layout),
            _ => Ok(()),
        })
    }

    fn json_column(
        &mut self,
        name: Ident,
        path: Option<&str>,
        mut query: JsonQuery,
        [item, passing]: [ColumnId; 2],
    ) -> Result<Expr> {
        if query.function == JsonFunction::Value && self.json_output(query.returning)?.is_some_and(is_structured) {
            query.function = JsonFunction::Query;
        }
        let mut by_name = b"$.".to_vec();
        types::json::put_string(name.name, &mut by_name)?;
        let path = Type::JSONPATH.parse(path.unwrap_or(&String::from_utf8_lossy(&by_name)), self.host)?;
        let args = super::query::Arguments {
            document: self.columns.read(item),
            path: Expr::constant(path, Type::JSONPATH),
            passing: self.columns.read(passing),
        };
        self.apply_path(args, &query, name.offset)
    }
}
