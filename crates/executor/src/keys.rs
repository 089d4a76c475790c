//! Sorting, hashing and indexes all work on the key form of values, in which equal values have equal bytes.

use std::hash::BuildHasher;

use base::Result;
use expr::{Program, Register};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use ir::SortOrder;
use types::key::KeyColumn;
use types::{Type, TypeDef, Value, row};

use crate::memory::{Budget, Charge, recycle, reserve, run_unyielding};

/// What a table keeps for each key besides its bytes.
const ENTRY_BYTES: usize = 4 * size_of::<usize>();

const MAX_SHORT_KEY_BYTES: usize = 7;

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
        let differs = self.key.encode_after(&[0], registers) != self.previous;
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

/// Numbers distinct keys from zero, in the order in which they come.
#[derive(Default)]
pub struct KeyTable {
    /// Each key's digest and number.
    numbers: HashTable<(u64, usize)>,
    keys: ByteStrings,
    hasher: RandomState,
    charge: Charge,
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

impl KeyTable {
    /// A short key is its own digest, so finding it touches nothing but its slot.
    #[inline]
    fn digest(&self, key: &[u8]) -> u64 {
        match key.len() {
            ..=MAX_SHORT_KEY_BYTES => key.iter().fold(1, |digest, &byte| digest << 8 | u64::from(byte)),
            _ => self.hasher.hash_one(key) | 1 << 63,
        }
    }

    #[inline]
    fn find_by(&self, digest: u64, key: &[u8]) -> Option<usize> {
        let is_it =
            |&(own, number): &_| own == digest && (key.len() <= MAX_SHORT_KEY_BYTES || self.keys.get(number) == key);
        self.numbers.find(self.hasher.hash_one(digest), is_it).map(|&(_, number)| number)
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.find_by(self.digest(key), key)
    }

    /// The key's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], budget: &mut Budget) -> Result<(usize, bool)> {
        let digest = self.digest(key);
        match self.find_by(digest, key) {
            Some(number) => Ok((number, false)),
            None => self.add(digest, key, budget).map(|number| (number, true)),
        }
    }

    fn add(&mut self, digest: u64, key: &[u8], budget: &mut Budget) -> Result<usize> {
        self.charge.add(budget, key.len() + ENTRY_BYTES)?;
        let number = self.keys.len();
        let hash_of = |&(digest, _): &(u64, usize)| self.hasher.hash_one(digest);
        reserve(&mut self.keys.bytes, key.len());
        self.keys.push_with(|bytes| bytes.extend_from_slice(key));
        if number == self.numbers.capacity() {
            run_unyielding(number * ENTRY_BYTES, || self.numbers.reserve(1, hash_of));
        }
        self.numbers.insert_unique(hash_of(&(digest, number)), (digest, number), hash_of);
        Ok(number)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn get(&self, number: usize) -> &[u8] {
        self.keys.get(number)
    }

    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub fn clear(&mut self, budget: &mut Budget) {
        self.charge.release(budget);
        self.close();
    }

    pub fn close(&mut self) {
        const KEPT_KEYS: usize = 256;
        self.numbers.clear();
        self.numbers.shrink_to(KEPT_KEYS, |_| 0);
        self.keys.close();
        self.charge = Charge::default();
    }
}
