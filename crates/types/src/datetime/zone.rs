//! Time zones and their abbreviations.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use base::Result;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::abbreviations::{ABBREVIATIONS, Meaning};
use super::{DAY, ERA_DAYS, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAYS, check_timestamp, combine, is_infinite};
use crate::scalar::split_sign;

/// When summer time starts and ends in a POSIX zone that does not say.
const DEFAULT_SUMMER: &str = ",M3.2.0,M11.1.0";
/// By then every zone has used all its abbreviations.
const LAST_NEW_RULE: Timestamp = Timestamp::constant(2_208_988_800, 0);

#[derive(Clone, Debug)]
pub struct Zone(Repr);

#[derive(Clone, Debug)]
enum Repr {
    /// A constant offset and its abbreviation. Without an abbreviation it is UTC, or is never shown.
    Fixed(i64, Option<Arc<str>>),
    Rules(Arc<Rules>),
}

#[derive(Debug)]
struct Rules {
    zone: TimeZone,
    /// Each instant at which an abbreviation took on a new meaning.
    history: OnceLock<Vec<(i64, Observance)>>,
    /// The changes of its offset up to [`LAST_NEW_RULE`]. Searching them is far quicker than applying a rule.
    transitions: OnceLock<Transitions>,
}

#[derive(Debug, Default)]
struct Transitions {
    all: Vec<Transition>,
    /// For each period from the first transition on, how many have passed by its start, on every clock.
    passed: Vec<u16>,
}

impl Transitions {
    /// About seven weeks, so that few periods hold more than one transition.
    const PERIOD: i64 = 1 << 42;

    fn new(all: Vec<Transition>) -> Transitions {
        let (Some(first), Some(last)) = (all.first(), all.last()) else { return Transitions::default() };
        let starts = (first.instant..last.instant + 2 * Self::PERIOD).step_by(Self::PERIOD as usize);
        let passed = starts.map(|start| all.partition_point(|it| it.instant + it.offset.max(0) <= start) as u16);
        Transitions { passed: passed.collect(), all }
    }
}

#[derive(Debug)]
struct Transition {
    instant: i64,
    /// The offset from then on.
    offset: i64,
}

impl Rules {
    /// The offset after the last transition that `has_passed` at a time. `None` before the first, and after the last.
    #[inline]
    fn listed_offset(&self, time: i64, has_passed: impl Fn(&Transition) -> bool) -> Option<i64> {
        let Transitions { all, passed } = self.transitions.get_or_init(|| {
            let changes = self.zone.following(self.first_instant()).take_while(|it| it.timestamp() < LAST_NEW_RULE);
            let listed =
                changes.map(|it| Transition { instant: instant_of(it.timestamp()), offset: micros(it.offset()) });
            Transitions::new(listed.collect())
        });
        let since_first = u64::try_from(time.checked_sub(all.first()?.instant)?).ok()?;
        let mut next = usize::from(*passed.get((since_first / Transitions::PERIOD as u64) as usize)?);
        while has_passed(all.get(next)?) {
            next += 1;
        }
        Some(all[next.checked_sub(1)?].offset)
    }

    /// Where to start listing transitions. A POSIX rule has no first year.
    fn first_instant(&self) -> Timestamp {
        if self.zone.iana_name().is_some() { Timestamp::MIN } else { Timestamp::UNIX_EPOCH }
    }
}

/// A zone's offset and abbreviation during some period, such as CEST in summer. The term is iCalendar's.
#[derive(Clone, Debug, PartialEq)]
pub struct Observance {
    pub abbreviation: String,
    pub offset: i64,
    pub is_summer: bool,
}

impl Observance {
    fn new(abbreviation: &str, offset: Offset, summer: jiff::tz::Dst) -> Observance {
        Observance { abbreviation: abbreviation.to_owned(), offset: micros(offset), is_summer: summer.is_dst() }
    }
}

impl Zone {
    pub const UTC: Zone = Zone::fixed(0);

    pub const fn fixed(offset: i64) -> Zone {
        Zone(Repr::Fixed(offset, None))
    }

    /// A name from the time zone database, in any case, or a POSIX rule, whose offsets count westwards.
    pub fn named(name: &str) -> Option<Zone> {
        /// More than the database has, so that a column of zone names is served too.
        const KEPT_ZONES: usize = 1024;
        const MAX_KEPT_NAME_BYTES: usize = 64;
        thread_local!(static KNOWN: RefCell<BTreeMap<Box<str>, Zone>> = const { RefCell::new(BTreeMap::new()) });
        KNOWN.with_borrow_mut(|known| {
            if let Some(zone) = known.get(name) {
                return Some(zone.clone());
            }
            let zone = Zone::look_up(name)?;
            if known.len() == KEPT_ZONES {
                known.clear();
            }
            if name.len() <= MAX_KEPT_NAME_BYTES {
                known.insert(name.into(), zone.clone());
            }
            Some(zone)
        })
    }

    fn look_up(name: &str) -> Option<Zone> {
        if name.eq_ignore_ascii_case("utc") {
            return Some(Zone::UTC);
        }
        match TimeZone::get(name) {
            Ok(zone) if !zone.is_unknown() => Some(Zone::with_rules(zone)),
            _ => Zone::posix(&name.to_ascii_uppercase()),
        }
    }

    /// The names in the IANA time zone database.
    pub fn names() -> impl Iterator<Item = String> {
        jiff::tz::db().available().map(|name| name.as_str().to_owned())
    }

    fn with_rules(zone: TimeZone) -> Zone {
        Zone(Repr::Rules(Arc::new(Rules { zone, history: OnceLock::new(), transitions: OnceLock::new() })))
    }

    fn posix(rule: &str) -> Option<Zone> {
        let (label, rest) = match rule.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>')?,
            None => rule.split_at(rule.find(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | ','))?),
        };
        let (east, rest) = split_sign(rest);
        let (clock, summer) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':').unwrap_or(rest.len()));
        if !summer.is_empty() {
            let rule = if summer.contains(',') { rule.to_owned() } else { format!("{rule}{DEFAULT_SUMMER}") };
            return TimeZone::posix(&rule).ok().map(Zone::with_rules);
        }
        let mut limits = [(HOUR, 167), (MINUTE, 59), (SECOND, 60)].into_iter();
        let size = clock.split(':').try_fold(0, |sum, part| {
            let (unit, most) = limits.next()?;
            Some(sum + unit * part.parse().ok().filter(|&n: &i64| n <= most)?)
        })?;
        Some(Zone(Repr::Fixed(if east { size } else { -size }, Some(label.into()))))
    }

    /// The zone's name as the time zone database spells it.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Repr::Fixed(..) => None,
            Repr::Rules(rules) => rules.zone.iana_name(),
        }
    }

    /// Its offset, if it has only ever had one.
    pub fn constant_offset(&self) -> Option<i64> {
        let first = self.offset_at(0);
        self.history().iter().all(|(_, observance)| observance.offset == first).then_some(first)
    }

    fn history(&self) -> &[(i64, Observance)] {
        let Repr::Rules(rules) = &self.0 else { return &[] };
        rules.history.get_or_init(|| {
            let first = rules.zone.to_offset_info(Timestamp::MIN);
            let mut history = vec![(i64::MIN, Observance::new(first.abbreviation(), first.offset(), first.dst()))];
            for change in
                rules.zone.following(rules.first_instant()).take_while(|change| change.timestamp() < LAST_NEW_RULE)
            {
                let next = Observance::new(change.abbreviation(), change.offset(), change.dst());
                let last = history.iter().rfind(|(_, earlier)| earlier.abbreviation == next.abbreviation);
                if last.is_none_or(|(_, last)| *last != next) {
                    history.push((instant_of(change.timestamp()), next));
                }
            }
            history
        })
    }

    pub fn observance_at(&self, instant: i64) -> Observance {
        match &self.0 {
            Repr::Fixed(offset, label) => {
                Observance { abbreviation: label.as_deref().unwrap_or("UTC").into(), offset: *offset, is_summer: false }
            }
            Repr::Rules(rules) => {
                let info = rules.zone.to_offset_info(within_rules(instant));
                Observance::new(info.abbreviation(), info.offset(), info.dst())
            }
        }
    }

    #[inline]
    pub fn offset_at(&self, instant: i64) -> i64 {
        match &self.0 {
            Repr::Fixed(offset, _) => *offset,
            Repr::Rules(rules) if let Some(offset) = rules.listed_offset(instant, |it| it.instant <= instant) => offset,
            Repr::Rules(rules) => micros(rules.zone.to_offset(within_rules(instant))),
        }
    }

    /// A skipped time takes the offset from before the change, and a repeated one the offset from after it.
    pub fn offset_of_local(&self, local: i64) -> i64 {
        match &self.0 {
            Repr::Fixed(offset, _) => *offset,
            Repr::Rules(rules)
                if let Some(offset) = rules.listed_offset(local, |it| it.instant + it.offset <= local) =>
            {
                offset
            }
            Repr::Rules(rules) => {
                match rules.zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(within_rules(local))).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. }
                    | AmbiguousOffset::Fold { after: offset, .. } => micros(offset),
                }
            }
        }
    }

    /// The local time of a finite instant, which may lie just outside the range of timestamps.
    #[inline]
    pub fn wall_clock(&self, instant: i64) -> i64 {
        instant + self.offset_at(instant)
    }

    /// The instant of a local time on a finite date.
    #[inline]
    pub fn instant_of(&self, date: i64, time: i64) -> Result<i64> {
        combine(date, time - self.offset_of_local(date.saturating_mul(DAY).saturating_add(time)))
    }

    #[inline]
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        if is_infinite(instant) { Ok(instant) } else { check_timestamp(self.wall_clock(instant).into()) }
    }

    pub fn to_instant(&self, local: i64) -> Result<i64> {
        if is_infinite(local) { Ok(local) } else { self.instant_of(0, local) }
    }
}

/// A short name such as PST. It stands for one offset all year, though that may have changed over the years.
#[derive(Clone)]
pub enum Abbreviation {
    Fixed { offset: i64, is_summer: bool },
    Changing { name: String, zone: Zone },
}

impl Abbreviation {
    /// Looks up a word, in any case. What it has meant in the session's zone takes precedence over the fixed list.
    pub fn find(word: &str, session: &Zone) -> Option<Abbreviation> {
        if let Repr::Fixed(offset, Some(label)) = &session.0
            && label.eq_ignore_ascii_case(word)
        {
            return Some(Abbreviation::Fixed { offset: *offset, is_summer: false });
        }
        if word.bytes().any(|byte| byte == b'/') {
            return None;
        }
        let word = &*crate::string::keyword(word);
        let mut own = session.history().iter().filter(|(_, used)| used.abbreviation.eq_ignore_ascii_case(word));
        let changing = |zone| Abbreviation::Changing { name: word.to_owned(), zone };
        if let Some(&(_, Observance { offset, is_summer, .. })) = own.next() {
            let has_changed = own.next().is_some();
            return Some(if has_changed {
                changing(session.clone())
            } else {
                Abbreviation::Fixed { offset, is_summer }
            });
        }
        let fixed = |minutes, is_summer| Abbreviation::Fixed { offset: i64::from(minutes) * MINUTE, is_summer };
        match ABBREVIATIONS[ABBREVIATIONS.binary_search_by_key(&word, |(name, _)| name).ok()?].1 {
            Meaning::Standard(minutes) => Some(fixed(minutes, false)),
            Meaning::Summer(minutes) => Some(fixed(minutes, true)),
            Meaning::Like(zone) => Zone::named(zone).map(changing),
        }
    }

    /// Every abbreviation that a session knows, with its meaning at an instant.
    pub fn all(session: &Zone, instant: i64) -> Vec<Observance> {
        let own = session.history().iter().map(|(_, used)| used.abbreviation.to_ascii_lowercase());
        let own = own.filter(|name| name.bytes().all(|b| b.is_ascii_alphabetic()));
        let names: std::collections::BTreeSet<_> =
            own.chain(ABBREVIATIONS.iter().map(|&(name, _)| name.into())).collect();
        let describe = |name: &String| {
            let (offset, is_summer) = Abbreviation::find(name, session)?.meaning_at(instant);
            Some(Observance { abbreviation: name.to_ascii_uppercase(), offset, is_summer })
        };
        names.iter().filter_map(describe).collect()
    }

    /// The offset, and whether it is summer time: by the latest use before the instant, or else by the first after it.
    pub fn meaning_at(&self, instant: i64) -> (i64, bool) {
        match self {
            Abbreviation::Fixed { offset, is_summer } => (*offset, *is_summer),
            Abbreviation::Changing { name, zone } => {
                let mut uses = zone.history().iter().filter(|(_, used)| used.abbreviation.eq_ignore_ascii_case(name));
                let nearest = uses.clone().rfind(|(since, _)| *since <= instant).or_else(|| uses.next());
                let observance = nearest.map_or_else(|| zone.observance_at(instant), |(_, used)| used.clone());
                (observance.offset, observance.is_summer)
            }
        }
    }

    pub fn offset_of_local(&self, local: i64) -> i64 {
        match self {
            Abbreviation::Fixed { offset, .. } => *offset,
            Abbreviation::Changing { zone, .. } => self.meaning_at(local.saturating_sub(zone.offset_of_local(local))).0,
        }
    }
}

fn instant_of(timestamp: Timestamp) -> i64 {
    timestamp.as_microsecond() - UNIX_EPOCH_DAYS * DAY
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// Rules end with the year 9999, but the calendar repeats every 400 years.
fn within_rules(timestamp: i64) -> Timestamp {
    const ERA: i64 = ERA_DAYS * DAY;
    let timestamp = if timestamp > 2 * ERA { ERA + timestamp % ERA } else { timestamp.max(-20 * ERA) };
    Timestamp::from_second(timestamp.div_euclid(SECOND) + UNIX_EPOCH_DAYS * 86_400).unwrap_or(Timestamp::MIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listed_transitions_agree_with_the_rules() {
        for name in Zone::names().chain(["AAA3BBB".into()]) {
            let listed = Zone::named(&name).unwrap();
            let Repr::Rules(rules) = &listed.0 else { continue };
            listed.offset_at(0);
            let unlisted = Rules {
                zone: rules.zone.clone(),
                history: OnceLock::new(),
                transitions: Transitions::default().into(),
            };
            let unlisted = Zone(Repr::Rules(unlisted.into()));
            for pair in rules.transitions.get().unwrap().all.windows(2) {
                for offset in [0, pair[0].offset, pair[1].offset] {
                    for time in [-1, 0].map(|nudge| pair[1].instant + offset + nudge) {
                        assert_eq!(listed.offset_at(time), unlisted.offset_at(time), "{name} at {time}");
                        assert_eq!(listed.offset_of_local(time), unlisted.offset_of_local(time), "{name} at {time}");
                    }
                }
            }
        }
    }
}
