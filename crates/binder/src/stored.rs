//! The expressions that the catalog keeps as text: defaults and check constraints.
//!
//! They are bound again for each statement, and must mean then what they meant when they were defined. What `'now'` or
//! a time with no zone means depends on who reads it and when, so such strings are stored as what they were read as.

use std::sync::Arc;

use base::Result;
use catalog::{Column, Index, Table};
use ir::{Columns, Expr, IndexTerms, TableRef};
use syntax::ast::{self, SourceExpr};
use types::{Category, Value};

use crate::from::without_offset;
use crate::group::columns_read;
use crate::scope::{Clause, Relation};
use crate::{Binder, Host};

/// Checks that `default` can be the default of `column`, and returns the text to keep.
pub fn stored_default(host: &mut dyn Host, default: SourceExpr, column: &Column) -> Result<String> {
    let mut binder = Binder { moments: Some(Vec::new()), ..Binder::new(host) };
    binder.default_expr(default.expr, column)?;
    binder.text_to_store(default)
}

/// Checks that `condition` can be a constraint of `table`, and returns the text to keep and the columns that it reads.
pub fn stored_condition(host: &mut dyn Host, condition: SourceExpr, table: Arc<Table>) -> Result<(String, Vec<usize>)> {
    let mut binder = Binder { moments: Some(Vec::new()), ..Binder::new(host) };
    let row = binder.columns.add_table(table, "");
    let read = columns_read(&binder.check_expr(condition.expr, &row)?)?;
    let positions = (0..row.columns.len()).filter(|&position| read.contains(&row.columns[position]));
    Ok((binder.text_to_store(condition)?, positions.collect()))
}

/// The keys and the predicate of an index, over the mention `row` of its table.
pub fn index_terms(_host: &mut dyn Host, columns: &mut Columns, index: &Index, row: &TableRef) -> Result<IndexTerms> {
    Ok(IndexTerms {
        keys: index.keys.iter().map(|key| columns.read(row.columns[key.column])).collect(),
        predicate: None,
    })
}

impl Binder<'_> {
    /// Called for each string that is given a type.
    pub(crate) fn note_moment(&mut self, offset: u32, typed: &Expr) {
        if let Some(moments) = &mut self.moments
            && typed.ty.element().unwrap_or(typed.ty).def().category == Category::DateTime
        {
            moments.push((offset, typed.clone()));
        }
    }

    fn text_to_store(self, source: SourceExpr) -> Result<String> {
        let mut moments = self.moments.unwrap_or_default();
        moments.sort_by_key(|&(offset, _)| offset);
        let (mut text, mut copied) = (String::new(), 0);
        for readings in moments.chunk_by(|a, b| a.0 == b.0) {
            let (start, typed) = ((readings[0].0 - source.offset) as usize, &readings[0].1);
            // A string that is compared with values of two types has no one meaning to store.
            let value = typed.as_const().filter(|_| readings.iter().all(|(_, other)| other == typed));
            if let (Some(value @ (Value::Int(_) | Value::Array(_))), Some(length)) =
                (value, syntax::leading_string_length(&source.text[start..]))
            {
                text.extend([&source.text[copied..start], "'", &typed.ty.def().to_text(value, self.host)?, "'"]);
                copied = start + length;
            }
        }
        Ok(text + &source.text[copied..])
    }

    /// Binds an expression from the catalog, which sees nothing of the statement.
    pub(crate) fn stored(
        &mut self,
        text: &str,
        bind: impl FnOnce(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let (arena, levels) = (syntax::Arena::new(), std::mem::take(&mut self.levels));
        let bound =
            syntax::parse_expr(&arena, text).and_then(|expr| self.keeping_literals(true, |binder| bind(binder, &expr)));
        self.levels = levels;
        bound.map_err(without_offset)
    }

    pub(crate) fn default_expr(&mut self, default: &ast::Expr, column: &Column) -> Result<Expr> {
        let value = self.in_level(|binder| binder.operand_in(Clause::Default, default))?;
        let is_literal = value.is_unknown();
        self.convert_for(column, value, "default expression")
            .map_err(|error| if is_literal { error } else { without_offset(error) })
    }

    pub(crate) fn check_expr(&mut self, condition: &ast::Expr, row: &TableRef) -> Result<Expr> {
        self.in_level(|binder| {
            binder.add_relation(Relation { name: Some(row.table.name.clone()), ..Relation::of_table(row) }, None)?;
            binder.in_clause(Clause::Check, |binder| binder.condition("CHECK", condition))
        })
    }
}
