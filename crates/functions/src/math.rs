//! Mathematical functions.

use std::f64::consts::{PI, TAU};

use base::{Error, Result, bail, error};
use types::{Env, Numeric, Random};

use crate::number::{check_float_range, numeric_to_int};
use crate::{Function, IntWidth, builtins};

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "pi" () -> FLOAT8 { PI }
    immutable "sqrt" operator "|/" (x: FLOAT8) -> FLOAT8 {
        if x < 0.0 {
            bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "cannot take square root of a negative number");
        }
        x.sqrt()
    }
    immutable "cbrt" operator "||/" (x: FLOAT8) -> FLOAT8 { x.cbrt() }
    immutable "power" operator "^" (x: FLOAT8, y: FLOAT8) -> FLOAT8 { power(x, y)? }
    immutable "pow" (x: FLOAT8, y: FLOAT8) -> FLOAT8 { power(x, y)? }
    immutable "exp" (x: FLOAT8) -> FLOAT8 { check_float_range(x.exp(), x.is_infinite(), x.is_infinite())? }
    immutable "ln" (x: FLOAT8) -> FLOAT8 { positive(x)?.ln() }
    immutable "log" (x: FLOAT8) -> FLOAT8 { positive(x)?.log10() }
    immutable "log10" (x: FLOAT8) -> FLOAT8 { positive(x)?.log10() }
    immutable "erf" (x: FLOAT8) -> FLOAT8 { libm::erf(x) }
    immutable "erfc" (x: FLOAT8) -> FLOAT8 { libm::erfc(x) }
    immutable "gamma" (x: FLOAT8) -> FLOAT8 {
        let is_pole = x <= 0.0 && x.floor() == x;
        check_float_range(if is_pole { f64::INFINITY } else { libm::tgamma(x) }, x == f64::INFINITY, false)?
    }
    immutable "lgamma" (x: FLOAT8) -> FLOAT8 { check_float_range(libm::lgamma(x), x.is_infinite(), true)? }

    immutable "degrees" (x: FLOAT8) -> FLOAT8 { check_float_range(x / RADIANS_PER_DEGREE, x.is_infinite(), x == 0.0)? }
    immutable "radians" (x: FLOAT8) -> FLOAT8 { check_float_range(x * RADIANS_PER_DEGREE, x.is_infinite(), x == 0.0)? }
    immutable "sin" (x: FLOAT8) -> FLOAT8 { finite(x)?.sin() }
    immutable "cos" (x: FLOAT8) -> FLOAT8 { finite(x)?.cos() }
    immutable "tan" (x: FLOAT8) -> FLOAT8 { finite(x)?.tan() }
    immutable "cot" (x: FLOAT8) -> FLOAT8 { 1.0 / finite(x)?.tan() }
    immutable "asin" (x: FLOAT8) -> FLOAT8 { within_one(x)?.asin() }
    immutable "acos" (x: FLOAT8) -> FLOAT8 { within_one(x)?.acos() }
    immutable "atan" (x: FLOAT8) -> FLOAT8 { x.atan() }
    immutable "atan2" (y: FLOAT8, x: FLOAT8) -> FLOAT8 { y.atan2(x) }
    immutable "sind" (x: FLOAT8) -> FLOAT8 { sine_and_cosine(x)?.0 }
    immutable "cosd" (x: FLOAT8) -> FLOAT8 { sine_and_cosine(x)?.1 }
    immutable "tand" (x: FLOAT8) -> FLOAT8 { ratio_in_degrees(x, |(sine, cosine)| sine / cosine)? }
    immutable "cotd" (x: FLOAT8) -> FLOAT8 { ratio_in_degrees(x, |(sine, cosine)| cosine / sine)? }
    immutable "asind" (x: FLOAT8) -> FLOAT8 { arcsine_degrees(within_one(x)?.abs()).copysign(x) }
    immutable "acosd" (x: FLOAT8) -> FLOAT8 {
        if within_one(x)? > 0.5 { x.acos() / 0.5f64.acos() * 60.0 } else { 90.0 - arcsine_degrees(x.abs()).copysign(x) }
    }
    immutable "atand" (x: FLOAT8) -> FLOAT8 { x.atan() / 1f64.atan() * 45.0 }
    immutable "atan2d" (y: FLOAT8, x: FLOAT8) -> FLOAT8 { y.atan2(x) / 1f64.atan() * 45.0 }
    immutable "sinh" (x: FLOAT8) -> FLOAT8 { x.sinh() }
    immutable "cosh" (x: FLOAT8) -> FLOAT8 { x.cosh() }
    immutable "tanh" (x: FLOAT8) -> FLOAT8 { x.tanh() }
    immutable "asinh" (x: FLOAT8) -> FLOAT8 { libm::asinh(x) }
    immutable "acosh" (x: FLOAT8) -> FLOAT8 { if x < 1.0 { Err(outside_domain()) } else { Ok(libm::acosh(x)) }? }
    immutable "atanh" (x: FLOAT8) -> FLOAT8 { libm::atanh(within_one(x)?) }

    immutable "sqrt" (n: NUMERIC) -> NUMERIC { n.sqrt()? }
    immutable "exp" [call] (n: NUMERIC) -> NUMERIC { n.exp(call.env)? }
    immutable "ln" [call] (n: NUMERIC) -> NUMERIC { n.ln(call.env)? }
    immutable "log" [call] (n: NUMERIC) -> NUMERIC { n.log(&10i64.into(), call.env)? }
    immutable "log10" [call] (n: NUMERIC) -> NUMERIC { n.log(&10i64.into(), call.env)? }
    immutable "log" [call] (base: NUMERIC, n: NUMERIC) -> NUMERIC { n.log(base, call.env)? }
    immutable "power" operator "^" [call] (x: NUMERIC, y: NUMERIC) -> NUMERIC { x.power(y, call.env)? }
    immutable "pow" [call] (x: NUMERIC, y: NUMERIC) -> NUMERIC { x.power(y, call.env)? }
    immutable "factorial" [call] (n: INT8) -> NUMERIC {
        const LARGEST: i64 = 32_177;
        match n {
            ..0 => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "factorial of a negative number is undefined"),
            0..=LARGEST => Numeric::factorial(n as u32, call.env)?,
            _ => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format"),
        }
    }

    immutable "gcd" (a: INT4, b: INT4) -> INT4 { narrow(gcd(a, b), IntWidth::Int4)? }
    immutable "gcd" (a: INT8, b: INT8) -> INT8 { narrow(gcd(a, b), IntWidth::Int8)? }
    immutable "gcd" [call] (a: NUMERIC, b: NUMERIC) -> NUMERIC { numeric_gcd(a, b, call.env)? }
    immutable "lcm" (a: INT4, b: INT4) -> INT4 { narrow(lcm(a, b), IntWidth::Int4)? }
    immutable "lcm" (a: INT8, b: INT8) -> INT8 { narrow(lcm(a, b), IntWidth::Int8)? }
    immutable "lcm" [call] (a: NUMERIC, b: NUMERIC) -> NUMERIC {
        match numeric_gcd(a, b, call.env)? {
            divisor if divisor.signum() == 0 => divisor,
            divisor => a.whole_quotient(&divisor)?.times(b)?.abs().round(divisor.scale().into())?,
        }
    }

    immutable "width_bucket" (x: FLOAT8, low: FLOAT8, high: FLOAT8, count: INT4) -> INT4 {
        check_buckets(count, [x, low, high].iter().any(|x| x.is_nan()), low.is_finite() && high.is_finite(), low == high)?;
        bucket(&x, &low, &high, count, || {
            let scale = if (high - low).is_finite() { 1.0 } else { 0.5 };
            Ok((count as f64 * ((x * scale - low * scale) / (high * scale - low * scale))) as i64)
        })?
    }
    immutable "width_bucket" (x: NUMERIC, low: NUMERIC, high: NUMERIC, count: INT4) -> INT4 {
        check_buckets(count, [x, low, high].iter().any(|x| x.is_nan()), low.is_finite() && high.is_finite(), low == high)?;
        bucket(x, low, high, count, || {
            numeric_to_int(&x.minus(low)?.times(&count.into())?.whole_quotient(&high.minus(low)?)?, IntWidth::Int4)
        })?
    }

    volatile "setseed" [call] (seed: FLOAT8) -> VOID {
        if !(-1.0..=1.0).contains(&seed) {
            bail!(INVALID_PARAMETER_VALUE, "setseed parameter {seed} is out of allowed range [-1,1]");
        }
        draw(call.env, |random| *random = Random::seeded((((1u64 << 52) - 1) as f64 * seed) as i64 as u64));
        types::Value::void()
    }
    volatile "random" [call] () -> FLOAT8 { draw(call.env, Random::fraction) }
    volatile "random" [call] (min: INT4, max: INT4) -> INT4 { random_between(min, max, call.env)? }
    volatile "random" [call] (min: INT8, max: INT8) -> INT8 { random_between(min, max, call.env)? }
    volatile "random" [call] (min: NUMERIC, max: NUMERIC) -> NUMERIC {
        if !min.is_finite() || !max.is_finite() {
            bail!(INVALID_PARAMETER_VALUE, "bounds cannot be NaN or infinity");
        } else if min > max {
            return Err(inverted_bounds());
        }
        let range = max.minus(min)?;
        min.plus(&draw(call.env, |random| range.random_up_to(random))?)?
    }
    volatile "random_normal" [call] (mean: FLOAT8 = "0", stddev: FLOAT8 = "1") -> FLOAT8 {
        let [radius, angle] = draw(call.env, |random| [1.0 - random.fraction(), 1.0 - random.fraction()]);
        stddev * ((-2.0 * radius.ln()).sqrt() * (TAU * angle).sin()) + mean
    }
};

fn power(x: f64, y: f64) -> Result<f64> {
    if x == 0.0 && y < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "zero raised to a negative power is undefined");
    } else if x < 0.0 && y.floor() < y {
        bail!(
            INVALID_ARGUMENT_FOR_POWER_FUNCTION,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    let unbounded = x.is_infinite() || y.is_infinite();
    check_float_range(x.powf(y), unbounded, unbounded || x == 0.0)
}

fn positive(x: f64) -> Result<f64> {
    if x == 0.0 {
        bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of zero");
    } else if x < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of a negative number");
    }
    Ok(x)
}

fn outside_domain() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range")
}

fn finite(x: f64) -> Result<f64> {
    if x.is_infinite() { Err(outside_domain()) } else { Ok(x) }
}

fn within_one(x: f64) -> Result<f64> {
    if x.abs() > 1.0 { Err(outside_domain()) } else { Ok(x) }
}

/// The sine and cosine of an angle in degrees, scaled so that they are exact at multiples of 30 and 90.
fn sine_and_cosine(degrees: f64) -> Result<(f64, f64)> {
    let sine = |x: f64| (x * RADIANS_PER_DEGREE).sin() / (30.0 * RADIANS_PER_DEGREE).sin() / 2.0;
    let cosine =
        |x: f64| 1.0 - (1.0 - (x * RADIANS_PER_DEGREE).cos()) / (1.0 - (60.0 * RADIANS_PER_DEGREE).cos()) / 2.0;
    let mut x = finite(degrees)? % 360.0;
    let (mut up, mut right) = (if x < 0.0 { -1.0 } else { 1.0 }, 1.0);
    x = x.abs();
    if x > 180.0 {
        (x, up) = (360.0 - x, -up);
    }
    if x > 90.0 {
        (x, right) = (180.0 - x, -right);
    }
    Ok((
        up * if x <= 30.0 { sine(x) } else { cosine(90.0 - x) },
        right * if x <= 60.0 { cosine(x) } else { sine(90.0 - x) },
    ))
}

/// The tangent or cotangent of an angle in degrees. It is exact at 45 degrees, and never minus zero.
fn ratio_in_degrees(degrees: f64, ratio: fn((f64, f64)) -> f64) -> Result<f64> {
    Ok(ratio(sine_and_cosine(degrees)?) / ratio(sine_and_cosine(45.0)?) + 0.0)
}

fn arcsine_degrees(x: f64) -> f64 {
    if x <= 0.5 { x.asin() / 0.5f64.asin() * 30.0 } else { 90.0 - x.acos() / 0.5f64.acos() * 60.0 }
}

fn gcd(a: i64, b: i64) -> i128 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.into()
}

fn lcm(a: i64, b: i64) -> i128 {
    (i128::from(a) * i128::from(b)).abs().checked_div(gcd(a, b)).unwrap_or(0)
}

fn narrow(n: i128, width: IntWidth) -> Result<i64> {
    width.check(n.try_into().map_err(|_| width.out_of_range())?)
}

fn numeric_gcd(a: &Numeric, b: &Numeric, env: &dyn Env) -> Result<Numeric> {
    if !a.is_finite() || !b.is_finite() {
        return Ok(Numeric::NAN);
    }
    let scale = a.scale().max(b.scale());
    let (mut a, mut b) = (a.abs(), b.abs());
    while b.signum() != 0 {
        env.yield_point()?;
        let rest = a.remainder(&b)?;
        (a, b) = (b, rest);
    }
    a.round(scale.into())
}

fn check_buckets(count: i64, has_nan: bool, is_bounded: bool, is_empty: bool) -> Result<()> {
    let problem = match () {
        _ if count <= 0 => "count must be greater than zero",
        _ if has_nan => "operand, lower bound, and upper bound cannot be NaN",
        _ if !is_bounded => "lower and upper bounds must be finite",
        _ if is_empty => "lower bound cannot equal upper bound",
        _ => return Ok(()),
    };
    bail!(INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, "{problem}")
}

/// The result of `width_bucket`. The bounds may descend. `inside` counts the buckets below a value that lies between them.
fn bucket<T: PartialOrd>(x: &T, low: &T, high: &T, count: i64, inside: impl FnOnce() -> Result<i64>) -> Result<i64> {
    let is_before = |a: &T, b: &T| if low < high { a < b } else { a > b };
    if is_before(x, low) {
        Ok(0)
    } else if is_before(x, high) {
        Ok(inside()?.min(count - 1) + 1)
    } else {
        IntWidth::Int4.check(count + 1)
    }
}

pub(crate) fn draw<T>(env: &mut dyn Env, pick: impl FnOnce(&mut Random) -> T) -> T {
    match env.random() {
        Some(random) => pick(random),
        None => pick(&mut Random::default()),
    }
}

fn inverted_bounds() -> Error {
    error!(INVALID_PARAMETER_VALUE, "lower bound must be less than or equal to upper bound")
}

fn random_between(min: i64, max: i64, env: &mut dyn Env) -> Result<i64> {
    if min > max {
        return Err(inverted_bounds());
    }
    Ok(min.wrapping_add_unsigned(draw(env, |random| random.up_to(max.abs_diff(min)))))
}
