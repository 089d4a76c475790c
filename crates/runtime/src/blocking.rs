//! Helper threads, which wait for the disk or compute at length so that workers need not.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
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
/// Apart from `IO`, so that computations cannot hold up the disk. A task has one at a time, which bounds the threads.
static COMPUTE: Pool = Pool::new("compute", usize::MAX, STACK_BYTES);

struct Job {
    run: Box<dyn FnOnce() + Send>,
    done: Arc<AtomicBool>,
    owner: Task,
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

    /// Parks the calling coroutine until a thread has run `work`. `on_wake` hears of each wake-up, and must not panic.
    fn run<T: Send>(&'static self, work: impl FnOnce() -> T + Send, on_wake: impl Fn()) -> T {
        let mut result = None;
        let run: Box<dyn FnOnce() + Send + '_> = Box::new(|| result = Some(catch_unwind(AssertUnwindSafe(work))));
        // SAFETY: Only the lifetime changes. The closure is consumed before `done` is set, and this frame stays until
        // then: the loop below cannot unwind, because a worker never drops a coroutine that has not finished.
        let run = unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(run) };
        let done = Arc::new(AtomicBool::new(false));
        self.submit(Job { run, done: done.clone(), owner: context::current() });
        while !done.load(Acquire) {
            on_wake();
            context::park();
        }
        result.expect("the job has run").unwrap_or_else(|panic| resume_unwind(panic))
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
            job.done.store(true, Release);
            job.owner.wake();
        });
    }
}
