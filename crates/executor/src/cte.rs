//! Common table expressions (CTEs): the queries of a WITH clause.
//!
//! A CTE runs only as far as its scans have read, and its rows are spooled so that all scans share one run. PostgreSQL does
//! the same in `nodeCtescan.c`.
//!
//! WITH RECURSIVE is semi-naive evaluation, as in `nodeRecursiveunion.c`: each round runs the recursive term on just the rows
//! of the round before, which the *work table* holds. For `SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3`, the rounds
//! give {1}, {2}, {3} and nothing, which ends the query.

use base::{Error, Result};
use expr::Register;

use crate::keys::KeyEncoder;
use crate::memory::key_set::KeySet;
use crate::memory::spool::RegisterSpool;
use crate::operator::{Context, Input, Operator};

pub struct Cte {
    /// The CTE's query. A recursion's work table has none.
    pub root: Option<Input>,
    pub saved: RegisterSpool,
    pub is_correlated: bool,
    pub changes_rows: bool,
    pub stage: CteState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CteState {
    Unopened,
    Running,
    Done,
}

impl Cte {
    /// Runs the query until `rows` rows are spooled, or it ends.
    fn fill(&mut self, rows: usize, cx: &mut Context<'_>) -> Result<()> {
        let Some(root) = &mut self.root else { return Ok(()) };
        base::stack::check()?;
        if self.stage == CteState::Unopened {
            root.open(cx)?;
            self.stage = CteState::Running;
        }
        while self.stage == CteState::Running && self.saved.rows.len() < rows {
            if root.next(cx)? { self.saved.save(cx)? } else { self.stage = CteState::Done }
        }
        Ok(())
    }

    fn forget(&mut self) {
        self.stage = CteState::Unopened;
        self.saved.rows.clear();
    }

    pub fn close(&mut self) {
        self.forget();
        if let Some(root) = &mut self.root {
            root.close();
        }
    }
}

impl Context<'_> {
    fn with_cte<T>(&mut self, index: usize, work: impl FnOnce(&mut Cte, &mut Self) -> Result<T>) -> Result<T> {
        let mut cte = self.ctes[index].take().ok_or_else(|| Error::internal("a WITH query is already running"))?;
        let result = work(&mut cte, self);
        self.ctes[index] = Some(cte);
        result
    }
}

pub struct CteScan {
    pub index: usize,
    pub columns: Vec<Register>,
    pub position: usize,
}

impl Operator for CteScan {
    fn open(&mut self, _: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        self.position += 1;
        cx.with_cte(self.index, |cte, cx| {
            cte.fill(self.position, cx)?;
            let rows = &mut cte.saved.rows;
            if self.position > rows.len() {
                Ok(false)
            } else {
                rows.restore(self.position - 1, &self.columns, cx.registers).map(|()| true)
            }
        })
    }

    fn close(&mut self) {}
}

pub struct With {
    pub input: Input,
    pub ctes: Vec<usize>,
}

impl Operator for With {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        for &index in &self.ctes {
            if let Some(cte) = &mut cx.ctes[index]
                && cte.is_correlated
            {
                cte.forget();
            }
        }
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if self.input.next(cx)? {
            return Ok(true);
        }
        // Data-modifying CTEs run to their end even if nobody reads them. PostgreSQL finishes them from the last to the
        // first, and the order shows when two of them change the same row.
        for &index in self.ctes.iter().rev() {
            cx.with_cte(index, |cte, cx| if cte.changes_rows { cte.fill(usize::MAX, cx) } else { Ok(()) })?;
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Recursion {
    pub non_recursive: Input,
    pub recursive: Input,
    pub is_first_round: bool,
    /// The index of the work table among the CTEs. It holds the rows of the previous round.
    pub work: usize,
    pub this_round: RegisterSpool,
    /// Counts the rounds of the whole execution, so that what is remembered of one is not taken for another's.
    pub round: (Register, i64),
    /// The rows that have been given so far, for a UNION without ALL.
    pub distinct: Option<(KeyEncoder, KeySet)>,
}

impl Operator for Recursion {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_first_round = true;
        self.this_round.rows.clear();
        if let Some((_, seen)) = &mut self.distinct {
            seen.clear(cx.memory);
        }
        self.non_recursive.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            let term = if self.is_first_round { &mut self.non_recursive } else { &mut self.recursive };
            while term.next(cx)? {
                let is_new = match &mut self.distinct {
                    Some((key, seen)) => seen.insert(key.encode(cx.registers), cx)?,
                    None => true,
                };
                if is_new {
                    return self.this_round.save(cx).map(|()| true);
                }
            }
            if self.this_round.rows.is_empty() {
                return Ok(false);
            }
            if let Some(work) = &mut cx.ctes[self.work] {
                std::mem::swap(&mut work.saved, &mut self.this_round);
            }
            self.this_round.rows.clear();
            self.is_first_round = false;
            self.round.1 += 1;
            cx.registers[self.round.0].set_int(self.round.1);
            self.recursive.open(cx)?;
        }
    }

    fn close(&mut self) {
        self.this_round.rows.clear();
        if let Some((_, seen)) = &mut self.distinct {
            seen.close();
        }
        self.non_recursive.close();
        self.recursive.close();
    }
}
