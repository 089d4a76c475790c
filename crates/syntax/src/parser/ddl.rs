//! Commands that define and maintain tables and indexes.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::{self, *};
use crate::ast::*;
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub(super) fn command(&mut self) -> Result<Command<'a>> {
        let parse: fn(&mut Self) -> Result<Command<'a>> = match self.keyword {
            Some(CREATE) if matches!(self.next_keyword(), Some(UNIQUE | INDEX)) => Self::create_index,
            Some(CREATE) if self.next_keyword() == Some(TABLESPACE) => Self::create_tablespace,
            Some(DROP) if self.next_keyword() == Some(TABLESPACE) => Self::drop_tablespace,
            Some(ALTER) if self.next_keyword() == Some(INDEX) => Self::alter_index,
            Some(CREATE) => Self::create_table,
            Some(ALTER) => Self::alter_table,
            Some(DROP) => Self::drop,
            Some(TRUNCATE) => Self::truncate_tables,
            Some(LOCK) => Self::lock,
            Some(VACUUM) => |p| p.vacuum(true, &[FULL, FREEZE, VERBOSE, ANALYZE]),
            Some(ANALYZE | ANALYSE) => |p| p.vacuum(false, &[VERBOSE]),
            Some(CHECKPOINT) => |_| Ok(Command::Checkpoint),
            _ => return Err(self.unexpected()),
        };
        self.advance();
        parse(self)
    }

    /// Fails if one of these clauses starts here.
    fn refuse(&self, clauses: &[(Keyword, &str)]) -> Result<()> {
        clauses.iter().find(|(keyword, _)| self.at(*keyword)).map_or(Ok(()), |(_, what)| Err(self.unsupported(what)))
    }

    fn if_not_exists(&mut self) -> Result<bool> {
        if self.eat_pair(IF, NOT) { self.expect(EXISTS).map(|()| true) } else { Ok(false) }
    }

    fn cascade(&mut self) -> bool {
        !self.eat(RESTRICT) && self.eat(CASCADE)
    }

    fn source_expr(&mut self, parse: fn(&mut Self) -> Result<Expr<'a>>) -> Result<SourceExpr<'a>> {
        let (offset, expr) = (self.offset(), parse(self)?);
        Ok(SourceExpr { expr: self.alloc(expr), text: self.text_since(offset), offset })
    }

    fn create_table(&mut self) -> Result<Command<'a>> {
        let scoped = self.eat(GLOBAL) || self.eat(LOCAL);
        let persistence = self.eat_one_of(&[(TEMP, Persistence::Temporary), (TEMPORARY, Persistence::Temporary)]);
        self.require(persistence.is_some() || !scoped)?;
        let persistence = persistence.or_else(|| self.eat_one_of(&[(UNLOGGED, Persistence::Unlogged)]));
        self.expect(TABLE)?;
        let (if_not_exists, name) = (self.if_not_exists()?, self.qualified_name()?);
        self.refuse(&[
            (AS, "CREATE TABLE AS"),
            (WITH, "CREATE TABLE AS"),
            (OF, "CREATE TABLE OF"),
            (PARTITION, "PARTITION OF"),
        ])?;
        if self.at_char(b'(')
            && matches!(self.peek(2).kind, Kind::Char(b',' | b')'))
            && self.peek(1).kind != Kind::Char(b')')
        {
            self.optional_columns()?;
            self.require(!self.at_statement_end())?;
            return Err(self.unsupported("CREATE TABLE AS"));
        }
        let elements =
            self.parenthesized(|p| if p.at_char(b')') { Ok(&[][..]) } else { p.list(Self::table_element) })?;
        self.refuse(&[(INHERITS, "INHERITS"), (PARTITION, "PARTITION BY"), (USING, "a table access method")])?;
        let options = if self.eat_phrase(&[WITHOUT, OIDS])? { &[] } else { self.storage_options()? };
        self.refuse(&[(ON, "ON COMMIT")])?;
        let tablespace = self.after(TABLESPACE, Self::ident)?;
        let persistence = persistence.unwrap_or(Persistence::Permanent);
        Ok(Command::CreateTable(CreateTable { name, persistence, if_not_exists, elements, options, tablespace }))
    }

    fn at_table_constraint(&self) -> bool {
        matches!(self.keyword, Some(CONSTRAINT | CHECK | NOT | UNIQUE | PRIMARY | FOREIGN))
            || (self.at(EXCLUDE) && (self.next_is_char(b'(') || self.next_keyword() == Some(USING)))
    }

    fn table_element(&mut self) -> Result<TableElement<'a>> {
        self.refuse(&[(LIKE, "CREATE TABLE LIKE")])?;
        if self.at_table_constraint() {
            return self.constraint(None).map(TableElement::Constraint);
        }
        let (name, type_name) = (self.ident()?, self.type_name()?);
        self.refuse(&[(STORAGE, "STORAGE"), (COMPRESSION, "COMPRESSION")])?;
        let (mut collation, mut constraints) = (None, self.vec());
        while self.keyword.is_some() {
            let offset = self.offset();
            if !self.eat(COLLATE) {
                constraints.push(self.constraint(Some(name))?);
            } else if collation.replace(self.qualified_name()?).is_some() {
                return Err(syntax_error("multiple COLLATE clauses not allowed", offset));
            }
        }
        Ok(TableElement::Column(ColumnDefinition {
            name,
            type_name,
            collation,
            constraints: constraints.into_bump_slice(),
        }))
    }

    /// A constraint in the definition of `column`, or else of the table.
    fn constraint(&mut self, column: Option<Ident<'a>>) -> Result<Constraint<'a>> {
        let (offset, name) = (self.offset(), self.after(CONSTRAINT, Self::name)?);
        self.refuse(&[
            (REFERENCES, "a foreign key"),
            (FOREIGN, "a foreign key"),
            (EXCLUDE, "an exclusion constraint"),
            (GENERATED, "a generated or identity column"),
        ])?;
        let kind = if self.eat_phrase(&[NOT, NULL])? {
            ConstraintKind::NotNull(column.map_or_else(|| self.ident(), Ok)?)
        } else if self.eat(CHECK) {
            ConstraintKind::Check(self.parenthesized(|p| p.source_expr(Self::expr))?)
        } else if column.is_some() && self.eat(NULL) {
            ConstraintKind::Null
        } else if column.is_some() && self.eat(DEFAULT) {
            ConstraintKind::Default(self.source_expr(Self::symbolic_expr)?)
        } else {
            ConstraintKind::Key(self.key_constraint(column)?)
        };
        self.constraint_attributes()?;
        Ok(Constraint { name, kind, offset })
    }

    fn key_constraint(&mut self, column: Option<Ident<'a>>) -> Result<KeyConstraint<'a>> {
        let primary = self.eat_phrase(&[PRIMARY, KEY])?;
        let nulls_distinct = primary || self.expect(UNIQUE).and_then(|()| self.nulls_distinct())?;
        let (columns, include) = match column {
            Some(column) => (self.slice(&[column]), &[][..]),
            None => {
                self.refuse(&[(USING, "USING INDEX")])?;
                let key =
                    |p: &mut Self| p.ident().and_then(|name| p.refuse(&[(WITHOUT, "WITHOUT OVERLAPS")]).map(|()| name));
                (self.parenthesized_list(key)?, self.included_columns()?)
            }
        };
        let options = self.storage_options()?;
        let tablespace = if self.eat_phrase(&[USING, INDEX, TABLESPACE])? { Some(self.ident()?) } else { None };
        Ok(KeyConstraint { primary, columns, include, nulls_distinct, options, tablespace })
    }

    /// Accepts the attributes that only restate the default.
    fn constraint_attributes(&mut self) -> Result<()> {
        while self.eat_pair(NOT, DEFERRABLE) || self.eat_pair(INITIALLY, IMMEDIATE) || self.eat(ENFORCED) {}
        match (self.keyword, self.next_keyword()) {
            (Some(DEFERRABLE), _) | (Some(INITIALLY), Some(DEFERRED)) => {
                Err(self.unsupported("a deferrable constraint"))
            }
            (Some(first @ NOT), Some(second @ (VALID | ENFORCED))) | (Some(first @ NO), Some(second @ INHERIT)) => {
                Err(self.unsupported(format_args!("{first:?} {second:?}")))
            }
            _ => Ok(()),
        }
    }

    fn nulls_distinct(&mut self) -> Result<bool> {
        let distinct = self.after(NULLS, |p| {
            let distinct = !p.eat(NOT);
            p.expect(DISTINCT).map(|()| distinct)
        })?;
        Ok(distinct.unwrap_or(true))
    }

    fn included_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        Ok(self.after(INCLUDE, |p| p.parenthesized_list(Self::ident))?.unwrap_or_default())
    }

    fn storage_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        Ok(self.after(WITH, |p| p.parenthesized_list(Self::storage_option))?.unwrap_or_default())
    }

    fn storage_option(&mut self) -> Result<NamedOption<'a>> {
        let mut name = self.label()?;
        if self.eat_char(b'.') {
            name.name = self.arena.alloc_str(&format!("{}.{}", name.name, self.label()?.name));
        }
        let value =
            if self.eat_char(b'=') { OptionValue::Text(self.set_value()?.as_str()) } else { OptionValue::Absent };
        Ok(NamedOption { name, value })
    }

    fn create_index(&mut self) -> Result<Command<'a>> {
        let unique = self.eat(UNIQUE);
        self.expect(INDEX)?;
        let (concurrently, if_not_exists) = (self.eat(CONCURRENTLY), self.if_not_exists()?);
        let name = if self.at(ON) && !if_not_exists { None } else { Some(self.ident()?) };
        self.expect(ON)?;
        Ok(Command::CreateIndex(CreateIndex {
            name,
            unique,
            concurrently,
            if_not_exists,
            table: self.relation()?.name,
            method: self.after(USING, Self::ident)?,
            keys: self.parenthesized_list(Self::index_key)?,
            include: self.included_columns()?,
            nulls_distinct: self.nulls_distinct()?,
            options: self.storage_options()?,
            tablespace: self.after(TABLESPACE, Self::ident)?,
            filter: self.after(WHERE, |p| p.source_expr(Self::expr))?,
        }))
    }

    pub(super) fn index_key(&mut self) -> Result<IndexKey<'a>> {
        let value = if self.at_char(b'(') {
            self.parenthesized(|p| p.source_expr(Self::expr))?
        } else if self.at_call() {
            self.source_expr(Self::call_only)?
        } else {
            self.source_expr(|p| {
                let Ident { name, offset } = p.ident()?;
                Ok(Expr { kind: ExprKind::Column(p.slice(&[name])), offset })
            })?
        };
        let collation = self.after(COLLATE, Self::qualified_name)?;
        let operator_class = if self.at_ident() && !self.at(NULLS) { Some(self.qualified_name()?) } else { None };
        if operator_class.is_some() && self.at_char(b'(') {
            return Err(self.unsupported("an operator class with parameters"));
        }
        Ok(IndexKey {
            value,
            collation,
            operator_class,
            descending: self.descending(),
            nulls_first: self.nulls_first(),
        })
    }

    fn create_tablespace(&mut self) -> Result<Command<'a>> {
        self.expect(TABLESPACE)?;
        let name = self.name()?;
        let is_own = |p: &mut Self| p.eat(CURRENT_USER) || p.eat(CURRENT_ROLE) || p.eat(SESSION_USER);
        let owner = if self.eat(OWNER) && !is_own(self) { Some(self.name()?) } else { None };
        self.expect(LOCATION)?;
        let location = self.string()?;
        self.refuse(&[(WITH, "a tablespace parameter")])?;
        Ok(Command::CreateTablespace { name, owner, location })
    }

    fn drop_tablespace(&mut self) -> Result<Command<'a>> {
        self.expect(TABLESPACE)?;
        Ok(Command::DropTablespace { if_exists: self.eat_pair(IF, EXISTS), name: self.name()? })
    }

    fn alter_index(&mut self) -> Result<Command<'a>> {
        self.expect(INDEX)?;
        self.refuse(&[(ALL, "ALTER INDEX ALL IN TABLESPACE")])?;
        let (if_exists, name) = (self.eat_pair(IF, EXISTS), self.qualified_name()?);
        if !self.eat_pair(SET, TABLESPACE) {
            self.require(!self.at_statement_end())?;
            return Err(self.unsupported("this form of ALTER INDEX"));
        }
        Ok(Command::MoveIndex { name, if_exists, tablespace: self.ident()? })
    }

    fn alter_table(&mut self) -> Result<Command<'a>> {
        self.expect(TABLE)?;
        self.refuse(&[(ALL, "ALTER TABLE ALL IN TABLESPACE")])?;
        let (if_exists, name) = (self.eat_pair(IF, EXISTS), self.relation()?.name);
        Ok(Command::AlterTable { name, if_exists, actions: self.list(Self::alter_action)? })
    }

    fn alter_action(&mut self) -> Result<AlterAction<'a>> {
        if self.eat_pair(SET, TABLESPACE) {
            return self.ident().map(AlterAction::SetTablespace);
        }
        match self.keyword {
            Some(ADD) => {
                self.advance();
                if !self.at_table_constraint() {
                    return Err(self.unsupported("ALTER TABLE ADD COLUMN"));
                }
                self.constraint(None).map(AlterAction::AddConstraint)
            }
            Some(SET) if self.next_is_char(b'(') => {
                self.advance();
                self.parenthesized_list(Self::storage_option).map(AlterAction::SetOptions)
            }
            Some(
                verb @ (ALTER | ATTACH | CLUSTER | DETACH | DISABLE | DROP | ENABLE | FORCE | INHERIT | NO | NOT | OF
                | OWNER | RENAME | REPLICA | RESET | SET | VALIDATE),
            ) => Err(self.unsupported(format_args!("ALTER TABLE {verb:?}"))),
            _ => Err(self.unexpected()),
        }
    }

    fn drop(&mut self) -> Result<Command<'a>> {
        let kind = self.expect_one_of(&[(TABLE, ObjectKind::Table), (INDEX, ObjectKind::Index)])?;
        if kind == ObjectKind::Index && self.at(CONCURRENTLY) {
            return Err(self.unsupported("DROP INDEX CONCURRENTLY"));
        }
        let (if_exists, names) = (self.eat_pair(IF, EXISTS), self.list(Self::qualified_name)?);
        Ok(Command::Drop { kind, names, if_exists, cascade: self.cascade() })
    }

    fn table_list(&mut self) -> Result<&'a [QualifiedName<'a>]> {
        self.eat(TABLE);
        self.list(|p| Ok(p.relation()?.name))
    }

    fn truncate_tables(&mut self) -> Result<Command<'a>> {
        let tables = self.table_list()?;
        let restart_identity = !self.eat_phrase(&[CONTINUE, IDENTITY])? && self.eat_phrase(&[RESTART, IDENTITY])?;
        Ok(Command::Truncate { tables, restart_identity, cascade: self.cascade() })
    }

    fn lock(&mut self) -> Result<Command<'a>> {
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

    fn vacuum(&mut self, is_vacuum: bool, flags: &[Keyword]) -> Result<Command<'a>> {
        let options = self.options_or_flags(flags)?;
        let table = |p: &mut Self| Ok((p.relation()?.name, p.optional_columns()?));
        Ok(Command::Vacuum {
            is_vacuum,
            options,
            tables: if self.at_statement_end() { &[] } else { self.list(table)? },
        })
    }
}
