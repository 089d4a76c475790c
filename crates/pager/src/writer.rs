//! Writes one batch of dirty pages, in the order that keeps them recoverable:
//!
//! 1. Copy each page under its shared latch, so that no latch is held during I/O.
//! 2. Flush the WAL up to the newest LSN among the copies (BP3).
//! 3. Make their double-write images durable (BP4).
//! 4. Write them in place, in file order, with neighbours merged into one call. The next checkpoint syncs them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use base::{Lsn, Result};
use vfs::{Advice, File, Vfs};

use crate::double_write::DoubleWriteFile;
use crate::frames::{CHECKPOINT, DIRTY, FrameId, PageId, WRITING, lsn_of};
use crate::{Access, BufferPool, Cause, Durability, Options, PAGE_BYTES, Page, PageFile, PageNo};

pub(crate) const BATCH_PAGES: usize = 256;
/// Linux caches a write in one piece as large as it is, and rewriting a single page later costs a walk over all of that.
const MAX_WRITE_PAGES: usize = 16;

/// The state of writing, which one task at a time has (BP6).
pub(crate) struct Writer {
    pub images: DoubleWriteFile,
    copies: Vec<Page>,
    /// Files written since they were last synced. Their descriptors stay open, so that no error is lost.
    pub unsynced: BTreeMap<u32, (Arc<PageFile>, Arc<dyn File>)>,
    /// Pages whose last write failed, and which may therefore be torn on the disk.
    pub failed: BTreeSet<PageId>,
    /// Written ranges whose write-back has not been started.
    unflushed: Vec<WrittenRange>,
}

struct WrittenRange {
    file: Arc<dyn File>,
    offset: u64,
    len: u64,
}

pub(crate) struct Copied {
    pub file: Arc<PageFile>,
    pub page: PageNo,
    frame: FrameId,
    was_for_checkpoint: bool,
}

impl Writer {
    pub fn new(vfs: &Arc<dyn Vfs>, options: &Options) -> Result<Writer> {
        Ok(Writer {
            images: DoubleWriteFile::open(vfs.clone(), options.double_write_directory.clone(), options.image_epoch)?,
            copies: Vec::new(),
            unsynced: BTreeMap::new(),
            failed: BTreeSet::new(),
            unflushed: Vec::new(),
        })
    }

    pub fn forget(&mut self, file: u32) {
        self.unsynced.remove(&file);
        self.failed.retain(|page| page.file != file);
        self.images.forget(file);
        self.unflushed.clear();
    }
}

impl BufferPool {
    /// Fails while dirty pages cannot be written for lack of disk space. Writers ask before they dirty more.
    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        if self.is_out_of_space.load(Relaxed) { self.check_space_again() } else { Ok(()) }
    }

    #[cold]
    fn check_space_again(&self) -> Result<()> {
        self.writer.lock().images.reserve_ahead(self.frames.len())?;
        self.is_out_of_space.store(false, Relaxed);
        Ok(())
    }

    /// Writes those of `frames` that are dirty.
    pub(crate) fn write_frames(&self, frames: &[FrameId], cause: Cause) -> Result<()> {
        let mut pages: Vec<_> = frames.iter().filter_map(|&frame| self.frames.page_in(frame)).collect();
        if pages.is_empty() {
            return Ok(());
        }
        pages.sort_unstable();
        self.write_pages(&mut self.writer.lock(), &pages, cause, DIRTY)
    }

    /// Writes those of `pages` that are dirty and have the `required` flag.
    pub(crate) fn write_pages(&self, writer: &mut Writer, pages: &[PageId], cause: Cause, required: u8) -> Result<()> {
        let batch = self.copy_dirty(pages, required, &mut writer.copies);
        if batch.is_empty() {
            return Ok(());
        }
        let logged = batch.iter().zip(&writer.copies).filter(|(c, _)| c.file.spec.durability == Durability::Logged);
        let newest = logged.map(|(_, copy)| lsn_of(copy)).max().unwrap_or(Lsn(0));
        if let Some(wal) = self.wal() {
            wal.flush_to(newest);
        }

        let mut written = vec![false; batch.len()];
        let outcome = runtime::blocking(|| self.write_copies(writer, &batch, cause, &mut written));
        for (copied, written) in batch.iter().zip(written) {
            let flags = &self.frames.frame(copied.frame).flags;
            if !written {
                flags.fetch_or(DIRTY | if copied.was_for_checkpoint { CHECKPOINT } else { 0 }, AcqRel);
            }
            flags.fetch_and(!WRITING, AcqRel);
        }
        outcome
    }

    /// Copies the dirty pages, and marks them as being written. A latch is held for the copy and one change of flags, and
    /// for nothing else.
    fn copy_dirty(&self, pages: &[PageId], required: u8, copies: &mut Vec<Page>) -> Vec<Copied> {
        let files: Vec<_> = {
            let files = self.files.lock();
            pages.iter().map(|id| files.by_number.get(&id.file).cloned()).collect()
        };
        copies.clear();
        copies.reserve(pages.len());
        let copy = |(id, file): (&PageId, Option<Arc<PageFile>>)| {
            let file = file?;
            let frame = file.table.frame_of(id.page)?;
            let flags = &self.frames.frame(frame).flags;
            let latched = self.frames.shared(frame, *id, Access::Bulk)?;
            let before = flags.load(Acquire);
            if before & DIRTY == 0 || before & required == 0 {
                return None;
            }
            debug_assert!(before & WRITING == 0, "BP6: a page is in one batch at a time");
            flags.fetch_or(WRITING, AcqRel);
            let was_for_checkpoint = flags.fetch_and(!(DIRTY | CHECKPOINT), AcqRel) & CHECKPOINT != 0;
            copies.extend_from_slice(std::slice::from_ref(&latched));
            Some(Copied { file, page: id.page, frame, was_for_checkpoint })
        };
        pages.iter().zip(files).filter_map(copy).collect()
    }

    /// Saves images, and writes the copies in place. It goes on after a file fails, so that one file's trouble does not
    /// keep the others' frames dirty.
    fn write_copies(&self, writer: &mut Writer, batch: &[Copied], cause: Cause, written: &mut [bool]) -> Result<()> {
        for (copied, copy) in batch.iter().zip(&mut writer.copies) {
            let checksum = copied.file.checksum(copied.page, copy);
            copy[..4].copy_from_slice(&checksum);
        }
        if writer.images.reserve_ahead(self.frames.len()).is_err_and(|error| error.is_shortage()) {
            self.is_out_of_space.store(true, Relaxed);
        }
        let saved = writer.images.save(batch, &writer.copies)?;
        self.stats.images.fetch_add(saved, Relaxed);

        let (mut start, mut outcome) = (0, Ok(()));
        let neighbours = batch.chunk_by(|a, b| a.file.number == b.file.number && a.page.0 + 1 == b.page.0);
        for run in neighbours.flat_map(|run| run.chunks(MAX_WRITE_PAGES)) {
            let result = self.write_run(writer, run, start, cause);
            written[start..][..run.len()].fill(result.is_ok());
            outcome = outcome.and(result);
            start += run.len();
        }
        outcome
    }

    /// Writes neighbouring pages, whose copies begin at `start`, with one call.
    fn write_run(&self, writer: &mut Writer, run: &[Copied], start: usize, cause: Cause) -> Result<()> {
        let Copied { file, page, .. } = &run[0];
        let handle = self.handle(file, true)?;
        let is_scratch = file.spec.durability == Durability::Scratch;
        if !is_scratch && !writer.unsynced.contains_key(&file.number) {
            if writer.unsynced.len() >= self.open_file_allowance() {
                self.sync_files(std::mem::take(&mut writer.unsynced));
            }
            writer.unsynced.insert(file.number, (file.clone(), handle.clone()));
        }
        if file.spec.durability == Durability::Logged
            && let Some(wal) = self.wal()
        {
            let is_explained = |copy| lsn_of(copy) <= wal.durable();
            assert!(writer.copies[start..][..run.len()].iter().all(is_explained), "BP3: a page is ahead of the WAL");
        }
        debug_assert!(
            !run.iter().any(|copied| writer.images.needs_image(copied)),
            "BP4: a torn write could not be repaired"
        );
        let ids = run.iter().map(|copied| file.page_id(copied.page));
        if let Err(cause) = handle.write_at(writer.copies[start..][..run.len()].as_flattened(), page.offset()) {
            if !is_scratch {
                writer.failed.extend(ids);
            }
            return Err(file.failed("write to", &cause));
        }
        for id in ids {
            writer.failed.remove(&id);
        }
        self.stats.pages_written[cause as usize].fetch_add(run.len() as u64, Relaxed);
        self.stats.writes[cause as usize].fetch_add(1, Relaxed);
        if file.spec.durability == Durability::Logged {
            let range = WrittenRange { file: handle, offset: page.offset(), len: (run.len() * PAGE_BYTES) as u64 };
            self.schedule_write_back(writer, range, cause);
        }
        Ok(())
    }

    fn schedule_write_back(&self, writer: &mut Writer, range: WrittenRange, cause: Cause) {
        let limit = match cause {
            Cause::Checkpoint => self.options.checkpoint_flush_after_bytes,
            Cause::BackgroundWriter | Cause::Bulk => self.options.bgwriter_flush_after_bytes,
            Cause::Miss => 0,
        };
        if limit == 0 {
            return;
        }
        writer.unflushed.push(range);
        if writer.unflushed.iter().map(|range| range.len).sum::<u64>() < limit {
            return;
        }
        for ranges in writer.unflushed.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file) && a.offset < b.offset) {
            let (first, last) = (&ranges[0], &ranges[ranges.len() - 1]);
            first.file.advise(Advice::WriteBack, first.offset, last.offset + last.len - first.offset);
            self.stats.write_backs[cause as usize].fetch_add(1, Relaxed);
        }
        writer.unflushed.clear();
    }

    pub(crate) fn sync_files(&self, files: BTreeMap<u32, (Arc<PageFile>, Arc<dyn File>)>) {
        for (file, handle) in files.into_values() {
            if let Err(cause) = runtime::blocking(|| handle.sync()) {
                runtime::fatal(&file.failed("sync", &cause));
            }
            self.stats.syncs.fetch_add(1, Relaxed);
        }
    }
}
