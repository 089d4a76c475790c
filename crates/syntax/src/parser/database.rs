//! Databases and tablespaces.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn create_database(&mut self) -> Result<Command<'a>> {
        self.expect(DATABASE)?;
        Ok(Command::CreateDatabase { name: self.name()?, options: self.database_options()? })
    }

    fn database_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        let mut options = self.vec();
        self.eat(WITH);
        while !self.at_statement_end() {
            let offset = self.offset();
            let name = if self.eat_pair(CONNECTION, LIMIT) {
                Ident { name: "connection_limit", offset }
            } else {
                self.ident()?
            };
            self.eat_char(b'=');
            let value = self.value_or_default()?.map_or(OptionValue::Absent, |value| OptionValue::Text(value.as_str()));
            options.push(NamedOption { name, value });
        }
        Ok(options.into_bump_slice())
    }

    pub(super) fn alter_database(&mut self, name: &'a str) -> Result<Command<'a>> {
        if self.at(SET) && self.next_keyword() == Some(TABLESPACE) {
            return self.skip_unsupported_command("alter_database", "this form of ALTER DATABASE");
        }
        let setting = self.setting_change()?;
        let options = if setting.is_some() { &[] } else { self.database_options()? };
        Ok(Command::AlterDatabase { name, options, setting })
    }

    pub(super) fn drop_database(&mut self) -> Result<Command<'a>> {
        self.expect(DATABASE)?;
        let if_exists = self.if_exists();
        let name = self.name()?;
        let force = self.eat(WITH) || self.at_char(b'(');
        if force {
            self.parenthesized_list(|p| p.expect(FORCE))?;
        }
        Ok(Command::DropDatabase { name, if_exists, force })
    }

    pub(super) fn create_tablespace(&mut self) -> Result<Command<'a>> {
        self.expect(TABLESPACE)?;
        let name = self.name()?;
        let owner = self.after(OWNER, Self::role)?.flatten();
        self.expect(LOCATION)?;
        let location = self.string()?;
        if !self.storage_options()?.is_empty() {
            self.note_unsupported("a tablespace parameter");
        }
        Ok(Command::CreateTablespace { name, owner, location })
    }

    pub(super) fn drop_tablespace(&mut self) -> Result<Command<'a>> {
        self.expect(TABLESPACE)?;
        Ok(Command::DropTablespace { if_exists: self.eat_pair(IF, EXISTS), name: self.name()? })
    }
}
