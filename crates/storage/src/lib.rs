//! Transactions over ordered maps of bytes. This is the interface only; the engine behind it follows.
#![allow(unused_variables, dead_code, clippy::all)]

use std::ops::Bound;
use std::path::Path;
use std::time::Duration;

use base::{Lsn, Oid, Result, RowId, TreeId, Xid};

pub const PAGE_BYTES: usize = 8192;
/// The longest index key. A longer one is refused with 54000.
pub const MAX_KEY_BYTES: usize = 3900;

/// What the server's settings decide. Build it with `..Config::default()`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `shared_buffers`
    pub pool_bytes: u64,
    /// How many `Txn`s may exist at once: `max_connections` and a few.
    pub max_txns: usize,
    pub max_wal_bytes: u64,
    pub checkpoint_timeout: Duration,
    pub checkpoint_completion_target: f64,
    /// Zero turns it off.
    pub checkpoint_flush_after_bytes: u64,
    pub bgwriter_flush_after_bytes: u64,
    /// `checkpoint_sort`
    pub checkpoint_sort: bool,
    /// `bgwriter_free_list`
    pub free_list: bool,
    /// `commit_group_update`
    pub group_update: bool,
    /// `transaction_buffers`; zero sizes it from the pool.
    pub commit_log_bytes: u64,
    /// `wal_buffers`; zero chooses a size.
    pub wal_buffer_bytes: u64,
}

/// An open data folder. Clones share it.
#[derive(Clone)]
pub struct Engine;

impl Engine {
    /// Creates, or opens and recovers, and locks the folder. A folder in use or not ours gets a one-line error. Other
    /// files (such as the password) may be put into the folder once this has returned.
    pub fn open(folder: &Path, config: Config) -> Result<Engine> { unimplemented!() }
    /// Writes a last checkpoint and stops the background work. Every `Txn` must have ended.
    pub fn close(&self) -> Result<()> { unimplemented!() }
    /// A handle for one session's transactions, one after the other. 53300 if there are too many.
    pub fn txn(&self) -> Result<Txn> { unimplemented!() }
    /// A table that exists from the start, for the catalog.
    pub fn system_table(&self) -> Tree { unimplemented!() }
    /// Takes a mutex: keep the handle in the catalog or the plan.
    pub fn tree(&self, id: TreeId) -> Result<Tree> { unimplemented!() }
    pub fn checkpoint(&self) -> Result<()> { unimplemented!() }
    /// The end of the log.
    pub fn current_lsn(&self) -> Lsn { unimplemented!() }
    pub fn temp_file(&self) -> Result<TempFile> { unimplemented!() }
}

/// Removed when dropped. Each call goes to an I/O thread, so move 64 kB or more at a time.
pub struct TempFile;

impl TempFile {
    /// Returns the offset at which the bytes begin.
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64> { unimplemented!() }
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> { unimplemented!() }
}

/// A table or an index. A cheap handle (an `Arc`).
#[derive(Clone, Debug)]
pub struct Tree;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeKind { Table, Index }

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TreeOptions {
    pub kind: TreeKind,
    pub logged: bool,
    /// Zero is the data folder itself.
    pub tablespace: Oid,
}

impl Tree {
    pub fn id(&self) -> TreeId { unimplemented!() }
    /// Pages allocated. One atomic load.
    pub fn pages(&self) -> u64 { unimplemented!() }
    /// From a few sampled descents: about a microsecond when they are cached.
    pub fn estimate_entries(&self) -> Result<u64> { unimplemented!() }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation { #[default] ReadCommitted, RepeatableRead }

/// Commits up to a number, and this transaction's changes up to a position. Valid until released or the transaction ends.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot;

impl Snapshot {
    /// Orders snapshots within one run of the server, and is never zero. An index serves only snapshots whose number is
    /// at least that of the snapshot that it was built from.
    pub fn number(&self) -> u64 { unimplemented!() }
}

#[derive(Clone, Copy, Debug)]
pub struct Savepoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode { AccessShare, RowShare, RowExclusive, ShareUpdateExclusive, Share, ShareRowExclusive, Exclusive, AccessExclusive }

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowLockMode { KeyShare, Share, NoKeyUpdate, Update }

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockTag {
    Table { database: Oid, table: Oid },
    /// Any other catalog object, or a name's hash.
    Object { database: Oid, class: Oid, id: u64 },
    /// `pair` tells the form with two 32-bit keys from the form with one 64-bit key.
    Advisory { database: Oid, key: u64, pair: bool },
    /// The queue for a row. Storage takes these itself.
    Row { tree: TreeId, row: RowId },
}

/// The answer to a write or lock of a row. At REPEATABLE READ, `Updated` and `Deleted` are error 40001.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Written or locked, and the snapshot's version was the newest.
    Done,
    /// A commit after the snapshot changed it. The row is now LOCKED for us and not written: read it with
    /// `get_locked`, recheck, and write again with `None` for the snapshot.
    Updated,
    Deleted,
    /// This transaction changed or deleted it after the snapshot was taken. Nothing was done.
    ChangedByMe,
    /// Only when told not to wait.
    Busy,
}

/// Dropping one whose transaction is open hands the rollback to the background.
pub struct Txn;

impl Txn {
    pub fn engine(&self) -> &Engine { unimplemented!() }
    /// There is no `begin`: a transaction starts with its first snapshot, lock or write. The level is kept until changed,
    /// and may change only while `!has_snapshot()`.
    pub fn set_isolation(&mut self, isolation: Isolation) { unimplemented!() }
    pub fn isolation(&self) -> Isolation { unimplemented!() }
    /// Whether this transaction has taken a snapshot with `snapshot`.
    pub fn has_snapshot(&self) -> bool { unimplemented!() }
    pub fn set_lock_timeouts(&mut self, lock_timeout: Option<Duration>, deadlock_timeout: Duration) { unimplemented!() }
    /// A statement's snapshot: new at READ COMMITTED, the transaction's first otherwise. It sees own changes so far.
    pub fn snapshot(&mut self) -> Snapshot { unimplemented!() }
    /// Sees every commit so far whatever the level: for index builds, validation and the catalog.
    pub fn latest_snapshot(&mut self) -> Snapshot { unimplemented!() }
    pub fn release(&mut self, snapshot: Snapshot) { unimplemented!() }
    pub fn xid(&self) -> Option<Xid> { unimplemented!() }
    pub fn assign_xid(&mut self) -> Result<Xid> { unimplemented!() }

    pub fn savepoint(&mut self) -> Savepoint { unimplemented!() }
    /// Undoes changes, and releases locks, made since. A failed statement is NOT undone by itself: the caller must
    /// follow any error with this or `rollback`.
    pub fn rollback_to(&mut self, savepoint: Savepoint) { unimplemented!() }
    pub fn rollback(&mut self) { unimplemented!() }
    /// Does not wait for the disk. After an error the caller must roll back.
    pub fn commit(&mut self) -> Result<()> { unimplemented!() }
    /// Calls `publish` with the commit's log position once it is visible, and before any lock is released.
    pub fn commit_with(&mut self, publish: impl FnOnce(Lsn)) -> Result<()> { unimplemented!() }
    /// Notes that the session has seen the effects of the commit at `lsn` (as through the catalog).
    pub fn observe(&mut self, lsn: Lsn) { unimplemented!() }
    /// The durability gate: parks until every commit that this handle made or observed is durable. Otherwise one compare.
    pub fn wait_until_durable(&mut self) { unimplemented!() }

    /// Held until the transaction ends or rolls back past it. Weak table locks, and repeats, cost a few nanoseconds.
    pub fn lock(&mut self, tag: LockTag, mode: LockMode) -> Result<()> { unimplemented!() }
    pub fn try_lock(&mut self, tag: LockTag, mode: LockMode) -> bool { unimplemented!() }

    /// Gone again if the transaction rolls back.
    pub fn create_tree(&mut self, options: TreeOptions) -> Result<Tree> { unimplemented!() }
    /// Takes effect at commit.
    pub fn drop_tree(&mut self, tree: &Tree) -> Result<()> { unimplemented!() }

    /// Replaces `row` with the visible version, and returns its writer; `None` if there is none.
    pub fn get(&mut self, table: &Tree, id: RowId, snapshot: &Snapshot, row: &mut Vec<u8>) -> Result<Option<Xid>> { unimplemented!() }
    /// The newest committed version, after `Verdict::Updated`.
    pub fn get_locked(&mut self, table: &Tree, id: RowId, row: &mut Vec<u8>) -> Result<Option<Xid>> { unimplemented!() }
    pub fn insert(&mut self, table: &Tree, row: &[u8]) -> Result<RowId> { unimplemented!() }
    /// Inserts rows under consecutive ids and returns the first. Whole pages are built and logged at once, so give it
    /// 256 kB or more at a time for COPY and INSERT ... SELECT. A small batch costs what single inserts do.
    pub fn insert_many(&mut self, table: &Tree, rows: &[&[u8]]) -> Result<RowId> { unimplemented!() }
    /// Waits for other writers. `key_changed`: a column of a unique index changes. No snapshot: we hold the row's lock.
    pub fn update(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>, row: &[u8], key_changed: bool) -> Result<Verdict> { unimplemented!() }
    pub fn delete(&mut self, table: &Tree, id: RowId, snapshot: Option<&Snapshot>) -> Result<Verdict> { unimplemented!() }
    pub fn lock_row(&mut self, table: &Tree, id: RowId, snapshot: &Snapshot, mode: RowLockMode, wait: bool) -> Result<Verdict> { unimplemented!() }

    /// Keys must be prefix-free: no whole key begins another. Write the row first, then its index entries.
    pub fn index_insert(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<()> { unimplemented!() }
    /// Inserts unless a live entry has this key, whose row it then returns. Waits for undecided writers of the key.
    pub fn index_insert_unique(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<Option<RowId>> { unimplemented!() }
    pub fn index_delete(&mut self, index: &Tree, key: &[u8], id: RowId) -> Result<()> { unimplemented!() }
}

/// Fills a new, empty index that this transaction created, from entries in (key, row id) order.
pub struct IndexLoader;

impl IndexLoader {
    pub fn new(index: &Tree) -> IndexLoader { unimplemented!() }
    pub fn push(&mut self, txn: &mut Txn, key: &[u8], id: RowId) -> Result<()> { unimplemented!() }
    pub fn finish(self, txn: &mut Txn) -> Result<()> { unimplemented!() }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction { #[default] Forward, Backward }

/// Reusable, and allocates nothing once warm. It holds no latch or tree: pass the same tree and snapshot to each `next`.
#[derive(Default)]
pub struct Cursor;

pub struct Entry<'a> {
    pub id: RowId,
    /// A table's row, or an index's key without the row id.
    pub bytes: &'a [u8],
    /// The row's last writer. Not kept for index entries.
    pub writer: Xid,
}

impl Cursor {
    pub fn open_table(&mut self) { unimplemented!() }
    /// Bounds are key prefixes: `Included(k)` takes in every key that begins with `k`, and `Excluded(k)` leaves them all out.
    /// A point look-up is `Included(k)` twice, and costs one descent.
    pub fn open_index(&mut self, lower: Bound<&[u8]>, upper: Bound<&[u8]>, direction: Direction) { unimplemented!() }
    pub fn next(&mut self, txn: &mut Txn, tree: &Tree, snapshot: &Snapshot) -> Result<Option<Entry<'_>>> { unimplemented!() }
}
