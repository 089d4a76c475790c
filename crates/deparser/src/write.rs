//! INSERT, UPDATE, DELETE and MERGE, which the bodies of routines may have.

use base::Result;
use ir::source_form::{Action, Assignment, Clauses, Insert, MergeArm, OnConflict, SourceKind, Write};
use ir::{Expr, ExprKind, MergeMatch, Query, Select};

use crate::query::Labels;
use crate::{ColumnSource, Deparser, looks_like_call};

impl Deparser<'_> {
    /// `select` has the statement's WHERE and RETURNING.
    pub(crate) fn write(&mut self, query: &Query, select: &Select, clauses: &Clauses, write: &Write) -> Result<()> {
        let SourceKind::Table(target) = &write.target.kind else { unreachable!("a target is a table or a view") };
        for row in &write.rows {
            self.claim_name(&row.alias);
            self.define_row(row, &row.alias, true);
        }
        let name = self.claim_name(write.target.alias.as_deref().unwrap_or(&target.table.name));
        self.define_row(target, &name, false);
        let sources = self.name_sources(&clauses.from)?;
        self.define_results(select, clauses);
        self.with(&query.with)?;
        self.open_statement();
        self.put(match write.action {
            Action::Insert(..) => "INSERT INTO ",
            Action::Update(_) => "UPDATE ",
            Action::Delete => "DELETE FROM ",
            Action::Merge { .. } => "MERGE INTO ",
        });
        self.table(target);
        if write.target.alias.is_some() || *name != *target.table.name {
            self.put(if matches!(write.action, Action::Insert(..)) { " AS " } else { " " });
            self.name(&name);
        }
        match &write.action {
            Action::Insert(insert, on_conflict) => {
                self.insert(insert)?;
                on_conflict.as_deref().map_or(Ok(()), |clause| self.on_conflict(clause))?;
            }
            Action::Update(assignments) => {
                self.assignments(" SET ", assignments)?;
                self.sources(" FROM ", &sources)?;
            }
            Action::Delete => self.sources(" USING ", &sources)?,
            Action::Merge { on, arms, action } => {
                self.define(*action, ColumnSource::Keyword("MERGE_ACTION()"));
                self.sources(" USING ", &sources)?;
                self.condition(" ON ", 2, Some(on))?;
                let names_sides = arms.iter().any(|arm| arm.when == MergeMatch::NotMatchedBySource);
                arms.iter().try_for_each(|arm| self.merge_arm(arm, names_sides))?;
            }
        }
        self.condition(" WHERE ", 1, select.filter.as_ref())?;
        if select.targets.is_empty() {
            return Ok(());
        }
        self.clause(" RETURNING", 1);
        let aliases = [("OLD AS ", &write.old_alias), ("NEW AS ", &write.new_alias)];
        let aliases: Vec<_> = aliases.into_iter().filter_map(|(words, alias)| Some((words, alias.as_ref()?))).collect();
        for (position, (words, alias)) in aliases.iter().enumerate() {
            self.put(if position == 0 { " WITH (" } else { ", " });
            self.put(words);
            self.name(alias);
        }
        self.put_if(!aliases.is_empty(), ")");
        // Only in an entry of WITH can anything see the names. The outermost scope is the routine's.
        self.targets(&select.targets, if self.scopes.len() > 2 { Labels::Own } else { Labels::Unseen })
    }

    /// A column that is written, or a part of one.
    fn destination(&mut self, destination: &Expr) -> Result<()> {
        base::stack::check()?;
        match &destination.kind {
            ExprKind::Field { record, position } => {
                self.destination(record)?;
                self.field(record.ty, *position);
            }
            ExprKind::Subscript { array, subscripts } => {
                self.destination(array)?;
                self.subscripts(subscripts)?;
            }
            &ExprKind::Column(id) => self.name(&self.columns[id].name),
            _ => unreachable!("a stored statement depends on the columns that it writes"),
        }
        Ok(())
    }

    fn destinations(&mut self, destinations: &[Expr]) -> Result<()> {
        self.put("(");
        self.separated(destinations, ", ", Self::destination)?;
        self.put(")");
        Ok(())
    }

    /// The columns and OVERRIDING, each after a space.
    fn insert_head(&mut self, insert: &Insert) -> Result<()> {
        if !insert.columns.is_empty() {
            self.put(" ");
            self.destinations(&insert.columns)?;
        }
        self.put(&insert.overriding.map(|word| format!(" OVERRIDING {word} VALUE")).unwrap_or_default());
        Ok(())
    }

    fn insert(&mut self, insert: &Insert) -> Result<()> {
        self.insert_head(insert)?;
        self.put(" ");
        match (&insert.query, &insert.rows[..]) {
            (Some(query), _) => self.query(query, Labels::Unseen)?,
            (None, []) => self.put("DEFAULT VALUES"),
            (None, [row]) => self.single_row("VALUES (", 2, row)?,
            (None, rows) => self.values(rows.iter().map(|row| row.iter().map(Option::as_ref)))?,
        }
        Ok(())
    }

    fn single_row(&mut self, keyword: &str, padding: usize, row: &[Option<Expr>]) -> Result<()> {
        self.clause(keyword, padding);
        self.separated(row.iter().map(Option::as_ref), ", ", Self::value)?;
        self.put(")");
        Ok(())
    }

    fn assignments(&mut self, keyword: &str, assignments: &[Assignment]) -> Result<()> {
        self.put(keyword);
        self.separated(assignments, ", ", |writer, assignment| {
            let value = match assignment {
                Assignment::Single(destination, value) => writer.destination(destination).map(|()| value.as_ref())?,
                Assignment::Multiple(destinations, row) => writer.destinations(destinations).map(|()| Some(row))?,
            };
            writer.put(" = ");
            value.map_or(Ok(()), |value| writer.expr(value))?;
            writer.put_if(value.is_none(), "DEFAULT");
            Ok(())
        })
    }

    fn on_conflict(&mut self, clause: &OnConflict) -> Result<()> {
        self.put(" ON CONFLICT");
        if !clause.keys.is_empty() {
            let outer = std::mem::replace(&mut self.qualifies, false);
            self.put("(");
            self.separated(&clause.keys, ", ", |writer, (key, class)| writer.arbiter_key(key, class.as_deref()))?;
            self.put(")");
            self.condition(" WHERE ", 1, clause.predicate.as_ref())?;
            self.qualifies = outer;
        } else if let Some(constraint) = &clause.constraint {
            self.put(" ON CONSTRAINT ");
            self.name(constraint);
        }
        if clause.assignments.is_empty() {
            self.put(" DO NOTHING");
            return Ok(());
        }
        self.assignments(" DO UPDATE SET ", &clause.assignments)?;
        self.condition(" WHERE ", 1, clause.filter.as_ref())
    }

    fn arbiter_key(&mut self, key: &Expr, class: Option<&str>) -> Result<()> {
        let value = key.as_collate().map_or(key, |(value, _)| value);
        let is_bracketed = !self.is_column(value) && !looks_like_call(value);
        self.put_if(is_bracketed, "(");
        self.expr(value)?;
        self.put_if(is_bracketed, ")");
        if let Some((_, collation)) = key.as_collate() {
            self.put(&format!(" COLLATE {}", self.names.of_collation(collation)));
        }
        if let Some(class) = class {
            self.put(" ");
            self.name(class);
        }
        Ok(())
    }

    /// `names_sides` says that there are arms for both kinds of row that has no match.
    fn merge_arm(&mut self, arm: &MergeArm, names_sides: bool) -> Result<()> {
        let when = match arm.when {
            MergeMatch::Matched => " WHEN MATCHED",
            MergeMatch::NotMatchedBySource => " WHEN NOT MATCHED BY SOURCE",
            MergeMatch::NotMatchedByTarget if names_sides => " WHEN NOT MATCHED BY TARGET",
            MergeMatch::NotMatchedByTarget => " WHEN NOT MATCHED",
        };
        self.clause(when, 2);
        self.condition(" AND ", 3, arm.condition.as_ref())?;
        self.clause(" THEN ", 3);
        match &arm.action {
            None => self.put("DO NOTHING"),
            Some(Action::Update(assignments)) => self.assignments("UPDATE SET ", assignments)?,
            Some(Action::Insert(insert, _)) => {
                self.put("INSERT");
                self.insert_head(insert)?;
                match insert.rows.first() {
                    Some(row) => self.single_row(" VALUES (", 4, row)?,
                    None => self.put(" DEFAULT VALUES"),
                }
            }
            Some(Action::Delete | Action::Merge { .. }) => self.put("DELETE"),
        }
        Ok(())
    }
}
