//! The transaction table of ARIES: the open transactions, as a checkpoint saves them. It is why a transaction may stay open
//! for any time and keep no WAL.
//!
//! A checkpoint writes the undo pages that each open transaction has filled, and lists them in the control file. Those pages
//! never change again, so each is written once however many checkpoints follow. The records in the page that is still being
//! filled go in the control file itself. Recovery then needs only the WAL from the redo point on, and reads the undo of a
//! large transaction as it is needed.
//!
//! TT1. A transaction publishes a change of its entry before it logs that change, and a checkpoint reads the entries after it
//!      has taken its redo point. So each change is in the checkpoint, or after the redo point, or both.
//! TT2. Replaying a change that the checkpoint has already does nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use base::codec::{Put, Reader};
use base::{Error, Result, TreeId, Xid};
use pager::{Access, PAGE_BYTES, PageNo};
use runtime::Mutex;

use crate::engine::Core;
use crate::mvcc::commit_log::Status;
use crate::mvcc::scratch::Scratch;
use crate::mvcc::undo::{UndoAddress, UndoRecord};

/// What a session publishes of its transaction, for checkpoints.
#[derive(Default)]
pub(crate) struct TxnEntry {
    /// Whether the transaction has logged anything. If not, a crash leaves nothing of it.
    pub is_logged: AtomicBool,
    last: AtomicU64,
    pub state: Mutex<TxnState>,
}

/// The part of an entry that seldom changes.
#[derive(Clone, Default)]
pub(crate) struct TxnState {
    /// The undo pages that the transaction has filled, in order.
    pub pages: Vec<PageNo>,
    /// The trees that go if it rolls back, and those that go if it commits.
    pub created: BTreeSet<TreeId>,
    pub dropping: BTreeSet<TreeId>,
    /// What describes it, once it is being prepared.
    pub notes: Vec<u8>,
    pub is_prepared: bool,
}

impl TxnEntry {
    /// Publishes the newest record of the undo chain.
    #[inline]
    pub fn set_last(&self, last: UndoAddress) {
        self.last.store(last.0, Release);
    }

    /// Empties the entry, and returns the undo pages.
    #[inline]
    pub fn clear(&self) -> Vec<PageNo> {
        self.is_logged.store(false, Release);
        self.set_last(UndoAddress::NONE);
        std::mem::take(&mut *self.state.lock()).pages
    }
}

/// An open transaction in the control file.
#[derive(Clone, Default)]
pub(crate) struct SavedTxn {
    /// Its pages are those before the one that has `last`.
    pub state: TxnState,
    pub last: UndoAddress,
    /// The chain's records in the page of `last`, and their offset there.
    tail: Vec<u8>,
    tail_offset: usize,
}

impl SavedTxn {
    fn capture(scratch: &Scratch, last: UndoAddress, mut state: TxnState) -> Result<SavedTxn> {
        if last == UndoAddress::NONE {
            state.pages.clear();
            return Ok(SavedTxn { state, ..SavedTxn::default() });
        }
        // After a rollback to a savepoint, the chain may end in a page that is full.
        state.pages.truncate(state.pages.iter().position(|&page| page == last.page()).unwrap_or(usize::MAX));
        let page = scratch.pool.shared(&scratch.file, last.page(), Access::Normal)?;
        let mut record = UndoRecord::at(&page, last.offset())?;
        let mut tail = last.offset()..last.offset() + record.stored_bytes();
        while record.previous.page() == last.page() && record.previous.offset() < tail.start {
            tail.start = record.previous.offset();
            record = UndoRecord::at(&page, tail.start)?;
        }
        Ok(SavedTxn { state, last, tail_offset: tail.start, tail: page[tail].to_vec() })
    }

    fn tail_range(&self) -> Range<usize> {
        self.tail_offset..self.tail_offset + self.tail.len()
    }

    /// The first address in the page of `last` that the checkpoint has not saved.
    pub fn tail_end(&self) -> UndoAddress {
        UndoAddress::new(self.last.page(), self.tail_range().end)
    }

    /// Puts the records that are not in the file back in their page.
    pub fn restore_tail(&self, scratch: &Scratch) -> Result<()> {
        if self.last != UndoAddress::NONE {
            scratch.pool.create(&scratch.file, self.last.page())?.edit()[self.tail_range()].copy_from_slice(&self.tail);
        }
        Ok(())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let TxnState { pages, created, dropping, notes, is_prepared } = &self.state;
        let runs = Vec::from_iter(pages.chunk_by(|a, b| a.0 + 1 == b.0));
        out.put_varint(runs.len() as u64);
        for run in runs {
            out.put_varint(run[0].0.into());
            out.put_varint(run.len() as u64);
        }
        for trees in [created, dropping] {
            out.put_varint(trees.len() as u64);
            for tree in trees {
                out.put_varint(tree.0);
            }
        }
        out.put_counted(notes);
        out.put_u8((*is_prepared).into());
        out.put_varint(self.last.0);
        out.put_varint(self.tail_offset as u64);
        out.put_counted(&self.tail);
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<SavedTxn> {
        let mut pages = Vec::new();
        for _ in 0..reader.varint()? {
            let first: u32 = reader.varint_as()?;
            pages.extend((first..first.saturating_add(reader.varint_as()?)).map(PageNo));
        }
        let mut trees = || (0..reader.varint()?).map(|_| reader.varint().map(TreeId)).collect::<Result<_>>();
        let (created, dropping) = (trees()?, trees()?);
        let saved = SavedTxn {
            state: TxnState {
                pages,
                created,
                dropping,
                notes: reader.counted()?.to_vec(),
                is_prepared: reader.u8()? != 0,
            },
            last: UndoAddress(reader.varint()?),
            tail_offset: reader.varint_as::<u16>()?.into(),
            tail: reader.counted()?.to_vec(),
        };
        if saved.tail_range().end >= PAGE_BYTES {
            return Err(Error::corrupted("the undo of an open transaction overflows its page"));
        }
        Ok(saved)
    }
}

impl Core {
    /// The transactions that a crash would leave open. Call it after taking the redo point, and before listing the trees.
    pub(super) fn capture_open_txns(&self) -> Result<BTreeMap<Xid, SavedTxn>> {
        // A commit that was logged before the redo point has been published once this latch is free.
        drop(self.commit_log.publishing.latch.shared());
        let freeing = self.scratch.freeing.lock();
        let mut entries = BTreeMap::new();
        for (_, slot) in self.slots.iter() {
            let (xid, entry) = (Xid(slot.xid.load(Acquire)), &slot.txn_entry);
            if xid != Xid(0) && entry.is_logged.load(Acquire) {
                entries.insert(xid, (UndoAddress(entry.last.load(Acquire)), entry.state.lock().clone()));
            }
        }
        // A transaction joins these before it leaves its slot.
        self.rollbacks.for_each(|rollback| {
            let state = TxnState { pages: rollback.pages.clone(), ..TxnState::default() };
            entries.insert(rollback.xid, (rollback.last, state));
        });

        // An entry that was read before its transaction ended cannot be that of the slot's next one.
        let (mut saved, mut ended) = (BTreeMap::new(), BTreeSet::new());
        for (xid, (last, state)) in entries {
            match self.commit_log.status(xid)? {
                Status::Committed { .. } | Status::Aborted { .. } => _ = ended.insert(xid),
                _ => _ = saved.insert(xid, SavedTxn::capture(&self.scratch, last, state)?),
            }
        }
        drop(freeing);
        // One that has just committed marks the trees that it dropped before it leaves its slot.
        while !ended.is_empty() && self.slots.running().iter().any(|xid| ended.contains(xid)) {
            runtime::pause(Duration::from_millis(1));
        }
        Ok(saved)
    }

    /// Makes the listed undo pages durable. A page may have been freed since, but then its transaction's end is durable.
    pub(super) fn save_undo(&self, open: &BTreeMap<Xid, SavedTxn>) -> Result<()> {
        let pages = Vec::from_iter(open.values().flat_map(|txn| &txn.state.pages).copied());
        if !pages.is_empty() {
            self.pool.save_scratch_pages(&self.scratch.file, &pages)?;
            self.directory.sync_directory(&self.directory.root);
        }
        Ok(())
    }
}
