//! Prints dates, times and timestamps in each `DateStyle`.

use base::Oid;

use super::{CivilDate, DAY, DAY_NAMES, MONTH_NAMES, SECOND, TimeTz, Zone, is_infinite, is_infinite_date, weekday};
use crate::scalar::{print_fmt, print_int};
use crate::{FormatSettings, oid};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DateStyle {
    #[default]
    Iso,
    Sql,
    Postgres,
    German,
}

/// How ambiguous dates are read, and how the styles other than ISO show the day and the month.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DateOrder {
    #[default]
    Mdy,
    Dmy,
    Ymd,
}

#[inline]
fn two_digits(n: u64) -> [u8; 2] {
    [b'0' + (n / 10) as u8, b'0' + (n % 10) as u8]
}

/// With zeros before it, up to a width.
#[inline(always)]
pub fn print_padded(n: u64, width: u32, out: &mut Vec<u8>) {
    match (width, n) {
        (2, ..100) => out.extend_from_slice(&two_digits(n)),
        (4, ..10_000) => out.extend_from_slice([two_digits(n / 100), two_digits(n % 100)].as_flattened()),
        _ => print_any_padded(n, width, out),
    }
}

fn print_any_padded(n: u64, width: u32, out: &mut Vec<u8>) {
    out.extend((n.checked_ilog10().unwrap_or(0) + 1..width).map(|_| b'0'));
    print_int(n, out);
}

fn print_day(date: CivilDate, style: DateStyle, order: DateOrder, out: &mut Vec<u8>) {
    let [year, month, day] = [(date.year_of_era(), 4), (date.month, 2), (date.day, 2)];
    let local = if order == DateOrder::Dmy { [day, month, year] } else { [month, day, year] };
    let (parts, separator) = match style {
        DateStyle::Iso => ([year, month, day], b'-'),
        DateStyle::Sql => (local, b'/'),
        DateStyle::Postgres => (local, b'-'),
        DateStyle::German => ([day, month, year], b'.'),
    };
    for (n, width) in parts {
        print_padded(n as u64, width, out);
        out.push(separator);
    }
    out.pop();
}

fn print_era(date: CivilDate, out: &mut Vec<u8>) {
    if date.year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

/// With only as many decimals as it takes.
pub(super) fn print_seconds(micros: u64, width: u32, out: &mut Vec<u8>) {
    print_padded(micros / SECOND as u64, width, out);
    let fraction = micros % SECOND as u64;
    if fraction != 0 {
        out.push(b'.');
        print_padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub(super) fn print_clock(micros: u64, hour_width: u32, out: &mut Vec<u8>) {
    const MINUTE: u64 = super::MINUTE as u64;
    print_padded(micros / MINUTE / 60, hour_width, out);
    out.push(b':');
    print_padded(micros / MINUTE % 60, 2, out);
    out.push(b':');
    print_seconds(micros % MINUTE, 2, out);
}

/// Seconds that are zero are left out, and then such minutes too unless `with_minutes`.
pub fn print_offset(offset: i64, with_minutes: bool, out: &mut Vec<u8>) {
    out.push(if offset < 0 { b'-' } else { b'+' });
    let seconds = (offset / SECOND).unsigned_abs();
    print_padded(seconds / 3600, 2, out);
    if with_minutes || !seconds.is_multiple_of(3600) {
        out.push(b':');
        print_padded(seconds / 60 % 60, 2, out);
    }
    if !seconds.is_multiple_of(60) {
        out.push(b':');
        print_padded(seconds % 60, 2, out);
    }
}

pub(super) fn print_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

pub(super) fn print_date(days: i64, style: DateStyle, order: DateOrder, out: &mut Vec<u8>) {
    if is_infinite_date(days) {
        return print_infinity(days < 0, out);
    }
    let date = CivilDate::from_days(days);
    print_day(date, style, order, out);
    print_era(date, out);
}

pub(super) fn print_timestamp(timestamp: i64, zoned: bool, format: &FormatSettings, out: &mut Vec<u8>) {
    if is_infinite(timestamp) {
        return print_infinity(timestamp < 0, out);
    }
    let local = if zoned { format.zone.wall_clock(timestamp) } else { timestamp };
    let date = CivilDate::from_days(local.div_euclid(DAY));
    if format.date_style == DateStyle::Postgres {
        let weekday = &DAY_NAMES[weekday(local.div_euclid(DAY)) as usize][..3];
        let (month, day) = (&MONTH_NAMES[date.month as usize - 1][..3], date.day);
        match format.date_order {
            DateOrder::Dmy => print_fmt(format_args!("{weekday} {day:02} {month}"), out),
            _ => print_fmt(format_args!("{weekday} {month} {day:02}"), out),
        }
    } else {
        print_day(date, format.date_style, format.date_order, out);
    }
    out.push(b' ');
    print_clock(local.rem_euclid(DAY) as u64, 2, out);
    if format.date_style == DateStyle::Postgres {
        print_fmt(format_args!(" {:04}", date.year_of_era()), out);
    }
    match format.date_style {
        _ if !zoned => {}
        DateStyle::Iso => print_offset(local - timestamp, false, out),
        _ => print_fmt(format_args!(" {}", format.zone.observance_at(timestamp).abbreviation), out),
    }
    print_era(date, out);
}

/// A date, a time or a timestamp of type `ty` as XML Schema and JSON have it, whatever the settings.
pub fn print_xsd(ty: Oid, value: i64, zone: &Zone, out: &mut Vec<u8>) {
    match ty {
        oid::DATE => print_date(value, DateStyle::Iso, DateOrder::Ymd, out),
        oid::TIME => print_clock(value as u64, 2, out),
        oid::TIMETZ => {
            let TimeTz { time, offset } = TimeTz::unpack(value);
            print_clock(time as u64, 2, out);
            print_offset(offset, true, out);
        }
        _ if is_infinite(value) => print_infinity(value < 0, out),
        _ => {
            let local = if ty == oid::TIMESTAMPTZ { zone.wall_clock(value) } else { value };
            let date = CivilDate::from_days(local.div_euclid(DAY));
            print_day(date, DateStyle::Iso, DateOrder::Ymd, out);
            out.push(b'T');
            print_clock(local.rem_euclid(DAY) as u64, 2, out);
            if ty == oid::TIMESTAMPTZ {
                print_offset(local - value, true, out);
            }
            print_era(date, out);
        }
    }
}
