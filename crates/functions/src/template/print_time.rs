//! `to_char` for timestamps and intervals.

use base::{Result, error};
use types::datetime::{
    CivilDate, DAY, DAY_NAMES, HOUR, JULIAN_EPOCH_DAYS, MINUTE, MONTH_NAMES, SECOND, Zone, is_infinite, iso_week,
    iso_weekday, iso_year_start, weekday,
};
use types::{Env, Interval};

use super::time::{Field, Item, Pattern, items};
use super::{Case, ordinal_suffix, roman};

/// A timestamp or an interval, broken into fields. An interval's may be negative, and its hours are not limited.
struct BrokenDownTime {
    date: CivilDate,
    day_of_year: i64,
    time: i64,
    offset: i64,
    abbreviation: String,
    is_interval: bool,
}

pub(crate) fn print_timestamp(
    timestamp: i64,
    zone: Option<&Zone>,
    template: &str,
    env: &dyn Env,
) -> Result<Option<String>> {
    if is_infinite(timestamp) {
        return Ok(None);
    }
    let observance = zone.map(|zone| zone.observance_at(timestamp));
    let (abbreviation, offset) = observance.map(|kept| (kept.abbreviation, kept.offset)).unwrap_or_default();
    let date = CivilDate::from_days((timestamp + offset).div_euclid(DAY));
    let time = (timestamp + offset).rem_euclid(DAY);
    BrokenDownTime { date, day_of_year: date.day_of_year(), time, offset, abbreviation, is_interval: false }
        .print(template, env)
}

pub(super) fn print_interval(span: Interval, template: &str, env: &dyn Env) -> Result<Option<String>> {
    if !span.is_finite() {
        return Ok(None);
    }
    let [year, month, day, ..] = span.parts();
    let date = CivilDate::new(year, month, day);
    let day_of_year = i64::from(span.months) * 30 + day;
    BrokenDownTime { date, day_of_year, time: span.micros, offset: 0, abbreviation: String::new(), is_interval: true }
        .print(template, env)
}

impl BrokenDownTime {
    fn print(&self, template: &str, env: &dyn Env) -> Result<Option<String>> {
        let mut out = String::new();
        for item in items(template, false)? {
            env.yield_point()?;
            match item {
                Item::Separator(c) | Item::Literal(c) => out.push(c),
                Item::Field(field) => {
                    let text = self.field(field)?;
                    out.push_str(&text);
                    if field.pattern.is_numeric()
                        && let Some(case) = field.ordinal
                    {
                        out.push_str(&ordinal_suffix(&text, case));
                    }
                }
            }
        }
        Ok((!template.is_empty()).then_some(out))
    }

    fn field(&self, Field { pattern, case, fill, translate, .. }: Field) -> Result<String> {
        use Pattern::*;
        let needs_calendar = matches!(
            pattern,
            Era { .. }
                | MonthName { .. }
                | DayName { .. }
                | Weekday
                | IsoWeekday
                | ZoneName
                | ZoneHour
                | ZoneMinute
                | Offset
        );
        if self.is_interval && needs_calendar {
            return Err(error!(INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
                .hint("Intervals are not tied to specific calendar dates."));
        }
        let CivilDate { year, month, day } = self.date;
        let days = self.date.days();
        let hour = self.time / HOUR;
        // A minus comes on top of the width.
        let signed =
            |n: i64, width: usize| format!("{n:0width$}", width = if fill { 0 } else { width + usize::from(n < 0) });
        let padded = |n: i64, width: usize| format!("{n:0width$}", width = if fill { 0 } else { width });
        let shown = |year: i64| if self.is_interval || year > 0 { year } else { 1 - year };
        let last_digits =
            |year: i64, digits: usize| signed(if digits < 4 { year % 10i64.pow(digits as u32) } else { year }, digits);
        let name = |name: &str, short: bool| match short {
            true => case.apply(&name[..3]),
            false => format!("{:width$}", case.apply(name), width = if fill || translate { 0 } else { 9 }),
        };
        let letters =
            |word: &str, dotted: bool| case.apply(&if dotted { word.to_owned() } else { word.replace('.', "") });
        let sign = if self.offset < 0 { '-' } else { '+' };
        let offset = self.offset.abs();
        Ok(match pattern {
            Era { dotted } => letters(if year > 0 { "A.D." } else { "B.C." }, dotted),
            HalfDay { dotted } => letters(if hour % 24 >= 12 { "P.M." } else { "A.M." }, dotted),
            Century if self.is_interval => signed(year / 100, 2),
            Century => signed(if year > 0 { (year - 1) / 100 + 1 } else { year / 100 - 1 }, 2),
            Year(digits) => last_digits(shown(year), digits),
            IsoYear(digits) => last_digits(shown(iso_week(days).0), digits),
            YearWithComma => format!("{},{:03}", shown(year) / 1000, shown(year) % 1000),
            Quarter if month == 0 => String::new(),
            Quarter => ((month - 1) / 3 + 1).to_string(),
            Month => signed(month, 2),
            MonthName { short } => name(MONTH_NAMES[month as usize - 1], short),
            RomanMonth if month == 0 && year == 0 => String::new(),
            RomanMonth => {
                let month = match month {
                    0 if year < 0 => 1,
                    0 => 12,
                    ..0 => 13 + month,
                    _ => month,
                };
                format!("{:width$}", case.apply(&roman(month)), width = if fill { 0 } else { 4 })
            }
            WeekOfYear => padded((self.day_of_year - 1) / 7 + 1, 2),
            WeekOfMonth => ((day - 1) / 7 + 1).to_string(),
            IsoWeek => padded(iso_week(days).1, 2),
            DayOfYear => padded(self.day_of_year, 3),
            IsoDayOfYear => padded(days - iso_year_start(iso_week(days).0) + 1, 3),
            Day => padded(day, 2),
            Weekday => (weekday(days) + 1).to_string(),
            IsoWeekday => iso_weekday(days).to_string(),
            DayName { short } => name(DAY_NAMES[weekday(days) as usize], short),
            Julian => (days + JULIAN_EPOCH_DAYS).to_string(),
            Hour12 => signed(if hour % 12 == 0 { 12 } else { hour % 12 }, 2),
            Hour24 => signed(hour, 2),
            Minute => signed(self.time % HOUR / MINUTE, 2),
            Second => signed(self.time % MINUTE / SECOND, 2),
            SecondOfDay => (self.time / SECOND).to_string(),
            Fraction(digits) | Precision(digits) => {
                format!("{:0digits$}", self.time % SECOND / 10i64.pow(6 - digits as u32))
            }
            ZoneName if case == Case::Lower => case.apply(&self.abbreviation),
            ZoneName => self.abbreviation.clone(),
            ZoneHour => format!("{sign}{:02}", offset / HOUR),
            ZoneMinute => format!("{:02}", offset % HOUR / MINUTE),
            Offset if offset % HOUR == 0 => format!("{sign}{}", padded(offset / HOUR, 2)),
            Offset => format!("{sign}{}:{:02}", padded(offset / HOUR, 2), offset % HOUR / MINUTE),
            Exact => String::new(),
        })
    }
}
