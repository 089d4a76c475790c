//! Page replacement by clock sweep, with a free list that the background writer keeps filled. The clock is that of PostgreSQL's
//! `freelist.c`.
//!
//! Each hit raises a frame's usage count, up to 3. The clock's hand goes round the frames and lowers each count that it
//! passes, and a frame that it finds at 0 is a victim. With counts `[2, 0, 1]`, the hand leaves the first frame at 1 and
//! takes the second.
//!
//! The background writer runs the clock ahead of demand, writes the dirty victims, and puts the victims on the free list.
//! So a miss seldom sweeps or writes. It takes, in order: an empty frame, one never used, one from the free list, and
//! last of all one that it finds by running the clock itself. A listed frame keeps its page until it is taken, so a hit
//! in between rescues it.
//!
//! Bulk scans and loads recycle a small ring of frames instead, so that they do not push everything else out.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use base::Result;
use crossbeam_queue::ArrayQueue;
use runtime::{Alarm, Mutex, Padded};

use crate::frames::{DIRTY, FrameId, LISTED, Vacant, WRITING};
use crate::writer::BATCH_PAGES;
use crate::{Access, BufferPool, Cause};

const MAX_FREE_LIST: usize = 8192;
const MAX_RING: usize = 512;
/// How far a miss turns the clock in search of a clean frame before it writes dirty ones.
const SWEEP_STEPS: usize = 512;
const IDLE_ROUND: Duration = Duration::from_secs(1);

pub(crate) struct Replacement {
    empty: Padded<Mutex<Vec<Vacant>>>,
    /// The length of `empty`, so that a miss can skip the mutex.
    empty_count: AtomicUsize,
    free_list: ArrayQueue<FrameId>,
    /// How long the background writer makes the free list. It is woken when half of that is gone.
    target: AtomicUsize,
    pub demand: Alarm,
    hand: Padded<AtomicUsize>,
    /// The frames that bulk work used last, oldest first.
    ring: Mutex<VecDeque<FrameId>>,
    ring_capacity: usize,
    /// Asks the background writer to write the ring out.
    ring_is_due: AtomicBool,
}

/// What the clock's hand came to.
enum ClockStep {
    InUse,
    Clean(FrameId),
    Dirty(FrameId),
}

impl Replacement {
    pub fn new(frames: usize) -> Replacement {
        let capacity = (frames / 8).clamp(2, MAX_FREE_LIST);
        Replacement {
            empty: Padded::default(),
            empty_count: AtomicUsize::new(0),
            free_list: ArrayQueue::new(capacity),
            target: AtomicUsize::new(capacity.div_ceil(2)),
            demand: Alarm::default(),
            hand: Padded::default(),
            ring: Mutex::default(),
            ring_is_due: AtomicBool::new(false),
            ring_capacity: (frames / 8).clamp(2, MAX_RING),
        }
    }

    pub fn put_empty(&self, vacant: Vacant) {
        let mut empty = self.empty.lock();
        empty.push(vacant);
        self.empty_count.store(empty.len(), Relaxed);
    }

    fn take_empty(&self) -> Option<Vacant> {
        if self.empty_count.load(Relaxed) == 0 {
            return None;
        }
        let mut empty = self.empty.lock();
        self.empty_count.store(empty.len().saturating_sub(1), Relaxed);
        empty.pop()
    }

    pub fn join_ring(&self, frame: FrameId) {
        let mut ring = self.ring.lock();
        if ring.len() >= self.ring_capacity {
            ring.pop_front();
        }
        ring.push_back(frame);
    }

    fn oldest_of_full_ring(&self) -> Option<FrameId> {
        let ring = self.ring.lock();
        if ring.len() >= self.ring_capacity { ring.front().copied() } else { None }
    }
}

impl BufferPool {
    /// Frames that can be had without evicting anything.
    pub(crate) fn spare_frames(&self) -> usize {
        self.frames.len() - self.frames.used().len() + self.replacement.empty_count.load(Relaxed)
    }

    /// Takes a frame if one can be had with no write. It never parks, so it may run under latches.
    pub(crate) fn take_frame_if_ready(&self, access: Access) -> Option<Vacant> {
        let replacement = &self.replacement;
        let target = replacement.target.load(Relaxed);
        if let Some(vacant) = replacement.take_empty().or_else(|| self.frames.take_unused()) {
            if self.spare_frames() == target {
                replacement.demand.ring();
            }
            return Some(vacant);
        }
        if access == Access::Bulk
            && let Some(vacant) = replacement.oldest_of_full_ring().and_then(|frame| self.frames.evict(frame))
        {
            self.stats.reuses.fetch_add(1, Relaxed);
            return Some(vacant);
        }
        if self.options.free_list && replacement.free_list.len() <= target / 2 {
            replacement.demand.ring();
        }
        let vacant = self.take_listed().or_else(|| self.sweep())?;
        self.stats.evictions.fetch_add(1, Relaxed);
        Some(vacant)
    }

    pub(crate) fn take_frame(&self, access: Access) -> Result<Vacant> {
        loop {
            match self.take_frame_if_ready(access) {
                Some(vacant) => return Ok(vacant),
                None => self.wait_for_frames(1)?,
            }
        }
    }

    fn take_listed(&self) -> Option<Vacant> {
        loop {
            let frame = self.replacement.free_list.pop()?;
            self.frames.frame(frame).flags.fetch_and(!LISTED, AcqRel);
            match self.frames.evict(frame) {
                Some(vacant) => return Some(vacant),
                None => self.stats.rescues.fetch_add(1, Relaxed),
            };
        }
    }

    fn sweep(&self) -> Option<Vacant> {
        self.stats.sweeps.fetch_add(1, Relaxed);
        (0..SWEEP_STEPS.min(self.frames.len())).find_map(|_| match self.tick() {
            ClockStep::Clean(frame) => self.frames.evict(frame),
            _ => None,
        })
    }

    /// Moves the clock's hand by one frame.
    fn tick(&self) -> ClockStep {
        let id = FrameId((self.replacement.hand.fetch_add(1, Relaxed) % self.frames.len()) as u32);
        let frame = self.frames.frame(id);
        let (usage, flags) = (frame.usage.load(Relaxed), frame.flags.load(Acquire));
        if usage > 0 {
            frame.usage.store(usage - 1, Relaxed);
            ClockStep::InUse
        } else if flags & (LISTED | WRITING) != 0 || self.frames.page_in(id).is_none() {
            ClockStep::InUse
        } else if flags & DIRTY != 0 {
            ClockStep::Dirty(id)
        } else {
            ClockStep::Clean(id)
        }
    }

    /// Makes `count` frames ready for the taking, by writing dirty pages if need be. Others may take them first.
    pub fn wait_for_frames(&self, count: usize) -> Result<()> {
        let goal = count.max(self.frames.len() / 64).min(BATCH_PAGES / 4);
        let outcome = self.refill(goal, Cause::Miss);
        while self.spare_frames() < count
            && let Some(vacant) = self.take_listed()
        {
            self.replacement.put_empty(vacant);
        }
        if self.spare_frames() < count {
            outcome?;
            // Every frame is being loaded or written.
            runtime::pause(Duration::from_micros(200));
        }
        runtime::interleave();
        Ok(())
    }

    /// Runs the clock until it has found `wanted` victims or a batch of dirty ones, and lists them.
    fn refill(&self, wanted: usize, cause: Cause) -> Result<()> {
        let (mut clean, mut dirty) = (0, Vec::new());
        for _ in 0..4 * self.frames.len() {
            match self.tick() {
                ClockStep::InUse => continue,
                ClockStep::Clean(frame) => {
                    self.list(frame);
                    clean += 1;
                }
                ClockStep::Dirty(frame) => dirty.push(frame),
            }
            if clean + dirty.len() >= wanted || dirty.len() == BATCH_PAGES {
                break;
            }
        }
        let outcome = self.write_frames(&dirty, cause);
        for frame in dirty {
            self.list(frame);
        }
        outcome
    }

    fn list(&self, id: FrameId) {
        let flags = &self.frames.frame(id).flags;
        if flags.fetch_or(LISTED, AcqRel) & LISTED == 0 && self.replacement.free_list.push(id).is_err() {
            flags.fetch_and(!LISTED, AcqRel);
        }
    }

    /// For bulk writers, between pages: sees that the ring is written out before it comes round, so that they reuse its
    /// frames instead of evicting others. They do that themselves only if the background writer is late.
    pub fn clean_ring(&self) -> Result<()> {
        let Replacement { ring, ring_capacity, ring_is_due, demand, .. } = &self.replacement;
        if self.spare_frames() > 0 {
            return Ok(());
        }
        let has = |frame, flags| self.frames.frame(frame).flags.load(Relaxed) & flags != 0;
        if self.replacement.oldest_of_full_ring().is_some_and(|oldest| has(oldest, DIRTY | WRITING)) {
            return self.write_ring();
        }
        let middle = ring.lock().get(ring_capacity / 2).copied();
        if middle.is_some_and(|middle| has(middle, DIRTY)) && !ring_is_due.swap(true, AcqRel) {
            demand.ring();
        }
        Ok(())
    }

    fn write_ring(&self) -> Result<()> {
        let ring: Vec<_> = self.replacement.ring.lock().iter().copied().collect();
        ring.chunks(BATCH_PAGES).try_for_each(|batch| self.write_frames(batch, Cause::Bulk))
    }

    /// The background writer. It makes the list longer when misses had to sweep, and shorter when none come.
    pub(crate) fn run_background_writer(&self) {
        let Replacement { free_list, target, demand, ring_is_due, .. } = &self.replacement;
        let mut sweeps = 0;
        while !self.stopping.load(SeqCst) {
            let called = demand.wait(IDLE_ROUND);
            if ring_is_due.load(Acquire) {
                // The bulk writer meets the same failure, and reports it.
                _ = self.write_ring();
                ring_is_due.store(false, SeqCst);
            }
            let swept = std::mem::replace(&mut sweeps, self.stats.sweeps.load(Relaxed)) != sweeps;
            let goal = match target.load(Relaxed) {
                goal if swept => goal * 2,
                goal if called => goal,
                goal => goal - goal / 8,
            };
            let goal = goal.clamp(free_list.capacity().div_ceil(8), free_list.capacity());
            target.store(goal, Relaxed);
            // A bounded number of rounds, since a small pool may have no more victims to give.
            for _ in 0..=goal / BATCH_PAGES {
                if self.spare_frames() > goal || free_list.len() >= goal {
                    break;
                }
                if let Err(error) = self.refill(goal.saturating_sub(free_list.len()), Cause::BackgroundWriter) {
                    tracing::warn!("{error}");
                    runtime::pause(IDLE_ROUND / 4);
                    break;
                }
            }
        }
    }
}
