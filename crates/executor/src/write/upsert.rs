//! INSERT ... ON CONFLICT (upsert), by speculative insertion as in PostgreSQL's `ExecInsert`.
//!
//! The *arbiters* are the indexes whose conflicts the statement handles. For each row:
//!
//! 1. Look in the arbiters for a conflicting row, and wait for its writer if that is still running.
//! 2. If there is none, insert the row and its arbiter entries. If a conflict has appeared meanwhile, undo that and start
//!    again.
//! 3. If there is one, skip the new row (DO NOTHING), or lock the old one and update it. If it has been deleted or has
//!    changed its key by the time we hold the lock, start again.
//!
//! When two sessions upsert key 7 at once, both may pass step 1. One wins step 2. The other undoes its insert, finds the
//! winner's row in step 1, and updates it.

use base::{Error, Oid, Result, RowId, error};
use expr::Program;
use storage::{RowLockMode, Snapshot, WriteOutcome};

use crate::index::indexer::Indexer;
use crate::operator::{Context, Input, Operator};
use crate::write::Change;
use crate::write::pipeline::{AncestorPolicies, NewRow};
use crate::write::recheck::TargetTable;

pub struct Upsert {
    pub input: Input,
    pub attempt: SpeculativeInsert,
    pub update: Option<ConflictUpdate>,
}

/// Inserts a row, or finds the one that is in its way.
pub struct SpeculativeInsert {
    pub target: TargetTable,
    pub new: NewRow,
    /// Positions among the new row's indexes.
    pub arbiters: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Skipped,
    Inserted,
    /// The conflicting row, which is now locked. `is_seen` if its newest version is the snapshot's.
    Conflict {
        table: Oid,
        id: RowId,
        is_seen: bool,
    },
}

pub struct ConflictUpdate {
    pub copy_excluded: Program,
    pub filter: Option<Program>,
    pub change: Change,
    pub lock: RowLockMode,
}

impl SpeculativeInsert {
    /// The position and the key of each arbiter in which the new row could conflict.
    fn contested(&self, cx: &Context<'_>) -> Vec<(usize, &Indexer)> {
        let arbiters = self.arbiters.iter().map(|&position| (position, &self.new.indexes[position]));
        arbiters.filter(|(_, index)| index.has_row && index.entry.can_conflict(cx.registers)).collect()
    }

    fn find_conflict(&self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        for &position in &self.arbiters {
            let Indexer { entry, has_row, .. } = &self.new.indexes[position];
            if entry.index.deferrable {
                let message =
                    "ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters";
                return Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{message}").constraint(&entry.index.name));
            } else if !has_row || !entry.can_conflict(cx.registers) {
                continue;
            }
            entry.check_size(cx.host)?;
            let conflict = match entry.conflict_rule {
                Some(_) => entry.search(RowId(0), true, cx.registers, cx.host)?.map(|conflict| conflict.id),
                None => entry.find_duplicate(cx.host.txn())?,
            };
            if conflict.is_some() {
                return Ok(conflict);
            }
        }
        Ok(None)
    }

    /// Inserts speculatively. `None`, with nothing changed, if a conflicting row has appeared since we looked.
    fn try_insert(&self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        let (contested, before) = (self.contested(cx), cx.host.txn().savepoint());
        let id = super::large_values::insert(cx.host.txn(), self.target.tree(), &self.new.bytes)?;
        for (_, indexer @ Indexer { entry, .. }) in &contested {
            let has_conflict = if entry.conflict_rule.is_some() {
                cx.host.txn().index_insert(&entry.tree, entry.packed_keys(), id)?;
                entry.search(id, false, cx.registers, cx.host)?.is_some()
            } else {
                !entry.try_insert(entry.packed_keys(), id, cx.registers, cx.host.txn())?
            };
            if has_conflict {
                cx.host.txn().rollback_to(before);
                return Ok(None);
            }
            indexer.record(id, cx.host.txn())?;
        }
        self.target.tree().count_usage(storage::UsageCounter::Inserted, 1);
        let mut others = self
            .new
            .indexes
            .iter()
            .enumerate()
            .filter(|(position, _)| contested.iter().all(|(done, _)| done != position));
        others.try_for_each(|(_, index)| index.insert(id, cx.registers, cx.host)).map(|()| Some(id))
    }

    /// `lock` is the mode to lock a conflicting row in. With none (DO NOTHING), the new row is skipped.
    pub fn run(
        &mut self,
        lock: Option<RowLockMode>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Outcome> {
        if let NewRow { router: Some(router), maker, .. } = &mut self.new {
            maker.compute.run(cx)?;
            let outcome = router.attempt(maker, lock, ancestor, cx)?;
            if let Outcome::Inserted = outcome {
                self.new.finish(cx)?;
            }
            return Ok(outcome);
        } else if !self.new.make(ancestor, cx)? {
            return Ok(Outcome::Skipped);
        }
        let (table, mut locked) = (self.target.decoder.table().oid, None);
        loop {
            runtime::yield_point()?;
            let Some(id) = self.find_conflict(cx)? else {
                let Some(id) = self.try_insert(cx)? else { continue };
                return self.new.stored_as(id, cx).map(|()| Outcome::Inserted);
            };
            let Some(mode) = lock else {
                return cx.host.txn().require_unchanged(self.target.tree(), id, cx.snapshot).map(|()| Outcome::Skipped);
            };
            let txn = cx.host.txn();
            let verdict = match txn.lock_row(self.target.tree(), id, cx.snapshot, mode, true) {
                // The row has moved to another partition, and so conflicts no longer.
                Err(error)
                    if error.code == base::SqlState::T_R_SERIALIZATION_FAILURE
                        && txn.isolation() == storage::Isolation::ReadCommitted =>
                {
                    continue;
                }
                verdict => verdict?,
            };
            match verdict {
                // While we waited for the lock, the row may have given up the key.
                WriteOutcome::Updated if locked.replace(id) != Some(id) => {}
                verdict @ (WriteOutcome::Updated | WriteOutcome::Done) => {
                    return Ok(Outcome::Conflict { table, id, is_seen: verdict == WriteOutcome::Done });
                }
                WriteOutcome::Deleted | WriteOutcome::Busy => {}
                WriteOutcome::ChangedByMe => {
                    return Err(error!(CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time")
                        .hint("Ensure that no rows proposed for insertion within the same command have duplicate constrained values."));
                }
            }
        }
    }
}

impl Upsert {
    /// Says whether a row was written.
    fn upsert(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let outcome = self.attempt.run(self.update.as_ref().map(|update| update.lock), None, cx)?;
        let target = &self.attempt.target;
        let (Outcome::Conflict { table, id, is_seen }, Some(update)) = (outcome, &mut self.update) else {
            target.blank(cx);
            return Ok(matches!(outcome, Outcome::Inserted));
        };
        if let Some(member) = target.decoder.member {
            cx.registers[member] = table.into();
        }
        target.load(id, None, cx)?;
        update.copy_excluded.run(cx)?;
        if is_seen {
            return update.apply(target, cx.snapshot, cx);
        }
        let locked = cx.host.txn().latest_snapshot();
        let outcome = update.apply(target, &locked, cx);
        cx.host.txn().release(locked);
        outcome
    }
}

impl ConflictUpdate {
    /// `snapshot` sees the row as it was locked, so the update notices if one of its own expressions has changed it since.
    fn apply(&mut self, target: &TargetTable, snapshot: &Snapshot, cx: &mut Context<'_>) -> Result<bool> {
        if !cx.holds(&self.filter)? {
            return Ok(false);
        }
        self.change.visit(target, cx)?;
        match self.change.apply(target, Some(snapshot), None, cx)? {
            Some(WriteOutcome::ChangedByMe) => Err(self.change.already_modified()),
            None if self.change.take_must_move() => Err(cannot_move()),
            verdict => Ok(verdict == Some(WriteOutcome::Done)),
        }
    }
}

pub fn cannot_move() -> Error {
    error!(FEATURE_NOT_SUPPORTED, "invalid ON UPDATE specification")
        .detail("ON CONFLICT DO UPDATE cannot move a row to another partition.")
}

impl Operator for Upsert {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.input.next(cx)? {
            if self.upsert(cx)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.attempt.new.close();
        if let Some(update) = &mut self.update {
            update.change.close();
        }
        self.input.close();
    }
}
