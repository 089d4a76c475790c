//! A commit log of two bits for each transaction, and four ways to set them.
//!
//! Here a savepoint has an id of its own, and must seem to commit in the same instant as its parent. Where no one lock
//! covers them all, that takes three steps: mark the children, commit the parent, commit the children. All pages stay in
//! memory, and every lock is a [`Latch`].

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use runtime::{Latch, Padded, Signal};

const WORD_IDS: u64 = 32;
const PAGE_IDS: u64 = 32_768;
const PAGES: u64 = 128;
const FOLLOWER_SPINS: u32 = 300;
const COMMITTED: u64 = 1;
const COMMITTED_IF_PARENT_IS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    OneLock,
    GroupUpdate,
    PageLocks,
    Atomics,
}

pub const WAYS: [(Way, &str); 4] = [
    (Way::OneLock, "one lock"),
    (Way::GroupUpdate, "group update"),
    (Way::PageLocks, "page locks"),
    (Way::Atomics, "atomics"),
];

pub struct StatusLog {
    way: Way,
    words: Box<[AtomicU64]>,
    next_id: Padded<AtomicU64>,
    lock: Padded<Latch>,
    page_locks: Box<[Padded<Latch>]>,
    /// The last thread to join the group, plus one, or zero.
    group: Padded<AtomicUsize>,
    requests: Box<[Padded<Request>]>,
}

#[derive(Default)]
struct Request {
    next: AtomicUsize,
    start: AtomicU64,
    end: AtomicU64,
    is_done: AtomicBool,
    done: Signal,
}

impl StatusLog {
    pub fn new(way: Way, threads: usize) -> StatusLog {
        StatusLog {
            way,
            words: (0..PAGES * PAGE_IDS / WORD_IDS).map(|_| AtomicU64::new(0)).collect(),
            next_id: Padded::default(),
            lock: Padded::default(),
            page_locks: (0..PAGES).map(|_| Padded::default()).collect(),
            group: Padded::default(),
            requests: (0..threads).map(|_| Padded::default()).collect(),
        }
    }

    /// The ids of a transaction and then of its savepoints.
    pub fn begin(&self, savepoints: u64) -> Range<u64> {
        let first = self.next_id.fetch_add(1 + savepoints, Relaxed);
        first..first + 1 + savepoints
    }

    pub fn commit(&self, thread: usize, ids: Range<u64>) {
        match self.way {
            Way::OneLock => self.set_under(&self.lock, ids, COMMITTED),
            Way::GroupUpdate => self.commit_in_group(thread, ids),
            Way::PageLocks if ids.start / PAGE_IDS == (ids.end - 1) / PAGE_IDS => {
                self.set_under(self.page_lock(ids.start), ids, COMMITTED);
            }
            Way::PageLocks => in_three_steps(ids, |id, status| self.set_under(self.page_lock(id), id..id + 1, status)),
            Way::Atomics => in_three_steps(ids, |id, status| {
                _ = self.word(id).fetch_update(AcqRel, Acquire, |word| Some(with_status(word, id, status)));
            }),
        }
    }

    pub fn has_committed(&self, id: u64) -> bool {
        let _guard = match self.way {
            Way::OneLock | Way::GroupUpdate => Some(self.lock.shared()),
            Way::PageLocks => Some(self.page_lock(id).shared()),
            Way::Atomics => None,
        };
        self.word(id).load(Acquire) >> shift(id) & 3 == COMMITTED
    }

    fn commit_in_group(&self, thread: usize, ids: Range<u64>) {
        if let Some(_guard) = self.lock.try_exclusive() {
            return self.set(ids, COMMITTED);
        }
        let request = &self.requests[thread];
        request.start.store(ids.start, Relaxed);
        request.end.store(ids.end, Relaxed);
        request.is_done.store(false, Relaxed);
        let join = |last| {
            request.next.store(last, Relaxed);
            Some(thread + 1)
        };
        if self.group.fetch_update(AcqRel, Acquire, join) == Ok(0) {
            self.lead();
        }
        let is_done = || request.is_done.load(Acquire);
        for _ in 0..FOLLOWER_SPINS {
            if is_done() {
                break;
            }
            std::hint::spin_loop();
        }
        request.done.wait_until(is_done);
    }

    fn lead(&self) {
        let at = |link: usize| link.checked_sub(1).map(|thread| &self.requests[thread]);
        let guard = self.lock.exclusive();
        let last = at(self.group.swap(0, AcqRel));
        // This reads a member's link before it yields the member, who may use the link again once told.
        let members = || std::iter::successors(last, |member| at(member.next.load(Relaxed)));
        for member in members() {
            self.set(member.start.load(Relaxed)..member.end.load(Relaxed), COMMITTED);
        }
        drop(guard);
        for member in members() {
            member.is_done.store(true, Release);
            member.done.notify();
        }
    }

    fn set_under(&self, lock: &Latch, ids: Range<u64>, status: u64) {
        let _guard = lock.exclusive();
        self.set(ids, status);
    }

    /// Under a lock that covers the ids.
    fn set(&self, ids: Range<u64>, status: u64) {
        for id in ids {
            self.word(id).store(with_status(self.word(id).load(Relaxed), id, status), Relaxed);
        }
    }

    fn word(&self, id: u64) -> &AtomicU64 {
        &self.words[(id % (PAGES * PAGE_IDS) / WORD_IDS) as usize]
    }

    fn page_lock(&self, id: u64) -> &Latch {
        &self.page_locks[(id / PAGE_IDS % PAGES) as usize]
    }
}

fn in_three_steps(ids: Range<u64>, set: impl Fn(u64, u64)) {
    for child in ids.start + 1..ids.end {
        set(child, COMMITTED_IF_PARENT_IS);
    }
    for id in ids {
        set(id, COMMITTED);
    }
}

fn shift(id: u64) -> u64 {
    id % WORD_IDS * 2
}

fn with_status(word: u64, id: u64, status: u64) -> u64 {
    word & !(3 << shift(id)) | status << shift(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Neighbours share a word, so a lapse in exclusion would lose a status.
    #[test]
    fn no_status_is_lost() {
        const THREADS: usize = 4;
        const COMMITS: u64 = 5000;
        for (way, name) in WAYS {
            let log = &StatusLog::new(way, THREADS);
            std::thread::scope(|scope| {
                for thread in 0..THREADS {
                    scope.spawn(move || {
                        for _ in 0..COMMITS {
                            log.commit(thread, log.begin(2));
                        }
                    });
                }
            });
            let first_open = (0..).find(|&id| !log.has_committed(id));
            assert_eq!(first_open, Some(THREADS as u64 * COMMITS * 3), "{name}");
        }
    }
}
