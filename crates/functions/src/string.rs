//! Functions and operators on text and `bytea`. Positions count characters, from 1.

use std::collections::BTreeSet;

use base::{Error, Result, bail};
use md5::Digest;
use types::string::{char_offset, clip_name, put_hex, unpadded, validate};
use types::{Array, Env, Type, TypeDef, Value, check_size};

use crate::like::{like, with_escape};
use crate::{Call, Function, builtins};

/// How much text is dealt with between two breaths.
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
    immutable "int4" cast Explicit (c: CHAR) -> INT4 { i64::from(c as i8) }

    immutable "textcat" operator "||" (a: TEXT, b: TEXT) -> TEXT { concat(a, b)? }
    stable "textanycat" operator "||" [call] (a: TEXT, b: ANYNONARRAY) -> TEXT {
        concat(a, &cast_to_text(call, 1, b)?)?
    }
    stable "anytextcat" operator "||" [call] (a: ANYNONARRAY, b: TEXT) -> TEXT {
        concat(&cast_to_text(call, 0, a)?, b)?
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
    immutable "lower" [call] (text: TEXT) -> TEXT { lower(text, call.env)? }
    immutable "upper" [call] (text: TEXT) -> TEXT {
        collect(text.chars().map(|c| simple_case(c, c.to_uppercase())), call.env)?
    }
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
    immutable "replace" [call] (text: TEXT, from: TEXT, to: TEXT) -> TEXT { replace(text, from, to, call.env)? }
    immutable "substr" (text: TEXT, start: INT4) -> TEXT { &text[offset(text, start - 1)..] }
    immutable "substring" (text: TEXT, start: INT4) -> TEXT { &text[offset(text, start - 1)..] }
    immutable "substr" (text: TEXT, start: INT4, count: INT4) -> TEXT { substring(text, start, count)? }
    immutable "substring" (text: TEXT, start: INT4, count: INT4) -> TEXT { substring(text, start, count)? }
    immutable "left" (text: TEXT, n: INT4) -> TEXT { &text[..offset(text, if n < 0 { length(text) + n } else { n })] }
    immutable "right" (text: TEXT, n: INT4) -> TEXT { &text[offset(text, if n < 0 { -n } else { length(text) - n })..] }
    immutable "strpos" (text: TEXT, part: TEXT) -> INT4 { position(text, part) }
    immutable "position" (text: TEXT, part: TEXT) -> INT4 { position(text, part) }
    immutable "starts_with" operator "^@" (text: TEXT, prefix: TEXT) -> BOOL { text.starts_with(prefix) }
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
    immutable "split_part" (text: TEXT, separator: TEXT, n: INT4) -> TEXT {
        let parts = || text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator);
        let index = match n {
            0 => bail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
            1.. => n - 1,
            _ => parts().count() as i64 + n,
        };
        parts().nth(index as usize).unwrap_or("")
    }
    immutable "string_to_array" [call] (text: TEXT?, separator: TEXT?) -> TEXT_ARRAY {
        let Some(text) = text else { return Ok(Value::Null) };
        let mut items = Vec::new();
        let add = |item: &str| {
            call.env.breathe()?;
            items.push(item.into());
            check_size(size_of_val(&items[..]))
        };
        match separator {
            _ if text.is_empty() => {}
            None => text.split_inclusive(|_| true).try_for_each(add)?,
            Some("") => items.push(text.into()),
            Some(separator) => text.split(separator).try_for_each(add)?,
        }
        Array::new(Type::TEXT.def(), items)
    }
    immutable "quote_literal" [call] (text: TEXT) -> TEXT {
        let prefix = if text.contains('\\') { "E" } else { "" };
        let escaped = replace(&replace(text, "'", "''", call.env)?, "\\", "\\\\", call.env)?;
        check_size(escaped.len() + "E''".len())?;
        format!("{prefix}'{escaped}'")
    }
    immutable "to_hex" (n: INT4) -> TEXT { format!("{:x}", n as i32) }
    immutable "to_hex" (n: INT8) -> TEXT { format!("{n:x}") }
    immutable "md5" [call] (text: TEXT) -> TEXT { hex(&digest::<md5::Md5>(text.as_bytes(), call.env)?)? }

    immutable "textlike" operator "~~" [call] (text: TEXT, pattern: TEXT) -> BOOL { like(text, pattern, call.env)? }
    immutable "textnlike" operator "!~~" [call] (text: TEXT, pattern: TEXT) -> BOOL { !like(text, pattern, call.env)? }
    immutable "bpcharlike" operator "~~" [call] (text: BPCHAR, pattern: TEXT) -> BOOL { like(text, pattern, call.env)? }
    immutable "bpcharnlike" operator "!~~" [call] (text: BPCHAR, pattern: TEXT) -> BOOL {
        !like(text, pattern, call.env)?
    }
    immutable "texticlike" operator "~~*" [call] (text: TEXT, pattern: TEXT) -> BOOL { ilike(text, pattern, call)? }
    immutable "texticnlike" operator "!~~*" [call] (text: TEXT, pattern: TEXT) -> BOOL { !ilike(text, pattern, call)? }
    immutable "bpchariclike" operator "~~*" [call] (text: BPCHAR, pattern: TEXT) -> BOOL { ilike(text, pattern, call)? }
    immutable "bpcharicnlike" operator "!~~*" [call] (text: BPCHAR, pattern: TEXT) -> BOOL {
        !ilike(text, pattern, call)?
    }
    immutable "like_escape" (pattern: TEXT, escape: TEXT) -> TEXT { with_escape(pattern, escape)? }

    immutable "length" (bytes: BYTEA) -> INT4 { bytes.len() as i64 }
    immutable "octet_length" (bytes: BYTEA) -> INT4 { bytes.len() as i64 }
    immutable "byteacat" operator "||" (a: BYTEA, b: BYTEA) -> BYTEA {
        check_size(a.len() + b.len())?;
        [a, b].concat()
    }
    immutable "md5" [call] (bytes: BYTEA) -> TEXT { hex(&digest::<md5::Md5>(bytes, call.env)?)? }
    immutable "sha256" [call] (bytes: BYTEA) -> BYTEA { digest::<sha2::Sha256>(bytes, call.env)? }
    immutable "encode" (bytes: BYTEA, format: TEXT) -> TEXT { require_hex(format).and_then(|()| hex(bytes))? }
    immutable "decode" (text: TEXT, format: TEXT) -> BYTEA {
        require_hex(format).and_then(|()| types::string::parse_hex(text))?
    }
};

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn offset(text: &str, chars: i64) -> usize {
    char_offset(text, chars.max(0) as usize)
}

/// Like `Iterator::collect`, but long work lets others run.
fn collect(chars: impl Iterator<Item = char>, env: &dyn Env) -> Result<String> {
    let mut text = String::with_capacity(chars.size_hint().0);
    for (i, c) in (1..).zip(chars) {
        if i % PIECE_BYTES == 0 {
            env.breathe()?;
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
        env.breathe()?;
        repeated.push_str(&piece[..piece.len().min(len - repeated.len())]);
    }
    Ok(repeated)
}

fn replace(text: &str, from: &str, to: &str, env: &dyn Env) -> Result<String> {
    if from.is_empty() {
        return Ok(text.to_owned());
    }
    // A result that is too large is refused before any of it is made.
    let count = text.matches(from).try_fold(0, |count, _| env.breathe().map(|()| count + 1))?;
    let len = text.len() - count * from.len() + count * to.len();
    check_size(len)?;
    let mut replaced = String::with_capacity(len);
    for (i, kept) in text.split(from).enumerate() {
        env.breathe()?;
        replaced.extend([if i == 0 { "" } else { to }, kept]);
    }
    Ok(replaced)
}

fn trim<'a>(mut text: &'a str, set: &str, start: bool, end: bool, env: &dyn Env) -> Result<&'a str> {
    let mut members = BTreeSet::new();
    set.chars().try_for_each(|c| env.breathe().map(|()| _ = members.insert(c)))?;
    let is_member = |c| members.contains(&c);
    while let Some(rest) =
        text.strip_prefix(is_member).filter(|_| start).or(text.strip_suffix(is_member).filter(|_| end))
    {
        env.breathe()?;
        text = rest;
    }
    Ok(text)
}

fn position(text: &str, part: &str) -> i64 {
    text.find(part).map_or(0, |at| length(&text[..at]) + 1)
}

fn substring(text: &str, start: i64, count: i64) -> Result<&str> {
    if count < 0 {
        bail!(SUBSTRING_ERROR, "negative substring length not allowed");
    }
    let rest = &text[offset(text, start - 1)..];
    Ok(&rest[..offset(rest, count + (start - 1).min(0))])
}

/// C.UTF-8 maps one character to one.
fn simple_case(c: char, mut mapped: impl ExactSizeIterator<Item = char>) -> char {
    if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
}

fn lower(text: &str, env: &dyn Env) -> Result<String> {
    collect(text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)), env)
}

fn ilike(text: &str, pattern: &str, call: &Call) -> Result<bool> {
    like(&lower(text, call.env)?, &lower(pattern, call.env)?, call.env)
}

fn concat(a: &str, b: &str) -> Result<String> {
    check_size(a.len() + b.len())?;
    Ok([a, b].concat())
}

fn cast_to_text(call: &Call, index: usize, value: &Value) -> Result<String> {
    match value {
        Value::Bool(b) => Ok(b.to_string()),
        _ => call.arg_types[index].def().to_text(value, call.env),
    }
}

/// The text of each item that is not NULL.
pub(crate) fn join<'a>(
    items: impl Iterator<Item = (&'a TypeDef, &'a Value)>,
    separator: &str,
    env: &dyn Env,
) -> Result<Value> {
    let mut joined = Vec::new();
    for (i, (def, item)) in items.filter(|(_, item)| !item.is_null()).enumerate() {
        env.breathe()?;
        joined.extend_from_slice(if i == 0 { b"" } else { separator.as_bytes() });
        def.print(item, env, &mut joined)?;
        check_size(joined.len())?;
    }
    validate(&joined).map(Value::from)
}

fn pad(text: &str, width: i64, fill: &str, on_left: bool, env: &dyn Env) -> Result<String> {
    check_size(width.max(0) as usize * char::MAX.len_utf8())?;
    let kept = &text[..offset(text, width)];
    let padding = collect(fill.chars().cycle().take((width - length(kept)).max(0) as usize), env)?;
    Ok(if on_left { padding + kept } else { [kept, &padding].concat() })
}

fn digest<D: Digest>(bytes: &[u8], env: &dyn Env) -> Result<Vec<u8>> {
    let mut state = D::new();
    for chunk in bytes.chunks(PIECE_BYTES) {
        env.breathe()?;
        state.update(chunk);
    }
    Ok(state.finalize().to_vec())
}

fn hex(bytes: &[u8]) -> Result<Value> {
    check_size(bytes.len() * 2)?;
    let mut text = Vec::new();
    put_hex(bytes, &mut text);
    validate(&text).map(Value::from)
}

fn require_hex(format: &str) -> Result<()> {
    match format.to_ascii_lowercase().as_str() {
        "hex" => Ok(()),
        "base64" | "escape" => Err(Error::unsupported(format_args!("the encoding \"{format}\""))),
        _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{format}\""),
    }
}
