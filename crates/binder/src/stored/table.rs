//! The expressions that belong to a table: defaults, checks, generated columns, and the keys and predicates of indexes.

use std::sync::Arc;

use base::{Error, Result, bail, error};
use catalog::{Column, Index, KeyValue, Sql, Table};
use functions::{CastContext, Volatility};
use ir::{Columns, Expr, ExprKind, IndexExprs, RowExprs, TableRef};
use syntax::ast::{self, SourceExpr};
use types::{Type, Value};

use crate::expr::LetBindings;
use crate::names::clause::Clause;
use crate::names::column_label;
use crate::query::group::columns_read;
use crate::{Binder, Host, Operand, volatility};

/// Checks that `default` can be the default of `column`.
pub fn stored_default(host: &mut dyn Host, default: SourceExpr, column: &Column) -> Result<Arc<Sql>> {
    Ok(Binder::new(host).recording(default.text, |binder| binder.default_expr(default.expr, column))?.1)
}

/// Whether a column's default is a bare NULL, which says no more than having none. One that has to be cast is not.
pub fn is_null_default(host: &mut dyn Host, column: &Column) -> Result<bool> {
    Ok(!column.is_generated() && Binder::new(host).default_of(column)?.kind == ExprKind::Const(Value::Null))
}

/// Checks that `condition` can be a constraint of `table`.
pub fn stored_condition(host: &mut dyn Host, condition: SourceExpr, table: &Table) -> Result<Arc<Sql>> {
    let (mut binder, row) = Binder::with_row(host, table);
    Ok(binder.recording(condition.text, |binder| binder.check_expr(condition.expr, &row))?.1)
}

/// Checks that `value` can generate the column at `position`.
pub fn stored_generation(host: &mut dyn Host, value: SourceExpr, table: &Table, position: usize) -> Result<Arc<Sql>> {
    let (mut binder, row) = Binder::with_row(host, table);
    // The cast to the column's type is made once, as a row is written, so it need not be immutable.
    let (bound, sql) = binder.recording(value.text, |binder| {
        let value = binder.over_row(&row, |binder| binder.operand_in(Clause::Generation, value.expr))?;
        binder.in_level(|binder| binder.convert_for(&table.columns[position], value.clone(), "default expression"))?;
        Ok(value.expr)
    })?;
    let read = columns_read(&bound)?;
    let mut used = table.columns.iter().zip(&row.columns).filter(|(_, id)| read.contains(id));
    if let Some((column, _)) = used.find(|(column, _)| column.is_generated()) {
        bail!(
            INVALID_OBJECT_DEFINITION,
            "cannot use generated column \"{}\" in column generation expression",
            column.name
        );
    } else if volatility(binder.host, &bound)? != Volatility::Immutable {
        bail!(INVALID_OBJECT_DEFINITION, "generation expression is not immutable");
    }
    crate::write::generated::check_virtual(&table.columns[position], &bound)?;
    Ok(sql)
}

/// A key of an index.
pub fn stored_key(host: &mut dyn Host, key: SourceExpr, table: &Table) -> Result<KeyValue> {
    let (value, bound) = key_value(host, key, table)?;
    require_immutable(host, &bound, "expression")?;
    Ok(value)
}

/// A key of extended statistics. Nothing is stored by it, so it need not be immutable.
pub fn stored_statistics_key(host: &mut dyn Host, key: SourceExpr, table: &Table) -> Result<(KeyValue, Expr)> {
    key_value(host, key, table)
}

/// A column in brackets is that column all the same.
fn key_value(host: &mut dyn Host, key: SourceExpr, table: &Table) -> Result<(KeyValue, Expr)> {
    let (mut binder, row) = Binder::with_row(host, table);
    let (bound, sql) = binder.recording(key.text, |binder| binder.key_expr(key.expr, &row))?;
    refuse_system_columns(&bound, &row)?;
    let value = match row.columns.iter().position(|&id| binder.columns.read(id) == bound) {
        Some(position) => KeyValue::Column(position),
        None => KeyValue::Expression { sql, name: column_label(key.expr).unwrap_or("expr").to_owned(), ty: bound.ty },
    };
    Ok((value, bound))
}

pub fn stored_predicate(host: &mut dyn Host, predicate: SourceExpr, table: &Table) -> Result<Arc<Sql>> {
    let (mut binder, row) = Binder::with_row(host, table);
    let (bound, sql) = binder.recording(predicate.text, |binder| binder.predicate_expr(predicate.expr, &row))?;
    refuse_system_columns(&bound, &row)?;
    require_immutable(host, &bound, "predicate")?;
    Ok(sql)
}

fn refuse_system_columns(bound: &Expr, row: &TableRef) -> Result<()> {
    if columns_read(bound)?.into_iter().any(|id| row.system_column(id).is_some()) {
        bail!(FEATURE_NOT_SUPPORTED, "index creation on system columns is not supported");
    }
    Ok(())
}

fn require_immutable(host: &mut dyn Host, bound: &Expr, what: &str) -> Result<()> {
    if volatility(host, bound)? != Volatility::Immutable {
        bail!(INVALID_OBJECT_DEFINITION, "functions in index {what} must be marked IMMUTABLE");
    }
    Ok(())
}

/// The keys and the predicate of an index, over the mention `row` of its table.
pub fn index_terms(host: &mut dyn Host, columns: &mut Columns, index: &Index, row: &TableRef) -> Result<IndexExprs> {
    Binder::continuing(host, columns, |binder| binder.index_terms(index, row))
}

/// The position of the column that a key is, if it is one under any COLLATE.
pub fn collated_column(host: &mut dyn Host, table: &Table, key: &KeyValue) -> Result<Option<usize>> {
    let sql = match key {
        &KeyValue::Column(position) => return Ok(Some(position)),
        KeyValue::Expression { sql, .. } => sql,
    };
    let RowExprs { row, values, .. } = bind_row_values(host, table, &[RowValue::Key(sql)])?;
    Ok(row.columns.iter().position(|&id| values[0].strip_collate().kind == ExprKind::Column(id)))
}

/// Something that DDL computes for each row of a table.
#[derive(Clone, Copy)]
pub enum RowValue<'a> {
    Column(usize),
    /// Whether the column has a value.
    NotNull(usize),
    Check(&'a Arc<Sql>),
    /// An expression of an index or of statistics, or an index's predicate.
    Key(&'a Arc<Sql>),
    Predicate(&'a Arc<Sql>),
    /// The WHERE of COPY.
    Filter(&'a ast::Expr<'a>),
    /// The CHECK of a domain over this type, applied to the column at this position.
    DomainCheck(usize, Type, &'a Arc<Sql>),
    /// The default of a column, which need not be among the table's yet.
    Default(&'a Column),
    /// What generates the column at this position.
    Generated(usize),
    /// What the column at this position becomes in a change of its type, with any USING expression.
    Converted(usize, Type, Option<&'a ast::Expr<'a>>),
}

pub fn bind_row_values(host: &mut dyn Host, table: &Table, wanted: &[RowValue]) -> Result<RowExprs> {
    let (mut binder, row) = Binder::with_row(host, table);
    let bind = |wanted: &RowValue| match *wanted {
        RowValue::Column(position) if table.columns[position].dropped => Ok(Expr::null(Type::BOOL)),
        RowValue::Column(position) => Ok(binder.columns.read(row.columns[position])),
        RowValue::NotNull(position) => Ok(binder.columns.read(row.columns[position]).is_null().negated()),
        RowValue::Key(sql) => binder.stored(sql, |binder, key| binder.key_expr(key, &row)),
        RowValue::Predicate(sql) => binder.stored(sql, |binder, predicate| binder.predicate_expr(predicate, &row)),
        RowValue::Check(sql) => binder.stored(sql, |binder, condition| binder.check_expr(condition, &row)),
        RowValue::Filter(filter) => binder.copy_filter(filter, &row),
        RowValue::DomainCheck(position, base, sql) => binder.stored(sql, |binder, condition| {
            binder.domain_check(condition, binder.columns.read(row.columns[position]), base)
        }),
        RowValue::Default(column) => binder.default_of(column),
        RowValue::Generated(position) => binder.generated_value(&row, position),
        RowValue::Converted(position, to, using) => binder.retyped(&row, position, to, using),
    };
    let mut values = wanted.iter().map(bind).collect::<Result<Vec<_>>>()?;
    binder.expand_virtual_columns(&row, &mut values)?;
    Ok(RowExprs { columns: binder.columns, row, values })
}

/// A column's default, which reads no row.
pub fn bind_column_default(host: &mut dyn Host, column: &Column) -> Result<(Expr, ir::Columns)> {
    let mut binder = Binder::new(host);
    Ok((binder.default_of(column)?, binder.columns))
}

/// What a column gets when its table is rewritten, in place of the value that it has.
#[derive(Clone, Copy)]
pub enum NewValue<'a> {
    /// That value in the column's new type, or else a USING expression. Both read the row as it was.
    Converted(Option<&'a ast::Expr<'a>>),
    Default,
    /// Its generation expression, which reads the new row.
    Generated,
}

/// The rows of `new`, computed from those of `old`. That is the same table before its columns were added, dropped or
/// changed. An added column that is not among the `changes` gets its [`Column::missing`].
pub fn bind_rewrite(host: &mut dyn Host, old: &Table, new: &Table, changes: &[(usize, NewValue)]) -> Result<RowExprs> {
    let (mut binder, row) = Binder::with_row(host, old);
    let mut values = Vec::new();
    for (position, column) in new.columns.iter().enumerate() {
        values.push(match row.columns.get(position) {
            _ if column.dropped => Expr::null(Type::BOOL),
            _ if binder.host.catalog().is_computed_on_read(new, position) => Expr::null(column.ty),
            Some(&id) => binder.columns.read(id),
            None => Expr::constant(column.missing.clone(), column.ty),
        });
    }
    let mut generated = Vec::new();
    for &(position, change) in changes {
        let column = &new.columns[position];
        match change {
            NewValue::Converted(using) => values[position] = binder.retyped(&row, position, column.ty, using)?,
            NewValue::Default => values[position] = binder.default_of(column)?,
            NewValue::Generated => generated.push(position),
        }
        binder.expand_virtual_columns(&row, [&mut values[position]])?;
        // A constant that does not fit its column is an error even if the table has no rows.
        binder.host.fold(&mut values[position])?;
    }
    if generated.is_empty() {
        return Ok(RowExprs { columns: binder.columns, row, values });
    }
    // A volatile value must be the same in its own column and in those that are generated from it, so all values are held first.
    let mut held = LetBindings::default();
    let mut new_row = TableRef { row_id: row.row_id, ..binder.columns.add_table(Arc::new(new.clone()), &new.name) };
    for (position, value) in values.iter_mut().enumerate() {
        if let ExprKind::Column(id) = value.kind {
            new_row.columns[position] = id;
        } else {
            let id = new_row.columns[position];
            held.push(id, std::mem::replace(value, Expr::column(id, value.ty)));
        }
    }
    for position in generated {
        values[position] = binder.value_to_store(&new_row, position)?;
    }
    values[0] = held.around(values[0].clone());
    Ok(RowExprs { columns: binder.columns, row, values })
}

impl<'h> Binder<'h> {
    pub(crate) fn with_row(host: &'h mut dyn Host, table: &Table) -> (Self, TableRef) {
        let in_catalog = host.catalog().table(table.oid).filter(|it| std::ptr::eq(&***it, table)).cloned();
        let mut binder = Binder::new(host);
        let row = binder.columns.add_table(in_catalog.unwrap_or_else(|| Arc::new(table.clone())), &table.name);
        (binder, row)
    }

    fn index_terms(&mut self, index: &Index, row: &TableRef) -> Result<IndexExprs> {
        let key = |key: &catalog::IndexKey| match &key.value {
            _ if self.is_for_deparser
                && let Some(collation) = &key.collation =>
            {
                self.stored(&collation.sql, |binder, key| binder.key_expr(key, row))
            }
            &KeyValue::Column(position) => Ok(self.columns.read(row.columns[position])),
            KeyValue::Expression { sql, ty, .. } => {
                let key = self.stored(sql, |binder, key| binder.key_expr(key, row))?;
                self.as_stored_type(key, *ty)
            }
        };
        let mut keys = index.keys.iter().map(key).collect::<Result<Vec<_>>>()?;
        keys.extend(index.stored_columns(&row.table).into_iter().map(|at| self.columns.read(row.columns[at])));
        let predicate = |sql| self.stored(sql, |binder, predicate| binder.predicate_expr(predicate, row));
        let mut predicate = index.predicate.as_ref().map(predicate).transpose()?;
        // An index cannot name a virtual column, but a whole row has them.
        self.expand_virtual_columns(
            &TableRef { table_oid: None, ..row.clone() },
            keys.iter_mut().chain(&mut predicate),
        )?;
        Ok(IndexExprs { keys, predicate })
    }

    /// Converts a value to the type that the catalog has for it. A later release may come to bind the same stored text to
    /// another type, whose bytes would be misread.
    pub(crate) fn as_stored_type(&mut self, value: Expr, ty: Type) -> Result<Expr> {
        if value.ty.base().oid == ty.base().oid || self.is_for_deparser {
            return Ok(value);
        }
        // In format 1, a slice of a vector was a vector.
        if value.ty.oid == crate::expr::subscripts::as_plain_array(ty).oid {
            return Ok(Expr::new(ir::ExprKind::Relabel(Box::new(value)), ty));
        }
        self.coerce_or(Operand { expr: value, offset: 0 }, ty, CastContext::Assignment, |now| {
            error!(DATATYPE_MISMATCH, "a stored definition that gave type {ty} now gives type {now}")
                .hint("Create it again, with a cast.")
        })
    }

    pub(crate) fn default_expr(&mut self, default: &ast::Expr, column: &Column) -> Result<Expr> {
        let value = self.in_level(|binder| binder.operand_in(Clause::Default, default))?;
        let is_literal = value.is_unknown();
        self.convert_for(column, value, "default expression")
            .map_err(|error| if is_literal { error } else { error.without_offset() })
    }

    pub(crate) fn check_expr(&mut self, condition: &ast::Expr, row: &TableRef) -> Result<Expr> {
        self.over_row(row, |binder| binder.in_clause(Clause::Check, |binder| binder.condition("CHECK", condition)))
    }

    pub(crate) fn key_expr(&mut self, key: &ast::Expr, row: &TableRef) -> Result<Expr> {
        self.over_row(row, |binder| Ok(binder.operand_in(Clause::IndexExpression, key)?.expr))
    }

    pub(crate) fn predicate_expr(&mut self, predicate: &ast::Expr, row: &TableRef) -> Result<Expr> {
        self.over_row(row, |binder| {
            binder.in_clause(Clause::IndexPredicate, |binder| binder.condition("WHERE", predicate))
        })
    }

    /// The WHERE of COPY. It is tested before the generated columns have values, so it may not read them.
    fn copy_filter(&mut self, filter: &ast::Expr, row: &TableRef) -> Result<Expr> {
        let bound = self
            .over_row(row, |binder| binder.in_clause(Clause::CopyFilter, |binder| binder.condition("WHERE", filter)))?;
        let read = columns_read(&bound)?;
        if row.table.columns.iter().zip(&row.columns).any(|(column, id)| column.is_generated() && read.contains(id)) {
            bail!(INVALID_COLUMN_REFERENCE, "generated columns are not supported in COPY FROM WHERE conditions");
        }
        Ok(bound)
    }

    fn generation_expr(&mut self, value: &ast::Expr, row: &TableRef, position: usize) -> Result<Expr> {
        self.over_row(row, |binder| {
            let value = binder.operand_in(Clause::Generation, value)?;
            binder.convert_for(&row.table.columns[position], value, "default expression")
        })
    }

    pub(crate) fn generated_value(&mut self, row: &TableRef, position: usize) -> Result<Expr> {
        let sql = row.table.columns[position].default.as_ref().expect("a generated column has its expression");
        self.stored(sql, |binder, value| binder.generation_expr(value, row, position))
    }

    fn retyped(&mut self, row: &TableRef, position: usize, to: Type, using: Option<&ast::Expr>) -> Result<Expr> {
        self.over_row(row, |binder| {
            let value = match using {
                Some(using) => binder.operand_in(Clause::Transform, using)?,
                None => Operand { expr: binder.columns.read(row.columns[position]), offset: 0 },
            };
            let name = &row.table.columns[position].name;
            let subject = using.map_or("", |_| "result of USING clause for ");
            let refusal = |_| {
                error!(DATATYPE_MISMATCH, "{subject}column \"{name}\" cannot be cast automatically to type {to}")
                    .hint("You might need to add an explicit cast, in a USING clause.")
            };
            binder.coerce_or(value, to, CastContext::Assignment, refusal).map_err(Error::without_offset)
        })
    }
}
