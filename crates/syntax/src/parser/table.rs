//! CREATE TABLE with its columns, CREATE TABLE AS, and SELECT INTO.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    pub(super) fn persistence(&mut self) -> Result<Persistence> {
        let temporary = [(TEMP, Persistence::Temporary), (TEMPORARY, Persistence::Temporary)];
        if self.eat(GLOBAL) || self.eat(LOCAL) {
            return self.expect_one_of(&temporary);
        }
        let chosen = self.eat_one_of(&temporary).or_else(|| self.eat_one_of(&[(UNLOGGED, Persistence::Unlogged)]));
        Ok(chosen.unwrap_or(Persistence::Permanent))
    }

    pub(super) fn relation_head(&mut self, persistence: Persistence) -> Result<RelationHead<'a>> {
        Ok(RelationHead { persistence, if_not_exists: self.if_not_exists()?, name: self.qualified_name()? })
    }

    pub(super) fn create_table(&mut self, persistence: Persistence) -> Result<Command<'a>> {
        self.expect(TABLE)?;
        let head = self.relation_head(persistence)?;
        let has_elements = self.at_char(b'(')
            && (self.next_is_char(b')') || !matches!(self.peek(2).kind, TokenKind::Char(b',' | b')')));
        let (mut parents, mut bound) = (&[][..], None);
        let elements = match self.keyword {
            Some(OF) => self.skip_unsupported("typed_table", "CREATE TABLE OF", &[][..])?,
            Some(PARTITION) => {
                self.expect_phrase(&[PARTITION, OF])?;
                let parent = self.qualified_name()?;
                let elements = if self.at_char(b'(') { self.parenthesized_list(Self::partition_element)? } else { &[] };
                (parents, bound) = (self.slice(&[parent]), Some(self.partition_bound()?));
                elements
            }
            _ if !has_elements => return self.create_table_as(head),
            _ => self.parenthesized_list_or_none(Self::table_element)?,
        };
        if bound.is_none() && self.eat(INHERITS) {
            parents = self.parenthesized_list(Self::qualified_name)?;
        }
        let key = self.after(PARTITION, Self::partition_key)?;
        Ok(Command::CreateTable(CreateTable { head, elements, parents, bound, key, storage: self.table_storage()? }))
    }

    pub(super) fn table_storage(&mut self) -> Result<TableStorage<'a>> {
        let method = self.after(USING, Self::name)?;
        let options = if self.eat_phrase(&[WITHOUT, OIDS])? { &[] } else { self.storage_options()? };
        let on_commit = self.after(ON, |p| {
            p.expect(COMMIT)?;
            let choices = [(DROP, OnCommit::Drop), (DELETE, OnCommit::DeleteRows), (PRESERVE, OnCommit::PreserveRows)];
            let action = p.expect_one_of(&choices)?;
            if action == OnCommit::Drop { Ok(action) } else { p.expect(ROWS).map(|()| action) }
        })?;
        Ok(TableStorage { method, options, on_commit, tablespace: self.after(TABLESPACE, Self::ident)? })
    }

    fn create_table_as(&mut self, head: RelationHead<'a>) -> Result<Command<'a>> {
        let columns = self.optional_columns()?;
        let storage = self.table_storage()?;
        self.expect(AS)?;
        let source = if self.eat(EXECUTE) { self.execute()? } else { Statement::Query(self.query()?) };
        let with_data = self.with_data()?;
        Ok(Command::CreateTableAs(CreateTableAs { columns, storage, with_data, ..CreateTableAs::plain(head, source) }))
    }

    /// The INTO that follows a select list. Whoever parses the whole statement decides whether it may be there.
    pub(super) fn note_into(&mut self, targets: &'a [SelectItem<'a>]) -> Result<()> {
        self.expect(INTO)?;
        let names_the_table = !self.at_ident_after_next();
        let persistence = if names_the_table { Persistence::Permanent } else { self.persistence()? };
        self.eat(TABLE);
        let head = RelationHead { name: self.qualified_name()?, persistence, if_not_exists: false };
        self.into.replace((head, targets)).map_or(Ok(()), |_| Err(misplaced_into(&head)))
    }

    fn at_ident_after_next(&mut self) -> bool {
        let start = self.bookmark();
        self.advance();
        let found = self.at_ident() || self.at(TABLE);
        self.return_to(start);
        found
    }

    /// Turns a query whose first SELECT has an INTO into the CREATE TABLE AS that it means.
    pub(super) fn claim_into(&mut self, source: Statement<'a>) -> Statement<'a> {
        let (Statement::Query(mut query), Some((head, targets))) = (source, self.into) else { return source };
        while let QueryBody::SetOperation { left, .. } = query.body {
            query = left;
        }
        if !matches!(query.body, QueryBody::Select(select) if std::ptr::eq(select.targets, targets)) {
            return source;
        }
        self.into = None;
        let create = CreateTableAs { is_select_into: true, ..CreateTableAs::plain(head, source) };
        Statement::Command(self.alloc(Command::CreateTableAs(create)))
    }

    fn table_element(&mut self) -> Result<TableElement<'a>> {
        if self.eat(LIKE) {
            Ok(TableElement::Like { source: self.qualified_name()?, including: self.like_options()? })
        } else if self.at_table_constraint() {
            self.constraint(None).map(TableElement::Constraint)
        } else {
            self.column_definition().map(TableElement::Column)
        }
    }

    fn like_options(&mut self) -> Result<&'a [LikeOption]> {
        use LikeOption::*;
        const ALL_OF_THEM: [(crate::Keyword, LikeOption); 9] = [
            (COMMENTS, Comments),
            (COMPRESSION, Compression),
            (CONSTRAINTS, Constraints),
            (DEFAULTS, Defaults),
            (GENERATED, Generated),
            (IDENTITY, Identity),
            (INDEXES, Indexes),
            (STATISTICS, Statistics),
            (STORAGE, Storage),
        ];
        let mut included = Vec::new();
        while let Some(includes) = self.eat_one_of(&[(INCLUDING, true), (EXCLUDING, false)]) {
            let named = if self.eat(ALL) {
                ALL_OF_THEM.map(|(_, it)| it).to_vec()
            } else {
                vec![self.expect_one_of(&ALL_OF_THEM)?]
            };
            included.retain(|likeness| !named.contains(likeness));
            if includes {
                included.extend(named);
            }
        }
        Ok(self.slice(&included))
    }

    pub(super) fn column_definition(&mut self) -> Result<ColumnDefinition<'a>> {
        let name = self.ident()?;
        let type_name = self.type_name()?;
        let mut tuning = self.vec();
        tuning.extend(self.after(STORAGE, Self::name_or_default)?.map(ColumnOption::Storage));
        tuning.extend(self.after(COMPRESSION, Self::name_or_default)?.map(ColumnOption::Compression));
        let (collation, constraints) = self.qualifiers(|p| p.constraint(Some(name)))?;
        Ok(ColumnDefinition { name, type_name, tuning: tuning.into_bump_slice(), collation, constraints })
    }

    /// The collation and the constraints of a column or a domain, in any order.
    pub(super) fn qualifiers(
        &mut self,
        constraint: impl Fn(&mut Self) -> Result<Constraint<'a>>,
    ) -> Result<(Option<QualifiedName<'a>>, &'a [Constraint<'a>])> {
        let (mut collation, mut constraints) = (None, self.vec());
        while self.keyword.is_some() {
            let offset = self.offset();
            if !self.eat(COLLATE) {
                constraints.push(constraint(self)?);
            } else if collation.replace(self.qualified_name()?).is_some() {
                return Err(syntax_error("multiple COLLATE clauses not allowed", offset));
            }
        }
        Ok((collation, constraints.into_bump_slice()))
    }

    pub(super) fn name_or_default(&mut self) -> Result<Option<&'a str>> {
        if self.eat(DEFAULT) { Ok(None) } else { self.name().map(Some) }
    }

    /// Parses `GENERATED ALWAYS` or `GENERATED BY DEFAULT`, and returns whether it was the first.
    pub(super) fn generated_when(&mut self) -> Result<bool> {
        self.expect(GENERATED)?;
        if self.eat(ALWAYS) { Ok(true) } else { self.expect_phrase(&[BY, DEFAULT]).map(|()| false) }
    }

    pub(super) fn generation(&mut self) -> Result<ConstraintKind<'a>> {
        let offset = self.offset();
        let always = self.generated_when()?;
        self.expect(AS)?;
        if self.eat(IDENTITY) {
            let options = if self.at_char(b'(') { self.parenthesized(Self::some_sequence_options)? } else { &[] };
            return Ok(ConstraintKind::Identity(Identity { always, options }));
        }
        let value = self.parenthesized(|p| p.source_expr(Self::expr))?;
        if !always {
            return Err(syntax_error("for a generated column, GENERATED ALWAYS must be specified", offset));
        }
        Ok(ConstraintKind::Generated { value, is_virtual: self.eat(VIRTUAL) || !self.eat(STORED) })
    }

    pub(super) fn storage_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        Ok(self.after(WITH, |p| p.parenthesized_list(Self::storage_option))?.unwrap_or_default())
    }

    pub(super) fn storage_option(&mut self) -> Result<NamedOption<'a>> {
        let mut name = self.label()?;
        if self.eat_char(b'.') {
            name.name = self.arena.alloc_str(&format!("{}.{}", name.name, self.label()?.name));
        }
        let value =
            if self.eat_char(b'=') { OptionValue::Text(self.set_value()?.as_str()) } else { OptionValue::Absent };
        Ok(NamedOption { name, value })
    }

    pub(super) fn with_data(&mut self) -> Result<bool> {
        let said = self.after(WITH, |p| {
            let with_data = !p.eat(NO);
            p.expect(DATA).map(|()| with_data)
        })?;
        Ok(said.unwrap_or(true))
    }

    pub(super) fn at_number(&self) -> bool {
        matches!(self.token.kind, TokenKind::Integer | TokenKind::Decimal | TokenKind::Char(b'+' | b'-'))
    }

    /// With its sign.
    pub(super) fn signed_number(&mut self) -> Result<&'a str> {
        self.require(self.at_number())?;
        self.set_value().map(SetValue::as_str)
    }
}

pub(super) fn misplaced_into(head: &RelationHead) -> base::Error {
    syntax_error("SELECT ... INTO is not allowed here", head.name.offset)
}
