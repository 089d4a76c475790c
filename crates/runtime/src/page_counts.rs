//! Counts the pages of the buffer pool that a task uses, for EXPLAIN (ANALYZE, BUFFERS).
//!
//! Tasks count only while some [`PageCounting`] exists. At all other times, to note a page is to test one global word.

use std::ops::{AddAssign, Sub};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::Padded;
use crate::context::with_task;

static COUNTINGS: Padded<AtomicUsize> = Padded(AtomicUsize::new(0));

/// A task's running totals. Only differences between two readings mean anything.
#[derive(Default)]
pub(crate) struct PageCounters {
    uses: AtomicU64,
    reads: AtomicU64,
}

#[derive(Clone, Copy, Default)]
pub struct PageCounts {
    pub uses: u64,
    /// How many of those had to read the page from its file first.
    pub reads: u64,
}

impl PageCounts {
    pub fn of_this_task() -> PageCounts {
        with_task(|task| {
            let PageCounters { uses, reads } = task.pages();
            PageCounts { uses: uses.load(Relaxed), reads: reads.load(Relaxed) }
        })
    }

    pub fn hits(self) -> u64 {
        self.uses.saturating_sub(self.reads)
    }
}

impl Sub for PageCounts {
    type Output = PageCounts;

    fn sub(self, earlier: PageCounts) -> PageCounts {
        PageCounts { uses: self.uses - earlier.uses, reads: self.reads - earlier.reads }
    }
}

impl AddAssign for PageCounts {
    fn add_assign(&mut self, more: PageCounts) {
        self.uses += more.uses;
        self.reads += more.reads;
    }
}

/// Pages are counted for as long as this lives.
pub struct PageCounting(());

impl PageCounting {
    pub fn start() -> PageCounting {
        COUNTINGS.fetch_add(1, Relaxed);
        PageCounting(())
    }
}

impl Drop for PageCounting {
    fn drop(&mut self) {
        COUNTINGS.fetch_sub(1, Relaxed);
    }
}

#[inline]
pub fn note_page_use() {
    if COUNTINGS.load(Relaxed) != 0 {
        count(|pages| &pages.uses);
    }
}

pub fn note_page_read() {
    if COUNTINGS.load(Relaxed) != 0 {
        count(|pages| &pages.reads);
    }
}

#[cold]
#[inline(never)]
fn count(counter: fn(&PageCounters) -> &AtomicU64) {
    with_task(|task| counter(task.pages()).fetch_add(1, Relaxed));
}
