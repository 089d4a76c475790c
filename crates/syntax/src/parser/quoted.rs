//! What quoted strings and names stand for.

use base::{Error, Result, error};

use super::{Parser, syntax_error};
use crate::Keyword;
use crate::lexer::{Quoting, TokenKind, continuation, is_space};

impl<'a> Parser<'a> {
    /// Takes the current token, which is a string or a quoted name, and returns its value.
    pub(super) fn quoted(&mut self) -> Result<&'a str> {
        let (token, written) = (self.token, self.token_text());
        if token.kind == TokenKind::String(Quoting::Dollar) {
            let delimiter = written[1..].find('$').map_or(0, |end| end + 2);
            self.advance();
            return Ok(&written[delimiter..written.len() - delimiter]);
        }
        let quote = if matches!(token.kind, TokenKind::String(_)) { '\'' } else { '"' };
        let opening = written.find(quote).map_or(0, |at| at + 1);
        let body = &written[opening..written.len() - 1];
        let body_offset = token.start + opening as u32;
        let backslashes = token.kind == TokenKind::String(Quoting::Escape) && body.contains('\\');
        let mut value = body;
        if backslashes || body.contains(quote) {
            value = self.arena.alloc_str(&unescape(body, quote as u8, backslashes, body_offset)?);
        }
        self.advance();
        if matches!(token.kind, TokenKind::UnicodeName | TokenKind::String(Quoting::Unicode)) {
            let escape = self.after(Keyword::UESCAPE, Self::escape_character)?.unwrap_or(b'\\');
            value = self.arena.alloc_str(&unescape_unicode(value, escape, body_offset)?);
        }
        Ok(value)
    }

    fn escape_character(&mut self) -> Result<u8> {
        if !matches!(self.token.kind, TokenKind::String(Quoting::Plain | Quoting::Escape | Quoting::Dollar)) {
            return Err(self.error_here("UESCAPE must be followed by a simple string literal"));
        }
        let invalid = self.error_here("invalid Unicode escape character");
        match *self.quoted()?.as_bytes() {
            [byte] if !byte.is_ascii_hexdigit() && !is_space(byte) && !b"+'\"".contains(&byte) => Ok(byte),
            _ => Err(invalid),
        }
    }
}

/// Collects a value's bytes, and pairs up UTF-16 surrogates.
#[derive(Default)]
struct Decoded {
    bytes: Vec<u8>,
    high_surrogate: Option<u32>,
}

impl Decoded {
    fn expect_no_surrogate(&self, offset: u32) -> Result<()> {
        self.high_surrogate.map_or(Ok(()), |_| Err(bad_surrogate(offset)))
    }

    fn push_byte(&mut self, byte: u8, offset: u32) -> Result<()> {
        self.bytes.push(byte);
        self.expect_no_surrogate(offset)
    }

    fn push_code_point(&mut self, code: u32, offset: u32) -> Result<()> {
        let code = match (self.high_surrogate.take(), code) {
            (Some(high), 0xDC00..=0xDFFF) => 0x10000 + ((high & 0x3FF) << 10) + (code & 0x3FF),
            (Some(_), _) | (None, 0xDC00..=0xDFFF) => return Err(bad_surrogate(offset)),
            (None, 0xD800..=0xDBFF) => {
                self.high_surrogate = Some(code);
                return Ok(());
            }
            (None, _) => code,
        };
        let character = char::from_u32(code).filter(|&character| character != '\0');
        let character = character.ok_or_else(|| syntax_error("invalid Unicode escape value", offset))?;
        self.bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        Ok(())
    }

    fn finish(self, offset: u32) -> Result<String> {
        self.expect_no_surrogate(offset)?;
        let invalid =
            |byte: u8| error!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": 0x{byte:02x}");
        match String::from_utf8(self.bytes) {
            Ok(text) if text.contains('\0') => Err(invalid(0)),
            Ok(text) => Ok(text),
            Err(cause) => Err(invalid(cause.as_bytes()[cause.utf8_error().valid_up_to()])),
        }
    }
}

fn bad_surrogate(offset: u32) -> Error {
    syntax_error("invalid Unicode surrogate pair", offset)
}

/// The value of up to `most` leading digits, and how many there were.
fn leading_digits(bytes: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = bytes.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

fn unescape(body: &str, quote: u8, backslashes: bool, body_offset: u32) -> Result<String> {
    let bytes = body.as_bytes();
    let mut decoded = Decoded::default();
    let mut at = 0;
    while at < bytes.len() {
        let offset = body_offset + at as u32;
        let (byte, length) = match bytes[at..] {
            [first, ..] if first == quote => match continuation(bytes, at + 1) {
                Some(resume) => {
                    at = resume;
                    continue;
                }
                None => (quote, 2),
            },
            [b'\\', letter @ (b'u' | b'U'), ref rest @ ..] if backslashes => {
                let width = if letter == b'u' { 4 } else { 8 };
                let (code, count) = leading_digits(rest, 16, width);
                if count < width {
                    return Err(error!(INVALID_ESCAPE_SEQUENCE, "invalid Unicode escape")
                        .hint("Unicode escapes must be \\uXXXX or \\UXXXXXXXX.")
                        .at(offset));
                }
                decoded.push_code_point(code, offset)?;
                at += 2 + width;
                continue;
            }
            [b'\\', escaped, ..] if backslashes => backslash_escape(escaped, &bytes[at + 1..]),
            _ => (bytes[at], 1),
        };
        decoded.push_byte(byte, offset)?;
        at += length;
    }
    decoded.finish(body_offset + at as u32)
}

/// The byte that an escape stands for, and its length with the backslash. `rest` starts at `escaped`.
fn backslash_escape(escaped: u8, rest: &[u8]) -> (u8, usize) {
    match escaped {
        b'b' => (8, 2),
        b'f' => (12, 2),
        b'n' => (b'\n', 2),
        b'r' => (b'\r', 2),
        b't' => (b'\t', 2),
        b'v' => (11, 2),
        b'0'..=b'7' => {
            let (value, count) = leading_digits(rest, 8, 3);
            (value as u8, 1 + count)
        }
        b'x' if rest.get(1).is_some_and(u8::is_ascii_hexdigit) => {
            let (value, count) = leading_digits(&rest[1..], 16, 2);
            (value as u8, 2 + count)
        }
        other => (other, 2),
    }
}

fn unescape_unicode(body: &str, escape: u8, body_offset: u32) -> Result<String> {
    let bytes = body.as_bytes();
    let mut decoded = Decoded::default();
    let mut at = 0;
    while at < bytes.len() {
        let offset = body_offset + at as u32;
        if bytes[at] != escape || bytes.get(at + 1) == Some(&escape) {
            decoded.push_byte(bytes[at], offset)?;
            at += 1 + usize::from(bytes[at] == escape);
            continue;
        }
        let (prefix, width) = if bytes.get(at + 1) == Some(&b'+') { (2, 6) } else { (1, 4) };
        let (code, count) = leading_digits(&bytes[at + prefix..], 16, width);
        if count < width {
            return Err(
                syntax_error("invalid Unicode escape", offset).hint("Unicode escapes must be \\XXXX or \\+XXXXXX.")
            );
        }
        decoded.push_code_point(code, offset)?;
        at += prefix + width;
    }
    decoded.finish(body_offset + at as u32)
}
