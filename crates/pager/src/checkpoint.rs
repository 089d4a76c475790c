//! The pool's part of a checkpoint: which pages, in what order, and the sync that ends it. As in PostgreSQL's `BufferSync`, the
//! pages are sorted by file and position, and the writes are balanced between the tablespaces.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};

use base::Result;
use vfs::Advice;

use crate::frames::{CHECKPOINT, DIRTY, PageId};
use crate::writer::{BATCH_PAGES, STRIPE_BYTES};
use crate::{BufferPool, Cause, Durability, PageFile, PageNo};

/// The pages that one checkpoint has still to write.
pub struct CheckpointPlan {
    devices: BTreeMap<u32, DeviceQueue>,
    /// Each file's length just after the redo point.
    lengths: Vec<(Arc<PageFile>, u32)>,
}

#[derive(Default)]
struct DeviceQueue {
    pages: Vec<PageId>,
    done: usize,
    /// So many have had their double-write images saved.
    imaged: usize,
}

impl DeviceQueue {
    fn progress(&self) -> f64 {
        self.done as f64 / self.pages.len() as f64
    }
}

/// How many of one device's pages a checkpoint has dealt with.
#[derive(Clone, Copy)]
pub struct DeviceProgress {
    pub device: u32,
    pub done: usize,
    pub total: usize,
}

impl CheckpointPlan {
    pub fn pages(&self) -> usize {
        self.devices.values().map(|queue| queue.pages.len()).sum()
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        self.devices.values().map(|queue| queue.done).sum::<usize>() as f64 / self.pages().max(1) as f64
    }

    pub fn progress_by_device(&self) -> Vec<DeviceProgress> {
        let progress =
            |(&device, queue): (_, &DeviceQueue)| DeviceProgress { device, done: queue.done, total: queue.pages.len() };
        self.devices.iter().map(progress).collect()
    }
}

impl BufferPool {
    /// Lists and marks the dirty pages. Call it after taking the redo point. It takes no latch: a page is marked by one
    /// atomic change of its flags.
    pub fn plan_checkpoint(&self, with_unlogged: bool) -> CheckpointPlan {
        // With no batch under way, every page that is not on its file is dirty.
        let _writer = self.writer.lock();
        let is_wanted = |file: &&Arc<PageFile>| match file.spec.durability {
            Durability::Logged => true,
            Durability::Unlogged => with_unlogged,
            Durability::Scratch => false,
        };
        let files: Vec<_> = self.files.lock().by_number.values().filter(is_wanted).cloned().collect();
        let device_of: HashMap<_, _> = files.iter().map(|file| (file.number, file.spec.device)).collect();
        let mut devices = BTreeMap::<u32, DeviceQueue>::new();
        for id in self.frames.used() {
            let flags = &self.frames.frame(id).flags;
            if flags.load(Acquire) & DIRTY != 0
                && let Some(page) = self.frames.page_in(id)
                && let Some(&device) = device_of.get(&page.file)
            {
                flags.fetch_or(CHECKPOINT, AcqRel);
                let device = if self.options.sort_checkpoints { device } else { 0 };
                devices.entry(device).or_default().pages.push(page);
            }
        }
        if self.options.sort_checkpoints {
            for queue in devices.values_mut() {
                queue.pages.sort_unstable();
            }
        }
        let lengths = files.iter().map(|file| (file.clone(), file.pages())).collect();
        CheckpointPlan { devices, lengths }
    }

    /// Writes up to `pages` more, on the device that is furthest behind. False once none are left. A page that anyone
    /// else has written since the plan was made has lost its mark, and is not written again.
    pub fn advance_checkpoint(&self, plan: &mut CheckpointPlan, pages: usize) -> Result<bool> {
        let unfinished = plan.devices.values_mut().filter(|queue| queue.done < queue.pages.len());
        let Some(queue) = unfinished.min_by(|a, b| a.progress().total_cmp(&b.progress())) else { return Ok(false) };
        let batch = &queue.pages[queue.done..];
        let batch = &batch[..batch.len().min(pages).min(BATCH_PAGES)];
        let mut writer = self.writer.lock();
        if batch.len() < BATCH_PAGES && queue.imaged < queue.done + batch.len() {
            queue.imaged = queue.pages.len().min(queue.done + BATCH_PAGES);
            self.save_images_ahead(&mut writer, &queue.pages[queue.done..queue.imaged])?;
        }
        self.write_pages(&mut writer, batch, Cause::Checkpoint, CHECKPOINT)?;
        queue.done += batch.len();
        Ok(true)
    }

    /// Makes every write so far durable, and returns the first epoch of images that recovery from this checkpoint needs.
    pub fn sync_checkpoint(&self, plan: CheckpointPlan) -> Result<u64> {
        let mut writer = self.writer.lock();
        // A page whose write has failed may be torn, and its image is about to go, so it is written again first.
        let failed: Vec<_> = writer.failed.iter().copied().collect();
        failed
            .chunks(BATCH_PAGES)
            .try_for_each(|batch| self.write_pages(&mut writer, batch, Cause::Checkpoint, DIRTY))?;
        for (file, pages) in plan.lengths {
            file.fresh_from.store(pages, SeqCst);
        }
        let epoch = writer.images.begin_epoch();
        let unsynced = std::mem::take(&mut writer.unsynced);
        let stripes = std::mem::take(&mut writer.cached_stripes);
        drop(writer);
        if self.options.checkpoint_flush_after_bytes > 0 {
            // What evictions have written may still be in the operating system's cache. The sync would flood the disk with it.
            for (handle, offset) in stripes.iter().filter_map(|(file, offset)| Some((&unsynced.get(file)?.1, *offset)))
            {
                let began = runtime::now();
                runtime::blocking(|| handle.advise(Advice::WriteBack, offset, STRIPE_BYTES));
                runtime::pause(began.elapsed());
            }
        }
        self.sync_files(unsynced);
        Ok(epoch)
    }

    /// Makes some pages of a scratch file durable. They must not change afterwards, since nothing would repair a torn write.
    pub fn save_scratch_pages(&self, file: &Arc<PageFile>, pages: &[PageNo]) -> Result<()> {
        let mut pages = Vec::from_iter(pages.iter().map(|&page| file.page_id(page)));
        pages.sort_unstable();
        for batch in pages.chunks(BATCH_PAGES) {
            self.write_pages(&mut self.writer.lock(), batch, Cause::Checkpoint, DIRTY)?;
        }
        self.sync_files([(file.number, (file.clone(), self.handle(file, false)?))].into());
        Ok(())
    }
}
