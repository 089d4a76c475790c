//! Estimates the selectivity of conditions: the share of rows that they let through.

use std::collections::BTreeMap;
use std::sync::Arc;

use base::Result;
use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier, TableRef};
use types::Value;

use super::statistics::Statistics;
use super::trial::value_of;
use crate::analyze::{called, columns_of, comparison_of, reads};
use crate::column_set::ColumnSet;
use crate::variants::{Guard, parameters};
use crate::{Host, Planner, cost, implied};

const MAX_DEPTH: u32 = 8;
/// With fewer sampled rows that meet some conditions, their count says little.
const MIN_HITS: usize = 3;

/// What some conditions ask of one column or expression.
pub(crate) struct Restriction {
    subject: Expr,
    statistics: Arc<Statistics>,
    test: Test,
}

#[derive(PartialEq)]
enum Test {
    Equal(Expr),
    AnyOf(Expr),
    /// The lower and the upper bound, each with whether it is inclusive.
    Between([Option<(Expr, bool)>; 2]),
}

impl Restriction {
    pub fn share(&self, arguments: Option<&[Value]>, host: &mut dyn Host) -> Result<f64> {
        let statistics = &*self.statistics;
        let present = 1.0 - statistics.null_share;
        let typical = present / statistics.distinct;
        Ok(match &self.test {
            Test::Equal(value) => {
                value_of(value, arguments, host)?.map_or(typical, |value| statistics.share_equal(&value))
            }
            Test::AnyOf(array) => match value_of(array, arguments, host)?.as_deref() {
                Some(Value::Array(array)) => array.items.iter().map(|item| statistics.share_equal(item)).sum(),
                _ => typical * cost::array_length(array),
            },
            Test::Between(bounds) => {
                let mut edges = [0.0, present];
                for ((bound, edge), is_upper) in bounds.iter().zip(&mut edges).zip([false, true]) {
                    let Some((value, inclusive)) = bound else { continue };
                    let Some(value) = value_of(value, arguments, host)? else {
                        return Ok(if bounds.iter().all(Option::is_some) { cost::BETWEEN } else { cost::INEQUAL });
                    };
                    *edge = statistics.share_below(&value, *inclusive == is_upper);
                }
                (edges[1] - edges[0]).max(typical.min(cost::EQUAL))
            }
        }
        .min(1.0))
    }

    fn operands(&self) -> Vec<&Expr> {
        match &self.test {
            Test::Equal(operand) | Test::AnyOf(operand) => vec![operand],
            Test::Between(bounds) => bounds.iter().flatten().map(|(bound, _)| bound).collect(),
        }
    }
}

impl Planner<'_> {
    /// `own` are the columns whose rows are counted. Any other holds still meanwhile.
    pub(crate) fn selectivity(&mut self, conditions: &[Expr], own: &ColumnSet) -> Result<f64> {
        self.selectivity_together(&Vec::from_iter(conditions), own)
    }

    pub(crate) fn table_selectivity(&mut self, table: &TableRef, conditions: &[&Expr]) -> Result<f64> {
        self.selectivity_together(conditions, &columns_of(table).collect())
    }

    /// Conditions on several columns of a table are tried together, since columns are seldom independent.
    fn selectivity_together(&mut self, conditions: &[&Expr], own: &ColumnSet) -> Result<f64> {
        let mut all_read = ColumnSet::new();
        conditions.iter().try_for_each(|condition| crate::analyze::add_reads(condition, &mut all_read))?;
        if conditions.len() < 2 || (&all_read & own).iter().count() < 2 {
            return self.share_of_all(conditions, own, 0);
        }
        let mut by_table = BTreeMap::<_, Vec<&Expr>>::new();
        for &condition in conditions {
            let trial = if reads(condition)?.is_subset(own) { self.trial(condition)? } else { None };
            by_table.entry(trial.map(|trial| trial.table)).or_default().push(condition);
        }
        let mut share = 1.0;
        for (table, conditions) in by_table {
            let if_independent = self.share_of_all(&conditions, own, 0)?;
            share *= match if table.is_some() && conditions.len() > 1 { self.joint_share(&conditions)? } else { None } {
                Some((joint, hits)) if hits >= MIN_HITS => joint,
                Some((joint, _)) => if_independent.min(2.0 * joint),
                None => if_independent,
            };
        }
        Ok(share)
    }

    /// Takes the conditions to be independent, but for the two bounds of a range.
    fn share_of_all(&mut self, conditions: &[&Expr], own: &ColumnSet, depth: u32) -> Result<f64> {
        let (mut share, mut restrictions) = (1.0, Vec::<Restriction>::new());
        for condition in conditions {
            let Some(new) = self.restriction(condition, own)? else {
                share *= self.share_of_other(condition, own, depth + 1)?;
                continue;
            };
            let is_range =
                |known: &&mut Restriction| known.subject == new.subject && matches!(known.test, Test::Between(_));
            match (restrictions.iter_mut().find(is_range).map(|known| &mut known.test), new.test) {
                (Some(Test::Between([low, high])), Test::Between([lower, upper])) => {
                    (*low, *high) = (low.take().or(lower), high.take().or(upper));
                }
                (_, test) => restrictions.push(Restriction { test, ..new }),
            }
        }
        for restriction in restrictions {
            let assumed = restriction.share(self.occasion.arguments, self.host)?;
            share *= assumed;
            let mut read = Vec::new();
            restriction.operands().into_iter().try_for_each(|operand| parameters(operand, &mut read))?;
            let is_same =
                |it: &Guard| it.restriction.subject == restriction.subject && it.restriction.test == restriction.test;
            let sensitivities = &mut self.parts.sensitivities;
            let is_large = restriction.statistics.table_rows >= cost::SMALL_TABLE_ROWS;
            if is_large && !read.is_empty() && !sensitivities.guards.iter().any(is_same) {
                sensitivities.guarded.extend(read);
                sensitivities.guards.push(Guard { restriction, assumed });
            }
        }
        Ok(share)
    }

    fn share_of_other(&mut self, condition: &Expr, own: &ColumnSet, depth: u32) -> Result<f64> {
        let is_compound = matches!(condition.kind, ExprKind::And(_) | ExprKind::Or(_) | ExprKind::Not(_));
        let tried = if reads(condition)?.is_subset(own) { self.joint_share(&[condition])? } else { None };
        if let Some((share, hits)) = tried
            && (hits >= MIN_HITS || !is_compound)
        {
            self.consult(condition)?;
            return Ok(share);
        }
        let by_parts = match &condition.kind {
            _ if depth > MAX_DEPTH => 0.5,
            ExprKind::And(parts) => self.share_of_all(&Vec::from_iter(parts), own, depth)?,
            ExprKind::Or(parts) => {
                let mut none = 1.0;
                for part in parts {
                    none *= 1.0 - self.share_of_all(&[part], own, depth)?;
                }
                1.0 - none
            }
            ExprKind::Not(part) => (1.0 - self.share_of_all(&[part], own, depth)?).max(cost::EQUAL),
            ExprKind::IsDistinct { equals, args } => {
                let equality = Expr::new(ExprKind::Call { function: equals, args: args.to_vec() }, condition.ty);
                1.0 - self.share_of_all(&[&equality], own, depth)?
            }
            ExprKind::IsNull(operand) if let Some(known) = self.statistics(operand)? => known.null_share,
            _ => {
                self.consult(condition)?;
                // Such as LIKE or @>, which are mostly used to find a few rows.
                let is_search = condition.comparison().is_none()
                    && called(condition)
                        .is_some_and(|it| it.operator.is_some_and(|symbol| !symbol.starts_with(['!', '<'])));
                if is_search { cost::EQUAL } else { cost::guess(condition) }
            }
        };
        Ok(tried.map_or(by_parts, |(share, _)| by_parts.min(2.0 * share)))
    }

    fn restriction(&mut self, condition: &Expr, own: &ColumnSet) -> Result<Option<Restriction>> {
        let is_own = |expr: &Expr| reads(expr).map(|read| read.overlaps(own));
        let (subject, test) = match (&condition.kind, condition.comparison()) {
            (_, Some((comparison, left, right))) if is_own(left)? != is_own(right)? => {
                let (comparison, subject, value) = if is_own(left)? {
                    (comparison, left, right.clone())
                } else {
                    (comparison.commuted(), right, left.clone())
                };
                let (subject, value) = implied::widened(subject)
                    .map_or((subject, value.clone()), |narrow| (narrow, implied::cast(value, narrow.ty)));
                let inclusive = matches!(comparison, Comparison::Le | Comparison::Ge);
                match comparison {
                    Comparison::Eq => (subject, Test::Equal(value)),
                    Comparison::Ne => return Ok(None),
                    Comparison::Lt | Comparison::Le => (subject, Test::Between([None, Some((value, inclusive))])),
                    Comparison::Gt | Comparison::Ge => (subject, Test::Between([Some((value, inclusive)), None])),
                }
            }
            (ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }, _)
                if comparison_of(operator) == Some(Comparison::Eq) && is_own(left)? && !is_own(array)? =>
            {
                (&**left, Test::AnyOf((**array).clone()))
            }
            _ => return Ok(None),
        };
        Ok(self.statistics(subject)?.map(|statistics| Restriction { subject: subject.clone(), statistics, test }))
    }
}
