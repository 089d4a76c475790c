//! Tells commands apart, and parses those that many kinds of object share.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    /// `None`, with nothing consumed, if it is no command that we run.
    pub(super) fn command(&mut self) -> Result<Option<Command<'a>>> {
        if let Some(command) = self.access_command()? {
            return Ok(Some(Command::Access(command)));
        }
        let parse: fn(&mut Self) -> Result<Command<'a>> = match (self.keyword, self.next_keyword()) {
            (Some(REFRESH), _) => |p| {
                p.expect_phrase(&[MATERIALIZED, VIEW])?;
                Ok(Command::Refresh {
                    concurrently: p.eat(CONCURRENTLY),
                    name: p.qualified_name()?,
                    with_data: p.with_data()?,
                })
            },
            (Some(ALTER), Some(MATERIALIZED)) if self.keyword_of(self.peek(3)) == Some(ALL) => return Ok(None),
            (Some(ALTER), Some(USER | GROUP)) if self.keyword_of(self.peek(3)) == Some(RENAME) => Self::alter,
            (Some(CREATE), _) => return self.create(),
            (Some(ALTER | DROP), Some(TABLE | INDEX)) if self.keyword_of(self.peek(2)) == Some(ALL) => return Ok(None),
            (Some(DROP), Some(TABLESPACE)) => Self::drop_tablespace,
            (Some(DROP), Some(POLICY)) => Self::drop_policy,
            (Some(ALTER), Some(POLICY)) => Self::alter_policy,
            (Some(DROP), Some(TRIGGER)) => Self::drop_trigger,
            (Some(ALTER), Some(TRIGGER)) => Self::alter_trigger,
            (Some(DROP), Some(DATABASE)) => Self::drop_database,
            (Some(DROP), _) if self.at_object_kind(1) => Self::drop,
            (Some(ALTER), _) if self.at_object_kind(1) => Self::alter,
            (Some(COMMENT), Some(ON)) => match self.keyword_of(self.peek(2)) {
                Some(COLUMN | CONSTRAINT | TRIGGER | POLICY) => Self::comment,
                _ if self.at_object_kind(2) => Self::comment,
                _ => return Ok(None),
            },
            (Some(TRUNCATE), _) => Self::truncate_tables,
            (Some(REINDEX), _) => Self::reindex,
            (Some(CLUSTER), _) => Self::cluster,
            (Some(LOCK), _) => Self::lock,
            (Some(VACUUM), _) => |p| p.vacuum(true, &[FULL, FREEZE, VERBOSE, ANALYZE]),
            (Some(ANALYZE | ANALYSE), _) => |p| p.vacuum(false, &[VERBOSE]),
            (Some(CHECKPOINT), _) => |_| Ok(Command::Checkpoint),
            _ => return Ok(None),
        };
        self.advance();
        parse(self).map(Some)
    }

    fn create(&mut self) -> Result<Option<Command<'a>>> {
        let start = self.bookmark();
        self.advance();
        let replace = self.eat_phrase(&[OR, REPLACE])?;
        let persistence = self.persistence()?;
        let is_permanent = persistence == Persistence::Permanent;
        let is_plain = is_permanent && !replace;
        Ok(Some(match self.keyword {
            Some(TABLE) if !replace => self.create_table(persistence)?,
            Some(SEQUENCE) if !replace => self.create_sequence(persistence)?,
            Some(VIEW | RECURSIVE) => self.create_view(persistence, replace)?,
            Some(FUNCTION | PROCEDURE) if is_permanent => self.create_routine(replace)?,
            Some(TRIGGER | CONSTRAINT) if is_permanent => self.create_trigger(replace)?,
            Some(AGGREGATE) if is_permanent => self.create_aggregate(replace)?,
            Some(MATERIALIZED) if !replace && persistence != Persistence::Temporary => {
                self.create_materialized_view(persistence)?
            }
            Some(STATISTICS) if is_plain => self.create_statistics()?,
            Some(POLICY) if is_plain => self.create_policy()?,
            Some(CAST) if is_plain => self.create_cast()?,
            Some(EXTENSION) if is_plain => self.create_extension()?,
            Some(UNIQUE | INDEX) if is_plain => self.create_index()?,
            Some(DOMAIN) if is_plain => self.create_domain()?,
            Some(TYPE) if is_plain => self.create_type()?,
            Some(COLLATION) if is_plain => self.create_collation()?,
            Some(TEXT) if is_plain && self.at_object_kind(0) => self.create_search_object()?,
            Some(SCHEMA) if is_plain => self.create_schema()?,
            Some(DATABASE) if is_plain => self.create_database()?,
            Some(TABLESPACE) if is_plain => self.create_tablespace()?,
            _ => {
                self.return_to(start);
                return Ok(None);
            }
        }))
    }

    pub(super) fn if_exists(&mut self) -> bool {
        self.eat_pair(IF, EXISTS)
    }

    fn create_collation(&mut self) -> Result<Command<'a>> {
        self.expect(COLLATION)?;
        let if_not_exists = self.if_not_exists()?;
        let name = self.qualified_name()?;
        let source = match self.after(FROM, Self::qualified_name)? {
            Some(other) => CollationSource::Copy(other),
            None => CollationSource::Attributes(self.attributes()?),
        };
        Ok(Command::CreateCollation { name, if_not_exists, source })
    }

    pub(super) fn if_not_exists(&mut self) -> Result<bool> {
        if self.eat_pair(IF, NOT) { self.expect(EXISTS).map(|()| true) } else { Ok(false) }
    }

    pub(super) fn cascade(&mut self) -> bool {
        !self.eat(RESTRICT) && self.eat(CASCADE)
    }

    pub(super) fn source_expr(&mut self, parse: fn(&mut Self) -> Result<Expr<'a>>) -> Result<SourceExpr<'a>> {
        let offset = self.offset();
        let expr = parse(self)?;
        Ok(SourceExpr { expr: self.alloc(expr), text: self.text_since(offset), offset })
    }

    pub(super) fn at_object_kind(&self, distance: usize) -> bool {
        match self.keyword_of(self.peek(distance)) {
            Some(TEXT) => self.search_kind_at(distance).is_some(),
            word => ObjectKind::BY_KEYWORD.iter().any(|&(known, _)| word == Some(known)),
        }
    }

    pub(super) fn object_kind(&mut self) -> Result<ObjectKind> {
        match self
            .eat_one_of(&[(USER, ObjectKind::Role), (GROUP, ObjectKind::Role)])
            .map_or_else(|| self.expect_one_of(ObjectKind::BY_KEYWORD), Ok)?
        {
            kind @ ObjectKind::MaterializedView => self.expect(VIEW).map(|()| kind),
            // TEXT leads to the first of the two kinds.
            kind @ ObjectKind::SearchConfiguration => {
                self.expect(SEARCH)?;
                self.expect_one_of(&[(CONFIGURATION, kind), (DICTIONARY, ObjectKind::SearchDictionary)])
            }
            kind => Ok(kind),
        }
    }

    fn create_extension(&mut self) -> Result<Command<'a>> {
        self.expect(EXTENSION)?;
        let if_not_exists = self.if_not_exists()?;
        let name = self.name()?;
        let mut schema = None;
        let mut version = None;
        self.eat(WITH);
        loop {
            match self.eat_one_of(&[SCHEMA, VERSION, CASCADE].map(|word| (word, word))) {
                Some(SCHEMA) => schema = Some(self.name()?),
                Some(VERSION) => version = Some(self.word_or_string()?),
                // CASCADE changes nothing, since no built-in extension needs another.
                Some(_) => {}
                None => return Ok(Command::CreateExtension { name, if_not_exists, schema, version }),
            }
        }
    }

    fn create_cast(&mut self) -> Result<Command<'a>> {
        let types = self.object_kind().and_then(|kind| self.object_name(kind))?;
        if self.eat_phrase(&[WITHOUT, FUNCTION])? {
            self.note_unsupported("a cast WITHOUT FUNCTION");
        } else if !self.eat_pair(WITH, INOUT) {
            self.expect(WITH)?;
            self.require(self.at(FUNCTION))?;
        }
        let function = self.after(FUNCTION, |p| p.routine_name(ObjectKind::Function))?;
        let is_implicit = self.after(AS, |p| p.expect_one_of(&[(IMPLICIT, true), (ASSIGNMENT, false)]))?;
        Ok(Command::CreateCast(CreateCast {
            types,
            function,
            is_implicit: is_implicit == Some(true),
            is_for_assignment: is_implicit.is_some(),
        }))
    }

    pub(super) fn object_name(&mut self, kind: ObjectKind) -> Result<ObjectName<'a>> {
        match kind {
            ObjectKind::Cast => {
                let types = self.parenthesized(|p| Ok([p.type_name()?, p.expect(AS).and_then(|()| p.type_name())?]))?;
                let parameters = types.map(|ty| Parameter {
                    name: None,
                    mode: ParameterMode::In,
                    ty: DeclaredType::Named(ty),
                    default: None,
                });
                Ok(ObjectName { kind, name: types[0].name, parameters: Some(self.slice(&parameters)) })
            }
            ObjectKind::Extension
            | ObjectKind::Schema
            | ObjectKind::Database
            | ObjectKind::Tablespace
            | ObjectKind::Role => {
                self.ident().map(|Ident { name, offset }| ObjectName::new(kind, QualifiedName::bare(name, offset)))
            }
            ObjectKind::Table => Ok(ObjectName::new(kind, self.relation()?.name)),
            ObjectKind::Type | ObjectKind::Domain => Ok(ObjectName::new(kind, self.type_name()?.name)),
            _ if kind.is_routine() => self.routine_name(kind),
            _ => Ok(ObjectName::new(kind, self.qualified_name()?)),
        }
    }

    fn drop(&mut self) -> Result<Command<'a>> {
        let kind = self.object_kind()?;
        let concurrently = kind == ObjectKind::Index && self.eat(CONCURRENTLY);
        let if_exists = self.if_exists();
        let objects = self.list(|p| p.object_name(kind))?;
        let cascade = self.cascade();
        if concurrently && (cascade || objects.len() > 1) {
            self.note_unsupported("DROP INDEX CONCURRENTLY of several indexes, or with CASCADE,");
        }
        Ok(if concurrently {
            Command::DropIndexConcurrently { object: objects[0], if_exists }
        } else {
            Command::Drop { objects, if_exists, cascade }
        })
    }

    fn alter(&mut self) -> Result<Command<'a>> {
        let kind = self.object_kind()?;
        let if_exists = (kind.is_relation() || kind == ObjectKind::Statistics) && self.if_exists();
        let only = self.at(ONLY);
        let object = self.object_name(kind)?;
        let change = if self.eat_pair(RENAME, TO) {
            ObjectChange::Rename(self.name()?)
        } else if self.keyword_of(self.peek(2)).is_none_or(|word| word != TO) && self.eat_pair(SET, SCHEMA) {
            ObjectChange::SetSchema(self.name()?)
        } else if !kind.is_relation() && self.eat_phrase(&[OWNER, TO])? {
            ObjectChange::SetOwner(self.role()?)
        } else {
            return match kind {
                ObjectKind::Database if self.eat_phrase(&[REFRESH, COLLATION, VERSION])? => {
                    Ok(Command::RefreshCollationVersion(object))
                }
                ObjectKind::Database => self.alter_database(object.name.name),
                _ if kind.is_relation() => self.alter_relation(kind, object.name, if_exists, only),
                _ if kind.is_routine() && kind != ObjectKind::Aggregate => self.alter_routine(object),
                ObjectKind::Type => self.alter_type(object),
                ObjectKind::Extension if self.eat(UPDATE) => {
                    Ok(Command::UpdateExtension { object, version: self.after(TO, Self::word_or_string)? })
                }
                ObjectKind::Extension => {
                    self.skip_unsupported_command("extension_member", "changing what an extension has")
                }
                ObjectKind::Statistics => {
                    self.expect_phrase(&[SET, STATISTICS])?;
                    Ok(Command::AlterStatistics {
                        object,
                        if_exists,
                        target: (!self.eat(DEFAULT)).then(|| self.signed_number()).transpose()?,
                    })
                }
                ObjectKind::Tablespace => {
                    self.skip_unsupported_command("tablespace_parameters", "a tablespace parameter")
                }
                ObjectKind::Domain => self.alter_domain(object),
                ObjectKind::Collation => {
                    self.expect_phrase(&[REFRESH, VERSION]).map(|()| Command::RefreshCollationVersion(object))
                }
                ObjectKind::SearchConfiguration | ObjectKind::SearchDictionary => self.alter_search_object(object),
                _ => Err(self.unexpected()),
            };
        };
        Ok(Command::Alter { object, if_exists, change })
    }

    fn comment(&mut self) -> Result<Command<'a>> {
        self.expect(ON)?;
        let (object, member) = if self.eat(COLUMN) {
            let offset = self.offset();
            let parts = self.dotted_name()?;
            let [table @ .., _, column] = parts else {
                return Err(syntax_error("column name must be qualified", offset));
            };
            let table = super::qualify(&parts[..=table.len()], offset)?;
            (ObjectName::new(ObjectKind::Table, table), Some(TableMember::Column(column)))
        } else if let Some(member) =
            self.eat_one_of(&[(TRIGGER, TableMember::Trigger as fn(_) -> _), (POLICY, TableMember::Policy)])
        {
            let name = self.name()?;
            self.expect(ON)?;
            (self.object_name(ObjectKind::Table)?, Some(member(name)))
        } else if self.eat(CONSTRAINT) {
            let name = self.name()?;
            self.expect(ON)?;
            let kind = if self.next_keyword() != Some(IS) && self.eat(DOMAIN) {
                ObjectKind::Domain
            } else {
                ObjectKind::Table
            };
            (self.object_name(kind)?, Some(TableMember::Constraint(name)))
        } else {
            let kind = self.object_kind()?;
            (self.object_name(kind)?, None)
        };
        self.expect(IS)?;
        Ok(Command::Comment { object, member, text: if self.eat(NULL) { None } else { Some(self.string()?) } })
    }

    pub(super) fn dotted_name(&mut self) -> Result<&'a [&'a str]> {
        let mut parts = self.vec();
        parts.push(self.name()?);
        while self.eat_char(b'.') {
            parts.push(self.label()?.name);
        }
        Ok(parts.into_bump_slice())
    }

    fn create_schema(&mut self) -> Result<Command<'a>> {
        self.expect(SCHEMA)?;
        let if_not_exists = self.if_not_exists()?;
        let name = if self.at(AUTHORIZATION) { None } else { Some(self.name()?) };
        let owner = self.after(AUTHORIZATION, Self::role)?.flatten();
        let mut elements = self.vec();
        while self.at(CREATE) || self.at(GRANT) {
            let offset = self.offset();
            match self.nested(Self::command)? {
                Some(
                    element @ (Command::CreateTable(_)
                    | Command::CreateIndex(_)
                    | Command::CreateView(_)
                    | Command::Trigger(_)
                    | Command::Access(AccessCommand::Privileges(..))
                    | Command::CreateSequence { .. }),
                ) => elements.push(element),
                Some(_) => return Err(syntax_error("this statement cannot be part of CREATE SCHEMA", offset)),
                None => return Err(self.unexpected()),
            }
            if if_not_exists {
                self.note_unsupported("CREATE SCHEMA IF NOT EXISTS with schema elements");
            }
        }
        Ok(Command::CreateSchema { name, owner, if_not_exists, elements: elements.into_bump_slice() })
    }

    /// A SET or a RESET, if one is there.
    pub(super) fn setting_change(&mut self) -> Result<Option<SettingChange<'a>>> {
        if self.eat(RESET) {
            return Ok(Some(
                self.setting_or_all()?.map_or(SettingChange::ResetAll, |name| SettingChange::Set(name, &[])),
            ));
        }
        self.after(SET, |p| match p.set()? {
            Set::Setting { name, values, .. } => Ok(SettingChange::Set(name, values)),
            Set::FromCurrent { name, .. } => Ok(SettingChange::FromCurrent(name)),
            _ => Err(p.unexpected()),
        })
    }
}
