//! Sums, differences, series and overlaps of times.

use base::{Result, bail};
use types::datetime::{DAY, TimeTz, Zone, check_date, check_timestamp, is_infinite, is_infinite_date, midnight};
use types::{Interval, Value};

use super::zones::whole_zone;
use super::{on_date, today, utc_time, zone};
use crate::number::{divisor, invalid_frame_offset, within_frame, zero_step};
use crate::{Function, builtins};

const UTC: &Zone = &Zone::UTC;

pub(super) static BUILTINS: &[Function] = builtins! {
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
        span.add_to(midnight(date)?, UTC)?
    }
    immutable "interval_pl_date" operator "+" (span: INTERVAL, date: DATE) -> TIMESTAMP {
        span.add_to(midnight(date)?, UTC)?
    }
    immutable "date_mi_interval" operator "-" (date: DATE, span: INTERVAL) -> TIMESTAMP {
        span.negated()?.add_to(midnight(date)?, UTC)?
    }
    immutable "datetime_pl" operator "+" (date: DATE, time: TIME) -> TIMESTAMP { on_date(date, time)? }
    immutable "timedate_pl" operator "+" (time: TIME, date: DATE) -> TIMESTAMP { on_date(date, time)? }
    immutable "datetimetz_pl" operator "+" (date: DATE, time: TIMETZ) -> TIMESTAMPTZ {
        on_date(date, utc_time(time))?
    }
    immutable "timetzdate_pl" operator "+" (time: TIMETZ, date: DATE) -> TIMESTAMPTZ {
        on_date(date, utc_time(time))?
    }

    immutable "time_pl_interval" operator "+" (time: TIME, span: INTERVAL) -> TIME { add_to_time(time, span, 1)? }
    immutable "interval_pl_time" operator "+" (span: INTERVAL, time: TIME) -> TIME { add_to_time(time, span, 1)? }
    immutable "time_mi_interval" operator "-" (time: TIME, span: INTERVAL) -> TIME { add_to_time(time, span, -1)? }
    immutable "time_mi_time" operator "-" (a: TIME, b: TIME) -> INTERVAL { Interval::new(0, 0, (a - b).into())? }
    immutable "timetz_pl_interval" operator "+" (time: TIMETZ, span: INTERVAL) -> TIMETZ { add_to_timetz(time, span, 1)? }
    immutable "interval_pl_timetz" operator "+" (span: INTERVAL, time: TIMETZ) -> TIMETZ { add_to_timetz(time, span, 1)? }
    immutable "timetz_mi_interval" operator "-" (time: TIMETZ, span: INTERVAL) -> TIMETZ { add_to_timetz(time, span, -1)? }

    immutable "timestamp_pl_interval" operator "+" (t: TIMESTAMP, span: INTERVAL) -> TIMESTAMP { span.add_to(t, UTC)? }
    immutable "interval_pl_timestamp" operator "+" (span: INTERVAL, t: TIMESTAMP) -> TIMESTAMP { span.add_to(t, UTC)? }
    immutable "timestamp_mi_interval" operator "-" (t: TIMESTAMP, span: INTERVAL) -> TIMESTAMP {
        span.negated()?.add_to(t, UTC)?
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
    stable "date_add" [call] (t: TIMESTAMPTZ, span: INTERVAL) -> TIMESTAMPTZ { span.add_to(t, zone(call))? }
    stable "date_subtract" [call] (t: TIMESTAMPTZ, span: INTERVAL) -> TIMESTAMPTZ {
        span.negated()?.add_to(t, zone(call))?
    }
    immutable "date_add" [call] (t: TIMESTAMPTZ, span: INTERVAL, name: TEXT) -> TIMESTAMPTZ {
        span.add_to(t, &whole_zone(name, call)?)?
    }
    immutable "date_subtract" [call] (t: TIMESTAMPTZ, span: INTERVAL, name: TEXT) -> TIMESTAMPTZ {
        span.negated()?.add_to(t, &whole_zone(name, call)?)?
    }
    immutable "timestamp_mi" operator "-" (a: TIMESTAMP, b: TIMESTAMP) -> INTERVAL { Interval::between(a, b)? }
    immutable "timestamptz_mi" operator "-" (a: TIMESTAMPTZ, b: TIMESTAMPTZ) -> INTERVAL { Interval::between(a, b)? }
    immutable "age" (a: TIMESTAMP, b: TIMESTAMP) -> INTERVAL { Interval::age(a, b, UTC)? }
    immutable "age" [call] (a: TIMESTAMPTZ, b: TIMESTAMPTZ) -> INTERVAL { Interval::age(a, b, zone(call))? }
    stable "age" [call] (t: TIMESTAMP) -> INTERVAL { Interval::age(today(call) * DAY, t, UTC)? }
    stable "age" [call] (t: TIMESTAMPTZ) -> INTERVAL {
        Interval::age(zone(call).instant_of(today(call), 0)?, t, zone(call))?
    }
    immutable "date_bin" (stride: INTERVAL, t: TIMESTAMP, origin: TIMESTAMP) -> TIMESTAMP { bin(stride, t, origin)? }
    immutable "date_bin" (stride: INTERVAL, t: TIMESTAMPTZ, origin: TIMESTAMPTZ) -> TIMESTAMPTZ {
        bin(stride, t, origin)?
    }

    immutable "interval_um" operator "-" (span: INTERVAL) -> INTERVAL { span.negated()? }
    immutable "interval_pl" operator "+" (a: INTERVAL, b: INTERVAL) -> INTERVAL { a.plus(b)? }
    immutable "interval_mi" operator "-" (a: INTERVAL, b: INTERVAL) -> INTERVAL { a.minus(b)? }
    immutable "interval_mul" operator "*" (span: INTERVAL, factor: FLOAT8) -> INTERVAL { span.scaled(|x| x * factor)? }
    immutable "mul_d_interval" operator "*" (factor: FLOAT8, span: INTERVAL) -> INTERVAL {
        span.scaled(|x| x * factor)?
    }
    immutable "interval_div" operator "/" (span: INTERVAL, by: FLOAT8) -> INTERVAL {
        let by = divisor(1.0, by)?;
        span.scaled(|x| x / by)?
    }
    immutable "justify_hours" (span: INTERVAL) -> INTERVAL { span.justified(true, false)? }
    immutable "justify_days" (span: INTERVAL) -> INTERVAL { span.justified(false, true)? }
    immutable "justify_interval" (span: INTERVAL) -> INTERVAL { span.justified(true, true)? }

    immutable "generate_series" (from: TIMESTAMP, to: TIMESTAMP, step: INTERVAL) -> TIMESTAMP rows {
        series(from, to, step, Zone::UTC)?
    }
    stable "generate_series" [call] (from: TIMESTAMPTZ, to: TIMESTAMPTZ, step: INTERVAL) -> TIMESTAMPTZ rows {
        series(from, to, step, zone(call).clone())?
    }
    immutable "generate_series" [call]
        (from: TIMESTAMPTZ, to: TIMESTAMPTZ, step: INTERVAL, name: TEXT) -> TIMESTAMPTZ rows {
        series(from, to, step, whole_zone(name, call)?)?
    }

    immutable "in_range" (value: DATE, base: DATE, offset: INTERVAL, sub: BOOL, less: BOOL) -> BOOL {
        timestamp_in_range(midnight(value)?, midnight(base)?, offset, sub, less, UTC)?
    }
    immutable "in_range" (value: TIMESTAMP, base: TIMESTAMP, offset: INTERVAL, sub: BOOL, less: BOOL) -> BOOL {
        timestamp_in_range(value, base, offset, sub, less, UTC)?
    }
    stable "in_range" [call] (value: TIMESTAMPTZ, base: TIMESTAMPTZ, offset: INTERVAL, sub: BOOL, less: BOOL) -> BOOL {
        timestamp_in_range(value, base, offset, sub, less, zone(call))?
    }
    immutable "in_range" (value: INTERVAL, base: INTERVAL, offset: INTERVAL, sub: BOOL, less: BOOL) -> BOOL {
        if offset.span_micros() < 0 {
            return Err(invalid_frame_offset());
        }
        !offset.is_finite() && base == Interval::infinity(!sub) || {
            let bound = if sub { base.minus(offset)? } else { base.plus(offset)? };
            within_frame(value.span_micros().cmp(&bound.span_micros()), less)
        }
    }
    immutable "in_range" (value: TIME, base: TIME, offset: INTERVAL, sub: BOOL, less: BOOL) -> BOOL {
        time_in_range(value, base, offset, 1, sub, less)?
    }
    immutable "in_range" (value: TIMETZ, base: TIMETZ, offset: INTERVAL, sub: BOOL, less: BOOL) -> BOOL {
        let [midnight, later] = [0, 1].map(|time| TimeTz { time, offset: 0 }.pack());
        time_in_range(value, base, offset, later - midnight, sub, less)?
    }

    immutable "overlaps" (a: TIME?, b: TIME?, c: TIME?, d: TIME?) -> BOOL { overlaps([a, b], [c, d]) }
    immutable "overlaps" (a: TIME?, b: INTERVAL?, c: TIME?, d: TIME?) -> BOOL { overlaps(times(a, b)?, [c, d]) }
    immutable "overlaps" (a: TIME?, b: TIME?, c: TIME?, d: INTERVAL?) -> BOOL { overlaps([a, b], times(c, d)?) }
    immutable "overlaps" (a: TIME?, b: INTERVAL?, c: TIME?, d: INTERVAL?) -> BOOL {
        overlaps(times(a, b)?, times(c, d)?)
    }
    immutable "overlaps" (a: TIMETZ?, b: TIMETZ?, c: TIMETZ?, d: TIMETZ?) -> BOOL { overlaps([a, b], [c, d]) }
    immutable "overlaps" (a: TIMESTAMP?, b: TIMESTAMP?, c: TIMESTAMP?, d: TIMESTAMP?) -> BOOL {
        overlaps([a, b], [c, d])
    }
    immutable "overlaps" (a: TIMESTAMP?, b: INTERVAL?, c: TIMESTAMP?, d: TIMESTAMP?) -> BOOL {
        overlaps(period(a, b, UTC)?, [c, d])
    }
    immutable "overlaps" (a: TIMESTAMP?, b: TIMESTAMP?, c: TIMESTAMP?, d: INTERVAL?) -> BOOL {
        overlaps([a, b], period(c, d, UTC)?)
    }
    immutable "overlaps" (a: TIMESTAMP?, b: INTERVAL?, c: TIMESTAMP?, d: INTERVAL?) -> BOOL {
        overlaps(period(a, b, UTC)?, period(c, d, UTC)?)
    }
    immutable "overlaps" (a: TIMESTAMPTZ?, b: TIMESTAMPTZ?, c: TIMESTAMPTZ?, d: TIMESTAMPTZ?) -> BOOL {
        overlaps([a, b], [c, d])
    }
    stable "overlaps" [call] (a: TIMESTAMPTZ?, b: INTERVAL?, c: TIMESTAMPTZ?, d: TIMESTAMPTZ?) -> BOOL {
        overlaps(period(a, b, zone(call))?, [c, d])
    }
    stable "overlaps" [call] (a: TIMESTAMPTZ?, b: TIMESTAMPTZ?, c: TIMESTAMPTZ?, d: INTERVAL?) -> BOOL {
        overlaps([a, b], period(c, d, zone(call))?)
    }
    stable "overlaps" [call] (a: TIMESTAMPTZ?, b: INTERVAL?, c: TIMESTAMPTZ?, d: INTERVAL?) -> BOOL {
        overlaps(period(a, b, zone(call))?, period(c, d, zone(call))?)
    }
};

fn add_days(date: i64, days: i64) -> Result<i64> {
    if is_infinite_date(date) { Ok(date) } else { check_date(date + days) }
}

/// Adds an interval to a time of day, or subtracts it if `direction` is -1, wrapping around at midnight.
fn add_to_time(time: i64, span: Interval, direction: i64) -> Result<i64> {
    match span.is_finite() {
        true => Ok((time + span.micros % DAY * direction).rem_euclid(DAY)),
        false if direction > 0 => bail!(DATETIME_FIELD_OVERFLOW, "cannot add infinite interval to time"),
        false => bail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite interval from time"),
    }
}

fn add_to_timetz(packed: i64, span: Interval, direction: i64) -> Result<i64> {
    let TimeTz { time, offset } = TimeTz::unpack(packed);
    Ok(TimeTz { time: add_to_time(time, span, direction)?, offset }.pack())
}

fn bin(stride: Interval, timestamp: i64, origin: i64) -> Result<i64> {
    if is_infinite(timestamp) {
        return Ok(timestamp);
    } else if is_infinite(origin) {
        bail!(DATETIME_FIELD_OVERFLOW, "origin out of range");
    } else if !stride.is_finite() {
        bail!(DATETIME_FIELD_OVERFLOW, "timestamps cannot be binned into infinite intervals");
    } else if stride.months != 0 {
        bail!(FEATURE_NOT_SUPPORTED, "timestamps cannot be binned into intervals containing months or years");
    }
    match (i64::try_from(stride.span_micros()), timestamp.checked_sub(origin)) {
        (Ok(..=0), _) => bail!(DATETIME_FIELD_OVERFLOW, "stride must be greater than zero"),
        (Ok(stride), Some(distance)) => {
            check_timestamp(i128::from(timestamp) - i128::from(distance.rem_euclid(stride)))
        }
        _ => bail!(DATETIME_FIELD_OVERFLOW, "interval out of range"),
    }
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

fn timestamp_in_range(value: i64, base: i64, offset: Interval, sub: bool, less: bool, zone: &Zone) -> Result<bool> {
    if offset.span_micros() < 0 {
        return Err(invalid_frame_offset());
    } else if !offset.is_finite() && base == if sub { i64::MAX } else { i64::MIN } {
        return Ok(true);
    }
    let bound = if sub { offset.negated()? } else { offset }.add_to(base, zone)?;
    Ok(within_frame(value.cmp(&bound), less))
}

/// The bound does not wrap around at midnight. `tick` is what a microsecond adds to the integer of a value.
fn time_in_range(value: i64, base: i64, offset: Interval, tick: i64, sub: bool, less: bool) -> Result<bool> {
    if offset.micros < 0 {
        return Err(invalid_frame_offset());
    }
    let bound = i128::from(base) + i128::from(offset.micros) * i128::from(if sub { -tick } else { tick });
    Ok(within_frame(i128::from(value).cmp(&bound), less))
}

/// The two ends of a period for OVERLAPS, in either order.
type Period = [Option<i64>; 2];

fn times(start: Option<i64>, length: Option<Interval>) -> Result<Period> {
    Ok([start, start.zip(length).map(|(start, length)| add_to_time(start, length, 1)).transpose()?])
}

fn period(start: Option<i64>, length: Option<Interval>, zone: &Zone) -> Result<Period> {
    Ok([start, start.zip(length).map(|(start, length)| length.add_to(start, zone)).transpose()?])
}

fn overlaps(a: Period, b: Period) -> Option<bool> {
    let ordered = |[x, y]: Period| Some((x.into_iter().chain(y).min()?, x.zip(y).map(|(x, y)| x.max(y))));
    let (a, b) = (ordered(a)?, ordered(b)?);
    let ((start, end), (later_start, later_end)) = if a.0 <= b.0 { (a, b) } else { (b, a) };
    if start < later_start && later_start < end? {
        Some(true)
    } else {
        end.and(later_end).map(|_| start == later_start)
    }
}
