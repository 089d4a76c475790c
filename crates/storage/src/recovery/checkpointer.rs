//! Fuzzy, spread checkpoints, as in PostgreSQL's `checkpointer.c`: when they start, how fast they go, and how writers are
//! throttled if the WAL outruns them.
//!
//! A checkpoint notes the end of the WAL as its *redo point*, writes the pages that were dirty then, syncs, and replaces
//! the control file. Transactions go on meanwhile. From then on, redo starts at that point, and older WAL is released
//! unless a backup or the archive needs it. Open transactions need none: see `txn_table.rs`.
//!
//! The writes are spread so as to finish at `checkpoint_completion_target` of the way to the next checkpoint, by the
//! clock or by the WAL's growth, whichever is further along. With a target of 0.9 and a time-out of 300 s, half of the
//! pages are due after 135 s, or as soon as the WAL has grown by 45% of the distance between two checkpoints.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use base::{Error, Lsn, Result};
use pager::{CheckpointPlan, DeviceProgress};
use runtime::{Alarm, Instant, Mutex, Padded, Signal, Wait, waiting};

use crate::config::Config;
use crate::engine::{Core, Engine};
use crate::recovery::control_file::{Archived, Control};

/// Small enough that a commit's flush never queues behind much.
const PACED_BATCH_PAGES: usize = 32;
const HURRIED_BATCH_PAGES: usize = 256;
const MAX_NAP: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Past `max_wal_size`, each write is delayed by up to this. At half as much again, writers wait for the checkpoint.
const MAX_WRITE_DELAY: Duration = Duration::from_millis(4);

#[derive(Debug, Default)]
pub struct CheckpointStats {
    /// Checkpoints that the time-out called for, skipped ones included.
    pub timed: AtomicU64,
    pub requested: AtomicU64,
    pub done: AtomicU64,
    pub write_micros: AtomicU64,
    pub sync_micros: AtomicU64,
    /// How long writers were held back, in all.
    pub throttled_micros: AtomicU64,
}

pub(crate) struct Checkpointer {
    /// A writer that finds the WAL's end past this LSN wakes the checkpointer, and may be throttled.
    throttle_lsn: Padded<AtomicU64>,
    alarm: Alarm,
    state: Mutex<State>,
    finished: Signal,
    stopping: AtomicBool,
    is_logged: AtomicBool,
    pub stats: CheckpointStats,
}

struct State {
    /// The redo point of the last checkpoint that was completed.
    redo: Lsn,
    /// Checkpoints are numbered. These are the last that was started, that has ended, and that someone waits for.
    started: u64,
    ended: u64,
    awaited: u64,
    failure: Option<Error>,
    progress: Vec<DeviceProgress>,
}

impl Config {
    /// How far the WAL grows from one checkpoint's start to the next one's. With what it grows while that one runs, this
    /// makes `max_wal_size`.
    fn checkpoint_distance(&self) -> u64 {
        (self.max_wal_bytes as f64 / (1.0 + self.checkpoint_completion_target)) as u64
    }
}

impl Checkpointer {
    pub fn new(config: &Config, redo: Lsn, start_at_once: bool) -> Checkpointer {
        let awaited = start_at_once.into();
        Checkpointer {
            throttle_lsn: Padded(AtomicU64::new(redo.0 + config.checkpoint_distance())),
            alarm: Alarm::default(),
            state: Mutex::new(State { redo, started: 0, ended: 0, awaited, failure: None, progress: Vec::new() }),
            finished: Signal::default(),
            stopping: AtomicBool::new(false),
            is_logged: AtomicBool::new(false),
            stats: CheckpointStats::default(),
        }
    }

    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.alarm.ring();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    fn is_awaited(&self) -> bool {
        let state = self.state.lock();
        state.awaited > state.ended
    }
}

impl Engine {
    /// Waits for a checkpoint that starts after this call, and that runs at full speed.
    pub fn checkpoint(&self) -> Result<()> {
        let Checkpointer { state, alarm, finished, .. } = &self.0.checkpointer;
        let number = {
            let mut state = state.lock();
            state.awaited = state.started + 1;
            state.awaited
        };
        alarm.ring();
        waiting(Wait::CheckpointDone, || finished.wait_interruptibly(|| state.lock().ended >= number))?;
        state.lock().failure.clone().map_or(Ok(()), Err)
    }

    /// `log_checkpoints`
    pub fn log_checkpoints(&self, is_on: bool) {
        self.0.checkpointer.is_logged.store(is_on, Relaxed);
    }

    /// How far the running checkpoint is. Each tablespace is a device, numbered by its OID.
    pub fn checkpoint_progress(&self) -> Vec<DeviceProgress> {
        self.0.checkpointer.state.lock().progress.clone()
    }
}

impl Core {
    /// Called before each logged write, with the WAL's end.
    #[inline]
    pub(crate) fn throttle_writer(&self, end: Lsn) -> Result<()> {
        if end.0 < self.checkpointer.throttle_lsn.load(Relaxed) {
            Ok(())
        } else {
            waiting(Wait::CheckpointDone, || self.hold_back_writer(end))
        }
    }

    #[cold]
    fn hold_back_writer(&self, end: Lsn) -> Result<()> {
        let Checkpointer { state, alarm, finished, stats, .. } = &self.checkpointer;
        alarm.ring();
        let (limit, began) = (self.config.max_wal_bytes as f64, runtime::now());
        let excess = |state: &State| (end.0.saturating_sub(state.redo.0) as f64 - limit) / (limit / 2.0);
        let now_over = excess(&state.lock());
        if now_over >= 1.0 {
            let mut failure = None;
            finished.wait_interruptibly(|| {
                let state = state.lock();
                if excess(&state) < 1.0 {
                    return true;
                }
                failure.clone_from(&state.failure);
                failure.is_some()
            })?;
            failure.map_or(Ok(()), Err)?;
        } else if now_over > 0.0 {
            runtime::sleep(MAX_WRITE_DELAY.mul_f64(now_over.powi(3)))?;
        }
        stats.throttled_micros.fetch_add(began.elapsed().as_micros() as u64, Relaxed);
        Ok(())
    }

    pub(crate) fn run_checkpointer(&self) {
        let (checkpointer, config) = (&self.checkpointer, &self.config);
        let mut due = runtime::now() + config.checkpoint_timeout;
        while !checkpointer.is_stopping() {
            let (redo, end) = (checkpointer.state.lock().redo, self.wal.end());
            let is_requested = checkpointer.is_awaited() || end >= redo + config.checkpoint_distance();
            if !is_requested && runtime::now() < due {
                checkpointer.alarm.wait(due - runtime::now());
                continue;
            }
            (if is_requested { &checkpointer.stats.requested } else { &checkpointer.stats.timed })
                .fetch_add(1, Relaxed);
            due = runtime::now() + config.checkpoint_timeout;
            if (is_requested || end > redo)
                && let Err(error) = self.run_checkpoint(false)
            {
                tracing::warn!("checkpoint failed: {error}");
                runtime::pause(RETRY_AFTER);
            }
            if !is_requested {
                self.save_prewarm_list();
            }
        }
    }

    pub(crate) fn checkpoint_at_shutdown(&self) -> Result<()> {
        self.run_checkpoint(self.slots.running().len() == self.prepared.count())?;
        self.save_prewarm_list();
        Ok(())
    }

    fn run_checkpoint(&self, is_clean: bool) -> Result<()> {
        let Checkpointer { state, throttle_lsn, finished, stats, .. } = &self.checkpointer;
        {
            let mut state = state.lock();
            state.started += 1;
            throttle_lsn.store(state.redo.0 + self.config.max_wal_bytes, Relaxed);
        }
        let outcome = self.write_checkpoint(is_clean);
        {
            let mut state = state.lock();
            state.redo = *outcome.as_ref().unwrap_or(&state.redo);
            (state.ended, state.failure) = (state.started, outcome.clone().err());
            state.progress.clear();
            throttle_lsn.store(state.redo.0 + self.config.checkpoint_distance(), Relaxed);
        }
        stats.done.fetch_add(outcome.is_ok().into(), Relaxed);
        finished.notify();
        outcome.map(drop)
    }

    /// Writes one checkpoint, and returns its redo point.
    fn write_checkpoint(&self, is_clean: bool) -> Result<Lsn> {
        // The redo point is taken first, then the slots are read, and then the trees are listed. So a transaction that the
        // slots no longer show has marked the trees that it dropped, and a tree that is not listed yet is created after the
        // redo point.
        let (began, redo) = (runtime::now(), self.wal.end());
        if self.checkpointer.is_logged.load(Relaxed) {
            tracing::info!("checkpoint starting");
        }
        let open_txns = self.capture_open_txns()?;
        let deletion_vectors = self.deletion_vectors.all().iter().map(|it| (it.id, it.encode())).collect();
        let (trees, next_tree) = self.tree_registry.list(!(is_clean && self.purge.has_finished()));
        let next_xid = self.commit_log.next_xid();
        let outcomes = self.outcomes_before(next_xid)?;

        let mut plan = self.pool.plan_checkpoint(is_clean);
        let mut batch_pages = self.pace_checkpoint(&plan, began, redo);
        while self.pool.advance_checkpoint(&mut plan, batch_pages)? {
            batch_pages = self.pace_checkpoint(&plan, began, redo);
        }
        let (written, pages) = (runtime::now(), plan.pages());
        self.save_undo(&open_txns)?;
        let image_epoch = self.pool.sync_checkpoint(plan)?;
        let mut control = self.control.lock();
        for directory in self.tree_registry.directories() {
            self.directory.sync_directory(&directory);
        }
        // The control file must not record a commit or a tree that a crash could still take out of the WAL.
        self.wal.flush_to(self.wal.end());

        let archived = Lsn(self.archive.archived.load(SeqCst));
        let next = Control {
            first_generation: control.generation,
            is_clean,
            redo,
            undo_start: redo,
            open_txns,
            deletion_vectors,
            image_epoch,
            next_xid,
            next_tree,
            outcomes,
            trees,
            tablespaces: control.tablespaces.clone(),
            archived: control.archived.clone().map(|it| Archived { end: archived.max(it.end), ..it }),
            ..*control
        };
        assert!(control.redo <= redo, "the redo point never moves back");
        assert!(redo <= self.wal.durable(), "recovery can read the WAL from where it must start");
        next.write(&self.directory)?;
        *control = next;
        drop(control);
        self.wal.release_before(self.holds.earliest(redo.min(archived)));
        self.pool.remove_images_before(image_epoch);

        let stats = &self.checkpointer.stats;
        stats.write_micros.fetch_add((written - began).as_micros() as u64, Relaxed);
        stats.sync_micros.fetch_add(written.elapsed().as_micros() as u64, Relaxed);
        if self.checkpointer.is_logged.load(Relaxed) {
            let [write_ms, sync_ms] = [written - began, written.elapsed()].map(|time| time.as_millis() as u64);
            tracing::info!(pages, write_ms, sync_ms, redo = %redo, "checkpoint complete");
        }
        Ok(redo)
    }

    /// Naps while the checkpoint is ahead of its schedule, and returns the size of its next batch.
    fn pace_checkpoint(&self, plan: &CheckpointPlan, began: Instant, redo: Lsn) -> usize {
        let (checkpointer, config) = (&self.checkpointer, &self.config);
        checkpointer.state.lock().progress = plan.progress_by_device();
        let done = plan.progress() * config.checkpoint_completion_target;
        loop {
            let (end, limit) = (self.wal.end(), checkpointer.throttle_lsn.load(Relaxed));
            if checkpointer.is_awaited() || checkpointer.is_stopping() || end.0 >= limit || plan.progress() >= 1.0 {
                return HURRIED_BATCH_PAGES;
            }
            let by_time = began.elapsed().div_duration_f64(config.checkpoint_timeout);
            let by_wal_growth = (end.0 - redo.0) as f64 / config.checkpoint_distance() as f64;
            match by_time.max(by_wal_growth) - done {
                behind if behind > 0.05 => return HURRIED_BATCH_PAGES,
                behind if behind >= 0.0 => return PACED_BATCH_PAGES,
                _ => checkpointer
                    .alarm
                    .wait(config.checkpoint_timeout.mul_f64(done - by_time).min(MAX_NAP) + Duration::from_micros(100)),
            };
        }
    }
}
