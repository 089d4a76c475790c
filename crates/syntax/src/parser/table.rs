//! CREATE TABLE, with its columns and constraints, and the CREATE of indexes, views and sequences.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub(super) fn persistence(&mut self) -> Result<Persistence> {
        let temporary = [(TEMP, Persistence::Temporary), (TEMPORARY, Persistence::Temporary)];
        if self.eat(GLOBAL) || self.eat(LOCAL) {
            return self.expect_one_of(&temporary);
        }
        let chosen = self.eat_one_of(&temporary).or_else(|| self.eat_one_of(&[(UNLOGGED, Persistence::Unlogged)]));
        Ok(chosen.unwrap_or(Persistence::Permanent))
    }

    fn relation_head(&mut self, persistence: Persistence) -> Result<RelationHead<'a>> {
        Ok(RelationHead { persistence, if_not_exists: self.if_not_exists()?, name: self.qualified_name()? })
    }

    pub(super) fn create_table(&mut self, persistence: Persistence) -> Result<Command<'a>> {
        self.expect(TABLE)?;
        let head = self.relation_head(persistence)?;
        let has_elements =
            self.at_char(b'(') && (self.next_is_char(b')') || !matches!(self.peek(2).kind, Kind::Char(b',' | b')')));
        let elements = match self.keyword {
            Some(OF) => self.lacking_rule("typed_table", "CREATE TABLE OF", &[][..])?,
            Some(PARTITION) => self.lacking_rule("partition_of", "PARTITION OF", &[][..])?,
            _ if !has_elements => return self.create_table_as(head),
            _ => self.parenthesized(|p| if p.at_char(b')') { Ok(&[][..]) } else { p.list(Self::table_element) })?,
        };
        if self.at(INHERITS) {
            self.lacking_rule("inherits", "INHERITS", ())?;
        }
        if self.at(PARTITION) {
            self.lacking_rule("partition_by", "PARTITION BY", ())?;
        }
        Ok(Command::CreateTable(CreateTable { head, elements, storage: self.table_storage()? }))
    }

    fn table_storage(&mut self) -> Result<TableStorage<'a>> {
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
        let (columns, storage) = (self.optional_columns()?, self.table_storage()?);
        self.expect(AS)?;
        let source = if self.eat(EXECUTE) { self.execute()? } else { Statement::Query(self.query()?) };
        let with_data = self.after(WITH, |p| {
            let with_data = !p.eat(NO);
            p.expect(DATA).map(|()| with_data)
        })?;
        let with_data = with_data.unwrap_or(true);
        Ok(Command::CreateTableAs(CreateTableAs { head, columns, storage, source, with_data, is_select_into: false }))
    }

    /// The INTO that follows a select list. Whoever parses the whole statement decides whether it may be there.
    pub(super) fn note_into(&mut self, targets: &'a [Target<'a>]) -> Result<()> {
        self.expect(INTO)?;
        let names_the_table = !self.at_ident_after_next();
        let persistence = if names_the_table { Persistence::Permanent } else { self.persistence()? };
        self.eat(TABLE);
        let head = RelationHead { name: self.qualified_name()?, persistence, if_not_exists: false };
        self.into.replace((head, targets)).map_or(Ok(()), |_| Err(misplaced_into(&head)))
    }

    fn at_ident_after_next(&mut self) -> bool {
        let start = self.place();
        self.advance();
        let found = self.at_ident() || self.at(TABLE);
        self.return_to(start);
        found
    }

    /// Makes a query whose first SELECT has an INTO the command that it is.
    pub(super) fn claim_into(&mut self, source: Statement<'a>) -> Statement<'a> {
        let (Statement::Query(mut query), Some((head, targets))) = (source, self.into) else { return source };
        while let QueryBody::SetOperation { left, .. } = query.body {
            query = left;
        }
        if !matches!(query.body, QueryBody::Select(select) if std::ptr::eq(select.targets, targets)) {
            return source;
        }
        self.into = None;
        let storage = TableStorage::default();
        let create = CreateTableAs { head, columns: &[], storage, source, with_data: true, is_select_into: true };
        Statement::Command(self.alloc(Command::CreateTableAs(create)))
    }

    pub(super) fn at_table_constraint(&self) -> bool {
        matches!(self.keyword, Some(CONSTRAINT | CHECK | NOT | UNIQUE | PRIMARY | FOREIGN))
            || (self.at(EXCLUDE) && (self.next_is_char(b'(') || self.next_keyword() == Some(USING)))
    }

    fn table_element(&mut self) -> Result<TableElement<'a>> {
        if self.eat(LIKE) {
            Ok(TableElement::Like { source: self.qualified_name()?, including: self.likenesses()? })
        } else if self.at_table_constraint() {
            self.constraint(None).map(TableElement::Constraint)
        } else {
            self.column_definition().map(TableElement::Column)
        }
    }

    fn likenesses(&mut self) -> Result<&'a [Likeness]> {
        use Likeness::*;
        const ALL_OF_THEM: [(crate::Keyword, Likeness); 9] = [
            (COMMENTS, Comments),
            (COMPRESSION, Physical),
            (CONSTRAINTS, Constraints),
            (DEFAULTS, Defaults),
            (GENERATED, Generated),
            (IDENTITY, Identity),
            (INDEXES, Indexes),
            (STATISTICS, Physical),
            (STORAGE, Physical),
        ];
        let mut included = Vec::new();
        while let Some(includes) = self.eat_one_of(&[(INCLUDING, true), (EXCLUDING, false)]) {
            let named = if self.eat(ALL) {
                ALL_OF_THEM.map(|(_, it)| it).to_vec()
            } else {
                vec![self.expect_one_of(&ALL_OF_THEM)?]
            };
            included.retain(|likeness| !named.contains(likeness));
            included.extend(named.into_iter().filter(|_| includes));
        }
        Ok(self.slice(&included))
    }

    pub(super) fn column_definition(&mut self) -> Result<ColumnDefinition<'a>> {
        let (name, type_name) = (self.ident()?, self.type_name()?);
        self.after(STORAGE, Self::name_or_default)?;
        self.after(COMPRESSION, Self::name_or_default)?;
        let (mut collation, mut constraints) = (None, self.vec());
        while self.keyword.is_some() {
            let offset = self.offset();
            if !self.eat(COLLATE) {
                constraints.push(self.constraint(Some(name))?);
            } else if collation.replace(self.qualified_name()?).is_some() {
                return Err(syntax_error("multiple COLLATE clauses not allowed", offset));
            }
        }
        Ok(ColumnDefinition { name, type_name, collation, constraints: constraints.into_bump_slice() })
    }

    pub(super) fn name_or_default(&mut self) -> Result<()> {
        if self.eat(DEFAULT) { Ok(()) } else { self.name().map(drop) }
    }

    /// A constraint in the definition of `column`, or else of the table.
    pub(super) fn constraint(&mut self, column: Option<Ident<'a>>) -> Result<Constraint<'a>> {
        let (offset, name) = (self.offset(), self.after(CONSTRAINT, Self::name)?);
        let kind = match (self.keyword, column) {
            (Some(REFERENCES), Some(_)) => self.lacking_rule("references", "a foreign key", ConstraintKind::Null)?,
            (Some(FOREIGN), None) => self.lacking_rule("foreign_key", "a foreign key", ConstraintKind::Null)?,
            (Some(EXCLUDE), None) => self.lacking_rule("exclusion", "an exclusion constraint", ConstraintKind::Null)?,
            (Some(GENERATED), Some(_)) => self.generation()?,
            _ if self.eat_phrase(&[NOT, NULL])? => ConstraintKind::NotNull(column.map_or_else(|| self.ident(), Ok)?),
            _ if self.eat(CHECK) => ConstraintKind::Check(self.parenthesized(|p| p.source_expr(Self::expr))?),
            (_, Some(_)) if self.eat(NULL) => ConstraintKind::Null,
            (_, Some(_)) if self.eat(DEFAULT) => ConstraintKind::Default(self.source_expr(Self::symbolic_expr)?),
            _ => ConstraintKind::Key(self.key_constraint(column)?),
        };
        let not_valid = self.constraint_attributes(column.is_none())?;
        Ok(Constraint { name, kind, not_valid, offset })
    }

    /// `GENERATED ALWAYS` or `BY DEFAULT`. Returns which.
    pub(super) fn generated_when(&mut self) -> Result<bool> {
        self.expect(GENERATED)?;
        if self.eat(ALWAYS) { Ok(true) } else { self.expect_phrase(&[BY, DEFAULT]).map(|()| false) }
    }

    pub(super) fn generation(&mut self) -> Result<ConstraintKind<'a>> {
        let (offset, always) = (self.offset(), self.generated_when()?);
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
        let options = self.storage_options()?;
        let tablespace = if self.eat_phrase(&[USING, INDEX, TABLESPACE])? { Some(self.ident()?) } else { None };
        Ok(KeyConstraint { columns, include, options, tablespace, ..key })
    }

    fn key_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        let columns = self.list(Self::ident)?;
        if self.eat_phrase(&[WITHOUT, OVERLAPS])? {
            self.lack("WITHOUT OVERLAPS");
        }
        Ok(columns)
    }

    /// Returns whether NOT VALID is among them.
    fn constraint_attributes(&mut self, is_of_table: bool) -> Result<bool> {
        let mut not_valid = false;
        loop {
            // No table has children, so NO INHERIT changes nothing.
            let restates_default = self.eat_pair(NOT, DEFERRABLE)
                || self.eat_pair(INITIALLY, IMMEDIATE)
                || self.eat(ENFORCED)
                || self.eat_pair(NO, INHERIT);
            if restates_default {
            } else if self.eat(DEFERRABLE) || self.eat_phrase(&[INITIALLY, DEFERRED])? {
                self.lack("a deferrable constraint");
            } else if self.eat_pair(NOT, ENFORCED) {
                self.lack("NOT ENFORCED");
            } else if is_of_table && self.eat_pair(NOT, VALID) {
                not_valid = true;
            } else {
                return Ok(not_valid);
            }
        }
    }

    fn nulls_distinct(&mut self) -> Result<bool> {
        let distinct = self.after(NULLS, |p| {
            let distinct = !p.eat(NOT);
            p.expect(DISTINCT).map(|()| distinct)
        })?;
        Ok(distinct.unwrap_or(true))
    }

    fn included_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        Ok(self.after(INCLUDE, |p| p.parenthesized_list(Self::ident))?.unwrap_or_default())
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

    pub(super) fn create_index(&mut self) -> Result<Command<'a>> {
        let unique = self.eat(UNIQUE);
        self.expect(INDEX)?;
        let (concurrently, if_not_exists) = (self.eat(CONCURRENTLY), self.if_not_exists()?);
        let name = if self.at(ON) && !if_not_exists { None } else { Some(self.ident()?) };
        self.expect(ON)?;
        Ok(Command::CreateIndex(CreateIndex {
            name,
            unique,
            concurrently,
            if_not_exists,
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
        if operator_class.is_some() && self.at_char(b'(') {
            self.parenthesized_list(Self::storage_option)?;
            self.lack("an operator class with parameters");
        }
        Ok(IndexKey {
            value,
            collation,
            operator_class,
            descending: self.descending(),
            nulls_first: self.nulls_first(),
        })
    }

    pub(super) fn create_view(&mut self, persistence: Persistence, replace: bool) -> Result<Command<'a>> {
        let recursive = self.eat(RECURSIVE);
        self.expect(VIEW)?;
        let head = RelationHead { name: self.qualified_name()?, persistence, if_not_exists: false };
        self.require(!recursive || self.at_char(b'('))?;
        let (columns, mut options) = (self.optional_columns()?, self.storage_options()?);
        self.expect(AS)?;
        let (query, offset) = (self.located(|p| p.query().map(Statement::Query))?, self.offset());
        if self.into.take().is_some() {
            self.lack("a view that contains SELECT INTO");
        }
        if self.eat(WITH) {
            let reach = self.eat_one_of(&[(LOCAL, "local"), (CASCADED, "cascaded")]).unwrap_or("cascaded");
            self.expect_phrase(&[CHECK, OPTION])?;
            let check = NamedOption { name: Ident { name: "check_option", offset }, value: OptionValue::Text(reach) };
            options = self.slice(&[options, &[check]].concat());
        }
        Ok(Command::CreateView(CreateView { head, replace, recursive, columns, options, query }))
    }

    pub(super) fn create_sequence(&mut self, persistence: Persistence) -> Result<Command<'a>> {
        self.expect(SEQUENCE)?;
        let head = self.relation_head(persistence)?;
        let is_bare = self.at_statement_end() || self.at(CREATE);
        Ok(Command::CreateSequence { head, options: if is_bare { &[] } else { self.some_sequence_options()? } })
    }

    pub(super) fn some_sequence_options(&mut self) -> Result<&'a [SequenceOption<'a>]> {
        let mut options = self.vec();
        while let Some(option) = self.sequence_option()? {
            options.push(option);
        }
        self.require(!options.is_empty()).map(|()| options.into_bump_slice())
    }

    pub(super) fn sequence_option(&mut self) -> Result<Option<SequenceOption<'a>>> {
        let words =
            [AS, CACHE, CYCLE, INCREMENT, LOGGED, MAXVALUE, MINVALUE, NO, OWNED, RESTART, SEQUENCE, START, UNLOGGED];
        let Some(word) = self.eat_one_of(&words.map(|word| (word, word))) else { return Ok(None) };
        let has_filler = (word == INCREMENT && self.eat(BY)) || (matches!(word, START | RESTART) && self.eat(WITH));
        Ok(Some(match word {
            AS => SequenceOption::Type(self.type_name()?),
            CACHE => SequenceOption::Cache(self.signed_number()?),
            CYCLE => SequenceOption::Cycle(true),
            INCREMENT => SequenceOption::Increment(self.signed_number()?),
            MAXVALUE => SequenceOption::Max(Some(self.signed_number()?)),
            MINVALUE => SequenceOption::Min(Some(self.signed_number()?)),
            START => SequenceOption::Start(self.signed_number()?),
            RESTART if has_filler || self.at_number() => SequenceOption::Restart(Some(self.signed_number()?)),
            RESTART => SequenceOption::Restart(None),
            OWNED => SequenceOption::OwnedBy(self.expect(BY).and_then(|()| self.dotted_name())?),
            SEQUENCE => SequenceOption::Name(self.expect(NAME).and_then(|()| self.qualified_name())?),
            NO => self.expect_one_of(&[
                (CYCLE, SequenceOption::Cycle(false)),
                (MAXVALUE, SequenceOption::Max(None)),
                (MINVALUE, SequenceOption::Min(None)),
            ])?,
            _ => SequenceOption::Logged(word == LOGGED),
        }))
    }

    pub(super) fn at_number(&self) -> bool {
        matches!(self.token.kind, Kind::Integer | Kind::Decimal | Kind::Char(b'+' | b'-'))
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
