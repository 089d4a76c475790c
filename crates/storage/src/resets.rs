//! The engine's counters as the `pg_stat` views show them. A reset takes a copy, to be subtracted from later values, so the
//! counters themselves only grow.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use runtime::Mutex;

use crate::Stats;
use crate::engine::Engine;

/// What is reset together.
#[derive(Clone, Copy)]
pub enum StatsGroup {
    Archiver,
    BackgroundWriter,
    Checkpointer,
    Io,
    RecoveryPrefetch,
    CommitLog,
    Wal,
}

#[derive(Clone, Copy, Default)]
pub struct EngineCounts {
    pub archivings: u64,
    pub archive_failures: u64,
    pub checkpoints_timed: u64,
    pub checkpoints_requested: u64,
    pub checkpoints_done: u64,
    pub checkpoint_write_micros: u64,
    pub checkpoint_sync_micros: u64,
    pub allocations: u64,
    pub reads: u64,
    pub extensions: u64,
    pub evictions: u64,
    pub reuses: u64,
    pub syncs: u64,
    /// These three are by [`WriteCause`](crate::WriteCause).
    pub writes: [u64; 3],
    pub pages_written: [u64; 3],
    pub write_backs: [u64; 3],
    pub wal_records: u64,
    pub wal_bytes: u64,
    pub wal_flushes: u64,
    pub wal_buffer_full_waits: u64,
    pub commit_log_pages_opened: u64,
    pub commit_log_pages_spilled: u64,
    pub commit_log_spill_reads: u64,
    pub commit_log_truncations: u64,
}

/// For each group, the counts at its last reset, and when that was.
pub(crate) struct Resets(Mutex<[(EngineCounts, SystemTime); 7]>);

impl Default for Resets {
    fn default() -> Self {
        Resets(Mutex::new([(EngineCounts::default(), SystemTime::now()); 7]))
    }
}

pub struct SinceReset {
    now: EngineCounts,
    then: EngineCounts,
    /// Or when the engine started.
    pub reset_at: SystemTime,
}

impl SinceReset {
    pub fn count(&self, counter: impl Fn(&EngineCounts) -> u64) -> i64 {
        counter(&self.now).saturating_sub(counter(&self.then)) as i64
    }
}

impl Engine {
    pub fn since_reset(&self, group: StatsGroup) -> SinceReset {
        let (then, reset_at) = self.0.resets.0.lock()[group as usize];
        SinceReset { now: self.counts(), then, reset_at }
    }

    pub fn reset_stats(&self, group: StatsGroup) {
        let counts = self.counts();
        self.0.resets.0.lock()[group as usize] = (counts, SystemTime::now());
        if let StatsGroup::Archiver = group {
            *self.0.archive.last_success.lock() = None;
            *self.0.archive.last_failure.lock() = None;
        }
    }

    pub fn last_archiving(&self) -> Option<SystemTime> {
        *self.0.archive.last_success.lock()
    }

    pub fn last_archive_failure(&self) -> Option<SystemTime> {
        *self.0.archive.last_failure.lock()
    }

    fn counts(&self) -> EngineCounts {
        let Stats { pool, wal, checkpoints, commit_log, archive_failures, .. } = self.stats();
        let read = |counter: &AtomicU64| counter.load(Relaxed);
        EngineCounts {
            archivings: read(&self.0.archive.successes),
            archive_failures,
            checkpoints_timed: read(&checkpoints.timed),
            checkpoints_requested: read(&checkpoints.requested),
            checkpoints_done: read(&checkpoints.done),
            checkpoint_write_micros: read(&checkpoints.write_micros),
            checkpoint_sync_micros: read(&checkpoints.sync_micros),
            allocations: read(&pool.allocations),
            reads: read(&pool.reads),
            extensions: read(&pool.extensions),
            evictions: read(&pool.evictions),
            reuses: read(&pool.reuses),
            syncs: read(&pool.syncs),
            writes: pool.writes.each_ref().map(read),
            pages_written: pool.pages_written.each_ref().map(read),
            write_backs: pool.write_backs.each_ref().map(read),
            wal_records: read(&wal.records),
            wal_bytes: read(&wal.bytes),
            wal_flushes: read(&wal.flushes),
            wal_buffer_full_waits: read(&wal.buffer_full_waits),
            commit_log_pages_opened: read(&commit_log.pages_opened),
            commit_log_pages_spilled: read(&commit_log.pages_spilled),
            commit_log_spill_reads: read(&commit_log.spill_reads),
            commit_log_truncations: read(&commit_log.truncations),
        }
    }
}
