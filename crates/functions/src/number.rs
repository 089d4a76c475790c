//! Arithmetic, rounding, series, and casts between numbers.

use base::{Result, bail, error};
use types::{Numeric, PlainEnv, Type, Value};

use crate::function::division_by_zero;
use crate::{Arithmetic, Function, IntWidth, Intrinsic, builtins};

macro_rules! integer_operators {
    ($prefix:literal $left:ident $right:ident $result:ident $width:ident $($op:ident $suffix:literal $symbol:literal)*) => {
        integer_operators!(@each $prefix $left $right $result $width
            Add "pl" "+" Subtract "mi" "-" Multiply "mul" "*" Divide "div" "/" $($op $suffix $symbol)*)
    };
    (@each $prefix:literal $left:ident $right:ident $result:ident $width:ident $($op:ident $suffix:literal $symbol:literal)*) => {
        &[$(Function::infix(
            concat!($prefix, $suffix),
            $symbol,
            &[Type::$left, Type::$right],
            Type::$result,
            Some(Intrinsic::Integer(Arithmetic::$op, IntWidth::$width)),
            |_, args| Arithmetic::$op.apply(args[0].as_int(), args[1].as_int(), IntWidth::$width).map(Value::Int),
        )),*]
    };
}

macro_rules! decimal_operators {
    ($($op:ident $name:literal $symbol:literal)*) => {
        &[$(Function::infix(
            $name,
            $symbol,
            &[Type::NUMERIC, Type::NUMERIC],
            Type::NUMERIC,
            Some(Intrinsic::Decimal(Arithmetic::$op)),
            |_, args| Arithmetic::$op.apply_exactly(args[0].as_numeric(), args[1].as_numeric()).map(Value::Numeric),
        )),*]
    };
}

macro_rules! integer_functions {
    ($name:literal $type:ident $width:ident $rust:ty) => {
        builtins! {
            immutable (concat!($name, "um")) operator "-" (n: $type) -> $type {
                Arithmetic::Subtract.apply(0, n, IntWidth::$width)?
            }
            immutable (concat!($name, "up")) operator "+" (n: $type) -> $type { n }
            immutable "abs" operator "@" (n: $type) -> $type {
                Arithmetic::Multiply.apply(n, n.signum(), IntWidth::$width)?
            }
            immutable "mod" (a: $type, b: $type) -> $type { Arithmetic::Modulo.apply(a, b, IntWidth::$width)? }
            immutable (concat!($name, "and")) operator "&" (a: $type, b: $type) -> $type { a & b }
            immutable (concat!($name, "or")) operator "|" (a: $type, b: $type) -> $type { a | b }
            immutable (concat!($name, "xor")) operator "#" (a: $type, b: $type) -> $type { a ^ b }
            immutable (concat!($name, "not")) operator "~" (n: $type) -> $type { !n }
            immutable (concat!($name, "shl")) operator "<<" (n: $type, bits: INT4) -> $type {
                (n << shift(bits, IntWidth::$width)) as $rust
            }
            immutable (concat!($name, "shr")) operator ">>" (n: $type, bits: INT4) -> $type {
                n >> shift(bits, IntWidth::$width)
            }
            immutable "float4" cast Implicit (n: $type) -> FLOAT4 { f64::from(n as f32) }
            immutable "float8" cast Implicit (n: $type) -> FLOAT8 { n as f64 }
            immutable "numeric" cast Implicit (n: $type) -> NUMERIC { Numeric::from(n) }
            immutable $name cast Assignment (x: FLOAT4) -> $type { float_to_int(x, IntWidth::$width)? }
            immutable $name cast Assignment (x: FLOAT8) -> $type { float_to_int(x, IntWidth::$width)? }
            immutable $name cast Assignment (n: NUMERIC) -> $type {
                numeric_to_int(n, IntWidth::$width)?
            }
            immutable (concat!($name, "abs")) (n: $type) -> $type { Arithmetic::Multiply.apply(n, n.signum(), IntWidth::$width)? }
            immutable (concat!($name, "larger")) (a: $type, b: $type) -> $type { a.max(b) }
            immutable (concat!($name, "smaller")) (a: $type, b: $type) -> $type { a.min(b) }
        }
    };
}

macro_rules! float_operators {
    ($prefix:literal $left:ident $right:ident $result:ident $narrow:ident) => {
        builtins! {
            immutable (concat!($prefix, "pl")) operator "+" (a: $left, b: $right) -> $result {
                $narrow(float_add(a, b)?)?
            }
            immutable (concat!($prefix, "mi")) operator "-" (a: $left, b: $right) -> $result {
                $narrow(float_add(a, -b)?)?
            }
            immutable (concat!($prefix, "mul")) operator "*" (a: $left, b: $right) -> $result {
                $narrow(check_float_range(a * b, a.is_infinite() || b.is_infinite(), a == 0.0 || b == 0.0)?)?
            }
            immutable (concat!($prefix, "div")) operator "/" (a: $left, b: $right) -> $result {
                $narrow(check_float_range(a / divisor(a, b)?, a.is_infinite(), a == 0.0 || b.is_infinite())?)?
            }
        }
    };
}

macro_rules! integer_frames {
    ($($type:ident $offset:ident),*) => {
        builtins! {$(
            immutable "in_range" (value: $type, base: $type, offset: $offset, sub: BOOL, less: BOOL) -> BOOL {
                if offset < 0 {
                    return Err(invalid_frame_offset());
                }
                within_frame(i128::from(value).cmp(&(i128::from(base) + i128::from(if sub { -offset } else { offset }))), less)
            }
        )*}
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    integer_frames!(INT2 INT2, INT2 INT4, INT2 INT8, INT4 INT2, INT4 INT4, INT4 INT8, INT8 INT8),
    integer_operators!("int2" INT2 INT2 INT2 Int2 Modulo "mod" "%"),
    integer_operators!("int4" INT4 INT4 INT4 Int4 Modulo "mod" "%"),
    integer_operators!("int8" INT8 INT8 INT8 Int8 Modulo "mod" "%"),
    integer_operators!("int24" INT2 INT4 INT4 Int4),
    integer_operators!("int42" INT4 INT2 INT4 Int4),
    integer_operators!("int28" INT2 INT8 INT8 Int8),
    integer_operators!("int82" INT8 INT2 INT8 Int8),
    integer_operators!("int48" INT4 INT8 INT8 Int8),
    integer_operators!("int84" INT8 INT4 INT8 Int8),
    integer_functions!("int2" INT2 Int2 i16),
    integer_functions!("int4" INT4 Int4 i32),
    integer_functions!("int8" INT8 Int8 i64),
    float_operators!("float4" FLOAT4 FLOAT4 FLOAT4 single),
    float_operators!("float48" FLOAT4 FLOAT8 FLOAT8 double),
    float_operators!("float84" FLOAT8 FLOAT4 FLOAT8 double),
    float_operators!("float8" FLOAT8 FLOAT8 FLOAT8 double),
    decimal_operators!(Add "numeric_add" "+" Subtract "numeric_sub" "-" Multiply "numeric_mul" "*" Divide "numeric_div" "/" Modulo "numeric_mod" "%"),
    BUILTINS,
];

static BUILTINS: &[Function] = builtins! {
    immutable "int2" cast Assignment (n: INT4) -> INT2 { IntWidth::Int2.check(n)? }
    immutable "int2" cast Assignment (n: INT8) -> INT2 { IntWidth::Int2.check(n)? }
    immutable "int4" cast Assignment (n: INT8) -> INT4 { IntWidth::Int4.check(n)? }
    immutable "int4" cast Explicit (b: BOOL) -> INT4 { i64::from(b) }
    immutable "bool" cast Explicit (n: INT4) -> BOOL { n != 0 }
    immutable "float4" cast Assignment (x: FLOAT8) -> FLOAT4 { single(x)? }
    immutable "float4" cast Implicit (n: NUMERIC) -> FLOAT4 { numeric_to_float(n, Type::FLOAT4)? }
    immutable "float8" cast Implicit (n: NUMERIC) -> FLOAT8 { numeric_to_float(n, Type::FLOAT8)? }
    immutable "numeric" cast Assignment (x: FLOAT4) -> NUMERIC { float_to_numeric(x, true)? }
    immutable "numeric" cast Assignment (x: FLOAT8) -> NUMERIC { float_to_numeric(x, false)? }

    immutable "float4um" operator "-" (x: FLOAT4) -> FLOAT4 { -x }
    immutable "float8um" operator "-" (x: FLOAT8) -> FLOAT8 { -x }
    immutable "float4up" operator "+" (x: FLOAT4) -> FLOAT4 { x }
    immutable "float8up" operator "+" (x: FLOAT8) -> FLOAT8 { x }
    immutable "abs" operator "@" (x: FLOAT4) -> FLOAT4 { x.abs() }
    immutable "abs" operator "@" (x: FLOAT8) -> FLOAT8 { x.abs() }
    immutable "round" (x: FLOAT8) -> FLOAT8 { x.round_ties_even() }
    immutable "trunc" (x: FLOAT8) -> FLOAT8 { x.trunc() }
    immutable "floor" (x: FLOAT8) -> FLOAT8 { x.floor() }
    immutable "ceil" (x: FLOAT8) -> FLOAT8 { x.ceil() }
    immutable "ceiling" (x: FLOAT8) -> FLOAT8 { x.ceil() }
    immutable "sign" (x: FLOAT8) -> FLOAT8 { f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)) }

    immutable "mod" (a: NUMERIC, b: NUMERIC) -> NUMERIC { a.remainder(b)? }
    immutable "div" (a: NUMERIC, b: NUMERIC) -> NUMERIC { a.whole_quotient(b)? }
    immutable "numeric_uminus" operator "-" (n: NUMERIC) -> NUMERIC { n.negated() }
    immutable "numeric_uplus" operator "+" (n: NUMERIC) -> NUMERIC { n.clone() }
    immutable "abs" operator "@" (n: NUMERIC) -> NUMERIC { n.abs() }
    immutable "sign" (n: NUMERIC) -> NUMERIC { if n.is_nan() { Numeric::NAN } else { i64::from(n.signum()).into() } }
    immutable "round" (n: NUMERIC) -> NUMERIC { n.round(0)? }
    immutable "round" (n: NUMERIC, scale: INT4) -> NUMERIC { n.round(scale)? }
    immutable "trunc" (n: NUMERIC) -> NUMERIC { n.truncate(0)? }
    immutable "trunc" (n: NUMERIC, scale: INT4) -> NUMERIC { n.truncate(scale)? }
    immutable "floor" (n: NUMERIC) -> NUMERIC { n.floor()? }
    immutable "ceil" (n: NUMERIC) -> NUMERIC { n.negated().floor()?.negated() }
    immutable "ceiling" (n: NUMERIC) -> NUMERIC { n.negated().floor()?.negated() }
    immutable "scale" (n: NUMERIC) -> INT4 { n.is_finite().then(|| i64::from(n.scale())) }
    immutable "min_scale" (n: NUMERIC) -> INT4 { n.is_finite().then(|| i64::from(n.min_scale())) }
    immutable "trim_scale" (n: NUMERIC) -> NUMERIC {
        if n.is_finite() { n.round(n.min_scale().into())? } else { n.clone() }
    }
    immutable "numeric_inc" (n: NUMERIC) -> NUMERIC { n.plus(&1i64.into())? }
    immutable "int4inc" (n: INT4) -> INT4 { IntWidth::Int4.check(n + 1)? }
    immutable "int8inc" (n: INT8) -> INT8 { Arithmetic::Add.apply(n, 1, IntWidth::Int8)? }
    immutable "int8dec" (n: INT8) -> INT8 { Arithmetic::Subtract.apply(n, 1, IntWidth::Int8)? }
    immutable "booland_statefunc" (a: BOOL, b: BOOL) -> BOOL { a && b }
    immutable "boolor_statefunc" (a: BOOL, b: BOOL) -> BOOL { a || b }
    immutable "pg_lsn" (n: NUMERIC) -> PG_LSN { crate::system::advance(0, n)? }

    immutable "in_range" (value: FLOAT4, base: FLOAT4, offset: FLOAT8, sub: BOOL, less: BOOL) -> BOOL {
        float_in_range(value, base, offset, sub, less)?
    }
    immutable "in_range" (value: FLOAT8, base: FLOAT8, offset: FLOAT8, sub: BOOL, less: BOOL) -> BOOL {
        float_in_range(value, base, offset, sub, less)?
    }
    immutable "in_range" (value: NUMERIC, base: NUMERIC, offset: NUMERIC, sub: BOOL, less: BOOL) -> BOOL {
        if offset.is_nan() || offset.signum() < 0 {
            return Err(invalid_frame_offset());
        }
        let bound = if sub { base.minus(offset)? } else { base.plus(offset)? };
        bound.is_nan() && !base.is_nan() && !value.is_nan()
            || within_frame(if value.is_nan() { value.cmp(base) } else { value.cmp(&bound) }, less)
    }

    immutable "generate_series" (from: INT4, to: INT4) -> INT4 rows { series(from, to, 1)? }
    immutable "generate_series" (from: INT8, to: INT8) -> INT8 rows { series(from, to, 1)? }
    immutable "generate_series" (from: INT4, to: INT4, step: INT4) -> INT4 rows { series(from, to, step)? }
    immutable "generate_series" (from: INT8, to: INT8, step: INT8) -> INT8 rows { series(from, to, step)? }
    immutable "generate_series" (from: NUMERIC, to: NUMERIC) -> NUMERIC rows { numeric_series(from, to, &1i64.into())? }
    immutable "generate_series" (from: NUMERIC, to: NUMERIC, step: NUMERIC) -> NUMERIC rows {
        numeric_series(from, to, step)?
    }
};

/// The processor's rule, which PostgreSQL exposes: only the low bits of the count matter.
fn shift(bits: i64, width: IntWidth) -> i64 {
    bits & if width == IntWidth::Int8 { 63 } else { 31 }
}

/// Reports overflow and underflow: an infinite or zero result that the operands do not account for.
pub(crate) fn check_float_range(x: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    if x.is_infinite() && !may_be_infinite {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow");
    } else if x == 0.0 && !may_be_zero {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: underflow");
    }
    Ok(x)
}

pub(crate) fn float_add(a: f64, b: f64) -> Result<f64> {
    check_float_range(a + b, a.is_infinite() || b.is_infinite(), true)
}

pub(crate) fn divisor(dividend: f64, divisor: f64) -> Result<f64> {
    if divisor == 0.0 && !dividend.is_nan() { Err(division_by_zero()) } else { Ok(divisor) }
}

pub(crate) fn single(x: f64) -> Result<f64> {
    check_float_range((x as f32).into(), x.is_infinite(), x == 0.0)
}

fn double(x: f64) -> Result<f64> {
    Ok(x)
}

fn float_to_int(x: f64, width: IntWidth) -> Result<i64> {
    match i64::try_from(x.round_ties_even() as i128) {
        Ok(whole) if !x.is_nan() => width.check(whole),
        _ => Err(width.out_of_range()),
    }
}

pub(crate) fn numeric_to_float(n: &Numeric, float: Type) -> Result<Value> {
    if float == Type::FLOAT8
        && let Some(x) = n.as_decimal().and_then(types::Decimal::to_float)
    {
        return Ok(x.into());
    }
    float.def().parse(&n.to_string(), &PlainEnv::default())
}

/// Keeps only the digits that the type guarantees.
fn float_to_numeric(x: f64, single: bool) -> Result<Numeric> {
    if !single && let Some(n) = types::Decimal::from_float(x) {
        return Ok(n.into());
    }
    let mut text = Vec::new();
    types::scalar::print_float(x, single, 0, &mut text);
    Numeric::parse(&String::from_utf8_lossy(&text))
}

pub(crate) fn zero_step() -> base::Error {
    error!(INVALID_PARAMETER_VALUE, "step size cannot equal zero")
}

pub(crate) fn series(from: i64, to: i64, step: i64) -> Result<impl Iterator<Item = Result<Value>>> {
    if step == 0 {
        return Err(zero_step());
    }
    let all = std::iter::successors(Some(from), move |n| n.checked_add(step));
    Ok(all.take_while(move |&n| if step > 0 { n <= to } else { n >= to }).map(|n| Ok(Value::Int(n))))
}

fn numeric_series(from: &Numeric, to: &Numeric, step: &Numeric) -> Result<impl Iterator<Item = Result<Value>> + use<>> {
    for (n, role) in [(from, "start value"), (to, "stop value"), (step, "step size")] {
        if !n.is_finite() {
            bail!(INVALID_PARAMETER_VALUE, "{role} cannot be {}", if n.is_nan() { "NaN" } else { "infinity" });
        }
    }
    let direction = step.signum().cmp(&0);
    let (to, step) = (to.clone(), step.clone());
    if direction.is_eq() {
        return Err(zero_step());
    }
    // A sum that overflows is past the end.
    let all = std::iter::successors(Some(from.clone()), move |last| last.plus(&step).ok());
    Ok(all.take_while(move |n| n.cmp(&to) != direction).map(|n| Ok(n.into())))
}

pub(crate) fn numeric_to_int(n: &Numeric, width: IntWidth) -> Result<i64> {
    width.check(n.to_int(width.type_name())?.ok_or_else(|| width.out_of_range())?)
}

pub(crate) fn invalid_frame_offset() -> base::Error {
    error!(INVALID_PRECEDING_OR_FOLLOWING_SIZE, "invalid preceding or following size in window function")
}

/// The answer of `check_float_range`, from how the value compares with the frame's bound.
pub(crate) fn within_frame(order: std::cmp::Ordering, less: bool) -> bool {
    if less { order.is_le() } else { order.is_ge() }
}

fn float_in_range(value: f64, base: f64, offset: f64, sub: bool, less: bool) -> Result<bool> {
    if offset.is_nan() || offset < 0.0 {
        return Err(invalid_frame_offset());
    } else if value.is_nan() || base.is_nan() {
        return Ok(within_frame(value.is_nan().cmp(&base.is_nan()), less));
    }
    // An infinite distance from an infinity reaches everything.
    let bound = if sub { base - offset } else { base + offset };
    Ok(value.partial_cmp(&bound).is_none_or(|order| within_frame(order, less)))
}
