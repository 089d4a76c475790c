//! Functions, operators and casts on dates, times, timestamps and intervals.

mod arithmetic;
mod construct;
mod fields;
pub(crate) mod mixed;
mod zones;

use base::bail;
use types::Interval;
use types::datetime::{DAY, TimeTz, Zone, clock, combine, date_of, is_infinite, is_infinite_date, midnight};

use crate::{Call, Function, builtins};

pub(crate) static TABLES: &[&[Function]] =
    &[BUILTINS, arithmetic::BUILTINS, construct::BUILTINS, fields::BUILTINS, mixed::COMPARISONS, zones::BUILTINS];

static BUILTINS: &[Function] = builtins! {
    stable "now" [call] () -> TIMESTAMPTZ { call.env.transaction_timestamp() }
    stable "transaction_timestamp" [call] () -> TIMESTAMPTZ { call.env.transaction_timestamp() }
    stable "statement_timestamp" [call] () -> TIMESTAMPTZ { call.env.statement_timestamp() }
    volatile "clock_timestamp" () -> TIMESTAMPTZ { clock() }
    volatile "timeofday" [call] () -> TEXT {
        crate::template::print_timestamp(clock(), Some(zone(call)), "Dy Mon DD HH24:MI:SS.US YYYY TZ", call.env)?
    }

    immutable "timestamp" cast Implicit (date: DATE) -> TIMESTAMP { midnight(date)? }
    immutable "date" cast Assignment (local: TIMESTAMP) -> DATE { date_of(local) }
    stable "timestamptz" cast Implicit [call] (date: DATE) -> TIMESTAMPTZ {
        if is_infinite_date(date) { midnight(date)? } else { zone(call).instant_of(date, 0)? }
    }
    stable "timestamptz" cast Implicit [call] (local: TIMESTAMP) -> TIMESTAMPTZ { zone(call).to_instant(local)? }
    stable "timestamp" cast Assignment [call] (instant: TIMESTAMPTZ) -> TIMESTAMP { zone(call).to_local(instant)? }
    stable "date" cast Assignment [call] (instant: TIMESTAMPTZ) -> DATE {
        date_of(if is_infinite(instant) { instant } else { zone(call).wall_clock(instant) })
    }
    immutable "time" cast Assignment (local: TIMESTAMP) -> TIME { time_in(&Zone::UTC, local).map(|at| at.time) }
    stable "time" cast Assignment [call] (instant: TIMESTAMPTZ) -> TIME {
        time_in(zone(call), instant).map(|at| at.time)
    }
    stable "timetz" cast Assignment [call] (instant: TIMESTAMPTZ) -> TIMETZ {
        time_in(zone(call), instant).map(TimeTz::pack)
    }
    immutable "time" cast Assignment (time: TIMETZ) -> TIME { TimeTz::unpack(time).time }
    stable "timetz" cast Implicit [call] (time: TIME) -> TIMETZ {
        TimeTz { time, offset: zone(call).offset_of_local(today(call) * DAY + time) }.pack()
    }
    immutable "interval" cast Implicit (time: TIME) -> INTERVAL { Interval { micros: time, ..Interval::default() } }
    immutable "time" cast Assignment (span: INTERVAL) -> TIME {
        if !span.is_finite() {
            bail!(DATETIME_FIELD_OVERFLOW, "cannot convert infinite interval to time");
        }
        span.micros.rem_euclid(DAY)
    }
    immutable "timestamp" (date: DATE, time: TIME) -> TIMESTAMP { on_date(date, time)? }
    stable "timestamptz" [call] (date: DATE, time: TIME) -> TIMESTAMPTZ { zone(call).to_instant(on_date(date, time)?)? }
    immutable "timestamptz" (date: DATE, time: TIMETZ) -> TIMESTAMPTZ { on_date(date, utc_time(time))? }

    immutable "isfinite" (date: DATE) -> BOOL { !is_infinite_date(date) }
    immutable "isfinite" (local: TIMESTAMP) -> BOOL { !is_infinite(local) }
    immutable "isfinite" (instant: TIMESTAMPTZ) -> BOOL { !is_infinite(instant) }
    immutable "isfinite" (span: INTERVAL) -> BOOL { span.is_finite() }
};

fn zone<'a>(call: &'a Call) -> &'a Zone {
    &call.env.format().zone
}

fn today(call: &Call) -> i64 {
    date_of(zone(call).wall_clock(call.env.transaction_timestamp()))
}

fn time_in(zone: &Zone, instant: i64) -> Option<TimeTz> {
    let offset = zone.offset_at(instant);
    (!is_infinite(instant)).then(|| TimeTz { time: (instant + offset).rem_euclid(DAY), offset })
}

fn on_date(date: i64, time: i64) -> base::Result<i64> {
    if is_infinite_date(date) { midnight(date) } else { combine(date, time) }
}

/// The UTC time of a `timetz`. It may lie outside the day.
fn utc_time(packed: i64) -> i64 {
    let TimeTz { time, offset } = TimeTz::unpack(packed);
    time - offset
}
