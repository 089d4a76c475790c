//! A stable external merge sort of records, each a byte key with a payload.
//!
//! Records lie in one arena and are sorted through entries, each an integer that begins with the start of the key, so
//! most comparisons touch no record. Entries are sorted in blocks that fit the cache and take under a millisecond, and the blocks are
//! merged. Past the memory limit that merge goes to a temporary file as a run, and in the end the runs are merged.

use std::cmp::Ordering;
use std::ops::Range;

use base::Result;
use base::codec::{MAX_VARINT_BYTES, Put, Reader};
use storage::{Engine, TempFile};

use crate::allowance::Claim;
use crate::memory::{recycle, reserve};

const BLOCK_ENTRIES: usize = 16 << 10;
/// How much of a run is read at a time.
const READ_BYTES: usize = 64 << 10;
const WRITE_BYTES: usize = 256 << 10;
const MIN_FAN_IN: usize = 16;

/// An arena is addressed by 32 bits, and one record may take it well past its limit.
const MAX_LIMIT_BYTES: usize = 1 << 30;
const PREFIX_BYTES: usize = 11;

/// The first bytes of a key; its length, or one more than they have; and a position, which breaks ties. That is where
/// the record starts in the arena, or in a merge the number of its source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(u128);

impl Entry {
    #[inline]
    fn new(key: &[u8], position: usize) -> Entry {
        let prefix = match key.first_chunk::<PREFIX_BYTES>() {
            Some(&[a, b, c, d, e, f, g, h, i, j, k]) => {
                u128::from_be_bytes([0, 0, 0, 0, 0, a, b, c, d, e, f, g, h, i, j, k])
            }
            None => {
                key.iter().fold(0, |prefix, &byte| prefix << 8 | u128::from(byte)) << (8 * (PREFIX_BYTES - key.len()))
            }
        };
        Entry((prefix << 8 | key.len().min(PREFIX_BYTES + 1) as u128) << 32).at(position)
    }

    #[inline]
    fn at(self, position: usize) -> Entry {
        Entry(self.0 >> 32 << 32 | position as u128)
    }

    #[inline]
    fn position(self) -> usize {
        self.0 as u32 as usize
    }

    /// Whether only the whole keys can tell which comes first.
    #[inline]
    fn is_undecided(self, other: Entry) -> bool {
        self.0 >> 32 == other.0 >> 32 && usize::from((self.0 >> 32) as u8) > PREFIX_BYTES
    }

    #[inline]
    fn cmp_whole<'a>(self, other: Entry, key_at: impl Fn(usize) -> &'a [u8]) -> Ordering {
        key_at(self.position()).cmp(key_at(other.position())).then(self.cmp(&other))
    }
}

pub struct Record<'a> {
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    fn at(bytes: &'a [u8]) -> Record<'a> {
        let mut reader = Reader::new(bytes);
        let mut part = || reader.counted().expect("a record is whole before it is read");
        Record { key: part(), payload: part() }
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.put_counted(self.key);
        out.put_counted(self.payload);
    }
}

/// Where the records are.
#[derive(Default)]
struct Store {
    arena: Vec<u8>,
    entries: Vec<Entry>,
    file: Option<TempFile>,
}

#[derive(Default)]
pub struct Sorter {
    limit_bytes: usize,
    claim: Claim,
    /// Only this many records will be read.
    bound: Option<usize>,
    /// With a bound: a key that enough records are known not to exceed.
    cutoff: Option<Vec<u8>>,
    store: Store,
    runs: Vec<Range<u64>>,
    merge: Merge,
}

impl Sorter {
    pub fn start(&mut self, limit_bytes: usize, bound: Option<usize>) {
        self.close();
        self.limit_bytes = limit_bytes.min(MAX_LIMIT_BYTES);
        self.bound = bound.filter(|&bound| (1..=BLOCK_ENTRIES).contains(&bound));
    }

    pub fn close(&mut self) {
        recycle(&mut self.store.arena);
        recycle(&mut self.store.entries);
        (self.store.file, self.cutoff, self.claim) = Default::default();
        self.runs.clear();
        self.merge.clear();
    }

    /// Whether a record with this key could be among those that will be read.
    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| key < cutoff)
    }

    #[inline]
    pub fn push(&mut self, engine: &Engine, key: &[u8], payload: &[u8]) -> Result<()> {
        let Store { arena, entries, .. } = &mut self.store;
        reserve(entries, 1);
        reserve(arena, key.len() + payload.len() + 2 * MAX_VARINT_BYTES);
        entries.push(Entry::new(key, arena.len()));
        Record { key, payload }.put(arena);
        let bytes = arena.len() + size_of_val(&entries[..]);
        match self.bound {
            _ if bytes > self.limit_bytes || !self.claim.cover(bytes) => self.spill(engine)?,
            Some(bound) if entries.len() >= 2 * bound.max(32) => self.keep_first(bound),
            _ => {}
        }
        Ok(())
    }

    /// Ends the input.
    pub fn sort(&mut self, engine: &Engine) -> Result<()> {
        if self.runs.is_empty() {
            return self.merge_blocks();
        }
        self.spill(engine)?;
        (self.store.arena, self.store.entries) = Default::default();
        let fan_in = (self.limit_bytes / READ_BYTES).max(MIN_FAN_IN);
        while self.runs.len() > fan_in {
            for group in std::mem::take(&mut self.runs).chunks(fan_in) {
                self.merge.start(group.iter().cloned().map(Source::run), &self.store)?;
                self.write_run()?;
            }
        }
        self.merge.start(self.runs.drain(..).map(Source::run), &self.store)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        self.merge.next(&self.store)
    }

    /// What [`next`](Self::next) gave last.
    #[inline]
    pub fn current(&self) -> Option<Record<'_>> {
        self.merge.heap.first().map(|top| self.merge.sources[top.position()].record(&self.store))
    }

    fn keep_first(&mut self, count: usize) {
        let Store { arena, entries, .. } = &mut self.store;
        sort_entries(entries, arena);
        entries.truncate(count);
        self.cutoff = entries.last().map(|last| Record::at(&arena[last.position()..]).key.to_vec());
        let old = std::mem::take(arena);
        for entry in entries {
            Record::at(&old[std::mem::replace(entry, entry.at(arena.len())).position()..]).put(arena);
        }
    }

    fn merge_blocks(&mut self) -> Result<()> {
        let Store { arena, entries, .. } = &mut self.store;
        for block in entries.chunks_mut(BLOCK_ENTRIES) {
            sort_entries(block, arena);
            // Each call is only a count toward the next look at the clock.
            block.iter().try_for_each(|_| runtime::breathe())?;
        }
        let len = entries.len();
        let blocks = (0..len).step_by(BLOCK_ENTRIES).map(|start| start..len.min(start + BLOCK_ENTRIES));
        self.merge.start(blocks.map(|rest| Source::Block { current: 0, rest }), &self.store)
    }

    fn spill(&mut self, engine: &Engine) -> Result<()> {
        if self.store.file.is_none() {
            self.store.file = Some(engine.temp_file()?);
        }
        self.merge_blocks()?;
        self.write_run()?;
        self.store.arena.clear();
        self.store.entries.clear();
        Ok(())
    }

    /// Drains the merge into the file.
    fn write_run(&mut self) -> Result<()> {
        let mut buffer = Vec::with_capacity(WRITE_BYTES);
        let mut run: Option<Range<u64>> = None;
        loop {
            let more = self.merge.next(&self.store)?.map(|record| record.put(&mut buffer)).is_some();
            if buffer.len() >= WRITE_BYTES || !(more || buffer.is_empty()) {
                let start = self.store.file.as_mut().expect("a run has a file").append(&buffer)?;
                run.get_or_insert(start..start).end = start + buffer.len() as u64;
                buffer.clear();
            }
            if !more {
                self.runs.extend(run);
                return Ok(());
            }
        }
    }
}

fn sort_entries(entries: &mut [Entry], arena: &[u8]) {
    entries.sort_unstable();
    for run in entries.chunk_by_mut(|a, b| a.is_undecided(*b)).filter(|run| run.len() > 1) {
        run.sort_unstable_by(|a, b| a.cmp_whole(*b, |position| Record::at(&arena[position..]).key));
    }
}

/// Sorted records. `current` locates the one that it is at.
enum Source {
    Block { current: usize, rest: Range<usize> },
    Run { current: Range<usize>, buffer: Vec<u8>, rest: Range<u64> },
}

impl Source {
    fn run(rest: Range<u64>) -> Source {
        Source::Run { current: 0..0, buffer: Vec::new(), rest }
    }

    #[inline]
    fn record<'a>(&'a self, store: &'a Store) -> Record<'a> {
        Record::at(match self {
            Source::Block { current, .. } => &store.arena[*current..],
            Source::Run { current, buffer, .. } => &buffer[current.start..],
        })
    }

    /// Moves to the next record, and gives its entry, with any position.
    #[inline]
    fn advance(&mut self, store: &Store) -> Result<Option<Entry>> {
        match self {
            Source::Block { current, rest } => Ok(rest.next().map(|at| {
                *current = store.entries[at].position();
                store.entries[at]
            })),
            Source::Run { current, buffer, rest } => loop {
                let unread = &buffer[current.end..];
                match measure(unread) {
                    Ok(len) => {
                        *current = current.end..current.end + len;
                        return Ok(Some(Entry::new(Record::at(unread).key, 0)));
                    }
                    Err(_) if rest.is_empty() && unread.is_empty() => return Ok(None),
                    Err(_) if rest.is_empty() => return Err(base::Error::corrupted("a temporary file is damaged")),
                    Err(wanted) => {
                        buffer.drain(..std::mem::take(current).end);
                        let (kept, more) = (buffer.len(), (rest.end - rest.start).min(wanted.max(READ_BYTES) as u64));
                        buffer.resize(kept + more as usize, 0);
                        store
                            .file
                            .as_ref()
                            .expect("a run has a file")
                            .read_exact_at(&mut buffer[kept..], rest.start)?;
                        rest.start += more;
                    }
                }
            },
        }
    }
}

/// The length of the record that `bytes` begin with, or if it is cut short, how many more bytes would help.
#[inline]
fn measure(bytes: &[u8]) -> Result<usize, usize> {
    let mut end = 0;
    for _part in ["key", "payload"] {
        let count_bytes = bytes[end..].iter().position(|&byte| byte < 0x80).ok_or(MAX_VARINT_BYTES)? + 1;
        let len: usize = Reader::new(&bytes[end..]).varint_as().map_err(|_| MAX_VARINT_BYTES)?;
        end = len.saturating_add(end + count_bytes);
        if end > bytes.len() {
            return Err(end - bytes.len());
        }
    }
    Ok(end)
}

/// A binary heap over sources. Input that was in order to begin with costs two comparisons a record.
#[derive(Default)]
struct Merge {
    sources: Vec<Source>,
    heap: Vec<Entry>,
    /// Whether the record on top has been handed out.
    top_is_spent: bool,
}

impl Merge {
    fn clear(&mut self) {
        self.sources.clear();
        self.heap.clear();
        self.top_is_spent = false;
    }

    fn start(&mut self, sources: impl Iterator<Item = Source>, store: &Store) -> Result<()> {
        self.clear();
        self.sources.extend(sources);
        for (position, source) in self.sources.iter_mut().enumerate() {
            self.heap.extend(source.advance(store)?.map(|entry| entry.at(position)));
        }
        (0..self.heap.len() / 2).rev().for_each(|at| self.sift_down(at, store));
        Ok(())
    }

    #[inline]
    fn next<'a>(&'a mut self, store: &'a Store) -> Result<Option<Record<'a>>> {
        runtime::breathe()?;
        if self.top_is_spent {
            let source = self.heap[0].position();
            match self.sources[source].advance(store)? {
                Some(entry) => self.heap[0] = entry.at(source),
                None => _ = self.heap.swap_remove(0),
            }
            self.sift_down(0, store);
        }
        self.top_is_spent = !self.heap.is_empty();
        Ok(self.heap.first().map(|top| self.sources[top.position()].record(store)))
    }

    #[inline]
    fn sift_down(&mut self, mut at: usize, store: &Store) {
        let Merge { sources, heap, .. } = self;
        let precedes = |&a: &Entry, &b: &Entry| match a.is_undecided(b) {
            true => a.cmp_whole(b, |source| sources[source].record(store).key).is_lt(),
            false => a < b,
        };
        while let Some(left) = heap.get(2 * at + 1) {
            let child = 2 * at + 1 + usize::from(heap.get(2 * at + 2).is_some_and(|right| precedes(right, left)));
            if !precedes(&heap[child], &heap[at]) {
                break;
            }
            heap.swap(at, child);
            at = child;
        }
    }
}

#[cfg(test)]
mod tests {
    use base::Rng;

    use super::*;

    #[test]
    fn agrees_with_a_stable_sort_in_memory_spilled_and_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::open(&folder.path().join("data"), storage::Config::default()).unwrap();
        let mut sorter = Sorter::default();
        let cases = [
            (0, 64, None),
            (40_000, usize::MAX, None),
            (9000, 2048, None),
            (5000, 1 << 20, Some(70)),
            (900, 512, Some(70)),
        ];
        for (seed, (count, limit_bytes, bound)) in (0..).zip(cases) {
            let mut rng = Rng::new(seed);
            // A small alphabet makes ties, and keys that differ only past the prefix or by trailing zeros.
            let mut key = || (0..rng.below(12)).map(|_| rng.below(2) as u8).collect::<Vec<_>>();
            let payload = |n: usize| n.to_le_bytes().repeat(if n == 500 { READ_BYTES / 4 } else { 1 });
            let mut records: Vec<_> = (0..count).map(|n| (key(), payload(n))).collect();

            sorter.start(limit_bytes, bound);
            for (key, payload) in &records {
                if sorter.admits(key) {
                    sorter.push(&engine, key, payload).unwrap();
                }
            }
            sorter.sort(&engine).unwrap();
            records.sort_by(|a, b| a.0.cmp(&b.0));
            for (key, payload) in records.iter().take(bound.unwrap_or(count)) {
                let record = sorter.next().unwrap().unwrap();
                assert!((record.key, record.payload) == (key, payload), "seed {seed}");
            }
            assert!(bound.is_some() || sorter.next().unwrap().is_none(), "seed {seed}");
        }
        drop(sorter);
        engine.close().unwrap();
    }
}
