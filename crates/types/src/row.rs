//! The row format: how a tuple is stored in a table or a temporary file.
//!
//! A row is a varint count of columns, then a one-byte tag and a payload for each column. Like SQLite's record format, and
//! unlike PostgreSQL's heap tuple, it describes itself and has no alignment padding. `(7::int4, 'hi', NULL, 1.50)` is:
//!
//! ```text
//! 04                  four columns
//! 04 07 00 00 00      INT32, little-endian
//! 82 68 69            SHORT_TEXT + 2, and the two bytes
//! 00                  NULL
//! 0F 02 96 00 00 00   DECIMAL32: scale 2, coefficient 150
//! ```
//!
//! Tags let a reader skip columns without the schema, so adding and dropping columns rewrites nothing. Integers and floats
//! take their type's full width, so updating one never resizes the row.
//!
//! Converting a large array or record parks the task: see [`crate::cost`].

use std::cmp::Ordering;
use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Error, Result, TreeId};

use crate::cost::offload_if_heavy;
use crate::{
    Array, Decimal, Dimension, Interval, LargeValue, LargeValueRef, Numeric, Order, Range, Record, Text, TypeDef,
    TypeKind, Value, string,
};

/// A longer array is not overwritten by the next, which might be short and then keep all its memory.
const MAX_REUSED_ITEMS: usize = 64;

mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const INT16: u8 = 3;
    pub const INT32: u8 = 4;
    pub const INT64: u8 = 5;
    pub const FLOAT: u8 = 6;
    pub const INTERVAL: u8 = 7;
    /// A `numeric` as its scale in one byte, and its coefficient.
    pub const DECIMAL32: u8 = 15;
    pub const DECIMAL64: u8 = 16;

    // The payload of each of the following tags starts with its length, as a varint.
    pub const TEXT: u8 = 8;
    /// A count of trailing blanks, and the text before them.
    pub const PADDED_TEXT: u8 = 9;
    pub const BYTES: u8 = 10;
    pub const NUMERIC: u8 = 11;
    pub const ARRAY: u8 = 12;
    pub const RECORD: u8 = 13;
    pub const RANGE: u8 = 14;
    /// A [reference](crate::LargeValueRef) to a value that is stored apart.
    pub const LARGE: u8 = 17;
    /// This tag and all higher ones are short text, whose length is the tag minus this.
    pub const SHORT_TEXT: u8 = 128;

    /// The size of the payload, if the tag tells it.
    #[inline]
    pub fn payload_bytes(tag: u8) -> Option<u8> {
        match tag {
            NULL | FALSE | TRUE => Some(0),
            INT16 => Some(2),
            INT32 => Some(4),
            INT64 | FLOAT => Some(8),
            INTERVAL => Some(16),
            DECIMAL32 => Some(5),
            DECIMAL64 => Some(9),
            _ => tag.checked_sub(SHORT_TEXT),
        }
    }
}

/// Appends a whole row.
pub fn encode(defs: &[&TypeDef], values: &[Value], out: &mut Vec<u8>) {
    debug_assert_eq!(defs.len(), values.len());
    put_count(values.len(), out);
    for (def, value) in defs.iter().zip(values) {
        put_column(def, value, out);
    }
}

/// A column to decode, and the register that receives it.
#[derive(Clone, Copy)]
pub struct ColumnToDecode {
    pub column: usize,
    pub register: usize,
    pub def: &'static TypeDef,
}

/// Decodes `wanted`, which is in the order of the columns, and returns the row's column count.
/// A column past that count reads as NULL.
#[inline]
pub fn decode(row: &[u8], wanted: &[ColumnToDecode], registers: &mut [Value]) -> Result<usize> {
    decode_with(row, wanted, registers, |_, _| Ok(()))
}

/// Like [`decode`], and calls `on_large` with each register that gets a [`Value::Large`].
#[inline]
pub fn decode_with(
    row: &[u8],
    wanted: &[ColumnToDecode],
    registers: &mut [Value],
    on_large: impl Fn(usize, &mut Value) -> Result<()>,
) -> Result<usize> {
    let mut reader = RowReader::new(row)?;
    debug_assert!(wanted.is_sorted_by(|a, b| a.column < b.column), "columns are decoded in order");
    let count = reader.remaining();
    let mut next = 0;
    for &ColumnToDecode { column, register, def } in wanted {
        reader.skip(column - next)?;
        let slot = &mut registers[register];
        reader.read_into(def, slot)?;
        if let Value::Large(_) = slot {
            on_large(register, slot)?;
        }
        next = column + 1;
    }
    Ok(count)
}

/// Starts a row, which `count` calls of [`put_column`] must follow.
#[inline]
pub fn put_count(count: usize, out: &mut Vec<u8>) {
    out.put_varint(count as u64);
}

#[inline]
pub fn put_column(def: &TypeDef, value: &Value, out: &mut Vec<u8>) {
    match *value {
        Value::Null => out.push(tag::NULL),
        Value::Bool(b) => out.push(tag::FALSE + u8::from(b)),
        Value::Int(n) if def.len <= 2 && i64::from(n as i16) == n => {
            put_fixed(tag::INT16, (n as i16).to_le_bytes(), out)
        }
        Value::Int(n) if def.len <= 4 && i64::from(n as i32) == n => {
            put_fixed(tag::INT32, (n as i32).to_le_bytes(), out)
        }
        Value::Int(n) => put_fixed(tag::INT64, n.to_le_bytes(), out),
        Value::Float(x) => put_fixed(tag::FLOAT, x.to_le_bytes(), out),
        Value::Numeric(ref n) if let Some(Decimal { coefficient, scale }) = n.as_decimal() => {
            match i32::try_from(coefficient) {
                Ok(narrow) => put_decimal(tag::DECIMAL32, scale, narrow.to_le_bytes(), out),
                Err(_) => put_decimal(tag::DECIMAL64, scale, coefficient.to_le_bytes(), out),
            }
        }
        _ => put_wide_column(def, value, out),
    }
}

#[inline]
fn put_fixed<const N: usize>(tag: u8, payload: [u8; N], out: &mut Vec<u8>) {
    out.push(tag);
    out.put(&payload);
}

#[inline]
fn put_decimal<const N: usize>(tag: u8, scale: u8, coefficient: [u8; N], out: &mut Vec<u8>) {
    out.put(&[tag, scale]);
    out.put(&coefficient);
}

fn put_wide_column(def: &TypeDef, value: &Value, out: &mut Vec<u8>) {
    let def = def.base();
    match value {
        Value::Interval(span) => put_fixed(tag::INTERVAL, span.to_bytes(), out),
        Value::Text(text) if def.order == Order::PaddedText && text.ends_with("    ") => {
            let head = string::unpadded(text);
            put_nested(tag::PADDED_TEXT, out, |out| {
                out.put_varint((text.len() - head.len()) as u64);
                out.put(head.as_bytes());
            });
        }
        Value::Text(text) if text.len() <= usize::from(u8::MAX - tag::SHORT_TEXT) => {
            out.push(tag::SHORT_TEXT + text.len() as u8);
            out.put(text.as_bytes());
        }
        Value::Text(text) => {
            out.push(tag::TEXT);
            out.put_counted(text.as_bytes());
        }
        Value::Bytes(bytes) => {
            out.push(tag::BYTES);
            out.put_counted(bytes);
        }
        Value::Numeric(n) => put_nested(tag::NUMERIC, out, |out| n.put_stored(out)),
        Value::Array(array) => put_compound(tag::ARRAY, value, out, |out| {
            if def.item().is_none() {
                out.put_varint(array.element.handle);
            }
            put_count(array.dims.len(), out);
            for dim in &array.dims {
                out.put_u32(dim.len as u32);
                out.put_u32(dim.lower as u32);
            }
            let element = def.item().unwrap_or(array.element);
            for item in &array.items {
                put_column(element, item, out);
            }
        }),
        Value::Record(record) => put_compound(tag::RECORD, value, out, |out| {
            if def.fields().is_none() {
                out.put_varint(record.def.handle);
            }
            let mut values = record.values.iter();
            // A record that was made before its type was altered is stored in the layout that it has. Attributes keep
            // their places, so it then reads as any other value from before the change does.
            let layout = if def.fields().is_none() || (def.oid == record.def.oid && def.oid != crate::oid::RECORD) {
                record.def
            } else {
                def
            };
            for field in stored_fields(layout) {
                put_column(field.unwrap_or(def), field.and_then(|_| values.next()).unwrap_or(&Value::Null), out);
            }
        }),
        Value::Range(range) => put_nested(tag::RANGE, out, |out| {
            if def.order != Order::Range {
                out.put_varint(range.def.handle);
            }
            out.push(range.flags());
            for end in range.values() {
                put_column(range.subtype(), end, out);
            }
        }),
        Value::Large(large) => put_large(&large.stored, out),
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => put_column(def, value, out),
    }
}

pub fn put_large(value: &LargeValueRef, out: &mut Vec<u8>) {
    put_nested(tag::LARGE, out, |out| value.encode(out));
}

/// One column of a row, as it is stored.
#[derive(Clone, Copy)]
pub struct StoredColumn<'a> {
    /// All its bytes, from its tag on.
    pub bytes: &'a [u8],
    pub payload: &'a [u8],
}

impl StoredColumn<'_> {
    pub fn as_large(&self) -> Result<Option<LargeValueRef>> {
        (self.bytes[0] == tag::LARGE).then(|| LargeValueRef::decode(self.payload)).transpose()
    }

    /// Whether a large value could be this one: it has the same form and length.
    pub fn may_equal(&self, large: &LargeValueRef) -> bool {
        (large.tag, large.bytes) == (self.bytes[0], self.payload.len())
    }

    /// The reference to put in its place, once its payload has been stored under this number.
    pub fn stored_apart(&self, tree: TreeId, number: u64) -> LargeValueRef {
        let (tag, bytes) = (self.bytes[0], self.payload.len());
        let text = crate::buffer::as_text(self.payload).filter(|_| tag == tag::TEXT);
        LargeValueRef { tree, number, tag, bytes, chars: text.map_or(bytes, |text| text.chars().count()) }
    }
}

/// Splits a row into its columns.
pub fn columns(row: &[u8]) -> Result<Vec<StoredColumn<'_>>> {
    let mut reader = RowReader::new(row)?;
    (0..reader.remaining).map(|_| reader.read_stored()).collect()
}

pub(crate) fn is_flat(tag: u8) -> bool {
    matches!(tag, tag::TEXT | tag::BYTES)
}

/// The value with this tag and payload. Text and bytes take the buffer over.
pub(crate) fn from_payload(tag: u8, payload: Vec<u8>, def: &'static TypeDef) -> Result<Value> {
    let mut value = Value::Null;
    match tag {
        tag::TEXT => value = Value::Text(Text::from_stored(payload).ok_or_else(not_text)?),
        tag::BYTES => value = payload.into(),
        tag::LARGE => return Err(Error::corrupted("a large value refers to another")),
        _ => read_payload(tag, &payload, def, &mut value)?,
    }
    Ok(value)
}

fn not_text() -> Error {
    Error::corrupted("stored text is not UTF-8")
}

/// The type at each position of a stored record, or `None` where an attribute was dropped.
fn stored_fields(def: &TypeDef) -> impl Iterator<Item = Option<&'static TypeDef>> + use<> {
    let (fields, dropped) =
        if let TypeKind::Row { fields, dropped } = def.kind { (fields, dropped) } else { (&[][..], &[][..]) };
    let mut live = fields.iter().map(|field| field.ty.def());
    (0..fields.len() + dropped.len()).map(move |place| if dropped.contains(&place) { None } else { live.next() })
}

fn put_compound(tag: u8, value: &Value, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>) + Send) {
    offload_if_heavy(value.cost(), || put_nested(tag, out, payload));
}

/// Writes a length-prefixed payload whose length is known only afterwards: the length is appended, then rotated to the front.
fn put_nested(tag: u8, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>)) {
    out.push(tag);
    let start = out.len();
    payload(out);
    let end = out.len();
    out.put_varint((end - start) as u64);
    let count_bytes = out.len() - end;
    out[start..].rotate_right(count_bytes);
}

/// Walks a row's columns. Past the last one it reads NULLs.
#[derive(Clone, Copy)]
pub struct RowReader<'a> {
    bytes: Reader<'a>,
    remaining: usize,
}

impl<'a> RowReader<'a> {
    #[inline]
    pub fn new(row: &'a [u8]) -> Result<Self> {
        let mut bytes = Reader::new(row);
        Ok(RowReader { remaining: bytes.varint_as()?, bytes })
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// Skips this many columns.
    #[inline(always)]
    pub fn skip(&mut self, columns: usize) -> Result<()> {
        let columns = columns.min(self.remaining);
        self.remaining -= columns;
        let mut rest = self.bytes.rest();
        for _ in 0..columns {
            // Branches, unlike a table of sizes, let the processor run ahead of the loads.
            rest = match rest {
                [tag::INT32, _, _, _, _, after @ ..] => after,
                [tag::INT64 | tag::FLOAT, _, _, _, _, _, _, _, _, after @ ..] => after,
                [tag::DECIMAL32, _, _, _, _, _, after @ ..] => after,
                [tag::NULL | tag::FALSE | tag::TRUE, after @ ..] => after,
                [tag, after @ ..]
                    if let Some(after) = tag.checked_sub(tag::SHORT_TEXT).and_then(|len| after.get(len.into()..)) =>
                {
                    after
                }
                _ => after_column(rest)?,
            };
        }
        self.bytes = Reader::new(rest);
        Ok(())
    }

    #[inline(always)]
    pub fn read_into(&mut self, def: &'static TypeDef, slot: &mut Value) -> Result<()> {
        if self.remaining == 0 {
            *slot = Value::Null;
            return Ok(());
        }
        self.remaining -= 1;
        self.bytes = Reader::new(read_column(self.bytes.rest(), def, slot)?);
        Ok(())
    }

    /// The next column, which the row must have, without decoding it.
    #[inline]
    pub fn read_stored(&mut self) -> Result<StoredColumn<'a>> {
        self.remaining -= 1;
        let rest = self.bytes.rest();
        let payload = payload(self.bytes.u8()?, &mut self.bytes)?;
        Ok(StoredColumn { bytes: &rest[..rest.len() - self.bytes.rest().len()], payload })
    }

    #[inline(always)]
    pub fn is_at_null(&self) -> bool {
        self.bytes.rest().first() == Some(&tag::NULL)
    }

    /// The next column, if it is stored as an integer.
    #[inline(always)]
    pub fn int(&self) -> Option<i64> {
        let (&tag, payload) = self.bytes.rest().split_first()?;
        read_int(tag, &mut Reader::new(payload))
    }

    /// Whether the next column is the same text as a value, if that can be told without decoding it.
    #[inline(always)]
    pub fn equals_text(&self, other: &Value) -> Option<bool> {
        let ((&tag, rest), Value::Text(other)) = (self.bytes.rest().split_first()?, other) else { return None };
        match tag.checked_sub(tag::SHORT_TEXT) {
            Some(len) => {
                Some(usize::from(len) == other.len() && rest.iter().zip(other.as_bytes()).all(|(a, b)| a == b))
            }
            None => compare_text(tag, Reader::new(rest), Order::Text, other.as_bytes()).map(Ordering::is_eq),
        }
    }

    /// How the next column compares with a value, if that can be told without decoding it.
    #[inline(always)]
    pub fn compare(&self, order: Order, other: &Value) -> Option<Ordering> {
        let (&tag, payload) = self.bytes.rest().split_first()?;
        let mut bytes = Reader::new(payload);
        match other {
            Value::Int(other) if matches!(order, Order::Int) => Some(self.int()?.cmp(other)),
            Value::Numeric(other) => read_decimal(tag, &mut bytes)?.compare(other.as_decimal()?),
            Value::Text(other) => compare_text(tag, bytes, order, other.as_bytes()),
            _ => None,
        }
    }
}

#[inline]
fn payload<'a>(tag: u8, bytes: &mut Reader<'a>) -> Result<&'a [u8]> {
    match tag::payload_bytes(tag) {
        Some(len) => bytes.bytes(len.into()),
        None => bytes.counted(),
    }
}

fn after_column(bytes: &[u8]) -> Result<&[u8]> {
    let mut reader = Reader::new(bytes);
    payload(reader.u8()?, &mut reader).map(|_| reader.rest())
}

#[inline(always)]
fn read_int(tag: u8, bytes: &mut Reader) -> Option<i64> {
    match tag {
        tag::INT32 => bytes.array().ok().map(|n| i32::from_le_bytes(n).into()),
        tag::INT64 => bytes.array().ok().map(i64::from_le_bytes),
        tag::INT16 => bytes.array().ok().map(|n| i16::from_le_bytes(n).into()),
        _ => None,
    }
}

#[inline(always)]
fn read_decimal(tag: u8, bytes: &mut Reader) -> Option<Decimal> {
    let width = match tag {
        tag::DECIMAL32 => tag::INT32,
        tag::DECIMAL64 => tag::INT64,
        _ => return None,
    };
    Some(Decimal { scale: bytes.u8().ok()?, coefficient: read_int(width, bytes)? })
}

#[inline]
fn compare_text(tag: u8, mut bytes: Reader, order: Order, other: &[u8]) -> Option<Ordering> {
    let own = payload(tag, &mut bytes).ok()?;
    let (own, other) = match (tag, order) {
        (tag::TEXT | tag::SHORT_TEXT.., Order::Text) => (own, other),
        (tag::TEXT | tag::SHORT_TEXT.., Order::PaddedText) => {
            (string::unpadded_bytes(own), string::unpadded_bytes(other))
        }
        (tag::PADDED_TEXT, Order::PaddedText) => {
            let mut head = Reader::new(own);
            (head.varint().ok().map(|_| head.rest())?, string::unpadded_bytes(other))
        }
        _ => return None,
    };
    Some(own.first().cmp(&other.first()).then_with(|| own.cmp(other)))
}

/// Decodes one column into `slot`, and returns the bytes that follow it.
#[inline(always)]
fn read_column<'a>(column: &'a [u8], def: &'static TypeDef, slot: &mut Value) -> Result<&'a [u8]> {
    let mut bytes = Reader::new(column);
    match bytes.u8()? {
        tag if let Some(n) = read_int(tag, &mut bytes) => slot.set_int(n),
        tag if let Some(n) = read_decimal(tag, &mut bytes) => slot.set_decimal(n),
        tag::NULL if slot.is_null() => {}
        tag::FLOAT if let Value::Float(x) = slot => *x = f64::from_le_bytes(bytes.array()?),
        tag @ tag::SHORT_TEXT.. => read_text(bytes.bytes((tag - tag::SHORT_TEXT).into())?, 0, slot)?,
        tag => read_payload(tag, payload(tag, &mut bytes)?, def, slot)?,
    }
    Ok(bytes.rest())
}

fn read_text(head: &[u8], spaces: usize, slot: &mut Value) -> Result<()> {
    let head = crate::buffer::as_text(head).ok_or_else(not_text)?;
    slot.set_padded_text(head, spaces);
    Ok(())
}

fn read_payload(tag: u8, payload: &[u8], def: &'static TypeDef, slot: &mut Value) -> Result<()> {
    let mut bytes = Reader::new(payload);
    match tag {
        tag::NULL => *slot = Value::Null,
        tag::FALSE | tag::TRUE => *slot = Value::Bool(tag == tag::TRUE),
        tag::FLOAT => *slot = Value::Float(f64::from_le_bytes(bytes.array()?)),
        tag::INTERVAL => *slot = Interval::from_bytes(bytes.array()?).into(),
        tag::TEXT => read_text(payload, 0, slot)?,
        tag::PADDED_TEXT => {
            let spaces = bytes.varint_as::<u32>()?;
            read_text(bytes.rest(), spaces as usize, slot)?;
        }
        tag::BYTES => slot.set_bytes(payload),
        tag::LARGE => *slot = Value::Large(Arc::new(LargeValue { def, stored: LargeValueRef::decode(payload)? })),
        tag::NUMERIC => *slot = Numeric::from_stored(payload)?.into(),
        // A scan reads row after row into one register, whose array and items then need no new memory.
        tag::ARRAY
            if let Value::Array(array) = slot
                && let Some(array) = Arc::get_mut(array).filter(|it| it.items.len() <= MAX_REUSED_ITEMS) =>
        {
            offload_if_heavy(payload.len(), || read_array(bytes, def, array))?
        }
        _ => *slot = offload_if_heavy(payload.len(), || read_compound(tag, bytes, def))?,
    }
    Ok(())
}

fn read_compound(tag: u8, mut bytes: Reader, def: &'static TypeDef) -> Result<Value> {
    Ok(match tag {
        tag::ARRAY => {
            let mut array = Array::new(def, Vec::new());
            read_array(bytes, def, &mut array)?;
            array.into()
        }
        tag::RECORD => {
            let def = if def.fields().is_some() { def.ty().base().def() } else { read_type(&mut bytes)? };
            let mut values = Vec::new();
            for field in stored_fields(def) {
                match field {
                    // The attribute was added after this value was stored.
                    _ if bytes.is_empty() => values.extend(field.map(|_| Value::Null)),
                    Some(field) => values.push(read_nested(&mut bytes, field)?),
                    None => _ = self::payload(bytes.u8()?, &mut bytes)?,
                }
            }
            Record { def, values }.into()
        }
        tag::RANGE => {
            let def = if def.order == Order::Range { def.ty().base().def() } else { read_type(&mut bytes)? };
            let bounds = Range::read_bounds(bytes.u8()?, || read_nested(&mut bytes, crate::range::subtype_of(def)))?;
            Range { def, bounds }.into()
        }
        _ => return Err(Error::corrupted(format!("a stored column has the unknown tag {tag}"))),
    })
}

/// Overwrites all of `array`.
fn read_array(mut bytes: Reader, def: &'static TypeDef, array: &mut Array) -> Result<()> {
    array.element = def.base().item().map_or_else(|| read_type(&mut bytes), Ok)?;
    array.dims.clear();
    for _ in 0..bytes.varint()? {
        array.dims.push(Dimension { len: bytes.u32()? as i32, lower: bytes.u32()? as i32 });
    }
    let mut count = 0;
    while !bytes.is_empty() {
        if count == array.items.len() {
            array.items.push(Value::Null);
        }
        read_nested_into(&mut bytes, array.element, &mut array.items[count])?;
        count += 1;
    }
    array.items.truncate(count);
    Ok(())
}

/// Reads the type that a value of a pseudo-type, such as an anonymous record, is stored with. Only temporary files hold
/// those.
fn read_type(bytes: &mut Reader) -> Result<&'static TypeDef> {
    let handle = bytes.varint()?;
    let builtin = u32::try_from(handle).ok().and_then(|oid| crate::lookup(base::Oid(oid)));
    builtin
        .or_else(|| crate::intern::by_handle(crate::DefinitionId(handle)))
        .ok_or_else(|| Error::corrupted("a stored value has an unknown type"))
}

fn read_nested(bytes: &mut Reader, def: &'static TypeDef) -> Result<Value> {
    let mut value = Value::Null;
    read_nested_into(bytes, def, &mut value).map(|()| value)
}

fn read_nested_into(bytes: &mut Reader, def: &'static TypeDef, slot: &mut Value) -> Result<()> {
    base::stack::check()?;
    *bytes = Reader::new(read_column(bytes.rest(), def, slot)?);
    if let Value::Large(_) = slot {
        return Err(Error::corrupted("a part of a stored value refers to a large one"));
    }
    Ok(())
}
