//! Which pages were seen lately, in four bytes each. Like a direct-mapped cache, it has one place for each page, and forgets
//! a page when another takes that place.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::frames::PageId;

pub(crate) struct History {
    len: usize,
    /// Fingerprints, or zero. A pool that holds all the data never needs them.
    places: OnceLock<Box<[AtomicU32]>>,
}

/// What a page's place holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    Nothing,
    Same,
    Other,
}

impl History {
    pub fn new(len: usize) -> History {
        History { len: len.max(1), places: OnceLock::new() }
    }

    pub fn recall(&self, page: PageId) -> Memory {
        let (place, fingerprint) = self.locate(page);
        match self.places.get().map_or(0, |places| places[place].load(Relaxed)) {
            0 => Memory::Nothing,
            found if found == fingerprint => Memory::Same,
            _ => Memory::Other,
        }
    }

    pub fn remember(&self, page: PageId) {
        let (place, fingerprint) = self.locate(page);
        self.places.get_or_init(|| (0..self.len).map(|_| AtomicU32::new(0)).collect())[place]
            .store(fingerprint, Relaxed);
    }

    fn locate(&self, page: PageId) -> (usize, u32) {
        let hash = page.hash();
        (((u128::from(hash) * self.len as u128) >> 64) as usize, hash as u32 | 1)
    }
}
