//! REINDEX, TRUNCATE, LOCK, CLUSTER, VACUUM and ANALYZE.

use base::Result;

use super::Parser;
use crate::Keyword::{self, *};
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn reindex(&mut self) -> Result<Command<'a>> {
        let options = self.options_or_flags(&[])?;
        let kinds = [(INDEX, ObjectKind::Index), (TABLE, ObjectKind::Table), (SCHEMA, ObjectKind::Schema)];
        let Some(kind) = self.eat_one_of(&kinds).or_else(|| self.eat(DATABASE).then_some(ObjectKind::Database)) else {
            return self.skip_unsupported_command("reindex_system", "REINDEX SYSTEM");
        };
        let is_concurrent = |option: &NamedOption| option.name.name == "concurrently" && option.boolean() == Ok(true);
        let concurrently = self.eat(CONCURRENTLY) || options.iter().any(is_concurrent);
        if options.iter().any(|option| !matches!(option.name.name, "verbose" | "concurrently")) {
            self.note_unsupported("REINDEX with this option");
        }
        let is_unnamed = kind == ObjectKind::Database && self.at_statement_end();
        let object =
            if is_unnamed { ObjectName::new(kind, QualifiedName::bare("", 0)) } else { self.object_name(kind)? };
        Ok(Command::Reindex { object, concurrently })
    }

    fn table_list(&mut self) -> Result<&'a [TableRef<'a>]> {
        self.eat(TABLE);
        self.list(Self::relation)
    }

    pub(super) fn truncate_tables(&mut self) -> Result<Command<'a>> {
        let tables = self.table_list()?;
        let restart_identity = !self.eat_phrase(&[CONTINUE, IDENTITY])? && self.eat_phrase(&[RESTART, IDENTITY])?;
        Ok(Command::Truncate { tables, restart_identity, cascade: self.cascade() })
    }

    pub(super) fn lock(&mut self) -> Result<Command<'a>> {
        let tables = self.table_list()?;
        let mode = self.after(IN, |p| p.lock_mode().and_then(|mode| p.expect(MODE).map(|()| mode)))?;
        Ok(Command::Lock { tables, mode: mode.unwrap_or(TableLockMode::AccessExclusive), nowait: self.eat(NOWAIT) })
    }

    fn lock_mode(&mut self) -> Result<TableLockMode> {
        use TableLockMode::*;
        match self.expect_one_of(&[ACCESS, ROW, SHARE, EXCLUSIVE].map(|word| (word, word)))? {
            ACCESS => self.expect_one_of(&[(SHARE, AccessShare), (EXCLUSIVE, AccessExclusive)]),
            ROW => self.expect_one_of(&[(SHARE, RowShare), (EXCLUSIVE, RowExclusive)]),
            SHARE if self.eat_phrase(&[UPDATE, EXCLUSIVE])? => Ok(ShareUpdateExclusive),
            SHARE if self.eat_phrase(&[ROW, EXCLUSIVE])? => Ok(ShareRowExclusive),
            SHARE => Ok(Share),
            _ => Ok(Exclusive),
        }
    }

    pub(super) fn cluster(&mut self) -> Result<Command<'a>> {
        let options = self.options_or_flags(&[VERBOSE])?;
        if self.at_statement_end() {
            return Ok(Command::Cluster { options, table: None, index: None });
        }
        let first = self.qualified_name()?;
        if first.schema.is_none() && self.eat(ON) {
            return Ok(Command::Cluster { options, table: Some(self.qualified_name()?), index: Some(first.name) });
        }
        let index = if self.eat(USING) { Some(self.name()?) } else { None };
        Ok(Command::Cluster { options, table: Some(first), index })
    }

    pub(super) fn vacuum(&mut self, is_vacuum: bool, flags: &[Keyword]) -> Result<Command<'a>> {
        let options = self.options_or_flags(flags)?;
        let table = |p: &mut Self| Ok((p.relation()?.name, p.optional_columns()?));
        Ok(Command::Vacuum {
            is_vacuum,
            options,
            tables: if self.at_statement_end() { &[] } else { self.list(table)? },
        })
    }
}
