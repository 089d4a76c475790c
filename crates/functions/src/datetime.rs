//! Functions, operators and casts on dates, timestamps and intervals.

use base::{Error, Result, bail, error};
use types::datetime::{
    Civil, DAY, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAYS, Zone, check_date, check_timestamp, clock, date_of, is_infinite,
    is_infinite_date, midnight,
};
use types::{Interval, Numeric, Type, Value};

use crate::number::{divisor, numeric_to_float, zero_step};
use crate::{Call, Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "now" [call] () -> TIMESTAMPTZ { call.env.transaction_timestamp() }
    stable "transaction_timestamp" [call] () -> TIMESTAMPTZ { call.env.transaction_timestamp() }
    stable "statement_timestamp" [call] () -> TIMESTAMPTZ { call.env.statement_timestamp() }
    volatile "clock_timestamp" () -> TIMESTAMPTZ { clock() }

    immutable "timestamp" cast Implicit (date: DATE) -> TIMESTAMP { midnight(date)? }
    immutable "date" cast Assignment (local: TIMESTAMP) -> DATE { date_of(local) }
    stable "timestamptz" cast Implicit [call] (date: DATE) -> TIMESTAMPTZ { zone(call).to_instant(midnight(date)?)? }
    stable "timestamptz" cast Implicit [call] (local: TIMESTAMP) -> TIMESTAMPTZ { zone(call).to_instant(local)? }
    stable "timestamp" cast Assignment [call] (instant: TIMESTAMPTZ) -> TIMESTAMP { zone(call).to_local(instant)? }
    stable "date" cast Assignment [call] (instant: TIMESTAMPTZ) -> DATE { date_of(zone(call).to_local(instant)?) }
    immutable "timezone" (name: TEXT, instant: TIMESTAMPTZ) -> TIMESTAMP { named_zone(name)?.to_local(instant)? }
    immutable "timezone" (name: TEXT, local: TIMESTAMP) -> TIMESTAMPTZ { named_zone(name)?.to_instant(local)? }
    immutable "to_timestamp" (seconds: FLOAT8) -> TIMESTAMPTZ {
        let micros = ((seconds - (UNIX_EPOCH_DAYS * 86_400) as f64) * 1e6).round_ties_even();
        match micros {
            _ if micros.is_nan() => bail!(DATETIME_FIELD_OVERFLOW, "timestamp cannot be NaN"),
            _ if seconds.is_infinite() => micros as i64,
            _ => check_timestamp(micros as i128)?,
        }
    }
    immutable "isfinite" (date: DATE) -> BOOL { !is_infinite_date(date) }
    immutable "isfinite" (local: TIMESTAMP) -> BOOL { !is_infinite(local) }
    immutable "isfinite" (instant: TIMESTAMPTZ) -> BOOL { !is_infinite(instant) }
    immutable "isfinite" (span: INTERVAL) -> BOOL { span.is_finite() }

    immutable "date_pli" operator "+" (date: DATE, days: INT4) -> DATE { add_days(date, days)? }
    immutable "integer_pl_date" operator "+" (days: INT4, date: DATE) -> DATE { add_days(date, days)? }
    immutable "date_mii" operator "-" (date: DATE, days: INT4) -> DATE { add_days(date, -days)? }
    immutable "date_mi" operator "-" (a: DATE, b: DATE) -> INT4 {
        if is_infinite_date(a) || is_infinite_date(b) {
            bail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite dates");
        }
        a - b
    }
    immutable "date_pl_interval" operator "+" (date: DATE, span: INTERVAL) -> TIMESTAMP {
        span.add_to(midnight(date)?, &Zone::UTC)?
    }
    immutable "interval_pl_date" operator "+" (span: INTERVAL, date: DATE) -> TIMESTAMP {
        span.add_to(midnight(date)?, &Zone::UTC)?
    }
    immutable "date_mi_interval" operator "-" (date: DATE, span: INTERVAL) -> TIMESTAMP {
        span.negated()?.add_to(midnight(date)?, &Zone::UTC)?
    }
    immutable "timestamp_pl_interval" operator "+" (t: TIMESTAMP, span: INTERVAL) -> TIMESTAMP {
        span.add_to(t, &Zone::UTC)?
    }
    immutable "interval_pl_timestamp" operator "+" (span: INTERVAL, t: TIMESTAMP) -> TIMESTAMP {
        span.add_to(t, &Zone::UTC)?
    }
    immutable "timestamp_mi_interval" operator "-" (t: TIMESTAMP, span: INTERVAL) -> TIMESTAMP {
        span.negated()?.add_to(t, &Zone::UTC)?
    }
    stable "timestamptz_pl_interval" operator "+" [call] (t: TIMESTAMPTZ, span: INTERVAL) -> TIMESTAMPTZ {
        span.add_to(t, zone(call))?
    }
    stable "interval_pl_timestamptz" operator "+" [call] (span: INTERVAL, t: TIMESTAMPTZ) -> TIMESTAMPTZ {
        span.add_to(t, zone(call))?
    }
    stable "timestamptz_mi_interval" operator "-" [call] (t: TIMESTAMPTZ, span: INTERVAL) -> TIMESTAMPTZ {
        span.negated()?.add_to(t, zone(call))?
    }
    immutable "timestamp_mi" operator "-" (a: TIMESTAMP, b: TIMESTAMP) -> INTERVAL { Interval::between(a, b)? }
    immutable "timestamptz_mi" operator "-" (a: TIMESTAMPTZ, b: TIMESTAMPTZ) -> INTERVAL { Interval::between(a, b)? }
    immutable "interval_um" operator "-" (span: INTERVAL) -> INTERVAL { span.negated()? }
    immutable "interval_pl" operator "+" (a: INTERVAL, b: INTERVAL) -> INTERVAL { a.plus(b)? }
    immutable "interval_mi" operator "-" (a: INTERVAL, b: INTERVAL) -> INTERVAL { a.plus(b.negated()?)? }
    immutable "interval_mul" operator "*" (span: INTERVAL, factor: FLOAT8) -> INTERVAL { span.scaled(|x| x * factor)? }
    immutable "mul_d_interval" operator "*" (factor: FLOAT8, span: INTERVAL) -> INTERVAL {
        span.scaled(|x| x * factor)?
    }
    immutable "interval_div" operator "/" (span: INTERVAL, by: FLOAT8) -> INTERVAL {
        let by = divisor(1.0, by)?;
        span.scaled(|x| x / by)?
    }

    immutable "date_trunc" (field: TEXT, local: TIMESTAMP) -> TIMESTAMP { truncate(field, local, &Zone::UTC)? }
    stable "date_trunc" [call] (field: TEXT, instant: TIMESTAMPTZ) -> TIMESTAMPTZ {
        truncate(field, instant, zone(call))?
    }
    immutable "extract" (field: TEXT, date: DATE) -> NUMERIC { extract_from_date(field, date)? }
    immutable "extract" (field: TEXT, local: TIMESTAMP) -> NUMERIC { extract(field, local, &Zone::UTC)? }
    stable "extract" [call] (field: TEXT, instant: TIMESTAMPTZ) -> NUMERIC { extract(field, instant, zone(call))? }
    immutable "extract" (field: TEXT, span: INTERVAL) -> NUMERIC { extract_from_interval(field, span)? }
    immutable "date_part" (field: TEXT, local: TIMESTAMP) -> FLOAT8 { float(extract(field, local, &Zone::UTC)?)? }
    stable "date_part" [call] (field: TEXT, instant: TIMESTAMPTZ) -> FLOAT8 {
        float(extract(field, instant, zone(call))?)?
    }
    immutable "date_part" (field: TEXT, span: INTERVAL) -> FLOAT8 { float(extract_from_interval(field, span)?)? }

    immutable "generate_series" (from: TIMESTAMP, to: TIMESTAMP, step: INTERVAL) -> TIMESTAMP rows {
        series(from, to, step, Zone::UTC)?
    }
    stable "generate_series" [call] (from: TIMESTAMPTZ, to: TIMESTAMPTZ, step: INTERVAL) -> TIMESTAMPTZ rows {
        series(from, to, step, zone(call).clone())?
    }
};

fn zone<'a>(call: &'a Call) -> &'a Zone {
    &call.env.format().zone
}

fn named_zone(name: &str) -> Result<Zone> {
    Zone::named_or_abbreviated(name)
        .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"))
}

fn add_days(date: i64, days: i64) -> Result<i64> {
    if is_infinite_date(date) { Ok(date) } else { check_date(date + days) }
}

fn series(from: i64, to: i64, step: Interval, zone: Zone) -> Result<impl Iterator<Item = Result<Value>>> {
    let direction = step.span_micros().cmp(&0);
    if direction.is_eq() {
        return Err(zero_step());
    } else if !step.is_finite() {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot be infinite");
    }
    let all = std::iter::successors(Some(Ok(from)), move |last| last.as_ref().ok().map(|&t| step.add_to(t, &zone)));
    Ok(all.take_while(move |t| !matches!(t, Ok(t) if t.cmp(&to) == direction)).map(|t| t.map(Value::Int)))
}

fn field_name(field: &str) -> String {
    field.to_ascii_lowercase().trim_end_matches('s').to_owned()
}

fn unsupported_field(field: &str) -> Error {
    Error::unsupported(format_args!("unit \"{field}\""))
}

fn truncate(field: &str, instant: i64, zone: &Zone) -> Result<i64> {
    if is_infinite(instant) {
        return Ok(instant);
    }
    let local = zone.to_local(instant)?;
    let days = date_of(local);
    let Civil { year, month, .. } = Civil::from_days(days);
    let first_day = match field_name(field).as_str() {
        "microsecond" => return Ok(instant),
        "millisecond" => return Ok(instant - local.rem_euclid(1000)),
        "second" => return Ok(instant - local.rem_euclid(SECOND)),
        "minute" => return Ok(instant - local.rem_euclid(MINUTE)),
        "hour" => return Ok(instant - local.rem_euclid(HOUR)),
        "day" => days,
        "week" => days - days_since_monday(days),
        "month" => Civil::new(year, month, 1).days(),
        "quarter" => Civil::new(year, month - (month - 1) % 3, 1).days(),
        "year" => Civil::new(year, 1, 1).days(),
        _ => return Err(unsupported_field(field)),
    };
    zone.to_instant(midnight(first_day)?)
}

fn days_since_monday(date: i64) -> i64 {
    (date + 5).rem_euclid(7)
}

fn seconds(micros: i128) -> Result<Numeric> {
    Numeric::from(micros).times(&Numeric::parse("0.000001")?)
}

fn float(n: Numeric) -> Result<Value> {
    numeric_to_float(&n, Type::FLOAT8)
}

fn require_finite(finite: bool) -> Result<()> {
    if finite { Ok(()) } else { Err(Error::unsupported("extracting a field from an infinite value")) }
}

fn extract_from_date(field: &str, date: i64) -> Result<Numeric> {
    require_finite(!is_infinite_date(date))?;
    let Civil { year, month, day } = Civil::from_days(date);
    Ok(Numeric::from(match field_name(field).as_str() {
        "epoch" => (date + UNIX_EPOCH_DAYS) * 86_400,
        "year" => year - i64::from(year <= 0),
        "quarter" => (month + 2) / 3,
        "month" => month,
        "day" => day,
        "doy" => date - Civil::new(year, 1, 1).days() + 1,
        "dow" => (days_since_monday(date) + 1) % 7,
        "isodow" => days_since_monday(date) + 1,
        _ => return Err(unsupported_field(field)),
    }))
}

fn extract_from_time(field: &str, micros: i64) -> Result<Option<Numeric>> {
    Ok(Some(match field {
        "hour" => (micros / HOUR).into(),
        "minute" => (micros % HOUR / MINUTE).into(),
        "second" => seconds((micros % MINUTE).into())?,
        "microsecond" => (micros % MINUTE).into(),
        _ => return Ok(None),
    }))
}

fn extract(field: &str, instant: i64, zone: &Zone) -> Result<Numeric> {
    require_finite(!is_infinite(instant))?;
    let local = zone.to_local(instant)?;
    match field_name(field).as_str() {
        "epoch" => seconds(i128::from(instant) + i128::from(UNIX_EPOCH_DAYS * DAY)),
        name => {
            extract_from_time(name, local.rem_euclid(DAY))?.map_or_else(|| extract_from_date(field, date_of(local)), Ok)
        }
    }
}

fn extract_from_interval(field: &str, span: Interval) -> Result<Numeric> {
    require_finite(span.is_finite())?;
    match field_name(field).as_str() {
        // A year counts as 365.25 days, which is 126 hours more than twelve months of 30.
        "epoch" => seconds(span.span_micros() + i128::from(span.months / 12) * i128::from(126 * HOUR)),
        "year" => Ok(i64::from(span.months / 12).into()),
        "month" => Ok(i64::from(span.months % 12).into()),
        "day" => Ok(i64::from(span.days).into()),
        name => extract_from_time(name, span.micros)?.ok_or_else(|| unsupported_field(field)),
    }
}
