//! Summaries: entries that only ever widen, such as the least and the greatest value among some rows.
//!
//! A summary that is too wide is still true. So, like a sequence, it belongs to no transaction: it has no versions, no undo
//! and no lock, and its leaf's latch orders all who change it. Every snapshot reads the newest, through a [`crate::Cursor`].
//! A widening is logged before the commit of any row that relies on it, so no crash keeps the row and loses the widening.
//!
//! Summaries lie in a tree of the kind `Table`, under numbers of the caller's choice.

use base::{Result, RowId};
use pager::Access;
use wal::Purpose;

use super::Txn;
use super::sequence::UNVERSIONED;
use crate::btree::node::{MAX_CELL_BYTES, Node, cell_bytes};
use crate::btree::page_op::PageOp;
use crate::btree::{ROW_ID_BYTES, Seek, Tree, row_key};
use crate::mvcc::version::{Splice, Version};
use crate::recovery::wal_record::Record;

pub const MAX_SUMMARY_BYTES: usize = 3950;
const _: () = assert!(cell_bytes(ROW_ID_BYTES, Version::BYTES + MAX_SUMMARY_BYTES) <= MAX_CELL_BYTES);

/// The summary in an entry's value. One that does not exist is empty.
fn summary_in(value: Option<&[u8]>) -> &[u8] {
    value.map_or(&[], |value| Version::of(value).1)
}

impl Tree {
    /// Applies a test to a summary, under its latch.
    pub fn summary_holds(&self, number: RowId, test: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        Ok(test(summary_in(self.read_leaf(Seek::At(&row_key(number)), Access::Normal)?.value())))
    }
}

impl Txn {
    /// Unless a summary `is_wide_enough`, replaces it by what `widen` makes of it. Both run under its latch.
    pub fn widen_summary(
        &mut self,
        tree: &Tree,
        number: RowId,
        is_wide_enough: impl Fn(&[u8]) -> bool,
        widen: impl Fn(&[u8], &mut Vec<u8>),
    ) -> Result<()> {
        let key = row_key(number);
        while !tree.summary_holds(number, &is_wide_enough)? {
            let mut wider = std::mem::take(&mut self.key);
            let is_done = self.try_widen(tree, &key, &widen, &mut wider);
            self.key = wider;
            if is_done? {
                break;
            }
        }
        // This comes last, so a serializable reader either has its predicate lock found here or reads the wider summary. It
        // then goes on to the rows, where it meets our write.
        self.note_write(tree, Some(&key))
    }

    /// False if it had to make room first (ST4).
    fn try_widen(
        &mut self,
        tree: &Tree,
        key: &[u8],
        widen: impl Fn(&[u8], &mut Vec<u8>),
        wider: &mut Vec<u8>,
    ) -> Result<bool> {
        let mut leaf = self.latch_leaf(tree, key)?;
        let (index, version, old) = (leaf.index, UNVERSIONED, summary_in(leaf.value()));
        wider.clear();
        widen(old, wider);
        assert!(wider.len() <= MAX_SUMMARY_BYTES, "a summary fits a cell");
        let op = match leaf.found {
            true => PageOp::Patch { index, version, splice: Splice::between(old, wider) },
            false => PageOp::Insert { index, key, version, body: wider },
        };
        let growth = op.growth(&leaf.page);
        if growth > leaf.page.room() {
            drop(leaf);
            return tree.make_room(key, growth, self.core().commit_log.horizon(), Purpose::Change).map(|()| false);
        }
        tree.dead_ranges().invalidate(key, key, || self.core().commit_log.horizon());
        self.record.clear();
        Record::redo_only(tree.id()).encode(&mut self.record);
        tree.change(&mut self.record, leaf.number, &mut leaf.page, op);
        Ok(true)
    }
}
