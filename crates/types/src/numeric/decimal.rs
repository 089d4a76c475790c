//! The fast path of `numeric`: numbers whose coefficient fits in 64 bits, as nearly all do.

use std::cmp::Ordering;

use super::{Numeric, POWERS, Repr};

/// `coefficient / 10^scale`. An operation gives `None` on overflow, and the caller then repeats it on [`Numeric`].
#[derive(Clone, Copy)]
pub struct Decimal {
    pub coefficient: i64,
    pub scale: u8,
}

/// A float tells apart all decimals with fewer digits than this has.
const FLOAT_DIGITS_LIMIT: i64 = 10i64.pow(f64::DIGITS);

impl Decimal {
    /// The nearest float, if one division gives it. That is so when both operands are exact (Clinger, 1990).
    #[inline]
    pub fn to_float(self) -> Option<f64> {
        let unit = *POWERS.get(usize::from(self.scale))?;
        (self.coefficient.unsigned_abs() < FLOAT_DIGITS_LIMIT as u64).then(|| self.coefficient as f64 / unit as f64)
    }

    /// The shortest decimal that reads back as `x`, if that has at most 15 digits, and no more than 6 of them are decimals.
    pub fn from_float(x: f64) -> Option<Decimal> {
        let scale = (0..=6).rfind(|&scale| x.abs() * f64::from(POWERS[scale]) < FLOAT_DIGITS_LIMIT as f64)?;
        let coefficient = (x * f64::from(POWERS[scale]) + 0.5f64.copysign(x)) as i64;
        let mut n = Decimal { coefficient, scale: scale as u8 };
        for (zeros, unit) in [(4, 10_000), (2, 100), (1, 10)] {
            if n.scale >= zeros && n.coefficient % unit == 0 {
                n = Decimal { coefficient: n.coefficient / unit, scale: n.scale - zeros };
            }
        }
        (n.to_float()?.to_bits() == x.to_bits()).then_some(n)
    }

    #[inline]
    pub fn plus(self, other: Decimal) -> Option<Decimal> {
        let (a, b, scale) = self.aligned_with(other)?;
        Some(Decimal { coefficient: a.checked_add(b)?, scale })
    }

    #[inline]
    pub fn minus(self, other: Decimal) -> Option<Decimal> {
        let (a, b, scale) = self.aligned_with(other)?;
        Some(Decimal { coefficient: a.checked_sub(b)?, scale })
    }

    #[inline]
    pub fn times(self, other: Decimal) -> Option<Decimal> {
        let coefficient = self.coefficient.checked_mul(other.coefficient)?;
        Some(Decimal { coefficient, scale: self.scale.checked_add(other.scale)? })
    }

    #[inline]
    pub fn compare(self, other: Decimal) -> Option<Ordering> {
        self.aligned_with(other).map(|(a, b, _)| a.cmp(&b))
    }

    /// Both coefficients at the finer scale, and that scale.
    #[inline(always)]
    fn aligned_with(self, other: Decimal) -> Option<(i64, i64, u8)> {
        if self.scale == other.scale {
            return Some((self.coefficient, other.coefficient, self.scale));
        }
        let scale = self.scale.max(other.scale);
        let shifted = |n: Decimal| n.coefficient.checked_mul((*POWERS.get(usize::from(scale - n.scale))?).into());
        Some((shifted(self)?, shifted(other)?, scale))
    }
}

impl Numeric {
    #[inline(always)]
    pub fn as_decimal(&self) -> Option<Decimal> {
        let Repr::Small { scale, high, low } = self.0 else { return None };
        let coefficient = low as i64;
        (i64::from(high) == coefficient >> 63).then_some(Decimal { coefficient, scale: scale.try_into().ok()? })
    }

    /// Overwrites the number field by field. Building it elsewhere and then moving it whole stalls the processor.
    #[inline(always)]
    pub fn set(&mut self, n: Decimal) {
        match &mut self.0 {
            Repr::Small { scale, high, low } => {
                (*scale, *high, *low) = (n.scale.into(), (n.coefficient >> 63) as i32, n.coefficient as u64);
            }
            _ => *self = n.into(),
        }
    }

    /// Like [`set`](Self::set), for any two numbers that are held inline. False for others.
    #[inline(always)]
    pub fn try_overwrite(&mut self, new: &Numeric) -> bool {
        let (Repr::Small { scale, high, low }, &Repr::Small { scale: new_scale, high: new_high, low: new_low }) =
            (&mut self.0, &new.0)
        else {
            return false;
        };
        (*scale, *high, *low) = (new_scale, new_high, new_low);
        true
    }

    #[inline]
    pub fn add(&mut self, other: &Numeric) -> base::Result<()> {
        if other.scale() <= self.scale()
            && let (Some(own), Some(term)) = (self.small(), other.small_at(self.scale()))
            && let Some(sum) = own.checked_add(term)
            && let (Ok(sum_high), Repr::Small { high, low, .. }) = (i32::try_from(sum >> 64), &mut self.0)
        {
            (*high, *low) = (sum_high, sum as u64);
        } else {
            *self = self.plus(other)?;
        }
        Ok(())
    }
}

impl From<Decimal> for Numeric {
    #[inline]
    fn from(n: Decimal) -> Numeric {
        Numeric::new(n.coefficient.into(), n.scale.into())
    }
}
