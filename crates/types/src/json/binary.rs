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

use super::JsonType;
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

fn key_order(a: &[u8], b: &[u8]) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |n, &byte| n << 8 | usize::from(byte))
}

/// Binary search among so many members, each of which `compare` sets against the key that is sought.
#[inline]
fn search<E>(count: usize, mut compare: impl FnMut(usize) -> Result<Ordering, E>) -> Result<Option<usize>, E> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        match compare(middle)? {
            Ordering::Less => low = middle + 1,
            Ordering::Equal => return Ok(Some(middle)),
            Ordering::Greater => high = middle,
        }
    }
    Ok(None)
}

impl<'a> Jsonb<'a> {
    pub const NULL: Jsonb<'static> = Jsonb(&[tag::NULL]);
    pub const EMPTY_ARRAY: Jsonb<'static> = Jsonb(&[0, tag::ARRAY]);
    pub const EMPTY_OBJECT: Jsonb<'static> = Jsonb(&[0, tag::OBJECT]);

    /// `bytes` must come from a [`Builder`].
    pub fn new(bytes: &'a [u8]) -> Self {
        Jsonb(bytes)
    }

    pub fn of(value: &'a Value) -> Self {
        Jsonb(value.as_bytes())
    }

    pub fn boolean(value: bool) -> Jsonb<'static> {
        Jsonb(if value { &[tag::TRUE] } else { &[tag::FALSE] })
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    fn tag(self) -> u8 {
        self.0[self.0.len() - 1]
    }

    fn payload(self) -> &'a [u8] {
        &self.0[..self.0.len() - 1]
    }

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

    fn text(self) -> &'a str {
        str::from_utf8(self.payload()).expect("a builder wrote this string")
    }

    pub fn as_str(self) -> Option<&'a str> {
        (self.tag() == tag::STRING).then(|| self.text())
    }

    /// Reads a number from a container's trailer, counting from the end: 1 is the count, and 2 is the last entry's end
    /// offset.
    fn trailer(self, from_end: usize) -> usize {
        let (payload, width) = (self.payload(), 1 << (self.tag() & 3));
        little_endian(&payload[payload.len() - from_end * width..][..width])
    }

    pub(super) fn entries(self) -> usize {
        if self.tag() >= tag::ARRAY { self.trailer(1) } else { 0 }
    }

    pub(super) fn entry(self, index: usize) -> Jsonb<'a> {
        let from_end = self.trailer(1) - index + 1;
        Jsonb(&self.0[if index == 0 { 0 } else { self.trailer(from_end + 1) }..self.trailer(from_end)])
    }

    /// How many elements or members it has.
    pub fn len(self) -> usize {
        self.entries() >> usize::from(self.tag() >= tag::OBJECT)
    }

    pub fn is_empty(self) -> bool {
        self.entries() == 0
    }

    /// An array's elements. Any other value has none.
    pub fn elements(self) -> impl ExactSizeIterator<Item = Jsonb<'a>> + Clone {
        (0..if self.json_type() == JsonType::Array { self.len() } else { 0 }).map(move |index| self.entry(index))
    }

    /// An object's members. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Jsonb<'a>)> {
        let count = if self.json_type() == JsonType::Object { self.len() } else { 0 };
        (0..count).map(move |index| (self.entry(2 * index).text(), self.entry(2 * index + 1)))
    }

    /// A negative index counts from the end.
    pub fn element(self, index: i64) -> Option<Jsonb<'a>> {
        let len = (self.json_type() == JsonType::Array).then(|| self.len() as i64)?;
        let index = if index < 0 { index + len } else { index };
        (0..len).contains(&index).then(|| self.entry(index as usize))
    }

    pub fn member(self, key: &str) -> Option<Jsonb<'a>> {
        let count = (self.json_type() == JsonType::Object).then(|| self.len())?;
        let compare = |member| Ok::<_, Infallible>(key_order(self.entry(2 * member).payload(), key.as_bytes()));
        let Ok(position) = search(count, compare);
        position.map(|member| self.entry(2 * member + 1))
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
        let value = position.map(|member| entry(2 * member + 1)).transpose()?;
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
        let (mut root, mut open) = (Some(self), Vec::<(Jsonb, usize)>::new());
        std::iter::from_fn(move || {
            let next = root.take().or_else(|| {
                let (container, taken) = open.pop()?;
                if taken + 1 < container.entries() {
                    open.push((container, taken + 1));
                }
                Some(container.entry(taken))
            })?;
            if !next.is_empty() {
                open.push((next, 0));
            }
            Some(next)
        })
    }
}

impl From<Jsonb<'_>> for Value {
    fn from(json: Jsonb) -> Value {
        json.0.into()
    }
}

/// Builds one value from the events of its text. A key is given as a string, ahead of its value.
#[derive(Default)]
pub struct JsonbBuilder {
    bytes: Vec<u8>,
    /// Where each finished entry of the open containers ends.
    ends: Vec<usize>,
    /// The containers that have begun and not ended, outermost first.
    open: Vec<OpenContainer>,
}

struct OpenContainer {
    /// Where it starts in [`Builder::bytes`].
    start: usize,
    /// Where its entries start in [`Builder::ends`].
    first: usize,
}

impl JsonbBuilder {
    pub fn build(fill: impl FnOnce(&mut JsonbBuilder) -> Result<()>) -> Result<Value> {
        let mut builder = JsonbBuilder::default();
        fill(&mut builder)?;
        crate::check_size(builder.bytes.len())?;
        Ok(builder.bytes.into())
    }

    fn close(&mut self, tag: u8) {
        self.bytes.push(tag);
        if !self.open.is_empty() {
            self.ends.push(self.bytes.len());
        }
    }

    pub fn value(&mut self, value: Jsonb) {
        self.bytes.extend_from_slice(value.payload());
        self.close(value.tag());
    }

    pub fn string(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.close(tag::STRING);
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

    pub(super) fn begin(&mut self) {
        self.open.push(OpenContainer { start: self.bytes.len(), first: self.ends.len() });
    }

    pub(super) fn end(&mut self, shape: JsonType) -> Result<()> {
        crate::check_size(self.len_bytes())?;
        let OpenContainer { start, first } = self.open.pop().expect("a container is open");
        if shape == JsonType::Object {
            debug_assert!((self.ends.len() - first).is_multiple_of(2), "J2: a key has no value");
            self.sort_members(start, first);
        }
        let log_width = match self.bytes.len() - start {
            ..0x100 => 0,
            0x100..0x10000 => 1,
            _ => 2,
        };
        let count = self.ends.len() - first;
        for number in self.ends.drain(first..).map(|end| end - start).chain([count]) {
            self.bytes.extend_from_slice(&number.to_le_bytes()[..1 << log_width]);
        }
        self.close(if shape == JsonType::Object { tag::OBJECT } else { tag::ARRAY } + log_width);
        Ok(())
    }

    fn sort_members(&mut self, start: usize, first: usize) {
        let (bytes, ends) = (&self.bytes, &self.ends[first..]);
        let entry = |index: usize| &bytes[if index == 0 { start } else { ends[index - 1] }..ends[index]];
        let order = |a: usize, b: usize| key_order(entry(2 * a), entry(2 * b));
        if (1..ends.len() / 2).all(|member| order(member - 1, member).is_lt()) {
            return;
        }
        let mut members: Vec<_> = (0..ends.len() / 2).collect();
        members.sort_unstable_by(|&a, &b| order(a, b).then(b.cmp(&a)));
        members.dedup_by(|a, b| order(*a, *b).is_eq());
        let (mut sorted, mut sorted_ends) = (Vec::with_capacity(bytes.len() - start), Vec::new());
        for index in members.into_iter().flat_map(|member| [2 * member, 2 * member + 1]) {
            sorted.extend_from_slice(entry(index));
            sorted_ends.push(start + sorted.len());
        }
        self.bytes.splice(start.., sorted);
        self.ends.splice(first.., sorted_ends);
    }
}
