//! The rows that a statement has updated or deleted, in any of its parts.
//!
//! A join or a WITH may bring it to a row twice, and the second visit is skipped. But if a trigger or a routine has
//! changed the row instead, skipping would lose the statement's own change. Storage says only that this transaction did it.

use base::{Oid, Result, RowId};
use foldhash::HashMap;

use crate::memory::{Budget, Charge};

const WORD_BITS: u64 = u64::BITS as u64;
/// The memory that is charged for one word of the bitmap, with the hash table's spare room.
const ENTRY_BYTES: usize = 48;

/// A bitmap of row ids for each table.
#[derive(Default)]
pub struct VisitedRows {
    words: HashMap<(Oid, u64), u64>,
    charge: Charge,
}

impl VisitedRows {
    #[inline]
    pub fn clear(&mut self) {
        if !self.words.is_empty() {
            *self = VisitedRows::default();
        }
    }

    /// Says whether the row is new to the set.
    pub fn insert(&mut self, table: Oid, RowId(id): RowId, budget: &mut Budget) -> Result<bool> {
        let word = self.words.entry((table, id / WORD_BITS)).or_default();
        let bit = 1 << (id % WORD_BITS);
        if *word == 0 {
            self.charge.add(budget, ENTRY_BYTES)?;
        }
        let is_new = *word & bit == 0;
        *word |= bit;
        Ok(is_new)
    }
}
