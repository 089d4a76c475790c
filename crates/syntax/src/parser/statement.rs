//! Tells statements apart, and parses EXPLAIN and those about prepared statements.

use base::Result;

use super::Parser;
use crate::Keyword::{self, *};
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    pub(super) fn statement(&mut self) -> Result<Statement<'a>> {
        let statement = self.statement_of_any_kind()?;
        if let Some((head, _)) = self.into.take() {
            return Err(super::table::misplaced_into(&head));
        }
        Ok(self.unsupported_feature.take().map_or(statement, Statement::Unsupported))
    }

    fn statement_of_any_kind(&mut self) -> Result<Statement<'a>> {
        if matches!(self.keyword, Some(SELECT | INSERT | UPDATE | DELETE | MERGE | WITH | VALUES | TABLE))
            || self.at_char(b'(')
        {
            return self.plannable().map(|statement| self.claim_into(statement));
        }
        let parse: fn(&mut Self) -> Result<Statement<'a>> = match self.keyword {
            Some(PREPARE) if super::is_text_string(self.peek(2)) => {
                return self.transaction().map(Statement::Transaction);
            }
            Some(SET) if self.next_keyword() == Some(CONSTRAINTS) => Self::set_constraints,
            Some(DECLARE) => Self::declare,
            Some(CALL) => Self::call_statement,
            Some(DO) => Self::do_statement,
            Some(LISTEN) => |p| p.name().map(Statement::Listen),
            Some(UNLISTEN) => |p| Ok(Statement::Unlisten(if p.eat_char(b'*') { None } else { Some(p.name()?) })),
            Some(NOTIFY) => |p| {
                Ok(Statement::Notify { channel: p.name()?, payload: if p.eat_char(b',') { p.string()? } else { "" } })
            },
            Some(FETCH) => |p| p.fetch(true),
            Some(MOVE) => |p| p.fetch(false),
            Some(CLOSE) => |p| Ok(Statement::Close(if p.eat(ALL) { None } else { Some(p.name()?) })),
            Some(BEGIN | START | COMMIT | END | ROLLBACK | ABORT | SAVEPOINT | RELEASE) => {
                return self.transaction().map(Statement::Transaction);
            }
            Some(COPY) => Self::copy,
            Some(ALTER) if self.next_keyword() == Some(SYSTEM) => |p| {
                p.advance();
                p.setting_change()?.map(Statement::AlterSystem).ok_or_else(|| p.unexpected())
            },
            Some(SET) => |p| p.set().map(Statement::Set),
            Some(RESET) => |p| p.setting_or_all().map(Statement::Reset),
            Some(SHOW) => |p| p.setting_or_all().map(Statement::Show),
            Some(EXPLAIN) => Self::explain,
            Some(PREPARE) => Self::prepare,
            Some(EXECUTE) => Self::execute,
            Some(DEALLOCATE) => Self::deallocate,
            Some(DISCARD) => Self::discard,
            _ => match self.command()? {
                Some(command) => return Ok(Statement::Command(self.alloc(command))),
                None => return self.unsupported_statement(),
            },
        };
        self.advance();
        parse(self)
    }

    /// If nothing follows the keyword, it is the name.
    pub(super) fn name_after_optional(&mut self, keyword: Keyword) -> Result<&'a str> {
        if self.eat(keyword) && self.at_statement_end() { Ok(keyword.as_str()) } else { self.name() }
    }

    /// `name value`, as in the brackets of EXPLAIN, VACUUM and COPY.
    pub(super) fn utility_option(&mut self) -> Result<NamedOption<'a>> {
        let name = self.option_name()?;
        let kind = self.token.kind;
        let value = match kind {
            TokenKind::Char(b',' | b')') => OptionValue::Absent,
            TokenKind::Char(b'(') => OptionValue::List(self.parenthesized_list(|p| {
                let offset = p.offset();
                Ok(Ident { name: p.set_value()?.as_str(), offset })
            })?),
            _ if self.eat_char(b'*') => OptionValue::Star,
            _ if self.eat(DEFAULT) => OptionValue::Text("default"),
            _ => OptionValue::Text(self.set_value()?.as_str()),
        };
        Ok(NamedOption { name, value })
    }

    fn option_name(&mut self) -> Result<Ident<'a>> {
        let is_british = self.at(ANALYSE);
        self.label().map(|name| if is_british { Ident { name: "analyze", ..name } } else { name })
    }

    /// Options in brackets, or else any of the bare `flags`, in that order.
    pub(super) fn options_or_flags(&mut self, flags: &[Keyword]) -> Result<&'a [NamedOption<'a>]> {
        let opens_query =
            self.next_is_char(b'(') || matches!(self.next_keyword(), Some(SELECT | WITH | VALUES | TABLE));
        if self.at_char(b'(') && !opens_query {
            return self.parenthesized_list(Self::utility_option);
        }
        let mut options = self.vec();
        for &flag in flags {
            if self.at(flag) || (flag == ANALYZE && self.at(ANALYSE)) {
                options.push(NamedOption { name: self.option_name()?, value: OptionValue::Absent });
            }
        }
        Ok(options.into_bump_slice())
    }

    fn explain(&mut self) -> Result<Statement<'a>> {
        let options = self.options_or_flags(&[ANALYZE, VERBOSE])?;
        let statement = match self.keyword {
            Some(EXECUTE | CREATE | DECLARE | REFRESH) => self.statement()?,
            _ => self.plannable().map(|statement| self.claim_into(statement))?,
        };
        Ok(Statement::Explain { options, statement: self.alloc(statement) })
    }

    fn prepare(&mut self) -> Result<Statement<'a>> {
        let name = self.name()?;
        let types = if self.at_char(b'(') { self.parenthesized_list(Self::type_name)? } else { &[] };
        self.expect(AS)?;
        let body = self.located(|p| p.plannable().map(|statement| p.claim_into(statement)))?;
        Ok(Statement::Prepare { name, types, body: self.alloc(body) })
    }

    pub(super) fn execute(&mut self) -> Result<Statement<'a>> {
        let name = self.name()?;
        Ok(Statement::Execute {
            name,
            args: if self.at_char(b'(') { self.parenthesized_list(Self::expr)? } else { &[] },
        })
    }

    fn deallocate(&mut self) -> Result<Statement<'a>> {
        let all = self.eat(ALL) || self.eat_pair(PREPARE, ALL);
        Ok(Statement::Deallocate(if all { None } else { Some(self.name_after_optional(PREPARE)?) }))
    }

    fn discard(&mut self) -> Result<Statement<'a>> {
        use Discard::*;
        let targets = [(ALL, All), (PLANS, Plans), (SEQUENCES, Sequences), (TEMP, Temporary), (TEMPORARY, Temporary)];
        self.expect_one_of(&targets).map(Statement::Discard)
    }
}
