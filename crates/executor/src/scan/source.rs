//! The operators that make rows without reading a tree.

use base::Result;
use catalog::VirtualTable;
use expr::{Program, Register};
use types::Value;

use crate::memory::{Charge, recycle};
use crate::operator::{Context, Input, Operator};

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
        runtime::yield_point()?;
        row.run(cx)?;
        Ok(true)
    }

    fn close(&mut self) {}
}

pub struct Append {
    pub inputs: Vec<Input>,
    pub current: usize,
}

impl Operator for Append {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.current = 0;
        self.inputs[0].open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while !self.inputs[self.current].next(cx)? {
            self.current += 1;
            let Some(input) = self.inputs.get_mut(self.current) else { return Ok(false) };
            input.open(cx)?;
        }
        Ok(true)
    }

    fn close(&mut self) {
        for input in &mut self.inputs {
            input.close();
        }
    }
}

pub struct VirtualScan {
    pub table: &'static VirtualTable,
    pub key: Option<(&'static str, Program)>,
    /// Pairs of a position in the table and a register.
    pub wanted: Vec<(usize, Register)>,
    pub is_wanted: Vec<bool>,
    pub row_id: Register,
    pub values: Vec<Value>,
    pub position: usize,
    pub charge: Charge,
}

impl VirtualScan {
    fn read(&mut self, key: Option<(&'static str, &Value)>, cx: &mut Context<'_>) -> Result<()> {
        let (catalog, engine) = (&cx.host.catalog().clone(), &cx.host.txn().engine().clone());
        let (wanted, values) = (&self.is_wanted, &mut self.values);
        (self.table.scan)(&mut catalog::VirtualScan {
            table: self.table.oid,
            catalog,
            engine,
            env: cx.host,
            key,
            wanted,
            values,
        })
    }

    /// Reads the rows for each of several keys. A look-up may give more rows than those of its key, so they are filtered, or
    /// another key would give them again.
    fn read_each(&mut self, column: &'static str, keys: &[Value], cx: &mut Context<'_>) -> Result<()> {
        let (columns, mut kept) = (self.table.columns, Vec::new());
        let position = columns.iter().position(|it| it.0 == column).expect("a key is a column");
        let (mut keys, order) =
            (Vec::from_iter(keys.iter().filter(|it| !it.is_null())), columns[position].1.def().order());
        keys.sort_unstable_by(|a, b| order.compare(a, b));
        keys.dedup();
        for key in keys {
            self.read(Some((column, key)), cx)?;
            kept.extend(
                self.values.chunks_mut(columns.len()).filter(|row| row[position] == *key).flatten().map(std::mem::take),
            );
            self.values.clear();
        }
        self.values = kept;
        Ok(())
    }
}

impl Operator for VirtualScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        self.values.clear();
        self.charge.release(cx.memory);
        if let Some((_, value)) = &self.key {
            value.run(cx)?;
        }
        match self.key.as_ref().map(|(column, value)| (*column, cx.registers[value.result()].clone())) {
            None => self.read(None, cx)?,
            Some((_, Value::Null)) => {}
            Some((column, Value::Array(keys))) => self.read_each(column, &keys.items, cx)?,
            Some((column, value)) => self.read(Some((column, &value)), cx)?,
        }
        self.charge.add(cx.memory, size_of_val(&self.values[..]))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        let end = self.position + self.table.columns.len();
        let Some(row) = self.values.get_mut(self.position..end) else { return Ok(false) };
        for &(column, register) in &self.wanted {
            cx.registers[register] = std::mem::take(&mut row[column]);
        }
        self.position = end;
        cx.registers[self.row_id].set_int(end as i64);
        Ok(true)
    }

    fn close(&mut self) {
        recycle(&mut self.values);
        self.charge = Charge::default();
    }
}
