//! Functions and operators on regular expressions, and SIMILAR TO.

use std::ops::Range;
use std::sync::Arc;

use base::{Result, bail, error};
use regexp::{Captures, Flags, Regex, compile};
use types::string::char_offset;
use types::{Array, Type, Value, check_size};

use crate::case::letters;
use crate::{Call, Function, builtins};

macro_rules! operators {
    ($prefix:literal $type:ident) => {
        builtins! {
            immutable (concat!($prefix, "regexeq")) operator "~" [call] (text: $type, pattern: TEXT) -> BOOL {
                is_match(call, text, pattern, "")?
            }
            immutable (concat!($prefix, "regexne")) operator "!~" [call] (text: $type, pattern: TEXT) -> BOOL {
                !is_match(call, text, pattern, "")?
            }
            immutable (concat!($prefix, "icregexeq")) operator "~*" [call] (text: $type, pattern: TEXT) -> BOOL {
                is_match(call, text, pattern, "i")?
            }
            immutable (concat!($prefix, "icregexne")) operator "!~*" [call] (text: $type, pattern: TEXT) -> BOOL {
                !is_match(call, text, pattern, "i")?
            }
        }
    };
}

pub(crate) static TABLES: &[&[Function]] =
    &[operators!("text" TEXT), operators!("bpchar" BPCHAR), operators!("name" NAME), BUILTINS];

static BUILTINS: &[Function] = builtins! {
    immutable "regexp_like" [call] (string: TEXT, pattern: TEXT, flags: TEXT = "''") -> BOOL {
        is_match(call, string, pattern, flags)?
    }
    immutable "regexp_count" [call] (string: TEXT, pattern: TEXT, start: INT4 = "1", flags: TEXT = "''") -> INT4 {
        let regex = compile_non_global(call, pattern, flags)?;
        matches(call, &regex, string, byte_position(string, start)?, false).try_fold(0i64, |n, found| found.map(|_| n + 1))?
    }
    immutable "regexp_instr" [call] (
        string: TEXT, pattern: TEXT, start: INT4 = "1", n: INT4 = "1", endoption: INT4 = "0", flags: TEXT = "''", subexpr: INT4 = "0"
    ) -> INT4 {
        if !(0..=1).contains(&endoption) {
            return Err(invalid_parameter("endoption", endoption));
        }
        let found = nth_group(call, string, pattern, flags, start, n, subexpr)?;
        found.map_or(0, |span| string[..if endoption == 0 { span.start } else { span.end }].chars().count() as i64 + 1)
    }
    immutable "regexp_substr" [call]
        (string: TEXT, pattern: TEXT, start: INT4 = "1", n: INT4 = "1", flags: TEXT = "''", subexpr: INT4 = "0") -> TEXT {
        nth_group(call, string, pattern, flags, start, n, subexpr)?.map(|span| &string[span])
    }
    immutable "regexp_match" [call] (string: TEXT, pattern: TEXT, flags: TEXT = "''") -> TEXT_ARRAY {
        compile_non_global(call, pattern, flags)?.find(string, 0, true, &|| call.env.yield_point())?.map(|found| groups(string, &found))
    }
    immutable "regexp_matches" [call] (string: TEXT, pattern: TEXT, flags: TEXT = "''") -> TEXT_ARRAY rows {
        let (regex, global) = compile_with_options(call, pattern, flags)?;
        let found = matches(call, &regex, string, 0, true).take(if global { usize::MAX } else { 1 });
        gather(found.map(|found| Ok(groups(string, &found?))))?.into_iter().map(Ok)
    }
    immutable "regexp_replace" [call] (string: TEXT, pattern: TEXT, replacement: TEXT, flags: TEXT = "''") -> TEXT {
        replace(call, string, pattern, replacement, flags, 1, None)?
    }
    immutable "regexp_replace" [call] (string: TEXT, pattern: TEXT, replacement: TEXT, start: INT4) -> TEXT {
        replace(call, string, pattern, replacement, "", start, None)?
    }
    immutable "regexp_replace" [call]
        (string: TEXT, pattern: TEXT, replacement: TEXT, start: INT4, n: INT4, flags: TEXT = "''") -> TEXT {
        replace(call, string, pattern, replacement, flags, start, Some(n))?
    }
    immutable "regexp_split_to_array" [call] (string: TEXT, pattern: TEXT, flags: TEXT = "''") -> TEXT_ARRAY {
        Array::new(Type::TEXT.def(), split(call, string, pattern, flags)?)
    }
    immutable "regexp_split_to_table" [call] (string: TEXT, pattern: TEXT, flags: TEXT = "''") -> TEXT rows {
        split(call, string, pattern, flags)?.into_iter().map(Ok)
    }
    immutable "substring" [call] (text: TEXT, pattern: TEXT) -> TEXT { first_group(call, text, pattern)? }
    immutable "substring" [call] (text: TEXT, pattern: TEXT, escape: TEXT) -> TEXT {
        first_group(call, text, &from_similar(pattern, escape)?)?
    }
    immutable "similar_to_escape" (pattern: TEXT) -> TEXT { from_similar(pattern, "\\")? }
    immutable "similar_to_escape" (pattern: TEXT, escape: TEXT) -> TEXT { from_similar(pattern, escape)? }
    immutable "similar_escape" (pattern: TEXT?, escape: TEXT?) -> TEXT {
        pattern.map(|pattern| from_similar(pattern, escape.unwrap_or("\\"))).transpose()?
    }
};

fn invalid_parameter(name: &str, value: i64) -> base::Error {
    error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": {value}")
}

/// The compiled pattern, and whether the options ask for every match.
fn compile_with_options(call: &Call, pattern: &str, options: &str) -> Result<(Arc<Regex>, bool)> {
    let mut flags = Flags { letters: letters(call)?, ..Flags::default() };
    if let Some(letter) = options.chars().find(|&letter| letter != 'g' && !flags.apply(letter)) {
        bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{letter}\"");
    }
    Ok((compile(pattern, flags)?, options.contains('g')))
}

fn compile_non_global(call: &Call, pattern: &str, options: &str) -> Result<Arc<Regex>> {
    match compile_with_options(call, pattern, options)? {
        (_, true) => bail!(INVALID_PARAMETER_VALUE, "{}() does not support the \"global\" option", call.function.name),
        (regex, false) => Ok(regex),
    }
}

fn is_match(call: &Call, text: &str, pattern: &str, options: &str) -> Result<bool> {
    compile_non_global(call, pattern, options)?.is_match(text, &|| call.env.yield_point())
}

/// The byte offset of the character `start`, counted from 1. It is past the end if `start` lies beyond the text.
fn byte_position(text: &str, start: i64) -> Result<usize> {
    if start < 1 {
        return Err(invalid_parameter("start", start));
    }
    Ok(char_offset(text, start as usize - 1) + usize::from(start > 1 && text.chars().nth(start as usize - 2).is_none()))
}

/// Each match that does not overlap the one before.
fn matches(
    call: &Call,
    regex: &Regex,
    text: &str,
    mut from: usize,
    with_groups: bool,
) -> impl Iterator<Item = Result<Captures>> {
    std::iter::from_fn(move || {
        if from > text.len() {
            return None;
        }
        let yield_point = || call.env.yield_point();
        let found = yield_point().and_then(|()| regex.find(text, from, with_groups, &yield_point)).transpose()?;
        from = match found.as_ref().map(whole) {
            Ok(span) if span.is_empty() => span.end + text[span.end..].chars().next().map_or(1, char::len_utf8),
            Ok(span) => span.end,
            Err(_) => usize::MAX,
        };
        Some(found)
    })
}

fn whole(found: &Captures) -> Range<usize> {
    found[0].clone().expect("a match has a span")
}

fn gather(values: impl Iterator<Item = Result<Value>>) -> Result<Vec<Value>> {
    let mut bytes = 0;
    let mut counted = |value: Value| {
        bytes += value.memory_bytes();
        check_size(bytes).map(|()| value)
    };
    values.map(|value| counted(value?)).collect()
}

/// The groups as an array, or the whole match if there are none.
fn groups(text: &str, found: &Captures) -> Value {
    let spans = found.iter().skip(usize::from(found.len() > 1));
    Array::new(Type::TEXT.def(), spans.map(|span| span.clone().map(|span| &text[span]).into()).collect()).into()
}

fn first_group<'a>(call: &Call, text: &'a str, pattern: &str) -> Result<Option<&'a str>> {
    let found = compile_non_global(call, pattern, "")?.find(text, 0, true, &|| call.env.yield_point())?;
    Ok(found.and_then(|found| found[usize::from(found.len() > 1)].clone()).map(|span| &text[span]))
}

fn nth_group(
    call: &Call,
    text: &str,
    pattern: &str,
    options: &str,
    start: i64,
    n: i64,
    group: i64,
) -> Result<Option<Range<usize>>> {
    let from = byte_position(text, start)?;
    if n < 1 || group < 0 {
        return Err(if n < 1 { invalid_parameter("n", n) } else { invalid_parameter("subexpr", group) });
    }
    let regex = compile_non_global(call, pattern, options)?;
    let group = if regex.groups() == 0 && group == 1 { 0 } else { group as usize };
    let found = (1..).zip(matches(call, &regex, text, from, group > 0)).find(|(i, found)| *i == n || found.is_err());
    Ok(found.map(|(_, found)| found).transpose()?.and_then(|found| found.get(group).cloned().flatten()))
}

/// Replaces the `n`th match, or every one if that is 0.
fn replace(
    call: &Call,
    text: &str,
    pattern: &str,
    replacement: &str,
    options: &str,
    start: i64,
    n: Option<i64>,
) -> Result<String> {
    let from = byte_position(text, start)?;
    if let Some(n @ ..0) = n {
        return Err(invalid_parameter("n", n));
    }
    let (regex, global) = compile_with_options(call, pattern, options)?;
    let n = n.unwrap_or(i64::from(!global));
    let (mut out, mut copied) = (String::new(), 0);
    let all = matches(call, &regex, text, from, replacement.contains('\\'));
    for (i, found) in (1..).zip(all.take(if n == 0 { usize::MAX } else { n as usize })) {
        let found = found?;
        if i >= n {
            out.push_str(&text[copied..whole(&found).start]);
            expand(replacement, text, &found, &mut out)?;
            copied = whole(&found).end;
        }
    }
    check_size(out.len() + text.len() - copied)?;
    Ok(out + &text[copied..])
}

fn expand(mut replacement: &str, text: &str, found: &Captures, out: &mut String) -> Result<()> {
    while let Some((plain, rest)) = replacement.split_once('\\') {
        let group = |number: usize| found.get(number).cloned().flatten().map_or("", |span| &text[span]);
        let (inserted, used) = match rest.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(usize::from(digit - b'0')), 1),
            Some(b'&') => (group(0), 1),
            next => ("\\", usize::from(next == Some(b'\\'))),
        };
        check_size(out.len() + plain.len() + inserted.len())?;
        out.extend([plain, inserted]);
        replacement = &rest[used..];
    }
    check_size(out.len() + replacement.len()).map(|()| out.push_str(replacement))
}

/// Empty matches at either end, or right after another match, do not split.
fn split(call: &Call, text: &str, pattern: &str, options: &str) -> Result<Vec<Value>> {
    let regex = compile_non_global(call, pattern, options)?;
    let mut start = 0;
    let mut pieces =
        gather(matches(call, &regex, text, 0, false).filter_map(|found| match found.map(|found| whole(&found)) {
            Ok(span) if span.start == text.len() || span.end == start => None,
            found => Some(found.map(|span| text[std::mem::replace(&mut start, span.end)..span.start].into())),
        }))?;
    pieces.push(text[start..].into());
    Ok(pieces)
}

/// Rewrites a pattern of SIMILAR TO. What lies between two escaped quotes becomes the one capturing group.
fn from_similar(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        return Err(error!(INVALID_ESCAPE_SEQUENCE, "invalid escape string")
            .hint("Escape string must be empty or one character."));
    }
    check_size(pattern.len() * 3)?;
    let mut out = String::from("^(?:");
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    // Inside a bracket expression: its nesting depth, and where its first member stands, since that may be a literal `]`.
    let (mut depth, mut first_member) = (0, 0);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if escape.starts_with(c) => match chars.next() {
                Some('"') if depth == 0 => out.push_str(separators.next().ok_or_else(|| {
                    error!(
                        INVALID_USE_OF_ESCAPE_CHARACTER,
                        "SQL regular expression may not contain more than two escape-double-quote separators"
                    )
                })?),
                Some(escaped) => out.extend(['\\', escaped]),
                None => {}
            },
            '\\' => out.push_str("\\\\"),
            '[' => {
                out.push(c);
                if depth == 0 {
                    first_member = out.len() + usize::from(chars.as_str().starts_with('^'));
                }
                depth += 1;
            }
            _ if depth > 0 => {
                depth -= usize::from(c == ']' && out.len() > first_member);
                out.push(c);
            }
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    Ok(out + ")$")
}
