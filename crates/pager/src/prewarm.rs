//! Looking into the pool, and filling it on purpose.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::Result;
use vfs::{Advice, Transfer};

use crate::frames::{DIRTY, FrameId};
use crate::{Access, BufferPool, PAGE_BYTES, PageFile, PageNo};

const STRIDE_PAGES: u32 = 128;

/// One frame's page, at about the moment of asking.
pub struct Buffer {
    pub file: Arc<PageFile>,
    pub page: PageNo,
    pub is_dirty: bool,
    pub usage: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warming {
    /// Asks the operating system to read the pages.
    Prefetch,
    /// Reads them into its cache.
    Read,
    /// Loads them into the pool.
    Buffer,
}

impl BufferPool {
    /// `None` for a frame that holds no page.
    pub fn buffer(&self, index: usize) -> Option<Buffer> {
        let id = FrameId(index as u32);
        let (file, page) = (index < self.frames.used().len()).then(|| self.page_of(id))??;
        let frame = self.frames.frame(id);
        Some(Buffer { file, page, is_dirty: frame.flags.load(Relaxed) & DIRTY != 0, usage: frame.usage.load(Relaxed) })
    }

    /// Returns how many of the pages it dealt with.
    pub fn warm(&self, file: &Arc<PageFile>, pages: Range<u32>, how: Warming) -> Result<u64> {
        for first in pages.clone().step_by(STRIDE_PAGES as usize) {
            runtime::check_interrupts()?;
            runtime::interleave();
            let stride = first..pages.end.min(first.saturating_add(STRIDE_PAGES));
            // A page that is in the pool may not be in the file yet.
            let absent = Vec::from_iter(stride.clone().map(PageNo).filter(|&page| !self.is_resident(file, page)));
            if absent.is_empty() {
                continue;
            }
            let (offset, len) = (PageNo(first).offset(), stride.len() * PAGE_BYTES);
            match how {
                Warming::Prefetch => {
                    let handle = self.handle(file, false)?;
                    runtime::blocking(|| handle.advise(Advice::ReadAhead, offset, len as u64));
                }
                Warming::Read => {
                    runtime::transfer_one(&*self.handle(file, false)?, offset, Transfer::Read(&mut vec![0; len]))
                        .map_err(|cause| file.failed("read", &cause))?;
                }
                Warming::Buffer => {
                    for part in absent.chunks(self.read_ahead_limit()) {
                        self.load_many(file, part, Access::Normal);
                        for &page in part.iter().filter(|&&page| !self.is_resident(file, page)) {
                            self.load(file, page, Access::Normal)?;
                        }
                    }
                }
            }
        }
        Ok(pages.len() as u64)
    }

    /// Loads pages, best in file order, while the pool has frames to spare. Returns how many it tried.
    pub fn preload(&self, file: &Arc<PageFile>, pages: impl IntoIterator<Item = PageNo>) -> usize {
        let (mut pages, mut tried) = (pages.into_iter(), 0);
        loop {
            let stride = Vec::from_iter(pages.by_ref().take(self.spare_frames().min(2 * STRIDE_PAGES as usize)));
            if stride.is_empty() {
                return tried;
            }
            tried += self.load_many(file, &stride, Access::Normal);
        }
    }
}
