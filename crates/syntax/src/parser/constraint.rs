//! The constraints of tables and columns, and SET CONSTRAINTS.

use base::{Result, error};

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;

/// The attributes that a kind of constraint can have.
#[derive(Clone, Copy, Default)]
pub(super) struct AllowedAttributes {
    pub deferral: bool,
    pub not_valid: bool,
    pub no_inherit: bool,
    pub enforcement: bool,
}

impl AllowedAttributes {
    fn of(kind: &ConstraintKind) -> (&'static str, AllowedAttributes) {
        let none = AllowedAttributes::default();
        match kind {
            ConstraintKind::Check(_) => {
                ("CHECK", AllowedAttributes { not_valid: true, no_inherit: true, enforcement: true, ..none })
            }
            ConstraintKind::NotNull(_) => ("NOT NULL", AllowedAttributes { not_valid: true, no_inherit: true, ..none }),
            ConstraintKind::Key(key) => {
                (if key.primary { "PRIMARY KEY" } else { "UNIQUE" }, AllowedAttributes { deferral: true, ..none })
            }
            ConstraintKind::Exclusion(..) => ("EXCLUDE", AllowedAttributes { deferral: true, ..none }),
            ConstraintKind::ForeignKey(_) => {
                ("FOREIGN KEY", AllowedAttributes { deferral: true, not_valid: true, enforcement: true, ..none })
            }
            _ => ("DEFAULT", none),
        }
    }

    pub fn require(self, noun: &str, attributes: ConstraintAttributes, offset: u32) -> Result<()> {
        let mark = match attributes {
            _ if attributes.is_deferrable() && !self.deferral => "DEFERRABLE",
            ConstraintAttributes { not_valid: true, .. } if !self.not_valid => "NOT VALID",
            ConstraintAttributes { inherits: Some(false), .. } if !self.no_inherit => "NO INHERIT",
            ConstraintAttributes { enforced: Some(false), .. } if !self.enforcement => "NOT ENFORCED",
            ConstraintAttributes { enforced: Some(true), .. } if !self.enforcement => "ENFORCED",
            _ => return Ok(()),
        };
        Err(error!(FEATURE_NOT_SUPPORTED, "{noun} constraints cannot be marked {mark}").at(offset))
    }
}

impl<'a> Parser<'a> {
    pub(super) fn at_table_constraint(&self) -> bool {
        matches!(self.keyword, Some(CONSTRAINT | CHECK | NOT | UNIQUE | PRIMARY | FOREIGN))
            || (self.at(EXCLUDE) && (self.next_is_char(b'(') || self.next_keyword() == Some(USING)))
    }

    /// A constraint in the definition of `column`, or else of the table.
    pub(super) fn constraint(&mut self, column: Option<Ident<'a>>) -> Result<Constraint<'a>> {
        let offset = self.offset();
        let name = self.after(CONSTRAINT, Self::name)?;
        let kind = match (self.keyword, column) {
            (Some(REFERENCES), Some(column)) => self.references(self.slice(&[column]))?,
            (_, None) if self.eat_phrase(&[FOREIGN, KEY])? => {
                self.referring_columns().and_then(|columns| self.references(columns))?
            }
            (_, None) if self.eat(EXCLUDE) => self.exclusion()?,
            (Some(GENERATED), Some(_)) => self.generation()?,
            _ if self.eat_phrase(&[NOT, NULL])? => ConstraintKind::NotNull(column.map_or_else(|| self.ident(), Ok)?),
            _ if self.eat(CHECK) => ConstraintKind::Check(self.parenthesized(|p| p.source_expr(Self::expr))?),
            (_, Some(_)) if self.eat(NULL) => ConstraintKind::Null,
            (_, Some(_)) if self.eat(DEFAULT) => ConstraintKind::Default(self.source_expr(Self::symbolic_expr)?),
            _ => ConstraintKind::Key(self.key_constraint(column)?),
        };
        let start = self.offset();
        let attributes = self.constraint_attributes(column.is_none())?;
        let (noun, allowed) = AllowedAttributes::of(&kind);
        let is_misplaced =
            (attributes.mentions_deferral() && !allowed.deferral) || allowed.require(noun, attributes, start).is_err();
        if column.is_some() && is_misplaced {
            return Err(syntax_error(format!("misplaced {} clause", self.text_since(start).to_uppercase()), start));
        }
        allowed.require(noun, attributes, start).map(|()| Constraint { name, kind, attributes, offset })
    }

    pub(super) fn constraint_attributes(&mut self, is_of_table: bool) -> Result<ConstraintAttributes> {
        let mut said = ConstraintAttributes::default();
        loop {
            let offset = self.offset();
            let (attribute, value) = match () {
                () if self.eat(DEFERRABLE) => (&mut said.deferrable, true),
                () if self.eat_pair(NOT, DEFERRABLE) => (&mut said.deferrable, false),
                () if self.eat(INITIALLY) => (&mut said.initially_deferred, self.is_deferred()?),
                () if self.eat(ENFORCED) => (&mut said.enforced, true),
                () if self.eat_pair(NOT, ENFORCED) => (&mut said.enforced, false),
                () if self.eat_pair(NO, INHERIT) => (&mut said.inherits, false),
                () if is_of_table && self.eat_pair(NOT, VALID) => {
                    said.not_valid = true;
                    continue;
                }
                () => return Ok(said),
            };
            if attribute.replace(value).is_some_and(|earlier| earlier != value || !is_of_table) {
                return Err(syntax_error("conflicting constraint properties", offset));
            } else if (said.deferrable, said.initially_deferred) == (Some(false), Some(true)) {
                return Err(syntax_error("constraint declared INITIALLY DEFERRED must be DEFERRABLE", offset));
            }
        }
    }

    fn is_deferred(&mut self) -> Result<bool> {
        self.expect_one_of(&[(DEFERRED, true), (IMMEDIATE, false)])
    }

    pub(super) fn set_constraints(&mut self) -> Result<Statement<'a>> {
        self.expect(CONSTRAINTS)?;
        let names = if self.eat(ALL) { &[] } else { self.list(Self::qualified_name)? };
        Ok(Statement::Set(Set::Constraints { names, deferred: self.is_deferred()? }))
    }

    fn key_constraint(&mut self, column: Option<Ident<'a>>) -> Result<KeyConstraint<'a>> {
        let primary = self.eat_phrase(&[PRIMARY, KEY])?;
        let nulls_distinct = primary || self.expect(UNIQUE).and_then(|()| self.nulls_distinct())?;
        let key = KeyConstraint { primary, nulls_distinct, ..KeyConstraint::default() };
        let (columns, include) = match column {
            Some(column) => (self.slice(&[column]), &[][..]),
            None if self.eat_phrase(&[USING, INDEX])? => {
                return Ok(KeyConstraint { index: Some(self.ident()?), ..key });
            }
            None => (self.parenthesized(Self::key_columns)?, self.included_columns()?),
        };
        Ok(KeyConstraint {
            columns,
            include,
            options: self.storage_options()?,
            tablespace: self.index_tablespace()?,
            ..key
        })
    }

    fn key_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        let columns = self.list(Self::ident)?;
        if self.eat_phrase(&[WITHOUT, OVERLAPS])? {
            self.note_unsupported("WITHOUT OVERLAPS");
        }
        Ok(columns)
    }

    fn index_tablespace(&mut self) -> Result<Option<Ident<'a>>> {
        self.eat_phrase(&[USING, INDEX, TABLESPACE])?.then(|| self.ident()).transpose()
    }

    fn exclusion(&mut self) -> Result<ConstraintKind<'a>> {
        let offset = self.offset();
        let method = self.after(USING, Self::ident)?;
        let mut operators = self.vec();
        let keys = self.parenthesized_list(|p| {
            let key = p.index_key()?;
            p.expect(WITH)?;
            operators.push(*p.operator_name()?);
            Ok(key)
        })?;
        let index = CreateIndex {
            only: false,
            name: None,
            table: QualifiedName::bare("", offset),
            unique: false,
            concurrently: false,
            if_not_exists: false,
            nulls_distinct: true,
            method,
            keys,
            include: self.included_columns()?,
            options: self.storage_options()?,
            tablespace: self.index_tablespace()?,
            filter: self.after(WHERE, |p| p.parenthesized(|p| p.source_expr(Self::expr)))?,
        };
        Ok(ConstraintKind::Exclusion(self.alloc(index), operators.into_bump_slice()))
    }

    fn referring_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        self.parenthesized_list(|p| {
            if !p.next_is_char(b',') && !p.next_is_char(b')') && p.eat(PERIOD) {
                p.note_unsupported("a foreign key with PERIOD");
            }
            p.ident()
        })
    }

    fn references(&mut self, columns: &'a [Ident<'a>]) -> Result<ConstraintKind<'a>> {
        self.expect(REFERENCES)?;
        let parent = self.qualified_name()?;
        let parent_columns = if self.at_char(b'(') { self.referring_columns()? } else { &[] };
        let matching = self.after(MATCH, |p| p.expect_one_of(&[FULL, PARTIAL, SIMPLE].map(|word| (word, word))))?;
        if matching == Some(PARTIAL) {
            self.note_unsupported("MATCH PARTIAL");
        }
        let (mut on_update, mut on_delete, mut set_columns) = (None, None, &[][..]);
        while self.eat(ON) {
            if on_update.is_none() && self.eat(UPDATE) {
                let (action, listed) = self.key_action()?;
                on_update = Some(action);
                if !listed.is_empty() {
                    self.note_unsupported("a column list in an ON UPDATE action");
                }
            } else {
                self.require(on_delete.is_none()).and_then(|()| self.expect(DELETE))?;
                (on_delete, set_columns) = self.key_action().map(|(action, listed)| (Some(action), listed))?;
            }
        }
        let [on_update, on_delete] = [on_update, on_delete].map(|action| action.unwrap_or(ReferentialAction::NoAction));
        let match_full = matching == Some(FULL);
        let key = ForeignKey { columns, parent, parent_columns, match_full, on_update, on_delete, set_columns };
        Ok(ConstraintKind::ForeignKey(self.alloc(key)))
    }

    fn key_action(&mut self) -> Result<(ReferentialAction, &'a [Ident<'a>])> {
        if self.eat_phrase(&[NO, ACTION])? {
            Ok((ReferentialAction::NoAction, &[]))
        } else if self.eat(SET) {
            let action =
                self.expect_one_of(&[(NULL, ReferentialAction::SetNull), (DEFAULT, ReferentialAction::SetDefault)])?;
            Ok((action, self.optional_columns()?))
        } else {
            Ok((
                self.expect_one_of(&[(RESTRICT, ReferentialAction::Restrict), (CASCADE, ReferentialAction::Cascade)])?,
                &[],
            ))
        }
    }
}
