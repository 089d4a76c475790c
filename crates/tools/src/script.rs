//! Cuts a script into statements and backslash commands, as its lines arrive.

use std::collections::BTreeMap;
use std::ops::Range;

use syntax::{Lexer, TokenKind};

use crate::shell::Branches;

pub(crate) type Variables = BTreeMap<String, String>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ScriptItem {
    Sql(String),
    /// Without its backslash.
    Command(String),
}

#[derive(Default)]
pub(crate) struct Splitter {
    text: String,
    /// Where the next statement's first token is.
    start: Option<usize>,
    scanned: usize,
    /// Of parentheses, BEGIN ATOMIC, and CASE within that.
    depth: usize,
    is_atomic: bool,
    follows_begin: bool,
    /// How much of the end of the text is still as the script has it. What a variable has put in is not expanded again.
    unexpanded: usize,
    /// SQL in a branch that is skipped is dropped, even in the middle of a statement.
    pub branches: Branches,
}

impl Splitter {
    /// Takes whole lines.
    pub fn push(&mut self, lines: &str) {
        if self.start.is_none() {
            self.text.drain(..std::mem::take(&mut self.scanned));
        }
        self.text.push_str(lines);
        self.unexpanded += lines.len();
    }

    pub fn is_at_rest(&self) -> bool {
        self.start.is_none() && self.text[self.scanned..].is_empty()
    }

    /// Ends the statement so far, as `\g` does.
    pub fn take_statement(&mut self) -> Option<String> {
        let start = self.start.take()?;
        (self.depth, self.is_atomic) = (0, false);
        Some(self.text[start..self.scanned].into())
    }

    /// What has no semicolon at the end of the script.
    pub fn finish(&mut self) -> Option<ScriptItem> {
        let done = std::mem::take(self);
        (!done.is_at_rest()).then(|| ScriptItem::Sql(done.text[done.start.unwrap_or(done.scanned)..].into()))
    }

    /// Drops what is left of the line, as after a command that has failed.
    pub fn skip_line(&mut self) {
        self.discard(self.scanned..self.text.trim_end_matches('\n').len().max(self.scanned));
    }

    fn discard(&mut self, range: Range<usize>) {
        if self.start.is_some() {
            self.unexpanded = self.unexpanded.min(self.text.len() - range.end);
            self.text.replace_range(range, "");
        } else {
            self.scanned = range.end;
        }
    }

    pub fn next(&mut self, variables: &Variables) -> Option<ScriptItem> {
        loop {
            let rest = &self.text[self.scanned..];
            let token = Lexer::new(rest).next_token();
            let (word, at) = (token.text(rest), self.scanned + token.start as usize);
            match token.kind {
                TokenKind::End => {
                    self.scanned = self.text.len();
                    return None;
                }
                // A later line may close it.
                TokenKind::Invalid(flaw) if flaw.message().starts_with("unterminated") => return None,
                // These two are taken as they are, and neither end a statement nor name a variable.
                _ if word == "\\" && self.text[at + 1..].starts_with([';', ':']) && !self.branches.is_skipping() => {
                    self.text.remove(at);
                    self.start.get_or_insert(at);
                    self.scanned = at + 1;
                    continue;
                }
                _ if word == "\\" => {
                    let (command, len) = command_at(&self.text[at + 1..]);
                    let command = command.to_owned();
                    self.discard(at..at + 1 + len);
                    return Some(ScriptItem::Command(command));
                }
                _ if self.branches.is_skipping() => {
                    self.discard(self.scanned..self.scanned + token.end as usize);
                    continue;
                }
                _ if word == ":"
                    && self.text.len() - at <= self.unexpanded
                    && let Some((value, len)) = expand(&self.text[at..], variables) =>
                {
                    self.unexpanded = self.text.len() - (at + len);
                    self.text.replace_range(at..at + len, &value);
                    continue;
                }
                _ => self.scanned += token.end as usize,
            }
            let (start, is) = (*self.start.get_or_insert(at), |other: &str| word.eq_ignore_ascii_case(other));
            let opens_body = std::mem::replace(&mut self.follows_begin, is("begin")) && is("atomic");
            self.is_atomic |= opens_body;
            if is("(") || opens_body || self.is_atomic && is("case") {
                self.depth += 1;
            } else if is(")") || self.is_atomic && is("end") {
                self.depth = self.depth.saturating_sub(1);
            } else if is(";") && self.depth == 0 {
                (self.start, self.is_atomic) = (None, false);
                return Some(ScriptItem::Sql(self.text[start..self.scanned].into()));
            }
        }
    }
}

/// The command that the text begins with, and how much of the text it takes. It ends with its line, or at a backslash outside
/// quotes. Two backslashes only separate it from what follows.
fn command_at(text: &str) -> (&str, usize) {
    let line = text.split('\n').next().unwrap_or_default();
    if line.get(..4).is_some_and(|name| name.eq_ignore_ascii_case("copy")) {
        return (line.trim(), line.len());
    }
    let (mut chars, mut quote) = (line.char_indices(), None);
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (None, '\\') => return (line[..at].trim(), if line[at..].starts_with(r"\\") { at + 2 } else { at }),
            (None, '\'' | '"') => quote = Some(c),
            (Some('\''), '\\') => _ = chars.next(),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    (line.trim(), line.len())
}

/// If the text begins with `:name`, `:'name'` or `:"name"` of a variable that is set: what that stands for, and its length.
/// `:{?name}` stands for whether it is set.
pub(crate) fn expand(text: &str, variables: &Variables) -> Option<(String, usize)> {
    let rest = text.strip_prefix(':')?;
    if let Some((name, _)) = rest.strip_prefix("{?").and_then(|rest| rest.split_once('}')) {
        return Some((if variables.contains_key(name) { "TRUE" } else { "FALSE" }.into(), 4 + name.len()));
    }
    let quote = rest.chars().next().filter(|c| ['\'', '"'].contains(c));
    let rest = &rest[usize::from(quote.is_some())..];
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
    let value = variables.get(name)?;
    match quote {
        None => Some((value.clone(), 1 + name.len())),
        Some(quote) if !after.starts_with(quote) => None,
        Some('"') => Some((format!("\"{}\"", value.replace('"', "\"\"")), 3 + name.len())),
        Some(_) if value.contains('\\') => Some((format!(" {}", client::literal(value)), 3 + name.len())),
        Some(_) => Some((format!("'{}'", value.replace('\'', "''")), 3 + name.len())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let whole = [
            "SELECT ';\n;', $a$;\n\\q$a$ /* ;\n */;",
            "CREATE FUNCTION f() BEGIN\nATOMIC SELECT CASE WHEN a THEN 1 END; END;",
            "BEGIN;",
        ];
        let (mut splitter, mut steps) = (Splitter::default(), Vec::new());
        for line in format!("-- ;\n{}\n\\d t\nEND", whole.join(" ")).split_inclusive('\n') {
            splitter.push(line);
            steps.extend(std::iter::from_fn(|| splitter.next(&Variables::new())));
        }
        assert!(
            steps.into_iter().eq(whole
                .map(|sql| ScriptItem::Sql(sql.into()))
                .into_iter()
                .chain([ScriptItem::Command("d t".into())]))
        );
        assert_eq!(splitter.finish(), Some(ScriptItem::Sql("END".into())));
    }

    #[test]
    fn variables_are_expanded_once_and_not_in_strings() {
        let variables = Variables::from([("a".into(), "it's".into()), ("n".into(), ":n".into())]);
        let mut splitter = Splitter::default();
        splitter.push("SELECT :'a', :\"a\", ':a', x::a, y[1:b], :n, :n;");
        let expected = "SELECT 'it''s', \"it's\", ':a', x::a, y[1:b], :n, :n;";
        assert_eq!(splitter.next(&variables), Some(ScriptItem::Sql(expected.into())));
    }
}
