//! Reads dates and timestamps: ISO 8601, month-day-year with slashes or month names, and the special words.

use base::{Error, Result, bail, error};

use super::zone::parse_offset;
use super::{Civil, DAY, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAYS, Zone, check_date, check_timestamp};
use crate::def::{is_space, trim};
use crate::{Env, TypeDef, oid};

const MAX_INPUT_BYTES: usize = 256;
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
];
const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub(super) enum Fault {
    Syntax,
    Range,
    Other(Error),
}

impl Fault {
    pub(super) fn into_error(self, def: &TypeDef, text: &str) -> Error {
        let name = if def.oid == oid::TIMESTAMP { def.name } else { def.sql_name };
        match self {
            Fault::Syntax => error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {name}: \"{text}\""),
            Fault::Range if def.oid == oid::INTERVAL => {
                error!(INTERVAL_FIELD_OVERFLOW, "interval field value out of range: \"{text}\"")
            }
            Fault::Range => error!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\""),
            Fault::Other(error) => error,
        }
    }
}

pub(super) fn parse(def: &TypeDef, text: &str, env: &dyn Env) -> Result<i64> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(Fault::Syntax.into_error(def, text));
    }
    let lower = trim(text).to_ascii_lowercase();
    let session_zone = &env.format().zone;
    let (days, time, zone) = match lower.as_str() {
        "infinity" | "+infinity" => return Ok(i64::MAX >> (64 - 8 * def.len)),
        "-infinity" => return Ok(i64::MIN >> (64 - 8 * def.len)),
        "epoch" => (-UNIX_EPOCH_DAYS, 0, Some(Zone::UTC)),
        "now" => {
            let offset = session_zone.offset_at(env.transaction_timestamp());
            let local = env.transaction_timestamp() + offset;
            (local.div_euclid(DAY), local.rem_euclid(DAY), Some(Zone::Fixed(offset)))
        }
        _ => Fields::default().read(&lower, env).map_err(|fault| fault.into_error(def, text))?,
    };
    if def.oid == oid::DATE {
        return check_date(days).or_else(|_| bail!(DATETIME_FIELD_OVERFLOW, "date out of range: \"{text}\""));
    }
    let mut micros = i128::from(days) * i128::from(DAY) + i128::from(time);
    if let (oid::TIMESTAMPTZ, Ok(local)) = (def.oid, i64::try_from(micros)) {
        micros -= i128::from(zone.as_ref().unwrap_or(session_zone).offset_of_local(local));
    }
    check_timestamp(micros).or_else(|_| bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range: \"{text}\""))
}

#[derive(Default)]
struct Fields<'a> {
    /// The parts of the date that were given as digits, in order.
    numbers: Vec<&'a str>,
    month: Option<i64>,
    /// From a word such as "tomorrow".
    days: Option<i64>,
    time: Option<i64>,
    afternoon: Option<bool>,
    before_christ: Option<bool>,
    zone: Option<Zone>,
}

fn set_once<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    field.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn number(text: &str) -> Result<i64, Fault> {
    if is_number(text) { text.parse::<i32>().map(i64::from).map_err(|_| Fault::Range) } else { Err(Fault::Syntax) }
}

fn find_name(names: &[&str], word: &str) -> Option<usize> {
    names.iter().position(|name| word.len() >= 3 && name.starts_with(word))
}

/// `h:m`, `h:m:s`, `h:m:s.f` or `m:s.f`, with any number of hours.
pub(super) fn clock_time(text: &str) -> Result<i64, Fault> {
    let (whole, fraction) = text.find('.').map_or((text, ""), |point| text.split_at(point));
    let (hours, minutes, seconds) = match whole.split(':').map(number).collect::<Result<Vec<_>, _>>()?[..] {
        [hours, minutes] if fraction.is_empty() => (hours, minutes, 0),
        [minutes, seconds] => (0, minutes, seconds),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return Err(Fault::Syntax),
    };
    let fraction = match fraction {
        "" | "." => 0.0,
        _ => fraction.parse::<f64>().ok().filter(|_| is_number(&fraction[1..])).ok_or(Fault::Syntax)?,
    };
    if minutes > 59 || seconds > 60 {
        return Err(Fault::Range);
    }
    Ok(hours * HOUR + minutes * MINUTE + seconds * SECOND + (fraction * 1e6).round_ties_even() as i64)
}

impl<'a> Fields<'a> {
    fn read(mut self, text: &'a str, env: &dyn Env) -> Result<(i64, i64, Option<Zone>), Fault> {
        for word in text.split(|c| is_space(c) || c == ',').filter(|word| !word.is_empty()) {
            self.word(word, env)?;
        }
        let mut time = self.time.unwrap_or(0);
        if time > DAY || self.afternoon.is_some() && time >= 13 * HOUR {
            return Err(Fault::Range);
        } else if let Some(afternoon) = self.afternoon {
            time = time % (12 * HOUR) + i64::from(afternoon) * 12 * HOUR;
        }
        Ok((self.date()?, time, self.zone))
    }

    fn word(&mut self, word: &'a str, env: &dyn Env) -> Result<(), Fault> {
        let today =
            || env.format().zone.to_local(env.transaction_timestamp()).map_err(Fault::Other).map(super::date_of);
        match word {
            "am" | "pm" => set_once(&mut self.afternoon, word == "pm"),
            "ad" | "bc" => set_once(&mut self.before_christ, word == "bc"),
            "today" => set_once(&mut self.days, today()?),
            "tomorrow" => set_once(&mut self.days, today()? + 1),
            "yesterday" => set_once(&mut self.days, today()? - 1),
            "at" | "on" | "t" => Ok(()),
            _ if word.starts_with(['+', '-']) => {
                let out_of_range = || match is_number(&word[1..].replace(':', "")) {
                    true => Fault::Other(error!(
                        INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
                        "time zone displacement out of range: \"{word}\""
                    )),
                    false => Fault::Syntax,
                };
                set_once(&mut self.zone, Zone::Fixed(parse_offset(word).ok_or_else(out_of_range)?))
            }
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => self.digits(word, env),
            _ if find_name(&WEEKDAYS, word).is_some() => Ok(()),
            _ if word.split(['-', '/']).next().and_then(|head| find_name(&MONTHS, head)).is_some() => {
                self.date_parts(word)
            }
            _ => match Zone::named_or_abbreviated(word) {
                Some(zone) => set_once(&mut self.zone, zone),
                None if word.contains('/') => {
                    Err(Fault::Other(error!(INVALID_PARAMETER_VALUE, "time zone \"{word}\" not recognized")))
                }
                None => Err(Fault::Syntax),
            },
        }
    }

    /// A word that starts with a digit: a date, a time with what may follow it, or both around a `T`.
    fn digits(&mut self, word: &'a str, env: &dyn Env) -> Result<(), Fault> {
        if let Some((date, time)) =
            word.split_once('t').filter(|(_, time)| time.starts_with(|c: char| c.is_ascii_digit()))
        {
            self.date_parts(date)?;
            return self.digits(time, env);
        }
        let (head, suffix) = word.split_at(word.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(word.len()));
        if head.contains(':') {
            set_once(&mut self.time, clock_time(head)?)?;
        } else if self.numbers.len() == 3 && head.split('.').next().is_some_and(|whole| whole.len() == 6) {
            set_once(&mut self.time, clock_time(&format!("{}:{}:{}", &head[..2], &head[2..4], &head[4..]))?)?;
        } else {
            return self.date_parts(word);
        }
        if suffix.is_empty() { Ok(()) } else { self.word(suffix, env) }
    }

    fn date_parts(&mut self, word: &'a str) -> Result<(), Fault> {
        if is_number(word) && word.len() == 8 && self.numbers.is_empty() {
            self.numbers = vec![&word[..4], &word[4..6], &word[6..]];
            return Ok(());
        }
        for part in word.split(['-', '/', '.']) {
            match find_name(&MONTHS, part) {
                Some(index) => set_once(&mut self.month, index as i64 + 1)?,
                None => self.numbers.push(part),
            }
        }
        Ok(())
    }

    fn date(&self) -> Result<i64, Fault> {
        let (year_text, month, day) = match (self.days, self.month, &self.numbers[..]) {
            (Some(days), None, []) => return Ok(days),
            (None, Some(month), &[year, day]) if year.len() > 2 => (year, month, day),
            (None, Some(month), &[day, year]) => (year, month, day),
            (None, None, &[year, month, day]) if year.len() > 2 => (year, number(month)?, day),
            (None, None, &[month, day, year]) => (year, number(month)?, day),
            _ => return Err(Fault::Syntax),
        };
        let year = match number(year_text)? {
            year @ 1.. if self.before_christ == Some(true) => 1 - year,
            year if year_text.len() <= 2 => year + if year < 70 { 2000 } else { 1900 },
            0 => return Err(Fault::Range),
            year => year,
        };
        let date = Civil::new(year, month, number(day)?);
        let exists = (1..=12).contains(&month) && (1..=date.days_in_month()).contains(&date.day);
        if exists { Ok(date.days()) } else { Err(Fault::Range) }
    }
}
