//! What COPY FROM computes for a row before it is inserted: the defaults that the data asks for, and WHERE.

use base::{Error, Result};
use binder::RowValue;
use catalog::Table;
use expr::{Compiler, Program, Register, Registers};
use syntax::ast;
use types::{Env, Value};

pub struct RowCompleter {
    registers: Registers,
    /// For each value of a row: its default, and where the filter reads it.
    columns: Vec<(Program, Register)>,
    filter: Option<Program>,
}

struct Frame<'a>(&'a mut Registers, &'a mut dyn Env);

impl expr::EvalContext for Frame<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (&mut self.0.values, self.1)
    }

    fn subplan(&mut self, _: usize) -> Result<Value> {
        Err(Error::internal("COPY computes no subquery"))
    }
}

impl RowCompleter {
    /// `positions` are those in the table of a row's values.
    pub fn new(
        host: &mut dyn binder::Host,
        table: &Table,
        positions: &[usize],
        filter: Option<&ast::Expr>,
    ) -> Result<RowCompleter> {
        let defaults = positions.iter().map(|&position| RowValue::Default(&table.columns[position]));
        let bound =
            binder::bind_row_values(host, table, &defaults.chain(filter.map(RowValue::Filter)).collect::<Vec<_>>())?;
        let mut compiler = Compiler::new(bound.columns.len(), 0);
        let mut programs = bound.values.iter().map(|value| compiler.compile(value)).collect::<Result<Vec<_>>>()?;
        let filter = filter.and_then(|_| programs.pop());
        let columns =
            programs.into_iter().zip(positions.iter().map(|&position| bound.row.columns[position].index())).collect();
        Ok(RowCompleter { registers: compiler.finish(), columns, filter })
    }

    pub fn default(&mut self, env: &mut dyn Env, index: usize) -> Result<Value> {
        self.columns[index].0.value(&mut Frame(&mut self.registers, env)).cloned()
    }

    /// Gives the values from `given` on their defaults, and says whether the row is to be inserted.
    pub fn finish(&mut self, env: &mut dyn Env, values: &mut [Value], given: usize) -> Result<bool> {
        for (index, value) in values.iter_mut().enumerate().skip(given) {
            *value = self.default(env, index)?;
        }
        let Some(filter) = &self.filter else { return Ok(true) };
        for ((_, register), value) in self.columns.iter().zip(values) {
            self.registers.values[*register].clone_from(value);
        }
        filter.is_true(&mut Frame(&mut self.registers, env))
    }
}
