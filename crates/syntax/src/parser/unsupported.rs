//! Checks the syntax of statements that we do not support, so that a valid one gets 0A000 and an invalid one a syntax error.
//!
//! It interprets the rules in `unsupported.grammar`, and builds no tree. Each pattern maps a set of start positions to the
//! set
//! of positions where it can end, so an ambiguous rule needs no backtracking.

use std::collections::HashMap;
use std::sync::LazyLock;

use base::{Error, Result, SqlState};

use super::{Bookmark, Parser};
use crate::Keyword::{self, *};
use crate::ast::{Command, Statement};
use crate::lexer::TokenKind;

enum Pattern {
    Keyword(Keyword),
    Char(u8),
    /// Another rule, or something that the parser proper reads.
    Named(&'static str),
    /// Alternatives, each a sequence.
    Choice(Vec<Vec<Pattern>>),
    /// One or more, with or without commas between.
    Repeated {
        item: Box<Pattern>,
        commas: bool,
    },
}

static RULES: LazyLock<HashMap<&str, Pattern>> = LazyLock::new(|| {
    let lines = include_str!("unsupported.grammar").lines().filter(|line| !line.starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace);
    std::iter::from_fn(|| Some((words.next()?.trim_end_matches(':'), read_choice(&mut words)))).collect()
});

/// Reads up to and including the bracket or the semicolon that ends it.
fn read_choice(words: &mut dyn Iterator<Item = &'static str>) -> Pattern {
    let (mut alternatives, mut sequence) = (Vec::new(), Vec::new());
    loop {
        let pattern = match words.next().expect("every rule ends") {
            end @ ("|" | "}" | "]" | ";") => {
                alternatives.push(std::mem::take(&mut sequence));
                match end {
                    "|" => continue,
                    "]" => alternatives.push(Vec::new()),
                    _ => {}
                }
                return Pattern::Choice(alternatives);
            }
            "{" | "[" => read_choice(words),
            dots @ ("..." | ",...") => {
                Pattern::Repeated { item: Box::new(sequence.pop().expect("an item")), commas: dots == ",..." }
            }
            "';'" => Pattern::Char(b';'),
            word if word.len() == 1 => Pattern::Char(word.as_bytes()[0]),
            word if word.starts_with(char::is_uppercase) => Pattern::Keyword(Keyword::find(word).expect(word)),
            word => Pattern::Named(word),
        };
        sequence.push(pattern);
    }
}

/// Matches patterns against one text. All alternatives are followed at once, so their order does not matter.
struct Recognizer<'p, 'a> {
    parser: &'p mut Parser<'a>,
    /// The error of the attempt that came furthest.
    failure: Option<Error>,
}

impl<'a> Recognizer<'_, 'a> {
    /// Where the pattern can end, if it starts at any of `starts`.
    fn ends(&mut self, pattern: &Pattern, starts: &[Bookmark<'a>]) -> Result<Vec<Bookmark<'a>>> {
        base::stack::check()?;
        let mut ends = Vec::new();
        match pattern {
            _ if starts.is_empty() => {}
            Pattern::Named(name) if RULES.contains_key(name) => return self.ends(&RULES[name], starts),
            Pattern::Choice(alternatives) => {
                for sequence in alternatives {
                    ends.extend(sequence.iter().try_fold(starts.to_vec(), |at, next| self.ends(next, &at))?);
                }
            }
            Pattern::Repeated { item, commas } => {
                let mut newest = self.ends(item, starts)?;
                while !newest.is_empty() {
                    ends.extend(&newest);
                    newest = if *commas { self.ends(&Pattern::Char(b','), &newest)? } else { newest };
                    newest = self.ends(item, &newest)?;
                }
            }
            terminal => {
                for &start in starts {
                    self.parser.return_to(start);
                    match self.parser.terminal(terminal) {
                        Ok(()) => ends.push(self.parser.bookmark()),
                        Err(error) if error.code != SqlState::SYNTAX_ERROR => return Err(error),
                        Err(error) if self.failure.as_ref().is_some_and(|known| known.offset >= error.offset) => {}
                        Err(error) => self.failure = Some(error),
                    }
                }
            }
        }
        ends.sort_by_key(|end| end.token.start);
        ends.dedup_by_key(|end| end.token.start);
        Ok(ends)
    }
}

impl<'a> Parser<'a> {
    /// Notes that the statement cannot be run, and lets its syntax be checked all the same.
    pub(super) fn note_unsupported(&mut self, what: &'a str) {
        self.unsupported_feature.get_or_insert(what);
    }

    /// Passes over something that we do not run. `stand_in` takes its place in a tree that nobody will see.
    pub(super) fn skip_unsupported<T>(&mut self, rule: &'static str, what: &'a str, stand_in: T) -> Result<T> {
        self.note_unsupported(what);
        self.recognize(rule).map(|()| stand_in)
    }

    pub(super) fn skip_unsupported_command(&mut self, rule: &'static str, what: &'a str) -> Result<Command<'a>> {
        self.skip_unsupported(rule, what, Command::Checkpoint)
    }

    pub(super) fn unsupported_statement(&mut self) -> Result<Statement<'a>> {
        let name = self.statement_name();
        self.recognize("statement")?;
        self.unsupported_feature = None;
        Ok(Statement::Unsupported(name))
    }

    /// The statement's name for an error message: its leading keywords, as far as they tell what it does.
    fn statement_name(&self) -> &'a str {
        const SKIPPED: &[Keyword] = &[OR, REPLACE, TEMP, TEMPORARY, UNLOGGED, TRUSTED, PROCEDURAL];
        #[rustfmt::skip]
        const CONTINUED: &[Keyword] = &[
            ACCESS, ALTER, COMMIT, CONSTRAINT, CREATE, DATA, DEFAULT, DROP, EVENT, FOREIGN, IMPORT, LARGE, MATERIALIZED,
            PREPARE, REASSIGN, REFRESH, ROLLBACK, SECURITY, SET, TEXT,
        ];
        let mut words = Vec::new();
        for word in (0..8).map_while(|distance| self.keyword_of(self.peek(distance))) {
            if !SKIPPED.contains(&word) {
                words.push(format!("{word:?}"));
                if !CONTINUED.contains(&word) {
                    break;
                }
            }
        }
        self.arena.alloc_str(&words.join(" "))
    }

    /// Passes over the longest text that fits the rule.
    pub(super) fn recognize(&mut self, rule: &'static str) -> Result<()> {
        let start = self.bookmark();
        let mut recognizer = Recognizer { parser: self, failure: None };
        let end = recognizer.ends(&RULES[rule], &[start])?.pop();
        let failure = recognizer.failure;
        match end.filter(|end| failure.as_ref().is_none_or(|failure| failure.offset <= Some(end.token.start))) {
            Some(end) => {
                self.return_to(end);
                Ok(())
            }
            None => Err(failure.unwrap_or_else(|| self.unexpected())),
        }
    }

    fn terminal(&mut self, pattern: &Pattern) -> Result<()> {
        let name = match *pattern {
            Pattern::Keyword(keyword) => return self.expect(keyword),
            Pattern::Char(byte) => return self.expect_char(byte),
            Pattern::Named(name) => name,
            _ => unreachable!("it has parts"),
        };
        match name {
            "name" => self.ident().map(drop),
            "label" => self.label().map(drop),
            "word" => self.require(self.at_unreserved_word()).and_then(|()| self.label()).map(drop),
            "identifier" => self.require(self.keyword.is_none()).and_then(|()| self.label()).map(drop),
            "qualified" => self.qualified_name().map(drop),
            "relation" => self.relation().map(drop),
            "string" => self.string().map(drop),
            "integer" => self.small_integer().map(drop),
            "number" => self.signed_number().map(drop),
            "type" => self.type_name().map(drop),
            "expr" => self.expr().map(drop),
            "call" => self.call_only().map(drop),
            "query" => self.query().map(drop),
            "plannable" => self.plannable().map(drop),
            "function" => self.routine_name(crate::ast::ObjectKind::Function).map(drop),
            "aggregate" => self.routine_name(crate::ast::ObjectKind::Aggregate).map(drop),
            "attributes" => self.attributes().map(drop),
            "option" => self.storage_option().map(drop),
            "utility_option" => self.utility_option().map(drop),
            "index_key" => self.index_key().map(drop),
            "column" => self.column_definition().map(drop),
            "table_constraint" => self.constraint(None).map(drop),
            "column_constraint" => self.constraint(Some(crate::ast::Ident { name: "", offset: 0 })).map(drop),
            "alter_action" => self.alter_action().map(drop),
            "symbol" => {
                let is_sign = matches!(self.token.kind, TokenKind::Char(byte) if b"+-*/%^<>=".contains(&byte));
                let found =
                    self.advance_if(is_sign || matches!(self.token.kind, TokenKind::Operator | TokenKind::Comparison));
                self.require(found)
            }
            _ => unreachable!("the grammar has no rule \"{name}\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arena;

    #[test]
    fn every_name_in_the_grammar_is_known() {
        fn visit(pattern: &Pattern, parser: &mut Parser) {
            match pattern {
                Pattern::Choice(alternatives) => {
                    for part in alternatives.iter().flatten() {
                        visit(part, parser);
                    }
                }
                Pattern::Repeated { item, .. } => visit(item, parser),
                Pattern::Named(name) if RULES.contains_key(name) => {}
                terminal => assert!(parser.terminal(terminal).is_err()),
            }
        }
        let arena = Arena::new();
        for rule in RULES.values() {
            visit(rule, &mut Parser::new(&arena, "").unwrap());
        }
    }
}
