//! Two-phase commit. Storage keeps a prepared transaction, with a [`PreparedNote`] of what the session knew about it.

use base::codec::{Put, Reader};
use base::{Oid, Result, bail, error};
use catalog::{CatalogStore, TransactionAccess, VirtualTable};
use storage::{Engine, LockTag, PreparedInfo};
use types::{Type, Value};

use crate::context::Context;

const MAX_NAME_BYTES: usize = 199;

pub(crate) struct PreparedNote {
    pub database: Oid,
    owner: Oid,
    prepared_at: i64,
    /// Its DDL.
    pub changes: Vec<u8>,
}

impl PreparedNote {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_u32(self.database.0);
        bytes.put_u32(self.owner.0);
        bytes.put_u64(self.prepared_at as u64);
        bytes.put(&self.changes);
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<PreparedNote> {
        let mut reader = Reader::new(bytes);
        Ok(PreparedNote {
            database: Oid(reader.u32()?),
            owner: Oid(reader.u32()?),
            prepared_at: reader.u64()? as i64,
            changes: reader.rest().to_vec(),
        })
    }
}

/// Keeps the OIDs that prepared transactions have taken from being given out again. It runs at the start, and so also proves
/// that each note can be read.
pub(crate) fn reserve_oids(engine: &Engine, store: &CatalogStore) -> Result<()> {
    engine.prepared().iter().try_for_each(|prepared| store.reserve_oids(&PreparedNote::decode(&prepared.note)?.changes))
}

pub(crate) fn list(engine: &Engine) -> impl Iterator<Item = (PreparedInfo, PreparedNote)> {
    engine
        .prepared()
        .into_iter()
        .filter_map(|prepared| PreparedNote::decode(&prepared.note).ok().map(|note| (prepared, note)))
}

impl Context {
    /// After an error, the caller must roll back.
    pub fn prepare_transaction(&mut self, name: &str) -> Result<()> {
        triggers::fire_at_commit(self)?;
        self.close_own_cursors()?;
        let limit = self.settings.current.max_prepared();
        let obstacle = match () {
            _ if name.len() > MAX_NAME_BYTES => {
                bail!(INVALID_PARAMETER_VALUE, "transaction identifier \"{name}\" is too long")
            }
            _ if limit == 0 => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "prepared transactions are disabled"),
            _ if self.uses_temporary && self.has_used_temporary() => Some("operated on temporary objects"),
            _ if self.transaction.exports > 0 => Some("exported snapshots"),
            _ => (self.notifier.has_requests()).then_some("executed LISTEN, UNLISTEN, or NOTIFY"),
        };
        if let Some(obstacle) = obstacle {
            bail!(FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has {obstacle}");
        }
        let (database, owner) = (self.catalog.current().current_database(), self.identity.current);
        let note = PreparedNote {
            database,
            owner,
            prepared_at: types::datetime::clock(),
            changes: self.catalog.encode_changes(),
        };
        self.txn.prepare(name, &note.encode(), limit)?;
        self.catalog.rollback();
        Ok(())
    }

    /// Whether the transaction has used a temporary object. Its locks tell, even if the object has been dropped since.
    fn has_used_temporary(&self) -> bool {
        let current = self.catalog.current();
        let is_temporary = |oid: Oid| {
            [current, &self.catalog.committed()].iter().any(|catalog| {
                let schema = catalog.object(oid).and_then(|object| object.schema()).unwrap_or(oid);
                catalog.schema(schema).is_some_and(|schema| schema.is_temporary())
            })
        };
        self.txn.locked().any(|tag| match tag {
            LockTag::Table { table, .. } => is_temporary(table),
            LockTag::Object { id, .. } => u32::try_from(id).is_ok_and(|id| is_temporary(Oid(id))),
            _ => false,
        })
    }

    /// Returns the command tag.
    pub fn finish_prepared(&mut self, name: &str, commits: bool) -> Result<&'static str> {
        let tag = if commits { "COMMIT PREPARED" } else { "ROLLBACK PREPARED" };
        if self.is_in_transaction_block() {
            bail!(ACTIVE_SQL_TRANSACTION, "{tag} cannot run inside a transaction block");
        }
        let (catalog, role, store) = (self.catalog.current(), self.identity.current, &self.slot.cluster.catalog);
        self.txn.finish_prepared(name, |txn, note| {
            let note = PreparedNote::decode(note)?;
            if note.owner != role && !catalog.is_superuser(role) {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied to finish prepared transaction");
            } else if note.database != catalog.current_database() {
                return Err(error!(FEATURE_NOT_SUPPORTED, "prepared transaction belongs to another database")
                    .hint("Connect to the database where the transaction was prepared to finish it."));
            } else if commits {
                return store.commit_prepared(txn, &note.changes);
            }
            txn.rollback();
            Ok(())
        })?;
        Ok(tag)
    }
}

pub(crate) static PG_PREPARED_XACTS: VirtualTable = VirtualTable::of_session(
    Oid(12090),
    "pg_prepared_xacts",
    &[
        ("transaction", Type::XID),
        ("gid", Type::TEXT),
        ("prepared", Type::TIMESTAMPTZ),
        ("owner", Type::NAME),
        ("database", Type::NAME),
    ],
);

pub(crate) fn pg_prepared_xacts(cx: &mut Context, values: &mut Vec<Value>) -> Result<()> {
    for (prepared, note) in list(cx.txn.engine()) {
        values.extend([executor::xmin(prepared.xid).into(), prepared.name.into(), note.prepared_at.into()]);
        values.extend(
            [note.owner, note.database].map(|oid| Value::from(cx.catalog.current().object(oid).map(|it| it.name()))),
        );
    }
    Ok(())
}
