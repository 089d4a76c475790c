//! Time zones. Offsets are microseconds east of Greenwich.

use base::Result;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{DAY, ERA_DAYS, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAYS, check_timestamp, is_infinite};
use crate::scalar::split_sign;

#[derive(Clone, Debug)]
pub enum Zone {
    Fixed(i64),
    Rules(TimeZone),
}

/// Abbreviations stand for one offset all year.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i64)] = &[
    ("z", 0), ("utc", 0), ("gmt", 0), ("wet", 0), ("bst", 1), ("cet", 1), ("cest", 2), ("eet", 2), ("eest", 3),
    ("jst", 9), ("kst", 9), ("aest", 10), ("aedt", 11), ("nzst", 12), ("nzdt", 13), ("est", -5), ("edt", -4),
    ("cst", -6), ("cdt", -5), ("mst", -7), ("mdt", -6), ("pst", -8), ("pdt", -7), ("akst", -9), ("akdt", -8), ("hst", -10),
];

impl Zone {
    pub const UTC: Zone = Zone::Fixed(0);

    /// A name from the time zone database, in any case, or a POSIX rule, whose offsets count westwards.
    pub fn named(name: &str) -> Option<Zone> {
        if name.eq_ignore_ascii_case("utc") {
            return Some(Zone::UTC);
        } else if let Some(west) = parse_offset(name) {
            return Some(Zone::Fixed(-west));
        }
        TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok().map(Zone::Rules)
    }

    /// As [`named`](Self::named), but abbreviations come first.
    pub fn named_or_abbreviated(name: &str) -> Option<Zone> {
        let abbreviation = ABBREVIATIONS.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
        abbreviation.map(|(_, hours)| Zone::Fixed(hours * HOUR)).or_else(|| Zone::named(name))
    }

    /// The database's spelling.
    pub fn name(&self) -> Option<&str> {
        match self {
            Zone::Fixed(_) => None,
            Zone::Rules(rules) => rules.iana_name(),
        }
    }

    pub(super) fn offset_at(&self, instant: i64) -> i64 {
        match self {
            Zone::Fixed(offset) => *offset,
            Zone::Rules(rules) => micros(rules.to_offset(within_rules(instant))),
        }
    }

    /// A skipped time takes the offset from before the change, and a repeated one the offset from after it.
    pub(super) fn offset_of_local(&self, local: i64) -> i64 {
        match self {
            Zone::Fixed(offset) => *offset,
            Zone::Rules(rules) => {
                match rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(within_rules(local))).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. }
                    | AmbiguousOffset::Fold { after: offset, .. } => micros(offset),
                }
            }
        }
    }

    pub fn to_local(&self, instant: i64) -> Result<i64> {
        if is_infinite(instant) { Ok(instant) } else { check_timestamp((instant + self.offset_at(instant)).into()) }
    }

    pub fn to_instant(&self, local: i64) -> Result<i64> {
        if is_infinite(local) { Ok(local) } else { check_timestamp((local - self.offset_of_local(local)).into()) }
    }
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// Rules end with the year 9999, but the calendar repeats every 400 years.
fn within_rules(timestamp: i64) -> Timestamp {
    const ERA: i64 = ERA_DAYS * DAY;
    let timestamp = if timestamp > 2 * ERA { ERA + timestamp % ERA } else { timestamp };
    Timestamp::from_second(timestamp.div_euclid(SECOND) + UNIX_EPOCH_DAYS * 86_400).unwrap_or(Timestamp::MIN)
}

/// `+5`, `-0830`, `+05:30` or `+05:30:15`.
pub(super) fn parse_offset(text: &str) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    let parts: Vec<i64> =
        digits.split(':').map(|part| part.parse::<u16>().ok().map(i64::from)).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match parts[..] {
        [packed] if digits.len() > 2 => (packed / 100, packed % 100, 0),
        [hours] => (hours, 0, 0),
        [hours, minutes] => (hours, minutes, 0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let offset = hours * HOUR + minutes * MINUTE + seconds * SECOND;
    (hours < 16 && minutes < 60 && seconds < 60).then_some(if negative { -offset } else { offset })
}
