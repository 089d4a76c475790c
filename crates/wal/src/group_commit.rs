//! Group commit: the tasks that wait for a flush, and who flushes for them.
//!
//! One flush serves every commit that came during the one before. Under load the flusher's thread does them. Like PostgreSQL's
//! `commit_delay`, it may wait up to a millisecond for more. If the waiters ask for groups of 3, 9 and 9, it stops waiting
//! when the third arrives.
//!
//! With few writers, waking that thread and being woken by it takes half as long as the disk does. So a task that wants no
//! company and finds the disk idle *leads*: it does the flush itself.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use base::Lsn;
use runtime::{Task, Wait, waiting};

use crate::Wal;
use crate::flusher::Flusher;

/// How long a record that nobody waits for may stay in memory.
const IDLE_FLUSH_DELAY: Duration = Duration::from_millis(200);
const MAX_GATHERING: Duration = Duration::from_millis(1);

pub(crate) struct Flushing {
    waiters: Waiters,
    /// Whoever flushes takes this.
    idle: Option<Flusher>,
    /// Whether that is a leader, who will see to the waiters that it leaves behind.
    is_led: bool,
}

impl Flushing {
    pub fn new(flusher: Flusher) -> Flushing {
        Flushing { waiters: Waiters::default(), idle: Some(flusher), is_led: false }
    }

    pub fn is_led(&self) -> bool {
        self.is_led
    }

    pub fn close(&mut self) {
        if let Some(flusher) = &mut self.idle {
            flusher.close();
        }
    }
}

impl Wal {
    pub(crate) fn wait_for_flush(&self, lsn: Lsn, group_size: usize) {
        debug_assert!(lsn <= self.end());
        let may_lead = group_size <= 1 && runtime::transfers_are_prompt();
        let mut unlisted = Some(Waiter { lsn, task: runtime::current(), group_size, may_lead });
        while lsn > self.durable() {
            let mut flushing = self.flushing.lock();
            if may_lead && let Some(flusher) = flushing.idle.take() {
                flushing.is_led = true;
                drop(flushing);
                return waiting(Wait::WalSync, || self.lead(flusher));
            }
            let is_news = unlisted.is_some() && !flushing.is_led;
            let is_last_awaited = unlisted.take().is_some_and(|waiter| flushing.waiters.add(waiter));
            drop(flushing);
            if is_last_awaited {
                self.gathered.ring();
            }
            if is_news {
                self.flush_wanted.ring();
            }
            if lsn > self.durable() {
                waiting(Wait::WalSync, runtime::park);
            }
        }
    }

    /// Flushes, and then passes the work on: to a lone waiter who can lead too, or else to the flusher's thread.
    fn lead(&self, mut flusher: Flusher) {
        let mut woken = Vec::new();
        flusher.flush_all(self, || {});
        let mut flushing = self.flushing.lock();
        (flushing.idle, flushing.is_led) = (Some(flusher), false);
        flushing.waiters.release(self.durable(), &mut woken);
        let is_thread_needed = match &flushing.waiters.list[..] {
            [] => false,
            [next] if next.may_lead => {
                woken.push(next.task.clone());
                false
            }
            _ => true,
        };
        drop(flushing);
        if is_thread_needed {
            self.flush_wanted.ring();
        }
        let own = runtime::current();
        for task in woken.iter().filter(|&task| *task != own) {
            task.wake();
        }
    }

    pub(crate) fn run_flusher(&self) {
        let mut woken = Vec::new();
        let mut wake_waiters = || {
            self.flushing.lock().waiters.release(self.durable(), &mut woken);
            for task in woken.drain(..) {
                task.wake();
            }
        };
        while !self.stopping.load(SeqCst) {
            self.flush_wanted.wait(IDLE_FLUSH_DELAY);
            let Some(mut flusher) = self.flushing.lock().idle.take() else { continue };
            let began = runtime::now();
            flusher.flush_all(self, &mut wake_waiters);
            self.flushing.lock().idle = Some(flusher);
            wake_waiters();
            self.let_group_gather((2 * began.elapsed()).min(MAX_GATHERING));
        }
    }

    /// Lets the commits that came during a flush wait for more, since a flush takes as much of the processor as a few
    /// transactions do.
    fn let_group_gather(&self, patience: Duration) {
        let end = runtime::now() + patience;
        while self.flushing.lock().waiters.are_gathering() && runtime::now() < end {
            self.gathered.wait(end - runtime::now());
        }
    }
}

struct Waiter {
    lsn: Lsn,
    task: Task,
    group_size: usize,
    may_lead: bool,
}

#[derive(Default)]
struct Waiters {
    list: Vec<Waiter>,
    /// The smallest group that any waiter has asked for.
    quorum: usize,
}

impl Waiters {
    /// Adds a waiter, and says whether that completes the group.
    fn add(&mut self, waiter: Waiter) -> bool {
        let was_gathering = self.are_gathering();
        self.quorum = if self.list.is_empty() { waiter.group_size } else { self.quorum.min(waiter.group_size) };
        self.list.push(waiter);
        was_gathering && !self.are_gathering()
    }

    /// Whether there are waiters, and all of them would wait for more.
    fn are_gathering(&self) -> bool {
        (1..self.quorum).contains(&self.list.len())
    }

    fn release(&mut self, durable: Lsn, released: &mut Vec<Task>) {
        released.extend(self.list.extract_if(.., |waiter| waiter.lsn <= durable).map(|waiter| waiter.task));
        self.quorum = self.list.iter().map(|waiter| waiter.group_size).min().unwrap_or(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_gather_until_the_least_patient_has_its_company() {
        let (mut waiters, mut released) = (Waiters::default(), Vec::new());
        let waiter = |lsn, group_size| Waiter { lsn: Lsn(lsn), task: runtime::current(), group_size, may_lead: false };
        let mut add = |lsn, group_size| (waiters.add(waiter(lsn, group_size)), waiters.are_gathering());
        assert_eq!(
            [add(1, 3), add(2, 9), add(3, 9), add(4, 9)],
            [(false, true), (false, true), (true, false), (false, false)]
        );
        waiters.release(Lsn(2), &mut released);
        assert_eq!((released.len(), waiters.are_gathering()), (2, true));
        assert!(waiters.add(waiter(5, 0)));
    }
}
