//! Pages for undo and for the commit log's spill. They share the pool with the trees, reach the disk only if they are
//! evicted, and mean nothing after a restart.

use std::collections::BTreeSet;
use std::sync::Arc;

use base::Result;
use pager::{BufferPool, PageFile, PageNo};
use runtime::{Mutex, TaskMutex};

/// Disk space is taken and returned in chunks of this many pages.
const CHUNK_PAGES: u32 = u64::BITS;
/// Chunks below this keep their disk space when they are free.
const KEPT_CHUNKS: usize = 32;

pub(crate) struct Scratch {
    pub pool: Arc<BufferPool>,
    pub file: Arc<PageFile>,
    chunks: Mutex<Chunks>,
    /// Held while a chunk gains or loses its disk space.
    resizing: TaskMutex<()>,
}

#[derive(Default)]
struct Chunks {
    /// For each chunk, a bit for each page that can be handed out.
    free: Vec<u64>,
    /// Chunks with such a page. The lowest goes first, so that the high ones empty.
    usable: BTreeSet<usize>,
    /// Chunks with no disk space.
    bare: BTreeSet<usize>,
    pages_in_use: u64,
}

impl Scratch {
    pub fn new(pool: Arc<BufferPool>, file: Arc<PageFile>) -> Scratch {
        Scratch { pool, file, chunks: Mutex::default(), resizing: TaskMutex::default() }
    }

    pub fn pages_in_use(&self) -> u64 {
        self.chunks.lock().pages_in_use
    }

    /// Allocates a page, which the caller must create in the pool before it reads it. A full disk is 53100.
    pub fn allocate(&self) -> Result<PageNo> {
        loop {
            if let Some(page) = self.chunks.lock().take_page() {
                return Ok(page);
            }
            let _resizing = self.resizing.lock();
            let chunk = {
                let chunks = self.chunks.lock();
                if !chunks.usable.is_empty() {
                    continue;
                }
                chunks.bare.first().copied().unwrap_or(chunks.free.len())
            };
            self.pool.reserve_range(&self.file, PageNo(chunk as u32 * CHUNK_PAGES), CHUNK_PAGES)?;
            let mut chunks = self.chunks.lock();
            if !chunks.bare.remove(&chunk) {
                chunks.free.push(0);
            }
            // Page 0 is never used, so that no undo address is zero.
            chunks.free[chunk] = u64::MAX << u8::from(chunk == 0);
            chunks.usable.insert(chunk);
        }
    }

    pub fn release(&self, page: PageNo) {
        self.pool.discard(&self.file, page);
        let chunk = (page.0 / CHUNK_PAGES) as usize;
        let mut chunks = self.chunks.lock();
        assert!(chunks.free[chunk] >> (page.0 % CHUNK_PAGES) & 1 == 0, "U2: scratch page {} is freed twice", page.0);
        chunks.free[chunk] |= 1 << (page.0 % CHUNK_PAGES);
        chunks.usable.insert(chunk);
        chunks.pages_in_use -= 1;
    }

    /// Returns the disk space of the chunks that are wholly free.
    pub fn shrink(&self) {
        let _resizing = self.resizing.lock();
        let unused: Vec<_> = {
            let Chunks { free, usable, bare, .. } = &mut *self.chunks.lock();
            let unused: Vec<_> = usable.extract_if(KEPT_CHUNKS.., |&chunk| free[chunk] == u64::MAX).collect();
            bare.extend(&unused);
            unused
        };
        for run in unused.chunk_by(|a, b| a + 1 == *b) {
            self.pool.release_range(&self.file, PageNo(run[0] as u32 * CHUNK_PAGES), run.len() as u32 * CHUNK_PAGES);
        }
    }
}

impl Chunks {
    fn take_page(&mut self) -> Option<PageNo> {
        let chunk = *self.usable.first()?;
        let bit = self.free[chunk].trailing_zeros();
        self.free[chunk] &= !(1 << bit);
        if self.free[chunk] == 0 {
            self.usable.pop_first();
        }
        self.pages_in_use += 1;
        Some(PageNo(chunk as u32 * CHUNK_PAGES + bit))
    }
}
