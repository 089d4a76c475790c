//! Exported snapshots: `pg_export_snapshot` and SET TRANSACTION SNAPSHOT.

use base::{Error, Oid, Result, bail};
use foldhash::HashMap;
use runtime::Mutex;
use storage::{Isolation, Snapshot};
use types::Env;

use crate::context::Context;

/// The exported snapshots by name. An entry goes before its transaction ends.
#[derive(Default)]
pub(crate) struct Exports(Mutex<HashMap<String, (i32, Oid, Snapshot)>>);

impl Context {
    pub fn export_snapshot(&mut self) -> Result<String> {
        if self.transaction.has_savepoints() {
            bail!(ACTIVE_SQL_TRANSACTION, "cannot export a snapshot from a subtransaction");
        }
        let snapshot =
            self.stack.snapshot.map(|running| self.txn.retain(running)).unwrap_or_else(|| self.txn.snapshot());
        self.transaction.exports += 1;
        let name = format!("{:08X}-{:08X}-{}", self.backend_pid(), snapshot.number(), self.transaction.exports);
        self.slot
            .cluster
            .exports
            .0
            .lock()
            .insert(name.clone(), (self.backend_pid(), self.catalog.current().current_database(), snapshot));
        Ok(name)
    }

    #[inline]
    pub fn withdraw_exports(&mut self) {
        if std::mem::take(&mut self.transaction.exports) > 0 {
            self.slot.cluster.exports.0.lock().retain(|_, export| export.0 != self.backend_pid());
        }
    }

    pub fn import_snapshot(&mut self, name: &str) -> Result<()> {
        match self.txn.isolation() {
            _ if self.txn.has_snapshot() || self.transaction.has_savepoints() => {
                bail!(ACTIVE_SQL_TRANSACTION, "SET TRANSACTION SNAPSHOT must be called before any query")
            }
            Isolation::ReadCommitted => bail!(
                FEATURE_NOT_SUPPORTED,
                "a snapshot-importing transaction must have isolation level REPEATABLE READ"
            ),
            Isolation::Serializable => {
                return Err(Error::unsupported("importing a snapshot into a SERIALIZABLE transaction"));
            }
            Isolation::RepeatableRead => {}
        }
        match self.slot.cluster.exports.0.lock().get(name) {
            Some(&(_, database, snapshot)) if database == self.catalog.current().current_database() => {
                self.txn.adopt_snapshot(snapshot)
            }
            Some(_) => bail!(FEATURE_NOT_SUPPORTED, "cannot import a snapshot from a different database"),
            None if name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F' | b'-')) => {
                bail!(UNDEFINED_OBJECT, "snapshot \"{name}\" does not exist")
            }
            None => bail!(INVALID_PARAMETER_VALUE, "invalid snapshot identifier: \"{name}\""),
        }
        Ok(())
    }
}
