//! Writing rows. This file has INSERT, UPDATE and DELETE, each of which gives a row for every row that it writes. All new
//! rows go through the [pipeline].

pub mod bulk_delete;
pub mod constraints;
pub mod hooks;
pub mod large_values;
pub mod merge;
pub mod pipeline;
pub mod recheck;
pub mod upsert;
pub mod visited;

use base::{Oid, Result, RowId, error};
use storage::{RowLockMode, Snapshot, Tree, UsageCounter, WriteOutcome};

use crate::hierarchy::HierarchyChange;
use crate::index::indexer::Indexer;
use crate::keys::ByteStrings;
use crate::operator::{Context, Input, Operator};
use crate::write::bulk_delete::DeferredEntries;
use crate::write::hooks::RowHooks;
use crate::write::pipeline::{AncestorPolicies, NewRow};
use crate::write::recheck::{Recheck, TargetTable};

/// How much is gathered for storage to build whole pages from.
const BATCH_BYTES: usize = 512 << 10;

pub struct Inserter {
    pub tree: Option<Tree>,
    pub new: NewRow,
    /// Rows may wait in `pending` only if nothing needs their ids and storing them cannot violate a constraint.
    pub batches: bool,
    pub pending: ByteStrings,
}

impl Inserter {
    /// Inserts the current row, or adds it to the batch. False if a trigger skips the row.
    pub fn insert(&mut self, ancestor: Option<&mut AncestorPolicies<'_>>, cx: &mut Context<'_>) -> Result<bool> {
        if !self.batches {
            return self.new.insert(self.tree.as_ref(), ancestor, cx);
        }
        if !self.new.admit(ancestor, cx)? {
            return Ok(false);
        }
        let (row, Some(tree)) = (&mut self.new.bytes, &self.tree) else {
            unreachable!("a view's rows are not batched")
        };
        row.clear();
        self.new.maker.encode(cx.registers, row);
        let stored = large_values::store_apart(cx.host.txn(), tree, row)?;
        self.pending.push_with(|row| row.extend_from_slice(&stored));
        self.new.finish(cx)?;
        let is_full = self.pending.total_bytes() >= BATCH_BYTES || self.pending.len() == storage::MAX_BATCH_ROWS;
        if is_full { self.flush(cx).map(|()| true) } else { Ok(true) }
    }

    pub fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.pending.len() > 0
            && let Some(tree) = &self.tree
        {
            let rows: Vec<&[u8]> = (0..self.pending.len()).map(|number| self.pending.get(number)).collect();
            cx.host.txn().insert_many(tree, &rows)?;
            tree.count_usage(UsageCounter::Inserted, rows.len() as u64);
            self.pending.clear();
        }
        match &mut self.new.router {
            Some(router) => router.flush(cx),
            None => Ok(()),
        }
    }

    pub fn close(&mut self) {
        self.pending.close();
        self.new.close();
    }
}

pub struct Insert {
    pub input: Input,
    pub inserter: Inserter,
}

impl Operator for Insert {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.input.next(cx)? {
            if self.inserter.insert(None, cx)? {
                return Ok(true);
            }
        }
        self.inserter.flush(cx).map(|()| false)
    }

    fn close(&mut self) {
        self.inserter.close();
        self.input.close();
    }
}

/// Updates the current row, or with no new one deletes it.
#[derive(Default)]
pub struct Change {
    /// The indexers of the old version. In an update, they match those of the new row one for one.
    pub old: Vec<Indexer>,
    pub new: Option<NewRow>,
    /// The hooks of a delete. An update's are in `new`.
    pub hooks: Option<Box<RowHooks>>,
    /// Whether triggers run before the change.
    pub has_before_triggers: bool,
    /// Whether no other part of this statement writes the row. An earlier change of it then comes from a trigger or a
    /// routine.
    pub is_sole_writer: bool,
    /// Whether an earlier change of a row may come either from this statement or from a routine. To tell which, the statement
    /// must note the rows that it visits.
    pub notes_visits: bool,
    /// Whether a delete is the first half of a move to another partition.
    pub is_move: bool,
    /// Set for a DELETE during which nothing of its own transaction looks at the indexes.
    pub deferred_entries: Option<DeferredEntries>,
    /// Set if the table has descendants. It then does all the work.
    pub hierarchy: Option<Box<HierarchyChange>>,
}

impl Change {
    /// Without a snapshot, the row must be locked already. Nothing is changed unless the verdict is `Done`, and there is
    /// none if a trigger skips the row.
    #[inline]
    pub fn apply(
        &mut self,
        target: &TargetTable,
        snapshot: Option<&Snapshot>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Option<WriteOutcome>> {
        match &target.tree {
            Some(tree) => {
                let id = target.decoder.row_id(cx.registers);
                let verdict = if self.has_before_triggers {
                    self.lock_and_write(tree, id, snapshot, ancestor, cx)
                } else {
                    self.write(tree, id, snapshot, ancestor, cx)
                };
                match verdict? {
                    Some(WriteOutcome::ChangedByMe) if self.is_sole_writer => Err(self.already_modified()),
                    verdict => Ok(verdict),
                }
            }
            None if let Some(hierarchy) = &mut self.hierarchy => hierarchy.apply(snapshot, cx),
            None => {
                let is_done = match &mut self.new {
                    Some(new) => new.insert(None, None, cx)?,
                    None => self.hooks.as_ref().map_or(Ok(true), |hooks| hooks.before(|_, _| Ok(()), cx))?,
                };
                Ok(is_done.then_some(WriteOutcome::Done))
            }
        }
    }

    /// Locks the row before its BEFORE triggers run. They must see the version that will be replaced, and must not replace it
    /// themselves.
    fn lock_and_write(
        &mut self,
        tree: &Tree,
        id: RowId,
        snapshot: Option<&Snapshot>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Option<WriteOutcome>> {
        let mode = if self.new.is_some() { RowLockMode::NoKeyUpdate } else { RowLockMode::Update };
        let verdict = snapshot.map_or(Ok(WriteOutcome::Done), |it| cx.host.txn().lock_row(tree, id, it, mode, true))?;
        if verdict != WriteOutcome::Done {
            return Ok(Some(verdict));
        }
        let locked = cx.host.txn().latest_snapshot();
        let written = self.write(tree, id, Some(&locked), ancestor, cx);
        cx.host.txn().release(locked);
        match written? {
            Some(WriteOutcome::ChangedByMe) => Err(self.already_modified()),
            verdict => Ok(verdict),
        }
    }

    /// The error for a row that a trigger or a routine has changed during the statement. To go on would lose one of the two
    /// changes.
    #[cold]
    pub fn already_modified(&self) -> base::Error {
        let verb = if self.is_update() { "updated" } else { "deleted" };
        let message =
            format!("tuple to be {verb} was already modified by an operation triggered by the current command");
        error!(TRIGGERED_DATA_CHANGE_VIOLATION, "{message}")
            .hint("Consider using an AFTER trigger instead of a BEFORE trigger to propagate changes to other rows.")
    }

    #[inline]
    fn write(
        &mut self,
        tree: &Tree,
        id: RowId,
        snapshot: Option<&Snapshot>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Option<WriteOutcome>> {
        self.old.iter_mut().try_for_each(|index| index.compute_old_keys(cx))?;
        let Some(new) = &mut self.new else { return self.delete(tree, id, snapshot, cx) };
        if !new.make(ancestor, cx)? {
            return Ok(None);
        }
        debug_assert_eq!(self.old.len(), new.indexes.len(), "both versions of a row are keyed for the same indexes");
        let mut pairs = self.old.iter().zip(&new.indexes);
        let key_changed = pairs.any(|(old, new)| old.key() != new.key() && old.entry.index.can_be_referenced());
        let verdict = large_values::update(cx.host.txn(), tree, id, snapshot, &new.bytes, key_changed)?;
        if verdict == WriteOutcome::Done {
            for (old, new) in self.old.iter_mut().zip(&new.indexes) {
                old.load_recorded_keys(id, None, cx.host.txn())?;
                old.replace(new, id, cx.registers, cx.host)?;
            }
            tree.count_usage(UsageCounter::Updated, 1);
            new.stored_as(id, cx)?;
        }
        Ok(Some(verdict))
    }

    fn delete(
        &mut self,
        tree: &Tree,
        id: RowId,
        snapshot: Option<&Snapshot>,
        cx: &mut Context<'_>,
    ) -> Result<Option<WriteOutcome>> {
        if !self.hooks.as_ref().map_or(Ok(true), |hooks| hooks.before(|_, _| Ok(()), cx))? {
            return Ok(None);
        }
        let txn = cx.host.txn();
        let verdict = large_values::replace(txn, tree, id, snapshot, None, |txn, _| {
            if self.is_move { txn.delete_moved(tree, id, snapshot) } else { txn.delete(tree, id, snapshot) }
        })?;
        if verdict == WriteOutcome::Done {
            tree.count_usage(UsageCounter::Deleted, 1);
            for old in &mut self.old {
                old.load_recorded_keys(id, None, txn)?;
            }
            match &mut self.deferred_entries {
                Some(deferred) => deferred.delete(tree, &mut self.old, id, txn)?,
                None => self.old.iter().try_for_each(|old| old.delete(id, txn))?,
            }
            if let Some(hooks) = &mut self.hooks {
                hooks.after(cx)?;
            }
        }
        Ok(Some(verdict))
    }

    /// Comes before [`apply`](Self::apply). True if the statement is known not to have been at the row before.
    #[inline]
    pub fn visit(&self, target: &TargetTable, cx: &mut Context<'_>) -> Result<bool> {
        if !self.notes_visits {
            return Ok(false);
        }
        let decoder = &target.decoder;
        let table = decoder.member.map_or(decoder.table().oid, |member| Oid(cx.registers[member].as_int() as u32));
        cx.visited.insert(table, decoder.row_id(cx.registers), cx.memory)
    }

    /// Whether the last row was left as it was because it no longer belongs in its partition.
    pub fn take_must_move(&mut self) -> bool {
        self.new.as_mut().is_some_and(|new| std::mem::take(&mut new.must_move))
    }

    pub fn is_update(&self) -> bool {
        self.new.is_some() || self.hierarchy.as_ref().is_some_and(|hierarchy| hierarchy.maker.is_some())
    }

    /// Says that this is a DELETE, and that nothing of its plan looks at the indexes until it is [finished](Self::finish).
    pub fn defer_entries(&mut self) {
        if let Some(hierarchy) = &mut self.hierarchy {
            hierarchy.changes.defers_entries = true;
        } else if !self.old.is_empty() && !self.has_before_triggers {
            self.deferred_entries = Some(DeferredEntries::default());
        }
    }

    /// Comes after the last row.
    #[inline]
    pub fn finish(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if let Some(hierarchy) = &mut self.hierarchy {
            hierarchy.finish(cx)?;
        }
        self.deferred_entries.as_mut().map_or(Ok(()), |deferred| deferred.finish(&mut self.old, cx.host.txn()))
    }

    pub fn close(&mut self) {
        if let Some(deferred) = &mut self.deferred_entries {
            deferred.close(&mut self.old);
        }
        for index in &mut self.old {
            index.entry.key.close();
        }
        if let Some(new) = &mut self.new {
            new.close();
        }
        if let Some(hierarchy) = &mut self.hierarchy {
            hierarchy.close();
        }
    }
}

/// UPDATE or DELETE.
pub struct Modify {
    pub input: Input,
    pub target: TargetTable,
    pub change: Change,
    pub recheck: Recheck,
}

impl Operator for Modify {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    /// If another transaction got to a row first, its newest version is written if it still qualifies.
    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let Modify { input, target, change, recheck } = self;
        while recheck.advance(input, cx)? {
            let mut snapshot = Some(cx.snapshot);
            let is_first_visit = change.visit(target, cx)?;
            loop {
                match change.apply(target, snapshot.take(), None, cx)? {
                    Some(WriteOutcome::Done) => return Ok(true),
                    Some(WriteOutcome::Updated) if recheck.reload(target, cx).and_then(|()| recheck.passes(cx))? => {}
                    Some(WriteOutcome::ChangedByMe) if is_first_visit => return Err(change.already_modified()),
                    _ => break,
                }
            }
        }
        change.finish(cx).map(|()| false)
    }

    fn close(&mut self) {
        self.change.close();
        self.recheck.forget();
        self.input.close();
    }
}
