//! Finds the rows in text or CSV that arrives in arbitrary pieces.

use base::{Error, Result};
use memchr::memchr3;
use types::Encoding;

use crate::copy::bad_data;
use crate::copy::format::{Format, FormatKind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Lf,
    Cr,
    CrLf,
}

/// Remembers how far it has looked, so that a long row costs no more for arriving slowly.
pub struct LineFinder {
    /// CSV's quote and escape.
    quoting: Option<(u8, u8)>,
    /// The encoding, if a later byte of its characters can look like a backslash or a quote.
    ambiguous: Option<&'static Encoding>,
    /// The line ending of the first line, which every other line must share.
    ending: Option<Ending>,
    scanned: usize,
    in_quotes: bool,
    /// Line breaks within the quotes of the row so far.
    pub inner_breaks: u64,
}

/// A row's length without its line break, and with it.
pub struct Line {
    pub content: usize,
    pub whole: usize,
}

impl LineFinder {
    pub fn new(format: &Format) -> LineFinder {
        let quoting = (format.kind == FormatKind::Csv).then_some((format.quote, format.escape));
        let ambiguous = Some(format.encoding).filter(|encoding| encoding.embeds_ascii());
        LineFinder { quoting, ambiguous, ending: None, scanned: 0, in_quotes: false, inner_breaks: 0 }
    }

    /// The row that `data` starts with, if all of it is there. Until one is found, each call's data must extend the last's.
    #[inline]
    pub fn find(&mut self, data: &[u8], is_last: bool) -> Result<Option<Line>> {
        loop {
            let wanted = match self.quoting {
                Some((quote, escape)) if self.in_quotes => [quote, escape, b'\n'],
                Some((quote, _)) => [quote, b'\n', b'\r'],
                None => [b'\\', b'\n', b'\r'],
            };
            if !self.scan_to(wanted, data) {
                return Ok((is_last && !data.is_empty()).then(|| self.line(data.len(), 0)));
            }
            let (byte, next) = (data[self.scanned], data.get(self.scanned + 1).copied());
            if next.is_none() && byte != b'\n' && !is_last {
                return Ok(None);
            }
            self.scanned += match (byte, self.quoting) {
                (b'\n' | b'\r', _) if !self.in_quotes => return self.line_break(byte, next).map(Some),
                (_, None) => 1 + usize::from(next.is_some_and(|next| next.is_ascii())),
                (_, Some((quote, escape)))
                    if self.in_quotes && byte == escape && (next == Some(quote) || next == Some(escape)) =>
                {
                    2
                }
                (_, Some((quote, _))) => {
                    self.in_quotes ^= byte == quote;
                    self.inner_breaks += u64::from(byte == b'\n');
                    1
                }
            };
        }
    }

    /// Moves on to the next of three ASCII characters, and returns whether there is one. It never stops within a character.
    #[inline]
    fn scan_to(&mut self, wanted: [u8; 3], data: &[u8]) -> bool {
        let Some(encoding) = self.ambiguous else {
            let found = memchr3(wanted[0], wanted[1], wanted[2], &data[self.scanned..]);
            self.scanned = found.map_or(data.len(), |distance| self.scanned + distance);
            return found.is_some();
        };
        while let rest @ [first, ..] = &data[self.scanned..]
            && let len = encoding.char_len(rest)
            && len <= rest.len()
        {
            if wanted.contains(first) {
                return true;
            }
            // No character holds a line break. One that is cut short by it fails when it is decoded.
            self.scanned += rest[..len].iter().skip(1).position(|byte| b"\r\n".contains(byte)).map_or(len, |at| at + 1);
        }
        false
    }

    fn line(&mut self, content: usize, ending: usize) -> Line {
        self.scanned = 0;
        Line { content, whole: content + ending }
    }

    fn line_break(&mut self, byte: u8, next: Option<u8>) -> Result<Line> {
        let ending = match (byte, next) {
            (b'\n', _) => Ending::Lf,
            (_, Some(b'\n')) if self.ending != Some(Ending::Cr) => Ending::CrLf,
            _ => Ending::Cr,
        };
        if *self.ending.get_or_insert(ending) != ending {
            return Err(self.stray_break(byte));
        }
        Ok(self.line(self.scanned, 1 + usize::from(ending == Ending::CrLf)))
    }

    #[cold]
    fn stray_break(&self, byte: u8) -> Error {
        let (what, escape) = if byte == b'\n' { ("newline", "\\n") } else { ("carriage return", "\\r") };
        match self.quoting {
            Some(_) => bad_data(format!("unquoted {what} found in data"))
                .hint(format!("Use quoted CSV field to represent {what}.")),
            None => {
                bad_data(format!("literal {what} found in data")).hint(format!("Use \"{escape}\" to represent {what}."))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(quoting: Option<(u8, u8)>, data: &str, piece: usize) -> Vec<&str> {
        let mut finder =
            LineFinder { quoting, ambiguous: None, ending: None, scanned: 0, in_quotes: false, inner_breaks: 0 };
        let (mut start, mut found) = (0, Vec::new());
        for (end, is_last) in (0..=data.len()).step_by(piece).map(|end| (end, false)).chain([(data.len(), true)]) {
            while let Some(line) = finder.find(&data.as_bytes()[start..end], is_last).unwrap() {
                found.push(&data[start..start + line.content]);
                start += line.whole;
            }
        }
        found
    }

    #[test]
    fn a_character_that_ends_like_a_backslash_escapes_nothing() {
        let (data, ambiguous) = (b"\x95\\\n\\\x95\\\n", Encoding::named("SJIS").ok());
        let mut finder =
            LineFinder { quoting: None, ambiguous, ending: None, scanned: 0, in_quotes: false, inner_breaks: 0 };
        let (mut start, mut lengths) = (0, Vec::new());
        for end in 0..=data.len() {
            if let Some(line) = finder.find(&data[start..end], false).unwrap() {
                lengths.push(line.content);
                start += line.whole;
            }
        }
        assert_eq!(lengths, [2, 3]);
    }

    #[test]
    fn rows_do_not_depend_on_where_the_data_is_cut() {
        for piece in 1..8 {
            assert_eq!(lines(None, "a\\\nb\n\\\\\n\nlast\\", piece), ["a\\\nb", "\\\\", "", "last\\"]);
            assert_eq!(lines(Some((b'"', b'"')), "\"a\"\"\r\n\",b\r\n\"\"\r\n", piece), ["\"a\"\"\r\n\",b", "\"\""]);
            assert_eq!(lines(Some((b'"', b'\\')), "\"\\\"\n\\\\\"\rx\r", piece), ["\"\\\"\n\\\\\"", "x"]);
        }
    }
}
