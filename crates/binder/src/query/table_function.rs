//! Functions that give rows: in FROM, and in the select list.

use base::{Result, error};
use catalog::{Address, Object};
use ir::source_form::Notation;
use ir::{ComputedColumn, Expr, ExprKind, FromItem, TableFunction, TableFunctions};
use syntax::ast;
use types::{Type, TypeCategory, oid};

use crate::Binder;
use crate::expr::calls::Resolved;
use crate::names::clause::Clause;
use crate::names::scope::{NamedColumn, Relation};
use crate::names::{column_label, may_be_builtin, resolve_type};
use crate::query::MAX_TARGETS;

impl Binder<'_> {
    /// The call gets a column of its query, which the expression around it reads.
    pub(crate) fn set_call(&mut self, resolved: Resolved, notation: Notation, offset: u32) -> Result<Expr> {
        use Clause::{FromFunction, GroupBy, Output, SingleRow, WindowDefinition};
        let clause = self.level().clause;
        if !matches!(clause, Output | GroupBy | WindowDefinition | SingleRow | FromFunction) {
            let message = format!("set-returning functions are not allowed in {}", clause.name());
            return Err(error!(FEATURE_NOT_SUPPORTED, "{message}").at(offset));
        }
        self.level().set_calls.push(offset);
        let (name, expr) = (resolved.function.name, resolved.into_expr().written_as(notation));
        if let Some(id) = self.level().sets.iter().find(|set| set.expr == expr).map(|set| set.id) {
            return Ok(self.columns.read(id));
        }
        let id = self.columns.add(name, expr.ty);
        self.level().sets.push(ComputedColumn { id, expr });
        Ok(self.columns.read(id))
    }

    /// Binds a construct that does not always evaluate its parts, and so may hold no set-returning function.
    pub(crate) fn without_sets(
        &mut self,
        construct: &str,
        bind: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let before = self.level().set_calls.len();
        let expr = bind(self)?;
        self.level().set_calls.get(before).map_or(Ok(expr), |&offset| {
            Err(error!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {construct}")
                .hint("You might be able to move the set-returning function into a LATERAL FROM item.")
                .at(offset))
        })
    }

    pub(crate) fn table_functions(
        &mut self,
        written: &[ast::TableFunction],
        ordinality: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<FromItem> {
        let (mut calls, alias_name) = (Vec::new(), alias.map(|alias| alias.name.name));
        for function in written {
            match function.call.kind {
                // With several arrays, it stands for one call on each.
                ast::ExprKind::Call(call @ ast::Call { args: [_, _, ..], variadic: false, .. })
                    if call.name.name == "unnest" && may_be_builtin(&call.name) && function.definitions.is_empty() =>
                {
                    for args in call.args.chunks(1) {
                        let kind = ast::ExprKind::Call(&ast::Call { args, ..*call });
                        let call = ast::Expr { kind, ..function.call };
                        calls.push(self.table_function(&ast::TableFunction { call, definitions: &[] }, None)?);
                    }
                }
                _ => calls.push(self.table_function(function, if written.len() == 1 { alias_name } else { None })?),
            }
        }
        let name = alias_name.or(column_label(&written[0].call)).unwrap_or("?column?").to_owned();
        let ordinality = ordinality.then(|| self.columns.add("ordinality", Type::INT8));
        let mut columns: Vec<_> = calls.iter().flat_map(|call| self.columns_of_call(call)).collect();
        columns.extend(ordinality.map(|id| NamedColumn::of(&self.columns, id)));
        if columns.len() > MAX_TARGETS {
            return Err(error!(TOO_MANY_COLUMNS, "functions in FROM can return at most {MAX_TARGETS} columns"));
        }
        let is_scalar = columns.len() == 1 && !calls[0].expands;
        let mut relation = Relation { name: Some(name.clone()), columns, is_scalar, ..Relation::default() };
        if let ([only], None) = (&calls[..], ordinality)
            && only.expands
            && only.call.ty.oid != oid::RECORD
        {
            relation.row_type = Some(only.call.ty.base());
            relation.present_columns =
                Some(only.columns.iter().map(|&id| NamedColumn::of(&self.columns, id)).collect());
        }
        self.add_relation(relation, alias)?;
        Ok(FromItem::Functions(TableFunctions { calls, ordinality, alias: name }))
    }

    fn columns_of_call(&mut self, call: &TableFunction) -> Vec<NamedColumn> {
        let Some(fields) = self.known_fields(call.call.ty) else {
            return vec![NamedColumn::of(&self.columns, call.columns[0])];
        };
        let column = |(name, position): (String, Option<usize>)| match position {
            Some(position) => NamedColumn { name, ..NamedColumn::of(&self.columns, call.columns[position]) },
            // One that has been dropped was not used, but keeps its place for a list of aliases.
            None => NamedColumn { name: String::new(), expr: Expr::null(Type::BOOL), origin: None },
        };
        fields.into_iter().map(column).collect()
    }

    /// `alias` names the result if that is one value with no name of its own.
    fn table_function(&mut self, written: &ast::TableFunction, alias: Option<&str>) -> Result<TableFunction> {
        // The planner estimates the number of rows from the arguments.
        let value = self.keeping_literals(true, |binder| binder.operand_in(Clause::FromFunction, &written.call))?;
        let (offset, value) = (value.offset, self.unknown_as_text(value)?);
        let level = self.level();
        let mut sets = std::mem::take(&mut level.sets);
        let places = std::mem::take(&mut level.set_calls);
        let mut call = match sets.pop() {
            None => value,
            Some(set) if sets.is_empty() && value.kind == ExprKind::Column(set.id) => set.expr,
            Some(_) => {
                let message = "set-returning functions must appear at top level of FROM";
                return Err(error!(FEATURE_NOT_SUPPORTED, "{message}").at(places[0]));
            }
        };
        // Only a function declares the fields of its records. Any other expression's are checked as it runs.
        let is_open = call.ty.oid == oid::RECORD
            && !written.definitions.is_empty()
            && !matches!(call.kind, ExprKind::Call { .. });
        if is_open {
            call = Expr::new(ExprKind::Relabel(Box::new(call)), Type::RECORD);
        }
        if call.ty.oid == oid::RECORD
            && matches!(&call.kind, ExprKind::Call { function, .. } if function.result.def().is_polymorphic())
        {
            call.ty = Type::RECORD;
        }
        call.ty = self.defined_result(call.ty, written.definitions, offset)?;
        if let Some(fields) = call.ty.fields() {
            let columns: Vec<_> = fields.iter().map(|field| self.columns.add(field.name, field.ty)).collect();
            if self.is_recording
                && let Some(Object::Table(table)) = self.host.catalog().containing_object(call.ty.base().oid)
            {
                let attributes = table.live_columns().map(|(position, _)| Address::column(table.oid, position));
                self.function_fields.extend(columns.iter().copied().zip(attributes));
            }
            return Ok(TableFunction { call, columns, expands: true });
        }
        let own_name = match &call.kind {
            ExprKind::Call { function, .. } => function.outputs.first().map(|output| output.name),
            _ => None,
        };
        let name = own_name.filter(|name| !name.is_empty()).or(alias).or(column_label(&written.call));
        let columns = vec![self.columns.add(name.unwrap_or("?column?"), call.ty)];
        Ok(TableFunction { call, columns, expands: false })
    }

    /// The type of a function's result, given its column definition list.
    fn defined_result(&mut self, ty: Type, definitions: &[(ast::Ident, ast::TypeName)], offset: u32) -> Result<Type> {
        let problem = match (definitions, ty.fields(), ty.oid == oid::RECORD) {
            ([], None, true) => "required for functions returning \"record\"",
            ([], ..) => return Ok(ty),
            (_, Some(_), true) => "redundant for a function with OUT parameters",
            (_, Some(_), false) => "redundant for a function returning a named composite type",
            (_, None, false) => "only allowed for functions returning \"record\"",
            (_, None, true) => {
                let mut fields: Vec<(&str, Type)> = Vec::new();
                for (ast::Ident { name, .. }, ty) in definitions {
                    let ty = resolve_type(self.host, ty)?;
                    if fields.iter().any(|(earlier, _)| earlier == name) {
                        return Err(error!(DUPLICATE_COLUMN, "column name \"{name}\" specified more than once"));
                    } else if ty.def().category == TypeCategory::Pseudo && ty.element().unwrap_or(ty).oid != oid::RECORD
                    {
                        return Err(error!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {ty}"));
                    }
                    fields.push((name, ty));
                }
                return types::record_of(fields);
            }
        };
        let offset = definitions.first().map_or(offset, |(column, _)| column.offset);
        Err(error!(SYNTAX_ERROR, "a column definition list is {problem}").at(offset))
    }
}
