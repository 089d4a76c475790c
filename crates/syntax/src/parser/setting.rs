//! SET, RESET and SHOW, and the values that settings and options take.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    /// Whether the current word is a setting's name, and not the start of one of SET's special forms.
    fn at_setting_name(&self) -> bool {
        matches!(self.peek(1).kind, TokenKind::Char(b'=' | b'.')) || self.next_keyword() == Some(TO)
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

    fn time_zone(&mut self) -> Result<Option<SetValue<'a>>> {
        if self.eat(INTERVAL) {
            self.precision()?;
            let offset = self.string()?;
            // A bare number counts the last of the fields that follow.
            let unit = match self.next_keyword() {
                _ if !self.at(HOUR) || offset.trim().parse::<f64>().is_err() => "",
                Some(TO) => " minutes",
                _ => " hours",
            };
            self.interval_fields()?;
            let interval = format!("INTERVAL '{offset}{unit}'");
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
        self.require(matches!(self.token.kind, TokenKind::Integer | TokenKind::Decimal))?;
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
}
