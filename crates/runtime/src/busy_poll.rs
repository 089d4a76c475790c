//! Busy polling: a worker that has run out of work keeps looking for a moment before it sleeps.
//!
//! Waking an idle core takes several times as long as a point query. With few clients every statement pays for that, and every
//! commit twice. So, like Linux's `haltpoll`, a worker polls while its waits have been short, and only with a core that nobody
//! else wants.

use std::time::Duration;

use crate::{Instant, now};

/// The longest poll. It covers a client's next statement, or a flush of a fast disk.
const WINDOW: Duration = Duration::from_micros(200);
/// A yield that takes longer than this has let another thread run.
const UNCONTESTED_YIELD: Duration = Duration::from_micros(4);
/// A thread that is yielded to may keep the core for a whole time slice, which a sleeper would have cut short. Polling then
/// stops for so many times as long.
const PAUSE_FACTOR: u32 = 100;
const CROWD_PAUSE: Duration = Duration::from_millis(10);

/// Whether a control group gives this process less time than its cores have. Polling would use that time up.
pub fn has_processor_quota() -> bool {
    let (allowed, cores) = (std::thread::available_parallelism(), rustix::thread::sched_getaffinity(None));
    allowed.ok().zip(cores.ok()).is_some_and(|(allowed, cores)| allowed.get() < cores.count() as usize)
}

pub(crate) struct BusyPoll {
    last_wait: Duration,
    paused_until: Instant,
}

impl BusyPoll {
    pub fn new(is_on: bool) -> BusyPoll {
        BusyPoll { last_wait: WINDOW, paused_until: if is_on { now() } else { Instant::NEVER } }
    }

    /// Calls `find_work` until it has found some, and with `true`, which lets it sleep, when polling no longer pays.
    #[inline]
    pub fn wait(&mut self, mut find_work: impl FnMut(bool) -> bool) {
        let began = now();
        let polls = self.last_wait < WINDOW && began >= self.paused_until;
        if polls && self.poll(began + WINDOW, || find_work(false)) {
            return;
        }
        find_work(true);
        self.last_wait = began.elapsed();
    }

    /// Several clients at once are no case for polling. If they share the machine, it would keep them off this core.
    pub fn note_crowd(&mut self) {
        self.paused_until = self.paused_until.max(now() + CROWD_PAUSE);
    }

    fn poll(&mut self, end: Instant, mut find_work: impl FnMut() -> bool) -> bool {
        while !find_work() {
            let before = now();
            if before >= end {
                return false;
            }
            std::thread::yield_now();
            let lost = before.elapsed();
            if lost > WINDOW {
                self.paused_until = now() + lost * PAUSE_FACTOR;
            }
            if lost > UNCONTESTED_YIELD {
                return false;
            }
        }
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Whether each look of one wait was allowed to sleep. Work is only found by sleeping, for `sleep`.
    fn looks(busy_poll: &mut BusyPoll, sleep: Duration) -> Vec<bool> {
        let mut looks = Vec::new();
        busy_poll.wait(|may_sleep| {
            looks.push(may_sleep);
            std::thread::sleep(if may_sleep { sleep } else { Duration::ZERO });
            may_sleep
        });
        looks.dedup();
        looks
    }

    #[test]
    fn it_polls_only_after_a_short_wait() {
        let after_short_wait = |is_on| BusyPoll { last_wait: Duration::ZERO, ..BusyPoll::new(is_on) };
        assert_eq!(looks(&mut after_short_wait(false), WINDOW), [true]);
        let mut busy_poll = after_short_wait(true);
        assert_eq!(looks(&mut busy_poll, WINDOW), [false, true]);
        assert_eq!(looks(&mut busy_poll, WINDOW), [true]);
    }
}
