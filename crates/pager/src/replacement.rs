//! Page replacement: which page gives up its frame. It follows S3-FIFO (Yang and others, "FIFO Queues Are All You Need for Cache
//! Eviction", 2023), with LeanStore's cooling stage (Leis and others, 2018) as its small queue.
//!
//! ```text
//!                                         used again          +------------------------+
//! new page -> [ young ] -> [ cooling ] ---------------------> | main: a clock, as in   |
//!                               |                             | PostgreSQL's freelist.c|
//!                               v  not used                   +------------------------+
//!                            victim  <------------------------------------+  count is 0
//! ```
//!
//! Most pages are used once, so a new page is on *probation*, in a tenth of the pool. A scan or a load passes through there,
//! and pushes nothing else out. Hits do not count while a page is young, since one transaction uses it several times in a row.
//! A page that is used while it cools, or that is remembered from an earlier stay, is a *candidate* for the main part.
//!
//! There, each hit raises a frame's usage count, up to 3, and the clock's hand lowers each count that it passes. A candidate
//! moves the hand by one frame, and gets in only if that frame's count is 0. So the main part changes quickly when its pages
//! have gone cold, and hardly at all when they are as popular as the newcomers. The operating system's cache can then forget
//! them, and holds other pages than the pool does.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_queue::SegQueue;
use runtime::{Mutex, MutexGuard};

use crate::Access;
use crate::frames::{FrameId, Frames, LISTED, ONE_PASS, PROBATION, PageId, REMEMBERED, Vacant};
use crate::history::{History, Memory};

/// How many frames outside the main part the hand passes over in one step.
const MAX_SKIPPED_FRAMES: usize = 8;

pub(crate) struct Policy {
    young: SegQueue<FrameId>,
    young_frames: usize,
    cooling_frames: usize,
    /// With more frames cooling than this, the main part has room to grow.
    ample_cooling_frames: usize,
    /// The pages that were evicted lately: S3-FIFO's ghosts.
    evicted: History,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cooling: VecDeque<FrameId>,
    hand: usize,
}

/// The right to choose victims, which one thread has at a time.
pub(crate) struct Search<'a> {
    policy: &'a Policy,
    frames: &'a Frames,
    state: MutexGuard<'a, State>,
}

impl Policy {
    /// Up to `listed_frames` victims may be waiting for their new pages.
    pub fn new(frames: usize, listed_frames: usize) -> Policy {
        let cooling_frames = (frames / 16).max(4);
        Policy {
            young: SegQueue::new(),
            young_frames: (frames / 50).max(2),
            cooling_frames,
            ample_cooling_frames: cooling_frames + listed_frames,
            evicted: History::new(frames),
            state: Mutex::default(),
        }
    }

    /// Takes in a frame that has just got its page. Until the pool has been full, there is room for all in the main part.
    pub fn admit(&self, frames: &Frames, id: FrameId, page: PageId, access: Access) {
        let mark = match access {
            Access::Bulk => ONE_PASS,
            Access::Normal if self.evicted.recall(page) == Memory::Same => REMEMBERED,
            Access::Normal => 0,
        };
        frames.frame(id).flags.fetch_and(!(ONE_PASS | REMEMBERED), AcqRel);
        if frames.are_all_used() {
            self.put_on_probation(frames, id, mark);
        }
    }

    /// Takes back a victim that has been used since it was chosen.
    pub fn rescue(&self, frames: &Frames, id: FrameId) {
        self.put_on_probation(frames, id, REMEMBERED);
    }

    fn put_on_probation(&self, frames: &Frames, id: FrameId, mark: u8) {
        // A frame whose last page was discarded may still have its place in a queue.
        if frames.frame(id).flags.fetch_or(PROBATION | mark, AcqRel) & PROBATION == 0 {
            self.young.push(id);
        }
    }

    /// Takes a victim's frame, unless its page is dirty or has been used since.
    pub fn evict(&self, frames: &Frames, id: FrameId) -> Option<Vacant> {
        let (vacant, page) = frames.evict(id)?;
        if frames.frame(id).flags.load(Relaxed) & ONE_PASS == 0 {
            self.evicted.remember(page);
        }
        Some(vacant)
    }

    pub fn search<'a>(&'a self, frames: &'a Frames) -> Search<'a> {
        Search { policy: self, frames, state: self.state.lock() }
    }
}

impl Search<'_> {
    /// One step, which may find a victim. That belongs to the main part until the caller evicts, lists or rescues it.
    pub fn step(&mut self) -> Option<FrameId> {
        let Policy { young, young_frames, cooling_frames, ample_cooling_frames, .. } = self.policy;
        for id in (*young_frames..young.len()).map_while(|_| young.pop()) {
            self.frames.frame(id).usage.store(0, Relaxed);
            self.state.cooling.push_back(id);
        }
        if self.state.cooling.len() <= *cooling_frames {
            return self.tick();
        }
        let id = self.state.cooling.pop_front()?;
        let frame = self.frames.frame(id);
        let is_used = frame.usage.load(Relaxed) > 0;
        let is_remembered = frame.flags.fetch_and(!REMEMBERED, AcqRel) & REMEMBERED != 0;
        let victim = if !is_used && !is_remembered {
            Some(id)
        } else if self.state.cooling.len() > *ample_cooling_frames {
            None
        } else if let Some(displaced) = self.tick() {
            Some(displaced)
        } else if is_used {
            // A page in use is never the victim. It cools once more, and tries again.
            frame.usage.store(0, Relaxed);
            self.state.cooling.push_back(id);
            return None;
        } else {
            Some(id)
        };
        if victim != Some(id) {
            frame.usage.store(1, Relaxed);
        }
        frame.flags.fetch_and(!PROBATION, AcqRel);
        victim
    }

    /// Moves the clock's hand past one frame of the main part, and returns that if it is a victim.
    pub fn tick(&mut self) -> Option<FrameId> {
        for _ in 0..MAX_SKIPPED_FRAMES {
            self.state.hand = (self.state.hand + 1) % self.frames.len();
            let id = FrameId(self.state.hand as u32);
            let frame = self.frames.frame(id);
            if frame.flags.load(Acquire) & (PROBATION | LISTED) != 0 || self.frames.page_in(id).is_none() {
                continue;
            }
            let Some(lower) = frame.usage.load(Relaxed).checked_sub(1) else { return Some(id) };
            frame.usage.store(lower, Relaxed);
            break;
        }
        None
    }
}
