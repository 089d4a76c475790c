//! Puts off the index work of a large DELETE to its end, so that each index is visited once and in its own order.
//!
//! Otherwise each row costs a leaf at a random place in each index, and once those outgrow the pool, a read and a write too.
//! Until then the entries look alive to others, as they would if the DELETE had not come to their rows yet.

use base::codec::{Put, Reader};
use base::{Result, RowId};
use catalog::IndexLayout;
use storage::Txn;

use crate::index::indexer::Indexer;
use crate::sort::external::Sorter;

/// The first rows' entries are deleted at once, so that a small DELETE pays nothing.
const IMMEDIATE_ROWS: u64 = 256;
const SORT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct DeferredEntries {
    rows: u64,
    /// Each key after the position of its index, with its row's id as the payload.
    sorter: Option<Box<Sorter>>,
    buffer: Vec<u8>,
}

impl DeferredEntries {
    /// Deletes a row's entries, now or in [`finish`](Self::finish).
    pub fn delete(&mut self, indexes: &[Indexer], id: RowId, txn: &mut Txn) -> Result<()> {
        self.rows += 1;
        if self.rows <= IMMEDIATE_ROWS {
            return indexes.iter().try_for_each(|index| index.delete(id, txn));
        }
        let sorter = self.sorter.get_or_insert_with(|| {
            let mut sorter = Box::<Sorter>::default();
            sorter.start(SORT_BYTES, None);
            sorter
        });
        for (position, index) in (0u16..).zip(indexes) {
            // A row's entries must go with any record of its keys, and summaries have none to sort.
            if index.stored_keys.is_some() || index.entry.index.layout() == IndexLayout::Summarized {
                index.delete(id, txn)?;
                continue;
            }
            for key in index.keys() {
                self.buffer.clear();
                self.buffer.extend(position.to_be_bytes());
                self.buffer.extend_from_slice(key);
                let key_bytes = self.buffer.len();
                self.buffer.put_varint(id.0);
                let (key, payload) = self.buffer.split_at(key_bytes);
                sorter.push(txn.engine(), key, payload)?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, indexes: &[Indexer], txn: &mut Txn) -> Result<()> {
        let Some(mut sorter) = self.sorter.take() else { return Ok(()) };
        sorter.sort(txn.engine())?;
        while let Some(record) = sorter.next()? {
            runtime::yield_point()?;
            let (&position, key) = record.key.split_first_chunk().expect("each key begins with a position");
            let id = RowId(Reader::new(record.payload).varint()?);
            indexes[usize::from(u16::from_be_bytes(position))].entry.delete(key, id, txn)?;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        (self.rows, self.sorter) = (0, None);
    }
}
