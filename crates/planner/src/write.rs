//! Plans INSERT, UPDATE, DELETE and MERGE.

use std::sync::Arc;

use base::{Oid, Result, error};
use catalog::{Event, IndexState, Table};
use ir::{
    Assignments, Change, Check, CheckKind, ColumnId, ComputedColumn, ConditionalArbiters, Expr, ExprKind, FromItem,
    Hooks, InsertSource, MergeAction, MergeMatch, OnConflict, StatementKind, TableRef,
};
use storage::LockMode;

use crate::access::Wanted;
use crate::analyze::{ColumnSet, columns_of, reads};
use crate::from::{Operand, Scope, Source};
use crate::plan::{
    Action, ConflictUpdate, IndexUse, JoinKind, MergeArm, Method, Node, Op, Recheck, Scan, Store, Write,
};
use crate::{Planner, cost};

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
    pub(crate) fn plan_write(&mut self, write: ir::Write) -> Result<(Node, Vec<ColumnId>)> {
        let ir::Write { with, mut old, new, change, checks, mut hooks, view_rows, mut returning, routed: delegated } =
            write;
        let commons = self.plan_with(with)?;
        (self.parts.writes, self.parts.changes_rows) = (true, true);
        self.use_table(&old, LockMode::RowExclusive)?;
        self.use_virtual_columns(&old, false)?;
        self.use_virtual_columns(&new, false)?;
        self.prepare_policies(&mut old)?;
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
                    InsertSource::Single => Node::leaf(Op::Single, 1.0, cost::SCANNED_ROW),
                    InsertSource::Supplied(columns) => Node::leaf(Op::Supplied(columns), 1.0, cost::SCANNED_ROW),
                    InsertSource::Query(query) => self.plan_query(*query)?.0,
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
                let (input, method) = self.plan_merge(&mut target, *merge)?;
                (StatementKind::Merge, (input, Vec::new()), method)
            }
        };
        hooks.iter_mut().flat_map(Hooks::exprs_mut).try_for_each(|expr| self.prepare_in_place(expr))?;
        // The id of a view's row may have been given no register.
        let (mut computed, row_id) = (Vec::new(), self.prepare(self.columns.read(target.old.row_id))?);
        target.old.row_id =
            if kind == StatementKind::Insert { target.old.row_id } else { self.column_of(row_id, &mut computed) };
        let input = input.project(computed);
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
        let node = input.under(Op::Write(Box::new(write)), cost::DESCENT).project(self.drop_copies(returning));
        Ok((crate::with::around(node, commons), ids.into_iter().map(|id| self.register_of(id)).collect()))
    }

    fn target_scope(&mut self, target: &mut Target, nullable: bool) -> Result<Scope> {
        let Some(rows) = target.view_rows.take() else {
            return Ok(Scope::of(Source::Table(target.old.clone()), Vec::new()));
        };
        let mut scope = Scope::default();
        self.flatten(vec![rows], None, &mut scope, nullable)?;
        self.settle_subqueries(&mut scope, false)?;
        scope.sources.extend(scope.sources.is_empty().then(Source::single));
        Ok(scope)
    }

    fn target_rows(
        &mut self,
        target: &mut Target,
        from: Vec<FromItem>,
        filter: Option<Expr>,
    ) -> Result<(Node, Vec<Recheck>)> {
        if let Some(given) = target.given.clone() {
            return Ok((Node::leaf(Op::Supplied(given), 1.0, cost::SCANNED_ROW), Vec::new()));
        }
        let mut scope = self.target_scope(target, false)?;
        self.flatten(from, filter, &mut scope, false)?;
        self.settle_subqueries(&mut scope, true)?;
        let recheck = scope.recheck(&mut columns_of(&target.old).collect())?;
        let lock = crate::query::lock_rows(&scope, &[])?;
        let (node, _) = self.plan_scope(scope, Wanted::default())?;
        Ok((lock.into_iter().fold(node, |node, lock| node.under(lock, cost::DESCENT)), recheck))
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
                self.parts.decisive_arguments.push(number);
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
    fn plan_merge(&mut self, target: &mut Target, merge: ir::Merge) -> Result<(Node, Method)> {
        let ir::Merge { source, condition, arms, source_presence, action: label } = merge;
        let keeps = |side| arms.iter().any(|arm| arm.when == side && arm.action != MergeAction::Nothing);
        let (keeps_source, keeps_target) =
            (keeps(MergeMatch::NotMatchedByTarget), keeps(MergeMatch::NotMatchedBySource));
        let mut source = {
            let mut scope = Scope::default();
            self.flatten(vec![source], None, &mut scope, keeps_target)?;
            self.settle_subqueries(&mut scope, false)?;
            Operand { scope, presence: Some(source_presence) }
        };
        let mut table = Operand { scope: self.target_scope(target, keeps_source)?, presence: None };
        let condition = self.prepare(condition)?;
        let on = crate::analyze::conjuncts(condition.clone());
        let input = if keeps_source && keeps_target {
            self.full_join([source, table], on)?
        } else if keeps_target {
            table.scope.attach(JoinKind::Left, source, on);
            self.plan_scope(table.scope, Wanted::default())?.0
        } else {
            source.scope.sources.extend(source.scope.sources.is_empty().then(Source::single));
            if keeps_source {
                source.scope.attach(JoinKind::Left, table, on);
            } else {
                source.scope.sources.append(&mut table.scope.sources);
                source.scope.conditions.extend(table.scope.conditions.into_iter().chain(on));
            }
            let present = ComputedColumn { id: source_presence, expr: Expr::bool(true) };
            self.plan_scope(source.scope, Wanted::default())?.0.project(vec![present])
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
            .map(|index| self.index_use(index, row))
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
        let assigned = store.assigned.iter().map(|&position| store.row.columns[position]).collect();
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
            values.extend(if is_final { self.drop_copies(column) } else { column });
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
