//! What one ALTER TABLE does to stored rows. It corresponds to the work queue and phase 3 of PostgreSQL's `tablecmds.c`.
//!
//! The early passes change only the catalog. A table whose rows then differ from its definition is rewritten once, however
//! many of its columns were converted, added or given a new expression, and wherever it moves. The later passes add
//! constraints without testing them, and [`RewritePlan::validate`] tests them all at the end.

use std::sync::Arc;

use base::{Oid, Result};
use binder::{NewValue, RowValue};
use catalog::{Address, Constraint, ConstraintKind, ConstraintValidity, ForeignKey, Index, ObjectPart, Table};
use functions::Volatility;
use storage::LockMode;
use syntax::ast::{self, QualifiedName, TypeName};

use crate::alter_table::retype;
use crate::alter_table::retype::Conversion;
use crate::constraint::foreign_key;
use crate::constraint::validation::{self, Scope};
use crate::table::online;
use crate::table::rewrite::{self, RowCopy};
use crate::{Host, user_type};

/// The tables that a statement alters, ancestors first.
pub struct RewritePlan<'a> {
    tables: Vec<AlteredTable<'a>>,
    /// The foreign keys, of any table, with a column on either side whose values or equality have changed.
    keys_to_validate: Vec<Oid>,
    /// Whether writers are not locked out yet. They are by the end of [`RewritePlan::rewrite`].
    is_online: bool,
    /// The tables to lock them out of: the altered ones, and those on the other side of a converted foreign key.
    to_lock: Vec<Oid>,
}

struct AlteredTable<'a> {
    /// As it was before the statement, and as its rows are stored until it is rewritten.
    original: Arc<Table>,
    conversions: Vec<Conversion<'a>>,
    /// If there are conversions, the table as it was just before them.
    unconverted: Option<Table>,
    /// The definitions that the conversions have given its indexes. They are not in the catalog yet.
    indexes: Vec<Index>,
    /// The positions of generated columns that are computed again, though their expressions stay.
    recomputed: Vec<usize>,
    /// The positions of the added columns that have one value in all rows, and of those among them where it is NULL.
    uniform: Vec<usize>,
    all_null: Vec<usize>,
}

impl<'a> RewritePlan<'a> {
    /// The caller has locked the tables.
    pub fn new(tables: Vec<Arc<Table>>, is_online: bool) -> Self {
        let to_lock = tables.iter().map(|table| table.oid).collect();
        let member = |original| AlteredTable {
            original,
            conversions: Vec::new(),
            unconverted: None,
            indexes: Vec::new(),
            recomputed: Vec::new(),
            uniform: Vec::new(),
            all_null: Vec::new(),
        };
        let stored = tables.into_iter().filter(|table| table.tree().is_some());
        RewritePlan { tables: stored.map(member).collect(), keys_to_validate: Vec::new(), is_online, to_lock }
    }

    /// Computes some generated columns of a locked table again, and holds the new values to its constraints.
    pub fn recompute(host: &mut dyn Host, table: Arc<Table>, positions: &[usize]) -> Result<()> {
        let mut plan = RewritePlan::new(vec![table], false);
        plan.tables[0].recomputed = positions.to_vec();
        plan.rewrite(host)?;
        plan.validate(host)
    }

    /// Checks a change of type for each table, before any action has been done.
    pub fn plan_conversion(
        &mut self,
        host: &mut dyn binder::Host,
        name: &'a str,
        to: &TypeName<'a>,
        collation: Option<QualifiedName>,
        using: Option<&'a ast::Expr<'a>>,
    ) -> Result<()> {
        for member in &mut self.tables {
            member.conversions.push(Conversion::new(host, &member.original, name, to, collation, using)?);
        }
        Ok(())
    }

    /// Changes all the types at once, so that a check or a foreign key over two columns never sees only one converted.
    pub fn change_types(&mut self, host: &mut dyn Host) -> Result<()> {
        let mut converted = Vec::new();
        for member in self.tables.iter_mut().filter(|member| !member.conversions.is_empty()) {
            let old = crate::table_copy(host, member.original.oid);
            let new = retype::new_columns(host, &old, &member.conversions)?;
            for conversion in &mut member.conversions {
                conversion.carried = new.columns[conversion.position].default.as_ref().map(|sql| sql.oid);
            }
            converted.push((member, old, new));
        }
        for (member, old, new) in converted {
            user_type::refuse_stored_rows(host, &old)?;
            user_type::refuse_stored_constants(host, &old)?;
            member.indexes = retype::carry_over(host, &old, new, &member.conversions)?;
            member.unconverted = Some(old);
        }
        for member in &self.tables {
            for conversion in &member.conversions {
                for oid in
                    foreign_keys_on(host, member.original.oid, conversion.position, self.is_online, &mut self.to_lock)?
                {
                    let Some((table, constraint)) = host.catalog().table_constraint(oid) else { continue };
                    let key = constraint.foreign_key().expect("only foreign keys were sought");
                    foreign_key::require_comparable(
                        table,
                        &crate::table_copy(host, key.parent),
                        key,
                        &constraint.name,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Makes the rows and the indexes of each table agree with the catalog again.
    pub fn rewrite(&mut self, host: &mut dyn Host) -> Result<()> {
        let mut jobs = Vec::new();
        for member in &mut self.tables {
            let job = member.plan(host)?;
            let added = member.original.columns.len()..job.table.columns.len();
            member.uniform = added.filter(|position| !job.replaced.contains(position)).collect();
            member.all_null =
                member.uniform.iter().copied().filter(|&it| job.table.columns[it].missing.is_null()).collect();
            jobs.push(job);
        }
        let mut can_catch_up = self.is_online;
        for job in &jobs {
            can_catch_up = can_catch_up
                && job
                    .values
                    .as_ref()
                    .map_or(Ok(false), |values| rewrite::can_catch_up(host, job.table.oid, values))?;
        }
        if !can_catch_up {
            self.lock_writers_out(host, |_| Ok(0))?;
        }
        // A function in a default or a USING may read these tables, so meanwhile the catalog must describe their old rows.
        for (member, job) in self.tables.iter().zip(&jobs) {
            if let Some(mut table) = member.unconverted.clone() {
                table.columns.extend_from_slice(&job.table.columns[table.columns.len()..]);
                crate::put(host, table)?;
            }
        }
        for job in &mut jobs {
            if let Some(values) = job.values.take() {
                job.copy = Some(RowCopy::make(host, values, &mut job.table, job.replaced.is_empty())?);
            }
        }
        for (member, job) in self.tables.iter().zip(&jobs) {
            member.install(host, job)?;
            let reinterpreted = member.conversions.iter().filter(|it| it.changes_equality()).map(|it| it.position);
            for position in job.replaced.iter().copied().chain(reinterpreted) {
                let keys = foreign_keys_on(host, job.table.oid, position, self.is_online, &mut self.to_lock)?;
                self.keys_to_validate.extend(keys);
            }
        }
        let checks = Vec::from_iter(self.tables.iter().zip(&jobs).map(|(member, job)| member.affected_checks(job)));
        self.lock_writers_out(host, |host| {
            let mut rows = 0;
            for (TableRewrite { table, copy, .. }, checks) in jobs.iter_mut().zip(&checks) {
                let ids = copy.as_mut().expect("each table of an online change is copied").catch_up(host)?;
                validation::validate_checks(host, table, &Vec::from_iter(checks), Scope::Rows(&ids))?;
                rows += ids.len();
            }
            Ok(rows)
        })?;
        for (member, job) in self.tables.iter().zip(jobs) {
            let has_grown = job.table.columns.len() > member.original.columns.len();
            let has_new_rows =
                has_grown || !member.conversions.is_empty() || (job.copy.is_none() && !job.replaced.is_empty());
            if let Some(copy) = job.copy {
                copy.finish(host);
            }
            if let Some(old) = &member.unconverted {
                retype::change_sequences(host, old, &member.conversions)?;
            }
            if has_new_rows {
                user_type::reindex_users(host, job.table.oid)?;
            }
        }
        Ok(())
    }

    /// Takes the strong locks, if the statement began without them.
    fn lock_writers_out(
        &mut self,
        host: &mut dyn Host,
        catch_up: impl FnMut(&mut dyn Host) -> Result<usize>,
    ) -> Result<()> {
        if !std::mem::take(&mut self.is_online) {
            return Ok(());
        }
        online::swap(host, &self.to_lock, catch_up)?;
        // The weaker lock has let others make objects that use the tables as they were.
        for member in &self.tables {
            let table = crate::table_copy(host, member.original.oid);
            for conversion in &member.conversions {
                retype::refuse_dependents(host, &table, conversion.position)?;
            }
            let has_new_values = table.columns[member.original.columns.len()..].iter().any(|it| it.default.is_some());
            if has_new_values || !member.conversions.is_empty() {
                user_type::refuse_stored_rows(host, &table)?;
            }
            if !member.conversions.is_empty() {
                user_type::refuse_stored_constants(host, &table)?;
            }
        }
        Ok(())
    }

    /// Tests the rows against every constraint that has become valid, and then against the foreign keys.
    pub fn validate(&self, host: &mut dyn Host) -> Result<()> {
        let mut keys = self.keys_to_validate.clone();
        for AlteredTable { original, uniform, all_null, .. } in &self.tables {
            let Some(table) = host.catalog().table(original.oid).cloned() else { continue };
            let was_valid = |it: &Constraint| {
                original.constraint(it.oid).is_some_and(|old| old.standing == ConstraintValidity::Valid)
            };
            let new: Vec<_> = table
                .constraints
                .iter()
                .filter(|it| it.standing == ConstraintValidity::Valid && !was_valid(it))
                .collect();
            validation::validate_checks(host, &table, &new, Scope::Table { uniform })?;
            let may_refer = |key: &ForeignKey| match key.match_full {
                true => key.columns.iter().any(|column| !all_null.contains(column)),
                false => key.columns.iter().all(|column| !all_null.contains(column)),
            };
            keys.extend(new.iter().filter(|it| it.foreign_key().is_some_and(may_refer)).map(|it| it.oid));
        }
        keys.sort_unstable();
        keys.dedup();
        for &oid in &keys {
            let Some((table, constraint)) = host.catalog().table_constraint(oid) else { continue };
            let (table, constraint) = (Arc::clone(table), constraint.clone());
            // The test of a partitioned table's key covers the copies in its partitions.
            let is_valid = |oid| {
                host.catalog().table_constraint(oid).is_some_and(|(_, it)| it.standing == ConstraintValidity::Valid)
            };
            let is_covered =
                constraint.parent.is_some_and(|parent| keys.binary_search(&parent).is_ok() && is_valid(parent));
            if let (Some(key), ConstraintValidity::Valid, false) =
                (constraint.foreign_key(), constraint.standing, is_covered)
            {
                foreign_key::validate(host, &table, &constraint, key)?;
            }
        }
        Ok(())
    }
}

/// What is to be done about the rows of one table.
struct TableRewrite {
    /// Its new definition.
    table: Table,
    /// What makes its new rows, unless the old ones will do, and then the copy that has been made by that.
    values: Option<ir::RowExprs>,
    copy: Option<RowCopy>,
    /// The positions of the columns whose values are replaced.
    replaced: Vec<usize>,
}

impl<'a> AlteredTable<'a> {
    fn plan(&self, host: &mut dyn binder::Host) -> Result<TableRewrite> {
        let (original, mut table) = (&self.original, crate::table_copy(host, self.original.oid));
        let mut changes = Vec::new();
        for position in 0..table.columns.len() {
            let change = match position < original.columns.len() {
                true => self.change_of(&table, position),
                false => fill_added_column(host, &mut table, position)?,
            };
            changes.extend(change.map(|change| (position, change)));
        }
        let moves = (table.persistence, table.tablespace) != (original.persistence, original.tablespace);
        // Rows hold nothing for a virtual column, unless format 1 wrote them. Such a value must not outlive its type.
        let is_stored = |&(position, _): &(usize, NewValue)| {
            !host.catalog().is_computed_on_read(&table, position)
                || self.conversions.iter().any(|conversion| conversion.position == position)
        };
        let values = match moves || changes.iter().any(is_stored) {
            true => Some(binder::bind_rewrite(host, original, &table, &changes)?),
            false => None,
        };
        Ok(TableRewrite {
            table,
            values,
            copy: None,
            replaced: changes.into_iter().map(|(position, _)| position).collect(),
        })
    }

    /// What becomes of the values of a column that the table had before.
    fn change_of(&self, table: &Table, position: usize) -> Option<NewValue<'a>> {
        let (before, column) = (&self.original.columns[position], &table.columns[position]);
        let conversion = self.conversions.iter().rfind(|conversion| conversion.position == position);
        let has_new_expression =
            column.default.as_ref().map(|sql| sql.oid) != before.default.as_ref().map(|sql| sql.oid);
        // The values of a stored generated column are cast like any others, unless SET EXPRESSION has replaced the
        // expression that its conversion left it with.
        let is_only_cast = !column.is_virtual()
            && conversion.is_some_and(|conversion| conversion.carried == column.default.as_ref().map(|sql| sql.oid));
        if (column.is_generated() && has_new_expression && !is_only_cast) || self.recomputed.contains(&position) {
            return Some(NewValue::Generated);
        }
        conversion.filter(|conversion| !conversion.keeps_values).map(|conversion| NewValue::Converted(conversion.using))
    }

    fn install(&self, host: &mut dyn Host, job: &TableRewrite) -> Result<()> {
        let TableRewrite { table, copy, replaced, .. } = job;
        let has_grown = table.columns.len() > self.original.columns.len();
        if copy.is_none() && !has_grown && self.conversions.is_empty() && replaced.is_empty() {
            return Ok(());
        }
        crate::put(host, table.clone())?;
        for index in &self.indexes {
            crate::put(host, index.clone())?;
        }
        let checks = self.affected_checks(job);
        validation::validate_checks(host, table, &Vec::from_iter(&checks), Scope::Table { uniform: &[] })?;
        if copy.is_some() {
            return rewrite::replace(host, &self.original, table);
        }
        self.indexes.iter().try_for_each(|index| rewrite::index(host, table, index.clone()))
    }

    /// The constraints that the new rows must be tested against.
    fn affected_checks(&self, TableRewrite { table, replaced, .. }: &TableRewrite) -> Vec<Constraint> {
        // A check may mean something else in a new type, even if the values stay. One that reads the whole row names no column.
        let has_new_virtual = replaced.iter().any(|&position| table.columns[position].is_virtual());
        let is_affected = |constraint: &&Constraint| match &constraint.kind {
            _ if constraint.standing != ConstraintValidity::Valid => false,
            ConstraintKind::NotNull { column } => replaced.contains(column),
            ConstraintKind::Check { .. } if has_new_virtual => true,
            ConstraintKind::Check { condition } => condition.columns_of(table.oid).any(|read| {
                replaced.contains(&read)
                    || self.conversions.iter().any(|it| it.position == read && it.changes_meaning())
            }),
            _ => false,
        };
        table.constraints.iter().filter(is_affected).cloned().collect()
    }
}

/// If all rows get the same value in a new column, the catalog holds it for them. Otherwise says how to compute it.
fn fill_added_column(
    host: &mut dyn binder::Host,
    table: &mut Table,
    position: usize,
) -> Result<Option<NewValue<'static>>> {
    let column = &table.columns[position];
    if column.is_generated() {
        user_type::refuse_stored_rows(host, table)?;
        return Ok(Some(NewValue::Generated));
    }
    let default = binder::bind_row_values(host, table, &[RowValue::Default(column)])?.values.remove(0);
    if default.kind == ir::ExprKind::Const(types::Value::Null) {
        return Ok(None);
    } else if column.default.is_some() || column.ty.is_domain() {
        user_type::refuse_stored_rows(host, table)?;
    }
    // A domain's constraints are checked for each row, and so not at all in an empty table.
    if retype::has_constraints(host.catalog(), column.ty) || binder::volatility(host, &default)? == Volatility::Volatile
    {
        return Ok(Some(NewValue::Default));
    }
    table.columns[position].missing = expr::evaluate(&default, host)?;
    Ok(None)
}

/// The foreign keys that have a column on either side. Their tables get locked, and are added to `to_lock`.
fn foreign_keys_on(
    host: &mut dyn Host,
    table: Oid,
    position: usize,
    is_online: bool,
    to_lock: &mut Vec<Oid>,
) -> Result<Vec<Oid>> {
    let mut keys = Vec::new();
    for dependency in host.catalog().dependents(Address::column(table, position)) {
        let Address { object, part: ObjectPart::Constraint(oid) } = dependency.dependent else { continue };
        let Some(key) = host.catalog().table_constraint(oid).and_then(|(_, it)| it.foreign_key()) else { continue };
        for side in [object, key.parent] {
            host.lock_table(side, if is_online { online::COPYING_LOCK } else { LockMode::Alter })?;
            if !to_lock.contains(&side) {
                to_lock.push(side);
            }
            if let Some(side) = host.catalog().table(side) {
                crate::require_no_pending_events(host, side, "ALTER TABLE")?;
            }
        }
        keys.push(oid);
    }
    Ok(keys)
}
