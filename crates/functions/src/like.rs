//! LIKE: wildcard matching by a greedy scan that backtracks only to the latest `%`.
//!
//! An earlier `%` never needs another try, since the latest one can absorb whatever it would. Matching `%a_c` against
//! "abdabc",
//! the try at offset 0 fails at "d", those at 1 and 2 fail at once, and the one at 3 succeeds.

use std::collections::BTreeSet;

use base::{Error, Result, bail, error};
use types::{Collation, Env};

use crate::Call;
use crate::loose_search::{Needle, loose_collation};

/// LIKE under the call's collation.
#[inline]
pub(crate) fn collated_like(text: &str, pattern: &str, call: &Call) -> Result<bool> {
    match loose_collation(call)? {
        Some(collation) => loose_like(text, pattern, collation),
        None => like(text, pattern, call.env),
    }
}

/// Under a nondeterministic collation, the run of characters between two wildcards matches any substring that equals it. Those
/// differ in length, so this follows all the offsets that the pattern so far can have reached. `_` is still one character.
fn loose_like(text: &str, mut pattern: &str, collation: Collation) -> Result<bool> {
    let mut reached = vec![0];
    while let Some(&first) = reached.first()
        && !pattern.is_empty()
    {
        runtime::yield_point()?;
        if let Some(rest) = pattern.strip_prefix('%') {
            if rest.is_empty() {
                return Ok(true);
            }
            types::check_size(text.len() * size_of::<usize>())?;
            reached = (first..=text.len()).filter(|&offset| text.is_char_boundary(offset)).collect();
            pattern = rest;
            continue;
        }
        // Anything else needs some text, even if the collation ignores all of it.
        reached.retain(|&offset| offset < text.len());
        if let Some(rest) = pattern.strip_prefix('_') {
            reached = reached.into_iter().map(|offset| text.ceil_char_boundary(offset + 1)).collect();
            pattern = rest;
        } else if !reached.is_empty() {
            let literal = take_literal(&mut pattern)?;
            let needle = Needle::new(&literal, collation);
            if pattern.is_empty() {
                return Ok(reached.iter().any(|&offset| needle.equals(&text[offset..])));
            }
            let mut ends = BTreeSet::new();
            if needle.equals("") {
                ends.extend(&reached);
            }
            // Before a `%`, only the earliest end matters.
            let wants_all = !pattern.starts_with('%');
            for start in reached {
                if !wants_all && ends.first().is_some_and(|&end| end <= start) {
                    break;
                }
                needle.ends(text, start, |end| {
                    ends.insert(end);
                    wants_all
                })?;
            }
            reached = Vec::from_iter(ends);
        }
    }
    Ok(reached.last() == Some(&text.len()))
}

/// Takes the characters up to the next wildcard off a pattern, without their escapes.
fn take_literal(pattern: &mut &str) -> Result<String> {
    let (mut literal, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next().filter(|c| !matches!(c, '%' | '_')) {
        literal.push(if c == '\\' { chars.next().ok_or_else(dangling_escape)? } else { c });
        *pattern = chars.as_str();
    }
    Ok(literal)
}

fn dangling_escape() -> Error {
    error!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character")
}

/// Only the latest `%` is ever retried, so matching takes at most text × pattern steps and no stack.
pub(crate) fn like(text: &str, pattern: &str, env: &dyn Env) -> Result<bool> {
    if !pattern.bytes().any(|byte| matches!(byte, b'_' | b'\\')) {
        return Ok(has_pieces(text, pattern));
    }
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut retry = None;
    loop {
        let matched = match pattern.next() {
            Some('%') if pattern.as_str().is_empty() => return Ok(true),
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                continue;
            }
            None if text.as_str().is_empty() => return Ok(true),
            Some(_) if text.as_str().is_empty() => return Ok(false),
            None => false,
            Some('_') => text.next().is_some(),
            Some('\\') => match pattern.next() {
                None => return Err(dangling_escape()),
                escaped => text.next() == escaped,
            },
            literal => text.next() == literal,
        };
        if !matched {
            let Some((from, after_percent)) = &mut retry else { return Ok(false) };
            env.yield_point()?;
            from.next();
            (text, pattern) = (from.clone(), after_percent.clone());
        }
    }
}

/// For a pattern whose only wildcard is `%`: each piece between two can be taken where it first occurs.
fn has_pieces(text: &str, pattern: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('%') else { return text == pattern };
    let (middle, suffix) = rest.rsplit_once('%').unwrap_or(("", rest));
    let inner = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix)).map(str::as_bytes);
    let mut pieces = middle.split('%').filter(|piece| !piece.is_empty()).map(str::as_bytes);
    inner
        .and_then(|text| {
            pieces.try_fold(text, |text, piece| Some(&text[memchr::memmem::find(text, piece)? + piece.len()..]))
        })
        .is_some()
}

/// Rewrites a pattern to use the backslash as its escape character.
pub(crate) fn with_escape(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        bail!(INVALID_ESCAPE_SEQUENCE, "invalid escape string");
    }
    let mut rewritten = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if escape.starts_with(c) {
            rewritten.push('\\');
            rewritten.extend(chars.next());
        } else if c == '\\' {
            rewritten.push_str("\\\\");
        } else {
            rewritten.push(c);
        }
    }
    Ok(rewritten)
}
