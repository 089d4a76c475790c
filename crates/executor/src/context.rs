//! What operators are, and what they run in.

use base::{Error, Result};
use expr::{Program, Register};
use storage::Snapshot;
use types::{Env, Value};

use crate::Host;
use crate::common::Common;
use crate::memory::Budget;
use crate::subplan::Subplan;
use crate::visited::VisitedRows;

pub trait Operator: Send {
    /// Starts from the beginning, with the outer columns as they now are.
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()>;

    /// Puts the next row in the registers. It is not called again once it has said that there is none.
    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool>;

    /// Ends an execution, however far it got: forgets its rows, and frees what is large.
    fn close(&mut self);
}

pub type Input = Box<dyn Operator>;

pub struct Context<'a> {
    pub registers: &'a mut [Value],
    pub host: &'a mut dyn Host,
    pub snapshot: &'a Snapshot,
    pub memory: &'a mut Budget,
    pub visited: &'a mut VisitedRows,
    /// Each is taken out while it runs.
    pub subplans: &'a mut [Option<Box<Subplan>>],
    pub commons: &'a mut [Option<Box<Common>>],
}

impl Context<'_> {
    /// No condition holds for every row.
    #[inline]
    pub fn holds(&mut self, condition: &Option<Program>) -> Result<bool> {
        condition.as_ref().map_or(Ok(true), |condition| condition.is_true(self))
    }

    /// How much a hash table may hold before its rows are sorted instead.
    pub fn hash_limit_bytes(&self) -> usize {
        self.host.work_mem_bytes().saturating_mul(2)
    }

    pub fn set_null(&mut self, registers: &[Register]) {
        registers.iter().for_each(|&register| self.registers[register] = Value::Null);
    }
}

impl expr::Context for Context<'_> {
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
