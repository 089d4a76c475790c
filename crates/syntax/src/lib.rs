//! SQL text to syntax tree. This crate knows PostgreSQL's grammar, and nothing of catalogs or types.
//!
//! The [`Lexer`] finds the tokens, and a hand-written recursive-descent parser builds the [`ast`] from them in an arena.
//! A [`Fingerprint`] lets a statement that differs from an earlier one only in its literals skip the parser altogether.

pub mod ast;
mod config_string;
mod fingerprint;
mod keyword;
mod lexer;
mod parser;
mod redact;

use std::borrow::Cow;

use base::{Error, Result};
pub use bumpalo::Bump as Arena;
pub use config_string::read_quoted;
pub use fingerprint::{Fingerprint, LiteralKind, LiteralToken};
pub use keyword::{Keyword, KeywordCategory};
pub use lexer::{Lexer, Token, TokenKind};
pub use redact::{without_constants, without_passwords};

/// The longest name. Longer ones are cut, with a notice.
pub const MAX_NAME_BYTES: usize = 63;

/// How deep expressions, joins and subqueries may nest.
pub const MAX_DEPTH: u32 = 10_000;

#[derive(Debug)]
pub struct Script<'a> {
    pub statements: &'a [ast::Parsed<'a>],
    /// Notices for the client, such as that a name was truncated. They go out ahead of any result.
    pub notices: Vec<Error>,
}

/// Parses any number of statements, separated by semicolons. Empty ones are left out.
pub fn parse<'a>(arena: &'a Arena, text: &'a str) -> Result<Script<'a>> {
    parser::Parser::new(arena, text)?.script()
}

/// Whether a string in the text has a quote that a backslash escapes.
pub fn has_backslash_quote(text: &str) -> bool {
    let mut lexer = Lexer::new(text);
    let mut tokens =
        std::iter::repeat_with(|| lexer.next_token()).take_while(|token| (token.start as usize) < text.len());
    text.contains("\\'")
        && tokens.any(|token| {
            token.kind == TokenKind::String(lexer::Quoting::Escape)
                && token.text(text).replace("\\\\", "").contains("\\'")
        })
}

/// Parses a text that holds one expression and nothing else.
pub fn parse_expr<'a>(arena: &'a Arena, text: &'a str) -> Result<ast::Expr<'a>> {
    parser::Parser::new(arena, text)?.whole(parser::Parser::expr)
}

/// Parses a text that holds one statement of a routine's body, which may be a `RETURN`, or `$n[i].f := x`.
pub fn parse_routine_statement<'a>(arena: &'a Arena, text: &'a str) -> Result<ast::Statement<'a>> {
    parser::Parser::new(arena, text)?.whole(parser::Parser::routine_statement)
}

/// Parses a text that holds one type name and nothing else.
pub fn parse_type_name<'a>(arena: &'a Arena, text: &'a str) -> Result<ast::TypeName<'a>> {
    parser::Parser::new(arena, text)?.whole(parser::Parser::type_name)
}

/// The value of one quoted or unquoted token, which is a name or a string.
pub fn unquote(token: &str) -> Result<String> {
    parser::Parser::new(&Arena::new(), token)?.whole(parser::Parser::name_or_string).map(str::to_owned)
}

/// Writes a name so that it reads back as itself, with quotes only where they are needed.
pub fn quote_identifier(name: &str) -> Cow<'_, str> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_')
        && Keyword::find(name).is_none_or(|keyword| keyword.category() == KeywordCategory::Unreserved);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}

/// A string as an SQL constant.
pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use base::{Rng, SqlState};

    use super::*;

    const SAMPLES: &[&str] = &[
        "WITH RECURSIVE w (n) AS NOT MATERIALIZED (VALUES (1) UNION ALL SELECT n + 1 FROM w) SEARCH DEPTH FIRST BY n SET s \
         CYCLE n SET c TO 1 DEFAULT 0 USING p (TABLE w) INTERSECT SELECT 1 EXCEPT ALL SELECT 2 ORDER BY 1 FETCH NEXT ROW WITH TIES",
        "SELECT rank() OVER w, sum(a) OVER (w GROUPS BETWEEN 1 PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE TIES), \
         mode() WITHIN GROUP (ORDER BY a), f(x => 1, VARIADIC y), (r).f[1:], (r).*, interval '1' day to second(2) FROM t \
         TABLESAMPLE system (1) REPEATABLE (2) GROUP BY DISTINCT GROUPING SETS ((), ROLLUP (a), CUBE (b)) WINDOW w AS (PARTITION BY a)",
        "SELECT a AT TIME ZONE 'é' COLLATE \"C\", a NOT SIMILAR TO E'\\u00e9' ESCAPE '#', (a, b) OVERLAPS (c, d), X'1f', \
         overlay(a PLACING b FROM 1), a IS NOT NFC NORMALIZED, U&\"\\0061\" FROM ROWS FROM (f() AS (a int), g()) r, h() AS (b bit varying(2)[])",
        "INSERT INTO t AS x (a.b, c[1]) OVERRIDING USER VALUE SELECT ON CONFLICT (a, lower(b)) WHERE a DO UPDATE SET (a, b) = (SELECT 1, 2) \
         RETURNING WITH (OLD AS o) *",
    ];

    #[test]
    fn the_grammar_beyond_what_runs_parses() {
        for text in SAMPLES {
            assert_eq!(parse(&Arena::new(), text).map(|script| script.statements.len()), Ok(1), "{text}");
        }
    }

    #[test]
    fn spliced_statements_never_panic_and_errors_point_into_the_text() {
        let mut rng = Rng::new(1);
        let mut piece = || {
            let text = SAMPLES[rng.below(SAMPLES.len() as u64) as usize];
            text.split_at(text.floor_char_boundary(rng.below(text.len() as u64) as usize))
        };
        for _ in 0..3000 {
            let text = [piece().0, piece().1].concat();
            Fingerprint::default().scan(&text);
            if let Some(offset) = parse(&Arena::new(), &text).err().and_then(|error| error.offset) {
                assert!(offset as usize <= text.len(), "{text}");
            }
        }
    }

    #[test]
    fn depth_is_bounded_but_length_is_not() {
        let outcome = |step: &str| {
            parse(&Arena::new(), &format!("SELECT {}1", step.repeat(30_000))).map(drop).map_err(|e| e.code)
        };
        for step in ["(", "1 + ", "NOT ", "ARRAY[", "1 UNION SELECT ", "* FROM (SELECT "] {
            assert_eq!(outcome(step), Err(SqlState::STATEMENT_TOO_COMPLEX), "{step}");
        }
        for step in ["1 = 1 AND ", "1 OR ", "1, "] {
            assert_eq!(outcome(step), Ok(()), "{step}");
        }
    }
}
