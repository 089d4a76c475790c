//! `money`: a count of cents, written as in the C locale.

use base::{Result, error};

use crate::TypeDef;
use crate::def::{IoFunctions, is_space};
use crate::scalar::{INT, print_fmt, send_int};

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| parse(def, text).map(|cents| slot.set_int(cents)),
    print: |_, value, _, out| {
        let cents = value.as_int().unsigned_abs();
        out.extend_from_slice(if value.as_int() < 0 { b"-$" } else { b"$" });
        for (i, group) in (cents / 100).to_string().as_bytes().rchunks(3).rev().enumerate() {
            if i > 0 {
                out.push(b',');
            }
            out.extend_from_slice(group);
        }
        print_fmt(format_args!(".{:02}", cents % 100), out);
        Ok(())
    },
    receive: INT.receive,
    send: send_int,
};

fn without_symbol(text: &str) -> &str {
    let text = text.trim_start_matches(is_space);
    text.strip_prefix('$').unwrap_or(text).trim_start_matches(is_space)
}

fn parse(def: &TypeDef, text: &str) -> Result<i64> {
    let signed = without_symbol(text);
    let rest = without_symbol(signed.strip_prefix(['-', '(', '+']).unwrap_or(signed));
    let (number, tail) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ',' | '.')).unwrap_or(rest.len()));
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    if decimals.contains('.') || tail.contains(|c| !is_space(c) && !")-+$".contains(c)) {
        return Err(def.invalid_text(text));
    }
    let digits = |part: &'_ str| {
        part.bytes().filter(u8::is_ascii_digit).map(|digit| i128::from(digit - b'0')).collect::<Vec<_>>()
    };
    let mills = digits(whole).into_iter().chain(digits(decimals).into_iter().chain([0; 3]).take(3));
    let cents = mills.fold(0i128, |n, digit| n.saturating_mul(10).saturating_add(digit)).saturating_add(5) / 10;
    let negative = signed.starts_with(['-', '(']) || tail.contains('-');
    i64::try_from(if negative { -cents } else { cents })
        .map_err(|_| error!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{text}\" is out of range for type money"))
}
