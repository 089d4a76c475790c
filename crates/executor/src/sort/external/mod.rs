//! A stable external merge sort (Knuth, volume 3, section 5.4; PostgreSQL's `tuplesort.c`) of records, each a byte key with a
//! payload.
//!
//! Records lie in one arena and are sorted through [entries](entry), so most comparisons touch no record. Past the memory
//! limit they go to a temporary file as a run, and in the end the runs are merged.
//!
//! With room for three records, `5 2 8 1 9 3 4` becomes the runs `2 5 8`, `1 3 9` and `4`. If there are more runs than can be
//! read at once, groups of them are first merged into longer runs.
//!
//! Under a LIMIT it is a top-N sort: whenever twice the wanted number of records has gathered, the worse half is dropped, and
//! the last key that is kept turns later records away.

mod entry;
mod merge;

use std::ops::Range;

use base::Result;
use base::codec::{MAX_VARINT_BYTES, Put, Reader};
use entry::Entry;
use merge::Merge;
use storage::{Engine, TempFile};

use crate::memory::server_limit::Claim;
use crate::memory::{recycle, reserve};

const WRITE_BYTES: usize = 256 << 10;
const MIN_FAN_IN: usize = 16;
/// An arena is addressed by 32 bits, and one record may take it well past its limit.
const MAX_LIMIT_BYTES: usize = 1 << 30;
/// The largest N for a top-N sort. With a greater bound, all records are kept.
const MAX_BOUND: usize = 16 << 10;
/// How many records are being prefetched while one is read.
const RECORDS_AHEAD: usize = 8;

pub struct Record<'a> {
    pub key: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline(always)]
    fn at(bytes: &'a [u8]) -> Record<'a> {
        Record::read(&mut Reader::new(bytes)).expect("a record is whole before it is read")
    }

    #[inline(always)]
    fn read(bytes: &mut Reader<'a>) -> Result<Record<'a>> {
        Ok(Record { key: bytes.counted()?, payload: bytes.counted()? })
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.put_counted(self.key);
        out.put_counted(self.payload);
    }
}

#[derive(Default)]
pub struct Sorter {
    limit_bytes: usize,
    claim: Claim,
    /// Only this many records will be read.
    bound: Option<usize>,
    /// With a bound: a key that enough records are known not to exceed.
    cutoff: Option<Vec<u8>>,
    arena: Vec<u8>,
    entries: Vec<Entry>,
    /// How many of the sorted entries have been read.
    given: usize,
    file: Option<TempFile>,
    runs: Vec<Range<u64>>,
    /// What the records are read from, if any were spilled.
    merge: Option<Merge>,
}

impl Sorter {
    pub fn start(&mut self, limit_bytes: usize, bound: Option<usize>) {
        self.close();
        self.limit_bytes = limit_bytes.min(MAX_LIMIT_BYTES);
        self.bound = bound.filter(|&bound| (1..=MAX_BOUND).contains(&bound));
    }

    pub fn close(&mut self) {
        recycle(&mut self.arena);
        recycle(&mut self.entries);
        (self.given, self.file, self.merge, self.cutoff, self.claim) = Default::default();
        self.runs.clear();
    }

    /// Whether a record with this key could be among those that will be read.
    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| key < cutoff)
    }

    #[inline]
    pub fn push(&mut self, engine: &Engine, key: &[u8], payload: &[u8]) -> Result<()> {
        reserve(&mut self.entries, 1);
        reserve(&mut self.arena, key.len() + payload.len() + 2 * MAX_VARINT_BYTES);
        self.entries.push(Entry::new(key, self.arena.len()));
        Record { key, payload }.put(&mut self.arena);
        let bytes = self.arena.len() + size_of_val(&self.entries[..]);
        match self.bound {
            _ if bytes > self.limit_bytes || !self.claim.cover(bytes) => self.spill(engine),
            Some(bound) if self.entries.len() >= 2 * bound.max(32) => self.keep_first(bound),
            _ => Ok(()),
        }
    }

    /// Ends the input.
    pub fn sort(&mut self, engine: &Engine) -> Result<()> {
        if self.runs.is_empty() {
            return entry::sort(&mut self.entries, &self.arena);
        }
        self.spill(engine)?;
        debug_assert!(
            self.runs.is_sorted_by(|a, b| a.end <= b.start),
            "runs are in the order of the input, for stability"
        );
        (self.arena, self.entries) = Default::default();
        let fan_in = (self.limit_bytes / merge::READ_BYTES).max(MIN_FAN_IN);
        while self.runs.len() > fan_in {
            for group in std::mem::take(&mut self.runs).chunks(fan_in) {
                self.merge = Some(Merge::new(group, spilled(&self.file))?);
                self.write_run()?;
            }
        }
        self.merge = Some(Merge::new(&self.runs, spilled(&self.file))?);
        Ok(())
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        runtime::yield_point()?;
        if let Some(merge) = &mut self.merge {
            merge.advance(spilled(&self.file))?;
        } else {
            if let Some(ahead) = self.entries.get(self.given + RECORDS_AHEAD) {
                base::prefetch(self.arena.as_ptr().wrapping_add(ahead.position()));
            }
            self.given += 1;
        }
        Ok(self.current())
    }

    /// What [`next`](Self::next) gave last.
    #[inline(always)]
    pub fn current(&self) -> Option<Record<'_>> {
        match &self.merge {
            Some(merge) => merge.current(),
            None => self.entries.get(self.given.checked_sub(1)?).map(|entry| entry.record(&self.arena)),
        }
    }

    fn keep_first(&mut self, count: usize) -> Result<()> {
        entry::sort(&mut self.entries, &self.arena)?;
        self.entries.truncate(count);
        self.cutoff = self.entries.last().map(|last| last.record(&self.arena).key.to_vec());
        let old = std::mem::take(&mut self.arena);
        for entry in &mut self.entries {
            let record = entry.record(&old);
            *entry = Entry::new(record.key, self.arena.len());
            record.put(&mut self.arena);
        }
        Ok(())
    }

    fn spill(&mut self, engine: &Engine) -> Result<()> {
        if self.file.is_none() {
            self.file = Some(engine.temp_file()?);
        }
        entry::sort(&mut self.entries, &self.arena)?;
        self.write_run()?;
        self.arena.clear();
        self.entries.clear();
        self.given = 0;
        Ok(())
    }

    /// Reads all the records that are in order, and appends them to the file.
    fn write_run(&mut self) -> Result<()> {
        let mut buffer = Vec::with_capacity(WRITE_BYTES);
        let mut run: Option<Range<u64>> = None;
        loop {
            let more = self.next()?.map(|record| record.put(&mut buffer)).is_some();
            if buffer.len() >= WRITE_BYTES || !(more || buffer.is_empty()) {
                let start = self.file.as_mut().expect("a run has a file").append(&buffer)?;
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

#[inline]
fn spilled(file: &Option<TempFile>) -> &TempFile {
    file.as_ref().expect("a run has a file")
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
            (100_000, usize::MAX, None),
            (9000, 2048, None),
            (5000, 1 << 20, Some(70)),
            (900, 512, Some(70)),
        ];
        for (seed, (count, limit_bytes, bound)) in (0..).zip(cases) {
            let mut rng = Rng::new(seed);
            // A small alphabet makes ties, and keys that differ only past the prefix or by trailing zeros.
            let mut key = || {
                let (shared, own) = ([0, 0, 0, 9, 20, 200][rng.index(6)], rng.below(14));
                (0..shared).map(|_| 1).chain((0..own).map(|_| rng.below(2) as u8)).collect::<Vec<_>>()
            };
            let payload = |n: usize| n.to_le_bytes().repeat(if n == 500 { merge::READ_BYTES / 4 } else { 1 });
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
