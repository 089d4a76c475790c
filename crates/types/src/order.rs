//! How values compare and hash. [`key`](crate::key) encodes the same orders as bytes.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use crate::json::{self, Jsonb};
use crate::{Array, Ctype, DefaultCollation, Record, Value};

/// A sort order with its equality and hash: what a B-tree and a hash operator class give a type in PostgreSQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// SQL cannot compare these values.
    None,
    Bool,
    Int,
    /// An `Int` whose bits are read as a `u64`.
    Unsigned,
    /// NaN equals itself and follows every number; the zeros are equal.
    Float,
    Numeric,
    /// By code point.
    Text,
    /// Text whose trailing blanks do not count, as in `char(n)`.
    PaddedText,
    /// Text compared in lower case, as in `citext`.
    Caseless,
    /// Text by a language's rules.
    Collated {
        collation: crate::Collation,
        padded: bool,
    },
    /// Text in lower case, by a language's rules. As in PostgreSQL, only the same lower case is equal under any collation.
    CollatedCaseless(crate::Collation),
    Bytes,
    Interval,
    /// Item by item, with text by code point.
    Array,
    /// Item by item, with text by a language's rules.
    CollatedArray(crate::Collation),
    Record,
    Range,
    Jsonb,
    /// With its strings and keys by a language's rules.
    CollatedJsonb(crate::Collation),
}

impl Order {
    /// NULL equals NULL and follows everything else.
    #[inline(always)]
    pub fn compare(self, a: &Value, b: &Value) -> Ordering {
        match (a, b) {
            (Value::Int(a), Value::Int(b)) if !matches!(self, Order::Unsigned) => a.cmp(b),
            _ => self.compare_common(a, b),
        }
    }

    /// The commonest orders, kept apart from the rest so that they do not pay for its stack frame.
    fn compare_common(self, a: &Value, b: &Value) -> Ordering {
        match (a, b) {
            (Value::Text(a), Value::Text(b)) if matches!(self, Order::Text) => str::cmp(a, b),
            (Value::Numeric(a), Value::Numeric(b)) => a.cmp(b),
            _ => self.compare_any(a, b),
        }
    }

    /// Whether [`compare`](Self::compare) finds them equal. Texts of different lengths are told apart unread.
    #[inline(always)]
    pub fn equals(self, a: &Value, b: &Value) -> bool {
        match (a, b) {
            (Value::Text(a), Value::Text(b)) if matches!(self, Order::Text) => a == b,
            _ => self.compare(a, b).is_eq(),
        }
    }

    #[inline(never)]
    fn compare_any(self, a: &Value, b: &Value) -> Ordering {
        match (a, b) {
            (Value::Null, _) | (_, Value::Null) => a.is_null().cmp(&b.is_null()),
            (Value::Bool(a), _) => a.cmp(&b.as_bool()),
            (Value::Int(a), _) => (*a as u64).cmp(&(b.as_int() as u64)),
            (Value::Float(a), _) => float_rank(*a).cmp(&float_rank(b.as_float())),
            (Value::Numeric(a), _) => a.cmp(b.as_numeric()),
            (Value::Text(a), _) if let Order::Collated { collation, .. } = self => {
                collation.compare(self.significant(a), self.significant(b.as_str()))
            }
            (Value::Text(a), _) if let Order::CollatedCaseless(collation) = self => {
                let [a, b] = [a, b.as_str()].map(|text| DefaultCollation::current().lower(text));
                collation.compare_linguistically(&a, &b).then_with(|| a.cmp(&b))
            }
            (Value::Text(a), _) if self == Order::Caseless => match DefaultCollation::current() {
                default if default.collation().is_some() => default.lower(a).cmp(&default.lower(b.as_str())),
                _ => lowered(a).cmp(lowered(b.as_str())),
            },
            (Value::Text(a), _) => self.significant(a).cmp(self.significant(b.as_str())),
            (Value::Bytes(_), _) if self.uncollated() == Order::Jsonb => {
                json::compare(Jsonb::of(a), Jsonb::of(b), self.collation())
            }
            (Value::Range(a), _) => a.compare(b.as_range()),
            (Value::Bytes(a), _) => a[..].cmp(b.as_bytes()),
            (Value::Interval(a), _) => a.span_micros().cmp(&b.as_interval().span_micros()),
            (Value::Array(a), _) => compare_arrays(self.of_items(a), a, b.as_array()),
            (Value::Record(a), _) => compare_records(a, b.as_record()),
            (Value::Large(_), _) => unreachable!("a large value is loaded before it is compared"),
        }
    }

    /// Values that compare equal hash alike.
    pub fn hash(self, value: &Value, state: &mut impl Hasher) {
        match value {
            Value::Null => state.write_u8(0),
            Value::Large(_) => unreachable!("a large value is loaded before it is hashed"),
            Value::Bool(b) => b.hash(state),
            Value::Int(n) => n.hash(state),
            Value::Float(x) => float_rank(*x).hash(state),
            Value::Numeric(n) => n.hash(state),
            Value::Text(text)
                if let Order::Collated { collation, .. } = self
                    && !collation.spec().deterministic =>
            {
                collation.sort_key(self.significant(text)).hash(state);
            }
            Value::Text(text) if self.uncollated() == Order::Caseless => {
                DefaultCollation::current().lower(text).hash(state)
            }
            Value::Text(text) => self.significant(text).hash(state),
            Value::Bytes(_) if self.uncollated() == Order::Jsonb => json::hash(Jsonb::of(value), state),
            Value::Range(range) => {
                for end in range.values() {
                    range.subtype().hash(end, state);
                }
            }
            Value::Bytes(bytes) => bytes[..].hash(state),
            Value::Interval(span) => span.span_micros().hash(state),
            Value::Array(array) => {
                let order = self.of_items(array);
                for item in &array.items {
                    order.hash(item, state);
                }
            }
            Value::Record(record) => {
                for (def, field) in record.fields() {
                    def.hash(field, state);
                }
            }
        }
    }

    #[inline]
    pub(crate) fn significant(self, text: &str) -> &str {
        if self.uncollated() == Order::PaddedText { crate::string::unpadded(text) } else { text }
    }
}

fn lowered(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| Ctype::Simple.lower_char(c))
}

/// An integer that orders as the float does in SQL. A positive float gets its sign bit set, and a negative one has all its
/// bits inverted. Adding zero turns -0 into 0.
pub(crate) fn float_rank(x: f64) -> u64 {
    if x.is_nan() {
        return u64::MAX;
    }
    let bits = (x + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

fn compare_arrays(order: Order, a: &Array, b: &Array) -> Ordering {
    let mut items = a.items.iter().zip(&b.items).map(|(x, y)| order.compare(x, y));
    let first_difference = items.find(|order| order.is_ne());
    first_difference.unwrap_or_else(|| a.items.len().cmp(&b.items.len()).then_with(|| a.shape().cmp(b.shape())))
}

/// Anonymous records may turn out to have fields of different types. SQL's operators refuse those, but a hash table or a
/// sort has no way to, so here they are ordered by their types.
fn compare_records(a: &Record, b: &Record) -> Ordering {
    for ((def, x), (other, y)) in a.fields().zip(b.fields()) {
        let are_alike = def.base() == other.base()
            || matches!((x, y), (Value::Text(_), Value::Text(_)) | (Value::Int(_), Value::Int(_)));
        let order = if are_alike || x.is_null() || y.is_null() {
            def.compare(x, y)
        } else {
            def.base().oid.cmp(&other.base().oid)
        };
        if order.is_ne() {
            return order;
        }
    }
    a.values.len().cmp(&b.values.len())
}
