//! A set of keys that may outgrow memory, and still says at once whether it has a key.
//!
//! It is a hash table for as long as that fits. Beyond, it is a log-structured merge tree (O'Neil and others, 1996): the full
//! table goes to a temporary file as a sorted *run*, and starts again empty. Runs of like size are merged, as the digits of a
//! binary counter carry, so n keys make at most log n runs, and each key is written log n times.
//!
//! With room for two keys, `5 2 8 1 9 3 4` leaves the runs `1 2 5 8` and `3 9`, and `4` in the table. A look-up reads one block
//! of each run, unless a Bloom filter knows that none has the key.

use std::hash::BuildHasher;

use base::Result;
use foldhash::fast::RandomState;
use sha2::{Digest, Sha256};
use storage::{Engine, TempFile};

use crate::key_table::KeyTable;
use crate::memory::{Budget, Charge, run_unyielding};
use crate::operator::Context;

/// Spilling makes each look-up several times slower, so the table gets more room than a join's does.
const WORK_MEM_MULTIPLE: usize = 8;
const ENTRY_BYTES: usize = 32;
/// What a look-up reads of a run. The first entry of each block stays in memory.
const BLOCK_ENTRIES: usize = 64;
/// What a merge reads and writes at a time.
const BUFFER_ENTRIES: usize = 2048;

#[derive(Default)]
pub struct KeySet {
    recent: KeyTable,
    /// How large `recent` may grow. Zero until the first key comes.
    limit_bytes: usize,
    older: Option<Box<SpilledKeys>>,
}

impl KeySet {
    #[inline]
    pub fn contains(&mut self, key: &[u8]) -> Result<bool> {
        Ok(self.recent.find(key).is_some() || self.has_spilled(key)?)
    }

    #[inline]
    fn has_spilled(&mut self, key: &[u8]) -> Result<bool> {
        self.older.as_mut().map_or(Ok(false), |older| older.contains(key))
    }

    /// Says whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], cx: &mut Context<'_>) -> Result<bool> {
        let is_new = self.recent.insert(key, cx.memory)?.1 && !self.has_spilled(key)?;
        self.keep_within_limit(cx).map(|()| is_new)
    }

    /// Like [`insert`](Self::insert), but reads nothing to learn whether the key is new.
    #[inline]
    pub fn add(&mut self, key: &[u8], cx: &mut Context<'_>) -> Result<()> {
        self.recent.insert(key, cx.memory)?;
        self.keep_within_limit(cx)
    }

    /// Merges all runs, so that a look-up has only one to read.
    pub fn compact(&mut self, cx: &mut Context<'_>) -> Result<()> {
        while let Some(older) = &mut self.older
            && older.runs.len() > 1
        {
            older.merge_last_two(cx.host.txn().engine())?;
        }
        Ok(())
    }

    #[inline]
    fn keep_within_limit(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.recent.bytes() <= self.limit_bytes {
            return Ok(());
        }
        self.limit_bytes = cx.memory.spill_threshold(cx.host.work_mem_bytes().saturating_mul(WORK_MEM_MULTIPLE));
        if self.recent.bytes() > self.limit_bytes { self.spill(cx) } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let older = self.older.get_or_insert_with(|| Box::new(SpilledKeys::new(self.limit_bytes / 4)));
        older.add_run(&self.recent, cx.host.txn().engine())?;
        self.recent.clear(cx.memory);
        older.charge.release(cx.memory);
        let bytes = older.memory_bytes();
        older.charge.add(cx.memory, bytes)
    }

    pub fn clear(&mut self, budget: &mut Budget) {
        self.recent.clear(budget);
        if let Some(mut older) = self.older.take() {
            older.charge.release(budget);
        }
    }

    pub fn close(&mut self) {
        self.recent.close();
        (self.limit_bytes, self.older) = (0, None);
    }
}

/// A key in a run. A short one is padded with zeros, and ends with its length, so keys that come in order meet the same block.
/// A long one is known by its SHA-256 digest, as in an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry([u128; 2]);

type StoredEntry = [u8; ENTRY_BYTES];

impl Entry {
    fn of(key: &[u8]) -> Entry {
        let mut bytes = [0; ENTRY_BYTES];
        if key.len() < ENTRY_BYTES {
            bytes[..key.len()].copy_from_slice(key);
        } else {
            bytes = Sha256::digest(key).into();
        }
        bytes[ENTRY_BYTES - 1] = key.len().min(ENTRY_BYTES) as u8;
        Entry::read(&bytes)
    }

    #[inline]
    fn read(stored: &StoredEntry) -> Entry {
        let (halves, _) = stored.as_chunks();
        Entry([u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1])])
    }
}

struct SpilledKeys {
    /// The largest first. Several may have the same key.
    runs: Vec<Run>,
    filter: BloomFilter,
    charge: Charge,
}

impl SpilledKeys {
    fn new(filter_bytes: usize) -> SpilledKeys {
        let filter = BloomFilter { words: vec![0; filter_bytes / size_of::<u64>()], hasher: RandomState::default() };
        SpilledKeys { runs: Vec::new(), filter, charge: Charge::default() }
    }

    fn memory_bytes(&self) -> usize {
        size_of_val(&self.filter.words[..]) + self.runs.iter().map(|run| size_of_val(&run.fences[..])).sum::<usize>()
    }

    fn contains(&mut self, key: &[u8]) -> Result<bool> {
        if !self.filter.may_contain(key) {
            return Ok(false);
        }
        let entry = Entry::of(key);
        for run in &mut self.runs {
            if run.contains(entry)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn add_run(&mut self, keys: &KeyTable, engine: &Engine) -> Result<()> {
        let mut entries = Vec::with_capacity(keys.len());
        run_unyielding(keys.bytes(), || {
            for key in (0..keys.len()).map(|number| keys.get(number)) {
                self.filter.add(key);
                entries.push(Entry::of(key));
            }
            entries.sort_unstable();
        });
        let mut entries = entries.into_iter();
        self.runs.push(Run::write(engine, || Ok(entries.next()))?);
        while matches!(&self.runs[..], [.., earlier, later] if earlier.len < 2 * later.len) {
            self.merge_last_two(engine)?;
        }
        Ok(())
    }

    fn merge_last_two(&mut self, engine: &Engine) -> Result<()> {
        let pair = self.runs.split_off(self.runs.len() - 2);
        let (mut left, mut right) = (RunReader::new(&pair[0]), RunReader::new(&pair[1]));
        let merged = Run::write(engine, || {
            let (a, b) = (left.peek()?, right.peek()?);
            let least = a.into_iter().chain(b).min();
            left.position += usize::from(a == least);
            right.position += usize::from(b == least);
            Ok(least)
        })?;
        self.runs.push(merged);
        Ok(())
    }
}

/// Different entries, in order, in a file of their own.
struct Run {
    file: TempFile,
    len: usize,
    /// The first entry of each block.
    fences: Vec<Entry>,
    /// The block that was read last.
    cached_block: Option<usize>,
    cached: Vec<StoredEntry>,
}

impl Run {
    fn write(engine: &Engine, mut next: impl FnMut() -> Result<Option<Entry>>) -> Result<Run> {
        let (mut file, mut len, mut fences, mut buffer) = (engine.temp_file()?, 0, Vec::new(), Vec::new());
        while let Some(entry) = next()? {
            if len % BLOCK_ENTRIES == 0 {
                debug_assert!(fences.last() < Some(&entry), "a run is in order");
                runtime::yield_point()?;
                fences.push(entry);
            }
            for half in entry.0 {
                buffer.extend_from_slice(&half.to_be_bytes());
            }
            len += 1;
            if len % BUFFER_ENTRIES == 0 {
                file.append(&buffer)?;
                buffer.clear();
            }
        }
        file.append(&buffer)?;
        Ok(Run { file, len, fences, cached_block: None, cached: Vec::new() })
    }

    /// Reads up to `count` entries from a position on.
    fn read(&self, position: usize, count: usize, entries: &mut Vec<StoredEntry>) -> Result<()> {
        entries.resize(count.min(self.len - position), [0; ENTRY_BYTES]);
        self.file.read_exact_at(entries.as_flattened_mut(), (position * ENTRY_BYTES) as u64)
    }

    fn contains(&mut self, entry: Entry) -> Result<bool> {
        let Some(block) = self.fences.partition_point(|&fence| fence <= entry).checked_sub(1) else { return Ok(false) };
        if self.cached_block.take() != Some(block) {
            let mut entries = std::mem::take(&mut self.cached);
            self.read(block * BLOCK_ENTRIES, BLOCK_ENTRIES, &mut entries)?;
            self.cached = entries;
        }
        self.cached_block = Some(block);
        Ok(self.cached.binary_search_by_key(&entry, Entry::read).is_ok())
    }
}

struct RunReader<'r> {
    run: &'r Run,
    position: usize,
    /// The entries from `first_buffered` on.
    buffer: Vec<StoredEntry>,
    first_buffered: usize,
}

impl<'r> RunReader<'r> {
    fn new(run: &'r Run) -> RunReader<'r> {
        RunReader { run, position: 0, buffer: Vec::new(), first_buffered: 0 }
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<Entry>> {
        if self.position >= self.run.len {
            return Ok(None);
        } else if self.position == self.first_buffered + self.buffer.len() {
            self.run.read(self.position, BUFFER_ENTRIES, &mut self.buffer)?;
            self.first_buffered = self.position;
        }
        Ok(Some(Entry::read(&self.buffer[self.position - self.first_buffered])))
    }
}

/// Each key sets three bits of one word. The filter does not grow: as it fills, it just saves fewer reads.
struct BloomFilter {
    words: Vec<u64>,
    hasher: RandomState,
}

impl BloomFilter {
    /// The key's word, and its bits there.
    fn place(&self, key: &[u8]) -> (usize, u64) {
        let hash = self.hasher.hash_one(key);
        let bits = 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63);
        ((hash >> 18) as usize % self.words.len(), bits)
    }

    fn add(&mut self, key: &[u8]) {
        let (word, bits) = self.place(key);
        self.words[word] |= bits;
    }

    fn may_contain(&self, key: &[u8]) -> bool {
        let (word, bits) = self.place(key);
        self.words[word] & bits == bits
    }
}
