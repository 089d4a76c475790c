//! The program's allocator: mimalloc, but for huge blocks, which the system maps one by one.
//!
//! mimalloc grows a block by copying it, and keeps freed memory for a while, so a value that doubles its way to 1 GB takes
//! nearly three. The system grows a mapping in place, and takes it back as soon as it is freed.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::time::Duration;

use mimalloc::MiMalloc;

/// From this size on, the C library always maps a block by itself.
const HUGE_BYTES: usize = 32 << 20;

const TRIM_EVERY: Duration = Duration::from_millis(500);

pub struct Allocator;

/// mimalloc returns freed memory to the system only while someone is allocating, so an idle server would keep it.
pub fn trim_in_background() {
    unsafe extern "C" {
        /// It is safe to call at any time, from any thread. Without `force`, it leaves what was freed a moment ago.
        safe fn mi_collect(force: bool);
    }
    let trim = || {
        loop {
            std::thread::sleep(TRIM_EVERY);
            mi_collect(false);
        }
    };
    // The server works without it.
    _ = std::thread::Builder::new().name("memory trimmer".into()).spawn(trim);
}

// SAFETY: A block's size alone decides which allocator owns it, and callers pass the size that it was last given. Each
// method hands its caller's promises on to that owner.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: See above.
        unsafe { if layout.size() < HUGE_BYTES { MiMalloc.alloc(layout) } else { System.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: See above.
        unsafe { if layout.size() < HUGE_BYTES { MiMalloc.alloc_zeroed(layout) } else { System.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: See above.
        unsafe {
            if layout.size() < HUGE_BYTES { MiMalloc.dealloc(block, layout) } else { System.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: See above. A block that changes owners is copied to a new one, which cannot overlap it, and the caller
        // promises that the new size makes a valid layout.
        unsafe {
            match (layout.size() < HUGE_BYTES, new_size < HUGE_BYTES) {
                (true, true) => MiMalloc.realloc(block, layout, new_size),
                (false, false) => System.realloc(block, layout, new_size),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}
