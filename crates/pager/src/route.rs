//! Whether pages travel through the operating system's cache, or past it by direct I/O.
//!
//! Direct I/O takes less than half the processor time, and keeps no second copy of a page. But a small pool on a large
//! machine lives on that cache. So the choice is made by measuring, as in set dueling (Qureshi and others, "Adaptive Insertion
//! Policies for High Performance Caching", 2007): one stretch of pages in 32 always goes through the cache, and the rest
//! follow while enough reads of that sample find their page there.
//!
//! When only the sample is cached, it has 32 times its share of the memory. So a hit counts only if a [`History`] of the right
//! share agrees. A read for which that history has room counts as a hit too, which lets a cold cache fill.
//!
//! Linux keeps the two routes coherent. The pool does not even ask that much of it: no page is read while it is being written
//! (BP5), the kernel is told not to read ahead, and a batch's cached writes end before its direct ones begin.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use runtime::Padded;

use crate::frames::PageId;
use crate::history::{History, Memory};
use crate::{BufferPool, Options, PAGE_BYTES, PageNo};

/// So many aligned pages share a route. It is also the most that one request carries.
pub(crate) const STRETCH_PAGES: u32 = 16;
const SAMPLING: u64 = 32;
/// The start of every file is cached, so that thousands of small tables need one descriptor each.
const ALWAYS_CACHED_PAGES: u32 = 64;
/// How many sampled reads make one verdict, and how many of them must hit for the cache to be kept, or taken up again. On a slow
/// disk even a few hits are worth the processor time.
const WINDOW_READS: u32 = 128;
const HITS_TO_STAY: u32 = WINDOW_READS / 4;
const HITS_TO_RETURN: u32 = WINDOW_READS / 2;
const ONE_READ: u32 = 1 << 16;

/// The setting `direct_io`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectIo {
    Off,
    Auto,
    On,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Cached,
    Direct,
}

pub(crate) struct Router {
    setting: DirectIo,
    /// Whether the pool takes so much of the memory that it is meant to be the only cache.
    is_pool_large: bool,
    is_cache_useful: AtomicBool,
    /// The reads of this window in the high half, and their hits in the low.
    window: Padded<AtomicU32>,
    history: History,
}

impl Router {
    pub fn new(options: &Options) -> Router {
        let memory_pages = (options.memory_bytes / PAGE_BYTES as u64) as usize;
        Router {
            setting: options.direct_io,
            is_pool_large: options.frames >= memory_pages / 3,
            is_cache_useful: AtomicBool::new(true),
            window: Padded::default(),
            history: History::new(memory_pages.saturating_sub(options.frames) / SAMPLING as usize),
        }
    }

    fn is_sampled(&self, id: PageId) -> bool {
        let stretch = PageId { page: PageNo(id.page.0 / STRETCH_PAGES), ..id };
        self.setting == DirectIo::Auto && stretch.hash().is_multiple_of(SAMPLING)
    }

    /// Learns from a read that went through the cache.
    pub fn note_read(&self, id: PageId, was_cached: bool) {
        if id.page.0 < ALWAYS_CACHED_PAGES || !self.is_sampled(id) {
            return;
        }
        let is_hit = match self.history.recall(id) {
            Memory::Nothing => true,
            Memory::Same => was_cached,
            Memory::Other => false,
        };
        self.history.remember(id);
        let window = self.window.fetch_add(ONE_READ + u32::from(is_hit), Relaxed);
        if window / ONE_READ == WINDOW_READS {
            self.window.store(0, Relaxed);
            let needed = if self.is_cache_useful.load(Relaxed) { HITS_TO_STAY } else { HITS_TO_RETURN };
            self.is_cache_useful.store(window % ONE_READ >= needed, Relaxed);
        }
    }
}

impl BufferPool {
    /// Whether most pages bypass the operating system's cache now.
    pub fn uses_direct_io(&self) -> bool {
        let router = &self.router;
        match router.setting {
            DirectIo::Auto if router.is_pool_large && !self.frames.are_all_used() => true,
            DirectIo::Auto => !router.is_cache_useful.load(Relaxed),
            setting => setting == DirectIo::On,
        }
    }

    pub(crate) fn route(&self, id: PageId) -> Route {
        let is_exempt = self.router.setting == DirectIo::Auto && id.page.0 < ALWAYS_CACHED_PAGES;
        if self.uses_direct_io() && !is_exempt && !self.router.is_sampled(id) { Route::Direct } else { Route::Cached }
    }
}

/// Whether one request can carry both pages.
pub(crate) fn are_neighbours(first: PageId, second: PageId) -> bool {
    first.file == second.file && first.page.0 + 1 == second.page.0 && !second.page.0.is_multiple_of(STRETCH_PAGES)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the cache is kept, after reads spread evenly over `pages` with room for 100,000 in it.
    fn verdict(pages: u64, was_cached: bool) -> bool {
        let memory_bytes = 100_000 * PAGE_BYTES as u64;
        let router = Router::new(&Options { direct_io: DirectIo::Auto, memory_bytes, ..crate::tests::options() });
        let mut rng = base::Rng::new(1);
        for _ in 0..1_000_000 {
            router.note_read(PageId { file: 1, page: PageNo(rng.below(pages) as u32) }, was_cached);
        }
        router.is_cache_useful.load(Relaxed)
    }

    #[test]
    fn the_cache_is_used_only_if_it_would_serve_all_the_pages_as_it_does_the_sample() {
        assert!(verdict(50_000, true));
        assert!(!verdict(50_000, false), "something else has taken the memory");
        assert!(!verdict(2_000_000, true), "the sample fits, but the whole would not");
    }
}
