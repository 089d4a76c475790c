//! AT TIME ZONE, and the lists of zones.

use base::{Result, bail, error};
use types::datetime::{Abbreviation, DAY, Observance, SECOND, TimeTz, Zone, combine, is_infinite};
use types::{Interval, Record, Type, Value};

use super::{utc_time, zone};
use crate::{Call, Function, builtins};

pub(super) static BUILTINS: &[Function] = builtins! {
    immutable "timezone" [call] (name: TEXT, instant: TIMESTAMPTZ) -> TIMESTAMP {
        Zone::fixed(ZoneSpec::named(name, call)?.offset_at(instant)).to_local(instant)?
    }
    immutable "timezone" [call] (name: TEXT, local: TIMESTAMP) -> TIMESTAMPTZ {
        ZoneSpec::named(name, call)?.to_instant(local)?
    }
    stable "timezone" [call] (name: TEXT, time: TIMETZ) -> TIMETZ {
        moved(time, ZoneSpec::named(name, call)?.offset_at(call.env.transaction_timestamp()))
    }
    immutable "timezone" (span: INTERVAL, instant: TIMESTAMPTZ) -> TIMESTAMP {
        Zone::fixed(offset(span)?).to_local(instant)?
    }
    immutable "timezone" (span: INTERVAL, local: TIMESTAMP) -> TIMESTAMPTZ {
        Zone::fixed(offset(span)?).to_instant(local)?
    }
    immutable "timezone" (span: INTERVAL, time: TIMETZ) -> TIMETZ { moved(time, offset(span)?) }
    stable "timezone" [call] (instant: TIMESTAMPTZ) -> TIMESTAMP { zone(call).to_local(instant)? }
    stable "timezone" [call] (local: TIMESTAMP) -> TIMESTAMPTZ { zone(call).to_instant(local)? }
    stable "timezone" [call] (time: TIMETZ) -> TIMETZ {
        moved(time, zone(call).offset_at(call.env.transaction_timestamp()))
    }

    stable "pg_timezone_names" [call]
        () -> RECORD ["name": TEXT, "abbrev": TEXT, "utc_offset": INTERVAL, "is_dst": BOOL] rows {
        let (now, ty) = (call.env.transaction_timestamp(), call.result_type);
        let names: Vec<_> = Zone::names().collect();
        names.into_iter().filter_map(move |name| Some(row(ty, Some(&name), Zone::named(&name)?.observance_at(now))))
    }
    stable "pg_timezone_abbrevs" [call] () -> RECORD ["abbrev": TEXT, "utc_offset": INTERVAL, "is_dst": BOOL] rows {
        let ty = call.result_type;
        Abbreviation::all(zone(call), call.env.transaction_timestamp()).into_iter().map(move |each| row(ty, None, each))
    }
};

fn row(ty: Type, name: Option<&str>, Observance { abbreviation, offset, is_summer }: Observance) -> Result<Value> {
    let rest = [abbreviation.into(), Interval::new(0, 0, offset.into())?.into(), is_summer.into()];
    Ok(Record { def: ty.def(), values: name.map(Value::from).into_iter().chain(rest).collect() }.into())
}

/// A time zone as a function's argument names it. Abbreviations take precedence over zone names.
pub(super) enum ZoneSpec {
    Abbreviated(Abbreviation),
    Zone(Zone),
}

impl ZoneSpec {
    pub fn named(name: &str, call: &Call) -> Result<ZoneSpec> {
        let abbreviated = Abbreviation::find(name, zone(call)).map(ZoneSpec::Abbreviated);
        let found = abbreviated.or_else(|| Zone::named(name).map(ZoneSpec::Zone));
        found.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"))
    }

    fn offset_at(&self, instant: i64) -> i64 {
        match self {
            ZoneSpec::Abbreviated(abbreviation) => abbreviation.meaning_at(instant).0,
            ZoneSpec::Zone(zone) => zone.offset_at(instant),
        }
    }

    pub fn to_instant(&self, local: i64) -> Result<i64> {
        match self {
            _ if is_infinite(local) => Ok(local),
            ZoneSpec::Abbreviated(abbreviation) => combine(0, local - abbreviation.offset_of_local(local)),
            ZoneSpec::Zone(zone) => zone.to_instant(local),
        }
    }
}

/// Resolves a name for calendar arithmetic, where an abbreviation whose offset has changed stands for its whole zone.
pub(super) fn whole_zone(name: &str, call: &Call) -> Result<Zone> {
    Ok(match ZoneSpec::named(name, call)? {
        ZoneSpec::Abbreviated(Abbreviation::Fixed { offset, .. }) => Zone::fixed(offset),
        ZoneSpec::Abbreviated(Abbreviation::Changing { zone, .. }) | ZoneSpec::Zone(zone) => zone,
    })
}

fn offset(span: Interval) -> Result<i64> {
    if !span.is_finite() {
        bail!(INVALID_PARAMETER_VALUE, "interval time zone must be finite");
    } else if span.months != 0 || span.days != 0 {
        bail!(INVALID_PARAMETER_VALUE, "interval time zone must not include months or days");
    } else if span.micros.unsigned_abs() > 7 * DAY as u64 {
        bail!(INVALID_PARAMETER_VALUE, "interval time zone must not exceed 168 hours");
    }
    Ok(span.micros / SECOND * SECOND)
}

fn moved(time: i64, offset: i64) -> i64 {
    TimeTz { time: (utc_time(time) + offset).rem_euclid(DAY), offset }.pack()
}
