//! The upgrade of a transaction that format 1 has left open, whose WAL does not say where its undo lay.
//!
//! Redo gathers that undo in new pages. Then [`relink`] points the transaction's entries at it, and from there on it is like
//! any other open transaction. A crash before the next checkpoint only makes it all happen again.

use base::{Result, TreeId, Xid};
use pager::PageNo;
use wal::Purpose;

use crate::btree::Tree;
use crate::btree::page_op::PageOp;
use crate::engine::Core;
use crate::mvcc::scratch::Scratch;
use crate::mvcc::undo::{Undo, UndoAddress, UndoLog};
use crate::mvcc::version::{Splice, Version};
use crate::recovery::OpenTxn;
use crate::recovery::wal_record::{Record, RecordKind};

#[derive(Default)]
pub(super) struct UnaddressedUndo {
    log: UndoLog,
    filled: Vec<PageNo>,
}

impl UnaddressedUndo {
    fn write(&mut self, scratch: &Scratch, tree: TreeId, body: &[u8]) -> Result<UndoAddress> {
        loop {
            match self.log.try_write(scratch, tree, body) {
                Some(address) => return Ok(address),
                None => self.filled.extend(self.log.make_room(scratch, body)?),
            }
        }
    }

    fn into_pages(mut self) -> impl Iterator<Item = PageNo> {
        self.filled.into_iter().chain(self.log.take_tail())
    }
}

/// Takes a record with no undo address. A write adds to the transaction's chain, and a compensation takes the last away.
pub(super) fn rebuild_undo(scratch: &Scratch, record: Record<'_>, open: &mut OpenTxn) -> Result<()> {
    match (record.kind, record.undo) {
        (_, [Undo::CREATED_TREE | Undo::DROPPED_TREE, ..]) => {}
        (RecordKind::Write, body) => _ = open.unaddressed.get_or_insert_default().write(scratch, record.tree, body)?,
        (RecordKind::Compensation, _) => {
            let log = &mut open.unaddressed.get_or_insert_default().log;
            log.last = scratch.read_undo(log.last, |undone| Ok(undone.previous))?;
        }
        _ => {}
    }
    Ok(())
}

/// Writes the undo once more, oldest first, and points each entry at its record. So an entry also tells the next record for
/// its key where the one before is.
pub(super) fn relink(core: &Core, xid: Xid, gathered: UnaddressedUndo, open: &mut OpenTxn) -> Result<()> {
    let (mut addresses, mut next) = (Vec::new(), gathered.log.last);
    while next != UndoAddress::NONE {
        addresses.push(next);
        next = core.scratch.read_undo(next, |record| Ok(record.previous))?;
    }
    let (mut linked, mut body, mut linked_body) = (UnaddressedUndo::default(), Vec::new(), Vec::new());
    for address in addresses.into_iter().rev() {
        let Some(tree) = core.tree_registry.find(core.scratch.copy_undo(address, &mut body)?.1) else { continue };
        let mut undo = Undo::decode(&body)?;
        if let Undo::Replaced { key, before, .. } = &mut undo
            && before.writer == xid
            && let Some(Some(earlier)) = core.unless_damaged(&tree, point_at(&tree, key, xid, None))?
        {
            before.undo = earlier;
        }
        linked_body.clear();
        undo.encode(&mut linked_body);
        let address = linked.write(&core.scratch, tree.id(), &linked_body)?;
        if let Undo::Inserted { key } | Undo::Replaced { key, .. } = undo {
            core.unless_damaged(&tree, point_at(&tree, key, xid, Some(address)))?;
        }
    }
    for page in gathered.into_pages() {
        core.scratch.release(page);
    }
    open.last = linked.log.last;
    open.state.pages.extend(linked.into_pages());
    Ok(())
}

/// If the entry is still the transaction's, returns its undo address, and replaces that by `new` if one is given.
fn point_at(tree: &Tree, key: &[u8], xid: Xid, new: Option<UndoAddress>) -> Result<Option<UndoAddress>> {
    let mut leaf = tree.write_leaf(key, Purpose::Finish)?;
    let Some((version, body)) = leaf.value().map(Version::of).filter(|entry| entry.0.writer == xid) else {
        return Ok(None);
    };
    if let Some(undo) = new {
        let splice = Splice::keeping(body.len());
        let op = PageOp::Patch { index: leaf.index, version: Version { undo, ..version }, splice };
        tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
    }
    Ok(Some(version.undo))
}
