//! Rows that are too large for a page even without their large values (`large_value.rs`), since they have very many columns.
//! Such a row is compressed as a whole, and if that is not enough, cut into chunks. Format 1 stored every large row so.
//!
//! The chunks are ordinary entries of the same tree, under row id 0, so that undo, recovery and purge need not know of them.
//! Row 7, of 10,000 bytes that do not compress, as the table's third row out of line:
//!
//! ```text
//! key (0, 3, 0) -> 4,000 bytes     key (0, 3, 2) -> 2,000 bytes
//! key (0, 3, 1) -> 4,000 bytes     key (7)       -> OUT_OF_LINE, and the pointer {number 3, length 10,000}
//! ```
//!
//! A chunk never changes, and is deleted with the last version that points at it. So whoever sees that version finds all its
//! chunks, and need not ask who wrote them.

use std::borrow::Cow;

use base::codec::{Put, Reader};
use base::{Result, RowId, bail};
use pager::Access;

use super::Txn;
use super::ids::IdCounter;
use crate::btree::node::{MAX_CELL_BYTES, cell_bytes};
use crate::btree::{ROW_ID_BYTES, Seek, Tree, row_key};
use crate::mvcc::version::Version;

/// The longest body that is stored in line, which is also the length of a chunk.
pub(super) const MAX_INLINE_BYTES: usize = 4000;
/// A chunk's key is row id 0, the pointer's number, and the chunk's index.
pub(super) const CHUNK_KEY_BYTES: usize = 2 * ROW_ID_BYTES + 4;
const _: () = assert!(cell_bytes(CHUNK_KEY_BYTES, Version::BYTES + MAX_INLINE_BYTES) <= MAX_CELL_BYTES);
const MAX_ROW_BYTES: usize = i32::MAX as usize;
/// Compressing more than this would keep a worker from its other connections.
const MAX_WORKER_BYTES: usize = 256 << 10;

/// Where a row is kept out of line.
#[derive(Clone, Copy)]
pub(super) struct ToastPointer {
    number: u64,
    len: usize,
}

impl ToastPointer {
    fn keys(self) -> impl Iterator<Item = [u8; CHUNK_KEY_BYTES]> {
        (0..self.len.div_ceil(MAX_INLINE_BYTES)).map(move |index| chunk_key(self.number, index))
    }
}

pub(super) fn chunk_key(number: u64, index: usize) -> [u8; CHUNK_KEY_BYTES] {
    let mut key = [0; CHUNK_KEY_BYTES];
    key[ROW_ID_BYTES..2 * ROW_ID_BYTES].copy_from_slice(&row_key(RowId(number)));
    key[2 * ROW_ID_BYTES..].copy_from_slice(&(index as u32).to_be_bytes());
    key
}

#[inline]
pub(super) fn toast_pointer(version: Version, body: &[u8]) -> Result<Option<ToastPointer>> {
    if !version.has(Version::OUT_OF_LINE) {
        return Ok(None);
    }
    let mut reader = Reader::new(body);
    Ok(Some(ToastPointer { number: reader.varint()?, len: reader.varint_as()? }))
}

fn off_the_worker<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    if bytes > MAX_WORKER_BYTES { runtime::blocking(work) } else { work() }
}

/// Gives the row that a compressed or out-of-line body stands for.
#[cold]
pub(super) fn detoast(table: &Tree, version: Version, body: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Cow::Borrowed(body);
    if let Some(pointer) = toast_pointer(version, body)? {
        let mut whole = Vec::with_capacity(pointer.len);
        for key in pointer.keys() {
            runtime::yield_point()?;
            let leaf = table.read_leaf(Seek::At(&key), Access::Normal)?;
            whole.extend_from_slice(
                Version::of(leaf.value().ok_or_else(|| table.damaged("a row's piece is missing"))?).1,
            );
        }
        bytes = whole.into();
    }
    if !version.has(Version::COMPRESSED) {
        return Ok(bytes.into_owned());
    }
    off_the_worker(bytes.len(), || lz4_flex::decompress_size_prepended(&bytes))
        .map_err(|_| table.damaged("a row cannot be decompressed"))
}

impl Txn {
    /// The flags and the body to store for a row.
    #[inline]
    pub(super) fn toast_row<'r>(&mut self, table: &Tree, row: &'r [u8]) -> Result<(u8, Cow<'r, [u8]>)> {
        if row.len() <= MAX_INLINE_BYTES { Ok((0, row.into())) } else { self.toast_large_row(table, row) }
    }

    #[cold]
    fn toast_large_row<'r>(&mut self, table: &Tree, row: &'r [u8]) -> Result<(u8, Cow<'r, [u8]>)> {
        if row.len() > MAX_ROW_BYTES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "row is too big: size {}, maximum size {MAX_ROW_BYTES}", row.len());
        }
        let compressed = off_the_worker(row.len(), || lz4_flex::compress_prepend_size(row));
        if compressed.len() <= MAX_INLINE_BYTES {
            return Ok((Version::COMPRESSED, compressed.into()));
        }
        let is_worth_it = compressed.len() < row.len() - row.len() / 8;
        let (form, bytes) = if is_worth_it { (Version::COMPRESSED, &compressed[..]) } else { (0, row) };
        let pointer = ToastPointer { number: table.reserve_ids(IdCounter::OutOfLine, 1)?, len: bytes.len() };
        for (key, chunk) in pointer.keys().zip(bytes.chunks(MAX_INLINE_BYTES)) {
            runtime::yield_point()?;
            self.put_unchecked(table, &key, 0, Some(chunk))?;
        }
        let mut body = Vec::new();
        body.put_varint(pointer.number);
        body.put_varint(pointer.len as u64);
        Ok((form | Version::OUT_OF_LINE, body.into()))
    }

    #[cold]
    pub(super) fn delete_chunks(&mut self, table: &Tree, pointer: ToastPointer) -> Result<()> {
        pointer.keys().try_for_each(|key| {
            runtime::yield_point()?;
            self.put_unchecked(table, &key, Version::DELETED, None)
        })
    }
}
