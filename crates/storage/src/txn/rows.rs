//! Inserting, changing and locking a table's rows: what `heap_update` and `heap_lock_tuple` do in PostgreSQL.
//!
//! The first updater wins. If B wants a row that A has written, B waits for A's end. If A rolled back, B goes on. If A
//! committed, B gets [`WriteOutcome::Updated`] at READ COMMITTED, and the executor checks the new version again (EvalPlanQual). At a
//! higher level, B fails with 40001.

use base::{Result, RowId, Xid, bail};
use pager::Access;
use wal::Purpose;

use super::snapshot::serialization_failure;
use super::toast::{self, MAX_INLINE_BYTES};
use super::write::{LastWriter, SpilledStatus, WritableLeaf};
use super::{Isolation, Snapshot, Txn};
use crate::btree::{Seek, Tree, row_key};
use crate::locks::{Holder, LockTag, RowLockMode};
use crate::mvcc::version::Version;

/// The most explicit row locks of one transaction. Each takes about 100 bytes of memory.
const MAX_ROW_LOCKS: usize = 50_000_000;

/// The answer to a write or lock of a row. Above READ COMMITTED, `Updated` and `Deleted` are error 40001.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum WriteOutcome {
    /// Written or locked, and the snapshot's version was the newest.
    Done,
    /// A commit after the snapshot changed it. The row is now locked and not written: read it with [`Txn::get_locked`],
    /// check it again, and write it with no snapshot.
    Updated,
    Deleted,
    /// This transaction changed or deleted it after the snapshot was taken. Nothing was done.
    ChangedByMe,
    /// Another transaction has locked the row, and the caller asked not to wait.
    Busy,
}

#[derive(Clone, Copy)]
enum RowAction<'a> {
    Lock { wait: bool },
    Put { flags: u8, body: Option<&'a [u8]> },
}

#[derive(Clone, Copy)]
struct RowRequest<'a> {
    table: &'a Tree,
    id: RowId,
    snapshot: Option<&'a Snapshot>,
    mode: RowLockMode,
    action: RowAction<'a>,
}

/// The state in which a request finds its row.
enum RowState {
    /// `is_held` says whether we have the row in this mode already.
    Free {
        is_stale: bool,
        is_held: bool,
    },
    /// `is_upgrade` says whether we have the row in a weaker mode.
    Taken {
        holder: Holder,
        is_upgrade: bool,
    },
    Gone(WriteOutcome),
    Moved,
    /// Its newest version is this aborting transaction's.
    Aborting(Xid),
}

impl Txn {
    /// Inserts a row under a given id, in a tree whose ids are those of another tree's rows. The caller has locked that
    /// other row, and this tree has none with its id.
    pub fn insert_as(&mut self, table: &Tree, id: RowId, row: &[u8]) -> Result<()> {
        let (form, body) = self.toast_row(table, row)?;
        self.put_unchecked(table, &row_key(id), form, Some(&body))
    }

    /// Writes an entry that no other transaction can be writing, so it checks for no lock.
    #[inline]
    pub(super) fn put_unchecked(&mut self, tree: &Tree, key: &[u8], flags: u8, body: Option<&[u8]>) -> Result<()> {
        loop {
            let leaf = self.latch_leaf(tree, key)?;
            if body.is_none() && !leaf.found {
                return Err(tree.damaged("an entry that is to be deleted is missing"));
            }
            if self.put(tree, leaf, key, flags, body)? {
                return Ok(());
            }
        }
    }

    /// Waits for other writers. `key_changed` says that a column of a unique index changes. Without a snapshot, the row
    /// must be locked already.
    pub fn update(
        &mut self,
        table: &Tree,
        id: RowId,
        snapshot: Option<&Snapshot>,
        row: &[u8],
        key_changed: bool,
    ) -> Result<WriteOutcome> {
        let (mode, flags) =
            if key_changed { (RowLockMode::Update, Version::KEY_CHANGED) } else { (RowLockMode::NoKeyUpdate, 0) };
        let request = RowRequest { table, id, snapshot, mode, action: RowAction::Lock { wait: true } };
        // A large row's TOAST chunks are written before the row, so the row must be locked first.
        if row.len() > MAX_INLINE_BYTES
            && let verdict = self.request_row(request)?
            && verdict != WriteOutcome::Done
        {
            return Ok(verdict);
        }
        let (form, body) = self.toast_row(table, row)?;
        self.request_row(RowRequest { action: RowAction::Put { flags: flags | form, body: Some(&body) }, ..request })
    }

    pub fn delete(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>) -> Result<WriteOutcome> {
        self.remove(table, id, snapshot, 0)
    }

    /// Deletes a row that goes on in another partition. Whoever waits for it cannot follow it there, and fails with 40001.
    pub fn delete_moved(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>) -> Result<WriteOutcome> {
        self.remove(table, id, snapshot, Version::MOVED)
    }

    fn remove(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>, flags: u8) -> Result<WriteOutcome> {
        let action = RowAction::Put { flags: flags | Version::DELETED | Version::KEY_CHANGED, body: None };
        self.request_row(RowRequest { table, id, snapshot, mode: RowLockMode::Update, action })
    }

    pub fn lock_row(
        &mut self,
        table: &Tree,
        id: RowId,
        snapshot: &Snapshot,
        mode: RowLockMode,
        wait: bool,
    ) -> Result<WriteOutcome> {
        let verdict = self.request_row(RowRequest {
            table,
            id,
            snapshot: Some(snapshot),
            mode,
            action: RowAction::Lock { wait },
        })?;
        // FOR KEY SHARE is content with any version that has the same key.
        if verdict == WriteOutcome::Updated
            && mode == RowLockMode::KeyShare
            && !self.key_changed_since(table, id, snapshot)?
        {
            return Ok(WriteOutcome::Done);
        }
        self.at_isolation_level(verdict)
    }

    fn at_isolation_level(&self, verdict: WriteOutcome) -> Result<WriteOutcome> {
        match verdict {
            WriteOutcome::Updated if self.isolation > Isolation::ReadCommitted => Err(serialization_failure("update")),
            WriteOutcome::Deleted if self.isolation > Isolation::ReadCommitted => Err(serialization_failure("delete")),
            _ => Ok(verdict),
        }
    }

    #[inline]
    fn request_row(&mut self, request: RowRequest<'_>) -> Result<WriteOutcome> {
        let mut is_queued = false;
        let verdict = self.acquire_row(request, &mut is_queued);
        if is_queued {
            self.leave_queue(LockTag::Row { tree: request.table.id(), row: request.id }, request.mode.queue_mode());
        }
        if request.mode == RowLockMode::KeyShare { verdict } else { self.at_isolation_level(verdict?) }
    }

    #[inline]
    fn acquire_row(&mut self, request: RowRequest<'_>, is_queued: &mut bool) -> Result<WriteOutcome> {
        let RowRequest { table, id, mode, action, .. } = request;
        let key = row_key(id);
        loop {
            let purpose = match action {
                RowAction::Put { .. } => self.prepare_to_change(table).map(|()| Purpose::Change)?,
                RowAction::Lock { .. } => self.assign_xid().map(|_| Purpose::Finish)?,
            };
            let leaf = self.leaf_hints.write(table, id, purpose)?;
            match (self.inspect_row(request, &leaf), action) {
                (Ok(RowState::Gone(verdict)), _) => return Ok(verdict),
                (Ok(RowState::Moved), _) if self.isolation > Isolation::ReadCommitted => {
                    return Ok(WriteOutcome::Updated);
                }
                (Ok(RowState::Moved), _) => bail!(
                    T_R_SERIALIZATION_FAILURE,
                    "tuple to be locked was already moved to another partition due to concurrent update"
                ),
                (Ok(RowState::Free { is_stale: false, .. }), RowAction::Put { flags, body }) => {
                    let pointer = match leaf.value().map(Version::of) {
                        Some((old, body)) => toast::toast_pointer(old, body)?,
                        None => None,
                    };
                    if self.put(table, leaf, &key, flags, body)? {
                        if let Some(old) = pointer {
                            self.delete_chunks(table, old)?;
                        }
                        return Ok(WriteOutcome::Done);
                    }
                }
                (Ok(RowState::Free { is_stale, is_held }), _) => {
                    if !is_held {
                        self.add_row_lock(request)?;
                    }
                    return Ok(if is_stale { WriteOutcome::Updated } else { WriteOutcome::Done });
                }
                (Ok(RowState::Taken { .. }), RowAction::Lock { wait: false }) => return Ok(WriteOutcome::Busy),
                (Ok(RowState::Taken { holder, is_upgrade }), _) => {
                    drop(leaf);
                    // Only the head of the queue waits for the holder, so a release wakes one. The queue may be waiting
                    // for us, so an upgrade does not join it.
                    if *is_queued || is_upgrade {
                        self.wait_for_release(holder)?;
                    } else {
                        self.join_queue(LockTag::Row { tree: table.id(), row: id }, mode.queue_mode())?;
                        *is_queued = true;
                    }
                }
                (Ok(RowState::Aborting(xid)), _) => {
                    drop(leaf);
                    self.undo_on_the_spot(table, &key, xid)?;
                }
                (Err(spilled), _) => {
                    drop(leaf);
                    self.load_spilled(spilled)?;
                }
            }
        }
    }

    #[inline]
    fn inspect_row(&mut self, request: RowRequest<'_>, leaf: &WritableLeaf<'_>) -> Result<RowState, SpilledStatus> {
        let Some((version, _)) = leaf.value().map(Version::of) else {
            return Ok(RowState::Gone(WriteOutcome::Deleted));
        };
        let core = self.core();
        let explicit = core.locks.rows.examine(&core.slots, (request.table.id(), request.id), self.id, request.mode);
        let written = if version.has(Version::KEY_CHANGED) { RowLockMode::Update } else { RowLockMode::NoKeyUpdate };
        let (own, is_stale) = match self.writer_of(version)? {
            LastWriter::Me
                if version.has(Version::DELETED)
                    || request.snapshot.is_some_and(|s| !self.is_own_visible(version, s)) =>
            {
                return Ok(RowState::Gone(WriteOutcome::ChangedByMe));
            }
            LastWriter::Aborting(xid) => return Ok(RowState::Aborting(xid)),
            LastWriter::Me => (explicit.own.max(Some(written)), false),
            LastWriter::Running(holder) if written.conflicts_with(request.mode) => {
                return Ok(RowState::Taken { holder, is_upgrade: explicit.own.is_some() });
            }
            // Only KEY SHARE gets here, and its caller looks at what lies under this version.
            LastWriter::Running(_) => (explicit.own, true),
            LastWriter::Committed(status) => {
                self.depend_on(status);
                if version.has(Version::DELETED) {
                    return Ok(if version.has(Version::MOVED) {
                        RowState::Moved
                    } else {
                        RowState::Gone(WriteOutcome::Deleted)
                    });
                }
                (
                    explicit.own,
                    request.snapshot.is_some_and(|snapshot| !self.is_committed_visible(version, status, snapshot)),
                )
            }
        };
        Ok(match explicit.blocker {
            Some(holder) => RowState::Taken { holder, is_upgrade: own.is_some() },
            None => RowState::Free { is_stale, is_held: own >= Some(request.mode) },
        })
    }

    fn add_row_lock(&mut self, RowRequest { table, id, mode, .. }: RowRequest<'_>) -> Result<()> {
        if self.row_locks.len() >= MAX_ROW_LOCKS {
            bail!(OUT_OF_MEMORY, "a transaction cannot lock more than {MAX_ROW_LOCKS} rows without changing them");
        }
        self.core().locks.rows.insert((table.id(), id), self.id, mode);
        self.row_locks.push((table.id(), id, mode));
        Ok(())
    }

    /// Whether a version that the snapshot does not see has changed the row's key.
    fn key_changed_since(&mut self, table: &Tree, id: RowId, snapshot: &Snapshot) -> Result<bool> {
        let mut next =
            table.read_leaf(Seek::At(&row_key(id)), Access::Normal)?.value().map(|value| Version::of(value).0);
        while let Some(version) = next
            && !self.is_visible(version, snapshot)?
        {
            if version.has(Version::KEY_CHANGED) {
                return Ok(true);
            }
            next = self.core().scratch.version_before(version, None)?;
        }
        Ok(false)
    }
}
