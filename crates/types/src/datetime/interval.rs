//! Intervals: months, days and microseconds, kept apart because their lengths vary.

use base::{Error, Result, error};

use super::{CivilDate, DAY, Unit, Zone, check_timestamp, is_infinite};

pub(super) const MONTH_DAYS: i64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

pub(super) fn out_of_range() -> Error {
    error!(DATETIME_FIELD_OVERFLOW, "interval out of range")
}

impl Interval {
    const INFINITY: Interval = Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    const NEGATIVE_INFINITY: Interval = Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    /// A finite interval.
    #[inline]
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Interval> {
        let narrow = || {
            Some(Interval {
                months: months.try_into().ok()?,
                days: days.try_into().ok()?,
                micros: micros.try_into().ok()?,
            })
        };
        narrow().filter(|span| span.is_finite()).ok_or_else(out_of_range)
    }

    pub fn infinity(negative: bool) -> Interval {
        if negative { Interval::NEGATIVE_INFINITY } else { Interval::INFINITY }
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        self != Interval::INFINITY && self != Interval::NEGATIVE_INFINITY
    }

    fn wide(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// Its length for comparisons, with months of 30 days and days of 24 hours.
    pub fn span_micros(self) -> i128 {
        let [months, days, micros] = self.wide();
        (months * i128::from(MONTH_DAYS) + days) * i128::from(DAY) + micros
    }

    pub fn negated(self) -> Result<Interval> {
        let [months, days, micros] = self.wide();
        if self.is_finite() { Interval::new(-months, -days, -micros) } else { Ok(Interval::infinity(micros > 0)) }
    }

    #[inline]
    pub fn plus(self, other: Interval) -> Result<Interval> {
        let (a, b) = (self.wide(), other.wide());
        match (self.is_finite(), other.is_finite()) {
            (true, true) => Interval::new(a[0] + b[0], a[1] + b[1], a[2] + b[2]),
            (true, false) => Ok(other),
            (false, other_is_finite) if other_is_finite || self == other => Ok(self),
            (false, _) => Err(out_of_range()),
        }
    }

    pub fn minus(self, other: Interval) -> Result<Interval> {
        let (a, b) = (self.wide(), other.wide());
        match (self.is_finite(), other.is_finite()) {
            (true, true) => Interval::new(a[0] - b[0], a[1] - b[1], a[2] - b[2]),
            (false, true) => Ok(self),
            (_, false) => self.plus(other.negated()?),
        }
    }

    /// Multiplies or divides each part. Fractions of months become days, and fractions of days become time.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Interval> {
        let whole = scale(self.span_micros() as f64 * if self.is_finite() { 1.0 } else { f64::INFINITY });
        if whole.is_nan() {
            return Err(out_of_range());
        } else if !self.is_finite() || scale(1.0).is_infinite() {
            return Ok(Interval::infinity(whole < 0.0));
        }
        let tidy = |x: f64| (x * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spilled_days = tidy(months.fract() * MONTH_DAYS as f64);
        let seconds = tidy((days.fract() + spilled_days.fract()) * 86_400.0);
        let days = days.trunc() + spilled_days.trunc() + (seconds / 86_400.0).trunc();
        let micros = scale(self.micros as f64) + seconds % 86_400.0 * 1e6;
        Interval::new(months as i128, days as i128, micros.round_ties_even() as i128)
    }

    /// `later - earlier`, in days of 24 hours and what is left.
    #[inline]
    pub fn between(later: i64, earlier: i64) -> Result<Interval> {
        if is_infinite(later) || is_infinite(earlier) {
            return if later == earlier { Err(out_of_range()) } else { Ok(Interval::infinity(later < earlier)) };
        }
        let micros = later.checked_sub(earlier).ok_or_else(out_of_range)?;
        Interval::new(0, (micros / DAY).into(), (micros % DAY).into())
    }

    /// Months and days move the zone's calendar, and the rest moves the instant.
    pub fn add_to(self, mut timestamp: i64, zone: &Zone) -> Result<i64> {
        if !self.is_finite() {
            let opposed = is_infinite(timestamp) && timestamp != self.micros;
            return if opposed { check_timestamp(i128::MAX) } else { Ok(self.micros) };
        } else if is_infinite(timestamp) {
            return Ok(timestamp);
        }
        if self.months != 0 {
            let local = zone.wall_clock(timestamp);
            let date = CivilDate::from_days(local.div_euclid(DAY)).plus_months(self.months.into());
            timestamp = zone.instant_of(date.days(), local.rem_euclid(DAY))?;
        }
        if self.days != 0 {
            let local = zone.wall_clock(timestamp);
            timestamp = zone.instant_of(local.div_euclid(DAY) + i64::from(self.days), local.rem_euclid(DAY))?;
        }
        check_timestamp(i128::from(timestamp) + i128::from(self.micros))
    }

    /// `later - earlier` on the zone's calendar, in years, months, days and time.
    pub fn age(later: i64, earlier: i64, zone: &Zone) -> Result<Interval> {
        if is_infinite(later) || is_infinite(earlier) {
            return Interval::between(later, earlier);
        } else if later < earlier {
            return Interval::age(earlier, later, zone)?.negated();
        }
        let (later, earlier) = (zone.wall_clock(later), zone.wall_clock(earlier));
        let (to, from) = (CivilDate::from_days(later.div_euclid(DAY)), CivilDate::from_days(earlier.div_euclid(DAY)));
        let micros = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
        let mut days = to.day - from.day - i64::from(micros < 0);
        let mut months = (to.year - from.year) * 12 + to.month - from.month;
        if days < 0 {
            (days, months) = (days + from.days_in_month(), months - 1);
        }
        Interval::new(months.into(), days.into(), micros.rem_euclid(DAY).into())
    }

    /// Turns 24 hours into a day, 30 days into a month, or both, and gives the parts concerned one sign.
    pub fn justified(self, hours: bool, days: bool) -> Result<Interval> {
        if !self.is_finite() {
            return Ok(self);
        }
        let [mut m, mut d, mut micros] = self.wide();
        let (day, month_days) = (i128::from(DAY), i128::from(MONTH_DAYS));
        if days {
            (m, d) = (0, m * month_days + d);
        }
        if hours {
            let total = d * day + micros;
            (d, micros) = (total / day, total % day);
        }
        if days {
            (m, d) = (d / month_days, d % month_days);
        }
        Interval::new(m, d, micros)
    }

    /// Without the parts below a unit.
    pub fn truncated(self, unit: Unit) -> Interval {
        match (unit.micros(), unit.months()) {
            _ if !self.is_finite() => self,
            (Some(size), _) => Interval { micros: self.micros / size * size, ..self },
            (_, Some(size)) => Interval { months: self.months / size as i32 * size as i32, days: 0, micros: 0 },
            _ => Interval { micros: 0, ..self },
        }
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.micros as u64) << 64 | u128::from(self.days as u32) << 32 | u128::from(self.months as u32))
            .to_be_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Interval {
        let bits = u128::from_be_bytes(bytes);
        Interval { months: bits as i32, days: (bits >> 32) as i32, micros: (bits >> 64) as i64 }
    }
}
