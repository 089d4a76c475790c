//! One session's transactions, one after the other.
//!
//! There is no `begin`: a transaction starts with its first snapshot, lock or write. A statement that fails is not undone
//! by itself. The caller follows any error with [`Txn::rollback_to`] or [`Txn::rollback`].

mod bulk;
mod bulk_delete;
mod commit;
mod ids;
mod index;
mod large_value;
mod locking;
mod prepared;
mod rewrite;
mod rollback;
mod rows;
mod sequence;
mod serializable;
mod snapshot;
mod summary;
mod table_copy;
mod toast;
mod visibility;
mod write;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use base::{Lsn, Result, RowId, TreeId, Xid};
pub use bulk::{IndexLoader, MAX_BATCH_ROWS};
pub use commit::Savepoint;
pub(crate) use ids::Ids;
pub use index::{InProgressWriter, MAX_KEY_BYTES, Neighbour, index_entry};
pub use large_value::LARGE_VALUE_BLOCK_BYTES;
use locking::HeldLocks;
pub use prepared::PreparedInfo;
pub(crate) use prepared::PreparedTxns;
pub use rewrite::Backdating;
pub(crate) use rewrite::Rewrite;
pub(crate) use rollback::{Rollback, Rollbacks};
pub use rows::WriteOutcome;
pub(crate) use sequence::CachedSequence;
pub use sequence::SequenceState;
pub use snapshot::{Isolation, Snapshot, XidSnapshot};
pub use summary::MAX_SUMMARY_BYTES;
pub use table_copy::TableCopy;

use crate::btree::{LeafHints, Tree};
use crate::engine::{Core, Engine};
use crate::locks::RowLockMode;
use crate::mvcc::commit_log::Csn;
use crate::mvcc::slots::{Slot, SlotId};
use crate::mvcc::undo::UndoLog;
use crate::ssi::SerializableTxn;

/// A session's handle on the engine. If it is dropped while its transaction is open, the purge task rolls that back.
pub struct Txn {
    engine: Engine,
    id: SlotId,
    slot: Arc<Slot>,
    role: Role,
    isolation: Isolation,
    is_read_only: bool,
    lock_timeout: Option<Duration>,
    deadlock_timeout: Duration,
    logs_waits: bool,
    /// What scans have passed over, if they may pass over damage.
    pub(crate) losses: Option<Vec<crate::SkippedRows>>,
    /// The newest commit that the session has made or seen.
    observed: Lsn,

    xid: Option<Xid>,
    has_snapshot: bool,
    last_index_build: Option<crate::mvcc::undo::UndoPosition>,
    /// Above READ COMMITTED, the snapshot that all statements share.
    first_snapshot: Option<Snapshot>,
    may_see_duplicates: bool,
    /// The trees that have replaced ones which that snapshot has read.
    replacements: Vec<base::TreeId>,
    /// The CSNs of the snapshots that have not been released, in order.
    snapshots: Vec<Csn>,
    /// The transaction's state in SSI: at SERIALIZABLE, from the first snapshot on.
    serializable: Option<Arc<SerializableTxn>>,
    /// Whether the transaction must also find the entries that came and went after its snapshot, which purge would
    /// otherwise remove. SSI needs them to detect conflicts.
    watches_all: bool,
    undo: UndoLog,
    writes: Writes,
    locks: HeldLocks,
    row_locks: Vec<(TreeId, RowId, RowLockMode)>,

    leaf_hints: LeafHints,
    /// This buffer and those after it are reused, so that a write allocates nothing.
    record: Vec<u8>,
    undo_body: Vec<u8>,
    key: Vec<u8>,
    fence: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Session,
    /// The session has gone, and the purge task will roll the transaction back.
    Orphan,
    /// The placeholder that `drop` leaves behind when it moves an orphan out.
    MovedOut,
    /// The transaction waits for COMMIT PREPARED or ROLLBACK PREPARED, if need be in a later run.
    Prepared,
}

/// What the end of a transaction must know about its writes.
#[derive(Default)]
struct Writes {
    logged: bool,
    has_deletes: bool,
    /// About how many entries a rollback would have to undo.
    entries: u64,
    /// About how much WAL a rollback would append, and how much of that the WAL has set aside.
    rollback_bytes: u64,
    set_aside_bytes: u64,
    /// Trees that go if the transaction rolls back, and those that go if it commits.
    created: Vec<Tree>,
    dropped: Vec<Tree>,
    /// Trees whose creation has been rolled back, so that they go however the transaction ends.
    to_remove: Vec<Tree>,
}

impl Txn {
    pub(crate) fn new(engine: Engine) -> Result<Txn> {
        let (id, slot) = engine.0.slots.claim()?;
        Ok(Txn::in_slot(engine, id, slot, Role::Session))
    }

    fn in_slot(engine: Engine, id: SlotId, slot: Arc<Slot>, role: Role) -> Txn {
        Txn {
            engine,
            id,
            slot,
            role,
            isolation: Isolation::default(),
            is_read_only: false,
            lock_timeout: None,
            deadlock_timeout: Duration::from_secs(1),
            logs_waits: false,
            losses: None,
            observed: Lsn(0),
            xid: None,
            has_snapshot: false,
            last_index_build: None,
            first_snapshot: None,
            may_see_duplicates: false,
            replacements: Vec::new(),
            snapshots: Vec::new(),
            serializable: None,
            watches_all: false,
            undo: UndoLog::default(),
            writes: Writes::default(),
            locks: HeldLocks::default(),
            row_locks: Vec::new(),
            leaf_hints: LeafHints::default(),
            record: Vec::new(),
            undo_body: Vec::new(),
            key: Vec::new(),
            fence: Vec::new(),
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        &self.engine.0
    }

    /// The number by which lists of locks and reports of deadlocks name this session.
    pub fn set_label(&mut self, label: u32) {
        self.slot.label.store(label, Relaxed);
    }

    /// `zero_damaged_pages`: whether a scan of a table passes over what it cannot read.
    pub fn skip_damaged_pages(&mut self, is_on: bool) {
        self.losses = is_on.then(|| self.losses.take().unwrap_or_default());
    }

    #[inline]
    pub fn losses(&mut self) -> Option<&mut Vec<crate::SkippedRows>> {
        self.losses.as_mut()
    }

    pub fn xid(&self) -> Option<Xid> {
        self.xid
    }

    /// Returns the transaction's id, and assigns one if need be. Only a transaction that writes, or asks, gets an id.
    #[inline]
    pub fn assign_xid(&mut self) -> Result<Xid> {
        if let Some(xid) = self.xid {
            return Ok(xid);
        }
        let xid = self.core().commit_log.begin(self.id)?;
        self.slot.xid.store(xid.0, Release);
        if let Some(serializable) = &self.serializable {
            self.core().ssi.register_writer(serializable, xid);
        }
        Ok(*self.xid.insert(xid))
    }

    /// Notes that the session has seen the effects of the commit at `lsn`.
    #[inline]
    pub fn observe(&mut self, lsn: Lsn) {
        self.observed = self.observed.max(lsn);
    }

    /// Parks until no crash can take back a commit that this session has made or seen.
    #[inline]
    pub fn wait_until_durable(&mut self) {
        if self.observed != Lsn(0) {
            // Like `commit_siblings`: the flush may wait until a third of the open writers are waiting for it, which leaves
            // enough of them to keep the workers busy. A transaction that still holds locks would hold up others, so it
            // asks for no delay.
            let group_size = || if self.xid.is_some() { 0 } else { self.core().commit_log.open_writers() as usize / 3 };
            self.core().wal.flush_in_group(self.observed, group_size);
            debug_assert!(self.core().wal.durable() >= self.observed, "ST3: a client is shown only durable commits");
            self.observed = Lsn(0);
        }
    }
}

impl Drop for Txn {
    fn drop(&mut self) {
        match self.role {
            Role::Session if self.xid.is_some() => {
                let husk = Txn::in_slot(self.engine.clone(), self.id, self.slot.clone(), Role::MovedOut);
                let mut orphan = std::mem::replace(self, husk);
                orphan.role = Role::Orphan;
                self.core().purge.adopt(orphan);
            }
            Role::Session | Role::Orphan | Role::Prepared if self.xid.is_none() => {
                self.release_all();
                self.unlock_all_for_session();
                let pages = Vec::from_iter(self.undo.take_tail());
                self.core().purge.free_later(self.core().commit_log.visible(), pages);
                self.slot.label.store(0, Relaxed);
                self.core().slots.vacate(self.id);
            }
            // The engine has stopped. Recovery will see to it.
            _ => {}
        }
    }
}
