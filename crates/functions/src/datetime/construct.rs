//! Makes dates, times and intervals from numbers.

use base::{Error, Result, bail, error};
use types::Interval;
use types::datetime::{
    CivilDate, DAY, HOUR, MINUTE, UNIX_EPOCH_DAYS, check_date, check_timestamp, combine, parse_offset,
};

use super::zone;
use super::zones::ZoneSpec;
use crate::{Function, builtins};

pub(super) static BUILTINS: &[Function] = builtins! {
    immutable "make_date" (year: INT4, month: INT4, day: INT4) -> DATE { check_date(date(year, month, day)?)? }
    immutable "make_time" (hour: INT4, min: INT4, sec: FLOAT8) -> TIME { time(hour, min, sec)? }
    immutable "make_timestamp" (year: INT4, month: INT4, mday: INT4, hour: INT4, min: INT4, sec: FLOAT8) -> TIMESTAMP {
        combine(date(year, month, mday)?, time(hour, min, sec)?)?
    }
    stable "make_timestamptz" [call]
        (year: INT4, month: INT4, mday: INT4, hour: INT4, min: INT4, sec: FLOAT8) -> TIMESTAMPTZ {
        zone(call).to_instant(combine(date(year, month, mday)?, time(hour, min, sec)?)?)?
    }
    stable "make_timestamptz" [call]
        (year: INT4, month: INT4, mday: INT4, hour: INT4, min: INT4, sec: FLOAT8, timezone: TEXT) -> TIMESTAMPTZ {
        let local = combine(date(year, month, mday)?, time(hour, min, sec)?)?;
        if timezone.starts_with(|c: char| c.is_ascii_digit()) {
            bail!(INVALID_PARAMETER_VALUE, "invalid input syntax for type numeric time zone: \"{timezone}\"");
        }
        match parse_offset(timezone)? {
            Some(offset) => combine(0, local - offset)?,
            None => ZoneSpec::named(timezone, call)?.to_instant(local)?,
        }
    }
    immutable "make_interval" (
        years: INT4 = "0", months: INT4 = "0", weeks: INT4 = "0", days: INT4 = "0",
        hours: INT4 = "0", mins: INT4 = "0", secs: FLOAT8 = "0"
    ) -> INTERVAL {
        if !secs.is_finite() {
            bail!(DATETIME_FIELD_OVERFLOW, "interval out of range");
        }
        let micros = crate::number::check_float_range(secs * 1e6, false, true)?.round_ties_even().clamp(-1e30, 1e30) as i128;
        let micros = micros + i128::from(hours * HOUR + mins * MINUTE);
        Interval::new((years * 12 + months).into(), (weeks * 7 + days).into(), micros)?
    }
    immutable "to_timestamp" (seconds: FLOAT8) -> TIMESTAMPTZ {
        let micros = ((seconds - (UNIX_EPOCH_DAYS * 86_400) as f64) * 1e6).round_ties_even();
        match micros {
            _ if micros.is_nan() => bail!(DATETIME_FIELD_OVERFLOW, "timestamp cannot be NaN"),
            _ if seconds.is_infinite() => micros as i64,
            _ => check_timestamp(micros as i128)?,
        }
    }
};

fn out_of_range(kind: &str, shown: String) -> Error {
    error!(DATETIME_FIELD_OVERFLOW, "{kind} field value out of range: {shown}")
}

/// A negative year is one BC.
fn date(year: i64, month: i64, day: i64) -> Result<i64> {
    let date = CivilDate::new(year + i64::from(year < 0), month, day);
    if year == 0 || !date.is_valid() {
        return Err(out_of_range("date", format!("{year}-{month:02}-{day:02}")));
    }
    Ok(date.days())
}

fn time(hour: i64, minute: i64, seconds: f64) -> Result<i64> {
    let micros = (seconds * 1e6).round_ties_even();
    let is_valid = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=MINUTE as f64).contains(&micros);
    let time = is_valid.then(|| hour * HOUR + minute * MINUTE + micros as i64).filter(|&time| time <= DAY);
    time.ok_or_else(|| out_of_range("time", format!("{hour}:{minute:02}:{seconds:02}")))
}
