//! Rollback: taking entries back to the versions that a transaction found.
//!
//! An entry is undone by its own version chain, so the work can be done in any order, by anyone, and more than once (U3).
//! That is why no compensation records are needed. The transaction's chain only supplies the keys, a batch at a time, and each
//! batch is sorted so that every tree is visited in its own order.
//!
//! A small rollback is done by its session. A large one is handed to the background, as in SQL Server's accelerated database
//! recovery (Antonopoulos and others, 2019), and so is every transaction that a crash has cut short. Such a transaction is
//! *aborting*: it has given up its locks, and readers pass over its versions as they did while it ran. A writer that meets one
//! of its entries undoes that entry on the spot.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use base::{Lsn, Result, RowId, SqlState, Xid};
use pager::{Access, PAGE_BYTES, PageNo};
use runtime::Mutex;
use wal::Purpose;

use super::Txn;
use crate::backup::Marker;
use crate::btree::node::{Node, Searchable};
use crate::btree::page_op::PageOp;
use crate::btree::{Tree, row_key, split_row_id};
use crate::engine::Core;
use crate::mvcc::commit_log::Status;
use crate::mvcc::group_update::TxnEnd;
use crate::mvcc::purge::PurgeWork;
use crate::mvcc::undo::{Undo, UndoAddress, UndoRecord};
use crate::mvcc::version::{Splice, Version};
use crate::recovery::wal_record::Record;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const IO_ERROR_TRIES: u32 = 10;
/// A batch takes at most this much undo, and no more than a quarter of the pool, where it must stay until it is applied.
const MAX_BATCH_BYTES: usize = 32 << 20;
/// Sorting more keys than this would keep a worker from its other connections.
const MAX_WORKER_SORT_KEYS: usize = 10_000;

/// Retries work that can neither fail nor be left half done. It waits for disk space. Any other error that persists ends
/// the process, and leaves the work to recovery.
pub(super) fn retry_until_done<T>(mut attempt: impl FnMut() -> Result<T>) -> T {
    let mut failures = 0;
    loop {
        match attempt() {
            Ok(done) => return done,
            Err(error) if error.is_shortage() => {}
            Err(error) if error.code == SqlState::IO_ERROR && failures < IO_ERROR_TRIES => failures += 1,
            Err(error) => runtime::fatal(&error.context("while rolling back a transaction")),
        }
        runtime::pause(RETRY_PAUSE);
    }
}

/// An aborting transaction.
pub(crate) struct Rollback {
    pub xid: Xid,
    /// The newest record that is left to undo.
    pub last: UndoAddress,
    pub pages: Vec<PageNo>,
    pub set_aside_bytes: u64,
}

/// The aborting transactions, oldest first. The purge task works on them, so that no tree's file is removed meanwhile.
#[derive(Default)]
pub(crate) struct Rollbacks {
    queue: Mutex<VecDeque<Rollback>>,
    /// The queue's length, which spares a writer the look-up of an entry's writer while it is zero.
    len: AtomicUsize,
}

impl Rollbacks {
    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    pub fn add(&self, rollback: Rollback) {
        let mut queue = self.queue.lock();
        queue.push_back(rollback);
        self.len.store(queue.len(), Release);
    }

    pub fn for_each(&self, visit: impl FnMut(&Rollback)) {
        self.queue.lock().iter().for_each(visit);
    }
}

/// The keys of some consecutive undo records.
struct Batch {
    keys: Vec<u8>,
    targets: Vec<Target>,
    /// The batch's oldest record, and the one before that.
    oldest: UndoAddress,
    rest: UndoAddress,
}

struct Target {
    tree: Tree,
    key: Range<usize>,
    /// If it is the first of some rows that were appended together, their number.
    appended: u64,
}

impl Txn {
    /// Undoes the entries that were written after the record at `target`.
    pub(super) fn undo_to(&mut self, target: UndoAddress) {
        while self.undo.last != target {
            assert!(self.undo.last != UndoAddress::NONE, "a savepoint lies on its transaction's undo chain");
            self.undo.last = retry_until_done(|| {
                let batch = self.core().read_batch(self.undo.last, target)?;
                // Only the batch's own changes are undone. An older change of a row may have index entries that are still to
                // come, and the row stays locked until then.
                let first = self.undo.position_of(batch.oldest);
                let is_undone = |version: Version| {
                    Some(version.writer) == self.xid
                        && version.undo != UndoAddress::NONE
                        && self.undo.position_of(version.undo) >= first
                };
                self.core().undo_batch(&batch, is_undone).map(|()| batch.rest)
            });
            self.slot.txn_entry.set_last(self.undo.last);
        }
    }

    /// Whether an entry in a latched leaf must be undone before it is used.
    #[inline]
    pub(super) fn is_aborting(&self, version: Version) -> bool {
        let core = self.core();
        core.rollbacks.len() > 0 && core.commit_log.try_status(version.writer) == Ok(Status::Aborting)
    }

    /// Undoes one entry of an aborting transaction. The caller holds no latch.
    #[cold]
    pub(super) fn undo_on_the_spot(&mut self, tree: &Tree, key: &[u8], xid: Xid) -> Result<()> {
        // The transaction may end meanwhile. A snapshot keeps its undo from being freed under us.
        self.with_latest_snapshot(|txn, _| {
            txn.core().undo_entry(tree, key, Purpose::Change, |version| version.writer == xid, &mut Vec::new())
        })
    }
}

impl Core {
    /// Undoes one batch of the oldest aborting transaction, or ends that. False if there is none.
    pub(crate) fn continue_rollback(&self) -> Result<bool> {
        let Rollbacks { queue, len } = &self.rollbacks;
        let Some((xid, last)) = queue.lock().front().map(|oldest| (oldest.xid, oldest.last)) else { return Ok(false) };
        if last != UndoAddress::NONE {
            let batch = self.read_batch(last, UndoAddress::NONE)?;
            self.undo_batch(&batch, |version| version.writer == xid)?;
            queue.lock()[0].last = batch.rest;
            return Ok(true);
        }
        self.wal.make_room(Purpose::Finish)?;
        let (csn, lsn) = self.end_alone(TxnEnd { xid, commits: false, logged: true, observed: Lsn(0) });
        let mut queue = queue.lock();
        let Rollback { pages, set_aside_bytes, .. } = queue.pop_front().expect("only this task takes from the queue");
        len.store(queue.len(), Release);
        drop(queue);
        self.wal.give_back(set_aside_bytes);
        self.purge.enqueue(PurgeWork { xid, csn, lsn, pages, ..PurgeWork::default() });
        Ok(true)
    }

    /// Reads a chain from `last` back towards `target`.
    fn read_batch(&self, last: UndoAddress, target: UndoAddress) -> Result<Batch> {
        let mut batch = Batch { keys: Vec::new(), targets: Vec::new(), oldest: last, rest: last };
        let (mut bytes, max_bytes) = (0, MAX_BATCH_BYTES.min(self.pool.capacity() * PAGE_BYTES / 4));
        let (mut body, mut trees) = (Vec::new(), Vec::<Tree>::new());
        while batch.rest != target && bytes < max_bytes {
            runtime::interleave();
            let (previous, id) = self.scratch.copy_undo(batch.rest, &mut body)?;
            (batch.oldest, batch.rest) = (batch.rest, previous);
            bytes += body.len() + size_of::<Target>();
            let tree = match trees.iter().rev().take(16).find(|tree| tree.id() == id) {
                Some(tree) => tree.clone(),
                None => match self.tree_registry.find(id) {
                    Some(tree) => trees.push_mut(tree).clone(),
                    None => continue,
                },
            };
            if tree.is_abandoned() || tree.file().is_closed() {
                continue;
            }
            let (start, mut appended) = (batch.keys.len(), 0);
            match Undo::decode(&body)? {
                Undo::Inserted { key } | Undo::Replaced { key, .. } => batch.keys.extend_from_slice(key),
                Undo::Appended { first, count } => {
                    batch.keys.extend(row_key(first));
                    appended = count;
                }
                Undo::CreatedTree(_) | Undo::DroppedTree => continue,
            }
            batch.targets.push(Target { tree, key: start..batch.keys.len(), appended });
        }
        // Tables come last, since a row is the lock on its index entries.
        let Batch { keys, targets, .. } = &mut batch;
        let is_long = targets.len() > MAX_WORKER_SORT_KEYS;
        let mut sort = || {
            targets.sort_unstable_by_key(|it| (!it.tree.options().is_derived, it.tree.id(), &keys[it.key.clone()]));
        };
        if is_long {
            runtime::blocking(sort)
        } else {
            sort()
        }
        Ok(batch)
    }

    fn undo_batch(&self, batch: &Batch, is_undone: impl Fn(Version) -> bool) -> Result<()> {
        let mut body = Vec::new();
        for Target { tree, key, appended } in &batch.targets {
            runtime::interleave();
            let key = &batch.keys[key.clone()];
            let outcome = match appended {
                _ if tree.file().is_closed() => continue,
                0 => self.undo_entry(tree, key, Purpose::Finish, &is_undone, &mut body),
                &count => remove_appended(tree, split_row_id(key).1, count, &is_undone),
            };
            self.unless_damaged(tree, outcome)?;
        }
        Ok(())
    }

    /// Takes the outcome of work on a tree that cannot be left out. `None` if the work has met damage, for which the tree is
    /// then condemned.
    pub(crate) fn unless_damaged<T>(&self, tree: &Tree, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(done) => return Ok(Some(done)),
            Err(error) => tree.tolerate_damage(error, &self.config)?,
        }
        tree.condemn();
        // A restore from a sound backup must learn of this too.
        self.mark(Marker::Condemned(tree.id())).map(|_| None)
    }

    /// Takes an entry back, in one step, to its newest version that is not undone. It is removed if there is none.
    fn undo_entry(
        &self,
        tree: &Tree,
        key: &[u8],
        purpose: Purpose,
        is_undone: impl Fn(Version) -> bool,
        body: &mut Vec<u8>,
    ) -> Result<()> {
        // The version in the leaf, and the one that `body` has been taken back to.
        let (mut seen, mut restored) = (None, None);
        loop {
            let mut leaf = tree.write_leaf(key, purpose)?;
            let Some((newest, newest_body)) = leaf.value().map(Version::of).filter(|entry| is_undone(entry.0)) else {
                return Ok(());
            };
            if seen.replace(newest) != Some(newest) {
                newest_body.clone_into(body);
                restored = Some(newest);
                // Most entries take one step, whose undo is in the pool, and then the leaf can stay latched.
                let scratch = &self.scratch;
                if newest.has(Version::FIRST) {
                    restored = None;
                } else if let Some(page) =
                    scratch.pool.shared_if_resident(&scratch.file, newest.undo.page(), Access::Normal)
                {
                    restored = Some(UndoRecord::at(&page, newest.undo.offset())?.replaced(Some(body))?);
                }
            }
            if restored.is_some_and(&is_undone) {
                drop(leaf);
                while let Some(version) = restored.filter(|&version| is_undone(version)) {
                    restored = self.scratch.version_before(version, Some(body))?;
                }
                continue;
            }
            let horizon = self.commit_log.horizon();
            let op = match restored {
                // Purge may have come for the old version while ours hid it, and will not come again.
                Some(version) if !version.is_dead(horizon) => {
                    PageOp::Patch { index: leaf.index, version, splice: Splice::between(newest_body, body) }
                }
                _ => PageOp::Remove { index: leaf.index, count: 1 },
            };
            let (growth, used) = (op.growth(&leaf.page), leaf.page.used());
            if growth > leaf.page.room() {
                drop(leaf);
                tree.make_room(key, growth, horizon, purpose)?;
                continue;
            }
            tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
            tree.merge_if_thin(leaf, used, key);
            return Ok(());
        }
    }
}

/// Removes whichever of the rows are still there.
fn remove_appended(table: &Tree, first: RowId, count: u64, is_undone: impl Fn(Version) -> bool) -> Result<()> {
    let (mut next, end) = (first, row_key(RowId(first.0 + count)));
    while row_key(next) < end {
        let key = row_key(next);
        let mut leaf = table.write_leaf(&key, Purpose::Finish)?;
        let (index, used) = (leaf.index, leaf.page.used());
        let is_appended =
            |&index: &usize| leaf.page.key(index) < &end[..] && is_undone(Version::of(leaf.page.value(index)).0);
        let count = if leaf.found { (index..leaf.page.count()).take_while(is_appended).count() } else { 0 };
        next.0 += count.max(1) as u64;
        if count > 0 {
            let mut record = Record::redo_only(table.id()).to_vec();
            table.change(&mut record, leaf.number, &mut leaf.page, PageOp::Remove { index, count });
            table.merge_if_thin(leaf, used, &key);
        }
    }
    Ok(())
}
