//! A recursive-descent parser, with precedence climbing for operators (see [`expr`]). It looks a few tokens ahead, and never
//! backtracks within a query.
//!
//! This file holds the token cursor and the parsing of names. Each submodule adds the methods for one part of the grammar.
//! By convention, `at_*` tests the current token, `eat*` consumes it if it matches, and `expect*` fails if it does not.

mod access;
mod alter_table;
mod call;
mod constraint;
mod cursor;
mod database;
mod ddl;
mod dml;
mod expr;
mod from;
mod index;
mod json;
mod maintenance;
mod partition;
mod policy;
mod query;
mod quoted;
mod routine;
mod sequence;
mod setting;
mod statement;
mod table;
mod text_search;
mod transaction;
mod trigger;
mod type_name;
mod unsupported;
mod user_type;
mod view;

use base::{Error, Result, Severity, error};
use bumpalo::collections::Vec as ArenaVec;

use crate::ast::{Ident, Parsed, QualifiedName, RelationHead, SelectItem};
use crate::lexer::{Lexer, Token, TokenKind};
use crate::{Arena, Keyword, KeywordCategory, MAX_DEPTH, MAX_NAME_BYTES, Script};

const MAX_TEXT_BYTES: usize = 1 << 30;

pub struct Parser<'a> {
    arena: &'a Arena,
    text: &'a str,
    lexer: Lexer<'a>,
    token: Token,
    /// The keyword that `token` is, if any.
    keyword: Option<Keyword>,
    previous_end: u32,
    depth: u32,
    notices: Vec<Error>,
    /// The first feature in this statement that is valid in PostgreSQL, but that we do not support.
    unsupported_feature: Option<&'a str>,
    /// The table of a `SELECT INTO`, and the select list that it follows.
    into: Option<(RelationHead<'a>, &'a [SelectItem<'a>])>,
}

/// A saved position of the token cursor, to return to.
#[derive(Clone, Copy)]
struct Bookmark<'a> {
    lexer: Lexer<'a>,
    token: Token,
    previous_end: u32,
}

fn syntax_error(message: impl Into<String>, offset: u32) -> Error {
    Error::new(base::SqlState::SYNTAX_ERROR, message).at(offset)
}

impl<'a> Parser<'a> {
    pub fn new(arena: &'a Arena, text: &'a str) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(error!(PROGRAM_LIMIT_EXCEEDED, "statement is longer than {MAX_TEXT_BYTES} bytes"));
        }
        let mut parser = Parser {
            arena,
            text,
            lexer: Lexer::new(text),
            token: Token { kind: TokenKind::End, start: 0, end: 0 },
            keyword: None,
            previous_end: 0,
            depth: 0,
            notices: Vec::new(),
            unsupported_feature: None,
            into: None,
        };
        parser.advance();
        Ok(parser)
    }

    pub fn script(mut self) -> Result<Script<'a>> {
        let mut statements = self.vec();
        loop {
            while self.eat_char(b';') {}
            if self.token.kind == TokenKind::End {
                return Ok(Script { statements: statements.into_bump_slice(), notices: self.notices });
            }
            statements.push(self.located(Self::statement)?);
            self.require(self.at_statement_end())?;
        }
    }

    pub fn whole<T>(mut self, parse: fn(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self)?;
        self.require(self.token.kind == TokenKind::End)?;
        Ok(parsed)
    }

    fn located(&mut self, parse: fn(&mut Self) -> Result<crate::ast::Statement<'a>>) -> Result<Parsed<'a>> {
        let offset = self.offset();
        Ok(Parsed { statement: parse(self)?, text: self.text_since(offset), offset })
    }

    // The cursor.

    fn advance(&mut self) {
        self.previous_end = self.token.end;
        self.token = self.lexer.next_token();
        self.keyword = self.keyword_of(self.token);
    }

    fn bookmark(&self) -> Bookmark<'a> {
        Bookmark { lexer: self.lexer, token: self.token, previous_end: self.previous_end }
    }

    fn return_to(&mut self, Bookmark { lexer, token, previous_end }: Bookmark<'a>) {
        self.lexer = lexer;
        self.token = token;
        self.previous_end = previous_end;
        self.keyword = self.keyword_of(token);
    }

    fn keyword_of(&self, token: Token) -> Option<Keyword> {
        if token.kind == TokenKind::Word { Keyword::find(token.text(self.text)) } else { None }
    }

    /// The token that comes `distance` after the current one.
    fn peek(&self, distance: usize) -> Token {
        let mut lexer = self.lexer;
        (0..distance).fold(self.token, |_, _| lexer.next_token())
    }

    fn next_keyword(&self) -> Option<Keyword> {
        self.keyword_of(self.peek(1))
    }

    fn next_is_char(&self, byte: u8) -> bool {
        self.peek(1).kind == TokenKind::Char(byte)
    }

    fn offset(&self) -> u32 {
        self.token.start
    }

    fn token_text(&self) -> &'a str {
        self.token.text(self.text)
    }

    fn text_since(&self, offset: u32) -> &'a str {
        &self.text[offset as usize..self.previous_end as usize]
    }

    fn at(&self, keyword: Keyword) -> bool {
        self.keyword == Some(keyword)
    }

    fn at_char(&self, byte: u8) -> bool {
        self.token.kind == TokenKind::Char(byte)
    }

    fn at_string(&self) -> bool {
        is_text_string(self.token)
    }

    fn at_statement_end(&self) -> bool {
        matches!(self.token.kind, TokenKind::End | TokenKind::Char(b';'))
    }

    fn advance_if(&mut self, wanted: bool) -> bool {
        if wanted {
            self.advance();
        }
        wanted
    }

    fn eat(&mut self, keyword: Keyword) -> bool {
        self.advance_if(self.at(keyword))
    }

    fn eat_char(&mut self, byte: u8) -> bool {
        self.advance_if(self.at_char(byte))
    }

    /// Takes both keywords or neither, for where the first alone means something else.
    fn eat_pair(&mut self, first: Keyword, second: Keyword) -> bool {
        self.at(first) && self.next_keyword() == Some(second) && self.eat(first) && self.eat(second)
    }

    /// Once the first keyword is there, the others must follow.
    fn eat_phrase(&mut self, phrase: &[Keyword]) -> Result<bool> {
        let found = self.at(phrase[0]);
        if found {
            self.expect_phrase(phrase)?;
        }
        Ok(found)
    }

    /// Takes one of several keywords, and returns what it stands for.
    fn eat_one_of<T: Copy>(&mut self, choices: &[(Keyword, T)]) -> Option<T> {
        choices.iter().find(|(keyword, _)| self.eat(*keyword)).map(|&(_, meaning)| meaning)
    }

    fn expect_one_of<T: Copy>(&mut self, choices: &[(Keyword, T)]) -> Result<T> {
        self.eat_one_of(choices).ok_or_else(|| self.unexpected())
    }

    fn require(&self, acceptable: bool) -> Result<()> {
        if acceptable { Ok(()) } else { Err(self.unexpected()) }
    }

    fn expect(&mut self, keyword: Keyword) -> Result<()> {
        let found = self.eat(keyword);
        self.require(found)
    }

    fn expect_phrase(&mut self, phrase: &[Keyword]) -> Result<()> {
        phrase.iter().try_for_each(|&keyword| self.expect(keyword))
    }

    fn expect_char(&mut self, byte: u8) -> Result<()> {
        let found = self.eat_char(byte);
        self.require(found)
    }

    #[cold]
    fn unexpected(&self) -> Error {
        self.error_here(if let TokenKind::Invalid(problem) = self.token.kind {
            problem.message()
        } else {
            "syntax error"
        })
    }

    #[cold]
    fn error_here(&self, problem: &str) -> Error {
        let message = match self.token.kind {
            TokenKind::End => format!("{problem} at end of input"),
            _ => format!("{problem} at or near \"{}\"", self.token_text()),
        };
        syntax_error(message, self.offset())
    }

    /// For a clause that PostgreSQL has, and the tree has no place for.
    #[cold]
    fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        Error::unsupported(what).at(self.offset())
    }

    // Building the tree.

    fn alloc<T: Copy>(&self, node: T) -> &'a T {
        self.arena.alloc(node)
    }

    fn slice<T: Copy>(&self, nodes: &[T]) -> &'a [T] {
        self.arena.alloc_slice_copy(nodes)
    }

    fn vec<T>(&self) -> ArenaVec<'a, T> {
        ArenaVec::new_in(self.arena)
    }

    /// Counts one more level of the tree, whether recursion or a loop builds it.
    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(error!(STATEMENT_TOO_COMPLEX, "stack depth limit exceeded")
                .detail(format!("A statement can nest at most {MAX_DEPTH} levels deep.")));
        }
        base::stack::check()
    }

    #[inline]
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.depth;
        self.deepen()?;
        let parsed = parse(self);
        self.depth = outer;
        parsed
    }

    /// Parses a list of one or more items, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<&'a [T]> {
        let mut items = self.vec();
        loop {
            items.push(item(self)?);
            if !self.eat_char(b',') {
                return Ok(items.into_bump_slice());
            }
        }
    }

    fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_char(b'(')?;
        let parsed = inner(self)?;
        self.expect_char(b')')?;
        Ok(parsed)
    }

    fn parenthesized_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<&'a [T]> {
        self.parenthesized(|p| p.list(item))
    }

    fn parenthesized_list_or_none<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<&'a [T]> {
        self.parenthesized(|p| if p.at_char(b')') { Ok(&[][..]) } else { p.list(item) })
    }

    /// A clause that `keyword` introduces, if it is there.
    fn after<T>(&mut self, keyword: Keyword, clause: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat(keyword) { clause(self).map(Some) } else { Ok(None) }
    }

    // Names.

    fn at_label(&self) -> bool {
        matches!(self.token.kind, TokenKind::Word | TokenKind::QuotedName | TokenKind::UnicodeName)
    }

    fn at_name_allowing(&self, category: KeywordCategory) -> bool {
        self.at_label()
            && self.keyword.is_none_or(|k| k.category() == KeywordCategory::Unreserved || k.category() == category)
    }

    /// Whether the current token can name a column or a table (PostgreSQL's `ColId`).
    fn at_ident(&self) -> bool {
        self.at_name_allowing(KeywordCategory::ColumnName)
    }

    fn at_function_name(&self) -> bool {
        self.at_name_allowing(KeywordCategory::TypeOrFunctionName)
    }

    fn at_unreserved_word(&self) -> bool {
        self.at_ident() || self.at_function_name()
    }

    /// Parses a name where even a reserved keyword is allowed, as after a dot or AS (PostgreSQL's `ColLabel`).
    fn label(&mut self) -> Result<Ident<'a>> {
        self.require(self.at_label())?;
        let (offset, written) = (self.offset(), self.token_text());
        let name = if self.token.kind != TokenKind::Word {
            self.quoted()?
        } else if written.bytes().any(|byte| byte.is_ascii_uppercase()) {
            self.advance();
            let folded = self.arena.alloc_str(written);
            folded.make_ascii_lowercase();
            folded
        } else {
            self.advance();
            written
        };
        Ok(Ident { name: if name.len() > MAX_NAME_BYTES { self.truncate(name) } else { name }, offset })
    }

    #[cold]
    fn truncate(&mut self, name: &'a str) -> &'a str {
        let kept = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let notice = error!(NAME_TOO_LONG, "identifier \"{name}\" will be truncated to \"{kept}\"");
        self.notices.push(notice.severity(Severity::Notice));
        kept
    }

    fn ident(&mut self) -> Result<Ident<'a>> {
        self.require(self.at_ident())?;
        self.label()
    }

    fn name(&mut self) -> Result<&'a str> {
        Ok(self.ident()?.name)
    }

    /// `(a, b)`, if it is there.
    fn optional_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        if self.at_char(b'(') { self.parenthesized_list(Self::ident) } else { Ok(&[]) }
    }

    fn qualified_name(&mut self) -> Result<QualifiedName<'a>> {
        let first = self.ident()?;
        self.qualified_name_from(first)
    }

    fn qualified_name_from(&mut self, first: Ident<'a>) -> Result<QualifiedName<'a>> {
        if !self.at_char(b'.') {
            return Ok(QualifiedName::bare(first.name, first.offset));
        }
        let mut parts = self.vec();
        parts.push(first.name);
        while self.eat_char(b'.') {
            parts.push(self.label()?.name);
        }
        qualify(&parts, first.offset)
    }

    fn word_or_string(&mut self) -> Result<&'a str> {
        if self.at_ident() { self.name() } else { self.string() }
    }

    fn string(&mut self) -> Result<&'a str> {
        self.require(self.at_string())?;
        self.quoted()
    }

    pub fn name_or_string(&mut self) -> Result<&'a str> {
        if self.at_string() { self.string() } else { Ok(self.label()?.name) }
    }

    /// An unsigned integer of 32 bits.
    fn small_integer(&mut self) -> Result<i32> {
        self.require(self.token.kind == TokenKind::Integer)?;
        let value = crate::lexer::integer_value(self.token_text()).and_then(|value| i32::try_from(value).ok());
        let value = value.ok_or_else(|| self.unexpected())?;
        self.advance();
        Ok(value)
    }
}

fn is_text_string(token: Token) -> bool {
    use crate::lexer::Quoting::*;
    matches!(token.kind, TokenKind::String(Plain | Escape | Unicode | Dollar))
}

fn qualify<'a>(parts: &[&'a str], offset: u32) -> Result<QualifiedName<'a>> {
    match *parts {
        [name] => Ok(QualifiedName::bare(name, offset)),
        [schema, name] => Ok(QualifiedName { database: None, schema: Some(schema), name, offset }),
        [database, schema, name] => Ok(QualifiedName { database: Some(database), schema: Some(schema), name, offset }),
        _ => Err(syntax_error(format!("improper qualified name (too many dotted names): {}", parts.join(".")), offset)),
    }
}
