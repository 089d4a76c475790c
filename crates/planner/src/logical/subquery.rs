//! Readies expressions for planning: replaces virtual and renamed columns, folds constants, and turns subqueries into subplans.
//!
//! A subquery that has not become a join is planned by itself, with the outer columns as parameters. If it is correlated, it
//! remembers its answers (`Memoize`) and hashes what it would otherwise scan again (`Probe`). So it is computed once for each
//! distinct value of those columns, which is the bound that Neumann and Kemper's unnesting gives ("Unnesting Arbitrary
//! Queries", 2015), and it still runs only for the rows that reach it.

use base::{Result, bail};
use functions::Comparison;
use ir::{Body, ComputedColumn, Distinct, Expr, ExprKind, Grouping, Quantifier, Query, Subquery, SubqueryKind};
use types::Value;

use super::properties::joined_tables;
use super::{Limit, Rel, RelOp};
use crate::analyze::{called, conjuncts, is_routine, is_volatile, reads, substitute};
use crate::column_set::ColumnSet;
use crate::physical::Goal;
use crate::plan::{LateHashing, Node, Op, Subplan, SubplanKind};
use crate::rewrite::condition::normalize;
use crate::rewrite::join::lift_correlated;
use crate::rewrite::negation::push_negations;
use crate::variants::Fact;
use crate::{Planner, Rule, cost};

impl Planner<'_> {
    pub(crate) fn prepare(&mut self, mut expr: Expr) -> Result<Expr> {
        if !self.parts.virtual_columns.is_empty() {
            substitute(&mut expr, &|id| self.parts.virtual_columns.get(&id).cloned())?;
        }
        substitute(&mut expr, &|id| self.parts.replacements.get(&id).cloned())?;
        if !self.parts.constants.is_empty() {
            expr.walk_mut(&mut |node| {
                if let ExprKind::Param(number) = node.kind
                    && let Some(value) = self.parts.constants.get(&number)
                {
                    node.kind = ExprKind::Const(value.clone());
                }
                Ok(())
            })?;
        }
        push_negations(&mut expr)?;
        crate::fold::fold(&mut expr, self.host)?;
        if self.occasion.is_custom {
            refuse_large_constants(&expr)?;
        }
        self.plan_subqueries(&mut expr)?;
        Ok(expr)
    }

    pub(crate) fn prepare_all(&mut self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.prepare(expr)).collect()
    }

    pub(crate) fn prepare_in_place(&mut self, expr: &mut Expr) -> Result<()> {
        self.prepare(crate::fold::take(expr)).map(|prepared| *expr = prepared)
    }

    /// Prepares a filter, and gives its conjuncts. If it can never be true, that is one constant.
    pub(super) fn conditions(&mut self, filter: Option<Expr>) -> Result<Vec<Expr>> {
        let Some(mut filter) = filter else { return Ok(Vec::new()) };
        self.decide_null_tests(&mut filter)?;
        normalize(conjuncts(self.prepare(filter)?))
    }

    /// A condition that tests a parameter for NULL has a plan for either case.
    fn decide_null_tests(&mut self, condition: &mut Expr) -> Result<()> {
        if let ExprKind::IsNull(operand) = &condition.kind
            && let ExprKind::Param(number) = operand.strip_relabel().kind
        {
            self.parts.sensitivities.ask(Fact::Equals(number, Value::Null));
            self.parts.sensitivities.ask(Fact::NotNull(number));
            if self.occasion.facts.contains(&Fact::NotNull(number)) {
                *condition = Expr::bool(false);
            }
        }
        condition.for_each_child_mut(&mut |child| self.decide_null_tests(child))
    }

    fn plan_subqueries(&mut self, expr: &mut Expr) -> Result<()> {
        if !matches!(expr.kind, ExprKind::Subquery(_)) {
            self.parts.looks_back |= called(expr).is_some_and(is_routine) || expr.ty.def().has_domain;
            return expr.for_each_child_mut(&mut |child| self.plan_subqueries(child));
        }
        if let ExprKind::Subquery(subquery) = &mut expr.kind
            && subquery.kind == SubqueryKind::Exists
        {
            self.keep_only_existence(&mut subquery.query)?;
        }
        let volatile = is_volatile(expr)?;
        let ExprKind::Subquery(subquery) = crate::fold::take(expr).kind else { unreachable!("matched above") };
        let Subquery { kind, query } = *subquery;
        let (mut rel, mut output) = self.build_query(query, None)?;
        if kind == SubqueryKind::Row {
            let row = Expr::new(ExprKind::Row(output.iter().map(|&id| self.columns.read(id)).collect()), expr.ty);
            output = vec![self.columns.add("row", expr.ty)];
            rel = self.project(rel, vec![ComputedColumn { id: output[0], expr: row }])?;
        }
        let kind = match kind {
            SubqueryKind::Exists => SubplanKind::Exists,
            SubqueryKind::Scalar | SubqueryKind::Row => SubplanKind::Scalar(output[0]),
            SubqueryKind::Array => SubplanKind::Array(output[0], expr.ty),
            SubqueryKind::Quantified { quantifier, test } => {
                let test = self.prepare(test)?;
                expr.kind = self.quantified(rel, quantifier, test, volatile)?;
                return Ok(());
            }
        };
        let root = self.plan_subplan(&rel, &kind)?;
        expr.kind = self.add_subplan(&rel, root, kind, volatile)?;
        Ok(())
    }

    pub(super) fn quantified(
        &mut self,
        rel: Rel,
        quantifier: Quantifier,
        test: Expr,
        volatile: bool,
    ) -> Result<ExprKind> {
        let kind = match equalities(&test, &rel.defined)? {
            Some((values, keys)) if quantifier == Quantifier::Any && rel.outer.is_empty() => {
                SubplanKind::Hashed { values, keys }
            }
            _ => SubplanKind::Quantified(quantifier, test.clone()),
        };
        let root = self.plan_subplan(&rel, &kind)?;
        // As `column = ANY (array)`, a short list can lead an index scan.
        if let SubplanKind::Hashed { values, keys } = &kind
            && let ([value], [key]) = (&values[..], &keys[..])
            && let (Some(_), Some(column), Some(ty)) = (value.as_column(), key.as_column(), key.ty.array())
            && let Some(operator) = called(&test).filter(|_| root.rows <= cost::SHORT_LIST_ROWS)
        {
            let array = self.add_subplan(&rel, root, SubplanKind::Array(column, ty), volatile)?;
            let (left, array) = (Box::new(value.clone()), Box::new(Expr::new(array, ty)));
            return Ok(ExprKind::Quantified { operator, quantifier, left, array });
        }
        self.add_subplan(&rel, root, kind, volatile)
    }

    fn plan_subplan(&mut self, rel: &Rel, kind: &SubplanKind) -> Result<Node> {
        let (needed, is_correlated) = (kind.reads()?, !rel.outer.is_empty());
        let is_exists = matches!(kind, SubplanKind::Exists);
        let goal =
            Goal { rows: is_exists.then_some(1.0), loops: if is_correlated { cost::LOOPS } else { 1.0 }, ..Goal::ALL };
        let rel = self.prune(rel, &needed)?;
        if !is_correlated {
            let root = self.plan_sorted(&rel, &goal)?;
            return Ok(if matches!(kind, SubplanKind::Quantified(..)) { root.materialized(true) } else { root });
        }
        let mut plans = Vec::new();
        for tree in [Some(rel.clone()), self.joined_once(&rel)?].into_iter().flatten() {
            // An answer is remembered only once all its rows have been read.
            let tree = if is_exists { tree.under(RelOp::Limit(Limit::one_row()))? } else { tree };
            plans.push(self.plan_sorted(&tree, &goal)?);
        }
        let price = |node: &Node| node.cost.expected(goal.loops, 1.0);
        let root = plans.into_iter().min_by(|a, b| price(a).total_cmp(&price(b))).expect("there is the tree itself");
        Ok(self.memoized(root, &rel))
    }

    /// A correlated join with the conditions on outer columns tested last. Its tables are then joined once, and the result
    /// is hashed for all runs.
    fn joined_once(&self, rel: &Rel) -> Result<Option<Rel>> {
        let is_join = joined_tables(rel).len() > 1;
        if !is_join || rel.has_effects || !self.settings.allows(Rule::Decorrelate) || !self.has_effort_left() {
            return Ok(None);
        }
        let Some((join, lifted)) = lift_correlated(rel, &rel.outer)? else { return Ok(None) };
        join.under(RelOp::Barrier)?.under(RelOp::Filter(lifted)).map(Some)
    }

    fn add_subplan(&mut self, rel: &Rel, mut root: Node, kind: SubplanKind, volatile: bool) -> Result<ExprKind> {
        let (needed, correlated) = (kind.reads()?, !rel.outer.is_empty());
        let reads = (&rel.outer | &(&needed - &rel.defined)).to_vec();
        self.carry(&mut root, needed)?;
        // One that is evaluated only once cannot give two answers.
        let volatile =
            volatile && (correlated || matches!(kind, SubplanKind::Quantified(..) | SubplanKind::Hashed { .. }));
        let late_hashing = match (&kind, &root.op) {
            (SubplanKind::Quantified(Quantifier::Any, test), Op::Memoize { keys: outer, .. }) if !volatile => {
                equalities(test, &rel.defined)?.map(|(values, keys)| LateHashing { values, keys, outer: outer.clone() })
            }
            _ => None,
        };
        self.parts.subplans.push(Subplan { kind, root, correlated, late_hashing });
        Ok(ExprKind::Subplan { index: self.parts.subplans.len() - 1, reads, volatile })
    }
}

/// If the test only equates outer values with keys of the subquery, whose columns are `inner`: the values and the keys.
fn equalities(test: &Expr, inner: &ColumnSet) -> Result<Option<(Vec<Expr>, Vec<Expr>)>> {
    let (mut values, mut keys) = (Vec::new(), Vec::new());
    for part in test.conjuncts() {
        let Some((Comparison::Eq, value, key)) = part.comparison() else { return Ok(None) };
        if reads(value)?.overlaps(inner) || !reads(key)?.is_subset(inner) {
            return Ok(None);
        }
        values.push(value.clone());
        keys.push(key.clone());
    }
    // The executor has a bit for each column, to tell which are NULL.
    Ok((keys.len() < u64::BITS as usize).then_some((values, keys)))
}

/// A custom plan is one of many that are kept.
fn refuse_large_constants(expr: &Expr) -> Result<()> {
    const MAX_BYTES: usize = 1 << 20;
    expr.walk(&mut |node| {
        if node.as_const().is_some_and(|value| value.memory_bytes() > MAX_BYTES) {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a constant is too large for a custom plan");
        }
        Ok(())
    })
}

impl Planner<'_> {
    /// Takes out of the query of an EXISTS what cannot change whether it has a row, so that it is never computed.
    pub(super) fn keep_only_existence(&mut self, query: &mut Query) -> Result<()> {
        let Body::Select(select) = &mut query.body else { return Ok(()) };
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
            query.limit.iter_mut().try_for_each(|limit| crate::fold(limit, self.host))?;
            query.limit.take_if(|limit| matches!(limit.as_const(), Some(Value::Int(1..))));
        }
        Ok(())
    }
}
