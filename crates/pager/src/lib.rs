//! The buffer pool: pages of files, cached in frames, and everything that moves them to and from the disk.
//!
//! `replacement.rs` chooses what to evict, and `free_list.rs` has frames ready. `reader.rs` and `writer.rs` move pages, by the
//! way that `route.rs` chooses, and `double_write.rs` repairs torn ones.
//!
//! BP1. A frame's page changes only under its exclusive latch. Look-ups are hints: whoever latches checks the page.
//! BP2. Nothing is pinned. A caller that finds a page missing lets go of its latches, loads it, and starts again.
//! BP3. The WAL rule: a page reaches the disk only after the WAL is durable up to the page's LSN.
//! BP4. A logged page is written in place only if a torn write could be repaired: an image of it is durable, or the WAL that
//!      recovery would replay formats it.
//! BP5. A frame is not reused while it is dirty or being written, so a load never reads a stale page.
//! BP6. One batch of pages is written at a time, under the lock of the `Writer`. That lock is never taken under a latch.

mod checkpoint;
mod double_write;
mod file;
mod frames;
mod free_list;
mod history;
mod page_table;
mod prewarm;
mod reader;
mod replacement;
mod route;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use base::Result;
use runtime::{Mutex, Padded, Service, Signal, TaskMutex};
use vfs::Vfs;

pub use checkpoint::{CheckpointPlan, DeviceProgress};
pub use double_write::TornPageRepairs;
pub use file::{Damage, Durability, FileSpec, PageFile};
pub use frames::{ExclusivePage, Peek, SharedPage};
use frames::{FrameId, Frames, PageId, Vacant};
use free_list::FreeList;
use page_table::Mapping;
pub use prewarm::{Buffer, Warming};
use replacement::Policy;
pub use route::DirectIo;
use route::{Route, Router};
use writer::Writer;

pub const PAGE_BYTES: usize = 8192;
/// A page begins with its checksum and its LSN. The rest is the caller's.
pub const HEADER_BYTES: usize = 12;
const LOAD_SIGNALS: usize = 64;

pub type Page = [u8; PAGE_BYTES];

/// A page's place in its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageNo(pub u32);

impl PageNo {
    fn offset(self) -> u64 {
        u64::from(self.0) * PAGE_BYTES as u64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Normal,
    /// One pass over many pages, like PostgreSQL's `BAS_BULKREAD`. It earns them no lasting place in the pool.
    Bulk,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub frames: usize,
    /// Whether the background writer keeps a free list. Without it, every miss sweeps.
    pub free_list: bool,
    pub sort_checkpoints: bool,
    pub direct_io: DirectIo,
    /// The memory that the pool shares with the operating system's cache.
    pub memory_bytes: u64,
    /// Write-back is started after so many bytes. Zero leaves it to the operating system.
    pub checkpoint_flush_after_bytes: u64,
    pub bgwriter_flush_after_bytes: u64,
    pub double_write_directory: PathBuf,
    /// The first epoch of double-write images that recovery may need.
    pub image_epoch: u64,
}

/// Who wrote a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Checkpoint,
    BackgroundWriter,
    Miss,
}

#[derive(Debug, Default)]
pub struct Stats {
    /// Frames given to pages, read or new.
    pub allocations: AtomicU64,
    /// Allocations that found no frame ready, and searched for a victim themselves.
    pub sweeps: AtomicU64,
    pub evictions: AtomicU64,
    /// Evictions for bulk work, which are not among the above.
    pub reuses: AtomicU64,
    /// Pages on the free list that were used again before their frame was taken.
    pub rescues: AtomicU64,
    pub reads: AtomicU64,
    /// Reads that the operating system's cache could not serve at once.
    pub waiting_reads: AtomicU64,
    /// Pages written, by [`Cause`].
    pub pages_written: [AtomicU64; 3],
    /// The calls that wrote them.
    pub writes: [AtomicU64; 3],
    pub write_backs: [AtomicU64; 3],
    pub images: AtomicU64,
    pub syncs: AtomicU64,
    pub extensions: AtomicU64,
}

pub struct BufferPool {
    frames: Frames,
    policy: Policy,
    free_list: FreeList,
    router: Router,
    vfs: Arc<dyn Vfs>,
    options: Options,
    files: Mutex<Files>,
    /// The open descriptors, oldest first.
    open_files: Mutex<VecDeque<(Weak<PageFile>, Route)>>,
    writer: TaskMutex<Writer>,
    /// The WAL that BP3 waits for. It is absent while recovery replays WAL, which is durable already.
    wal: OnceLock<Arc<wal::Wal>>,
    /// Each tells of the end of some pages' loads.
    load_signals: [Padded<Signal>; LOAD_SIGNALS],
    /// How many pages are being read ahead, and the signal that some have come.
    pages_on_the_way: AtomicUsize,
    arrived: Signal,
    /// Set while dirty pages cannot be written, so that writers stop before they dirty every frame.
    is_out_of_space: AtomicBool,
    stopping: AtomicBool,
    has_met_damage: AtomicBool,
    background_writer: Mutex<Option<Service>>,
    pub stats: Padded<Stats>,
}

#[derive(Default)]
struct Files {
    by_number: BTreeMap<u32, Arc<PageFile>>,
    last_number: u32,
}

impl BufferPool {
    pub fn start(vfs: Arc<dyn Vfs>, options: Options) -> Result<Arc<BufferPool>> {
        let free_list = FreeList::new(options.frames);
        let pool = Arc::new(BufferPool {
            frames: Frames::new(options.frames)?,
            policy: Policy::new(options.frames, free_list.target),
            free_list,
            router: Router::new(&options),
            writer: TaskMutex::new(Writer::new(&vfs, &options)?),
            files: Mutex::default(),
            open_files: Mutex::default(),
            wal: OnceLock::new(),
            load_signals: std::array::from_fn(|_| Padded::default()),
            pages_on_the_way: AtomicUsize::new(0),
            arrived: Signal::default(),
            is_out_of_space: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            has_met_damage: AtomicBool::new(false),
            background_writer: Mutex::default(),
            stats: Padded::default(),
            vfs,
            options,
        });
        if pool.options.free_list {
            let own = pool.clone();
            let service = runtime::spawn("bgwriter", move || own.run_background_writer())?;
            *pool.background_writer.lock() = Some(service);
        }
        Ok(pool)
    }

    /// Attaches the running WAL. From now on a page may be ahead of what is durable, so BP3 must be enforced.
    pub fn attach_wal(&self, wal: Arc<wal::Wal>) {
        self.wal.get_or_init(|| wal);
    }

    #[inline]
    pub fn wal(&self) -> Option<&wal::Wal> {
        self.wal.get().map(|wal| &**wal)
    }

    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.free_list.demand.ring();
        let service = self.background_writer.lock().take();
        if let Some(service) = service {
            service.join();
        }
        self.arrived.wait_until(|| self.pages_on_the_way.load(Acquire) == 0);
    }

    pub fn capacity(&self) -> usize {
        self.frames.len()
    }

    /// If a page is resident, starts bringing its start and some other parts into the processor's cache.
    #[inline]
    pub fn prefetch<const N: usize>(&self, file: &PageFile, page: PageNo, parts: [Range<usize>; N]) {
        if let Some(start) = file.table.frame_of(page).map(|frame| self.frames.prefetch(frame)) {
            for part in parts {
                base::prefetch_span(start, part);
            }
        }
    }

    /// Whether a page is in the pool, at about the moment of asking.
    #[inline]
    pub fn is_resident(&self, file: &PageFile, page: PageNo) -> bool {
        file.table.frame_of(page).is_some_and(|frame| self.frames.holds(frame, file.page_id(page)))
    }

    fn loaded(&self, page: PageNo) -> &Signal {
        &self.load_signals[page.0 as usize % LOAD_SIGNALS]
    }

    /// Begins to read a resident page with no latch.
    #[inline]
    pub fn peek(&self, file: &PageFile, page: PageNo) -> Option<Peek<'_>> {
        self.frames.peek(file.table.frame_of(page)?, file.page_id(page)).inspect(|_| runtime::note_page_use())
    }

    #[inline]
    pub fn shared_if_resident(&self, file: &PageFile, page: PageNo, access: Access) -> Option<SharedPage<'_>> {
        self.frames.shared(file.table.frame_of(page)?, file.page_id(page), access).inspect(|_| runtime::note_page_use())
    }

    #[inline]
    pub fn exclusive_if_resident(&self, file: &PageFile, page: PageNo) -> Option<ExclusivePage<'_>> {
        self.frames.exclusive(file.table.frame_of(page)?, file.page_id(page)).inspect(|_| runtime::note_page_use())
    }

    /// Latches a page for reading, and loads it if need be. It may park, so the caller holds no other latch.
    #[inline]
    pub fn shared(&self, file: &Arc<PageFile>, page: PageNo, access: Access) -> Result<SharedPage<'_>> {
        loop {
            match self.shared_if_resident(file, page, access) {
                Some(latched) => return Ok(latched),
                None => self.load(file, page, access)?,
            }
        }
    }

    /// Latches a page for writing, and loads it if need be. It may park, so the caller holds no other latch.
    #[inline]
    pub fn exclusive(&self, file: &Arc<PageFile>, page: PageNo) -> Result<ExclusivePage<'_>> {
        loop {
            match self.exclusive_if_resident(file, page) {
                Some(latched) => return Ok(latched),
                None => self.load(file, page, Access::Normal)?,
            }
        }
    }

    /// A frame for a page that the caller will overwrite whole, so its bytes are arbitrary. It never parks: `None`
    /// means that the caller must let go of its latches, call [`BufferPool::wait_for_frames`], and try again.
    pub fn create_if_possible(&self, file: &PageFile, page: PageNo, access: Access) -> Option<ExclusivePage<'_>> {
        if let Some(latched) = self.exclusive_if_resident(file, page) {
            return Some(latched);
        }
        let vacant = self.take_frame_if_ready(access)?;
        if !self.claim(file, page) {
            self.free_list.put_empty(vacant);
            return None;
        }
        Some(self.install(vacant, file, page, access))
    }

    /// Like [`BufferPool::create_if_possible`], for a caller that holds no other latch.
    pub fn create(&self, file: &PageFile, page: PageNo) -> Result<ExclusivePage<'_>> {
        loop {
            match self.create_if_possible(file, page, Access::Normal) {
                Some(latched) => return Ok(latched),
                None => self.wait_for_frames(1)?,
            }
        }
    }

    /// Wins the right to give a frame to a page that has none.
    fn claim(&self, file: &PageFile, page: PageNo) -> bool {
        let entry = file.table.entry(page);
        let seen = entry.load(Acquire);
        let is_resident = || Mapping::frame(seen).is_some_and(|frame| self.frames.holds(frame, file.page_id(page)));
        if seen == Mapping::LOADING
            || is_resident()
            || entry.compare_exchange(seen, Mapping::LOADING, SeqCst, Relaxed).is_err()
        {
            return false;
        }
        // Eviction leaves the entry as it is, so the page may have come back to the very same frame meanwhile.
        let came_back = is_resident();
        if came_back {
            entry.store(seen, Release);
            self.loaded(page).notify();
        }
        !came_back
    }

    fn install(&self, vacant: Vacant, file: &PageFile, page: PageNo, access: Access) -> ExclusivePage<'_> {
        debug_assert_eq!(
            file.table.entry(page).load(Acquire),
            Mapping::LOADING,
            "BP1: only a claimed page gets a frame"
        );
        let frame = vacant.id();
        let latched = self.frames.occupy(vacant, file.page_id(page), access);
        file.table.entry(page).store(Mapping::of(frame), Release);
        self.loaded(page).notify();
        self.stats.allocations.fetch_add(1, Relaxed);
        self.policy.admit(&self.frames, frame, file.page_id(page), access);
        latched
    }

    /// Forgets a page whose contents nobody needs any more.
    pub fn discard(&self, file: &PageFile, page: PageNo) {
        if let Some(vacant) = self.exclusive_if_resident(file, page).and_then(ExclusivePage::abandon) {
            self.free_list.put_empty(vacant);
        }
    }

    /// The page that a frame holds now, if any, and if its file still exists.
    fn page_of(&self, frame: FrameId) -> Option<(Arc<PageFile>, PageNo)> {
        let PageId { file, page } = self.frames.page_in(frame)?;
        Some((self.files.lock().by_number.get(&file)?.clone(), page))
    }
}
