//! Remembers the rows of a correlated plan for each value of its outer columns.
//!
//! The key is those values as they are stored, so `1.0` and `1.00` are different keys, as they may give different rows. A run
//! is remembered only if it is read to its end. When the memory is full the cache is emptied, and if it has seldom been of
//! use, it is not filled again.

use std::ops::Range;

use base::Result;
use expr::Register;
use types::TypeDef;

use crate::key_table::KeyTable;
use crate::keys::encode_row;
use crate::memory::{RowStore, recycle};
use crate::operator::{Context, Input, Operator};

/// The cache is given up if, by the time that it is full, it has had this many misses for each hit.
const MAX_MISSES_PER_HIT: usize = 8;

enum Run {
    Replaying(Range<usize>),
    /// For the key of this number, whose rows begin at `first`.
    Recording {
        key: usize,
        first: usize,
    },
    Passing,
}

pub struct Memoize {
    input: Input,
    key_columns: Vec<(Register, &'static TypeDef)>,
    key: Vec<u8>,
    keys: KeyTable,
    /// For each key, its rows, once they are all there.
    known: Vec<Option<Range<usize>>>,
    rows: RowStore,
    /// Whether a run is known to end after its first row, so that nobody need ask for a second.
    is_single_row: bool,
    run: Run,
    hits: usize,
    is_given_up: bool,
}

impl Memoize {
    pub fn new(
        input: Input,
        key_columns: Vec<(Register, &'static TypeDef)>,
        carried: Vec<Register>,
        is_single_row: bool,
    ) -> Memoize {
        let (key, keys, known, hits, is_given_up) = Default::default();
        Memoize {
            input,
            key_columns,
            key,
            keys,
            known,
            rows: RowStore::new(carried),
            is_single_row,
            run: Run::Passing,
            hits,
            is_given_up,
        }
    }

    fn is_full(&self, cx: &Context<'_>) -> bool {
        self.keys.bytes() + self.rows.bytes() > cx.hash_limit_bytes()
    }
}

impl Operator for Memoize {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.is_full(cx) {
            self.is_given_up = self.hits * MAX_MISSES_PER_HIT < self.known.len().max(2);
            self.hits = 0;
            self.known.clear();
            self.keys.clear(cx.memory);
            self.rows.clear(cx.memory);
        }
        self.run = Run::Passing;
        if !self.is_given_up {
            self.key.clear();
            encode_row(&self.key_columns, cx.registers, &mut self.key);
            let (key, is_new) = self.keys.insert(&self.key, cx.memory)?;
            if is_new {
                self.known.push(None);
            } else if let Some(rows) = &self.known[key] {
                self.hits += 1;
                self.run = Run::Replaying(rows.clone());
                return Ok(());
            }
            self.run = Run::Recording { key, first: self.rows.len() };
        }
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        match self.run {
            Run::Replaying(ref mut rows) => {
                runtime::yield_point()?;
                Ok(rows.next().map(|row| self.rows.restore(row, cx.registers)).is_some())
            }
            Run::Recording { key, first } => {
                let has_row = self.input.next(cx)?;
                if has_row && self.is_full(cx) {
                    self.run = Run::Passing;
                    return Ok(true);
                } else if has_row {
                    self.rows.save(cx.registers, cx.memory, 0)?;
                }
                if !has_row || self.is_single_row {
                    self.known[key] = Some(first..self.rows.len());
                }
                Ok(has_row)
            }
            Run::Passing => self.input.next(cx),
        }
    }

    fn close(&mut self) {
        (self.hits, self.is_given_up) = (0, false);
        recycle(&mut self.key);
        recycle(&mut self.known);
        self.keys.close();
        self.rows.close();
        self.input.close();
    }
}
