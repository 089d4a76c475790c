//! The keys of a table that have been written while it is being copied, so that the copy can catch up.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use base::{Result, bail};
use runtime::Mutex;
use smallvec::SmallVec;

/// Each takes about 40 bytes. A writer cannot fail for the copy's sake, so past this the copy fails instead.
const MAX_KEYS: usize = 20_000_000;

/// A row's key, or a chunk's.
pub(crate) type TableKey = SmallVec<[u8; 16]>;

#[derive(Default)]
pub(crate) struct ChangedKeys {
    /// Lets a write skip the mutex. The leaf's latch orders it.
    is_watched: AtomicBool,
    keys: Mutex<BTreeSet<TableKey>>,
}

impl ChangedKeys {
    pub fn watch(&self, is_watched: bool) {
        self.is_watched.store(is_watched, SeqCst);
        let _noted = std::mem::take(&mut *self.keys.lock());
    }

    /// Call it under the leaf's latch or just after, and before the write can commit.
    #[inline]
    pub fn note(&self, key: &[u8]) {
        if self.is_watched.load(Relaxed) {
            self.add(key);
        }
    }

    #[cold]
    fn add(&self, key: &[u8]) {
        let mut keys = self.keys.lock();
        if keys.len() < MAX_KEYS {
            keys.insert(key.into());
        }
    }

    pub fn take(&self) -> Result<BTreeSet<TableKey>> {
        let keys = std::mem::take(&mut *self.keys.lock());
        if keys.len() == MAX_KEYS {
            bail!(OUT_OF_MEMORY, "more than {MAX_KEYS} rows of the table have changed while it was being rewritten");
        }
        Ok(keys)
    }
}
