//! The transition, combine and final functions of built-in aggregates, under PostgreSQL's names, for use in CREATE AGGREGATE.

use base::{Result, error};
use types::{Array, Numeric, Type, Value};

use crate::statistics::{CoMoments, Moments};
use crate::{Arithmetic, Function, IntWidth, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "int2_sum" (sum: INT8?, n: INT2?) -> INT8 { sum.into_iter().chain(n).reduce(i64::wrapping_add) }
    immutable "int4_sum" (sum: INT8?, n: INT4?) -> INT8 { sum.into_iter().chain(n).reduce(i64::wrapping_add) }
    immutable "int8_sum" (sum: NUMERIC?, n: INT8?) -> NUMERIC {
        match (sum, n.map(Numeric::from)) {
            (Some(sum), Some(n)) => Some(sum.plus(&n)?),
            (sum, n) => n.or(sum.cloned()),
        }
    }
    immutable "int2int4_sum" (state: INT8_ARRAY) -> INT8 {
        let [count, sum] = items(state)?.each_ref().map(Value::as_int);
        (count != 0).then_some(sum)
    }
    immutable "int8inc_any" (count: INT8, _value: ANY) -> INT8 { Arithmetic::Add.apply(count, 1, IntWidth::Int8)? }
    immutable "int8inc_float8_float8" (count: INT8, _y: FLOAT8, _x: FLOAT8) -> INT8 {
        Arithmetic::Add.apply(count, 1, IntWidth::Int8)?
    }
    immutable "int2_avg_accum" (state: INT8_ARRAY, n: INT2) -> INT8_ARRAY { count_in(state, n)? }
    immutable "int4_avg_accum" (state: INT8_ARRAY, n: INT4) -> INT8_ARRAY { count_in(state, n)? }
    immutable "int8_avg" (state: INT8_ARRAY) -> NUMERIC {
        let [count, sum] = items(state)?.each_ref().map(Value::as_int);
        (count != 0).then(|| Numeric::from(sum).divided_by(&count.into())).transpose()?
    }
    immutable "float4_accum" (state: FLOAT8_ARRAY, x: FLOAT4) -> FLOAT8_ARRAY { accumulate(state, x)? }
    immutable "float8_accum" (state: FLOAT8_ARRAY, x: FLOAT8) -> FLOAT8_ARRAY { accumulate(state, x)? }
    immutable "float8_avg" (state: FLOAT8_ARRAY) -> FLOAT8 {
        Some(moments(state)?).filter(|all| all.count != 0.0).map(|all| all.sum / all.count)
    }
    immutable "float8_combine" (a: FLOAT8_ARRAY, b: FLOAT8_ARRAY) -> FLOAT8_ARRAY {
        let Moments { count, sum, squares } = combine(moments(a)?, moments(b)?);
        floats(&[count, sum, squares])
    }
    immutable "float8_regr_accum" (state: FLOAT8_ARRAY, y: FLOAT8, x: FLOAT8) -> FLOAT8_ARRAY {
        let mut all = pairs(state)?;
        all.add(y, x).map(|()| from_pairs(all))?
    }
    immutable "float8_regr_combine" (a: FLOAT8_ARRAY, b: FLOAT8_ARRAY) -> FLOAT8_ARRAY {
        let (a, b) = (pairs(a)?, pairs(b)?);
        let products = a.products + b.products + between([a.x, b.x], [a.y, b.y]);
        from_pairs(CoMoments { x: combine(a.x, b.x), y: combine(a.y, b.y), products })
    }
    immutable "float8larger" (a: FLOAT8, b: FLOAT8) -> FLOAT8 { if a.is_nan() || a > b { a } else { b } }
    immutable "float8smaller" (a: FLOAT8, b: FLOAT8) -> FLOAT8 { if b.is_nan() || a < b { a } else { b } }
    immutable "numeric_larger" (a: NUMERIC, b: NUMERIC) -> NUMERIC { a.max(b).clone() }
    immutable "numeric_smaller" (a: NUMERIC, b: NUMERIC) -> NUMERIC { b.min(a).clone() }
};

macro_rules! extremes {
    ($($stem:literal $type:ident),*) => {
        &[$(extremes!(@one concat!($stem, "larger"), $type, is_gt), extremes!(@one concat!($stem, "smaller"), $type, is_lt)),*]
    };
    (@one $name:expr, $type:ident, $wins:ident) => {
        Function::plain($name, &[Type::$type, Type::$type], Type::$type, crate::Body::Scalar(|call, args| {
            let ty = call.arg_types[0];
            crate::require_comparable(ty.def(), true)?;
            ty.derivation().require("string comparison")?;
            Ok(args[usize::from(!ty.def().compare(args[0], args[1]).$wins())].clone())
        }))
    };
}

/// The transition functions of `max` and `min`.
pub(crate) static EXTREMES: &[Function] = extremes! {
    "float4" FLOAT4, "oid" OID, "tid" TID, "xid8_" XID8, "pg_lsn_" PG_LSN, "text_" TEXT, "bpchar_" BPCHAR, "bytea_" BYTEA,
    "date_" DATE, "time_" TIME, "timetz_" TIMETZ, "timestamp_" TIMESTAMP, "timestamptz_" TIMESTAMPTZ, "interval_" INTERVAL,
    "network_" INET, "enum_" ANYENUM, "array_" ANYARRAY
};

fn items<const N: usize>(state: &Array) -> Result<&[Value; N]> {
    let items = state.items.as_array().filter(|items| !items.iter().any(Value::is_null));
    items.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "expected an array of {N} numbers"))
}

fn count_in(state: &Array, n: i64) -> Result<Array> {
    let [count, sum] = items(state)?.each_ref().map(Value::as_int);
    Ok(Array::new(Type::INT8.def(), vec![count.wrapping_add(1).into(), sum.wrapping_add(n).into()]))
}

fn floats(numbers: &[f64]) -> Array {
    Array::new(Type::FLOAT8.def(), numbers.iter().copied().map(Value::from).collect())
}

fn moments(state: &Array) -> Result<Moments> {
    let [count, sum, squares] = items(state)?.each_ref().map(Value::as_float);
    Ok(Moments { count, sum, squares })
}

fn accumulate(state: &Array, x: f64) -> Result<Array> {
    let mut all = moments(state)?;
    all.add(x).map(|()| floats(&[all.count, all.sum, all.squares]))
}

fn pairs(state: &Array) -> Result<CoMoments> {
    let [count, x, xx, y, yy, products] = items(state)?.each_ref().map(Value::as_float);
    Ok(CoMoments { x: Moments { count, sum: x, squares: xx }, y: Moments { count, sum: y, squares: yy }, products })
}

fn from_pairs(CoMoments { x, y, products }: CoMoments) -> Array {
    floats(&[x.count, x.sum, x.squares, y.sum, y.squares, products])
}

/// What the distance between two parts' means adds to a sum of products.
fn between(x: [Moments; 2], y: [Moments; 2]) -> f64 {
    let distance = |[a, b]: [Moments; 2]| a.sum / a.count - b.sum / b.count;
    let [m, n] = x.map(|part| part.count);
    if m == 0.0 || n == 0.0 { 0.0 } else { m * n * distance(x) * distance(y) / (m + n) }
}

fn combine(a: Moments, b: Moments) -> Moments {
    Moments { count: a.count + b.count, sum: a.sum + b.sum, squares: a.squares + b.squares + between([a, b], [a, b]) }
}
