//! Living with damaged pages.
//!
//! Redo and rollback cannot fail, yet they may need a page that cannot be read. They then leave that change out, and the
//! tree is *condemned*: no page of it is loaded again, so nobody sees it half done. That is the rule for a tree of an index,
//! which can be built anew. A table is the only copy of its rows, so it is condemned only in a run that
//! [salvages](crate::Config::salvages), and only such a run can read what is left of it.

use std::ops::Range;

use base::{Error, Result, RowId, SqlState, TreeId};
use pager::{Access, PageNo, SharedPage};

use crate::Config;
use crate::btree::node::{Node, PageKind, Searchable};
use crate::btree::{MAX_DEPTH, ROOT, Tree, split_row_id};
use crate::engine::Engine;
use crate::recovery::control_file::SYSTEM_TREE;

/// Rows that a scan has passed over, since their page is damaged.
pub struct SkippedRows {
    pub tree: TreeId,
    /// The ids of the rows. The range ends at `RowId(u64::MAX)` if the page was the table's last.
    pub rows: Range<RowId>,
    /// False if the page only led to the rows, and all of those have been found without it.
    pub is_lost: bool,
    pub cause: Error,
}

/// The keys beneath a page that cannot be read.
pub(crate) struct Gap {
    pub lower: Vec<u8>,
    pub upper: Option<Vec<u8>>,
    /// If that page was an inner one, the leaves beneath it that can be read. The first is last.
    pub leaves: Vec<PageNo>,
    pub is_lost: bool,
}

impl Gap {
    pub fn rows(&self) -> Range<RowId> {
        let first = row_at_or_after(&self.lower).max(RowId(1));
        first..self.upper.as_deref().map_or(RowId(u64::MAX), row_at_or_after)
    }
}

/// The first row id at or after a separator, which suffix truncation may have cut short.
fn row_at_or_after(separator: &[u8]) -> RowId {
    let mut key = separator.to_vec();
    key.resize(crate::btree::ROW_ID_BYTES, 0);
    split_row_id(&key).1
}

impl Engine {
    /// The trees in which this run has met damage, or that are condemned.
    pub fn damaged_trees(&self) -> Vec<Tree> {
        if !self.0.pool.has_met_damage() {
            return Vec::new();
        }
        self.trees().into_iter().filter(|tree| tree.is_condemned() || tree.file().damage().count > 0).collect()
    }

    /// Closes the condemned trees at the end of recovery, which has changed what it could of them.
    pub(crate) fn close_condemned_trees(&self) {
        for tree in self.damaged_trees().iter().filter(|tree| tree.is_condemned()) {
            tree.forget_pages_if_closed();
            self.0.pool.condemn(tree.file(), !self.0.config.salvages);
        }
    }
}

impl Tree {
    /// Drops a closed tree's pages from the pool, since recovery has left them half redone.
    pub(crate) fn forget_pages_if_closed(&self) {
        if self.file().is_closed() {
            for page in 0..self.file().pages() {
                self.pool().discard(self.file(), PageNo(page));
            }
        }
    }

    pub(crate) fn condemn(&self) {
        self.pool().condemn(self.file(), self.options().is_derived);
    }

    pub fn is_condemned(&self) -> bool {
        self.file().is_condemned()
    }

    /// How often its pages have failed a check in this run, and when that last was.
    pub fn damage(&self) -> pager::Damage {
        self.file().damage()
    }

    /// Takes an error of redo or of a rollback, and gives it back unless the work may go on without this tree.
    pub(crate) fn tolerate_damage(&self, error: Error, config: &Config) -> Result<()> {
        if error.code != SqlState::DATA_CORRUPTED {
            return Err(error);
        } else if self.id() == SYSTEM_TREE {
            return Err(error.hint("This file holds the catalog. Restore a backup."));
        } else if !self.options().is_derived && !config.salvages && !self.is_condemned() {
            return Err(error.hint(
                "Restore a backup. Or start with zero_damaged_pages = on, to save the rest of the table by VACUUM FULL.",
            ));
        }
        Ok(())
    }

    /// Finds the page that keeps a descent from reaching `key`. `None` if there is none any more.
    pub(crate) fn gap_at(&self, key: &[u8]) -> Result<Option<Gap>> {
        let mut gap = Gap { lower: Vec::new(), upper: None, leaves: Vec::new(), is_lost: true };
        let (mut number, mut is_leaf) = (ROOT, false);
        for _ in 0..MAX_DEPTH {
            let Some(page) = self.read_if_sound(number, Access::Normal)? else {
                if !is_leaf {
                    self.find_leaves(number, &mut gap)?;
                }
                return Ok(Some(gap));
            };
            if page.level() == 0 || !page.is(PageKind::Node) {
                break;
            }
            let index = page.search(key).map_or_else(|index| index, |index| index + 1);
            if index > 0 {
                gap.lower = page.key(index - 1).to_vec();
            }
            if index < page.count() {
                gap.upper = Some(page.key(index).to_vec());
            }
            (number, is_leaf) = (page.child(index), page.level() == 1);
        }
        Ok(None)
    }

    /// Finds the leaves beneath a damaged inner page. It reads the whole file, since leaves do not link to each other. No
    /// writer can reach those that it finds.
    fn find_leaves(&self, damaged: PageNo, gap: &mut Gap) -> Result<()> {
        let (mut found, mut has_more_damage) = (Vec::new(), false);
        for number in (ROOT.0..self.file().pages()).map(PageNo).filter(|&number| number != damaged) {
            runtime::yield_point()?;
            match self.read_if_sound(number, Access::Bulk)? {
                Some(page) if page.is(PageKind::Node) && page.level() == 0 && page.count() > 0 => {
                    let key = page.key(0);
                    if key >= &gap.lower[..] && gap.upper.as_deref().is_none_or(|upper| key < upper) {
                        found.push((key.to_vec(), number));
                    }
                }
                Some(_) => {}
                None => has_more_damage = true,
            }
        }
        found.sort_unstable();
        gap.is_lost = has_more_damage || found.is_empty();
        gap.leaves = found.into_iter().rev().map(|(_, number)| number).collect();
        Ok(())
    }

    pub(crate) fn read_if_sound(&self, number: PageNo, access: Access) -> Result<Option<SharedPage<'_>>> {
        match self.pool().shared(self.file(), number, access) {
            Ok(page) => Ok(Some(page)),
            Err(error) if error.code == SqlState::DATA_CORRUPTED => Ok(None),
            Err(error) => Err(error),
        }
    }
}
