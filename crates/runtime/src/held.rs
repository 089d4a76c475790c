//! Counts the latches and mutexes that this thread holds, in debug builds, to enforce R2.

use std::cell::Cell;

thread_local! {
    static HELD: Cell<u32> = const { Cell::new(0) };
}

/// Part of every guard.
pub(crate) struct Held(());

const COUNTING: bool = cfg!(all(debug_assertions, not(loom)));

impl Held {
    #[inline]
    pub(crate) fn new() -> Held {
        if COUNTING {
            HELD.set(HELD.get() + 1);
        }
        Held(())
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if COUNTING {
            HELD.set(HELD.get() - 1);
        }
    }
}

#[inline]
#[track_caller]
pub(crate) fn assert_none() {
    debug_assert_eq!(HELD.get(), 0, "R2: a latch or mutex is held where the task may park");
}
