//! Redaction: removes passwords and constants from a statement's text, before it is logged or shown to other users.

use std::borrow::Cow;
use std::fmt::Write;

use crate::lexer::{Lexer, TokenKind};

/// Cuts a text short where a password may begin. It goes by the letters and not by the tokens, since the statement that
/// sets one may itself be in a string.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    const WORD: &[u8] = b"password";
    let ends = text.as_bytes().windows(WORD.len()).enumerate().filter(|(_, word)| word.eq_ignore_ascii_case(WORD));
    let secret_follows = |&end: &usize| {
        let rest = text[end..].trim_start_matches(|c: char| c.is_whitespace() || "\"=".contains(c)).as_bytes();
        let is_quoted = matches!(
            rest,
            [b'\'' | b'%', ..]
                | [b'e' | b'E', b'\'', ..]
                | [b'u' | b'U', b'&', ..]
                | [b'/', b'*', ..]
                | [b'-', b'-', ..]
        );
        !matches!(rest, [b'$', b'0'..=b'9', ..])
            && (is_quoted || rest.starts_with(b"$") || text[end..].starts_with('='))
    };
    let proper = ends.map(|(start, _)| start + WORD.len()).find(secret_follows);
    let end = proper.into_iter().chain(mistyped_password(text)).min();
    end.map_or(text.into(), |end| format!("{} <hidden>", &text[..end]).into())
}

/// A statement about a role is logged when it fails, and it may fail because its password is quoted or introduced wrongly.
/// Gives the end of the word before whatever could be one.
fn mistyped_password(text: &str) -> Option<usize> {
    let is = |word: &str, choices: &[&str]| choices.iter().any(|choice| word.eq_ignore_ascii_case(choice));
    let (mut before, mut end_before, mut is_about_role) = ("", 0, false);
    for word in text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()) {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        let between = &text[end_before..start];
        let is_introduced = is(before, &["password", "by"]) && !is(word, &["null"]) && !between.ends_with('$');
        is_about_role &= !between.starts_with(';');
        if is_about_role && (is_introduced || (between.contains('\'') && !is(before, &["until"]))) {
            return Some(end_before);
        }
        is_about_role |= is(before, &["create", "alter"]) && is(word, &["role", "user", "group"]);
        is_about_role &= !is(word, &["set"]);
        (before, end_before) = (word, start + word.len());
    }
    None
}

/// With a parameter in the place of each constant, and without the semicolon.
pub fn without_constants(text: &str) -> String {
    let tokens = || {
        let mut lexer = Lexer::new(text);
        std::iter::from_fn(move || Some(lexer.next_token()).filter(|token| token.kind != TokenKind::End))
    };
    let parameters = tokens()
        .filter(|token| token.kind == TokenKind::Param)
        .filter_map(|token| token.text(text)[1..].parse::<u16>().ok());
    let mut number = usize::from(parameters.max().unwrap_or(0));
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for token in tokens().filter(|token| {
        matches!(token.kind, TokenKind::String(_) | TokenKind::Integer | TokenKind::Decimal | TokenKind::Invalid(_))
    }) {
        number += 1;
        let _ = write!(out, "{}${number}", &text[copied..token.start as usize]);
        copied = if let TokenKind::Invalid(_) = token.kind { text.len() } else { token.end as usize };
        if copied == text.len() {
            break;
        }
    }
    (out + &text[copied..]).trim().trim_end_matches(';').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_to_write_a_password_shows_it() {
        for way in
            ["'secret'", "E'secret'", "$x$secret$x$", "/**/'secret'", "''secret''", "\n 'secre", "%L', 'secret')"]
        {
            let text = format!("ALTER ROLE ann PassWord {way}");
            assert_eq!(without_passwords(&text), "ALTER ROLE ann PassWord <hidden>");
            assert!(!without_constants(&text).contains("secre") || way.starts_with(['%', '\'']), "{way}");
        }
        let harmless = "SELECT password FROM users WHERE password = $1";
        assert_eq!(without_passwords(harmless), harmless);
        for slip in ["PASSWORD \"sesame\"", "WITH password sesame", "pasword 'sesame'", "IDENTIFIED BY sesame"] {
            assert!(
                !without_passwords(&format!("DO $$BEGIN CREATE USER ann {slip}; END$$")).contains("sesame"),
                "{slip}"
            );
        }
        for plain in ["ALTER ROLE ann SET work_mem = '1MB'", "ALTER ROLE ann PASSWORD NULL; SELECT 'a' ORDER BY 1"] {
            assert_eq!(without_passwords(plain), plain);
        }
    }

    #[test]
    fn constants_are_numbered_after_the_parameters() {
        assert_eq!(without_constants(" SELECT 1.5, $2, 'a''b' FROM t2; "), "SELECT $3, $2, $4 FROM t2");
    }
}
