//! A transaction's part in [deletion vectors](crate::mvcc::deletion_vector): making one, reading under it, and taking it back.

use std::sync::Arc;

use base::{Error, Result, RowId};
use wal::Purpose;

use super::rollback::retry_until_done;
use super::write::{LastWriter, SpilledStatus};
use super::{Snapshot, Txn};
use crate::btree::Tree;
use crate::mvcc::deletion_vector::{DeletionVector, RowSet, VectorId};
use crate::mvcc::undo::{MAX_UNDO_BYTES, UndoAddress};
use crate::recovery::wal_record::RecordKind;

/// A scan tests each entry against each of its index's vectors.
const MAX_VECTORS_OF_INDEX: usize = 8;
/// Marking an entry and purging it costs about as much as a sweep spends on so many pages.
const SWEPT_PAGES_PER_ENTRY: u64 = 4;

impl Txn {
    /// Whether to leave so many entries of an index to a deletion vector. At SERIALIZABLE, each key that is written must be
    /// held against those that have been read.
    pub fn should_sweep(&self, index: &Tree, entries: u64) -> bool {
        entries * SWEPT_PAGES_PER_ENTRY >= index.pages()
            && index.options().logged
            && self.serializable.is_none()
            && index.deletion_vectors().all().len() < MAX_VECTORS_OF_INDEX
    }

    /// Deletes all entries of some rows in these indexes of a table. The transaction has just deleted the rows, and has not
    /// read the indexes since.
    pub fn delete_entries_of(&mut self, mut rows: RowSet, table: &Tree, indexes: &[&Tree]) -> Result<()> {
        let xid = self.prepare_to_write(true)?;
        assert!(self.undo.last != UndoAddress::NONE, "the rows have been deleted");
        rows.0.optimize();
        let id = VectorId { xid, undo: self.undo.last.0 };
        let vector = DeletionVector::new(id, indexes.iter().map(|index| index.id()).collect(), rows);
        let (core, mut buffer) = (self.core(), Vec::new());
        core.publish_vector(&vector);
        table.keep_ids_clear_of(indexes[0]);
        for piece in vector.encode().chunks(MAX_UNDO_BYTES - size_of::<u64>()) {
            core.wal.make_room(Purpose::Change)?;
            core.wal.append(&id.record(RecordKind::VectorPiece, piece, &mut buffer).to_vec());
        }
        Ok(())
    }

    /// Withdraws the vectors that were made after the undo record at `target`.
    #[inline]
    pub(super) fn withdraw_vectors_after(&mut self, target: UndoAddress) {
        let core = self.core();
        for vector in core.deletion_vectors.all().iter().filter(|vector| Some(vector.id.xid) == self.xid) {
            if target == UndoAddress::NONE
                || self.undo.position_of(vector.version().undo) > self.undo.position_of(target)
            {
                retry_until_done(|| core.wal.make_room(Purpose::Finish));
                core.withdraw_vector(vector);
            }
        }
    }

    /// The vectors of an index whose rows the snapshot sees as deleted.
    #[cold]
    pub(crate) fn visible_vectors(&mut self, index: &Tree, snapshot: &Snapshot) -> Result<Vec<Arc<DeletionVector>>> {
        let mut visible = Vec::new();
        for vector in index.deletion_vectors().all() {
            if self.is_visible(vector.version(), snapshot)? {
                visible.push(vector);
            }
        }
        Ok(visible)
    }

    /// Who has deleted a row's entries by a vector, whatever the snapshot. It never parks.
    #[inline]
    pub(super) fn deleter_of(&self, index: &Tree, id: RowId) -> Result<Option<LastWriter>, SpilledStatus> {
        let Some(vector) = index.deletion_vectors().of_row(id) else { return Ok(None) };
        let deleter = self.fate_of_writer(vector.version())?;
        // The rollback may have come since we found the vector, and its release of the rows with it.
        Ok(deleter.filter(|_| !vector.is_withdrawn()))
    }
}

impl Tree {
    /// Keeps a table from giving new rows the ids in an index's vectors (DV3). It would, if those were its last rows, and it
    /// has been opened or copied since. Call it before inserting.
    pub fn keep_ids_clear_of(&self, index: &Tree) {
        for vector in index.deletion_vectors().all() {
            self.skip_row_ids_to(vector.rows.0.max().unwrap_or(0) + 1);
        }
    }

    #[inline]
    pub(super) fn require_undeleted(&self, id: RowId) -> Result<()> {
        match self.deletion_vectors().of_row(id) {
            None => Ok(()),
            Some(_) => Err(Error::internal(format!("DV3: row {} is in a deletion vector of {self:?}", id.0))),
        }
    }
}
