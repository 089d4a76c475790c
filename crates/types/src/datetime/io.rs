//! The text and binary forms of the types for time, and their modifiers.

use base::{Result, bail, error};

use super::output::{print_clock, print_date, print_offset, print_timestamp};
use super::parse::{self, Moment};
use super::{
    DAY, HOUR, Interval, SECOND, TimeTz, Unit, check_date, check_timestamp, combine, interval_input, is_infinite,
    is_infinite_date,
};
use crate::def::{IoFunctions, TypmodFunctions, exact, take};
use crate::scalar::send_int;
use crate::{Env, TypeDef, Value, oid};

pub(crate) static DATE: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        slot.set_int(match parse::moment(text, false, env).map_err(|problem| problem.into_error(def, text))? {
            Moment::Infinite { negative } => if negative { i32::MIN } else { i32::MAX }.into(),
            Moment::Finite { date, .. } => {
                check_date(date).map_err(|_| error!(DATETIME_FIELD_OVERFLOW, "date out of range: \"{text}\""))?
            }
        });
        Ok(())
    },
    print: |_, value, env, out| {
        print_date(value.as_int(), env.format().date_style, env.format().date_order, out);
        Ok(())
    },
    receive: |_, bytes, slot| {
        let date = i32::from_be_bytes(exact(bytes)?).into();
        slot.set_int(if is_infinite_date(date) { date } else { check_date(date)? });
        Ok(())
    },
    send: send_int,
};

pub(crate) static TIMESTAMP: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        let zoned = def.oid == oid::TIMESTAMPTZ;
        slot.set_int(match parse::moment(text, zoned, env).map_err(|problem| problem.into_error(def, text))? {
            Moment::Infinite { negative: true } => i64::MIN,
            Moment::Infinite { negative: false } => i64::MAX,
            Moment::Finite { date, time, offset } => combine(date, if zoned { time - offset } else { time })
                .map_err(|_| error!(DATETIME_FIELD_OVERFLOW, "timestamp out of range: \"{text}\""))?,
        });
        Ok(())
    },
    print: |def, value, env, out| {
        print_timestamp(value.as_int(), def.oid == oid::TIMESTAMPTZ, env.format(), out);
        Ok(())
    },
    receive: |_, bytes, slot| {
        let timestamp = i64::from_be_bytes(exact(bytes)?);
        slot.set_int(if is_infinite(timestamp) { timestamp } else { check_timestamp(timestamp.into())? });
        Ok(())
    },
    send: send_int,
};

fn receive_time(bytes: [u8; 8]) -> Result<i64> {
    match i64::from_be_bytes(bytes) {
        time @ 0..=DAY => Ok(time),
        _ => bail!(DATETIME_FIELD_OVERFLOW, "time out of range"),
    }
}

pub(crate) static TIME: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        parse::time(text, env).map(|read| slot.set_int(read.time)).map_err(|problem| problem.into_error(def, text))
    },
    print: |_, value, _, out| {
        print_clock(value.as_int() as u64, 2, out);
        Ok(())
    },
    receive: |_, bytes, slot| receive_time(exact(bytes)?).map(|time| slot.set_int(time)),
    send: send_int,
};

pub(crate) static TIME_TZ: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        parse::time(text, env).map(|read| slot.set_int(read.pack())).map_err(|problem| problem.into_error(def, text))
    },
    print: |_, value, _, out| {
        let TimeTz { time, offset } = TimeTz::unpack(value.as_int());
        print_clock(time as u64, 2, out);
        print_offset(offset, false, out);
        Ok(())
    },
    receive: |_, mut bytes, slot| {
        let time = receive_time(take(&mut bytes)?)?;
        let offset = -i64::from(i32::from_be_bytes(exact(bytes)?)) * SECOND;
        if offset.abs() >= 16 * HOUR {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range");
        }
        slot.set_int(TimeTz { time, offset }.pack());
        Ok(())
    },
    send: |_, value, out| {
        let TimeTz { time, offset } = TimeTz::unpack(value.as_int());
        out.extend(time.to_be_bytes());
        out.extend(((-offset / SECOND) as i32).to_be_bytes());
        Ok(())
    },
};

fn encode_precision(def: &TypeDef, numbers: &[i32]) -> Result<i32> {
    match *numbers {
        [digits] if digits >= 0 => Ok(digits.min(6)),
        [digits] => {
            bail!(INVALID_PARAMETER_VALUE, "{}({digits}) precision must not be negative", def.name.to_uppercase())
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
    }
}

/// To so many decimals of a second. The infinities stay as they are.
pub fn round_micros(micros: i64, digits: i32) -> i64 {
    let unit = 10i64.pow(6 - digits.clamp(0, 6) as u32);
    if is_infinite(micros) { micros } else { micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit }
}

pub(crate) static PRECISION: TypmodFunctions = TypmodFunctions {
    encode: encode_precision,
    show: |digits| format!("({digits})"),
    covers: |digits, other| digits >= 6 || (0..=digits).contains(&other),
    fit: |value, digits, _| {
        value.set_int(round_micros(value.as_int(), digits));
        Ok(())
    },
};

pub(crate) static TIME_TZ_PRECISION: TypmodFunctions = TypmodFunctions {
    fit: |value, digits, _| {
        let TimeTz { time, offset } = TimeTz::unpack(value.as_int());
        value.set_int(TimeTz { time: round_micros(time, digits), offset }.pack());
        Ok(())
    },
    ..PRECISION
};

pub(crate) static INTERVAL: IoFunctions = IoFunctions {
    parse: |_, text, env, slot| parse_interval(text, -1, env).map(|span| *slot = span),
    print: |_, value, env, out| {
        value.as_interval().print(env.format().interval_style, out);
        Ok(())
    },
    receive: |_, bytes, slot| exact(bytes).map(|bytes| *slot = Interval::from_bytes(bytes).into()),
    send: |_, value, out| {
        out.extend(value.as_interval().to_bytes());
        Ok(())
    },
};

// The high half of an interval's typmod is a mask of fields, and the low half its precision.
const ALL_FIELDS: i32 = 0x7FFF;
const FULL_PRECISION: i32 = 0xFFFF;
const FIELD_BITS: [(Unit, i32); 6] = [
    (Unit::Year, 1 << 2),
    (Unit::Month, 1 << 1),
    (Unit::Day, 1 << 3),
    (Unit::Hour, 1 << 10),
    (Unit::Minute, 1 << 11),
    (Unit::Second, 1 << 12),
];

/// The largest and the smallest field, if they are limited.
fn fields(typmod: i32) -> Option<(Unit, Unit)> {
    let mask = Some(typmod >> 16).filter(|&mask| mask >= 0 && mask != ALL_FIELDS)?;
    let units = FIELD_BITS.iter().filter(|(_, bit)| mask & bit != 0).map(|&(unit, _)| unit);
    units.clone().max().zip(units.min())
}

/// The unit that an interval is cut down to, and the decimals of a second that it then keeps.
fn resolution(typmod: i32) -> (Unit, i32) {
    let unit = fields(typmod).map(|(_, smallest)| smallest).filter(|&smallest| smallest != Unit::Second);
    (unit.unwrap_or(Unit::Microsecond), (typmod & 0xFFFF).min(6))
}

pub(crate) fn parse_interval(text: &str, typmod: i32, env: &dyn Env) -> Result<Value> {
    interval_input::parse(text, fields(typmod), env.format().interval_style).map(Value::from)
}

pub(crate) static INTERVAL_FIELDS: TypmodFunctions = TypmodFunctions {
    encode: |def, numbers| match *numbers {
        [mask, ..] if mask != ALL_FIELDS && (mask > ALL_FIELDS || fields(mask << 16).is_none()) => {
            bail!(INVALID_PARAMETER_VALUE, "invalid INTERVAL type modifier")
        }
        [mask] | [mask, FULL_PRECISION] => Ok(mask << 16 | FULL_PRECISION),
        _ => Ok(numbers[0] << 16 | encode_precision(def, &numbers[1..])?),
    },
    show: |typmod| {
        let fields = match fields(typmod) {
            None => String::new(),
            Some((largest, smallest)) if largest == smallest => format!(" {largest:?}").to_lowercase(),
            Some((largest, smallest)) => format!(" {largest:?} to {smallest:?}").to_lowercase(),
        };
        match typmod & 0xFFFF {
            FULL_PRECISION => fields,
            digits => format!("{fields}({digits})"),
        }
    },
    covers: |typmod, other| {
        let [(unit, digits), (other_unit, other_digits)] = [typmod, other].map(resolution);
        unit <= other_unit && (digits >= other_digits || other_unit > Unit::Second)
    },
    fit: |value, typmod, _| {
        let span = value.as_interval();
        if span.is_finite() {
            let (smallest, digits) = resolution(typmod);
            let span = span.truncated(smallest);
            let unit = 10i128.pow(6 - digits as u32);
            let micros = (i128::from(span.micros) + i128::from(span.micros.signum()) * (unit / 2)) / unit * unit;
            *value = Interval::new(span.months.into(), span.days.into(), micros)?.into();
        }
        Ok(())
    },
};

/// A numeric zone such as `+05:30`. `None` if the text is something else.
pub fn parse_offset(text: &str) -> Result<Option<i64>> {
    match text.strip_prefix(['+', '-']).map(|digits| super::tokens::offset(text.starts_with('-'), digits)) {
        Some(Err(super::tokens::DateTimeError::Offset)) => {
            bail!(INVALID_PARAMETER_VALUE, "numeric time zone \"{text}\" out of range")
        }
        other => Ok(other.and_then(Result::ok)),
    }
}
