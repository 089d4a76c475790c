//! `pg_locks`.

use base::{Oid, RowId, Xid};
use catalog::Catalog;
use storage::{Engine, LockInfo, LockTag};

use crate::declare::{NO_OID, NULL, virtual_table};
use crate::statistics::tree_owners;

/// What is locked, in PostgreSQL's terms.
#[derive(Default)]
struct LockedObject {
    kind: &'static str,
    database: Option<Oid>,
    relation: Option<Oid>,
    row: Option<RowId>,
    transaction: Option<Xid>,
    /// `classid`, `objid` and `objsubid`.
    object: Option<(Oid, Oid, i16)>,
}

fn locks(catalog: &Catalog, engine: &Engine) -> impl Iterator<Item = (LockedObject, LockInfo)> {
    let mut owners = None;
    engine.locks().into_iter().map(move |lock| {
        let of = |kind, database| LockedObject { kind, database, ..LockedObject::default() };
        let target = match lock.tag {
            LockTag::Table { database, table } => {
                LockedObject { relation: Some(table), ..of("relation", Some(database)) }
            }
            LockTag::Object { database, id, .. } => {
                let class = u32::try_from(id)
                    .ok()
                    .and_then(|id| catalog.seen_from(database).object(Oid(id)).map(crate::class_of))
                    .unwrap_or(NO_OID);
                LockedObject { object: Some((class, Oid(id as u32), 0)), ..of("object", Some(database)) }
            }
            LockTag::Advisory { database, key, pair } => {
                let object = Some((Oid((key >> 32) as u32), Oid(key as u32), 1 + i16::from(pair)));
                LockedObject { object, ..of("advisory", Some(database)) }
            }
            LockTag::Row { tree, row } => {
                let owner = owners.get_or_insert_with(|| tree_owners(catalog)).get(&tree).copied();
                let relation = owner.map(|owner| owner.relation);
                LockedObject { relation, row: Some(row), ..of("tuple", owner.map(|owner| owner.database)) }
            }
            LockTag::Transaction(xid) => {
                LockedObject { transaction: (xid != Xid(0)).then_some(xid), ..of("transactionid", None) }
            }
        };
        (target, lock)
    })
}

virtual_table! {
    PG_LOCKS = view "pg_locks" 12073, keys [];
    |catalog, _, engine| for (target, lock) in locks(catalog, engine) => {
        locktype: TEXT = target.kind,
        database: OID = target.database,
        relation: OID = target.relation,
        page: INT4 = target.row.map(|row| (row.0 >> 16) as i32),
        tuple: INT2 = target.row.map(|row| row.0 as i16),
        virtualxid: TEXT = NULL,
        transactionid: XID = target.transaction.map(|xid| i64::from(xid.0 as u32)),
        classid: OID = target.object.map(|object| object.0),
        objid: OID = target.object.map(|object| object.1),
        objsubid: INT2 = target.object.map(|object| object.2),
        virtualtransaction: TEXT = format!("{}/{}", lock.label, lock.epoch),
        pid: INT4 = (lock.label != 0).then_some(lock.label as i32),
        mode: TEXT = lock.mode.to_string(),
        granted: BOOL = lock.granted,
        fastpath: BOOL = lock.fast_path,
        waitstart: TIMESTAMPTZ = NULL,
    }
}
