//! Leaf hints: the leaf in which a session last found a row of each table. A row that is read is often written next, and so are
//! its neighbours, which then need no descent.
//!
//! Rows that it is about to read have their leaves noted here too.
//!
//! This is only a hint. A key is in at most one of a tree's leaves, so whichever leaf has it is the right one.

use std::ops::Range;

use base::{Result, RowId, TreeId};
use pager::{Access, ExclusivePage, PageNo, Peek};
use wal::Purpose;

use super::node::{Hold, PageKind, Searchable};
use super::{Leaf, Seek, Tree, row_key};
use crate::mvcc::version::Version;

const TABLES: usize = 4;
/// How many rows may be [prefetched](crate::Txn::prefetch_row) and not yet read.
pub const MAX_PREFETCHED_ROWS: usize = 4;

#[derive(Default)]
pub(crate) struct LeafHints {
    leaves: [Option<Hint>; TABLES],
    /// The index in `leaves` of the hint to replace next.
    oldest: usize,
    /// The leaves of the rows that have been prefetched, the latest first.
    expected: [Prefetched; MAX_PREFETCHED_ROWS],
}

#[derive(Clone, Copy, Default)]
struct Prefetched {
    table: TreeId,
    id: RowId,
    page: PageNo,
}

struct Hint {
    table: TreeId,
    page: PageNo,
    ids: Range<u64>,
}

impl LeafHints {
    /// False if the row's leaf is not in the pool.
    pub fn expect(&mut self, table: &Tree, id: RowId) -> bool {
        let Some(page) = table.prefetch_leaf(&row_key(id)) else { return true };
        self.expected.copy_within(..MAX_PREFETCHED_ROWS - 1, 1);
        self.expected[0] = Prefetched { table: table.id(), id, page };
        table.has_in_pool(page)
    }

    /// Replaces `row` with the body of a row's newest version, if there is one.
    #[inline]
    pub fn copy_row(&mut self, table: &Tree, id: RowId, row: &mut Vec<u8>) -> Result<Option<Version>> {
        let peek = |page| table.pool().peek(table.file(), page).inspect(Peek::touch);
        let leaf = self.find(table, id, peek, |key| table.peek_leaf(Seek::At(key)))?;
        let version = copy_body(&leaf, row);
        if leaf.page.is_valid() && !runtime::simulated_race() {
            return Ok(version);
        }
        Ok(copy_body(&table.read_leaf(Seek::At(&row_key(id)), Access::Normal)?, row))
    }

    /// Like [`Tree::write_leaf`], but the leaf may lack its fences.
    #[inline]
    pub fn write<'t>(&mut self, table: &'t Tree, id: RowId, purpose: Purpose) -> Result<Leaf<'t, ExclusivePage<'t>>> {
        table.make_wal_room(purpose)?;
        let latch = |page| table.pool().exclusive_if_resident(table.file(), page);
        self.find(table, id, latch, |key| table.write_leaf(key, purpose))
    }

    #[inline]
    fn find<'t, Guard: Hold>(
        &mut self,
        table: &Tree,
        id: RowId,
        latch: impl FnOnce(PageNo) -> Option<Guard>,
        descend: impl FnOnce(&[u8]) -> Result<Leaf<'t, Guard>>,
    ) -> Result<Leaf<'t, Guard>> {
        let key = row_key(id);
        let hint_index = self.leaves.iter().position(|leaf| leaf.as_ref().is_some_and(|leaf| leaf.table == table.id()));
        let hint =
            hint_index.and_then(|hint_index| self.leaves[hint_index].as_ref()).filter(|hint| hint.ids.contains(&id.0));
        let expected = || self.expected.iter().find(|it| it.table == table.id() && it.id == id).map(|it| it.page);
        let leaf = if let Some(number) = hint.map(|hint| hint.page).or_else(expected)
            && let Some(page) = latch(number).filter(|page| page.node().is(PageKind::Node) && page.node().level() == 0)
            && let Ok(index) = page.node().search(&key)
        {
            table.count_usage(super::UsageCounter::PagesUsed, 1);
            Leaf { page, number, index, found: true, lower: None, upper: None }
        } else {
            descend(&key)?
        };
        let hint_index = hint_index.unwrap_or_else(|| {
            self.oldest = (self.oldest + 1) % TABLES;
            self.oldest
        });
        // Ids have few gaps, and reading the true ends would cost two cache misses.
        let first = id.0.saturating_sub(leaf.index as u64);
        self.leaves[hint_index] =
            Some(Hint { table: table.id(), page: leaf.number, ids: first..first + leaf.page.node().count() as u64 });
        Ok(leaf)
    }
}

#[inline]
fn copy_body(leaf: &Leaf<'_, impl Hold>, row: &mut Vec<u8>) -> Option<Version> {
    let node = leaf.page.node();
    let [_, start, end] = leaf.found.then(|| node.cell_offsets(leaf.index))?;
    let body = end.min(start + Version::BYTES);
    row.clear();
    node.append_to(row, body, end - body);
    Some(node.version_at(start, end))
}
