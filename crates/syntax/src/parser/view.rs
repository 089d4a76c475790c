//! CREATE VIEW and CREATE MATERIALIZED VIEW.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn create_view(&mut self, persistence: Persistence, replace: bool) -> Result<Command<'a>> {
        let recursive = self.eat(RECURSIVE);
        self.expect(VIEW)?;
        let head = RelationHead { name: self.qualified_name()?, persistence, if_not_exists: false };
        self.require(!recursive || self.at_char(b'('))?;
        let columns = self.optional_columns()?;
        let mut options = self.storage_options()?;
        self.expect(AS)?;
        let query = self.located(|p| p.query().map(Statement::Query))?;
        let offset = self.offset();
        if self.into.take().is_some() {
            self.note_unsupported("a view that contains SELECT INTO");
        }
        if self.eat(WITH) {
            let reach = self.eat_one_of(&[(LOCAL, "local"), (CASCADED, "cascaded")]).unwrap_or("cascaded");
            self.expect_phrase(&[CHECK, OPTION])?;
            let check = NamedOption { name: Ident { name: "check_option", offset }, value: OptionValue::Text(reach) };
            options = self.slice(&[options, &[check]].concat());
        }
        Ok(Command::CreateView(CreateView { head, replace, recursive, columns, options, query }))
    }

    pub(super) fn create_materialized_view(&mut self, persistence: Persistence) -> Result<Command<'a>> {
        self.expect_phrase(&[MATERIALIZED, VIEW])?;
        if persistence != Persistence::Permanent {
            self.note_unsupported("an unlogged materialized view");
        }
        let head = self.relation_head(persistence)?;
        let columns = self.optional_columns()?;
        let storage = self.table_storage()?;
        self.expect(AS)?;
        let Parsed { statement: source, text, .. } = self.located(|p| p.query().map(Statement::Query))?;
        let with_data = self.with_data()?;
        let materialized = Some(text);
        let create = CreateTableAs { columns, storage, with_data, materialized, ..CreateTableAs::plain(head, source) };
        Ok(Command::CreateTableAs(create))
    }
}
