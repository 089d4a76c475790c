//! Arithmetic on `numeric`, with the result scales that PostgreSQL gives (`numeric.c`). Each operation is integer arithmetic
//! on the coefficients:
//!
//! ```text
//! 1.5 + 0.25   align to the larger scale     150 + 25 = 175 at scale 2              1.75
//! 1.5 * 0.25   add the scales                15 * 25 = 375 at scale 3               0.375
//! 10 / 4       choose a scale, then divide   10 * 10^16 / 4, rounded, at scale 16   2.5000000000000000
//! ```

use base::{Result, bail};
use num_bigint::{BigInt, Sign};

use super::{MAX_SCALE, MAX_WHOLE_DIGITS, Numeric, Repr, WIDE_POWERS, digit_count, div_rem, pow10};

pub(super) const MIN_RESULT_DIGITS: i64 = 16;
pub(super) const MAX_RESULT_SCALE: i64 = 1000;

impl Numeric {
    pub fn negated(&self) -> Numeric {
        match &self.0 {
            Repr::NaN => Numeric::NAN,
            Repr::Infinity | Repr::NegativeInfinity => Numeric::infinity(self.signum() > 0),
            _ => match self.small() {
                Some(small) => Numeric::new(-small, self.scale()),
                None => Numeric::from_big(-self.big_at(self.scale()), self.scale()).expect("the range is symmetric"),
            },
        }
    }

    pub fn abs(&self) -> Numeric {
        if self.signum() < 0 { self.negated() } else { self.clone() }
    }

    pub fn plus(&self, other: &Numeric) -> Result<Numeric> {
        match (self.is_finite(), other.is_finite()) {
            (true, true) => {}
            (true, false) => return Ok(other.clone()),
            (false, other_is_finite) if other_is_finite || self == other => return Ok(self.clone()),
            (false, _) => return Ok(Numeric::NAN),
        }
        let scale = self.scale().max(other.scale());
        match self.small_at(scale).zip(other.small_at(scale)).and_then(|(a, b)| a.checked_add(b)) {
            Some(sum) => Ok(Numeric::new(sum, scale)),
            None => Numeric::from_big(self.big_at(scale) + other.big_at(scale), scale),
        }
    }

    pub fn minus(&self, other: &Numeric) -> Result<Numeric> {
        self.plus(&other.negated())
    }

    pub fn times(&self, other: &Numeric) -> Result<Numeric> {
        if !self.is_finite() || !other.is_finite() {
            let sign = self.signum() * other.signum();
            let undefined = self.is_nan() || other.is_nan() || sign == 0;
            return Ok(if undefined { Numeric::NAN } else { Numeric::infinity(sign < 0) });
        }
        let scale = self.scale() + other.scale();
        let big = || self.big_at(self.scale()) * other.big_at(other.scale());
        if scale > MAX_SCALE {
            return Numeric::from_big(divide_big(big(), &pow10(scale - MAX_SCALE), true), MAX_SCALE);
        }
        match self.small().zip(other.small()).and_then(|(a, b)| a.checked_mul(b)) {
            Some(product) => Ok(Numeric::new(product, scale)),
            None => Numeric::from_big(big(), scale),
        }
    }

    /// Divides at the scale that PostgreSQL's `select_div_scale` chooses: at least 16 significant digits, estimated in groups
    /// of four, and no fewer decimals than either operand.
    pub fn divided_by(&self, divisor: &Numeric) -> Result<Numeric> {
        if (!self.is_finite() || !divisor.is_finite() || divisor.signum() == 0)
            && let Some(special) = self.special_quotient(divisor)?
        {
            return Ok(special);
        }
        let ((weight, group), (divisor_weight, divisor_group)) = (self.leading_group(), divisor.leading_group());
        let quotient_weight = weight - divisor_weight - i64::from(group <= divisor_group);
        let scale = (MIN_RESULT_DIGITS - 4 * quotient_weight).max(self.scale().max(divisor.scale()).into());
        let scale = scale.min(MAX_RESULT_SCALE) as u32;
        // With 64-bit operands and a 64-bit power of ten, nothing can overflow.
        if let (Some(a), Some(b)) = (self.as_decimal(), divisor.as_decimal())
            && let Some(&power) = WIDE_POWERS[..19].get((scale + divisor.scale() - self.scale()) as usize)
        {
            let dividend = i128::from(a.coefficient) * i128::from(power as i64);
            return Ok(Numeric::new(divide(dividend, b.coefficient.into(), true), scale));
        }
        self.quotient(divisor, scale, true)
    }

    /// The quotient without its fraction.
    pub fn whole_quotient(&self, divisor: &Numeric) -> Result<Numeric> {
        self.special_quotient(divisor)?.map_or_else(|| self.quotient(divisor, 0, false), Ok)
    }

    pub fn remainder(&self, divisor: &Numeric) -> Result<Numeric> {
        match self.special_quotient(divisor)? {
            Some(quotient) if quotient.is_finite() => Ok(self.clone()),
            Some(_) => Ok(Numeric::NAN),
            None => self.minus(&self.quotient(divisor, 0, false)?.times(divisor)?),
        }
    }

    /// The quotient if an operand is NaN or infinite, and `None` if both are finite. A zero divisor is an error.
    fn special_quotient(&self, divisor: &Numeric) -> Result<Option<Numeric>> {
        Ok(match (self.is_finite(), divisor.is_finite()) {
            _ if self.is_nan() || divisor.is_nan() => Some(Numeric::NAN),
            _ if divisor.signum() == 0 => bail!(DIVISION_BY_ZERO, "division by zero"),
            (true, true) => None,
            (true, false) => Some(Numeric::ZERO),
            (false, true) => Some(Numeric::infinity(self.signum() != divisor.signum())),
            (false, false) => Some(Numeric::NAN),
        })
    }

    fn quotient(&self, divisor: &Numeric, scale: u32, round: bool) -> Result<Numeric> {
        let dividend_scale = self.scale().max(divisor.scale() + scale);
        let divisor_scale = dividend_scale - scale;
        if let (Some(a), Some(b)) = (self.small_at(dividend_scale), divisor.small_at(divisor_scale)) {
            return Ok(Numeric::new(divide(a, b, round), scale));
        }
        Numeric::from_big(divide_big(self.big_at(dividend_scale), &divisor.big_at(divisor_scale), round), scale)
    }

    /// The weight and the value of the first base-10,000 digit.
    #[inline(always)]
    pub(super) fn leading_group(&self) -> (i64, u32) {
        if let Some(magnitude @ 1..) = self.small().map(i128::unsigned_abs) {
            let digits = digit_count(magnitude);
            let power = digits as i64 - i64::from(self.scale()) - 1;
            let wanted = power.rem_euclid(4) as usize + 1;
            let group = match digits.checked_sub(wanted) {
                Some(excess) => div_rem(magnitude, WIDE_POWERS[excess]).0,
                None => magnitude * WIDE_POWERS[wanted - digits],
            };
            return (power.div_euclid(4), group as u32);
        }
        self.leading_group_of_any()
    }

    fn leading_group_of_any(&self) -> (i64, u32) {
        self.with_digits(|digits| {
            if digits.is_empty() {
                return (0, 0);
            }
            let power = digits.len() as i64 - i64::from(self.scale()) - 1;
            let group = (0..=power.rem_euclid(4) as usize).map(|i| digits.get(i).map_or(0, |digit| digit - b'0'));
            (power.div_euclid(4), group.fold(0, |n, digit| n * 10 + u32::from(digit)))
        })
    }

    /// Rounds to `scale` decimals, with halves away from zero. A negative scale rounds before the point.
    #[inline]
    pub fn round(&self, scale: i64) -> Result<Numeric> {
        self.rescale(scale, true)
    }

    #[inline]
    pub fn truncate(&self, scale: i64) -> Result<Numeric> {
        self.rescale(scale, false)
    }

    #[inline(always)]
    fn rescale(&self, scale: i64, round: bool) -> Result<Numeric> {
        if (0..self.scale().into()).contains(&scale)
            && let (Some(small), Some(&unit)) = (self.small(), WIDE_POWERS.get(self.scale() as usize - scale as usize))
        {
            return Ok(Numeric::new(divide(small, unit as i128, round), scale as u32));
        }
        self.rescale_any(scale, round)
    }

    fn rescale_any(&self, scale: i64, round: bool) -> Result<Numeric> {
        if !self.is_finite() || scale == self.scale().into() {
            Ok(self.clone())
        } else if scale >= 0 {
            self.quotient(&1i64.into(), scale.min(MAX_SCALE.into()) as u32, round)
        } else {
            let unit = pow10(scale.unsigned_abs().min(MAX_WHOLE_DIGITS as u64 + 1) as u32);
            let units = divide_big(self.big_at(self.scale()), &(&unit * pow10(self.scale())), round);
            Numeric::from_big(units * unit, 0)
        }
    }

    /// Multiplied by `10^digits`.
    pub fn shifted(&self, digits: i64) -> Result<Numeric> {
        match i64::from(self.scale()) - digits {
            _ if !self.is_finite() || digits == 0 => Ok(self.clone()),
            _ if digits > MAX_WHOLE_DIGITS + i64::from(MAX_SCALE) => Err(super::overflow()),
            ..0 => Numeric::from_big(self.big_at(digits as u32), 0),
            scale => {
                let excess = (scale as u32).saturating_sub(MAX_SCALE);
                Numeric::from_big(divide_big(self.big_at(self.scale()), &pow10(excess), true), scale as u32 - excess)
            }
        }
    }

    /// The fewest decimals that hold a finite value.
    pub fn min_scale(&self) -> u32 {
        let zeros = |digits: &[u8]| (digits.len() - super::without_trailing_zeros(digits).len()) as u32;
        if self.signum() == 0 { 0 } else { self.scale().saturating_sub(self.with_digits(zeros)) }
    }

    pub fn factorial(n: u32, env: &dyn crate::Env) -> Result<Numeric> {
        Numeric::from_big((2..=n).try_fold(BigInt::from(1), |product, k| env.yield_point().map(|()| product * k))?, 0)
    }

    /// A uniformly random number of this scale from zero to this one, which is finite and not negative. It uses rejection
    /// sampling.
    pub fn random_up_to(&self, random: &mut crate::Random) -> Result<Numeric> {
        let most = self.big_at(self.scale());
        let words: Vec<u64> = most.iter_u64_digits().collect();
        loop {
            let first = BigInt::from(random.up_to(words.last().copied().unwrap_or(0)));
            let drawn = words.iter().skip(1).fold(first, |n, _| (n << 64) + random.up_to(u64::MAX));
            if drawn <= most {
                return Numeric::from_big(drawn, self.scale());
            }
        }
    }

    pub fn floor(&self) -> Result<Numeric> {
        let whole = self.truncate(0)?;
        if whole > *self { whole.minus(&1i64.into()) } else { Ok(whole) }
    }
}

/// If `round`, a half goes away from zero. Otherwise the fraction is dropped.
#[inline(always)]
fn divide(dividend: i128, divisor: i128, round: bool) -> i128 {
    let (quotient, remainder) = div_rem(dividend.unsigned_abs(), divisor.unsigned_abs());
    let magnitude = (quotient + u128::from(round && remainder >= divisor.unsigned_abs() - remainder)) as i128;
    if (dividend < 0) == (divisor < 0) { magnitude } else { -magnitude }
}

pub(super) fn divide_big(dividend: BigInt, divisor: &BigInt, round: bool) -> BigInt {
    if !round {
        return dividend / divisor;
    }
    let sign = if dividend.sign() == Sign::Minus { Sign::Minus } else { Sign::Plus };
    (dividend + BigInt::from_biguint(sign, divisor.magnitude() >> 1u8)) / divisor
}
