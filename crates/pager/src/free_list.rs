//! The supply of frames, and the background writer that keeps it up.
//!
//! The background writer chooses victims ahead of demand, writes the dirty ones, and puts them all on the free list. So a miss
//! seldom searches or writes. It takes, in order: an empty frame, one never used, one from the free list, and last of all one
//! that it finds by a *sweep* of its own. A listed frame keeps its page until it is taken, so a hit in between rescues it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::time::Duration;

use base::Result;
use crossbeam_queue::ArrayQueue;
use runtime::{Alarm, Mutex, Padded};

use crate::frames::{DIRTY, FrameId, LISTED, Vacant, WRITING};
use crate::replacement::Search;
use crate::writer::BATCH_PAGES;
use crate::{Access, BufferPool, Cause};

const MAX_LISTED_FRAMES: usize = 8192;
/// How many steps a search takes at a time, since others wait for it.
const SEARCH_STEPS: usize = 256;
/// While the background writer keeps up, its batches are small, so that reads and commits never queue behind many writes.
const GENTLE_BATCH_PAGES: usize = 32;
/// The most dirty victims that a miss writes.
const MISS_BATCH_PAGES: usize = BATCH_PAGES / 4;
const IDLE_ROUND: Duration = Duration::from_secs(1);

pub(crate) struct FreeList {
    empty: Padded<Mutex<Vec<Vacant>>>,
    /// The length of `empty`, so that a miss can skip the mutex.
    empty_count: AtomicUsize,
    clean: ArrayQueue<FrameId>,
    /// Victims that join `clean` once they have been written.
    dirty: Mutex<Vec<FrameId>>,
    /// How long the background writer makes the list. It is woken when half of that is gone.
    pub target: usize,
    pub demand: Alarm,
}

impl FreeList {
    pub fn new(frames: usize) -> FreeList {
        let target = (frames / 16).clamp(2, MAX_LISTED_FRAMES);
        FreeList {
            empty: Padded::default(),
            empty_count: AtomicUsize::new(0),
            clean: ArrayQueue::new(2 * target),
            dirty: Mutex::default(),
            target,
            demand: Alarm::default(),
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
}

impl BufferPool {
    /// Frames that can be had without evicting anything.
    pub(crate) fn spare_frames(&self) -> usize {
        self.frames.len() - self.frames.used().len() + self.free_list.empty_count.load(Relaxed)
    }

    /// Takes a frame if one can be had with no write. It never parks, so it may run under latches.
    pub(crate) fn take_frame_if_ready(&self, access: Access) -> Option<Vacant> {
        let list = &self.free_list;
        if let Some(vacant) = list.take_empty().or_else(|| self.frames.take_unused()) {
            return Some(vacant);
        }
        if self.options.free_list && list.clean.len() <= list.target / 2 {
            list.demand.ring();
        }
        let vacant = self.take_listed().or_else(|| self.sweep())?;
        (if access == Access::Bulk { &self.stats.reuses } else { &self.stats.evictions }).fetch_add(1, Relaxed);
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
            let id = self.free_list.clean.pop()?;
            self.frames.frame(id).flags.fetch_and(!LISTED, AcqRel);
            if let Some(vacant) = self.evict_or_rescue(id) {
                return Some(vacant);
            }
        }
    }

    fn evict_or_rescue(&self, id: FrameId) -> Option<Vacant> {
        let vacant = self.policy.evict(&self.frames, id);
        if vacant.is_none() && self.frames.page_in(id).is_some() {
            self.policy.rescue(&self.frames, id);
            self.stats.rescues.fetch_add(1, Relaxed);
        }
        vacant
    }

    /// Searches for a clean victim, and sets the dirty ones on the way aside.
    fn sweep(&self) -> Option<Vacant> {
        self.stats.sweeps.fetch_add(1, Relaxed);
        let FreeList { dirty, target, .. } = &self.free_list;
        let most_dirty = if self.options.free_list { *target } else { MISS_BATCH_PAGES.min(*target) };
        let mut search = self.policy.search(&self.frames);
        for _ in 0..SEARCH_STEPS {
            if dirty.lock().len() >= most_dirty {
                break;
            }
            let Some(id) = search.step() else { continue };
            if self.is_dirty(id) {
                self.list(id);
            } else if let Some(vacant) = self.evict_or_rescue(id) {
                return Some(vacant);
            }
        }
        None
    }

    fn is_dirty(&self, id: FrameId) -> bool {
        self.frames.frame(id).flags.load(Acquire) & (DIRTY | WRITING) != 0
    }

    /// Puts a victim on the free list, or in line for it.
    fn list(&self, id: FrameId) {
        if self.frames.frame(id).flags.fetch_or(LISTED, AcqRel) & LISTED != 0 {
            return;
        }
        if self.is_dirty(id) { self.free_list.dirty.lock().push(id) } else { self.offer(id) }
    }

    /// A victim that finds the list full falls back to the clock.
    fn offer(&self, id: FrameId) {
        if self.free_list.clean.push(id).is_err() {
            self.frames.frame(id).flags.fetch_and(!LISTED, AcqRel);
        }
    }

    /// Makes `count` frames ready for the taking, by writing dirty pages if need be. Others may take them first.
    pub fn wait_for_frames(&self, count: usize) -> Result<()> {
        let gather = || {
            while self.spare_frames() < count
                && let Some(vacant) = self.take_listed()
            {
                self.free_list.put_empty(vacant);
            }
            self.spare_frames() >= count
        };
        if !gather() {
            self.list_victims(count.max(self.free_list.target.min(MISS_BATCH_PAGES)), Search::step);
            let outcome = self.write_victims(MISS_BATCH_PAGES, Cause::Miss);
            if outcome.is_err() {
                // Reads go on while the disk is full, for as long as any page is clean.
                self.list_victims(count, |search| search.tick().filter(|&id| !self.is_dirty(id)));
            }
            if !gather() {
                outcome?;
                // Every frame is being loaded or written.
                runtime::pause(Duration::from_micros(200));
            }
        }
        runtime::interleave();
        Ok(())
    }

    /// Searches until `wanted` victims are listed or in line. A small pool may have fewer to give.
    fn list_victims<'a>(&'a self, wanted: usize, step: impl Fn(&mut Search<'a>) -> Option<FrameId>) {
        let FreeList { clean, dirty, .. } = &self.free_list;
        let mut missing = wanted.saturating_sub(clean.len() + dirty.lock().len());
        for _ in 0..=4 * self.frames.len() / SEARCH_STEPS {
            if missing == 0 {
                return;
            }
            let mut search = self.policy.search(&self.frames);
            for id in (0..SEARCH_STEPS).filter_map(|_| step(&mut search)).take(missing) {
                self.list(id);
                missing -= 1;
            }
        }
    }

    /// Writes the first dirty victims, up to `most`. Any that stay dirty fall back to the clock.
    fn write_victims(&self, most: usize, cause: Cause) -> Result<()> {
        let batch: Vec<_> = {
            let mut dirty = self.free_list.dirty.lock();
            let count = dirty.len().min(most);
            dirty.drain(..count).collect()
        };
        let outcome = self.write_frames(&batch, cause);
        for id in batch {
            if outcome.is_err() && self.is_dirty(id) {
                self.frames.frame(id).flags.fetch_and(!LISTED, AcqRel);
            } else {
                self.offer(id);
            }
        }
        outcome
    }

    /// The background writer.
    pub(crate) fn run_background_writer(&self) {
        let FreeList { clean, dirty, target, demand, .. } = &self.free_list;
        while !self.stopping.load(SeqCst) {
            if !demand.wait(IDLE_ROUND) || !self.frames.are_all_used() {
                continue;
            }
            self.list_victims(*target, Search::step);
            // Each batch costs a sync of its images, so a few dirty victims wait for more.
            while dirty.lock().len() >= (target / 4).clamp(1, GENTLE_BATCH_PAGES) && !self.stopping.load(SeqCst) {
                let most = if clean.len() < target / 4 { BATCH_PAGES } else { GENTLE_BATCH_PAGES };
                if let Err(error) = self.write_victims(most, Cause::BackgroundWriter) {
                    tracing::warn!("{error}");
                    runtime::pause(IDLE_ROUND / 4);
                    break;
                }
                self.list_victims(*target, Search::step);
            }
        }
    }
}
