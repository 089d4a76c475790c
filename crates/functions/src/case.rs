//! Functions that depend on Unicode's tables: case and normal forms.

use base::{Result, bail, error};
use types::letters::{Case, has_independent_case};
use types::{Collation, Ctype, Derivation, Env, check_size};
use unicode_normalization::UnicodeNormalization;

use crate::{Call, Function, builtins};

/// How much text is processed between two yield points.
const PIECE_BYTES: usize = 1 << 12;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "lower" [call] (text: TEXT) -> TEXT { convert(call, text, Case::Lower)? }
    immutable "upper" [call] (text: TEXT) -> TEXT { convert(call, text, Case::Upper)? }
    immutable "initcap" [call] (text: TEXT) -> TEXT { convert(call, text, Case::Title)? }
    immutable "casefold" [call] (text: TEXT) -> TEXT { convert(call, text, Case::Folded)? }
    immutable "normalize" [call] (text: TEXT, form: TEXT = "'NFC'") -> TEXT { normalize(text, form, call.env)? }
    immutable "is_normalized" [call] (text: TEXT, form: TEXT = "'NFC'") -> BOOL {
        normalize(text, form, call.env)? == text
    }
    immutable "unicode_assigned" (text: TEXT) -> BOOL { text.chars().all(types::letters::is_assigned) }
    immutable "unicode_version" () -> TEXT { format!("{}.{}", char::UNICODE_VERSION.0, char::UNICODE_VERSION.1) }
    immutable "icu_unicode_version" () -> TEXT {
        format!("{}.{}", unicode_normalization::UNICODE_VERSION.0, unicode_normalization::UNICODE_VERSION.1)
    }
    immutable "unistr" (text: TEXT) -> TEXT { unescape(text)? }
    stable "pg_collation_for" [call] (_value: ANY?) -> TEXT {
        match (call.arg_types[0], call.arg_types[0].derivation()) {
            (ty, _) if ty.oid == types::oid::UNKNOWN => None,
            (ty, _) if !ty.def().is_collatable() => bail!(DATATYPE_MISMATCH, "collations are not supported by type {ty}"),
            (_, Derivation::Conflict) => None,
            (_, derived) => Some(derived.collation().map_or("default", |collation| &collation.spec().name)),
        }
        .map(|name| syntax::quote_identifier(name).into_owned())
    }
};

crate::unlisted! {
    /// Changes only the type, to one with another order.
    COLLATE = { immutable "collate" (value: ANYELEMENT) -> ANYELEMENT { value.clone() } }
}

/// The character classes and case mappings of the call's collation.
pub(crate) fn letters(call: &Call) -> Result<Ctype> {
    Ok(collation(call)?.map_or(Ctype::Simple, Collation::letters))
}

fn collation(call: &Call) -> Result<Option<Collation>> {
    call.arg_types[0].derivation().require(call.function.name)
}

/// Changes case by the rules of the call's collation. Long text is converted piece by piece.
pub(crate) fn convert(call: &Call, mut text: &str, case: Case) -> Result<String> {
    let collation = collation(call)?;
    let convert = |piece| match collation {
        Some(collation) => collation.convert(case, piece),
        None => convert_by_runs(piece, case),
    };
    if text.len() <= PIECE_BYTES {
        return Ok(convert(text));
    }
    let mut out = String::with_capacity(text.len());
    while !text.is_empty() {
        runtime::yield_soon();
        call.env.yield_point()?;
        let (piece, rest) = text.split_at(piece_len(text, case));
        out += &convert(piece);
        check_size(out.len())?;
        text = rest;
    }
    Ok(out)
}

/// Changes case by the simple mappings. Those are per character, so each run of ASCII can be converted at once.
fn convert_by_runs(text: &str, case: Case) -> String {
    let (mut out, convert_char): (_, fn(Ctype, char) -> char) = match case {
        Case::Lower => (text.to_ascii_lowercase(), Ctype::lower_char),
        Case::Upper => (text.to_ascii_uppercase(), Ctype::upper_char),
        Case::Title | Case::Folded => return Ctype::Simple.convert(case, text),
    };
    if text.is_ascii() {
        return out;
    }
    let half_done = std::mem::replace(&mut out, String::with_capacity(text.len()));
    let mut rest = half_done.as_str();
    while let Some(run) = first_non_ascii(rest.as_bytes()) {
        let mut chars = rest[run..].chars();
        out.push_str(&rest[..run]);
        out.extend(chars.next().map(|c| convert_char(Ctype::Simple, c)));
        rest = chars.as_str();
    }
    out + rest
}

fn first_non_ascii(bytes: &[u8]) -> Option<usize> {
    let start = 16 * bytes.as_chunks::<16>().0.iter().take_while(|block| block.is_ascii()).count();
    bytes[start..].iter().position(|byte| !byte.is_ascii()).map(|at| start + at)
}

/// The length of the next piece to convert. It ends where no letter's case depends on what is across the cut.
fn piece_len(text: &str, case: Case) -> usize {
    let start = text.floor_char_boundary(PIECE_BYTES);
    let mut previous = None;
    for (offset, c) in text[start..].char_indices() {
        let may_cut = match previous {
            Some(' ') => true,
            // A word ends there.
            Some(previous) if case == Case::Title => {
                previous.is_ascii() && !previous.is_ascii_alphanumeric() && !"'.:_".contains(previous)
            }
            Some(previous) => has_independent_case(previous) && has_independent_case(c),
            None => false,
        };
        if may_cut {
            return start + offset;
        }
        previous = Some(c);
    }
    text.len()
}

fn normalize(text: &str, form: &str, env: &dyn Env) -> Result<String> {
    match form.to_ascii_uppercase().as_str() {
        "NFC" => crate::string::collect(text.nfc(), env),
        "NFD" => crate::string::collect(text.nfd(), env),
        "NFKC" => crate::string::collect(text.nfkc(), env),
        "NFKD" => crate::string::collect(text.nfkd(), env),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid normalization form: {form}"),
    }
}

/// Takes `\XXXX`, `\+XXXXXX`, `\uXXXX` or `\UXXXXXXXX`.
fn take_escape(text: &mut &str) -> Result<u32> {
    let forms = [("\\u", 4), ("\\+", 6), ("\\U", 8), ("\\", 4)];
    let read = |(prefix, len): (&str, usize)| {
        let (digits, rest) = text.strip_prefix(prefix)?.split_at_checked(len)?;
        Some((digits.chars().try_fold(0, |n, c| Some(n << 4 | c.to_digit(16)?))?, rest))
    };
    let (code, rest) =
        forms.into_iter().find_map(read).ok_or_else(|| error!(SYNTAX_ERROR, "invalid Unicode escape"))?;
    if !(1..=char::MAX as u32).contains(&code) {
        bail!(INVALID_PARAMETER_VALUE, "invalid Unicode code point: {code:04X}");
    }
    *text = rest;
    Ok(code)
}

fn unescape(mut text: &str) -> Result<String> {
    let unpaired = || error!(SYNTAX_ERROR, "invalid Unicode surrogate pair");
    let mut out = String::with_capacity(text.len());
    while let Some(at) = text.find('\\') {
        out.push_str(&text[..at]);
        text = &text[at..];
        if let Some(rest) = text.strip_prefix("\\\\") {
            out.push('\\');
            text = rest;
            continue;
        }
        let code = match take_escape(&mut text)? {
            high @ 0xD800..0xDC00 => match take_escape(&mut text)? {
                low @ 0xDC00..0xE000 => 0x1_0000 + ((high & 0x3FF) << 10 | low & 0x3FF),
                _ => return Err(unpaired()),
            },
            code => code,
        };
        out.push(char::from_u32(code).ok_or_else(unpaired)?);
    }
    Ok(out + text)
}
