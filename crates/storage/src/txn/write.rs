//! The one path by which a transaction changes an entry, and the one by which it learns who else has.
//!
//! Under the leaf's exclusive latch, [`Txn::put`] writes the undo record, changes the page, and appends one WAL record that
//! holds both. None of those can fail or park (ST4).

use std::sync::atomic::Ordering::{Acquire, Release};

use base::{Result, Xid};
use pager::{ExclusivePage, PageNo};
use wal::Purpose;

use super::Txn;
use crate::btree::node::Node;
use crate::btree::page_op::PageOp;
use crate::btree::{Leaf, Tree, TreeKind, TreeOptions};
use crate::locks::Holder;
use crate::mvcc::commit_log::Status;
use crate::mvcc::undo::{Undo, UndoAddress};
use crate::mvcc::version::{Splice, Version};
use crate::recovery::wal_record::{Record, RecordKind};

/// A transaction reserves WAL space for its rollback in steps of this size. Smaller transactions share a common reserve.
const SET_ASIDE_STEP_BYTES: u64 = 64 << 10;
/// What the WAL record of a rollback takes beyond the undo that it applies.
const COMPENSATION_BYTES: u64 = 32;

pub(super) type WritableLeaf<'t> = Leaf<'t, ExclusivePage<'t>>;

/// Who wrote an entry's newest version.
pub(super) enum LastWriter {
    Me,
    Running(Holder),
    /// The entry must be undone before it is used.
    Aborting(Xid),
    Committed(Status),
}

/// A transaction whose page of the commit log is not in the pool, so that reading its status would park.
pub(super) struct SpilledStatus(Xid, PageNo);

impl Txn {
    /// Assigns an id, and lets the checkpointer throttle the writer. It may park, so it comes before the leaf is latched.
    #[inline]
    pub(super) fn prepare_to_write(&mut self, logged: bool) -> Result<Xid> {
        let xid = self.assign_xid()?;
        let core = &self.engine.0;
        core.pool.check_writable()?;
        if logged {
            if !self.writes.logged {
                self.slot.txn_entry.is_logged.store(true, Release);
                self.writes.logged = true;
            }
            core.throttle_writer(core.wal.end())?;
        }
        Ok(xid)
    }

    #[inline]
    pub(super) fn prepare_to_change(&mut self, tree: &Tree) -> Result<()> {
        self.prepare_to_write(tree.options().logged)?;
        if runtime::simulated_race() {
            runtime::yield_now();
        }
        Ok(())
    }

    /// The leaf for a write of `key`, whose entry there is not an aborting transaction's.
    #[inline]
    pub(super) fn latch_leaf<'t>(&mut self, tree: &'t Tree, key: &[u8]) -> Result<WritableLeaf<'t>> {
        self.prepare_to_change(tree)?;
        loop {
            let leaf = tree.write_leaf(key, Purpose::Change)?;
            match leaf.value().map(|value| Version::of(value).0) {
                Some(version) if self.is_aborting(version) => {
                    drop(leaf);
                    self.undo_on_the_spot(tree, key, version.writer)?;
                }
                _ => return Ok(leaf),
            }
        }
    }

    /// Makes `body` the newest version of `key`, or with no body keeps the old one. If it must first make room (ST4), it
    /// unlatches the leaf, makes that room, and returns false: the caller must then look at the entry afresh.
    #[inline]
    pub(super) fn put(
        &mut self,
        tree: &Tree,
        mut leaf: WritableLeaf<'_>,
        key: &[u8],
        mut flags: u8,
        body: Option<&[u8]>,
    ) -> Result<bool> {
        let (core, index) = (&self.engine.0, leaf.index);
        let writer = self.xid.expect("latching the leaf has assigned one");
        debug_assert!(self.writes.logged || !tree.options().logged, "a checkpoint must know of this transaction");
        flags |= tree.backdating_flag(writer);
        self.undo_body.clear();
        let splice = match leaf.value().map(Version::of) {
            None => {
                flags |= Version::FIRST;
                Undo::Inserted { key }.encode(&mut self.undo_body);
                None
            }
            Some((before, old)) => {
                debug_assert!(
                    before.writer == writer
                        || !matches!(
                            core.commit_log.try_status(before.writer),
                            Ok(Status::Running(_) | Status::Aborting)
                        ),
                    "ST2: {writer} overwrites an entry that {} has locked",
                    before.writer
                );
                let splice = body.map_or(Splice::keeping(old.len()), |body| Splice::between(old, body));
                let is_delete = flags & Version::DELETED != 0;
                Undo::Replaced { key, before, splice: splice.reverse(old), is_delete }.encode(&mut self.undo_body);
                if body.is_none() {
                    flags |= before.flags & Version::TOASTED;
                }
                if before.writer == writer {
                    flags |= before.flags & Version::KEY_CHANGED;
                }
                Some(splice)
            }
        };
        let op = |undo| match (Version { writer, undo, flags }, splice) {
            (version, Some(splice)) => PageOp::Patch { index, version, splice },
            (version, None) => PageOp::Insert { index, key, version, body: body.unwrap_or_default() },
        };

        let growth = op(UndoAddress::NONE).growth(&leaf.page);
        if growth > leaf.page.room() {
            drop(leaf);
            return tree.make_room(key, growth, core.commit_log.horizon(), Purpose::Change).map(|()| false);
        }
        let Some(address) = self.undo.try_write(&core.scratch, tree.id(), &self.undo_body) else {
            drop(leaf);
            return self.make_undo_room().map(|()| false);
        };
        if flags & Version::DELETED != 0 {
            tree.note_delete_mark();
            self.writes.has_deletes = true;
        }
        tree.dead_ranges().invalidate(key, key, || core.commit_log.horizon());
        tree.changed_keys().note(key);
        self.begin_record(tree, address);
        tree.change(&mut self.record, leaf.number, &mut leaf.page, op(address));
        drop(leaf);
        self.note_written(1, tree.options().logged);
        self.note_write(tree, Some(key)).map(|()| true)
    }

    /// Starts the `record` of a write, whose undo part is `undo_body` and lies at `address`.
    #[inline]
    pub(super) fn begin_record(&mut self, tree: &Tree, address: UndoAddress) {
        self.slot.txn_entry.set_last(self.undo.last);
        self.record.clear();
        let xid = self.xid.unwrap_or_default();
        Record { kind: RecordKind::Write, xid, tree: tree.id(), undo: &self.undo_body, address }
            .encode(&mut self.record);
    }

    /// Counts a write that costs as much to undo as so many entries, and reserves WAL space for that.
    #[inline]
    pub(super) fn note_written(&mut self, entries: u64, logged: bool) {
        self.writes.entries += entries;
        if logged {
            self.writes.rollback_bytes += self.undo_body.len() as u64 + COMPENSATION_BYTES;
            if self.writes.rollback_bytes >= self.writes.set_aside_bytes + SET_ASIDE_STEP_BYTES / 8 {
                self.writes.set_aside_bytes += SET_ASIDE_STEP_BYTES;
                self.core().wal.set_aside(SET_ASIDE_STEP_BYTES);
            }
        }
    }

    #[cold]
    fn make_undo_room(&mut self) -> Result<()> {
        let filled = self.undo.make_room(&self.engine.0.scratch, &self.undo_body)?;
        self.slot.txn_entry.state.lock().pages.extend(filled);
        Ok(())
    }

    fn set_undo_body(&mut self, undo: Undo<'_>) {
        self.undo_body.clear();
        undo.encode(&mut self.undo_body);
    }

    /// Writes an undo record while no latch is held.
    pub(super) fn write_undo(&mut self, tree: &Tree, undo: Undo<'_>) -> Result<UndoAddress> {
        self.set_undo_body(undo);
        loop {
            match self.undo.try_write(&self.engine.0.scratch, tree.id(), &self.undo_body) {
                Some(address) => return Ok(address),
                None => self.make_undo_room()?,
            }
        }
    }

    /// Finds out what became of the writer of a version in a latched leaf. It never parks.
    #[inline]
    pub(super) fn writer_of(&self, version: Version) -> Result<LastWriter, SpilledStatus> {
        let writer = self.fate_of_writer(version)?;
        Ok(writer.unwrap_or_else(|| unreachable!("an entry names {}, which has been rolled back", version.writer)))
    }

    /// The same for any version. `None` if its writer has been rolled back.
    #[inline]
    pub(super) fn fate_of_writer(&self, version: Version) -> Result<Option<LastWriter>, SpilledStatus> {
        if Some(version.writer) == self.xid {
            return Ok(Some(LastWriter::Me));
        }
        let Self { engine, .. } = self;
        let commit_log = &engine.0.commit_log;
        let status = || commit_log.try_status(version.writer).map_err(|page| SpilledStatus(version.writer, page));
        let mut seen = status()?;
        if let Status::Running(slot) = seen {
            // If the writer still runs after we have read its count of releases, its end will raise that count, so we
            // cannot miss it.
            let releases = engine.0.slots.get(slot).releases.load(Acquire);
            seen = status()?;
            if seen == Status::Running(slot) {
                return Ok(Some(LastWriter::Running(Holder { slot, releases })));
            }
        }
        if seen == Status::Aborting {
            return Ok(Some(LastWriter::Aborting(version.writer)));
        }
        let Status::Committed { csn, .. } = seen else { return Ok(None) };
        if csn.0 != 0 && csn > commit_log.visible() {
            // We are about to build on this commit, so our next snapshot must include it. Its group is just finishing:
            // taking the latch waits for that.
            drop(commit_log.publishing.latch.shared());
        }
        Ok(Some(LastWriter::Committed(seen)))
    }

    #[cold]
    pub(super) fn load_spilled(&self, SpilledStatus(xid, page): SpilledStatus) -> Result<()> {
        self.core().commit_log.load(xid, page)
    }

    /// A write depends on the commit that it follows, whether or not its snapshot sees that.
    #[inline]
    pub(super) fn depend_on(&mut self, status: Status) {
        if let Status::Committed { lsn, .. } = status {
            self.observe(lsn);
        }
    }

    /// The tree is gone again if the transaction rolls back.
    pub fn create_tree(&mut self, options: TreeOptions) -> Result<Tree> {
        let xid = self.prepare_to_write(true)?;
        let id = self.core().tree_registry.next_id();
        self.set_undo_body(Undo::CreatedTree(options));
        self.slot.txn_entry.state.lock().created.insert(id);
        let record = Record { tree: id, undo: &self.undo_body, ..Record::ending(RecordKind::Write, xid) };
        let tree = self.core().tree_registry.create(record, options)?;
        self.note_written(1, true);
        self.writes.created.push(tree.clone());
        Ok(tree)
    }

    /// Takes effect at commit. The caller's locks must keep all others away from the tree, but for readers of a table that it
    /// has locked to [alter](crate::LockMode::Alter): the tree is kept for those until their transactions end.
    pub fn drop_tree(&mut self, tree: &Tree) -> Result<()> {
        self.prepare_to_write(true)?;
        self.core().wal.make_room(Purpose::Change)?;
        self.set_undo_body(Undo::DroppedTree);
        self.slot.txn_entry.state.lock().dropping.insert(tree.id());
        self.begin_record(tree, UndoAddress::NONE);
        self.core().wal.append(&self.record);
        self.note_written(1, true);
        self.writes.dropped.push(tree.clone());
        if tree.options().kind == TreeKind::Index { Ok(()) } else { self.note_write(tree, None) }
    }
}
