//! Leaf hints: the leaf in which a session last found a row of each table. A row that is read is often written next, and so are
//! its neighbours, which then need no descent.
//!
//! Rows that it is about to read have their leaves noted here too.
//!
//! This is only a hint. A key is in at most one of a tree's leaves, so whichever leaf has it is the right one.

use std::ops::{Deref, Range};

use base::{Result, RowId, TreeId};
use pager::{Access, ExclusivePage, Page, PageNo, SharedPage};
use wal::Purpose;

use super::node::{PageKind, Searchable};
use super::{Leaf, Seek, Tree, row_key};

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
    pub fn expect(&mut self, table: &Tree, id: RowId) {
        if let Some(page) = table.prefetch_row(id) {
            self.expected.copy_within(..MAX_PREFETCHED_ROWS - 1, 1);
            self.expected[0] = Prefetched { table: table.id(), id, page };
        }
    }

    /// Like [`Tree::read_leaf`], but the leaf may lack its fences.
    #[inline]
    pub fn read<'t>(&mut self, table: &'t Tree, id: RowId) -> Result<Leaf<'t, SharedPage<'t>>> {
        let latch = |page| table.pool().shared_if_resident(table.file(), page, Access::Normal);
        self.find(table, id, latch, |key| table.read_leaf(Seek::At(key), Access::Normal))
    }

    /// Like [`Tree::write_leaf`], but the leaf may lack its fences.
    #[inline]
    pub fn write<'t>(&mut self, table: &'t Tree, id: RowId, purpose: Purpose) -> Result<Leaf<'t, ExclusivePage<'t>>> {
        table.make_wal_room(purpose)?;
        let latch = |page| table.pool().exclusive_if_resident(table.file(), page);
        self.find(table, id, latch, |key| table.write_leaf(key, purpose))
    }

    #[inline]
    fn find<'t, Guard: Deref<Target = Page>>(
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
            && let Some(page) = latch(number).filter(|page| page.is(PageKind::Node) && page.level() == 0)
            && let Ok(index) = page.search(&key)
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
            Some(Hint { table: table.id(), page: leaf.number, ids: first..first + leaf.page.count() as u64 });
        Ok(leaf)
    }
}
