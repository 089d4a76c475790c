//! The FROM clause: tables, subqueries, functions and joins.

use base::Result;

use super::Parser;
use crate::Keyword::{self, *};
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    pub(super) fn sources_after(&mut self, keyword: Keyword) -> Result<&'a [FromItem<'a>]> {
        Ok(self.after(keyword, |p| p.list(Self::joined_source))?.unwrap_or_default())
    }

    pub(super) fn joined_source(&mut self) -> Result<FromItem<'a>> {
        self.nested(|p| p.source().and_then(|first| p.joins(first)))
    }

    fn joins(&mut self, mut left: FromItem<'a>) -> Result<FromItem<'a>> {
        while matches!(self.keyword, Some(JOIN | CROSS | NATURAL | INNER | LEFT | RIGHT | FULL)) {
            self.deepen()?;
            let implied = self.eat_one_of(&[(CROSS, JoinCondition::Cross), (NATURAL, JoinCondition::Natural)]);
            let kind = if implied == Some(JoinCondition::Cross) { JoinKind::Inner } else { self.join_kind() };
            self.expect(JOIN)?;
            // The right side of a join that still needs its condition may itself be a join: `a JOIN b JOIN c ON x ON y`.
            let (right, condition) = match implied {
                Some(condition) => (self.source()?, condition),
                None => (self.joined_source()?, self.join_condition()?),
            };
            left = FromItem::Join(self.alloc(Join { kind, left, right, condition, alias: None }));
        }
        Ok(left)
    }

    fn join_kind(&mut self) -> JoinKind {
        let outer = self.eat_one_of(&[(LEFT, JoinKind::Left), (RIGHT, JoinKind::Right), (FULL, JoinKind::Full)]);
        self.eat(if outer.is_some() { OUTER } else { INNER });
        outer.unwrap_or(JoinKind::Inner)
    }

    fn join_condition(&mut self) -> Result<JoinCondition<'a>> {
        if !self.eat(USING) {
            return self.expr_after(ON).map(JoinCondition::On);
        }
        Ok(JoinCondition::Using { columns: self.parenthesized_list(Self::ident)?, alias: self.after(AS, Self::ident)? })
    }

    fn source(&mut self) -> Result<FromItem<'a>> {
        let lateral = self.eat(LATERAL);
        if self.at_char(b'(') {
            let inner = self.parenthesized(|p| p.nested(Self::query_or_join))?;
            return Ok(match (inner, self.alias()?) {
                (FromItem::Subquery { query, .. }, alias) => FromItem::Subquery { query, lateral, alias },
                (FromItem::Join(join), alias @ Some(_)) => FromItem::Join(self.alloc(Join { alias, ..*join })),
                (join, _) => join,
            });
        }
        if self.at(JSON_TABLE) && self.next_is_char(b'(') {
            return self.json_table();
        }
        if lateral || self.at_call() || (self.at(ROWS) && self.next_keyword() == Some(FROM)) {
            return self.table_functions();
        }
        let table = TableRef { alias: None, ..self.relation()? };
        let alias = self.alias()?;
        let sample = self.after(TABLESAMPLE, |p| {
            let method = p.qualified_name()?;
            let args = p.parenthesized_list(Self::expr)?;
            let seed = p.after(REPEATABLE, |p| p.parenthesized(Self::expr))?;
            Ok(p.alloc(TableSample { method, args, seed }))
        })?;
        Ok(FromItem::Table { table: self.alloc(TableRef { alias, ..table }), sample })
    }

    fn query_or_join(&mut self) -> Result<FromItem<'a>> {
        let query = if self.at_query() {
            self.query()?
        } else {
            match self.source()? {
                FromItem::Subquery { query, alias: None, .. } if self.at_query_tail() || self.at_char(b')') => {
                    self.query_from(*query)?
                }
                first => {
                    let joined = self.joins(first)?;
                    self.require(matches!(joined, FromItem::Join(Join { alias: None, .. })))?;
                    return Ok(joined);
                }
            }
        };
        Ok(FromItem::Subquery { query, lateral: false, alias: None })
    }

    /// Whether a name, dotted or not, leads to a parenthesis.
    pub(super) fn at_call(&self) -> bool {
        if !self.at_unreserved_word() || self.at(CURRENT_SCHEMA) {
            return self.at(CAST) || self.at(CURRENT_SCHEMA) || self.at_session_value();
        }
        let mut lexer = self.lexer;
        loop {
            match lexer.next_token().kind {
                TokenKind::Char(b'.') => lexer.next_token(),
                other => return other == TokenKind::Char(b'('),
            };
        }
    }

    pub(super) fn call_only(&mut self) -> Result<Expr<'a>> {
        self.require(self.at_call())?;
        self.primary()
    }

    fn table_functions(&mut self) -> Result<FromItem<'a>> {
        let mut functions = if self.eat_pair(ROWS, FROM) {
            self.parenthesized_list(|p| {
                let call = p.call_only()?;
                Ok(TableFunction { call, definitions: p.after(AS, Self::column_types)?.unwrap_or_default() })
            })?
        } else {
            let call = self.call_only()?;
            self.slice(&[TableFunction { call, definitions: &[] }])
        };
        let ordinality = self.eat_pair(WITH, ORDINALITY);
        let has_alias = self.eat(AS) || self.at_ident();
        let mut alias = None;
        if has_alias && !self.at_char(b'(') {
            alias = Some(Alias { name: self.ident()?, columns: &[] });
        }
        if has_alias && self.at_char(b'(') {
            match (&mut alias, functions) {
                (Some(alias), _) if matches!(self.peek(2).kind, TokenKind::Char(b',' | b')')) => {
                    alias.columns = self.optional_columns()?;
                }
                (_, &[TableFunction { call, definitions: [] }]) => {
                    let definitions = self.column_types()?;
                    functions = self.slice(&[TableFunction { call, definitions }]);
                }
                _ => return Err(self.unexpected()),
            }
        }
        Ok(FromItem::Functions { functions, ordinality, alias })
    }

    fn column_types(&mut self) -> Result<&'a [(Ident<'a>, TypeName<'a>)]> {
        self.parenthesized_list(|p| Ok((p.ident()?, p.type_name()?)))
    }

    /// `name`, `name *`, `ONLY name` or `ONLY (name)`.
    pub(super) fn relation(&mut self) -> Result<TableRef<'a>> {
        let only = self.eat(ONLY);
        let name =
            if only && self.at_char(b'(') { self.parenthesized(Self::qualified_name)? } else { self.qualified_name()? };
        if !only {
            self.eat_char(b'*');
        }
        Ok(TableRef { name, only, alias: None })
    }

    pub(super) fn alias(&mut self) -> Result<Option<Alias<'a>>> {
        if !self.eat(AS) && !self.at_ident() {
            return Ok(None);
        }
        Ok(Some(Alias { name: self.ident()?, columns: self.optional_columns()? }))
    }
}
