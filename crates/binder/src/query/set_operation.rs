//! UNION, INTERSECT and EXCEPT.

use base::{Error, Result, bail, error};
use functions::CastContext;
use ir::{Body, OutputColumn, Query, SetOperand, SetOperation, SetOperator, SortKey};
use syntax::ast::{self, Literal};
use types::{Derivation, Type};

use crate::names::clause::Clause;
use crate::query::locking::not_with_set_operation;
use crate::query::{BoundQuery, require_equality, sort_order};
use crate::typing::coerce::common_type;
use crate::{Binder, Operand};

/// The collation that a branch brings to a column. A text that is cast to `name` brings its own, and not that type's "C".
fn derivation_at(branch: &BoundQuery, position: usize) -> Derivation {
    if let Body::Select(select) = &branch.query.body
        && let ir::ExprKind::Call { function, args } = &select.targets[position].expr.kind
        && let ([text], true) = (&args[..], function.cast.is_some() && function.result == Type::NAME)
    {
        return text.ty.derivation();
    }
    branch.output[position].ty.derivation()
}

impl Binder<'_> {
    pub(crate) fn set_operation(
        &mut self,
        query: &ast::Query,
        (operator, all): (ast::SetOperator, bool),
        [left, right]: [&ast::Query; 2],
    ) -> Result<BoundQuery> {
        let operator = match operator {
            ast::SetOperator::Union => SetOperator::Union,
            ast::SetOperator::Intersect => SetOperator::Intersect,
            ast::SetOperator::Except => SetOperator::Except,
        };
        let (first, second) = (self.branch(left)?, self.branch(right)?);
        let mut bound = self.combine(operator, all, first, second).map_err(|error| match right.body {
            ast::QueryBody::Select(ast::Select { targets: [target, ..], .. }) => error.at(target.expr.start()),
            _ => error,
        })?;
        self.order_set_operation(query, &mut bound)?;
        Ok(bound)
    }

    /// Binds one side of a set operation. Its literals stay `unknown`, to take their types from the other side.
    pub(crate) fn branch(&mut self, query: &ast::Query) -> Result<BoundQuery> {
        query
            .locking
            .first()
            .map_or_else(|| self.query_for(query, None), |locking| Err(not_with_set_operation(locking)))
    }

    /// Gives a column of a branch a type, if it has none.
    pub(crate) fn type_output(&mut self, branch: &mut BoundQuery, position: usize, ty: Type) -> Result<()> {
        if let (true, Body::Select(select)) = (branch.output[position].ty == Type::UNKNOWN, &mut branch.query.body) {
            let target = &mut select.targets[position];
            target.expr = self
                .coerce(Operand { expr: target.expr.clone(), offset: 0 }, ty.without_typmod())
                .map_err(Error::without_offset)?;
            self.columns.set_type(target.id, target.expr.ty);
            branch.output[position].ty = target.expr.ty;
        }
        Ok(())
    }

    pub(crate) fn combine(
        &mut self,
        operator: SetOperator,
        all: bool,
        mut left: BoundQuery,
        mut right: BoundQuery,
    ) -> Result<BoundQuery> {
        let construct = format!("{operator:?}").to_uppercase();
        if left.output.len() != right.output.len() {
            bail!(SYNTAX_ERROR, "each {construct} query must have the same number of columns");
        }
        let mut output = Vec::new();
        for position in 0..left.output.len() {
            let kept = self.keep_set_collation([&mut left, &mut right], position)?;
            let (first, second) = (&left.output[position], &right.output[position]);
            let mut ty = common_type([first.ty, second.ty]).map_err(|_| {
                error!(DATATYPE_MISMATCH, "{construct} types {} and {} cannot be matched", first.ty, second.ty)
            })?;
            if let Some(kept) = kept {
                ty = ty.collated(kept)?;
            } else if ty.derivation() == Derivation::Conflict {
                ty = ty.collated(derivation_at(&left, position).merge(derivation_at(&right, position))?)?;
            }
            if !(all && operator == SetOperator::Union) {
                require_equality(ty, 0).map_err(Error::without_offset)?;
            }
            output.push(OutputColumn { name: first.name.clone(), ty, origin: None });
        }
        let right = self.converted(&construct, right, &output)?;
        // A long chain of unions stays flat.
        let Query { with, order_by, limit, offset, .. } = &left.query;
        let is_bare = with.is_empty() && order_by.is_empty() && limit.is_none() && offset.is_none();
        let keeps_types =
            left.output.iter().zip(&output).all(|(a, b)| a.ty == b.ty && std::ptr::eq(a.ty.def(), b.ty.def()));
        if let Body::SetOperation(chain) = &mut left.query.body
            && (chain.operator, operator, chain.all) == (SetOperator::Union, SetOperator::Union, all)
            && is_bare
            && keeps_types
        {
            chain.branches.push(right);
            return Ok(left);
        }
        let branches = vec![self.converted(&construct, left, &output)?, right];
        let columns: Vec<_> = output.iter().map(|column| self.columns.add(&column.name, column.ty)).collect();
        let body = Body::SetOperation(SetOperation { operator, all, columns: columns.clone(), branches });
        Ok(BoundQuery { query: Query::of(body, columns), output })
    }

    fn converted(&mut self, construct: &str, mut branch: BoundQuery, output: &[OutputColumn]) -> Result<SetOperand> {
        let mut values = Vec::new();
        for (position, &OutputColumn { ty, .. }) in output.iter().enumerate() {
            self.type_output(&mut branch, position, ty)?;
            let value = Operand { expr: self.columns.read(branch.query.output[position]), offset: 0 };
            let refusal = |from| error!(CANNOT_COERCE, "{construct} could not convert type {from} to {ty}");
            values.push(self.coerce_or(value, ty, CastContext::Implicit, refusal).map_err(Error::without_offset)?);
        }
        Ok(SetOperand { query: branch.query, values })
    }

    /// Adds the clauses that follow the last branch.
    pub(crate) fn order_set_operation(&mut self, query: &ast::Query, bound: &mut BoundQuery) -> Result<()> {
        if let Some(locking) = query.locking.first() {
            return Err(not_with_set_operation(locking));
        }
        self.add_relation(bound.relation(), None)?;
        for key in query.order_by {
            let column = match key.expr.kind {
                ast::ExprKind::Literal(Literal::Integer { value, .. }) => {
                    let column = usize::try_from(value - 1).ok().and_then(|position| bound.query.output.get(position));
                    *column.ok_or_else(|| {
                        error!(INVALID_COLUMN_REFERENCE, "ORDER BY position {value} is not in select list")
                            .at(key.expr.offset)
                    })?
                }
                _ => match self.operand_in(Clause::Output, &key.expr)?.expr.kind {
                    ir::ExprKind::Column(column) if bound.query.output.contains(&column) => column,
                    _ => {
                        return Err(error!(FEATURE_NOT_SUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause")
                            .detail("Only result column names can be used, not expressions or functions.")
                            .at(key.expr.start()));
                    }
                },
            };
            let ty = self.columns[column].ty;
            ty.derivation().require("string comparison")?;
            bound.query.order_by.push(SortKey { column, order: sort_order(key, ty)? });
        }
        self.limits(query, &mut bound.query)
    }
}
