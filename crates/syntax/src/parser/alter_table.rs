//! ALTER of a table or another relation, from after its name.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn alter_relation(
        &mut self,
        kind: ObjectKind,
        name: QualifiedName<'a>,
        if_exists: bool,
        only: bool,
    ) -> Result<Command<'a>> {
        if kind == ObjectKind::Sequence && !matches!(self.keyword, Some(SET | OWNER | ALTER | ADD | DROP | RENAME)) {
            return Ok(Command::AlterSequence { name, if_exists, options: self.some_sequence_options()? });
        }
        let actions = if self.eat(RENAME) {
            let member = self.member_kind()(self.name()?);
            self.expect(TO)?;
            let rename = AlterAction::Rename(member, self.name()?);
            self.slice(&[rename])
        } else {
            self.list(Self::alter_action)?
        };
        Ok(Command::AlterRelation { kind, name, if_exists, only, actions })
    }

    fn member_kind(&mut self) -> fn(&'a str) -> TableMember<'a> {
        if !self.eat(COLUMN) && self.eat(CONSTRAINT) { TableMember::Constraint } else { TableMember::Column }
    }

    pub(super) fn alter_action(&mut self) -> Result<AlterAction<'a>> {
        Ok(if self.eat(ADD) {
            if self.at_table_constraint() {
                return self.constraint(None).map(AlterAction::AddConstraint);
            }
            self.eat(COLUMN);
            AlterAction::AddColumn { if_not_exists: self.if_not_exists()?, definition: self.column_definition()? }
        } else if self.eat(DROP) {
            let (member, if_exists) = (self.member_kind(), self.if_exists());
            AlterAction::Drop { if_exists, member: member(self.name()?), cascade: self.cascade() }
        } else if self.eat_pair(ALTER, CONSTRAINT) {
            self.alter_constraint()?
        } else if self.eat(ALTER) {
            self.eat(COLUMN);
            if self.at_number() {
                return self.skip_unsupported(
                    "index_statistics",
                    "statistics for an index column",
                    AlterAction::Nothing,
                );
            }
            AlterAction::AlterColumn(self.name()?, self.column_change()?)
        } else if self.eat_phrase(&[VALIDATE, CONSTRAINT])? {
            AlterAction::ValidateConstraint(self.name()?)
        } else if self.eat_phrase(&[OWNER, TO])? {
            AlterAction::SetOwner(self.role()?)
        } else if self.eat(RESET) {
            AlterAction::ResetOptions(self.parenthesized_list(Self::storage_option)?)
        } else if self.next_is_char(b'(') && self.eat(SET) {
            AlterAction::SetOptions(self.parenthesized_list(Self::storage_option)?)
        } else if self.eat_pair(SET, TABLESPACE) {
            AlterAction::SetTablespace(self.ident()?)
        } else if self.eat_pair(SET, LOGGED) {
            AlterAction::SetLogged(true)
        } else if self.eat_pair(SET, UNLOGGED) {
            AlterAction::SetLogged(false)
        } else if self.eat_pair(SET, WITHOUT) {
            self.expect_one_of(&[(OIDS, AlterAction::Nothing), (CLUSTER, AlterAction::ClusterOn(None))])?
        } else if self.eat_phrase(&[CLUSTER, ON])? {
            AlterAction::ClusterOn(Some(self.name()?))
        } else if self.eat_pair(SET, ACCESS) {
            AlterAction::SetAccessMethod(self.expect(METHOD).and_then(|()| self.name_or_default())?)
        } else if self.eat_phrase(&[REPLICA, IDENTITY])? {
            AlterAction::SetReplicaIdentity(self.replica_identity()?)
        } else if let Some(action) = self.hierarchy_action()? {
            action
        } else if let Some(action) = self.row_security()? {
            action
        } else if let Some(action) = self.trigger_firing()? {
            action
        } else {
            self.skip_unsupported("table_action", "this form of ALTER TABLE", AlterAction::Nothing)?
        })
    }

    fn row_security(&mut self) -> Result<Option<AlterAction<'a>>> {
        let action = match (self.keyword, self.next_keyword()) {
            (Some(word @ (ENABLE | DISABLE)), Some(ROW)) => AlterAction::EnableRowSecurity(word == ENABLE),
            (Some(FORCE), _) | (Some(NO), Some(FORCE)) => AlterAction::ForceRowSecurity(!self.eat(NO)),
            _ => return Ok(None),
        };
        self.advance();
        self.expect_phrase(&[ROW, LEVEL, SECURITY]).map(|()| Some(action))
    }

    fn alter_constraint(&mut self) -> Result<AlterAction<'a>> {
        let name = self.name()?;
        let offset = self.offset();
        let attributes = match self.eat(INHERIT) {
            true => ConstraintAttributes { inherits: Some(true), ..ConstraintAttributes::default() },
            false => self.constraint_attributes(true)?,
        };
        if attributes.not_valid {
            return Err(base::error!(FEATURE_NOT_SUPPORTED, "constraints cannot be altered to be NOT VALID").at(offset));
        }
        Ok(AlterAction::AlterConstraint(name, attributes))
    }

    fn replica_identity(&mut self) -> Result<ReplicaIdentity<'a>> {
        use ReplicaIdentity::{Default, Full, Index, Nothing};
        if self.eat_phrase(&[USING, INDEX])? {
            return self.name().map(Index);
        }
        self.expect_one_of(&[(DEFAULT, Default), (NOTHING, Nothing), (FULL, Full)])
    }

    fn tuning(&mut self) -> Result<ColumnOption<'a>> {
        if self.eat(RESET) {
            return self.parenthesized_list(Self::storage_option).map(ColumnOption::ResetOptions);
        }
        self.expect(SET)?;
        match self.eat_one_of(&[STATISTICS, STORAGE, COMPRESSION].map(|word| (word, word))) {
            Some(STATISTICS) => {
                (!self.eat(DEFAULT)).then(|| self.signed_number()).transpose().map(ColumnOption::Statistics)
            }
            Some(STORAGE) => self.name_or_default().map(ColumnOption::Storage),
            Some(_) => self.name_or_default().map(ColumnOption::Compression),
            None => self.parenthesized_list(Self::storage_option).map(ColumnOption::SetOptions),
        }
    }

    fn column_change(&mut self) -> Result<ColumnChange<'a>> {
        match (self.keyword, self.next_keyword()) {
            (Some(ADD), _) if self.eat(ADD) => match self.generation()? {
                ConstraintKind::Identity(identity) => Ok(ColumnChange::AddIdentity(identity)),
                _ => Err(self.unexpected()),
            },
            (Some(DROP), _) if self.eat(DROP) => Ok(match self.keyword {
                _ if self.eat(DEFAULT) => ColumnChange::SetDefault(None),
                _ if self.eat(EXPRESSION) => ColumnChange::DropExpression { if_exists: self.if_exists() },
                _ if self.eat(IDENTITY) => ColumnChange::DropIdentity { if_exists: self.if_exists() },
                _ => self.expect_phrase(&[NOT, NULL]).map(|()| ColumnChange::SetNotNull(false))?,
            }),
            (Some(TYPE), _) | (Some(SET), Some(DATA)) => {
                self.eat_pair(SET, DATA);
                self.expect(TYPE)?;
                let to = self.type_name()?;
                let collation = self.after(COLLATE, Self::qualified_name)?;
                Ok(ColumnChange::SetType { to, collation, using: self.after(USING, Self::expr_ref)? })
            }
            _ if self.eat_pair(SET, DEFAULT) => Ok(ColumnChange::SetDefault(Some(self.source_expr(Self::expr)?))),
            _ if self.eat_pair(SET, NOT) => self.expect(NULL).map(|()| ColumnChange::SetNotNull(true)),
            _ if self.eat_pair(SET, EXPRESSION) => {
                self.expect(AS)?;
                self.parenthesized(|p| p.source_expr(Self::expr)).map(ColumnChange::SetExpression)
            }
            (Some(RESTART), _) => self.identity_changes(),
            (Some(SET), Some(word)) if !matches!(word, STATISTICS | STORAGE | COMPRESSION) => self.identity_changes(),
            (Some(OPTIONS), _) => {
                self.skip_unsupported("changed_options", "a foreign table", ColumnChange::SetDefault(None))
            }
            _ => self.tuning().map(ColumnChange::Tune),
        }
    }

    fn identity_changes(&mut self) -> Result<ColumnChange<'a>> {
        let (mut always, mut options) = (None, self.vec());
        while self.at(RESTART) || self.eat(SET) {
            if self.at(GENERATED) {
                always = Some(self.generated_when()?);
            } else {
                options.push(self.sequence_option()?.ok_or_else(|| self.unexpected())?);
            }
        }
        Ok(ColumnChange::AlterIdentity { always, options: options.into_bump_slice() })
    }
}
