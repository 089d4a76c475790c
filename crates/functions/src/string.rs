//! Functions and operators on text. Positions count characters, from 1.

use std::collections::{BTreeMap, BTreeSet};

use base::{Result, bail};
use memchr::memmem;
use types::string::{char_offset, clip_name, unpadded};
use types::{Env, Text, Type, TypeDef, Value, check_size};

use crate::like::{collated_like, like, with_escape};
use crate::loose_search::{Needle, loose_collation};
use crate::{Call, Function, IntWidth, builtins};

/// How much text is processed between two yield points.
const PIECE_BYTES: usize = 1024;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "text" cast Implicit (text: BPCHAR) -> TEXT { unpadded(text) }
    immutable "varchar" cast Implicit (text: BPCHAR) -> VARCHAR { unpadded(text) }
    immutable "name" cast Implicit (text: BPCHAR) -> NAME { clip_name(unpadded(text)) }
    immutable "name" cast Implicit (text: TEXT) -> NAME { clip_name(text) }
    immutable "name" cast Implicit (text: VARCHAR) -> NAME { clip_name(text) }
    immutable "text" cast Assignment (b: BOOL) -> TEXT { b.to_string() }
    immutable "varchar" cast Assignment (b: BOOL) -> VARCHAR { b.to_string() }
    immutable "bpchar" cast Assignment (b: BOOL) -> BPCHAR { b.to_string() }
    immutable "text" cast Implicit [call] (c: CHAR) -> TEXT { Type::CHAR.def().to_text(&c.into(), call.env)? }
    immutable "char" cast Assignment [call] (text: TEXT) -> CHAR { Type::CHAR.def().parse(text, call.env)? }
    immutable "char" cast Explicit (n: INT4) -> CHAR {
        i64::from(i8::try_from(n).map_err(|_| base::error!(NUMERIC_VALUE_OUT_OF_RANGE, "\"char\" out of range"))? as u8)
    }
    immutable "int4" cast Explicit (c: CHAR) -> INT4 { i64::from(c as i8) }

    immutable "textcat" operator "||" (a: TEXT, b: TEXT) -> TEXT { concat(a, b)? }
    stable "textanycat" operator "||" [call] (a: TEXT, b: ANYNONARRAY) -> TEXT {
        cast_to_text(call, 1, b)?.map(|b| concat(a, &b)).transpose()?
    }
    stable "anytextcat" operator "||" [call] (a: ANYNONARRAY, b: TEXT) -> TEXT {
        cast_to_text(call, 0, a)?.map(|a| concat(&a, b)).transpose()?
    }
    stable "concat" [call, args] (_first: ANY?) variadic -> TEXT {
        join(call.arg_types.iter().map(|ty| ty.def()).zip(args.iter().copied()), "", call.env)?
    }
    stable "concat_ws" [call, args] (separator: TEXT?, _first: ANY?) variadic -> TEXT {
        let items = call.arg_types.iter().map(|ty| ty.def()).zip(args.iter().copied()).skip(1);
        separator.map(|separator| join(items, separator, call.env)).transpose()?
    }

    immutable "length" (text: TEXT) -> INT4 { length(text) }
    immutable "length" (text: BPCHAR) -> INT4 { length(unpadded(text)) }
    immutable "char_length" (text: TEXT) -> INT4 { length(text) }
    immutable "character_length" (text: TEXT) -> INT4 { length(text) }
    immutable "octet_length" (text: TEXT) -> INT4 { text.len() as i64 }
    immutable "octet_length" (text: BPCHAR) -> INT4 { text.len() as i64 }
    immutable "char_length" (text: BPCHAR) -> INT4 { length(unpadded(text)) }
    immutable "character_length" (text: BPCHAR) -> INT4 { length(unpadded(text)) }
    immutable "textlen" (text: TEXT) -> INT4 { length(text) }
    immutable "bit_length" (text: TEXT) -> INT4 { IntWidth::Int4.check(text.len() as i64 * 8)? }
    immutable "overlay" (text: TEXT, new: TEXT, start: INT4) -> TEXT { overlay(text, new, start, length(new))? }
    immutable "overlay" (text: TEXT, new: TEXT, start: INT4, count: INT4) -> TEXT { overlay(text, new, start, count)? }
    immutable "translate" [call] (text: TEXT, from: TEXT, to: TEXT) -> TEXT { translate(text, from, to, call.env)? }
    immutable "bpchar_pattern_lt" operator "~<~" (a: BPCHAR, b: BPCHAR) -> BOOL { unpadded(a) < unpadded(b) }
    immutable "bpchar_pattern_le" operator "~<=~" (a: BPCHAR, b: BPCHAR) -> BOOL { unpadded(a) <= unpadded(b) }
    immutable "bpchar_pattern_ge" operator "~>=~" (a: BPCHAR, b: BPCHAR) -> BOOL { unpadded(a) >= unpadded(b) }
    immutable "bpchar_pattern_gt" operator "~>~" (a: BPCHAR, b: BPCHAR) -> BOOL { unpadded(a) > unpadded(b) }
    immutable "text_pattern_lt" operator "~<~" (a: TEXT, b: TEXT) -> BOOL { a < b }
    immutable "text_pattern_le" operator "~<=~" (a: TEXT, b: TEXT) -> BOOL { a <= b }
    immutable "text_pattern_ge" operator "~>=~" (a: TEXT, b: TEXT) -> BOOL { a >= b }
    immutable "text_pattern_gt" operator "~>~" (a: TEXT, b: TEXT) -> BOOL { a > b }
    immutable "reverse" [call] (text: TEXT) -> TEXT { collect(text.chars().rev(), call.env)? }
    immutable "ascii" (text: TEXT) -> INT4 { text.chars().next().map_or(0, |c| c as i64) }
    immutable "chr" (code: INT4) -> TEXT {
        match char::from_u32(code as u32) {
            _ if code < 0 => bail!(INVALID_PARAMETER_VALUE, "character number must be positive"),
            Some('\0') => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
            Some(c) => c.to_string(),
            None => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character not valid for encoding: {code}"),
        }
    }
    immutable "repeat" [call] (text: TEXT, times: INT4) -> TEXT { repeat(text, times.max(0) as usize, call.env)? }
    immutable "replace" [call] (text: TEXT, from: TEXT, to: TEXT) -> TEXT {
        match loose_collation(call)? {
            Some(collation) => {
                let kept = Needle::new(from, collation).split(text)?;
                check_size(text.len() + (kept.len() - 1) * to.len())?;
                kept.join(to)
            }
            None => replace(text, from, to, call.env)?,
        }
    }
    immutable "substr" (text: TEXT, start: INT4) -> TEXT { &text[offset(text, start - 1)..] }
    immutable "substring" (text: TEXT, start: INT4) -> TEXT { &text[offset(text, start - 1)..] }
    immutable "substr" (text: TEXT, start: INT4, count: INT4) -> TEXT { substring(text, start, count)? }
    immutable "substring" (text: TEXT, start: INT4, count: INT4) -> TEXT { substring(text, start, count)? }
    immutable "left" (text: TEXT, n: INT4) -> TEXT { &text[..offset(text, if n < 0 { length(text) + n } else { n })] }
    immutable "right" (text: TEXT, n: INT4) -> TEXT { &text[offset(text, if n < 0 { -n } else { length(text) - n })..] }
    immutable "strpos" [call] (text: TEXT, part: TEXT) -> INT4 { position(text, part, call)? }
    immutable "position" [call] (text: TEXT, part: TEXT) -> INT4 { position(text, part, call)? }
    immutable "starts_with" operator "^@" [call] (text: TEXT, prefix: TEXT) -> BOOL {
        // The binder has refused a nondeterministic collation, but not a conflict.
        crate::loose_search::loose_collation(call)?;
        text.starts_with(prefix)
    }
    immutable "btrim" (text: TEXT) -> TEXT { text.trim_matches(' ') }
    immutable "ltrim" (text: TEXT) -> TEXT { text.trim_start_matches(' ') }
    immutable "rtrim" (text: TEXT) -> TEXT { unpadded(text) }
    immutable "btrim" [call] (text: TEXT, set: TEXT) -> TEXT { trim(text, set, true, true, call.env)? }
    immutable "ltrim" [call] (text: TEXT, set: TEXT) -> TEXT { trim(text, set, true, false, call.env)? }
    immutable "rtrim" [call] (text: TEXT, set: TEXT) -> TEXT { trim(text, set, false, true, call.env)? }
    immutable "lpad" [call] (text: TEXT, width: INT4) -> TEXT { pad(text, width, " ", true, call.env)? }
    immutable "rpad" [call] (text: TEXT, width: INT4) -> TEXT { pad(text, width, " ", false, call.env)? }
    immutable "lpad" [call] (text: TEXT, width: INT4, fill: TEXT) -> TEXT { pad(text, width, fill, true, call.env)? }
    immutable "rpad" [call] (text: TEXT, width: INT4, fill: TEXT) -> TEXT { pad(text, width, fill, false, call.env)? }
    immutable "split_part" [call] (text: TEXT, separator: TEXT, n: INT4) -> TEXT {
        match loose_collation(call)? {
            Some(collation) => {
                let parts = Needle::new(separator, collation).split(text)?;
                nth_part(|| parts.iter().copied(), n)?
            }
            None => nth_part(|| Fields::new(text, separator), n)?,
        }
    }
    immutable "to_bin" (n: INT4) -> TEXT { format!("{:b}", n as i32) }
    immutable "to_bin" (n: INT8) -> TEXT { format!("{n:b}") }
    immutable "to_oct" (n: INT4) -> TEXT { format!("{:o}", n as i32) }
    immutable "to_oct" (n: INT8) -> TEXT { format!("{n:o}") }
    immutable "to_hex" (n: INT4) -> TEXT { format!("{:x}", n as i32) }
    immutable "to_hex" (n: INT8) -> TEXT { format!("{n:x}") }

    immutable "textlike" operator "~~" [call] (text: TEXT, pattern: TEXT) -> BOOL { collated_like(text, pattern, call)? }
    immutable "textnlike" operator "!~~" [call] (text: TEXT, pattern: TEXT) -> BOOL { !collated_like(text, pattern, call)? }
    immutable "bpcharlike" operator "~~" [call] (text: BPCHAR, pattern: TEXT) -> BOOL { collated_like(text, pattern, call)? }
    immutable "bpcharnlike" operator "!~~" [call] (text: BPCHAR, pattern: TEXT) -> BOOL {
        !collated_like(text, pattern, call)?
    }
    immutable "texticlike" operator "~~*" [call] (text: TEXT, pattern: TEXT) -> BOOL { ilike(text, pattern, call)? }
    immutable "texticnlike" operator "!~~*" [call] (text: TEXT, pattern: TEXT) -> BOOL { !ilike(text, pattern, call)? }
    immutable "bpchariclike" operator "~~*" [call] (text: BPCHAR, pattern: TEXT) -> BOOL { ilike(text, pattern, call)? }
    immutable "bpcharicnlike" operator "!~~*" [call] (text: BPCHAR, pattern: TEXT) -> BOOL {
        !ilike(text, pattern, call)?
    }
    immutable "like_escape" (pattern: TEXT, escape: TEXT) -> TEXT { with_escape(pattern, escape)? }
    immutable "like" [call] (text: TEXT, pattern: TEXT) -> BOOL { collated_like(text, pattern, call)? }
    immutable "notlike" [call] (text: TEXT, pattern: TEXT) -> BOOL { !collated_like(text, pattern, call)? }
};

fn length(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.chars().count() }) as i64
}

/// Like [`str::split`], but with vectorized searches. An empty separator does not split.
pub(crate) struct Fields<'a> {
    rest: Option<&'a str>,
    separator: &'a [u8],
    /// For a separator of several bytes, if the text is long enough to repay preparing the search.
    finder: Option<Box<memmem::Finder<'a>>>,
}

impl<'a> Fields<'a> {
    const BLOCK_BYTES: usize = 128;

    pub fn new(text: &'a str, separator: &'a str) -> Fields<'a> {
        let finder = (separator.len() > 1 && text.len() >= 64).then(|| memmem::Finder::new(separator).into());
        Fields { rest: Some(text), separator: separator.as_bytes(), finder }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        let rest = self.rest?;
        let end = match (self.separator, &self.finder) {
            ([], _) => None,
            (&[byte], _) => memchr::memchr(byte, rest.as_bytes()),
            (_, Some(finder)) => finder.find(rest.as_bytes()),
            (_, None) => memmem::find(rest.as_bytes(), self.separator),
        };
        self.rest = end.map(|end| &rest[end + self.separator.len()..]);
        Some(&rest[..end.unwrap_or(rest.len())])
    }

    fn nth(&mut self, mut skipped: usize) -> Option<&'a str> {
        // Counting the separators in a block is quicker than finding each.
        if let (&[separator], Some(rest)) = (self.separator, self.rest) {
            let mut start = 0;
            for block in rest.as_bytes().as_chunks::<{ Fields::BLOCK_BYTES }>().0 {
                let count = usize::from(block.iter().map(|&byte| u8::from(byte == separator)).sum::<u8>());
                if count >= skipped {
                    break;
                }
                (start, skipped) = (start + block.len(), skipped - count);
            }
            self.rest = Some(&rest[rest.ceil_char_boundary(start)..]);
        }
        for _ in 0..skipped {
            self.next()?;
        }
        self.next()
    }
}

/// If `from` repeats a character, the first counts.
fn translate(text: &str, from: &str, to: &str, env: &dyn Env) -> Result<Value> {
    const IDENTITY: [u8; 256] = {
        let (mut table, mut byte) = ([0; 256], 0);
        while byte < table.len() {
            table[byte] = byte as u8;
            byte += 1;
        }
        table
    };
    if from.is_ascii() && to.is_ascii() {
        // No text holds a zero byte, so that can stand for a deletion.
        let mut table = IDENTITY;
        for (position, old) in from.bytes().enumerate().rev() {
            table[usize::from(old)] = to.as_bytes().get(position).copied().unwrap_or(0);
        }
        let mut translated = Vec::from_iter(text.bytes().map(|byte| table[usize::from(byte)]));
        if to.len() < from.len() {
            translated.retain(|&byte| byte != 0);
        }
        return Text::from_utf8(translated).map(Value::Text);
    }
    let mut replacements = BTreeMap::new();
    for (old, new) in from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))) {
        env.yield_point()?;
        replacements.entry(old).or_insert(new);
    }
    collect(text.chars().filter_map(|c| replacements.get(&c).copied().unwrap_or(Some(c))), env).map(Value::from)
}

fn offset(text: &str, chars: i64) -> usize {
    char_offset(text, chars.max(0) as usize)
}

/// Like `Iterator::collect`, but it yields as it goes and limits the size.
pub(crate) fn collect(chars: impl Iterator<Item = char>, env: &dyn Env) -> Result<String> {
    let mut text = String::with_capacity(chars.size_hint().0);
    for (i, c) in (1..).zip(chars) {
        if i % PIECE_BYTES == 0 {
            env.yield_point()?;
            check_size(text.len())?;
        }
        text.push(c);
    }
    Ok(text)
}

fn repeat(text: &str, times: usize, env: &dyn Env) -> Result<String> {
    let len = text.len() * times;
    check_size(len)?;
    let piece = text.repeat(times.min(PIECE_BYTES.div_ceil(text.len().max(1))));
    let mut repeated = String::with_capacity(len);
    while repeated.len() < len {
        env.yield_point()?;
        repeated.push_str(&piece[..piece.len().min(len - repeated.len())]);
    }
    Ok(repeated)
}

fn replace(text: &str, from: &str, to: &str, env: &dyn Env) -> Result<String> {
    let mut len = text.len();
    // A result that is too large is refused before any of it is made.
    if check_size(text.len().saturating_mul(to.len())).is_err() {
        let count = Fields::new(text, from).skip(1).try_fold(0, |count, _| env.yield_point().map(|()| count + 1))?;
        len = len - count * from.len() + count * to.len();
        check_size(len)?;
    }
    let mut replaced = String::with_capacity(len + 2 * to.len().min(16));
    let mut kept = Fields::new(text, from);
    replaced.extend(kept.next());
    for field in kept {
        runtime::yield_point()?;
        replaced.push_str(to);
        replaced.push_str(field);
    }
    Ok(replaced)
}

fn trim<'a>(mut text: &'a str, set: &str, start: bool, end: bool, env: &dyn Env) -> Result<&'a str> {
    let mut members = BTreeSet::new();
    let mut ascii_members = 0u128;
    for c in set.chars() {
        runtime::yield_point()?;
        if c.is_ascii() {
            ascii_members |= 1 << c as u32;
        } else {
            members.insert(c);
        }
    }
    let is_member = |c: char| if c.is_ascii() { ascii_members >> c as u32 & 1 == 1 } else { members.contains(&c) };
    while start && let Some(rest) = text.strip_prefix(is_member) {
        env.yield_point()?;
        text = rest;
    }
    while end && let Some(rest) = text.strip_suffix(is_member) {
        env.yield_point()?;
        text = rest;
    }
    Ok(text)
}

fn position(text: &str, part: &str, call: &Call) -> Result<i64> {
    let found = match loose_collation(call)? {
        Some(collation) if !part.is_empty() => Needle::new(part, collation).find(text, 0)?.map(|found| found.start),
        _ => memmem::find(text.as_bytes(), part.as_bytes()),
    };
    Ok(found.map_or(0, |at| length(&text[..at]) + 1))
}

/// A negative `n` counts from the end.
fn nth_part<'a, I: Iterator<Item = &'a str>>(parts: impl Fn() -> I, n: i64) -> Result<&'a str> {
    let index = match n {
        0 => bail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
        1.. => n - 1,
        _ => parts().count() as i64 + n,
    };
    Ok(parts().nth(index as usize).unwrap_or(""))
}

fn substring(text: &str, start: i64, count: i64) -> Result<&str> {
    if count < 0 {
        bail!(SUBSTRING_ERROR, "negative substring length not allowed");
    }
    let rest = &text[offset(text, start - 1)..];
    Ok(&rest[..offset(rest, count + (start - 1).min(0))])
}

fn overlay(text: &str, new: &str, start: i64, count: i64) -> Result<String> {
    let (head, tail) = crate::bytes::around(text.len(), start, count)?;
    let parts = [&text[..char_offset(text, head)], new, &text[char_offset(text, tail)..]];
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat())
}

fn ilike(text: &str, pattern: &str, call: &Call) -> Result<bool> {
    let lower = |text| crate::case::convert(call, text, types::letters::Case::Lower);
    like(&lower(text)?, &lower(pattern)?, call.env)
}

fn concat(a: &str, b: &str) -> Result<String> {
    check_size(a.len() + b.len())?;
    let mut joined = String::with_capacity(a.len() + b.len());
    joined.push_str(a);
    joined.push_str(b);
    Ok(joined)
}

pub(crate) fn cast_to_text(call: &mut Call, index: usize, value: &Value) -> Result<Option<String>> {
    if let Some(text) = call.env.apply_user_cast(call.arg_types[index].base(), types::Type::TEXT, value)? {
        return Ok((!text.is_null()).then(|| text.as_str().to_owned()));
    }
    let text = match value {
        Value::Bool(b) => Ok(b.to_string()),
        Value::Text(text) if call.arg_types[index].oid == types::oid::BPCHAR => Ok(unpadded(text).into()),
        Value::Bytes(bytes) if call.arg_types[index].oid == types::oid::INET => {
            Ok(types::network::Inet::unpack(bytes).to_full_string())
        }
        _ => call.arg_types[index].def().to_text(value, call.env),
    };
    text.map(Some)
}

/// The text of each item that is not NULL.
pub(crate) fn join<'a>(
    items: impl Iterator<Item = (&'a TypeDef, &'a Value)>,
    separator: &str,
    env: &dyn Env,
) -> Result<Value> {
    let mut joined = Vec::with_capacity(64);
    for (i, (def, item)) in items.filter(|(_, item)| !item.is_null()).enumerate() {
        env.yield_point()?;
        let separator = if i == 0 { "" } else { separator };
        let least = if let Value::Text(text) = item { text.len() } else { 0 };
        check_size(joined.len() + separator.len() + least)?;
        if separator.len() > types::cost::LIGHT_COST {
            runtime::yield_soon();
        }
        joined.extend_from_slice(separator.as_bytes());
        def.print(item, env, &mut joined)?;
        check_size(joined.len())?;
    }
    types::cost::run_by_cost(joined.len(), || Text::from_utf8(joined)).map(Value::Text)
}

fn pad(text: &str, width: i64, fill: &str, on_left: bool, env: &dyn Env) -> Result<String> {
    check_size(width.max(0) as usize * char::MAX.len_utf8())?;
    let kept = &text[..offset(text, width)];
    let mut missing = if fill.is_empty() { 0 } else { (width - length(kept)).max(0) as usize };
    let mut padded = String::with_capacity(kept.len() + missing);
    padded.push_str(if on_left { "" } else { kept });
    for c in fill.chars().cycle() {
        if missing == 0 {
            break;
        } else if missing.is_multiple_of(PIECE_BYTES) {
            env.yield_point()?;
        }
        padded.push(c);
        missing -= 1;
    }
    padded.push_str(if on_left { kept } else { "" });
    Ok(padded)
}
