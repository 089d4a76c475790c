//! How a tree has been used since the start, for the `pg_stat` views. Each worker counts on a cache line of its own.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use runtime::Padded;

use super::Tree;

/// With more workers than this, some share a line.
const LINES: usize = 32;

#[derive(Clone, Copy)]
pub enum UsageCounter {
    Scans,
    Inserted,
    Updated,
    Deleted,
    /// Rows or entries that scans have met.
    Read,
}

/// A line is made when its worker first needs it.
#[derive(Default)]
pub(super) struct UsageCounters([OnceLock<Box<Padded<[AtomicU64; 5]>>>; LINES]);

impl Tree {
    #[inline]
    pub fn count_usage(&self, what: UsageCounter, count: u64) {
        self.0.usage.0[runtime::worker_index() % LINES].get_or_init(Box::default)[what as usize]
            .fetch_add(count, Relaxed);
    }

    pub fn usage(&self, what: UsageCounter) -> u64 {
        self.0.usage.0.iter().filter_map(OnceLock::get).map(|line| line[what as usize].load(Relaxed)).sum()
    }
}
