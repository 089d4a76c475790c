//! Bulk loading: a leaf is filled in private, and then attached to its tree and logged whole.

use base::{Error, Result, RowId};
use pager::{PAGE_BYTES, Page, PageNo};

use super::Txn;
use super::ids::IdCounter;
use super::index::entry_key;
use super::toast::MAX_INLINE_BYTES;
use crate::btree::node::{CAPACITY, Node, PageKind, Searchable, TABLE_LEAF_BYTES, cell_bytes};
use crate::btree::{ROW_ID_BYTES, Tree, TreeKind, row_key, split_row_id};
use crate::mvcc::undo::{Undo, UndoAddress};
use crate::mvcc::version::Version;
use crate::recovery::wal_record::Record;

/// An index's fill factor is 90%, since it takes new keys everywhere, and each of those needs a version header.
const INDEX_LEAF_BYTES: usize = CAPACITY - CAPACITY / 10;
/// Taking a whole leaf out again costs about as much as undoing this many entries.
const LEAF_UNDO_COST: u64 = 8;
pub const MAX_BATCH_ROWS: usize = 8192;

fn empty_leaf() -> Box<Page> {
    let mut leaf = Box::new([0; PAGE_BYTES]);
    leaf.format(PageKind::Node, 0, PageNo(0));
    leaf
}

impl Txn {
    /// Inserts up to [`MAX_BATCH_ROWS`] rows under consecutive ids, and returns the first. Give it a few hundred kB at a time. A small batch costs
    /// what single inserts do.
    pub fn insert_many(&mut self, table: &Tree, mut rows: &[&[u8]]) -> Result<RowId> {
        assert!(rows.len() <= MAX_BATCH_ROWS, "a batch's ids must fit between two that are skipped");
        let first = RowId(table.reserve_ids(IdCounter::Rows, rows.len() as u64)?);
        let (mut next, mut is_loading) = (first, false);
        while !rows.is_empty() {
            runtime::interleave();
            let mut bytes = 0;
            let fits = |row: &&&[u8]| {
                bytes += cell_bytes(ROW_ID_BYTES, Version::BYTES + row.len());
                row.len() <= MAX_INLINE_BYTES && bytes <= TABLE_LEAF_BYTES
            };
            let batch = &rows[..rows.iter().take_while(fits).count().max(1)];
            // The rest of a load gets a page too, if it is not tiny. The next load then need not split it.
            let is_worth_a_page = bytes > if is_loading { TABLE_LEAF_BYTES / 4 } else { TABLE_LEAF_BYTES };
            is_loading = batch.len() > 2 && is_worth_a_page && self.append_leaf(table, next, batch)?;
            if !is_loading {
                for (id, row) in (next.0..).zip(batch) {
                    self.insert_as(table, RowId(id), row)?;
                }
            }
            next.0 += batch.len() as u64;
            rows = &rows[batch.len()..];
        }
        Ok(first)
    }

    /// Fills a new tree with what another holds now. Rows keep their ids, so a table's indexes can be copied too.
    pub fn copy_tree(&mut self, source: &Tree, target: &Tree) -> Result<()> {
        let (snapshot, mut loader, mut body) = (self.latest_snapshot(), IndexLoader::new(target), Vec::new());
        let vectors = self.visible_vectors(source, &snapshot)?;
        let horizon = self.core().commit_log.horizon();
        source.for_each_leaf(|leaf, first| {
            let is_settled = |index| {
                let version = Version::of(leaf.value(index)).0;
                version.writer < horizon && !version.has(Version::DELETED)
            };
            if first == 0 && vectors.is_empty() && leaf.used() > CAPACITY / 2 && (0..leaf.count()).all(is_settled) {
                return loader.push_leaf(self, leaf);
            }
            for (key, value) in (first..leaf.count()).map(|index| leaf.cell(index)) {
                let (newest, newest_body) = Version::of(value);
                newest_body.clone_into(&mut body);
                let seen = self.seen_version(newest, Some(&mut body), &snapshot)?;
                let is_in_vector = vectors.iter().any(|vector| vector.rows.contains(split_row_id(key).1));
                let Some(seen) = seen.filter(|seen| !seen.has(Version::DELETED) && !is_in_vector) else { continue };
                let version = match source.options().kind {
                    TreeKind::Index if body.is_empty() => Version::FROZEN,
                    _ => Version { undo: UndoAddress::NONE, flags: seen.flags & Version::TOASTED, ..seen },
                };
                version.with_bytes(|header| loader.push_parts(self, key, &[header, &body]))?;
            }
            Ok(())
        })?;
        self.release(snapshot);
        loader.finish(self)
    }

    /// Adds the rows as one new leaf. False if another transaction's rows are in the way.
    fn append_leaf(&mut self, table: &Tree, first: RowId, rows: &[&[u8]]) -> Result<bool> {
        let writer = self.prepare_to_write(table.options().logged)?;
        let undo = self.write_undo(table, Undo::Appended { first, count: rows.len() as u64 })?;
        let mut leaf = empty_leaf();
        Version { writer, undo, flags: Version::FIRST | table.backdating_flag(writer) }.with_bytes(|header| {
            for (index, row) in rows.iter().enumerate() {
                leaf.insert(index, &row_key(RowId(first.0 + index as u64)), &[header, row]);
            }
        });
        self.begin_record(table, undo);
        let attached = table.attach_leaf(&leaf, &self.record)?;
        if attached {
            self.note_written(LEAF_UNDO_COST, table.options().logged);
            for key in (0..leaf.count()).map(|index| leaf.key(index)) {
                table.changed_keys().note(key);
                self.note_write(table, Some(key))?;
            }
        }
        Ok(attached)
    }
}

/// Fills a new, empty index that this transaction created, from entries in order. They are frozen, and have no undo: if
/// the transaction rolls back, the whole tree goes.
pub struct IndexLoader {
    index: Tree,
    leaf: Box<Page>,
    entry: Vec<u8>,
}

impl IndexLoader {
    pub fn new(index: &Tree) -> IndexLoader {
        IndexLoader { index: index.clone(), leaf: empty_leaf(), entry: Vec::new() }
    }

    pub fn push(&mut self, txn: &mut Txn, key: &[u8], id: RowId) -> Result<()> {
        let mut entry = std::mem::take(&mut self.entry);
        entry_key(key, id, &mut entry)?;
        self.push_entry(txn, &entry, &[])?;
        self.entry = entry;
        Ok(())
    }

    /// Takes a key and a value as they are stored.
    pub(super) fn push_entry(&mut self, txn: &mut Txn, key: &[u8], value: &[u8]) -> Result<()> {
        self.push_parts(txn, key, &[value])
    }

    /// Takes the value in parts.
    #[inline]
    pub(super) fn push_parts(&mut self, txn: &mut Txn, key: &[u8], value: &[&[u8]]) -> Result<()> {
        let leaf_bytes = match self.index.options().kind {
            TreeKind::Index => INDEX_LEAF_BYTES,
            // Chunks never grow, and two fill a page.
            TreeKind::Table if key.len() > ROW_ID_BYTES => CAPACITY,
            TreeKind::Table => TABLE_LEAF_BYTES,
        };
        if self.leaf.used() + cell_bytes(key.len(), value.iter().map(|part| part.len()).sum()) > leaf_bytes {
            self.flush(txn)?;
        }
        let count = self.leaf.count();
        if count > 0 && self.leaf.key(count - 1) >= key {
            return Err(out_of_order());
        }
        self.leaf.insert(count, key, value);
        Ok(())
    }

    /// Takes a whole leaf as it is.
    fn push_leaf(&mut self, txn: &mut Txn, leaf: &Page) -> Result<()> {
        self.flush(txn)?;
        self.attach(txn, leaf)
    }

    pub fn finish(mut self, txn: &mut Txn) -> Result<()> {
        self.flush(txn)
    }

    fn flush(&mut self, txn: &mut Txn) -> Result<()> {
        if self.leaf.count() > 0 {
            self.attach(txn, &self.leaf)?;
            self.leaf.format(PageKind::Node, 0, PageNo(0));
        }
        Ok(())
    }

    fn attach(&self, txn: &mut Txn, leaf: &Page) -> Result<()> {
        txn.prepare_to_write(self.index.options().logged)?;
        let is_attached = self.index.attach_leaf(leaf, &Record::redo_only(self.index.id()).to_vec())?;
        if is_attached { Ok(()) } else { Err(out_of_order()) }
    }
}

fn out_of_order() -> Error {
    Error::internal("an index was loaded out of order")
}
