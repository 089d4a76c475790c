//! Dates, times, timestamps and intervals on the proleptic Gregorian calendar.
//!
//! A date counts days, and a timestamp microseconds, from 2000-01-01. The extremes of their integer types stand for the
//! infinities. Year 0 is 1 BC. A time counts microseconds from midnight, and offsets count them east of Greenwich.

mod abbreviations;
mod interval;
mod interval_input;
mod interval_output;
mod io;
mod output;
mod parse;
mod tokens;
mod unit;
mod zone;

use std::ops::Range;
use std::time::SystemTime;

use base::{Result, bail};
pub use interval::Interval;
pub use interval_output::IntervalStyle;
pub(crate) use io::{
    DATE, INTERVAL, INTERVAL_FIELDS, PRECISION, TIME, TIME_TZ, TIME_TZ_PRECISION, TIMESTAMP, parse_interval,
};
pub use io::{parse_offset, round_micros};
pub use output::{DateOrder, DateStyle, print_offset, print_padded, print_xsd};
pub use unit::Unit;
pub use zone::{Abbreviation, Observance, Zone};

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// From 1970 to 2000.
pub const UNIX_EPOCH_DAYS: i64 = 10_957;
/// The Julian day of 2000-01-01.
pub const JULIAN_EPOCH_DAYS: i64 = 2_451_545;
const DATES: Range<i64> = CivilDate::new(-4713, 11, 24).days()..CivilDate::new(5_874_898, 1, 1).days();
const TIMESTAMPS: Range<i64> = DATES.start * DAY..CivilDate::new(294_277, 1, 1).days() * DAY;

/// The current time, as a timestamp.
pub fn clock() -> i64 {
    from_system_time(SystemTime::now())
}

#[inline]
pub fn from_system_time(time: SystemTime) -> i64 {
    let since_unix = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_unix.as_secs() as i64 * SECOND + i64::from(since_unix.subsec_micros()) - UNIX_EPOCH_DAYS * DAY
}

#[inline]
pub fn is_infinite(timestamp: i64) -> bool {
    timestamp == i64::MIN || timestamp == i64::MAX
}

pub fn is_infinite_date(date: i64) -> bool {
    date == i32::MIN.into() || date == i32::MAX.into()
}

#[inline]
pub fn check_timestamp(micros: i128) -> Result<i64> {
    match i64::try_from(micros) {
        Ok(timestamp) if TIMESTAMPS.contains(&timestamp) => Ok(timestamp),
        _ => bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range"),
    }
}

/// For comparisons: a time beyond the range of timestamps becomes one that lies between that range and infinity.
pub fn saturate_timestamp(micros: i128) -> i64 {
    micros.clamp((TIMESTAMPS.start - 1).into(), TIMESTAMPS.end.into()) as i64
}

pub fn check_date(days: i64) -> Result<i64> {
    if DATES.contains(&days) { Ok(days) } else { bail!(DATETIME_FIELD_OVERFLOW, "date out of range") }
}

pub fn midnight(date: i64) -> Result<i64> {
    if is_infinite_date(date) {
        return Ok(if date < 0 { i64::MIN } else { i64::MAX });
    }
    combine(date, 0).or_else(|_| bail!(DATETIME_FIELD_OVERFLOW, "date out of range for timestamp"))
}

/// The timestamp that lies some time, which may be negative, after a finite date's midnight.
#[inline]
pub fn combine(date: i64, micros: i64) -> Result<i64> {
    check_timestamp(i128::from(date) * i128::from(DAY) + i128::from(micros))
}

/// Sunday is 0.
pub fn weekday(date: i64) -> i64 {
    (date + 6).rem_euclid(7)
}

/// Monday is 1.
pub fn iso_weekday(date: i64) -> i64 {
    (date + 5).rem_euclid(7) + 1
}

/// The Monday of a year's first week.
pub fn iso_year_start(year: i64) -> i64 {
    let fourth = CivilDate::new(year, 1, 4).days();
    fourth - iso_weekday(fourth) + 1
}

/// The year and the week. A week belongs to the year of its Thursday.
pub fn iso_week(date: i64) -> (i64, i64) {
    let year = CivilDate::from_days(date - iso_weekday(date) + 4).year;
    (year, (date - iso_year_start(year)) / 7 + 1)
}

/// A `time with time zone`.
#[derive(Clone, Copy, Debug)]
pub struct TimeTz {
    pub time: i64,
    pub offset: i64,
}

impl TimeTz {
    const OFFSET_BITS: u32 = 21;
    const OFFSET_BIAS: i64 = 1 << (Self::OFFSET_BITS - 1);

    /// An integer that orders as SQL does: by the time at Greenwich, and then from east to west.
    pub fn pack(self) -> i64 {
        (self.time - self.offset) << Self::OFFSET_BITS | (Self::OFFSET_BIAS - self.offset / SECOND)
    }

    pub fn unpack(packed: i64) -> TimeTz {
        let offset = (Self::OFFSET_BIAS - (packed & ((1 << Self::OFFSET_BITS) - 1))) * SECOND;
        TimeTz { time: (packed >> Self::OFFSET_BITS) + offset, offset }
    }
}

pub fn date_of(timestamp: i64) -> i64 {
    if is_infinite(timestamp) { timestamp >> 32 } else { timestamp.div_euclid(DAY) }
}

/// A date as year, month and day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CivilDate {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

// The conversions are Hinnant's `days_from_civil`, and back by Neri and Schneider's Euclidean affine functions. Years are
// counted from March, which puts the leap day last, in eras of 400 years, after which the calendar repeats.
const ERA_DAYS: i64 = 146_097;
const JANUARY_TO_MARCH_2000: i64 = 60;

impl CivilDate {
    pub const fn new(year: i64, month: i64, day: i64) -> CivilDate {
        CivilDate { year, month, day }
    }

    #[inline]
    pub const fn days(self) -> i64 {
        let years = self.year - 2000 - (self.month <= 2) as i64;
        let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
        years * 365 + leap_days + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1 + JANUARY_TO_MARCH_2000
    }

    #[inline]
    pub fn from_days(days: i64) -> CivilDate {
        /// Counting from so many eras earlier keeps every number positive.
        const ERAS: i64 = 1 << 32;
        let quarter_days = 4 * (days - JANUARY_TO_MARCH_2000 + ERAS * ERA_DAYS) as u64 + 3;
        let (century, of_century) = (quarter_days / ERA_DAYS as u64, (quarter_days % ERA_DAYS as u64) as u32 | 3);
        let (year, of_year) = (of_century / 1461, of_century % 1461 / 4);
        // The high half is the month, from 3 to 14, and the low half tells the day.
        let scaled = 2141 * of_year + 197_913;
        let (month, day) = (i64::from(scaled >> 16), i64::from((scaled & 0xFFFF) / 2141 + 1));
        let year = 2000 - 400 * ERAS + 100 * century as i64 + i64::from(year);
        if month > 12 { CivilDate::new(year + 1, month - 12, day) } else { CivilDate::new(year, month, day) }
    }

    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month) && (1..=self.days_in_month()).contains(&self.day)
    }

    /// The year as it is written with BC or AD, which is always positive.
    pub fn year_of_era(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - CivilDate::new(self.year, 1, 1).days() + 1
    }

    pub fn days_in_month(self) -> i64 {
        match self.month {
            2 => 28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// The 31st of a month becomes the last day of a shorter one.
    pub fn plus_months(self, months: i64) -> CivilDate {
        let months = self.year * 12 + self.month - 1 + months;
        let moved = CivilDate::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1);
        CivilDate { day: self.day.min(moved.days_in_month()), ..moved }
    }
}
