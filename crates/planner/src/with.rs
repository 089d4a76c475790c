//! Plans the entries of WITH, and the scans that read them.

use base::{Error, Result};
use ir::{Body, ColumnId, Command, Cte, Query};
use types::Type;

use crate::derived::has_effects;
use crate::plan::{CommonPlan, Node, Op};
use crate::{Planner, cost};

/// How many rounds a recursion is expected to take.
const ROUNDS: f64 = 10.0;

#[derive(Clone)]
pub enum Common {
    /// Planned in the one place that reads it.
    Inline(Box<Query>),
    Shared {
        index: usize,
        rows: f64,
    },
}

/// Puts a query's plan within the extent of its common plans.
pub fn around(node: Node, commons: Vec<usize>) -> Node {
    if commons.is_empty() { node } else { node.under(Op::With(commons), 0.0) }
}

impl Planner<'_> {
    /// Gives the common plans that it has added.
    pub(crate) fn plan_with(&mut self, tables: Vec<Cte>) -> Result<Vec<usize>> {
        let mut added = Vec::new();
        for Cte { number, name, command, recursive, materialized, references, .. } in tables {
            let changes_rows = matches!(command, Command::Write(_));
            let (mut root, output) = match command {
                Command::Select(_) if references == 0 => continue,
                Command::Select(query) if recursive => self.plan_recursion(number, &name, *query)?,
                Command::Select(query) if references == 1 && materialized != Some(true) && !has_effects(&query)? => {
                    self.parts.common_tables.insert(number, Common::Inline(query));
                    continue;
                }
                command => self.plan_command(command)?,
            };
            let defined = root.defined();
            let mut reads = if changes_rows { Default::default() } else { root.outer_reads()? };
            reads.extend(output.iter().filter(|column| !defined.contains(column)));
            self.prune(&mut root, output.iter().copied().collect())?;
            let (rows, reads) = (root.rows, reads.into_iter().collect());
            added.push(self.add_common(
                number,
                rows,
                CommonPlan { name, root: Some(root), output, reads, changes_rows },
            ));
        }
        Ok(added)
    }

    fn add_common(&mut self, number: usize, rows: f64, plan: CommonPlan) -> usize {
        let index = self.parts.commons.len();
        self.parts.commons.push(plan);
        self.parts.common_tables.insert(number, Common::Shared { index, rows });
        index
    }

    fn plan_recursion(&mut self, number: usize, name: &str, query: Query) -> Result<(Node, Vec<ColumnId>)> {
        let Body::SetOperation(mut union) = query.body else {
            return Err(Error::internal("a recursion is not a UNION"));
        };
        let (columns, distinct, round) = (union.columns, !union.all, self.columns.add("round", Type::INT8));
        let last = union.branches.pop().expect("a UNION has branches");
        let (output, reads) = (columns.clone(), vec![round]);
        let work = self.add_common(
            number,
            ROUNDS,
            CommonPlan { name: name.to_owned(), root: None, output, reads, changes_rows: false },
        );
        // An entry of the recursion's own WITH may read the last round, so it starts afresh with each.
        let commons = self.plan_with(query.with)?;
        let mut first =
            union.branches.into_iter().map(|branch| self.plan_branch(branch, &columns)).collect::<Result<Vec<_>>>()?;
        let first = if first.len() == 1 { first.remove(0) } else { Node::over(first, Op::Append) };
        self.parts.common_tables.insert(number, Common::Shared { index: work, rows: first.rows * ROUNDS });
        let step = around(self.plan_branch(last, &columns)?, commons.clone());
        let (rows, cost) = (first.rows + step.rows * ROUNDS, first.cost + step.cost * ROUNDS);
        let op = Op::Recursion { columns: columns.clone(), distinct, work, round };
        Ok((around(Node { rows, cost, ..Node::over(vec![first, step], op) }, commons), columns))
    }

    pub(crate) fn common_scan(&self, index: usize, rows: f64, columns: Vec<ColumnId>, alias: String) -> Node {
        let reads = self.parts.commons[index].reads.clone();
        Node::leaf(Op::CommonScan { index, columns, reads, alias }, rows, rows * cost::SCANNED_ROW)
    }
}
