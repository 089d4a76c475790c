//! INSERT ... ON CONFLICT.

use base::{Result, RowId, error};
use expr::Program;
use storage::{RowLockMode, Verdict};

use crate::context::{Context, Input, Operator};
use crate::lock::Target;
use crate::table::Indexer;
use crate::write::{Change, NewRow};

pub struct Upsert {
    pub input: Input,
    pub target: Target,
    pub new: NewRow,
    /// Positions among the new row's indexes.
    pub arbiters: Vec<usize>,
    pub update: Option<ConflictUpdate>,
}

pub struct ConflictUpdate {
    pub copy_excluded: Program,
    pub filter: Option<Program>,
    pub change: Change,
}

impl Upsert {
    /// The position and the key of each arbiter in which the new row could conflict.
    fn contested(&self, cx: &Context<'_>) -> Vec<(usize, &Indexer)> {
        let arbiters = self.arbiters.iter().map(|&position| (position, &self.new.indexes[position]));
        arbiters.filter(|(_, index)| index.has_row && index.entry.can_conflict(cx.registers)).collect()
    }

    fn find_rival(&self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        for (_, Indexer { entry, .. }) in self.contested(cx) {
            entry.check_size(cx.host)?;
            let rival = match entry.rivalry {
                Some(_) => entry.search(RowId(0), true, cx.registers, cx.host)?.map(|rival| rival.id),
                None => cx.host.txn().index_find_unique(&entry.tree, entry.key.key())?,
            };
            if rival.is_some() {
                return Ok(rival);
            }
        }
        Ok(None)
    }

    /// `None`, with nothing changed, if a rival has come since we looked.
    fn try_insert(&self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        let (contested, before) = (self.contested(cx), cx.host.txn().savepoint());
        let id = cx.host.txn().insert(self.target.tree(), &self.new.bytes)?;
        for (_, Indexer { entry, .. }) in &contested {
            let has_rival = if entry.rivalry.is_some() {
                cx.host.txn().index_insert(&entry.tree, entry.key.key(), id)?;
                entry.search(id, false, cx.registers, cx.host)?.is_some()
            } else {
                cx.host.txn().index_insert_unique(&entry.tree, entry.key.key(), id)?.is_some()
            };
            if has_rival {
                cx.host.txn().rollback_to(before);
                return Ok(None);
            }
        }
        let mut others = self
            .new
            .indexes
            .iter()
            .enumerate()
            .filter(|(position, _)| contested.iter().all(|(done, _)| done != position));
        others.try_for_each(|(_, index)| index.insert(id, cx)).map(|()| Some(id))
    }

    /// Says whether a row was written.
    fn upsert(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if !self.new.make(cx)? {
            return Ok(false);
        }
        let mut locked = None;
        let (rival, update, snapshot) = loop {
            runtime::breathe()?;
            let Some(rival) = self.find_rival(cx)? else {
                let Some(id) = self.try_insert(cx)? else { continue };
                self.target.blank(cx);
                return self.new.stored_as(id, cx).map(|()| true);
            };
            let Some(update) = &mut self.update else {
                return cx.host.txn().require_unchanged(self.target.tree(), rival, cx.snapshot).map(|()| false);
            };
            let assigns_key = update.change.old.iter().any(|index| index.entry.index.unique);
            let mode = if assigns_key { RowLockMode::Update } else { RowLockMode::NoKeyUpdate };
            match cx.host.txn().lock_row(self.target.tree(), rival, cx.snapshot, mode, true)? {
                // While we waited for the lock, the row may have given up the key.
                Verdict::Updated if locked.replace(rival) != Some(rival) => {}
                Verdict::Updated => break (rival, update, None),
                // With the snapshot, the update will notice if one of its own expressions has changed the row.
                Verdict::Done => break (rival, update, Some(cx.snapshot)),
                Verdict::Deleted | Verdict::Busy => {}
                Verdict::ChangedByMe => {
                    return Err(error!(CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time")
                        .hint("Ensure that no rows proposed for insertion within the same command have duplicate constrained values."));
                }
            }
        };
        self.target.load_locked(rival, cx)?;
        update.copy_excluded.run(cx)?;
        Ok(cx.holds(&update.filter)? && update.change.apply(&self.target, snapshot, cx)? == Some(Verdict::Done))
    }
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
        self.new.close();
        self.update.iter_mut().for_each(|update| update.change.close());
        self.input.close();
    }
}
