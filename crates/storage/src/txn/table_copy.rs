//! Copies a table into a new tree while others go on writing it. Rows keep their ids and their writers, and so their `ctid`
//! and `xmin`. `rewrite.rs` says what older snapshots see of the copy.
//!
//! 1. From the start, the source notes the key of every write. One pass over its version headers adds the keys whose last
//!    writer the copy's snapshot does not see.
//! 2. The rows that the snapshot sees are loaded into the target.
//! 3. Each round of catching up takes a new snapshot and then the noted keys, and writes what that snapshot sees of those. The
//!    target is then exactly the table as of that snapshot. A key whose last writer is still unseen is noted again.
//! 4. The caller locks the writers out, runs one more round, and finishes.
//!
//! InnoDB's online DDL and `pg_repack` do the same with a log of the changes. Keys are enough here, since the source's versions
//! can be read as of any snapshot.

use std::sync::atomic::Ordering::{Release, SeqCst};

use base::{Result, RowId, SqlState, Xid};
use pager::{Access, Page};
use wal::Purpose;

use super::ids::IdCounter;
use super::rewrite::Rewrite;
use super::toast;
use super::{Backdating, IndexLoader, Snapshot, Txn};
use crate::btree::node::{Node, Searchable};
use crate::btree::page_op::PageOp;
use crate::btree::{ROW_ID_BYTES, Seek, TableKey, Tree, row_key, split_row_id};
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::undo::UndoAddress;
use crate::mvcc::version::{Splice, Version};
use crate::recovery::wal_record::Record;

/// Stands for the time of a change that older snapshots must never be shown, such as one by the copying transaction.
const UNCOMMITTED: Csn = Csn(u64::MAX);

pub struct TableCopy {
    source: Tree,
    target: Tree,
    /// What the target is being brought up to.
    snapshot: Snapshot,
    /// The keys of the current round.
    changed: Vec<TableKey>,
    last_change: Csn,
    /// Whether the target has the source's entries as they are stored, and so shares their undo.
    is_verbatim: bool,
    loader: IndexLoader,
}

impl Drop for TableCopy {
    fn drop(&mut self) {
        self.source.changed_keys().watch(false);
    }
}

impl TableCopy {
    /// Step 1. The transaction has made `target`, and its lock keeps other copies of `source` from being made.
    pub fn begin(txn: &mut Txn, source: &Tree, target: &Tree) -> Result<TableCopy> {
        source.changed_keys().watch(true);
        txn.backdate(target, Backdating::ForAll);
        let mut copy = TableCopy {
            source: source.clone(),
            target: target.clone(),
            snapshot: txn.latest_snapshot(),
            changed: Vec::new(),
            last_change: Csn(0),
            is_verbatim: false,
            loader: IndexLoader::new(target),
        };
        if let Some(rewrite) = source.0.rewrite.get() {
            copy.last_change = rewrite.last_change.min(commit_of(txn, rewrite.by)?);
        }
        let horizon = txn.core().commit_log.horizon();
        let read = source.for_each_entry(|key, value| {
            let version = Version::of(value).0;
            if version.writer < horizon {
                return Ok(());
            } else if !txn.is_visible(version, &copy.snapshot)? {
                source.changed_keys().note(key);
            }
            // The newest version that counts may lie under one that is not committed.
            let seen = txn.seen_version(version, None, &copy.snapshot)?;
            if let Some(seen) = seen.filter(|seen| !seen.has(Version::BACKDATED)) {
                copy.last_change = copy.last_change.max(commit_of(txn, seen.writer)?);
            }
            Ok(())
        });
        match read {
            // No older snapshot has seen the table without the rows that are to be lost.
            Err(error) if error.code == SqlState::DATA_CORRUPTED && txn.losses.is_some() => {
                copy.last_change = UNCOMMITTED
            }
            read => read?,
        }
        Ok(copy)
    }

    pub fn target(&self) -> &Tree {
        &self.target
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot
    }

    /// Whether an open snapshot sees an earlier state of the table, which only [`TableCopy::load_verbatim`] keeps for it.
    pub fn has_history_to_keep(&self, txn: &Txn) -> bool {
        oldest_snapshot(txn) < self.last_change
    }

    /// Step 2, for rows that keep their bytes.
    pub fn load_verbatim(&mut self, txn: &mut Txn) -> Result<()> {
        self.is_verbatim = true;
        let (source, oldest, mut body, mut value) = (self.source.clone(), oldest_snapshot(txn), Vec::new(), Vec::new());
        source.for_each_entry(|key, stored| {
            let Some(version) = self.version_to_copy(txn, stored, oldest, &mut body)? else { return Ok(()) };
            version.with_bytes(|header| header.clone_into(&mut value));
            value.extend_from_slice(&body);
            self.loader.push_entry(txn, key, &value)
        })?;
        self.end_load(txn)
    }

    /// Takes an entry back to what the snapshot sees. `None` if no snapshot can see it alive.
    fn version_to_copy(
        &self,
        txn: &mut Txn,
        stored: &[u8],
        oldest: Csn,
        body: &mut Vec<u8>,
    ) -> Result<Option<Version>> {
        let (newest, newest_body) = Version::of(stored);
        newest_body.clone_into(body);
        let Some(version) = txn.seen_version(newest, Some(body), &self.snapshot)? else { return Ok(None) };
        if version.has(Version::DELETED) {
            if commit_of(txn, version.writer)? <= oldest {
                return Ok(None);
            }
            self.target.note_delete_mark();
        }
        Ok(Some(version))
    }

    /// Step 2, for one row with new bytes. Rows must come in the order of their ids, and [`TableCopy::end_load`] after the last.
    pub fn load_row(&mut self, txn: &mut Txn, id: RowId, writer: Xid, row: &[u8]) -> Result<()> {
        let (form, body) = txn.toast_row(&self.target, row)?;
        backdated(writer, form).with_bytes(|header| self.loader.push_parts(txn, &row_key(id), &[header, &body]))
    }

    pub fn end_load(&mut self, txn: &mut Txn) -> Result<()> {
        std::mem::replace(&mut self.loader, IndexLoader::new(&self.target)).finish(txn)
    }

    /// Begins a round of step 3, and gives the ids of the rows that may have changed. The target still has their old versions.
    pub fn begin_round(&mut self, txn: &mut Txn) -> Result<Vec<RowId>> {
        let previous = std::mem::replace(&mut self.snapshot, txn.latest_snapshot());
        txn.release(previous);
        self.changed = self.source.changed_keys().take()?.into_iter().collect();
        for key in &self.changed {
            runtime::yield_point()?;
            let newest = self.source.read_leaf(Seek::At(key), Access::Normal)?.value().map(|it| Version::of(it).0);
            if let Some(newest) = newest
                && !txn.is_visible(newest, &self.snapshot)?
            {
                self.source.changed_keys().note(key);
            }
        }
        if !self.changed.is_empty() {
            self.last_change = self.last_change.max(self.snapshot.csn);
        }
        Ok(self.changed.iter().filter(|key| key.len() == ROW_ID_BYTES).map(|key| split_row_id(key).1).collect())
    }

    /// Does the round's writes, if the rows keep their bytes.
    pub fn catch_up_verbatim(&mut self, txn: &mut Txn) -> Result<()> {
        let (oldest, mut body) = (oldest_snapshot(txn), Vec::new());
        for key in &self.changed {
            runtime::yield_point()?;
            let stored = self.source.read_leaf(Seek::At(key), Access::Normal)?.value().map(<[u8]>::to_vec);
            let version = match stored {
                Some(stored) => self.version_to_copy(txn, &stored, oldest, &mut body)?,
                None => None,
            };
            self.overwrite(txn, key, version.map(|version| (version, &body[..])))?;
        }
        Ok(())
    }

    /// Does one of the round's writes, for a row with new bytes: gives it a writer and a body, or removes it.
    pub fn catch_up_row(&mut self, txn: &mut Txn, id: RowId, new: Option<(Xid, &[u8])>) -> Result<()> {
        let key = row_key(id);
        let old_chunks = match self.target.read_leaf(Seek::At(&key), Access::Normal)?.value().map(Version::of) {
            Some((version, body)) => toast::toast_pointer(version, body)?,
            None => None,
        };
        if let Some(pointer) = old_chunks {
            txn.delete_chunks(&self.target, pointer)?;
        }
        let Some((writer, row)) = new else { return self.overwrite(txn, &key, None) };
        let (form, body) = txn.toast_row(&self.target, row)?;
        self.overwrite(txn, &key, Some((backdated(writer, form), &body)))
    }

    /// Sets or removes an entry of the target. It needs no undo, since a rollback drops the whole tree.
    fn overwrite(&self, txn: &mut Txn, key: &[u8], new: Option<(Version, &[u8])>) -> Result<()> {
        let tree = &self.target;
        txn.prepare_to_change(tree)?;
        loop {
            let mut leaf = tree.write_leaf(key, Purpose::Change)?;
            let index = leaf.index;
            let op = match (leaf.value(), new) {
                (None, None) => return Ok(()),
                (None, Some((version, body))) => PageOp::Insert { index, key, version, body },
                (Some(_), None) => PageOp::Remove { index, count: 1 },
                (Some(old), Some((version, body))) => {
                    PageOp::Patch { index, version, splice: Splice::between(Version::of(old).1, body) }
                }
            };
            let (growth, used) = (op.growth(&leaf.page), leaf.page.used());
            if growth <= leaf.page.room() {
                tree.dead_ranges().invalidate(key, key, Xid::default);
                tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
                tree.merge_if_thin(leaf, used, key);
                return Ok(());
            }
            drop(leaf);
            tree.make_room(key, growth, txn.core().commit_log.horizon(), Purpose::Change)?;
        }
    }

    /// Step 4. Nobody may have written the source since the last round's snapshot, or with no round since the start.
    pub fn finish(self, txn: &mut Txn) {
        txn.release(self.snapshot);
        txn.backdate(&self.target, Backdating::None);
        self.source.0.has_been_copied.store(true, SeqCst);
        let by = txn.xid.expect("making a tree assigns one");
        if self.is_verbatim {
            self.target.0.remade_by.store(self.source.0.remade_by.load(SeqCst), SeqCst);
        }
        let rewrite = match self.is_verbatim {
            true => self.source.0.rewrite.get().copied(),
            false => Some(Rewrite { by, last_change: self.last_change }),
        };
        if let Some(rewrite) = rewrite {
            self.target.0.rewrite.get_or_init(|| rewrite);
        }
        if self.is_verbatim {
            // Chunks have come with numbers of their own, so the greatest must be sought afresh.
            self.target.0.ids.next(IdCounter::OutOfLine).store(0, Release);
        }
    }
}

/// The header of a row with new bytes, which has no earlier version and which every snapshot sees.
fn backdated(writer: Xid, form: u8) -> Version {
    Version { writer, undo: UndoAddress::NONE, flags: Version::FIRST | Version::BACKDATED | form }
}

fn commit_of(txn: &Txn, writer: Xid) -> Result<Csn> {
    match txn.core().commit_log.status(writer)? {
        Status::Committed { csn, .. } => Ok(csn),
        _ => Ok(UNCOMMITTED),
    }
}

fn oldest_snapshot(txn: &Txn) -> Csn {
    txn.core().slots.active_snapshots(txn.core().commit_log.visible()).oldest
}

impl Tree {
    /// Calls `visit` on the key and the value of every entry, deleted or not, with no latch held.
    pub(super) fn for_each_entry(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        self.for_each_leaf(|leaf, first| {
            (first..leaf.count()).map(|index| leaf.cell(index)).try_for_each(|(key, value)| visit(key, value))
        })
    }

    /// Calls `visit` on a copy of each leaf, with the first of its slots that an earlier leaf has not had.
    pub(super) fn for_each_leaf(&self, mut visit: impl FnMut(&Page, usize) -> Result<()>) -> Result<()> {
        let (mut from, mut fence) = (Vec::new(), Vec::new());
        loop {
            runtime::interleave();
            runtime::yield_point()?;
            let leaf = self.read_leaf(Seek::At(&from), Access::Bulk)?;
            if leaf.upper.is_some_and(|upper| !upper.copy_to(&mut fence)) {
                continue;
            }
            let page = Box::new(*leaf.page);
            let first = leaf.index;
            let is_last = leaf.upper.is_none();
            drop(leaf);
            visit(&page, first)?;
            if is_last {
                return Ok(());
            }
            from.clone_from(&fence);
        }
    }
}
