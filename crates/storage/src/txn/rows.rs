//! Inserting, changing and locking a table's rows: what `heap_update` and `heap_lock_tuple` do in PostgreSQL.
//!
//! The first updater wins. If B wants a row that A has written, B waits for A's end. If A rolled back, B goes on. If A
//! committed, B gets [`Verdict::Updated`] at READ COMMITTED, and the executor checks the new version again (EvalPlanQual). At a
//! higher level, B fails with 40001.

use base::{Result, RowId, bail};
use pager::Access;
use wal::Purpose;

use super::large::{self, Counter, MAX_INLINE_BYTES};
use super::snapshot::serialization_failure;
use super::write::{Spilled, WritableLeaf, Writer};
use super::{Isolation, Snapshot, Txn};
use crate::locks::{Holder, LockTag, RowLockMode};
use crate::tree::{Seek, Tree, row_key};
use crate::version::Version;

/// The most explicit row locks of one transaction. Each takes about 100 bytes of memory.
const MAX_ROW_LOCKS: usize = 50_000_000;

/// The answer to a write or lock of a row. Above READ COMMITTED, `Updated` and `Deleted` are error 40001.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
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
enum Action<'a> {
    Lock { wait: bool },
    Put { flags: u8, body: Option<&'a [u8]> },
}

#[derive(Clone, Copy)]
struct Claim<'a> {
    table: &'a Tree,
    id: RowId,
    snapshot: Option<&'a Snapshot>,
    mode: RowLockMode,
    action: Action<'a>,
}

/// The state in which a request finds its row.
enum Prospect {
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
    Gone(Verdict),
    Moved,
}

impl Txn {
    pub fn insert(&mut self, table: &Tree, row: &[u8]) -> Result<RowId> {
        let id = RowId(table.take_numbers(Counter::Rows, 1)?);
        self.insert_as(table, id, row).map(|()| id)
    }

    /// Inserts a row under a given id, in a tree whose ids are those of another tree's rows. The caller has locked that
    /// other row, and this tree has none with its id.
    pub fn insert_as(&mut self, table: &Tree, id: RowId, row: &[u8]) -> Result<()> {
        let (form, body) = self.shrink(table, row)?;
        self.put_unclaimed(table, &row_key(id), form, Some(&body))
    }

    /// Writes an entry that no other transaction can be writing, so it checks for no lock.
    #[inline]
    pub(super) fn put_unclaimed(&mut self, tree: &Tree, key: &[u8], flags: u8, body: Option<&[u8]>) -> Result<()> {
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
    ) -> Result<Verdict> {
        let (mode, flags) =
            if key_changed { (RowLockMode::Update, Version::KEY_CHANGED) } else { (RowLockMode::NoKeyUpdate, 0) };
        let claim = Claim { table, id, snapshot, mode, action: Action::Lock { wait: true } };
        // A large row's TOAST chunks are written before the row, so the row must be locked first.
        if row.len() > MAX_INLINE_BYTES
            && let verdict = self.claim(claim)?
            && verdict != Verdict::Done
        {
            return Ok(verdict);
        }
        let (form, body) = self.shrink(table, row)?;
        self.claim(Claim { action: Action::Put { flags: flags | form, body: Some(&body) }, ..claim })
    }

    pub fn delete(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>) -> Result<Verdict> {
        self.remove(table, id, snapshot, 0)
    }

    /// Deletes a row that goes on in another partition. Whoever waits for it cannot follow it there, and fails with 40001.
    pub fn delete_moved(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>) -> Result<Verdict> {
        self.remove(table, id, snapshot, Version::MOVED)
    }

    fn remove(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>, flags: u8) -> Result<Verdict> {
        let action = Action::Put { flags: flags | Version::DELETED | Version::KEY_CHANGED, body: None };
        self.claim(Claim { table, id, snapshot, mode: RowLockMode::Update, action })
    }

    pub fn lock_row(
        &mut self,
        table: &Tree,
        id: RowId,
        snapshot: &Snapshot,
        mode: RowLockMode,
        wait: bool,
    ) -> Result<Verdict> {
        let verdict = self.claim(Claim { table, id, snapshot: Some(snapshot), mode, action: Action::Lock { wait } })?;
        // FOR KEY SHARE is content with any version that has the same key.
        if verdict == Verdict::Updated
            && mode == RowLockMode::KeyShare
            && !self.key_changed_since(table, id, snapshot)?
        {
            return Ok(Verdict::Done);
        }
        self.at_isolation_level(verdict)
    }

    fn at_isolation_level(&self, verdict: Verdict) -> Result<Verdict> {
        match verdict {
            Verdict::Updated if self.isolation > Isolation::ReadCommitted => Err(serialization_failure("update")),
            Verdict::Deleted if self.isolation > Isolation::ReadCommitted => Err(serialization_failure("delete")),
            _ => Ok(verdict),
        }
    }

    #[inline]
    fn claim(&mut self, claim: Claim<'_>) -> Result<Verdict> {
        let mut is_queued = false;
        let verdict = self.pursue(claim, &mut is_queued);
        if is_queued {
            self.leave_queue(LockTag::Row { tree: claim.table.id(), row: claim.id }, claim.mode.queue_mode());
        }
        if claim.mode == RowLockMode::KeyShare { verdict } else { self.at_isolation_level(verdict?) }
    }

    #[inline]
    fn pursue(&mut self, claim: Claim<'_>, is_queued: &mut bool) -> Result<Verdict> {
        let Claim { table, id, mode, action, .. } = claim;
        let key = row_key(id);
        loop {
            let purpose = match action {
                Action::Put { .. } => self.prepare_to_change(table).map(|()| Purpose::Change)?,
                Action::Lock { .. } => self.assign_xid().map(|_| Purpose::Finish)?,
            };
            let leaf = self.recent_leaves.write(table, id, purpose)?;
            match (self.survey(claim, &leaf), action) {
                (Ok(Prospect::Gone(verdict)), _) => return Ok(verdict),
                (Ok(Prospect::Moved), _) if self.isolation > Isolation::ReadCommitted => return Ok(Verdict::Updated),
                (Ok(Prospect::Moved), _) => bail!(
                    T_R_SERIALIZATION_FAILURE,
                    "tuple to be locked was already moved to another partition due to concurrent update"
                ),
                (Ok(Prospect::Free { is_stale: false, .. }), Action::Put { flags, body }) => {
                    let pieces = match leaf.value().map(Version::of) {
                        Some((old, body)) => large::pieces(old, body)?,
                        None => None,
                    };
                    if self.put(table, leaf, &key, flags, body)? {
                        if let Some(old) = pieces {
                            self.delete_pieces(table, old)?;
                        }
                        return Ok(Verdict::Done);
                    }
                }
                (Ok(Prospect::Free { is_stale, is_held }), _) => {
                    if !is_held {
                        self.add_row_lock(claim)?;
                    }
                    return Ok(if is_stale { Verdict::Updated } else { Verdict::Done });
                }
                (Ok(Prospect::Taken { .. }), Action::Lock { wait: false }) => return Ok(Verdict::Busy),
                (Ok(Prospect::Taken { holder, is_upgrade }), _) => {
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
                (Err(spilled), _) => {
                    drop(leaf);
                    self.load_spilled(spilled)?;
                }
            }
        }
    }

    #[inline]
    fn survey(&mut self, claim: Claim<'_>, leaf: &WritableLeaf<'_>) -> Result<Prospect, Spilled> {
        let Some((version, _)) = leaf.value().map(Version::of) else { return Ok(Prospect::Gone(Verdict::Deleted)) };
        let core = self.core();
        let explicit = core.locks.rows.examine(&core.slots, (claim.table.id(), claim.id), self.id, claim.mode);
        let written = if version.has(Version::KEY_CHANGED) { RowLockMode::Update } else { RowLockMode::NoKeyUpdate };
        let (own, is_stale) = match self.writer_of(version)? {
            Writer::Me
                if version.has(Version::DELETED) || claim.snapshot.is_some_and(|s| !self.sees_own(version, s)) =>
            {
                return Ok(Prospect::Gone(Verdict::ChangedByMe));
            }
            Writer::Me => (explicit.own.max(Some(written)), false),
            Writer::Running(holder) if written.conflicts_with(claim.mode) => {
                return Ok(Prospect::Taken { holder, is_upgrade: explicit.own.is_some() });
            }
            // Only KEY SHARE gets here, and its caller looks at what lies under this version.
            Writer::Running(_) => (explicit.own, true),
            Writer::Committed(status) => {
                self.depend_on(status);
                if version.has(Version::DELETED) {
                    return Ok(if version.has(Version::MOVED) {
                        Prospect::Moved
                    } else {
                        Prospect::Gone(Verdict::Deleted)
                    });
                }
                (explicit.own, claim.snapshot.is_some_and(|snapshot| !self.sees_committed(version, status, snapshot)))
            }
        };
        Ok(match explicit.blocker {
            Some(holder) => Prospect::Taken { holder, is_upgrade: own.is_some() },
            None => Prospect::Free { is_stale, is_held: own >= Some(claim.mode) },
        })
    }

    fn add_row_lock(&mut self, Claim { table, id, mode, .. }: Claim<'_>) -> Result<()> {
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
            && !self.sees(version, snapshot)?
        {
            if version.has(Version::KEY_CHANGED) {
                return Ok(true);
            }
            next = self.core().scratch.version_before(version, None)?;
        }
        Ok(false)
    }
}
