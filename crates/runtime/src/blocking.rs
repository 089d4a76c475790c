//! Threads that wait for the disk, so that workers need not.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Task, context, held, sim};

const MAX_THREADS: usize = 32;
const IDLE_LIFE: Duration = Duration::from_secs(10);

struct Job {
    run: Box<dyn FnOnce() + Send>,
    done: Arc<AtomicBool>,
    owner: Task,
}

struct Pool {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), threads: 0, idle: 0 });
static WORK: Condvar = Condvar::new();

/// Runs `work`, which may block its thread, and waits for it. Nothing interrupts the wait.
pub fn blocking<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    held::assert_none();
    if sim::is_running() {
        sim::wait_for_disk();
        let result = work();
        context::interleave();
        return result;
    }
    if !context::in_coroutine() {
        return work();
    }
    let mut result = None;
    let run: Box<dyn FnOnce() + Send + '_> = Box::new(|| result = Some(catch_unwind(AssertUnwindSafe(work))));
    // SAFETY: Only the lifetime changes. The closure is consumed before `done` is set, and this frame stays until then:
    // the loop below cannot unwind, because a worker never drops a coroutine that has not finished.
    let run = unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(run) };
    let done = Arc::new(AtomicBool::new(false));
    submit(Job { run, done: done.clone(), owner: context::current() });
    while !done.load(Acquire) {
        context::park();
    }
    result.expect("the job has run").unwrap_or_else(|panic| resume_unwind(panic))
}

fn submit(job: Job) {
    let mut pool = POOL.lock();
    pool.jobs.push_back(job);
    if pool.jobs.len() > pool.idle && pool.threads < MAX_THREADS {
        match std::thread::Builder::new().name("io".into()).spawn(serve) {
            Ok(_) => pool.threads += 1,
            // Blocking the worker is better than never finishing.
            Err(_) if pool.threads == 0 => return run_queued(&mut pool),
            Err(_) => {}
        }
    }
    WORK.notify_one();
}

fn serve() {
    let mut pool = POOL.lock();
    loop {
        run_queued(&mut pool);
        pool.idle += 1;
        let timed_out = WORK.wait_for(&mut pool, IDLE_LIFE).timed_out();
        pool.idle -= 1;
        if timed_out && pool.jobs.is_empty() {
            pool.threads -= 1;
            return;
        }
    }
}

fn run_queued(pool: &mut MutexGuard<'_, Pool>) {
    while let Some(job) = pool.jobs.pop_front() {
        MutexGuard::unlocked(pool, || {
            (job.run)();
            job.done.store(true, Release);
            job.owner.wake();
        });
    }
}
