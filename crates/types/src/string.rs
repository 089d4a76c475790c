//! The character types and `bytea`.

use std::borrow::Cow;

use base::{Error, Result, bail, error};

pub use crate::buffer::as_text;
use crate::def::{IoFunctions, TypmodFunctions, exact};
use crate::scalar::print_fmt;
use crate::{TypeDef, Value, oid};

pub const MAX_NAME_BYTES: usize = 63;
const MAX_DECLARED_LENGTH: i32 = 10 << 20;
/// PostgreSQL's typmods count a four-byte header.
pub(crate) const TYPMOD_BIAS: i32 = 4;

/// Checks text that comes from outside: it is UTF-8, and has no zero byte.
#[inline]
pub fn validate(bytes: &[u8]) -> Result<&str> {
    if let Some(text) = as_text(bytes)
        && memchr::memchr(0, bytes).is_none()
    {
        return Ok(text);
    }
    Err(match str::from_utf8(bytes) {
        Ok(_) => invalid_sequence(&[0]),
        Err(error) => invalid_sequence(&bytes[error.valid_up_to()..]),
    })
}

#[cold]
fn invalid_sequence(bytes: &[u8]) -> Error {
    let announced = match bytes[0].leading_ones() {
        len @ 2..=4 => len as usize,
        _ => 1,
    };
    let shown: Vec<_> = bytes.iter().take(announced).map(|byte| format!("{byte:#04x}")).collect();
    error!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": {}", shown.join(" "))
}

#[inline]
pub fn unpadded(text: &str) -> &str {
    &text[..unpadded_bytes(text.as_bytes()).len()]
}

#[inline]
pub(crate) fn unpadded_bytes(mut bytes: &[u8]) -> &[u8] {
    while let Some(head) = bytes.strip_suffix(b"        ") {
        bytes = head;
    }
    while let [head @ .., b' '] = bytes {
        bytes = head;
    }
    bytes
}

/// A keyword in lower case, as it nearly always is already.
#[inline]
pub fn keyword(word: &str) -> Cow<'_, str> {
    if word.bytes().any(|byte| byte.is_ascii_uppercase()) { word.to_ascii_lowercase().into() } else { word.into() }
}

pub fn clip_name(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

/// The byte offset after `chars` characters, or the end.
pub fn char_offset(text: &str, chars: usize) -> usize {
    let end = chars.min(text.len());
    if text.as_bytes()[..end].is_ascii() {
        return end;
    }
    text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset)
}

pub(crate) static TEXT: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| {
        slot.set_text(text);
        Ok(())
    },
    print: |_, value, _, out| {
        out.extend_from_slice(value.as_str().as_bytes());
        Ok(())
    },
    receive: |_, bytes, slot| validate(bytes).map(|text| slot.set_text(text)),
    send: |_, value, out| {
        out.extend_from_slice(value.as_str().as_bytes());
        Ok(())
    },
};

pub(crate) static NAME: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| {
        slot.set_text(clip_name(text));
        Ok(())
    },
    receive: |_, bytes, slot| {
        if bytes.len() > MAX_NAME_BYTES {
            bail!(NAME_TOO_LONG, "identifier too long");
        }
        validate(bytes).map(|text| slot.set_text(text))
    },
    ..TEXT
};

fn encode_length(def: &TypeDef, numbers: &[i32]) -> Result<i32> {
    let name = if def.oid == oid::BPCHAR { "char" } else { "varchar" };
    match *numbers {
        [length @ 1..=MAX_DECLARED_LENGTH] => Ok(length + TYPMOD_BIAS),
        [..=0] => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
        [_] => bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {MAX_DECLARED_LENGTH}"),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
    }
}

fn cut(value: &mut Value, length: usize, explicit: bool, type_name: &str) -> Result<()> {
    let text = value.as_str();
    if text.len() > length {
        let (head, excess) = text.split_at(char_offset(text, length));
        if !explicit && !unpadded(excess).is_empty() {
            bail!(STRING_DATA_RIGHT_TRUNCATION, "value too long for type {type_name}({length})");
        } else if !excess.is_empty() {
            *value = head.into();
        }
    }
    Ok(())
}

pub(crate) static MAX_LENGTH: TypmodFunctions = TypmodFunctions {
    encode: encode_length,
    show: |typmod| format!("({})", typmod - TYPMOD_BIAS),
    fit: |value, typmod, explicit| cut(value, (typmod - TYPMOD_BIAS) as usize, explicit, "character varying"),
    covers: |typmod, other| (0..=typmod).contains(&other),
};

pub(crate) static PADDED_LENGTH: TypmodFunctions = TypmodFunctions {
    fit: |value, typmod, explicit| {
        let length = (typmod - TYPMOD_BIAS) as usize;
        cut(value, length, explicit, "character")?;
        if let Value::Text(text) = value {
            let spaces = length - text.chars().count();
            crate::cost::offload_if_heavy(spaces, || text.pad(spaces));
        }
        Ok(())
    },
    covers: |typmod, other| typmod == other,
    ..MAX_LENGTH
};

fn octal_byte(digits: &[u8]) -> Option<u8> {
    match *digits {
        [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => Some((a & 7) << 6 | (b & 7) << 3 | c & 7),
        _ => None,
    }
}

/// One byte, held as an `Int` from 0 to 255.
pub(crate) static CHAR: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| {
        let escaped = text.strip_prefix('\\').filter(|rest| rest.len() == 3).and_then(|d| octal_byte(d.as_bytes()));
        slot.set_int(escaped.or(text.bytes().next()).unwrap_or(0).into());
        Ok(())
    },
    print: |_, value, _, out| {
        match value.as_int() as u8 {
            0 => {}
            byte @ 0x80.. => print_fmt(format_args!("\\{byte:03o}"), out),
            byte => out.push(byte),
        }
        Ok(())
    },
    receive: |_, bytes, slot| exact(bytes).map(|[byte]| slot.set_int(byte.into())),
    send: crate::scalar::send_int,
};

pub fn put_hex(bytes: &[u8], out: &mut Vec<u8>) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]];
    }
}

pub fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let digit =
        |c: char| c.to_digit(16).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "invalid hexadecimal digit: \"{c}\""));
    let mut bytes = Vec::with_capacity(text.len() / 2);
    let mut chars = text.chars();
    while let Some(high) = chars.find(|c| !matches!(c, ' ' | '\n' | '\t' | '\r')) {
        runtime::yield_point()?;
        let high = digit(high)?;
        let Some(low) = chars.next() else {
            bail!(INVALID_PARAMETER_VALUE, "invalid hexadecimal data: odd number of digits");
        };
        bytes.push((high << 4 | digit(low)?) as u8);
    }
    Ok(bytes)
}

pub fn parse_escaped(mut text: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(plain) = memchr::memchr(b'\\', text) {
        runtime::yield_point()?;
        let (byte, used) = match &text[plain + 1..] {
            [b'\\', ..] => (b'\\', 2),
            digits if let Some(byte) = octal_byte(digits) => (byte, 4),
            _ => bail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea"),
        };
        bytes.extend_from_slice(&text[..plain]);
        bytes.push(byte);
        text = &text[plain + used..];
    }
    bytes.extend_from_slice(text);
    Ok(bytes)
}

pub(crate) static BYTEA: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| {
        *slot = text.strip_prefix("\\x").map_or_else(|| parse_escaped(text.as_bytes()), parse_hex)?.into();
        Ok(())
    },
    print: |_, value, env, out| {
        if !env.format().escape_bytea {
            crate::check_size(value.as_bytes().len() * 2)?;
            out.extend_from_slice(b"\\x");
            put_hex(value.as_bytes(), out);
            return Ok(());
        }
        for &byte in value.as_bytes() {
            runtime::yield_point()?;
            crate::check_size(out.len())?;
            match byte {
                b'\\' => out.extend_from_slice(b"\\\\"),
                b' '..=b'~' => out.push(byte),
                _ => print_fmt(format_args!("\\{byte:03o}"), out),
            }
        }
        Ok(())
    },
    receive: |_, bytes, slot| {
        slot.set_bytes(bytes);
        Ok(())
    },
    send: |_, value, out| {
        out.extend_from_slice(value.as_bytes());
        Ok(())
    },
};
