//! What an operator can see of the engine.

use std::sync::atomic::Ordering::Relaxed;

use base::{TreeId, Xid};
use pager::{Durability, PAGE_BYTES};

use crate::engine::Engine;
use crate::locks::LockInfo;
use crate::mvcc::commit_log::CommitLogStats;
use crate::recovery::checkpointer::CheckpointStats;

/// Counters since the start. None is written by a read that finds its pages in the pool.
pub struct Stats<'a> {
    pub pool: &'a pager::Stats,
    /// Whether most pages bypass the operating system's cache now.
    pub uses_direct_io: bool,
    pub wal: &'a wal::Stats,
    pub checkpoints: &'a CheckpointStats,
    pub commit_log: &'a CommitLogStats,
    /// How many transactions with an id have ended, and in how many groups.
    pub transactions_ended: u64,
    pub groups: u64,
    pub entries_purged: u64,
    /// Transactions that are being undone in the background.
    pub pending_rollbacks: usize,
    /// Large deletes whose index entries have not been swept yet.
    pub deletion_vectors: usize,
    /// Undo and spilled statuses, in the pool or on the disk.
    pub scratch_bytes: u64,
    /// Every transaction before this is seen as ended by every snapshot.
    pub horizon: Xid,
    pub next_xid: Xid,
    /// How much durable WAL the archive lacks, if there is one.
    pub unarchived_bytes: u64,
    pub archive_failures: u64,
}

/// The page in one frame of the pool.
pub struct BufferInfo {
    /// `None` for a page of undo.
    pub tree: Option<TreeId>,
    pub page: u32,
    pub is_dirty: bool,
    pub usage: u8,
}

#[derive(Default)]
pub struct OldestSnapshot {
    /// The label of the session that has it.
    pub session: u32,
    /// The undo that is kept for it.
    pub undo_bytes: u64,
}

/// What the control file says of the last checkpoint.
pub struct ControlInfo {
    pub redo: base::Lsn,
    pub next_xid: Xid,
    pub oldest_open_xid: Option<Xid>,
    pub segment_bytes: u64,
}

impl Engine {
    /// The id that the next transaction to write will get.
    pub fn next_xid(&self) -> Xid {
        self.0.commit_log.next_xid()
    }

    pub fn control(&self) -> ControlInfo {
        let control = self.0.control.lock();
        let oldest_open_xid = control.open_txns.keys().next().copied();
        ControlInfo {
            redo: control.redo,
            next_xid: control.next_xid,
            oldest_open_xid,
            segment_bytes: control.segment_bytes,
        }
    }

    /// A tree's file, relative to the data directory if it lies there.
    pub fn path_of(&self, tree: &crate::Tree) -> base::Result<std::path::PathBuf> {
        let path = self.0.tree_registry.path_of(tree.options().tablespace, tree.id())?;
        Ok(path.strip_prefix(&self.0.directory.root).map_or_else(|_| path.clone(), Into::into))
    }

    pub fn stats(&self) -> Stats<'_> {
        let core = &self.0;
        let archived = match core.archive.archived.load(Relaxed) {
            0 => core.wal.start_of_kept().0,
            known => known,
        };
        Stats {
            pool: &core.pool.stats,
            uses_direct_io: core.pool.uses_direct_io(),
            wal: &core.wal.stats,
            checkpoints: &core.checkpointer.stats,
            commit_log: &core.commit_log.stats,
            transactions_ended: core.commit_log.publishing.endings.load(Relaxed),
            groups: core.commit_log.publishing.groups.load(Relaxed),
            entries_purged: core.purge.entries_removed.load(Relaxed),
            pending_rollbacks: core.rollbacks.len(),
            deletion_vectors: core.deletion_vectors.all().len(),
            scratch_bytes: core.scratch.pages_in_use() * PAGE_BYTES as u64,
            horizon: core.commit_log.horizon(),
            next_xid: core.commit_log.next_xid(),
            unarchived_bytes: core.wal.durable().0.saturating_sub(archived),
            archive_failures: core.archive.failures.load(Relaxed),
        }
    }

    /// One item for each frame of the pool.
    pub fn buffers(&self) -> impl ExactSizeIterator<Item = Option<BufferInfo>> {
        (0..self.0.pool.capacity()).map(|index| {
            let pager::Buffer { file, page, is_dirty, usage } = self.0.pool.buffer(index)?;
            let tree = (file.spec.durability != Durability::Scratch).then_some(TreeId(file.spec.identity));
            Some(BufferInfo { tree, page: page.0, is_dirty, usage })
        })
    }

    /// The snapshot that holds purge back, if any.
    pub fn oldest_snapshot(&self) -> Option<OldestSnapshot> {
        let (snapshot, pages) = *self.0.purge.kept.lock();
        let (_, slot) = self.0.slots.iter().find(|(_, slot)| slot.oldest_snapshot() == snapshot)?;
        Some(OldestSnapshot { session: slot.label.load(Relaxed), undo_bytes: (pages * PAGE_BYTES) as u64 })
    }

    /// Fails if a write would, for want of disk space.
    pub fn check_writable(&self) -> base::Result<()> {
        self.0.pool.check_writable().and_then(|()| self.0.wal.make_room(wal::Purpose::Change))
    }

    pub fn locks(&self) -> Vec<LockInfo> {
        self.0.locks.list(&self.0.slots)
    }

    /// The labels of the sessions that hold, or are ahead in the queue for, what the session with this label waits for.
    pub fn blockers(&self, label: u32) -> Vec<u32> {
        let (slots, locks) = (&self.0.slots, &self.0.locks);
        let waiters = slots.iter().filter(|(_, slot)| slot.label.load(Relaxed) == label);
        let blockers = waiters.flat_map(|(id, _)| locks.blockers(slots, id));
        let mut labels: Vec<_> = blockers.map(|id| slots.get(id).label.load(Relaxed)).collect();
        labels.sort_unstable();
        labels.dedup();
        labels
    }
}
