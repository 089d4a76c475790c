//! `tsvector` and `tsquery`. Both are held as bytes that compare as the values do.

mod query;
mod vector;

use base::{Error, Oid, Result, error};
pub(crate) use query::IO as QUERY_IO;
pub use query::{MAX_DISTANCE, NodeCounter, Operator, Term, TsQuery};
pub(crate) use vector::IO as VECTOR_IO;
pub use vector::{Lexeme, Position, TsVector, Weight};

pub const MAX_LEXEME_BYTES: usize = 2046;

/// The dictionary and the template that come with the extension `unaccent`.
pub const UNACCENT_DICTIONARY: Oid = Oid(13810);
pub const UNACCENT_TEMPLATE: Oid = Oid(13811);

/// The dictionaries that a configuration tries on each type of token, in order. The first list is that of type 1.
pub type Mappings = std::sync::Arc<Vec<Vec<Oid>>>;

/// What a user's dictionary is made from.
#[derive(Clone, Debug)]
pub struct DictionaryDefinition {
    pub template: Oid,
    /// Names and values.
    pub options: Vec<(String, String)>,
}

fn syntax_error(type_name: &str, text: &str) -> Error {
    error!(SYNTAX_ERROR, "syntax error in {type_name}: \"{text}\"")
}

#[inline]
pub fn check_lexeme(word: &str) -> Result<()> {
    if word.len() > MAX_LEXEME_BYTES {
        return Err(error!(
            PROGRAM_LIMIT_EXCEEDED,
            "word is too long ({} bytes, max {MAX_LEXEME_BYTES} bytes)",
            word.len()
        ));
    }
    Ok(())
}

/// Takes a word off the front of `rest`. Without quotes, it goes up to a blank or a character that `ends` it.
fn read_word(rest: &mut &str, ends: fn(char) -> bool) -> Option<String> {
    let is_quoted = rest.starts_with('\'');
    let (mut word, mut chars) = (String::new(), rest[usize::from(is_quoted)..].chars());
    loop {
        let before = chars.as_str();
        match chars.next() {
            Some('\\') => word.push(chars.next()?),
            Some('\'') if is_quoted && chars.as_str().starts_with('\'') => word.extend(chars.next()),
            Some('\'') if is_quoted => break *rest = chars.as_str(),
            Some(c) if is_quoted || !(c.is_whitespace() || (ends(c) && !word.is_empty())) => word.push(c),
            None if is_quoted => return None,
            _ => break *rest = before,
        }
    }
    Some(word).filter(|word| !word.is_empty())
}

fn print_word(word: &str, out: &mut Vec<u8>) {
    out.push(b'\'');
    for &byte in word.as_bytes() {
        out.extend(std::iter::repeat_n(byte, 1 + usize::from(matches!(byte, b'\'' | b'\\'))));
    }
    out.push(b'\'');
}

/// Takes a word that ends with a zero byte off the front of `bytes`.
#[inline]
fn take_word<'a>(bytes: &mut &'a [u8]) -> Result<&'a str> {
    let end = bytes.iter().position(|&byte| byte == 0).ok_or_else(crate::def::invalid_binary)?;
    let word = crate::buffer::as_text(&bytes[..end]).map_or_else(|| crate::string::validate(&bytes[..end]), Ok)?;
    *bytes = &bytes[end + 1..];
    check_lexeme(word).map(|()| word)
}

fn put_word(word: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(word.as_bytes());
    out.push(0);
}
