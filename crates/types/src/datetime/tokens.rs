//! Splits the text of a date, a time or an interval into tokens, and reads the parts that they share.

use base::{Error, error};

use super::{DAY_NAMES, HOUR, MINUTE, MONTH_NAMES, SECOND};
use crate::def::is_space;
use crate::{TypeDef, oid};

const MAX_TOKENS: usize = 25;
const MAX_TOKEN_BYTES: usize = 256;

/// Why a text was refused.
#[derive(Debug, PartialEq)]
pub(super) enum DateTimeError {
    Syntax,
    Range,
    /// A month or a day that could be right in another order.
    Order,
    Offset,
    UnknownZone(String),
}

pub(super) type Parsed<T = ()> = Result<T, DateTimeError>;

impl DateTimeError {
    pub fn into_error(self, def: &TypeDef, text: &str) -> Error {
        let out_of_range = || error!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\"");
        match self {
            DateTimeError::Syntax => {
                let name = def.sql_name.trim_end_matches(" without time zone");
                error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {name}: \"{text}\"")
            }
            DateTimeError::Range if def.oid == oid::INTERVAL => {
                error!(INTERVAL_FIELD_OVERFLOW, "interval field value out of range: \"{text}\"")
            }
            DateTimeError::Range => out_of_range(),
            DateTimeError::Order => out_of_range().hint("Perhaps you need a different \"DateStyle\" setting."),
            DateTimeError::Offset => {
                error!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range: \"{text}\"")
            }
            DateTimeError::UnknownZone(name) => error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"),
        }
    }
}

pub(super) fn require(condition: bool, otherwise: DateTimeError) -> Parsed {
    if condition { Ok(()) } else { Err(otherwise) }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TokenKind {
    /// Digits, with at most one point.
    Number,
    /// Digits with colons.
    Clock,
    /// Parts joined by punctuation: a date, or the name of a zone.
    Joined,
    Word,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    /// `Some(true)` for a minus. It is not part of the text.
    pub sign: Option<bool>,
    pub text: &'a str,
}

/// `text` is in lower case.
pub(super) fn tokenize(mut text: &str) -> Parsed<Vec<Token<'_>>> {
    let mut tokens = Vec::with_capacity(4);
    let mut bytes = 0;
    loop {
        text = text.trim_start_matches(|c: char| is_space(c) || c.is_ascii_punctuation() && !"+-.".contains(c));
        let Some(first) = text.bytes().next() else { return Ok(tokens) };
        let sign = matches!(first, b'+' | b'-').then_some(first == b'-');
        if sign.is_some() {
            text = text[1..].trim_start_matches(is_space);
        }
        let (kind, len) = measure(text, sign.is_some()).ok_or(DateTimeError::Syntax)?;
        bytes += len + 1;
        require(tokens.len() < MAX_TOKENS && bytes <= MAX_TOKEN_BYTES, DateTimeError::Syntax)?;
        tokens.push(Token { kind, sign, text: &text[..len] });
        text = &text[len..];
    }
}

/// The kind and the length of the token that starts the text.
fn measure(text: &str, signed: bool) -> Option<(TokenKind, usize)> {
    let bytes = text.as_bytes();
    let at = |i: usize| bytes.get(i).copied().unwrap_or(0);
    let run = |from: usize, class: fn(&u8) -> bool, also: &[u8]| {
        from + bytes[from..].iter().take_while(|b| class(b) || also.contains(b)).count()
    };
    let digits = |from, also: &[u8]| run(from, u8::is_ascii_digit, also);
    Some(match at(0) {
        b'0'..=b'9' if signed => (TokenKind::Number, digits(0, b":.-")),
        b'0'..=b'9' => {
            let end = digits(0, b"");
            match at(end) {
                b':' => (TokenKind::Clock, digits(end, b":.")),
                separator @ (b'-' | b'/' | b'.') if at(end + 1).is_ascii_digit() => match digits(end + 1, b"") {
                    end if at(end) == separator => (TokenKind::Joined, digits(end, &[separator])),
                    end => (if separator == b'.' { TokenKind::Number } else { TokenKind::Joined }, end),
                },
                separator @ (b'-' | b'/' | b'.') => {
                    (TokenKind::Joined, run(end, u8::is_ascii_alphanumeric, &[separator]))
                }
                _ => (TokenKind::Number, end),
            }
        }
        b'.' if !signed => (TokenKind::Number, digits(1, b"")),
        b'a'..=b'z' => {
            let end = run(0, u8::is_ascii_alphabetic, b"");
            let goes_on = match at(end) {
                b'-' | b'/' | b'.' => true,
                b'+' | b'0'..=b'9' => Keyword::named(&text[..end]).is_none(),
                _ => false,
            };
            if goes_on && !signed {
                (TokenKind::Joined, run(end, u8::is_ascii_alphanumeric, b"+-/_.:"))
            } else {
                (TokenKind::Word, end)
            }
        }
        _ => return None,
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keyword {
    Month(i64),
    Weekday,
    Afternoon(bool),
    BeforeChrist(bool),
    Summer,
    Now,
    /// Days from today.
    Today(i64),
    Midnight,
    Epoch,
    Infinity,
    Noise,
    /// These say what the next token is.
    Julian,
    Time,
    Label,
}

impl Keyword {
    pub fn named(word: &str) -> Option<Keyword> {
        let is = |name: &&str| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word);
        Some(match word {
            "t" => Keyword::Time,
            "j" | "jd" | "julian" => Keyword::Julian,
            "y" | "m" | "d" | "h" | "mm" | "s" | "dow" | "doy" | "isodow" | "isoyear" => Keyword::Label,
            "am" | "pm" => Keyword::Afternoon(word == "pm"),
            "ad" | "bc" => Keyword::BeforeChrist(word == "bc"),
            "at" | "on" => Keyword::Noise,
            "dst" => Keyword::Summer,
            "now" => Keyword::Now,
            "yesterday" => Keyword::Today(-1),
            "today" => Keyword::Today(0),
            "tomorrow" => Keyword::Today(1),
            "allballs" => Keyword::Midnight,
            "epoch" => Keyword::Epoch,
            "infinity" => Keyword::Infinity,
            "sept" => Keyword::Month(9),
            "tues" | "weds" | "thur" | "thurs" => Keyword::Weekday,
            _ if DAY_NAMES.iter().any(is) => Keyword::Weekday,
            _ => Keyword::Month(MONTH_NAMES.iter().position(is)? as i64 + 1),
        })
    }
}

pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The number that starts the text, and the rest. No digits count as zero.
pub(super) fn leading_number(text: &str) -> Parsed<(i64, &str)> {
    let (digits, rest) = split_digits(text);
    let n = if digits.is_empty() { 0 } else { digits.parse::<i32>().map_err(|_| DateTimeError::Range)? };
    Ok((n.into(), rest))
}

/// Nothing, or a point and digits.
pub(super) fn fraction(text: &str) -> Parsed<f64> {
    match text {
        "" | "." => Ok(0.0),
        _ if text.starts_with('.') && split_digits(&text[1..]).1.is_empty() => {
            text.parse().map_err(|_| DateTimeError::Syntax)
        }
        _ => Err(DateTimeError::Syntax),
    }
}

pub(super) fn fraction_of_second(text: &str) -> Parsed<i64> {
    Ok((fraction(text)? * 1e6).round_ties_even() as i64)
}

/// `h:m`, `h:m:s.f` or `m:s.f`, as whole hours and the microseconds beyond them.
pub(super) fn clock(text: &str, prefer_seconds: bool) -> Parsed<(i64, i64)> {
    let (digits, rest) = split_digits(text);
    let first: i64 = digits.parse().map_err(|_| DateTimeError::Range)?;
    let (second, rest) = leading_number(rest.strip_prefix(':').ok_or(DateTimeError::Syntax)?)?;
    let (hours, minutes, (seconds, rest)) = match rest.strip_prefix(':') {
        Some(rest) => (first, second, leading_number(rest)?),
        None if rest.is_empty() && !prefer_seconds => (first, second, (0, rest)),
        None => (0, first, (second, rest)),
    };
    let micros = fraction_of_second(rest)?;
    require(minutes < 60 && seconds <= 60, DateTimeError::Range)?;
    Ok((hours, minutes * MINUTE + seconds * SECOND + micros))
}

/// What follows the sign in `+5`, `-0830`, `+05:30` or `+05:30:15`.
pub(super) fn offset(negative: bool, text: &str) -> Parsed<i64> {
    let number = |text| leading_number(text).map_err(|_| DateTimeError::Offset);
    let (mut hours, mut rest) = number(text)?;
    let mut smaller = [0, 0];
    if rest.is_empty() && text.len() > 2 {
        (hours, smaller[0]) = (hours / 100, hours % 100);
    }
    for part in &mut smaller {
        if let Some(after) = rest.strip_prefix(':') {
            (*part, rest) = number(after)?;
        }
    }
    require(hours < 16 && smaller[0] < 60 && smaller[1] < 60, DateTimeError::Offset)?;
    require(rest.is_empty(), DateTimeError::Syntax)?;
    let size = hours * HOUR + smaller[0] * MINUTE + smaller[1] * SECOND;
    Ok(if negative { -size } else { size })
}
