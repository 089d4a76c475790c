//! Writes one batch of dirty pages, in the order that keeps them recoverable:
//!
//! 1. Copy each page under its shared latch, so that no latch is held during I/O.
//! 2. Flush the WAL up to the newest LSN among the copies (BP3).
//! 3. Make their double-write images durable (BP4).
//! 4. Write them in place, in file order, with neighbours merged into one request and all direct ones in flight together.
//!    The next checkpoint syncs them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use base::{Lsn, Result};
use vfs::{Advice, Blocks, File, Request, Transfer, Vfs};

use crate::double_write::DoubleWriteFile;
use crate::frames::{CHECKPOINT, DIRTY, FrameId, PageId, WRITING, lsn_of};
use crate::route::{Route, are_neighbours};
use crate::{Access, BufferPool, Cause, Durability, Options, PAGE_BYTES, Page, PageFile, PageNo};

pub(crate) const BATCH_PAGES: usize = 256;
pub(crate) const STRIPE_BYTES: u64 = 1 << 20;

/// The state of writing, which one task at a time has (BP6).
pub(crate) struct Writer {
    pub images: DoubleWriteFile,
    /// Room for a batch.
    copies: Blocks,
    /// Files written since they were last synced. Their descriptors stay open, so that no error is lost.
    pub unsynced: BTreeMap<u32, (Arc<PageFile>, Arc<dyn File>)>,
    /// Pages whose last write failed, and which may therefore be torn on the disk.
    pub failed: BTreeSet<PageId>,
    /// Written ranges whose write-back has not been started.
    unflushed: Vec<WrittenRange>,
    /// The stripes of files in which evictions have left pages to the operating system: a file's number and an offset.
    pub cached_stripes: BTreeSet<(u32, u64)>,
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

/// Neighbouring pages of a batch, which one request writes.
struct Run {
    /// Their positions in the batch.
    pages: Range<usize>,
    route: Route,
    handle: Arc<dyn File>,
}

impl Copied {
    fn id(&self) -> PageId {
        self.file.page_id(self.page)
    }
}

impl Writer {
    pub fn new(vfs: &Arc<dyn Vfs>, options: &Options) -> Result<Writer> {
        Ok(Writer {
            images: DoubleWriteFile::open(vfs.clone(), options.double_write_directory.clone(), options.image_epoch)?,
            copies: Blocks::new(BATCH_PAGES * PAGE_BYTES),
            unsynced: BTreeMap::new(),
            failed: BTreeSet::new(),
            unflushed: Vec::new(),
            cached_stripes: BTreeSet::new(),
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
        let batch = self.copy_dirty(pages, required, &mut writer.copies, |flags| {
            debug_assert!(flags.load(Relaxed) & WRITING == 0, "BP6: a page is in one batch at a time");
            flags.fetch_or(WRITING, AcqRel);
            flags.fetch_and(!(DIRTY | CHECKPOINT), AcqRel) & CHECKPOINT != 0
        });
        if batch.is_empty() {
            return Ok(());
        }
        let mut written = vec![false; batch.len()];
        self.flush_wal_for(writer, &batch);
        let outcome = runtime::blocking(|| {
            self.save_images(writer, &batch)?;
            self.write_in_place(writer, &batch, cause, &mut written)
        });
        for (copied, written) in batch.iter().zip(written) {
            let flags = &self.frames.frame(copied.frame).flags;
            if !written {
                flags.fetch_or(DIRTY | if copied.was_for_checkpoint { CHECKPOINT } else { 0 }, AcqRel);
            }
            flags.fetch_and(!WRITING, AcqRel);
        }
        outcome
    }

    /// Takes steps 1 to 3 for pages that the checkpoint will write soon. Any image of this epoch repairs a page, so its small
    /// batches then need no syncs of their own.
    pub(crate) fn save_images_ahead(&self, writer: &mut Writer, pages: &[PageId]) -> Result<()> {
        let files = self.files_of(pages);
        let lacks_image =
            |(id, file): (&PageId, Option<Arc<PageFile>>)| writer.images.needs_image(&*file?, id.page).then_some(*id);
        let pages = Vec::from_iter(pages.iter().zip(files).filter_map(lacks_image));
        let batch = self.copy_dirty(&pages, CHECKPOINT, &mut writer.copies, |_| false);
        if batch.is_empty() {
            return Ok(());
        }
        self.flush_wal_for(writer, &batch);
        runtime::blocking(|| self.save_images(writer, &batch))
    }

    fn files_of(&self, pages: &[PageId]) -> Vec<Option<Arc<PageFile>>> {
        let files = self.files.lock();
        pages.iter().map(|id| files.by_number.get(&id.file).cloned()).collect()
    }

    /// Copies the dirty pages. A latch is held for the copy and for `mark`, which changes the flags and says whether it took the
    /// page from a checkpoint.
    fn copy_dirty(
        &self,
        pages: &[PageId],
        required: u8,
        copies: &mut Blocks,
        mark: impl Fn(&AtomicU8) -> bool,
    ) -> Vec<Copied> {
        assert!(pages.len() <= BATCH_PAGES);
        let mut copies = copies.as_chunks_mut().0.iter_mut();
        let copy = |(id, file): (&PageId, Option<Arc<PageFile>>)| {
            let file = file?;
            let frame = file.table.frame_of(id.page)?;
            let flags = &self.frames.frame(frame).flags;
            let latched = self.frames.shared(frame, *id, Access::Bulk)?;
            let before = flags.load(Acquire);
            if before & DIRTY == 0 || before & required == 0 {
                return None;
            }
            *copies.next()? = *latched;
            Some(Copied { file, page: id.page, frame, was_for_checkpoint: mark(flags) })
        };
        pages.iter().zip(self.files_of(pages)).filter_map(copy).collect()
    }

    fn flush_wal_for(&self, writer: &Writer, batch: &[Copied]) {
        if let Some(wal) = self.wal() {
            wal.flush_to(newest_change(writer, batch));
        }
    }

    fn save_images(&self, writer: &mut Writer, batch: &[Copied]) -> Result<()> {
        let is_explained = self.wal().is_none_or(|wal| newest_change(writer, batch) <= wal.durable());
        assert!(is_explained, "BP3: a page is ahead of the WAL");
        let copies: &mut [Page] = writer.copies.as_chunks_mut().0;
        for (copied, copy) in batch.iter().zip(&mut *copies) {
            copied.file.seal(copied.page, copy);
        }
        if writer.images.reserve_ahead(self.frames.len()).is_err_and(|error| error.is_shortage()) {
            self.is_out_of_space.store(true, Relaxed);
        }
        self.stats.images.fetch_add(writer.images.save(batch, copies)?, Relaxed);
        Ok(())
    }

    /// It goes on after a file fails, so that one file's trouble does not keep the others' frames dirty.
    fn write_in_place(&self, writer: &mut Writer, batch: &[Copied], cause: Cause, written: &mut [bool]) -> Result<()> {
        debug_assert!(
            !batch.iter().any(|copied| writer.images.needs_image(&copied.file, copied.page)),
            "BP4: a torn write could not be repaired"
        );
        let (mut runs, mut start, mut outcome) = (Vec::new(), 0, Ok(()));
        for neighbours in batch.chunk_by(|a, b| are_neighbours(a.id(), b.id())) {
            let (file, route) = (&neighbours[0].file, self.route(neighbours[0].id()));
            if writer.unsynced.len() >= self.open_file_allowance() && !writer.unsynced.contains_key(&file.number) {
                outcome = outcome.and(self.write_runs(writer, batch, &std::mem::take(&mut runs), cause, written));
                self.sync_files(std::mem::take(&mut writer.unsynced));
            }
            match self.handle_for(file, route, true) {
                Ok(handle) => {
                    writer.unsynced.entry(file.number).or_insert_with(|| (file.clone(), handle.clone()));
                    runs.push(Run { pages: start..start + neighbours.len(), route, handle });
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
            start += neighbours.len();
        }
        let outcome = outcome.and(self.write_runs(writer, batch, &runs, cause, written));
        writer.unsynced.retain(|_, (file, _)| file.spec.durability != Durability::Scratch);
        outcome
    }

    fn write_runs(
        &self,
        writer: &mut Writer,
        batch: &[Copied],
        runs: &[Run],
        cause: Cause,
        written: &mut [bool],
    ) -> Result<()> {
        let mut outcome = Ok(());
        for route in [Route::Cached, Route::Direct] {
            let runs = || runs.iter().filter(|run| run.route == route);
            let mut requests = Vec::from_iter(runs().map(|run| {
                let bytes = &writer.copies[run.pages.start * PAGE_BYTES..run.pages.end * PAGE_BYTES];
                Request::new(&*run.handle, batch[run.pages.start].page.offset(), Transfer::Write(bytes))
            }));
            runtime::transfer(&mut requests);
            for (run, result) in runs().zip(Vec::from_iter(requests.into_iter().map(Request::into_outcome))) {
                written[run.pages.clone()].fill(result.is_ok());
                outcome = outcome.and(self.note_written(writer, &batch[run.pages.clone()], run, cause, result));
            }
        }
        outcome
    }

    fn note_written(
        &self,
        writer: &mut Writer,
        pages: &[Copied],
        run: &Run,
        cause: Cause,
        result: std::io::Result<()>,
    ) -> Result<()> {
        let Copied { file, page, .. } = &pages[0];
        if let Err(cause) = result {
            if file.spec.durability != Durability::Scratch {
                writer.failed.extend(pages.iter().map(Copied::id));
            }
            return Err(file.failed("write to", &cause));
        }
        for copied in pages {
            writer.failed.remove(&copied.id());
        }
        self.stats.pages_written[cause as usize].fetch_add(pages.len() as u64, Relaxed);
        self.stats.writes[cause as usize].fetch_add(1, Relaxed);
        if file.spec.durability == Durability::Logged && run.route == Route::Cached {
            let len = (pages.len() * PAGE_BYTES) as u64;
            let range = WrittenRange { file: run.handle.clone(), offset: page.offset(), len };
            self.schedule_write_back(writer, file.number, range, cause);
        }
        Ok(())
    }

    fn schedule_write_back(&self, writer: &mut Writer, file: u32, range: WrittenRange, cause: Cause) {
        let limit = match cause {
            Cause::Checkpoint => self.options.checkpoint_flush_after_bytes,
            Cause::BackgroundWriter => self.options.bgwriter_flush_after_bytes,
            Cause::Miss => 0,
        };
        if limit == 0 {
            writer.cached_stripes.insert((file, range.offset - range.offset % STRIPE_BYTES));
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

/// The WAL up to here explains every page of the batch.
fn newest_change(writer: &Writer, batch: &[Copied]) -> Lsn {
    let copies = batch.iter().zip(writer.copies.as_chunks().0);
    let logged = copies.filter(|(copied, _)| copied.file.spec.durability == Durability::Logged);
    logged.map(|(_, copy)| lsn_of(copy)).max().unwrap_or(Lsn(0))
}
