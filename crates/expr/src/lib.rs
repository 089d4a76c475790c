//! Expression evaluation: a register machine, in the manner of SQLite's VDBE and PostgreSQL's `execExprInterp.c`.
//!
//! An expression is compiled once into a [`Program`], a flat list of instructions whose operands are all registers. The
//! registers hold a statement's columns first, then its parameters, then constants and intermediate results. With the column
//! `a` in r0 and `$1` in r1, `a > 5 AND a + 1 < $1` compiles to:
//!
//! ```text
//! 0  SetBool   r2 = true
//! 1  Compare   r3 = r0 > r4          r4 holds the constant 5
//! 2  AndOr     fold r3 into r2; if r3 is false, jump to 6
//! 3  Integer   r6 = r0 + r7          r7 holds the constant 1
//! 4  Compare   r5 = r6 < r1
//! 5  AndOr     fold r5 into r2; if r5 is false, jump to 6
//! ```
//!
//! Reading a column or a constant takes no instruction at all. Evaluation does not recurse, and allocates only what a result
//! needs. The exception is a column that may hold a reference to a large value: a `Load` comes before each use of it.
//!
//! A part that is the same for every row is computed once in an execution: see [`invariant`].

mod append;
mod array;
mod compile;
mod formula;
mod frame;
mod invariant;
mod partial;
mod program;

pub use append::split_append;
pub use array::{MAX_UNSORTED_ITEMS, MAX_WORKER_SORT_ITEMS};
use base::{Error, Result};
pub use compile::{Compiler, Registers};
pub use formula::Formula;
pub use frame::{Frame, FrameFormula};
use ir::Expr;
pub use partial::BLOCK_BYTES;
pub use program::{EvalContext, Program, Register, any_null, with_args};
use types::{Env, Value};

/// Evaluates an expression that has no columns, parameters or subqueries.
pub fn evaluate(expr: &Expr, env: &mut dyn Env) -> Result<Value> {
    let mut compiler = Compiler::new(0, 0);
    let program = compiler.compile(expr)?;
    program.value(&mut StandaloneContext { registers: &mut compiler.finish(), env }).cloned()
}

/// The context of an expression that has no subqueries, and so needs no executor.
struct StandaloneContext<'a> {
    registers: &'a mut Registers,
    env: &'a mut dyn Env,
}

impl EvalContext for StandaloneContext<'_> {
    #[inline]
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (&mut self.registers.values, self.env)
    }

    fn subplan(&mut self, _index: usize) -> Result<Value> {
        Err(Error::internal("a subquery cannot be evaluated without a plan"))
    }
}

/// A compiled function of one value, which it reads as its first column. It has no parameters or subqueries.
pub struct UnaryExpr {
    program: Program,
    registers: Registers,
}

impl UnaryExpr {
    pub fn new(expr: &Expr, columns: usize) -> Result<UnaryExpr> {
        let mut compiler = Compiler::new(columns, 0);
        Ok(UnaryExpr { program: compiler.compile(expr)?, registers: compiler.finish() })
    }

    pub fn apply(&mut self, value: &Value, env: &mut dyn Env) -> Result<Value> {
        self.registers.values[0] = value.clone();
        let result = self.program.value(&mut StandaloneContext { registers: &mut self.registers, env }).cloned();
        self.registers.trim();
        result
    }
}
