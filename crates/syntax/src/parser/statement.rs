//! Tells statements apart, and parses those that control a session.

use base::Result;

use super::Parser;
use crate::Keyword::{self, *};
use crate::ast::*;
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub(super) fn statement(&mut self) -> Result<Statement<'a>> {
        let statement = self.statement_of_any_kind()?;
        if let Some((head, _)) = self.into.take() {
            return Err(super::table::misplaced_into(&head));
        }
        Ok(self.lacking.take().map_or(statement, Statement::Unsupported))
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

    fn transaction(&mut self) -> Result<Transaction<'a>> {
        let verb = self.keyword;
        self.advance();
        match verb {
            Some(SAVEPOINT) => return self.name().map(Transaction::Savepoint),
            Some(RELEASE) => return self.name_after_optional(SAVEPOINT).map(Transaction::Release),
            Some(START) => self.expect(TRANSACTION)?,
            Some(PREPARE) => return self.expect(TRANSACTION).and_then(|()| self.string()).map(Transaction::Prepare),
            Some(COMMIT | ROLLBACK) if self.eat(PREPARED) => {
                return Ok(Transaction::Finish { name: self.string()?, commits: verb == Some(COMMIT) });
            }
            _ => _ = self.eat(WORK) || self.eat(TRANSACTION),
        }
        Ok(match verb {
            Some(BEGIN | START) => Transaction::Begin { modes: self.transaction_modes()?, start: verb == Some(START) },
            Some(COMMIT | END) => Transaction::Commit { chain: self.and_chain()? },
            Some(ROLLBACK) if self.eat(TO) => Transaction::RollbackTo(self.name_after_optional(SAVEPOINT)?),
            _ => Transaction::Rollback { chain: self.and_chain()? },
        })
    }

    /// If nothing follows the keyword, it is the name.
    fn name_after_optional(&mut self, keyword: Keyword) -> Result<&'a str> {
        if self.eat(keyword) && self.at_statement_end() { Ok(keyword.as_str()) } else { self.name() }
    }

    fn and_chain(&mut self) -> Result<bool> {
        let chain = self.after(AND, |p| {
            let chain = !p.eat(NO);
            p.expect(CHAIN).map(|()| chain)
        })?;
        Ok(chain.unwrap_or(false))
    }

    fn transaction_modes(&mut self) -> Result<TransactionModes> {
        let mut modes = TransactionModes::default();
        while !self.at_statement_end() {
            if modes != TransactionModes::default() {
                self.eat_char(b',');
            }
            if self.eat_phrase(&[ISOLATION, LEVEL])? {
                modes.isolation = Some(self.isolation_level()?);
            } else if self.eat(READ) {
                modes.read_only = Some(self.expect_one_of(&[(ONLY, true), (WRITE, false)])?);
            } else {
                modes.deferrable = Some(!self.eat(NOT));
                self.expect(DEFERRABLE)?;
            }
        }
        Ok(modes)
    }

    fn isolation_level(&mut self) -> Result<IsolationLevel> {
        if self.eat(READ) {
            self.expect_one_of(&[
                (COMMITTED, IsolationLevel::ReadCommitted),
                (UNCOMMITTED, IsolationLevel::ReadUncommitted),
            ])
        } else if self.eat_phrase(&[REPEATABLE, READ])? {
            Ok(IsolationLevel::RepeatableRead)
        } else {
            self.expect(SERIALIZABLE).map(|()| IsolationLevel::Serializable)
        }
    }

    /// Whether the current word is a setting's name, and not the start of one of SET's special forms.
    fn at_setting_name(&self) -> bool {
        matches!(self.peek(1).kind, Kind::Char(b'=' | b'.')) || self.next_keyword() == Some(TO)
    }

    pub(super) fn set(&mut self) -> Result<Set<'a>> {
        let has_scope =
            !self.at_setting_name() && !matches!(self.next_keyword(), Some(AUTHORIZATION | CHARACTERISTICS));
        let local = has_scope && !self.eat(SESSION) && self.eat(LOCAL);
        let special = if self.at_setting_name() { None } else { self.keyword };
        let (name, value) = match special {
            Some(TRANSACTION) if self.eat_pair(TRANSACTION, SNAPSHOT) => {
                return self.string().map(Set::TransactionSnapshot);
            }
            Some(TRANSACTION) => return self.required_modes().map(Set::Transaction),
            Some(SESSION) if self.eat_pair(SESSION, CHARACTERISTICS) => {
                self.expect(AS)?;
                return self.required_modes().map(Set::SessionCharacteristics);
            }
            Some(TIME) if self.eat_pair(TIME, ZONE) => ("timezone", self.time_zone()?),
            Some(SESSION) if self.eat_pair(SESSION, AUTHORIZATION) => {
                ("session_authorization", self.value_or_default()?)
            }
            Some(XML) if self.eat_pair(XML, OPTION) => ("xmloption", Some(self.set_value()?)),
            Some(SCHEMA) if self.eat(SCHEMA) => ("search_path", Some(SetValue::Text(self.string()?))),
            Some(ROLE) if self.eat(ROLE) => ("role", Some(self.set_value()?)),
            Some(NAMES) if self.eat(NAMES) => {
                ("client_encoding", if self.at_statement_end() { None } else { self.value_or_default()? })
            }
            _ => {
                let name = self.setting_name()?;
                if self.eat_phrase(&[FROM, CURRENT])? {
                    return Ok(Set::FromCurrent { name, local });
                }
                if !self.eat(TO) {
                    self.expect_char(b'=')?;
                }
                let values = if self.eat(DEFAULT) { &[] } else { self.list(Self::set_value)? };
                return Ok(Set::Setting { name, values, local });
            }
        };
        Ok(Set::Setting { name, values: self.slice(value.as_slice()), local })
    }

    fn required_modes(&mut self) -> Result<TransactionModes> {
        self.expect(TRANSACTION)?;
        self.require(!self.at_statement_end())?;
        self.transaction_modes()
    }

    fn time_zone(&mut self) -> Result<Option<SetValue<'a>>> {
        if self.eat(INTERVAL) {
            self.precision()?;
            let interval = format!("INTERVAL '{}'", self.string()?);
            self.interval_fields()?;
            return Ok(Some(SetValue::Text(self.arena.alloc_str(&interval))));
        }
        if self.eat(LOCAL) { Ok(None) } else { self.value_or_default() }
    }

    pub(super) fn value_or_default(&mut self) -> Result<Option<SetValue<'a>>> {
        if self.eat(DEFAULT) { Ok(None) } else { self.set_value().map(Some) }
    }

    /// A word, a string or a signed number.
    pub(super) fn set_value(&mut self) -> Result<SetValue<'a>> {
        if self.at_string() {
            return self.string().map(SetValue::Text);
        }
        if self.at_unreserved_word() || matches!(self.keyword, Some(TRUE | FALSE | ON)) {
            return Ok(SetValue::Text(self.label()?.name));
        }
        let sign = if !self.eat_char(b'+') && self.eat_char(b'-') { "-" } else { "" };
        self.require(matches!(self.token.kind, Kind::Integer | Kind::Decimal))?;
        let digits = self.token_text();
        let number = match crate::lexer::integer_value(digits) {
            Some(value) => format!("{sign}{value}"),
            None => format!("{sign}{digits}"),
        };
        self.advance();
        Ok(SetValue::Number(self.arena.alloc_str(&number)))
    }

    fn setting_name(&mut self) -> Result<&'a str> {
        let mut parts = vec![self.name()?];
        while self.eat_char(b'.') {
            parts.push(self.name()?);
        }
        Ok(self.arena.alloc_str(&parts.join(".")))
    }

    pub(super) fn setting_or_all(&mut self) -> Result<Option<&'a str>> {
        if self.eat(ALL) {
            Ok(None)
        } else if self.eat_pair(TIME, ZONE) {
            Ok(Some("timezone"))
        } else if self.eat_pair(SESSION, AUTHORIZATION) {
            Ok(Some("session_authorization"))
        } else if self.eat_pair(TRANSACTION, ISOLATION) {
            self.expect(LEVEL).map(|()| Some("transaction_isolation"))
        } else {
            self.setting_name().map(Some)
        }
    }

    /// `name value`, as in the brackets of EXPLAIN, VACUUM and COPY.
    pub(super) fn utility_option(&mut self) -> Result<NamedOption<'a>> {
        let name = self.option_name()?;
        let kind = self.token.kind;
        let value = match kind {
            Kind::Char(b',' | b')') => OptionValue::Absent,
            Kind::Char(b'(') => OptionValue::List(self.parenthesized_list(|p| {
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

    fn declare(&mut self) -> Result<Statement<'a>> {
        let (name, mut binary, mut scrolls, mut sensitivities) = (self.name()?, false, [false; 2], [false; 2]);
        while !self.eat(CURSOR) {
            *match self.expect_one_of(&[BINARY, SCROLL, NO, ASENSITIVE, INSENSITIVE].map(|word| (word, word)))? {
                BINARY => &mut binary,
                SCROLL => &mut scrolls[1],
                NO => self.expect(SCROLL).map(|()| &mut scrolls[0])?,
                word => &mut sensitivities[usize::from(word == INSENSITIVE)],
            } = true;
        }
        let hold = !self.eat_phrase(&[WITHOUT, HOLD])? && self.eat_phrase(&[WITH, HOLD])?;
        self.expect(FOR)?;
        let query = self.query()?;
        for (both, words) in [(scrolls, "SCROLL and NO SCROLL"), (sensitivities, "ASENSITIVE and INSENSITIVE")] {
            if both == [true; 2] {
                base::bail!(INVALID_CURSOR_DEFINITION, "cannot specify both {words}");
            }
        }
        if sensitivities[1] && !query.locking.is_empty() {
            base::bail!(INVALID_CURSOR_DEFINITION, "DECLARE INSENSITIVE CURSOR ... FOR UPDATE is not valid");
        }
        let scroll = scrolls.contains(&true).then_some(scrolls[1]);
        Ok(Statement::Declare(self.alloc(Declare { name, binary, scroll, hold, query })))
    }

    fn fetch(&mut self, returns_rows: bool) -> Result<Statement<'a>> {
        let is_name = matches!(self.peek(1).kind, Kind::End | Kind::Char(b';'));
        let motion = if is_name { Motion::Across(1) } else { self.motion()? };
        _ = self.eat(FROM) || self.eat(IN);
        Ok(Statement::Fetch { cursor: self.name()?, motion, returns_rows })
    }

    fn motion(&mut self) -> Result<Motion> {
        use Motion::{Absolute, Across, Relative};
        let signed = |p: &mut Self| {
            let sign = if !p.eat_char(b'+') && p.eat_char(b'-') { -1 } else { 1 };
            Ok::<_, base::Error>(sign * i64::from(p.small_integer()?))
        };
        if let Some(motion) =
            self.eat_one_of(&[(NEXT, Across(1)), (PRIOR, Across(-1)), (FIRST, Absolute(1)), (LAST, Absolute(-1))])
        {
            return Ok(motion);
        } else if self.eat(ABSOLUTE) {
            return signed(self).map(Absolute);
        } else if self.eat(RELATIVE) {
            return signed(self).map(Relative);
        }
        let direction = self.eat_one_of(&[(FORWARD, 1), (BACKWARD, -1)]).unwrap_or(1);
        let count = match () {
            () if self.eat(ALL) => i64::MAX,
            () if self.at_number() => signed(self)?,
            () => 1,
        };
        Ok(Across(direction * count))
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
