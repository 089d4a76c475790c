//! `oidvector` and `int2vector`: the catalogs' arrays of one dimension and no NULLs.

use std::cmp::Ordering;

use base::{Oid, Result, bail};
use types::{Array, ObjectKind, Value};

use crate::{Call, Function, builtins, unlisted};

macro_rules! comparisons {
    ($($name:literal $symbol:literal $test:ident),*) => {
        builtins! { $(immutable $name operator $symbol (a: OIDVECTOR, b: OIDVECTOR) -> BOOL { compare(a, b).$test() })* }
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    comparisons! {
        "oidvectoreq" "=" is_eq, "oidvectorne" "<>" is_ne, "oidvectorlt" "<" is_lt, "oidvectorle" "<=" is_le,
        "oidvectorgt" ">" is_gt, "oidvectorge" ">=" is_ge
    },
    builtins! {
        immutable "btoidvectorcmp" (a: OIDVECTOR, b: OIDVECTOR) -> INT4 { compare(a, b) as i64 }
        stable "oidvectortypes" [call] (oids: OIDVECTOR) -> TEXT {
            let name = |oid: i64| match call.env.object_name(ObjectKind::Type, Oid(oid as u32)) {
                Some(name) => name,
                None => if oid == 0 { "-" } else { "???" }.to_owned(),
            };
            Vec::from_iter(numbers(oids).map(name)).join(", ")
        }
    },
];

unlisted! {
    /// `ARRAY[...]::oidvector`. No other array has this cast.
    AS_OIDVECTOR = { immutable "oidvector" cast Explicit [call, args] (array: ANYARRAY) -> OIDVECTOR { checked(call, array).map(|()| args[0].clone())? } }
    AS_INT2VECTOR = { immutable "int2vector" cast Explicit [call, args] (array: ANYARRAY) -> INT2VECTOR { checked(call, array).map(|()| args[0].clone())? } }
}

fn checked(call: &Call, array: &Array) -> Result<()> {
    if array.dims.len() != 1 || array.items.iter().any(Value::is_null) {
        bail!(DATATYPE_MISMATCH, "array is not a valid {}", call.function.result);
    }
    Ok(())
}

fn numbers(vector: &Array) -> impl Iterator<Item = i64> {
    vector.items.iter().filter(|item| !item.is_null()).map(Value::as_int)
}

/// Unlike among arrays, the shorter is the lesser, and bounds do not count.
fn compare(a: &Array, b: &Array) -> Ordering {
    a.items.len().cmp(&b.items.len()).then_with(|| numbers(a).cmp(numbers(b)))
}
