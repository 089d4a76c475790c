//! Dead ranges: key ranges that hold only delete-marked entries, which an old snapshot keeps purge from removing.
//!
//! The head of a queue table is the usual one. If jobs 1 to 90,000 were deleted while a long report runs, each search for the
//! first job would step over them all. Instead the first scan notes the range, and scans by newer snapshots jump over it.
//!
//! A range grows only under the shared latch of the leaf that it grows over, and is cut only under the exclusive latch of the
//! leaf that gains an entry, so it never covers an entry that is alive.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use base::Xid;
use runtime::Mutex;

const MAX_RANGES: usize = 16;

#[derive(Default)]
pub(crate) struct DeadRanges {
    /// Lets a write skip the mutex. The leaf's latch orders it.
    any: AtomicBool,
    list: Mutex<Vec<DeadRange>>,
}

struct DeadRange {
    lower: Vec<u8>,
    upper: Vec<u8>,
    /// Every entry in it was deleted by a transaction below this.
    floor: Xid,
}

impl DeadRanges {
    /// A scan by a snapshot with this `floor` has found nothing alive from `from` up to `to`, where the latched leaf
    /// ends. Moves `to` further on if it can.
    #[cold]
    pub fn skip(&self, from: &[u8], to: &mut Vec<u8>, floor: Xid) {
        let mut list = self.list.lock();
        match list.iter_mut().find(|range| &range.lower[..] <= from && from <= &range.upper[..]) {
            Some(range) if range.upper >= *to => {
                to.clone_from(if range.floor <= floor { &range.upper } else { return })
            }
            Some(range) => (range.upper, range.floor) = (to.clone(), range.floor.max(floor)),
            None => {
                let surplus = (list.len() + 1).saturating_sub(MAX_RANGES);
                list.drain(..surplus);
                list.push(DeadRange { lower: from.to_vec(), upper: to.clone(), floor });
                self.any.store(true, Relaxed);
            }
        }
    }

    /// Cuts the ranges short of `first`, since entries from there to `last` come alive in a latched leaf. Ranges that purge
    /// can now remove are forgotten.
    #[inline]
    pub fn invalidate(&self, first: &[u8], last: &[u8], horizon: impl FnOnce() -> Xid) {
        if self.any.load(Relaxed) {
            self.cut(first, last, horizon());
        }
    }

    #[cold]
    fn cut(&self, first: &[u8], last: &[u8], horizon: Xid) {
        let mut list = self.list.lock();
        for range in list.iter_mut().filter(|range| &range.lower[..] <= last && first < &range.upper[..]) {
            first.clone_into(&mut range.upper);
        }
        list.retain(|range| range.lower < range.upper && range.floor > horizon);
        self.any.store(!list.is_empty(), Relaxed);
    }
}
