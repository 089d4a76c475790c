//! Common table expressions: the entries of WITH, and the scans that read them.

use base::{Error, Result};
use ir::{Body, ColumnId, Command, Cte, Query};
use types::Type;

use super::query::has_effects;
use super::{Rel, RelOp};
use crate::physical::Goal;
use crate::plan::{CommonPlan, Op};
use crate::{Planner, cost};

#[derive(Clone)]
pub enum Common {
    /// Built in the one place that reads it.
    Inline(Box<Query>),
    /// Its index among the common plans.
    Shared(usize),
}

/// Puts a query's tree within the extent of its common plans.
pub fn around(rel: Rel, commons: Vec<usize>) -> Result<Rel> {
    if commons.is_empty() { Ok(rel) } else { rel.under(RelOp::Fixed(Op::With(commons))) }
}

impl Planner<'_> {
    /// Gives the common plans that it has added.
    pub(super) fn build_with(&mut self, tables: Vec<Cte>) -> Result<Vec<usize>> {
        let mut added = Vec::new();
        for Cte { number, name, command, recursive, materialized, references, .. } in tables {
            let changes_rows = matches!(command, Command::Write(_));
            let (rel, output) = match command {
                Command::Select(_) if references == 0 => continue,
                Command::Select(query) if recursive => self.build_recursion(number, &name, *query)?,
                Command::Select(query) if references == 1 && materialized != Some(true) && !has_effects(&query)? => {
                    self.parts.common_tables.insert(number, Common::Inline(query));
                    continue;
                }
                command => self.build_command(command)?,
            };
            let reads = if changes_rows { Vec::new() } else { rel.outer.to_vec() };
            let root = self.optimize(rel, output.iter().collect(), &Goal::ALL)?;
            let plan = CommonPlan { name, rows: root.rows, root: Some(root), output, reads, changes_rows };
            added.push(self.add_common(number, plan));
        }
        Ok(added)
    }

    fn add_common(&mut self, number: usize, plan: CommonPlan) -> usize {
        let index = self.parts.commons.len();
        self.parts.commons.push(plan);
        self.parts.common_tables.insert(number, Common::Shared(index));
        index
    }

    fn build_recursion(&mut self, number: usize, name: &str, query: Query) -> Result<(Rel, Vec<ColumnId>)> {
        let Body::SetOperation(mut union) = query.body else {
            return Err(Error::internal("a recursion is not a UNION"));
        };
        let (columns, distinct, round) = (union.columns, !union.all, self.columns.add("round", Type::INT8));
        let last = union.branches.pop().expect("a UNION has branches");
        let (name, output, reads) = (name.to_owned(), columns.clone(), vec![round]);
        let work = CommonPlan { name, root: None, rows: cost::ROUND_ROWS, output, reads, changes_rows: false };
        let work = self.add_common(number, work);
        // An entry of the recursion's own WITH may read the last round, so it starts afresh with each.
        let commons = self.build_with(query.with)?;
        let first = self.build_union_all(union.branches, &columns)?;
        let step = around(self.build_branch(last, &columns)?, commons.clone())?;
        let op = Op::Recursion { columns: columns.clone(), distinct, work, round };
        Ok((around(Rel::new(RelOp::Fixed(op), vec![first, step])?, commons)?, columns))
    }

    pub(super) fn common_scan(&mut self, index: usize, columns: Vec<ColumnId>, alias: String) -> Result<Rel> {
        let CommonPlan { output, reads, .. } = &self.parts.commons[index];
        for (&column, &source) in columns.iter().zip(output) {
            self.parts.definitions.insert(column, self.columns.read(source));
        }
        Rel::leaf(Op::CommonScan { index, columns, reads: reads.clone(), alias })
    }
}
