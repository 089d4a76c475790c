//! Comparisons of rows whose fields may be of any types.

use std::cmp::Ordering;

use base::{Result, bail};
use types::{Derivation, Record, Value};

use crate::{Function, builtins};

macro_rules! comparisons {
    ($($suffix:literal $symbol:literal $orders:literal $test:ident;)*) => {
        builtins! {$(
            immutable (concat!("record_", $suffix)) operator $symbol (a: RECORD, b: RECORD) -> BOOL {
                compare(a, b, $orders)?.$test()
            }
        )*}
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    comparisons! {
        "eq" "=" false is_eq;
        "ne" "<>" false is_ne;
        "lt" "<" true is_lt;
        "le" "<=" true is_le;
        "gt" ">" true is_gt;
        "ge" ">=" true is_ge;
    },
    builtins! {
        immutable "btrecordcmp" (a: RECORD, b: RECORD) -> INT4 { compare(a, b, true)? as i32 }
        immutable "record_image_eq" operator "*=" (a: RECORD, b: RECORD) -> BOOL { compare_images(a, b)?.is_eq() }
        immutable "record_image_ne" operator "*<>" (a: RECORD, b: RECORD) -> BOOL { compare_images(a, b)?.is_ne() }
        immutable "record_image_lt" operator "*<" (a: RECORD, b: RECORD) -> BOOL { compare_images(a, b)?.is_lt() }
        immutable "record_image_le" operator "*<=" (a: RECORD, b: RECORD) -> BOOL { compare_images(a, b)?.is_le() }
        immutable "record_image_gt" operator "*>" (a: RECORD, b: RECORD) -> BOOL { compare_images(a, b)?.is_gt() }
        immutable "record_image_ge" operator "*>=" (a: RECORD, b: RECORD) -> BOOL { compare_images(a, b)?.is_ge() }
    },
];

macro_rules! array_comparisons {
    ($($suffix:literal $symbol:literal $orders:literal $test:ident;)*) => {
        builtins! {$(
            immutable (concat!("array_", $suffix)) operator $symbol [_call, args] (_a: ANYARRAY, _b: ANYARRAY) -> BOOL {
                compare_arrays(args[0], args[1], $orders)?.$test()
            }
        )*}
    };
}

/// Comparisons that replace the general ones for arrays of anonymous records, whose field types may turn out to differ.
pub static RECORD_ARRAY_COMPARISONS: &[Function] = array_comparisons! {
    "eq" "=" false is_eq;
    "ne" "<>" false is_ne;
    "lt" "<" true is_lt;
    "le" "<=" true is_le;
    "gt" ">" true is_gt;
    "ge" ">=" true is_ge;
};

fn compare_arrays(a: &Value, b: &Value, orders: bool) -> Result<Ordering> {
    for pair in a.as_array().items.iter().zip(&b.as_array().items) {
        let order = match pair {
            (Value::Record(x), Value::Record(y)) => compare(x, y, orders)?,
            (x, y) => x.is_null().cmp(&y.is_null()),
        };
        if order.is_ne() {
            return Ok(order);
        }
    }
    Ok(types::Order::Array.compare(a, b))
}

type Field<'a> = (&'static types::TypeDef, &'a Value);

/// Compares two records field by field. As in PostgreSQL, a mismatch of types is an error only if the comparison reaches it.
fn by_field(a: &Record, b: &Record, order: impl Fn(Field, Field) -> Result<Ordering>) -> Result<Ordering> {
    base::stack::check()?;
    for (number, (x, y)) in (1..).zip(a.fields().zip(b.fields())) {
        if x.0 != y.0 {
            let (x, y) = (x.0.sql_name, y.0.sql_name);
            bail!(DATATYPE_MISMATCH, "cannot compare dissimilar column types {x} and {y} at record column {number}");
        }
        let order = order(x, y)?;
        if order.is_ne() {
            return Ok(order);
        }
    }
    if a.values.len() != b.values.len() {
        bail!(DATATYPE_MISMATCH, "cannot compare record types with different numbers of columns");
    }
    Ok(Ordering::Equal)
}

pub(crate) fn compare(a: &Record, b: &Record, orders: bool) -> Result<Ordering> {
    by_field(a, b, |(def, x), (other, y)| match (x, y) {
        (Value::Record(x), Value::Record(y)) => compare(x, y, orders),
        (Value::Array(items), Value::Array(_)) if items.element.oid == types::oid::RECORD => {
            compare_arrays(x, y, orders)
        }
        _ if def.collation() != other.collation() && !x.is_null() && !y.is_null() => {
            Derivation::Conflict.require("string comparison").map(|_| Ordering::Equal)
        }
        _ => crate::require_comparable(def, orders).map(|()| def.compare(x, y)),
    })
}

/// Compares by stored representation, as `*=` does: 1.0 and 1.00 differ.
fn compare_images(a: &Record, b: &Record) -> Result<Ordering> {
    by_field(a, b, |(def, x), (_, y)| {
        let image = |value| {
            let mut bytes = Vec::new();
            types::row::put_column(def, value, &mut bytes);
            bytes
        };
        Ok(def.order().uncollated().compare(x, y).then_with(|| image(x).cmp(&image(y))))
    })
}
