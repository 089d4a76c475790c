//! Redo: applies the WAL to the pages, one record at a time.
//!
//! A page gets a change only if its LSN is below the record's, and a torn page is first restored from the double-write file.
//! All pages of a record are latched together, as they were when it was written. So a reader beside the replay never finds a
//! split half made.

use std::collections::{BTreeMap, BTreeSet};

use base::codec::Reader;
use base::{Error, Lsn, Result, TreeId, Xid};
use pager::{Access, ExclusivePage, PageNo, TornPageRepairs};
use smallvec::SmallVec;

use crate::btree::Tree;
use crate::btree::node::Node;
use crate::btree::page_op::PageOp;
use crate::config::Config;
use crate::mvcc::scratch::Scratch;
use crate::mvcc::undo::{Undo, UndoAddress, UndoRecord};
use crate::recovery::OpenTxn;
use crate::recovery::control_file::Control;
use crate::recovery::wal_record::{Record, RecordKind};

/// Files grow in order, and a record has no room to format more pages than this.
const MAX_NEW_PAGES: u32 = 1024;

struct PageChange<'a> {
    number: PageNo,
    op: PageOp<'a>,
}

impl PageChange<'_> {
    fn is_image(&self) -> bool {
        matches!(self.op, PageOp::Image { .. })
    }
}

type PageChanges<'a> = SmallVec<[PageChange<'a>; 2]>;
type LatchedPages<'t> = SmallVec<[ExclusivePage<'t>; 2]>;

pub(super) struct Replayer<'a> {
    config: &'a Config,
    scratch: &'a Scratch,
    /// Records for other trees are passed over.
    pub trees: BTreeMap<TreeId, Tree>,
    /// The transactions whose undo is wanted.
    pub open: BTreeMap<Xid, OpenTxn>,
    /// For each undo page that has records already, the first address after them.
    undo_ends: BTreeMap<PageNo, UndoAddress>,
    pub repairs: TornPageRepairs,
}

impl<'a> Replayer<'a> {
    pub fn new(config: &'a Config, scratch: &'a Scratch, open: BTreeMap<Xid, OpenTxn>) -> Replayer<'a> {
        let (trees, undo_ends, repairs) = Default::default();
        Replayer { config, scratch, trees, open, undo_ends, repairs }
    }

    /// Takes over the undo that the checkpoint has saved.
    pub fn restore_undo(&mut self, control: &Control) -> Result<()> {
        self.scratch.claim(self.open.values().flat_map(|open| &open.state.pages).copied())?;
        for (xid, open) in &self.open {
            let Some(saved) = control.open_txns.get(xid) else { continue };
            saved.restore_tail(self.scratch)?;
            self.undo_ends.insert(saved.last.page(), saved.tail_end());
            for &page in &open.state.pages[..open.saved_pages] {
                self.undo_ends.insert(page, UndoAddress(u64::MAX));
            }
        }
        Ok(())
    }

    /// Puts the undo part of an open transaction's record back at its address.
    pub fn rebuild_undo(&mut self, record: Record<'_>) -> Result<()> {
        let (Some(open), Scratch { pool, file, .. }) = (self.open.get_mut(&record.xid), self.scratch) else {
            return Ok(());
        };
        let address = record.address;
        if address == UndoAddress::NONE || record.kind != RecordKind::Write {
            return super::format_1::rebuild_undo(self.scratch, record, open);
        }
        let mut page = match self.undo_ends.get(&address.page()) {
            Some(end) if address.0 < end.0 => return Ok(()),
            Some(_) => pool.exclusive(file, address.page())?,
            None => pool.create(file, address.page())?,
        };
        let undo = UndoRecord { previous: open.last, tree: record.tree, body: record.undo };
        undo.write_to(page.edit(), address.offset());
        self.undo_ends.insert(address.page(), UndoAddress(address.0 + undo.stored_bytes() as u64));
        open.last = address;
        Ok(())
    }

    /// Applies the page operations of the record that ends at `end` to the pages that lack them.
    pub fn redo(&mut self, end: Lsn, record: Record<'_>, operations: Reader<'_>) -> Result<()> {
        let Some(tree) = self.trees.get(&record.tree) else { return Ok(()) };
        if tree.file().is_closed() {
            // The tree is a condemned index: its file may be gone, and nothing of it is of use any more.
            return Ok(());
        }
        if record.kind == RecordKind::Write
            && matches!(Undo::decode(record.undo)?, Undo::Replaced { is_delete: true, .. })
        {
            tree.note_delete_mark();
        }
        let mut changes = decode(tree, operations)?;
        let mut pages = loop {
            let missing = match try_latch(tree, &changes) {
                Ok(pages) => break pages,
                Err(missing) => missing,
            };
            if changes[missing].is_image() {
                tree.pool().wait_for_frames(changes.len())?;
            } else if let Err(error) =
                tree.pool().exclusive_repaired(tree.file(), changes[missing].number, &mut self.repairs)
            {
                tree.tolerate_damage(error, self.config)?;
                tree.condemn();
                changes.remove(missing);
            }
        };
        changes.iter().zip(&mut pages).try_for_each(|(change, page)| apply(tree, change, page, end))
    }
}

/// A record's page operations, with the images last.
fn decode<'a>(tree: &Tree, mut operations: Reader<'a>) -> Result<PageChanges<'a>> {
    let mut changes = PageChanges::new();
    while !operations.is_empty() {
        let (number, op) = PageOp::decode(&mut operations)?;
        if number.0 > tree.file().pages().saturating_add(MAX_NEW_PAGES) {
            return Err(tree.damaged(format_args!("page {} lies beyond the end", number.0)));
        }
        changes.push(PageChange { number, op });
    }
    if changes.len() > 1 {
        let distinct = BTreeSet::from_iter(changes.iter().map(|change| change.number));
        if distinct.len() < changes.len() || changes.len() > tree.pool().capacity() / 2 {
            return Err(Error::corrupted("a record names a page twice, or too many pages"));
        }
        changes.sort_by_key(PageChange::is_image);
    }
    Ok(changes)
}

/// Latches all the pages without parking, or none. The error is the position of one that has no frame.
fn try_latch<'t>(tree: &'t Tree, changes: &[PageChange<'_>]) -> Result<LatchedPages<'t>, usize> {
    let (pool, file) = (tree.pool(), tree.file());
    let (mut pages, mut blank) = (LatchedPages::new(), Vec::new());
    for change in changes {
        if let Some(page) = pool.exclusive_if_resident(file, change.number) {
            pages.push(page);
        } else if change.is_image()
            && let Some(page) = pool.create_if_possible(file, change.number, Access::Normal)
        {
            pages.push(page);
            blank.push(change.number);
        } else {
            let missing = pages.len();
            drop(pages);
            for number in blank {
                pool.discard(file, number);
            }
            return Err(missing);
        }
    }
    Ok(pages)
}

fn apply(tree: &Tree, change: &PageChange<'_>, page: &mut ExclusivePage<'_>, end: Lsn) -> Result<()> {
    let &PageChange { number, op } = change;
    if !change.is_image() && page.lsn() >= end {
        // The page has the change, but may have come from the operating system's cache after a sync that failed. Marking it
        // dirty has it written again.
        page.edit();
        return Ok(());
    }
    if !op.suits(page) {
        return Err(tree.damaged(format_args!("page {} does not match the log", number.0)));
    }
    op.apply(page.edit());
    if change.is_image() && !page.is_sound() {
        return Err(tree.damaged(format_args!("the log's image of page {} is malformed", number.0)));
    }
    page.set_lsn(end);
    tree.file().include(number);
    Ok(())
}
