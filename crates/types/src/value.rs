//! [`Value`]: one SQL value in memory, like PostgreSQL's `Datum`, but tagged with its physical representation.

use std::sync::Arc;

use crate::{Array, Bytes, Decimal, Interval, LargeValue, Numeric, Range, Record, Text};

/// `==` means "identical", as for two constants in a plan. SQL's equality is [`Order`](crate::Order).
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// Integers, OIDs, `"char"`, `tid` (the row id), dates (days) and timestamps (microseconds), both since 2000.
    Int(i64),
    /// A `real` is held widened.
    Float(f64),
    Numeric(Numeric),
    Text(Text),
    /// Also `jsonb`, and an enum's key.
    Bytes(Bytes),
    Interval(Interval),
    /// Also a multirange.
    Array(Arc<Array>),
    Record(Arc<Record>),
    Range(Arc<Range>),
    /// Not read yet. Only the executor's registers and its temporary files hold one.
    Large(Arc<LargeValue>),
}

const _: () = assert!(size_of::<Value>() == 24);

macro_rules! accessors {
    ($($name:ident -> $result:ty: $variant:ident($inner:ident) => $get:expr;)*) => {$(
        /// Panics on any other shape, NULL included: types are checked before anything runs.
        #[inline]
        #[track_caller]
        pub fn $name(&self) -> $result {
            match self {
                Value::$variant($inner) => $get,
                _ => self.mistyped(stringify!($variant)),
            }
        }
    )*};
}

impl Value {
    /// A compound value names its own type, which need not be the very definition that its column has. Whoever keeps the
    /// value for long must [pin](crate::Pins) these.
    pub fn for_each_type_within(&self, visit: &mut dyn FnMut(crate::DefinitionId)) {
        let (def, parts): (_, &mut dyn Iterator<Item = &Value>) = match self {
            Value::Array(array) => (array.element, &mut array.items.iter()),
            Value::Record(record) => (record.def, &mut record.values.iter()),
            Value::Range(range) => (range.def, &mut range.bounds.iter().flatten().map(|bound| &bound.value)),
            _ => return,
        };
        visit(def.ty().handle());
        for part in parts {
            part.for_each_type_within(visit);
        }
    }

    accessors! {
        as_bool -> bool: Bool(b) => *b;
        as_int -> i64: Int(n) => *n;
        as_float -> f64: Float(x) => *x;
        as_numeric -> &Numeric: Numeric(n) => n;
        as_str -> &str: Text(text) => text;
        as_bytes -> &[u8]: Bytes(bytes) => bytes;
        as_interval -> Interval: Interval(span) => *span;
        as_array -> &Array: Array(array) => array;
        as_record -> &Record: Record(record) => record;
        as_range -> &Range: Range(range) => range;
    }

    #[cold]
    #[track_caller]
    fn mistyped(&self, wanted: &str) -> ! {
        panic!("expected a value of shape {wanted}, found {:?}", std::mem::discriminant(self))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    #[inline]
    pub fn text(text: impl Into<Text>) -> Value {
        Value::Text(text.into())
    }

    /// The one value of type `void`.
    pub fn void() -> Value {
        Value::Text(Text::default())
    }

    #[inline(always)]
    pub fn set_int(&mut self, n: i64) {
        match self {
            Value::Int(slot) => *slot = n,
            _ => *self = Value::Int(n),
        }
    }

    #[inline(always)]
    pub fn set_decimal(&mut self, n: Decimal) {
        match self {
            Value::Numeric(slot) => slot.set(n),
            _ => *self = Value::Numeric(n.into()),
        }
    }

    /// Becomes a clone of `other`. A number overwrites a number in place, which saves dropping the old value.
    #[inline]
    pub fn set(&mut self, other: &Value) {
        match other {
            Value::Int(n) => self.set_int(*n),
            Value::Numeric(n) if let Some(n) = n.as_decimal() => self.set_decimal(n),
            _ => *self = other.clone(),
        }
    }

    /// Becomes a clone of `new` if that owns no memory, and has the shape that this has. It is for a value that has just been
    /// computed, and copies it field by field, as it was written: moving it whole would stall the processor.
    #[inline(always)]
    pub fn try_overwrite(&mut self, new: &Value) -> bool {
        match (self, new) {
            (Value::Int(slot), Value::Int(n)) => *slot = *n,
            (Value::Bool(slot), Value::Bool(b)) => *slot = *b,
            (Value::Float(slot), Value::Float(x)) => *slot = *x,
            (Value::Numeric(slot), Value::Numeric(n)) => return slot.try_overwrite(n),
            _ => return false,
        }
        true
    }

    /// Overwrites the value, reusing its buffer if it has one to itself.
    #[inline]
    pub fn set_text(&mut self, text: &str) {
        self.set_padded_text(text, 0);
    }

    #[inline]
    pub fn set_padded_text(&mut self, head: &str, spaces: usize) {
        if !matches!(self, Value::Text(_)) {
            *self = Value::Text(Text::default());
        }
        if let Value::Text(slot) = self {
            slot.assign_padded(head, spaces);
        }
    }

    #[inline]
    pub fn set_bytes(&mut self, bytes: &[u8]) {
        match self {
            Value::Bytes(slot) => slot.assign(bytes),
            _ => *self = Value::Bytes(bytes.into()),
        }
    }

    /// Roughly the memory that the value holds, itself included.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        if let Value::Int(_) = self { size_of::<Value>() } else { self.memory_bytes_of_any() }
    }

    fn memory_bytes_of_any(&self) -> usize {
        size_of::<Value>()
            + match self {
                Value::Text(text) => text.len(),
                Value::Bytes(bytes) => bytes.len(),
                Value::Numeric(n) => n.heap_bytes(),
                Value::Array(array) => array.items.iter().map(Value::memory_bytes).sum(),
                Value::Record(record) => record.values.iter().map(Value::memory_bytes).sum(),
                Value::Range(range) => size_of::<Range>() + range.values().map(Value::memory_bytes).sum::<usize>(),
                Value::Large(_) => size_of::<LargeValue>(),
                _ => 0,
            }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
            (Value::Numeric(a), Value::Numeric(b)) => a == b && a.scale() == b.scale(),
            (Value::Text(a), Value::Text(b)) => a == b,
            (Value::Bytes(a), Value::Bytes(b)) => a == b,
            (Value::Interval(a), Value::Interval(b)) => a == b,
            (Value::Array(a), Value::Array(b)) => a == b,
            (Value::Record(a), Value::Record(b)) => a == b,
            (Value::Range(a), Value::Range(b)) => a == b,
            (Value::Large(a), Value::Large(b)) => a.stored == b.stored,
            _ => false,
        }
    }
}

macro_rules! conversions {
    ($($from:ty: |$it:ident| $value:expr;)*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from($it: $from) -> Value {
                $value
            }
        }
    )*};
}

conversions! {
    bool: |b| Value::Bool(b);
    i16: |n| Value::Int(n.into());
    i32: |n| Value::Int(n.into());
    i64: |n| Value::Int(n);
    base::Oid: |oid| Value::Int(oid.0.into());
    f64: |x| Value::Float(x);
    Numeric: |n| Value::Numeric(n);
    Text: |text| Value::Text(text);
    &str: |text| Value::text(text);
    String: |text| Value::text(text);
    &[u8]: |bytes| Value::Bytes(bytes.into());
    Vec<u8>: |bytes| Value::Bytes(bytes.into());
    Interval: |span| Value::Interval(span);
    Array: |array| Value::Array(Arc::new(array));
    Record: |record| Value::Record(Arc::new(record));
    Range: |range| Value::Range(Arc::new(range));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}
