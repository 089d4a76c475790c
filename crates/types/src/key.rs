//! Order-preserving (memcomparable) keys: bytes that `memcmp` sorts as SQL sorts the values. MyRocks and CockroachDB encode
//! index keys in the same way. It lets the B+tree and the sorter compare keys without knowing any types.
//!
//! ```text
//! -300   7D FE D4       an integer is one byte for its sign and length, then its significant bytes, big-endian
//!   -1   7F
//!    0   80
//!    5   81 05
//!  300   82 01 2C
//! 'ab'   40 61 62 00    text ends with a zero, so it sorts before 'abc' whatever column follows
//! NULL   00 or FF       for NULLS FIRST or NULLS LAST
//! ```
//!
//! A key of several columns is their encodings one after another. A descending column has every bit inverted.
//!
//! KEY1. No column's encoding is a prefix of another's, so columns concatenate, and anything may follow them.
//! KEY2. A value's first byte is neither [`NULL_FIRST`] nor [`NULL_LAST`], in either direction.
//! KEY3. The encoding depends on the [`Order`] alone, so a `bigint` can bound an index on an `integer`.

use crate::cost::offload_if_heavy;
use crate::order::float_rank;
use crate::{Order, Value};

pub const NULL_FIRST: u8 = 0x00;
pub const NULL_LAST: u8 = 0xFF;
/// Precedes every encoding whose own first byte could be anything, to keep KEY2.
const PRESENT: u8 = 0x40;
/// The first byte of the integer zero. A positive integer adds its length, and a negative one subtracts its length plus one.
const ZERO: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyColumn {
    pub order: Order,
    pub descending: bool,
    pub nulls_first: bool,
}

impl KeyColumn {
    pub fn ascending(order: Order) -> KeyColumn {
        KeyColumn { order, descending: false, nulls_first: false }
    }

    #[inline]
    pub fn encode(self, value: &Value, out: &mut Vec<u8>) {
        let start = out.len();
        match value {
            Value::Null => return out.push(if self.nulls_first { NULL_FIRST } else { NULL_LAST }),
            Value::Int(n) if !matches!(self.order, Order::Unsigned) => put_int(*n, out),
            Value::Text(_) if matches!(self.order, Order::Text | Order::PaddedText) => {
                put_other(self.order, value, out)
            }
            Value::Text(_) | Value::Bytes(_) | Value::Array(_) | Value::Record(_) => put_paced(self.order, value, out),
            _ => put_other(self.order, value, out),
        }
        if self.descending {
            invert(&mut out[start..]);
        }
        debug_assert!(!matches!(out[start], NULL_FIRST | NULL_LAST), "KEY2: a value's key starts as a NULL's does");
    }

    /// Whether no two values share a key, so that [`decode`](Self::decode) can give the value back.
    pub fn is_lossless(self) -> bool {
        matches!(self.order.for_equality(), Order::Bool | Order::Int | Order::Text)
    }

    /// Takes this column off the front of `key`. `None` if the key is damaged.
    #[inline]
    pub fn decode(self, key: &mut &[u8], slot: &mut Value) -> Option<()> {
        let (&first, rest) = key.split_first()?;
        let flip = if self.descending { u8::MAX } else { 0 };
        let len = match self.order {
            _ if first == NULL_FIRST || first == NULL_LAST => {
                *slot = Value::Null;
                0
            }
            Order::Int => {
                let (len, fill) =
                    (first ^ flip).checked_sub(ZERO).map_or_else(|| (ZERO - 1 - (first ^ flip), -1), |len| (len, 0));
                slot.set_int(rest.get(..len.into())?.iter().fold(fill, |n, &byte| n << 8 | i64::from(byte ^ flip)));
                len.into()
            }
            Order::Bool => {
                *slot = Value::Bool(rest.first()? ^ flip != 0);
                1
            }
            _ => {
                let end_of = |bytes: &[u8]| bytes.iter().position(|&byte| byte == flip);
                let sort_key_len = if self.order == Order::Text { 0 } else { end_of(rest)? + 1 };
                let text = &rest[sort_key_len..][..end_of(&rest[sort_key_len..])?];
                let upright = self.descending.then(|| text.iter().map(|byte| !byte).collect::<Vec<_>>());
                slot.set_text(str::from_utf8(upright.as_deref().unwrap_or(text)).ok()?);
                sort_key_len + text.len() + 1
            }
        };
        *key = &rest[len..];
        Some(())
    }
}

pub(crate) fn invert(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}

/// Appends an integer: its sign and length in one byte, then only the significant bytes.
#[inline]
pub(crate) fn put_int(n: i64, out: &mut Vec<u8>) {
    let len = 8 - (n ^ (n >> 63)).leading_zeros() as u8 / 8;
    let mut bytes = [if n < 0 { ZERO - 1 - len } else { ZERO + len }; 9];
    bytes[1..].copy_from_slice(&(n as u64).unbounded_shl(64 - 8 * u32::from(len)).to_be_bytes());
    let end = out.len() + 1 + usize::from(len);
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

/// Appends a byte string and a terminating zero. The bytes 00 and 01 are escaped as 01 01 and 01 02, which keeps their order.
pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        if byte <= 1 { out.extend([1, byte + 1]) } else { out.push(byte) }
    }
    out.push(0);
}

/// Like [`put_other`], for encodings that take more work than a copy. A large value parks the task.
fn put_paced(order: Order, value: &Value, out: &mut Vec<u8>) {
    offload_if_heavy(value.cost(), || put_other(order, value, out));
}

fn put_other(order: Order, value: &Value, out: &mut Vec<u8>) {
    out.push(PRESENT);
    match value {
        Value::Null => unreachable!("the caller encodes NULL"),
        Value::Large(_) => unreachable!("a large value is loaded before it becomes a key"),
        Value::Bool(b) => out.push(u8::from(*b)),
        Value::Int(n) => out.extend(n.to_be_bytes()),
        Value::Float(x) => out.extend(float_rank(*x).to_be_bytes()),
        Value::Numeric(n) => n.put_key(out),
        Value::Text(text) if order.uncollated() == Order::Caseless => {
            let lower = crate::DefaultCollation::current().lower(text);
            if let Some(collation) = order.collation() {
                collation.put_sort_key(&lower, out);
            }
            put_bytes(lower.as_bytes(), out);
        }
        Value::Text(text) => {
            if let Order::Collated { collation, .. } = order {
                collation.put_sort_key(order.significant(text), out);
                if !collation.spec().deterministic {
                    return;
                }
            }
            // Text never holds a zero byte.
            out.extend_from_slice(order.significant(text).as_bytes());
            out.push(0);
        }
        Value::Bytes(_) if order.uncollated() == Order::Jsonb => {
            crate::json::put_key(crate::json::Jsonb::of(value), order.collation(), out)
        }
        Value::Range(range) => {
            out.push(range.bounds.is_some().into());
            for bound in range.bounds.iter().flatten() {
                out.push((1 + bound.infinity()) as u8);
                KeyColumn::ascending(range.subtype().order()).encode(&bound.value, out);
                out.push((1 + bound.offset_from_value()) as u8);
            }
        }
        Value::Bytes(bytes) => put_bytes(bytes, out),
        Value::Interval(span) => out.extend((span.span_micros() ^ i128::MIN).to_be_bytes()),
        Value::Array(array) => {
            let column = KeyColumn::ascending(order.of_items(array));
            for item in &array.items {
                column.encode(item, out);
            }
            out.push(0);
            for n in array.shape() {
                put_int(n.into(), out);
            }
        }
        Value::Record(record) => {
            // NULLs at the end are left out, so that adding an attribute to a type changes no key.
            let count = record.values.iter().rposition(|field| !field.is_null()).map_or(0, |last| last + 1);
            for (def, field) in record.fields().take(count) {
                match field {
                    Value::Null => out.push(NULL_LAST - 1),
                    _ => KeyColumn::ascending(def.order()).encode(field, out),
                }
            }
            out.push(NULL_LAST);
        }
    }
}
