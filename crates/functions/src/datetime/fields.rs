//! `extract`, `date_part` and `date_trunc`.

use base::{Error, Result, error};
use types::datetime::{
    CivilDate, DAY, HOUR, JULIAN_EPOCH_DAYS, MINUTE, SECOND, TimeTz, UNIX_EPOCH_DAYS, Unit, Zone, combine, is_infinite,
    is_infinite_date, iso_week, iso_weekday, midnight, weekday,
};
use types::string::keyword;
use types::{Interval, Numeric, Value, oid};

use super::zone;
use super::zones::whole_zone;
use crate::{Call, Function, builtins};

pub(super) static BUILTINS: &[Function] = builtins! {
    immutable "extract" [call] (field: TEXT, date: DATE) -> NUMERIC { part(call, field, |f| of_date(f, date))? }
    immutable "extract" [call] (field: TEXT, time: TIME) -> NUMERIC { part(call, field, |f| of_time(f, time, None))? }
    immutable "extract" [call] (field: TEXT, time: TIMETZ) -> NUMERIC { part(call, field, |f| of_zoned_time(f, time))? }
    immutable "extract" [call] (field: TEXT, t: TIMESTAMP) -> NUMERIC {
        part(call, field, |f| of_timestamp(f, t, None))?
    }
    stable "extract" [call] (field: TEXT, t: TIMESTAMPTZ) -> NUMERIC {
        part(call, field, |f| of_timestamp(f, t, Some(zone(call))))?
    }
    immutable "extract" [call] (field: TEXT, span: INTERVAL) -> NUMERIC { part(call, field, |f| of_interval(f, span))? }
    immutable "date_part" [call] (field: TEXT, date: DATE) -> FLOAT8 {
        let t = midnight(date)?;
        part(call, field, |f| of_timestamp(f, t, None))?
    }
    immutable "date_part" [call] (field: TEXT, time: TIME) -> FLOAT8 { part(call, field, |f| of_time(f, time, None))? }
    immutable "date_part" [call] (field: TEXT, time: TIMETZ) -> FLOAT8 {
        part(call, field, |f| of_zoned_time(f, time))?
    }
    immutable "date_part" [call] (field: TEXT, t: TIMESTAMP) -> FLOAT8 {
        part(call, field, |f| of_timestamp(f, t, None))?
    }
    stable "date_part" [call] (field: TEXT, t: TIMESTAMPTZ) -> FLOAT8 {
        part(call, field, |f| of_timestamp(f, t, Some(zone(call))))?
    }
    immutable "date_part" [call] (field: TEXT, span: INTERVAL) -> FLOAT8 {
        part(call, field, |f| of_interval(f, span))?
    }

    immutable "date_trunc" [call] (field: TEXT, t: TIMESTAMP) -> TIMESTAMP {
        truncate(unit(call, field)?, t, &Zone::UTC)?
    }
    stable "date_trunc" [call] (field: TEXT, t: TIMESTAMPTZ) -> TIMESTAMPTZ {
        truncate(unit(call, field)?, t, zone(call))?
    }
    immutable "date_trunc" [call] (field: TEXT, t: TIMESTAMPTZ, name: TEXT) -> TIMESTAMPTZ {
        truncate(unit(call, field)?, t, &whole_zone(name, call)?)?
    }
    immutable "date_trunc" [call] (field: TEXT, span: INTERVAL) -> INTERVAL {
        match unit(call, field)? {
            Unit::Week => return Err(unsupported(call, field)),
            unit => span.truncated(unit),
        }
    }
};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Unit(Unit),
    Epoch,
    Julian,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
}

/// A field's value, before it is made a `numeric` or a float.
enum FieldValue {
    Whole(i64),
    /// Microseconds, counted in units that have so many decimals.
    Fine(i128, u32),
    /// Microseconds, counted in seconds.
    Epoch(i128),
    Julian {
        day: i64,
        time: i64,
    },
    Infinite {
        negative: bool,
    },
    /// An infinite value has no such field.
    Undefined,
}

fn unrecognized(call: &Call, name: &str) -> Error {
    error!(INVALID_PARAMETER_VALUE, "unit \"{}\" not recognized for type {}", name.to_lowercase(), call.arg_types[1])
}

fn unsupported(call: &Call, name: &str) -> Error {
    error!(FEATURE_NOT_SUPPORTED, "unit \"{}\" not supported for type {}", name.to_lowercase(), call.arg_types[1])
}

fn unit(call: &Call, name: &str) -> Result<Unit> {
    match Unit::named(&keyword(name)) {
        Some(Unit::Zone | Unit::ZoneHour | Unit::ZoneMinute) => Err(unsupported(call, name)),
        unit => unit.ok_or_else(|| unrecognized(call, name)),
    }
}

fn part(call: &Call, name: &str, read: impl FnOnce(Field) -> Option<FieldValue>) -> Result<Value> {
    let field = match &*keyword(name) {
        "epoch" => Field::Epoch,
        "j" | "jd" | "julian" => Field::Julian,
        "dow" => Field::Weekday,
        "isodow" => Field::IsoWeekday,
        "doy" => Field::DayOfYear,
        "isoyear" => Field::IsoYear,
        "mm" => Field::Unit(Unit::Minute),
        word => Field::Unit(Unit::named(word).ok_or_else(|| unrecognized(call, name))?),
    };
    match read(field) {
        None => Err(unsupported(call, name)),
        Some(part) if call.result_type.oid == oid::FLOAT8 => Ok(part.to_float().into()),
        Some(part) => part.to_numeric(),
    }
}

impl FieldValue {
    fn to_float(&self) -> Option<f64> {
        let seconds = |micros: i64| (micros / SECOND) as f64 + (micros % SECOND) as f64 / 1e6;
        Some(match *self {
            FieldValue::Whole(n) => n as f64,
            FieldValue::Fine(micros, decimals) => {
                let (unit, fraction) = (10f64.powi(decimals as i32), micros % i128::from(SECOND));
                (micros - fraction) as f64 / unit + fraction as f64 / unit
            }
            FieldValue::Epoch(micros) => micros as f64 / 1e6,
            FieldValue::Julian { day, time } => day as f64 + seconds(time) / 86_400.0,
            FieldValue::Infinite { negative } => f64::INFINITY * if negative { -1.0 } else { 1.0 },
            FieldValue::Undefined => return None,
        })
    }

    #[inline(always)]
    fn to_numeric(&self) -> Result<Value> {
        Ok(Value::Numeric(match *self {
            FieldValue::Whole(n) => n.into(),
            FieldValue::Fine(micros, decimals) => Numeric::new(micros, decimals),
            FieldValue::Epoch(micros) => Numeric::new(micros, 6),
            FieldValue::Julian { day, time } => Numeric::from(time).divided_by(&DAY.into())?.plus(&day.into())?,
            FieldValue::Infinite { negative } => Numeric::infinity(negative),
            FieldValue::Undefined => return Ok(Value::Null),
        }))
    }
}

fn of_infinity(field: Field, negative: bool) -> FieldValue {
    match field {
        Field::Unit(Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium)
        | Field::Epoch
        | Field::Julian
        | Field::IsoYear => FieldValue::Infinite { negative },
        _ => FieldValue::Undefined,
    }
}

fn of_date(field: Field, date: i64) -> Option<FieldValue> {
    let civil = CivilDate::from_days(date);
    // There is no year 0, no century 0 and no millennium 0.
    let ordinal = |year: i64, size: i64| if year > 0 { (year + size - 1) / size } else { -((size - year) / size) };
    let whole = match field {
        Field::Unit(Unit::Day) => civil.day,
        Field::Unit(Unit::Week) => iso_week(date).1,
        Field::Unit(Unit::Month) => civil.month,
        Field::Unit(Unit::Quarter) => (civil.month + 2) / 3,
        Field::Unit(Unit::Year) => ordinal(civil.year, 1),
        Field::Unit(Unit::Decade) => civil.year.div_euclid(10),
        Field::Unit(Unit::Century) => ordinal(civil.year, 100),
        Field::Unit(Unit::Millennium) => ordinal(civil.year, 1000),
        Field::Unit(_) => return None,
        Field::Epoch => (date + UNIX_EPOCH_DAYS) * 86_400,
        Field::Julian => date + JULIAN_EPOCH_DAYS,
        Field::Weekday => weekday(date),
        Field::IsoWeekday => iso_weekday(date),
        Field::DayOfYear => civil.day_of_year(),
        Field::IsoYear => ordinal(iso_week(date).0, 1),
    };
    Some(if is_infinite_date(date) { of_infinity(field, date < 0) } else { FieldValue::Whole(whole) })
}

fn of_time(field: Field, time: i64, offset: Option<i64>) -> Option<FieldValue> {
    Some(match field {
        Field::Unit(Unit::Microsecond) => FieldValue::Whole(time % MINUTE),
        Field::Unit(Unit::Millisecond) => FieldValue::Fine((time % MINUTE).into(), 3),
        Field::Unit(Unit::Second) => FieldValue::Fine((time % MINUTE).into(), 6),
        Field::Unit(Unit::Minute) => FieldValue::Whole(time % HOUR / MINUTE),
        Field::Unit(Unit::Hour) => FieldValue::Whole(time / HOUR),
        Field::Unit(Unit::Zone) => FieldValue::Whole(offset? / SECOND),
        Field::Unit(Unit::ZoneHour) => FieldValue::Whole(offset? / HOUR),
        Field::Unit(Unit::ZoneMinute) => FieldValue::Whole(offset? % HOUR / MINUTE),
        Field::Epoch => FieldValue::Epoch(i128::from(time) - i128::from(offset.unwrap_or(0))),
        _ => return None,
    })
}

fn of_zoned_time(field: Field, packed: i64) -> Option<FieldValue> {
    let TimeTz { time, offset } = TimeTz::unpack(packed);
    of_time(field, time, Some(offset))
}

#[inline]
fn of_timestamp(field: Field, timestamp: i64, zone: Option<&Zone>) -> Option<FieldValue> {
    if is_infinite(timestamp) {
        return Some(of_infinity(field, timestamp < 0));
    }
    let offset = zone.map(|zone| zone.offset_at(timestamp));
    let local = timestamp + offset.unwrap_or(0);
    let (date, time) = (local.div_euclid(DAY), local.rem_euclid(DAY));
    match field {
        Field::Epoch => Some(FieldValue::Epoch(i128::from(timestamp) + i128::from(UNIX_EPOCH_DAYS * DAY))),
        Field::Julian => Some(FieldValue::Julian { day: date + JULIAN_EPOCH_DAYS, time }),
        _ => of_time(field, time, offset).or_else(|| of_date(field, date)),
    }
}

fn of_interval(field: Field, span: Interval) -> Option<FieldValue> {
    let (months, days) = (i64::from(span.months), i64::from(span.days));
    let part = match field {
        // A year counts as 365.25 days, which is 126 hours more than twelve months of 30.
        Field::Epoch => FieldValue::Epoch(span.span_micros() + i128::from(months / 12) * i128::from(126 * HOUR)),
        Field::Unit(Unit::Day) => FieldValue::Whole(days),
        Field::Unit(Unit::Week) => FieldValue::Whole(days / 7),
        Field::Unit(Unit::Month) => FieldValue::Whole(months % 12),
        Field::Unit(Unit::Quarter) => FieldValue::Whole(months % 12 / 3 + if months < 0 { -1 } else { 1 }),
        Field::Unit(unit) => {
            unit.months().map(|size| FieldValue::Whole(months / size)).or(of_time(field, span.micros, None))?
        }
        _ => return None,
    };
    Some(match field {
        _ if span.is_finite() => part,
        Field::Unit(Unit::Hour | Unit::Day) => FieldValue::Infinite { negative: months < 0 },
        _ => of_infinity(field, months < 0),
    })
}

fn truncate(unit: Unit, instant: i64, zone: &Zone) -> Result<i64> {
    if is_infinite(instant) {
        return Ok(instant);
    }
    let local = zone.wall_clock(instant);
    if let Some(size) = unit.micros() {
        return combine(0, instant - local.rem_euclid(size));
    }
    let date = local.div_euclid(DAY);
    match unit {
        Unit::Day => return zone.instant_of(date, 0),
        Unit::Week => return zone.instant_of(date - iso_weekday(date) + 1, 0),
        _ => {}
    }
    let CivilDate { year, month, .. } = CivilDate::from_days(date);
    let new_year = |year| CivilDate::new(year, 1, 1).days();
    let first_day = match unit {
        Unit::Quarter => CivilDate::new(year, month - (month - 1) % 3, 1).days(),
        Unit::Year => new_year(year),
        Unit::Decade => new_year(year - year.rem_euclid(10)),
        Unit::Century => new_year(year - (year - 1).rem_euclid(100)),
        Unit::Millennium => new_year(year - (year - 1).rem_euclid(1000)),
        _ => CivilDate::new(year, month, 1).days(),
    };
    zone.instant_of(first_day, 0)
}
