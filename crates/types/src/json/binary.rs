//! The binary layout of `jsonb`, in memory and on disk.
//!
//! Like PostgreSQL's, it has a table of offsets and sorted keys, so an array element is found in constant time and an object
//! member by binary search, without parsing the rest. Unlike PostgreSQL's, it is read from the end. `{"a": true, "bc": "x"}`
//! is:
//!
//! ```text
//! 61 03   02     62 63 03   78 03   02 03 06 08           04      0C
//! "a"     true   "bc"       "x"     where each one ends   count   tag: an object with 1-byte offsets
//! ```
//!
//! J1. A value is its payload and then a tag, so a container is built in place, and any part is a whole value.
//! J2. A container's payload is its entries, the end offset of each, and their count. Those numbers have the 1, 2 or 4 bytes
//!     that the tag says. An object's entries alternate between keys and values.
//! J3. Keys are unique, and sorted by length and then by bytes.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::ops::Range;

use base::Result;
use smallvec::SmallVec;

use super::{JsonType, MAX_DEPTH};
use crate::{Numeric, Value};

mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const STRING: u8 = 3;
    pub const NUMBER: u8 = 4;
    /// The two low bits of a container's tag are the base-2 logarithm of the width of its offsets.
    pub const ARRAY: u8 = 8;
    pub const OBJECT: u8 = 12;
}

#[derive(Clone, Copy, Debug)]
pub struct Jsonb<'a>(&'a [u8]);

/// The top level of a value, decoded. A container shows only its length.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JsonbView<'a> {
    Null,
    String(&'a str),
    Number(Numeric),
    Boolean(bool),
    Array(usize),
    Object(usize),
}

#[inline]
fn key_order(a: &[u8], b: &[u8]) -> Ordering {
    // Keys are short, and most differ at once, which makes a loop quicker than `memcmp`.
    if a.len() != b.len() {
        return a.len().cmp(&b.len());
    }
    for at in 0..a.len() {
        if a[at] != b[at] {
            return a[at].cmp(&b[at]);
        }
    }
    Ordering::Equal
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |n, &byte| n << 8 | usize::from(byte))
}

/// Binary search among so many members, each of which `compare` sets against the key that is sought. As with
/// [`slice::binary_search`], the inner error is where the key would be.
#[inline]
fn search<E>(count: usize, mut compare: impl FnMut(usize) -> Result<Ordering, E>) -> Result<Result<usize, usize>, E> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        match compare(middle)? {
            Ordering::Less => low = middle + 1,
            Ordering::Equal => return Ok(Ok(middle)),
            Ordering::Greater => high = middle,
        }
    }
    Ok(Err(low))
}

/// Some consecutive entries of a container: its elements, or its keys and values by turns.
#[derive(Clone, Default)]
pub struct Entries<'a> {
    /// The container's.
    bytes: &'a [u8],
    /// The container's table of end offsets.
    ends: &'a [u8],
    log_width: u8,
    positions: Range<usize>,
}

impl<'a> Entries<'a> {
    #[inline(always)]
    fn end_of(&self, position: usize) -> usize {
        match self.log_width {
            0 => self.ends[position].into(),
            1 => u16::from_le_bytes(self.ends.as_chunks().0[position]).into(),
            _ => u32::from_le_bytes(self.ends.as_chunks().0[position]) as usize,
        }
    }

    #[inline(always)]
    fn start_of(&self, position: usize) -> usize {
        if position == 0 { 0 } else { self.end_of(position - 1) }
    }

    #[inline(always)]
    fn at(&self, position: usize) -> Jsonb<'a> {
        Jsonb(&self.bytes[self.start_of(position)..self.end_of(position)])
    }

    /// The number of an object's member for a key, or else the number that it would have.
    #[inline]
    fn find(&self, key: &str) -> Result<usize, usize> {
        let compare = |member| Ok::<_, Infallible>(key_order(self.at(2 * member).payload(), key.as_bytes()));
        let Ok(found) = search(self.len() / 2, compare);
        found
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Jsonb<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Jsonb<'a>> {
        let position = self.positions.next()?;
        Some(self.at(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl ExactSizeIterator for Entries<'_> {}

impl<'a> Jsonb<'a> {
    pub const NULL: Jsonb<'static> = Jsonb(&[tag::NULL]);
    pub const EMPTY_ARRAY: Jsonb<'static> = Jsonb(&[0, tag::ARRAY]);
    pub const EMPTY_OBJECT: Jsonb<'static> = Jsonb(&[0, tag::OBJECT]);

    /// `bytes` must come from a [`Builder`].
    pub fn new(bytes: &'a [u8]) -> Self {
        Jsonb(bytes)
    }

    #[inline]
    pub fn of(value: &'a Value) -> Self {
        Jsonb(value.as_bytes())
    }

    pub fn boolean(value: bool) -> Jsonb<'static> {
        Jsonb(if value { &[tag::TRUE] } else { &[tag::FALSE] })
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    fn tag(self) -> u8 {
        self.0[self.0.len() - 1]
    }

    #[inline]
    pub(super) fn payload(self) -> &'a [u8] {
        &self.0[..self.0.len() - 1]
    }

    #[inline]
    pub fn json_type(self) -> JsonType {
        match self.tag() {
            tag::NULL => JsonType::Null,
            tag::FALSE | tag::TRUE => JsonType::Boolean,
            tag::STRING => JsonType::String,
            tag::NUMBER => JsonType::Number,
            tag::OBJECT.. => JsonType::Object,
            _ => JsonType::Array,
        }
    }

    #[inline]
    pub fn view(self) -> JsonbView<'a> {
        match self.json_type() {
            JsonType::Null => JsonbView::Null,
            JsonType::Boolean => JsonbView::Boolean(self.tag() == tag::TRUE),
            JsonType::String => JsonbView::String(self.text()),
            JsonType::Number => {
                JsonbView::Number(Numeric::from_stored(self.payload()).expect("a builder wrote this number"))
            }
            JsonType::Array => JsonbView::Array(self.len()),
            JsonType::Object => JsonbView::Object(self.len()),
        }
    }

    #[inline]
    fn text(self) -> &'a str {
        crate::string::as_text(self.payload()).expect("a builder wrote this string")
    }

    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        (self.tag() == tag::STRING).then(|| self.text())
    }

    /// A scalar has none.
    #[inline(always)]
    pub fn entries(self) -> Entries<'a> {
        if self.tag() < tag::ARRAY {
            return Entries::default();
        }
        let log_width = self.tag() & 3;
        let (count, table_end) = match *self.payload() {
            [ref rest @ .., a] if log_width == 0 => (a.into(), rest.len()),
            [ref rest @ .., a, b] if log_width == 1 => (u16::from_le_bytes([a, b]).into(), rest.len()),
            [ref rest @ .., a, b, c, d] => (u32::from_le_bytes([a, b, c, d]) as usize, rest.len()),
            _ => unreachable!("J2: a container has a count"),
        };
        let ends = &self.0[table_end - (count << log_width)..table_end];
        Entries { bytes: self.0, ends, log_width, positions: 0..count }
    }

    /// How many elements or members it has.
    #[inline]
    pub fn len(self) -> usize {
        self.entries().len() >> usize::from(self.tag() >= tag::OBJECT)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn entries_if(self, shape: JsonType) -> Entries<'a> {
        if self.json_type() == shape { self.entries() } else { Entries::default() }
    }

    /// An array's elements. Any other value has none.
    #[inline]
    pub fn elements(self) -> Entries<'a> {
        self.entries_if(JsonType::Array)
    }

    /// An object's members. Any other value has none.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (&'a str, Jsonb<'a>)> {
        let entries = self.entries_if(JsonType::Object);
        (0..entries.len() / 2).map(move |member| (entries.at(2 * member).text(), entries.at(2 * member + 1)))
    }

    /// A negative index counts from the end.
    #[inline]
    pub fn element(self, index: i64) -> Option<Jsonb<'a>> {
        let elements = self.elements();
        let index = if index < 0 { index + elements.len() as i64 } else { index };
        (0..elements.len() as i64).contains(&index).then(|| elements.at(index as usize))
    }

    pub fn member(self, key: &str) -> Option<Jsonb<'a>> {
        let entries = self.entries_if(JsonType::Object);
        entries.find(key).ok().map(|member| entries.at(2 * member + 1))
    }

    /// An object's entries before a key, its value for that key, and its entries after it.
    pub fn split_at_key(self, key: &str) -> (Entries<'a>, Option<Jsonb<'a>>, Entries<'a>) {
        let all = self.entries_if(JsonType::Object);
        let (before, value, after) = match all.find(key) {
            Ok(member) => (member, Some(all.at(2 * member + 1)), member + 1),
            Err(member) => (member, None, member),
        };
        let part = |positions| Entries { positions, ..all };
        (part(0..2 * before), value, part(2 * after..all.len()))
    }

    /// Refuses a value that is nested more deeply than its text could be read.
    pub fn check_depth(self) -> Result<()> {
        // Each level takes at least two bytes, so only large containers need looking into.
        let may_exceed = |json: Jsonb, depth: usize| json.tag() >= tag::ARRAY && depth + json.0.len() / 2 > MAX_DEPTH;
        let mut pending = Vec::from_iter(may_exceed(self, 0).then_some((self, 1)));
        while let Some((container, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(super::parse::too_deep());
            }
            pending.extend(container.entries().filter(|&it| may_exceed(it, depth)).map(|it| (it, depth + 1)));
        }
        Ok(())
    }

    /// For an object of `len` bytes that is not in memory: the object with only its member for `key`, or with none. `None` if
    /// the value is no object. `read` gives a range of its bytes.
    pub fn narrow_to_member(
        len: usize,
        key: &str,
        mut read: impl FnMut(Range<usize>) -> Result<Vec<u8>>,
    ) -> Result<Option<Value>> {
        let own_tag = read(len - 1..len)?[0];
        if own_tag < tag::OBJECT {
            return Ok(None);
        }
        let width = 1 << (own_tag & 3);
        let numbers = |bytes: Vec<u8>| Vec::from_iter(bytes.chunks(width).map(little_endian));
        let table_end = len - 1 - width;
        let count = numbers(read(table_end..len - 1)?)[0];
        let mut entry = |index: usize| {
            let at = table_end - (count - index) * width;
            let ends = numbers(read(at - if index == 0 { 0 } else { width }..at + width)?);
            read(if index == 0 { 0..ends[0] } else { ends[0]..ends[1] })
        };
        let position = search(count / 2, |member| {
            Result::<_>::Ok(key_order(Jsonb(&entry(2 * member)?).payload(), key.as_bytes()))
        })?;
        let value = position.ok().map(|member| entry(2 * member + 1)).transpose()?;
        let fill = |object: &mut JsonbBuilder| {
            if let Some(value) = &value {
                object.member(key, Jsonb(value));
            }
            Ok(())
        };
        JsonbBuilder::build(|builder| builder.object(fill)).map(Some)
    }

    /// Visits the value and everything within it, keys too, in pre-order. It does not recurse.
    pub fn walk(self) -> impl Iterator<Item = Jsonb<'a>> {
        let (mut root, mut open) = (Some(self), SmallVec::<[Entries; 4]>::new());
        std::iter::from_fn(move || {
            let next = root.take().or_else(|| open.last_mut()?.next())?;
            if open.last().is_some_and(|rest| rest.len() == 0) {
                open.pop();
            }
            if !next.is_empty() {
                open.push(next.entries());
            }
            Some(next)
        })
    }
}

impl From<Jsonb<'_>> for Value {
    #[inline]
    fn from(json: Jsonb) -> Value {
        json.0.into()
    }
}

/// Builds one value from the events of its text. A key is given as a string, ahead of its value.
#[derive(Clone)]
pub struct JsonbBuilder {
    bytes: Vec<u8>,
    /// Where each finished entry of the open containers ends.
    ends: Vec<usize>,
    /// The containers that have begun and not ended, outermost first.
    open: SmallVec<[OpenContainer; 4]>,
}

#[derive(Clone)]
struct OpenContainer {
    /// Where it starts in [`Builder::bytes`].
    start: usize,
    /// Where its entries start in [`Builder::ends`].
    first: usize,
}

impl JsonbBuilder {
    /// With room for so many bytes.
    pub fn with_capacity(bytes: usize) -> JsonbBuilder {
        JsonbBuilder { bytes: Vec::with_capacity(bytes), ends: Vec::new(), open: SmallVec::new() }
    }

    pub fn build(fill: impl FnOnce(&mut JsonbBuilder) -> Result<()>) -> Result<Value> {
        let mut builder = JsonbBuilder::with_capacity(64);
        fill(&mut builder)?;
        builder.finish()
    }

    pub fn finish(self) -> Result<Value> {
        debug_assert!(self.open.is_empty(), "a container has not ended");
        crate::check_size(self.bytes.len())?;
        Ok(self.bytes.into())
    }

    #[inline]
    fn close(&mut self, tag: u8) {
        self.bytes.push(tag);
        if !self.open.is_empty() {
            self.ends.push(self.bytes.len());
        }
    }

    #[inline]
    pub fn value(&mut self, value: Jsonb) {
        self.bytes.extend_from_slice(value.payload());
        self.close(value.tag());
    }

    #[inline]
    pub fn string(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.close(tag::STRING);
    }

    /// A string whose text `print` appends.
    pub fn printed_string(&mut self, print: impl FnOnce(&mut Vec<u8>)) {
        print(&mut self.bytes);
        self.close(tag::STRING);
    }

    /// Copies entries of another container all at once.
    pub fn entries(&mut self, entries: Entries) {
        let (from, to) = (entries.start_of(entries.positions.start), self.bytes.len());
        self.bytes.extend_from_slice(&entries.bytes[from..entries.start_of(entries.positions.end)]);
        self.ends.extend(entries.positions.clone().map(|position| entries.end_of(position) - from + to));
    }

    pub fn number(&mut self, number: &Numeric) {
        number.put_stored(&mut self.bytes);
        self.close(tag::NUMBER);
    }

    pub fn member(&mut self, key: &str, value: Jsonb) {
        self.string(key);
        self.value(value);
    }

    pub fn array(&mut self, fill: impl FnOnce(&mut JsonbBuilder) -> Result<()>) -> Result<()> {
        self.begin();
        fill(self)?;
        self.end(JsonType::Array)
    }

    /// Of equal keys, the last is kept.
    pub fn object(&mut self, fill: impl FnOnce(&mut JsonbBuilder) -> Result<()>) -> Result<()> {
        self.begin();
        fill(self)?;
        self.end(JsonType::Object)
    }

    /// The size that the value would have now, if the open containers got 4-byte offsets.
    pub fn len_bytes(&self) -> usize {
        self.bytes.len() + size_of::<u32>() * self.ends.len()
    }

    pub fn begin(&mut self) {
        self.ends.reserve(32);
        self.open.push(OpenContainer { start: self.bytes.len(), first: self.ends.len() });
    }

    pub fn end(&mut self, shape: JsonType) -> Result<()> {
        crate::check_size(self.len_bytes())?;
        let OpenContainer { start, first } = self.open.pop().expect("a container is open");
        if shape == JsonType::Object {
            debug_assert!((self.ends.len() - first).is_multiple_of(2), "J2: a key has no value");
            self.sort_members(start, first);
        }
        let log_width = match self.bytes.len() - start {
            ..0x100 => self.put_table::<1>(start, first),
            0x100..0x10000 => self.put_table::<2>(start, first),
            _ => self.put_table::<4>(start, first),
        };
        self.close(if shape == JsonType::Object { tag::OBJECT } else { tag::ARRAY } + log_width);
        Ok(())
    }

    /// Appends the end offsets and the count of the innermost container. Returns the logarithm of their width.
    fn put_table<const WIDTH: usize>(&mut self, start: usize, first: usize) -> u8 {
        let narrow = |number: usize| *number.to_le_bytes().first_chunk::<WIDTH>().expect("they are at most 4 bytes");
        let (ends, table) = (&self.ends[first..], self.bytes.len());
        self.bytes.resize(table + WIDTH * ends.len(), 0);
        for (slot, end) in self.bytes[table..].as_chunks_mut().0.iter_mut().zip(ends) {
            *slot = narrow(end - start);
        }
        self.bytes.extend_from_slice(&narrow(ends.len()));
        self.ends.truncate(first);
        WIDTH.ilog2() as u8
    }

    fn sort_members(&mut self, start: usize, first: usize) {
        /// Offsets in the bytes as they are before the sort.
        struct Member {
            start: usize,
            key_end: usize,
            end: usize,
        }
        let (bytes, ends) = (&self.bytes, &self.ends[first..]);
        let member = |number: usize| Member {
            start: if number == 0 { start } else { ends[2 * number - 1] },
            key_end: ends[2 * number],
            end: ends[2 * number + 1],
        };
        let order = |a: &Member, b: &Member| key_order(&bytes[a.start..a.key_end], &bytes[b.start..b.key_end]);
        if (1..ends.len() / 2).all(|number| order(&member(number - 1), &member(number)).is_lt()) {
            return;
        }
        let mut members = Vec::from_iter((0..ends.len() / 2).map(member));
        // Equal keys come latest first. The sort is one that merges runs, since two objects that are joined make two.
        members.sort_by(|a, b| order(a, b).then(b.start.cmp(&a.start)));
        members.dedup_by(|a, b| order(a, b).is_eq());
        let unsorted = self.bytes[start..].to_vec();
        self.bytes.truncate(start);
        self.ends.truncate(first);
        for member in members {
            self.ends.push(self.bytes.len() + member.key_end - member.start);
            self.bytes.extend_from_slice(&unsorted[member.start - start..member.end - start]);
            self.ends.push(self.bytes.len());
        }
    }
}
