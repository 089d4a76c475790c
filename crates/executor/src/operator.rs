//! The iterator model (Graefe, "Volcano", 1994): the interface of every operator, and the context that it runs in.
//!
//! A plan is a tree of operators, and each asks its inputs for one row at a time. No row is passed: every column of the plan
//! has a *register*, and `next` leaves the row's values there. PostgreSQL's counterpart is `execProcnode.c`.
//!
//! `SELECT a + 1 FROM t LIMIT 2` has a limit, a projection and a scan. Each `next` goes down to the scan, which decodes `a`
//! into register 0, and the projection computes register 1 from it. After two rows the limit stops asking, so the rest of `t`
//! is never read.

use base::{Error, Result};
use catalog::Catalog;
use expr::{Program, Register};
use storage::Snapshot;
use types::{Env, Value};

use crate::Host;
use crate::cte::Cte;
use crate::memory::Budget;
use crate::subplan::Subplan;
use crate::write::visited::VisitedRows;

pub trait Operator: Send {
    /// Starts from the beginning, with the outer columns as they now are.
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()>;

    /// Puts the next row in the registers. It is not called again once it has said that there is none.
    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool>;

    /// Passes over at most so many rows, and says how many there were. It need not compute their values. If there were fewer,
    /// it has said that there are no more.
    fn skip(&mut self, most: u64, cx: &mut Context<'_>) -> Result<u64> {
        skip_one_by_one(self, most, cx)
    }

    /// Ends an execution, however far it got: forgets its rows, and frees what is large.
    fn close(&mut self);
}

pub fn skip_one_by_one(rows: &mut (impl Operator + ?Sized), most: u64, cx: &mut Context<'_>) -> Result<u64> {
    let mut skipped = 0;
    while skipped < most && rows.next(cx)? {
        skipped += 1;
    }
    Ok(skipped)
}

/// `next_after` may count off rows from its argument, and then gives one more or says that there is none.
#[inline]
pub fn skip_in_strides(most: u64, mut next_after: impl FnMut(&mut u64) -> Result<bool>) -> Result<u64> {
    let mut left = most;
    while left > 0 {
        left -= 1;
        if !next_after(&mut left)? {
            return Ok(most - left - 1);
        }
    }
    Ok(most)
}

pub type Input = Box<dyn Operator>;

pub struct Context<'a> {
    pub registers: &'a mut [Value],
    pub host: &'a mut dyn Host,
    pub snapshot: &'a Snapshot,
    /// The catalog that goes with the snapshot, if the plan reads a hierarchy. Its children are planned from that.
    pub catalog: Option<&'a Catalog>,
    pub memory: &'a mut Budget,
    pub visited: &'a mut VisitedRows,
    /// A subplan or a CTE is taken out of its slot while it runs.
    pub subplans: &'a mut [Option<Box<Subplan>>],
    pub ctes: &'a mut [Option<Box<Cte>>],
}

impl Context<'_> {
    /// Whether the current row meets the condition. A missing condition counts as true.
    #[inline]
    pub fn holds(&mut self, condition: &Option<Program>) -> Result<bool> {
        condition.as_ref().map_or(Ok(true), |condition| condition.is_true(self))
    }

    /// How much a hash table may hold before its rows are sorted instead.
    pub fn hash_limit_bytes(&self) -> usize {
        self.host.work_mem_bytes().saturating_mul(2)
    }

    pub fn set_null(&mut self, registers: &[Register]) {
        for &register in registers.iter() {
            self.registers[register] = Value::Null;
        }
    }
}

impl expr::EvalContext for Context<'_> {
    #[inline]
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (self.registers, self.host)
    }

    fn subplan(&mut self, index: usize) -> Result<Value> {
        base::stack::check()?;
        let mut subplan = self.subplans[index].take().ok_or_else(|| Error::internal("a subplan is already running"))?;
        let result = subplan.evaluate(self);
        self.subplans[index] = Some(subplan);
        result
    }
}
