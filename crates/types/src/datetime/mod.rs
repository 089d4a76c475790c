//! Dates, timestamps and intervals on the proleptic Gregorian calendar.
//!
//! A date counts days, and a timestamp microseconds, from 2000-01-01. The extremes of their integer types stand for the
//! infinities. Year 0 is 1 BC.

mod interval;
mod parse;
mod zone;

use std::ops::Range;
use std::time::SystemTime;

use base::{Result, bail};
pub use interval::Interval;
pub(crate) use interval::{INTERVAL, INTERVAL_PRECISION};
pub use zone::Zone;

use crate::def::{Io, Modifier, exact};
use crate::scalar::{print_fmt, send_int};
use crate::{TypeDef, oid};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// From 1970 to 2000.
pub const UNIX_EPOCH_DAYS: i64 = 10_957;
const DATES: Range<i64> = Civil::new(-4713, 11, 24).days()..Civil::new(5_874_898, 1, 1).days();
const TIMESTAMPS: Range<i64> = DATES.start * DAY..Civil::new(294_277, 1, 1).days() * DAY;

/// The time of day, as a timestamp.
pub fn clock() -> i64 {
    let since_unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_unix.as_secs() as i64 * SECOND + i64::from(since_unix.subsec_micros()) - UNIX_EPOCH_DAYS * DAY
}

pub fn is_infinite(timestamp: i64) -> bool {
    timestamp == i64::MIN || timestamp == i64::MAX
}

pub fn is_infinite_date(date: i64) -> bool {
    date == i32::MIN.into() || date == i32::MAX.into()
}

pub fn check_timestamp(micros: i128) -> Result<i64> {
    match i64::try_from(micros) {
        Ok(timestamp) if TIMESTAMPS.contains(&timestamp) => Ok(timestamp),
        _ => bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range"),
    }
}

pub fn check_date(days: i64) -> Result<i64> {
    if DATES.contains(&days) { Ok(days) } else { bail!(DATETIME_FIELD_OVERFLOW, "date out of range") }
}

pub fn midnight(date: i64) -> Result<i64> {
    if is_infinite_date(date) {
        return Ok(if date < 0 { i64::MIN } else { i64::MAX });
    }
    check_timestamp(i128::from(date) * i128::from(DAY))
}

pub fn date_of(timestamp: i64) -> i64 {
    if is_infinite(timestamp) { timestamp >> 32 } else { timestamp.div_euclid(DAY) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

// Years are counted from March, which puts the leap day last, in eras of 400.
const ERA_DAYS: i64 = 146_097;
const JANUARY_TO_MARCH_2000: i64 = 60;

impl Civil {
    pub const fn new(year: i64, month: i64, day: i64) -> Civil {
        Civil { year, month, day }
    }

    pub const fn days(self) -> i64 {
        let years = self.year - 2000 - (self.month <= 2) as i64;
        let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
        years * 365 + leap_days + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1 + JANUARY_TO_MARCH_2000
    }

    pub fn from_days(days: i64) -> Civil {
        let days = days - JANUARY_TO_MARCH_2000;
        let (era, of_era) = (days.div_euclid(ERA_DAYS), days.rem_euclid(ERA_DAYS));
        let year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / (ERA_DAYS - 1)) / 365;
        let of_year = of_era - (365 * year + year / 4 - year / 100);
        let from_march = (5 * of_year + 2) / 153;
        let month = (from_march + 2) % 12 + 1;
        Civil::new(2000 + era * 400 + year + i64::from(month <= 2), month, of_year - (153 * from_march + 2) / 5 + 1)
    }

    pub fn days_in_month(self) -> i64 {
        match self.month {
            2 => 28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// The 31st of a month becomes the last day of a shorter one.
    pub fn plus_months(self, months: i64) -> Civil {
        let months = self.year * 12 + self.month - 1 + months;
        let moved = Civil::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1);
        Civil { day: self.day.min(moved.days_in_month()), ..moved }
    }
}

/// Prints the date in ISO form, then what `middle` adds, then the era.
fn print_dated(days: i64, out: &mut Vec<u8>, middle: impl FnOnce(&mut Vec<u8>)) {
    let Civil { year, month, day } = Civil::from_days(days);
    print_fmt(format_args!("{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year }), out);
    middle(out);
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn print_time(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / SECOND as u64, micros % SECOND as u64);
    print_fmt(format_args!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60), out);
    if fraction != 0 {
        print_fmt(format_args!(".{fraction:06}"), out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn print_offset(micros: i64, out: &mut Vec<u8>) {
    out.push(if micros < 0 { b'-' } else { b'+' });
    print_time(micros.unsigned_abs(), out);
    for _ in ["seconds", "minutes"] {
        if out.ends_with(b":00") {
            out.truncate(out.len() - 3);
        }
    }
}

fn print_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

pub(crate) static DATE: Io = Io {
    parse: |def, text, env, slot| parse::parse(def, text, env).map(|date| slot.set_int(date)),
    print: |_, value, _, out| {
        match value.as_int() {
            date if is_infinite_date(date) => print_infinity(date < 0, out),
            date => print_dated(date, out, |_| {}),
        }
        Ok(())
    },
    receive: |_, bytes, slot| {
        let date = i32::from_be_bytes(exact(bytes)?).into();
        slot.set_int(if is_infinite_date(date) { date } else { check_date(date)? });
        Ok(())
    },
    send: send_int,
};

pub(crate) static TIMESTAMP: Io = Io {
    print: |def, value, env, out| {
        let timestamp = value.as_int();
        if is_infinite(timestamp) {
            print_infinity(timestamp < 0, out);
            return Ok(());
        }
        let offset = (def.oid == oid::TIMESTAMPTZ).then(|| env.format().zone.offset_at(timestamp));
        let local = timestamp + offset.unwrap_or(0);
        print_dated(local.div_euclid(DAY), out, |out| {
            out.push(b' ');
            print_time(local.rem_euclid(DAY) as u64, out);
            offset.into_iter().for_each(|offset| print_offset(offset, out));
        });
        Ok(())
    },
    receive: |_, bytes, slot| {
        let timestamp = i64::from_be_bytes(exact(bytes)?);
        slot.set_int(if is_infinite(timestamp) { timestamp } else { check_timestamp(timestamp.into())? });
        Ok(())
    },
    ..DATE
};

fn encode_precision(def: &TypeDef, numbers: &[i32]) -> Result<i32> {
    match *numbers {
        [digits] if digits >= 0 => Ok(digits.min(6)),
        [digits] => {
            bail!(INVALID_PARAMETER_VALUE, "{}({digits}) precision must not be negative", def.name.to_uppercase())
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
    }
}

fn round_micros(micros: i64, digits: i32) -> i64 {
    let unit = 10i64.pow(6 - digits.min(6) as u32);
    micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit
}

pub(crate) static PRECISION: Modifier = Modifier {
    encode: encode_precision,
    show: |digits| format!("({digits})"),
    fit: |value, digits, _| {
        if !is_infinite(value.as_int()) {
            value.set_int(round_micros(value.as_int(), digits));
        }
        Ok(())
    },
};
