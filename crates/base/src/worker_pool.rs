//! A scoped worker pool: jobs shared out among a few threads, for the program's commands.

use std::sync::{Mutex, PoisonError};

use crate::Result;

/// Runs `work` on each of `threads` threads, with an iterator that takes the next job. After a failure it gives no more
/// jobs.
pub fn run_in_worker_pool<J>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(&mut dyn Iterator<Item = J>) -> Result<()> + Sync,
) -> Result<()> {
    let state = Mutex::new(Ok(jobs));
    let lock = || state.lock().unwrap_or_else(PoisonError::into_inner);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                if let Err(error) = work(&mut std::iter::from_fn(|| lock().as_mut().ok()?.next()))
                    && let mut state = lock()
                    && state.is_ok()
                {
                    *state = Err(error);
                }
            });
        }
    });
    state.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}
