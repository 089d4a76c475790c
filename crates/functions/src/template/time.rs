//! The patterns of templates for dates and times.

use std::sync::Arc;

use base::{Result, bail};

use super::{Case, Recent, cached, take_keyword, take_literal};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    Era {
        dotted: bool,
    },
    HalfDay {
        dotted: bool,
    },
    Century,
    /// With so many of its last digits.
    Year(usize),
    IsoYear(usize),
    YearWithComma,
    Quarter,
    Month,
    MonthName {
        short: bool,
    },
    RomanMonth,
    WeekOfYear,
    WeekOfMonth,
    IsoWeek,
    DayOfYear,
    IsoDayOfYear,
    Day,
    Weekday,
    IsoWeekday,
    DayName {
        short: bool,
    },
    Julian,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    /// So many decimals of the second.
    Fraction(usize),
    /// The same, and input is rounded to them.
    Precision(usize),
    ZoneName,
    ZoneHour,
    ZoneMinute,
    Offset,
    /// From here on, input must follow the template's spacing.
    Exact,
}

use Pattern::*;

/// A keyword comes before any that is a prefix of it, so the first match is the longest.
#[rustfmt::skip]
const KEYWORDS: &[(&str, Pattern)] = &[
    ("A.D.", Era { dotted: true }), ("B.C.", Era { dotted: true }), ("AD", Era { dotted: false }),
    ("BC", Era { dotted: false }), ("A.M.", HalfDay { dotted: true }), ("P.M.", HalfDay { dotted: true }),
    ("AM", HalfDay { dotted: false }), ("PM", HalfDay { dotted: false }), ("CC", Century),
    ("DAY", DayName { short: false }), ("DY", DayName { short: true }), ("DDD", DayOfYear), ("DD", Day), ("D", Weekday),
    ("FF1", Precision(1)), ("FF2", Precision(2)), ("FF3", Precision(3)), ("FF4", Precision(4)), ("FF5", Precision(5)),
    ("FF6", Precision(6)), ("FX", Exact), ("HH24", Hour24), ("HH12", Hour12), ("HH", Hour12), ("IDDD", IsoDayOfYear),
    ("ID", IsoWeekday), ("IW", IsoWeek), ("IYYY", IsoYear(4)), ("IYY", IsoYear(3)), ("IY", IsoYear(2)), ("I", IsoYear(1)),
    ("J", Julian), ("MI", Minute), ("MM", Month), ("MONTH", MonthName { short: false }), ("MON", MonthName { short: true }),
    ("MS", Fraction(3)), ("OF", Offset), ("Q", Quarter), ("RM", RomanMonth), ("SSSSS", SecondOfDay), ("SSSS", SecondOfDay),
    ("SS", Second), ("TZH", ZoneHour), ("TZM", ZoneMinute), ("TZ", ZoneName), ("US", Fraction(6)), ("WW", WeekOfYear),
    ("W", WeekOfMonth), ("Y,YYY", YearWithComma), ("YYYY", Year(4)), ("YYY", Year(3)), ("YY", Year(2)), ("Y", Year(1)),
];

impl Pattern {
    pub fn is_numeric(self) -> bool {
        !matches!(
            self,
            Era { .. }
                | HalfDay { .. }
                | MonthName { .. }
                | DayName { .. }
                | RomanMonth
                | ZoneName
                | ZoneHour
                | Offset
                | Exact
        )
    }
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub pattern: Pattern,
    pub keyword: &'static str,
    pub case: Case,
    /// FM: no padding.
    pub fill: bool,
    /// TM: names in the locale's language, which is English, and without padding.
    pub translate: bool,
    /// TH
    pub ordinal: Option<Case>,
}

#[derive(Clone, Copy)]
pub(super) enum Item {
    Field(Field),
    /// A blank or punctuation, outside quotes.
    Separator(char),
    Literal(char),
}

pub(super) fn is_separator(c: char) -> bool {
    c.is_ascii_punctuation() || is_blank(c)
}

pub(super) fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

/// A `strict` template, as in SQL/JSON, allows only a few separators outside quotes.
pub(super) fn items(template: &str, strict: bool) -> Result<Arc<Vec<Item>>> {
    thread_local! {
        static STRICT: Recent<Vec<Item>> = Recent::default();
        static LENIENT: Recent<Vec<Item>> = Recent::default();
    }
    cached(if strict { &STRICT } else { &LENIENT }, template, || parse(template, strict))
}

fn parse(mut template: &str, strict: bool) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    while !template.is_empty() {
        let fill = take_keyword(&mut template, "FM").is_some();
        let translate = !fill && take_keyword(&mut template, "TM").is_some();
        let found = KEYWORDS
            .iter()
            .find_map(|&(keyword, pattern)| Some((keyword, pattern, take_keyword(&mut template, keyword)?)));
        if let Some((keyword, pattern, case)) = found {
            let ordinal = take_keyword(&mut template, "TH");
            if ordinal.is_none() {
                template = template.strip_prefix("SP").unwrap_or(template);
            }
            items.push(Item::Field(Field { pattern, keyword, case, fill, translate, ordinal }));
        } else if let Some(c) = template.chars().next().filter(|&c| strict && !"\"-./,':; ".contains(c)) {
            bail!(INVALID_DATETIME_FORMAT, "invalid datetime format separator: \"{c}\"");
        } else {
            take_literal(&mut template, |c, quoted| {
                items.push(if !quoted && is_separator(c) { Item::Separator(c) } else { Item::Literal(c) });
            });
        }
    }
    Ok(items)
}
