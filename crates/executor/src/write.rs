//! INSERT, UPDATE and DELETE. Each yields a row for every row that it writes.

use base::{Result, RowId};
use expr::Register;
use storage::{Snapshot, Tree, Verdict};

use crate::context::{Context, Input, Operator};
use crate::keys::Keys;
use crate::lock::{Recheck, Target};
use crate::memory::recycle;
use crate::table::{Indexer, RowMaker};

/// How much is gathered for storage to build whole pages from.
const BATCH_BYTES: usize = 512 << 10;

/// The row that a write stores.
pub struct NewRow {
    pub maker: RowMaker,
    pub indexes: Vec<Indexer>,
    pub row_id: Register,
    pub writer: Register,
    pub bytes: Vec<u8>,
}

impl NewRow {
    /// Computes and checks the row, and works out its bytes and its keys.
    #[inline]
    pub fn make(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.maker.make(cx)?;
        self.bytes.clear();
        self.maker.encode(cx.registers, &mut self.bytes);
        self.indexes.iter_mut().try_for_each(|index| index.see_row(cx))
    }

    #[inline]
    pub fn stored_as(&self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        cx.registers[self.row_id].set_int(id.0 as i64);
        cx.registers[self.writer].set_int(crate::scan::xmin(cx.host.txn().assign_xid()?));
        Ok(())
    }

    #[inline]
    pub fn insert(&mut self, tree: &Tree, cx: &mut Context<'_>) -> Result<()> {
        self.make(cx)?;
        let id = cx.host.txn().insert(tree, &self.bytes)?;
        self.indexes.iter().try_for_each(|index| index.insert(id, cx))?;
        self.stored_as(id, cx)
    }

    pub fn close(&mut self) {
        recycle(&mut self.bytes);
        self.indexes.iter_mut().for_each(|index| index.entry.key.close());
    }
}

pub struct Inserter {
    pub tree: Tree,
    pub new: NewRow,
    /// Rows may wait in `pending` only if nothing needs their ids and storing them cannot violate a constraint.
    pub batches: bool,
    pub pending: Keys,
}

impl Inserter {
    pub fn insert(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if !self.batches {
            return self.new.insert(&self.tree, cx);
        }
        self.new.maker.make(cx)?;
        self.pending.push_with(|row| self.new.maker.encode(cx.registers, row));
        if self.pending.total_bytes() < BATCH_BYTES { Ok(()) } else { self.flush(cx) }
    }

    pub fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.pending.len() > 0 {
            let rows: Vec<&[u8]> = (0..self.pending.len()).map(|number| self.pending.get(number)).collect();
            cx.host.txn().insert_many(&self.tree, &rows)?;
            self.pending.clear();
        }
        Ok(())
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
        let more = self.input.next(cx)?;
        if more { self.inserter.insert(cx) } else { self.inserter.flush(cx) }?;
        Ok(more)
    }

    fn close(&mut self) {
        self.inserter.pending.close();
        self.inserter.new.close();
        self.input.close();
    }
}

/// Updates the current row, or with no new one deletes it.
pub struct Change {
    /// In an update, these match the new row's one for one.
    pub old: Vec<Indexer>,
    pub new: Option<NewRow>,
}

impl Change {
    /// Without a snapshot, the row must be locked already. Nothing is changed unless the verdict is `Done`.
    #[inline]
    pub fn apply(&mut self, target: &Target, snapshot: Option<&Snapshot>, cx: &mut Context<'_>) -> Result<Verdict> {
        let id = target.decoder.row_id(cx.registers);
        self.old.iter_mut().try_for_each(|index| index.see_row(cx))?;
        let Some(new) = &mut self.new else {
            let verdict = cx.host.txn().delete(&target.tree, id, snapshot)?;
            return self
                .old
                .iter()
                .filter(|_| verdict == Verdict::Done)
                .try_for_each(|index| index.delete(id, cx))
                .map(|()| verdict);
        };
        new.make(cx)?;
        let changed = || self.old.iter().zip(&new.indexes).filter(|(old, new)| old.key() != new.key());
        let key_changed = changed().any(|(old, _)| old.entry.index.unique);
        let verdict = cx.host.txn().update(&target.tree, id, snapshot, &new.bytes, key_changed)?;
        if verdict == Verdict::Done {
            changed().try_for_each(|(old, new)| old.delete(id, cx).and_then(|()| new.insert(id, cx)))?;
            new.stored_as(id, cx)?;
        }
        Ok(verdict)
    }

    pub fn close(&mut self) {
        self.old.iter_mut().for_each(|index| index.entry.key.close());
        self.new.iter_mut().for_each(NewRow::close);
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
            loop {
                match change.apply(target, snapshot.take(), cx)? {
                    Verdict::Done => return Ok(true),
                    Verdict::Updated if recheck.reload(target, cx).and_then(|()| recheck.passes(cx))? => {}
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
