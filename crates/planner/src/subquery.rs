//! Readies expressions for planning: replaces virtual and merged columns, folds constants, and turns subqueries into subplans.

use base::Result;
use functions::Comparison;
use ir::{Body, Distinct, Expr, ExprKind, Grouping, Quantifier, Query, Subquery, SubqueryKind};

use crate::analyze::{ColumnSet, called, is_routine, is_volatile, reads, substitute};
use crate::join::materialized;
use crate::plan::{Node, Subplan, SubplanKind};
use crate::variants::Fact;
use crate::{Planner, cost};

impl Planner<'_> {
    pub(crate) fn prepare(&mut self, mut expr: Expr) -> Result<Expr> {
        if !self.parts.virtual_columns.is_empty() {
            substitute(&mut expr, &|id| self.parts.virtual_columns.get(&id).cloned())?;
        }
        substitute(&mut expr, &|id| self.parts.replacements.get(&id).cloned())?;
        for fact in self.occasion.facts {
            let Fact::Equals(number, value) = fact else { continue };
            expr.walk_mut(&mut |node| {
                if node.kind == ExprKind::Param(*number) {
                    node.kind = ExprKind::Const(value.clone());
                }
                Ok(())
            })?;
        }
        crate::fold::fold(&mut expr, self.host)?;
        self.plan_subqueries(&mut expr)?;
        Ok(expr)
    }

    pub(crate) fn prepare_all(&mut self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.prepare(expr)).collect()
    }

    pub(crate) fn prepare_in_place(&mut self, expr: &mut Expr) -> Result<()> {
        self.prepare(crate::fold::take(expr)).map(|prepared| *expr = prepared)
    }

    fn plan_subqueries(&mut self, expr: &mut Expr) -> Result<()> {
        if !matches!(expr.kind, ExprKind::Subquery(_)) {
            self.parts.looks_back |= called(expr).is_some_and(is_routine) || expr.ty.def().has_domain;
            return expr.for_each_child_mut(&mut |child| self.plan_subqueries(child));
        }
        if let ExprKind::Subquery(subquery) = &mut expr.kind
            && subquery.kind == SubqueryKind::Exists
        {
            keep_only_existence(&mut subquery.query);
        }
        let volatile = is_volatile(expr)?;
        let ExprKind::Subquery(subquery) = crate::fold::take(expr).kind else { unreachable!("matched above") };
        let Subquery { kind, query } = *subquery;
        let (mut root, mut output) = self.plan_query(query)?;
        if kind == SubqueryKind::Row {
            let row = Expr::new(ExprKind::Row(output.iter().map(|&id| self.columns.read(id)).collect()), expr.ty);
            output = vec![self.columns.add("row", expr.ty)];
            root = root.project(vec![ir::ComputedColumn { id: output[0], expr: row }]);
        }
        let defined = root.defined();
        let mut outer = root.outer_reads()?;
        outer.extend(output.iter().filter(|column| !defined.contains(column)));
        let planned = Planned { root, defined, outer, volatile };
        expr.kind = match kind {
            SubqueryKind::Exists => self.add_subplan(planned, SubplanKind::Exists)?,
            SubqueryKind::Scalar | SubqueryKind::Row => self.add_subplan(planned, SubplanKind::Scalar(output[0]))?,
            SubqueryKind::Array => self.add_subplan(planned, SubplanKind::Array(output[0], expr.ty))?,
            SubqueryKind::Quantified { quantifier, test } => self.quantified(planned, quantifier, test)?,
        };
        Ok(())
    }

    fn quantified(&mut self, mut planned: Planned, quantifier: Quantifier, test: Expr) -> Result<ExprKind> {
        let test = self.prepare(test)?;
        if !planned.outer.is_empty() {
            return self.add_subplan(planned, SubplanKind::Quantified(quantifier, test));
        }
        if let (Quantifier::Any, Some((Comparison::Eq, value, key))) = (quantifier, test.comparison())
            && reads(value)?.is_disjoint(&planned.defined)
            && reads(key)?.is_subset(&planned.defined)
        {
            // As `column = ANY (array)`, a short list can lead an index scan.
            if let (Some(_), Some(column), Some(ty)) = (value.as_column(), key.as_column(), key.ty.array())
                && let Some(operator) = called(&test).filter(|_| planned.root.rows <= cost::SHORT_LIST_ROWS)
            {
                let array = Box::new(Expr::new(self.add_subplan(planned, SubplanKind::Array(column, ty))?, ty));
                return Ok(ExprKind::Quantified { operator, quantifier, left: Box::new(value.clone()), array });
            }
            return self.add_subplan(planned, SubplanKind::Hashed { value: value.clone(), key: key.clone() });
        }
        planned.root = materialized(planned.root, true);
        self.add_subplan(planned, SubplanKind::Quantified(quantifier, test))
    }

    fn add_subplan(&mut self, planned: Planned, kind: SubplanKind) -> Result<ExprKind> {
        let Planned { mut root, defined, mut outer, volatile } = planned;
        let correlated = !outer.is_empty();
        let needed = match &kind {
            SubplanKind::Exists => ColumnSet::new(),
            SubplanKind::Scalar(column) | SubplanKind::Array(column, _) => [*column].into(),
            SubplanKind::Quantified(_, test) => reads(test)?,
            SubplanKind::Hashed { value, key } => &reads(value)? | &reads(key)?,
        };
        outer.extend(needed.difference(&defined));
        self.prune(&mut root, needed)?;
        // One that is evaluated only once cannot give two answers.
        let volatile =
            volatile && (correlated || matches!(kind, SubplanKind::Quantified(..) | SubplanKind::Hashed { .. }));
        self.parts.subplans.push(Subplan { kind, root, correlated });
        Ok(ExprKind::Subplan { index: self.parts.subplans.len() - 1, reads: outer.into_iter().collect(), volatile })
    }
}

/// Takes out of the query of an EXISTS what cannot change whether it has a row, so that it is never computed.
fn keep_only_existence(query: &mut Query) {
    let Body::Select(select) = &mut query.body else { return };
    let only_groups = |grouping: &Grouping| {
        !grouping.keys.is_empty()
            && grouping.aggregates.is_empty()
            && grouping.having.is_none()
            && grouping.sets.is_none()
    };
    if query.offset.is_none()
        && select.windows.is_empty()
        && select.set_returning_calls.is_empty()
        && select.grouping.as_ref().is_none_or(only_groups)
    {
        (select.targets, select.grouping, select.distinct) = (Vec::new(), None, Distinct::No);
        (query.output, query.order_by, query.with_ties) = (Vec::new(), Vec::new(), false);
    }
}

/// A subquery's plan, before it is settled how its rows are used.
struct Planned {
    root: Node,
    defined: ColumnSet,
    outer: ColumnSet,
    volatile: bool,
}
