//! The storage engine: transactions over B+trees of bytes. Nothing here knows SQL.
//!
//! An [`Engine`] is an open data directory. Each session has a [`Txn`], through which it reads and writes [`Tree`]s.
//!
//! | To learn | Read | In PostgreSQL |
//! | --- | --- | --- |
//! | How MVCC works here | `mvcc/mod.rs` | |
//! | Which version of a row a snapshot sees | `txn/visibility.rs` | `heapam_visibility.c` |
//! | How a snapshot is taken | `txn/snapshot.rs`, `mvcc/slots.rs` | `procarray.c` |
//! | What became of a transaction | `mvcc/commit_log.rs`, `mvcc/group_update.rs`, the crate `clog` | `clog.c` |
//! | How dead versions go | `mvcc/purge.rs` | VACUUM |
//! | How a large DELETE spares the indexes | `mvcc/deletion_vector.rs` | `ambulkdelete` |
//! | How a row is written and locked | `txn/rows.rs`, `txn/write.rs` | `heapam.c` |
//! | How a large value is stored | `txn/large_value.rs` | TOAST |
//! | How a transaction is rolled back | `txn/rollback.rs` | |
//! | How a table is rewritten beside its writers | `txn/table_copy.rs` | |
//! | How a B+tree is searched and split | `btree/descent.rs`, `btree/split_merge.rs` | `nbtree` |
//! | Crash recovery, after ARIES | `recovery/mod.rs` | `xlogrecovery.c` |
//! | Checkpoints | `recovery/checkpointer.rs` | `checkpointer.c` |
//! | How a torn page is repaired | `double_write.rs` of the crate `pager` | full-page writes |
//! | Locks and deadlocks | `locks/` | `lock.c`, `deadlock.c` |
//! | SERIALIZABLE | `ssi/` | `predicate.c` |
//!
//! ST1. An entry is changed in place, and its old bytes go to an undo record. A snapshot that must not see the change
//!      applies that record to its own copy.
//! ST2. An entry's header names its last writer. While that transaction runs, the header is the entry's lock.
//! ST3. A commit is visible, and its locks are gone, before it is durable (early lock release). Each `Txn` remembers the
//!      newest commit that it has made or seen, and [`Txn::wait_until_durable`] stands between that and the client.
//! ST4. A change makes room first (frames, file space, undo, WAL), and only then latches, checks and applies.
//!
//! Latch order: a tree's structure, its pages (BT2), a scratch page, the commit log's latch, then any mutex.

mod backup;
mod btree;
mod config;
mod cursor;
mod data_directory;
mod engine;
mod locks;
mod monitor;
mod mvcc;
mod prewarm;
mod recovery;
mod resets;
mod ssi;
mod temp;
mod txn;

pub use backup::archive::{Archive, ArchiveState, Archiving};
pub use backup::restore::{RecoveryTarget, Restoration, WalScan};
pub use backup::{Backup, BackupLabel, WalPiece, unix_micros};
pub use btree::{Lookup, MAX_PREFETCHED_LOOKUPS, prefetch_lookups};
pub use btree::{MAX_PREFETCHED_ROWS, Tree, TreeKind, TreeOptions, Upkeep, Usage, UsageCounter};
pub use config::Config;
pub use cursor::{Cursor, Direction, Entry};
pub use engine::Engine;
pub use locks::{LockInfo, LockMode, LockTag, RowLockMode};
pub use monitor::{BufferInfo, ControlInfo, OldestSnapshot, Stats};
pub use mvcc::commit_log::CommitLogStats;
pub use mvcc::deletion_vector::RowSet;
pub use mvcc::outcomes::TxnOutcome;
pub use pager::{Cause as WriteCause, DeviceProgress, DirectIo, PAGE_BYTES, Warming};
pub use recovery::checkpointer::CheckpointStats;
pub use recovery::control_file::TimelineBranch;
pub use recovery::damage::SkippedRows;
pub use resets::{EngineCounts, SinceReset, StatsGroup};
pub use temp::TempFile;
pub use txn::MAX_SUMMARY_BYTES;
pub use txn::{
    Backdating, InProgressWriter, IndexLoader, Isolation, LARGE_VALUE_BLOCK_BYTES, MAX_BATCH_ROWS, MAX_KEY_BYTES,
    Neighbour, PreparedInfo, Savepoint, SequenceState, Snapshot, TableCopy, Txn, WriteOutcome, XidSnapshot,
    index_entry,
};
