//! What the server's settings decide.

use std::time::Duration;

use pager::DirectIo;

use crate::Archiving;

#[derive(Clone, Debug)]
pub struct Config {
    /// `shared_buffers`
    pub pool_bytes: u64,
    /// How many [`crate::Txn`]s may exist at once.
    pub max_txns: usize,
    /// `max_wal_size`
    pub max_wal_bytes: u64,
    pub checkpoint_timeout: Duration,
    pub checkpoint_completion_target: f64,
    /// `checkpoint_flush_after`: after how many bytes write-back is started. Zero leaves that to the operating system.
    pub checkpoint_flush_after_bytes: u64,
    pub bgwriter_flush_after_bytes: u64,
    pub checkpoint_sort: bool,
    /// Whether the background writer keeps a free list.
    pub free_list: bool,
    pub direct_io: DirectIo,
    /// What the pool shares with the operating system's cache.
    pub memory_bytes: u64,
    pub group_update: bool,
    /// `transaction_buffers`. Zero sizes it from the pool.
    pub commit_log_bytes: u64,
    /// `wal_buffers`. Zero chooses a size.
    pub wal_buffer_bytes: u64,
    /// The size of the WAL's files, if the directory is new.
    pub wal_segment_bytes: u64,
    /// Whether to note which pages are in the pool, and load them again after a restart.
    pub autoprewarm: bool,
    /// How many predicate locks a thread's committed SERIALIZABLE transactions may hold, before the oldest are summarized.
    pub max_predicate_locks: usize,
    /// How many threads may run transactions at once.
    pub threads: usize,
    /// Whether the data directory is only being checked for damage: a lost file does not stop recovery, and no purge
    /// changes the trees.
    pub is_inspection: bool,
    /// `zero_damaged_pages`, as the server starts: whether it goes on without a page of a table that recovery needs.
    pub salvages: bool,
    pub archiving: Archiving,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            pool_bytes: 128 << 20,
            max_txns: 110,
            max_wal_bytes: 1 << 30,
            checkpoint_timeout: Duration::from_secs(300),
            checkpoint_completion_target: 0.9,
            checkpoint_flush_after_bytes: 256 << 10,
            bgwriter_flush_after_bytes: 0,
            checkpoint_sort: true,
            free_list: true,
            direct_io: DirectIo::Auto,
            memory_bytes: base::machine::memory_bytes() as u64,
            group_update: true,
            commit_log_bytes: 0,
            wal_buffer_bytes: 0,
            wal_segment_bytes: 16 << 20,
            autoprewarm: true,
            max_predicate_locks: 1 << 16,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            is_inspection: false,
            salvages: false,
            archiving: Archiving::Unknown,
        }
    }
}

impl Config {
    /// Removing an entry takes less than deleting it did, and few transactions do nothing else.
    pub(crate) fn purge_threads(&self) -> usize {
        self.threads.div_ceil(4).max(1)
    }

    /// What [`Config::commit_log_bytes`] comes to.
    pub fn effective_commit_log_bytes(&self) -> u64 {
        match self.commit_log_bytes {
            0 => (self.pool_bytes / 512).clamp(128 << 10, 8 << 20),
            bytes => bytes,
        }
    }

    /// What [`Config::wal_buffer_bytes`] comes to.
    pub fn effective_wal_buffer_bytes(&self) -> u64 {
        match self.wal_buffer_bytes {
            0 => (self.pool_bytes / 32).clamp(512 << 10, 4 << 20),
            bytes => bytes,
        }
    }
}
