//! Several requests to a store in flight, with their results taken in order.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use base::Result;

/// Runs `work` on up to `width` jobs at once. `jobs` and `take` run on the calling thread, and so does `work` if the width
/// is one. No job is begun after a failure, or after `take` has said to stop.
pub(crate) fn pipeline<Job: Send, Done: Send>(
    width: usize,
    mut jobs: impl Iterator<Item = Job>,
    work: impl Fn(Job) -> Done + Sync,
    mut take: impl FnMut(Done) -> Result<ControlFlow<()>>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (mut running, work) = (VecDeque::new(), &work);
        loop {
            let done = if width == 1 {
                jobs.next().map(work)
            } else {
                let room = width - running.len();
                running.extend(jobs.by_ref().take(room).map(|job| scope.spawn(move || work(job))));
                running.pop_front().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            };
            let Some(done) = done else { return Ok(()) };
            if take(done)?.is_break() {
                return Ok(());
            }
        }
    })
}
