//! CREATE and ALTER of types and domains.

use base::{Result, error};

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn create_type(&mut self) -> Result<Command<'a>> {
        self.expect(TYPE)?;
        let name = self.qualified_name()?;
        let definition = if !self.eat(AS) {
            self.note_unsupported("a base type");
            TypeDefinition::Range(if self.at_char(b'(') { self.attributes()? } else { &[] })
        } else if self.eat(ENUM) {
            TypeDefinition::Enum(self.parenthesized_list_or_none(Self::string)?)
        } else if self.eat(RANGE) {
            TypeDefinition::Range(self.attributes()?)
        } else {
            let attribute = |p: &mut Self| p.ident().and_then(|name| p.attribute_type(name));
            TypeDefinition::Composite(self.parenthesized_list_or_none(attribute)?)
        };
        Ok(Command::CreateType { name, definition })
    }

    fn attribute_type(&mut self, name: Ident<'a>) -> Result<ColumnDefinition<'a>> {
        let type_name = self.type_name()?;
        let collation = self.after(COLLATE, Self::qualified_name)?;
        Ok(ColumnDefinition { name, type_name, tuning: &[], collation, constraints: &[] })
    }

    pub(super) fn create_domain(&mut self) -> Result<Command<'a>> {
        self.expect(DOMAIN)?;
        let name = self.qualified_name()?;
        self.eat(AS);
        let own = Ident { name: name.name, offset: name.offset };
        let type_name = self.type_name()?;
        let (collation, constraints) = self.qualifiers(|p| p.domain_constraint(own, false))?;
        let column = ColumnDefinition { name: own, type_name, tuning: &[], collation, constraints };
        Ok(Command::CreateType { name, definition: TypeDefinition::Domain(self.alloc(column)) })
    }

    fn domain_constraint(&mut self, domain: Ident<'a>, is_added: bool) -> Result<Constraint<'a>> {
        let offset = self.offset();
        let name = self.after(CONSTRAINT, Self::name)?;
        let keyword = self.keyword;
        let kind = match keyword {
            _ if self.eat_phrase(&[NOT, NULL])? => ConstraintKind::NotNull(domain),
            _ if self.eat(CHECK) => ConstraintKind::Check(self.parenthesized(|p| p.source_expr(Self::expr))?),
            _ if is_added => return Err(self.unexpected()),
            _ if self.eat(NULL) => ConstraintKind::Null,
            _ if self.eat(DEFAULT) => ConstraintKind::Default(self.source_expr(Self::symbolic_expr)?),
            Some(GENERATED) => return Err(self.unsupported("specifying GENERATED for a domain")),
            _ => return Err(self.unexpected()),
        };
        let not_valid = is_added && matches!(kind, ConstraintKind::Check(_)) && self.eat_pair(NOT, VALID);
        match (self.keyword, self.next_keyword()) {
            (Some(NO), Some(INHERIT)) if !is_added => {
                Err(error!(INVALID_OBJECT_DEFINITION, "constraints for domains cannot be marked NO INHERIT").at(offset))
            }
            (Some(ENFORCED), _) | (Some(NOT), Some(ENFORCED)) if !is_added => {
                Err(error!(INVALID_OBJECT_DEFINITION, "specifying constraint enforceability not supported for domains")
                    .at(offset))
            }
            (Some(DEFERRABLE | INITIALLY | ENFORCED | NO), _) | (Some(NOT), Some(DEFERRABLE | ENFORCED | VALID)) => {
                Err(self.unsupported("this property of a domain's constraint"))
            }
            _ => Ok(Constraint {
                name,
                kind,
                attributes: ConstraintAttributes { not_valid, ..Default::default() },
                offset,
            }),
        }
    }

    fn renaming(&mut self, name: fn(&mut Self) -> Result<&'a str>) -> Result<(&'a str, &'a str)> {
        let old = name(self)?;
        self.expect(TO)?;
        Ok((old, name(self)?))
    }

    pub(super) fn alter_type(&mut self, object: ObjectName<'a>) -> Result<Command<'a>> {
        let change = if self.eat_pair(ADD, VALUE) {
            let if_not_exists = self.if_not_exists()?;
            let label = self.string()?;
            let side = self.eat_one_of(&[(BEFORE, true), (AFTER, false)]);
            let neighbor = side.map(|is_before| self.string().map(|neighbor| (neighbor, is_before))).transpose()?;
            TypeChange::AddLabel { label, if_not_exists, neighbor }
        } else if self.eat_pair(RENAME, VALUE) {
            self.renaming(Self::string).map(|(old, new)| TypeChange::RenameLabel { old, new })?
        } else if self.eat_pair(RENAME, ATTRIBUTE) {
            let (old, new) = self.renaming(Self::name)?;
            self.cascade();
            TypeChange::Attributes(self.slice(&[AttributeChange::Rename { old, new }]))
        } else if self.at(SET) || self.next_keyword() == Some(VALUE) {
            return Err(self.unsupported("this form of ALTER TYPE"));
        } else {
            TypeChange::Attributes(self.list(Self::attribute_change)?)
        };
        Ok(Command::AlterType { object, change })
    }

    fn attribute_change(&mut self) -> Result<AttributeChange<'a>> {
        let verb = self.expect_one_of(&[ADD, DROP, ALTER].map(|verb| (verb, verb)))?;
        self.expect(ATTRIBUTE)?;
        let if_exists = verb == DROP && self.if_exists();
        let name = self.ident()?;
        if verb == DROP {
            return Ok(AttributeChange::Drop { name: name.name, if_exists, cascade: self.cascade() });
        } else if verb == ALTER {
            self.eat_phrase(&[SET, DATA])?;
            self.expect(TYPE)?;
        }
        let definition = self.attribute_type(name)?;
        self.cascade();
        Ok(if verb == ADD { AttributeChange::Add(definition) } else { AttributeChange::SetType(definition) })
    }

    pub(super) fn alter_domain(&mut self, object: ObjectName<'a>) -> Result<Command<'a>> {
        let change = if self.eat_pair(SET, DEFAULT) {
            DomainChange::SetDefault(Some(self.source_expr(Self::expr)?))
        } else if self.eat_pair(DROP, DEFAULT) {
            DomainChange::SetDefault(None)
        } else if self.eat_pair(DROP, CONSTRAINT) {
            let if_exists = self.if_exists();
            let name = self.name()?;
            self.cascade();
            DomainChange::DropConstraint { name, if_exists }
        } else if self.eat_phrase(&[DROP, NOT, NULL])? {
            DomainChange::DropNotNull
        } else if self.eat_phrase(&[RENAME, CONSTRAINT])? {
            self.renaming(Self::name).map(|(old, new)| DomainChange::RenameConstraint { old, new })?
        } else if self.eat_phrase(&[VALIDATE, CONSTRAINT])? {
            DomainChange::Validate(self.name()?)
        } else {
            self.expect(if self.next_keyword() == Some(NOT) && !self.at(ADD) { SET } else { ADD })?;
            DomainChange::AddConstraint(
                self.domain_constraint(Ident { name: object.name.name, offset: object.name.offset }, true)?,
            )
        };
        Ok(Command::AlterType { object, change: TypeChange::Domain(change) })
    }
}
