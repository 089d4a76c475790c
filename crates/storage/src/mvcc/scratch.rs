//! Pages for undo and for the commit log's spill. They share the pool with the trees, and most never reach the disk. A
//! restart keeps only those of the open transactions: see `recovery/txn_table.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::{Error, Result};
use pager::{BufferPool, PageFile, PageNo};
use runtime::{Mutex, TaskMutex};

/// Disk space is taken and returned in chunks of this many pages.
const CHUNK_PAGES: u32 = u64::BITS;
/// Chunks below this keep their disk space when they are free.
const KEPT_CHUNKS: u32 = 32;

pub(crate) struct Scratch {
    pub pool: Arc<BufferPool>,
    pub file: Arc<PageFile>,
    chunks: Mutex<Chunks>,
    /// Held while a chunk gains or loses its disk space.
    resizing: TaskMutex<()>,
    /// Held while undo pages are freed, and by a checkpoint while it reads those of other transactions.
    pub freeing: TaskMutex<()>,
}

#[derive(Default)]
struct Chunks {
    /// For each chunk that has disk space, a bit for each page that can be handed out.
    free: BTreeMap<u32, u64>,
    /// Chunks with such a page. The lowest goes first, so that the high ones empty.
    usable: BTreeSet<u32>,
    /// Every chunk below this has disk space.
    first_bare: u32,
    pages_in_use: u64,
}

impl Scratch {
    pub fn new(pool: Arc<BufferPool>, file: Arc<PageFile>) -> Scratch {
        Scratch { pool, file, chunks: Mutex::default(), resizing: TaskMutex::default(), freeing: TaskMutex::default() }
    }

    pub fn pages_in_use(&self) -> u64 {
        self.chunks.lock().pages_in_use
    }

    /// Allocates a page, which the caller must create in the pool before it reads it. A full disk is 53100.
    pub fn allocate(&self) -> Result<PageNo> {
        loop {
            if let Some(page) = self.chunks.lock().take_lowest() {
                return Ok(page);
            }
            let _resizing = self.resizing.lock();
            let chunk = {
                let mut chunks = self.chunks.lock();
                if !chunks.usable.is_empty() {
                    continue;
                }
                while chunks.free.contains_key(&chunks.first_bare) {
                    chunks.first_bare += 1;
                }
                chunks.first_bare
            };
            self.add_chunk(chunk)?;
        }
    }

    fn add_chunk(&self, chunk: u32) -> Result<()> {
        self.pool.reserve_range(&self.file, PageNo(chunk * CHUNK_PAGES), CHUNK_PAGES)?;
        let mut chunks = self.chunks.lock();
        // Page 0 is never used, so that no undo address is zero.
        chunks.free.insert(chunk, u64::MAX << u8::from(chunk == 0));
        chunks.usable.insert(chunk);
        Ok(())
    }

    /// For recovery: allocates the very pages that the last run used, and returns the disk space of the others.
    pub fn claim(&self, pages: impl Iterator<Item = PageNo>) -> Result<()> {
        for page in pages {
            if !self.chunks.lock().free.contains_key(&(page.0 / CHUNK_PAGES)) {
                self.add_chunk(page.0 / CHUNK_PAGES)?;
            }
            if !self.chunks.lock().take(page) {
                return Err(Error::corrupted(format!("two open transactions have undo in page {}", page.0)));
            }
        }
        let claimed = Vec::from_iter(self.chunks.lock().free.keys().copied());
        if claimed.is_empty() {
            return Ok(());
        }
        let mut first = 0;
        for end in claimed.into_iter().chain([self.pool.pages_on_disk(&self.file)?.div_ceil(CHUNK_PAGES)]) {
            if first < end {
                self.pool.release_range(&self.file, PageNo(first * CHUNK_PAGES), (end - first) * CHUNK_PAGES);
            }
            first = end + 1;
        }
        Ok(())
    }

    pub fn release(&self, page: PageNo) {
        self.pool.discard(&self.file, page);
        let (chunk, bit) = (page.0 / CHUNK_PAGES, 1 << (page.0 % CHUNK_PAGES));
        let mut chunks = self.chunks.lock();
        let free = chunks.free.get_mut(&chunk).filter(|free| **free & bit == 0);
        *free.unwrap_or_else(|| panic!("U2: scratch page {} is freed twice", page.0)) |= bit;
        chunks.usable.insert(chunk);
        chunks.pages_in_use -= 1;
    }

    /// Returns the disk space of the chunks that are wholly free.
    pub fn shrink(&self) {
        let _resizing = self.resizing.lock();
        let unused: Vec<_> = {
            let Chunks { free, usable, first_bare, .. } = &mut *self.chunks.lock();
            let unused: Vec<_> = usable.extract_if(KEPT_CHUNKS.., |chunk| free[chunk] == u64::MAX).collect();
            for chunk in &unused {
                free.remove(chunk);
                *first_bare = (*first_bare).min(*chunk);
            }
            unused
        };
        for run in unused.chunk_by(|a, b| a + 1 == *b) {
            self.pool.release_range(&self.file, PageNo(run[0] * CHUNK_PAGES), run.len() as u32 * CHUNK_PAGES);
        }
    }
}

impl Chunks {
    fn take_lowest(&mut self) -> Option<PageNo> {
        let chunk = *self.usable.first()?;
        let page = PageNo(chunk * CHUNK_PAGES + self.free[&chunk].trailing_zeros());
        self.take(page).then_some(page)
    }

    /// False if the page is not free.
    fn take(&mut self, page: PageNo) -> bool {
        let (chunk, bit) = (page.0 / CHUNK_PAGES, 1 << (page.0 % CHUNK_PAGES));
        let Some(free) = self.free.get_mut(&chunk).filter(|free| **free & bit != 0) else { return false };
        *free &= !bit;
        if *free == 0 {
            self.usable.remove(&chunk);
        }
        self.pages_in_use += 1;
        true
    }
}
