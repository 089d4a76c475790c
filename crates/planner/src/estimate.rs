//! Estimates the share of rows that conditions let through.

use std::borrow::Cow;
use std::sync::Arc;

use base::Result;
use functions::{Body, Call, Comparison, Function, Volatility};
use ir::{ColumnId, Expr, ExprKind, Quantifier, TableRef};
use types::{Env, Type, Value};

use crate::analyze::{comparison_of, is_volatile, same_key_form};
use crate::statistics::Statistics;
use crate::variants::Guard;
use crate::{Planner, cost, implied};

/// How many sampled values an operator is tried on.
const TRIALS: usize = 100;
const MAX_DEPTH: u32 = 8;

/// What some conditions ask of one column.
pub(crate) struct Restriction {
    column: (ColumnId, Type),
    statistics: Arc<Statistics>,
    test: Test,
}

#[derive(PartialEq)]
enum Test {
    Equal(Expr),
    AnyOf(Expr),
    /// The lower and the upper bound, each with whether it is inclusive.
    Between([Option<(Expr, bool)>; 2]),
    /// Any other operator, such as LIKE, with its right side.
    Operator(&'static Function, Expr),
}

/// The value of an expression, if that can be told before the plan runs.
pub(crate) fn value_of<'a>(
    expr: &'a Expr,
    arguments: Option<&'a [Value]>,
    env: &mut dyn Env,
) -> Result<Option<Cow<'a, Value>>> {
    match (&expr.strip_relabel().kind, arguments) {
        (ExprKind::Const(value), _) => return Ok(Some(Cow::Borrowed(value))),
        (&ExprKind::Param(number), _) => return Ok(arguments.and_then(|values| values.get(number)).map(Cow::Borrowed)),
        (ExprKind::Column(_), _) => return Ok(None),
        _ => {}
    }
    let (mut closed, mut is_known) = (expr.clone(), !is_volatile(expr)?);
    closed.walk_mut(&mut |node| {
        match (&node.kind, arguments) {
            (&ExprKind::Param(number), Some(values)) => node.kind = ExprKind::Const(values[number].clone()),
            (ExprKind::Param(_) | ExprKind::Column(_) | ExprKind::Subplan { .. }, _) => is_known = false,
            (ExprKind::Call { function, .. }, _) => is_known &= function.is_builtin(),
            _ => {}
        }
        Ok(())
    })?;
    if is_known { tolerant(expr::evaluate(&closed, env)).map(|value| value.map(Cow::Owned)) } else { Ok(None) }
}

/// A bad value, or a setting or an object that is not there yet, is for the execution to report, if it gets that far.
fn tolerant(result: Result<Value>) -> Result<Option<Value>> {
    const CLASSES: [&str; 6] = ["0A", "22", "23", "3F", "42", "55000"];
    match result {
        Err(error) if CLASSES.iter().any(|class| error.code.as_str().starts_with(class)) => Ok(None),
        result => result.map(Some),
    }
}

impl Restriction {
    pub fn share(&self, arguments: Option<&[Value]>, env: &mut dyn Env) -> Result<f64> {
        let statistics = &*self.statistics;
        let present = 1.0 - statistics.null_share;
        let typical = present / statistics.distinct;
        Ok(match &self.test {
            Test::Equal(value) => {
                value_of(value, arguments, env)?.map_or(typical, |value| statistics.share_equal(&value))
            }
            Test::AnyOf(array) => match value_of(array, arguments, env)?.as_deref() {
                Some(Value::Array(array)) => array.items.iter().map(|item| statistics.share_equal(item)).sum(),
                _ => typical * cost::array_length(array),
            },
            Test::Between(bounds) => {
                let mut edges = [0.0, present];
                for ((bound, edge), is_upper) in bounds.iter().zip(&mut edges).zip([false, true]) {
                    let Some((value, inclusive)) = bound else { continue };
                    let Some(value) = value_of(value, arguments, env)? else {
                        return Ok(if bounds.iter().all(Option::is_some) { cost::BETWEEN } else { cost::INEQUAL });
                    };
                    *edge = statistics.share_below(&value, *inclusive == is_upper);
                }
                (edges[1] - edges[0]).max(typical.min(cost::EQUAL))
            }
            Test::Operator(operator, operand) => {
                let value = value_of(operand, arguments, env)?.filter(|value| !value.is_null());
                let (Some(value), Body::Scalar(body)) = (value, operator.body) else { return Ok(cost::EQUAL) };
                let mut call =
                    Call { env, function: operator, arg_types: &[self.column.1, operand.ty], result_type: Type::BOOL };
                let (mut tried, mut passed) = (1.0, 0.5);
                for item in statistics.sorted.iter().step_by(statistics.sorted.len().div_ceil(TRIALS).max(1)) {
                    tried += 1.0;
                    passed +=
                        f64::from(tolerant(body(&mut call, &[item, &value]))?.is_some_and(|result| result.is_true()));
                }
                present * passed / tried
            }
        }
        .min(1.0))
    }

    fn reads_arguments(&self) -> Result<bool> {
        let operands = match &self.test {
            Test::Equal(operand) | Test::AnyOf(operand) => vec![operand],
            Test::Between(bounds) => bounds.iter().flatten().map(|(bound, _)| bound).collect(),
            // Trying it again for each execution would cost more than a better plan is likely to save.
            Test::Operator(..) => Vec::new(),
        };
        let mut found = false;
        for operand in operands {
            operand.walk(&mut |node| {
                found |= matches!(node.kind, ExprKind::Param(_));
                Ok(())
            })?;
        }
        Ok(found)
    }
}

impl Planner<'_> {
    /// The mention of a table that a column is of, and its position there.
    pub(crate) fn origin(&self, column: ColumnId) -> Option<(&TableRef, usize)> {
        let of_table = |table: &TableRef| table.columns.binary_search(&column).ok();
        self.parts.tables.iter().rev().find_map(|table| Some((table, of_table(table)?)))
    }

    fn statistics(&mut self, expr: &Expr) -> Result<Option<Arc<Statistics>>> {
        let origin = expr.as_column().and_then(|column| self.origin(column));
        let Some((mut table, mut position, is_family)) =
            origin.map(|(it, position)| (Arc::clone(&it.table), position, it.table_oid.is_some()))
        else {
            return Ok(None);
        };
        if is_family && let Some(model) = self.outline(&table)?.model {
            (position, table) = (model.corresponding_column(&table, position).unwrap_or(position), model);
        }
        let Some(tree) = table.tree().filter(|_| same_key_form(table.columns[position].ty, expr.ty)) else {
            return Ok(None);
        };
        let rows = self.table_rows(&table)?;
        Statistics::of(&self.parts.trees[&tree], &table, position, rows)
    }

    /// How many different values an expression has, before any restriction.
    pub(crate) fn distinct_values(&mut self, expr: &Expr) -> Result<Option<f64>> {
        if expr.as_const().is_some() || expr.ty == Type::BOOL {
            return Ok(Some(if expr.as_const().is_some() { 1.0 } else { 2.0 }));
        }
        Ok(self.statistics(expr)?.map(|statistics| statistics.distinct))
    }

    pub(crate) fn groups(&mut self, keys: &[Expr], rows: f64) -> Result<f64> {
        let mut groups = 1.0;
        // A sample is not worth taking for a few rows.
        for key in keys.iter().filter(|_| rows > cost::GROUPS) {
            groups *= self.distinct_values(key)?.unwrap_or(cost::GROUPS);
        }
        Ok(if rows > cost::GROUPS || keys.is_empty() { rows.min(groups) } else { rows })
    }

    /// `is_own` tells the columns whose rows are counted from those that hold still meanwhile.
    pub(crate) fn share<'e>(
        &mut self,
        conditions: impl IntoIterator<Item = &'e Expr>,
        is_own: &dyn Fn(ColumnId) -> bool,
    ) -> Result<f64> {
        self.share_of_all(conditions.into_iter().collect(), is_own, 0)
    }

    fn share_of_all(&mut self, conditions: Vec<&Expr>, is_own: &dyn Fn(ColumnId) -> bool, depth: u32) -> Result<f64> {
        let (mut share, mut restrictions) = (1.0, Vec::<Restriction>::new());
        for condition in conditions {
            let Some(new) = self.restriction(condition, is_own)? else {
                share *= self.share_of_other(condition, is_own, depth + 1)?;
                continue;
            };
            let is_range =
                |known: &&mut Restriction| known.column == new.column && matches!(known.test, Test::Between(_));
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
            let is_same = |guard: &Guard| {
                (guard.restriction.column, &guard.restriction.test) == (restriction.column, &restriction.test)
            };
            let is_large = restriction.statistics.table_rows >= cost::SMALL_TABLE_ROWS;
            if is_large && restriction.reads_arguments()? && !self.parts.guards.iter().any(is_same) {
                self.parts.guards.push(Guard { restriction, assumed });
            }
        }
        Ok(share)
    }

    fn share_of_other(&mut self, condition: &Expr, is_own: &dyn Fn(ColumnId) -> bool, depth: u32) -> Result<f64> {
        Ok(match &condition.kind {
            _ if depth > MAX_DEPTH => 0.5,
            ExprKind::And(parts) => self.share_of_all(parts.iter().collect(), is_own, depth)?,
            ExprKind::Or(parts) => {
                let mut none = 1.0;
                for part in parts {
                    none *= 1.0 - self.share_of_all(vec![part], is_own, depth)?;
                }
                1.0 - none
            }
            ExprKind::Not(part) => (1.0 - self.share_of_all(vec![part], is_own, depth)?).max(cost::EQUAL),
            ExprKind::IsNull(operand) => self.statistics(operand)?.map_or(cost::EQUAL, |known| known.null_share),
            ExprKind::Column(_) => {
                self.statistics(condition)?.map_or(0.5, |known| known.share_equal(&Value::Bool(true)))
            }
            _ => cost::guess(condition),
        })
    }

    fn restriction(&mut self, condition: &Expr, is_own: &dyn Fn(ColumnId) -> bool) -> Result<Option<Restriction>> {
        fn bare(expr: &Expr) -> &Expr {
            implied::widened(expr).unwrap_or(expr)
        }
        let is_own = |expr: &Expr| expr.as_column().is_some_and(is_own);
        let (column, test) = match (&condition.kind, condition.comparison()) {
            (_, Some((comparison, left, right))) if is_own(bare(left)) != is_own(bare(right)) => {
                let (comparison, subject, value) = if is_own(bare(left)) {
                    (comparison, left, right.clone())
                } else {
                    (comparison.commuted(), right, left.clone())
                };
                let (column, value) = implied::widened(subject)
                    .map_or((subject, value.clone()), |column| (column, implied::cast(value, column.ty)));
                let inclusive = matches!(comparison, Comparison::Le | Comparison::Ge);
                match comparison {
                    Comparison::Eq => (column, Test::Equal(value)),
                    Comparison::Ne => return Ok(None),
                    Comparison::Lt | Comparison::Le => (column, Test::Between([None, Some((value, inclusive))])),
                    Comparison::Gt | Comparison::Ge => (column, Test::Between([Some((value, inclusive)), None])),
                }
            }
            (ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }, _)
                if is_own(left) && comparison_of(operator) == Some(Comparison::Eq) =>
            {
                (&**left, Test::AnyOf((**array).clone()))
            }
            (ExprKind::Call { function, args }, None)
                if function.operator.is_some()
                    && function.volatility != Volatility::Volatile
                    && args.len() == 2
                    && is_own(&args[0]) =>
            {
                (&args[0], Test::Operator(function, args[1].clone()))
            }
            _ => return Ok(None),
        };
        let known = self.statistics(column)?.zip(column.as_column());
        Ok(known.map(|(statistics, id)| Restriction { column: (id, column.ty), statistics, test }))
    }
}
