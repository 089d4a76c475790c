//! Deletion vectors: how a large DELETE leaves the indexes as they are.
//!
//! Marking a row's entry costs a descent, an undo record and a WAL record in each index, and purge then pays as much again. So
//! a statement that deletes many rows marks only the rows. For the indexes it publishes the set of their ids, as Delta Lake and
//! Iceberg do for their files. Whoever sees that statement takes every entry with such an id for deleted. Once all do, purge
//! [sweeps](super::sweep) the entries away in one pass over each index, and withdraws the vector. A rollback only withdraws it.
//!
//! DV1. A vector is published before it is logged, and withdrawn before that is logged. A checkpoint saves those that are
//!      published once it has its redo point.
//! DV2. A vector is withdrawn before its rows are restored or unlocked, or else after the last of its entries has gone. So a
//!      scan that takes a tree's vectors before it reads a leaf misses none that it needs.
//! DV3. No new row gets an id that is in a vector of its indexes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use base::codec::{Put, Reader};
use base::{Error, Result, RowId, TreeId, Xid};
use roaring::RoaringTreemap;
use runtime::Mutex;

use crate::engine::Core;
use crate::mvcc::undo::UndoAddress;
use crate::mvcc::version::Version;
use crate::recovery::wal_record::{Record, RecordKind};

/// A set of rows of one table.
#[derive(Default)]
pub struct RowSet(pub(crate) RoaringTreemap);

impl RowSet {
    #[inline]
    pub fn insert(&mut self, id: RowId) {
        self.0.insert(id.0);
    }

    #[inline]
    pub(crate) fn contains(&self, id: RowId) -> bool {
        self.0.contains(id.0)
    }
}

/// The deleting transaction, and the undo record of the last row that the statement deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VectorId {
    pub xid: Xid,
    pub undo: u64,
}

impl VectorId {
    /// A WAL record about this vector. `buffer` holds its undo part.
    pub fn record<'a>(self, kind: RecordKind, piece: &[u8], buffer: &'a mut Vec<u8>) -> Record<'a> {
        buffer.clear();
        buffer.put_u64(self.undo);
        buffer.put(piece);
        Record { undo: buffer, ..Record::ending(kind, self.xid) }
    }

    /// The vector that a record is about, and the piece of it that the record has.
    pub fn of<'a>(record: &Record<'a>) -> Result<(VectorId, &'a [u8])> {
        let mut reader = Reader::new(record.undo);
        Ok((VectorId { xid: record.xid, undo: reader.u64()? }, reader.rest()))
    }
}

pub(crate) struct DeletionVector {
    pub id: VectorId,
    pub indexes: Vec<TreeId>,
    pub rows: RowSet,
    is_withdrawn: AtomicBool,
}

impl DeletionVector {
    pub fn new(id: VectorId, indexes: Vec<TreeId>, rows: RowSet) -> Arc<DeletionVector> {
        Arc::new(DeletionVector { id, indexes, rows, is_withdrawn: AtomicBool::new(false) })
    }

    /// The header that its entries would have if they had been marked.
    pub fn version(&self) -> Version {
        Version { writer: self.id.xid, undo: UndoAddress(self.id.undo), flags: Version::DELETED }
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn.load(SeqCst)
    }

    /// Its indexes, and then its rows in the portable format of Roaring bitmaps.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_varint(self.indexes.len() as u64);
        for index in &self.indexes {
            out.put_varint(index.0);
        }
        self.rows.0.serialize_into(&mut out).expect("writing to memory cannot fail");
        out
    }

    pub fn decode(id: VectorId, bytes: &[u8]) -> Result<Arc<DeletionVector>> {
        let mut reader = Reader::new(bytes);
        let indexes = (0..reader.varint()?).map(|_| reader.varint().map(TreeId)).collect::<Result<_>>()?;
        let rows = RoaringTreemap::deserialize_from(reader.rest())
            .map_err(|cause| Error::corrupted(format!("a deletion vector is malformed: {cause}")))?;
        Ok(DeletionVector::new(id, indexes, RowSet(rows)))
    }
}

/// The published vectors of one index, or of all.
#[derive(Default)]
pub(crate) struct DeletionVectors {
    /// Spares nearly everyone the mutex.
    any: AtomicBool,
    list: Mutex<Vec<Arc<DeletionVector>>>,
}

impl DeletionVectors {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.any.load(SeqCst)
    }

    #[inline]
    pub fn all(&self) -> Vec<Arc<DeletionVector>> {
        if self.is_empty() { Vec::new() } else { self.list.lock().clone() }
    }

    /// The one that has the row. A row is deleted only once.
    #[inline]
    pub fn of_row(&self, id: RowId) -> Option<Arc<DeletionVector>> {
        if self.is_empty() { None } else { self.list.lock().iter().find(|vector| vector.rows.contains(id)).cloned() }
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<DeletionVector>>)) {
        let mut list = self.list.lock();
        change(&mut list);
        self.any.store(!list.is_empty(), SeqCst);
    }
}

impl Core {
    /// Changes the lists that a vector belongs on.
    fn change_lists_of(&self, vector: &DeletionVector, change: impl Fn(&mut Vec<Arc<DeletionVector>>)) {
        for index in vector.indexes.iter().filter_map(|&id| self.tree_registry.find(id)) {
            index.deletion_vectors().change(&change);
        }
        self.deletion_vectors.change(change);
    }

    pub(crate) fn publish_vector(&self, vector: &Arc<DeletionVector>) {
        self.change_lists_of(vector, |list| list.push(Arc::clone(vector)));
    }

    /// The WAL must have room for a record.
    pub(crate) fn withdraw_vector(&self, vector: &DeletionVector) {
        vector.is_withdrawn.store(true, SeqCst);
        self.change_lists_of(vector, |list| list.retain(|other| other.id != vector.id));
        self.wal.append(&vector.id.record(RecordKind::VectorWithdrawn, &[], &mut Vec::new()).to_vec());
    }
}
