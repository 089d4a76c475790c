//! `to_date` and `to_timestamp`.

use base::{Error, Result, bail, error};
use types::Env;
use types::datetime::{
    Abbreviation, CivilDate, DAY, DAY_NAMES, HOUR, JULIAN_EPOCH_DAYS, MINUTE, MONTH_NAMES, SECOND, iso_year_start,
};

use super::roman;
use super::time::{Field, Item, Pattern, is_blank, is_separator, items};

const MAX_ABBREVIATION_BYTES: usize = 10;

/// What a text says. The date is not checked against the range of any type.
pub struct ParsedDateTime {
    pub date: i64,
    pub time: i64,
    pub offset: Option<i64>,
    /// The decimals of a second that the template asks to round to.
    pub precision: Option<i32>,
    /// Which kinds of field the template has.
    pub has_date: bool,
    pub has_time: bool,
    pub has_zone: bool,
}

/// If `strict`, as in SQL/JSON, the text must match the whole template exactly.
pub fn read(text: &str, template: &str, strict: bool, env: &dyn Env) -> Result<ParsedDateTime> {
    let items = items(template, strict)?;
    let mut reader = Reader { rest: text, text, exact: strict, ..Reader::default() };
    for (position, item) in items.iter().enumerate() {
        env.yield_point()?;
        if reader.rest.is_empty() {
            if strict {
                bail!(INVALID_DATETIME_FORMAT, "input string is too short for datetime format");
            }
            break;
        }
        match *item {
            Item::Field(Field { pattern: Pattern::Exact, .. }) => reader.exact = true,
            Item::Field(field) => {
                reader.skip_blanks();
                let is_delimited = field.fill || field.ordinal.is_some() || !is_numeric(items.get(position + 1));
                reader.field(field, is_delimited, env)?;
                reader.spare_blanks = 0;
                reader.skip_blanks();
            }
            Item::Separator(c) | Item::Literal(c) if strict => match reader.rest.strip_prefix(c) {
                Some(rest) => reader.rest = rest,
                None => bail!(INVALID_DATETIME_FORMAT, "unmatched format character \"{c}\""),
            },
            _ => {
                if position == 0 {
                    reader.skip_blanks();
                }
                reader.filler(matches!(item, Item::Separator(_)));
            }
        }
    }
    if strict && !reader.rest.trim_start_matches(is_blank).is_empty() {
        bail!(INVALID_DATETIME_FORMAT, "trailing characters remain in input string after datetime format");
    }
    let date = reader.date()?;
    let time = reader.time()?;
    let has = |wanted| items.iter().any(|item| matches!(item, Item::Field(field) if category(field.pattern) == wanted));
    let (has_date, has_time, has_zone) = (has(FieldCategory::Date), has(FieldCategory::Time), has(FieldCategory::Zone));
    Ok(ParsedDateTime {
        date,
        time,
        offset: reader.offset(date, time)?,
        precision: reader.precision,
        has_date,
        has_time,
        has_zone,
    })
}

fn is_numeric(item: Option<&Item>) -> bool {
    match item {
        Some(Item::Field(field)) => field.pattern.is_numeric(),
        Some(Item::Literal(c)) => c.is_ascii_digit(),
        _ => false,
    }
}

#[derive(PartialEq)]
enum FieldCategory {
    Date,
    Time,
    Zone,
    None,
}

fn category(pattern: Pattern) -> FieldCategory {
    use Pattern::*;
    match pattern {
        HalfDay { .. } | Hour12 | Hour24 | Minute | Second | SecondOfDay | Fraction(_) | Precision(_) => {
            FieldCategory::Time
        }
        ZoneName | ZoneHour | ZoneMinute | Offset => FieldCategory::Zone,
        Exact => FieldCategory::None,
        _ => FieldCategory::Date,
    }
}

/// What a field sets. Zero means that it has not been given.
#[derive(Clone, Copy)]
enum Slot {
    BeforeChrist,
    Century,
    Year,
    Month,
    Week,
    WeekOfMonth,
    DayOfYear,
    Day,
    /// Sunday is 1.
    Weekday,
    Julian,
    Afternoon,
    Hour,
    Minute,
    Second,
    SecondOfDay,
    Millis,
    Micros,
    ZoneHour,
    ZoneMinute,
}

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    exact: bool,
    /// How many more characters have been skipped since the last field than the template has.
    spare_blanks: i64,
    slots: [i64; Slot::ZoneMinute as usize + 1],
    iso_weeks: Option<bool>,
    year_digits: usize,
    twelve_hours: bool,
    precision: Option<i32>,
    zone_sign: Option<i64>,
    abbreviation: Option<Abbreviation>,
}

impl Reader<'_> {
    fn get(&self, slot: Slot) -> i64 {
        self.slots[slot as usize]
    }

    fn set(&mut self, slot: Slot, value: i64, field: Field) -> Result<()> {
        if ![0, value].contains(&self.get(slot)) {
            bail!(INVALID_DATETIME_FORMAT, "conflicting values for \"{}\" field in formatting string", field.keyword);
        }
        self.slots[slot as usize] = value;
        Ok(())
    }

    fn skip_char(&mut self) {
        self.rest = &self.rest[self.rest.chars().next().map_or(0, char::len_utf8)..];
    }

    fn skip_blanks(&mut self) {
        if !self.exact {
            let rest = self.rest.trim_start_matches(is_blank);
            self.spare_blanks += (self.rest.len() - rest.len()) as i64;
            self.rest = rest;
        }
    }

    /// Skips the input that corresponds to one literal character of the template, which need not be the same character.
    fn filler(&mut self, is_punctuation: bool) {
        if self.exact || if is_punctuation { self.rest.starts_with(is_separator) } else { self.spare_blanks <= 0 } {
            self.skip_char();
        } else {
            self.spare_blanks -= 1;
        }
    }

    fn invalid(&self, field: Field, len: usize) -> Error {
        let shown: String = self.rest.chars().take_while(|&c| !is_blank(c)).take(len).collect();
        error!(INVALID_DATETIME_FORMAT, "invalid value \"{shown}\" for \"{}\"", field.keyword)
    }

    /// An integer, and how many bytes it took. Unless something delimits it, it has exactly `width` of them.
    fn integer(&mut self, field: Field, width: usize, is_delimited: bool) -> Result<(i64, usize)> {
        let start = self.rest.len();
        self.rest = self.rest.trim_start_matches(is_blank);
        if !is_delimited && self.rest.len() < width {
            bail!(INVALID_DATETIME_FORMAT, "source string too short for \"{}\" formatting field", field.keyword);
        }
        let sign = usize::from(self.rest.starts_with(['+', '-']));
        let len = sign + self.rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
        if len == sign || !is_delimited && len < width {
            return Err(self.invalid(field, width));
        }
        let (digits, rest) = self.rest.split_at(if is_delimited { len } else { width });
        self.rest = rest;
        let n: i32 = digits.parse().map_err(|_| {
            error!(DATETIME_FIELD_OVERFLOW, "value for \"{}\" in source string is out of range", field.keyword)
        })?;
        Ok((n.into(), start - rest.len()))
    }

    /// The position of the first of the words that the text starts with.
    fn one_of<W: AsRef<str>>(&mut self, field: Field, words: impl IntoIterator<Item = W>) -> Result<i64> {
        for (position, word) in (0..).zip(words) {
            if let Some((head, rest)) = self.rest.split_at_checked(word.as_ref().len())
                && head.eq_ignore_ascii_case(word.as_ref())
            {
                self.rest = rest;
                return Ok(position);
            }
        }
        Err(self.invalid(field, usize::MAX))
    }

    fn note_convention(&mut self, pattern: Pattern) -> Result<()> {
        use Pattern::*;
        let iso = match pattern {
            IsoYear(_) | IsoWeek | IsoDayOfYear | IsoWeekday => true,
            Year(_)
            | YearWithComma
            | Month
            | MonthName { .. }
            | RomanMonth
            | WeekOfYear
            | WeekOfMonth
            | DayOfYear
            | Day
            | Weekday => false,
            _ => return Ok(()),
        };
        if *self.iso_weeks.get_or_insert(iso) != iso {
            return Err(error!(INVALID_DATETIME_FORMAT, "invalid combination of date conventions")
                .hint("Do not mix Gregorian and ISO week date conventions in a formatting template."));
        }
        Ok(())
    }

    fn field(&mut self, field: Field, is_delimited: bool, env: &dyn Env) -> Result<()> {
        use Pattern::*;
        self.note_convention(field.pattern)?;
        let cut = |short: bool| move |name: &'static str| if short { &name[..3] } else { name };
        let mut number = |width| self.integer(field, width, is_delimited);
        let (slot, value) = match field.pattern {
            Century => (Slot::Century, number(2)?.0),
            Month => (Slot::Month, number(2)?.0),
            WeekOfYear | IsoWeek => (Slot::Week, number(2)?.0),
            WeekOfMonth => (Slot::WeekOfMonth, number(1)?.0),
            DayOfYear | IsoDayOfYear => (Slot::DayOfYear, number(3)?.0),
            Day => (Slot::Day, number(2)?.0),
            Weekday => (Slot::Weekday, number(1)?.0),
            IsoWeekday => (Slot::Weekday, number(1).map(|(day, _)| if day >= 7 { 1 } else { day + 1 })?),
            Julian => (Slot::Julian, number(1)?.0),
            Hour12 | Hour24 => (Slot::Hour, number(2)?.0),
            Minute => (Slot::Minute, number(2)?.0),
            Second => (Slot::Second, number(2)?.0),
            SecondOfDay => (Slot::SecondOfDay, number(field.keyword.len())?.0),
            Fraction(3) => (Slot::Millis, number(3).map(|(n, len)| n * 10i64.pow(3 - len.min(3) as u32))?),
            Fraction(width) | Precision(width) => {
                (Slot::Micros, number(width).map(|(n, len)| n * 10i64.pow(6 - len.min(6) as u32))?)
            }
            Year(width) | IsoYear(width) => {
                let (year, len) = number(width)?;
                self.year_digits = width;
                (Slot::Year, if width < 4 && len < 4 { nearest_year(year) } else { year })
            }
            YearWithComma => (Slot::Year, self.year_with_comma(field)?),
            Era { dotted } => {
                (Slot::BeforeChrist, self.one_of(field, if dotted { ["a.d.", "b.c."] } else { ["ad", "bc"] })?)
            }
            HalfDay { dotted } => {
                (Slot::Afternoon, self.one_of(field, if dotted { ["a.m.", "p.m."] } else { ["am", "pm"] })?)
            }
            MonthName { short } => (Slot::Month, self.one_of(field, MONTH_NAMES.map(cut(short)))? + 1),
            DayName { short } => (Slot::Weekday, self.one_of(field, DAY_NAMES.map(cut(short)))? + 1),
            RomanMonth => (Slot::Month, 12 - self.one_of(field, (1..=12).rev().map(roman))?),
            Quarter => return number(1).map(|_| self.skip_ordinal(field)),
            ZoneMinute => {
                let minutes = number(2)?.0;
                self.zone_sign.get_or_insert(1);
                (Slot::ZoneMinute, minutes)
            }
            ZoneName | ZoneHour | Offset => return self.zone(field, is_delimited, env),
            Exact => return Ok(()),
        };
        match field.pattern {
            Hour12 | HalfDay { .. } => self.twelve_hours = true,
            Precision(digits) => self.precision = Some(digits as i32),
            _ => {}
        }
        self.skip_ordinal(field);
        self.set(slot, value, field)
    }

    fn skip_ordinal(&mut self, field: Field) {
        if field.ordinal.is_some() && field.pattern.is_numeric() {
            self.skip_char();
            self.skip_char();
        }
    }

    fn year_with_comma(&mut self, field: Field) -> Result<i64> {
        let thousands = self.integer(field, 1, true)?.0;
        self.rest = self.rest.strip_prefix(',').ok_or_else(|| self.invalid(field, usize::MAX))?;
        let width = self.rest.bytes().take(3).take_while(u8::is_ascii_digit).count().max(1);
        self.year_digits = 4;
        Ok(thousands * 1000 + self.integer(field, width, false)?.0)
    }

    fn zone(&mut self, field: Field, is_delimited: bool, env: &dyn Env) -> Result<()> {
        let letters = self.rest.bytes().take(MAX_ABBREVIATION_BYTES).take_while(u8::is_ascii_alphabetic).count();
        if field.pattern == Pattern::ZoneName && letters > 0 {
            let word = self.rest[..letters].to_ascii_lowercase();
            let found =
                (1..=letters).rev().find_map(|len| Some((len, Abbreviation::find(&word[..len], &env.format().zone)?)));
            let (len, abbreviation) = found.ok_or_else(|| self.invalid(field, usize::MAX))?;
            (self.rest, self.abbreviation, self.zone_sign) = (&self.rest[len..], Some(abbreviation), None);
            return Ok(());
        }
        let has_sign = self.rest.starts_with(['+', '-', ' ']);
        // The minus may have been passed as a separator.
        let passed_minus = self.spare_blanks > 0 && self.text[..self.text.len() - self.rest.len()].ends_with('-');
        self.zone_sign = Some(if self.rest.starts_with('-') || !has_sign && passed_minus { -1 } else { 1 });
        self.rest = &self.rest[usize::from(has_sign)..];
        let hours = self.integer(field, 2, is_delimited)?.0;
        self.set(Slot::ZoneHour, hours, field)?;
        if let Some(rest) = self.rest.strip_prefix(':')
            && field.pattern != Pattern::ZoneHour
        {
            self.rest = rest;
            let minutes = self.integer(field, 2, is_delimited)?.0;
            self.set(Slot::ZoneMinute, minutes, field)?;
        }
        Ok(())
    }

    fn out_of_range(&self) -> Error {
        error!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{}\"", self.text)
    }

    fn year(&self) -> i64 {
        let sign = 1 - 2 * self.get(Slot::BeforeChrist);
        match (self.get(Slot::Century) * sign, self.get(Slot::Year)) {
            (0, year) => year * sign + i64::from(year * sign < 0),
            (century, 0) => (century - i64::from(century > 0)) * 100 + 1,
            (_, year) if self.year_digits > 2 => year * sign + i64::from(year * sign < 0),
            (century, year) if year % 100 == 0 => century * 100 + i64::from(century < 0),
            (century @ 1.., year) => (century - 1) * 100 + year % 100,
            (century, year) => (century + 1) * 100 - year % 100 + 1,
        }
    }

    fn date(&self) -> Result<i64> {
        let given = |slot| Some(self.get(slot)).filter(|&n| n != 0);
        let first_day = |week: i64| (week - 1) * 7 + 1;
        let is_iso = self.iso_weeks == Some(true);
        let mut date = given(Slot::Julian)
            .map_or(CivilDate::new(self.year(), 1, 1), |day| CivilDate::from_days(day - JULIAN_EPOCH_DAYS));
        let mut day_of_year = given(Slot::DayOfYear);
        match given(Slot::Week) {
            Some(week) if is_iso => {
                let from_monday = given(Slot::Weekday).map_or(0, |day| if day > 1 { day - 2 } else { 6 });
                date = CivilDate::from_days(iso_year_start(date.year) + first_day(week) - 1 + from_monday);
            }
            week => day_of_year = week.map(first_day).or(day_of_year),
        }
        date.day = given(Slot::WeekOfMonth).map(first_day).or(given(Slot::Day)).unwrap_or(date.day);
        date.month = given(Slot::Month).unwrap_or(date.month);
        if let Some(day) = day_of_year
            && (date.month <= 1 || date.day <= 1)
        {
            if date.year == 0 && given(Slot::BeforeChrist).is_none() {
                bail!(INVALID_DATETIME_FORMAT, "cannot calculate day of year without year information");
            }
            let found = CivilDate::from_days(
                if is_iso { iso_year_start(date.year) } else { CivilDate::new(date.year, 1, 1).days() } + day - 1,
            );
            if is_iso {
                date = found;
            } else if found.year != date.year {
                return Err(self.out_of_range());
            } else {
                date.month = if date.month <= 1 { found.month } else { date.month };
                date.day = if date.day <= 1 { found.day } else { date.day };
            }
        }
        if date.is_valid() && i32::try_from(date.year).is_ok() { Ok(date.days()) } else { Err(self.out_of_range()) }
    }

    fn time(&self) -> Result<i64> {
        let of_day = self.get(Slot::SecondOfDay);
        let given = |slot, otherwise| Some(self.get(slot)).filter(|&n| n != 0).unwrap_or(otherwise);
        let mut hour = given(Slot::Hour, of_day / 3600);
        let (minute, second) = (given(Slot::Minute, of_day / 60 % 60), given(Slot::Second, of_day % 60));
        if self.twelve_hours {
            if !(1..=12).contains(&hour) {
                return Err(error!(INVALID_DATETIME_FORMAT, "hour \"{hour}\" is invalid for the 12-hour clock")
                    .hint("Use the 24-hour clock, or give an hour between 1 and 12."));
            }
            hour = hour % 12 + 12 * self.get(Slot::Afternoon);
        }
        let micros = self.get(Slot::Millis) * 1000 + self.get(Slot::Micros);
        if [(hour, 24), (minute, 60), (second, 60), (micros, SECOND)].iter().any(|(n, limit)| !(0..*limit).contains(n))
        {
            return Err(self.out_of_range());
        }
        Ok(hour * HOUR + minute * MINUTE + second * SECOND + micros)
    }

    fn offset(&self, date: i64, time: i64) -> Result<Option<i64>> {
        let (hours, minutes) = (self.get(Slot::ZoneHour), self.get(Slot::ZoneMinute));
        if !(0..16).contains(&hours) || !(0..60).contains(&minutes) {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range: \"{}\"", self.text);
        }
        let local = date.saturating_mul(DAY).saturating_add(time);
        let named = || self.abbreviation.as_ref().map(|abbreviation| abbreviation.offset_of_local(local));
        Ok(self.zone_sign.map(|sign| sign * (hours * HOUR + minutes * MINUTE)).or_else(named))
    }
}

/// The year that ends in these digits and is nearest to 2020.
fn nearest_year(year: i64) -> i64 {
    match year {
        ..70 | 100..520 => year + 2000,
        70..100 => year + 1900,
        _ => year + 1000,
    }
}
