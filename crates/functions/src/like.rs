//! LIKE: wildcard matching by a greedy scan that backtracks only to the latest `%`.
//!
//! An earlier `%` never needs another try, since the latest one can absorb whatever it would. Matching `%a_c` against
//! "abdabc",
//! the try at offset 0 fails at "d", those at 1 and 2 fail at once, and the one at 3 succeeds.

use base::{Result, bail};
use types::Env;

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
                None => bail!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character"),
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
