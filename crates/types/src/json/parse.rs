//! An event-driven (SAX-style) JSON parser. It keeps its own stack, so deep nesting cannot overflow the task's.

use std::borrow::Cow;
use std::collections::HashSet;

use base::{Error, Result, error};
use smallvec::SmallVec;

use super::{JsonType, Jsonb, JsonbBuilder};
use crate::{Numeric, Value};

pub const MAX_DEPTH: usize = 8192;

/// Receives the parser's events.
trait Listener<'a> {
    /// Whether strings must stand for text that a value can hold. If not, they are passed as they are written.
    const DECODES: bool = true;

    fn begin(&mut self, _shape: JsonType) {}

    fn end(&mut self, _shape: JsonType) -> Result<()> {
        Ok(())
    }

    fn key(&mut self, _key: Cow<'a, str>) {}

    fn scalar(&mut self, _shape: JsonType, _text: &str) -> Result<()> {
        Ok(())
    }
}

struct SyntaxCheck;

impl Listener<'_> for SyntaxCheck {
    const DECODES: bool = false;
}

struct EscapeCheck;

impl Listener<'_> for EscapeCheck {}

#[derive(Default)]
struct DuplicateKeyFinder<'a> {
    open: Vec<HashSet<Cow<'a, str>>>,
    duplicate: Option<String>,
}

impl<'a> Listener<'a> for DuplicateKeyFinder<'a> {
    fn begin(&mut self, _: JsonType) {
        self.open.push(HashSet::new());
    }

    fn end(&mut self, _: JsonType) -> Result<()> {
        self.open.pop();
        Ok(())
    }

    fn key(&mut self, key: Cow<'a, str>) {
        if let Some(earlier) = self.open.last_mut().and_then(|keys| keys.replace(key)) {
            self.duplicate.get_or_insert(earlier.into_owned());
        }
    }
}

impl Listener<'_> for JsonbBuilder {
    fn begin(&mut self, _: JsonType) {
        JsonbBuilder::begin(self);
    }

    fn end(&mut self, shape: JsonType) -> Result<()> {
        JsonbBuilder::end(self, shape)
    }

    fn key(&mut self, key: Cow<str>) {
        self.string(&key);
    }

    fn scalar(&mut self, shape: JsonType, text: &str) -> Result<()> {
        match shape {
            JsonType::String => self.string(text),
            JsonType::Number => self.number(&Numeric::parse(text)?),
            JsonType::Boolean => self.value(Jsonb::boolean(text == "true")),
            _ => self.value(Jsonb::NULL),
        }
        crate::check_size(self.len_bytes())
    }
}

pub fn validate(text: &str) -> Result<()> {
    Parser::new(text).document(&mut SyntaxCheck)
}

/// Refuses a `json` value with an escape that no text can hold, such as `\u0000`. Functions that take a value apart call it.
pub fn check_escapes(text: &str) -> Result<()> {
    if text.contains("\\u") { Parser::new(text).document(&mut EscapeCheck) } else { Ok(()) }
}

/// The first key that some object has twice.
pub fn duplicate_key(text: &str) -> Result<Option<String>> {
    let mut keys = DuplicateKeyFinder::default();
    Parser::new(text).document(&mut keys).map(|()| keys.duplicate)
}

pub fn to_binary(text: &str) -> Result<Value> {
    let mut builder = JsonbBuilder::with_capacity(text.len().min(crate::cost::LIGHT_COST) + 16);
    parse_into(text, &mut builder)?;
    builder.finish()
}

/// Adds the value that a text spells to what is being built.
pub fn parse_into(text: &str, builder: &mut JsonbBuilder) -> Result<()> {
    Parser::new(text).document(builder)
}

pub(super) fn too_deep() -> Error {
    error!(STATEMENT_TOO_COMPLEX, "stack depth limit exceeded")
        .detail(format!("JSON cannot be nested more than {MAX_DEPTH} levels deep."))
}

/// How many bytes come before the first that a string cannot hold as it is: a quote, a backslash or a control character.
/// It tests eight at a time, as the lanes of one integer (SWAR).
#[inline]
pub(super) fn plain_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The lowest lane that is below `limit` gets its high bit set, and no lane before it does.
    let below = |lanes: u64, limit: u8| lanes.wrapping_sub(ONES * u64::from(limit)) & !lanes & (ONES << 7);
    let (words, tail) = bytes.as_chunks();
    for (number, &word) in words.iter().enumerate() {
        let lanes = u64::from_le_bytes(word);
        let equal = |byte: u8| below(lanes ^ (ONES * u64::from(byte)), 1);
        let special = below(lanes, b' ') | equal(b'"') | equal(b'\\');
        if special != 0 {
            return 8 * number + special.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + tail.iter().position(|&byte| matches!(byte, ..b' ' | b'"' | b'\\')).unwrap_or(tail.len())
}

/// The containers that have begun and not ended, outermost first.
type OpenShapes = SmallVec<[JsonType; 16]>;

pub(super) struct Parser<'a> {
    text: &'a str,
    at: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Parser { text, at: 0 }
    }

    fn document(mut self, listener: &mut impl Listener<'a>) -> Result<()> {
        let mut open = OpenShapes::new();
        'value: loop {
            runtime::yield_point()?;
            if self.value_start(listener, &mut open)? {
                continue;
            }
            while let Some(&shape) = open.last() {
                if self.eat(b',') {
                    self.entry_start(shape, listener)?;
                    continue 'value;
                } else if shape == JsonType::Array && !self.eat(b']') {
                    return Err(self.expected("\",\" or \"]\""));
                } else if shape == JsonType::Object && !self.eat(b'}') {
                    return Err(self.expected("\",\" or \"}\""));
                }
                listener.end(shape)?;
                open.pop();
            }
            return if self.peek().is_none() { Ok(()) } else { Err(self.expected("end of input")) };
        }
    }

    /// Reads a scalar, or opens a container. True if a value must follow.
    fn value_start<L: Listener<'a>>(&mut self, listener: &mut L, open: &mut OpenShapes) -> Result<bool> {
        let (shape, closer) = match self.peek() {
            Some(b'[') => (JsonType::Array, b']'),
            Some(b'{') => (JsonType::Object, b'}'),
            Some(b'"') => return listener.scalar(JsonType::String, &self.string(L::DECODES)?).map(|()| false),
            _ => return self.word().and_then(|(shape, text)| listener.scalar(shape, text)).map(|()| false),
        };
        if open.len() == MAX_DEPTH {
            return Err(too_deep());
        }
        self.at += 1;
        open.push(shape);
        listener.begin(shape);
        if self.peek() == Some(closer) { Ok(false) } else { self.entry_start(shape, listener).map(|()| true) }
    }

    fn entry_start<L: Listener<'a>>(&mut self, container: JsonType, listener: &mut L) -> Result<()> {
        if container == JsonType::Array {
            return Ok(());
        } else if self.peek() != Some(b'"') {
            return Err(self.expected("string"));
        }
        listener.key(self.string(L::DECODES)?);
        if self.eat(b':') { Ok(()) } else { Err(self.expected("\":\"")) }
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline(always)]
    fn skip(&mut self, test: impl Fn(u8) -> bool) -> usize {
        let start = self.at;
        while self.byte().is_some_and(&test) {
            self.at += 1;
        }
        self.at - start
    }

    #[inline(always)]
    fn take(&mut self, wanted: u8) -> bool {
        let found = self.byte() == Some(wanted);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        self.skip(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.byte()
    }

    #[inline(always)]
    fn eat(&mut self, wanted: u8) -> bool {
        self.peek();
        self.take(wanted)
    }

    /// A number, `true`, `false` or `null`.
    fn word(&mut self) -> Result<(JsonType, &'a str)> {
        let start = self.at;
        let digits = |parser: &mut Self| parser.skip(|byte| byte.is_ascii_digit()) > 0;
        self.take(b'-');
        let is_number = (self.take(b'0') || digits(self))
            && (!self.take(b'.') || digits(self))
            && (!(self.take(b'e') || self.take(b'E')) || {
                _ = self.take(b'+') || self.take(b'-');
                digits(self)
            });
        let has_junk = self.skip(is_word_byte) > 0;
        match &self.text[start..self.at] {
            word if is_number && !has_junk => Ok((JsonType::Number, word)),
            word @ ("true" | "false") => Ok((JsonType::Boolean, word)),
            word @ "null" => Ok((JsonType::Null, word)),
            "" => Err(self.expected("JSON value")),
            word => Err(self.invalid(format!("Token \"{word}\" is invalid."))),
        }
    }

    /// Reads from the opening quote.
    #[inline(always)]
    pub fn string(&mut self, decodes: bool) -> Result<Cow<'a, str>> {
        self.at += 1;
        let (start, bytes) = (self.at, self.text.as_bytes());
        let end = start + plain_len(&bytes[start..]);
        if bytes.get(end) != Some(&b'"') {
            return self.escaped_string(decodes);
        }
        self.at = end + 1;
        Ok(self.text[start..end].into())
    }

    /// Reads from after the opening quote.
    fn escaped_string(&mut self, decodes: bool) -> Result<Cow<'a, str>> {
        let mut decoded = String::new();
        loop {
            let start = self.at;
            self.at += plain_len(&self.text.as_bytes()[start..]);
            let plain = &self.text[start..self.at];
            if self.take(b'"') {
                return Ok(if decoded.is_empty() { plain.into() } else { (decoded + plain).into() });
            } else if !self.take(b'\\') {
                return Err(match self.byte() {
                    Some(byte) => self.invalid(format!("Character with value 0x{byte:02x} must be escaped.")),
                    None => self.expected(""),
                });
            }
            runtime::yield_point()?;
            let escaped = match b"\"\\/bfnrt".iter().position(|&byte| self.byte() == Some(byte)) {
                Some(known) => {
                    self.at += 1;
                    char::from(b"\"\\/\x08\x0c\n\r\t"[known])
                }
                None if decodes => self.unicode_escape()?,
                None => self.code_unit().map(|_| ' ')?,
            };
            if decodes {
                decoded.push_str(plain);
                decoded.push(escaped);
            }
        }
    }

    /// `uXXXX`
    fn code_unit(&mut self) -> Result<u16> {
        if !self.take(b'u') {
            let escape = self.text[self.at..].chars().next().ok_or_else(|| self.expected(""))?;
            return Err(self.invalid(format!("Escape sequence \"\\{escape}\" is invalid.")));
        }
        let digits = self.text.get(self.at..self.at + 4).filter(|digits| !digits.starts_with('+'));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let unit = unit.ok_or_else(|| self.invalid("\"\\u\" must be followed by four hexadecimal digits."))?;
        self.at += 4;
        Ok(unit)
    }

    fn unicode_escape(&mut self) -> Result<char> {
        let first = self.code_unit()?;
        let second = if (0xD800..0xDC00).contains(&first) && self.take(b'\\') { self.code_unit()? } else { 0 };
        match char::decode_utf16([first, second]).next() {
            Some(Ok('\0')) => Err(error!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
                .detail("\\u0000 cannot be converted to text.")),
            Some(Ok(c)) => Ok(c),
            _ => Err(self.invalid("Unicode low surrogate must follow a high surrogate.")),
        }
    }

    fn expected(&self, what: &str) -> Error {
        match self.text[self.at..].chars().next() {
            Some(found) => self.invalid(format!("Expected {what}, but found \"{found}\".")),
            None => self.invalid("The input string ended unexpectedly."),
        }
    }

    #[cold]
    fn invalid(&self, detail: impl Into<String>) -> Error {
        const CONTEXT_BYTES: usize = 50;
        let before = &self.text[..self.at];
        let (number, line) = before.split('\n').enumerate().last().unwrap_or_default();
        let shown = &line[line.ceil_char_boundary(line.len().saturating_sub(CONTEXT_BYTES))..];
        let dots = if shown.len() < line.len() { "..." } else { "" };
        error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json")
            .detail(detail)
            .context(format!("JSON data, line {}: {dots}{shown}", number + 1))
    }
}
