//! INSERT, UPDATE, DELETE, MERGE and COPY.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    /// A statement that has a plan: a query, or one that changes rows.
    pub(super) fn plannable(&mut self) -> Result<Statement<'a>> {
        let with = self.with_clause()?;
        Ok(match self.keyword {
            Some(INSERT) => Statement::Insert(self.insert(with)?),
            Some(UPDATE) => Statement::Update(self.update(with)?),
            Some(DELETE) => Statement::Delete(self.delete(with)?),
            Some(MERGE) => Statement::Merge(self.merge(with)?),
            _ => Statement::Query(self.query_with(with)?),
        })
    }

    fn insert(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Insert<'a>> {
        self.expect_phrase(&[INSERT, INTO])?;
        let name = self.qualified_name()?;
        let alias = self.after(AS, Self::ident)?.map(|name| Alias { name, columns: &[] });
        let has_columns = self.at_char(b'(')
            && match self.next_keyword() {
                Some(SELECT | WITH | TABLE) => false,
                Some(VALUES) => self.peek(2).kind != TokenKind::Char(b'('),
                _ => !self.next_is_char(b'('),
            };
        let columns = if has_columns { self.parenthesized_list(Self::column_target)? } else { &[] };
        let overriding = self.overriding()?;
        let source = if !has_columns && self.eat_phrase(&[DEFAULT, VALUES])? { None } else { Some(self.query()?) };
        let on_conflict = if self.at(ON) { Some(self.on_conflict()?) } else { None };
        let returning = self.returning()?;
        let table = TableRef { name, only: false, alias };
        Ok(self.alloc(Insert { with, table, columns, overriding, source, on_conflict, returning }))
    }

    fn overriding(&mut self) -> Result<Option<Overriding>> {
        self.after(OVERRIDING, |p| {
            let overriding = p.expect_one_of(&[(SYSTEM, Overriding::SystemValue), (USER, Overriding::UserValue)])?;
            p.expect(VALUE).map(|()| overriding)
        })
    }

    fn on_conflict(&mut self) -> Result<&'a OnConflict<'a>> {
        let offset = self.offset();
        self.expect_phrase(&[ON, CONFLICT])?;
        let arbiter = if self.at_char(b'(') {
            let keys = self.parenthesized_list(Self::index_key)?;
            Some(Arbiter::Index { keys, filter: self.after(WHERE, Self::expr_ref)? })
        } else if self.eat_phrase(&[ON, CONSTRAINT])? {
            Some(Arbiter::Constraint(self.ident()?))
        } else {
            None
        };
        self.expect(DO)?;
        let mut clause = OnConflict { arbiter, assignments: &[], filter: None, offset };
        if !self.eat(NOTHING) {
            self.expect(UPDATE)?;
            clause.assignments = self.assignments()?;
            clause.filter = self.after(WHERE, Self::expr_ref)?;
        }
        Ok(self.alloc(clause))
    }

    fn update(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Update<'a>> {
        self.advance();
        let table = self.target_table()?;
        let assignments = self.assignments()?;
        let from = self.sources_after(FROM)?;
        let filter = self.row_filter()?;
        let returning = self.returning()?;
        Ok(self.alloc(Update { with, table, assignments, from, filter, returning }))
    }

    fn delete(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Delete<'a>> {
        self.expect_phrase(&[DELETE, FROM])?;
        let table = self.target_table()?;
        let using = self.sources_after(USING)?;
        let filter = self.row_filter()?;
        let returning = self.returning()?;
        Ok(self.alloc(Delete { with, table, using, filter, returning }))
    }

    fn merge(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Merge<'a>> {
        self.expect_phrase(&[MERGE, INTO])?;
        let table = self.target_table()?;
        let source = self.expect(USING).and_then(|()| self.joined_source())?;
        let condition = self.expect(ON).and_then(|()| self.expr())?;
        let mut arms = self.vec();
        while arms.is_empty() || self.at(WHEN) {
            arms.push(self.merge_arm()?);
        }
        let returning = self.returning()?;
        Ok(self.alloc(Merge { with, table, source, condition, arms: arms.into_bump_slice(), returning }))
    }

    fn merge_arm(&mut self) -> Result<MergeArm<'a>> {
        self.expect(WHEN)?;
        let is_matched = !self.eat(NOT);
        self.expect(MATCHED)?;
        let when = match is_matched {
            true => MergeMatch::Matched,
            false if !self.eat(BY) => MergeMatch::NotMatchedByTarget,
            false => self
                .expect_one_of(&[(TARGET, MergeMatch::NotMatchedByTarget), (SOURCE, MergeMatch::NotMatchedBySource)])?,
        };
        let condition = self.after(AND, Self::expr_ref)?;
        self.expect(THEN)?;
        let action = if self.eat_phrase(&[DO, NOTHING])? {
            MergeAction::Nothing
        } else if when == MergeMatch::NotMatchedByTarget {
            self.merge_insert()?
        } else if self.eat(DELETE) {
            MergeAction::Delete
        } else {
            MergeAction::Update(self.expect(UPDATE).and_then(|()| self.assignments())?)
        };
        Ok(MergeArm { when, condition, action })
    }

    fn merge_insert(&mut self) -> Result<MergeAction<'a>> {
        self.expect(INSERT)?;
        if self.eat_phrase(&[DEFAULT, VALUES])? {
            return Ok(MergeAction::Insert { columns: &[], overriding: None, values: &[] });
        }
        let columns = if self.at_char(b'(') { self.parenthesized_list(Self::column_target)? } else { &[] };
        let overriding = self.overriding()?;
        self.expect(VALUES)?;
        Ok(MergeAction::Insert { columns, overriding, values: self.parenthesized_list(Self::expr)? })
    }

    fn target_table(&mut self) -> Result<TableRef<'a>> {
        let mut table = self.relation()?;
        if self.eat(AS) || (self.at_ident() && !self.at(SET)) {
            table.alias = Some(Alias { name: self.ident()?, columns: &[] });
        }
        Ok(table)
    }

    fn row_filter(&mut self) -> Result<Option<&'a Expr<'a>>> {
        self.after(WHERE, |p| {
            let offset = p.offset();
            if p.eat_pair(CURRENT, OF) {
                p.name().map(|cursor| p.alloc(Expr { kind: ExprKind::CurrentOf(cursor), offset }))
            } else {
                p.expr_ref()
            }
        })
    }

    fn assignments(&mut self) -> Result<&'a [Assignment<'a>]> {
        let value = |p: &mut Self| p.expect_char(b'=').and_then(|()| p.expr());
        self.expect(SET)?;
        self.list(|p| {
            Ok(if p.at_char(b'(') {
                Assignment::Multiple(p.parenthesized_list(Self::column_target)?, value(p)?)
            } else {
                Assignment::Single(p.column_target()?, value(p)?)
            })
        })
    }

    fn column_target(&mut self) -> Result<ColumnTarget<'a>> {
        Ok(ColumnTarget { name: self.ident()?, path: self.path()? })
    }

    pub(super) fn path(&mut self) -> Result<&'a [Indirection<'a>]> {
        let mut path = self.vec();
        loop {
            if self.at_char(b'[') {
                path.push(Indirection::Subscript(self.subscript()?));
            } else if self.eat_char(b'.') {
                path.push(Indirection::Field(self.label()?.name));
            } else {
                return Ok(path.into_bump_slice());
            }
        }
    }

    fn returning(&mut self) -> Result<Option<Returning<'a>>> {
        self.after(RETURNING, |p| {
            let (mut old_alias, mut new_alias) = (None, None);
            if p.eat(WITH) {
                p.parenthesized_list(|p| {
                    let offset = p.offset();
                    let row = p.expect_one_of(&[(OLD, OLD), (NEW, NEW)])?;
                    p.expect(AS)?;
                    match (if row == OLD { &mut old_alias } else { &mut new_alias }).replace(p.ident()?) {
                        Some(_) => Err(syntax_error(format!("{row:?} cannot be specified multiple times"), offset)),
                        None => Ok(()),
                    }
                })?;
            }
            Ok(Returning { old_alias, new_alias, targets: p.list(Self::target)? })
        })
    }

    pub(super) fn copy(&mut self) -> Result<Statement<'a>> {
        let mut options = self.vec();
        let (subject, is_from) = if self.at_char(b'(') {
            (CopySubject::Query(self.parenthesized(Self::plannable)?), self.expect_one_of(&[(TO, false)])?)
        } else {
            if self.at(BINARY) {
                options.extend(self.old_copy_option()?);
            }
            let table = CopySubject::Table { name: self.qualified_name()?, columns: self.optional_columns()? };
            (table, self.expect_one_of(&[(FROM, true), (TO, false)])?)
        };
        let at_client = !self.eat(PROGRAM) && (self.eat(STDIN) || self.eat(STDOUT));
        let server_side = if at_client { None } else { Some(self.string()?) };
        if self.eat(USING) || self.at(DELIMITERS) {
            options.extend(self.old_copy_option()?);
        }
        self.eat(WITH);
        if self.at_char(b'(') {
            options.extend_from_slice(self.parenthesized_list(Self::utility_option)?);
        } else {
            while let Some(option) = self.old_copy_option()? {
                options.push(option);
            }
        }
        if self.at(WHERE) && !is_from {
            return Err(syntax_error("WHERE clause not allowed with COPY TO", self.offset()));
        }
        let filter = self.after(WHERE, Self::expr_ref)?;
        let options = options.into_bump_slice();
        if self.into.take().is_some() {
            self.note_unsupported("COPY (SELECT INTO)");
        }
        Ok(Statement::Copy(self.alloc(CopyStatement { subject, is_from, server_side, options, filter })))
    }

    fn old_copy_option(&mut self) -> Result<Option<NamedOption<'a>>> {
        let (Some(keyword), offset) = (self.keyword, self.offset()) else { return Ok(None) };
        let (name, value) = match keyword {
            BINARY | CSV => ("format", OptionValue::Text(self.label()?.name)),
            FREEZE | HEADER => (self.label()?.name, OptionValue::Absent),
            DELIMITER | DELIMITERS | NULL | QUOTE | ESCAPE | ENCODING => {
                self.advance();
                self.eat(AS);
                (if keyword == DELIMITERS { "delimiter" } else { keyword.as_str() }, OptionValue::Text(self.string()?))
            }
            FORCE => {
                self.advance();
                let name = if self.eat_phrase(&[NOT, NULL])? {
                    "force_not_null"
                } else {
                    self.expect_one_of(&[(QUOTE, "force_quote"), (NULL, "force_null")])?
                };
                (name, if self.eat_char(b'*') { OptionValue::Star } else { OptionValue::List(self.list(Self::ident)?) })
            }
            _ => return Ok(None),
        };
        Ok(Some(NamedOption { name: Ident { name, offset }, value }))
    }
}
