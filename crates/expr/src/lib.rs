//! Compiles expressions once, and evaluates them over registers.
//!
//! A [`Program`] is a flat list of steps whose operands are all registers: a statement's columns first, then its
//! parameters, then constants and intermediate results. Reading a column or a constant is no step at all, and
//! evaluation neither recurses nor allocates beyond what a result needs.

mod array;
mod compile;
mod program;

pub use array::{MAX_UNSORTED_ITEMS, MAX_WORKER_SORT_ITEMS};
use base::{Error, Result};
pub use compile::{Compiler, Registers};
use ir::Expr;
pub use program::{Context, Program, Register, any_null, with_args};
use types::{Env, Value};

/// Evaluates an expression that has no columns, parameters or subqueries.
pub fn evaluate(expr: &Expr, env: &mut dyn Env) -> Result<Value> {
    let mut compiler = Compiler::new(0, 0);
    let program = compiler.compile(expr)?;
    program.value(&mut Closed { registers: &mut compiler.finish(), env }).cloned()
}

struct Closed<'a> {
    registers: &'a mut Registers,
    env: &'a mut dyn Env,
}

impl Context for Closed<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (&mut self.registers.values, self.env)
    }

    fn subplan(&mut self, _index: usize) -> Result<Value> {
        Err(Error::internal("a subquery cannot be evaluated without a plan"))
    }
}

/// An expression of one value, its first column, that has no parameters or subqueries.
pub struct Formula {
    program: Program,
    registers: Registers,
}

impl Formula {
    pub fn new(expr: &Expr, columns: usize) -> Result<Formula> {
        let mut compiler = Compiler::new(columns, 0);
        Ok(Formula { program: compiler.compile(expr)?, registers: compiler.finish() })
    }

    pub fn apply(&mut self, value: &Value, env: &mut dyn Env) -> Result<Value> {
        self.registers.values[0] = value.clone();
        let result = self.program.value(&mut Closed { registers: &mut self.registers, env }).cloned();
        self.registers.trim();
        result
    }
}
