//! Query fingerprints, for what SQL Server calls auto-parameterization: statements that differ only in their literals may
//! share a plan. It takes one pass of the lexer, and no parsing.
//!
//! ```text
//! SELECT * FROM t WHERE id = 42 AND s = 'x'
//! SELECT * FROM t WHERE id = <int4> AND s = <string>      is the key, and 42 and 'x' are the literals
//! ```
//!
//! Two texts with the same key have the same tokens, and literals of the same types in the same places.

use crate::lexer::{Lexer, Quoting, TokenKind, integer_value};

/// A statement with more literals is a bulk load, whose plan is large and seldom used twice.
const MAX_LITERALS: usize = 256;
/// Starts a literal's place in a key. It is never part of UTF-8.
const PLACEHOLDER: u8 = 0xFF;

/// What a literal's type is, with or without a minus sign before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    Int4,
    Int8,
    Numeric,
    /// In plain quotes, with none inside.
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiteralToken {
    pub kind: LiteralKind,
    pub start: u32,
    pub end: u32,
    /// The value of an `Int4` or `Int8`.
    pub integer: i64,
}

impl LiteralToken {
    /// The digits, or what stands between the quotes.
    pub fn content(self, text: &str) -> &str {
        let quote = usize::from(self.kind == LiteralKind::String);
        &text[self.start as usize + quote..self.end as usize - quote]
    }
}

/// A statement's text with its literals taken out. Keep one and scan into it again: its buffers are reused.
#[derive(Debug, Default)]
pub struct Fingerprint {
    key: Vec<u8>,
    literals: Vec<LiteralToken>,
}

impl Fingerprint {
    /// Returns whether `text` looks like one SELECT, INSERT, UPDATE or DELETE. If not, the fingerprint means nothing.
    pub fn scan(&mut self, text: &str) -> bool {
        self.key.clear();
        self.literals.clear();
        let mut lexer = Lexer::new(text);
        let first = lexer.next_token().text(text);
        if !["select", "update", "insert", "delete", "with", "values"].iter().any(|w| first.eq_ignore_ascii_case(w)) {
            return false;
        }
        let mut copied = 0;
        loop {
            let token = lexer.next_token();
            let (kind, integer) = match token.kind {
                TokenKind::End => break,
                TokenKind::Char(b';') if lexer.next_token().kind == TokenKind::End => break,
                TokenKind::Char(b';') | TokenKind::Param | TokenKind::Invalid(_) => return false,
                TokenKind::Decimal => (LiteralKind::Numeric, 0),
                TokenKind::Integer => match integer_value(token.text(text)) {
                    Some(value @ ..=0x7FFF_FFFF) => (LiteralKind::Int4, value as i64),
                    Some(value @ 0x8000_0001..0x8000_0000_0000_0000) => (LiteralKind::Int8, value as i64),
                    // The type of these can depend on their sign, so they stay in the key.
                    _ => continue,
                },
                TokenKind::String(Quoting::Plain)
                    if !text[token.start as usize + 1..token.end as usize - 1].contains('\'') =>
                {
                    (LiteralKind::String, 0)
                }
                _ => continue,
            };
            if self.literals.len() == MAX_LITERALS {
                return false;
            }
            self.key.extend_from_slice(&text.as_bytes()[copied..token.start as usize]);
            self.key.extend_from_slice(&[PLACEHOLDER, kind as u8]);
            copied = token.end as usize;
            self.literals.push(LiteralToken { kind, start: token.start, end: token.end, integer });
        }
        self.key.extend_from_slice(&text.as_bytes()[copied..]);
        true
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The literals that the key leaves out, in order.
    pub fn literals(&self) -> &[LiteralToken] {
        &self.literals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Option<Vec<u8>> {
        let mut shape = Fingerprint::default();
        shape.scan(text).then_some(shape.key)
    }

    #[test]
    fn literals_of_one_type_share_a_key() {
        assert!(key("select 1").is_some());
        assert_eq!(key("select 1, 'a', 1.5 from t1;"), key("select 0x7F, 'b--c', 2e3 from t1;"));
    }

    #[test]
    fn anything_else_changes_the_key() {
        let others =
            ["1", "-1", "2147483648", "2147483649", "1.0", "'1'", "'1''2'", "'1''3'", "E'1'", "t1", "t2", "\"1\""];
        let keys: std::collections::BTreeSet<_> = others.iter().map(|item| key(&format!("select {item}"))).collect();
        assert_eq!(keys.len(), others.len());
    }

    #[test]
    fn only_a_single_query_has_a_shape() {
        for text in ["", "begin", "select 1; select 2", "select $1", "select 'open", "select 1x"] {
            assert_eq!(key(text), None, "{text}");
        }
    }
}
