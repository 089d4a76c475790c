//! Purge: the background task that collects MVCC's garbage, as InnoDB's purge does. It takes the place of VACUUM, and finds its
//! work through the undo log instead of scanning tables.
//!
//! It removes delete-marked entries, frees undo behind the oldest snapshot, removes the files of dropped trees, and advances
//! the commit log's watermarks. Between its rounds it does the large rollbacks. It never acts on a commit that is not durable.
//!
//! An entry goes as soon as no snapshot sees it alive, even while older snapshots stay open (interval garbage collection: Lee
//! and others, "Hybrid Garbage Collection for Multi-Version Concurrency Control in SAP HANA", 2016). With snapshots open at
//! CSN 10 and 50, a row that was inserted at 20 and deleted at 30 goes at once. One that was inserted at 5 and deleted at 30
//! waits for snapshot 10, which is called its *witness*.
//!
//! When many transactions have deletes waiting, they are shared among several threads.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use base::{Lsn, Result, SqlState, Xid};
use pager::{Access, PageNo};
use runtime::{Alarm, Mutex, Padded};
use wal::Purpose;

use crate::btree::node::Node;
use crate::btree::page_op::PageOp;
use crate::btree::{Seek, Tree};
use crate::engine::Core;
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::slots::{ActiveSnapshots, SlotId};
use crate::mvcc::sweep::{LeftoverSweep, VectorSweep};
use crate::mvcc::undo::{Undo, UndoAddress};
use crate::mvcc::version::Version;
use crate::recovery::wal_record::Record;
use crate::txn::Txn;

const BUSY_ROUND: Duration = Duration::from_millis(10);
const IDLE_ROUND: Duration = Duration::from_millis(100);
/// Under an old snapshot, candidates for the horizon are kept only this many ids apart.
const CANDIDATE_SPACING: u64 = 4096;
/// Fewer transactions than this are not worth a thread of their own.
const TXNS_FOR_A_THREAD: usize = 64;

/// What an ended transaction leaves for purge to do.
#[derive(Default)]
pub(crate) struct PurgeWork {
    pub xid: Xid,
    pub csn: Csn,
    pub lsn: Lsn,
    /// The transaction's last undo record, if it deleted anything.
    pub deletes: UndoAddress,
    /// Dropped trees, whose files are to be removed.
    pub trees: Vec<Tree>,
    /// Undo pages, to be freed once no snapshot needs them.
    pub pages: Vec<PageNo>,
}

pub(crate) struct Purge {
    inbox: Padded<Mutex<Vec<PurgeWork>>>,
    orphans: Sender<Txn>,
    alarm: Alarm,
    stopping: AtomicBool,
    /// Set if purge stopped with no delete-marked entry left anywhere.
    finished: AtomicBool,
    pub entries_removed: AtomicU64,
    /// The oldest snapshot at the last round, and how many pages of undo were waiting for it.
    pub kept: Mutex<(Csn, usize)>,
}

impl Purge {
    /// The receiver gets *orphans*: open transactions whose sessions have gone. The purge task owns it, since an orphan
    /// keeps the engine alive.
    pub fn new() -> (Purge, Receiver<Txn>) {
        let (orphans, receiver) = channel();
        let (inbox, alarm, stopping, finished, entries_removed, kept) = Default::default();
        (Purge { inbox, orphans, alarm, stopping, finished, entries_removed, kept }, receiver)
    }

    /// Queues an ended transaction's work for purge. Most have none, and take no lock here.
    #[inline]
    pub fn enqueue(&self, work: PurgeWork) {
        if work.deletes != UndoAddress::NONE || !work.trees.is_empty() || !work.pages.is_empty() {
            self.inbox.lock().push(work);
        }
    }

    /// Frees undo pages once every snapshot has reached `csn`.
    pub fn free_later(&self, csn: Csn, pages: Vec<PageNo>) {
        self.enqueue(PurgeWork { csn, pages, ..PurgeWork::default() });
    }

    pub fn adopt(&self, orphan: Txn) {
        let _ = self.orphans.send(orphan);
        self.alarm.ring();
    }

    pub fn wake(&self) {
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

#[derive(Clone, Copy)]
struct HorizonCandidate {
    xid: Xid,
    csn: Csn,
}

struct Purger<'a> {
    core: &'a Core,
    /// In the order of their arrival, which for one session is the order of its transactions.
    fresh: VecDeque<PurgeWork>,
    /// Dropped trees, whose files wait for their last readers.
    retired: Vec<Tree>,
    /// Deletes of entries that some snapshot still sees, by that witness.
    witnessed: BTreeMap<Csn, Vec<Deletes>>,
    pages: VecDeque<(Csn, Vec<PageNo>)>,
    page_count: usize,
    /// Future values of the commit log's horizon. Each id can become the horizon once every snapshot has reached its CSN.
    candidates: VecDeque<HorizonCandidate>,
    leftovers: LeftoverSweep,
    vector_sweep: VectorSweep,
}

impl Core {
    pub(crate) fn run_purge(&self, orphans: Receiver<Txn>) {
        let (fresh, retired, witnessed, pages, candidates, vector_sweep) = Default::default();
        let leftovers = LeftoverSweep::new(self);
        let mut purger =
            Purger { core: self, fresh, retired, witnessed, pages, page_count: 0, candidates, leftovers, vector_sweep };
        loop {
            let is_last = self.purge.stopping.load(SeqCst);
            for mut orphan in orphans.try_iter() {
                orphan.rollback();
            }
            let before = self.commit_log.settled();
            let undone = self.continue_rollbacks().inspect_err(|error| match error.code {
                SqlState::DATA_CORRUPTED => runtime::fatal(&error.clone().context("while rolling back a transaction")),
                _ => tracing::warn!("a rollback is held up: {error}"),
            });
            if is_last {
                self.wal.flush_to(self.wal.end());
            }
            let purged = purger.round().inspect_err(|error| tracing::warn!("purge is held up: {error}"));
            let has_work = !purger.fresh.is_empty() || !purger.leftovers.is_done();
            if is_last {
                return self.purge.finished.store(!has_work && purger.witnessed.is_empty(), SeqCst);
            }
            self.purge.alarm.wait(match undone.and(purged) {
                Err(_) => 10 * IDLE_ROUND,
                Ok(()) if self.rollbacks.len() > 0 => continue,
                Ok(()) if has_work || !purger.vector_sweep.is_done() || self.commit_log.settled() > before => {
                    BUSY_ROUND
                }
                Ok(()) => IDLE_ROUND,
            });
        }
    }

    /// Works on the aborting transactions for about as long as purge waits between two rounds.
    fn continue_rollbacks(&self) -> Result<()> {
        let began = runtime::now();
        while self.continue_rollback()? && began.elapsed() < IDLE_ROUND {}
        Ok(())
    }
}

impl Purger<'_> {
    fn round(&mut self) -> Result<()> {
        let core = self.core;
        self.fresh.extend(std::mem::take(&mut *core.purge.inbox.lock()));
        core.ssi.forget_finished(core.commit_log.visible());
        let durable = core.wal.durable();
        let on_abort = |xid: Xid| core.outcomes.lock().add_uncommitted(xid.0..xid.0 + 1);
        let (settled, visible) = core.commit_log.settle(durable, on_abort)?;
        let active_snapshots = core.slots.active_snapshots(visible);
        self.advance_horizon(HorizonCandidate { xid: settled, csn: visible }, &active_snapshots);

        let is_ready = |work: &PurgeWork| work.lsn <= durable && work.csn <= active_snapshots.cutoff;
        // Files first: when the disk is full, they are what makes room.
        for work in self.fresh.iter_mut().take_while(|work| is_ready(work)) {
            self.retired.append(&mut work.trees);
        }
        let has_ended = |&(slot, epoch): &(SlotId, u64)| core.slots.get(slot).epoch.load(SeqCst) != epoch;
        for tree in self.retired.extract_if(.., |tree| tree.kept_for().iter().all(has_ended)) {
            core.tree_registry.remove(&tree);
        }
        let ready = self.fresh.iter().take_while(|work| is_ready(work)).count();
        let deletes = self.fresh.iter().take(ready).filter(|work| work.deletes != UndoAddress::NONE);
        let deletes = Vec::from_iter(deletes.map(|work| Deletes { xid: work.xid, csn: work.csn, last: work.deletes }));
        self.purge_all(&deletes, &active_snapshots)?;
        for PurgeWork { csn, pages, .. } in self.fresh.drain(..ready) {
            self.page_count += pages.len();
            if !pages.is_empty() {
                self.pages.push_back((csn, pages));
            }
        }
        for witness in
            self.witnessed.keys().copied().filter(|&witness| !active_snapshots.includes(witness)).collect::<Vec<_>>()
        {
            self.purge_all(&self.witnessed[&witness].clone(), &active_snapshots)?;
            self.witnessed.remove(&witness);
        }
        // Undo pages are freed last, since the deletes above were found through them.
        let freeing = core.scratch.freeing.lock();
        while let Some((_, pages)) = self.pages.pop_front_if(|pages| pages.0 <= active_snapshots.oldest) {
            self.page_count -= pages.len();
            for page in pages {
                core.scratch.release(page);
            }
        }
        drop(freeing);
        *core.purge.kept.lock() = (active_snapshots.oldest, self.page_count);
        core.scratch.shrink();
        self.vector_sweep.advance(core, durable, active_snapshots.oldest)?;
        // An aborting transaction holds the horizon back, and the sweep would pass over what was deleted after it.
        if core.rollbacks.len() > 0 { Ok(()) } else { self.leftovers.advance(core.commit_log.horizon()) }
    }

    fn advance_horizon(&mut self, candidate: HorizonCandidate, active_snapshots: &ActiveSnapshots) {
        let is_reached = |candidate: &HorizonCandidate| candidate.csn <= active_snapshots.oldest;
        let is_far_enough = self.candidates.back().is_none_or(|last| last.xid.0 + CANDIDATE_SPACING <= candidate.xid.0);
        if is_far_enough || is_reached(&candidate) {
            self.candidates.push_back(candidate);
        }
        let mut horizon = None;
        while let Some(reached) = self.candidates.pop_front_if(|candidate| is_reached(candidate)) {
            horizon = Some(reached.xid);
        }
        if let Some(horizon) = horizon {
            self.core.commit_log.advance_horizon(horizon);
        }
        if self.candidates.is_empty() && !is_reached(&candidate) {
            self.candidates.push_back(candidate);
        }
    }

    /// Purges what it can, and files the rest by witness. After an error it files nothing, and may be called again.
    fn purge_all(&mut self, all: &[Deletes], active_snapshots: &ActiveSnapshots) -> Result<()> {
        let share = all.len().div_ceil(self.core.config.purge_threads()).max(TXNS_FOR_A_THREAD);
        let mut outcomes: Vec<Result<Vec<Option<Csn>>>> = vec![Ok(Vec::new()); all.len().div_ceil(share)];
        let purger = &*self;
        let jobs = all.chunks(share).zip(&mut outcomes).map(|(part, outcome)| {
            move || *outcome = part.iter().map(|&deletes| purger.purge_deletes(deletes, active_snapshots)).collect()
        });
        runtime::in_parallel(jobs.collect());
        let witnesses = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        for (&deletes, witness) in all.iter().zip(witnesses.into_iter().flatten()) {
            if let Some(witness) = witness {
                self.witnessed.entry(witness).or_default().push(deletes);
            }
        }
        Ok(())
    }

    /// Returns the newest witness of the entries that must stay.
    fn purge_deletes(&self, deletes: Deletes, active_snapshots: &ActiveSnapshots) -> Result<Option<Csn>> {
        let mut address = deletes.last;
        let mut body = Vec::new();
        let mut tree: Option<Tree> = None;
        let mut witness = None;
        while address != UndoAddress::NONE {
            runtime::interleave();
            let (previous, id) = self.core.scratch.copy_undo(address, &mut body)?;
            address = previous;
            let Undo::Replaced { key, is_delete: true, .. } = Undo::decode(&body)? else { continue };
            tree = tree.filter(|tree| tree.id() == id).or_else(|| self.core.tree_registry.find(id));
            let Some(tree) = tree.as_ref().filter(|tree| !tree.is_dropped() && !tree.is_condemned()) else {
                continue;
            };
            match self.purge_entry(tree, key, deletes, active_snapshots) {
                Ok(seen_by) => witness = witness.max(seen_by),
                // A damaged page will not get better, and must not hold up the rest.
                Err(error) if error.code == base::SqlState::DATA_CORRUPTED => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(witness)
    }

    /// Removes the entry if it is still as the transaction left it, or else returns a snapshot that needs it.
    fn purge_entry(
        &self,
        tree: &Tree,
        key: &[u8],
        deletes: Deletes,
        active_snapshots: &ActiveSnapshots,
    ) -> Result<Option<Csn>> {
        let as_left = |value: Option<&[u8]>| {
            let version = value.map(|value| Version::of(value).0);
            version.filter(|version| version.writer == deletes.xid && version.has(Version::DELETED))
        };
        if deletes.csn > active_snapshots.oldest {
            let Some(version) = as_left(tree.read_leaf(Seek::At(key), Access::Normal)?.value()) else {
                return Ok(None);
            };
            if let Some(witness) = active_snapshots.witness(self.birth(version, active_snapshots)?, deletes.csn) {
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

    /// The CSN at which an entry's first version was committed, or else one that every snapshot has reached.
    fn birth(&self, mut version: Version, active_snapshots: &ActiveSnapshots) -> Result<Csn> {
        loop {
            if version.has(Version::ANY_BACKDATING) {
                return Ok(Csn(0));
            }
            let Status::Committed { csn, .. } = self.core.commit_log.status(version.writer)? else { return Ok(Csn(0)) };
            if csn <= active_snapshots.oldest {
                return Ok(csn);
            }
            match self.core.scratch.version_before(version, None)? {
                Some(before) => version = before,
                None => return Ok(csn),
            }
        }
    }
}
