//! Cardinality estimation: how many rows conditions let through, and how many groups keys make.
//!
//! All estimates come from one uniform `sample` of each table. A comparison with a value is judged by the sorted
//! `statistics` of its column. Anything else is simply computed on the sampled rows (a `trial`), which needs no knowledge of
//! the operator, and sees that the city decides the country. Only counts of distinct values gain from reading more, which
//! ANALYZE does with a `sketch`.

mod distinct;
pub mod sample;
pub mod selectivity;
pub mod sketch;
mod statistics;
pub mod summary;
pub mod trial;

use std::sync::Arc;

use base::Result;
use catalog::Table;
use ir::{ColumnId, Expr, TableRef};

use self::sample::Sample;
use self::statistics::Statistics;
pub use self::trial::Trials;
use crate::Planner;
use crate::analyze::{reads, same_key_form, size, substitute};

/// How far an expression is traced through views, and how large it may grow by that.
const MAX_DEFINITIONS: usize = 16;
const MAX_NODES: usize = 200;

/// The rows that stand for a mention of a table.
struct Source {
    mention: TableRef,
    /// The table itself, or the member of its family that is taken as typical.
    table: Arc<Table>,
    sample: Arc<Sample>,
}

impl Source {
    fn position(&self, column: ColumnId) -> Option<usize> {
        let position = self.mention.columns.iter().position(|&own| own == column)?;
        self.table.corresponding_column(&self.mention.table, position)
    }
}

impl Planner<'_> {
    /// The mention of a table that a column is of.
    fn origin(&self, column: ColumnId) -> Option<&TableRef> {
        self.parts.tables.iter().rev().find(|table| table.columns.binary_search(&column).is_ok())
    }

    fn source(&mut self, column: ColumnId) -> Result<Option<Source>> {
        let Some(mention) = self.origin(column).filter(|_| !self.parts.is_denied).cloned() else { return Ok(None) };
        let model = if mention.table_oid.is_some() { self.outline(&mention.table)?.model } else { None };
        let table = model.unwrap_or_else(|| Arc::clone(&mention.table));
        let Some(tree) = table.tree() else { return Ok(None) };
        let rows = self.table_rows(&table)?;
        Ok(Sample::of(&self.parts.trees[&tree], &table, rows)?.map(|sample| Source { mention, table, sample }))
    }

    /// The expression in terms of the tables' own columns, as far as it can be put so. It also says whether it reads any
    /// that a security barrier hides rows of.
    fn traced(&self, expr: &Expr) -> Result<(Expr, bool)> {
        let (mut traced, mut is_screened) = (expr.clone(), false);
        for _ in 0..MAX_DEFINITIONS {
            let read = reads(&traced)?;
            is_screened |= read.overlaps(&self.parts.screened);
            if !read.iter().any(|column| self.parts.definitions.contains_key(&column)) || size(&traced)? > MAX_NODES {
                break;
            }
            substitute(&mut traced, &|column| self.parts.definitions.get(&column).cloned())?;
        }
        Ok((traced, is_screened))
    }

    /// Of a column, or of an expression over one table.
    fn statistics(&mut self, expr: &Expr) -> Result<Option<Arc<Statistics>>> {
        let (traced, _) = self.traced(expr)?;
        let Some(column) = traced.as_column() else { return self.statistics_by_trial(expr) };
        let Some(source) = self.source(column)? else { return Ok(None) };
        match source.position(column) {
            Some(position) if same_key_form(source.table.columns[position].ty, expr.ty) => {
                source.sample.statistics(&source.table, position)
            }
            _ => Ok(None),
        }
    }

    /// The share of rows that lie next to their neighbour in the order of a column.
    pub(crate) fn clustering(&mut self, key: &Expr) -> Result<f64> {
        let known = if key.as_column().is_some() { self.statistics(key)? } else { None };
        Ok(known.map_or(0.0, |statistics| statistics.clustering))
    }
}
