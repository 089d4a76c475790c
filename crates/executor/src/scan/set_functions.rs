//! Set-returning functions, in FROM or for each row of an input. Several run in lockstep until the longest ends, as in
//! PostgreSQL's FunctionScan and ProjectSet.

use base::{Result, error};
use expr::{Program, Register, any_null, with_args};
use functions::{Body, Function, Rows};
use types::{Record, Type, Value};

use crate::aggregate::Signature;
use crate::operator::{Context, Input, Operator};

pub struct FunctionCall {
    /// Computes the arguments of `function`, or without one the only row.
    pub compute: Program,
    pub function: Option<Signature>,
    pub args: Vec<Register>,
    pub result_type: Type,
    pub columns: Vec<Register>,
    pub expands: bool,
    pub rows: Option<Rows>,
}

impl FunctionCall {
    fn start(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.compute.run(cx)?;
        self.rows = match &self.function {
            Some(signature) if signature.function.strict && any_null(cx.registers, &self.args) => None,
            Some(signature @ Signature { function: Function { body: Body::Set(start), .. }, .. }) => {
                Some(with_args(cx.registers, &self.args, |args| signature.call(cx.host).start_set(*start, args))?)
            }
            _ => Some(Box::new([Ok(cx.registers[self.args[0]].clone())].into_iter())),
        };
        Ok(())
    }

    /// Moves to the function's next row. Past its last row it gives NULLs, and false.
    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        match self.rows.as_mut().and_then(Iterator::next).transpose()? {
            Some(value) if !self.expands => cx.registers[self.columns[0]] = value,
            Some(Value::Record(record)) => {
                self.check_fields(&record)?;
                for (&column, field) in self.columns.iter().zip(&record.values) {
                    cx.registers[column] = field.clone();
                }
            }
            Some(_) => cx.set_null(&self.columns),
            None => {
                self.rows = None;
                cx.set_null(&self.columns);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Checks a record against the column definition list. Its fields are not known until the function returns it.
    fn check_fields(&self, record: &Record) -> Result<()> {
        let wanted = self.result_type.fields().unwrap_or_default().iter().map(|field| field.ty.oid);
        if std::ptr::eq(record.def, self.result_type.def()) || record.fields().map(|(def, _)| def.oid).eq(wanted) {
            return Ok(());
        }
        Err(error!(DATATYPE_MISMATCH, "function return row and query-specified return row do not match"))
    }
}

pub struct SetFunctions {
    pub input: Option<Input>,
    pub calls: Vec<FunctionCall>,
    pub ordinality: Option<Register>,
    pub count: i64,
}

impl Operator for SetFunctions {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.count = 0;
        for function_call in &mut self.calls {
            function_call.rows = None;
        }
        match &mut self.input {
            Some(input) => input.open(cx),
            None => self.calls.iter_mut().try_for_each(|function_call| function_call.start(cx)),
        }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            runtime::yield_point()?;
            if self
                .calls
                .iter_mut()
                .try_fold(false, |any, function_call| function_call.next(cx).map(|more| any | more))?
            {
                self.count += 1;
                if let Some(column) = self.ordinality {
                    cx.registers[column].set_int(self.count);
                }
                return Ok(true);
            }
            if !self.input.as_mut().map_or(Ok(false), |input| input.next(cx))? {
                return Ok(false);
            }
            self.calls.iter_mut().try_for_each(|function_call| function_call.start(cx))?;
        }
    }

    fn close(&mut self) {
        for function_call in &mut self.calls {
            function_call.rows = None;
        }
        if let Some(input) = &mut self.input {
            input.close();
        }
    }
}
