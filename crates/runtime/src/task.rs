//! The handle through which others wake or interrupt a task.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::thread::Thread;

use base::{Error, Result, Severity};
use parking_lot::Mutex;
use std::sync::atomic::AtomicU8;

use crate::page_counts::PageCounters;
use crate::time::{Instant, now};
use crate::{sim, worker_pool};

/// A connection keeps one task for life, at rest too.
#[derive(Clone)]
pub struct Task(Arc<Inner>);

/// When a task's work must stop, and the error that says why.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    pub error: fn() -> Error,
}

struct Inner {
    home: RunsOn,
    /// Set from a wake-up until the task next runs, so that it is queued once.
    woken: AtomicBool,
    interrupted: AtomicBool,
    interruption: Mutex<Option<Error>>,
    /// A copy of the deadline's time that is cheap to read.
    due: AtomicU64,
    deadline: Mutex<Option<Deadline>>,
    /// The index in `Wait::ALL` of what the task waits for, plus one, or zero.
    wait: AtomicU8,
    disk: TempFileQuota,
    locale: AtomicU32,
    pages: PageCounters,
    /// Belongs to `outlet.rs`.
    outlet: AtomicPtr<()>,
}

/// How many bytes a task has in files of its own, and how many it may have.
pub struct TempFileQuota {
    pub used: AtomicU64,
    pub limit: AtomicU64,
    /// These two only grow.
    pub files_made: AtomicU64,
    pub bytes_written: AtomicU64,
}

pub(crate) enum RunsOn {
    Thread(Thread),
    /// The address is the worker's index and the connection's slot in it.
    Worker(Arc<worker_pool::WorkerPool>, AtomicU64),
    Simulation(Arc<sim::ReadyQueue>, usize),
}

impl Task {
    pub(crate) fn new(home: RunsOn) -> Task {
        Task(Arc::new(Inner {
            home,
            woken: AtomicBool::new(false),
            interrupted: AtomicBool::new(false),
            interruption: Mutex::new(None),
            due: AtomicU64::new(Instant::NEVER.0),
            deadline: Mutex::new(None),
            wait: AtomicU8::new(0),
            disk: TempFileQuota {
                used: AtomicU64::new(0),
                limit: AtomicU64::new(u64::MAX),
                files_made: AtomicU64::new(0),
                bytes_written: AtomicU64::new(0),
            },
            locale: AtomicU32::new(0),
            pages: PageCounters::default(),
            outlet: AtomicPtr::default(),
        }))
    }

    /// Ends the task's current park, or else its next. A connection at rest is served once.
    pub fn wake(&self) {
        if self.0.woken.swap(true, SeqCst) {
            return;
        }
        match &self.0.home {
            RunsOn::Thread(thread) => thread.unpark(),
            RunsOn::Worker(pool, address) => {
                let address = address.load(SeqCst);
                pool.mailboxes[(address >> 32) as usize].wake(address as u32);
            }
            RunsOn::Simulation(ready_queue, index) => ready_queue.make_ready(*index),
        }
    }

    /// Makes the task's next interruptible point return `error`: once, or for good if it is fatal.
    pub fn interrupt(&self, error: Error) {
        let mut pending = self.0.interruption.lock();
        if pending.as_ref().is_none_or(|earlier| earlier.severity < error.severity) {
            *pending = Some(error);
        }
        self.0.interrupted.store(true, Release);
        drop(pending);
        self.wake();
    }

    /// Forgets a cancel request that came while nothing ran. Returns a fatal interruption, which stays.
    #[inline]
    pub fn check_fatal(&self) -> Result<()> {
        match self.take_interruption() {
            Err(error) if error.severity == Severity::Fatal => Err(error),
            _ => Ok(()),
        }
    }

    pub fn disk(&self) -> &TempFileQuota {
        &self.0.disk
    }

    #[inline]
    pub(crate) fn locale(&self) -> &AtomicU32 {
        &self.0.locale
    }

    #[inline]
    pub(crate) fn outlet(&self) -> &AtomicPtr<()> {
        &self.0.outlet
    }

    pub(crate) fn pages(&self) -> &PageCounters {
        &self.0.pages
    }

    pub fn wait(&self) -> Option<crate::Wait> {
        self.0.wait.load(Relaxed).checked_sub(1).map(|slot| crate::Wait::ALL[usize::from(slot)])
    }

    /// Publishes the task's wait event, and returns the one before. Only the task itself calls this.
    pub(crate) fn show_wait(&self, number: u8) -> u8 {
        let before = self.0.wait.load(Relaxed);
        self.0.wait.store(number, Relaxed);
        before
    }

    pub(crate) fn is_doomed(&self) -> bool {
        self.0.interrupted.load(Acquire) && self.fatal_interruption().is_some()
    }

    pub(crate) fn fatal_interruption(&self) -> Option<Error> {
        self.0.interruption.lock().clone().filter(|error| error.severity == Severity::Fatal)
    }

    #[inline]
    fn take_interruption(&self) -> Result<()> {
        if !self.0.interrupted.load(Acquire) {
            return Ok(());
        }
        let mut pending = self.0.interruption.lock();
        if let Some(fatal) = pending.as_ref().filter(|error| error.severity == Severity::Fatal) {
            return Err(fatal.clone());
        }
        self.0.interrupted.store(false, Relaxed);
        pending.take().map_or(Ok(()), Err)
    }

    pub(crate) fn check_interrupts(&self) -> Result<()> {
        self.take_interruption()?;
        if self.due() == Instant::NEVER || now() < self.due() {
            return Ok(());
        }
        self.set_deadline(None).map_or(Ok(()), |deadline| Err((deadline.error)()))
    }

    pub(crate) fn due(&self) -> Instant {
        Instant(self.0.due.load(Relaxed))
    }

    pub(crate) fn set_deadline(&self, deadline: Option<Deadline>) -> Option<Deadline> {
        if deadline.is_none() && self.due() == Instant::NEVER {
            return None;
        }
        self.0.due.store(deadline.map_or(Instant::NEVER, |deadline| deadline.at).0, Relaxed);
        std::mem::replace(&mut self.0.deadline.lock(), deadline)
    }

    /// Consumes a pending wake-up.
    pub(crate) fn take_wake(&self) -> bool {
        self.0.woken.swap(false, AcqRel)
    }

    pub(crate) fn move_to(&self, worker: usize, slot: u32) {
        if let RunsOn::Worker(_, address) = &self.0.home {
            address.store((worker as u64) << 32 | u64::from(slot), SeqCst);
            self.0.woken.swap(false, SeqCst);
        }
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Task) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
