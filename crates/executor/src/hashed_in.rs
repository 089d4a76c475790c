//! `(values) IN (subquery)`, answered from a set of the subquery's keys.
//!
//! If no row equals the values, the answer is still NULL if one would but for NULLs: `(1, NULL)` against `(1, 2)`, but not
//! against `(2, 2)`. For that, rows are hashed by the columns that are NULL on neither side, once for each pattern of NULLs
//! that comes up. A pattern is a word with a bit for each column.

use std::collections::{BTreeMap, BTreeSet};

use base::Result;
use expr::{Program, Register};
use types::Value;
use types::key::KeyColumn;

use crate::memory::Budget;
use crate::memory::key_set::KeySet;
use crate::memory::spool::RegisterSpool;
use crate::operator::{Context, Input};

/// One side of the comparison.
pub struct Operands {
    pub compute: Program,
    pub columns: Vec<(Register, KeyColumn)>,
}

impl Operands {
    fn nulls(&self, registers: &[Value]) -> u64 {
        self.columns.iter().rev().fold(0, |nulls, &(register, _)| nulls << 1 | u64::from(registers[register].is_null()))
    }

    fn encode<'k>(&self, ignored: u64, registers: &[Value], key: &'k mut Vec<u8>) -> &'k [u8] {
        key.clear();
        for (at, &(register, column)) in self.columns.iter().enumerate() {
            if ignored >> at & 1 == 0 {
                column.encode(&registers[register], key);
            }
        }
        key
    }
}

pub struct HashedIn {
    values: Operands,
    keys: Operands,
    key: Vec<u8>,
    /// The rows with no NULL.
    whole: KeySet,
    /// The patterns of the subquery's rows. `None` until they have been read.
    patterns: Option<BTreeSet<u64>>,
    /// With several columns, all the rows, in what the keys are computed from.
    rows: RegisterSpool,
    /// By the pattern of the rows, and the columns that are ignored.
    partial: BTreeMap<(u64, u64), KeySet>,
}

impl HashedIn {
    pub fn new(values: Operands, keys: Operands, rows: RegisterSpool) -> HashedIn {
        let (key, whole, patterns, partial) = Default::default();
        HashedIn { values, keys, key, whole, patterns, rows, partial }
    }

    pub fn test(&mut self, root: &mut Input, cx: &mut Context<'_>) -> Result<Value> {
        let patterns = match self.patterns.take() {
            Some(patterns) => patterns,
            None => self.load(root, cx)?,
        };
        let answer = self.look_up(&patterns, cx);
        self.patterns = Some(patterns);
        answer
    }

    fn load(&mut self, root: &mut Input, cx: &mut Context<'_>) -> Result<BTreeSet<u64>> {
        let mut patterns = BTreeSet::new();
        root.open(cx)?;
        while root.next(cx)? {
            self.keys.compute.run(cx)?;
            let nulls = self.keys.nulls(cx.registers);
            patterns.insert(nulls);
            if nulls == 0 {
                self.whole.add(self.keys.encode(0, cx.registers, &mut self.key), cx)?;
            }
            if self.keys.columns.len() > 1 {
                self.rows.save(cx)?;
            }
        }
        self.whole.compact(cx).map(|()| patterns)
    }

    fn look_up(&mut self, patterns: &BTreeSet<u64>, cx: &mut Context<'_>) -> Result<Value> {
        if patterns.is_empty() {
            return Ok(Value::Bool(false));
        }
        self.values.compute.run(cx)?;
        let nulls = self.values.nulls(cx.registers);
        if nulls == 0 && self.whole.contains(self.values.encode(0, cx.registers, &mut self.key))? {
            return Ok(Value::Bool(true));
        }
        for &pattern in patterns.iter().filter(|&pattern| pattern | nulls != 0) {
            let ignored = pattern | nulls;
            if ignored.count_ones() as usize == self.keys.columns.len() {
                return Ok(Value::Null);
            } else if !self.partial.contains_key(&(pattern, ignored)) {
                let set = self.hash_without(pattern, ignored, cx)?;
                self.partial.insert((pattern, ignored), set);
            }
            let set = self.partial.get_mut(&(pattern, ignored)).expect("it has been made");
            if set.contains(self.values.encode(ignored, cx.registers, &mut self.key))? {
                return Ok(Value::Null);
            }
        }
        Ok(Value::Bool(false))
    }

    fn hash_without(&mut self, pattern: u64, ignored: u64, cx: &mut Context<'_>) -> Result<KeySet> {
        let mut set = KeySet::default();
        for position in 0..self.rows.rows.len() {
            runtime::yield_point()?;
            self.rows.restore(position, cx.registers)?;
            self.keys.compute.run(cx)?;
            if self.keys.nulls(cx.registers) == pattern {
                set.add(self.keys.encode(ignored, cx.registers, &mut self.key), cx)?;
            }
        }
        set.compact(cx).map(|()| set)
    }

    /// Has the next test read the subquery again.
    pub fn clear(&mut self, budget: &mut Budget) {
        if self.patterns.take().is_some() {
            self.whole.clear(budget);
            self.rows.rows.clear();
            std::mem::take(&mut self.partial).into_values().for_each(|mut set| set.clear(budget));
        }
    }

    pub fn close(&mut self) {
        self.patterns = None;
        self.whole.close();
        self.rows.rows.clear();
        self.partial.clear();
        crate::memory::recycle(&mut self.key);
    }
}
