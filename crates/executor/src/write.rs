//! INSERT, UPDATE and DELETE. Each yields a row for every row that it writes.

use base::{Oid, Result, RowId, error};
use storage::{RowLockMode, Snapshot, Tally, Tree, Verdict};

use crate::context::{Context, Input, Operator};
use crate::family::FamilyChange;
use crate::hooks::RowHooks;
use crate::indexer::Indexer;
use crate::keys::Keys;
use crate::lock::{Recheck, Target};
use crate::new_row::{AncestorPolicies, NewRow};

/// How much is gathered for storage to build whole pages from.
const BATCH_BYTES: usize = 512 << 10;

pub struct Inserter {
    pub tree: Option<Tree>,
    pub new: NewRow,
    /// Rows may wait in `pending` only if nothing needs their ids and storing them cannot violate a constraint.
    pub batches: bool,
    pub pending: Keys,
}

impl Inserter {
    /// False if a trigger skips the row.
    pub fn insert(&mut self, ancestor: Option<&mut AncestorPolicies<'_>>, cx: &mut Context<'_>) -> Result<bool> {
        if !self.batches {
            return self.new.insert(self.tree.as_ref(), ancestor, cx);
        }
        if !self.new.admit(ancestor, cx)? {
            return Ok(false);
        }
        self.pending.push_with(|row| self.new.maker.encode(cx.registers, row));
        self.new.finish(cx)?;
        if self.pending.total_bytes() < BATCH_BYTES { Ok(true) } else { self.flush(cx).map(|()| true) }
    }

    pub fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if let Some(tree) = self.tree.as_ref().filter(|_| self.pending.len() > 0) {
            let rows: Vec<&[u8]> = (0..self.pending.len()).map(|number| self.pending.get(number)).collect();
            cx.host.txn().insert_many(tree, &rows)?;
            tree.tally(Tally::Inserted, rows.len() as u64);
            self.pending.clear();
        }
        self.new.router.iter_mut().try_for_each(|router| router.flush(cx))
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
    /// In an update, these match the new row's one for one.
    pub old: Vec<Indexer>,
    pub new: Option<NewRow>,
    /// Those of a delete.
    pub hooks: Option<Box<RowHooks>>,
    /// Whether triggers run before the change.
    pub is_watched: bool,
    /// Whether only a trigger or a routine can have been at a row before us in this statement.
    pub is_sole_writer: bool,
    /// Whether both the statement itself and a routine can have been at a row before, so that it must note its visits.
    pub notes_visits: bool,
    /// Whether a delete is the first half of a move to another partition.
    pub is_move: bool,
    /// If the table has descendants. It then does all the work.
    pub family: Option<Box<FamilyChange>>,
}

impl Change {
    /// Without a snapshot, the row must be locked already. Nothing is changed unless the verdict is `Done`, and there is
    /// none if a trigger skips the row.
    #[inline]
    pub fn apply(
        &mut self,
        target: &Target,
        snapshot: Option<&Snapshot>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Option<Verdict>> {
        match &target.tree {
            Some(tree) => {
                let id = target.decoder.row_id(cx.registers);
                let verdict = if self.is_watched {
                    self.lock_and_write(tree, id, snapshot, ancestor, cx)
                } else {
                    self.write(tree, id, snapshot, ancestor, cx)
                };
                match verdict? {
                    Some(Verdict::ChangedByMe) if self.is_sole_writer => Err(self.overtaken()),
                    verdict => Ok(verdict),
                }
            }
            None if let Some(family) = &mut self.family => family.apply(snapshot, cx),
            None => {
                let is_done = match &mut self.new {
                    Some(new) => new.insert(None, None, cx)?,
                    None => self.hooks.as_ref().map_or(Ok(true), |hooks| hooks.before(|_, _| Ok(()), cx))?,
                };
                Ok(is_done.then_some(Verdict::Done))
            }
        }
    }

    /// Triggers must see the version that will be replaced, and must not replace it themselves.
    fn lock_and_write(
        &mut self,
        tree: &Tree,
        id: RowId,
        snapshot: Option<&Snapshot>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Option<Verdict>> {
        let mode = if self.new.is_some() { RowLockMode::NoKeyUpdate } else { RowLockMode::Update };
        let verdict = snapshot.map_or(Ok(Verdict::Done), |it| cx.host.txn().lock_row(tree, id, it, mode, true))?;
        if verdict != Verdict::Done {
            return Ok(Some(verdict));
        }
        let locked = cx.host.txn().latest_snapshot();
        let written = self.write(tree, id, Some(&locked), ancestor, cx);
        cx.host.txn().release(locked);
        match written? {
            Some(Verdict::ChangedByMe) => Err(self.overtaken()),
            verdict => Ok(verdict),
        }
    }

    /// To go on would lose either this change or the one that a trigger or a routine has made meanwhile.
    #[cold]
    pub fn overtaken(&self) -> base::Error {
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
    ) -> Result<Option<Verdict>> {
        self.old.iter_mut().try_for_each(|index| index.see_old_row(cx))?;
        let Some(new) = &mut self.new else { return self.delete(tree, id, snapshot, cx) };
        if !new.make(ancestor, cx)? {
            return Ok(None);
        }
        let mut pairs = self.old.iter().zip(&new.indexes);
        let key_changed = pairs.any(|(old, new)| old.key() != new.key() && old.entry.index.can_be_referenced());
        let verdict = cx.host.txn().update(tree, id, snapshot, &new.bytes, key_changed)?;
        if verdict == Verdict::Done {
            for (old, new) in self.old.iter_mut().zip(&new.indexes) {
                old.recall(id, None, cx.host.txn())?;
                old.replace(new, id, cx.registers, cx.host)?;
            }
            tree.tally(Tally::Updated, 1);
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
    ) -> Result<Option<Verdict>> {
        if !self.hooks.as_ref().map_or(Ok(true), |hooks| hooks.before(|_, _| Ok(()), cx))? {
            return Ok(None);
        }
        let txn = cx.host.txn();
        let verdict = if self.is_move { txn.delete_moved(tree, id, snapshot) } else { txn.delete(tree, id, snapshot) }?;
        if verdict == Verdict::Done {
            tree.tally(Tally::Deleted, 1);
            for old in &mut self.old {
                old.recall(id, None, txn)?;
                old.delete(id, txn)?;
            }
            self.hooks.iter_mut().try_for_each(|hooks| hooks.after(cx))?;
        }
        Ok(Some(verdict))
    }

    /// Comes before [`apply`](Self::apply). True if the statement is known not to have been at the row before.
    #[inline]
    pub fn visit(&self, target: &Target, cx: &mut Context<'_>) -> Result<bool> {
        if !self.notes_visits {
            return Ok(false);
        }
        let decoder = &target.decoder;
        let table = decoder.member.map_or(decoder.table().oid, |member| Oid(cx.registers[member].as_int() as u32));
        cx.visited.insert(table, decoder.row_id(cx.registers), cx.memory)
    }

    /// Whether the last row was left as it was because it no longer belongs in its partition.
    pub fn take_has_left(&mut self) -> bool {
        self.new.as_mut().is_some_and(|new| std::mem::take(&mut new.has_left))
    }

    pub fn is_update(&self) -> bool {
        self.new.is_some() || self.family.as_ref().is_some_and(|family| family.maker.is_some())
    }

    pub fn close(&mut self) {
        self.old.iter_mut().for_each(|index| index.entry.key.close());
        self.new.iter_mut().for_each(NewRow::close);
        self.family.iter_mut().for_each(|family| family.close());
    }
}

/// UPDATE or DELETE.
pub struct Modify {
    pub input: Input,
    pub target: Target,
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
                    Some(Verdict::Done) => return Ok(true),
                    Some(Verdict::Updated) if recheck.reload(target, cx).and_then(|()| recheck.passes(cx))? => {}
                    Some(Verdict::ChangedByMe) if is_first_visit => return Err(change.overtaken()),
                    _ => break,
                }
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.change.close();
        self.recheck.forget();
        self.input.close();
    }
}
