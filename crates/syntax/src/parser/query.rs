//! Queries: SELECT, VALUES, set operations, and the clauses around them.

use base::Result;

use super::call::integer_expr;
use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::TokenKind;

fn repeated(clause: &str, offset: u32) -> base::Error {
    syntax_error(format!("multiple {clause} clauses not allowed"), offset)
}

impl<'a> Parser<'a> {
    /// At a query that does not start with a parenthesis.
    pub(super) fn at_query(&self) -> bool {
        matches!(self.keyword, Some(SELECT | WITH | TABLE)) || (self.at(VALUES) && self.next_is_char(b'('))
    }

    /// At something that continues a query in parentheses.
    pub(super) fn at_query_tail(&self) -> bool {
        matches!(self.keyword, Some(UNION | INTERSECT | EXCEPT | ORDER | LIMIT | OFFSET | FETCH | FOR))
    }

    pub(super) fn query(&mut self) -> Result<&'a Query<'a>> {
        let with = self.with_clause()?;
        self.query_with(with)
    }

    pub(super) fn query_with(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Query<'a>> {
        self.nested(|p| {
            let first = p.query_operand()?;
            let query = p.query_from(first)?;
            match (with, query.with) {
                (None, _) => Ok(query),
                (Some(_), None) => Ok(p.alloc(Query { with, ..*query })),
                (Some(outer), Some(_)) => Err(repeated("WITH", outer.offset)),
            }
        })
    }

    /// The rest of a query whose first operand has been read.
    pub(super) fn query_from(&mut self, first: Query<'a>) -> Result<&'a Query<'a>> {
        let mut query = self.intersections(first)?;
        while let Some(operator) = self.eat_one_of(&[(UNION, SetOperator::Union), (EXCEPT, SetOperator::Except)]) {
            let (all, right) = self.set_operand()?;
            let right = self.intersections(right)?;
            query =
                Query::of(QueryBody::SetOperation { operator, all, left: self.alloc(query), right: self.alloc(right) });
        }
        if let order_by @ [first, ..] = self.order_by()? {
            if !query.order_by.is_empty() {
                return Err(repeated("ORDER BY", first.expr.start()));
            }
            query.order_by = order_by;
        }
        let locks_first = self.locking(&mut query)?;
        self.limits(&mut query)?;
        if !locks_first {
            self.locking(&mut query)?;
        }
        Ok(self.alloc(query))
    }

    fn intersections(&mut self, mut left: Query<'a>) -> Result<Query<'a>> {
        while self.eat(INTERSECT) {
            let operator = SetOperator::Intersect;
            let (all, right) = self.set_operand()?;
            left =
                Query::of(QueryBody::SetOperation { operator, all, left: self.alloc(left), right: self.alloc(right) });
        }
        Ok(left)
    }

    /// Whether the operator says `ALL`, and the query after it.
    fn set_operand(&mut self) -> Result<(bool, Query<'a>)> {
        self.deepen()?;
        let all = self.eat_one_of(&[(ALL, true), (DISTINCT, false)]).unwrap_or(false);
        Ok((all, self.query_operand()?))
    }

    fn query_operand(&mut self) -> Result<Query<'a>> {
        let offset = self.offset();
        let select = if self.eat(SELECT) {
            self.select()?
        } else if self.eat(VALUES) {
            return Ok(Query::of(QueryBody::Values(self.list(|p| p.parenthesized_list(Self::expr))?)));
        } else if self.eat(TABLE) {
            let table = self.relation()?;
            let everything = SelectItem { expr: Expr { kind: ExprKind::Star(&[]), offset }, alias: None };
            let from = self.slice(&[FromItem::Table { table: self.alloc(table), sample: None }]);
            Select { targets: self.slice(&[everything]), from, ..Select::default() }
        } else {
            return self.parenthesized(Self::query).copied();
        };
        Ok(Query::of(QueryBody::Select(self.alloc(select))))
    }

    fn select(&mut self) -> Result<Select<'a>> {
        let mut select = Select::default();
        if !self.eat(ALL) && self.eat(DISTINCT) {
            select.distinct = Some(self.after(ON, |p| p.parenthesized_list(Self::expr))?.unwrap_or_default());
        }
        let has_no_targets = self.at_statement_end()
            || self.at_char(b')')
            || self.at_query_tail()
            || matches!(self.keyword, Some(FROM | INTO | WHERE | GROUP | HAVING | WINDOW | ON | RETURNING));
        if select.distinct.is_some() || !has_no_targets {
            select.targets = self.list(Self::target)?;
        }
        if self.at(INTO) {
            self.note_into(select.targets)?;
        }
        select.from = self.sources_after(FROM)?;
        select.filter = self.after(WHERE, Self::expr_ref)?;
        if self.eat_phrase(&[GROUP, BY])? {
            select.group_distinct = !self.eat(ALL) && self.eat(DISTINCT);
            select.group_by = self.list(Self::group_item)?;
        }
        select.having = self.after(HAVING, Self::expr_ref)?;
        if self.eat(WINDOW) {
            select.windows = self.list(|p| Ok((p.ident()?, p.expect(AS).and_then(|()| p.window())?)))?;
        }
        Ok(select)
    }

    pub(super) fn target(&mut self) -> Result<SelectItem<'a>> {
        let offset = self.offset();
        if self.eat_char(b'*') {
            return Ok(SelectItem { expr: Expr { kind: ExprKind::Star(&[]), offset }, alias: None });
        }
        let expr = self.expr()?;
        let has_alias = self.eat(AS) || (self.at_label() && self.keyword.is_none_or(crate::Keyword::is_bare_label));
        Ok(SelectItem { expr, alias: if has_alias { Some(self.label()?.name) } else { None } })
    }

    fn group_item(&mut self) -> Result<GroupItem<'a>> {
        if self.at_char(b'(') && self.next_is_char(b')') {
            self.parenthesized(|_| Ok(GroupItem::Empty))
        } else if self.eat_pair(GROUPING, SETS) {
            self.nested(|p| p.parenthesized_list(Self::group_item)).map(GroupItem::Sets)
        } else if matches!(self.keyword, Some(ROLLUP | CUBE)) && self.next_is_char(b'(') {
            let item = if self.at(ROLLUP) { GroupItem::Rollup } else { GroupItem::Cube };
            self.advance();
            self.parenthesized_list(Self::expr).map(item)
        } else {
            self.expr().map(GroupItem::Expr)
        }
    }

    pub(super) fn order_by(&mut self) -> Result<&'a [SortKey<'a>]> {
        if !self.eat_phrase(&[ORDER, BY])? {
            return Ok(&[]);
        }
        self.list(|p| {
            let expr = p.expr()?;
            let using = p.after(USING, Self::operator_name)?;
            let descending = using.is_none() && p.descending();
            Ok(SortKey { expr, descending, using, nulls_first: p.nulls_first() })
        })
    }

    pub(super) fn descending(&mut self) -> bool {
        !self.eat(ASC) && self.eat(DESC)
    }

    pub(super) fn nulls_first(&mut self) -> Option<bool> {
        if self.eat_pair(NULLS, FIRST) { Some(true) } else { self.eat_pair(NULLS, LAST).then_some(false) }
    }

    /// `LIMIT` or `FETCH`, and `OFFSET`, in either order.
    fn limits(&mut self, query: &mut Query<'a>) -> Result<()> {
        let (mut limit, mut skip) = (None, None);
        loop {
            match self.keyword {
                Some(LIMIT) if limit.is_none() => limit = Some(self.limit()?),
                Some(FETCH) if limit.is_none() => limit = Some(self.fetch_first(query)?),
                Some(OFFSET) if skip.is_none() => {
                    skip = Some(self.expr_after(OFFSET)?);
                    self.eat_rows();
                }
                _ => break,
            }
        }
        for (clause, slot, value) in [("OFFSET", &mut query.skip, skip), ("LIMIT", &mut query.limit, limit)] {
            if let Some(value) = value
                && slot.replace(self.alloc(value)).is_some()
            {
                return Err(repeated(clause, value.start()));
            }
        }
        Ok(())
    }

    fn eat_rows(&mut self) -> bool {
        self.eat(ROW) || self.eat(ROWS)
    }

    fn limit(&mut self) -> Result<Expr<'a>> {
        let offset = self.offset();
        self.advance();
        let count = if self.eat(ALL) { Expr { kind: ExprKind::Literal(Literal::Null), offset } } else { self.expr()? };
        if self.at_char(b',') {
            return Err(syntax_error("LIMIT #,# syntax is not supported", offset)
                .hint("Use separate LIMIT and OFFSET clauses."));
        }
        Ok(count)
    }

    fn fetch_first(&mut self, query: &mut Query<'a>) -> Result<Expr<'a>> {
        let offset = self.offset();
        self.advance();
        self.expect_one_of(&[(FIRST, ()), (NEXT, ())])?;
        let count = match self.token.kind {
            _ if matches!(self.keyword, Some(ROW | ROWS)) => integer_expr(1, offset),
            TokenKind::Char(b'+' | b'-') => self.symbolic_expr()?,
            _ => self.primary()?,
        };
        self.expect_one_of(&[(ROW, ()), (ROWS, ())])?;
        let ties_offset = self.offset();
        query.with_ties = self.eat_phrase(&[WITH, TIES])?;
        if !query.with_ties {
            self.expect(ONLY)?;
        } else if query.order_by.is_empty() {
            return Err(syntax_error("WITH TIES cannot be specified without ORDER BY clause", ties_offset));
        }
        Ok(count)
    }

    /// Returns whether there was any locking clause.
    fn locking(&mut self, query: &mut Query<'a>) -> Result<bool> {
        if !self.at(FOR) {
            return Ok(false);
        }
        let mut clauses = self.vec();
        clauses.extend_from_slice(query.locking);
        while self.eat(FOR) && !self.eat_phrase(&[READ, ONLY])? {
            let strength = if self.eat_phrase(&[NO, KEY, UPDATE])? {
                LockStrength::NoKeyUpdate
            } else if self.eat_phrase(&[KEY, SHARE])? {
                LockStrength::KeyShare
            } else {
                self.expect_one_of(&[(UPDATE, LockStrength::Update), (SHARE, LockStrength::Share)])?
            };
            let of = self.after(OF, |p| p.list(Self::qualified_name))?.unwrap_or_default();
            let wait = if self.eat_phrase(&[SKIP, LOCKED])? {
                LockWait::SkipLocked
            } else {
                self.eat_one_of(&[(NOWAIT, LockWait::NoWait)]).unwrap_or(LockWait::Block)
            };
            clauses.push(Locking { strength, of, wait });
        }
        query.locking = clauses.into_bump_slice();
        Ok(true)
    }

    pub(super) fn with_clause(&mut self) -> Result<Option<&'a With<'a>>> {
        let offset = self.offset();
        self.after(WITH, |p| {
            let recursive = p.eat(RECURSIVE);
            let tables = p.list(|p| p.nested(Self::cte))?;
            Ok(p.alloc(With { recursive, tables, offset }))
        })
    }

    fn cte(&mut self) -> Result<Cte<'a>> {
        let name = self.ident()?;
        let columns = self.optional_columns()?;
        self.expect(AS)?;
        let materialized =
            if self.eat_phrase(&[NOT, MATERIALIZED])? { Some(false) } else { self.eat(MATERIALIZED).then_some(true) };
        let statement = self.parenthesized(Self::plannable)?;
        let search = self.after(SEARCH, |p| {
            let breadth_first = p.expect_one_of(&[(BREADTH, true), (DEPTH, false)])?;
            p.expect_phrase(&[FIRST, BY])?;
            let by = p.list(Self::ident)?;
            p.expect(SET)?;
            Ok(Search { breadth_first, by, sequence_column: p.ident()? })
        })?;
        let cycle = self.after(CYCLE, |p| {
            let columns = p.list(Self::ident)?;
            p.expect(SET)?;
            let mark_column = p.ident()?;
            let marks = p.after(TO, |p| Ok((p.primary()?, p.expect(DEFAULT).and_then(|()| p.primary())?)))?;
            p.expect(USING)?;
            let path_column = p.ident()?;
            Ok(p.alloc(Cycle { columns, mark_column, marks, path_column }))
        })?;
        Ok(Cte { name, columns, materialized, statement, search, cycle })
    }
}
