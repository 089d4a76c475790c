//! Makes the operators that change or lock rows.

use std::sync::Arc;

use base::Result;
use catalog::Event;
use ir::{CheckKind, RoutedWrite, TableRef};
use planner::plan::{self, IndexUse, Method, Scan, Store};
use storage::RowLockMode;

use super::{Builder, boxed, registers};
use crate::index::indexer::Indexer;
use crate::keys::ByteStrings;
use crate::operator::Input;
use crate::scan::RowDecoder;
use crate::write::constraints::RowMaker;
use crate::write::hooks::{Hook, RowHooks, StatementHooks, WithStatementTriggers};
use crate::write::merge::{Action, Arm, Merge};
use crate::write::pipeline::NewRow;
use crate::write::recheck::{LockRows, Recheck, RecheckStep};
use crate::write::upsert::{ConflictUpdate, SpeculativeInsert, Upsert};
use crate::write::{Change, Insert, Inserter, Modify};

/// Whether an update may change a key that a foreign key could refer to. A column of INCLUDE is no key.
fn assigns_key(action: &plan::Action) -> bool {
    let is_assigned = |position| action.store.iter().any(|store| store.assigned.contains(&position));
    let mut touched = action.old.iter().flatten().map(|used| &used.index);
    touched.any(|index| {
        index.can_be_referenced()
            && (index.include.is_empty() || index.keys.iter().filter_map(|key| key.column()).any(is_assigned))
    })
}

impl Builder<'_> {
    pub(super) fn lock_rows(&mut self, tables: &[Scan], recheck: &[plan::Recheck], input: Input) -> Result<Input> {
        let targets = tables.iter().filter_map(|scan| Some((self.locked_target(scan), scan.source.lock?))).collect();
        Ok(boxed(LockRows { input, targets, recheck: self.recheck(recheck)? }))
    }

    pub(super) fn write(&mut self, write: &plan::Write, input: Input, many_rows: bool) -> Result<Input> {
        let (operator, hooks) = (self.writer(write, input, many_rows)?, self.statement_hooks(write)?);
        let is_plain = hooks.before.is_empty() && hooks.after.is_empty();
        Ok(if is_plain { operator } else { boxed(WithStatementTriggers { write: operator, hooks }) })
    }

    fn writer(&mut self, write: &plan::Write, input: Input, many_rows: bool) -> Result<Input> {
        let (target, recheck) = (self.target(&write.old), self.recheck(&write.recheck)?);
        Ok(match &write.method {
            Method::Always(plan::Action { old: None, store: Some(store) }) => {
                boxed(Insert { input, inserter: self.inserter(write, store, many_rows)? })
            }
            Method::Always(action) => {
                let mut change = self.change(write, action)?;
                if action.store.is_none() && !self.plan.looks_back && self.plan.writers() == 1 {
                    change.defer_entries();
                }
                boxed(Modify { input, target, change, recheck })
            }
            Method::Upsert { update, .. } => {
                let mut build = |update: &plan::ConflictUpdate| -> Result<_> {
                    let copy_excluded = self.computed(&update.excluded)?;
                    let filter = self.optional(&update.filter)?;
                    let lock = if assigns_key(&update.action) { RowLockMode::Update } else { RowLockMode::NoKeyUpdate };
                    let mut change = self.change(write, &update.action)?;
                    if let Some(new) = &mut change.new {
                        new.may_move = true;
                    }
                    Ok(ConflictUpdate { copy_excluded, filter, lock, change })
                };
                let update = update.as_deref().map(&mut build).transpose()?;
                boxed(Upsert { input, attempt: self.attempt(write)?, update })
            }
            Method::Merge { arms, condition, source_presence, label } => boxed(Merge {
                input,
                target,
                arms: arms.iter().map(|arm| self.arm(write, arm)).collect::<Result<_>>()?,
                condition: self.compiler.compile(condition)?,
                source_presence: source_presence.index(),
                label: label.index(),
                new_registers: registers(&Vec::from_iter(
                    write.new.columns.iter().copied().chain(write.new.system_columns()),
                )),
                recheck,
                is_orphaned: false,
            }),
        })
    }

    fn arm(&mut self, write: &plan::Write, arm: &plan::MergeArm) -> Result<Arm> {
        let action = match &arm.action {
            None => Action::Nothing,
            Some(plan::Action { old: None, store: Some(store) }) => {
                Action::Insert(self.inserter(write, store, false)?.new)
            }
            Some(action) => Action::Change(self.change(write, action)?),
        };
        Ok(Arm { when: arm.when, condition: self.optional(&arm.condition)?, action })
    }

    pub(super) fn attempt(&mut self, write: &plan::Write) -> Result<SpeculativeInsert> {
        let &Method::Upsert { ref insert, ref arbiters, is_inferred, .. } = &write.method else {
            unreachable!("the write is an upsert")
        };
        let routed_write = RoutedWrite::Upsert {
            arbiters: arbiters.iter().map(|&at| insert.indexes[at].index.oid).collect(),
            is_inferred,
        };
        let new = NewRow {
            router: self.router(insert, routed_write, false)?.map(Box::new),
            ..self.new_row(write, insert, Event::Insert)?
        };
        Ok(SpeculativeInsert { target: self.target(&write.old), new, arbiters: arbiters.clone() })
    }

    pub(super) fn change(&mut self, write: &plan::Write, action: &plan::Action) -> Result<Change> {
        let has_siblings = self.plan.commons.iter().any(|common| common.changes_rows);
        let is_sole_writer = write.meets_rows_once && !has_siblings;
        // An upsert never comes to a row twice, so it notes its visits only for others. A view's rows have no ids.
        let may_return = has_siblings || !(write.meets_rows_once || matches!(write.method, Method::Upsert { .. }));
        let notes_visits = may_return && (self.plan.looks_back || self.plan.reacts) && write.new.table.view().is_none();
        if let Some(hierarchy) = self.hierarchy_change(write, action, is_sole_writer)? {
            return Ok(Change { hierarchy: Some(Box::new(hierarchy)), notes_visits, ..Change::default() });
        }
        let new = action.store.as_ref().map(|store| self.new_row(write, store, Event::Update)).transpose()?;
        let hooks = if new.is_none() { self.row_hooks(write, Event::Delete)? } else { None };
        Ok(Change {
            old: self.indexers(&write.old.source, action.old.as_deref().unwrap_or_default())?,
            has_before_triggers: new
                .as_ref()
                .map_or(&hooks, |new| &new.hooks)
                .as_ref()
                .is_some_and(|it| !it.before.is_empty()),
            is_sole_writer,
            notes_visits,
            new,
            hooks,
            ..Change::default()
        })
    }

    pub fn inserter(&mut self, write: &plan::Write, store: &Store, many_rows: bool) -> Result<Inserter> {
        let is_unseen = many_rows && !write.is_read && !self.plan.looks_back;
        let router = self.router(store, RoutedWrite::Insert, is_unseen && store.checks.is_empty())?.map(Box::new);
        Ok(Inserter {
            tree: self.target(&write.old).tree,
            batches: is_unseen && store.indexes.is_empty() && router.is_none() && store.row.table.tree().is_some(),
            new: NewRow { router, ..self.new_row(write, store, Event::Insert)? },
            pending: ByteStrings::default(),
        })
    }

    /// BEFORE triggers fire in the order of the write's events, and AFTER triggers in the opposite order.
    pub fn statement_hooks(&mut self, write: &plan::Write) -> Result<StatementHooks> {
        let before = self.hooks(write.hooks.iter().flat_map(|hooks| &hooks.before_statement))?;
        Ok(StatementHooks {
            before,
            after: self.hooks(write.hooks.iter().rev().flat_map(|hooks| &hooks.after_statement))?,
        })
    }

    pub(super) fn row_hooks(&mut self, write: &plan::Write, event: Event) -> Result<Option<Box<RowHooks>>> {
        let Some(hooks) = write.hooks.iter().find(|hooks| hooks.event == event) else { return Ok(None) };
        let new_row = match event {
            Event::Delete => Vec::new(),
            _ => write.new.table.live_columns().map(|(at, _)| (at, write.new.columns[at].index())).collect(),
        };
        Ok(Some(Box::new(RowHooks {
            before: self.hooks(hooks.before_row.iter())?,
            new_row,
            generate: self.computed(&hooks.generated)?,
            after: self.hooks(hooks.after_row.iter())?,
            bytes: Vec::new(),
        })))
    }

    fn hooks<'h>(&mut self, hooks: impl Iterator<Item = &'h ir::Hook>) -> Result<Vec<Hook>> {
        let build = |hook: &ir::Hook| {
            let (compute, registers) =
                self.compiler.compile_each(hook.arguments.iter().chain(hook.changes.iter().flatten()))?;
            let (arguments, changes) = registers.split_at(hook.arguments.len());
            Ok(Hook {
                trigger_event: hook.trigger_event,
                deferral: hook.deferral,
                condition: self.optional(&hook.condition)?,
                compute,
                withheld: hook.withheld.clone(),
                changes: changes.as_chunks().0.to_vec(),
                arguments: arguments
                    .iter()
                    .zip(&hook.arguments)
                    .map(|(&register, value)| (register, value.ty.def()))
                    .collect(),
            })
        };
        hooks.map(build).collect()
    }

    fn new_row(&mut self, write: &plan::Write, store: &Store, event: Event) -> Result<NewRow> {
        let maker = self.row_maker(store)?;
        let indexes = self.indexers(&store.stored, &store.indexes)?;
        for index in &indexes {
            self.tree(&store.stored).keep_ids_clear_of(&index.entry.tree);
        }
        let terms = store.indexes.iter().flat_map(|used| used.terms.keys.iter().chain(&used.terms.predicate));
        Ok(NewRow {
            event,
            maker,
            read_back: RowDecoder::for_exprs(&store.stored, terms)?,
            indexes,
            row_id: store.row.row_id.index(),
            writer: store.row.xmin.index(),
            bytes: Vec::new(),
            hooks: self.row_hooks(write, event)?,
            router: None,
            may_move: false,
            must_move: false,
        })
    }

    fn indexers(&mut self, row: &TableRef, uses: &[IndexUse]) -> Result<Vec<Indexer>> {
        let indexer = |IndexUse { index, terms }: &IndexUse| {
            Indexer::new(&mut self.compiler, &row.table, index, terms, |id| Ok(self.plan.tree(id).clone()))
        };
        uses.iter().map(indexer).collect()
    }

    fn recheck(&mut self, steps: &[plan::Recheck]) -> Result<Recheck> {
        let steps = steps.iter().map(|step| {
            Ok(match step {
                plan::Recheck::Require(condition) => RecheckStep::Require(self.compiler.compile(condition)?),
                plan::Recheck::NullUnless(condition, columns) => {
                    RecheckStep::NullUnless(self.compiler.compile(condition)?, registers(columns))
                }
                plan::Recheck::Preserve(columns) => RecheckStep::Preserve(registers(columns)),
                plan::Recheck::Compute(column) => {
                    RecheckStep::Compute(self.computed(std::slice::from_ref(column))?, column.id.index())
                }
            })
        });
        steps.collect::<Result<_>>().map(Recheck::new)
    }

    pub(super) fn row_maker(&mut self, store: &Store) -> Result<RowMaker> {
        let table = &store.row.table;
        let mut policies = Vec::new();
        let mut checks = Vec::new();
        let mut check_options = Vec::new();
        let mut virtual_not_null = Vec::new();
        for check in &store.checks {
            let program = self.compiler.compile(&check.condition)?;
            match check.kind {
                CheckKind::Policy(_) => policies.push(program),
                CheckKind::NotNull(position) => virtual_not_null.push((position, program)),
                CheckKind::Constraint => checks.push((check.name.clone(), program)),
                CheckKind::View => check_options.push(program),
            }
        }
        Ok(RowMaker {
            virtual_not_null,
            checks,
            policies,
            check_options,
            fits: self.fits(&store.fits)?,
            table: Arc::clone(table),
            compute: self.computed(&store.values)?,
            columns: store
                .row
                .columns
                .iter()
                .zip(&table.columns)
                .map(|(id, column)| (id.index(), column.ty.def()))
                .collect(),
            not_null: table
                .live_columns()
                .filter(|(_, column)| column.not_null && !column.is_virtual())
                .map(|(position, _)| position)
                .collect(),
        })
    }
}
