//! The lexer: finds where tokens start and end, by the lexical rules of PostgreSQL's `scan.l`.
//!
//! It allocates nothing and never fails: a bad token is a kind of token. The parser decodes a string or a name when it takes
//! it.

use memchr::{memchr, memchr2, memmem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An unquoted identifier or keyword.
    Word,
    QuotedName,
    /// `U&"..."`
    UnicodeName,
    String(Quoting),
    Integer,
    /// A number with a point or an exponent.
    Decimal,
    Param,
    /// Punctuation, or an operator of one character that has its own precedence.
    Char(u8),
    /// `<=`, `>=`, `<>` or `!=`
    Comparison,
    Operator,
    /// `::`
    Cast,
    /// `=>` or `:=`
    Arrow,
    /// A character that no rule accepts.
    Stray,
    Invalid(LexError),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Plain,
    Escape,
    Unicode,
    National,
    Bits,
    Hex,
    Dollar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LexError {
    OpenComment,
    OpenName,
    OpenString(Quoting),
    EmptyName,
    NumberJunk,
    ParamJunk,
    NoDigits { radix: u8 },
    LongOperator,
}

impl LexError {
    pub fn message(self) -> &'static str {
        match self {
            LexError::OpenComment => "unterminated /* comment",
            LexError::OpenName => "unterminated quoted identifier",
            LexError::OpenString(Quoting::Bits) => "unterminated bit string literal",
            LexError::OpenString(Quoting::Hex) => "unterminated hexadecimal string literal",
            LexError::OpenString(Quoting::Dollar) => "unterminated dollar-quoted string",
            LexError::OpenString(_) => "unterminated quoted string",
            LexError::EmptyName => "zero-length delimited identifier",
            LexError::NumberJunk => "trailing junk after numeric literal",
            LexError::ParamJunk => "trailing junk after parameter",
            LexError::NoDigits { radix: 2 } => "invalid binary integer",
            LexError::NoDigits { radix: 8 } => "invalid octal integer",
            LexError::NoDigits { .. } => "invalid hexadecimal integer",
            LexError::LongOperator => "operator too long",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub start: u32,
    pub end: u32,
}

impl Token {
    pub fn text(self, source: &str) -> &str {
        &source[self.start as usize..self.end as usize]
    }
}

/// A position in a text. To look ahead, copy the lexer and advance the copy.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Up to here lie the signs that were cut from the end of an operator. Each is a token of its own.
    signs_end: usize,
}

const fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || byte >= 0x80
}

static CONTINUES_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = starts_word(byte as u8) || matches!(byte as u8, b'0'..=b'9' | b'$');
        byte += 1;
    }
    table
};

pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn is_operator_char(byte: u8) -> bool {
    matches!(byte, b'+' | b'-' | b'*' | b'/' | b'<' | b'>' | b'=') || is_nonstandard_operator_char(byte)
}

fn is_nonstandard_operator_char(byte: u8) -> bool {
    matches!(byte, b'~' | b'!' | b'@' | b'#' | b'%' | b'^' | b'&' | b'|' | b'`' | b'?')
}

/// A string goes on after its closing quote if only spaces and comments, with a line break, lead to another quote.
/// Returns the position after that quote.
pub fn continuation(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut saw_line_break = false;
    loop {
        match *bytes.get(at)? {
            b'\n' | b'\r' => saw_line_break = true,
            b'-' if bytes.get(at + 1) == Some(&b'-') => at += memchr2(b'\n', b'\r', &bytes[at..])? - 1,
            b'\'' if saw_line_break => return Some(at + 1),
            byte if is_space(byte) => {}
            _ => return None,
        }
        at += 1;
    }
}

impl<'a> Lexer<'a> {
    /// The text must be shorter than 4 GB.
    pub fn new(text: &'a str) -> Self {
        Lexer { bytes: text.as_bytes(), at: 0, signs_end: 0 }
    }

    #[inline]
    pub fn next_token(&mut self) -> Token {
        loop {
            self.skip_while(is_space);
            let start = self.at;
            let kind = match (self.byte(0), self.byte(1)) {
                _ if start == self.bytes.len() => TokenKind::End,
                (b'-', b'-') => {
                    self.skip_while(|byte| !matches!(byte, b'\n' | b'\r'));
                    continue;
                }
                (b'/', b'*') if self.skip_block_comment() => continue,
                (b'/', b'*') => self.unterminated(LexError::OpenComment),
                (first, second) => self.scan(first, second),
            };
            return Token { kind, start: start as u32, end: self.at as u32 };
        }
    }

    #[inline]
    fn scan(&mut self, first: u8, second: u8) -> TokenKind {
        match (first, second) {
            (b'e' | b'E', b'\'') => self.string(2, Quoting::Escape),
            (b'n' | b'N', b'\'') => self.string(2, Quoting::National),
            (b'b' | b'B', b'\'') => self.string(2, Quoting::Bits),
            (b'x' | b'X', b'\'') => self.string(2, Quoting::Hex),
            (b'u' | b'U', b'&') if self.byte(2) == b'\'' => self.string(3, Quoting::Unicode),
            (b'u' | b'U', b'&') if self.byte(2) == b'"' => self.quoted_name(3, TokenKind::UnicodeName),
            _ if starts_word(first) => {
                self.skip_word();
                TokenKind::Word
            }
            (b'0'..=b'9', _) | (b'.', b'0'..=b'9') => self.number(),
            (b'\'', _) => self.string(1, Quoting::Plain),
            (b'"', _) => self.quoted_name(1, TokenKind::QuotedName),
            (b'$', b'0'..=b'9') => {
                self.at += 1;
                self.skip_while(|byte| byte.is_ascii_digit());
                self.unless_junk(TokenKind::Param, LexError::ParamJunk)
            }
            (b'$', _) => self.dollar_string(),
            (b':', b':') => self.take(2, TokenKind::Cast),
            (b':', b'=') => self.take(2, TokenKind::Arrow),
            (b'.', b'.') => self.take(2, TokenKind::Stray),
            (b',' | b'(' | b')' | b'[' | b']' | b'.' | b';' | b':', _) => self.take(1, TokenKind::Char(first)),
            _ if is_operator_char(first) => self.operator(),
            _ => self.take(1, TokenKind::Stray),
        }
    }

    /// The byte that lies `ahead` of the current one, or zero past the end.
    fn byte(&self, ahead: usize) -> u8 {
        self.bytes.get(self.at + ahead).copied().unwrap_or(0)
    }

    fn take(&mut self, length: usize, kind: TokenKind) -> TokenKind {
        self.at += length;
        kind
    }

    #[inline]
    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        while self.bytes.get(self.at).is_some_and(|&byte| wanted(byte)) {
            self.at += 1;
        }
    }

    fn skip_word(&mut self) {
        self.skip_while(|byte| CONTINUES_WORD[usize::from(byte)]);
    }

    fn unterminated(&mut self, problem: LexError) -> TokenKind {
        self.at = self.bytes.len();
        TokenKind::Invalid(problem)
    }

    /// Comments nest. Returns whether this one is closed.
    fn skip_block_comment(&mut self) -> bool {
        let mut depth = 0;
        while self.at < self.bytes.len() {
            match (self.byte(0), self.byte(1)) {
                (b'/', b'*') => (depth, self.at) = (depth + 1, self.at + 2),
                (b'*', b'/') => (depth, self.at) = (depth - 1, self.at + 2),
                _ => self.at += 1,
            }
            if depth == 0 {
                return true;
            }
        }
        false
    }

    fn string(&mut self, opening: usize, quoting: Quoting) -> TokenKind {
        self.at += opening;
        let escape = if quoting == Quoting::Escape { b'\\' } else { b'\'' };
        let doubles_quotes = !matches!(quoting, Quoting::Bits | Quoting::Hex);
        while let Some(distance) = self.bytes.get(self.at..).and_then(|rest| memchr2(b'\'', escape, rest)) {
            self.at += distance;
            if self.byte(0) == b'\\' || (doubles_quotes && self.byte(1) == b'\'') {
                self.at += 2;
            } else if let Some(resume) = continuation(self.bytes, self.at + 1) {
                self.at = resume;
            } else {
                return self.take(1, TokenKind::String(quoting));
            }
        }
        self.unterminated(LexError::OpenString(quoting))
    }

    fn dollar_string(&mut self) -> TokenKind {
        let start = self.at;
        self.at += 1;
        self.skip_while(|byte| starts_word(byte) || byte.is_ascii_digit());
        if self.byte(0) != b'$' {
            self.at = start + 1;
            return TokenKind::Stray;
        }
        self.at += 1;
        let delimiter = &self.bytes[start..self.at];
        match memmem::find(&self.bytes[self.at..], delimiter) {
            Some(distance) => self.take(distance + delimiter.len(), TokenKind::String(Quoting::Dollar)),
            None => self.unterminated(LexError::OpenString(Quoting::Dollar)),
        }
    }

    fn quoted_name(&mut self, opening: usize, kind: TokenKind) -> TokenKind {
        self.at += opening;
        let first = self.at;
        while let Some(distance) = memchr(b'"', &self.bytes[self.at..]) {
            self.at += distance + 1;
            if self.byte(0) != b'"' {
                return if self.at == first + 1 { TokenKind::Invalid(LexError::EmptyName) } else { kind };
            }
            self.at += 1;
        }
        self.unterminated(LexError::OpenName)
    }

    /// Digits, with single underscores before any of them.
    #[inline]
    fn skip_digits(&mut self, radix: u8) {
        let is_digit = |byte: u8| char::from(byte).is_digit(radix.into());
        loop {
            self.skip_while(is_digit);
            if self.byte(0) != b'_' || !is_digit(self.byte(1)) {
                return;
            }
            self.at += 1;
        }
    }

    fn number(&mut self) -> TokenKind {
        if let Some(radix) = radix_prefix(&self.bytes[self.at..]) {
            self.at += 2;
            let first_digit = self.at;
            self.skip_digits(radix);
            if self.at > first_digit {
                return self.unless_junk(TokenKind::Integer, LexError::NumberJunk);
            }
            self.at += usize::from(self.byte(0) == b'_');
            let prefix_end = self.at;
            self.skip_word();
            return TokenKind::Invalid(if self.at > prefix_end {
                LexError::NumberJunk
            } else {
                LexError::NoDigits { radix }
            });
        }
        let mut kind = TokenKind::Integer;
        self.skip_digits(10);
        if self.byte(0) == b'.' && self.byte(1) != b'.' {
            kind = self.take(1, TokenKind::Decimal);
            if self.byte(0).is_ascii_digit() {
                self.skip_digits(10);
            }
        }
        if matches!(self.byte(0), b'e' | b'E') {
            let signed = matches!(self.byte(1), b'+' | b'-');
            let marker = 1 + usize::from(signed);
            if self.byte(marker).is_ascii_digit() {
                kind = self.take(marker, TokenKind::Decimal);
                self.skip_digits(10);
            } else if signed {
                return self.take(marker, TokenKind::Invalid(LexError::NumberJunk));
            }
        }
        self.unless_junk(kind, LexError::NumberJunk)
    }

    fn unless_junk(&mut self, kind: TokenKind, problem: LexError) -> TokenKind {
        if !starts_word(self.byte(0)) {
            return kind;
        }
        self.skip_word();
        TokenKind::Invalid(problem)
    }

    fn operator(&mut self) -> TokenKind {
        if self.at < self.signs_end {
            return self.take(1, TokenKind::Char(self.byte(0)));
        }
        let mut length = 1;
        while is_operator_char(self.byte(length))
            && !matches!((self.byte(length), self.byte(length + 1)), (b'-', b'-') | (b'/', b'*'))
        {
            length += 1;
        }
        let mut name = &self.bytes[self.at..self.at + length];
        // `a<-1` must mean `a < -1`. So an operator may end in a sign only if it has a character that no standard operator
        // has.
        if length > 1 && !name.iter().copied().any(is_nonstandard_operator_char) {
            self.signs_end = self.at + length;
            while let [shorter @ .., b'+' | b'-'] = name
                && !shorter.is_empty()
            {
                name = shorter;
            }
        }
        let kind = match name {
            [single @ (b'+' | b'-' | b'*' | b'/' | b'%' | b'^' | b'<' | b'>' | b'=')] => TokenKind::Char(*single),
            b"<=" | b">=" | b"<>" | b"!=" => TokenKind::Comparison,
            b"=>" => TokenKind::Arrow,
            _ if name.len() > crate::MAX_NAME_BYTES => TokenKind::Invalid(LexError::LongOperator),
            _ => TokenKind::Operator,
        };
        self.take(name.len(), kind)
    }
}

fn radix_prefix(number: &[u8]) -> Option<u8> {
    match number {
        [b'0', b'x' | b'X', ..] => Some(16),
        [b'0', b'o' | b'O', ..] => Some(8),
        [b'0', b'b' | b'B', ..] => Some(2),
        _ => None,
    }
}

/// The value of an [`TokenKind::Integer`] token, if it fits.
#[inline]
pub fn integer_value(token: &str) -> Option<u64> {
    let bytes = token.as_bytes();
    let (radix, digits) = radix_prefix(bytes).map_or((10, bytes), |radix| (radix, &bytes[2..]));
    digits.iter().filter(|&&byte| byte != b'_').try_fold(0u64, |value, &byte| {
        value.checked_mul(radix.into())?.checked_add(char::from(byte).to_digit(radix.into())?.into())
    })
}
