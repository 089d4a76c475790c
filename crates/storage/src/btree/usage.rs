//! How a tree has been used since the start, for the `pg_stat` views. Each worker counts on a cache line of its own, which no
//! other thread writes, so a count is a plain addition. A reset only notes the totals, to be subtracted from later ones.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use runtime::{Mutex, Padded};

use super::Tree;

/// The workers beyond these, and all other threads, share one more line.
const OWN_LINES: usize = 32;
const COUNTERS: usize = 7;

#[derive(Clone, Copy)]
pub enum UsageCounter {
    Scans,
    Inserted,
    Updated,
    Deleted,
    /// Rows or entries that scans have met.
    Read,
    /// Pages that look-ups have passed through.
    PagesUsed,
    /// Those of them that were not in the pool.
    PagesMissed,
}

/// A value for each [`UsageCounter`].
#[derive(Clone, Copy, Default)]
pub struct Usage([u64; COUNTERS]);

impl Usage {
    pub fn of(&self, what: UsageCounter) -> u64 {
        self.0[what as usize]
    }

    pub fn pages_hit(&self) -> u64 {
        self.of(UsageCounter::PagesUsed).saturating_sub(self.of(UsageCounter::PagesMissed))
    }

    pub fn plus(self, other: Usage) -> Usage {
        Usage(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }

    pub fn since(self, earlier: Usage) -> Usage {
        Usage(std::array::from_fn(|at| self.0[at].saturating_sub(earlier.0[at])))
    }
}

#[derive(Clone, Copy)]
pub enum Upkeep {
    Vacuum,
    Analyze,
}

/// How often a table has had one kind of [`Upkeep`].
#[derive(Clone, Copy, Default)]
pub struct UpkeepRecord {
    pub count: u64,
    pub time_taken: Duration,
    pub last: Option<SystemTime>,
    /// The totals at the last time, or at the reset.
    totals: Usage,
}

#[derive(Clone, Copy, Default)]
struct History {
    at_reset: Usage,
    upkeep: [UpkeepRecord; 2],
}

/// A line is made when its worker first needs it.
#[derive(Default)]
pub(super) struct UsageCounters {
    own: [OnceLock<Box<Line>>; OWN_LINES],
    shared: OnceLock<Box<Line>>,
    history: Mutex<History>,
}

type Line = Padded<[AtomicU64; COUNTERS]>;

impl Tree {
    #[inline]
    pub fn count_usage(&self, what: UsageCounter, count: u64) {
        let lines = &self.0.usage;
        if let Some(line) = runtime::current_worker().and_then(|worker| lines.own.get(worker)) {
            let counter = &line.get_or_init(Box::default)[what as usize];
            counter.store(counter.load(Relaxed) + count, Relaxed);
        } else {
            lines.shared.get_or_init(Box::default)[what as usize].fetch_add(count, Relaxed);
        }
    }

    /// No reset touches these.
    pub fn total_usage(&self) -> Usage {
        let lines = self.0.usage.own.iter().chain([&self.0.usage.shared]).filter_map(OnceLock::get);
        lines
            .map(|line| Usage(line.each_ref().map(|counter| counter.load(Relaxed))))
            .fold(Usage::default(), Usage::plus)
    }

    /// Since the last reset.
    pub fn usage(&self) -> Usage {
        self.total_usage().since(self.0.usage.history.lock().at_reset)
    }

    pub fn reset_usage(&self) {
        let totals = self.total_usage();
        let upkeep = [UpkeepRecord { totals, ..UpkeepRecord::default() }; 2];
        *self.0.usage.history.lock() = History { at_reset: totals, upkeep };
    }

    pub fn note_upkeep(&self, kind: Upkeep, time_taken: Duration) {
        let (totals, mut history) = (self.total_usage(), self.0.usage.history.lock());
        let record = &mut history.upkeep[kind as usize];
        let (count, time_taken) = (record.count + 1, record.time_taken + time_taken);
        *record = UpkeepRecord { count, time_taken, last: Some(SystemTime::now()), totals };
    }

    pub fn upkeep(&self, kind: Upkeep) -> UpkeepRecord {
        self.0.usage.history.lock().upkeep[kind as usize]
    }

    pub fn usage_since(&self, kind: Upkeep) -> Usage {
        self.total_usage().since(self.upkeep(kind).totals)
    }
}
