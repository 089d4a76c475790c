//! Which serializable transactions run, and which committed ones are still remembered (SSI2).
//!
//! Each worker has a roster of its own, so beginning and ending contend with nobody. Only now and then does someone look through
//! them all for the oldest snapshot. Until then, transactions are remembered for longer than they need be, which does no harm.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use base::Xid;
use foldhash::HashMap;
use runtime::Mutex;
use smallvec::SmallVec;

use super::{NEVER, SerializableTxn, Ssi};
use crate::mvcc::commit_log::Csn;
use crate::mvcc::slots::SlotId;

/// The oldest snapshot is sought about once for so many predicate locks, on all workers together.
const LOCKS_BETWEEN_SURVEYS: usize = 128;

#[derive(Default)]
pub(super) struct Roster {
    running: BTreeMap<(Csn, SlotId), Arc<SerializableTxn>>,
    /// Each with the number of its predicate locks.
    committed: VecDeque<(Arc<SerializableTxn>, usize)>,
    committed_locks: usize,
    locks_since_survey: usize,
}

/// The transactions that have written, by some of their ids.
pub(super) type Writers = Mutex<HashMap<Xid, Arc<SerializableTxn>>>;

type Forgotten = SmallVec<[Arc<SerializableTxn>; 4]>;

impl Ssi {
    /// Takes a snapshot and enrols its transaction in one step, so that nothing that it overlaps is forgotten between.
    pub fn begin(&self, slot: SlotId, is_read_only: bool, take_snapshot: impl FnOnce() -> Csn) -> Arc<SerializableTxn> {
        let lane = slot.lane() % self.rosters.len();
        let mut roster = self.rosters[lane].lock();
        let txn = Arc::new(SerializableTxn::new(slot, lane, take_snapshot(), is_read_only));
        roster.running.insert((txn.snapshot, slot), txn.clone());
        txn
    }

    /// Registers the transaction's id, so that readers can find it. Call it before the first write.
    pub fn register_writer(&self, txn: &Arc<SerializableTxn>, xid: Xid) {
        self.writers_near(xid).lock().insert(xid, txn.clone());
        txn.edges.lock().xid = Some(xid);
    }

    pub(super) fn writers_near(&self, xid: Xid) -> &Writers {
        &self.writers[xid.0 as usize % self.writers.len()]
    }

    /// The running and the remembered transactions for which `is_wanted` holds.
    pub(super) fn find_all(&self, is_wanted: impl Fn(&SerializableTxn) -> bool) -> Vec<Arc<SerializableTxn>> {
        let mut found = Vec::new();
        for roster in &self.rosters {
            let roster = roster.lock();
            let everyone = roster.running.values().chain(roster.committed.iter().map(|committed| &committed.0));
            found.extend(everyone.filter(|txn| is_wanted(txn)).cloned());
        }
        found
    }

    /// The transaction has committed at `commit`, which is visible by now, or has rolled back.
    pub fn end(&self, txn: Arc<SerializableTxn>, commit: Option<Csn>) {
        let mut roster = self.rosters[txn.lane].lock();
        roster.running.remove(&(txn.snapshot, txn.slot));
        let Some(commit) = commit else {
            txn.is_doomed.store(true, Release);
            drop(roster);
            return self.forget(&txn);
        };
        txn.is_read_only.fetch_or(txn.edges.lock().xid.is_none(), Relaxed);
        debug_assert!(txn.commits_from() != NEVER, "a serializable transaction commits only after its last check");
        txn.committed_by.store(commit.0, Release);
        let lock_count = 1 + txn.reads.lock().len();
        roster.committed.push_back((txn, lock_count));
        roster.committed_locks += lock_count;
        roster.locks_since_survey += lock_count;
        let is_survey_due = roster.locks_since_survey >= LOCKS_BETWEEN_SURVEYS * self.rosters.len();
        if is_survey_due {
            roster.locks_since_survey = 0;
        }
        let forgotten = self.strike_off(&mut roster);
        drop(roster);
        for txn in &forgotten {
            self.forget(txn);
        }
        if is_survey_due {
            self.survey(commit);
        }
    }

    /// For the background: forgets what idle workers have left. `visible` is the CSN that is visible now.
    pub fn forget_finished(&self, visible: Csn) {
        self.survey(visible);
        for roster in &self.rosters {
            let forgotten = self.strike_off(&mut roster.lock());
            for txn in &forgotten {
                self.forget(txn);
            }
        }
    }

    /// Finds the oldest snapshot. A transaction that begins behind our back sees `visible` at least.
    fn survey(&self, visible: Csn) {
        let oldest = self.rosters.iter().filter_map(|roster| Some(roster.lock().running.first_key_value()?.0.0));
        self.seen_by_all.fetch_max(oldest.fold(visible, Csn::min).0, Release);
    }

    /// Takes out those that overlap nobody any more, and summarizes the oldest while there are too many.
    fn strike_off(&self, roster: &mut Roster) -> Forgotten {
        let (seen_by_all, mut forgotten) = (Csn(self.seen_by_all.load(Acquire)), Forgotten::new());
        while let Some((txn, lock_count)) = roster.committed.pop_front_if(|front| {
            front.0.committed_by() <= seen_by_all || roster.committed_locks > self.max_committed_locks
        }) {
            roster.committed_locks -= lock_count;
            if txn.committed_by() > seen_by_all {
                self.summarize(&txn);
            }
            forgotten.push(txn);
        }
        forgotten
    }

    fn summarize(&self, txn: &SerializableTxn) {
        let _graph = self.graph.lock();
        let (commit, edges) = (txn.committed_by(), txn.edges.lock());
        txn.reads.lock().summarize(commit);
        if edges.xid.is_some() {
            if edges.first_overwriter <= commit {
                self.summarized_pivot.fetch_max(commit.0, Release);
            }
            self.summarized_writer.fetch_max(commit.0, Release);
        }
    }

    /// It comes after any summary, so whoever no longer finds the transaction finds that.
    fn forget(&self, txn: &Arc<SerializableTxn>) {
        let mut edges = txn.edges.lock();
        let (xid, _readers) = (edges.xid, std::mem::take(&mut edges.readers));
        drop(edges);
        if let Some(xid) = xid {
            self.writers_near(xid).lock().remove(&xid);
        }
        self.forget_reads(txn);
    }
}
