//! Serializable snapshot isolation, or SSI (Cahill, Röhm and Fekete 2008; Ports and Grittner 2012).
//!
//! R → W is an *rw-antidependency*: R read something, or its absence, and W wrote a version of it that R's snapshot does
//! not see. Every anomaly of snapshot isolation contains a *dangerous structure*: two such edges in a row, T1 → T2 → T3,
//! of which T3 commits first; and if T1 only reads, T3 commits before T1's snapshot. T2 is the *pivot*. When that
//! structure appears, T2 fails, or T1 if it is too late for that.
//!
//! Write skew is the smallest case. A and B each read that two doctors are on call, and each takes a different one off. That
//! gives A → B and B → A. When A commits, it is both T1 and T3, so the pivot B is doomed and fails with 40001.
//!
//! SSI1. A reader takes its predicate lock and then reads, and a writer writes and then looks for predicate locks. So each edge
//!       is found by at least one of them.
//! SSI2. A committed transaction is remembered while any that overlapped it runs. Past a limit, the oldest are folded into a
//!       summary. That may fail transactions needlessly, and never lets an anomaly through.
//! SSI3. Transactions at other levels never come here.
//! SSI4. Edges are added and judged under one mutex, the graph's. A transaction that gets no edge never takes it. The order of
//!       locks is a roster, the graph, a transaction's edges.

mod predicate_locks;
mod rosters;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use base::{Error, Result, Xid, error};
use runtime::{Mutex, Padded};

use predicate_locks::{PointLocks, ReadSet};
pub(crate) use predicate_locks::{Read, TreePredicateLocks};
use rosters::{Roster, Writers};

use crate::btree::Tree;
use crate::mvcc::commit_log::Csn;
use crate::mvcc::slots::SlotId;

const NEVER: Csn = Csn(u64::MAX);

/// One serializable transaction.
pub(crate) struct SerializableTxn {
    pub slot: SlotId,
    /// Which roster it is on.
    lane: usize,
    pub snapshot: Csn,
    /// Whether the transaction was declared READ ONLY, or has committed without a write.
    is_read_only: AtomicBool,
    /// The transaction has failed or will, so its edges no longer count.
    is_doomed: AtomicBool,
    /// The CSN of its commit lies between these two. The first is known once nothing can stop the commit, and the second
    /// afterwards.
    commits_from: AtomicU64,
    committed_by: AtomicU64,
    edges: Mutex<Edges>,
    reads: Mutex<ReadSet>,
}

struct Edges {
    /// The edges in: the transactions that did not see this one's writes.
    readers: Vec<Arc<SerializableTxn>>,
    /// The last commit among such readers that have been summarized.
    summarized_reader: Option<Csn>,
    /// The edges out, as one number: the first commit whose writes this transaction did not see.
    first_overwriter: Csn,
    xid: Option<Xid>,
}

pub(crate) struct Ssi {
    graph: Padded<Mutex<()>>,
    rosters: Box<[Padded<Mutex<Roster>>]>,
    writers: Box<[Padded<Writers>]>,
    /// No running transaction has an older snapshot than this.
    seen_by_all: Padded<AtomicU64>,
    /// The last commit of a summarized writer, and of one that had an overwriter.
    summarized_writer: AtomicU64,
    summarized_pivot: AtomicU64,
    points: PointLocks,
    /// The last commit of a summarized transaction that may have read anything at all.
    summarized_reader: AtomicU64,
    /// Running transactions that have read a tree which has since been replaced.
    displaced: Mutex<Vec<Arc<SerializableTxn>>>,
    has_displaced: AtomicBool,
    max_committed_locks: usize,
}

impl SerializableTxn {
    fn new(slot: SlotId, lane: usize, snapshot: Csn, is_read_only: bool) -> SerializableTxn {
        SerializableTxn {
            slot,
            lane,
            snapshot,
            is_read_only: AtomicBool::new(is_read_only),
            is_doomed: AtomicBool::new(false),
            commits_from: AtomicU64::new(NEVER.0),
            committed_by: AtomicU64::new(NEVER.0),
            edges: Mutex::new(Edges {
                readers: Vec::new(),
                summarized_reader: None,
                first_overwriter: NEVER,
                xid: None,
            }),
            reads: Mutex::default(),
        }
    }

    fn commits_from(&self) -> Csn {
        Csn(self.commits_from.load(Acquire))
    }

    fn committed_by(&self) -> Csn {
        Csn(self.committed_by.load(Acquire))
    }

    fn is_doomed(&self) -> bool {
        self.is_doomed.load(Acquire)
    }

    pub fn trees_read(&self) -> Vec<base::TreeId> {
        self.reads.lock().trees().collect()
    }

    pub fn has_ended(&self) -> bool {
        self.is_doomed() || self.committed_by() != NEVER
    }

    /// Whether this transaction, as T1, completes a dangerous structure whose T3 commits at `third`.
    fn completes(&self, third: Csn) -> bool {
        let limit = if self.is_read_only.load(Relaxed) { self.snapshot } else { self.committed_by() };
        third != NEVER && third <= limit && !self.is_doomed()
    }

    /// Whether this transaction has committed as a pivot for which a reader with this snapshot could be the T1.
    pub fn endangers(&self, snapshot: Csn) -> bool {
        !self.is_doomed() && !self.is_read_only.load(Relaxed) && self.edges.lock().first_overwriter <= snapshot
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_doomed() { Err(failure("Canceled on identification as a pivot.")) } else { Ok(()) }
    }
}

#[cold]
fn failure(reason: &str) -> Error {
    error!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to read/write dependencies among transactions")
        .detail(format!("Reason code: {reason}"))
        .hint("The transaction might succeed if retried.")
}

impl Ssi {
    /// A worker's committed transactions are summarized once they hold more than `max_committed_locks` predicate locks.
    pub fn new(max_committed_locks: usize, threads: usize) -> Ssi {
        let lanes = threads.max(2);
        Ssi {
            graph: Padded::default(),
            rosters: (0..lanes).map(|_| Padded::default()).collect(),
            writers: (0..8 * lanes).map(|_| Padded::default()).collect(),
            seen_by_all: Padded::default(),
            summarized_writer: AtomicU64::new(0),
            summarized_pivot: AtomicU64::new(0),
            points: PointLocks::new(),
            summarized_reader: AtomicU64::new(0),
            displaced: Mutex::default(),
            has_displaced: AtomicBool::new(false),
            max_committed_locks,
        }
    }

    /// The transactions that may write, and that began before this one and were running then.
    pub fn overlapping_writers(&self, txn: &SerializableTxn) -> Vec<Arc<SerializableTxn>> {
        self.find_all(|other| {
            other.snapshot <= txn.snapshot && other.committed_by() > txn.snapshot && !other.is_read_only.load(Relaxed)
        })
    }

    /// Whether a transaction that overlaps this snapshot has been summarized, with an overwriter.
    pub fn has_summarized_pivot_after(&self, snapshot: Csn) -> bool {
        self.summarized_pivot.load(Acquire) > snapshot.0
    }

    /// `reader` has passed over a version by `writer`, which has committed at `commit` or else not yet.
    pub fn note_unseen(
        &self,
        reader: &Arc<SerializableTxn>,
        writer: Xid,
        commit: impl FnOnce() -> Option<Csn>,
    ) -> Result<()> {
        const REASON: &str = "Canceled on conflict out, during read.";
        let found = self.writers_near(writer).lock().get(&writer).cloned();
        if let Some(writer) = found {
            let _graph = self.graph.lock();
            return link(reader, &writer, reader, REASON);
        }
        // The writer is not serializable, or it has rolled back, or it has been summarized.
        let Some(commit) = commit().filter(|commit| commit.0 <= self.summarized_writer.load(Acquire)) else {
            return Ok(());
        };
        let _graph = self.graph.lock();
        if commit.0 <= self.summarized_pivot.load(Acquire) {
            return Err(failure(REASON));
        }
        note_overwriter(reader, commit, REASON)
    }

    /// `writer` has changed the entry for `key`, or with none the whole tree.
    pub fn note_write(&self, writer: &Arc<SerializableTxn>, tree: &Tree, key: Option<&[u8]>) -> Result<()> {
        const REASON: &str = "Canceled on identification as a pivot, during write.";
        writer.check()?;
        let mut readers = match key {
            Some(key) => self.readers_of(tree, key, |reader| reader.committed_by() > writer.snapshot),
            None => self.readers_of_tree(tree).into(),
        };
        if self.has_displaced.load(Acquire) {
            let mut displaced = self.displaced.lock();
            self.settle_displaced(&mut displaced);
            readers.extend(displaced.iter().cloned());
        }
        readers.retain(|reader| !Arc::ptr_eq(reader, writer) && reader.committed_by() > writer.snapshot);
        // The summary is read after the predicate locks, since a reader is summarized before its locks go.
        let summarized = tree.reads().summarized().max(Csn(self.summarized_reader.load(Acquire)));
        if readers.is_empty() && summarized <= writer.snapshot {
            return Ok(());
        }
        let _graph = self.graph.lock();
        if summarized > writer.snapshot {
            let mut edges = writer.edges.lock();
            if edges.first_overwriter <= summarized {
                return Err(failure(REASON));
            }
            edges.summarized_reader = edges.summarized_reader.max(Some(summarized));
        }
        readers.iter().try_for_each(|reader| link(reader, writer, writer, REASON))
    }

    fn readers_of_tree(&self, tree: &Tree) -> Vec<Arc<SerializableTxn>> {
        self.find_all(|txn| txn.reads.lock().includes(tree))
    }

    /// Call it once a drop has committed. Later writers will reach the rows of an index, or of a table that has been rewritten,
    /// by other trees, where its predicate locks are not. So its readers count from now on as having read everything.
    pub fn note_tree_dropped(&self, tree: &Tree) {
        if !tree.options().is_derived && !tree.has_been_copied() {
            return;
        }
        let readers = self.readers_of_tree(tree);
        self.summarized_reader.fetch_max(tree.reads().summarized().0, Release);
        let mut displaced = self.displaced.lock();
        displaced.extend(readers);
        self.settle_displaced(&mut displaced);
    }

    /// Summarizes those of the displaced readers that have ended.
    fn settle_displaced(&self, displaced: &mut Vec<Arc<SerializableTxn>>) {
        for reader in displaced.extract_if(.., |reader| reader.has_ended()) {
            if reader.committed_by() != NEVER {
                self.summarized_reader.fetch_max(reader.committed_by().0, Release);
            }
        }
        self.has_displaced.store(!displaced.is_empty(), Release);
    }

    /// The check before a commit, like `PreCommit_CheckForSerializationFailure`. If it passes, the transaction will commit
    /// after the CSN that `visible` gives.
    pub fn prepare(&self, txn: &Arc<SerializableTxn>, visible: impl FnOnce() -> Csn) -> Result<()> {
        if txn.commits_from() != NEVER {
            return txn.check();
        }
        // With no edge in, it is neither a pivot nor a T3. Whoever adds one later finds it committing.
        if let edges = txn.edges.lock()
            && edges.readers.is_empty()
        {
            txn.check()?;
            txn.commits_from.store(visible().0 + 1, Release);
            return Ok(());
        }
        let _graph = self.graph.lock();
        txn.check()?;
        let commits_from = Csn(visible().0 + 1);
        let pivots = txn.edges.lock().readers.clone();
        let is_dangerous = |pivot: &&Arc<SerializableTxn>| {
            let has_first = || pivot.edges.lock().readers.iter().any(|first| first.completes(commits_from));
            !pivot.is_doomed() && pivot.committed_by() >= commits_from && has_first()
        };
        let dangerous: Vec<_> = pivots.iter().filter(is_dangerous).collect();
        if dangerous.iter().any(|pivot| pivot.commits_from() != NEVER) {
            txn.is_doomed.store(true, Release);
            return Err(failure("Canceled on commit attempt with conflict in from a pivot that is committing."));
        }
        for pivot in dangerous {
            pivot.is_doomed.store(true, Release);
        }
        for pivot in pivots.iter().filter(|pivot| pivot.committed_by() >= commits_from) {
            let mut edges = pivot.edges.lock();
            edges.first_overwriter = edges.first_overwriter.min(commits_from);
        }
        txn.commits_from.store(commits_from.0, Release);
        Ok(())
    }

    /// Restores a prepared transaction of an earlier run. Its edges are lost, so it gets all that it may have had.
    pub fn restore(&self, slot: SlotId, xid: Xid, read: impl Iterator<Item = Tree>) -> Arc<SerializableTxn> {
        let txn = self.begin(slot, false, Csn::default);
        self.register_writer(&txn, xid);
        for tree in read {
            self.note_read(&txn, &tree, Read::Range(&[], None));
        }
        txn.commits_from.store(1, Release);
        txn.edges.lock().first_overwriter = Csn(1);
        for other in self.find_all(|other| other.slot != slot) {
            other.edges.lock().readers.push(txn.clone());
            txn.edges.lock().readers.push(other.clone());
        }
        txn
    }
}

/// Notes that `pivot` did not see a commit. If that would complete a structure, its read fails instead.
fn note_overwriter(pivot: &SerializableTxn, commit: Csn, reason: &str) -> Result<()> {
    let mut edges = pivot.edges.lock();
    if edges.summarized_reader >= Some(commit) || edges.readers.iter().any(|first| first.completes(commit)) {
        return Err(failure(reason));
    }
    edges.first_overwriter = edges.first_overwriter.min(commit);
    Ok(())
}

/// Adds the edge `reader` → `writer`, which `finder`, one of the two, has found. The caller holds the graph's mutex.
///
/// If the finder's own read or write fails, no edge is left and nobody is doomed: that step is undone with its statement, so
/// after a ROLLBACK TO the transaction is as if it had never tried it.
fn link(
    reader: &Arc<SerializableTxn>,
    writer: &Arc<SerializableTxn>,
    finder: &SerializableTxn,
    reason: &str,
) -> Result<()> {
    if reader.is_doomed() || writer.is_doomed() {
        return finder.check();
    }
    // Held throughout, so that the writer cannot begin to commit meanwhile.
    let mut edges = writer.edges.lock();
    let (third, is_committing) = (edges.first_overwriter, writer.commits_from() != NEVER);
    if third <= writer.committed_by() && reader.completes(third) {
        if is_committing || std::ptr::eq(finder, &**writer) {
            return Err(failure(reason));
        }
        writer.is_doomed.store(true, Release);
    }
    if is_committing {
        note_overwriter(reader, writer.commits_from(), reason)?;
    }
    if !edges.readers.iter().any(|known| Arc::ptr_eq(known, reader)) {
        edges.readers.push(reader.clone());
    }
    Ok(())
}
