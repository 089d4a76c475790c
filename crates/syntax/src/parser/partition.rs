//! The clauses of CREATE and ALTER TABLE for partitioning and inheritance.

use base::{Result, error};

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::{AlterAction, DetachMode, PartitionBound, PartitionKey, TableElement};

impl<'a> Parser<'a> {
    pub(super) fn partition_key(&mut self) -> Result<PartitionKey<'a>> {
        self.expect(BY)?;
        let strategy = self.ident()?;
        let keys = self.parenthesized_list(Self::index_key)?;
        if keys.iter().any(|key| key.descending || key.nulls_first.is_some()) {
            return Err(syntax_error("a partition key has no order", strategy.offset));
        }
        Ok(PartitionKey { strategy, keys })
    }

    /// What a partition adds to the columns that it inherits.
    pub(super) fn partition_element(&mut self) -> Result<TableElement<'a>> {
        if self.at_table_constraint() {
            return self.constraint(None).map(TableElement::Constraint);
        }
        let name = self.ident()?;
        self.eat_phrase(&[WITH, OPTIONS])?;
        Ok(TableElement::Options { name, constraints: self.qualifiers(|p| p.constraint(Some(name)))?.1 })
    }

    pub(super) fn partition_bound(&mut self) -> Result<PartitionBound<'a>> {
        if self.eat(DEFAULT) {
            return Ok(PartitionBound::Default);
        }
        self.expect_phrase(&[FOR, VALUES])?;
        let values = |p: &mut Self| p.parenthesized_list(Self::expr);
        if self.eat(IN) {
            return values(self).map(PartitionBound::List);
        } else if self.eat(FROM) {
            return Ok(PartitionBound::Range { from: values(self)?, to: self.expect(TO).and_then(|()| values(self))? });
        }
        let (offset, mut numbers) = (self.offset(), [None; 2]);
        self.expect(WITH)?;
        for &(word, number) in self.parenthesized_list(|p| Ok((p.ident()?, p.small_integer()?)))? {
            let Some(slot) = ["modulus", "remainder"].iter().position(|&known| known == word.name) else {
                let message = format!("unrecognized hash partition bound specification \"{}\"", word.name);
                return Err(syntax_error(message, word.offset));
            };
            if numbers[slot].replace(number).is_some() {
                return Err(error!(DUPLICATE_OBJECT, "{} for hash partition provided more than once", word.name));
            }
        }
        match numbers {
            [Some(modulus), Some(remainder)] => Ok(PartitionBound::Hash { modulus, remainder }),
            _ => Err(syntax_error("modulus and remainder for hash partition must be specified", offset)),
        }
    }

    pub(super) fn hierarchy_action(&mut self) -> Result<Option<AlterAction<'a>>> {
        Ok(Some(if self.eat_phrase(&[ATTACH, PARTITION])? {
            let name = self.qualified_name()?;
            AlterAction::Attach(name, (!self.at_statement_end()).then(|| self.partition_bound()).transpose()?)
        } else if self.eat_phrase(&[DETACH, PARTITION])? {
            let name = self.qualified_name()?;
            let ways = [(CONCURRENTLY, DetachMode::Concurrently), (FINALIZE, DetachMode::Finalize)];
            AlterAction::Detach(name, self.eat_one_of(&ways).unwrap_or(DetachMode::AtOnce))
        } else if self.eat(INHERIT) {
            AlterAction::Inherit(self.qualified_name()?)
        } else if self.eat_pair(NO, INHERIT) {
            AlterAction::NoInherit(self.qualified_name()?)
        } else {
            return Ok(None);
        }))
    }
}
