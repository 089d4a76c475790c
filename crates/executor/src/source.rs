//! The operators that make rows without reading a tree.

use base::{Error, Result};
use catalog::VirtualTable;
use expr::{Program, Register, any_null, with_args};
use functions::{Body, Call, Function, Rows};
use types::{Type, Value};

use crate::context::{Context, Operator};
use crate::memory::{Charge, recycle};

/// Each program makes a row. An empty one gives a row with no columns.
pub struct Values {
    pub rows: Vec<Program>,
    pub position: usize,
}

impl Operator for Values {
    fn open(&mut self, _: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let Some(row) = self.rows.get(self.position) else { return Ok(false) };
        self.position += 1;
        runtime::breathe()?;
        row.run(cx)?;
        Ok(true)
    }

    fn close(&mut self) {}
}

pub struct FunctionScan {
    pub function: &'static Function,
    pub compute_args: Program,
    pub args: Vec<Register>,
    pub arg_types: Vec<Type>,
    pub result_type: Type,
    /// With more than one, the function yields records.
    pub columns: Vec<Register>,
    pub ordinality: Option<Register>,
    pub rows: Option<Rows>,
    pub count: i64,
}

impl Operator for FunctionScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.compute_args.run(cx)?;
        let is_null = self.function.strict && any_null(cx.registers, &self.args);
        let mut call = Call { env: cx.host, arg_types: &self.arg_types, result_type: self.result_type };
        self.count = 0;
        self.rows = match self.function.body {
            Body::Set(_) if is_null => None,
            Body::Set(start) => Some(with_args(cx.registers, &self.args, |args| start(&mut call, args))?),
            Body::Scalar(_) if is_null => Some(Box::new([Ok(Value::Null)].into_iter())),
            Body::Scalar(body) => {
                Some(Box::new([with_args(cx.registers, &self.args, |args| body(&mut call, args))].into_iter()))
            }
            Body::Aggregate(_) => return Err(Error::internal("an aggregate is called in FROM")),
        };
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::breathe()?;
        let Some(value) = self.rows.as_mut().and_then(Iterator::next).transpose()? else { return Ok(false) };
        match (&self.columns[..], value) {
            (&[column], value) => cx.registers[column] = value,
            (columns, Value::Record(record)) => {
                columns.iter().zip(&record.values).for_each(|(&column, field)| cx.registers[column] = field.clone());
            }
            (columns, _) => cx.set_null(columns),
        }
        self.count += 1;
        self.ordinality.iter().for_each(|&column| cx.registers[column].set_int(self.count));
        Ok(true)
    }

    fn close(&mut self) {
        self.rows = None;
    }
}

pub struct VirtualScan {
    pub table: &'static VirtualTable,
    pub key: Option<(&'static str, Program)>,
    /// Pairs of a position in the table and a register.
    pub wanted: Vec<(usize, Register)>,
    pub values: Vec<Value>,
    pub position: usize,
    pub charge: Charge,
}

impl Operator for VirtualScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        self.values.clear();
        self.charge.release(cx.memory);
        self.key.iter().try_for_each(|(_, value)| value.run(cx))?;
        let key = self.key.as_ref().map(|(column, value)| (*column, &cx.registers[value.result()]));
        if key.is_none_or(|(_, value)| !value.is_null()) {
            let catalog = &cx.host.catalog().clone();
            let engine = &cx.host.txn().engine().clone();
            (self.table.scan)(&mut catalog::VirtualScan {
                catalog,
                engine,
                env: cx.host,
                key,
                values: &mut self.values,
            })?;
        }
        self.charge.add(cx.memory, size_of_val(&self.values[..]))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::breathe()?;
        let end = self.position + self.table.columns.len();
        let Some(row) = self.values.get_mut(self.position..end) else { return Ok(false) };
        self.wanted.iter().for_each(|&(column, register)| cx.registers[register] = std::mem::take(&mut row[column]));
        self.position = end;
        Ok(true)
    }

    fn close(&mut self) {
        recycle(&mut self.values);
        self.charge = Charge::default();
    }
}
