//! Asks for memory ahead of need, so that several cache misses overlap.

#![allow(unsafe_code)]

pub const CACHE_LINE_BYTES: usize = 64;
/// A core has room for only so many misses at a time.
const MAX_SPAN_LINES: usize = 8;

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: The instruction is a hint. It never faults, and reads and writes nothing that the program can see.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// The same for the bytes at some offsets from `start`, or the first few lines of them.
#[inline(always)]
pub fn prefetch_span(start: *const u8, offsets: std::ops::Range<usize>) {
    let mut offset = offsets.start - offsets.start % CACHE_LINE_BYTES;
    let end = offsets.end.min(offset + MAX_SPAN_LINES * CACHE_LINE_BYTES);
    while offset < end {
        prefetch(start.wrapping_add(offset));
        offset += CACHE_LINE_BYTES;
    }
}
