//! Functions, procedures and aggregates.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    pub(super) fn function_name(&mut self) -> Result<QualifiedName<'a>> {
        self.require(self.at_function_name() || (self.at_ident() && !self.next_is_char(b'(')))?;
        let first = self.label()?;
        self.qualified_name_from(first)
    }

    pub(super) fn routine_name(&mut self, kind: ObjectKind) -> Result<ObjectName<'a>> {
        let name = self.function_name()?;
        let parameters = match kind {
            ObjectKind::Aggregate => Some(self.aggregate_parameters()?),
            _ if self.at_char(b'(') => Some(self.parameters()?),
            _ => None,
        };
        Ok(ObjectName { kind, name, parameters })
    }

    fn parameters(&mut self) -> Result<&'a [Parameter<'a>]> {
        self.parenthesized_list_or_none(Self::parameter)
    }

    fn aggregate_parameters(&mut self) -> Result<&'a [Parameter<'a>]> {
        self.parenthesized(|p| {
            let direct = if p.eat_char(b'*') || p.at(ORDER) { &[][..] } else { p.list(Self::parameter)? };
            if p.eat_phrase(&[ORDER, BY])? {
                p.list(Self::parameter)?;
                p.note_unsupported("a user-defined ordered-set aggregate");
            }
            Ok(direct)
        })
    }

    fn parameter_mode(&mut self) -> Option<ParameterMode> {
        use ParameterMode::*;
        if self.eat_pair(IN, OUT) {
            return Some(InOut);
        }
        self.eat_one_of(&[(IN, In), (OUT, Out), (INOUT, InOut), (VARIADIC, Variadic)])
    }

    fn parameter(&mut self) -> Result<Parameter<'a>> {
        let mode = self.parameter_mode();
        let type_follows =
            matches!(self.peek(1).kind, TokenKind::Word | TokenKind::QuotedName | TokenKind::UnicodeName)
                && !matches!(self.next_keyword(), Some(DEFAULT | ARRAY | ORDER | PRECISION));
        let name = if self.at_function_name() && type_follows { Some(self.label()?.name) } else { None };
        let mode = mode.or_else(|| self.parameter_mode()).unwrap_or(ParameterMode::In);
        let ty = self.declared_type()?;
        let default = if self.eat(DEFAULT) || self.eat_char(b'=') { Some(self.source_expr(Self::expr)?) } else { None };
        Ok(Parameter { name, mode, ty, default })
    }

    fn declared_type(&mut self) -> Result<DeclaredType<'a>> {
        let written = self.type_name()?;
        if written.name.schema.is_some() && self.eat_char(b'%') {
            return self.expect(TYPE).map(|()| DeclaredType::OfColumn(written.name));
        }
        Ok(DeclaredType::Named(written))
    }

    pub(super) fn create_routine(&mut self, replace: bool) -> Result<Command<'a>> {
        let is_procedure = self.expect_one_of(&[(FUNCTION, false), (PROCEDURE, true)])?;

        let name = self.function_name()?;
        let mut parameters = self.parameters()?;
        let (mut result, mut returns_set) = (None, false);
        if !is_procedure && self.eat_pair(RETURNS, TABLE) {
            let columns = self.parenthesized_list(|p| {
                p.require(p.at_function_name())?;
                let name = Some(p.label()?.name);
                Ok(Parameter { name, mode: ParameterMode::Table, ty: p.declared_type()?, default: None })
            })?;
            (parameters, returns_set) = (self.slice(&[parameters, columns].concat()), true);
        } else if !is_procedure && self.next_keyword() != Some(NULL) && self.eat(RETURNS) {
            (returns_set, result) = (self.eat(SETOF), Some(self.declared_type()?));
        }
        let options = self.routine_options()?;
        let body = self.routine_body()?;
        let create = CreateRoutine { name, replace, is_procedure, parameters, result, returns_set, options, body };
        Ok(Command::CreateRoutine(create))
    }

    pub(super) fn alter_routine(&mut self, object: ObjectName<'a>) -> Result<Command<'a>> {
        if matches!(self.keyword, Some(DEPENDS | NO)) {
            return self.skip_unsupported_command("depends", "an extension");
        }
        let options = self.routine_options()?;
        self.require(!options.is_empty())?;
        self.eat(RESTRICT);
        Ok(Command::AlterRoutine { object, options })
    }

    fn routine_options(&mut self) -> Result<&'a [RoutineOption<'a>]> {
        use self::Volatility::{Immutable, Stable, Volatile};
        use RoutineOption as Is;
        let mut options = self.vec();
        loop {
            let by_one_word = [
                (IMMUTABLE, Is::Volatility(Immutable)),
                (STABLE, Is::Volatility(Stable)),
                (VOLATILE, Is::Volatility(Volatile)),
                (STRICT, Is::Strict(true)),
                (LEAKPROOF, Is::Leakproof(true)),
                (WINDOW, Is::Window),
            ];
            let word = self.keyword;
            let option = match word {
                Some(SET | RESET) => Is::Setting(self.setting_change()?.expect("it starts here")),
                Some(SUPPORT | TRANSFORM) => {
                    self.skip_unsupported("routine_extra", "this option of a routine", Is::Window)?
                }
                _ if self.eat(AS) => Is::Source(self.list(Self::string)?),
                _ if self.eat(LANGUAGE) => Is::Language(self.set_value()?.as_str()),
                _ if self.eat(COST) => Is::Cost(self.signed_number()?),
                _ if self.eat(ROWS) => Is::Rows(self.signed_number()?),
                _ if self.eat(PARALLEL) => Is::Parallel(self.name()?),
                _ if self.eat_phrase(&[NOT, LEAKPROOF])? => Is::Leakproof(false),
                _ if self.eat_phrase(&[CALLED, ON, NULL, INPUT])? => Is::Strict(false),
                _ if self.eat_phrase(&[RETURNS, NULL, ON, NULL, INPUT])? => Is::Strict(true),
                _ if self.eat_phrase(&[EXTERNAL, SECURITY])? || self.eat(SECURITY) => {
                    Is::SecurityDefiner(self.expect_one_of(&[(DEFINER, true), (INVOKER, false)])?)
                }
                _ => match self.eat_one_of(&by_one_word) {
                    Some(option) => option,
                    None => return Ok(options.into_bump_slice()),
                },
            };
            options.push(option);
        }
    }

    fn routine_body(&mut self) -> Result<Option<&'a [Parsed<'a>]>> {
        let mut statements = self.vec();
        if self.at(RETURN) {
            statements.push(self.located(Self::routine_statement)?);
        } else if self.eat_phrase(&[BEGIN, ATOMIC])? {
            while !self.eat(END) {
                if !self.at_char(b';') {
                    statements.push(self.nested(|p| p.located(Self::routine_statement))?);
                }
                self.expect_char(b';')?;
            }
        } else {
            return Ok(None);
        }
        Ok(Some(statements.into_bump_slice()))
    }

    /// `RETURN x` arrives as `SELECT x`.
    pub(crate) fn routine_statement(&mut self) -> Result<Statement<'a>> {
        let expr = match self.peek(0).kind {
            TokenKind::Param => self.assignment_to_part()?,
            _ if self.eat(RETURN) => self.expr()?,
            _ => return self.statement(),
        };
        Ok(self.select_of(expr))
    }

    fn assignment_to_part(&mut self) -> Result<Expr<'a>> {
        let offset = self.offset();
        let number = self.token_text()[1..].parse().map_err(|_| self.unexpected())?;
        self.advance();
        let whole = self.alloc(Expr { kind: ExprKind::Param(number), offset });
        let path = self.path()?;
        let is_assignment = self.advance_if(matches!(self.token_text(), ":=" | "="));
        self.require(is_assignment)?;
        Ok(Expr { kind: ExprKind::WithPart { whole, path, part: self.expr_ref()? }, offset })
    }

    /// From after CALL.
    pub(super) fn call_statement(&mut self) -> Result<Statement<'a>> {
        let call = self.call_only()?;
        self.require(matches!(call.kind, ExprKind::Call(_)))?;
        Ok(Statement::Call(self.alloc(self.select_of(call))))
    }

    /// From after DO.
    pub(super) fn do_statement(&mut self) -> Result<Statement<'a>> {
        let (mut body, mut language) = (None, None);
        while body.or(language).is_none() || !self.at_statement_end() {
            let offset = self.offset();
            let earlier = if self.eat(LANGUAGE) {
                language.replace(self.set_value()?.as_str())
            } else {
                body.replace(self.string()?)
            };
            if earlier.is_some() {
                return Err(super::syntax_error("conflicting or redundant options", offset));
            }
        }
        let body = body.ok_or_else(|| base::error!(SYNTAX_ERROR, "no inline code specified"))?;
        Ok(Statement::Do { body, language: language.unwrap_or("plpgsql") })
    }

    fn select_of(&self, expr: Expr<'a>) -> Statement<'a> {
        let select = Select { targets: self.slice(&[SelectItem { expr, alias: None }]), ..Select::default() };
        Statement::Query(self.alloc(Query::of(QueryBody::Select(self.alloc(select)))))
    }

    pub(super) fn create_aggregate(&mut self, replace: bool) -> Result<Command<'a>> {
        self.expect(AGGREGATE)?;
        let name = self.function_name()?;
        let parameters =
            if self.peek(2).kind == TokenKind::Char(b'=') { None } else { Some(self.aggregate_parameters()?) };
        Ok(Command::CreateAggregate(CreateAggregate { name, replace, parameters, attributes: self.attributes()? }))
    }

    /// `(name = value, ...)`
    pub(super) fn attributes(&mut self) -> Result<&'a [(&'a str, Attribute<'a>)]> {
        self.parenthesized_list(|p| {
            let name = p.label()?.name;
            if !p.eat_char(b'=') {
                return Ok((name, Attribute::Absent));
            }
            let value = if p.at_string() || (p.at_number() && !matches!(p.peek(1).kind, TokenKind::Char(b',' | b')'))) {
                Attribute::Text(p.set_value()?.as_str())
            } else if matches!(p.token.kind, TokenKind::Integer | TokenKind::Decimal) {
                Attribute::Text(p.signed_number()?)
            } else if !p.at_label() || p.at(OPERATOR) {
                let offset = p.offset();
                p.recognize("attribute_operator").map(|()| Attribute::Text(p.text_since(offset)))?
            } else if p.at_unreserved_word() && !p.at(NONE) {
                Attribute::Name(p.type_name()?)
            } else {
                Attribute::Text(p.label()?.name)
            };
            Ok((name, value))
        })
    }
}
