//! Page number to frame, for one file: array look-ups, with no hashing and no lock.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;

use crate::PageNo;
use crate::frames::FrameId;

/// The first array is this long, and each further one doubles the pages covered. So a small file costs little, and a
/// large one four to eight bytes a page.
const FIRST_BITS: u32 = 4;

/// The values of an entry. One that names a frame may be stale.
pub(crate) struct Mapping;

impl Mapping {
    pub const ABSENT: u32 = 0;
    pub const LOADING: u32 = 1;

    pub fn of(frame: FrameId) -> u32 {
        frame.0 + 2
    }

    #[inline]
    pub fn frame(entry: u32) -> Option<FrameId> {
        entry.checked_sub(2).map(FrameId)
    }
}

#[derive(Default)]
pub(crate) struct PageTable {
    arrays: [OnceLock<Box<[AtomicU32]>>; (u32::BITS - FIRST_BITS + 1) as usize],
}

impl PageTable {
    #[inline]
    pub fn frame_of(&self, page: PageNo) -> Option<FrameId> {
        let (array, index) = locate(page);
        Mapping::frame(self.arrays[array].get()?[index].load(Acquire))
    }

    pub fn entry(&self, page: PageNo) -> &AtomicU32 {
        let (array, index) = locate(page);
        let len = 1usize << (array + FIRST_BITS as usize);
        &self.arrays[array].get_or_init(|| (0..len).map(|_| AtomicU32::new(Mapping::ABSENT)).collect())[index]
    }
}

#[inline]
fn locate(page: PageNo) -> (usize, usize) {
    let shifted = u64::from(page.0) + (1 << FIRST_BITS);
    let bits = shifted.ilog2();
    ((bits - FIRST_BITS) as usize, (shifted - (1 << bits)) as usize)
}
