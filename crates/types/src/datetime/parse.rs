//! Reads dates, times and timestamps, in every spelling of PostgreSQL's manual.
//!
//! What a token means depends on which parts are already known, and no part may be given twice.
//!
//! PostgreSQL does the same in `DecodeDateTime`. In `jan 8 99`, the word gives the month, so 8 is the day and 99 the year.

use super::tokens::{
    DateTimeError, Keyword, Parsed, Token, TokenKind, clock, fraction, fraction_of_second, leading_number, offset,
    require, split_digits, tokenize,
};
use super::{
    Abbreviation, CivilDate, DAY, DateOrder, HOUR, JULIAN_EPOCH_DAYS, MINUTE, SECOND, TimeTz, UNIX_EPOCH_DAYS, Zone,
};
use crate::Env;

/// The parts of a text, as bits.
mod part {
    pub const YEAR: u16 = 1;
    pub const MONTH: u16 = 1 << 1;
    pub const DAY: u16 = 1 << 2;
    pub const DATE: u16 = YEAR | MONTH | DAY;
    pub const TIME: u16 = 1 << 3;
    pub const ZONE: u16 = 1 << 4;
    pub const SUMMER: u16 = 1 << 5;
    pub const WEEKDAY: u16 = 1 << 6;
    pub const HALF_DAY: u16 = 1 << 7;
    pub const ERA: u16 = 1 << 8;
}

pub(super) enum Moment {
    Infinite { negative: bool },
    Finite { date: i64, time: i64, offset: i64 },
}

enum ZoneSpec {
    Session,
    Offset(i64),
    Named(Zone),
    Abbreviated(Abbreviation),
}

struct Decoder<'a> {
    env: &'a dyn Env,
    time_only: bool,
    known: u16,
    date: CivilDate,
    day_of_year: Option<i64>,
    hours: i64,
    /// The time beyond the whole hours.
    micros: i64,
    zone: ZoneSpec,
    /// The keyword that announced the next token.
    label: Option<Keyword>,
    infinite: Option<bool>,
    afternoon: Option<bool>,
    before_christ: bool,
    extra_summer_hour: bool,
    month_is_named: bool,
    year_is_short: bool,
    /// The year was computed, so it may be 0 or less.
    year_is_final: bool,
}

/// Parses a date or a timestamp. The UTC offset is worked out only if `zoned`.
pub(super) fn moment(text: &str, zoned: bool, env: &dyn Env) -> Parsed<Moment> {
    if let Some(moment) = plain_iso(text.as_bytes(), zoned, env) {
        return Ok(moment);
    }
    let decoder = Decoder::read(text, false, env)?;
    if let Some(negative) = decoder.infinite {
        return Ok(Moment::Infinite { negative });
    }
    require(decoder.knows(part::DATE), DateTimeError::Syntax)?;
    let (date, time) = (decoder.date.days(), decoder.time());
    Ok(Moment::Finite { date, time, offset: decoder.offset(date)? })
}

pub(super) fn time(text: &str, env: &dyn Env) -> Parsed<TimeTz> {
    let decoder = Decoder::read(text, true, env)?;
    require(decoder.time() <= DAY, DateTimeError::Range)?;
    require(decoder.knows(part::TIME), DateTimeError::Syntax)?;
    let date = match &decoder.zone {
        _ if decoder.knows(part::DATE) => decoder.date.days(),
        ZoneSpec::Named(zone) if zone.constant_offset().is_none() => return Err(DateTimeError::Syntax),
        _ if decoder.known & part::DATE != 0 => return Err(DateTimeError::Syntax),
        _ => decoder.now().div_euclid(DAY),
    };
    Ok(TimeTz { time: decoder.time(), offset: decoder.offset(date)? })
}

/// The fast path, for what programs write: `2001-02-03`, `2001-02-03 04:05:06.789+01` or `2001-02-03T04:05:06Z`.
fn plain_iso(text: &[u8], zoned: bool, env: &dyn Env) -> Option<Moment> {
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = text.split_at_checked(10)? else { return None };
    let date = CivilDate::new(number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?);
    if date.year == 0 || !date.is_valid() {
        return None;
    }
    let (time, zone) = match rest {
        [] => (0, rest),
        [b' ' | b'T', clock @ ..] => plain_clock(clock)?,
        _ => return None,
    };
    let (date, session) = (date.days(), &env.format().zone);
    let offset = match *zone {
        [] if zoned => session.offset_of_local(date * DAY + time),
        [] => 0,
        [b'Z'] => Abbreviation::find("z", session)?.offset_of_local(date * DAY + time),
        [b'+', ref size @ ..] => plain_offset(size)?,
        [b'-', ref size @ ..] => -plain_offset(size)?,
        _ => return None,
    };
    Some(Moment::Finite { date, time, offset })
}

/// Reads `04:05:06` with up to six decimals, and returns what follows too.
fn plain_clock(text: &[u8]) -> Option<(i64, &[u8])> {
    let (clock @ [_, _, b':', _, _, b':', _, _], rest) = text.split_at_checked(8)? else { return None };
    let time = below(24, &clock[..2])? * HOUR + below(60, &clock[3..5])? * MINUTE + below(60, &clock[6..])? * SECOND;
    let Some(rest) = rest.strip_prefix(b".") else { return Some((time, rest)) };
    let decimals @ 1..=6 = rest.iter().take_while(|byte| byte.is_ascii_digit()).count() else { return None };
    Some((time + number(&rest[..decimals])? * 10i64.pow(6 - decimals as u32), &rest[decimals..]))
}

/// Reads `01` or `01:30`.
fn plain_offset(text: &[u8]) -> Option<i64> {
    match text {
        [_, _] => Some(below(16, text)? * HOUR),
        [_, _, b':', _, _] => Some(below(16, &text[..2])? * HOUR + below(60, &text[3..])? * MINUTE),
        _ => None,
    }
}

fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |n, byte| byte.is_ascii_digit().then(|| n * 10 + i64::from(byte - b'0')))
}

fn below(limit: i64, digits: &[u8]) -> Option<i64> {
    number(digits).filter(|&n| n < limit)
}

impl<'a> Decoder<'a> {
    fn read(text: &str, time_only: bool, env: &'a dyn Env) -> Parsed<Decoder<'a>> {
        let text = text.to_ascii_lowercase();
        let tokens = tokenize(&text)?;
        let mut decoder = Decoder {
            env,
            time_only,
            known: 0,
            date: CivilDate::new(0, 0, 0),
            day_of_year: None,
            hours: 0,
            micros: 0,
            zone: ZoneSpec::Session,
            label: None,
            infinite: None,
            afternoon: None,
            before_christ: false,
            extra_summer_hour: false,
            month_is_named: false,
            year_is_short: false,
            year_is_final: false,
        };
        let dated_time = matches!(&tokens[..], [_, rest @ ..]
            if rest.first().is_some_and(|next| next.kind == TokenKind::Clock)
                || rest.last().is_some_and(|last| last.kind == TokenKind::Joined));
        for (position, &token) in tokens.iter().enumerate() {
            let may_be_date = if time_only { position == 0 && dated_time } else { true };
            decoder.token(token, may_be_date)?;
        }
        require(decoder.label.is_none(), DateTimeError::Syntax)?;
        if decoder.infinite.is_none() {
            decoder.finish()?;
        }
        Ok(decoder)
    }

    fn knows(&self, parts: u16) -> bool {
        self.known & parts == parts
    }

    /// Records that the text has given these parts. Giving one twice is an error.
    fn claim(&mut self, parts: u16) -> Parsed {
        require(self.known & parts == 0, DateTimeError::Syntax)?;
        self.known |= parts;
        Ok(())
    }

    fn time(&self) -> i64 {
        self.hours.saturating_mul(HOUR).saturating_add(self.micros)
    }

    fn now(&self) -> i64 {
        self.env.format().zone.wall_clock(self.env.transaction_timestamp())
    }

    fn offset(&self, date: i64) -> Parsed<i64> {
        let local = date.saturating_mul(DAY).saturating_add(self.time());
        Ok(match &self.zone {
            ZoneSpec::Offset(offset) => offset + i64::from(self.extra_summer_hour) * HOUR,
            _ if self.extra_summer_hour => return Err(DateTimeError::Syntax),
            ZoneSpec::Session => self.env.format().zone.offset_of_local(local),
            ZoneSpec::Named(zone) => zone.offset_of_local(local),
            ZoneSpec::Abbreviated(abbreviation) => abbreviation.offset_of_local(local),
        })
    }

    fn set_zone(&mut self, zone: ZoneSpec) -> Parsed {
        self.zone = zone;
        self.claim(part::ZONE)
    }

    fn set_date(&mut self, days: i64) -> Parsed {
        (self.date, self.year_is_final) = (CivilDate::from_days(days), true);
        self.claim(part::DATE)
    }

    fn set_time(&mut self, micros: i64) -> Parsed {
        (self.hours, self.micros) = (micros / HOUR, micros % HOUR);
        self.claim(part::TIME)
    }

    fn token(&mut self, Token { kind, sign, text }: Token, may_be_date: bool) -> Parsed {
        match (kind, sign) {
            (TokenKind::Word, _) => self.word(text, sign),
            (_, Some(negative)) => self.set_zone(ZoneSpec::Offset(offset(negative, text)?)),
            (TokenKind::Clock, _) => {
                require(matches!(self.label.take(), None | Some(Keyword::Time)), DateTimeError::Syntax)?;
                (self.hours, self.micros) = clock(text, false)?;
                require(self.time() <= DAY, DateTimeError::Range)?;
                self.claim(part::TIME)
            }
            (TokenKind::Joined, _) => self.joined(text, may_be_date),
            (TokenKind::Number, _) => self.number(text, may_be_date),
        }
    }

    fn joined(&mut self, text: &str, may_be_date: bool) -> Parsed {
        let label = self.label.take();
        if label.is_none() && may_be_date && !self.knows(part::MONTH | part::DAY) {
            return self.joined_date(text);
        } else if label.is_none() && !text.starts_with(|c: char| c.is_ascii_digit()) {
            return self
                .set_zone(ZoneSpec::Named(Zone::named(text).ok_or_else(|| DateTimeError::UnknownZone(text.into()))?));
        }
        // A time that is joined to a negative offset, as in `040506-08`.
        let (digits, west) = text.split_once('-').ok_or(DateTimeError::Syntax)?;
        self.set_zone(ZoneSpec::Offset(offset(true, west)?))?;
        match label {
            Some(Keyword::Julian) => self.julian_day(digits),
            None | Some(Keyword::Time) => self.concatenated_fields(digits, self.time_only),
            _ => Err(DateTimeError::Syntax),
        }
    }

    fn joined_date(&mut self, text: &str) -> Parsed {
        let mut numbers = Vec::with_capacity(3);
        let mut month_is_named = false;
        let mut rest = text;
        while !rest.is_empty() {
            rest = &rest[rest.find(|c: char| c.is_ascii_alphanumeric()).ok_or(DateTimeError::Syntax)?..];
            let letters = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
            let (piece, after) = if letters > 0 { rest.split_at(letters) } else { split_digits(rest) };
            if letters == 0 {
                numbers.push(piece);
            } else {
                let Some(Keyword::Month(month)) = Keyword::named(piece) else { return Err(DateTimeError::Syntax) };
                (self.date.month, month_is_named) = (month, true);
                self.claim(part::MONTH)?;
            }
            rest = after.get(1..).unwrap_or("");
        }
        numbers.into_iter().try_for_each(|number| self.date_part(number, month_is_named))?;
        require(self.known & !part::ZONE == part::DATE, DateTimeError::Syntax)
    }

    fn number(&mut self, text: &str, may_be_date: bool) -> Parsed {
        let (whole, decimals) = split_digits(text);
        let lacks = |parts| self.known & parts == 0;
        match self.label {
            Some(label) => {
                self.label = None;
                match label {
                    Keyword::Julian => self.julian_day(text),
                    Keyword::Time => self.concatenated_fields(text, true),
                    _ => Err(DateTimeError::Syntax),
                }
            }
            None if !decimals.is_empty() && may_be_date && lacks(part::DATE) => self.joined_date(text),
            None if self.time_only => self.concatenated_fields(text, true),
            None if !decimals.is_empty() && whole.len() > 2 => self.concatenated_fields(text, false),
            None if text.len() >= 6 && (lacks(part::DATE) || lacks(part::TIME)) => {
                self.concatenated_fields(text, false)
            }
            None => self.date_part(text, self.month_is_named),
        }
    }

    fn julian_day(&mut self, text: &str) -> Parsed {
        let (day, decimals) = leading_number(text)?;
        self.set_date(day - JULIAN_EPOCH_DAYS)?;
        if decimals.is_empty() { Ok(()) } else { self.set_time((fraction(decimals)? * DAY as f64) as i64) }
    }

    /// Reads fields that have no separators: `yyyymmdd`, `yymmdd`, `hhmmss` or `hhmm`.
    fn concatenated_fields(&mut self, text: &str, is_time: bool) -> Parsed {
        let (digits, decimals) = split_digits(text);
        let micros = fraction_of_second(decimals)?;
        let pair = |at: usize| digits.get(at..at + 2).map_or(Ok(0), |pair| leading_number(pair).map(|(n, _)| n));
        if !is_time && decimals.is_empty() && !self.knows(part::DATE) && digits.len() >= 6 {
            let year_len = digits.len() - 4;
            self.date = CivilDate::new(leading_number(&digits[..year_len])?.0, pair(year_len)?, pair(year_len + 2)?);
            self.year_is_short = year_len == 2;
            return self.claim(part::DATE);
        }
        require(matches!(digits.len(), 4 | 6), DateTimeError::Syntax)?;
        require(!self.time_only || pair(2)? < 60 && pair(4)? <= 60, DateTimeError::Range)?;
        (self.hours, self.micros) = (pair(0)?, pair(2)? * MINUTE + pair(4)? * SECOND + micros);
        self.claim(part::TIME)
    }

    /// A lone number is the first part of the date that the order of fields leaves open.
    fn date_part(&mut self, text: &str, month_is_named: bool) -> Parsed {
        const YEAR_AND_MONTH: u16 = part::YEAR | part::MONTH;
        const MONTH_AND_DAY: u16 = part::MONTH | part::DAY;
        let (n, decimals) = leading_number(text)?;
        require(decimals.len() < text.len(), DateTimeError::Syntax)?;
        if !decimals.is_empty() {
            self.micros += fraction_of_second(decimals)?;
        }
        let (order, is_long) = (self.env.format().date_order, text.len() > 2);
        let looks_like_year = is_long || order == DateOrder::Ymd;
        let part = match self.known & part::DATE {
            part::YEAR if text.len() == 3 && (1..=366).contains(&n) => {
                self.day_of_year = Some(n);
                return self.claim(MONTH_AND_DAY);
            }
            0 if looks_like_year => part::YEAR,
            0 if order == DateOrder::Dmy => part::DAY,
            0 | part::YEAR | part::DAY => part::MONTH,
            part::MONTH if month_is_named && looks_like_year => part::YEAR,
            YEAR_AND_MONTH if month_is_named && is_long && self.year_is_short => {
                // What was taken for a year was the day.
                (self.date.day, self.date.year, self.year_is_short) = (self.date.year, n, false);
                return self.claim(part::DAY);
            }
            part::MONTH | YEAR_AND_MONTH => part::DAY,
            MONTH_AND_DAY => part::YEAR,
            part::DATE => return self.concatenated_fields(text, true),
            _ => return Err(DateTimeError::Syntax),
        };
        match part {
            part::YEAR => (self.date.year, self.year_is_short) = (n, !is_long),
            part::MONTH => self.date.month = n,
            _ => self.date.day = n,
        }
        self.claim(part)
    }

    fn word(&mut self, word: &str, sign: Option<bool>) -> Parsed {
        let keyword = Keyword::named(word);
        require(sign.is_none() || keyword == Some(Keyword::Infinity), DateTimeError::Syntax)?;
        let Some(keyword) = keyword else { return self.zone_word(word) };
        match keyword {
            Keyword::Noise => Ok(()),
            Keyword::Afternoon(is) => self.claim(part::HALF_DAY).map(|()| self.afternoon = Some(is)),
            Keyword::BeforeChrist(is) => self.claim(part::ERA).map(|()| self.before_christ = is),
            Keyword::Summer => self.claim(part::SUMMER).map(|()| self.extra_summer_hour = true),
            Keyword::Midnight => self.set_time(0).and_then(|()| self.set_zone(ZoneSpec::Offset(0))),
            Keyword::Julian | Keyword::Time | Keyword::Label => {
                require(keyword != Keyword::Time || self.time_only || self.knows(part::DATE), DateTimeError::Syntax)?;
                require(self.label.replace(keyword).is_none(), DateTimeError::Syntax)
            }
            Keyword::Now if self.time_only => self.set_time(self.now().rem_euclid(DAY)),
            _ if self.time_only => Err(DateTimeError::Syntax),
            Keyword::Now => self.set_moment(self.now(), self.now() - self.env.transaction_timestamp()),
            Keyword::Epoch => self.set_moment(-UNIX_EPOCH_DAYS * DAY, 0),
            Keyword::Infinity => self.set_moment(0, 0).map(|()| self.infinite = Some(sign == Some(true))),
            Keyword::Today(days) => self.set_date(self.now().div_euclid(DAY) + days),
            Keyword::Weekday => self.claim(part::WEEKDAY),
            Keyword::Month(month) => {
                // A number that was taken for the month was the day.
                let was_day = self.knows(part::MONTH) && !self.month_is_named && (1..=31).contains(&self.date.month);
                if was_day {
                    self.date.day = self.date.month;
                }
                (self.date.month, self.month_is_named) = (month, true);
                self.claim(if was_day { part::DAY } else { part::MONTH })
            }
        }
    }

    fn set_moment(&mut self, local: i64, offset: i64) -> Parsed {
        self.set_date(local.div_euclid(DAY))?;
        self.set_time(local.rem_euclid(DAY))?;
        self.set_zone(ZoneSpec::Offset(offset))
    }

    fn zone_word(&mut self, word: &str) -> Parsed {
        let zone = match Abbreviation::find(word, &self.env.format().zone) {
            Some(Abbreviation::Fixed { offset, is_summer }) => {
                self.claim(if is_summer { part::SUMMER } else { 0 })?;
                ZoneSpec::Offset(offset)
            }
            Some(changing) => ZoneSpec::Abbreviated(changing),
            None => ZoneSpec::Named(Zone::named(word).ok_or(DateTimeError::Syntax)?),
        };
        self.set_zone(zone)
    }

    /// Applies the era and the half of the day, and checks the date.
    fn finish(&mut self) -> Parsed {
        if self.knows(part::YEAR) && !self.year_is_final {
            self.date.year = match self.date.year {
                year @ 1.. if self.before_christ => 1 - year,
                year if self.year_is_short && !self.before_christ => year + if year < 70 { 2000 } else { 1900 },
                year @ 1.. => year,
                _ => return Err(DateTimeError::Range),
            };
        }
        if let Some(day) = self.day_of_year {
            self.date = CivilDate::from_days(CivilDate::new(self.date.year, 1, 1).days() + day - 1);
        }
        require(!self.knows(part::MONTH) || (1..=12).contains(&self.date.month), DateTimeError::Order)?;
        require(!self.knows(part::DAY) || (1..=31).contains(&self.date.day), DateTimeError::Order)?;
        require(!self.knows(part::DATE) || self.date.is_valid(), DateTimeError::Range)?;
        if let Some(afternoon) = self.afternoon {
            require(self.hours <= 12, DateTimeError::Range)?;
            self.hours = self.hours % 12 + if afternoon { 12 } else { 0 };
        }
        Ok(())
    }
}
