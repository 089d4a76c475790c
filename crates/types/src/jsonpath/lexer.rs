//! The tokens of a path.

use base::{Error, Result, error};

use crate::Numeric;

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    End,
    Symbol(&'static str),
    Word(String),
    String(String),
    Variable(String),
    Integer(Numeric),
    Decimal(Numeric),
}

/// Longer ones first.
const SYMBOLS: &[&str] = &[
    "&&", "||", "**", "<=", ">=", "==", "!=", "<>", "?", "%", "$", ".", "[", "]", "{", "}", "(", ")", "!", "<", ">",
    "@", ",", "*", "-", "+", "/",
];

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r' | '\x0c')
}

fn is_word_char(c: char) -> bool {
    !is_blank(c) && !"?%$.[]{}()|&!=<>@#,*:-+/\\\"".contains(c)
}

pub(super) struct Lexer<'a> {
    pub rest: &'a str,
    /// The input from the start of the last token.
    pub from_token: &'a str,
}

impl Lexer<'_> {
    pub fn error(&self, problem: &str) -> Error {
        match &self.from_token[..self.from_token.len() - self.rest.len()] {
            "" => error!(SYNTAX_ERROR, "{problem} at end of jsonpath input"),
            near => error!(SYNTAX_ERROR, "{problem} at or near \"{near}\" of jsonpath input"),
        }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    pub fn token(&mut self) -> Result<Token> {
        self.rest = self.rest.trim_start_matches(is_blank);
        while self.eat("/*") {
            let (_, rest) = self.rest.split_once("*/").ok_or_else(|| self.error("unexpected end of comment"))?;
            self.rest = rest.trim_start_matches(is_blank);
        }
        self.from_token = self.rest;
        match self.rest.as_bytes() {
            [] => Ok(Token::End),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            _ if self.eat("\"") => self.text(true).map(Token::String),
            _ if self.eat("$\"") => self.text(true).map(Token::Variable),
            [b'$', ..] if self.rest[1..].starts_with(is_word_char) => {
                self.rest = self.rest[1..].trim_start_matches(is_word_char);
                Ok(Token::Variable(self.from_token[1..self.from_token.len() - self.rest.len()].to_owned()))
            }
            _ if self.rest.starts_with(|c| is_word_char(c) || c == '\\') => self.text(false).map(Token::Word),
            _ => match SYMBOLS.iter().find(|symbol| self.eat(symbol)) {
                Some(&"<>") => Ok(Token::Symbol("!=")),
                Some(symbol) => Ok(Token::Symbol(symbol)),
                None => {
                    self.next_char();
                    Err(self.error("syntax error"))
                }
            },
        }
    }

    /// Digits, with single underscores between them.
    fn digits(&mut self, radix: u32) -> bool {
        let start = self.rest.len();
        let digit = |c: char| c.is_digit(radix);
        loop {
            let has_digit = self.rest.len() < start;
            let next = if has_digit { self.rest.strip_prefix('_').unwrap_or(self.rest) } else { self.rest };
            let Some(rest) = next.strip_prefix(digit) else { break };
            self.rest = rest;
        }
        self.rest.len() < start
    }

    fn number(&mut self) -> Result<Token> {
        let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0O", 8), ("0b", 2), ("0B", 2)];
        let (mut is_whole, mut is_valid) = (true, true);
        if let Some((_, radix)) = prefixes.into_iter().find(|(prefix, _)| self.eat(prefix)) {
            is_valid = self.digits(radix);
        } else {
            if !self.eat("0") {
                self.digits(10);
            }
            if self.eat(".") {
                is_whole = false;
                self.digits(10);
            }
            if self.eat("e") || self.eat("E") {
                _ = self.eat("+") || self.eat("-");
                (is_whole, is_valid) = (false, self.digits(10));
            }
        }
        if !is_valid || self.rest.starts_with(is_word_char) {
            self.next_char();
            return Err(self.error("trailing junk after numeric literal"));
        }
        let number = Numeric::parse(&self.from_token[..self.from_token.len() - self.rest.len()])?;
        Ok(if is_whole { Token::Integer(number) } else { Token::Decimal(number) })
    }

    fn text(&mut self, quoted: bool) -> Result<String> {
        let mut text = String::new();
        loop {
            if self.eat("\\") {
                text.push(self.escape()?);
            } else if if quoted { self.eat("\"") } else { !self.rest.starts_with(is_word_char) } {
                return Ok(text);
            } else {
                text.push(self.next_char().ok_or_else(|| self.error("unterminated quoted string"))?);
            }
        }
    }

    fn escape(&mut self) -> Result<char> {
        let unpaired = || {
            error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type jsonpath")
                .detail("Unicode low surrogate must follow a high surrogate.")
        };
        let code = match self.next_char().ok_or_else(|| self.error("unexpected end after backslash"))? {
            'x' => self.hex(2, 2).ok_or_else(|| self.error("invalid hexadecimal character sequence"))?,
            'u' => match self.code_unit()? {
                high @ 0xD800..0xDC00 if self.eat("\\u") => match self.code_unit()? {
                    low @ 0xDC00..0xE000 => 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF),
                    _ => return Err(unpaired()),
                },
                0xD800..0xE000 => return Err(unpaired()),
                code => code,
            },
            c => return Ok("bfnrtv".find(c).map_or(c, |known| b"\x08\x0c\n\r\t\x0b"[known].into())),
        };
        if code == 0 {
            return Err(error!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
                .detail("\\u0000 cannot be converted to text."));
        }
        char::from_u32(code).ok_or_else(|| self.error("invalid Unicode code point"))
    }

    fn code_unit(&mut self) -> Result<u32> {
        let is_braced = self.eat("{");
        let mut code = if is_braced { self.hex(1, 6) } else { self.hex(4, 4) };
        if is_braced && code.is_some() && !self.eat("}") {
            code = None;
        }
        code.ok_or_else(|| self.error("invalid Unicode escape sequence"))
    }

    fn hex(&mut self, least: usize, most: usize) -> Option<u32> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(u8::is_ascii_hexdigit).count());
        self.rest = rest;
        if digits.len() < least {
            return None;
        }
        u32::from_str_radix(digits, 16).ok()
    }
}
