//! The row form: a column count, then a tag and a payload for each column.
//!
//! Tags make a row readable without its schema, so adding and dropping columns rewrites nothing. Numbers take their
//! type's full width, so changing one never resizes the row.

use base::codec::{Put, Reader};
use base::{Error, Result};

use crate::{Array, Dimension, Interval, Kind, Numeric, Order, Range, Record, TypeDef, Value, string};

mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const INT16: u8 = 3;
    pub const INT32: u8 = 4;
    pub const INT64: u8 = 5;
    pub const FLOAT: u8 = 6;
    pub const INTERVAL: u8 = 7;
    /// The payload sizes of the tags above. Those below have a counted payload.
    pub const FIXED_BYTES: [u8; 8] = [0, 0, 0, 2, 4, 8, 8, 16];
    pub const TEXT: u8 = 8;
    /// A count of trailing blanks, and the text before them.
    pub const PADDED_TEXT: u8 = 9;
    pub const BYTES: u8 = 10;
    pub const NUMERIC: u8 = 11;
    pub const ARRAY: u8 = 12;
    pub const RECORD: u8 = 13;
    pub const RANGE: u8 = 14;
    /// From here up: text, with its length in the tag.
    pub const SHORT_TEXT: u8 = 128;
}

/// Appends a whole row.
pub fn encode(defs: &[&TypeDef], values: &[Value], out: &mut Vec<u8>) {
    debug_assert_eq!(defs.len(), values.len());
    put_count(values.len(), out);
    defs.iter().zip(values).for_each(|(def, value)| put_column(def, value, out));
}

/// A column to decode.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub column: usize,
    pub register: usize,
    pub def: &'static TypeDef,
}

/// Decodes `wanted`, which is in the order of the columns, and returns the row's column count.
/// A column past that count reads as NULL.
#[inline]
pub fn decode(row: &[u8], wanted: &[Wanted], registers: &mut [Value]) -> Result<usize> {
    let mut reader = RowReader::new(row)?;
    let count = reader.remaining();
    let mut next = 0;
    for &Wanted { column, register, def } in wanted {
        for _ in next..column {
            reader.skip()?;
        }
        reader.read_into(def, &mut registers[register])?;
        next = column + 1;
    }
    Ok(count)
}

/// Starts a row, which `count` columns must follow: from [`put_column`], or copied from [`RowReader::skip`].
#[inline]
pub fn put_count(count: usize, out: &mut Vec<u8>) {
    out.put_varint(count as u64);
}

#[inline]
pub fn put_column(def: &TypeDef, value: &Value, out: &mut Vec<u8>) {
    let mut put = |tag, payload: &[u8]| {
        out.push(tag);
        out.put(payload);
    };
    match *value {
        Value::Null => out.push(tag::NULL),
        Value::Bool(b) => out.push(tag::FALSE + u8::from(b)),
        Value::Int(n) if def.len <= 2 && i64::from(n as i16) == n => put(tag::INT16, &(n as i16).to_le_bytes()),
        Value::Int(n) if def.len <= 4 && i64::from(n as i32) == n => put(tag::INT32, &(n as i32).to_le_bytes()),
        Value::Int(n) => put(tag::INT64, &n.to_le_bytes()),
        Value::Float(x) => put(tag::FLOAT, &x.to_le_bytes()),
        _ => put_wide_column(def, value, out),
    }
}

fn put_wide_column(def: &TypeDef, value: &Value, out: &mut Vec<u8>) {
    let def = def.base();
    match value {
        Value::Interval(span) => {
            out.push(tag::INTERVAL);
            out.put(&span.to_bytes());
        }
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
        Value::Array(array) => put_nested(tag::ARRAY, out, |out| {
            if def.item().is_none() {
                out.put_varint(array.element.handle);
            }
            put_count(array.dims.len(), out);
            for dim in &array.dims {
                out.put_u32(dim.len as u32);
                out.put_u32(dim.lower as u32);
            }
            array.items.iter().for_each(|item| put_column(def.item().unwrap_or(array.element), item, out));
        }),
        Value::Record(record) => put_nested(tag::RECORD, out, |out| {
            if def.fields().is_none() {
                out.put_varint(record.def.handle);
            }
            let mut values = record.values.iter();
            for field in stored_fields(if def.fields().is_some() { def } else { record.def }) {
                put_column(field.unwrap_or(def), field.and_then(|_| values.next()).unwrap_or(&Value::Null), out);
            }
        }),
        Value::Range(range) => put_nested(tag::RANGE, out, |out| {
            if def.order != Order::Range {
                out.put_varint(range.def.handle);
            }
            out.push(range.flags());
            range.values().for_each(|end| put_column(range.subtype(), end, out));
        }),
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => put_column(def, value, out),
    }
}

/// The type at each place of a stored record, or `None` where an attribute was dropped.
fn stored_fields(def: &TypeDef) -> impl Iterator<Item = Option<&'static TypeDef>> + use<> {
    let (fields, dropped) =
        if let Kind::Row { fields, dropped } = def.kind { (fields, dropped) } else { (&[][..], &[][..]) };
    let mut live = fields.iter().map(|field| field.ty.def());
    (0..fields.len() + dropped.len()).map(move |place| if dropped.contains(&place) { None } else { live.next() })
}

/// Writes a counted payload whose length is known only afterwards.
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

    /// Passes a column, and returns its encoding.
    #[inline]
    pub fn skip(&mut self) -> Result<&'a [u8]> {
        if self.remaining == 0 {
            return Ok(&[tag::NULL]);
        }
        self.remaining -= 1;
        let start = self.bytes.rest();
        let tag = self.bytes.u8()?;
        payload(tag, &mut self.bytes)?;
        Ok(&start[..start.len() - self.bytes.rest().len()])
    }

    #[inline]
    pub fn read_into(&mut self, def: &'static TypeDef, slot: &mut Value) -> Result<()> {
        if self.remaining == 0 {
            *slot = Value::Null;
            return Ok(());
        }
        self.remaining -= 1;
        read_column(&mut self.bytes, def, slot)
    }
}

#[inline]
fn payload<'a>(tag: u8, bytes: &mut Reader<'a>) -> Result<&'a [u8]> {
    match tag::FIXED_BYTES.get(usize::from(tag)) {
        Some(&len) => bytes.bytes(len.into()),
        None if tag >= tag::SHORT_TEXT => bytes.bytes((tag - tag::SHORT_TEXT).into()),
        None => bytes.counted(),
    }
}

#[inline]
fn read_column(bytes: &mut Reader, def: &'static TypeDef, slot: &mut Value) -> Result<()> {
    match bytes.u8()? {
        tag::INT32 => slot.set_int(i32::from_le_bytes(bytes.array()?).into()),
        tag::INT64 => slot.set_int(i64::from_le_bytes(bytes.array()?)),
        tag => return read_payload(tag, payload(tag, bytes)?, def, slot),
    }
    Ok(())
}

fn read_payload(tag: u8, payload: &[u8], def: &'static TypeDef, slot: &mut Value) -> Result<()> {
    let mut bytes = Reader::new(payload);
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Error::corrupted("stored text is not UTF-8"));
    match tag {
        tag::NULL => *slot = Value::Null,
        tag::FALSE | tag::TRUE => *slot = Value::Bool(tag == tag::TRUE),
        tag::INT16 => slot.set_int(i16::from_le_bytes(bytes.array()?).into()),
        tag::FLOAT => *slot = Value::Float(f64::from_le_bytes(bytes.array()?)),
        tag::INTERVAL => *slot = Interval::from_bytes(bytes.array()?).into(),
        tag::TEXT | tag::SHORT_TEXT.. => slot.set_text(text(payload)?),
        tag::PADDED_TEXT => {
            let spaces = bytes.varint_as::<u32>()?;
            slot.set_padded_text(text(bytes.rest())?, spaces as usize);
        }
        tag::BYTES => slot.set_bytes(payload),
        tag::NUMERIC => *slot = Numeric::from_stored(payload)?.into(),
        tag::ARRAY => {
            let mut array = Array::new(def.base().item().map_or_else(|| read_type(&mut bytes), Ok)?, Vec::new());
            for _ in 0..bytes.varint()? {
                array.dims.push(Dimension { len: bytes.u32()? as i32, lower: bytes.u32()? as i32 });
            }
            while !bytes.is_empty() {
                array.items.push(read_nested(&mut bytes, array.element)?);
            }
            *slot = array.into();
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
            *slot = Record { def, values }.into();
        }
        tag::RANGE => {
            let def = if def.order == Order::Range { def.ty().base().def() } else { read_type(&mut bytes)? };
            let bounds = Range::read_bounds(bytes.u8()?, || read_nested(&mut bytes, crate::range::subtype_of(def)))?;
            *slot = Range { def, bounds }.into();
        }
        _ => return Err(Error::corrupted(format!("a stored column has the unknown tag {tag}"))),
    }
    Ok(())
}

/// Only a value of a pseudo-type names its type, and only temporary files hold those.
fn read_type(bytes: &mut Reader) -> Result<&'static TypeDef> {
    crate::intern::by_handle(bytes.varint()?).ok_or_else(|| Error::corrupted("a stored value has an unknown type"))
}

fn read_nested(bytes: &mut Reader, def: &'static TypeDef) -> Result<Value> {
    base::stack::check()?;
    let mut value = Value::Null;
    read_column(bytes, def, &mut value)?;
    Ok(value)
}
