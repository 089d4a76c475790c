//! Builds INSERT, UPDATE, DELETE and MERGE.

use std::sync::Arc;

use base::{Oid, Result, error};
use catalog::{Event, IndexState, Table};
use ir::{
    Assignments, Change, Check, CheckKind, ColumnId, ComputedColumn, ConditionalArbiters, Expr, ExprKind, FromItem,
    Hooks, InsertSource, MergeAction, MergeMatch, OnConflict, StatementKind, TableRef,
};
use storage::LockMode;

use super::recheck::Rechecks;
use super::{Rel, RelOp};
use crate::Planner;
use crate::analyze::{columns_of, conjuncts, reads};
use crate::column_set::ColumnSet;
use crate::plan::{Action, ConflictUpdate, IndexUse, JoinKind, MergeArm, Method, Op, Recheck, Scan, Store, Write};

/// What all the actions of one statement share.
struct Target {
    old: TableRef,
    new: TableRef,
    checks: Vec<Check>,
    /// With only one action, a column that is a plain copy can be stored from the register that it is in.
    has_one_action: bool,
    /// Whether a trigger may change any column of the new row.
    is_rewritten: bool,
    /// The positions of the columns that an UPDATE's BEFORE triggers all leave alone.
    withheld: Vec<usize>,
    view_rows: Option<FromItem>,
    /// If it is a member's part in a write to an ancestor, the columns that it is handed.
    given: Option<Vec<ColumnId>>,
}

/// A trigger on UPDATE OF a column fires for every update of a MERGE if any of them assigns that column. So each tells the
/// family's members of them all.
fn share_assigned_columns(arms: &mut [MergeArm]) {
    let (mut updates, mut all) = (Vec::new(), Vec::new());
    for arm in arms {
        if let Some(Action { old: Some(_), store: Some(store) }) = &mut arm.action {
            all.extend_from_slice(&store.assigned);
            updates.push(store);
        }
    }
    all.sort_unstable();
    all.dedup();
    for store in updates {
        store.assigned.clone_from(&all);
    }
}

impl Planner<'_> {
    pub(crate) fn build_write(&mut self, write: ir::Write) -> Result<(Rel, Vec<ColumnId>)> {
        let ir::Write { with, old, new, change, checks, mut hooks, view_rows, mut returning, routed: delegated } =
            write;
        let commons = self.build_with(with)?;
        (self.parts.writes, self.parts.changes_rows) = (true, true);
        self.use_table(&old, LockMode::RowExclusive)?;
        self.use_virtual_columns(&old, false)?;
        self.use_virtual_columns(&new, false)?;
        let is_rewritten = hooks.iter().any(|it| !it.before_row.is_empty() || !it.generated.is_empty());
        let has_one_action = !is_rewritten
            && old.table_oid.is_none()
            && !matches!(change, Change::Merge(_) | Change::Insert { on_conflict: Some(_), .. });
        self.parts.reacts |= !hooks.is_empty()
            || old.table_oid.is_some()
            || self.catalog.indexes_of(old.table.oid).any(|index| index.deferrable);
        // COPY reads a value of a domain before the plan gets it, and the domain's checks may call routines.
        self.parts.looks_back |= old.table.columns.iter().any(|column| column.ty.def().has_domain);
        let meets_rows_once =
            matches!(&change, Change::Update { from, .. } | Change::Delete { using: from, .. } if from.is_empty());
        let given = delegated.as_ref().map(|it| it.parent_columns.clone());
        let mut before = hooks.iter().flat_map(|it| &it.before_row).filter(|_| matches!(change, Change::Update { .. }));
        let mut withheld = before.next().map_or(Vec::new(), |hook| hook.withheld.clone());
        before.for_each(|hook| withheld.retain(|position| hook.withheld.contains(position)));
        let mut target = Target { old, new, checks, has_one_action, is_rewritten, withheld, view_rows, given };
        let (kind, (input, recheck), method) = match change {
            Change::Insert { source, values, on_conflict } => {
                let input = match source {
                    InsertSource::Single => Rel::leaf(Op::Single)?,
                    InsertSource::Supplied(columns) => Rel::leaf(Op::Supplied(columns))?,
                    InsertSource::Query(query) => self.build_query(*query, None)?.0,
                };
                (StatementKind::Insert, (input, Vec::new()), self.insertion(&target, values, on_conflict)?)
            }
            Change::Update { from, filter, values } => (
                StatementKind::Update,
                self.target_rows(&mut target, from, filter)?,
                Method::Always(self.update(&target, values)?),
            ),
            Change::Delete { using, filter } => (
                StatementKind::Delete,
                self.target_rows(&mut target, using, filter)?,
                Method::Always(self.delete(&target)?),
            ),
            Change::Merge(merge) => {
                let (input, method) = self.build_merge(&mut target, *merge)?;
                (StatementKind::Merge, (input, Vec::new()), method)
            }
        };
        hooks.iter_mut().flat_map(Hooks::exprs_mut).try_for_each(|expr| self.prepare_in_place(expr))?;
        // The id of a view's row may have been given no register.
        let (mut computed, row_id) = (Vec::new(), self.prepare(self.columns.read(target.old.row_id))?);
        target.old.row_id =
            if kind == StatementKind::Insert { target.old.row_id } else { self.column_of(row_id, &mut computed) };
        let input = self.project(input, computed)?;
        let write = Write {
            kind,
            old: Scan::new(target.old),
            new: target.new,
            method,
            is_read: !returning.is_empty() || !hooks.is_empty(),
            meets_rows_once,
            hooks,
            delegated,
            recheck,
        };
        let ids: Vec<ColumnId> = returning.iter().map(|target| target.id).collect();
        returning.iter_mut().try_for_each(|target| self.prepare_in_place(&mut target.expr))?;
        let (written, returning) = (RelOp::Fixed(Op::Write(Box::new(write))), self.drop_copies(returning, &|_| true));
        let rel = self.project(input.under(written)?, returning)?;
        Ok((super::with::around(rel, commons)?, ids.into_iter().map(|id| self.register_of(id)).collect()))
    }

    fn build_target(&mut self, target: &mut Target, rechecks: &mut Rechecks, nullable: bool) -> Result<Rel> {
        match target.view_rows.take() {
            Some(rows) => self.build_item(rows, rechecks, nullable),
            None => self.build_table(target.old.clone(), rechecks),
        }
    }

    fn target_rows(
        &mut self,
        target: &mut Target,
        from: Vec<FromItem>,
        filter: Option<Expr>,
    ) -> Result<(Rel, Vec<Recheck>)> {
        if let Some(given) = target.given.clone() {
            return Ok((Rel::leaf(Op::Supplied(given))?, Vec::new()));
        }
        let mut rechecks = Rechecks::new(true);
        let rel = self.build_target(target, &mut rechecks, false)?;
        let rel = self.build_from(Some(rel), from, &mut rechecks)?;
        let rel = self.restrict(rel, filter, &mut rechecks)?;
        Ok((rechecks.lock(rel)?, rechecks.steps(columns_of(&target.old).collect())?))
    }

    fn insertion(
        &mut self,
        target: &Target,
        values: Assignments,
        on_conflict: Option<Box<OnConflict>>,
    ) -> Result<Method> {
        let insert = self.store(target, values, false)?;
        let Some(OnConflict { mut arbiters, is_inferred, undecided, update }) = on_conflict.map(|clause| *clause)
        else {
            return Ok(Method::Always(Action { old: None, store: Some(insert) }));
        };
        if let Some(undecided) = undecided {
            arbiters.extend(self.decide_arbiters(undecided)?);
            self.parts.lacks_arbiter |= arbiters.is_empty();
        }
        let arbiters =
            (0..insert.indexes.len()).filter(|&at| arbiters.contains(&insert.indexes[at].index.oid)).collect();
        let plan = |ir::ConflictUpdate { excluded, filter, values }| {
            self.use_virtual_columns(&excluded, false)?;
            let copy = |(&id, &new): (&ColumnId, &ColumnId)| ComputedColumn { id, expr: self.columns.read(new) };
            let excluded = excluded.columns.iter().zip(&target.new.columns).map(copy).collect();
            let filter = filter.map(|filter| self.prepare(filter)).transpose()?;
            self.update(target, values).map(|action| Box::new(ConflictUpdate { excluded, filter, action }))
        };
        Ok(Method::Upsert { insert, arbiters, is_inferred, update: update.map(plan).transpose()? })
    }

    /// Those that the arguments make arbiters. So the plan has a variant for each set of values that `known` reads.
    fn decide_arbiters(
        &mut self,
        ConditionalArbiters { mut known, predicates }: ConditionalArbiters,
    ) -> Result<Vec<Oid>> {
        known.walk_mut(&mut |node| {
            if let ExprKind::Param(number) = node.kind {
                self.parts.sensitivities.decisive.push(number);
                if let Some(arguments) = self.occasion.arguments {
                    node.kind = ExprKind::Const(arguments[number].clone());
                }
            }
            Ok(())
        })?;
        crate::fold::fold(&mut known, self.host)?;
        let implied =
            predicates.into_iter().filter(|(_, predicate)| ir::implies(std::slice::from_ref(&known), predicate));
        Ok(implied.map(|(index, _)| index).collect())
    }

    /// Joins the source and the target, keeping the rows without a partner that some arm is for.
    fn build_merge(&mut self, target: &mut Target, merge: ir::Merge) -> Result<(Rel, Method)> {
        let ir::Merge { source, condition, arms, source_presence, action: label } = merge;
        let keeps = |side| arms.iter().any(|arm| arm.when == side && arm.action != MergeAction::Nothing);
        let (keeps_source, keeps_target) =
            (keeps(MergeMatch::NotMatchedByTarget), keeps(MergeMatch::NotMatchedBySource));
        let source = self.build_item(source, &mut Rechecks::default(), keeps_target)?;
        let source = self.marked(source, Some(source_presence))?;
        let table = self.build_target(target, &mut Rechecks::default(), keeps_source)?;
        let condition = self.prepare(condition)?;
        let on = conjuncts(condition.clone());
        let input = match (keeps_source, keeps_target) {
            (true, true) => self.join(JoinKind::Full, source, table, on)?,
            (true, false) => self.join(JoinKind::Left, source, table, on)?,
            (false, true) => self.join(JoinKind::Left, table, source, on)?,
            (false, false) => self.join(JoinKind::Inner, source, table, on)?,
        };
        let arm = |ir::MergeArm { when, condition, action }| {
            let action = match action {
                MergeAction::Nothing => None,
                MergeAction::Insert(values) => {
                    Some(Action { old: None, store: Some(self.store(target, values, false)?) })
                }
                MergeAction::Update(values) => Some(self.update(target, values)?),
                MergeAction::Delete => Some(self.delete(target)?),
            };
            Ok(MergeArm { when, condition: condition.map(|condition| self.prepare(condition)).transpose()?, action })
        };
        let mut arms: Vec<_> = arms.into_iter().map(arm).collect::<Result<_>>()?;
        if target.old.table_oid.is_some() {
            share_assigned_columns(&mut arms);
        }
        Ok((input, Method::Merge { arms, condition, source_presence, label }))
    }

    fn index_uses(&mut self, row: &TableRef) -> Result<Vec<IndexUse>> {
        self.catalog
            .indexes_of(row.table.oid)
            .filter(|index| index.is_maintained() && !index.awaits_rebuild(&row.table))
            .map(|index| Ok(IndexUse { index: Arc::clone(index), terms: self.index_terms(index, row)? }))
            .collect()
    }

    /// An index that awaits its rebuild cannot hold a row to its constraint. `assigned` is `None` if any column may be new.
    fn require_enforceable(&self, table: &Table, assigned: Option<&[usize]>) -> Result<()> {
        for index in self.catalog.indexes_of(table.oid).filter(|index| index.awaits_rebuild(table)) {
            let constrains = (index.unique || !index.exclusion.is_empty())
                && matches!(index.state, IndexState::Valid | IndexState::Violated)
                && !table.is_partitioned();
            let keeps_keys = assigned.is_some_and(|assigned| {
                index.predicate.is_none()
                    && index.keys.iter().all(|key| key.column().is_some_and(|position| !assigned.contains(&position)))
            });
            if constrains && !keeps_keys {
                let name = &index.name;
                if index.is_damaged {
                    let error = error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "index \"{name}\" is damaged");
                    return Err(error.hint("Run REINDEX on it."));
                }
                return Err(error!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "index \"{name}\" has yet to be rebuilt for this release"
                )
                .hint("Finish any prepared transaction that has written to its table, or see the server's log."));
            }
        }
        Ok(())
    }

    fn delete(&mut self, target: &Target) -> Result<Action> {
        Ok(Action { old: Some(self.index_uses(&target.old)?), store: None })
    }

    /// Only the indexes that read an assigned column are touched.
    fn update(&mut self, target: &Target, values: Assignments) -> Result<Action> {
        let assigned: ColumnSet = values.values.iter().map(|&(position, _)| target.old.columns[position]).collect();
        let (mut store, mut old) = (self.store(target, values, true)?, Vec::new());
        for (before, after) in self.index_uses(&target.old)?.into_iter().zip(std::mem::take(&mut store.indexes)) {
            let read =
                before.terms.keys.iter().chain(&before.terms.predicate).map(reads).collect::<Result<Vec<_>>>()?;
            if target.is_rewritten || read.iter().any(|read| !read.is_disjoint(&assigned)) {
                old.push(before);
                store.indexes.push(after);
            }
        }
        let assigned: ColumnSet = store.assigned.iter().map(|&position| store.row.columns[position]).collect();
        // A descendant's trigger may change any column too.
        let is_rewritten = target.is_rewritten || target.old.table_oid.is_some();
        store.fits.retain(|fit| {
            is_rewritten || fit.key.iter().any(|key| !reads(key).is_ok_and(|read| read.is_disjoint(&assigned)))
        });
        Ok(Action { old: Some(old), store: Some(store) })
    }

    fn store(&mut self, target: &Target, assignments: Assignments, is_update: bool) -> Result<Store> {
        let Assignments { shared: mut values, values: given } = assignments;
        values.iter_mut().try_for_each(|shared| self.prepare_in_place(&mut shared.expr))?;
        let unassigned =
            |&old: &ColumnId| if is_update { self.columns.read(old) } else { Expr::null(self.columns[old].ty) };
        let mut exprs: Vec<Expr> = target.old.columns.iter().map(unassigned).collect();
        if target.old.table.view().is_some() {
            exprs = self.prepare_all(exprs)?;
        }
        let assigned = Vec::from_iter(given.iter().map(|&(position, _)| position));
        self.require_enforceable(&target.new.table, (is_update && !target.is_rewritten).then_some(&assigned))?;
        for (position, expr) in given {
            exprs[position] = self.prepare(expr)?;
        }
        for (position, (&id, expr)) in target.new.columns.iter().zip(exprs).enumerate() {
            let column = vec![ComputedColumn { id, expr }];
            // A column that nothing else will write can stay in the register that has its value.
            let is_final = target.has_one_action || target.withheld.contains(&position);
            values.extend(if is_final { self.drop_copies(column, &|_| true) } else { column });
        }
        let event = if is_update { Event::Update } else { Event::Insert };
        let checks = target.checks.iter().filter(|check| !matches!(check.kind, CheckKind::Policy(own) if own != event));
        let checks = checks
            .map(|check| Ok(Check { condition: self.prepare(check.condition.clone())?, ..check.clone() }))
            .collect::<Result<_>>()?;
        let stored = self.columns.add_table(Arc::clone(&target.new.table), "");
        let (indexes, mut fits) = (self.index_uses(&stored)?, self.fits(&target.new)?);
        // A row that was routed here is in its place, unless it has changed since, or another partition has been attached.
        if target.given.is_some() && !is_update && !target.is_rewritten {
            fits.truncate(usize::from(target.new.table.is_default_partition()));
        }
        let (table, mut row) = (&target.new.table, target.new.clone());
        let routes = row
            .table_oid
            .map(|_| Ok::<_, base::Error>((self.family(table)?, self.partition_key(table, &row)?)))
            .transpose()?;
        row.columns.iter_mut().for_each(|id| *id = self.register_of(*id));
        Ok(Store { row, values, checks, fits, assigned, routes, stored, indexes })
    }
}
