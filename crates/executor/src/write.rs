//! INSERT, UPDATE and DELETE. Each yields a row for every row that it writes.

use base::Result;
use expr::Register;
use storage::{Snapshot, Tree, Verdict};

use crate::context::{Context, Input, Operator};
use crate::keys::Keys;
use crate::lock::{Recheck, Target};
use crate::memory::recycle;
use crate::table::{IndexEntry, RowMaker};

/// How much is gathered for storage to build whole pages from.
const BATCH_BYTES: usize = 512 << 10;

pub struct Inserter {
    pub tree: Tree,
    pub maker: RowMaker,
    pub indexes: Vec<IndexEntry>,
    pub row_id: Register,
    pub writer: Register,
    /// Rows may wait in `pending` only if nothing needs their ids and storing them cannot violate a constraint.
    pub batches: bool,
    pub pending: Keys,
}

impl Inserter {
    pub fn insert(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.maker.make(cx)?;
        self.pending.push_with(|row| self.maker.encode(cx.registers, row));
        if self.batches {
            return if self.pending.total_bytes() < BATCH_BYTES { Ok(()) } else { self.flush(cx) };
        }
        let id = cx.host.txn().insert(&self.tree, self.pending.get(0))?;
        self.pending.clear();
        cx.registers[self.row_id].set_int(id.0 as i64);
        cx.registers[self.writer].set_int(crate::scan::xmin(cx.host.txn().assign_xid()?));
        self.indexes.iter_mut().try_for_each(|index| {
            index.key.encode(cx.registers);
            index.insert(id, cx)
        })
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
        self.inserter.indexes.iter_mut().for_each(|index| index.key.close());
        self.input.close();
    }
}

/// Runs `write` on the current row, and again on its newest version if another transaction got there first and that
/// version still qualifies. Says whether a row was written.
#[inline]
fn write_newest(
    target: &Target,
    recheck: &mut Recheck,
    cx: &mut Context<'_>,
    mut write: impl FnMut(&mut Context<'_>, Option<&Snapshot>) -> Result<Verdict>,
) -> Result<bool> {
    let snapshot = cx.snapshot;
    let verdict = write(cx, Some(snapshot))?;
    if verdict != Verdict::Updated {
        return Ok(verdict == Verdict::Done);
    }
    recheck.reload(target, cx)?;
    Ok(recheck.passes(cx)? && write(cx, None)? == Verdict::Done)
}

pub struct Update {
    pub input: Input,
    pub target: Target,
    pub maker: RowMaker,
    /// The old and the new entry of each index on an assigned column.
    pub indexes: Vec<[IndexEntry; 2]>,
    pub new_row_id: Register,
    pub new_writer: Register,
    pub recheck: Recheck,
    pub row: Vec<u8>,
}

impl Operator for Update {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let Update { input, target, maker, indexes, new_row_id, new_writer, recheck, row } = self;
        while recheck.advance(input, cx)? {
            let id = target.decoder.row_id(cx.registers);
            let written = write_newest(target, recheck, cx, |cx, snapshot| {
                maker.make(cx)?;
                row.clear();
                maker.encode(cx.registers, row);
                let mut key_changed = false;
                for [old, new] in indexes.iter_mut() {
                    key_changed |= old.key.encode(cx.registers) != new.key.encode(cx.registers) && old.index.unique;
                }
                cx.host.txn().update(&target.tree, id, snapshot, row, key_changed)
            })?;
            if written {
                for [old, new] in indexes.iter().filter(|[old, new]| old.key.key() != new.key.key()) {
                    old.delete(id, cx)?;
                    new.insert(id, cx)?;
                }
                cx.registers[*new_row_id].set_int(id.0 as i64);
                cx.registers[*new_writer].set_int(crate::scan::xmin(cx.host.txn().assign_xid()?));
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        recycle(&mut self.row);
        self.indexes.iter_mut().flatten().for_each(|index| index.key.close());
        self.recheck.forget();
        self.input.close();
    }
}

pub struct Delete {
    pub input: Input,
    pub target: Target,
    pub indexes: Vec<IndexEntry>,
    pub recheck: Recheck,
}

impl Operator for Delete {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let Delete { input, target, indexes, recheck } = self;
        while recheck.advance(input, cx)? {
            let id = target.decoder.row_id(cx.registers);
            if write_newest(target, recheck, cx, |cx, snapshot| cx.host.txn().delete(&target.tree, id, snapshot))? {
                for index in indexes {
                    index.key.encode(cx.registers);
                    index.delete(id, cx)?;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.recheck.forget();
        self.input.close();
    }
}
