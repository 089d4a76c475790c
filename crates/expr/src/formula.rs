//! Expressions that are computed outside any plan, such as the body of a simple SQL function.

use base::Result;
use ir::Expr;
use types::{Env, Value};

use crate::{Compiler, Program, Registers, StandaloneContext};

/// A compiled function of its parameters. It has no subqueries.
pub struct Formula {
    program: Program,
    registers: Registers,
    /// Whether a register can be left holding memory.
    needs_trim: bool,
}

impl Formula {
    pub fn new(expr: &Expr, columns: usize, parameters: usize) -> Result<Formula> {
        let mut compiler = Compiler::new(columns, parameters);
        compiler.runs_once = true;
        let mut needs_trim = false;
        expr.walk(&mut |node| {
            needs_trim |= node.ty.def().len < 0;
            Ok(())
        })?;
        Ok(Formula { program: compiler.compile(expr)?, registers: compiler.finish(), needs_trim })
    }

    /// Afterwards it shares nothing large with the parameters, so their owner can change them in place.
    #[inline]
    pub fn compute<'a>(&mut self, env: &mut dyn Env, parameters: impl Iterator<Item = &'a Value>) -> Result<Value> {
        let mut needs_trim = self.needs_trim;
        for (register, value) in self.registers.parameters_mut().iter_mut().zip(parameters) {
            if let &Value::Int(n) = value {
                register.set_int(n);
            } else {
                *register = value.clone();
                needs_trim = true;
            }
        }
        let outcome = self.program.run(&mut StandaloneContext { registers: &mut self.registers, env });
        let result = self.registers.values[self.program.result()].clone();
        if needs_trim {
            self.registers.trim();
        }
        outcome.map(|()| result)
    }
}
