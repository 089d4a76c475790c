//! Whether the data is safe: the disk, the archive, the last backup, and damage.

use std::sync::Arc;
use std::time::Duration;

use base::{Error, Oid, Result, RowId, Severity};
use storage::{ArchiveState, SkippedRows};
use types::{Env, Type, Value};

use crate::Cluster;
use crate::context::Context;

/// A table grows by up to 16 MB at a time, and so does the WAL.
const MIN_FREE_BYTES: u64 = 32 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Health {
    pub is_disk_full: bool,
    pub archive: ArchiveState,
    pub has_archive_gap: bool,
    pub last_backup_age: Option<Duration>,
    /// Tables and indexes.
    pub damaged: usize,
}

impl Health {
    pub fn is_good(&self) -> bool {
        !self.is_disk_full
            && !matches!(self.archive, ArchiveState::Failing(_))
            && !self.has_archive_gap
            && self.damaged == 0
    }
}

impl Cluster {
    pub fn health(&self) -> Health {
        let engine = &self.engine;
        let folders = [self.sources.data_directory.join("trees"), self.sources.data_directory.join("log")];
        let mut folders = folders.into_iter().chain(engine.tablespaces().into_values());
        // Some file systems have no size at all.
        let is_full = |disk: rustix::fs::StatVfs| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < MIN_FREE_BYTES;
        let lacks_room = runtime::blocking(|| folders.any(|folder| rustix::fs::statvfs(&folder).is_ok_and(is_full)));
        let age = |micros| Duration::from_micros(storage::unix_micros().saturating_sub(micros));
        Health {
            is_disk_full: lacks_room || engine.check_writable().is_err(),
            archive: engine.archive_state(),
            has_archive_gap: engine.has_archive_gap(),
            last_backup_age: engine.last_backup_micros().map(age),
            damaged: engine.damaged_trees().len(),
        }
    }

    /// Marks each index invalid that recovery or a rollback has had to give up on. Call it now and then.
    pub fn invalidate_damaged_indexes(self: &Arc<Self>) {
        let condemned = self.engine.damaged_trees().into_iter().filter(|tree| tree.is_condemned());
        let condemned = Vec::from_iter(condemned.map(|tree| tree.id()));
        if condemned.is_empty() {
            return;
        }
        let (_epoch_guard, newest) = (types::EpochGuard::take(), self.catalog.newest());
        for database in newest.databases() {
            let catalog = newest.seen_from(database.oid);
            for index in catalog.indexes().filter(|it| !it.is_damaged && it.trees().any(|id| condemned.contains(&id))) {
                // Until this works, whoever uses the index gets an error.
                if self.mark_damaged(database.oid, index.oid).is_ok() {
                    let name = catalog.describe_stored("index", index.schema, &index.name);
                    tracing::error!("{name} is damaged, and is marked invalid. Run REINDEX on it");
                }
            }
        }
    }

    fn mark_damaged(self: &Arc<Self>, database: Oid, index: Oid) -> Result<()> {
        self.maintain(database, |host| {
            host.txn().set_lock_timeouts(Some(LOCK_TIMEOUT), LOCK_TIMEOUT);
            commands::upgrade::mark_damaged(host, index)
        })
    }
}

impl Context {
    /// Warns of what scans have passed over under `zero_damaged_pages`.
    #[cold]
    pub fn report_losses(&mut self) {
        for SkippedRows { tree, rows, is_lost, cause } in self.txn.losses().map(std::mem::take).unwrap_or_default() {
            let ctid = |id: RowId| Type::TID.def().to_text(&Value::Int(id.0 as i64), self).unwrap_or_default();
            let last = if rows.end == RowId(u64::MAX) { "the end".into() } else { ctid(RowId(rows.end.0 - 1)) };
            // A rewrite has given the table another tree by now.
            let catalogs = [self.catalog.current(), &self.catalog.committed()];
            let table = catalogs.iter().find_map(|it| it.tables().find(|table| table.tree() == Some(tree)));
            let table = table.map_or_else(String::new, |table| format!(" of table \"{}\"", table.name));
            let message = match is_lost {
                _ if rows.is_empty() => format!("{cause}; it held only pieces of large rows{table}"),
                true => format!("{cause}; any rows{table} from ctid {} to {last} are left out", ctid(rows.start)),
                false => format!("{cause}; the rows{table} that it led to were found without it"),
            };
            self.notice(Error::new(cause.code, message).severity(Severity::Warning));
        }
    }
}
