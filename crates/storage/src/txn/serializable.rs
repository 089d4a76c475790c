//! Where a SERIALIZABLE transaction reports its reads and writes. At other levels each hook is one test.

use std::sync::atomic::Ordering::Acquire;

use base::{Result, Xid, bail};

use super::{Isolation, Snapshot, Txn};
use crate::btree::Tree;
use crate::locks::Holder;
use crate::mvcc::commit_log::Status;
use crate::ssi::Read;

impl Txn {
    /// A promise, made before the first snapshot, that lets a SERIALIZABLE transaction fail less often.
    pub fn set_read_only(&mut self, is_read_only: bool) {
        self.is_read_only = is_read_only;
    }

    pub(super) fn first_serializable_snapshot(&mut self) -> Snapshot {
        self.watches_all = true;
        let (ssi, mut taken) = (&self.core().ssi, None);
        let serializable = ssi.begin(self.id, self.is_read_only, || taken.insert(self.publish_latest_snapshot()).csn);
        if let Some(xid) = self.xid {
            ssi.register_writer(&serializable, xid);
        }
        let snapshot = taken.expect("beginning takes it");
        self.snapshots.push(snapshot.csn);
        self.serializable = Some(serializable);
        Snapshot { is_serializable: true, ..snapshot }
    }

    /// For READ ONLY DEFERRABLE, in place of the first snapshot: waits for one with which the transaction can be part of
    /// no anomaly. It then notes nothing, and cannot fail.
    pub fn wait_for_safe_snapshot(&mut self) -> Result<()> {
        while self.isolation == Isolation::Serializable && self.is_read_only && self.first_snapshot.is_none() {
            let snapshot = self.first_serializable_snapshot();
            let is_safe = self.outlast_writers();
            if let Some(serializable) = self.serializable.take() {
                self.core().ssi.end(serializable, None);
            }
            self.watches_all = false;
            if is_safe == Ok(true) {
                self.first_snapshot = Some(Snapshot { is_serializable: false, ..snapshot });
            } else {
                self.release(snapshot);
            }
            is_safe?;
        }
        Ok(())
    }

    /// Waits for the writers that overlap the snapshot, and says whether the snapshot is safe (Ports and Grittner 2012).
    fn outlast_writers(&self) -> Result<bool> {
        let core = self.core();
        let own = self.serializable.as_ref().expect("the snapshot has just been taken");
        let writers = core.ssi.overlapping_writers(own);
        if core.ssi.has_summarized_pivot_after(own.snapshot) {
            return Ok(false);
        }
        for writer in writers {
            while let releases = core.slots.get(writer.slot).releases.load(Acquire)
                && !writer.has_ended()
            {
                self.wait_for_release(Holder { slot: writer.slot, releases })?;
            }
            if writer.endangers(own.snapshot) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub(crate) fn note_read<'k>(
        &self,
        snapshot: &Snapshot,
        tree: &Tree,
        read: impl FnOnce() -> Read<'k>,
    ) -> Result<()> {
        if snapshot.is_serializable
            && let Some(serializable) = &self.serializable
        {
            serializable.check()?;
            self.core().ssi.note_read(serializable, tree, read());
            // A write to the tree that has taken this one's place may have come before the read, and would go unnoticed.
            if tree.is_dropped() {
                bail!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent rewrite of a table");
            }
        }
        Ok(())
    }

    /// Reports to SSI that the snapshot has passed over a version by `writer`.
    #[inline]
    pub(super) fn note_unseen(&self, snapshot: &Snapshot, writer: Xid) -> Result<()> {
        let Some(serializable) = &self.serializable else { return Ok(()) };
        if !snapshot.is_serializable || Some(writer) == self.xid {
            return Ok(());
        }
        let commit_log = &self.core().commit_log;
        // If it has been summarized by now, it has committed. Should its status be out of reach, assume the worst.
        let commit = || match commit_log.try_status(writer) {
            Ok(Status::Committed { csn, .. }) => Some(csn),
            Ok(_) => None,
            Err(_) => Some(serializable.snapshot),
        };
        self.core().ssi.note_unseen(serializable, writer, commit)
    }

    /// Reports a write to SSI. With no key, the whole tree has changed.
    #[inline]
    pub(super) fn note_write(&self, tree: &Tree, key: Option<&[u8]>) -> Result<()> {
        self.serializable.as_ref().map_or(Ok(()), |serializable| self.core().ssi.note_write(serializable, tree, key))
    }
}
