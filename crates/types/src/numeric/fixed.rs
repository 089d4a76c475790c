//! The fast path of logarithms and powers: 128-bit fixed point, for results of up to 25 digits.
//!
//! A table of the logarithms of 1, 1 + 1/256, ... 2 reduces each argument to one below 1/256, where a short series serves.
//! A function gives `None` if its result does not fit, or lies so near a half that the error could change how it rounds
//! (Ziv's test). The caller then computes it with long integers, so both ways give the same digits.

use std::f64::consts::LN_2;
use std::sync::OnceLock;

use base::Result;

use super::power::{STEPS, ln_of_step};
use super::{Numeric, WIDE_POWERS, div_rem};
use crate::Env;

/// A number times `2^FRACTION_BITS`.
type Fixed = i128;

const FRACTION_BITS: u32 = 116;
const ONE: Fixed = 1 << FRACTION_BITS;
const STEP_BITS: u32 = STEPS.ilog2();
/// An exponent is smaller than this, and so is the logarithm of a power.
const MAX_EXPONENT: Fixed = 64 * ONE;
/// So many last bits of a result may be wrong: 9 of a logarithm, 6 more once it is multiplied, and 2 more from `exp`.
const ERROR_BITS: u32 = 17;
/// Each term of a series is at least `STEP_BITS` smaller than the one before.
const TERMS: usize = FRACTION_BITS.div_ceil(STEP_BITS) as usize;

/// 1/n, for each n from 1.
const RECIPROCALS: [Fixed; TERMS] = {
    let (mut reciprocals, mut n) = ([0; TERMS], 1);
    while n <= TERMS {
        reciprocals[n - 1] = ONE / n as Fixed;
        n += 1;
    }
    reciprocals
};

/// `a * b >> shift`, by way of 256 bits. The result must fit.
#[inline]
fn shifted_product(a: u128, b: u128, shift: u32) -> u128 {
    let (low, high) = a.carrying_mul(b, 0);
    high << (u128::BITS - shift) | low >> shift
}

#[inline]
fn times(a: Fixed, b: Fixed) -> Fixed {
    let magnitude = shifted_product(a.unsigned_abs(), b.unsigned_abs(), FRACTION_BITS) as Fixed;
    if (a < 0) == (b < 0) { magnitude } else { -magnitude }
}

/// ln (step / STEPS), for a step from `STEPS` to twice that.
fn table_ln(step: usize, env: &dyn Env) -> Result<Fixed> {
    static KEPT: [OnceLock<Fixed>; STEPS + 1] = [const { OnceLock::new() }; _];
    if let Some(&kept) = KEPT[step - STEPS].get() {
        return Ok(kept);
    }
    let ln = ln_of_step(step, FRACTION_BITS.into(), env)?.try_into().expect("it is below 1");
    Ok(*KEPT[step - STEPS].get_or_init(|| ln))
}

/// A number as an exponent, by long division.
fn exponent_of(n: &Numeric) -> Option<Fixed> {
    const DIGIT_BITS: u32 = FRACTION_BITS / 4;
    let unit = *WIDE_POWERS.get(n.scale() as usize).filter(|unit| unit.leading_zeros() >= DIGIT_BITS)?;
    let (mut quotient, mut remainder) = div_rem(n.small()?.unsigned_abs(), unit);
    if quotient >= (MAX_EXPONENT / ONE) as u128 {
        return None;
    }
    for _ in 0..4 {
        let digit;
        (digit, remainder) = div_rem(remainder << DIGIT_BITS, unit);
        quotient = quotient << DIGIT_BITS | digit;
    }
    Some(quotient as Fixed * Fixed::from(n.signum()))
}

/// `x * 2^twos`, rounded to a scale.
fn rounded(x: Fixed, twos: i32, scale: u32) -> Option<Numeric> {
    /// How many bits after the last digit are right.
    const SPARE_BITS: u32 = 16;
    let unit = *WIDE_POWERS.get(scale as usize)?;
    let shift = u32::try_from((FRACTION_BITS - SPARE_BITS) as i32 - twos).ok()?;
    if !(unit.ilog2() + 1 + ERROR_BITS..u128::BITS).contains(&shift) {
        return None;
    }
    let raised = shifted_product(x.unsigned_abs(), unit, shift) + (1 << (SPARE_BITS - 1));
    let is_near_half = (raised + 2) % (1 << SPARE_BITS) <= 4;
    (!is_near_half).then(|| Numeric::new((raised >> SPARE_BITS) as i128 * x.signum(), scale))
}

/// The logarithm of a positive integer.
fn ln_of_integer(n: u128, env: &dyn Env) -> Result<Fixed> {
    // n = 2^twos * (step / STEPS) * (1 + rest)
    let twos = n.ilog2();
    let steps = (n << (FRACTION_BITS - twos + STEP_BITS)) as Fixed;
    let step = steps >> FRACTION_BITS;
    let rest = steps % ONE / step;
    let series = RECIPROCALS.iter().rfold(0, |sum, reciprocal| times(rest, reciprocal - sum));
    Ok(Fixed::from(twos) * table_ln(2 * STEPS, env)? + table_ln(step as usize, env)? + series)
}

/// The logarithm of a positive number.
fn logarithm(n: &Numeric, env: &dyn Env) -> Result<Option<Fixed>> {
    let (Some(coefficient), 0..=38) = (n.small(), n.scale()) else { return Ok(None) };
    let ln_10 = 3 * table_ln(2 * STEPS, env)? + table_ln(STEPS * 10 / 8, env)?;
    Ok(Some(ln_of_integer(coefficient as u128, env)? - Fixed::from(n.scale()) * ln_10))
}

fn exponential(x: Fixed, scale: u32, env: &dyn Env) -> Result<Option<Numeric>> {
    // e^x = 2^twos * (step / STEPS) * e^rest
    let estimate = (x >> 64) as i64 as f64 / (ONE >> 64) as f64 / LN_2;
    let twos = estimate.floor();
    let step = ((estimate - twos).exp2() * STEPS as f64).round() as usize;
    let rest = x - twos as Fixed * table_ln(2 * STEPS, env)? - table_ln(step, env)?;
    let series =
        RECIPROCALS[..TERMS - 3].iter().rfold(ONE, |sum, &reciprocal| ONE + times(times(rest, reciprocal), sum));
    Ok(rounded((series * step as Fixed) >> STEP_BITS, twos as i32, scale))
}

pub(super) fn ln(n: &Numeric, scale: u32, env: &dyn Env) -> Result<Option<Numeric>> {
    Ok(logarithm(n, env)?.and_then(|ln| rounded(ln, 0, scale)))
}

pub(super) fn exp(n: &Numeric, scale: u32, env: &dyn Env) -> Result<Option<Numeric>> {
    exponent_of(n).map_or(Ok(None), |x| exponential(x, scale, env))
}

/// `base` is positive.
pub(super) fn power(base: &Numeric, exponent: &Numeric, scale: u32, env: &dyn Env) -> Result<Option<Numeric>> {
    let (Some(ln), Some(exponent)) = (logarithm(base, env)?, exponent_of(exponent)) else { return Ok(None) };
    // Each bound has eight bits after the point.
    let bound = |x: Fixed| (x.abs() >> (FRACTION_BITS - 8)) + 1;
    if (bound(ln) * bound(exponent)) >> 8 > bound(MAX_EXPONENT) {
        return Ok(None);
    }
    exponential(times(ln, exponent), scale, env)
}
