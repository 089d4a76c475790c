//! CREATE INDEX and CREATE STATISTICS, and the keys that they share with constraints.

use base::{Result, bail};

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn create_index(&mut self) -> Result<Command<'a>> {
        let unique = self.eat(UNIQUE);
        self.expect(INDEX)?;
        let concurrently = self.eat(CONCURRENTLY);
        let if_not_exists = self.if_not_exists()?;
        let name = if self.at(ON) && !if_not_exists { None } else { Some(self.ident()?) };
        self.expect(ON)?;
        Ok(Command::CreateIndex(CreateIndex {
            name,
            unique,
            concurrently,
            if_not_exists,
            only: self.at(ONLY),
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
        if let Some(class) = operator_class.filter(|_| self.at_char(b'(')) {
            let parameters = self.parenthesized_list(Self::storage_option)?;
            if class.name == "tsvector_ops" || class.name.starts_with("gist_") {
                check_signature_length(parameters)?;
            } else if parameters.iter().any(|option| option.name.name != "siglen") {
                self.note_unsupported("an operator class with parameters");
            }
        }
        Ok(IndexKey {
            value,
            collation,
            operator_class,
            descending: self.descending(),
            nulls_first: self.nulls_first(),
        })
    }

    pub(super) fn nulls_distinct(&mut self) -> Result<bool> {
        let distinct = self.after(NULLS, |p| {
            let distinct = !p.eat(NOT);
            p.expect(DISTINCT).map(|()| distinct)
        })?;
        Ok(distinct.unwrap_or(true))
    }

    pub(super) fn included_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        Ok(self.after(INCLUDE, |p| p.parenthesized_list(Self::ident))?.unwrap_or_default())
    }

    pub(super) fn create_statistics(&mut self) -> Result<Command<'a>> {
        self.expect(STATISTICS)?;
        let if_not_exists = self.if_not_exists()?;
        let name = (!self.at(ON) && !self.at_char(b'(')).then(|| self.qualified_name()).transpose()?;
        let kinds = self.optional_columns()?;
        let keys = self.expect(ON).and_then(|()| self.list(Self::index_key))?;
        self.expect(FROM)?;
        let [source] = self.list(Self::joined_source)? else {
            bail!(FEATURE_NOT_SUPPORTED, "only a single relation is allowed in CREATE STATISTICS");
        };
        let FromItem::Table { table, sample: None } = source else {
            bail!(FEATURE_NOT_SUPPORTED, "CREATE STATISTICS only supports relation names in the FROM clause");
        };
        Ok(Command::CreateStatistics(CreateStatistics { name, if_not_exists, kinds, keys, table: table.name }))
    }
}

/// `siglen` sizes a GiST signature, which an inverted index does not need, so it is only checked.
fn check_signature_length(parameters: &[NamedOption]) -> Result<()> {
    const MAX_BYTES: u16 = 2024;
    for (position, option) in parameters.iter().enumerate() {
        match (option.name.name, option.text().unwrap_or("true")) {
            ("siglen", _) if position > 0 => {
                bail!(INVALID_PARAMETER_VALUE, "parameter \"siglen\" specified more than once")
            }
            ("siglen", value) if matches!(value.parse(), Ok(1..=MAX_BYTES)) => {}
            ("siglen", value) => bail!(INVALID_PARAMETER_VALUE, "value {value} out of bounds for option \"siglen\""),
            (name, _) => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\""),
        }
    }
    Ok(())
}
