//! The DDL of a prepared transaction, which must outlast its session and the server.

use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Oid, Result, RowId, Xid};
use storage::Txn;

use crate::snapshot::Change;
use crate::{CatalogStore, CatalogTxn, Object, stored};

impl CatalogTxn {
    pub fn encode_changes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for change in &self.changes {
            match change {
                Change::Put { scope, object, row, .. } => {
                    bytes.put_varint(row.0);
                    bytes.put_counted(&stored::encode(*scope, object));
                }
                // No row has the id zero.
                Change::Remove { scope, oid } => {
                    for number in [0, scope.0, oid.0] {
                        bytes.put_varint(number.into());
                    }
                }
            }
        }
        bytes
    }
}

fn decode(bytes: &[u8]) -> Result<Vec<Change>> {
    let (mut reader, mut changes) = (Reader::new(bytes), Vec::new());
    while !reader.is_empty() {
        changes.push(match reader.varint()? {
            0 => Change::Remove { scope: Oid(reader.varint_as()?), oid: Oid(reader.varint_as()?) },
            row => stored::decode(reader.counted()?).map(|(scope, object)| Change::Put {
                scope,
                object,
                row: RowId(row),
                writer: Xid(0),
            })?,
        });
    }
    Ok(changes)
}

/// The indexes that a prepared transaction has made or changed.
pub fn indexes_in(changes: &[u8]) -> Vec<Arc<crate::Index>> {
    let index = |change| if let Change::Put { object: Object::Index(index), .. } = change { Some(index) } else { None };
    decode(changes).into_iter().flatten().filter_map(index).collect()
}

impl CatalogStore {
    /// Keeps the OIDs that a recovered transaction has taken from being given out again.
    pub fn reserve_oids(&self, changes: &[u8]) -> Result<()> {
        for change in decode(changes)? {
            if let Change::Put { object, .. } = change {
                self.reserve_oids_of(&object);
            }
        }
        Ok(())
    }

    pub fn commit_prepared(&self, txn: &mut Txn, changes: &[u8]) -> Result<()> {
        let mut changes = decode(changes)?;
        let engine = txn.engine().clone();
        let before = self.newest();
        if changes.is_empty() {
            return txn.commit();
        }
        let xid = txn.assign_xid()?;
        let _publication = self.announce_publication();
        txn.commit_with(|lsn| {
            // `built_at` is not stored, so an index with a new tree is taken to be readable only from this commit on.
            for change in &mut changes {
                crate::txn::stamp_constraints(change, &before, engine.snapshot_number());
                let Change::Put { scope, object, writer, .. } = change else { continue };
                *writer = xid;
                match (before.seen_from(*scope).object(object.oid()), object) {
                    (Some(Object::Index(old)), Object::Index(new)) if old.tree == new.tree => {
                        Arc::make_mut(new).built_at = old.built_at
                    }
                    (_, Object::Index(new)) => Arc::make_mut(new).built_at = engine.snapshot_number(),
                    _ => {}
                }
            }
            self.publish(&changes, lsn, true);
        })
    }
}
