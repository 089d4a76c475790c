//! The newest committed catalog, which all sessions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use base::{Lsn, Oid, Result};
use parking_lot::Mutex;
use storage::{Cursor, Tree, Txn};

use crate::value::{Change, SHARED};
use crate::{Catalog, CatalogTxn, Database, Object, Role, Schema, VirtualTable, oids, stored};

#[derive(Clone)]
pub(crate) struct Version {
    pub catalog: Catalog,
    pub generation: u64,
    /// Of the newest commit that went into it.
    pub lsn: Lsn,
}

pub struct Store {
    pub(crate) system_table: Tree,
    newest: Mutex<Version>,
    /// That of `newest`, for sessions to poll.
    generation: AtomicU64,
    next_oid: AtomicU32,
}

impl Store {
    /// Loads the catalog, or in a new data folder creates it.
    pub fn open(txn: &mut Txn, virtual_tables: &[&'static VirtualTable]) -> Result<Arc<Store>> {
        let system_table = txn.engine().system_table();
        let (mut catalog, mut next_oid) = (Catalog::builtin(virtual_tables), oids::FIRST_USER.0);
        let (snapshot, mut cursor) = (txn.latest_snapshot(), Cursor::default());
        cursor.open_table();
        while let Some(entry) = cursor.next(txn, &system_table, &snapshot)? {
            let (scope, object) = stored::decode(entry.bytes)?;
            next_oid = next_oid.max(highest_oid(&object).0.saturating_add(1));
            catalog.apply(&Change::Put { scope, object, row: entry.id });
        }
        txn.release(snapshot);
        txn.commit()?;
        let is_new = catalog.roles().next().is_none();
        let newest = Mutex::new(Version { catalog, generation: 0, lsn: Lsn(0) });
        let store = Arc::new(Store { system_table, newest, generation: 0.into(), next_oid: next_oid.into() });
        if is_new {
            bootstrap(CatalogTxn::new(Arc::clone(&store), SHARED), txn)?;
        }
        Ok(store)
    }

    /// As seen from no database: roles, databases and builtin objects.
    pub fn newest(&self) -> Catalog {
        self.version().catalog
    }

    pub(crate) fn version(&self) -> Version {
        self.newest.lock().clone()
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn next_oid(&self) -> Oid {
        Oid(self.next_oid.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn publish(&self, changes: &[Change], lsn: Lsn) {
        let mut newest = self.newest.lock();
        changes.iter().for_each(|change| newest.catalog.apply(change));
        newest.generation += 1;
        newest.lsn = newest.lsn.max(lsn);
        self.generation.store(newest.generation, Ordering::Release);
    }
}

fn highest_oid(object: &Object) -> Oid {
    object.inner_oids().into_iter().fold(object.oid(), Oid::max)
}

fn bootstrap(mut catalog: CatalogTxn, txn: &mut Txn) -> Result<()> {
    let owner = oids::BOOTSTRAP_ROLE;
    catalog.put(txn, Role { oid: owner, name: "postgres".into(), superuser: true, can_login: true, password: None })?;
    for (oid, name) in
        [(oids::TEMPLATE1, "template1"), (oids::TEMPLATE0, "template0"), (oids::POSTGRES_DATABASE, "postgres")]
    {
        let database = Database {
            oid,
            name: name.into(),
            owner,
            tablespace: oids::DEFAULT_TABLESPACE,
            is_template: oid != oids::POSTGRES_DATABASE,
            allows_connections: oid != oids::TEMPLATE0,
            settings: Vec::new(),
        };
        catalog.put_in(txn, oid, Schema { oid: oids::PUBLIC_SCHEMA, name: "public".into(), owner }.into())?;
        catalog.put(txn, database)?;
    }
    catalog.commit(txn)
}
