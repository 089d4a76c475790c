//! A reader-writer latch in one word, with a version for readers that take no latch at all.
//!
//! L1. A reader gets in with one `fetch_add`, however many other readers come and go. Only a writer sends it back.
//! L2. A writer sets its bit first and then waits for the readers to drain, so a stream of readers cannot starve it.
//! L3. Every exclusive hold ends with a new version.
//! L4. A thread sleeps only after setting `SLEEPERS` in a word that still blocks it, under its wait queue's mutex. Whoever
//!     unblocks it sees that bit in the same atomic step, and takes the same mutex to wake it.
//!
//! Holders never park, so a wait is short unless the holder was preempted: spin a little, then sleep.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::{
    Condvar, Mutex,
    atomic::{AtomicU64, fence},
};

#[cfg(loom)]
use loom::sync::{
    Condvar, Mutex,
    atomic::{AtomicU64, fence},
};

use crate::held::Held;

const READER: u64 = 1;
const READERS: u64 = SLEEPERS - 1;
const SLEEPERS: u64 = 1 << 16;
/// The version sits just above, so adding this bit to itself releases the latch and advances the version.
const WRITER: u64 = 1 << 17;
const SPINS: u32 = if cfg!(loom) { 0 } else { 200 };

/// All zero bytes are an unheld latch.
#[derive(Default)]
pub struct Latch {
    word: AtomicU64,
    #[cfg(loom)]
    wait_queue: WaitQueue,
}

/// What an optimistic reader saw before it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LatchVersion(u64);

/// Where threads sleep. Latches share them by address.
#[derive(Default)]
struct WaitQueue {
    mutex: Mutex<()>,
    woken: Condvar,
}

#[must_use]
pub struct Shared<'a> {
    latch: &'a Latch,
    _held: Held,
}

#[must_use]
pub struct Exclusive<'a> {
    latch: &'a Latch,
    _held: Held,
}

impl Latch {
    #[inline]
    pub fn shared(&self) -> Shared<'_> {
        self.shared_if(|| true).expect("the condition always holds")
    }

    #[inline]
    pub fn exclusive(&self) -> Exclusive<'_> {
        self.exclusive_if(|| true).expect("the condition always holds")
    }

    /// For a latch that can come to guard something else, under an exclusive hold. `is_wanted` is asked before each wait
    /// and once inside, so that nobody waits for the holder of something that is outside their latch order.
    #[inline]
    pub fn shared_if(&self, is_wanted: impl Fn() -> bool) -> Option<Shared<'_>> {
        loop {
            let word = self.word.fetch_add(READER, Acquire);
            if word & WRITER == 0 {
                let guard = Shared { latch: self, _held: Held::new() };
                return is_wanted().then_some(guard);
            }
            self.leave_shared();
            if !is_wanted() {
                return None;
            }
            self.wait_for_writer(word);
        }
    }

    /// See [`Latch::shared_if`].
    #[inline]
    pub fn exclusive_if(&self, is_wanted: impl Fn() -> bool) -> Option<Exclusive<'_>> {
        while let word = self.word.fetch_or(WRITER, Acquire)
            && word & WRITER != 0
        {
            if !is_wanted() {
                return None;
            }
            self.wait_for_writer(word);
        }
        let guard = self.entered_exclusively();
        if !is_wanted() {
            return None;
        }
        if self.word.load(Acquire) & READERS != 0 {
            self.wait_until(|word| word & READERS == 0);
        }
        Some(guard)
    }

    pub fn try_exclusive(&self) -> Option<Exclusive<'_>> {
        let word = self.word.load(Relaxed);
        let won =
            word & (WRITER | READERS) == 0 && self.word.compare_exchange(word, word | WRITER, Acquire, Relaxed).is_ok();
        won.then(|| self.entered_exclusively())
    }

    /// Begins an optimistic read, once no writer is inside. It writes nothing.
    #[inline]
    pub fn version(&self) -> LatchVersion {
        let mut word = self.word.load(Acquire);
        if word & WRITER != 0 {
            word = self.wait_until(|word| word & WRITER == 0);
        }
        LatchVersion(word / WRITER)
    }

    /// Whether everything read since [`Latch::version`] was undisturbed.
    #[inline]
    pub fn is_still(&self, version: LatchVersion) -> bool {
        fence(Acquire);
        LatchVersion(self.word.load(Relaxed) / WRITER) == version
    }

    #[inline]
    fn entered_exclusively(&self) -> Exclusive<'_> {
        // An optimistic reader that sees any of our writes must also see the writer bit.
        fence(Release);
        Exclusive { latch: self, _held: Held::new() }
    }

    /// Waits until the writer that was seen in `word` has left. Another may have come by then.
    #[cold]
    fn wait_for_writer(&self, seen: u64) {
        self.wait_until(|word| word / WRITER != seen / WRITER);
    }

    #[inline]
    fn leave_shared(&self) {
        if self.word.fetch_sub(READER, Release) & (SLEEPERS | READERS) == SLEEPERS | READER {
            self.wake_sleepers();
        }
    }

    /// Returns the word once it `is_clear`.
    #[cold]
    fn wait_until(&self, is_clear: impl Fn(u64) -> bool) -> u64 {
        for _ in std::iter::repeat_n((), SPINS as usize) {
            let word = self.word.load(Acquire);
            if is_clear(word) {
                return word;
            }
            std::hint::spin_loop();
        }
        LATCH_SLEEPS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let wait_queue = self.wait_queue();
        let mut guard = wait_queue.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let word = self.word.fetch_or(SLEEPERS, Acquire);
            if is_clear(word) {
                return word;
            }
            guard = wait_queue.woken.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
    }

    #[cold]
    fn wake_sleepers(&self) {
        let wait_queue = self.wait_queue();
        let _guard = wait_queue.mutex.lock();
        self.word.fetch_and(!SLEEPERS, Relaxed);
        wait_queue.woken.notify_all();
    }

    #[cfg(not(loom))]
    fn wait_queue(&self) -> &WaitQueue {
        static WAIT_QUEUES: [WaitQueue; 61] =
            [const { WaitQueue { mutex: Mutex::new(()), woken: Condvar::new() } }; 61];
        &WAIT_QUEUES[std::ptr::from_ref(self).addr() % WAIT_QUEUES.len()]
    }

    #[cfg(loom)]
    fn wait_queue(&self) -> &WaitQueue {
        &self.wait_queue
    }
}

impl Drop for Shared<'_> {
    #[inline]
    fn drop(&mut self) {
        self.latch.leave_shared();
    }
}

impl Drop for Exclusive<'_> {
    #[inline]
    fn drop(&mut self) {
        // What the latch guards may be half changed, and must not be seen or written out.
        if std::thread::panicking() && !crate::sim::is_running() {
            crate::fatal(&base::Error::internal("a panic struck while a latch was held"));
        }
        if self.latch.word.fetch_add(WRITER, Release) & SLEEPERS != 0 {
            self.latch.wake_sleepers();
        }
    }
}

#[cfg(all(test, loom))]
mod model {
    use std::sync::atomic::Ordering::Relaxed;

    use loom::cell::Cell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;

    use super::Latch;

    /// Loom fails on a data race over the cell, and on a thread that sleeps for ever.
    fn check(readers: usize, writers: usize) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let shared = Arc::new((Latch::default(), Cell::new(0)));
            let threads: Vec<_> = (0..readers + writers)
                .map(|index| {
                    let shared = shared.clone();
                    loom::thread::spawn(move || {
                        if index < readers {
                            let _guard = shared.0.shared();
                            assert!(shared.1.get() <= writers);
                        } else {
                            let _guard = shared.0.exclusive();
                            shared.1.set(shared.1.get() + 1);
                        }
                    })
                })
                .collect();
            for thread in threads {
                thread.join().unwrap();
            }
            assert_eq!(shared.1.get(), writers);
        });
    }

    #[test]
    fn two_readers_and_a_writer() {
        check(2, 1);
    }

    #[test]
    fn a_reader_and_two_writers() {
        check(1, 2);
    }

    #[test]
    fn a_torn_optimistic_read_never_validates() {
        loom::model(|| {
            let shared = Arc::new((Latch::default(), [AtomicU64::new(0), AtomicU64::new(0)]));
            let other = shared.clone();
            let writer = loom::thread::spawn(move || {
                let _guard = other.0.exclusive();
                for half in &other.1 {
                    half.store(1, Relaxed);
                }
            });
            let version = shared.0.version();
            let halves = shared.1.each_ref().map(|half| half.load(Relaxed));
            assert!(halves[0] == halves[1] || !shared.0.is_still(version));
            writer.join().unwrap();
        });
    }
}

/// How often a thread has slept for a latch, after spinning in vain.
pub static LATCH_SLEEPS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
