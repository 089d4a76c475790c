//! Large values, which live apart from their rows, as in PostgreSQL's TOAST. The layer above decides which values those are,
//! keeps a value's number in the row, and deletes the value with the last version of the row that names it.
//!
//! A value is cut into blocks, and each block is compressed by itself, so that a part can be read without the rest. A block
//! takes up to four chunks, which are entries of the table's own tree under row id 0. So undo, recovery, purge and backups need
//! not know of them. Value 3, of 20,000 bytes whose first block compresses to 5,000:
//!
//! ```text
//! key (0, 3, 0) -> 4,000 bytes, COMPRESSED     block 0
//! key (0, 3, 1) -> 1,000 bytes, COMPRESSED
//! key (0, 3, 4) -> 4,000 bytes                 block 1
//! ```
//!
//! A chunk never changes. Whoever holds a snapshot that sees a row finds all its chunks, and need not ask who wrote them.

use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use base::Result;
use pager::Access;

use super::Txn;
use super::ids::IdCounter;
use super::toast::{CHUNK_KEY_BYTES, MAX_INLINE_BYTES, chunk_key};
use crate::btree::node::{Node, Searchable};
use crate::btree::{Seek, Tree};
use crate::mvcc::version::Version;

const BLOCK_CHUNKS: usize = 4;
/// A read of any part of a compressed block costs as much as one of all of it.
pub const LARGE_VALUE_BLOCK_BYTES: usize = BLOCK_CHUNKS * MAX_INLINE_BYTES;

impl Txn {
    /// Stores a value in a table's tree, and returns its number.
    pub fn store_large_value(&mut self, table: &Tree, value: &[u8]) -> Result<u64> {
        let number = table.reserve_ids(IdCounter::OutOfLine, 1)?;
        let mut buffer = vec![0; lz4_flex::block::get_maximum_output_size(LARGE_VALUE_BLOCK_BYTES)];
        for (block, plain) in value.chunks(LARGE_VALUE_BLOCK_BYTES).enumerate() {
            runtime::yield_point()?;
            let compressed = lz4_flex::compress_into(plain, &mut buffer).expect("the buffer has the greatest size");
            let is_worth_it = compressed < plain.len() - plain.len() / 4;
            let (flags, bytes) = if is_worth_it { (Version::COMPRESSED, &buffer[..compressed]) } else { (0, plain) };
            for (index, chunk) in (block * BLOCK_CHUNKS..).zip(bytes.chunks(MAX_INLINE_BYTES)) {
                self.put_unchecked(table, &chunk_key(number, index), flags, Some(chunk))?;
            }
        }
        Ok(number)
    }

    /// The caller has locked the row that names the value.
    pub fn delete_large_value(&mut self, table: &Tree, number: u64) -> Result<()> {
        let mut indexes = Vec::new();
        table.for_each_chunk(number, 0..u32::MAX as usize, |index, _, _| indexes.push(index))?;
        for index in indexes {
            runtime::yield_point()?;
            self.put_unchecked(table, &chunk_key(number, index), Version::DELETED, None)?;
        }
        Ok(())
    }
}

impl Tree {
    /// False only if no row of the table, in any version, names a large value.
    #[inline]
    pub fn may_have_large_values(&self) -> bool {
        match self.0.ids.next(IdCounter::OutOfLine).load(Acquire) {
            // Damage is for whoever reads the value to report.
            0 => self.reserve_ids(IdCounter::OutOfLine, 0) != Ok(1),
            next => next > 1,
        }
    }

    /// Appends the bytes in `range` of the value with this number, which is `len` bytes long.
    pub fn read_large_value(&self, number: u64, len: usize, range: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
        assert!(range.end <= len, "a read lies within its value");
        let damaged = || self.damaged(format_args!("a part of large value {number} is missing"));
        let mut compressed = Vec::new();
        out.reserve(range.len());
        for block in range.start / LARGE_VALUE_BLOCK_BYTES..range.end.div_ceil(LARGE_VALUE_BLOCK_BYTES) {
            runtime::yield_point()?;
            let (first, start) = (block * LARGE_VALUE_BLOCK_BYTES, out.len());
            let block_len = LARGE_VALUE_BLOCK_BYTES.min(len - first);
            let wanted = range.start.max(first)..range.end.min(first + block_len);
            if wanted.len() < block_len && self.read_plain_chunks(number, wanted, out)? {
                continue;
            }
            compressed.clear();
            self.for_each_chunk(number, block * BLOCK_CHUNKS..(block + 1) * BLOCK_CHUNKS, |_, version, chunk| {
                if version.has(Version::COMPRESSED) { &mut compressed } else { &mut *out }.extend_from_slice(chunk);
            })?;
            if !compressed.is_empty() {
                out.resize(start + block_len, 0);
                let plain_len = lz4_flex::decompress_into(&compressed, &mut out[start..]).map_err(|_| damaged())?;
                out.truncate(start + plain_len);
            }
            if out.len() != start + block_len {
                return Err(damaged());
            }
            out.truncate(start + block_len.min(range.end - first));
            out.drain(start..start + range.start.saturating_sub(first));
        }
        Ok(())
    }

    /// Appends a part of one block, from only the chunks that hold it. False, with nothing appended, if the block is compressed.
    fn read_plain_chunks(&self, number: u64, range: Range<usize>, out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        let indexes = range.start / MAX_INLINE_BYTES..range.end.div_ceil(MAX_INLINE_BYTES);
        self.for_each_chunk(number, indexes, |index, version, chunk| {
            let first = index * MAX_INLINE_BYTES;
            let part = range.start.saturating_sub(first)..chunk.len().min(range.end - first);
            out.extend_from_slice(chunk.get(part).filter(|_| !version.has(Version::COMPRESSED)).unwrap_or_default());
        })?;
        let is_whole = out.len() == start + range.len();
        if !is_whole {
            out.truncate(start);
        }
        Ok(is_whole)
    }

    /// Calls `visit` with the index, the version and the bytes of each of a value's chunks, under its leaf's latch.
    fn for_each_chunk(
        &self,
        number: u64,
        indexes: Range<usize>,
        mut visit: impl FnMut(usize, Version, &[u8]),
    ) -> Result<()> {
        let (mut from, end) = (chunk_key(number, indexes.start).to_vec(), chunk_key(number, indexes.end));
        let mut fence = Vec::new();
        loop {
            let leaf = self.read_leaf(Seek::At(&from), Access::Normal)?;
            let count = leaf.page.count();
            let ends_here = count > 0 && leaf.page.key(count - 1) >= &end[..];
            let upper = leaf.upper.filter(|_| !ends_here);
            if upper.is_some_and(|upper| !upper.copy_to(&mut fence)) {
                continue;
            }
            for (key, value) in (leaf.index..count).map(|index| leaf.page.cell(index)) {
                let Some(index) = key.last_chunk().filter(|_| key < &end[..] && key.len() == CHUNK_KEY_BYTES) else {
                    break;
                };
                let (version, chunk) = Version::of(value);
                visit(u32::from_be_bytes(*index) as usize, version, chunk);
            }
            if upper.is_none() || fence[..] >= end[..] {
                return Ok(());
            }
            from.clone_from(&fence);
        }
    }
}
