//! Puts off the index work of a large DELETE to its end.
//!
//! Otherwise each row costs a leaf at a random place in each index, and once those outgrow the pool, a read and a write too.
//! An index that loses many of its entries gets a deletion vector, which leaves them to a sweep in the background. Any other is
//! visited once and in its own order. Until then the entries look alive to others, as they would if the DELETE had not come to
//! their rows yet.

use base::codec::{Put, Reader};
use base::{Result, RowId};
use catalog::IndexLayout;
use storage::{RowSet, Tree, Txn};

use crate::index::indexer::Indexer;
use crate::sort::external::Sorter;

/// The first rows' entries are deleted at once, so that a small DELETE pays nothing. Tests have small tables.
const IMMEDIATE_ENTRIES: u64 = if cfg!(debug_assertions) { 2 } else { 256 };
const SORT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct DeferredEntries {
    immediate_entries: u64,
    pending: Option<Box<Pending>>,
}

struct Pending {
    table: Tree,
    rows: RowSet,
    /// How many keys of each index are in the sorter.
    entries: Vec<u64>,
    /// Each key after the position of its index, with its row's id as the payload.
    sorter: Sorter,
    buffer: Vec<u8>,
}

/// A row's entries must go with any record of its keys, and summaries have none.
fn may_wait(index: &Indexer) -> bool {
    index.stored_keys.is_none() && index.entry.index.layout() != IndexLayout::Summarized
}

impl DeferredEntries {
    /// Deletes a row's entries, now or in [`finish`](Self::finish).
    pub fn delete(&mut self, table: &Tree, indexes: &mut [Indexer], id: RowId, txn: &mut Txn) -> Result<()> {
        if self.pending.is_none() && self.immediate_entries < IMMEDIATE_ENTRIES && !runtime::simulated_race() {
            self.immediate_entries += indexes.iter().map(|index| index.keys().count() as u64).sum::<u64>();
            return indexes.iter().try_for_each(|index| index.delete(id, txn));
        }
        let Pending { rows, entries, sorter, buffer, .. } = &mut **self.pending.get_or_insert_with(|| {
            let (table, entries, mut sorter) = (table.clone(), vec![0; indexes.len()], Sorter::default());
            sorter.start(SORT_BYTES, None);
            Box::new(Pending { table, rows: RowSet::default(), entries, sorter, buffer: Vec::new() })
        });
        rows.insert(id);
        for ((position, index), entries) in (0u16..).zip(indexes).zip(entries) {
            if index.is_swept {
                continue;
            } else if !may_wait(index) {
                index.delete(id, txn)?;
                continue;
            }
            for key in index.keys() {
                buffer.clear();
                buffer.extend(position.to_be_bytes());
                buffer.extend_from_slice(key);
                let key_bytes = buffer.len();
                buffer.put_varint(id.0);
                let (key, payload) = buffer.split_at(key_bytes);
                sorter.push(txn.engine(), key, payload)?;
                *entries += 1;
            }
            index.is_swept = index.entry.index.is_complete() && txn.should_sweep(&index.entry.tree, *entries);
        }
        Ok(())
    }

    pub fn finish(&mut self, indexes: &mut [Indexer], txn: &mut Txn) -> Result<()> {
        self.immediate_entries = 0;
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let Pending { table, rows, entries, mut sorter, .. } = *pending;
        let swept = Vec::from_iter(indexes.iter().filter(|index| index.is_swept).map(|index| &index.entry.tree));
        if !swept.is_empty() {
            txn.delete_entries_of(rows, &table, &swept)?;
        }
        if indexes.iter().zip(entries).any(|(index, entries)| entries > 0 && !index.is_swept) {
            sorter.sort(txn.engine())?;
            while let Some(record) = sorter.next()? {
                runtime::yield_point()?;
                let (&position, key) = record.key.split_first_chunk().expect("each key begins with a position");
                let index = &indexes[usize::from(u16::from_be_bytes(position))];
                if !index.is_swept {
                    index.entry.delete(key, RowId(Reader::new(record.payload).varint()?), txn)?;
                }
            }
        }
        self.close(indexes);
        Ok(())
    }

    pub fn close(&mut self, indexes: &mut [Indexer]) {
        *self = DeferredEntries::default();
        for index in indexes {
            index.is_swept = false;
        }
    }
}
