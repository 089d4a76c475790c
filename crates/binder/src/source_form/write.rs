//! INSERT, UPDATE, DELETE and MERGE in a definition that is to be shown.
//!
//! Only what the text says is bound. The target is taken as it is named, even if it is a view, and gets no defaults,
//! checks or triggers. The result is a query whose select list is the RETURNING list.

use std::sync::Arc;

use base::{Error, Result, error};
use functions::CastContext;
use ir::source_form::{Action, Assignment, Insert, MergeArm, OnConflict, Write};
use ir::{Body, Command, Expr, OutputColumn, Query, Select, TableRef};
use storage::LockMode;
use syntax::ast::{self, ExprKind as Syntax, Indirection};
use types::{Type, TypeCategory, Value, oid};

use crate::names::clause::Clause;
use crate::names::scope::Relation;
use crate::{Binder, Operand};

impl Binder<'_> {
    pub(crate) fn written_write(&mut self, statement: &ast::Statement) -> Result<(Command, Vec<OutputColumn>)> {
        let (with, table, returning) = match *statement {
            ast::Statement::Insert(it) => (it.with, &it.table, it.returning),
            ast::Statement::Update(it) => (it.with, &it.table, it.returning),
            ast::Statement::Delete(it) => (it.with, &it.table, it.returning),
            ast::Statement::Merge(it) => (it.with, &it.table, it.returning),
            _ => return Err(Error::internal("this statement does not write")),
        };
        let with = self.open_with(with)?;
        let found = crate::open_table(self.host, &table.name, LockMode::Read)?;
        let row = self.mention_table(&found, table.alias.map_or(table.name.name, |alias| alias.name.name), table.only);
        let unaliased = table.alias.is_none().then_some(found.oid);
        let relation = Relation { unaliased, ..self.as_recorded(&found, Relation::of_table(&row)) };
        let target = super::table_source(&row, &relation, table.alias);
        self.add_relation(relation, None)?;

        let (mut rows, mut select) = (Vec::new(), Select::default());
        let action = match *statement {
            ast::Statement::Insert(insert) => {
                let values = self.written_insert(insert)?;
                let on_conflict = insert.on_conflict.map(|clause| self.written_conflict(&row, clause, &mut rows));
                Action::Insert(values, on_conflict.transpose()?.map(Box::new))
            }
            ast::Statement::Update(update) => {
                (select.from, select.filter) = (self.other_sources(update.from)?, self.where_clause(update.filter)?);
                Action::Update(self.written_assignments(update.assignments)?)
            }
            ast::Statement::Delete(delete) => {
                (select.from, select.filter) = (self.other_sources(delete.using)?, self.where_clause(delete.filter)?);
                Action::Delete
            }
            ast::Statement::Merge(merge) => self.written_merge(merge)?,
            _ => unreachable!("no other statement writes"),
        };
        let mut write = Write { target, action, rows, old_alias: None, new_alias: None };
        let mut output = Vec::new();
        if let Some(returning) = returning {
            write.old_alias = returning.old_alias.map(|alias| alias.name.to_owned());
            write.new_alias = returning.new_alias.map(|alias| alias.name.to_owned());
            for name in [write.old_alias.as_deref().unwrap_or("old"), write.new_alias.as_deref().unwrap_or("new")] {
                if !self.level().visible().any(|relation| relation.is_named(name)) {
                    write.rows.push(self.add_other_row(&row, name, true));
                }
            }
            let targets = self.in_clause(Clause::Returning, |binder| binder.target_list(returning.targets))?;
            (select.targets, output) = self.define_targets(targets, Some(&[]))?;
        }
        select.set_returning_calls = std::mem::take(&mut self.level().sets);
        self.level().notes.clauses.write = Some(write);
        let ids = select.targets.iter().map(|target| target.id).collect();
        let query = Query {
            with: self.close_with(with),
            written: self.take_notes(),
            ..Query::of(Body::Select(Box::new(select)), ids)
        };
        Ok((Command::Select(Box::new(query)), output))
    }

    /// Brings EXCLUDED, OLD or NEW into sight.
    fn add_other_row(&mut self, target: &TableRef, name: &str, needs_qualifier: bool) -> TableRef {
        let row = self.columns.add_table(Arc::clone(&target.table), name);
        let relation = self.as_recorded(&row.table, Relation { joined: needs_qualifier, ..Relation::of_table(&row) });
        self.level().relations.push(relation);
        row
    }

    /// A column of the target, or a part of one.
    fn written_destination(&mut self, target: &ast::ColumnTarget) -> Result<Expr> {
        let ast::Ident { name, offset } = target.name;
        let missing = |name| error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist");
        let mut part = self.level().relations[0].column(name, offset)?.ok_or_else(|| missing(name))?.expr;
        for steps in
            target.path.chunk_by(|a, b| matches!((a, b), (Indirection::Subscript(_), Indirection::Subscript(_))))
        {
            let mut subscripts = Vec::new();
            for step in steps {
                match *step {
                    Indirection::Field(field) => part = self.known_field(&part, field).ok_or_else(|| missing(field))?,
                    Indirection::Subscript(subscript) => subscripts.push(subscript),
                }
            }
            if !subscripts.is_empty() {
                part = self.subscripted(Operand { expr: part, offset }, &subscripts)?;
            }
        }
        Ok(part)
    }

    /// With no list, all the columns that the target had.
    fn written_destinations(&mut self, listed: &[ast::ColumnTarget]) -> Result<Vec<Expr>> {
        if listed.is_empty() {
            return Ok(self.level().relations[0].columns.iter().map(|column| column.expr.clone()).collect());
        }
        listed.iter().map(|target| self.written_destination(target)).collect()
    }

    /// The values of one row for these destinations. `None` is DEFAULT.
    fn written_values(&mut self, row: &[ast::Expr], destinations: &[Expr]) -> Result<Vec<Option<Expr>>> {
        let mut given = Vec::new();
        for value in row {
            match value.kind {
                Syntax::Default => given.push(None),
                _ => given.extend(self.fields(&[*value])?.into_iter().map(Some)),
            }
        }
        let fit = |(value, destination): (Option<Operand>, &Expr)| {
            value.map(|value| self.convert(value, destination.ty, CastContext::Assignment)).transpose()
        };
        given.into_iter().zip(destinations).map(fit).collect()
    }

    fn written_rows(
        &mut self,
        listed: &[ast::ColumnTarget],
        overriding: Option<ast::Overriding>,
        rows: &[&[ast::Expr]],
    ) -> Result<Insert> {
        let mut columns = self.written_destinations(listed)?;
        // The values cannot see the target.
        let rows: Vec<_> = self.seeing_from(1, |binder| {
            binder.in_clause(Clause::SingleRow, |binder| {
                rows.iter().map(|row| binder.written_values(row, &columns)).collect()
            })
        })?;
        columns.truncate(rows.first().map_or(0, Vec::len));
        let overriding = overriding.map(|it| if it == ast::Overriding::SystemValue { "SYSTEM" } else { "USER" });
        Ok(Insert { columns, overriding, rows, query: None })
    }

    fn written_insert(&mut self, insert: &ast::Insert) -> Result<Insert> {
        match insert.source {
            None => self.written_rows(insert.columns, insert.overriding, &[]),
            Some(query)
                if let ast::QueryBody::Values(rows) = query.body
                    && *query == ast::Query::of(query.body) =>
            {
                self.written_rows(insert.columns, insert.overriding, rows)
            }
            Some(query) => {
                let mut columns = self.written_destinations(insert.columns)?;
                let mut query = self.seeing_from(1, |binder| binder.query_for(query, None))?.query;
                if let Body::Select(select) = &mut query.body {
                    for (target, column) in select.targets.iter_mut().zip(&columns) {
                        self.pin_literal(&mut target.expr, column.ty)?;
                    }
                }
                columns.truncate(query.output.len());
                Ok(Insert { columns, query: Some(Box::new(query)), ..self.written_rows(&[], insert.overriding, &[])? })
            }
        }
    }

    /// A string in the select list of an INSERT is shown with no type. If its reading as a date or a time could have depended
    /// on the settings or the clock, it is shown as what it was read as.
    fn pin_literal(&mut self, literal: &mut Expr, ty: Type) -> Result<()> {
        if let (ir::ExprKind::Const(Value::Text(text)), Type { oid: oid::UNKNOWN, .. }) = (&literal.kind, literal.ty)
            && matches!(ty.def().category, TypeCategory::DateTime | TypeCategory::Timespan)
        {
            let value = self.read_literal(text, ty.base().without_typmod())?;
            let pinned = ty.base().def().to_text(&value, self.host)?;
            if pinned.strip_suffix(" 00:00:00") != Some(text) {
                *literal = Expr::constant(pinned.into(), Type::UNKNOWN);
            }
        }
        Ok(())
    }

    fn written_assignments(&mut self, written: &[ast::Assignment]) -> Result<Vec<Assignment>> {
        self.in_clause(Clause::UpdateValue, |binder| {
            let mut assignments = Vec::new();
            for assignment in written {
                match *assignment {
                    ast::Assignment::Single(target, ast::Expr { kind: Syntax::Default, .. }) => {
                        assignments.push(Assignment::Single(binder.written_destination(&target)?, None));
                    }
                    ast::Assignment::Single(target, value) => {
                        let (column, value) = (binder.written_destination(&target)?, binder.operand(&value)?);
                        let value = binder.convert(value, column.ty, CastContext::Assignment)?;
                        assignments.push(Assignment::Single(column, Some(value)));
                    }
                    ast::Assignment::Multiple(targets, ast::Expr { kind: Syntax::Row(fields), .. }) => {
                        let columns = binder.written_destinations(targets)?;
                        let values = binder.written_values(fields, &columns)?;
                        assignments.extend(
                            columns.into_iter().zip(values).map(|(column, value)| Assignment::Single(column, value)),
                        );
                    }
                    ast::Assignment::Multiple(targets, source) => {
                        let Syntax::Subquery(query) = source.kind else {
                            unreachable!("nothing else gives several values")
                        };
                        let row = binder.row_query(query, source.offset)?.0.expr;
                        assignments.push(Assignment::Multiple(binder.written_destinations(targets)?, row));
                    }
                }
            }
            Ok(assignments)
        })
    }

    fn written_conflict(
        &mut self,
        row: &TableRef,
        clause: &ast::OnConflict,
        rows: &mut Vec<TableRef>,
    ) -> Result<OnConflict> {
        let mut shown = OnConflict::default();
        match clause.arbiter {
            None => {}
            Some(ast::Arbiter::Constraint(name)) => shown.constraint = Some(self.arbiter_name(name.name)),
            Some(ast::Arbiter::Index { keys, filter }) => {
                for key in keys {
                    let value = match &key.collation {
                        Some(collation) => {
                            ast::Expr { kind: Syntax::Collate { value: key.value.expr, collation }, offset: 0 }
                        }
                        None => *key.value.expr,
                    };
                    shown
                        .keys
                        .push((self.operand(&value)?.expr, key.operator_class.map(|class| class.name.to_owned())));
                }
                shown.predicate = self.where_clause(filter)?;
            }
        }
        if !clause.assignments.is_empty() {
            rows.push(self.add_other_row(row, "excluded", false));
            shown.assignments = self.written_assignments(clause.assignments)?;
            shown.filter = self.where_clause(clause.filter)?;
            self.level().relations[1].hidden = true;
        }
        Ok(shown)
    }

    fn written_merge(&mut self, merge: &ast::Merge) -> Result<Action> {
        self.seeing_from(1, |binder| binder.from_clause(&[merge.source]))?;
        let on = self.in_clause(Clause::JoinCondition, |binder| binder.condition("JOIN/ON", &merge.condition))?;
        let were_hidden: Vec<_> = self.level().relations.iter().map(|relation| relation.hidden).collect();
        let mut arms = Vec::new();
        for arm in merge.arms {
            // An arm sees only the sides that its rows have.
            let (when, absent) = crate::write::merge::absent_relations(arm.when, were_hidden.len());
            for relation in &mut self.level().relations[absent] {
                relation.hidden = true;
            }
            let condition = self.where_clause(arm.condition)?;
            let action = match arm.action {
                ast::MergeAction::Nothing => None,
                ast::MergeAction::Delete => Some(Action::Delete),
                ast::MergeAction::Update(assignments) => Some(Action::Update(self.written_assignments(assignments)?)),
                ast::MergeAction::Insert { columns, overriding, values } => {
                    let rows = if values.is_empty() { &[][..] } else { &[values] };
                    Some(Action::Insert(self.written_rows(columns, overriding, rows)?, None))
                }
            };
            arms.push(MergeArm { when, condition, action });
            for (relation, &was_hidden) in self.level().relations.iter_mut().zip(&were_hidden) {
                relation.hidden = was_hidden;
            }
        }
        let action = self.columns.add("merge_action", Type::TEXT);
        self.level().merge_action = Some(action);
        // In RETURNING, `*` begins with the source.
        self.level().relations.rotate_left(1);
        Ok(Action::Merge { on, arms, action })
    }
}
