//! Sizes in bytes, as people write them.

use base::{Result, error};
use types::Numeric;

use crate::number::numeric_to_int;
use crate::{Function, IntWidth, builtins};

const UNITS: [&str; 6] = ["bytes", "kB", "MB", "GB", "TB", "PB"];

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "pg_size_pretty" (size: INT8) -> TEXT { pretty(&size.into())? }
    immutable "pg_size_pretty" (size: NUMERIC) -> TEXT { pretty(size)? }
    immutable "pg_size_bytes" (text: TEXT) -> INT8 {
        let invalid = || error!(INVALID_PARAMETER_VALUE, "invalid size: \"{text}\"");
        let number = text.trim_ascii().trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let power = match &text.trim_ascii()[number.len()..] {
            "" | "b" | "B" => 0,
            unit => UNITS.iter().position(|known| known.eq_ignore_ascii_case(unit)).ok_or_else(invalid)?,
        };
        if number.parse::<f64>().or(number.trim_ascii().parse()).is_err() {
            return Err(invalid());
        }
        numeric_to_int(&Numeric::parse(number)?.times(&(1i64 << (10 * power)).into())?, IntWidth::Int8)?
    }
};

/// In the smallest unit of which there are fewer than 10,240.
fn pretty(size: &Numeric) -> Result<String> {
    if size.abs() < 10_240i64.into() {
        return Ok(format!("{size} bytes"));
    }
    let mut power = 1;
    loop {
        let halves = size.whole_quotient(&(1i64 << (10 * power - 1)).into())?;
        let count = halves.plus(&i64::from(halves.signum()).into())?.whole_quotient(&2i64.into())?;
        if count.abs() < 10_240i64.into() || power == UNITS.len() - 1 {
            return Ok(format!("{count} {}", UNITS[power]));
        }
        power += 1;
    }
}
