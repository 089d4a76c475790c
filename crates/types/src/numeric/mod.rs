//! `numeric`: arbitrary-precision decimals, each an integer coefficient and a scale. 12.340 is 12340 at scale 3.
//!
//! PostgreSQL keeps an array of base-10,000 digits. Here the coefficient is binary, so that ordinary numbers use the
//! processor's own arithmetic. An operation tries three widths, and moves to the next on overflow:
//!
//! | Coefficient | Held as | Computed in |
//! | --- | --- | --- |
//! | Up to 64 bits | Inline, and read as a [`Decimal`] | `i64` |
//! | Up to 96 bits | Inline | `i128` |
//! | Longer | On the heap | `num-bigint` |

mod arithmetic;
mod decimal;
mod fixed;
mod io;
mod power;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use base::{Error, Result, bail, error};
pub use decimal::Decimal;
pub(crate) use io::{IO, PRECISION};
use num_bigint::{BigInt, Sign};

const MAX_SCALE: u32 = 16_383;
const MAX_WHOLE_DIGITS: i64 = 131_072;
/// One operation on a longer number is slow enough that the task should check whether to yield.
const SLOW_DIGITS: u32 = 2000;
const POWERS: [i32; 10] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
/// Every power of ten that 128 bits hold.
const WIDE_POWERS: [u128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// Compares and hashes by value, so 1.0 equals 1.00. NaN equals itself and follows everything else.
#[derive(Clone)]
pub struct Numeric(Repr);

#[derive(Clone)]
enum Repr {
    Small {
        scale: u16,
        high: i32,
        low: u64,
    },
    /// Never holds what `Small` could.
    Big {
        scale: u16,
        coefficient: Arc<BigInt>,
    },
    NegativeInfinity,
    Infinity,
    NaN,
}

impl Numeric {
    pub const NAN: Numeric = Numeric(Repr::NaN);
    pub const ZERO: Numeric = Numeric(Repr::Small { scale: 0, high: 0, low: 0 });

    pub fn infinity(negative: bool) -> Numeric {
        Numeric(if negative { Repr::NegativeInfinity } else { Repr::Infinity })
    }

    /// `coefficient / 10^scale`
    #[inline(always)]
    pub fn new(coefficient: i128, scale: u32) -> Numeric {
        debug_assert!(scale <= u16::MAX.into(), "a scale of {scale} does not fit");
        let scale = scale as u16;
        Numeric(match i32::try_from(coefficient >> 64) {
            Ok(high) => Repr::Small { scale, high, low: coefficient as u64 },
            Err(_) => Repr::Big { scale, coefficient: on_heap(coefficient) },
        })
    }

    fn from_big(coefficient: BigInt, scale: u32) -> Result<Numeric> {
        if let Ok(small) = i128::try_from(&coefficient) {
            return Ok(Numeric::new(small, scale));
        }
        // Three bits hold less than a digit, so only long coefficients need the exact test.
        let digit_limit = MAX_WHOLE_DIGITS as u32 + scale;
        if coefficient.bits() > 3 * u64::from(digit_limit) && coefficient.magnitude() >= pow10(digit_limit).magnitude()
        {
            return Err(overflow());
        }
        Ok(Numeric(Repr::Big { scale: scale as u16, coefficient: Arc::new(coefficient) }))
    }

    #[inline]
    fn small(&self) -> Option<i128> {
        match self.0 {
            Repr::Small { high, low, .. } => Some(i128::from(high) << 64 | i128::from(low)),
            _ => None,
        }
    }

    /// The coefficient at a scale no less than its own, if that fits.
    #[inline]
    fn small_at(&self, scale: u32) -> Option<i128> {
        let (small, zeros) = (self.small()?, (scale - self.scale()) as usize);
        let power = *WIDE_POWERS.get(zeros)? as i128;
        // 96 bits times a billion cannot overflow.
        if zeros <= 9 { Some(small * power) } else { small.checked_mul(power) }
    }

    fn big_at(&self, scale: u32) -> BigInt {
        let coefficient = match &self.0 {
            Repr::Big { coefficient, .. } => BigInt::clone(coefficient),
            _ => self.small().expect("the value is finite").into(),
        };
        if scale == self.scale() { coefficient } else { coefficient * pow10(scale - self.scale()) }
    }

    /// Runs `read` on the decimal digits of a finite value's coefficient. Zero has none.
    fn with_digits<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        match self.small() {
            Some(0) => read(&[]),
            Some(_) if let Some(n) = self.as_decimal() => {
                read(itoa::Buffer::new().format(n.coefficient.unsigned_abs()).as_bytes())
            }
            Some(small) => read(itoa::Buffer::new().format(small.unsigned_abs()).as_bytes()),
            None => {
                if self.heap_bytes() > SLOW_DIGITS as usize / 2 {
                    runtime::yield_soon();
                }
                read(self.big_at(self.scale()).magnitude().to_string().as_bytes())
            }
        }
    }

    /// The `e` for which the magnitude is at least `10^(e-1)` and below `10^e`.
    pub fn exponent(&self) -> i64 {
        let digits = self.small().map_or_else(|| self.with_digits(<[u8]>::len), |n| digit_count(n.unsigned_abs()));
        digits as i64 - i64::from(self.scale())
    }

    #[inline]
    pub fn scale(&self) -> u32 {
        match self.0 {
            Repr::Small { scale, .. } | Repr::Big { scale, .. } => scale.into(),
            _ => 0,
        }
    }

    #[inline]
    pub fn is_nan(&self) -> bool {
        matches!(self.0, Repr::NaN)
    }

    #[inline]
    pub fn is_finite(&self) -> bool {
        matches!(self.0, Repr::Small { .. } | Repr::Big { .. })
    }

    /// -1, 0 or 1. NaN counts as positive.
    #[inline]
    pub fn signum(&self) -> i32 {
        match &self.0 {
            Repr::Small { high: 0, low: 0, .. } => 0,
            Repr::Small { high: ..0, .. } | Repr::NegativeInfinity => -1,
            Repr::Big { coefficient, .. } if coefficient.sign() == Sign::Minus => -1,
            _ => 1,
        }
    }

    /// Orders the classes of value: -2 for -Infinity, -1 for negative, 0, 1 for positive, 2 for Infinity and 3 for NaN.
    fn rank(&self) -> i32 {
        if self.is_nan() { 3 } else { self.signum() * if self.is_finite() { 1 } else { 2 } }
    }

    /// Rounds to an integer. `None` if that does not fit.
    #[inline]
    pub fn to_int(&self, type_name: &str) -> Result<Option<i64>> {
        if let Some(Decimal { coefficient, scale: 0 }) = self.as_decimal() {
            return Ok(Some(coefficient));
        } else if !self.is_finite() {
            let what = if self.is_nan() { "NaN" } else { "infinity" };
            bail!(FEATURE_NOT_SUPPORTED, "cannot convert {what} to {type_name}");
        }
        Ok(self.round(0)?.small().and_then(|n| n.try_into().ok()))
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        if let Repr::Big { coefficient, .. } = &self.0 { coefficient.bits() as usize / 8 } else { 0 }
    }

    /// Appends the order-preserving key: the rank, the decimal exponent, then the digits in pairs and a terminating zero. All
    /// after the rank is inverted for a negative number. Trailing zeros are left out, so 1.5 and 1.50 have the same key.
    pub(crate) fn put_key(&self, out: &mut Vec<u8>) {
        out.push((self.rank() + 2) as u8);
        if self.rank().abs() == 1 {
            let start = out.len();
            self.with_digits(|digits| {
                crate::key::put_int(digits.len() as i64 - i64::from(self.scale()), out);
                let pairs = without_trailing_zeros(digits).chunks(2);
                out.extend(pairs.map(|pair| 1 + (pair[0] - b'0') * 10 + pair.get(1).map_or(0, |digit| digit - b'0')));
            });
            out.push(0);
            if self.signum() < 0 {
                crate::key::invert(&mut out[start..]);
            }
        }
    }
}

#[cold]
fn on_heap(coefficient: i128) -> Arc<BigInt> {
    Arc::new(coefficient.into())
}

/// Zero has no digits.
#[inline]
fn digit_count(n: u128) -> usize {
    // 1233 / 4096 is nearly log10(2), which makes this the count or one less.
    let guess = ((u128::BITS - n.leading_zeros()) as usize * 1233) >> 12;
    guess + usize::from(n >= WIDE_POWERS[guess])
}

/// The quotient and the remainder, by one 64-bit division where that serves.
#[inline]
fn div_rem(dividend: u128, divisor: u128) -> (u128, u128) {
    if (dividend | divisor) >> 64 == 0 {
        let (dividend, divisor) = (dividend as u64, divisor as u64);
        return ((dividend / divisor).into(), (dividend % divisor).into());
    }
    let quotient = dividend / divisor;
    (quotient, dividend - quotient * divisor)
}

fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)]
}

fn pow10(exponent: u32) -> BigInt {
    if exponent > SLOW_DIGITS {
        runtime::yield_soon();
    }
    WIDE_POWERS.get(exponent as usize).map_or_else(|| BigInt::from(10).pow(exponent), |&power| power.into())
}

fn overflow() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
}

impl From<i128> for Numeric {
    #[inline]
    fn from(n: i128) -> Numeric {
        Numeric::new(n, 0)
    }
}

impl From<i64> for Numeric {
    #[inline]
    fn from(n: i64) -> Numeric {
        Numeric::new(n.into(), 0)
    }
}

impl Ord for Numeric {
    #[inline]
    fn cmp(&self, other: &Numeric) -> Ordering {
        match (self.as_decimal(), other.as_decimal()) {
            (Some(a), Some(b)) if let Some(order) = a.compare(b) => order,
            _ => self.cmp_wide(other),
        }
    }
}

impl Numeric {
    fn cmp_wide(&self, other: &Numeric) -> Ordering {
        let scale = self.scale().max(other.scale());
        match (self.small_at(scale), other.small_at(scale)) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ if self.rank() != other.rank() || !self.is_finite() => self.rank().cmp(&other.rank()),
            _ => self.big_at(scale).cmp(&other.big_at(scale)),
        }
    }
}

impl PartialOrd for Numeric {
    fn partial_cmp(&self, other: &Numeric) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Numeric {
    fn eq(&self, other: &Numeric) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Numeric {}

impl Hash for Numeric {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Equal numbers have the same digits, once the zeros at the end are dropped. Those are hashed in groups of 18.
        const LIMIT: u64 = 10u64.pow(18);
        let last_digits = match self.as_decimal() {
            _ if self.rank().abs() != 1 => return self.rank().hash(state),
            Some(n) => {
                let mut digits = n.coefficient.unsigned_abs();
                while digits % 10 == 0 {
                    digits /= 10;
                }
                if digits >= LIMIT {
                    (digits / LIMIT).hash(state);
                }
                digits % LIMIT
            }
            None => self.with_digits(|digits| {
                let number = |digits: &[u8]| digits.iter().fold(0, |n, digit| n * 10 + u64::from(digit - b'0'));
                let mut groups = without_trailing_zeros(digits).rchunks(18).map(number);
                let last = groups.next().expect("it is not zero");
                for group in groups {
                    group.hash(state);
                }
                last
            }),
        };
        (last_digits, 2 * self.exponent() + i64::from(self.signum() < 0)).hash(state);
    }
}
