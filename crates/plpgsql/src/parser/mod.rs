//! Recursive descent over the tokens of SQL. This file holds the cursor, the scopes of names, and how pieces of SQL are cut
//! out.

mod blocks;
mod control;
mod statements;

use std::ops::Range;

use base::{Error, Result, bail, error};
use binder::VariableConflict;
use syntax::{Lexer, TokenKind};

use crate::tree::{AssignTarget, DeclaredType, Label, Program, Slot, Snippet, SnippetId, Variable, VariableName};

/// What a body's surroundings give it, and ask of its RETURN.
#[derive(Default)]
pub struct RoutineContext {
    /// The routine's name, which can qualify its variables.
    pub name: String,
    /// The predefined variables, which take the first slots. Each has its names and its type.
    pub variables: Vec<(Vec<String>, types::Type)>,
    pub returns_set: bool,
    pub has_outputs: bool,
    pub is_void: bool,
    pub is_procedure: bool,
}

struct Token<'a> {
    kind: TokenKind,
    text: &'a str,
    start: usize,
    line: u32,
    /// The name, folded and unquoted, if the token is a name or a parameter.
    name: Option<String>,
}

struct Scope {
    id: Label,
    label: Option<String>,
    is_loop: bool,
    names: Vec<(String, Slot)>,
}

struct Parser<'a> {
    text: &'a str,
    /// The last is the end.
    tokens: Vec<Token<'a>>,
    at: usize,
    frame: &'a RoutineContext,
    scopes: Vec<Scope>,
    labels: usize,
    variables: Vec<Variable>,
    snippets: Vec<Snippet>,
}

pub fn parse(text: &str, frame: &RoutineContext) -> Result<Program> {
    let mut parser = Parser {
        text,
        tokens: tokenize(text)?,
        at: 0,
        frame,
        scopes: Vec::new(),
        labels: 0,
        variables: Vec::new(),
        snippets: Vec::new(),
    };
    parser.open_scope(Some(frame.name.clone()), false);
    for (names, ty) in &frame.variables {
        let slot = parser.add_variable(&names[names.len() - 1], DeclaredType::Known(*ty));
        parser.scope().names.extend(names.iter().map(|name| (name.clone(), slot)));
    }
    let (mut on_conflict, mut prints_strict_parameters) = (None, false);
    while parser.eat("#") {
        match parser.one_of(&["variable_conflict", "print_strict_params"])? {
            "variable_conflict" => {
                on_conflict = Some(conflict_named(parser.one_of(&["error", "use_variable", "use_column"])?))
            }
            _ => prints_strict_parameters = parser.one_of(&["on", "off"])? == "on",
        }
    }
    let body = parser.outer_block()?;
    parser.eat(";");
    parser.require(parser.token().kind == TokenKind::End)?;
    Ok(Program { variables: parser.variables, snippets: parser.snippets, body, on_conflict, prints_strict_parameters })
}

pub fn conflict_named(word: &str) -> VariableConflict {
    match word {
        "use_variable" => VariableConflict::UseVariable,
        "use_column" => VariableConflict::UseColumn,
        _ => VariableConflict::Error,
    }
}

fn tokenize(source: &str) -> Result<Vec<Token<'_>>> {
    let mut lexer = Lexer::new(source);
    let mut tokens = Vec::<Token>::new();
    let mut line = 1;
    loop {
        let (token, counted) = (lexer.next_token(), tokens.last().map_or(0, |last| last.start));
        let (text, start) = (token.text(source), token.start as usize);
        line += source[counted..start].bytes().filter(|&byte| byte == b'\n').count() as u32;
        let name = match token.kind {
            TokenKind::Word => Some(types::string::clip_name(text).to_ascii_lowercase()),
            TokenKind::QuotedName | TokenKind::UnicodeName => Some(syntax::unquote(text)?),
            TokenKind::Param => Some(text.to_owned()),
            TokenKind::Invalid(flaw) => bail!(SYNTAX_ERROR, "{} at or near \"{text}\"", flaw.message()),
            _ => None,
        };
        tokens.push(Token { kind: token.kind, text, start, line, name });
        if token.kind == TokenKind::End {
            return Ok(tokens);
        }
    }
}

impl<'a> Parser<'a> {
    // The cursor. A word is given in lower case, and stands for itself only without quotes.

    fn peek(&self, distance: usize) -> &Token<'a> {
        &self.tokens[(self.at + distance).min(self.tokens.len() - 1)]
    }

    fn token(&self) -> &Token<'a> {
        self.peek(0)
    }

    fn is(&self, distance: usize, word: &str) -> bool {
        self.peek(distance).text.eq_ignore_ascii_case(word)
    }

    fn is_at(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(0, word))
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.is(0, word);
        self.at += usize::from(found);
        found
    }

    fn eat_one_of(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.eat(word))
    }

    fn one_of(&mut self, words: &[&'static str]) -> Result<&'static str> {
        self.eat_one_of(words).ok_or_else(|| self.problem("syntax error"))
    }

    fn expect(&mut self, word: &'static str) -> Result<()> {
        self.one_of(&[word]).map(drop)
    }

    fn require(&self, acceptable: bool) -> Result<()> {
        if acceptable { Ok(()) } else { Err(self.problem("syntax error")) }
    }

    fn problem(&self, what: &str) -> Error {
        let error = match self.token() {
            Token { kind: TokenKind::End, .. } => error!(SYNTAX_ERROR, "{what} at end of input"),
            Token { text, .. } => error!(SYNTAX_ERROR, "{what} at or near \"{text}\""),
        };
        error.context(format!(
            "compilation of PL/pgSQL function \"{}\" near line {}",
            self.frame.name,
            self.token().line
        ))
    }

    fn name(&mut self) -> Result<String> {
        let name = self.token().name.clone().ok_or_else(|| self.problem("syntax error"))?;
        self.at += 1;
        Ok(name)
    }

    fn dotted_name(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?];
        while self.eat(".") {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    fn string(&mut self) -> Result<String> {
        self.require(matches!(self.token().kind, TokenKind::String(_)))?;
        self.at += 1;
        syntax::unquote(self.tokens[self.at - 1].text)
    }

    /// One or more, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    // Names.

    fn open_scope(&mut self, label: Option<String>, is_loop: bool) -> Label {
        self.labels += 1;
        self.scopes.push(Scope { id: self.labels, label, is_loop, names: Vec::new() });
        self.labels
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the routine's own is never closed")
    }

    /// Adds a variable that has no name in any scope yet.
    fn add_variable(&mut self, name: &str, ty: DeclaredType) -> Slot {
        let line = self.token().line;
        self.variables.push(Variable {
            name: name.to_owned(),
            ty,
            is_constant: false,
            not_null: false,
            default: None,
            cursor: None,
            is_used: false,
            line,
        });
        self.variables.len() - 1
    }

    fn declare(&mut self, name: &str, slot: Slot) -> Result<Slot> {
        if self.scope().names.iter().any(|(known, _)| known == name) {
            return Err(self.problem(&format!("duplicate declaration of \"{name}\"")));
        }
        self.scope().names.push((name.to_owned(), slot));
        Ok(slot)
    }

    fn declare_new(&mut self, name: &str, ty: DeclaredType) -> Result<Slot> {
        let slot = self.add_variable(name, ty);
        self.declare(name, slot)
    }

    /// The variable that a dotted name starts with, and how many of its parts name that.
    fn find(&mut self, parts: &[String]) -> Option<(Slot, usize)> {
        let found = self.scopes.iter().rev().find_map(|scope| {
            let named = |name: &String| scope.names.iter().rfind(|(known, _)| known == name).map(|&(_, slot)| slot);
            let qualified = if scope.label.as_ref() == Some(&parts[0]) { parts.get(1).and_then(named) } else { None };
            qualified.map(|slot| (slot, 2)).or_else(|| Some((named(&parts[0])?, 1)))
        });
        if let Some((slot, _)) = found {
            self.variables[slot].is_used = true;
        }
        found
    }

    /// Takes the name of a variable, if one is there, and leaves any fields.
    fn variable(&mut self) -> Option<Slot> {
        let start = self.at;
        let found = self.dotted_name().ok().and_then(|parts| self.find(&parts));
        self.at = start + found.map_or(0, |(_, parts)| 2 * parts - 1);
        found.map(|(slot, _)| slot)
    }

    fn known_variable(&mut self) -> Result<Slot> {
        self.require(self.token().name.is_some())?;
        self.variable().ok_or_else(|| error!(SYNTAX_ERROR, "\"{}\" is not a known variable", self.token().text))
    }

    fn require_writable(&self, slot: Slot) -> Result<Slot> {
        if self.variables[slot].is_constant {
            bail!(ERROR_IN_ASSIGNMENT, "variable \"{}\" is declared CONSTANT", self.variables[slot].name);
        }
        Ok(slot)
    }

    fn target(&mut self) -> Result<AssignTarget> {
        let slot = self.known_variable().and_then(|slot| self.require_writable(slot))?;
        Ok(AssignTarget { slot, field: self.eat(".").then(|| self.name()).transpose()? })
    }

    // Pieces of SQL.

    /// Passes over tokens up to a semicolon, or to one of `ends` outside any brackets.
    fn skip_until(&mut self, ends: &[&str]) -> Result<Range<usize>> {
        let start = self.at;
        let mut depth = 0;
        let mut cases = 0usize;
        while depth > 0
            || !((cases == 0 && self.is_at(ends) && self.tokens[self.at - 1].text != ".") || self.is(0, ";"))
        {
            match self.token().kind {
                TokenKind::Char(b'(' | b'[') => depth += 1,
                TokenKind::Char(b')' | b']') if depth > 0 => depth -= 1,
                TokenKind::Char(b')' | b']' | b';') => return Err(self.problem("mismatched parentheses")),
                TokenKind::End => return Err(self.problem("syntax error")),
                _ if depth > 0 || self.tokens[self.at - 1].text == "." => {}
                _ if self.is(0, "case") && !ends.is_empty() => cases += 1,
                _ if self.is(0, "end") => cases = cases.saturating_sub(1),
                _ => {}
            }
            self.at += 1;
        }
        if self.at == start { Err(self.problem("missing expression")) } else { Ok(start..self.at) }
    }

    fn source(&self, tokens: Range<usize>) -> &'a str {
        let Some(last) = self.tokens[tokens.clone()].last() else { return "" };
        &self.text[self.tokens[tokens.start].start..last.start + last.text.len()]
    }

    /// `text` holds these tokens, which may name variables.
    fn snippet(&mut self, text: String, tokens: Range<usize>) -> SnippetId {
        let mentioned: std::collections::HashSet<_> =
            self.tokens[tokens].iter().filter_map(|token| token.name.as_ref()).collect();
        let mut names = Vec::new();
        for scope in self.scopes.iter().rev() {
            for (name, slot) in scope.names.iter().rev().filter(|(name, _)| mentioned.contains(name)) {
                self.variables[*slot].is_used = true;
                names.push(VariableName {
                    owner: scope.label.clone().unwrap_or_default(),
                    name: name.clone(),
                    slot: *slot,
                });
            }
        }
        self.snippets.push(Snippet { text, is_for_cursor: false, target: None, names });
        self.snippets.len() - 1
    }

    /// Lets a snippet name a variable as `$0`.
    fn with_subject(&mut self, sql: SnippetId, slot: Slot) -> SnippetId {
        self.snippets[sql].names.push(VariableName { owner: String::new(), name: "$0".to_owned(), slot });
        sql
    }

    fn expression_of(&mut self, tokens: Range<usize>) -> SnippetId {
        self.snippet(format!("SELECT {}", self.source(tokens.clone())), tokens)
    }

    fn expression(&mut self, ends: &[&str]) -> Result<SnippetId> {
        self.skip_until(ends).map(|tokens| self.expression_of(tokens))
    }

    fn query(&mut self, ends: &[&str]) -> Result<SnippetId> {
        self.skip_until(ends).map(|tokens| self.snippet(self.source(tokens.clone()).to_owned(), tokens))
    }

    /// An expression that `word` introduces, if it is there.
    fn expression_after(&mut self, word: &str, ends: &[&str]) -> Result<Option<SnippetId>> {
        self.eat(word).then(|| self.expression(ends)).transpose()
    }
}
