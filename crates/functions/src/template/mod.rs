//! The templates of `to_char`, `to_date`, `to_timestamp` and `to_number`.

mod number;
mod print_number;
mod print_time;
mod read_number;
mod read_time;
mod time;

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

use base::{Result, error};
pub(crate) use print_time::print_timestamp;
pub use read_time::{ParsedDateTime, read};
use types::datetime::{check_date, combine, round_micros};

use crate::{Function, builtins};
use print_number::{Number, print as print_number};

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "to_char" [call] (t: TIMESTAMP, template: TEXT) -> TEXT { print_timestamp(t, None, template, call.env)? }
    stable "to_char" [call] (t: TIMESTAMPTZ, template: TEXT) -> TEXT {
        print_timestamp(t, Some(&call.env.format().zone), template, call.env)?
    }
    stable "to_char" [call] (span: INTERVAL, template: TEXT) -> TEXT {
        print_time::print_interval(span, template, call.env)?
    }
    stable "to_date" [call] (text: TEXT, template: TEXT) -> DATE {
        check_date(read(text, template, false, call.env)?.date)
            .map_err(|_| error!(DATETIME_FIELD_OVERFLOW, "date out of range: \"{text}\""))?
    }
    stable "to_timestamp" [call] (text: TEXT, template: TEXT) -> TIMESTAMPTZ {
        let ParsedDateTime { date, time, offset, precision, .. } = read(text, template, false, call.env)?;
        let instant = match offset {
            Some(offset) => combine(date, time - offset)?,
            None => call.env.format().zone.instant_of(date, time)?,
        };
        round_micros(instant, precision.unwrap_or(6))
    }

    stable "to_char" [call] (n: INT4, template: TEXT) -> TEXT {
        print_number(Number::Exact(&n.into()), template, call.env)?
    }
    stable "to_char" [call] (n: INT8, template: TEXT) -> TEXT {
        print_number(Number::Exact(&n.into()), template, call.env)?
    }
    stable "to_char" [call] (n: NUMERIC, template: TEXT) -> TEXT { print_number(Number::Exact(n), template, call.env)? }
    stable "to_char" [call] (x: FLOAT4, template: TEXT) -> TEXT {
        print_number(Number::Float { x, digits: f32::DIGITS as usize }, template, call.env)?
    }
    stable "to_char" [call] (x: FLOAT8, template: TEXT) -> TEXT {
        print_number(Number::Float { x, digits: f64::DIGITS as usize }, template, call.env)?
    }
    stable "to_number" (text: TEXT, template: TEXT) -> NUMERIC {
        (!template.is_empty()).then(|| read_number::read(text, template)).transpose()?
    }
};

/// Longer templates are refused, which bounds the time and the memory that one can take.
const MAX_TEMPLATE_BYTES: usize = 1 << 20;

fn check_template(template: &str) -> Result<()> {
    if template.len() > MAX_TEMPLATE_BYTES {
        base::bail!(PROGRAM_LIMIT_EXCEEDED, "a template cannot be longer than {MAX_TEMPLATE_BYTES} bytes");
    }
    Ok(())
}

/// The templates that a thread has parsed last, with their texts.
type Recent<T> = RefCell<Vec<(Box<str>, Arc<T>)>>;

/// Parses a template, unless that has been done lately: most calls come with the same one as the row before.
fn cached<T>(recent: &'static LocalKey<Recent<T>>, text: &str, parse: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    const KEPT_TEMPLATES: usize = 8;
    const MAX_KEPT_BYTES: usize = 256;
    let known = recent.with_borrow(|all| all.iter().find(|known| *known.0 == *text).map(|known| Arc::clone(&known.1)));
    if let Some(known) = known {
        return Ok(known);
    }
    check_template(text)?;
    let parsed = Arc::new(parse()?);
    if text.len() <= MAX_KEPT_BYTES {
        recent.with_borrow_mut(|all| {
            all.truncate(KEPT_TEMPLATES - 1);
            all.insert(0, (text.into(), Arc::clone(&parsed)));
        });
    }
    Ok(parsed)
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Upper,
    Title,
    Lower,
}

impl Case {
    /// `text` is in title case.
    fn apply(self, text: &str) -> String {
        match self {
            Case::Upper => text.to_ascii_uppercase(),
            Case::Title => text.to_owned(),
            Case::Lower => text.to_ascii_lowercase(),
        }
    }
}

/// Takes a keyword, which is given in upper case, if the text starts with it in one case throughout.
fn take_keyword(text: &mut &str, keyword: &str) -> Option<Case> {
    let (head, rest) = text.split_at_checked(keyword.len()).filter(|(head, _)| head.eq_ignore_ascii_case(keyword))?;
    let is_lower = |text: &str| !text.bytes().any(|b| b.is_ascii_uppercase());
    let case = match head {
        _ if head == keyword => Case::Upper,
        _ if is_lower(head) => Case::Lower,
        "Day" | "Dy" | "Month" | "Mon" => Case::Title,
        _ => return None,
    };
    *text = rest;
    Some(case)
}

/// Takes one character, or a run in double quotes, and passes on each character with whether it was quoted.
fn take_literal(text: &mut &str, mut emit: impl FnMut(char, bool)) {
    let mut chars = text.chars();
    match chars.next() {
        Some('"') => {
            while let Some(c) = chars.next().filter(|&c| c != '"') {
                emit(if c == '\\' { chars.next().unwrap_or(c) } else { c }, true);
            }
        }
        Some('\\') if chars.as_str().starts_with('"') => {
            chars.next();
            emit('"', false);
        }
        Some(c) => emit(c, false),
        None => {}
    }
    *text = chars.as_str();
}

/// What follows the digits of an ordinal number.
fn ordinal_suffix(digits: &[u8], case: Case) -> String {
    case.apply(match digits {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    })
}

#[rustfmt::skip]
const NUMERALS: [(&str, i64); 13] = [
    ("M", 1000), ("CM", 900), ("D", 500), ("CD", 400), ("C", 100), ("XC", 90), ("L", 50), ("XL", 40), ("X", 10),
    ("IX", 9), ("V", 5), ("IV", 4), ("I", 1),
];

fn roman(mut n: i64) -> String {
    let repeated = NUMERALS.map(|(numeral, value)| {
        let times = n / value;
        n %= value;
        numeral.repeat(times as usize)
    });
    repeated.concat()
}
