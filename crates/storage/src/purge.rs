//! Purge: the background task that clears up after transactions, so that there is nothing to vacuum.
//!
//! It removes a deleted entry as soon as no snapshot sees it alive, even while older snapshots stay open. It frees undo
//! behind the oldest snapshot, removes the files of dropped trees, and moves the commit log's marks. It never acts on a
//! commit that is not durable.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use base::{Lsn, Result, Xid};
use pager::{Access, PageNo};
use runtime::{Alarm, Mutex, Padded};
use wal::Purpose;

use crate::commit_log::{Csn, Status};
use crate::engine::Core;
use crate::record::Record;
use crate::slots::Census;
use crate::tree::node::Node;
use crate::tree::op::{self, PageOp};
use crate::tree::{Seek, Tree};
use crate::txn::Txn;
use crate::undo::{Undo, UndoAddress};
use crate::version::Version;

const BUSY_ROUND: Duration = Duration::from_millis(10);
const IDLE_ROUND: Duration = Duration::from_millis(100);
/// Under an old snapshot, candidates for the horizon are kept only this many ids apart.
const CANDIDATE_SPACING: u64 = 4096;
const SWEPT_LEAVES_A_ROUND: usize = 128;

/// What a transaction leaves to be done.
#[derive(Default)]
pub(crate) struct Legacy {
    pub xid: Xid,
    pub csn: Csn,
    pub lsn: Lsn,
    /// Its last undo record, if it deleted anything.
    pub deletes: UndoAddress,
    pub trees: Vec<Tree>,
    pub pages: Vec<PageNo>,
}

pub(crate) struct Purge {
    inbox: Padded<Mutex<Vec<Legacy>>>,
    orphans: Sender<Txn>,
    alarm: Alarm,
    stopping: AtomicBool,
    /// Set if it stopped with no deleted entry left anywhere.
    finished: AtomicBool,
    pub entries_removed: AtomicU64,
    /// The oldest snapshot at the last round, and how many pages of undo were waiting for it.
    pub kept: Mutex<(Csn, usize)>,
}

impl Purge {
    /// The task owns the receiver, since an orphan keeps the engine alive.
    pub fn new() -> (Purge, Receiver<Txn>) {
        let (orphans, receiver) = channel();
        let (inbox, alarm, stopping, finished, entries_removed, kept) = Default::default();
        (Purge { inbox, orphans, alarm, stopping, finished, entries_removed, kept }, receiver)
    }

    /// Most transactions leave nothing, and cost nothing here.
    #[inline]
    pub fn bequeath(&self, legacy: Legacy) {
        if legacy.deletes != UndoAddress::NONE || !legacy.trees.is_empty() || !legacy.pages.is_empty() {
            self.inbox.lock().push(legacy);
        }
    }

    /// Frees undo pages once every snapshot has reached `csn`.
    pub fn free_later(&self, csn: Csn, pages: Vec<PageNo>) {
        self.bequeath(Legacy { csn, pages, ..Legacy::default() });
    }

    pub fn adopt(&self, orphan: Txn) {
        let _ = self.orphans.send(orphan);
        self.alarm.ring();
    }

    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.alarm.ring();
    }

    pub fn has_finished(&self) -> bool {
        self.finished.load(SeqCst)
    }
}

/// A committed transaction's deletes.
#[derive(Clone, Copy)]
struct Deletes {
    xid: Xid,
    csn: Csn,
    last: UndoAddress,
}

struct Purger<'a> {
    core: &'a Core,
    /// In the order of their arrival, which for one session is the order of its transactions.
    fresh: VecDeque<Legacy>,
    /// Deletes of entries that some snapshot still sees, by that witness.
    witnessed: BTreeMap<Csn, Vec<Deletes>>,
    pages: VecDeque<(Csn, Vec<PageNo>)>,
    page_count: usize,
    /// Each id can be the horizon once every snapshot has reached its number.
    candidates: VecDeque<(Xid, Csn)>,
    /// Trees in which a crash may have left deleted entries, each with the key that the sweep has reached.
    unswept: Vec<(Tree, Vec<u8>)>,
}

impl Core {
    pub(crate) fn keep_purging(&self, orphans: Receiver<Txn>) {
        let unswept = self.forest.trees().into_iter().filter(Tree::has_marks).map(|tree| (tree, Vec::new())).collect();
        let (fresh, witnessed, pages, candidates) = Default::default();
        let mut purger = Purger { core: self, fresh, witnessed, pages, page_count: 0, candidates, unswept };
        loop {
            let is_last = self.purge.stopping.load(SeqCst);
            orphans.try_iter().for_each(|mut orphan| orphan.rollback());
            if is_last {
                self.log.flush_to(self.log.end());
            }
            let before = self.commit_log.settled();
            let outcome = purger.round().inspect_err(|error| tracing::warn!("purge is held up: {error}"));
            let has_work = !purger.fresh.is_empty() || !purger.unswept.is_empty();
            if is_last {
                return self.purge.finished.store(!has_work && purger.witnessed.is_empty(), SeqCst);
            }
            self.purge.alarm.wait(match outcome {
                Err(_) => 10 * IDLE_ROUND,
                Ok(()) if has_work || self.commit_log.settled() > before => BUSY_ROUND,
                Ok(()) => IDLE_ROUND,
            });
        }
    }
}

impl Purger<'_> {
    fn round(&mut self) -> Result<()> {
        let core = self.core;
        self.fresh.extend(std::mem::take(&mut *core.purge.inbox.lock()));
        let durable = core.log.durable();
        let on_abort = |xid: Xid| core.outcomes.lock().add_uncommitted(xid.0..xid.0 + 1);
        let (settled, visible) = core.commit_log.settle(durable, on_abort)?;
        let census = core.slots.census(visible);
        self.advance_horizon((settled, visible), &census);

        let is_ready = |legacy: &Legacy| legacy.lsn <= durable && legacy.csn <= census.cutoff;
        // Files first: when the disk is full, they are what makes room.
        for legacy in self.fresh.iter_mut().take_while(|legacy| is_ready(legacy)) {
            legacy.trees.drain(..).for_each(|tree| core.forest.remove(&tree));
        }
        while let Some(&Legacy { xid, csn, deletes, .. }) = self.fresh.front().filter(|legacy| is_ready(legacy)) {
            self.purge_deletes(Deletes { xid, csn, last: deletes }, &census)?;
            self.page_count += self.fresh[0].pages.len();
            self.pages
                .extend(self.fresh.pop_front().map(|legacy| (csn, legacy.pages)).filter(|pages| !pages.1.is_empty()));
        }
        for witness in self.witnessed.keys().copied().filter(|&witness| !census.includes(witness)).collect::<Vec<_>>() {
            while let Some(&deletes) = self.witnessed[&witness].last() {
                self.purge_deletes(deletes, &census)?;
                self.witnessed.entry(witness).or_default().pop();
            }
            self.witnessed.remove(&witness);
        }
        // Only now, since the deletes above were found through these pages.
        while let Some((_, pages)) = self.pages.pop_front_if(|pages| pages.0 <= census.oldest) {
            self.page_count -= pages.len();
            pages.into_iter().for_each(|page| core.scratch.release(page));
        }
        *core.purge.kept.lock() = (census.oldest, self.page_count);
        core.scratch.shrink();
        self.sweep()
    }

    fn advance_horizon(&mut self, candidate: (Xid, Csn), census: &Census) {
        if self
            .candidates
            .back()
            .is_none_or(|last| last.0.0 + CANDIDATE_SPACING <= candidate.0.0 || candidate.1 <= census.oldest)
        {
            self.candidates.push_back(candidate);
        }
        let reached =
            std::iter::from_fn(|| self.candidates.pop_front_if(|candidate| candidate.1 <= census.oldest)).last();
        if let Some((horizon, _)) = reached {
            self.core.commit_log.advance_horizon(horizon);
        }
        if self.candidates.is_empty() && candidate.1 > census.oldest {
            self.candidates.push_back(candidate);
        }
    }

    fn purge_deletes(&mut self, deletes: Deletes, census: &Census) -> Result<()> {
        let (mut address, mut body, mut tree, mut witness) = (deletes.last, Vec::new(), None::<Tree>, None);
        while address != UndoAddress::NONE {
            runtime::interleave();
            let (previous, id) = self.core.scratch.copy_undo(address, &mut body)?;
            address = previous;
            let Undo::Replaced { key, is_delete: true, .. } = Undo::decode(&body)? else { continue };
            tree = tree.filter(|tree| tree.id() == id).or_else(|| self.core.forest.find(id));
            let Some(tree) = tree.as_ref().filter(|tree| !tree.is_doomed() && !tree.is_condemned()) else {
                continue;
            };
            match self.purge_entry(tree, key, deletes, census) {
                Ok(seen_by) => witness = witness.max(seen_by),
                // A damaged page will not get better, and must not hold up the rest.
                Err(error) if error.code == base::SqlState::DATA_CORRUPTED => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
        }
        witness.into_iter().for_each(|witness| self.witnessed.entry(witness).or_default().push(deletes));
        Ok(())
    }

    /// Removes the entry if it is still as the transaction left it, or else returns a snapshot that needs it.
    fn purge_entry(&self, tree: &Tree, key: &[u8], deletes: Deletes, census: &Census) -> Result<Option<Csn>> {
        let as_left = |value: Option<&[u8]>| {
            let version = value.map(|value| Version::of(value).0);
            version.filter(|version| version.writer == deletes.xid && version.has(Version::DELETED))
        };
        if deletes.csn > census.oldest {
            let Some(version) = as_left(tree.read_leaf(Seek::At(key), Access::Normal)?.value()) else {
                return Ok(None);
            };
            if let Some(witness) = census.witness(self.birth(version, census)?, deletes.csn) {
                return Ok(Some(witness));
            }
        }
        let mut leaf = tree.write_leaf(key, Purpose::Change)?;
        if as_left(leaf.value()).is_some() {
            let (used, op) = (leaf.page.used(), PageOp::Remove { index: leaf.index, count: 1 });
            tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
            tree.merge_if_thin(leaf, used, key);
            self.core.purge.entries_removed.fetch_add(1, Relaxed);
        }
        Ok(None)
    }

    /// When an entry's first version was committed, or else a time that every snapshot has reached.
    fn birth(&self, mut version: Version, census: &Census) -> Result<Csn> {
        loop {
            if version.has(Version::ANY_BACKDATING) {
                return Ok(Csn(0));
            }
            let Status::Committed { csn, .. } = self.core.commit_log.status(version.writer)? else { return Ok(Csn(0)) };
            match (csn > census.oldest).then(|| self.core.scratch.version_before(version, None)).transpose()?.flatten()
            {
                Some(before) => version = before,
                None => return Ok(csn),
            }
        }
    }

    /// Goes on looking for what an earlier run deleted and did not get to purge.
    fn sweep(&mut self) -> Result<()> {
        let (horizon, mut fence) = (self.core.commit_log.horizon(), Vec::new());
        for _ in 0..SWEPT_LEAVES_A_ROUND {
            let Some((tree, key)) = self.unswept.last_mut() else { break };
            match (!tree.is_doomed()).then(|| sweep_leaf(tree, key, horizon, &mut fence)) {
                Some(Ok(true)) => key.clone_from(&fence),
                Some(Err(error)) if error.code != base::SqlState::DATA_CORRUPTED => return Err(error),
                _ => drop(self.unswept.pop()),
            }
        }
        Ok(())
    }
}

/// Tidies the leaf for `key`, and puts where to go on in `next`. False after the last leaf.
fn sweep_leaf(tree: &Tree, key: &[u8], horizon: Xid, next: &mut Vec<u8>) -> Result<bool> {
    let leaf = tree.read_leaf(Seek::At(key), Access::Bulk)?;
    let (is_untidy, has_next) = (op::untidiness(&leaf.page, horizon, false) > 0, leaf.upper.is_some());
    if leaf.upper.is_some_and(|upper| !upper.copy_to(next)) {
        key.clone_into(next);
    }
    drop(leaf);
    if is_untidy {
        let mut leaf = tree.write_leaf(key, Purpose::Change)?;
        let (used, op) = (leaf.page.used(), PageOp::Tidy { horizon, freeze: false });
        tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
        tree.merge_if_thin(leaf, used, key);
    }
    Ok(has_next)
}
