//! SQL text to syntax tree. This crate knows PostgreSQL's grammar, and nothing of catalogs or types.

pub mod ast;
mod keyword;
mod lexer;
mod parser;
mod shape;

use std::borrow::Cow;

use base::{Error, Result};
pub use bumpalo::Bump as Arena;
pub use keyword::{Category, Keyword};
pub use shape::{LiteralKind, LiteralToken, Shape};

/// The longest name. Longer ones are cut, with a notice.
pub const MAX_NAME_BYTES: usize = 63;

/// How deep expressions, joins and subqueries may nest.
pub const MAX_DEPTH: u32 = 10_000;

#[derive(Debug)]
pub struct Script<'a> {
    pub statements: &'a [ast::Parsed<'a>],
    /// For the client, ahead of any result.
    pub notices: Vec<Error>,
}

/// Parses any number of statements, separated by semicolons. Empty ones are left out.
pub fn parse<'a>(arena: &'a Arena, text: &'a str) -> Result<Script<'a>> {
    parser::Parser::new(arena, text)?.script()
}

/// Parses a text that holds one expression and nothing else.
pub fn parse_expr<'a>(arena: &'a Arena, text: &'a str) -> Result<ast::Expr<'a>> {
    parser::Parser::new(arena, text)?.whole(parser::Parser::expr)
}

/// Parses a text that holds one type name and nothing else.
pub fn parse_type_name<'a>(arena: &'a Arena, text: &'a str) -> Result<ast::TypeName<'a>> {
    parser::Parser::new(arena, text)?.whole(parser::Parser::type_name)
}

/// Writes a name so that it reads back as itself, with quotes only where they are needed.
pub fn quote_identifier(name: &str) -> Cow<'_, str> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_')
        && Keyword::find(name).is_none_or(|keyword| keyword.category() == Category::Unreserved);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}
