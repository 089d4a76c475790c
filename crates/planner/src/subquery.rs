//! Readies expressions for planning: replaces merged columns, folds constants, and turns subqueries into subplans.

use base::Result;
use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier, Subquery, SubqueryKind};

use crate::Planner;
use crate::analyze::{ColumnSet, add_reads, comparison, is_volatile, reads};
use crate::join::materialized;
use crate::plan::{Subplan, SubplanKind};

impl Planner<'_> {
    pub(crate) fn prepare(&mut self, mut expr: Expr) -> Result<Expr> {
        self.replace_columns(&mut expr)?;
        crate::fold::fold(&mut expr, self.host)?;
        self.plan_subqueries(&mut expr)?;
        Ok(expr)
    }

    pub(crate) fn prepare_all(&mut self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.prepare(expr)).collect()
    }

    /// Leaves subqueries alone: they are prepared when they are planned.
    fn replace_columns(&self, expr: &mut Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Column(id) => self.replacements.get(id).into_iter().for_each(|new| expr.clone_from(new)),
            ExprKind::Subquery(_) => {}
            _ => expr.for_each_child_mut(&mut |child| self.replace_columns(child))?,
        }
        Ok(())
    }

    fn plan_subqueries(&mut self, expr: &mut Expr) -> Result<()> {
        if !matches!(expr.kind, ExprKind::Subquery(_)) {
            return expr.for_each_child_mut(&mut |child| self.plan_subqueries(child));
        }
        let volatile = is_volatile(expr)?;
        let ExprKind::Subquery(subquery) = crate::fold::take(expr).kind else { unreachable!("matched above") };
        let Subquery { kind, query } = *subquery;
        let (mut root, output) = self.plan_query(query)?;
        let (defined, mut outer) = (root.defined(), root.outer_reads()?);
        outer.extend(output.iter().filter(|column| !defined.contains(column)));
        let correlated = !outer.is_empty();
        let mut needed = ColumnSet::new();
        let kind = match kind {
            SubqueryKind::Exists => SubplanKind::Exists,
            SubqueryKind::Scalar => SubplanKind::Scalar(output[0]),
            SubqueryKind::Array => SubplanKind::Array(output[0], expr.ty),
            SubqueryKind::Quantified { quantifier, test } => {
                let test = self.prepare(test)?;
                add_reads(&test, &mut needed)?;
                outer.extend(needed.difference(&defined));
                let hashed = if correlated { None } else { hashed(quantifier, &test, &defined)? };
                if hashed.is_none() && !correlated {
                    root = materialized(root, true);
                }
                hashed.unwrap_or(SubplanKind::Quantified(quantifier, test))
            }
        };
        if let SubplanKind::Scalar(column) | SubplanKind::Array(column, _) = kind {
            needed.insert(column);
        }
        crate::prune::prune(&mut root, &mut needed)?;
        // One that is run only once cannot give two answers.
        let volatile = volatile && !outer.is_empty();
        expr.kind = ExprKind::Subplan { index: self.subplans.len(), reads: outer.into_iter().collect(), volatile };
        self.subplans.push(Subplan { kind, root, correlated });
        Ok(())
    }
}

fn hashed(quantifier: Quantifier, test: &Expr, defined: &ColumnSet) -> Result<Option<SubplanKind>> {
    Ok(match comparison(test) {
        Some((Comparison::Eq, value, key))
            if quantifier == Quantifier::Any
                && reads(value)?.is_disjoint(defined)
                && reads(key)?.is_subset(defined) =>
        {
            Some(SubplanKind::Hashed { value: value.clone(), key: key.clone() })
        }
        _ => None,
    })
}
