//! Blocks, their declarations and their handlers.

use base::{Result, SqlState, bail};
use types::Type;

use super::Parser;
use crate::tree::{Block, BoundCursor, DeclaredType, Handler, Slot, SnippetId, Statement, StatementKind};

impl Parser<'_> {
    pub(super) fn outer_block(&mut self) -> Result<Statement> {
        let (label, line) = (self.label()?, self.token().line);
        Ok(Statement { kind: self.block(label)?, line })
    }

    pub(super) fn label(&mut self) -> Result<Option<String>> {
        self.eat("<<").then(|| self.name().and_then(|name| self.expect(">>").map(|()| name))).transpose()
    }

    /// Takes any label after an END, and closes the scope that ends there.
    pub(super) fn close_scope(&mut self) -> Result<()> {
        let own = self.scopes.pop().and_then(|scope| scope.label);
        let written = self.token().name.is_some().then(|| self.name());
        match (own, written.transpose()?) {
            (None, Some(end)) => bail!(SYNTAX_ERROR, "end label \"{end}\" specified for unlabeled block"),
            (Some(own), Some(end)) if own != end => {
                bail!(SYNTAX_ERROR, "end label \"{end}\" differs from block's label \"{own}\"")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn block(&mut self, label: Option<String>) -> Result<StatementKind> {
        let (label, mut variables) = (self.open_scope(label, false), Vec::new());
        while self.eat("declare") {
            while !self.is_at(&["begin", "declare"]) {
                variables.extend(self.declaration()?);
                self.expect(";")?;
            }
        }
        self.expect("begin")?;
        let (body, mut handlers, mut error_variables) = (self.statements()?, Vec::new(), [0; 2]);
        if self.eat("exception") {
            error_variables = ["sqlstate", "sqlerrm"].map(|name| {
                let slot = self.add_variable(name, DeclaredType::Known(Type::TEXT));
                self.scope().names.push((name.to_owned(), slot));
                self.variables[slot].is_constant = true;
                slot
            });
            while handlers.is_empty() || self.is(0, "when") {
                handlers.push(self.handler()?);
            }
        }
        self.expect("end")?;
        self.close_scope().map(|()| StatementKind::Block(Block { label, variables, body, handlers, error_variables }))
    }

    fn handler(&mut self) -> Result<Handler> {
        self.expect("when")?;
        let mut conditions = Vec::new();
        while conditions.is_empty() || self.eat("or") {
            if self.eat("others") {
                conditions.push(None)
            } else {
                conditions.extend(self.condition()?.0.into_iter().map(Some))
            }
        }
        self.expect("then")?;
        Ok(Handler { conditions, body: self.statements()? })
    }

    /// The codes that a condition stands for, and how it is written.
    pub(super) fn condition(&mut self) -> Result<(Vec<SqlState>, String)> {
        if self.eat("sqlstate") {
            let code = self.string()?;
            return Ok((vec![SqlState::parse(&code).ok_or_else(|| self.problem("invalid SQLSTATE code"))?], code));
        }
        let name = self.name()?;
        crate::raise::codes_named(&name).map(|codes| (codes, name))
    }

    /// Parses one declaration, and gives its variable. An alias is no variable of its own.
    fn declaration(&mut self) -> Result<Option<Slot>> {
        let name = self.name()?;
        if self.is(1, "for") && self.eat("alias") && self.eat("for") {
            let missing = base::error!(UNDEFINED_OBJECT, "variable \"{}\" does not exist", self.token().text);
            return self.variable().ok_or(missing).and_then(|slot| self.declare(&name, slot)).map(|_| None);
        } else if self.is_at(&["no", "scroll", "cursor"]) {
            return self.cursor_declaration(&name).and_then(|slot| self.declare(&name, slot)).map(Some);
        }
        let is_constant = self.eat("constant");
        let mut ty = self.declared_type(&["collate", "not", ":=", "=", "default"])?;
        if self.eat("collate") {
            let DeclaredType::Named(_, collation) = &mut ty else {
                return Err(base::Error::unsupported("COLLATE after %TYPE"));
            };
            *collation = Some(self.dotted_name()?);
        }
        let not_null = self.eat("not") && self.expect("null").map(|()| true)?;
        let default = self.eat_one_of(&[":=", "=", "default"]).map(|_| self.expression(&[])).transpose()?;
        if not_null && default.is_none() {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "variable \"{name}\" must have a default value, since it's declared NOT NULL"
            );
        }
        let slot = self.declare_new(&name, ty)?;
        let variable = &mut self.variables[slot];
        (variable.is_constant, variable.not_null, variable.default) = (is_constant, not_null, default);
        Ok(Some(slot))
    }

    fn declared_type(&mut self, ends: &[&str]) -> Result<DeclaredType> {
        let (start, parts) = (self.at, self.dotted_name()?);
        if !self.eat("%") {
            self.at = start;
            return self.skip_until(ends).map(|tokens| DeclaredType::Named(self.source(tokens).to_owned(), None));
        }
        let like = match (self.one_of(&["type", "rowtype"])?, self.find(&parts)) {
            ("rowtype", _) => DeclaredType::RowOf(parts),
            (_, Some((slot, used))) if parts.len() <= used + 1 => {
                DeclaredType::LikeVariable(slot, parts.get(used).cloned())
            }
            _ if parts.len() == 1 => bail!(UNDEFINED_OBJECT, "variable \"{}\" does not exist", parts[0]),
            _ => DeclaredType::LikeColumn(parts),
        };
        if self.is_at(&["[", "array"]) {
            self.skip_until(ends).map(|_| DeclaredType::ArrayOf(like.into()))
        } else {
            Ok(like)
        }
    }

    pub(super) fn scroll(&mut self) -> Result<Option<bool>> {
        if self.eat("no") {
            self.expect("scroll").map(|()| Some(false))
        } else {
            Ok(self.eat("scroll").then_some(true))
        }
    }

    pub(super) fn cursor_query(&mut self) -> Result<SnippetId> {
        let query = self.query(&[])?;
        self.snippets[query].is_for_cursor = true;
        Ok(query)
    }

    fn cursor_declaration(&mut self, name: &str) -> Result<Slot> {
        let (scroll, mut parameters) = (self.scroll()?, Vec::new());
        self.expect("cursor")?;
        self.open_scope(Some(name.to_owned()), false);
        if self.eat("(") {
            parameters = self.list(|p| {
                let (name, ty) = (p.name()?, p.declared_type(&[",", ")"])?);
                p.declare_new(&name, ty)
            })?;
            self.expect(")")?;
        }
        self.one_of(&["for", "is"])?;
        let query = self.cursor_query()?;
        let slot = self.add_variable(name, DeclaredType::Known(Type::REFCURSOR));
        self.scopes.pop();
        self.variables[slot].cursor = Some(BoundCursor { parameters, query, scroll });
        Ok(slot)
    }
}
