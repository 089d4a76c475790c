//! VALUES as a query.

use base::{Result, error};
use ir::{Body, ColumnId, Expr, FromItem, OutputColumn, Query};
use syntax::ast::{self, ExprKind as Syntax};
use types::Type;

use crate::names::clause::Clause;
use crate::names::scope::Relation;
use crate::query::BoundQuery;
use crate::{Binder, Operand};

impl Binder<'_> {
    /// VALUES with clauses after it is a selection of everything from the bare VALUES.
    pub(crate) fn values_query(&mut self, query: &ast::Query, rows: &[&[ast::Expr]]) -> Result<BoundQuery> {
        if let [locking, ..] = query.locking {
            return Err(error!(FEATURE_NOT_SUPPORTED, "{} cannot be applied to VALUES", locking.strength.clause()));
        }
        let values = self.in_clause(Clause::Values, |binder| binder.values(rows))?;
        if query.order_by.is_empty() && query.limit.is_none() && query.skip.is_none() {
            return Ok(values);
        }
        let alias = "*VALUES*".to_owned();
        self.add_relation(Relation { name: Some(alias.clone()), ..values.relation() }, None)?;
        let everything = ast::SelectItem { expr: ast::Expr { kind: Syntax::Star(&[]), offset: 0 }, alias: None };
        let select = ast::Select { targets: &[everything], ..ast::Select::default() };
        self.select(query, &select, vec![FromItem::Subquery { query: Box::new(values.query), alias }], Some(&[]))
    }

    fn values(&mut self, written: &[&[ast::Expr]]) -> Result<BoundQuery> {
        let mut columns: Vec<Vec<Operand>> = Vec::new();
        for (number, row) in written.iter().enumerate() {
            self.host.yield_point()?;
            let fields = self.fields(row)?;
            if number == 0 {
                columns.resize(fields.len(), Vec::new());
            } else if fields.len() != columns.len() {
                return Err(uneven_values(row));
            }
            for (column, field) in columns.iter_mut().zip(fields) {
                column.push(field);
            }
        }
        let (mut rows, mut types) = (vec![Vec::new(); written.len()], Vec::new());
        for column in columns {
            let (values, ty) = self.unify("VALUES", column)?;
            for (row, value) in rows.iter_mut().zip(values) {
                row.push(value);
            }
            types.push(ty);
        }
        Ok(self.values_of(rows, &types))
    }

    pub(crate) fn values_of(&mut self, rows: Vec<Vec<Expr>>, types: &[Type]) -> BoundQuery {
        let describe =
            |(&ty, number): (&Type, usize)| OutputColumn { name: format!("column{number}"), ty, origin: None };
        let output: Vec<_> = types.iter().zip(1..).map(describe).collect();
        let columns: Vec<ColumnId> = output.iter().map(|column| self.columns.add(&column.name, column.ty)).collect();
        let body = Body::Values(ir::Values { columns: columns.clone(), rows });
        BoundQuery { query: Query::of(body, columns), output }
    }
}

pub(crate) fn uneven_values(row: &[ast::Expr]) -> base::Error {
    error!(SYNTAX_ERROR, "VALUES lists must all be the same length").at(row[0].start())
}
