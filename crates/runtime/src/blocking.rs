//! Helper threads, which wait for the disk or compute at length so that workers need not.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::stacks::STACK_BYTES;
use crate::{Task, context, held, sim};

const IDLE_LIFE: Duration = Duration::from_secs(10);
/// Room at the base of a thread's stack for what the system keeps there.
const THREAD_OVERHEAD_BYTES: usize = 256 << 10;

/// How many computations have been moved off a worker.
pub static OFFLOADS: AtomicU64 = AtomicU64::new(0);

static IO: Pool = Pool::new("io", 32, 2 << 20);
/// Apart from `IO`, whose jobs may wait for these.
static TRANSFERS: Pool = Pool::new("transfer", 64, 512 << 10);
/// Apart from `IO`, so that computations cannot hold up the disk. A task has one at a time, which bounds the threads.
static COMPUTE: Pool = Pool::new("compute", usize::MAX, STACK_BYTES);

struct Job {
    run: Box<dyn FnOnce() + Send>,
    awaited_by: Option<Arc<Waiter>>,
}

struct Waiter {
    task: Task,
    jobs_left: AtomicUsize,
}

struct Pool {
    name: &'static str,
    max_threads: usize,
    stack_bytes: usize,
    queue: Mutex<Queue>,
    work: Condvar,
}

struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

/// Runs `work`, which may block its thread, and waits for it. Nothing interrupts the wait.
pub fn blocking<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    held::assert_none();
    if sim::is_running() {
        sim::wait_for_disk();
        let result = work();
        context::interleave();
        return result;
    }
    if context::in_coroutine() { IO.run(work, || {}) } else { work() }
}

/// Starts `work`, which may block its thread, and does not wait for it. If it panics, the process ends.
pub fn detach(work: impl FnOnce() + Send + 'static) {
    if sim::is_running() {
        return sim::spawn(Box::new(work));
    }
    let guarded = move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            context::fatal(&base::Error::internal("a background job failed"));
        }
    };
    IO.submit(Job { run: Box::new(guarded), awaited_by: None });
}

/// Runs each job on a thread of its own, and waits for them all. They must not wait for other jobs.
pub(crate) fn transfer_in_parallel(jobs: impl Iterator<Item = impl FnOnce() + Send>) {
    TRANSFERS.run_all(jobs.collect(), || {});
}

/// Runs each job on a thread of its own, as a task of its own, and waits for them all. A simulation runs them in turn.
pub fn in_parallel(jobs: Vec<impl FnOnce() + Send>) {
    held::assert_none();
    if sim::is_running() || jobs.len() == 1 {
        jobs.into_iter().for_each(|job| job());
    } else {
        COMPUTE.run_all(jobs, || {});
    }
}

/// Runs a long computation on a thread of its own, and waits for it.
///
/// That thread acts as the calling task, so `work` may do whatever the task could: it sees the task's cancel requests
/// and deadline at its yield points, and if it parks, the task's wake-ups are passed on to it.
pub fn offload<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    held::assert_none();
    if sim::is_running() || !context::in_coroutine() {
        return work();
    }
    OFFLOADS.fetch_add(1, Relaxed);
    let (task, helper) = (context::current(), OnceLock::new());
    let work = || {
        helper.get_or_init(std::thread::current);
        context::act_as(task, work)
    };
    COMPUTE.run(work, || {
        if let Some(helper) = helper.get() {
            helper.unpark();
        }
    })
}

impl Pool {
    const fn new(name: &'static str, max_threads: usize, stack_bytes: usize) -> Pool {
        let queue = Mutex::new(Queue { jobs: VecDeque::new(), threads: 0, idle: 0 });
        Pool { name, max_threads, stack_bytes, queue, work: Condvar::new() }
    }

    fn run<T: Send>(&'static self, work: impl FnOnce() -> T + Send, on_wake: impl Fn()) -> T {
        let mut result = None;
        self.run_all(vec![|| result = Some(work())], on_wake);
        result.expect("the job has run")
    }

    /// Parks the calling task until threads have run all the jobs. `on_wake` hears of each wake-up, and must not panic.
    fn run_all(&'static self, jobs: Vec<impl FnOnce() + Send>, on_wake: impl Fn()) {
        let panic = Mutex::new(None);
        let waiter = Arc::new(Waiter { task: context::current(), jobs_left: AtomicUsize::new(jobs.len()) });
        for job in jobs {
            let run: Box<dyn FnOnce() + Send + '_> = Box::new(|| {
                if let Err(cause) = catch_unwind(AssertUnwindSafe(job)) {
                    *panic.lock() = Some(cause);
                }
            });
            // SAFETY: Only the lifetime changes. The closure is consumed before `jobs_left` falls, and this frame stays until
            // that is zero: the loop below cannot unwind, because a worker never drops a coroutine that has not finished.
            let run = unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(run) };
            self.submit(Job { run, awaited_by: Some(waiter.clone()) });
        }
        while waiter.jobs_left.load(Acquire) > 0 {
            on_wake();
            context::park();
        }
        if let Some(cause) = panic.into_inner() {
            resume_unwind(cause);
        }
    }

    fn submit(&'static self, job: Job) {
        let mut queue = self.queue.lock();
        queue.jobs.push_back(job);
        if queue.jobs.len() > queue.idle && queue.threads < self.max_threads {
            let serve = || {
                let marker = 0u8;
                let lowest = (&raw const marker).addr() - (self.stack_bytes - THREAD_OVERHEAD_BYTES);
                base::stack::with_limit(lowest, || self.serve());
            };
            match std::thread::Builder::new().name(self.name.into()).stack_size(self.stack_bytes).spawn(serve) {
                Ok(_) => queue.threads += 1,
                // Blocking the worker is better than never finishing.
                Err(_) if queue.threads == 0 => return run_queued(&mut queue),
                Err(_) => {}
            }
        }
        self.work.notify_one();
    }

    fn serve(&self) {
        let mut queue = self.queue.lock();
        loop {
            run_queued(&mut queue);
            queue.idle += 1;
            let timed_out = self.work.wait_for(&mut queue, IDLE_LIFE).timed_out();
            queue.idle -= 1;
            if timed_out && queue.jobs.is_empty() {
                queue.threads -= 1;
                return;
            }
        }
    }
}

fn run_queued(queue: &mut MutexGuard<'_, Queue>) {
    while let Some(job) = queue.jobs.pop_front() {
        MutexGuard::unlocked(queue, || {
            (job.run)();
            if let Some(waiter) = job.awaited_by
                && waiter.jobs_left.fetch_sub(1, AcqRel) == 1
            {
                waiter.task.wake();
            }
        });
    }
}
