//! Takes apart JSON text that is known to be valid, keeping each part as it was written.

use std::borrow::Cow;

use base::Result;

use super::JsonType;
use super::parse::{Parser, plain_len};

#[derive(Clone, Copy, Debug)]
pub struct JsonText<'a>(&'a str);

impl<'a> JsonText<'a> {
    pub fn new(valid: &'a str) -> Self {
        JsonText(valid.trim_ascii())
    }

    pub fn source(self) -> &'a str {
        self.0
    }

    pub fn json_type(self) -> JsonType {
        match self.0.as_bytes().first() {
            Some(b'{') => JsonType::Object,
            Some(b'[') => JsonType::Array,
            Some(b'"') => JsonType::String,
            Some(b't' | b'f') => JsonType::Boolean,
            Some(b'n') => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    /// What a string stands for, or else the text itself.
    pub fn unquoted(self) -> Result<Cow<'a, str>> {
        if self.json_type() == JsonType::String { Parser::new(self.0).string(true) } else { Ok(self.0.into()) }
    }

    /// An array's elements, or an object's keys and values by turns.
    pub fn entries(self) -> impl Iterator<Item = JsonText<'a>> {
        let mut rest = if self.json_type().is_scalar() { "" } else { self.0[1..self.0.len() - 1].trim_ascii() };
        std::iter::from_fn(move || {
            let entry = Some(&rest[..entry_len(rest.as_bytes())]).filter(|entry| !entry.is_empty())?;
            rest = rest.get(entry.len() + 1..).unwrap_or_default();
            Some(JsonText::new(entry))
        })
    }
}

/// The distance to the next comma or colon that is outside any string or nested container.
fn entry_len(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => loop {
                at += 1 + plain_len(&bytes[at + 1..]);
                if bytes[at] == b'"' {
                    break;
                }
                // The byte after a backslash is skipped.
                at += 1;
            },
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b',' | b':' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}
