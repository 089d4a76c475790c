//! The memory that all statements together may hold.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use base::machine::memory_bytes;

/// Memory is claimed in steps, and the first is free, so that a small statement writes nothing shared and cannot fail.
const STEP_BYTES: usize = 256 << 10;
/// Statements may claim one part in this many of the machine's memory. A growing buffer may take twice what is counted, and
/// the buffer pool and the operating system's cache need the rest.
const SHARE_OF_MACHINE: usize = 4;

pub struct MemoryLimit {
    pub limit_bytes: usize,
    claimed_bytes: AtomicUsize,
}

pub static SERVER: LazyLock<MemoryLimit> = LazyLock::new(|| MemoryLimit {
    limit_bytes: memory_bytes() / SHARE_OF_MACHINE,
    claimed_bytes: AtomicUsize::new(0),
});

/// One holder's reservation under the limit. Dropping it gives the memory back.
#[derive(Default)]
pub struct Claim {
    bytes: usize,
    from: Option<&'static MemoryLimit>,
}

impl Claim {
    /// Grows to cover `bytes`, unless the server has too little left.
    #[inline]
    pub fn cover(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes + STEP_BYTES || self.grow(&SERVER, bytes)
    }

    #[cold]
    fn grow(&mut self, from: &'static MemoryLimit, bytes: usize) -> bool {
        let more = bytes.next_multiple_of(STEP_BYTES) - self.bytes;
        let add = |claimed: usize| Some(claimed + more).filter(|&claimed| claimed <= from.limit_bytes);
        let is_granted = from.claimed_bytes.fetch_update(Relaxed, Relaxed, add).is_ok();
        if is_granted {
            (self.bytes, self.from) = (self.bytes + more, Some(from));
        }
        is_granted
    }
}

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        if let Some(from) = self.from {
            let claimed = from.claimed_bytes.fetch_sub(self.bytes, Relaxed);
            debug_assert!(claimed >= self.bytes, "a claim gives back only what it was granted");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_share_one_limit() {
        static SMALL: MemoryLimit = MemoryLimit { limit_bytes: 10 << 20, claimed_bytes: AtomicUsize::new(0) };
        let (mut first, mut second) = (Claim::default(), Claim::default());
        assert!(first.grow(&SMALL, 4 << 20) && first.grow(&SMALL, 7 << 20) && second.grow(&SMALL, 3 << 20));
        assert!(!second.grow(&SMALL, 4 << 20) && second.cover(3 << 20));
        drop(first);
        assert!(second.grow(&SMALL, 10 << 20));
    }
}
