//! MVCC visibility: which version of an entry a snapshot sees. It is PostgreSQL's `HeapTupleSatisfiesMVCC`, followed by a walk
//! down the version chain as in InnoDB.
//!
//! A version is visible if any of these holds, and they are tried from the cheapest:
//!
//! 1. Its writer's id is below the snapshot's floor (PostgreSQL's `xmin`), under which every transaction has ended.
//! 2. The reader's own transaction wrote it, before the snapshot was taken.
//! 3. The commit log says that its writer committed, with a CSN that is at most the snapshot's.
//!
//! A table rewrite can also mark its rows as visible to older snapshots: see `rewrite.rs`.
//!
//! If a version is not visible, the reader applies its undo record to a private copy, and asks again. For a snapshot with
//! CSN 41:
//!
//! | Where | `qty` | Writer | In the commit log | |
//! | --- | --- | --- | --- | --- |
//! | the leaf | 3 | 108 | running | not visible |
//! | 108's undo | 5 | 105 | committed at 43 | not visible |
//! | 105's undo | 8 | 106 | committed at 40 | visible, so `qty` is 8 |
//!
//! The row does not exist for the snapshot if the chain ends first, or if the visible version is delete-marked.

use base::{Result, Xid};

use super::{Snapshot, Txn};
use crate::btree::Tree;
use crate::mvcc::commit_log::Status;
use crate::mvcc::version::Version;

impl Txn {
    /// Whether the snapshot sees this version. It may park, to load a spilled page of the commit log.
    #[inline]
    pub(super) fn is_visible(&mut self, version: Version, snapshot: &Snapshot) -> Result<bool> {
        if version.writer < snapshot.floor {
            return Ok(true);
        }
        if Some(version.writer) == self.xid {
            return Ok(self.is_own_visible(version, snapshot));
        }
        let status = self.core().commit_log.status(version.writer)?;
        Ok(self.is_committed_visible(version, status, snapshot))
    }

    /// Rule 2, for a version that this transaction wrote.
    #[inline]
    pub(super) fn is_own_visible(&self, version: Version, snapshot: &Snapshot) -> bool {
        self.undo.position_of(version.undo) < snapshot.position || version.has(Version::BACKDATED)
    }

    /// Rule 3, for a version whose writer has this status. The session then depends on that commit being durable (ST3).
    #[inline]
    pub(super) fn is_committed_visible(&mut self, version: Version, status: Status, snapshot: &Snapshot) -> bool {
        let Status::Committed { csn, lsn } = status else { return false };
        let is_seen = csn <= snapshot.csn || version.has(snapshot.backdating);
        if is_seen {
            self.observe(lsn);
        }
        is_seen
    }

    /// Walks an entry's version chain back to the version that the snapshot sees, deleted or not. `body`, if given, is a private
    /// copy of the entry's, and is taken back too.
    #[inline]
    pub(super) fn seen_version(
        &mut self,
        mut version: Version,
        mut body: Option<&mut Vec<u8>>,
        snapshot: &Snapshot,
    ) -> Result<Option<Version>> {
        while !self.is_visible(version, snapshot)? {
            runtime::yield_point()?;
            self.note_unseen(snapshot, version.writer)?;
            let Some(before) = self.core().scratch.version_before(version, body.as_deref_mut())? else {
                return Ok(None);
            };
            version = before;
        }
        Ok(Some(version))
    }

    /// Takes `body`, a private copy of an entry, back to the version that the snapshot sees, detoasts it, and returns that
    /// version's writer. `None` if the snapshot sees no version, or a deleted one.
    #[inline]
    pub(crate) fn visible_version(
        &mut self,
        tree: &Tree,
        version: Version,
        body: &mut Vec<u8>,
        snapshot: &Snapshot,
    ) -> Result<Option<Xid>> {
        let Some(version) = self.seen_version(version, Some(body), snapshot)? else { return Ok(None) };
        if version.has(Version::DELETED) {
            return Ok(None);
        }
        if version.has(Version::TOASTED) {
            *body = super::toast::detoast(tree, version, body)?;
        }
        Ok(Some(version.writer))
    }
}
