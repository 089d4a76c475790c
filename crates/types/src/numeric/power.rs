//! Roots, logarithms and powers of `numeric`.
//!
//! A result has at least 16 significant digits, and no fewer decimals than its arguments. It is computed in binary fixed
//! point with bits to spare, and then rounded.

use std::f64::consts::{LN_10, LOG2_10, LOG10_E};
use std::sync::OnceLock;

use base::{Error, Result, bail, error};
use num_bigint::{BigInt, Sign};

use super::arithmetic::{MAX_RESULT_SCALE, MIN_RESULT_DIGITS, divide_big};
use super::{Decimal, MAX_WHOLE_DIGITS, Numeric, fixed, overflow, pow10};
use crate::Env;

const GUARD_BITS: u64 = 96;
/// `exp` overflows or vanishes from here on.
const MAX_EXPONENT: f64 = 6000.0;

fn bits_for(digits: f64) -> u64 {
    (digits.max(0.0) * LOG2_10) as u64 + GUARD_BITS
}

/// The scale for a result of about `10^magnitude`.
fn result_scale(magnitude: i64, arguments: &[&Numeric]) -> u32 {
    let least = arguments.iter().map(|n| i64::from(n.scale())).max().unwrap_or(0);
    (MIN_RESULT_DIGITS - magnitude).max(least).min(MAX_RESULT_SCALE) as u32
}

fn power_error(message: &str) -> Error {
    error!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "{message}")
}

impl Numeric {
    fn coefficient(&self) -> BigInt {
        self.big_at(self.scale())
    }

    fn from_fixed(value: BigInt, bits: u64, scale: u32) -> Result<Numeric> {
        let (sign, magnitude) = (value * pow10(scale)).into_parts();
        // A half is rounded away from zero.
        Numeric::from_big(BigInt::from_biguint(sign, ((magnitude >> (bits - 1)) + 1u8) >> 1u8), scale)
    }

    /// An estimate of the base-10 logarithm of the absolute value, which must not be zero.
    fn approximate_log10(&self) -> f64 {
        self.with_digits(|digits| {
            let head = &digits[..digits.len().min(17)];
            let leading = head.iter().fold(0.0, |n, digit| n * 10.0 + f64::from(digit - b'0'))
                / 10f64.powi(head.len() as i32 - 1);
            leading.log10() + (digits.len() as f64 - 1.0 - f64::from(self.scale()))
        })
    }

    fn approximate(&self) -> f64 {
        let parsed = || self.to_string().parse().expect("every numeric's text is a float's");
        self.as_decimal().and_then(Decimal::to_float).unwrap_or_else(parsed)
    }

    pub fn sqrt(&self) -> Result<Numeric> {
        if self.signum() < 0 {
            return Err(power_error("cannot take square root of a negative number"));
        } else if !self.is_finite() {
            return Ok(self.clone());
        }
        self.sqrt_at(result_scale(2 * self.leading_group().0 + 1, &[self]))
    }

    /// The square root, at a given scale, of a finite number that is not negative.
    pub fn sqrt_at(&self, scale: u32) -> Result<Numeric> {
        if let Some(square) = (2 * scale + 2 >= self.scale()).then(|| self.small_at(2 * scale + 2)).flatten() {
            return Ok(Numeric::new((square.isqrt() + 5) / 10, scale));
        }
        let root = (self.coefficient() * pow10(2 * scale + 2) / pow10(self.scale())).sqrt();
        Numeric::from_big((root + 5) / 10, scale)
    }

    pub fn exp(&self, env: &dyn Env) -> Result<Numeric> {
        if !self.is_finite() {
            return Ok(if self.signum() < 0 { Numeric::ZERO } else { self.clone() });
        }
        let x = self.approximate();
        let scale = result_scale((x * LOG10_E).clamp(-2000.0, 2000.0) as i64, &[self]);
        if x.abs() >= MAX_EXPONENT {
            return if x > 0.0 { Err(overflow()) } else { Ok(Numeric::new(0, scale)) };
        } else if let Some(short) = fixed::exp(self, scale, env)? {
            return Ok(short);
        }
        let bits = bits_for(f64::from(scale) + (x * LOG10_E).max(0.0));
        Numeric::from_fixed(exp((self.coefficient() << bits) / pow10(self.scale()), bits, env)?, bits, scale)
    }

    fn check_logarithm(&self) -> Result<()> {
        match self.signum() {
            0 => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of zero"),
            ..0 => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of a negative number"),
            _ => Ok(()),
        }
    }

    /// The power of ten of its logarithm's first digit, roughly.
    fn ln_magnitude(&self) -> Result<i64> {
        let excess = self.minus(&1i64.into())?;
        Ok(match excess.signum() {
            0 => 0,
            _ if excess.abs() <= Numeric::new(1, 1) => excess.exponent() - 1,
            _ => (self.approximate_log10() * LN_10).abs().log10() as i64,
        })
    }

    fn fixed_ln(&self, bits: u64, env: &dyn Env) -> Result<BigInt> {
        let (coefficient, unit) = (self.coefficient(), pow10(self.scale()));
        let twos = coefficient.bits() as i64 - unit.bits() as i64;
        let near_one = (coefficient << (bits + (-twos).max(0) as u64)) / (unit << twos.max(0));
        let of_twos = if twos == 0 { BigInt::ZERO } else { ln_of_step(2 * STEPS, bits, env)? * twos };
        Ok(ln(near_one, bits, env)? + of_twos)
    }

    pub fn ln(&self, env: &dyn Env) -> Result<Numeric> {
        self.check_logarithm()?;
        if !self.is_finite() {
            return Ok(self.clone());
        }
        let scale = result_scale(self.ln_magnitude()?, &[self]);
        if let Some(short) = fixed::ln(self, scale, env)? {
            return Ok(short);
        }
        let bits = bits_for(scale.into());
        Numeric::from_fixed(self.fixed_ln(bits, env)?, bits, scale)
    }

    pub fn log(&self, base: &Numeric, env: &dyn Env) -> Result<Numeric> {
        if self.is_nan() || base.is_nan() {
            return Ok(Numeric::NAN);
        }
        base.check_logarithm().and(self.check_logarithm())?;
        match (base.is_finite(), self.is_finite()) {
            (false, false) => return Ok(Numeric::NAN),
            (false, true) => return Ok(Numeric::ZERO),
            (true, false) => return Ok(self.clone()),
            _ if *base == 1i64.into() => bail!(DIVISION_BY_ZERO, "division by zero"),
            _ => {}
        }
        let (magnitude, base_magnitude) = (self.ln_magnitude()?, base.ln_magnitude()?);
        let scale = result_scale(magnitude - base_magnitude, &[self, base]);
        let bits = bits_for((i64::from(scale) + magnitude.max(0) - 2 * base_magnitude.min(0)) as f64);
        Numeric::from_big(divide_big(self.fixed_ln(bits, env)? * pow10(scale), &base.fixed_ln(bits, env)?, true), scale)
    }

    pub fn power(&self, exponent: &Numeric, env: &dyn Env) -> Result<Numeric> {
        let one = Numeric::from(1i64);
        if self.is_nan() || exponent.is_nan() {
            return Ok(if *self == one || exponent.signum() == 0 { one } else { Numeric::NAN });
        }
        let is_whole = exponent.truncate(0)? == *exponent;
        if self.signum() == 0 && exponent.signum() < 0 {
            return Err(power_error("zero raised to a negative power is undefined"));
        } else if self.signum() < 0 && !is_whole {
            return Err(power_error("a negative number raised to a non-integer power yields a complex result"));
        }
        let negative = self.signum() < 0 && exponent.is_finite() && exponent.remainder(&2i64.into())?.signum() != 0;
        let base = self.abs();
        let magnitude = if !base.is_finite() || !exponent.is_finite() {
            match base.cmp(&one) as i32 * exponent.signum() {
                0 => one,
                1 => Numeric::infinity(false),
                _ => Numeric::ZERO,
            }
        } else if let Some(times) = exponent.to_int("integer")?.and_then(|n| i32::try_from(n).ok())
            && is_whole
        {
            base.integer_power(times, exponent, env)?
        } else {
            base.real_power(exponent, env)?
        };
        Ok(if negative { magnitude.negated() } else { magnitude })
    }

    /// Raises to an integer power by repeated squaring. It works in decimal, so that short results are exact.
    fn integer_power(&self, times: i32, exponent: &Numeric, env: &dyn Env) -> Result<Numeric> {
        let magnitude = if self.signum() == 0 { 0.0 } else { f64::from(times) * self.approximate_log10() };
        if magnitude > MAX_WHOLE_DIGITS as f64 {
            return Err(overflow());
        } else if magnitude + 1.0 < -MAX_RESULT_SCALE as f64 {
            return Ok(Numeric::new(0, MAX_RESULT_SCALE as u32));
        }
        let scale = result_scale(magnitude as i64, &[self, exponent]);
        if self.signum() > 0
            && let Some(short) = fixed::power(self, exponent, scale, env)?
        {
            return Ok(short);
        }
        let bits = bits_for(magnitude + f64::from(scale)) + 32;
        let product = |(a, a_scale): &(BigInt, i64), (b, b_scale): &(BigInt, i64)| {
            let full = a * b;
            let excess = (full.bits().saturating_sub(bits) as f64 / LOG2_10) as u32;
            (full / pow10(excess), a_scale + b_scale - i64::from(excess))
        };
        let base = (self.coefficient(), self.scale().into());
        let mut result = (BigInt::from(1), 0);
        for bit in (0..32 - times.unsigned_abs().leading_zeros()).rev() {
            env.yield_point()?;
            result = product(&result, &result);
            if times.unsigned_abs() >> bit & 1 == 1 {
                result = product(&result, &base);
            }
        }
        let mut dividend = result.0;
        let mut divisor = BigInt::from(1);
        let mut shift = -result.1;
        if times < 0 {
            (dividend, divisor, shift) = (divisor, dividend, -shift);
        }
        match shift + i64::from(scale) {
            _ if dividend.sign() == Sign::NoSign => {}
            shift @ 0.. => dividend *= pow10(shift as u32),
            shift => divisor *= pow10(-shift as u32),
        }
        Numeric::from_big(divide_big(dividend, &divisor, true), scale)
    }

    fn real_power(&self, exponent: &Numeric, env: &dyn Env) -> Result<Numeric> {
        if self.signum() == 0 {
            return Ok(Numeric::new(0, MIN_RESULT_DIGITS as u32));
        } else if *self == 1i64.into() {
            return self.round(result_scale(0, &[self, exponent]).into());
        }
        let vanishes = (*self < 1i64.into()) == (exponent.signum() > 0);
        let extreme = || if vanishes { Ok(Numeric::new(0, MAX_RESULT_SCALE as u32)) } else { Err(overflow()) };
        if self.ln_magnitude()? + exponent.exponent() > 8 {
            return extreme();
        }
        let scaled_ln = |bits: u64| {
            let extra = bits_for(exponent.exponent() as f64) - GUARD_BITS + 1;
            Ok::<_, Error>(
                (self.fixed_ln(bits + extra, env)? * exponent.coefficient() / pow10(exponent.scale())) >> extra,
            )
        };
        // The result's logarithm, to eight decimals, decides its scale.
        let x = match (self.approximate(), exponent.approximate()) {
            (base, power) if base.is_normal() && power.abs() < 1000.0 => {
                // The base's logarithm is rounded first, which decides the scale of an exact power of ten.
                let unit = 10f64.powi(8 - base.ln().abs().max(f64::EPSILON).log10() as i32);
                ((base.ln() * unit).round() * power).round() / unit
            }
            _ => Numeric::from_fixed(scaled_ln(GUARD_BITS)?, GUARD_BITS, 8)?.approximate(),
        };
        if x.abs() >= MAX_EXPONENT {
            return extreme();
        }
        let scale = result_scale((x * LOG10_E) as i64, &[self, exponent]);
        if let Some(short) = fixed::power(self, exponent, scale, env)? {
            return Ok(short);
        }
        let bits = bits_for(f64::from(scale) + (x * LOG10_E).max(0.0));
        Numeric::from_fixed(exp(scaled_ln(bits)?, bits, env)?, bits, scale)
    }
}

/// e^x in fixed point, by argument reduction and a Taylor series. It halves x until the series converges quickly, and then
/// squares the sum as many times, since e^x = (e^(x/2))^2.
fn exp(x: BigInt, bits: u64, env: &dyn Env) -> Result<BigInt> {
    let halvings = x.bits().saturating_sub(bits) + bits.isqrt() / 2;
    // With that many more bits, the same integer is the halved argument.
    let fine = bits + halvings;
    let mut term = BigInt::from(1) << fine;
    let mut sum = term.clone();
    for n in 1u32.. {
        env.yield_point()?;
        term = ((term * &x) >> fine) / n;
        if term.sign() == Sign::NoSign {
            break;
        }
        sum += &term;
    }
    for _ in 0..halvings {
        env.yield_point()?;
        sum = (&sum * &sum) >> fine;
    }
    Ok(sum >> halvings)
}

/// The logarithms of the multiples of `1 / STEPS`, up to 2, are kept with this many bits.
const KEPT_BITS: u64 = 512;
pub(super) const STEPS: usize = 256;

/// ln (step / STEPS) in fixed point.
pub(super) fn ln_of_step(step: usize, bits: u64, env: &dyn Env) -> Result<BigInt> {
    static KEPT: [OnceLock<BigInt>; 2 * STEPS + 1] = [const { OnceLock::new() }; _];
    let compute = |bits: u64| ln_by_roots((BigInt::from(step) << bits) / STEPS, bits, env);
    if bits > KEPT_BITS {
        return compute(bits);
    }
    let kept = match KEPT[step].get() {
        Some(kept) => kept,
        None => compute(KEPT_BITS).map(|ln| KEPT[step].get_or_init(|| ln))?,
    };
    Ok(kept >> (KEPT_BITS - bits))
}

/// ln x in fixed point, for x from 1/2 to 2. It is the kept logarithm of the nearest step, plus that of what is left.
fn ln(x: BigInt, bits: u64, env: &dyn Env) -> Result<BigInt> {
    if bits > KEPT_BITS {
        return ln_by_roots(x, bits, env);
    }
    let half_steps = usize::try_from(&x >> (bits - u64::from(STEPS.ilog2()) - 1)).expect("x is at most 2");
    let step = half_steps.div_ceil(2);
    let near = BigInt::from(step) << (bits - u64::from(STEPS.ilog2()));
    Ok(ln_of_step(step, bits, env)? + (half_ln_of_ratio(x, near, bits, env)? << 1u8))
}

/// ln x in fixed point. Square roots first bring x near 1.
fn ln_by_roots(x: BigInt, bits: u64, env: &dyn Env) -> Result<BigInt> {
    let roots = bits.isqrt() / 8;
    let fine = bits + roots + 1;
    let (mut x, one) = (x << (roots + 1), BigInt::from(1) << fine);
    for _ in 0..roots {
        env.yield_point()?;
        x = (x << fine).sqrt();
    }
    half_ln_of_ratio(x, one, fine, env)
}

/// ln (a / b) / 2 in fixed point. That is atanh((a - b) / (a + b)), whose series is short if a is near b.
fn half_ln_of_ratio(a: BigInt, b: BigInt, bits: u64, env: &dyn Env) -> Result<BigInt> {
    let mut power = ((&a - &b) << bits) / (a + b);
    let (square, mut sum) = ((&power * &power) >> bits, BigInt::ZERO);
    for n in (1u32..).step_by(2) {
        env.yield_point()?;
        if power.bits() <= 1 {
            break;
        }
        sum += &power / n;
        power = (power * &square) >> bits;
    }
    Ok(sum)
}
