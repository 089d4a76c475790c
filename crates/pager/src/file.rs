//! A file of pages: its creation on first need, its growth, its descriptor and its removal.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::SystemTime;

use base::{Error, Result, bail};
use runtime::{Mutex, TaskMutex};
use vfs::{Advice, File, Open};

use crate::frames::PageId;
use crate::page_table::PageTable;
use crate::route::Route;
use crate::{BufferPool, PAGE_BYTES, Page, PageNo};

/// A file of so few pages is not created until one of them is written out.
const UNBACKED_PAGES: u32 = 8;
const GROWTH_PAGES: std::ops::RangeInclusive<u32> = 16..=2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Logged,
    /// Survives a clean shutdown only.
    Unlogged,
    /// Only the pages given to [`BufferPool::save_scratch_pages`] survive a restart.
    Scratch,
}

#[derive(Clone, Debug)]
pub struct FileSpec {
    pub path: PathBuf,
    /// Part of each page's checksum, so that another file's page is not accepted. Never reused.
    pub identity: u64,
    pub durability: Durability,
    /// Files with the same number share a disk.
    pub device: u32,
}

/// What has been found wrong with a file since the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Damage {
    pub count: u64,
    pub last: Option<SystemTime>,
}

pub struct PageFile {
    pub(crate) number: u32,
    pub(crate) table: PageTable,
    pub spec: FileSpec,
    pages: AtomicU32,
    /// Pages below this have disk space, or are too few to need it.
    reserved: AtomicU32,
    /// Pages from here on were first formatted after the point where recovery would start, so they need no double-write
    /// image.
    pub(crate) fresh_from: AtomicU32,
    exists: AtomicBool,
    /// By [`Route`].
    handles: Mutex<[Option<Arc<dyn File>>; 2]>,
    opening: TaskMutex<()>,
    damage: Mutex<Damage>,
    is_condemned: AtomicBool,
    is_closed: AtomicBool,
}

impl PageFile {
    /// How many pages have been allocated.
    #[inline]
    pub fn pages(&self) -> u32 {
        self.pages.load(SeqCst)
    }

    /// Whether [`BufferPool::reserve`] has covered this page.
    pub fn has_room_for(&self, page: PageNo) -> bool {
        page.0 < self.reserved.load(Acquire)
    }

    /// Counts a new page. Call it before logging the page's first record.
    pub fn include(&self, page: PageNo) {
        self.pages.fetch_max(page.0 + 1, SeqCst);
    }

    pub fn damage(&self) -> Damage {
        *self.damage.lock()
    }

    pub fn is_condemned(&self) -> bool {
        self.is_condemned.load(SeqCst)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    #[inline]
    pub(crate) fn page_id(&self, page: PageNo) -> PageId {
        PageId { file: self.number, page }
    }

    pub(crate) fn verifies(&self, page: PageNo, bytes: &Page) -> bool {
        bytes[..4] == self.checksum(page, bytes)
    }

    pub(crate) fn seal(&self, page: PageNo, bytes: &mut Page) {
        let checksum = self.checksum(page, bytes);
        bytes[..4].copy_from_slice(&checksum);
    }

    fn checksum(&self, page: PageNo, bytes: &Page) -> [u8; 4] {
        wal::checksum(&bytes[4..], self.spec.identity.rotate_left(32) ^ u64::from(page.0)).to_le_bytes()
    }

    pub(crate) fn failed(&self, action: &str, cause: &io::Error) -> Error {
        Error::io(format_args!("{action} file \"{}\"", self.spec.path.display()), cause)
    }
}

impl BufferPool {
    /// Begins to serve a file that had `pages` at the last checkpoint. With none, it does not exist yet.
    pub fn attach(&self, spec: FileSpec, pages: u32) -> Arc<PageFile> {
        let mut files = self.files.lock();
        loop {
            files.last_number = files.last_number.checked_add(1).unwrap_or(1);
            if !files.by_number.contains_key(&files.last_number) {
                break;
            }
        }
        let file = Arc::new(PageFile {
            number: files.last_number,
            table: PageTable::default(),
            spec,
            pages: AtomicU32::new(pages),
            reserved: AtomicU32::new(pages.max(UNBACKED_PAGES)),
            fresh_from: AtomicU32::new(pages),
            exists: AtomicBool::new(pages > 0),
            handles: Mutex::default(),
            opening: TaskMutex::default(),
            damage: Mutex::default(),
            is_condemned: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        });
        files.by_number.insert(file.number, file.clone());
        file
    }

    pub fn note_damage(&self, file: &PageFile) {
        let mut damage = file.damage.lock();
        *damage = Damage { count: damage.count + 1, last: Some(SystemTime::now()) };
        self.has_met_damage.store(true, SeqCst);
    }

    /// Marks a file that has missed a change. If it `closes`, none of its pages is loaded again.
    pub fn condemn(&self, file: &PageFile, closes: bool) {
        file.is_closed.fetch_or(closes, SeqCst);
        file.is_condemned.store(true, SeqCst);
        self.has_met_damage.store(true, SeqCst);
    }

    pub fn has_met_damage(&self) -> bool {
        self.has_met_damage.load(SeqCst)
    }

    /// Forgets a file that nobody uses any more, and removes it from the disk.
    pub fn remove(&self, file: &PageFile) {
        {
            let mut writer = self.writer.lock();
            self.files.lock().by_number.remove(&file.number);
            writer.forget(file.number);
        }
        for page in 0..file.pages() {
            self.discard(file, PageNo(page));
        }
        let _opening = file.opening.lock();
        let handles = std::mem::take(&mut *file.handles.lock());
        if file.exists.swap(false, SeqCst) {
            // The last close frees the file's blocks, which takes a while.
            let removed = runtime::blocking(|| self.vfs.remove(&file.spec.path).inspect(|()| drop(handles)));
            if let Err(cause) = removed {
                tracing::warn!("{}", file.failed("remove", &cause));
            }
        }
    }

    /// Sets disk space aside up to `page` and somewhat beyond. A full disk is 53100.
    pub fn reserve(&self, file: &Arc<PageFile>, page: PageNo) -> Result<()> {
        if page.0 >= u32::MAX - GROWTH_PAGES.end() {
            bail!(PROGRAM_LIMIT_EXCEEDED, "cannot extend file \"{}\" beyond 32 TB", file.spec.path.display());
        }
        let handle = self.handle(file, true)?;
        let _opening = file.opening.lock();
        if !file.has_room_for(page) {
            let from = PageNo(Some(file.reserved.load(Relaxed)).filter(|&from| from > UNBACKED_PAGES).unwrap_or(0));
            let to = PageNo(page.0 + (page.0 / 8).clamp(*GROWTH_PAGES.start(), *GROWTH_PAGES.end()));
            runtime::waiting(runtime::Wait::DataFileExtend, || {
                runtime::blocking(|| handle.reserve(from.offset(), to.offset() - from.offset()))
            })
            .map_err(|cause| file.failed("extend", &cause))?;
            self.stats.extensions.fetch_add(1, Relaxed);
            file.reserved.store(to.0, Release);
        }
        Ok(())
    }

    /// Sets disk space aside for some pages of a scratch file.
    pub fn reserve_range(&self, file: &Arc<PageFile>, first: PageNo, pages: u32) -> Result<()> {
        let handle = self.handle(file, true)?;
        runtime::blocking(|| handle.reserve(first.offset(), u64::from(pages) * PAGE_BYTES as u64))
            .map_err(|cause| file.failed("extend", &cause))
    }

    /// How many pages long a file is on the disk.
    pub fn pages_on_disk(&self, file: &Arc<PageFile>) -> Result<u32> {
        let handle = self.handle(file, false)?;
        let bytes = runtime::blocking(|| handle.size()).map_err(|cause| file.failed("measure", &cause))?;
        Ok(bytes.div_ceil(PAGE_BYTES as u64) as u32)
    }

    /// Returns the disk space of discarded pages of a scratch file.
    pub fn release_range(&self, file: &Arc<PageFile>, first: PageNo, pages: u32) {
        if let Ok(handle) = self.handle(file, false) {
            runtime::blocking(|| handle.advise(Advice::Discard, first.offset(), u64::from(pages) * PAGE_BYTES as u64));
        }
    }

    pub(crate) fn handle(&self, file: &Arc<PageFile>, create: bool) -> Result<Arc<dyn File>> {
        self.handle_for(file, Route::Cached, create)
    }

    pub(crate) fn handle_for(&self, file: &Arc<PageFile>, route: Route, create: bool) -> Result<Arc<dyn File>> {
        let kept = || file.handles.lock()[route as usize].clone();
        if let Some(handle) = kept() {
            return Ok(handle);
        }
        if route == Route::Direct && create {
            self.handle(file, true)?;
        }
        let _opening = file.opening.lock();
        if let Some(handle) = kept() {
            return Ok(handle);
        }
        self.close_files_beyond(self.open_file_allowance() - 1);
        let how = match route {
            Route::Direct => Open::Direct,
            Route::Cached if create && !file.exists.load(SeqCst) => Open::Create,
            Route::Cached => Open::Existing,
        };
        let opened = runtime::blocking(|| self.vfs.open(&file.spec.path, how));
        let handle = opened.map_err(|cause| file.failed("open", &cause))?;
        // The pool knows better what to read ahead.
        handle.advise(Advice::Random, 0, 0);
        file.exists.store(true, SeqCst);
        file.handles.lock()[route as usize] = Some(handle.clone());
        self.open_files.lock().push_back((Arc::downgrade(file), route));
        Ok(handle)
    }

    /// How many files the pool may keep open. Most descriptors are left to the connections.
    pub(crate) fn open_file_allowance(&self) -> usize {
        (self.vfs.open_file_limit() / 8).clamp(2, 4096)
    }

    /// For a pool that is done with, so that it does not pass for a writer that is still at work.
    pub fn close_files(&self) {
        self.writer.lock().unsynced.clear();
        self.close_files_beyond(0);
    }

    fn close_files_beyond(&self, kept: usize) {
        let mut open = self.open_files.lock();
        let surplus = open.len().saturating_sub(kept);
        for (file, route) in open.drain(..surplus) {
            if let Some(file) = file.upgrade() {
                file.handles.lock()[route as usize] = None;
            }
        }
    }
}
