//! The program's allocator: mimalloc, but for huge blocks, which the system maps one by one.
//!
//! mimalloc grows a block by copying it, and keeps freed memory for a while, so a value that doubles its way to 1 GB takes
//! nearly three. The system grows a mapping in place, and takes it back as soon as it is freed.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// From this size on, the C library always maps a block by itself.
const HUGE_BYTES: usize = 32 << 20;

pub struct Allocator;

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
