//! An index's entries, and the check of unique keys. An entry is a key and a row id, and is written only by the transaction
//! that has locked that row. Entries are versioned like rows, so an index answers visibility by itself.

use base::{Result, RowId, Xid, bail};
use pager::{Access, Page};

use super::Txn;
use super::write::{LastWriter, SpilledStatus, WritableLeaf};
use crate::Direction;
use crate::btree::node::{MAX_CELL_BYTES, Node, Searchable, cell_bytes};
use crate::btree::{ROW_ID_BYTES, Seek, Tree, row_key, split_row_id};
use crate::locks::{Holder, shard_hash};
use crate::mvcc::commit_log::Status;
use crate::mvcc::version::Version;

/// The longest index key. A longer one is refused with 54000.
pub const MAX_KEY_BYTES: usize = 3900;
const _: () = assert!(cell_bytes(MAX_KEY_BYTES + ROW_ID_BYTES, Version::BYTES) <= MAX_CELL_BYTES);

/// Another row's entry for the same unique key.
enum Conflict {
    Live(RowId),
    /// Whether the entry stays depends on how this running transaction ends.
    Undecided(Holder),
    Unknown(Obstacle),
}

/// What must be seen to, with no latch held, before an entry can be judged.
enum Obstacle {
    Spilled(SpilledStatus),
    /// The entry with this key must be undone.
    Aborting(Vec<u8>, Xid),
}

pub struct Neighbour {
    pub key: Vec<u8>,
    pub id: RowId,
    pub undecided: Option<InProgressWriter>,
}

/// A transaction whose end decides whether an entry stays.
#[derive(Clone, Copy)]
pub struct InProgressWriter(Holder);

pub(super) fn entry_key(key: &[u8], id: RowId, entry: &mut Vec<u8>) -> Result<()> {
    if key.len() > MAX_KEY_BYTES {
        bail!(PROGRAM_LIMIT_EXCEEDED, "index row size {} exceeds maximum {MAX_KEY_BYTES}", key.len());
    }
    entry.clear();
    entry.extend_from_slice(key);
    entry.extend_from_slice(&row_key(id));
    Ok(())
}

/// An entry's whole key, to bound a [`crate::Cursor`] by.
pub fn index_entry(key: &[u8], id: RowId) -> Result<Vec<u8>> {
    let mut entry = Vec::new();
    entry_key(key, id, &mut entry).map(|()| entry)
}

impl Txn {
    /// Adds an entry. No key may be a prefix of another, and a row is written before its index entries.
    pub fn index_insert(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<()> {
        index.require_undeleted(id)?;
        self.with_entry_key(key, id, |txn, entry| txn.put_unchecked(index, entry, 0, Some(&[])))
    }

    pub fn index_delete(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<()> {
        self.with_entry_key(key, id, |txn, entry| txn.put_unchecked(index, entry, Version::DELETED, None))
    }

    /// Whether the newest version of the index has the entry. The row must be locked.
    pub fn index_has(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<bool> {
        if index.deletion_vectors().of_row(id).is_some() {
            return Ok(false);
        }
        self.with_entry_key(key, id, |txn, entry| {
            Ok(txn.latch_leaf(index, entry)?.value().is_some_and(|value| !Version::of(value).0.has(Version::DELETED)))
        })
    }

    /// Inserts, unless another row has the key, which is then returned. It waits for undecided writers of the key.
    pub fn index_insert_unique(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<Option<RowId>> {
        self.index_insert_unique_by(index, key, key.len(), id)
    }

    /// Like [`Txn::index_insert_unique`], where only the key's first `unique_bytes` must be unique. No such part may be a
    /// prefix of another.
    pub fn index_insert_unique_by(
        &mut self,
        index: &Tree,
        key: &[u8],
        unique_bytes: usize,
        id: RowId,
    ) -> Result<Option<RowId>> {
        index.require_undeleted(id)?;
        self.with_entry_key(key, id, |txn, entry| {
            loop {
                match txn.try_unique(index, entry, &key[..unique_bytes])? {
                    None => return Ok(None),
                    // At SERIALIZABLE, a transaction that has looked for the key and not seen it gets 40001 rather than a
                    // duplicate-key error.
                    Some(Conflict::Live(row)) => return txn.note_write(index, Some(entry)).map(|()| Some(row)),
                    Some(Conflict::Undecided(holder)) => txn.wait_for_release(holder)?,
                    Some(Conflict::Unknown(obstacle)) => txn.clear(index, obstacle)?,
                }
            }
        })
    }

    /// The row that would make [`Txn::index_insert_unique`] fail, whatever the snapshot. It waits as that does.
    pub fn index_find_unique(&mut self, index: &Tree, key: &[u8]) -> Result<Option<RowId>> {
        self.with_entry_key(key, RowId(0), |txn, entry| {
            loop {
                match txn.find_conflict(index, entry, key)? {
                    None => return Ok(None),
                    Some(Conflict::Live(row)) => return Ok(Some(row)),
                    Some(Conflict::Undecided(holder)) => txn.wait_for_release(holder)?,
                    Some(Conflict::Unknown(obstacle)) => txn.clear(index, obstacle)?,
                }
            }
        })
    }

    #[inline]
    fn with_entry_key<T>(
        &mut self,
        key: &[u8],
        id: RowId,
        run: impl FnOnce(&mut Txn, &[u8]) -> Result<T>,
    ) -> Result<T> {
        let mut entry = std::mem::take(&mut self.key);
        let result = entry_key(key, id, &mut entry).and_then(|()| run(self, &entry));
        self.key = entry;
        result
    }

    /// Nearly always all of a key's entries belong in one leaf, whose latch then makes the check and the insert one step.
    fn try_unique(&mut self, index: &Tree, entry: &[u8], key: &[u8]) -> Result<Option<Conflict>> {
        loop {
            let leaf = self.latch_leaf(index, entry)?;
            if let Some(conflict) = self.conflict_in_leaf(index, &leaf.page, leaf.index, entry, key) {
                return Ok(Some(conflict));
            }
            if self.may_reach_beyond(&leaf, key) {
                drop(leaf);
                return self.try_unique_across_leaves(index, entry, key);
            }
            if self.put(index, leaf, entry, 0, Some(&[]))? {
                return Ok(None);
            }
        }
    }

    /// Whether a neighbouring leaf may hold entries with this unique key.
    fn may_reach_beyond(&mut self, leaf: &WritableLeaf<'_>, key: &[u8]) -> bool {
        let count = leaf.page.count();
        let fence = &mut self.fence;
        if let Some(lower) = leaf.lower
            && (leaf.index == 0 || leaf.page.key(0).starts_with(key))
            && (!lower.copy_to(fence) || (fence.starts_with(key) && fence != key))
        {
            return true;
        }
        if let Some(upper) = leaf.upper
            && (leaf.index == count || leaf.page.key(count - 1).starts_with(key))
        {
            return !upper.copy_to(fence) || fence.starts_with(key);
        }
        false
    }

    /// The unique check for a key whose entries may span leaves. It inserts first and looks afterwards, so that an insert
    /// that checks a single leaf meanwhile either sees us or is seen. A lock on the key's hash keeps two who come here from
    /// seeing each other.
    #[cold]
    fn try_unique_across_leaves(&mut self, index: &Tree, entry: &[u8], key: &[u8]) -> Result<Option<Conflict>> {
        let engine = self.engine.clone();
        let _key_lock = engine.0.unique_key_locks[shard_hash(key) % engine.0.unique_key_locks.len()].lock();
        if let Some(conflict) = self.find_conflict(index, entry, key)? {
            return Ok(Some(conflict));
        }
        let before = self.savepoint();
        self.put_unchecked(index, entry, 0, Some(&[]))?;
        let conflict = self.find_conflict(index, entry, key)?;
        if conflict.is_some() {
            self.rollback_to(before);
        }
        Ok(conflict)
    }

    fn find_conflict(&mut self, index: &Tree, entry: &[u8], key: &[u8]) -> Result<Option<Conflict>> {
        let (mut from, mut fence) = (key.to_vec(), Vec::new());
        loop {
            let leaf = index.read_leaf(Seek::At(&from), Access::Normal)?;
            match (self.conflict_in_leaf(index, &leaf.page, leaf.index, entry, key), leaf.upper) {
                (None, Some(upper)) if !upper.copy_to(&mut fence) => {}
                (None, Some(_)) if fence.starts_with(key) => from.clone_from(&fence),
                (conflict, _) => return Ok(conflict),
            }
        }
    }

    /// Looks at the entries around `index` that have the unique `key` of `entry`, and another row.
    fn conflict_in_leaf(
        &mut self,
        tree: &Tree,
        page: &Page,
        index: usize,
        entry: &[u8],
        key: &[u8],
    ) -> Option<Conflict> {
        let same_key = |&index: &usize| page.key(index).starts_with(key);
        let run = (0..index).rev().take_while(same_key).chain((index..page.count()).take_while(same_key));
        run.map(|index| page.cell(index)).filter(|cell| cell.0 != entry).find_map(|cell| self.as_conflict(tree, cell))
    }

    /// The conflict that another row's entry stands for. `None` if the entry is deleted for good.
    #[inline]
    fn as_conflict(&mut self, index: &Tree, (entry, value): (&[u8], &[u8])) -> Option<Conflict> {
        let version = Version::of(value).0;
        match self.writer_of(version) {
            Err(spilled) => return Some(Conflict::Unknown(Obstacle::Spilled(spilled))),
            Ok(LastWriter::Aborting(xid)) => return Some(Conflict::Unknown(Obstacle::Aborting(entry.to_vec(), xid))),
            Ok(LastWriter::Running(holder)) => return Some(Conflict::Undecided(holder)),
            Ok(LastWriter::Committed(status)) if version.has(Version::DELETED) => self.follow_deletion(status),
            Ok(LastWriter::Committed(status)) => self.depend_on(status),
            Ok(LastWriter::Me) => {}
        }
        if version.has(Version::DELETED) {
            return None;
        }
        let id = split_row_id(entry).1;
        match self.deleter_of(index, id) {
            Err(spilled) => return Some(Conflict::Unknown(Obstacle::Spilled(spilled))),
            Ok(None | Some(LastWriter::Aborting(_))) => return Some(Conflict::Live(id)),
            Ok(Some(LastWriter::Running(holder))) => return Some(Conflict::Undecided(holder)),
            Ok(Some(LastWriter::Committed(status))) => self.follow_deletion(status),
            Ok(Some(LastWriter::Me)) => {}
        }
        None
    }

    /// Takes a key that a commit has freed. If the transaction's snapshot is older than that, it sees both rows.
    fn follow_deletion(&mut self, status: Status) {
        self.depend_on(status);
        if matches!((status, self.first_snapshot), (Status::Committed { csn, .. }, Some(first)) if csn > first.csn) {
            self.may_see_duplicates = true;
        }
    }

    /// For a unique key that was inserted by other means than [`Txn::index_insert_unique`].
    pub fn note_unique_insert(&mut self) {
        self.may_see_duplicates |= self.first_snapshot.is_some();
    }

    /// Whether its snapshots may show two rows with one unique key: its own, and one that has since been deleted.
    #[inline]
    pub fn may_see_duplicates(&self) -> bool {
        self.may_see_duplicates
    }

    #[cold]
    fn clear(&mut self, index: &Tree, obstacle: Obstacle) -> Result<()> {
        match obstacle {
            Obstacle::Spilled(spilled) => self.load_spilled(spilled),
            Obstacle::Aborting(entry, xid) => self.undo_on_the_spot(index, &entry, xid),
        }
    }

    /// The nearest entry on one side of `(key, id)` that is there or may yet be, whatever the snapshot, among those whose
    /// keys begin with `prefix`.
    pub fn index_neighbour(
        &mut self,
        index: &Tree,
        (key, id): (&[u8], RowId),
        prefix: &[u8],
        direction: Direction,
    ) -> Result<Option<Neighbour>> {
        let mut from = Vec::new();
        let mut fence = Vec::new();
        let forward = direction == Direction::Forward;
        entry_key(key, id, &mut from)?;
        if forward {
            // The least key above this one.
            from.push(0);
        }
        while from.starts_with(prefix) {
            runtime::yield_point()?;
            let leaf = index.read_leaf(if forward { Seek::At(&from) } else { Seek::Before(&from) }, Access::Normal)?;
            let count = if forward { leaf.page.count() - leaf.index } else { leaf.index };
            let cells =
                (0..count).map(|step| leaf.page.cell(if forward { leaf.index + step } else { leaf.index - 1 - step }));
            let found = cells
                .take_while(|cell| cell.0.starts_with(prefix))
                .find_map(|cell| Some((cell.0, self.as_conflict(index, cell)?)));
            match (found, if forward { leaf.upper } else { leaf.lower }) {
                (Some((_, Conflict::Unknown(obstacle))), _) => {
                    drop(leaf);
                    self.clear(index, obstacle)?;
                }
                (Some((entry, conflict)), _) => {
                    let (key, id) = split_row_id(entry);
                    let undecided =
                        if let Conflict::Undecided(holder) = conflict { Some(InProgressWriter(holder)) } else { None };
                    return Ok(Some(Neighbour { key: key.to_vec(), id, undecided }));
                }
                (None, Some(bound)) if bound.copy_to(&mut fence) => from.clone_from(&fence),
                (None, Some(_)) => {}
                (None, None) => break,
            }
        }
        Ok(None)
    }

    /// Waits for an undecided entry's writer. Look at the entry again afterwards: the writer may only have released some
    /// other row.
    pub fn wait_for(&mut self, InProgressWriter(holder): InProgressWriter) -> Result<()> {
        self.wait_for_release(holder)
    }
}
