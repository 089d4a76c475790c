//! The layout of a B+tree page: a slotted page, whose slots carry the first bytes of their keys ("poor man's normalized keys":
//! Graefe and Larson, "B-tree Indexes and CPU Caches", 2001).
//!
//! | Bytes | Holds |
//! | --- | --- |
//! | 0..12 | the pager's checksum and LSN |
//! | 12, 13 | the kind of page, and its level above the leaves |
//! | 14..16 | the number of cells |
//! | 16..20 | where the heap of cells begins, and how much of it is garbage |
//! | 20..22 | the slot after the last one inserted |
//! | 22 | the length of the prefix |
//! | 24..28 | a link: an inner page's first child, or the next free page |
//! | 28..32 | the last slot's head |
//! | 32..56 | a prefix that all keys share |
//! | 56.. | slots in key order: a head (4), the cell's offset (2), the key's length (2) |
//!
//! A head is the four key bytes after the prefix, so a search seldom leaves the slots. Cells grow down from the page's
//! end: the value's length (2), the whole key, the value. In an inner page the value is the child that holds the keys
//! from this one on.

use std::cmp::Ordering;
use std::ops::Range;

use base::RowId;
use pager::{ExclusivePage, PAGE_BYTES, Page, PageNo, Peek, SharedPage};

use super::ROW_ID_BYTES;
use crate::mvcc::version::{Version, common_prefix};

const KIND: usize = 12;
const LEVEL: usize = 13;
const COUNT: usize = 14;
const HEAP: usize = 16;
const GARBAGE: usize = 18;
const NEXT_IN_SEQUENCE: usize = 20;
const PREFIX_LEN: usize = 22;
const LINK: usize = 24;
const LAST_HEAD: usize = 28;
pub(super) const PREFIX: usize = 32;
const SLOTS: usize = 56;
const SLOT_BYTES: usize = 8;
const MAX_PREFIX: usize = SLOTS - PREFIX;

/// The room in an empty page.
pub(crate) const CAPACITY: usize = PAGE_BYTES - SLOTS;
/// Any two cells fit one page, so a split always helps.
pub(crate) const MAX_CELL_BYTES: usize = CAPACITY / 2;
/// How far a load fills a table's leaf. The rest is left free, so that the first rows to grow do not split it.
pub(crate) const TABLE_LEAF_BYTES: usize = CAPACITY - CAPACITY / 64;

/// The room that a cell takes, with its slot.
pub(crate) const fn cell_bytes(key_len: usize, value_len: usize) -> usize {
    SLOT_BYTES + 2 + key_len + value_len
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PageKind {
    Meta = 1,
    Node = 2,
    Free = 3,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    head: u32,
    offset: usize,
    key_len: usize,
}

/// Reading a page, latched or not. It ends and stays in bounds whatever the bytes are.
pub(crate) trait Searchable {
    /// The eight bytes at `offset`, first byte lowest.
    fn word(&self, offset: usize) -> u64;

    /// How the `len` bytes at `offset` compare with `key`.
    fn compare(&self, offset: usize, len: usize, key: &[u8]) -> Ordering;

    /// Appends the `len` bytes at `offset`.
    fn append_to(&self, out: &mut Vec<u8>, offset: usize, len: usize);

    fn prefetch(&self, part: Range<usize>);

    /// The page itself, if it is latched or private.
    fn as_page(&self) -> Option<&Page>;

    /// Whether what has been read so far can be trusted.
    #[inline]
    fn is_valid(&self) -> bool {
        true
    }

    /// Prefetches the cell of the slot that a search tries first. Inner pages are in the processor's cache anyway.
    #[inline]
    fn expect_cell(&self, index: usize) {
        if self.level() == 0 {
            self.prefetch(likely_cell(index, self.count(), PAGE_BYTES.saturating_sub((self.word(HEAP) as u16).into())));
        }
    }

    /// Where a cell's key begins, where its value does, and where that ends.
    #[inline]
    fn cell_offsets(&self, index: usize) -> [usize; 3] {
        let slot = self.slot(index);
        let value = slot.offset + 2 + slot.key_len;
        [slot.offset + 2, value, value + usize::from(self.word(slot.offset) as u16)]
    }

    /// The row id at the end of the key that ends at `key_end`.
    #[inline]
    fn row_id_before(&self, key_end: usize) -> RowId {
        RowId(self.word(key_end.saturating_sub(ROW_ID_BYTES)).swap_bytes() >> (64 - 8 * ROW_ID_BYTES))
    }

    /// The header of the value from `start` to `end`.
    #[inline]
    fn version_at(&self, start: usize, end: usize) -> Version {
        let header = u128::from(self.word(start)) | u128::from(self.word(start + 8)) << 64;
        Version::of(&header.to_le_bytes()[..Version::BYTES.min(end - start)]).0
    }

    #[inline]
    fn is(&self, kind: PageKind) -> bool {
        self.word(KIND) as u8 == kind as u8
    }

    #[inline]
    fn level(&self) -> u8 {
        self.word(LEVEL) as u8
    }

    #[inline]
    fn count(&self) -> usize {
        usize::from(self.word(COUNT) as u16)
    }

    #[inline]
    fn link(&self) -> PageNo {
        PageNo(self.word(LINK) as u32)
    }

    #[inline]
    fn slot(&self, index: usize) -> Slot {
        let word = self.word(SLOTS + index * SLOT_BYTES);
        Slot { head: word as u32, offset: usize::from((word >> 32) as u16), key_len: (word >> 48) as usize }
    }

    /// An inner page has one more child than it has keys.
    #[inline]
    fn child(&self, index: usize) -> PageNo {
        let Some(slot) = index.checked_sub(1).map(|index| self.slot(index)) else { return self.link() };
        // The word that ends with the child, since the one that begins with it could cross the page's end.
        PageNo((self.word((slot.offset + 2 + slot.key_len).saturating_sub(4)) >> 32) as u32)
    }

    #[inline]
    fn compare_key(&self, index: usize, key: &[u8]) -> Ordering {
        let slot = self.slot(index);
        self.compare(slot.offset + 2, slot.key_len, key)
    }

    /// The slot that a search for `key` tries first, and the key's head. The error is where it belongs, if no slot can have it.
    ///
    /// This is interpolation search: keys are often evenly spread, and then a good first guess saves most of a binary search's
    /// cache misses.
    #[inline]
    fn guess(&self, key: &[u8]) -> Result<(usize, u32), usize> {
        let count = self.count();
        let skip = usize::from(self.word(PREFIX_LEN) as u8).min(MAX_PREFIX);
        match self.compare(PREFIX, skip, &key[..skip.min(key.len())]) {
            _ if count == 0 => return Err(0),
            Ordering::Greater => return Err(0),
            Ordering::Less => return Err(count),
            Ordering::Equal => {}
        }
        let head = head_of(key, skip);
        let first = self.slot(0).head;
        let last = self.word(LAST_HEAD) as u32;
        let span = u64::from(last.saturating_sub(first));
        let along = u64::from(head.min(last).saturating_sub(first));
        Ok(((along * (count as u64 - 1) + span / 2).checked_div(span).map_or(count / 2, |n| n as usize), head))
    }

    /// Prefetches what a search for `key` will read first.
    #[inline]
    fn expect_key(&self, key: &[u8]) {
        if let Ok((probe, _)) = self.guess(key) {
            self.prefetch(slot_at(probe.saturating_sub(1))..slot_at(probe + 2));
            self.expect_cell(probe);
        }
    }

    /// The slot of `key`, or else where it belongs.
    #[inline]
    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let (mut probe, head) = self.guess(key)?;
        self.expect_cell(probe);
        let mut low = 0;
        // An unlatched page may have changed since the guess.
        let mut high = self.count().max(probe + 1);
        let mut strides = [1, 8].into_iter();
        loop {
            let slot = self.slot(probe);
            let order = slot.head.cmp(&head).then_with(|| self.compare(slot.offset + 2, slot.key_len, key));
            match order {
                Ordering::Equal => return Ok(probe),
                Ordering::Less => low = probe + 1,
                Ordering::Greater => high = probe,
            }
            if low == high {
                return Err(low);
            }
            probe = match strides.next() {
                Some(stride) if order == Ordering::Less => (probe + stride).min(high - 1),
                Some(stride) => probe.saturating_sub(stride).max(low),
                None => low.midpoint(high),
            };
        }
    }
}

/// Cells mostly lie in the order of their slots and have like sizes, so one can be fetched before its slot has come.
#[inline]
fn likely_cell(index: usize, count: usize, heap_bytes: usize) -> Range<usize> {
    let size = heap_bytes as u32 / (count as u32).max(1);
    let (size, margin) = (size as usize, size as usize / 2);
    let start = PAGE_BYTES.saturating_sub((index + 1) * size + margin);
    start..start + size + 2 * margin
}

/// Where the slot and the cell of a row probably are in a table's leaf, going by its parent alone. Row ids have few gaps,
/// and leaves are nearly full.
#[inline]
pub(super) fn likely_offsets(parent: &impl Searchable, child: usize, key: &[u8]) -> Option<[Range<usize>; 2]> {
    let skip = usize::from(parent.word(PREFIX_LEN) as u8);
    let spare_bits = 8 * (skip + 4).checked_sub(key.len()).filter(|&bytes| bytes < 4)?;
    if child == 0 || child >= parent.count() {
        return None;
    }
    let first = parent.slot(child - 1).head;
    let [index, count] =
        [head_of(key, skip), parent.slot(child).head].map(|head| (head.wrapping_sub(first) >> spare_bits) as usize);
    let heap_bytes = TABLE_LEAF_BYTES.checked_sub(count * SLOT_BYTES)?;
    Some([slot_at(index)..slot_at(index + 1), likely_cell(index, count, heap_bytes)])
}

#[inline]
fn head_of(key: &[u8], skip: usize) -> u32 {
    let rest = key.get(skip..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&four) => u32::from_be_bytes(four),
        None => rest.iter().zip([24, 16, 8]).fold(0, |head, (&byte, shift)| head | u32::from(byte) << shift),
    }
}

/// Compares eight bytes at a time, which for short keys beats a call of `memcmp`.
#[inline]
fn compare_words(word_at: impl Fn(usize) -> u64, len: usize, key: &[u8]) -> Ordering {
    let (whole, rest) = key[..len.min(key.len())].as_chunks::<8>();
    for (index, &theirs) in whole.iter().enumerate() {
        let (ours, theirs) = (word_at(8 * index).swap_bytes(), u64::from_be_bytes(theirs));
        if ours != theirs {
            return ours.cmp(&theirs);
        }
    }
    let theirs = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let ours = word_at(8 * whole.len()).swap_bytes().checked_shr(64 - 8 * rest.len() as u32).unwrap_or(0);
    ours.cmp(&theirs).then(len.cmp(&key.len()))
}

impl Searchable for Peek<'_> {
    #[inline]
    fn word(&self, offset: usize) -> u64 {
        Peek::word(self, offset)
    }

    #[inline]
    fn append_to(&self, out: &mut Vec<u8>, offset: usize, len: usize) {
        Peek::append_to(self, out, offset, len);
    }

    #[inline]
    fn prefetch(&self, part: Range<usize>) {
        Peek::prefetch(self, part);
    }

    #[inline]
    fn as_page(&self) -> Option<&Page> {
        None
    }

    #[inline]
    fn is_valid(&self) -> bool {
        Peek::is_valid(self)
    }

    #[inline]
    fn compare(&self, offset: usize, len: usize, key: &[u8]) -> Ordering {
        compare_words(|at| self.word(offset + at), len, key)
    }
}

impl Searchable for Page {
    #[inline]
    fn append_to(&self, out: &mut Vec<u8>, offset: usize, len: usize) {
        out.extend_from_slice(&self[offset..][..len]);
    }

    #[inline]
    fn prefetch(&self, part: Range<usize>) {
        base::prefetch_span(self.as_ptr(), part);
    }

    #[inline]
    fn as_page(&self) -> Option<&Page> {
        Some(self)
    }

    #[inline]
    fn word(&self, offset: usize) -> u64 {
        let inside = offset.min(PAGE_BYTES - 8);
        let word = u64::from_le_bytes(*self[inside..].first_chunk().expect("eight bytes"));
        word.unbounded_shr(8 * (offset - inside).min(8) as u32)
    }

    #[inline]
    fn compare(&self, offset: usize, len: usize, key: &[u8]) -> Ordering {
        compare_words(|at| self.word(offset + at), len, key)
    }
}

/// A way to have a page for reading: latched, or not.
pub(crate) trait Hold {
    fn node(&self) -> &impl Searchable;
}

impl Hold for Peek<'_> {
    #[inline]
    fn node(&self) -> &impl Searchable {
        self
    }
}

impl Hold for SharedPage<'_> {
    #[inline]
    fn node(&self) -> &impl Searchable {
        &**self
    }
}

impl Hold for ExclusivePage<'_> {
    #[inline]
    fn node(&self) -> &impl Searchable {
        &**self
    }
}

/// Replaces `key` with the one in a slot.
pub(crate) fn copy_key(node: &impl Searchable, index: usize, key: &mut Vec<u8>) {
    let slot = node.slot(index);
    key.clear();
    node.append_to(key, slot.offset + 2, slot.key_len);
}

/// Reading and changing a page that is latched or private.
pub(crate) trait Node {
    fn key_and_value(&self, index: usize) -> &[u8];
    fn cell(&self, index: usize) -> (&[u8], &[u8]);
    fn value_mut(&mut self, index: usize) -> &mut [u8];
    /// The free bytes, including garbage that compaction would reclaim.
    fn room(&self) -> usize;
    /// Whether the last insert went to the slot before this one.
    fn continues_sequence(&self, index: usize) -> bool;
    /// The two ends of the page that are in use, less the pager's header.
    fn image(&self) -> (&[u8], &[u8]);
    /// Whether the header and the slots describe cells that lie inside the page, and in order.
    fn is_sound(&self) -> bool;

    fn format(&mut self, kind: PageKind, level: u8, link: PageNo);
    /// Inserts a cell whose value is the given parts joined. There must be room.
    fn insert(&mut self, index: usize, key: &[u8], value: &[&[u8]]);
    fn remove(&mut self, indexes: Range<usize>);

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        self.cell(index).0
    }

    #[inline]
    fn value(&self, index: usize) -> &[u8] {
        self.cell(index).1
    }

    fn used(&self) -> usize {
        CAPACITY - self.room()
    }
}

impl Node for Page {
    #[inline]
    fn key_and_value(&self, index: usize) -> &[u8] {
        let slot = self.slot(index);
        &self[slot.offset + 2..][..slot.key_len + get_u16(self, slot.offset)]
    }

    #[inline]
    fn cell(&self, index: usize) -> (&[u8], &[u8]) {
        self.key_and_value(index).split_at(self.slot(index).key_len)
    }

    #[inline]
    fn value_mut(&mut self, index: usize) -> &mut [u8] {
        let slot = self.slot(index);
        let len = get_u16(self, slot.offset);
        &mut self[slot.offset + 2 + slot.key_len..][..len]
    }

    #[inline]
    fn room(&self) -> usize {
        gap(self) + get_u16(self, GARBAGE)
    }

    fn continues_sequence(&self, index: usize) -> bool {
        index == get_u16(self, NEXT_IN_SEQUENCE)
    }

    fn image(&self) -> (&[u8], &[u8]) {
        (&self[KIND..SLOTS + self.count() * SLOT_BYTES], &self[get_u16(self, HEAP)..])
    }

    fn is_sound(&self) -> bool {
        let count = self.count();
        let heap = get_u16(self, HEAP);
        let skip = usize::from(self[PREFIX_LEN]);
        if !(SLOTS + count * SLOT_BYTES..=PAGE_BYTES).contains(&heap) || skip > MAX_PREFIX {
            return false;
        }
        let mut cells = 0;
        let is_inside = |index| {
            let slot = self.slot(index);
            let len = 2 + slot.key_len + usize::from(self.word(slot.offset) as u16);
            cells += len;
            slot.offset >= heap && slot.offset + len <= PAGE_BYTES
        };
        let is_described = |index| {
            self.key(index).starts_with(&self[PREFIX..][..skip])
                && self.slot(index).head == head_of(self.key(index), skip)
        };
        (0..count).all(is_inside)
            && cells + get_u16(self, GARBAGE) == PAGE_BYTES - heap
            && (0..count).all(is_described)
            && (0..count).map(|index| self.key(index)).is_sorted_by(|a, b| a < b)
    }

    fn format(&mut self, kind: PageKind, level: u8, link: PageNo) {
        // Zeroing also keeps a frame's earlier contents from reaching another file.
        self[KIND..].fill(0);
        (self[KIND], self[LEVEL]) = (kind as u8, level);
        set_u16(self, HEAP, PAGE_BYTES);
        self[LINK..][..4].copy_from_slice(&link.0.to_le_bytes());
    }

    fn insert(&mut self, index: usize, key: &[u8], value: &[&[u8]]) {
        let (count, value_len) = (self.count(), value.iter().map(|part| part.len()).sum());
        let bytes = cell_bytes(key.len(), value_len);
        if gap(self) < bytes {
            compact(self);
        }
        assert!(index <= count && gap(self) >= bytes, "ST4: room is made before a page is changed");
        let skip = usize::from(self[PREFIX_LEN]);
        if count == 0 {
            set_prefix(self, &key[..key.len().min(MAX_PREFIX)]);
        } else if let shared = common_prefix(&self[PREFIX..][..skip], key)
            && shared < skip
        {
            set_prefix(self, &key[..shared]);
        }

        let offset = get_u16(self, HEAP) + SLOT_BYTES - bytes;
        set_u16(self, offset, value_len);
        let mut at = offset + 2;
        for part in std::iter::once(&key).chain(value) {
            self[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        if index < count {
            self.copy_within(slot_at(index)..slot_at(count), slot_at(index + 1));
        }
        set_slot(self, index, Slot { head: head_of(key, self[PREFIX_LEN].into()), offset, key_len: key.len() });
        set_u16(self, HEAP, offset);
        set_u16(self, NEXT_IN_SEQUENCE, index + 1);
        set_count(self, count + 1);
    }

    fn remove(&mut self, indexes: Range<usize>) {
        let freed: usize = indexes.clone().map(|index| 2 + self.key(index).len() + self.value(index).len()).sum();
        let count = self.count();
        self.copy_within(slot_at(indexes.end)..slot_at(count), slot_at(indexes.start));
        set_u16(self, GARBAGE, get_u16(self, GARBAGE) + freed);
        set_u16(self, NEXT_IN_SEQUENCE, 0);
        set_count(self, count - indexes.len());
        if indexes.len() > 1 && self.count() > 0 {
            let mut prefix = [0; MAX_PREFIX];
            let shared = common_prefix(self.key(0), self.key(self.count() - 1)).min(MAX_PREFIX);
            prefix[..shared].copy_from_slice(&self.key(0)[..shared]);
            set_prefix(self, &prefix[..shared]);
        }
    }
}

/// Reads a 16-bit field.
#[inline]
fn get_u16(page: &Page, offset: usize) -> usize {
    u16::from_le_bytes([page[offset], page[offset + 1]]).into()
}

#[inline]
fn set_u16(page: &mut Page, offset: usize, value: usize) {
    page[offset..offset + 2].copy_from_slice(&(value as u16).to_le_bytes());
}

#[inline]
fn slot_at(index: usize) -> usize {
    SLOTS + index * SLOT_BYTES
}

/// The room between the slots and the heap.
#[inline]
fn gap(page: &Page) -> usize {
    get_u16(page, HEAP) - slot_at(page.count())
}

#[inline]
fn set_slot(page: &mut Page, index: usize, slot: Slot) {
    let word = u64::from(slot.head) | (slot.offset as u64) << 32 | (slot.key_len as u64) << 48;
    page[slot_at(index)..][..SLOT_BYTES].copy_from_slice(&word.to_le_bytes());
}

#[inline]
fn set_count(page: &mut Page, count: usize) {
    set_u16(page, COUNT, count);
    let last_head = page.slot(count.saturating_sub(1)).head;
    page[LAST_HEAD..][..4].copy_from_slice(&last_head.to_le_bytes());
}

fn set_prefix(page: &mut Page, prefix: &[u8]) {
    page[PREFIX..][..prefix.len()].copy_from_slice(prefix);
    page[PREFIX_LEN] = prefix.len() as u8;
    for index in 0..page.count() {
        set_slot(page, index, Slot { head: head_of(page.key(index), prefix.len()), ..page.slot(index) });
    }
    set_count(page, page.count());
}

#[inline(never)]
fn compact(page: &mut Page) {
    let (old, mut heap) = (*page, PAGE_BYTES);
    for index in 0..old.count() {
        let slot = old.slot(index);
        let len = 2 + slot.key_len + get_u16(&old, slot.offset);
        heap -= len;
        page[heap..][..len].copy_from_slice(&old[slot.offset..][..len]);
        set_slot(page, index, Slot { offset: heap, ..slot });
    }
    set_u16(page, HEAP, heap);
    set_u16(page, GARBAGE, 0);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use base::Rng;

    use super::*;

    #[test]
    fn a_page_behaves_as_a_sorted_map() {
        for seed in 0..200 {
            let mut rng = Rng::new(seed);
            let (mut page, mut model) = ([0; PAGE_BYTES], BTreeMap::new());
            page.format(PageKind::Node, 0, PageNo(0));
            let stem = vec![7; rng.index(40)];
            for _ in 0..300 {
                let mut key = stem[..if rng.one_in(200) { rng.index(stem.len()) } else { stem.len() }].to_vec();
                key.extend((0..rng.index(7)).map(|_| *rng.pick(&[0, 1, 128, 255])));
                let (rank, value) = (model.range(..key.clone()).count(), vec![seed as u8; rng.index(90)]);
                assert_eq!(page.search(&key), if model.contains_key(&key) { Ok(rank) } else { Err(rank) });
                if page.search(&key).is_ok() {
                    let doomed: Vec<Vec<u8>> = model.keys().skip(rank).take(1 + rng.index(3)).cloned().collect();
                    page.remove(rank..rank + doomed.len());
                    doomed.iter().for_each(|key| _ = model.remove(key));
                } else if page.room() >= cell_bytes(key.len(), value.len()) {
                    page.insert(rank, &key, &[&value]);
                    model.insert(key, value);
                }
            }
            assert!(page.is_sound());
            assert!((0..page.count()).map(|i| page.cell(i)).eq(model.iter().map(|(k, v)| (&k[..], &v[..]))));
        }
    }

    #[test]
    fn searching_arbitrary_bytes_is_harmless() {
        let mut rng = Rng::new(1);
        for _ in 0..200 {
            let mut page: Page = rng.bytes(PAGE_BYTES).try_into().unwrap();
            page[PREFIX_LEN] = 0;
            let (Ok(index) | Err(index)) = page.search(&rng.bytes(20));
            assert!(index <= page.count() && !page.is_sound());
        }
    }
}
