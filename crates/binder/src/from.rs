//! The FROM clause, and the row locks that are asked for on it.

use std::ops::Range;

use base::{Result, bail, error};
use functions::Body;
use ir::{Distinct, Expr, ExprKind, FromItem, JoinKind, RowLock, TableRef};
use storage::LockMode;
use syntax::ast::{self, JoinCondition, QualifiedName};
use types::Type;

use crate::call::refuse_aggregate_clauses;
use crate::group::misplaced_aggregate;
use crate::names::open_table;
use crate::scope::{Clause, NamedColumn, Relation};
use crate::{Binder, Operand, unsupported};

impl Binder<'_> {
    #[allow(clippy::wrong_self_convention, reason = "named after the clause")]
    pub(crate) fn from_clause(&mut self, items: &[ast::FromItem]) -> Result<Vec<FromItem>> {
        let bind = |item| {
            let (bound, added) = self.source(item)?;
            self.level().check_names(0..added.start, added)?;
            Ok(bound)
        };
        items.iter().map(bind).collect()
    }

    /// Also returns the relations that it adds to the level. The last of them has the item's columns.
    fn source(&mut self, item: &ast::FromItem) -> Result<(FromItem, Range<usize>)> {
        base::stack::check()?;
        let first = self.level().relations.len();
        let bound = match *item {
            ast::FromItem::Table { sample: Some(sample), .. } => {
                return unsupported("TABLESAMPLE", sample.method.offset);
            }
            ast::FromItem::Table { table, sample: None } => FromItem::Table(self.table(table, LockMode::AccessShare)?),
            ast::FromItem::Subquery { query, lateral, alias } => {
                let bound = self.seeing_from(if lateral { 0 } else { first }, |binder| binder.query(query))?;
                self.add_relation(bound.relation(), alias.as_ref())?;
                let alias = alias.map_or("unnamed_subquery", |alias| alias.name.name).to_owned();
                FromItem::Subquery { query: Box::new(bound.query), alias }
            }
            ast::FromItem::Functions { functions: [function], ordinality, alias } => {
                self.table_function(function, ordinality, alias.as_ref())?
            }
            ast::FromItem::Functions { functions, .. } => {
                return unsupported("ROWS FROM with several functions", functions[0].call.offset);
            }
            ast::FromItem::Join(join) => self.join(join)?,
        };
        Ok((bound, first..self.level().relations.len()))
    }

    /// Opens a table and brings it into sight.
    pub(crate) fn table(&mut self, written: &ast::TableRef, mode: LockMode) -> Result<TableRef> {
        let table = open_table(self.host, &written.name, mode).map_err(|error| error.at(written.name.offset))?;
        let table = self.columns.add_table(table, written.alias.map_or(written.name.name, |alias| alias.name.name));
        self.add_relation(Relation::of_table(&table), written.alias.as_ref())?;
        Ok(table)
    }

    fn table_function(
        &mut self,
        written: &ast::TableFunction,
        ordinality: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<FromItem> {
        let ast::ExprKind::Call(call) = written.call.kind else {
            return unsupported("this kind of expression in FROM", written.call.offset);
        };
        // The planner estimates the number of rows from the arguments.
        let args = self
            .keeping_literals(true, |binder| binder.in_clause(Clause::FromFunction, |binder| binder.arguments(call)))?;
        let resolved = self.function(&call.name, args)?;
        if matches!(resolved.function.body, Body::Aggregate(_)) {
            return Err(misplaced_aggregate(Clause::FromFunction, call.name.offset));
        }
        refuse_aggregate_clauses(call)?;
        if resolved.result == Type::RECORD {
            return unsupported("a function in FROM that returns records", call.name.offset);
        }
        if let [(column, _), ..] = written.definitions {
            let message = "a column definition list is only allowed for functions returning \"record\"";
            return Err(error!(SYNTAX_ERROR, "{message}").at(column.offset));
        }
        let name = alias.map_or(call.name.name, |alias| alias.name.name);
        let value = self.columns.add(name, resolved.result);
        let ordinality = ordinality.then(|| self.columns.add("ordinality", Type::INT8));
        let named = |id| NamedColumn { name: self.columns[id].name.clone(), expr: self.columns.read(id), origin: None };
        let columns = [value].into_iter().chain(ordinality).map(named).collect();
        self.add_relation(Relation { name: Some(name.to_owned()), columns, ..Relation::default() }, alias)?;
        let (function, args) = (resolved.function, resolved.args);
        Ok(FromItem::Function { function, args, columns: vec![value], ordinality, alias: name.to_owned() })
    }

    fn join(&mut self, join: &ast::Join) -> Result<FromItem> {
        let kind = match join.kind {
            ast::JoinKind::Inner => JoinKind::Inner,
            ast::JoinKind::Left => JoinKind::Left,
            ast::JoinKind::Right => JoinKind::Right,
            ast::JoinKind::Full => JoinKind::Full,
        };
        let (left, left_range) = self.source(&join.left)?;
        self.set_off_limits(left_range.clone(), matches!(kind, JoinKind::Right | JoinKind::Full));
        let (right, right_range) = self.source(&join.right)?;
        self.set_off_limits(left_range.clone(), false);
        self.level().check_names(left_range.clone(), right_range.clone())?;

        let mut sides = [&left_range, &right_range].map(|range| self.level().relations[range.end - 1].columns.clone());
        let (mut merged, mut using_alias) = (Vec::new(), None);
        let condition = match join.condition {
            JoinCondition::Cross => None,
            JoinCondition::On(condition) => Some(self.seeing_from(left_range.start, |binder| {
                binder.in_clause(Clause::JoinCondition, |binder| binder.condition("JOIN/ON", &condition))
            })?),
            JoinCondition::Natural => {
                let names = sides[0].iter().map(|column| column.name.clone());
                let names: Vec<_> = names.filter(|name| sides[1].iter().any(|column| column.name == *name)).collect();
                self.merge_columns(kind, names.iter().map(String::as_str), &mut sides, &mut merged)?
            }
            JoinCondition::Using { columns, alias } => {
                using_alias = alias;
                self.merge_columns(kind, columns.iter().map(|column| column.name), &mut sides, &mut merged)?
            }
        };

        let level = self.level();
        if let Some(alias) = using_alias {
            level.relations.push(Relation {
                name: Some(alias.name.to_owned()),
                columns: merged.clone(),
                ..Relation::default()
            });
            level.check_names(left_range.start..right_range.end, right_range.end..right_range.end + 1)?;
        }
        for relation in &mut level.relations[left_range.start..] {
            relation.joined = true;
            relation.hidden |= join.alias.is_some();
        }
        if matches!(join.left, ast::FromItem::Join(ast::Join { alias: None, .. })) {
            // Nothing can name that join again, and a long chain of joins would hold each column many times.
            level.relations[left_range.end - 1].columns = Vec::new();
        }
        merged.extend(sides.into_iter().flatten());
        self.add_relation(Relation { columns: merged, ..Relation::default() }, join.alias.as_ref())?;
        Ok(FromItem::Join(Box::new(ir::Join { kind, left, right, condition })))
    }

    pub(crate) fn set_off_limits(&mut self, relations: Range<usize>, off_limits: bool) {
        self.level().relations[relations].iter_mut().for_each(|relation| relation.off_limits = off_limits);
    }

    /// Moves the named columns out of both `sides` and into `merged`, and returns the condition that they be equal.
    fn merge_columns<'n>(
        &mut self,
        kind: JoinKind,
        names: impl Iterator<Item = &'n str>,
        sides: &mut [Vec<NamedColumn>; 2],
        merged: &mut Vec<NamedColumn>,
    ) -> Result<Option<Expr>> {
        let mut conditions = Vec::new();
        for name in names {
            if merged.iter().any(|column| column.name == name) {
                bail!(DUPLICATE_COLUMN, "column name \"{name}\" appears more than once in USING clause");
            }
            let (left, right) = (take_column(&mut sides[0], name, "left")?, take_column(&mut sides[1], name, "right")?);
            let pair = || [&left, &right].map(|column| Operand { expr: column.expr.clone(), offset: 0 }).to_vec();
            let (mut values, ty) = self.unify("JOIN/USING", pair()).map_err(without_offset)?;
            conditions.push(self.operator(&QualifiedName::bare("=", 0), pair()).map_err(without_offset)?.into_expr());
            let expr = match kind {
                JoinKind::Full => Expr::new(ExprKind::Coalesce(values), ty),
                JoinKind::Right => values.remove(1),
                JoinKind::Inner if left.expr.ty != ty && right.expr.ty == ty => values.remove(1),
                JoinKind::Inner | JoinKind::Left => values.remove(0),
            };
            let origin = [left, right].into_iter().find(|column| column.expr == expr).and_then(|column| column.origin);
            let expr = if expr.ty == ty { expr } else { Expr::new(ExprKind::Relabel(Box::new(expr)), ty) };
            merged.push(NamedColumn { name: name.to_owned(), expr, origin });
        }
        Ok(Expr::all(conditions))
    }

    /// Applies FOR UPDATE or one of its kin to a query's tables.
    pub(crate) fn lock_rows(&mut self, select: &mut ir::Select, locking: &ast::Locking) -> Result<()> {
        let clause = locking.strength.clause();
        let obstacle = match &select.grouping {
            _ if select.distinct != Distinct::No => Some("DISTINCT clause"),
            Some(grouping) if !grouping.keys.is_empty() => Some("GROUP BY clause"),
            Some(grouping) if grouping.having.is_some() => Some("HAVING clause"),
            Some(_) => Some("aggregate functions"),
            None => None,
        };
        if let Some(obstacle) = obstacle {
            bail!(FEATURE_NOT_SUPPORTED, "{clause} is not allowed with {obstacle}");
        }
        for name in locking.of.iter().map(Some).chain(locking.of.is_empty().then_some(None)) {
            if let Some(QualifiedName { schema: Some(_), offset, .. }) = name {
                return Err(error!(SYNTAX_ERROR, "{clause} must specify unqualified relation names").at(*offset));
            }
            let mut found = false;
            for item in &mut select.from {
                found |= self.lock_item(item, name, locking, false)?;
            }
            if let (Some(name), false) = (name, found) {
                return Err(error!(UNDEFINED_TABLE, "relation \"{name}\" in {clause} clause not found in FROM clause")
                    .at(name.offset));
            }
        }
        Ok(())
    }

    /// Locks what is called `only` within an item, or else all of it. Returns whether anything is so called.
    fn lock_item(
        &mut self,
        item: &mut FromItem,
        only: Option<&QualifiedName>,
        locking: &ast::Locking,
        nullable: bool,
    ) -> Result<bool> {
        base::stack::check()?;
        let clause = locking.strength.clause();
        match item {
            FromItem::Join(join) => {
                let is_nullable = |side| nullable || join.kind == side || join.kind == JoinKind::Full;
                let (left_nullable, right_nullable) = (is_nullable(JoinKind::Right), is_nullable(JoinKind::Left));
                let found = self.lock_item(&mut join.left, only, locking, left_nullable)?;
                return Ok(found | self.lock_item(&mut join.right, only, locking, right_nullable)?);
            }
            FromItem::Table(TableRef { alias, .. })
            | FromItem::Subquery { alias, .. }
            | FromItem::Function { alias, .. }
                if only.is_some_and(|only| only.name != alias) =>
            {
                return Ok(false);
            }
            FromItem::Function { .. } => {
                if let Some(only) = only {
                    return Err(
                        error!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to a function").at(only.offset)
                    );
                }
            }
            _ if nullable => {
                bail!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to the nullable side of an outer join")
            }
            FromItem::Subquery { query, .. } => {
                if let ir::Body::Select(select) = &mut query.body {
                    self.lock_rows(select, &ast::Locking { of: &[], ..*locking })?;
                }
            }
            FromItem::Table(table) => {
                if table.table.tree().is_none() {
                    bail!(FEATURE_NOT_SUPPORTED, "cannot lock rows in system catalog \"{}\"", table.table.name);
                }
                let (catalog, txn) = self.host.catalog_txn();
                catalog.lock_object(txn, table.table.oid, LockMode::RowShare)?;
                let new = row_lock(locking);
                let old = table.lock.unwrap_or(new);
                table.lock = Some(RowLock { strength: old.strength.max(new.strength), wait: old.wait.max(new.wait) });
            }
        }
        Ok(true)
    }
}

/// For an error about something that the statement's text does not spell out.
pub(crate) fn without_offset(mut error: base::Error) -> base::Error {
    error.offset = None;
    error
}

fn take_column(columns: &mut Vec<NamedColumn>, name: &str, side: &str) -> Result<NamedColumn> {
    let Some(position) = columns.iter().position(|column| column.name == name) else {
        bail!(UNDEFINED_COLUMN, "column \"{name}\" specified in USING clause does not exist in {side} table");
    };
    let column = columns.remove(position);
    if columns.iter().any(|column| column.name == name) {
        bail!(AMBIGUOUS_COLUMN, "common column name \"{name}\" appears more than once in {side} table");
    }
    Ok(column)
}

fn row_lock(locking: &ast::Locking) -> RowLock {
    let strength = match locking.strength {
        ast::LockStrength::KeyShare => ir::LockStrength::KeyShare,
        ast::LockStrength::Share => ir::LockStrength::Share,
        ast::LockStrength::NoKeyUpdate => ir::LockStrength::NoKeyUpdate,
        ast::LockStrength::Update => ir::LockStrength::Update,
    };
    let wait = match locking.wait {
        ast::LockWait::Block => ir::LockWait::Wait,
        ast::LockWait::SkipLocked => ir::LockWait::SkipLocked,
        ast::LockWait::NoWait => ir::LockWait::NoWait,
    };
    RowLock { strength, wait }
}
