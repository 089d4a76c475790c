//! Parses the simple statements: those that contain no other statements.

use std::ops::Range;

use base::{Result, Severity, bail};
use syntax::TokenKind;
use syntax::ast::FetchDirection;

use super::Parser;
use crate::tree::{AssignTarget, DiagnosticsItem, OpenCursor, Raise, Slot, Source, StatementKind};

/// Each diagnostics item, with its names in RAISE and in GET DIAGNOSTICS.
const ITEMS: &[(DiagnosticsItem, &str, &str)] = &[
    (DiagnosticsItem::RowCount, "", "row_count"),
    (DiagnosticsItem::RoutineOid, "", "pg_routine_oid"),
    (DiagnosticsItem::CallStack, "", "pg_context"),
    (DiagnosticsItem::Code, "errcode", "returned_sqlstate"),
    (DiagnosticsItem::Message, "message", "message_text"),
    (DiagnosticsItem::Detail, "detail", "pg_exception_detail"),
    (DiagnosticsItem::Hint, "hint", "pg_exception_hint"),
    (DiagnosticsItem::Context, "", "pg_exception_context"),
    (DiagnosticsItem::Schema, "schema", "schema_name"),
    (DiagnosticsItem::Table, "table", "table_name"),
    (DiagnosticsItem::Column, "column", "column_name"),
    (DiagnosticsItem::DataType, "datatype", "pg_datatype_name"),
    (DiagnosticsItem::Constraint, "constraint", "constraint_name"),
];

impl Parser<'_> {
    /// `None`, with nothing taken, if this is no assignment.
    pub(super) fn assignment(&mut self) -> Result<Option<StatementKind>> {
        let start = self.at;
        let is_assignment = self.dotted_name().is_ok() && self.is_at(&[":=", "=", "["]);
        self.at = start;
        if !is_assignment {
            return Ok(None);
        }
        let slot = self.known_variable().and_then(|slot| self.require_writable(slot))?;
        let path = if self.is_at(&[":=", "="]) { self.at..self.at } else { self.skip_until(&[":=", "="])? };
        self.one_of(&[":=", "="])?;
        let (value, steps) = (self.skip_until(&[])?, &self.tokens[path.clone()]);
        if steps.is_empty() || matches!(steps, [dot, _] if dot.text == ".") {
            let field = steps.last().and_then(|field| field.name.clone());
            let sql = self.expression_of(value);
            self.snippets[sql].target = field.is_none().then_some(slot);
            return Ok(Some(StatementKind::Assign(AssignTarget { slot, field }, sql)));
        }
        let subscripts = self.plain_subscripts(path.clone());
        let general = self.snippet(format!("$0{}", self.source(path.start..value.end)), path.start..value.end);
        let general = self.with_subject(general, slot);
        Ok(Some(match subscripts {
            Some(subscripts) => StatementKind::AssignItem {
                subscripts: subscripts.into_iter().map(|tokens| self.expression_of(tokens)).collect(),
                value: self.expression_of(value),
                array: slot,
                general,
            },
            None => StatementKind::Assign(AssignTarget { slot, field: None }, general),
        }))
    }

    /// The tokens within each pair of brackets, if a path is `[i][j]...` with no slice or field.
    fn plain_subscripts(&self, path: Range<usize>) -> Option<Vec<Range<usize>>> {
        let (mut subscripts, mut depth, mut start) = (Vec::new(), 0, 0);
        for at in path {
            match (self.tokens[at].text, depth) {
                ("[", 0) => (depth, start) = (1, at + 1),
                (_, 0) | (":", 1) => return None,
                ("[", _) => depth += 1,
                ("]", _) => {
                    depth -= 1;
                    if depth == 0 {
                        subscripts.push(start..at);
                    }
                }
                _ => {}
            }
        }
        (depth == 0 && subscripts.len() <= types::MAX_DIMENSIONS).then_some(subscripts)
    }

    pub(super) fn simple_statement(&mut self) -> Result<StatementKind> {
        self.require(self.token().kind == TokenKind::Word)?;
        let words =
            ["raise", "assert", "perform", "execute", "get", "open", "fetch", "move", "close", "commit", "rollback"];
        match self.eat_one_of(&words) {
            Some("raise") => self.raise().map(StatementKind::Raise),
            Some("assert") => Ok(StatementKind::Assert {
                condition: self.expression(&[","])?,
                message: self.expression_after(",", &[])?,
            }),
            Some("perform") => self.expression(&[]).map(StatementKind::Perform),
            Some("execute") => self.execute(),
            Some("get") => self.diagnostics(),
            Some("open") => self.open().map(StatementKind::Open),
            Some("close") => self.known_variable().map(StatementKind::Close),
            Some(word @ ("fetch" | "move")) => self.fetch(word == "fetch"),
            Some(word) => {
                let mut chain = false;
                if self.eat("and") {
                    chain = !self.eat("no");
                    self.expect("chain")?;
                }
                Ok(StatementKind::EndTransaction { commit: word == "commit", chain })
            }
            None => self.sql_statement(),
        }
    }

    /// Parses the targets after INTO. Also says whether it is STRICT.
    fn destination(&mut self) -> Result<(Vec<AssignTarget>, bool)> {
        let is_strict = self.eat("strict");
        Ok((self.list(Self::target)?, is_strict))
    }

    /// Parses a statement of SQL, and cuts any INTO out of it. The body of a routine that it defines may hold semicolons.
    fn sql_statement(&mut self) -> Result<StatementKind> {
        let defines_routine =
            self.is(0, "create") && (1..4).any(|at| self.is(at, "function") || self.is(at, "procedure"));
        let start = self.at;
        let is_import = self.is(0, "import");
        let mut into = None;
        let mut depth = 0usize;
        while depth > 0 || !self.is(0, ";") {
            let follows =
                |words: &[&str]| words.iter().any(|word| self.tokens[self.at - 1].text.eq_ignore_ascii_case(word));
            if self.is(0, "into") && !is_import && !follows(&["insert", "merge", "."]) {
                let first = self.at;
                self.at += 1;
                if into.replace((self.destination()?, first..self.at)).is_some() {
                    return Err(self.problem("INTO specified more than once"));
                }
                continue;
            } else if self.is(0, "(") || (defines_routine && self.is_at(&["begin", "case"])) {
                depth += 1;
            } else if self.is(0, ")") || (defines_routine && self.is(0, "end")) {
                depth = depth.saturating_sub(1);
            }
            self.require(self.token().kind != TokenKind::End)?;
            self.at += 1;
        }
        let ((into, is_strict), cut) = into.unwrap_or((Default::default(), self.at..self.at));
        let text = format!("{} {}", self.source(start..cut.start), self.source(cut.end..self.at));
        Ok(StatementKind::Run {
            source: Source::Static(self.snippet(text.trim_end().to_owned(), start..self.at)),
            into,
            is_strict,
        })
    }

    fn execute(&mut self) -> Result<StatementKind> {
        let text = self.expression(&["into", "using"])?;
        let mut using = Vec::new();
        let mut destination = None;
        loop {
            if destination.is_none() && self.eat("into") {
                destination = Some(self.destination()?);
            } else if using.is_empty() && self.eat("using") {
                using = self.list(|p| p.expression(&[",", "into"]))?;
            } else {
                let (into, is_strict) = destination.unwrap_or_default();
                return Ok(StatementKind::Run { source: Source::Dynamic { text, using }, into, is_strict });
            }
        }
    }

    /// A query, or EXECUTE and what gives one.
    pub(super) fn row_source(&mut self, ends: &[&str]) -> Result<Source> {
        if !self.eat("execute") {
            return self.query(ends).map(Source::Static);
        }
        let text = self.expression(&[ends, &["using"]].concat())?;
        let using = self.eat("using").then(|| self.list(|p| p.expression(&[ends, &[","]].concat()))).transpose()?;
        Ok(Source::Dynamic { text, using: using.unwrap_or_default() })
    }

    fn item(
        &mut self,
        name: fn(&(DiagnosticsItem, &'static str, &'static str)) -> &'static str,
        what: &str,
    ) -> Result<DiagnosticsItem> {
        let found = ITEMS.iter().find(|item| !name(item).is_empty() && self.eat(name(item)));
        found.map(|item| item.0).ok_or_else(|| self.problem(&format!("unrecognized {what}")))
    }

    fn raise(&mut self) -> Result<Raise> {
        if self.is(0, ";") {
            return Ok(Raise::default());
        }
        let levels = [
            ("debug", Severity::Debug),
            ("log", Severity::Log),
            ("info", Severity::Info),
            ("notice", Severity::Notice),
            ("warning", Severity::Warning),
            ("exception", Severity::Error),
        ];
        let severity = levels.into_iter().find(|(word, _)| self.eat(word)).map_or(Severity::Error, |level| level.1);
        let mut raise = Raise { severity: Some(severity), ..Raise::default() };
        if let TokenKind::String(_) = self.token().kind {
            let (format, mut arguments) = (self.string()?, Vec::new());
            while let Some(argument) = self.expression_after(",", &[",", "using"])? {
                arguments.push(argument);
            }
            let places = format.replace("%%", "").matches('%').count();
            if places != arguments.len() {
                bail!(
                    SYNTAX_ERROR,
                    "too {} parameters specified for RAISE",
                    if places < arguments.len() { "many" } else { "few" }
                );
            }
            raise.format = Some((format, arguments));
        } else if !self.is(0, "using") {
            raise.condition = Some(self.condition().map(|(codes, written)| (codes[0], written))?);
        }
        if self.eat("using") {
            raise.options = self.list(|p| {
                let item = p.item(|item| item.1, "RAISE statement option")?;
                p.one_of(&["=", ":="]).and_then(|_| p.expression(&[","])).map(|value| (item, value))
            })?;
        }
        Ok(raise)
    }

    fn diagnostics(&mut self) -> Result<StatementKind> {
        let is_stacked = self.eat_one_of(&["current", "stacked"]) == Some("stacked");
        self.expect("diagnostics")?;
        let items = self.list(|p| {
            let target = p.target()?;
            p.one_of(&["=", ":="])?;
            let name = p.token().text.to_uppercase();
            let item = p.item(|item| item.2, "GET DIAGNOSTICS item")?;
            if item != DiagnosticsItem::CallStack
                && is_stacked == matches!(item, DiagnosticsItem::RowCount | DiagnosticsItem::RoutineOid)
            {
                bail!(
                    SYNTAX_ERROR,
                    "diagnostics item {name} is not allowed in GET {} DIAGNOSTICS",
                    if is_stacked { "STACKED" } else { "CURRENT" }
                );
            }
            Ok((target, item))
        })?;
        Ok(StatementKind::Diagnostics { is_stacked, items })
    }

    fn open(&mut self) -> Result<OpenCursor> {
        let cursor = self.known_variable()?;
        if self.variables[cursor].cursor.is_some() {
            return self.bound_opening(cursor);
        }
        let scroll = self.scroll()?;
        self.expect("for")?;
        let source = if self.is(0, "execute") { self.row_source(&[])? } else { Source::Static(self.cursor_query()?) };
        Ok(OpenCursor { cursor, arguments: Vec::new(), source, scroll })
    }

    /// Takes the arguments of a cursor that was declared with its query.
    pub(super) fn bound_opening(&mut self, cursor: Slot) -> Result<OpenCursor> {
        let name = self.variables[cursor].name.clone();
        let bound = self.variables[cursor].cursor.as_ref().expect("it is bound");
        let parameters = bound.parameters.clone();
        let query = bound.query;
        let scroll = bound.scroll;
        let mut arguments: Vec<(Slot, _)> = Vec::new();
        while self.eat(if arguments.is_empty() { "(" } else { "," }) {
            let mut slot = parameters.get(arguments.len()).copied();
            if self.peek(1).kind == TokenKind::Arrow {
                let named = self.name()?;
                (slot, self.at) =
                    (parameters.iter().copied().find(|&slot| self.variables[slot].name == named), self.at + 1);
            }
            match slot.filter(|&slot| arguments.iter().all(|given| given.0 != slot)) {
                Some(slot) => arguments.push((slot, self.expression(&[",", ")"])?)),
                None => bail!(SYNTAX_ERROR, "cursor \"{name}\" has no such argument, or is given it twice"),
            }
        }
        if arguments.len() < parameters.len() {
            bail!(SYNTAX_ERROR, "not enough arguments for cursor \"{name}\"");
        } else if !arguments.is_empty() {
            self.expect(")")?;
        }
        Ok(OpenCursor { cursor, arguments, source: Source::Static(query), scroll })
    }

    fn fetch(&mut self, returns_row: bool) -> Result<StatementKind> {
        use FetchDirection::{Absolute, Count, Relative};
        let word = self.eat_one_of(&["next", "prior", "first", "last", "absolute", "relative", "forward", "backward"]);
        let sign = if word == Some("backward") { -1 } else { 1 };
        let is_at_cursor = |p: &mut Self| {
            let (start, found) = (p.at, p.variable().is_some() && p.is_at(&["into", ";"]));
            p.at = start;
            found || p.is_at(&["from", "in"])
        };
        let (motion, is_counted) = match word {
            Some("next") => (Count(1), false),
            Some("prior") => (Count(-1), false),
            Some("first") => (Absolute(1), false),
            Some("last") => (Absolute(-1), false),
            Some("absolute") => (Absolute(1), true),
            Some("relative") => (Relative(1), true),
            _ if self.eat("all") => (Count(sign * i64::MAX), false),
            _ => (Count(sign), !is_at_cursor(self)),
        };
        let count = is_counted.then(|| self.expression(&["from", "in"])).transpose()?;
        self.eat_one_of(&["from", "in"]);
        let cursor = self.known_variable()?;
        if returns_row && matches!(motion, Count(steps) if is_counted || steps.abs() > 1) {
            bail!(FEATURE_NOT_SUPPORTED, "FETCH statement cannot return multiple rows");
        }
        let into = if returns_row { self.expect("into").and_then(|()| self.list(Self::target))? } else { Vec::new() };
        Ok(StatementKind::Fetch { cursor, motion, count, into })
    }
}
