//! Sorting, hashing and indexes all work on the key form of values, in which equal values have equal bytes.

use std::cmp::Ordering;

use expr::{Program, Register};
use ir::SortOrder;
use types::key::KeyColumn;
use types::{Type, TypeDef, Value, row};

use crate::memory::{recycle, reserve};

/// Orders two keys. A key that has just been written in small pieces is slow to read in large ones, as `memcmp` does.
#[inline]
pub fn compare_keys(a: &[u8], b: &[u8]) -> Ordering {
    if a.len() <= 12 { a.iter().cmp(b) } else { a.cmp(b) }
}

/// Appends the values of some registers to `out`, in the form of a stored row.
#[inline]
pub fn encode_row(columns: &[(Register, &'static TypeDef)], registers: &[Value], out: &mut Vec<u8>) {
    row::put_count(columns.len(), out);
    for &(register, def) in columns {
        row::put_column(def, &registers[register], out);
    }
}

pub fn key_column(ty: Type, order: SortOrder) -> KeyColumn {
    KeyColumn { order: ty.def().order(), descending: order.descending, nulls_first: order.nulls_first }
}

/// Makes keys out of some registers.
pub struct KeyEncoder {
    columns: Vec<(Register, KeyColumn)>,
    key: Vec<u8>,
}

impl KeyEncoder {
    pub fn new(columns: impl IntoIterator<Item = (Register, KeyColumn)>) -> KeyEncoder {
        KeyEncoder { columns: columns.into_iter().collect(), key: Vec::new() }
    }

    #[inline]
    pub fn encode(&mut self, registers: &[Value]) -> &[u8] {
        self.encode_after(&[], registers)
    }

    #[inline]
    pub fn encode_after(&mut self, prefix: &[u8], registers: &[Value]) -> &[u8] {
        self.key.clear();
        self.key.extend_from_slice(prefix);
        for &(register, column) in &self.columns {
            column.encode(&registers[register], &mut self.key);
        }
        &self.key
    }

    /// The key that was encoded last.
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn has_null(&self, registers: &[Value]) -> bool {
        self.registers().any(|register| registers[register].is_null())
    }

    pub fn registers(&self) -> impl Iterator<Item = Register> {
        self.columns.iter().map(|&(register, _)| register)
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn close(&mut self) {
        recycle(&mut self.key);
    }
}

/// A key of expressions: the program that computes them, and the encoder of its results.
pub struct ComputedKey {
    pub compute: Program,
    pub encoder: KeyEncoder,
}

/// Tells where a run of rows with equal keys ends.
pub struct KeyRuns {
    key: KeyEncoder,
    previous: Vec<u8>,
}

impl KeyRuns {
    pub fn new(key: KeyEncoder) -> KeyRuns {
        KeyRuns { key, previous: Vec::new() }
    }

    /// Whether the current row is the first, or differs from the one before.
    #[inline]
    pub fn begins(&mut self, registers: &[Value]) -> bool {
        let differs = compare_keys(self.key.encode_after(&[0], registers), &self.previous).is_ne();
        std::mem::swap(&mut self.key.key, &mut self.previous);
        differs
    }

    pub fn has_begun(&self) -> bool {
        !self.previous.is_empty()
    }

    pub fn restart(&mut self) {
        self.previous.clear();
    }

    pub fn close(&mut self) {
        self.key.close();
        recycle(&mut self.previous);
    }
}

/// Byte strings, one after another.
#[derive(Default)]
pub struct ByteStrings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl ByteStrings {
    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[number]]
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        reserve(&mut self.bytes, string.len());
        self.push_with(|bytes| bytes.extend_from_slice(string));
    }

    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        reserve(&mut self.ends, 1);
        self.ends.push(self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn close(&mut self) {
        recycle(&mut self.bytes);
        recycle(&mut self.ends);
    }
}
