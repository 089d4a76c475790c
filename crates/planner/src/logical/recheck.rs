//! Gathers what READ COMMITTED must judge again when a row that is to be locked or changed turns out to have a newer
//! version. The steps follow the statement as it is written, so no rewrite or join order can change them.

use base::Result;
use functions::Comparison;
use ir::{ComputedColumn, Expr, TableRef};

use super::{Rel, RelOp};
use crate::analyze::{called, columns_of, reads};
use crate::column_set::ColumnSet;
use crate::plan::{Op, Recheck, Scan};

#[derive(Default)]
pub struct Rechecks {
    /// Whether the query locks or changes any row. If not, nothing is gathered.
    pub is_needed: bool,
    /// The tables under FOR UPDATE or its kin. None is on the nullable side of a join.
    locked: Vec<TableRef>,
    row_ids: ColumnSet,
    steps: Vec<Recheck>,
}

impl Rechecks {
    pub fn new(is_needed: bool) -> Rechecks {
        Rechecks { is_needed, ..Rechecks::default() }
    }

    pub fn add_table(&mut self, table: &TableRef) {
        self.row_ids.insert(table.row_id);
        if table.lock.is_some() && table.table.tree().is_some() {
            self.locked.push(table.clone());
        }
    }

    pub fn add(&mut self, step: impl FnOnce() -> Recheck) {
        if self.is_needed {
            self.steps.push(step());
        }
    }

    pub fn require(&mut self, conditions: &[Expr]) {
        for condition in conditions {
            self.add(|| Recheck::Require(condition.clone()));
        }
    }

    pub fn compute(&mut self, columns: &[ComputedColumn]) {
        for column in columns {
            self.add(|| Recheck::Compute(column.clone()));
        }
    }

    /// The steps that matter once the `changed` columns have new values.
    pub fn steps(&self, mut changed: ColumnSet) -> Result<Vec<Recheck>> {
        let mut steps = Vec::new();
        for step in &self.steps {
            match step {
                Recheck::Require(condition) if self.follows_row(condition) => continue,
                _ if step.expr().map_or(Ok(false), |expr| reads(expr).map(|it| it.is_disjoint(&changed)))? => continue,
                Recheck::NullUnless(_, nullable) => changed.extend(nullable),
                Recheck::Compute(column) => changed.insert(column.id),
                Recheck::Require(_) | Recheck::Preserve(_) => {}
            }
            steps.push(step.clone());
        }
        Ok(steps)
    }

    /// Locks the rows of the locked tables, if there are any.
    pub fn lock(&self, input: Rel) -> Result<Rel> {
        if self.locked.is_empty() {
            return Ok(input);
        }
        let recheck = self.steps(self.locked.iter().flat_map(columns_of).collect())?;
        input
            .under(RelOp::Fixed(Op::LockRows { tables: self.locked.iter().cloned().map(Scan::new).collect(), recheck }))
    }

    /// Whether a condition on a `ctid` goes on holding when the row is updated: WHERE CURRENT OF, or a bound of a range.
    fn follows_row(&self, condition: &Expr) -> bool {
        let Some((comparison, left, right)) = condition.comparison() else { return false };
        let is_row_id = |side: &Expr| side.as_column().is_some_and(|column| self.row_ids.contains(&column));
        match comparison {
            Comparison::Eq => called(right).is_some_and(|function| function.name == ir::CURRENT_OF),
            _ => comparison != Comparison::Ne && (is_row_id(left) || is_row_id(right)),
        }
    }
}
