//! Intervals: months, days and microseconds, kept apart because their lengths vary.

use base::{Error, Result, error};

use super::parse::{Fault, clock_time};
use super::{Civil, DAY, HOUR, MINUTE, SECOND, Zone, check_timestamp, is_infinite, print_infinity, print_time};
use crate::def::{Io, Modifier, exact, is_space, trim};
use crate::scalar::{print_fmt, split_sign};

const MONTH_DAYS: i64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

fn out_of_range() -> Error {
    error!(DATETIME_FIELD_OVERFLOW, "interval out of range")
}

impl Interval {
    const INFINITY: Interval = Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    const NEGATIVE_INFINITY: Interval = Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    /// A finite interval.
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

    fn infinity(negative: bool) -> Interval {
        if negative { Interval::NEGATIVE_INFINITY } else { Interval::INFINITY }
    }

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

    pub fn plus(self, other: Interval) -> Result<Interval> {
        let (a, b) = (self.wide(), other.wide());
        match (self.is_finite(), other.is_finite()) {
            (true, true) => Interval::new(a[0] + b[0], a[1] + b[1], a[2] + b[2]),
            (true, false) => Ok(other),
            (false, other_is_finite) if other_is_finite || self == other => Ok(self),
            (false, _) => Err(out_of_range()),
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
        for (months, days) in [(self.months, 0), (0, self.days)].into_iter().filter(|&step| step != (0, 0)) {
            let local = zone.to_local(timestamp)?;
            let date = Civil::from_days(local.div_euclid(DAY)).plus_months(months.into()).days() + i64::from(days);
            let moved = i128::from(date) * i128::from(DAY) + i128::from(local.rem_euclid(DAY));
            timestamp = zone.to_instant(check_timestamp(moved)?)?;
        }
        check_timestamp(i128::from(timestamp) + i128::from(self.micros))
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.micros as u64) << 64 | u128::from(self.days as u32) << 32 | u128::from(self.months as u32))
            .to_be_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Interval {
        let bits = u128::from_be_bytes(bytes);
        Interval { months: bits as i32, days: (bits >> 32) as i32, micros: (bits >> 64) as i64 }
    }

    fn print(self, out: &mut Vec<u8>) {
        if !self.is_finite() {
            return print_infinity(self.micros < 0, out);
        }
        let start = out.len();
        // After a negative part, a positive one shows its sign.
        let mut plus = "";
        for (n, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if n != 0 {
                let (sign, plural) = (if n > 0 { plus } else { "" }, if n == 1 { "" } else { "s" });
                print_fmt(format_args!("{sign}{n} {unit}{plural} "), out);
                plus = if n < 0 { "+" } else { "" };
            }
        }
        if self.micros != 0 || out.len() == start {
            out.extend_from_slice(if self.micros < 0 { "-" } else { plus }.as_bytes());
            print_time(self.micros.unsigned_abs(), out);
        } else {
            out.pop();
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Years(i64),
    Month,
    Days(i64),
    Micros(i64),
}

fn unit_named(word: &str) -> Result<Unit, Fault> {
    Ok(match word {
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Unit::Micros(1),
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Unit::Micros(1000),
        "s" | "sec" | "secs" | "second" | "seconds" => Unit::Micros(SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Unit::Micros(MINUTE),
        "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Micros(HOUR),
        "d" | "day" | "days" => Unit::Days(1),
        "w" | "week" | "weeks" => Unit::Days(7),
        "mon" | "mons" | "month" | "months" => Unit::Month,
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Years(1),
        "dec" | "decs" | "decade" | "decades" => Unit::Years(10),
        "c" | "cent" | "century" | "centuries" => Unit::Years(100),
        "mil" | "mils" | "millennium" | "millennia" => Unit::Years(1000),
        _ => return Err(Fault::Syntax),
    })
}

/// The parts of an interval's text, added up.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
    seen: Vec<Unit>,
}

impl Sum {
    fn claim(&mut self, unit: Unit) -> Result<(), Fault> {
        if self.seen.contains(&unit) {
            return Err(Fault::Syntax);
        }
        self.seen.push(unit);
        Ok(())
    }

    fn add(&mut self, number: &str, unit: Unit) -> Result<(), Fault> {
        self.claim(unit)?;
        let (negative, digits) = split_sign(number);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return Err(Fault::Syntax);
        }
        let sign = if negative { -1 } else { 1 };
        let whole = i128::from(format!("0{whole}").parse::<i64>().map_err(|_| Fault::Range)? * sign);
        let fraction = format!("0.{fraction}").parse::<f64>().map_err(|_| Fault::Syntax)? * sign as f64;
        let rounded = |scale: i64, x: f64| (x * scale as f64).round_ties_even() as i128;
        let mut spill_days = |days: f64| {
            self.days += days as i128;
            self.micros += rounded(DAY, days.fract());
        };
        match unit {
            Unit::Years(years) => self.months += whole * i128::from(years * 12) + rounded(years * 12, fraction),
            Unit::Month => {
                spill_days(fraction * MONTH_DAYS as f64);
                self.months += whole;
            }
            Unit::Days(days) => {
                spill_days(fraction * days as f64);
                self.days += whole * i128::from(days);
            }
            Unit::Micros(micros) => self.micros += whole * i128::from(micros) + rounded(micros, fraction),
        }
        Ok(())
    }

    /// `1y2m3dt4h5m6s`, the part of ISO 8601's form after the `P`.
    fn read_designators(&mut self, text: &str) -> Result<(), Fault> {
        let (date, time) = text.split_once('t').unwrap_or((text, ""));
        for (part, is_time) in [(date, false), (time, true)] {
            for item in part.split_inclusive(|c: char| c.is_ascii_alphabetic()) {
                let (number, letter) = item.split_at_checked(item.len() - 1).ok_or(Fault::Syntax)?;
                self.add(number, if letter == "m" && !is_time { Unit::Month } else { unit_named(letter)? })?;
            }
        }
        Ok(())
    }

    /// `1 year 2 mons`, `3 04:05:06`, `1-2` and the like.
    fn read_words(&mut self, text: &str) -> Result<(), Fault> {
        let is_separator = |c| is_space(c) || c == ',';
        let mut rest = text.trim_start_matches(is_separator);
        let mut take = |wanted: fn(char) -> bool| {
            let (head, tail) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
            rest = tail.trim_start_matches(is_separator);
            (head, rest)
        };
        loop {
            let (number, after) = take(|c| matches!(c, '0'..='9' | '+' | '-' | '.' | ':'));
            let (negative, digits) = split_sign(number);
            let sign = if negative { -1 } else { 1 };
            if number.is_empty() {
                return if after.is_empty() { Ok(()) } else { Err(Fault::Syntax) };
            } else if digits.contains(':') {
                [HOUR, MINUTE, SECOND].into_iter().try_for_each(|unit| self.claim(Unit::Micros(unit)))?;
                self.micros += i128::from(clock_time(digits)? * sign);
            } else if let Some((years, months)) = digits.split_once('-') {
                self.claim(Unit::Month)?;
                let months = Some(super::parse::number(months)?).filter(|&months| months < 12).ok_or(Fault::Range)?;
                self.months += i128::from((super::parse::number(years)? * 12 + months) * sign);
            } else {
                let unit = match take(|c| c.is_ascii_alphabetic()) {
                    ("", "") => Unit::Micros(SECOND),
                    ("", _) => Unit::Days(1),
                    (word, _) => unit_named(word)?,
                };
                self.add(number, unit)?;
            }
        }
    }
}

fn parse(text: &str) -> Result<Interval, Fault> {
    let text = trim(text).to_ascii_lowercase();
    if let (negative, "infinity") = split_sign(&text) {
        return Ok(Interval::infinity(negative));
    }
    let (text, sign) = text.strip_suffix(" ago").map_or((&*text, 1), |head| (head, -1));
    let mut sum = Sum::default();
    match text.strip_prefix('p') {
        Some(designators) => sum.read_designators(designators)?,
        None => sum.read_words(text.strip_prefix('@').unwrap_or(text))?,
    }
    if sum.seen.is_empty() {
        return Err(Fault::Syntax);
    }
    Interval::new(sum.months * sign, sum.days * sign, sum.micros * sign).map_err(|_| Fault::Range)
}

pub(crate) static INTERVAL: Io = Io {
    parse: |def, text, _, slot| {
        parse(text).map(|span| *slot = span.into()).map_err(|fault| fault.into_error(def, text))
    },
    print: |_, value, _, out| {
        value.as_interval().print(out);
        Ok(())
    },
    receive: |_, bytes, slot| exact(bytes).map(|bytes| *slot = Interval::from_bytes(bytes).into()),
    send: |_, value, out| out.extend(value.as_interval().to_bytes()),
};

/// The high half of the typmod is a mask of fields.
const ALL_FIELDS: i32 = 0x7FFF;

pub(crate) static INTERVAL_PRECISION: Modifier = Modifier {
    encode: |def, numbers| match numbers {
        [ALL_FIELDS, digits @ ..] | digits @ [_] => Ok(ALL_FIELDS << 16 | super::encode_precision(def, digits)?),
        _ => Err(Error::unsupported("an interval type with a list of fields")),
    },
    show: |typmod| format!("({})", typmod & 0xFFFF),
    fit: |value, typmod, _| {
        let span = value.as_interval();
        if span.is_finite() {
            *value = Interval { micros: super::round_micros(span.micros, typmod & 0xFFFF), ..span }.into();
        }
        Ok(())
    },
};
