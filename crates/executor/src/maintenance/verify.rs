//! Checks that a table's rows can be read, and that an index holds exactly their keys. Each check reads by one snapshot, so
//! writers can go on.

use std::hash::{BuildHasher, RandomState};
use std::ops::Bound;
use std::sync::Arc;

use base::{Error, Result, RowId};
use catalog::{Index, IndexState, Table};
use expr::Compiler;
use storage::{Cursor, Direction};

use crate::Host;
use crate::index::indexer::Indexer;
use crate::maintenance::table_reader::TableReader;
use crate::scan::RowDecoder;

/// Decodes every column of every row.
pub fn verify_rows(host: &mut dyn Host, table: &Arc<Table>) -> Result<()> {
    let wanted = table.live_columns().map(|(at, _)| (at, at)).collect();
    let row_id = table.columns.len();
    let decoder = RowDecoder::new(Arc::clone(table), wanted, row_id);
    let mut reader = TableReader::new(host, decoder, Compiler::new(row_id + 1, 0))?;
    while reader.next()?.is_some() {}
    Ok(())
}

/// The index must be [complete](Index::is_complete). If it records its keys, it is compared with that record.
pub fn verify_index(host: &mut dyn Host, table: &Arc<Table>, index: &Arc<Index>) -> Result<()> {
    let (reader, indexer) = TableReader::for_index(host, table, index)?;
    let method = Arc::clone(&indexer.entry.method);
    method.verify(&mut IndexCheck { reader, indexer, hasher: RandomState::new() })
}

/// How many rows would get other keys now than the index has recorded. That is no damage: a function has been replaced, or
/// is not as immutable as it says. Searches of the index miss those rows until it is built again.
pub fn count_stale_keys(host: &mut dyn Host, table: &Arc<Table>, index: &Arc<Index>) -> Result<u64> {
    let (mut reader, mut indexer) = TableReader::for_index(host, table, index)?;
    let mut stale = 0;
    while index.stored_keys.is_some()
        && let Some(id) = reader.next()?
    {
        indexer.compute_keys(&mut reader)?;
        let computed = indexer.packed_keys().map(<[u8]>::to_vec);
        indexer.load_recorded_keys(id, Some(&reader.snapshot), reader.host.txn())?;
        stale += u64::from(indexer.packed_keys() != computed.as_deref());
    }
    Ok(stale)
}

/// The ways in which an access method can have its index checked.
pub struct IndexCheck<'h> {
    reader: TableReader<'h>,
    indexer: Indexer,
    hasher: RandomState,
}

impl IndexCheck<'_> {
    /// Checks that the entries are exactly the rows' keys. Both sides are read in their own order, and their hashes are summed.
    /// Only if the sums differ are the entries looked up one by one, to name the fault.
    pub fn compare_entries(&mut self) -> Result<()> {
        if self.sum_of_entries()? != self.sum_of_rows()? {
            return Err(self.find_difference()?);
        }
        Ok(())
    }

    /// Checks that the newest version of the index contains every row's keys. That suits an index that never loses any.
    pub fn look_up_rows(&mut self) -> Result<()> {
        while let Some(id) = self.reader.next()? {
            self.expect(id)?;
            for key in self.indexer.keys() {
                if !self.indexer.entry.contains(key, id, self.reader.host.txn())? {
                    return Err(self.fault(id, "is missing"));
                }
            }
        }
        Ok(())
    }

    /// Has the indexer find the keys that the index must have for the current row.
    fn expect(&mut self, id: RowId) -> Result<()> {
        self.indexer.compute_old_keys(&mut self.reader)?;
        self.indexer.load_recorded_keys(id, Some(&self.reader.snapshot), self.reader.host.txn())
    }

    fn fault(&self, RowId(id): RowId, what: &str) -> Error {
        self.indexer.entry.tree.damaged(format_args!("the entry for row {id} {what}"))
    }

    fn sum_of_rows(&mut self) -> Result<u64> {
        let mut sum = 0u64;
        while let Some(id) = self.reader.next()? {
            self.expect(id)?;
            for key in self.indexer.keys() {
                sum = sum.wrapping_add(self.hasher.hash_one((key, id)));
            }
        }
        Ok(sum)
    }

    /// Sums the hashes of the index's entries. Also checks their order, and that no unique key repeats.
    fn sum_of_entries(&mut self) -> Result<u64> {
        let (tree, index) = (self.indexer.entry.tree.clone(), Arc::clone(&self.indexer.entry.index));
        // A deferred constraint may be broken for now, by this transaction's own rows.
        let may_be_deferred = index.deferrable && self.reader.host.txn().xid().is_some();
        let is_unique = index.unique && index.state == IndexState::Valid && !may_be_deferred;
        let (mut cursor, mut sum) = (Cursor::default(), 0u64);
        let (mut last_key, mut last_id) = (Vec::new(), RowId(0));
        cursor.open_index(Bound::Unbounded, Bound::Unbounded, Direction::Forward);
        while let Some(entry) = cursor.next(self.reader.host.txn(), &tree, &self.reader.snapshot)? {
            runtime::yield_point()?;
            let [key, previous] = [entry.bytes, &last_key].map(|key| self.indexer.entry.without_stored_columns(key));
            if (entry.bytes, entry.id) <= (&last_key, last_id) {
                return Err(self.fault(entry.id, "is out of order"));
            } else if is_unique && key == previous && self.must_be_unique(entry.id, entry.bytes)? {
                return Err(self.fault(entry.id, "repeats a key that must be unique"));
            }
            sum = sum.wrapping_add(self.hasher.hash_one((entry.bytes, entry.id)));
            entry.bytes.clone_into(&mut last_key);
            last_id = entry.id;
        }
        Ok(sum)
    }

    /// Keys with a NULL may repeat, and only the row's values tell whether this is one. A stale key is let be.
    fn must_be_unique(&mut self, id: RowId, key: &[u8]) -> Result<bool> {
        if !self.reader.fetch(id, false)? {
            return Ok(false);
        }
        self.indexer.compute_keys(&mut self.reader)?;
        Ok(self.indexer.packed_keys() == Some(key) && self.indexer.entry.must_be_unique(&self.reader.registers.values))
    }

    fn find_difference(&mut self) -> Result<Error> {
        let (tree, mut cursor) = (self.indexer.entry.tree.clone(), Cursor::default());
        cursor.open_index(Bound::Unbounded, Bound::Unbounded, Direction::Forward);
        while let Some(entry) = cursor.next(self.reader.host.txn(), &tree, &self.reader.snapshot)? {
            runtime::yield_point()?;
            if !self.reader.fetch(entry.id, false)? {
                return Ok(self.fault(entry.id, "has no row in the table"));
            }
            self.expect(entry.id)?;
            if self.indexer.keys().all(|key| key != entry.bytes) {
                return Ok(self.fault(entry.id, "has another key than the row"));
            }
        }
        self.reader.cursor.open_table();
        while let Some(id) = self.reader.next()? {
            self.expect(id)?;
            for key in self.indexer.keys() {
                let entry = storage::index_entry(key, id)?;
                cursor.open_index(Bound::Included(&entry), Bound::Included(&entry), Direction::Forward);
                if cursor.next(self.reader.host.txn(), &tree, &self.reader.snapshot)?.is_none() {
                    return Ok(self.fault(id, "is missing"));
                }
            }
        }
        Ok(tree.damaged("its entries are not those of the table's rows"))
    }
}
