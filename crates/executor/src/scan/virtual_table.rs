//! Reads a table of `pg_catalog`, whose rows are computed when the scan opens.

use std::collections::{BTreeMap, BTreeSet};

use base::Result;
use catalog::VirtualTable;
use expr::{Program, Register};
use types::Value;

use crate::memory::{Charge, recycle};
use crate::operator::{Context, Operator};

/// A longer list of allowed values is left to the filter, which sorts it.
const MAX_ALLOWED_VALUES: usize = 32;

pub struct VirtualScan {
    table: &'static VirtualTable,
    /// A row must match one of them, if there are any. Unless there is only one, all are OIDs or arrays of them.
    keys: Vec<(&'static str, Program)>,
    /// Columns by position, each with an integer or an array of integers that the filter will require.
    tests: Vec<(usize, Program)>,
    /// For each cell of a row, its column's position in the table.
    positions: Vec<usize>,
    allowed: Vec<(usize, Vec<i64>)>,
    /// For each cell of a row, the register that reads it, if any does.
    registers: Vec<Option<Register>>,
    row_id: Register,
    /// Whether the last two cells of a row are its `ctid` and its `xmin`.
    has_system_columns: bool,
    cells: Vec<Value>,
    position: usize,
    charge: Charge,
}

/// A value, or those of an array, less any NULL.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let all = if let Value::Array(array) = value { &array.items } else { std::slice::from_ref(value) };
    all.iter().filter(|it| !it.is_null())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Oid(i64),
    Name(&'a str),
}

impl Key<'_> {
    fn of(value: &Value) -> Option<Key<'_>> {
        match value {
            Value::Int(oid) => Some(Key::Oid(*oid)),
            Value::Text(name) => Some(Key::Name(name)),
            _ => None,
        }
    }
}

impl VirtualScan {
    /// `wanted` has pairs of a position in the table and a register. `writer` is the register of `xmin`, if that is read.
    pub fn new(
        table: &'static VirtualTable,
        keys: Vec<(&'static str, Program)>,
        tests: Vec<(usize, Program)>,
        wanted: Vec<(usize, Register)>,
        row_id: Register,
        writer: Option<Register>,
    ) -> VirtualScan {
        let (mut positions, mut registers) = (Vec::new(), Vec::new());
        for (position, (name, _)) in table.columns.iter().enumerate() {
            let register = wanted.iter().find(|it| it.0 == position).map(|it| it.1);
            // A row needs a cell even to be counted.
            if register.is_some() || keys.iter().any(|key| key.0 == *name) || (position == 0 && wanted.is_empty()) {
                positions.push(position);
                registers.push(register);
            }
        }
        registers.extend(writer.into_iter().flat_map(|writer| [Some(row_id), Some(writer)]));
        let charge = Charge::default();
        VirtualScan {
            table,
            keys,
            tests,
            positions,
            allowed: Vec::new(),
            registers,
            row_id,
            has_system_columns: writer.is_some(),
            cells: Vec::new(),
            position: 0,
            charge,
        }
    }

    fn read(&mut self, key: Option<(&'static str, &Value)>, cx: &mut Context<'_>) -> Result<()> {
        let (catalog, engine) = (&cx.host.catalog().clone(), &cx.host.txn().engine().clone());
        let (allowed, wanted, cells) = (&self.allowed, &self.positions, &mut self.cells);
        (self.table.scan)(&mut catalog::VirtualScan {
            table: self.table,
            catalog,
            engine,
            env: cx.host,
            key,
            allowed,
            wanted,
            has_system_columns: self.has_system_columns,
            counts: Default::default(),
            cells,
        })
    }

    /// Reads the rows of several keys. A look-up may give more rows than those of its key, and a row may match several keys.
    /// So a row is kept only by the first key that it matches.
    fn read_each(&mut self, keys: &[(&'static str, Value)], cx: &mut Context<'_>) -> Result<()> {
        let mut searches = BTreeMap::new();
        for (column, value) in keys {
            let cell =
                self.positions.iter().position(|&at| self.table.columns[at].0 == *column).expect("a key is a cell");
            searches.extend(items(value).filter_map(|key| Some(((cell, Key::of(key)?), (*column, key)))));
        }
        let key_cells = BTreeSet::from_iter(searches.keys().map(|&(cell, _)| cell));
        let is_sought =
            |row: &[Value], cell| Key::of(&row[cell]).is_some_and(|key| searches.contains_key(&(cell, key)));
        let mut kept = Vec::new();
        for (&(cell, key), &search) in &searches {
            self.read(Some(search), cx)?;
            for row in self.cells.chunks_mut(self.registers.len()) {
                if Key::of(&row[cell]) == Some(key) && !key_cells.range(..cell).any(|&earlier| is_sought(row, earlier))
                {
                    kept.extend(row.iter_mut().map(std::mem::take));
                }
            }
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
        self.allowed.clear();
        for (position, value) in &self.tests {
            let allowed = Vec::from_iter(items(value.value(cx)?).map(Value::as_int));
            if allowed.len() <= MAX_ALLOWED_VALUES {
                self.allowed.push((*position, allowed));
            }
        }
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
        cx.registers[self.row_id].set_int(end as i64);
        for (cell, register) in row.iter_mut().zip(&self.registers) {
            match (*register, &*cell) {
                (None, _) => {}
                (Some(register), &Value::Int(n)) => cx.registers[register].set_int(n),
                (Some(register), _) => cx.registers[register] = std::mem::take(cell),
            }
        }
        self.position = end;
        Ok(true)
    }

    fn close(&mut self) {
        recycle(&mut self.cells);
        self.charge = Charge::default();
    }
}
