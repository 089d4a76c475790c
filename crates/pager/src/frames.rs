//! The pool's memory, and the only ways to reach it.
//!
//! F1. A frame's bytes are borrowed only through a guard that holds its latch and has found a page in it, or through
//!     the one [`Vacant`] that exists while it has no page.
//! F2. A frame gains and loses its page only under the exclusive latch.
//! F3. A [`Peek`] holds no latch, and so never makes a reference to the bytes.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use base::{Error, Lsn, Result};
use runtime::{Exclusive, Latch, LatchVersion, Shared};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

use crate::{Access, HEADER_BYTES, PAGE_BYTES, Page, PageNo};

const MAX_USAGE: u8 = 3;
/// At a power of two apart, the first lines of all pages would compete for the same few places in the processor's caches.
const PAGE_STRIDE_BYTES: usize = PAGE_BYTES + base::CACHE_LINE_BYTES;
/// A smaller region fits the processor's address cache without huge pages, which cost more to touch first.
const MIN_HUGE_REGION_BYTES: usize = 8 << 20;

/// Changed since it was last copied for writing. Set under the exclusive latch, and cleared under any.
pub(crate) const DIRTY: u8 = 1;
/// A copy is on its way to the disk.
pub(crate) const WRITING: u8 = 2;
/// The running checkpoint needs it written, by anyone.
pub(crate) const CHECKPOINT: u8 = 4;
/// On the free list, or in line for it.
pub(crate) const LISTED: u8 = 8;
/// Young or cooling: see `replacement.rs`.
pub(crate) const PROBATION: u8 = 16;
/// Its page was evicted, or chosen for that, not long ago.
pub(crate) const REMEMBERED: u8 = 32;
/// Its page came with [`Access::Bulk`].
pub(crate) const ONE_PASS: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FrameId(pub u32);

/// File numbers begin at 1, so the packed form is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PageId {
    pub file: u32,
    pub page: PageNo,
}

impl PageId {
    #[inline]
    fn packed(self) -> u64 {
        u64::from(self.file) << 32 | u64::from(self.page.0)
    }

    fn unpacked(packed: u64) -> Option<PageId> {
        (packed != 0).then_some(PageId { file: (packed >> 32) as u32, page: PageNo(packed as u32) })
    }

    /// The same in every run, so that a simulation's seed replays.
    pub fn hash(self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.packed().to_le_bytes())
    }
}

/// All zero bytes are a frame that was never used.
#[repr(align(64))]
pub(crate) struct Frame {
    latch: Latch,
    page: AtomicU64,
    pub flags: AtomicU8,
    /// Raised by hits, and lowered by the clock.
    pub usage: AtomicU8,
}

impl Frame {
    /// A popular page is at the limit already, so its readers write nothing.
    #[inline]
    fn touch(&self) {
        let usage = self.usage.load(Relaxed);
        if usage < MAX_USAGE {
            self.usage.store(usage + 1, Relaxed);
        }
    }
}

/// Zeroed address space, backed when first touched.
struct Region {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: A region is plain memory. F1 to F3 say who may touch it.
unsafe impl Send for Region {}
// SAFETY: As above.
unsafe impl Sync for Region {}

impl Region {
    fn new(len: usize) -> Result<Region> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: A new anonymous mapping overlaps nothing.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), len, protection, MapFlags::PRIVATE) }
            .map_err(|cause| Error::io("allocate the buffer pool", &cause.into()))?;
        if len >= MIN_HUGE_REGION_BYTES {
            // SAFETY: The range is that mapping, and this advice changes no contents.
            let _ = unsafe { madvise(start, len, Advice::LinuxHugepage) };
        }
        Ok(Region { start: NonNull::new(start.cast()).expect("a mapping is never at zero"), len })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: Every borrow of the memory is tied to a borrow of its owner.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
    }
}

pub(crate) struct Frames {
    headers: Region,
    pages: Region,
    len: usize,
    /// Frames from here on were never used.
    used: AtomicUsize,
}

/// Sole ownership of a frame that holds no page.
pub(crate) struct Vacant(FrameId);

impl Vacant {
    pub fn id(&self) -> FrameId {
        self.0
    }
}

impl Frames {
    pub fn new(len: usize) -> Result<Frames> {
        let headers = Region::new(len * size_of::<Frame>())?;
        let pages = Region::new(len * PAGE_STRIDE_BYTES)?;
        Ok(Frames { headers, pages, len, used: AtomicUsize::new(0) })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn are_all_used(&self) -> bool {
        self.used.load(Relaxed) == self.len
    }

    /// Every frame that was ever used.
    pub fn used(&self) -> impl ExactSizeIterator<Item = FrameId> + use<> {
        (0..self.used.load(Acquire) as u32).map(FrameId)
    }

    #[inline]
    pub fn frame(&self, id: FrameId) -> &Frame {
        assert!((id.0 as usize) < self.len);
        // SAFETY: It is in bounds, a mapping is aligned to a memory page, zero is a valid `Frame`, and all fields are atomic.
        unsafe { self.headers.start.cast::<Frame>().add(id.0 as usize).as_ref() }
    }

    #[inline]
    fn page(&self, id: FrameId) -> NonNull<Page> {
        assert!((id.0 as usize) < self.len);
        // SAFETY: It is in bounds.
        unsafe { self.pages.start.add(id.0 as usize * PAGE_STRIDE_BYTES).cast() }
    }

    /// Starts fetching a frame's latch and the start of its page. The address is good only for fetching more.
    #[inline]
    pub fn prefetch(&self, id: FrameId) -> *const u8 {
        base::prefetch(self.frame(id));
        base::prefetch(self.page(id).as_ptr());
        self.page(id).as_ptr().cast()
    }

    pub fn page_in(&self, id: FrameId) -> Option<PageId> {
        PageId::unpacked(self.frame(id).page.load(Acquire))
    }

    pub fn holds(&self, id: FrameId, page: PageId) -> bool {
        self.page_in(id) == Some(page)
    }

    #[inline]
    pub fn peek(&self, id: FrameId, page: PageId) -> Option<Peek<'_>> {
        self.prefetch(id);
        let frame = self.frame(id);
        let version = frame.latch.version();
        (frame.page.load(Relaxed) == page.packed()).then(|| Peek { frame, version, bytes: self.page(id) })
    }

    #[inline]
    pub fn shared(&self, id: FrameId, page: PageId, access: Access) -> Option<SharedPage<'_>> {
        self.prefetch(id);
        let frame = self.frame(id);
        let latch = frame.latch.shared_if(|| frame.page.load(Relaxed) == page.packed())?;
        if access == Access::Normal {
            frame.touch();
        }
        // SAFETY: F1. The latch keeps writers out for as long as the guard, which never lends the bytes for longer.
        Some(SharedPage { bytes: unsafe { self.page(id).as_ref() }, _latch: latch })
    }

    #[inline]
    pub fn exclusive(&self, id: FrameId, page: PageId) -> Option<ExclusivePage<'_>> {
        self.prefetch(id);
        let frame = self.frame(id);
        let latch = frame.latch.exclusive_if(|| frame.page.load(Relaxed) == page.packed())?;
        frame.touch();
        Some(ExclusivePage { id, frame, bytes: self.page(id), _latch: latch })
    }

    pub fn take_unused(&self) -> Option<Vacant> {
        let next = |used| (used < self.len).then_some(used + 1);
        self.used.fetch_update(AcqRel, Acquire, next).ok().map(|index| Vacant(FrameId(index as u32)))
    }

    /// Takes a frame from its page, if that is clean, unused and unlatched. It never waits.
    pub fn evict(&self, id: FrameId) -> Option<(Vacant, PageId)> {
        let frame = self.frame(id);
        let is_idle = || frame.usage.load(Relaxed) == 0 && frame.flags.load(Acquire) & (DIRTY | WRITING) == 0;
        let _latch = is_idle().then(|| frame.latch.try_exclusive())??;
        let page = PageId::unpacked(is_idle().then(|| frame.page.swap(0, AcqRel))?)?;
        Some((Vacant(id), page))
    }

    pub fn bytes_of<'a>(&'a self, vacant: &'a mut Vacant) -> &'a mut Page {
        // SAFETY: F1. The frame has no page, so no guard reaches its bytes, and `vacant` is borrowed uniquely.
        unsafe { self.page(vacant.0).as_mut() }
    }

    pub fn occupy(&self, Vacant(id): Vacant, page: PageId, access: Access) -> ExclusivePage<'_> {
        let frame = self.frame(id);
        let latch = frame.latch.exclusive();
        debug_assert_eq!(frame.page.load(Relaxed), 0, "F1: a vacant frame holds no page");
        debug_assert_eq!(
            frame.flags.load(Relaxed) & (DIRTY | WRITING),
            0,
            "BP5: a frame is reused before it is written"
        );
        frame.usage.store(u8::from(access == Access::Normal), Relaxed);
        frame.page.store(page.packed(), Release);
        ExclusivePage { id, frame, bytes: self.page(id), _latch: latch }
    }
}

/// A page under its shared latch.
pub struct SharedPage<'a> {
    bytes: &'a Page,
    _latch: Shared<'a>,
}

impl Deref for SharedPage<'_> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        self.bytes
    }
}

/// A page under its exclusive latch.
pub struct ExclusivePage<'a> {
    id: FrameId,
    frame: &'a Frame,
    bytes: NonNull<Page>,
    _latch: Exclusive<'a>,
}

pub(crate) fn lsn_of(page: &Page) -> Lsn {
    Lsn(u64::from_le_bytes(page[4..HEADER_BYTES].try_into().expect("eight bytes")))
}

impl ExclusivePage<'_> {
    /// Marks the page dirty. Call it before logging the change, or a checkpoint could begin between the two and miss it.
    #[inline]
    pub fn edit(&mut self) -> &mut Page {
        if self.frame.flags.load(Relaxed) & DIRTY == 0 {
            self.frame.flags.fetch_or(DIRTY, AcqRel);
        }
        // SAFETY: F1. The latch is exclusive, and `&mut self` rules out a second borrow through this guard.
        unsafe { self.bytes.as_mut() }
    }

    /// The end of the last record that changed the page.
    pub fn lsn(&self) -> Lsn {
        lsn_of(self)
    }

    #[inline]
    pub fn set_lsn(&mut self, lsn: Lsn) {
        self.edit()[4..HEADER_BYTES].copy_from_slice(&lsn.0.to_le_bytes());
    }

    /// Drops unwritten changes, and gives up the frame unless it is being written.
    pub(crate) fn abandon(self) -> Option<Vacant> {
        self.frame.usage.store(0, Relaxed);
        let is_writing = self.frame.flags.fetch_and(!(DIRTY | CHECKPOINT), AcqRel) & WRITING != 0;
        (!is_writing).then(|| {
            self.frame.page.store(0, Release);
            Vacant(self.id)
        })
    }
}

impl Deref for ExclusivePage<'_> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        // SAFETY: F1. The latch is exclusive, and `edit` needs a unique borrow of this guard.
        unsafe { self.bytes.as_ref() }
    }
}

/// An optimistic read, which writes to no shared memory. The page may change or be replaced meanwhile, so what it
/// returns is arbitrary, and means something only if [`Peek::is_valid`] is true afterwards.
#[derive(Clone, Copy)]
pub struct Peek<'a> {
    frame: &'a Frame,
    version: LatchVersion,
    bytes: NonNull<Page>,
}

impl Peek<'_> {
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.frame.latch.is_still(self.version)
    }

    /// Counts as a use of the page.
    #[inline]
    pub fn touch(&self) {
        self.frame.touch();
    }

    /// Starts bringing some bytes into the processor's cache.
    #[inline]
    pub fn prefetch(&self, part: std::ops::Range<usize>) {
        base::prefetch_span(self.bytes.as_ptr().cast(), part);
    }

    /// Appends the `len` bytes at `offset`, or those of them that the page has.
    #[inline]
    pub fn append_to(&self, out: &mut Vec<u8>, offset: usize, len: usize) {
        let (start, len) = (out.len(), len.min(PAGE_BYTES.saturating_sub(offset)));
        // SAFETY: Each word begins within the page, and the frame goes on for a cache line behind that.
        let word = |index| unsafe { racy_load(self.bytes.cast::<u8>().add(offset + 8 * index).as_ptr()) };
        out.resize(start + len.next_multiple_of(8), 0);
        for (index, bytes) in out[start..].as_chunks_mut().0.iter_mut().enumerate() {
            *bytes = word(index).to_le_bytes();
        }
        out.truncate(start + len);
    }

    /// The eight bytes at `offset`, first byte lowest, with zeros for those past the page's end.
    #[inline]
    pub fn word(&self, offset: usize) -> u64 {
        let inside = offset.min(PAGE_BYTES - 8);
        // SAFETY: The eight bytes at `inside` lie within the frame, which is mapped while the pool is borrowed.
        let word = unsafe { racy_load(self.bytes.cast::<u8>().add(inside).as_ptr()) };
        word.checked_shr(8 * (offset - inside).min(8) as u32).unwrap_or(0)
    }
}

/// A Rust load that races with a write is undefined even if its result is thrown away, and the writers here include
/// the kernel. A load in assembly is not a Rust access: to the compiler it yields some initialized integer, and the
/// processor defines which. It is not `pure`, so it stays between the fences of the version's two readings.
///
/// # Safety
/// The eight bytes at `address` must be mapped.
#[inline]
unsafe fn racy_load(address: *const u8) -> u64 {
    let word: u64;
    // SAFETY: The caller vouches for the address, and the instruction only reads.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, qword ptr [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    u64::from_le(word)
}
