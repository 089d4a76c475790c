//! Tells statements apart, and parses those of control flow.

use base::{Result, bail};
use types::Type;

use super::Parser;
use crate::tree::{AssignTarget, DeclaredType, LoopKind, Statement, StatementKind};

impl Parser<'_> {
    /// Parses statements up to a word that ends a list of them.
    pub(super) fn statements(&mut self) -> Result<Vec<Statement>> {
        base::stack::check()?;
        let mut list = Vec::new();
        while !self.is_at(&["end", "else", "elsif", "elseif", "when", "exception"]) {
            let (label, line) = (self.label()?, self.token().line);
            list.push(Statement { kind: self.statement(label)?, line });
            self.expect(";")?;
        }
        Ok(list)
    }

    fn statement(&mut self, label: Option<String>) -> Result<StatementKind> {
        if self.is_at(&["declare", "begin"]) {
            return self.block(label);
        } else if self.is_at(&["loop", "while", "for", "foreach"]) {
            return self.loop_statement(label);
        }
        self.require(label.is_none())?;
        if let Some(assignment) = self.assignment()? {
            return Ok(assignment);
        }
        match self.eat_one_of(&["if", "case", "exit", "continue", "return", "null"]) {
            Some("if") => self.if_statement(),
            Some("case") => self.case_statement(),
            Some("return") => self.return_statement(),
            Some("null") => Ok(StatementKind::Nothing),
            Some(word) => self.exit(word == "continue"),
            None => self.simple_statement(),
        }
    }

    fn ending(&mut self, word: &'static str) -> Result<Option<Vec<Statement>>> {
        let otherwise = self.eat("else").then(|| self.statements()).transpose()?;
        self.expect("end").and_then(|()| self.expect(word)).map(|()| otherwise)
    }

    fn if_statement(&mut self) -> Result<StatementKind> {
        let mut arms = Vec::new();
        while arms.is_empty() || self.eat_one_of(&["elsif", "elseif"]).is_some() {
            let condition = self.expression(&["then"])?;
            self.expect("then")?;
            arms.push((condition, self.statements()?));
        }
        Ok(StatementKind::If { subject: None, is_case: false, arms, otherwise: self.ending("if")? })
    }

    fn case_statement(&mut self) -> Result<StatementKind> {
        let value = (!self.is(0, "when")).then(|| self.expression(&["when"])).transpose()?;
        let subject = value.map(|value| (self.add_variable("", DeclaredType::Known(Type::INT4)), value));
        let mut arms = Vec::new();
        while arms.is_empty() || self.is(0, "when") {
            let tokens = self.expect("when").and_then(|()| self.skip_until(&["then"]))?;
            let condition = match subject {
                Some((slot, _)) => {
                    let test = self.snippet(format!("SELECT $0 IN ({})", self.source(tokens.clone())), tokens);
                    self.with_subject(test, slot)
                }
                None => self.expression_of(tokens),
            };
            self.expect("then")?;
            arms.push((condition, self.statements()?));
        }
        Ok(StatementKind::If { subject, is_case: true, arms, otherwise: self.ending("case")? })
    }

    fn loop_statement(&mut self, label: Option<String>) -> Result<StatementKind> {
        let label = self.open_scope(label, true);
        let driver = match self.eat_one_of(&["while", "for", "foreach"]) {
            None => LoopKind::Endless,
            Some("while") => LoopKind::While(self.expression(&["loop"])?),
            Some("for") => self.for_driver()?,
            Some(_) => {
                let (targets, mut slice) = (self.list(Self::target)?, 0);
                if self.eat("slice") {
                    slice = self.token().text.parse().map_err(|_| self.problem("syntax error"))?;
                    self.at += 1;
                }
                self.expect("in").and_then(|()| self.expect("array"))?;
                LoopKind::Items { targets, slice, array: self.expression(&["loop"])? }
            }
        };
        self.expect("loop")?;
        let body = self.statements()?;
        self.expect("end").and_then(|()| self.expect("loop"))?;
        self.close_scope().map(|()| StatementKind::Loop { label, driver, body })
    }

    /// What follows IN decides whether the loop declares its variable.
    fn for_driver(&mut self) -> Result<LoopKind> {
        let names = self.skip_until(&["in"])?;
        self.expect("in")?;
        let start = self.at;
        let own = |p: &mut Self, ty| match &p.tokens[names.clone()] {
            [super::Token { name: Some(name), .. }] => p.declare_new(&name.clone(), DeclaredType::Known(ty)),
            _ => bail!(SYNTAX_ERROR, "this FOR loop must have only one target variable"),
        };
        if let Some(cursor) = self.variable().filter(|&slot| self.variables[slot].cursor.is_some()) {
            let opening = self.bound_opening(cursor)?;
            return Ok(LoopKind::Cursor {
                targets: vec![AssignTarget { slot: own(self, Type::RECORD)?, field: None }],
                opening,
            });
        }
        self.at = start;
        let (reverse, first) = (self.eat("reverse"), self.skip_until(&["..", "loop"])?);
        if self.eat("..") {
            let bounds = [self.expression_of(first), self.expression(&["by", "loop"])?];
            let step = self.expression_after("by", &["loop"])?;
            return Ok(LoopKind::Count { counter: own(self, Type::INT4)?, bounds, step, reverse });
        } else if reverse {
            bail!(SYNTAX_ERROR, "cannot specify REVERSE in query FOR loop");
        }
        self.at = names.start;
        let targets = self.list(Self::target)?;
        self.expect("in")?;
        Ok(LoopKind::Rows { targets, source: self.row_source(&["loop"])? })
    }

    fn exit(&mut self, continues: bool) -> Result<StatementKind> {
        let name = (!self.is_at(&["when", ";"])).then(|| self.name()).transpose()?;
        let fits = |scope: &&super::Scope| if name.is_some() { scope.label == name } else { scope.is_loop };
        let label = match (self.scopes.iter().rfind(fits), &name) {
            (Some(scope), _) if scope.is_loop || !continues => scope.id,
            (Some(_), Some(name)) => bail!(SYNTAX_ERROR, "block label \"{name}\" cannot be used in CONTINUE"),
            (None, Some(name)) => bail!(
                SYNTAX_ERROR,
                "there is no label \"{name}\" attached to any block or loop enclosing this statement"
            ),
            _ if continues => bail!(SYNTAX_ERROR, "CONTINUE cannot be used outside a loop"),
            _ => bail!(SYNTAX_ERROR, "EXIT cannot be used outside a loop, unless it has a label"),
        };
        Ok(StatementKind::Exit { label, continues, condition: self.expression_after("when", &[])? })
    }

    fn return_statement(&mut self) -> Result<StatementKind> {
        let (frame, form) = (self.frame, self.eat_one_of(&["next", "query"]));
        let has_value = !self.is(0, ";");
        let problem = match form {
            Some(form) if !frame.returns_set => {
                format!("cannot use RETURN {} in a non-SETOF function", form.to_uppercase())
            }
            Some("query") => return self.row_source(&[]).map(StatementKind::ReturnQuery),
            None if has_value && frame.is_procedure => {
                bail!(SYNTAX_ERROR, "RETURN cannot have a parameter in a procedure")
            }
            None if has_value && frame.returns_set => {
                "RETURN cannot have a parameter in function returning set".to_owned()
            }
            None if has_value && frame.is_void => {
                "RETURN cannot have a parameter in function returning void".to_owned()
            }
            _ if has_value && frame.has_outputs => {
                "RETURN cannot have a parameter in function with OUT parameters".to_owned()
            }
            Some(_) => {
                return (!frame.has_outputs).then(|| self.expression(&[])).transpose().map(StatementKind::ReturnNext);
            }
            None if frame.has_outputs || frame.is_void || frame.returns_set => return Ok(StatementKind::Return(None)),
            None => return self.expression(&[]).map(|value| StatementKind::Return(Some(value))),
        };
        bail!(DATATYPE_MISMATCH, "{problem}")
    }
}
