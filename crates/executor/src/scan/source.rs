//! The operators that make rows without reading a tree.

use std::collections::BTreeSet;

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
    table: &'static VirtualTable,
    /// A row must match one of them, if there are any. Unless there is only one, all are OIDs or arrays of them.
    keys: Vec<(&'static str, Program)>,
    /// For each column of the table, whether it is among a row's cells.
    is_wanted: Vec<bool>,
    /// For each cell of a row, the register that reads it, if any does.
    registers: Vec<Option<Register>>,
    row_id: Register,
    cells: Vec<Value>,
    position: usize,
    charge: Charge,
}

impl VirtualScan {
    /// `wanted` has pairs of a position in the table and a register.
    pub fn new(
        table: &'static VirtualTable,
        keys: Vec<(&'static str, Program)>,
        wanted: Vec<(usize, Register)>,
        row_id: Register,
    ) -> VirtualScan {
        let (mut is_wanted, mut registers) = (Vec::new(), Vec::new());
        for (position, (name, _)) in table.columns.iter().enumerate() {
            let register = wanted.iter().find(|it| it.0 == position).map(|it| it.1);
            // A row needs a cell even to be counted.
            let is_cell =
                register.is_some() || keys.iter().any(|key| key.0 == *name) || (position == 0 && wanted.is_empty());
            is_wanted.push(is_cell);
            registers.extend(is_cell.then_some(register));
        }
        let charge = Charge::default();
        VirtualScan { table, keys, is_wanted, registers, row_id, cells: Vec::new(), position: 0, charge }
    }

    fn read(&mut self, key: Option<(&'static str, &Value)>, cx: &mut Context<'_>) -> Result<()> {
        let (catalog, engine) = (&cx.host.catalog().clone(), &cx.host.txn().engine().clone());
        let (wanted, cells) = (&self.is_wanted, &mut self.cells);
        (self.table.scan)(&mut catalog::VirtualScan {
            table: self.table.oid,
            catalog,
            engine,
            env: cx.host,
            key,
            wanted,
            cells,
        })
    }

    /// Reads the rows of several keys. A look-up may give more rows than those of its key, and a row may match several keys.
    /// So a row is kept only by the first key that it matches.
    fn read_each(&mut self, keys: &[(&'static str, Value)], cx: &mut Context<'_>) -> Result<()> {
        let mut searches = BTreeSet::new();
        for (column, value) in keys {
            let cells = self.table.columns.iter().zip(&self.is_wanted).filter(|(_, is_wanted)| **is_wanted);
            let cell = cells.take_while(|((name, _), _)| name != column).count();
            let oids = if let Value::Array(oids) = value { &oids.items } else { std::slice::from_ref(value) };
            searches.extend(oids.iter().filter(|oid| !oid.is_null()).map(|oid| (cell, oid.as_int(), *column)));
        }
        let key_cells = BTreeSet::from_iter(searches.iter().map(|&(cell, _, column)| (cell, column)));
        let first_match = |row: &[Value]| {
            key_cells.iter().find_map(|&(cell, column)| match row[cell] {
                Value::Int(oid) => searches.get(&(cell, oid, column)),
                _ => None,
            })
        };
        let mut kept = Vec::new();
        for search @ &(_, oid, column) in &searches {
            self.read(Some((column, &Value::Int(oid))), cx)?;
            let rows = self.cells.chunks_mut(self.registers.len());
            kept.extend(rows.filter(|row| first_match(row) == Some(search)).flatten().map(std::mem::take));
            self.cells.clear();
        }
        self.cells = kept;
        Ok(())
    }
}

impl Operator for VirtualScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        self.cells.clear();
        self.charge.release(cx.memory);
        let keys = self.keys.iter().map(|(column, value)| Ok((*column, value.value(cx)?.clone())));
        match &keys.collect::<Result<Vec<_>>>()?[..] {
            [] => self.read(None, cx)?,
            [(_, Value::Null)] => {}
            [(column, value)] if !matches!(value, Value::Array(_)) => self.read(Some((column, value)), cx)?,
            keys => self.read_each(keys, cx)?,
        }
        self.charge.add(cx.memory, size_of_val(&self.cells[..]))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        let end = self.position + self.registers.len();
        let Some(row) = self.cells.get_mut(self.position..end) else { return Ok(false) };
        for (cell, register) in row.iter_mut().zip(&self.registers) {
            match (*register, &*cell) {
                (None, _) => {}
                (Some(register), &Value::Int(n)) => cx.registers[register].set_int(n),
                (Some(register), _) => cx.registers[register] = std::mem::take(cell),
            }
        }
        self.position = end;
        cx.registers[self.row_id].set_int(end as i64);
        Ok(true)
    }

    fn close(&mut self) {
        recycle(&mut self.cells);
        self.charge = Charge::default();
    }
}
