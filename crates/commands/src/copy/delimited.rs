//! The fields of a row of text or CSV, read and written.

use std::ops::Range;

use base::Result;
use memchr::memchr2;

use crate::copy::bad_data;
use crate::copy::format::{Format, FormatKind};

/// The fields of one row. The buffers are reused from row to row.
#[derive(Default)]
pub struct Fields {
    spans: Vec<Span>,
    /// The values of the fields that had quotes or escapes.
    decoded: String,
    scratch: Vec<u8>,
    /// The fields that ask for their columns' defaults. Their values are NULL.
    pub defaults: Vec<usize>,
}

enum Span {
    Null,
    InLine(Range<usize>),
    Decoded(Range<usize>),
}

impl Fields {
    /// Stops after one field more than `wanted`.
    pub fn split(&mut self, line: &str, format: &Format, wanted: usize) -> Result<()> {
        self.spans.clear();
        self.decoded.clear();
        self.defaults.clear();
        let (bytes, is_csv) = (line.as_bytes(), format.kind == FormatKind::Csv);
        let special = if is_csv { format.quote } else { b'\\' };
        let mut start = 0;
        while start <= bytes.len() && self.spans.len() <= wanted {
            let rest = &bytes[start..];
            let mut length = memchr2(format.delimiter, special, rest).unwrap_or(rest.len());
            let is_plain = rest.get(length) != Some(&special);
            if !is_plain {
                self.scratch.clear();
                length = if is_csv {
                    unquote(rest, format, &mut self.scratch)?
                } else {
                    unescape(rest, format.delimiter, &mut self.scratch)?
                };
            }
            let forced = |flags: &[bool]| flags.get(self.spans.len()) == Some(&true);
            let null = format.null.as_bytes();
            let span = if &rest[..length] == null && !forced(&format.force_not_null) {
                Span::Null
            } else if format.default.is_some_and(|marker| &rest[..length] == marker.as_bytes()) {
                self.defaults.push(self.spans.len());
                Span::Null
            } else if is_plain {
                Span::InLine(start..start + length)
            } else if forced(&format.force_null) && self.scratch == null {
                Span::Null
            } else {
                let first = self.decoded.len();
                self.decoded.push_str(types::string::validate(&self.scratch)?);
                Span::Decoded(first..self.decoded.len())
            };
            self.spans.push(span);
            start += length + 1;
        }
        Ok(())
    }

    /// The values of the fields of `line`, which was the last to be split.
    pub fn values<'a>(&'a self, line: &'a str) -> impl ExactSizeIterator<Item = Option<&'a str>> {
        self.spans.iter().map(|span| match span {
            Span::Null => None,
            Span::InLine(range) => Some(&line[range.clone()]),
            Span::Decoded(range) => Some(&self.decoded[range.clone()]),
        })
    }
}

/// Decodes the text field that `bytes` starts with, and returns its length as written.
fn unescape(bytes: &[u8], delimiter: u8, value: &mut Vec<u8>) -> Result<usize> {
    let number = |digits: &[u8], radix: u32, most: usize| {
        let digits = digits.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        digits.fold((0u8, 0), |(value, count), digit| ((u32::from(value) * radix + digit) as u8, count + 1))
    };
    let mut at = 0;
    loop {
        let (byte, length) = match bytes[at..] {
            [] => return Ok(at),
            [byte, ..] if byte == delimiter => return Ok(at),
            [b'\\'] => return Ok(at + 1),
            [b'\\', b'.', ..] => return Err(bad_data("end-of-copy marker is not alone on its line")),
            [b'\\', b'0'..=b'7', ..] => {
                let (byte, digits) = number(&bytes[at + 1..], 8, 3);
                (byte, 1 + digits)
            }
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, digits) = number(&bytes[at + 2..], 16, 2);
                (byte, 2 + digits)
            }
            [b'\\', letter, ..] => (
                ESCAPE_LETTERS.iter().position(|&known| known == letter).map_or(letter, |i| FIRST_ESCAPED + i as u8),
                2,
            ),
            [byte, ..] => (byte, 1),
        };
        value.push(byte);
        at += length;
    }
}

/// The control characters from backspace to carriage return are written as a backslash and one of these.
const ESCAPE_LETTERS: &[u8] = b"btnvfr";
const FIRST_ESCAPED: u8 = 8;

/// Decodes the CSV field that `bytes` starts with, and returns its length as written.
fn unquote(bytes: &[u8], &Format { delimiter, quote, escape, .. }: &Format, value: &mut Vec<u8>) -> Result<usize> {
    let (mut at, mut in_quotes) = (0, false);
    loop {
        match bytes[at..] {
            [] if in_quotes => return Err(bad_data("unterminated CSV quoted field")),
            [] => return Ok(at),
            [byte, ..] if byte == delimiter && !in_quotes => return Ok(at),
            [byte, next, ..] if in_quotes && byte == escape && (next == quote || next == escape) => {
                value.push(next);
                at += 1;
            }
            [byte, ..] if byte == quote => in_quotes = !in_quotes,
            [byte, ..] => value.push(byte),
        }
        at += 1;
    }
}

/// Appends a value that is not NULL.
pub fn write_field(value: &[u8], format: &Format, force_quote: bool, line: &mut Vec<u8>) {
    if format.kind == FormatKind::Csv {
        return write_csv(value, format, force_quote, line);
    }
    let letter = |byte: u8| ESCAPE_LETTERS.get(usize::from(byte.wrapping_sub(FIRST_ESCAPED))).copied();
    let is_special = |byte: u8| (byte == b'\\') | (byte == format.delimiter) | letter(byte).is_some();
    let mut rest = value;
    // Few values have any, and a pass that never stops early can take many bytes at a time.
    let has_special = value.iter().fold(false, |found, &byte| found | is_special(byte));
    while has_special && let Some(at) = rest.iter().position(|&byte| is_special(byte)) {
        line.extend_from_slice(&rest[..at]);
        line.extend([b'\\', letter(rest[at]).unwrap_or(rest[at])]);
        rest = &rest[at + 1..];
    }
    line.extend_from_slice(rest);
}

fn write_csv(value: &[u8], format: &Format, force_quote: bool, line: &mut Vec<u8>) {
    let &Format { delimiter, quote, escape, .. } = format;
    // Older readers take `\.` alone on a line for the end of the data.
    let looks_like_end = value == b"\\." && format.force_quote.len() == 1;
    let has_syntax = value.iter().any(|&byte| byte == delimiter || byte == quote || byte == b'\n' || byte == b'\r');
    if !(force_quote || has_syntax || looks_like_end || value == format.null.as_bytes()) {
        return line.extend_from_slice(value);
    }
    line.push(quote);
    for &byte in value {
        if byte == quote || byte == escape {
            line.push(escape);
        }
        line.push(byte);
    }
    line.push(quote);
}
