//! The in-memory sort. It sorts 128-bit integers that each hold a key's first bytes, like PostgreSQL's abbreviated keys, in
//! steps short enough to yield between.
//!
//! Entries that tie are given the next bytes of their keys and sorted again, as in a most-significant-digit radix sort.

use std::cmp::Ordering;

use base::Result;

use super::{RECORDS_AHEAD, Record};

const PREFIX_BYTES: usize = 11;
/// A block of this many entries fits the cache, and is sorted in under a millisecond.
const BLOCK_ENTRIES: usize = 16 << 10;
/// Ties are sorted again by their next bytes, unless they are fewer than this or agree for `MAX_REFINED_BYTES`. Then their
/// keys are compared whole.
const MIN_REFINED_ENTRIES: usize = 4;
const MAX_REFINED_BYTES: usize = 16 * PREFIX_BYTES;
const PIVOT_SAMPLES: usize = 63;

/// Stands for a record. From the high bits down: the key's first bytes; its length, capped at one more than those; and a
/// position, which breaks ties. The position is where the record starts in the arena, or in a merge the number of its run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(u128);

impl Entry {
    #[inline]
    pub fn new(key: &[u8], position: usize) -> Entry {
        debug_assert!(u32::try_from(position).is_ok(), "a position has 32 bits");
        let prefix = match key.first_chunk::<PREFIX_BYTES>() {
            Some(&[a, b, c, d, e, f, g, h, i, j, k]) => {
                u128::from_be_bytes([0, 0, 0, 0, 0, a, b, c, d, e, f, g, h, i, j, k])
            }
            None => {
                key.iter().fold(0, |prefix, &byte| prefix << 8 | u128::from(byte)) << (8 * (PREFIX_BYTES - key.len()))
            }
        };
        Entry((prefix << 8 | key.len().min(PREFIX_BYTES + 1) as u128) << 32 | position as u128)
    }

    #[inline]
    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub fn record(self, arena: &[u8]) -> Record<'_> {
        Record::at(&arena[self.position()..])
    }

    /// Whether only the rest of their keys can tell which comes first.
    #[inline]
    pub fn is_undecided(self, other: Entry) -> bool {
        self.0 >> 32 == other.0 >> 32 && usize::from((self.0 >> 32) as u8) > PREFIX_BYTES
    }

    #[inline]
    pub fn cmp_whole<'a>(self, other: Entry, key_of: impl Fn(Entry) -> &'a [u8]) -> Ordering {
        key_of(self).cmp(key_of(other)).then(self.cmp(&other))
    }
}

/// Sorts entries by their records' keys. Afterwards their prefixes are overwritten, and only their positions mean anything.
pub fn sort(entries: &mut [Entry], arena: &[u8]) -> Result<()> {
    sort_from(0, entries, arena)
}

/// The keys agree before `offset`, and the entries have the bytes from there.
fn sort_from(offset: usize, entries: &mut [Entry], arena: &[u8]) -> Result<()> {
    sort_by(entries, Entry::cmp)?;
    let offset = offset + PREFIX_BYTES;
    let rest = |entry: Entry| &entry.record(arena).key[offset..];
    for ties in entries.chunk_by_mut(|a, b| a.is_undecided(*b)) {
        runtime::yield_point()?;
        match ties.len() {
            1 => {}
            count if count < MIN_REFINED_ENTRIES || offset >= MAX_REFINED_BYTES => {
                sort_by(ties, |a, b| a.cmp_whole(*b, rest))?
            }
            count => {
                for at in 0..count {
                    runtime::yield_point()?;
                    base::prefetch(arena.as_ptr().wrapping_add(ties[(at + RECORDS_AHEAD).min(count - 1)].position()));
                    ties[at] = Entry::new(rest(ties[at]), ties[at].position());
                }
                sort_from(offset, ties, arena)?;
            }
        }
    }
    Ok(())
}

/// A quicksort down to blocks, which the library sorts. No two entries are equal.
fn sort_by(mut entries: &mut [Entry], order: impl Fn(&Entry, &Entry) -> Ordering + Copy) -> Result<()> {
    while entries.len() > BLOCK_ENTRIES {
        if is_sorted(entries, order)? {
            return Ok(());
        }
        let split = partition(entries, order)?;
        let (low, high) = entries.split_at_mut(split);
        let (smaller, larger) = if low.len() < high.len() { (low, high) } else { (high, low) };
        sort_by(smaller, order)?;
        entries = larger;
    }
    entries.sort_unstable_by(order);
    if entries.len() > BLOCK_ENTRIES / 64 { yield_now() } else { Ok(()) }
}

fn is_sorted(entries: &[Entry], order: impl Fn(&Entry, &Entry) -> Ordering) -> Result<bool> {
    for start in (0..entries.len()).step_by(BLOCK_ENTRIES) {
        if !entries[start..entries.len().min(start + BLOCK_ENTRIES + 1)].is_sorted_by(|a, b| order(a, b).is_lt()) {
            return Ok(false);
        }
        yield_now()?;
    }
    Ok(true)
}

/// Moves about half of them, the lesser ones, to the front, and says how many.
fn partition(entries: &mut [Entry], order: impl Fn(&Entry, &Entry) -> Ordering + Copy) -> Result<usize> {
    // One sample comes from each stretch of the input, at random so that no order of the input is always a bad one.
    let mut rng = base::Rng::new(entries.len() as u64);
    let stretch = entries.len() / PIVOT_SAMPLES;
    let mut samples: [Entry; PIVOT_SAMPLES] =
        std::array::from_fn(|number| entries[number * stretch + rng.index(stretch)]);
    let (pivot, mut split) = (*samples.select_nth_unstable_by(PIVOT_SAMPLES / 2, order).1, 0);
    for start in (0..entries.len()).step_by(BLOCK_ENTRIES) {
        for at in start..entries.len().min(start + BLOCK_ENTRIES) {
            // Swapping always is quicker than a branch that cannot be foreseen.
            let is_less = order(&entries[at], &pivot).is_lt();
            entries.swap(at, split);
            split += usize::from(is_less);
        }
        yield_now()?;
    }
    Ok(split)
}

fn yield_now() -> Result<()> {
    runtime::interleave();
    runtime::check_interrupts()
}
