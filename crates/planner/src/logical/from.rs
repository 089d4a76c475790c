//! Builds the logical tree of FROM and WHERE.

use base::{Result, bail};
use ir::{
    ColumnId, ComputedColumn, Expr, ExprKind, FromItem, Join, Quantifier, Query, Subquery, SubqueryKind, TableRef,
};
use storage::LockMode;

use super::properties::is_never_null;
use super::query::{has_effects, is_plain};
use super::recheck::Rechecks;
use super::with::Common;
use super::{Rel, RelOp};
use crate::analyze::{conjuncts, is_volatile};
use crate::plan::{JoinKind, Op, Recheck};
use crate::rewrite::condition::normalize;
use crate::rewrite::negation::simplify_filter;
use crate::{Planner, Rule};

/// Bounds the depth of a plan, and the time that ordering its joins takes.
const MAX_SOURCES: usize = 1000;

/// A condition that asks whether a subquery has a row, or has none.
struct SubqueryTest<'a> {
    query: &'a Query,
    /// What the row must meet, for IN and ANY.
    comparison: Option<&'a Expr>,
    is_negated: bool,
}

impl SubqueryTest<'_> {
    fn of(condition: &Expr) -> Option<SubqueryTest<'_>> {
        let (test, is_negated) = match &condition.kind {
            ExprKind::Not(test) => (&**test, true),
            _ => (condition, false),
        };
        let ExprKind::Subquery(subquery) = &test.kind else { return None };
        let Subquery { kind, query } = &**subquery;
        let comparison = match kind {
            SubqueryKind::Exists => None,
            SubqueryKind::Quantified { quantifier: Quantifier::Any, test } => Some(test),
            _ => return None,
        };
        Some(SubqueryTest { query, comparison, is_negated })
    }
}

impl Planner<'_> {
    /// The product of `first`, if there is one, and the items.
    pub(super) fn build_from(
        &mut self,
        first: Option<Rel>,
        from: Vec<FromItem>,
        rechecks: &mut Rechecks,
    ) -> Result<Rel> {
        let mut product = first;
        for item in from {
            let next = self.build_item(item, rechecks, false)?;
            product = Some(match product {
                Some(earlier) => self.join(JoinKind::Inner, earlier, next, Vec::new())?,
                None => next,
            });
        }
        product.map_or_else(|| Rel::leaf(Op::Single), Ok)
    }

    /// Applies a condition that has not been prepared. Its EXISTS and IN become joins where they can.
    pub(super) fn restrict(&mut self, input: Rel, mut filter: Option<Expr>, rechecks: &mut Rechecks) -> Result<Rel> {
        filter.iter_mut().try_for_each(simplify_filter)?;
        let mut plain = filter.map(conjuncts).unwrap_or_default();
        let tests: Vec<_> = plain.extract_if(.., |condition| SubqueryTest::of(condition).is_some()).collect();
        let conditions = self.conditions(Expr::conjunction(plain))?;
        rechecks.require(&conditions);
        let is_never_true = conditions.iter().any(|condition| condition.as_const().is_some());
        let mut rel = self.filter(input, conditions)?;
        for condition in tests.into_iter().filter(|_| !is_never_true) {
            let sources = self.parts.sources;
            let Some(tested) = self.semi_join(&rel, &condition)? else {
                let as_subplan = self.conditions(Some(condition))?;
                rechecks.require(&as_subplan);
                rel = self.filter(rel, as_subplan)?;
                continue;
            };
            if rechecks.is_needed {
                // A recheck runs the subquery by itself, in the registers that the join is using.
                self.parts.sources = sources;
                rechecks.add(|| Recheck::Preserve((&tested.defined - &rel.defined).to_vec()));
                rechecks.require(&self.conditions(Some(condition))?);
            }
            rel = tested;
        }
        Ok(rel)
    }

    /// `left` with only the rows that pass a [`SubqueryTest`], unless no join could tell.
    fn semi_join(&mut self, left: &Rel, condition: &Expr) -> Result<Option<Rel>> {
        let Some(SubqueryTest { query, comparison, is_negated }) = SubqueryTest::of(condition) else { return Ok(None) };
        if !self.settings.allows(Rule::SemiJoins)
            || !self.reads_any(condition, left)?
            || is_volatile(condition)?
            || has_effects(query)?
        {
            return Ok(None);
        }
        // NOT IN is an anti-join only if no comparison can be NULL. Half of that is known before the subquery is built.
        let is_sure = |rel: &Rel, side: &Expr| side.as_column().is_some_and(|column| is_never_null(rel, column));
        let may_be_null = |planner: &Planner<'_>, part: &Expr| {
            let operand = part.comparison().and_then(|(_, operand, _)| operand.as_column());
            !operand.is_some_and(|column| is_never_null(left, planner.register_of(column)))
        };
        if is_negated && comparison.is_some_and(|it| it.conjuncts().any(|part| may_be_null(self, part))) {
            return Ok(None);
        }
        let mut query = query.clone();
        if comparison.is_none() {
            self.keep_only_existence(&mut query)?;
        }
        let (right, _) = self.build_query(query, None)?;
        let on = comparison.map(|test| self.prepare(test.clone())).transpose()?.map_or(Vec::new(), conjuncts);
        let is_two_valued = |it: &Expr| it.comparison().is_some_and(|(_, a, b)| is_sure(left, a) && is_sure(&right, b));
        if is_negated && !on.iter().all(is_two_valued) {
            let test = Expr::conjunction(on).unwrap_or(Expr::bool(true));
            let is_in = Expr::new(self.quantified(right, Quantifier::Any, test, false)?, condition.ty);
            return self.filter(left.clone(), vec![is_in.negated()]).map(Some);
        }
        self.join(if is_negated { JoinKind::Anti } else { JoinKind::Semi }, left.clone(), right, normalize(on)?)
            .map(Some)
    }

    /// Whether a condition that has not been prepared reads a column of the tree.
    fn reads_any(&self, condition: &Expr, rel: &Rel) -> Result<bool> {
        let mut found = false;
        condition.walk(&mut |node| {
            if let ExprKind::Column(id) = node.kind {
                found |= rel.defined.contains(&self.register_of(id));
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// `nullable` if an outer join of the same query can null the item's columns.
    pub(super) fn build_item(&mut self, item: FromItem, rechecks: &mut Rechecks, nullable: bool) -> Result<Rel> {
        base::stack::check()?;
        if !matches!(item, FromItem::Join(_) | FromItem::Subquery { .. }) {
            self.parts.sources += 1;
            if self.parts.sources > MAX_SOURCES {
                bail!(PROGRAM_LIMIT_EXCEEDED, "a statement can have at most {MAX_SOURCES} items in its FROM clauses");
            }
        }
        match item {
            FromItem::Table(table) => {
                self.use_virtual_columns(&table, nullable)?;
                self.parts.writes |= table.lock.is_some();
                self.use_table(&table, if table.lock.is_some() { LockMode::RowShare } else { LockMode::Read })?;
                self.build_table(table, rechecks)
            }
            FromItem::Subquery { query, .. } => {
                // Rows are locked as late as they can be, so that those which the outer query drops are not.
                let outer = (rechecks.is_needed && is_plain(&query)).then_some(rechecks);
                self.build_query(*query, outer).map(|(rel, _)| rel)
            }
            FromItem::Cte { number, columns, alias, .. } => match self.parts.common_tables[&number].clone() {
                Common::Shared(index) => self.common_scan(index, columns, alias),
                Common::Inline(query) => {
                    let (rel, output) = self.build_query(*query, None)?;
                    for (column, inner) in columns.into_iter().zip(output) {
                        self.parts.replacements.insert(column, self.columns.read(inner));
                    }
                    Ok(rel)
                }
            },
            FromItem::Functions(mut functions) => {
                functions.calls.iter_mut().try_for_each(|function| self.prepare_in_place(&mut function.call))?;
                Rel::leaf(Op::Functions(functions))
            }
            FromItem::Join(join) => self.build_join(*join, rechecks, nullable),
        }
    }

    /// The rows of a table that its policies, and then the security barriers above it, let through.
    pub(super) fn build_table(&mut self, mut table: TableRef, rechecks: &mut Rechecks) -> Result<Rel> {
        let policies = Expr::conjunction(std::mem::take(&mut table.policies));
        let screens = policies.into_iter().chain(std::mem::take(&mut table.barrier));
        rechecks.add_table(&table);
        let mut rel = Rel::new(RelOp::Get(self.get(table)), Vec::new())?;
        for screen in screens {
            rel = self.restrict(rel, Some(screen), rechecks)?;
            rel = self.barrier(rel)?;
        }
        Ok(rel)
    }

    fn build_join(&mut self, join: Join, rechecks: &mut Rechecks, nullable: bool) -> Result<Rel> {
        let Join { kind, left, right, condition, presence } = join;
        let (kept, padded, presence) = match kind {
            ir::JoinKind::Inner => {
                let left = self.build_item(left, rechecks, nullable)?;
                let right = self.build_item(right, rechecks, nullable)?;
                let product = self.join(JoinKind::Inner, left, right, Vec::new())?;
                return self.restrict(product, condition, rechecks);
            }
            ir::JoinKind::Full => {
                let (left, right) = (self.nullable_item(left, presence[0])?, self.nullable_item(right, presence[1])?);
                let on = self.conditions(condition)?;
                return self.join(JoinKind::Full, left, right, on);
            }
            ir::JoinKind::Left => (left, right, presence[1]),
            ir::JoinKind::Right => (right, left, presence[0]),
        };
        let kept = self.build_item(kept, rechecks, nullable)?;
        let padded = self.nullable_item(padded, presence)?;
        let on = self.conditions(condition)?;
        if let Some(on) = Expr::conjunction(on.iter().filter(|_| rechecks.is_needed).cloned().collect()) {
            rechecks.add(|| Recheck::NullUnless(on, padded.defined.to_vec()));
        }
        self.join(JoinKind::Left, kept, padded, on)
    }

    fn nullable_item(&mut self, item: FromItem, presence: Option<ColumnId>) -> Result<Rel> {
        let rel = self.build_item(item, &mut Rechecks::default(), true)?;
        self.marked(rel, presence.filter(|&column| self.columns.is_used(column)))
    }

    /// Adds a column that is true in each row, and so tells it from the NULLs that an outer join pads with.
    pub(super) fn marked(&mut self, rel: Rel, presence: Option<ColumnId>) -> Result<Rel> {
        self.project(rel, presence.map(|id| ComputedColumn { id, expr: Expr::bool(true) }).into_iter().collect())
    }
}
