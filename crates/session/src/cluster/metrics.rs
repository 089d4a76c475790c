//! The server's own figures, for `trunkline_stats` and for Prometheus.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use base::{Oid, Result};
use catalog::VirtualTable;
use storage::{ArchiveState, Stats, WriteCause};
use types::{Type, Value};

use crate::Cluster;
use crate::context::Context;
use monitoring::Counter;

pub struct Metric {
    pub name: &'static str,
    /// If so, it only grows.
    pub is_counter: bool,
    pub value: i64,
    pub description: &'static str,
}

impl Cluster {
    #[rustfmt::skip]
    pub fn metrics(&self) -> Vec<Metric> {
        let stats @ Stats { pool, wal: log, checkpoints, commit_log, .. } = self.engine.stats();
        let (events, count) = (self.backends.counts(None), |counter: &AtomicU64| counter.load(Relaxed));
        let written = |cause: WriteCause| count(&pool.pages_written[cause as usize]);
        let storage::OldestSnapshot { session: holder, undo_bytes: kept } = self.engine.oldest_snapshot().unwrap_or_default();
        let began = self.backends.activity_of(holder as i32).and_then(|it| it.transaction_start());
        let age = began.map_or(0, |began| (types::datetime::clock() - began).max(0) as u64 / 1_000_000);
        let progress = self.engine.checkpoint_progress();
        let health = self.health();
        let counters = [
            ("commits", events[Counter::Commit as usize], "Transactions that have committed."),
            ("rollbacks", events[Counter::Rollback as usize], "Transactions that have rolled back."),
            ("deadlocks", events[Counter::Deadlock as usize], "Deadlocks that were broken."),
            ("endings", stats.transactions_ended, "Transactions with an id that have ended."),
            ("groups", stats.groups, "The groups in which those endings were published."),
            ("spill_lookups", count(&commit_log.spill_lookups), "Look-ups in spilled pages of the commit log."),
            ("log_bytes", count(&log.bytes), "WAL that has been written."),
            ("log_flushes", count(&log.flushes), "Syncs of the WAL."),
            ("latch_sleeps", count(&runtime::LATCH_SLEEPS), "Times that a thread slept for a latch."),
            ("checkpoints", count(&checkpoints.done), "Checkpoints that are complete."),
            ("checkpoint_writes", written(WriteCause::Checkpoint), "Pages that checkpoints have written."),
            ("checkpoint_sync_microseconds", count(&checkpoints.sync_micros), "How long their syncs took, in all."),
            ("throttled_microseconds", count(&checkpoints.throttled_micros), "How long writers were held back, in all."),
            ("images", count(&pool.images), "Page images saved to repair torn writes."),
            ("allocations", count(&pool.allocations), "Frames given to pages, read or new."),
            ("sweeps", count(&pool.sweeps), "Allocations that found no frame ready, and searched for a victim themselves."),
            ("rescues", count(&pool.rescues), "Pages on the free list that were used again in time."),
            ("background_writes", written(WriteCause::BackgroundWriter), "Pages written ahead of demand."),
            ("waiting_reads", count(&pool.waiting_reads), "Pages that had to be read from the disk."),
            ("entries_purged", stats.entries_purged, "Deleted rows and index entries that have been removed."),
            ("archive_failures", stats.archive_failures, "Attempts to archive the WAL that have failed."),
        ];
        let gauges = [
            ("sessions", self.session_count() as u64, "Clients that are logged in."),
            ("direct_io", stats.uses_direct_io.into(), "One while most pages bypass the operating system's cache."),
            ("prepared_transactions", self.engine.prepared().len() as u64, "Transactions that await their second phase."),
            ("checkpoint_pages_left", progress.iter().map(|it| (it.total - it.done) as u64).sum(), "What the running checkpoint has yet to write."),
            ("oldest_snapshot_pid", holder.into(), "The session with the oldest snapshot, or zero."),
            ("oldest_snapshot_seconds", age, "How long its transaction has been open."),
            ("oldest_snapshot_undo_bytes", kept, "The undo that is kept for it."),
            ("undo_bytes", stats.scratch_bytes, "The size of all undo and of the spilled commit log."),
            ("unarchived_bytes", stats.unarchived_bytes, "WAL that the archive lacks."),
            ("archive_enabled", (health.archive != ArchiveState::None).into(), "One if there is an archive, and else zero."),
            ("archive_failing", matches!(health.archive, ArchiveState::Failing(_)).into(), "One while the WAL cannot be archived."),
            ("archive_gap", health.has_archive_gap.into(), "One while the archive continues none of the backups beside it."),
            ("disk_full", health.is_disk_full.into(), "One while a disk is too full to write to."),
            ("damaged_relations", health.damaged as u64, "Tables and indexes in which damage has been found."),
            ("pending_rollbacks", stats.pending_rollbacks as u64, "Transactions that are being undone in the background."),
            ("horizon", stats.horizon.0, "Every snapshot sees the transactions before this one as ended."),
            ("next_xid", stats.next_xid.0, "The id that the next writer gets."),
        ];
        let all = counters.map(|it| (true, it)).into_iter().chain(gauges.map(|it| (false, it)));
        let backup_age = Metric {
            name: "last_backup_age_seconds",
            is_counter: false,
            value: health.last_backup_age.map_or(-1, |age| age.as_secs() as i64),
            description: "The age of the last backup, or -1 if there is none.",
        };
        let all = all.map(|(is_counter, (name, value, description))| Metric { name, is_counter, value: value as i64, description });
        all.chain([backup_age]).collect()
    }
}

pub(crate) static TRUNKLINE_STATS: VirtualTable = VirtualTable::of_session(
    Oid(9002),
    "trunkline_stats",
    &[("name", Type::TEXT), ("value", Type::INT8), ("description", Type::TEXT)],
);

pub(crate) fn trunkline_stats(cx: &mut Context, values: &mut Vec<Value>) -> Result<()> {
    for Metric { name, value, description, .. } in cx.slot.cluster.metrics() {
        values.extend([name.into(), value.into(), description.into()]);
    }
    Ok(())
}
