//! Makes the operators that change or lock rows.

use std::sync::Arc;

use base::Result;
use ir::TableRef;
use planner::plan::{self, IndexUse, Method, Scan, Store};

use super::{Builder, boxed, registers};
use crate::context::Input;
use crate::keys::Keys;
use crate::lock::{LockRows, Recheck, Step};
use crate::merge::{Action, Arm, Merge};
use crate::table::{IndexEntry, Indexer, RowMaker};
use crate::upsert::{ConflictUpdate, Upsert};
use crate::write::{Change, Insert, Inserter, Modify, NewRow};

impl Builder<'_> {
    pub(super) fn lock_rows(&mut self, tables: &[Scan], recheck: &[plan::Recheck], input: Input) -> Result<Input> {
        let targets = tables.iter().filter_map(|scan| Some((self.target(scan), scan.source.lock?))).collect();
        Ok(boxed(LockRows { input, targets, recheck: self.recheck(recheck)? }))
    }

    pub(super) fn write(&mut self, write: &plan::Write, input: Input, many_rows: bool) -> Result<Input> {
        let (old, target, recheck) = (&write.old.source, self.target(&write.old), self.recheck(&write.recheck)?);
        Ok(match &write.method {
            Method::Always(plan::Action { old: None, store: Some(store) }) => {
                boxed(Insert { input, inserter: self.inserter(store, many_rows && !write.is_read)? })
            }
            Method::Always(action) => boxed(Modify { input, target, change: self.change(old, action)?, recheck }),
            Method::Upsert { insert, arbiters, update } => {
                let mut build = |update: &plan::ConflictUpdate| -> Result<_> {
                    let (copy_excluded, filter) = (self.computed(&update.excluded)?, self.optional(&update.filter)?);
                    Ok(ConflictUpdate { copy_excluded, filter, change: self.change(old, &update.action)? })
                };
                let update = update.as_deref().map(&mut build).transpose()?;
                boxed(Upsert { input, target, new: self.new_row(insert)?, arbiters: arbiters.clone(), update })
            }
            Method::Merge { arms, condition, source_presence, label } => boxed(Merge {
                input,
                target,
                arms: arms.iter().map(|arm| self.arm(old, arm)).collect::<Result<_>>()?,
                condition: self.compiler.compile(condition)?,
                source_presence: source_presence.index(),
                label: label.index(),
                new_registers: registers(&[&write.new.columns[..], &[write.new.row_id, write.new.writer]].concat()),
                recheck,
                is_orphaned: false,
            }),
        })
    }

    fn arm(&mut self, old: &TableRef, arm: &plan::MergeArm) -> Result<Arm> {
        let action = match &arm.action {
            None => Action::Nothing,
            Some(plan::Action { old: None, store: Some(store) }) => Action::Insert(self.new_row(store)?),
            Some(action) => Action::Change(self.change(old, action)?),
        };
        Ok(Arm { when: arm.when, condition: self.optional(&arm.condition)?, action })
    }

    fn change(&mut self, old: &TableRef, action: &plan::Action) -> Result<Change> {
        let new = action.store.as_ref().map(|store| self.new_row(store)).transpose()?;
        Ok(Change { old: self.indexers(old, action.old.as_deref().unwrap_or_default())?, new })
    }

    pub fn inserter(&mut self, store: &Store, may_batch: bool) -> Result<Inserter> {
        let batches = may_batch && store.indexes.is_empty();
        Ok(Inserter { tree: self.tree(&store.row), new: self.new_row(store)?, batches, pending: Keys::default() })
    }

    fn new_row(&mut self, store: &Store) -> Result<NewRow> {
        let (maker, indexes) = (self.row_maker(store)?, self.indexers(&store.row, &store.indexes)?);
        Ok(NewRow {
            maker,
            indexes,
            row_id: store.row.row_id.index(),
            writer: store.row.writer.index(),
            bytes: Vec::new(),
        })
    }

    fn indexers(&mut self, row: &TableRef, uses: &[IndexUse]) -> Result<Vec<Indexer>> {
        let indexer = |IndexUse { index, terms }: &IndexUse| {
            let (compute_key, registers) = self.compiler.compile_each(&terms.keys)?;
            let keys = registers.into_iter().zip(terms.keys.iter().map(|key| key.ty));
            let entry = IndexEntry::new(&row.table, index, self.plan.tree(index.tree).clone(), keys);
            Ok(Indexer { predicate: self.optional(&terms.predicate)?, compute_key, entry, has_row: false })
        };
        uses.iter().map(indexer).collect()
    }

    fn recheck(&mut self, steps: &[plan::Recheck]) -> Result<Recheck> {
        let steps = steps.iter().map(|step| {
            Ok(match step {
                plan::Recheck::Require(condition) => Step::Require(self.compiler.compile(condition)?),
                plan::Recheck::NullUnless(condition, columns) => {
                    Step::NullUnless(self.compiler.compile(condition)?, registers(columns))
                }
                plan::Recheck::Compute(column) => {
                    Step::Compute(self.computed(std::slice::from_ref(column))?, column.id.index())
                }
            })
        });
        steps.collect::<Result<_>>().map(Recheck::new)
    }

    fn row_maker(&mut self, store: &Store) -> Result<RowMaker> {
        let table = &store.row.table;
        let checks =
            store.checks.iter().map(|check| Ok((check.name.clone(), self.compiler.compile(&check.condition)?)));
        Ok(RowMaker {
            checks: checks.collect::<Result<_>>()?,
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
                .filter(|(_, column)| column.not_null)
                .map(|(position, _)| position)
                .collect(),
        })
    }
}
