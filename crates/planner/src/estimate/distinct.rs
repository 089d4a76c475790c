//! Estimates how many distinct values keys have.

use std::collections::BTreeMap;

use base::Result;
use ir::{Expr, ExprKind};
use types::Type;

use crate::analyze::reads;
use crate::{Planner, cost};

impl Planner<'_> {
    /// How many different values an expression has, before any restriction.
    pub(crate) fn distinct_values(&mut self, expr: &Expr) -> Result<Option<f64>> {
        if expr.ty == Type::BOOL {
            return Ok(Some(2.0));
        } else if reads(expr)?.is_empty() {
            return Ok(Some(1.0));
        }
        // Adding a constant keeps values apart.
        if let ExprKind::Call { function, args } = &expr.kind
            && let (Some("+" | "-"), [column, shift]) = (function.operator, &args[..])
            && column.as_column().is_some()
            && reads(shift)?.is_empty()
        {
            return self.distinct_values(column);
        }
        Ok(self.statistics(expr)?.map(|statistics| statistics.distinct))
    }

    /// The same for several keys together, if it is known for each.
    pub(crate) fn combinations(&mut self, keys: &[Expr]) -> Result<Option<f64>> {
        let (product, unknown) = self.known_combinations(keys)?;
        Ok((unknown == 0).then_some(product))
    }

    /// How many groups the keys make of so many rows.
    pub(crate) fn groups(&mut self, keys: &[Expr], rows: f64) -> Result<f64> {
        // A sample is not worth taking for a few rows.
        if rows <= cost::GROUPS && !keys.is_empty() {
            return Ok(rows.max(1.0));
        }
        let (product, unknown) = self.known_combinations(keys)?;
        Ok((product * cost::GROUPS.powi(unknown)).clamp(1.0, rows.max(1.0)))
    }

    /// Also counts the keys of which nothing is known. Those of one table have no more combinations than it has rows.
    fn known_combinations(&mut self, keys: &[Expr]) -> Result<(f64, i32)> {
        let (mut by_table, mut unknown) = (BTreeMap::new(), 0);
        for key in keys {
            let Some(values) = self.distinct_values(key)? else {
                unknown += 1;
                continue;
            };
            let column = reads(&self.traced(key)?.0)?.iter().next();
            let table = column.and_then(|column| self.origin(column)).cloned();
            let most = table.as_ref().map_or(Ok(cost::MAX_ROWS), |table| self.mention_rows(table))?;
            let product = by_table.entry(table.map(|table| table.row_id)).or_insert(1.0);
            *product = most.min(*product * values);
        }
        Ok((by_table.values().product::<f64>().min(cost::MAX_ROWS), unknown))
    }
}
