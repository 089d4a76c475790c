//! Runs work on several threads for a fixed time.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use runtime::Padded;

use crate::Result;

/// Gives each worker a thread, on which `step` is repeated for `duration`. Returns the steps a second of all together.
pub fn race<W: Send>(workers: &mut [W], duration: Duration, step: impl Fn(&mut W) -> Result<()> + Sync) -> Result<f64> {
    let (start, stop) = (Barrier::new(workers.len() + 1), Padded(AtomicBool::new(false)));
    let repeat = |worker: &mut W| -> Result<(u64, Instant)> {
        start.wait();
        let (began, mut steps) = (Instant::now(), 0);
        while !stop.load(Relaxed) {
            step(worker)?;
            steps += 1;
        }
        Ok((steps, began))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = workers.iter_mut().map(|worker| scope.spawn(|| repeat(worker))).collect();
        start.wait();
        // With more threads than cores, the workers may have run for a while before this thread does.
        let (mut first_start, mut all_steps) = (Instant::now(), 0);
        thread::sleep(duration);
        stop.store(true, Relaxed);
        let stopped = Instant::now();
        for thread in threads {
            let (steps, began) = thread.join().expect("a worker has panicked")?;
            (first_start, all_steps) = (first_start.min(began), all_steps + steps);
        }
        Ok(all_steps as f64 / (stopped - first_start).as_secs_f64())
    })
}

/// Repeats `chore` on another thread, with a pause before each turn, for as long as `work` takes.
pub fn alongside<T, U: Send>(
    pause: Duration,
    mut chore: impl FnMut() -> Result<U> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<U>)> {
    let (working, ended) = std::sync::mpsc::channel::<()>();
    thread::scope(|scope| {
        let chores = scope.spawn(move || {
            let is_due = || ended.recv_timeout(pause) == Err(std::sync::mpsc::RecvTimeoutError::Timeout);
            std::iter::from_fn(|| is_due().then(&mut chore)).collect::<Result<Vec<U>>>()
        });
        let outcome = work();
        drop(working);
        Ok((outcome?, chores.join().expect("a chore has panicked")?))
    })
}

/// One thread's state, on cache lines of its own.
#[repr(align(128))]
pub struct Worker<T> {
    pub index: usize,
    pub state: T,
    random: u64,
}

impl<T> Worker<T> {
    pub fn team(count: usize, state: impl Fn() -> Result<T>) -> Result<Vec<Worker<T>>> {
        let seed = |index: usize| (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (0..count).map(|index| Ok(Worker { index, state: state()?, random: seed(index) })).collect()
    }

    /// The next of a seeded xorshift sequence.
    pub fn below(&mut self, limit: u64) -> u64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        ((u128::from(self.random) * u128::from(limit)) >> 64) as u64
    }
}

/// How long the work takes, in seconds.
pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64())
}
