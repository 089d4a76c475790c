//! Looking into the pool, and filling it on purpose.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::Result;
use vfs::Advice;

use crate::frames::{DIRTY, FrameId};
use crate::{Access, BufferPool, PAGE_BYTES, PageFile, PageNo};

const STRIDE_PAGES: u32 = 32;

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
    /// Loads them into the pool while it has frames to spare.
    SpareBuffers,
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
        let is_absent = |&page: &PageNo| self.peek(file, page).is_none();
        let mut bytes = Vec::new();
        for first in pages.clone().step_by(STRIDE_PAGES as usize) {
            runtime::check_interrupts()?;
            let stride = first..pages.end.min(first.saturating_add(STRIDE_PAGES));
            // A page that is in the pool may not be in the file yet.
            if !stride.clone().map(PageNo).any(|page| is_absent(&page)) {
                continue;
            }
            let (offset, len) = (PageNo(first).offset(), stride.len() * PAGE_BYTES);
            let handle = self.handle(file, false)?;
            if how == Warming::Read {
                bytes.resize(len, 0);
                runtime::blocking(|| handle.read_at(&mut bytes, offset))
                    .map_err(|cause| file.failed("read", &cause))?;
                continue;
            }
            runtime::blocking(|| handle.advise(Advice::ReadAhead, offset, len as u64));
            for page in stride.map(PageNo).filter(|page| how != Warming::Prefetch && is_absent(page)) {
                if how == Warming::SpareBuffers && self.spare_frames() == 0 {
                    return Ok((page.0 - pages.start).into());
                }
                self.load(file, page, Access::Normal)?;
            }
        }
        Ok(pages.len() as u64)
    }
}
