//! The ring and group update under `loom`, which runs each test in every order of its threads' steps, and lets each load
//! return any value that the memory model allows. It also fails a test in which a thread waits for ever.

use std::collections::BTreeMap;
use std::sync::Arc;

use base::{Lsn, Xid};
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::{Csn, GroupRequest, Publishing, Ring, SlotId, Status, TxnEnd};

/// Stands in for `runtime::Signal`, which parks tasks that `loom` knows nothing of. It orders nothing for a member that
/// finds its answer without waiting.
#[derive(Default)]
pub struct Signal(Mutex<()>, Condvar);

impl Signal {
    pub fn notify(&self) {
        drop(self.0.lock());
        self.1.notify_all();
    }

    pub fn wait_until(&self, condition: impl Fn() -> bool) {
        if condition() {
            return;
        }
        let mut guard = self.0.lock().unwrap();
        while !condition() {
            guard = self.1.wait(guard).unwrap();
        }
    }
}

/// A commit log as `storage` puts it together, with a map in place of the spilled pages.
struct Log {
    ring: Ring,
    publishing: Publishing,
    spill: Mutex<BTreeMap<Xid, Status>>,
    requests: [GroupRequest; 3],
}

impl Log {
    /// Its ring has one page, so the first id past that page recycles it.
    fn new(page_xids: u64) -> Arc<Log> {
        let ring = Ring::new(1, page_xids, Xid(page_xids));
        ring.recycle(ring.next_xid(), |_, _| unreachable!("the ring is empty"));
        Arc::new(Log { ring, publishing: Publishing::default(), spill: Mutex::default(), requests: Default::default() })
    }

    fn begin(&self, slot: SlotId) -> Xid {
        let xid = loop {
            match self.ring.take_xid() {
                Ok(xid) => break xid,
                Err(next) => self.open_page(next),
            }
        };
        if !self.ring.start(xid, slot) {
            self.set_spilled(xid, Status::Running(slot));
        }
        xid
    }

    fn open_page(&self, xid: Xid) {
        let _latch = self.publishing.latch.exclusive();
        let mut spill = self.spill.lock().unwrap();
        if !self.ring.is_opened(xid) {
            self.ring.recycle(xid, |xid, status| _ = spill.insert(xid, status));
        }
    }

    fn set_spilled(&self, xid: Xid, status: Status) {
        self.spill.lock().unwrap().insert(xid, status);
    }

    fn status(&self, xid: Xid) -> Status {
        self.ring.get(xid).unwrap_or_else(|| self.spill.lock().unwrap()[&xid])
    }

    /// Each transaction has an LSN of its own, so that one given to another shows.
    fn commit(&self, slot: SlotId, xid: Xid) -> Status {
        let ending = TxnEnd { xid, commits: true, logged: false, observed: lsn_of(xid) };
        let end_all = |endings: &[TxnEnd]| {
            let csn = Csn(self.ring.visible().0 + 1);
            let statuses = endings.iter().map(|ending| {
                assert!(!self.status(ending.xid).has_ended(), "{} is ended twice", ending.xid);
                (ending.xid, ending.status(csn, Lsn(0)))
            });
            self.ring.publish(csn, statuses, |xid, status| self.set_spilled(xid, status));
            (csn, Lsn(0))
        };
        let (csn, lsn) = match self.publishing.latch.try_exclusive() {
            Some(_latch) => (end_all(&[ending]).0, ending.observed),
            None => self.publishing.end_in_group(slot, ending, |slot| &self.requests[slot.0 as usize], end_all),
        };
        Status::Committed { csn, lsn }
    }

    /// Runs `work` on a thread of its own.
    fn spawn<T: 'static>(self: &Arc<Log>, work: impl FnOnce(&Log) -> T + 'static) -> thread::JoinHandle<T> {
        let log = self.clone();
        thread::spawn(move || work(&log))
    }
}

fn lsn_of(xid: Xid) -> Lsn {
    Lsn(100 + xid.0)
}

fn check(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(test);
}

#[test]
fn a_reader_never_gets_the_status_of_an_entrys_next_owner() {
    check(4, || {
        let log = Log::new(1);
        let first = log.begin(SlotId(0));
        // The reader must be the one that is spawned. `loom` runs this thread first, and misses that a load could have come
        // after a later store if the storing thread loads the same word in between.
        let reader = log.spawn(move |log| log.status(first));
        log.commit(SlotId(0), first);
        log.commit(SlotId(0), log.begin(SlotId(0)));
        let seen = reader.join().unwrap();
        let committed = Status::Committed { csn: Csn(2), lsn: lsn_of(first) };
        assert!(seen == Status::Running(SlotId(0)) || seen == committed, "{seen:?}");
        assert_eq!(log.status(first), committed);
    });
}

#[test]
fn a_transaction_starts_though_its_page_is_being_recycled() {
    check(4, || {
        let log = Log::new(1);
        let other = log.spawn(|log| log.begin(SlotId(1)));
        let xids = [log.begin(SlotId(0)), other.join().unwrap()];
        assert_eq!(xids.map(|xid| log.status(xid)), [0, 1].map(|slot| Status::Running(SlotId(slot))));
    });
}

#[test]
fn every_member_is_ended_once_and_told_its_own_status() {
    check(3, || {
        let log = Log::new(3);
        let members = [0, 1, 2].map(|slot| (SlotId(slot), log.begin(SlotId(slot))));
        let commit = |log: &Log, (slot, xid)| {
            let status = log.commit(slot, xid);
            assert_eq!(log.status(xid), status);
            assert!(
                matches!(status, Status::Committed { csn, lsn } if csn <= log.ring.visible() && lsn == lsn_of(xid))
            );
        };
        let others = [members[1], members[2]].map(|member| log.spawn(move |log| commit(log, member)));
        commit(&log, members[0]);
        for other in others {
            other.join().unwrap();
        }
    });
}

#[test]
fn a_group_becomes_visible_at_once() {
    check(3, || {
        let log = Log::new(2);
        let xids = [0, 1].map(|slot| log.begin(SlotId(slot)));
        // While the latch is held, those who come must form a group.
        let latch = log.publishing.latch.exclusive();
        let members = [0, 1].map(|slot| log.spawn(move |log| log.commit(SlotId(slot), xids[slot as usize])));
        drop(latch);
        let snapshot = log.ring.visible();
        let is_visible = |status| matches!(status, Status::Committed { csn, .. } if csn <= snapshot);
        let seen = xids.map(|xid| is_visible(log.status(xid)));
        assert_eq!(seen, members.map(|member| is_visible(member.join().unwrap())));
    });
}
