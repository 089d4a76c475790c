//! Predicate locks (PostgreSQL's SIREAD locks): what serializable transactions have read, kept where a writer finds it quickly.
//! They block nobody.
//!
//! A key or a key's prefix is locked by its hash, and a range in its tree's list. A transaction that holds too many locks whole
//! trees from then on (lock escalation), so its memory is bounded.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use foldhash::HashMap;
use runtime::{Mutex, Padded};
use smallvec::SmallVec;

use super::{SerializableTxn, Ssi};
use crate::btree::Tree;
use crate::locks::shard_hash;
use crate::mvcc::commit_log::Csn;

const SHARDS: usize = 64;
const MAX_POINTS: usize = 2048;
/// The most ranges that a transaction locks in one tree.
const MAX_RANGES: usize = 16;
/// A longer bound is cut short, which only widens the range.
const MAX_BOUND_BYTES: usize = 63;

type Readers = SmallVec<[Arc<SerializableTxn>; 2]>;

#[derive(Clone, Copy)]
pub(crate) enum Read<'a> {
    /// Every key that begins with this.
    Prefix(&'a [u8]),
    /// From a key on, up to but not including another.
    Range(&'a [u8], Option<&'a [u8]>),
}

/// Readers, by the hash of a tree and a prefix.
type Shard = Mutex<HashMap<usize, Readers>>;

pub(super) struct PointLocks(Box<[Padded<Shard>]>);

impl PointLocks {
    pub fn new() -> PointLocks {
        PointLocks((0..SHARDS).map(|_| Padded::default()).collect())
    }
}

/// The predicate locks that are kept with one tree.
#[derive(Default)]
pub(crate) struct TreePredicateLocks {
    /// A bit for each length of prefix that has ever been noted, so that a writer tries only those.
    prefix_lengths: AtomicU64,
    range_count: AtomicUsize,
    ranges: Mutex<Vec<Range>>,
    /// The last commit of a summarized transaction that read here.
    summarized: AtomicU64,
}

struct Range {
    lower: Box<[u8]>,
    /// Keys that begin with this are inside, if it was cut short.
    upper: Option<Box<[u8]>>,
    reader: Arc<SerializableTxn>,
}

impl Range {
    fn contains(&self, key: &[u8]) -> bool {
        let is_below = |upper: &[u8]| key < upper || (upper.len() == MAX_BOUND_BYTES && key.starts_with(upper));
        key >= &self.lower[..] && self.upper.as_deref().is_none_or(is_below)
    }
}

impl TreePredicateLocks {
    pub(super) fn summarized(&self) -> Csn {
        Csn(self.summarized.load(Acquire))
    }

    fn change_ranges(&self, change: impl FnOnce(&mut Vec<Range>)) {
        let mut ranges = self.ranges.lock();
        change(&mut ranges);
        self.range_count.store(ranges.len(), SeqCst);
    }
}

/// One transaction's predicate locks.
#[derive(Default)]
pub(super) struct ReadSet {
    points: Vec<usize>,
    trees: Vec<ReadTree>,
}

struct ReadTree {
    tree: Tree,
    ranges: usize,
    is_whole: bool,
}

impl ReadSet {
    pub fn len(&self) -> usize {
        self.points.len() + self.trees.iter().map(|read| read.ranges).sum::<usize>()
    }

    pub fn trees(&self) -> impl Iterator<Item = base::TreeId> {
        self.trees.iter().map(|read| read.tree.id())
    }

    pub fn includes(&self, tree: &Tree) -> bool {
        self.trees().any(|id| id == tree.id())
    }

    pub fn summarize(&self, commit: Csn) {
        for read in &self.trees {
            read.tree.reads().summarized.fetch_max(commit.0, Release);
        }
    }
}

fn shortened(key: &[u8]) -> &[u8] {
    &key[..key.len().min(MAX_BOUND_BYTES)]
}

impl Ssi {
    pub fn note_read(&self, reader: &Arc<SerializableTxn>, tree: &Tree, read: Read<'_>) {
        let ReadSet { points, trees } = &mut *reader.reads.lock();
        let index = trees.iter().position(|read| read.tree.id() == tree.id()).unwrap_or_else(|| {
            trees.push(ReadTree { tree: tree.clone(), ranges: 0, is_whole: false });
            trees.len() - 1
        });
        let (own, shared) = (&mut trees[index], tree.reads());
        let (lower, upper) = match read {
            _ if own.is_whole => return,
            Read::Prefix(prefix) if points.len() < MAX_POINTS => {
                let (prefix, bit) = (shortened(prefix), 1 << shortened(prefix).len());
                if shared.prefix_lengths.load(SeqCst) & bit == 0 {
                    shared.prefix_lengths.fetch_or(bit, SeqCst);
                }
                let hash = shard_hash((tree.id(), prefix));
                let mut shard = self.points.0[hash % SHARDS].lock();
                let readers = shard.entry(hash).or_default();
                if !readers.iter().rev().take(8).any(|known| Arc::ptr_eq(known, reader)) {
                    readers.push(reader.clone());
                    points.push(hash);
                }
                return;
            }
            Read::Range(lower, upper) if own.ranges < MAX_RANGES => (shortened(lower), upper.map(shortened)),
            _ => (&[][..], None),
        };
        own.ranges += 1;
        own.is_whole = lower.is_empty() && upper.is_none();
        let range = Range { lower: lower.into(), upper: upper.map(Box::from), reader: reader.clone() };
        shared.change_ranges(|ranges| ranges.push(range));
        // Pairs with the writer's fence. The read that follows may take no latch.
        fence(SeqCst);
    }

    pub(super) fn readers_of(&self, tree: &Tree, key: &[u8], matters: impl Fn(&SerializableTxn) -> bool) -> Readers {
        fence(SeqCst);
        let (shared, mut readers) = (tree.reads(), Readers::new());
        let lengths = shared.prefix_lengths.load(SeqCst);
        for len in (0..=shortened(key).len()).filter(|len| lengths >> len & 1 == 1) {
            let hash = shard_hash((tree.id(), &key[..len]));
            if let Some(noted) = self.points.0[hash % SHARDS].lock().get(&hash) {
                readers.extend(noted.iter().filter(|reader| matters(reader)).cloned());
            }
        }
        if shared.range_count.load(SeqCst) > 0 {
            let ranges = shared.ranges.lock();
            let noted = ranges.iter().filter(|range| matters(&range.reader) && range.contains(key));
            readers.extend(noted.map(|range| range.reader.clone()));
        }
        readers
    }

    pub(super) fn forget_reads(&self, reader: &Arc<SerializableTxn>) {
        let ReadSet { points, trees } = std::mem::take(&mut *reader.reads.lock());
        for hash in points {
            if let Entry::Occupied(mut noted) = self.points.0[hash % SHARDS].lock().entry(hash) {
                if let Some(index) = noted.get().iter().position(|known| Arc::ptr_eq(known, reader)) {
                    noted.get_mut().remove(index);
                }
                if noted.get().is_empty() {
                    noted.remove();
                }
            }
        }
        for read in trees.iter().filter(|read| read.ranges > 0) {
            read.tree.reads().change_ranges(|ranges| ranges.retain(|range| !Arc::ptr_eq(&range.reader, reader)));
        }
    }
}
