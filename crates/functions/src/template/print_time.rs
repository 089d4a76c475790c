//! `to_char` for timestamps and intervals.

use base::{Result, error};
use types::datetime::{
    CivilDate, DAY, DAY_NAMES, HOUR, JULIAN_EPOCH_DAYS, MINUTE, MONTH_NAMES, SECOND, Zone, is_infinite, iso_week,
    iso_weekday, iso_year_start, print_padded, weekday,
};
use types::{Env, Interval, Text};

use super::time::{Field, Item, Pattern, items};
use super::{Case, ordinal_suffix, roman};

/// A timestamp or an interval, broken into fields. An interval's may be negative, and its hours are not limited.
struct BrokenDownTime<'a> {
    date: CivilDate,
    time: i64,
    offset: i64,
    /// For a timestamp with a time zone: that zone, and the timestamp.
    instant: Option<(&'a Zone, i64)>,
    is_interval: bool,
}

pub(crate) fn print_timestamp(
    timestamp: i64,
    zone: Option<&Zone>,
    template: &str,
    env: &dyn Env,
) -> Result<Option<Text>> {
    if is_infinite(timestamp) {
        return Ok(None);
    }
    let offset = zone.map_or(0, |zone| zone.offset_at(timestamp));
    let instant = zone.map(|zone| (zone, timestamp));
    let date = CivilDate::from_days((timestamp + offset).div_euclid(DAY));
    let time = (timestamp + offset).rem_euclid(DAY);
    BrokenDownTime { date, time, offset, instant, is_interval: false }.print(template, env)
}

pub(super) fn print_interval(span: Interval, template: &str, env: &dyn Env) -> Result<Option<Text>> {
    if !span.is_finite() {
        return Ok(None);
    }
    let [year, month, day, ..] = span.parts();
    let date = CivilDate::new(year, month, day);
    BrokenDownTime { date, time: span.micros, offset: 0, instant: None, is_interval: true }.print(template, env)
}

/// What a field shows.
enum Shown {
    Text(String),
    /// With zeros before it, up to a width that includes any minus.
    Number(i64, usize),
}

impl BrokenDownTime<'_> {
    fn print(&self, template: &str, env: &dyn Env) -> Result<Option<Text>> {
        let mut out = Vec::with_capacity(template.len() + 8);
        env.yield_point()?;
        for &item in items(template, false)?.iter() {
            runtime::yield_point()?;
            match item {
                Item::Separator(c) | Item::Literal(c) if c.is_ascii() => out.push(c as u8),
                Item::Separator(c) | Item::Literal(c) => out.extend(c.encode_utf8(&mut [0; 4]).bytes()),
                Item::Field(field) => {
                    let start = out.len();
                    match self.field(field)? {
                        Shown::Text(text) => out.extend_from_slice(text.as_bytes()),
                        Shown::Number(n @ 0.., width) => print_padded(n as u64, width as u32, &mut out),
                        Shown::Number(n, width) => {
                            out.push(b'-');
                            print_padded(n.unsigned_abs(), width.saturating_sub(1) as u32, &mut out);
                        }
                    }
                    if let Some(case) = field.ordinal
                        && field.pattern.is_numeric()
                    {
                        out.extend(ordinal_suffix(&out[start..], case).bytes());
                    }
                }
            }
        }
        (!template.is_empty()).then(|| Text::from_utf8(out)).transpose()
    }

    #[inline(always)]
    fn field(&self, Field { pattern, case, fill, translate, .. }: Field) -> Result<Shown> {
        use Pattern::*;
        use Shown::{Number, Text};
        let needs_calendar = || {
            matches!(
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
            )
        };
        if self.is_interval && needs_calendar() {
            return Err(error!(INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
                .hint("Intervals are not tied to specific calendar dates."));
        }
        let CivilDate { year, month, day } = self.date;
        let days = || self.date.days();
        let hour = self.time / HOUR;
        let padded = |n: i64, width: usize| Number(n, if fill { 0 } else { width });
        // A minus comes on top of the width.
        let signed = |n: i64, width: usize| padded(n, width + usize::from(n < 0));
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
        let hours_width = if fill { 0 } else { 2 };
        Ok(match pattern {
            Era { dotted } => Text(letters(if year > 0 { "A.D." } else { "B.C." }, dotted)),
            HalfDay { dotted } => Text(letters(if hour % 24 >= 12 { "P.M." } else { "A.M." }, dotted)),
            Century if self.is_interval => signed(year / 100, 2),
            Century => signed(if year > 0 { (year - 1) / 100 + 1 } else { year / 100 - 1 }, 2),
            Year(digits) => last_digits(shown(year), digits),
            IsoYear(digits) => last_digits(shown(iso_week(days()).0), digits),
            YearWithComma => Text(format!("{},{:03}", shown(year) / 1000, shown(year) % 1000)),
            Quarter if month == 0 => Text(String::new()),
            Quarter => Number((month - 1) / 3 + 1, 0),
            Month => signed(month, 2),
            MonthName { short } => Text(name(MONTH_NAMES[month as usize - 1], short)),
            RomanMonth if month == 0 && year == 0 => Text(String::new()),
            RomanMonth => {
                let month = match month {
                    0 if year < 0 => 1,
                    0 => 12,
                    ..0 => 13 + month,
                    _ => month,
                };
                Text(format!("{:width$}", case.apply(&roman(month)), width = if fill { 0 } else { 4 }))
            }
            WeekOfYear => padded((self.day_of_year() - 1) / 7 + 1, 2),
            WeekOfMonth => Number((day - 1) / 7 + 1, 0),
            IsoWeek => padded(iso_week(days()).1, 2),
            DayOfYear => padded(self.day_of_year(), 3),
            IsoDayOfYear => padded(days() - iso_year_start(iso_week(days()).0) + 1, 3),
            Day => padded(day, 2),
            Weekday => Number(weekday(days()) + 1, 0),
            IsoWeekday => Number(iso_weekday(days()), 0),
            DayName { short } => Text(name(DAY_NAMES[weekday(days()) as usize], short)),
            Julian => Number(days() + JULIAN_EPOCH_DAYS, 0),
            Hour12 => signed(if hour % 12 == 0 { 12 } else { hour % 12 }, 2),
            Hour24 => signed(hour, 2),
            Minute => signed(self.time % HOUR / MINUTE, 2),
            Second => signed(self.time % MINUTE / SECOND, 2),
            SecondOfDay => Number(self.time / SECOND, 0),
            Fraction(digits) | Precision(digits) => Number(self.time % SECOND / 10i64.pow(6 - digits as u32), digits),
            ZoneName if case == Case::Lower => Text(case.apply(&self.abbreviation())),
            ZoneName => Text(self.abbreviation()),
            ZoneHour => Text(format!("{sign}{:02}", offset / HOUR)),
            ZoneMinute => Number(offset % HOUR / MINUTE, 2),
            Offset if offset % HOUR == 0 => Text(format!("{sign}{:0hours_width$}", offset / HOUR)),
            Offset => Text(format!("{sign}{:0hours_width$}:{:02}", offset / HOUR, offset % HOUR / MINUTE)),
            Exact => Text(String::new()),
        })
    }

    fn day_of_year(&self) -> i64 {
        let CivilDate { year, month, day } = self.date;
        if self.is_interval { (12 * year + month) * 30 + day } else { self.date.day_of_year() }
    }

    fn abbreviation(&self) -> String {
        self.instant.map(|(zone, instant)| zone.observance_at(instant).abbreviation).unwrap_or_default()
    }
}
