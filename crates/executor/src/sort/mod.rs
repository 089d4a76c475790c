//! Sorting rows: the operator for ORDER BY, and the sorter that joins and aggregates spill to.

pub mod external;
pub mod incremental;
pub mod merge_append;

use base::Result;
use expr::Register;
use types::row::RowReader;
use types::{TypeDef, Value};

use crate::keys::{KeyEncoder, encode_row};
use crate::memory::recycle;
use crate::operator::{Context, Input, Operator};
use crate::sort::external::Sorter;

/// Sorts the values of some registers by a key.
pub struct RowSorter {
    key: KeyEncoder,
    carried: Vec<(Register, &'static TypeDef)>,
    payload: Vec<u8>,
    sorter: Sorter,
}

impl RowSorter {
    pub fn new(key: KeyEncoder, carried: Vec<(Register, &'static TypeDef)>) -> RowSorter {
        RowSorter { key, carried, payload: Vec::new(), sorter: Sorter::default() }
    }

    /// A sorter whose keys are only the prefixes that [`push`](Self::push) is given.
    pub fn keyless(carried: Vec<(Register, &'static TypeDef)>) -> RowSorter {
        RowSorter::new(KeyEncoder::new([]), carried)
    }

    pub fn start(&mut self, cx: &Context<'_>, bound: Option<usize>) {
        self.sorter.start(cx.host.work_mem_bytes(), bound);
    }

    /// `prefix` goes before the key.
    pub fn push(&mut self, cx: &mut Context<'_>, prefix: &[u8]) -> Result<()> {
        let key = self.key.encode_after(prefix, cx.registers);
        if !self.sorter.admits(key) {
            return Ok(());
        }
        self.payload.clear();
        encode_row(&self.carried, cx.registers, &mut self.payload);
        self.sorter.push(cx.host.txn().engine(), key, &self.payload)
    }

    pub fn sort(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.sorter.sort(cx.host.txn().engine())
    }

    /// Restores the next row, and gives its key.
    pub fn next(&mut self, registers: &mut [Value]) -> Result<Option<&[u8]>> {
        let Some(record) = self.sorter.next()? else { return Ok(None) };
        restore(&self.carried, record.payload, registers).map(|()| Some(record.key))
    }

    /// Ends the input like [`sort`](Self::sort), for a reader who looks at each key before it takes the row.
    pub fn sort_and_peek(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.sort(cx)?;
        self.sorter.next().map(drop)
    }

    pub fn peeked_key(&self) -> Option<&[u8]> {
        self.sorter.current().map(|record| record.key)
    }

    /// Restores the row whose key has been seen, and peeks at the next.
    pub fn take_peeked(&mut self, registers: &mut [Value]) -> Result<()> {
        self.sorter.current().map_or(Ok(()), |record| restore(&self.carried, record.payload, registers))?;
        self.sorter.next().map(drop)
    }

    pub fn close(&mut self) {
        self.key.close();
        recycle(&mut self.payload);
        self.sorter.close();
    }
}

#[inline]
fn restore(carried: &[(Register, &'static TypeDef)], payload: &[u8], registers: &mut [Value]) -> Result<()> {
    let mut reader = RowReader::new(payload)?;
    carried.iter().try_for_each(|&(register, def)| reader.read_into(def, &mut registers[register]))
}

/// How many rows the limit that fills this register can use.
fn bound_in(register: Option<Register>, cx: &Context<'_>) -> Option<usize> {
    register.map(|at| &cx.registers[at]).filter(|bound| !bound.is_null()).map(|bound| bound.as_int() as usize)
}

pub struct Sort {
    pub input: Input,
    pub rows: RowSorter,
    pub bound: Option<Register>,
}

impl Operator for Sort {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.rows.start(cx, bound_in(self.bound, cx));
        self.input.open(cx)?;
        while self.input.next(cx)? {
            self.rows.push(cx, &[])?;
        }
        self.rows.sort(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        Ok(self.rows.next(cx.registers)?.is_some())
    }

    fn close(&mut self) {
        self.rows.close();
        self.input.close();
    }
}
