//! One set of registers for a function's variables and for all its expressions, so that computing one copies no variable.

use std::ops::{Index, IndexMut};

use base::Result;
use ir::{Expr, ExprKind};
use types::{Env, Value};

use crate::{Compiler, Program, Register, StandaloneContext};

/// The registers before the variables'. An expression keeps its columns there, such as the subject of a CASE.
const COLUMN_REGISTERS: usize = 8;

/// Indexing it gives a variable.
pub struct Frame {
    compiler: Compiler,
}

/// An expression that was compiled for one frame.
pub struct FrameFormula {
    program: Program,
    /// The registers that could be left holding memory, or sharing a variable's.
    to_clear: Vec<Register>,
    /// Whether the result is in one of those.
    owns_result: bool,
}

impl Frame {
    pub fn new(variables: usize) -> Frame {
        let mut compiler = Compiler::new(COLUMN_REGISTERS, variables);
        compiler.runs_once = true;
        Frame { compiler }
    }

    #[inline]
    pub fn variables_mut(&mut self) -> &mut [Value] {
        self.compiler.registers.parameters_mut()
    }

    /// Frees the registers of all its formulas, which must not be computed again.
    pub fn forget_formulas(&mut self) {
        let mut fresh = Frame::new(self.variables_mut().len());
        fresh.variables_mut().swap_with_slice(self.variables_mut());
        *self = fresh;
    }

    /// `variables` has the variable that each parameter stands for. `None` if the expression has too many columns.
    pub fn compile(&mut self, mut expr: Expr, columns: usize, variables: &[usize]) -> Result<Option<FrameFormula>> {
        if columns > COLUMN_REGISTERS {
            return Ok(None);
        }
        let (mut holds_memory, mut to_clear) = (false, Vec::new());
        expr.walk_mut(&mut |node| {
            match &mut node.kind {
                ExprKind::Param(number) => *number = variables[*number],
                ExprKind::Const(_) => {}
                ExprKind::Let { .. } | ExprKind::Quantified { .. } => holds_memory = true,
                _ => holds_memory |= node.ty.def().len < 0,
            }
            Ok(())
        })?;
        let first = self.compiler.registers.values.len();
        let program = self.compiler.compile(&expr)?;
        if holds_memory {
            let is_constant = &self.compiler.registers.is_constant;
            to_clear.extend((0..columns).chain(first..is_constant.len()).filter(|&it| !is_constant[it]));
        }
        Ok(Some(FrameFormula { owns_result: to_clear.contains(&program.result()), program, to_clear }))
    }

    /// Afterwards nothing but the result shares memory with a variable, so that can be changed in place.
    #[inline(always)]
    pub fn compute(&mut self, formula: &FrameFormula, env: &mut dyn Env) -> Result<Value> {
        self.with_result(formula, env, |value| if formula.owns_result { std::mem::take(value) } else { value.clone() })
    }

    /// Like [`compute`](Self::compute), but only lends the result.
    #[inline(always)]
    pub fn read<T>(&mut self, formula: &FrameFormula, env: &mut dyn Env, read: impl FnOnce(&Value) -> T) -> Result<T> {
        self.with_result(formula, env, |value| read(value))
    }

    #[inline(always)]
    fn with_result<T>(
        &mut self,
        formula: &FrameFormula,
        env: &mut dyn Env,
        read: impl FnOnce(&mut Value) -> T,
    ) -> Result<T> {
        let registers = &mut self.compiler.registers;
        let result = match formula.program.run(&mut StandaloneContext { registers, env }) {
            Ok(()) => Ok(read(&mut registers.values[formula.program.result()])),
            Err(error) => Err(error),
        };
        for &register in &formula.to_clear {
            if !matches!(registers.values[register], Value::Null | Value::Bool(_) | Value::Int(_)) {
                registers.values[register] = Value::Null;
            }
        }
        result
    }
}

impl Index<usize> for Frame {
    type Output = Value;

    #[inline]
    fn index(&self, variable: usize) -> &Value {
        &self.compiler.registers.values[COLUMN_REGISTERS + variable]
    }
}

impl IndexMut<usize> for Frame {
    #[inline]
    fn index_mut(&mut self, variable: usize) -> &mut Value {
        &mut self.compiler.registers.values[COLUMN_REGISTERS + variable]
    }
}
