//! The newest committed catalog, which all sessions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use base::{Lsn, Oid, Result};
use parking_lot::Mutex;
use storage::{Cursor, Tree, Txn};

use crate::snapshot::{Change, SHARED};
use crate::{Address, Catalog, CatalogTxn, Comment, Database, Membership, Object, Role, Schema, oids, stored};

#[derive(Clone)]
pub(crate) struct Version {
    pub catalog: Catalog,
    pub generation: u64,
    /// The generation of the newest commit that changed more than its session's temporary objects.
    pub shared_generation: u64,
    /// The LSN of the newest commit that went into it.
    pub lsn: Lsn,
}

pub struct CatalogStore {
    pub(crate) system_table: Tree,
    newest: Mutex<Version>,
    /// The generation of `newest`, for sessions to poll without the lock.
    generation: AtomicU64,
    /// How many commits are on their way into `newest`. Snapshots may see them already.
    publications: AtomicU32,
    next_oid: AtomicU32,
}

/// Counts among the [`CatalogStore::publications`] until it is dropped.
pub(crate) struct Publication<'a>(&'a AtomicU32);

impl Drop for Publication<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl CatalogStore {
    /// Loads the catalog, or in a new data directory creates it, with databases of the given locale.
    pub fn open(txn: &mut Txn, builtin: &[Object], locale: &types::Locale) -> Result<Arc<CatalogStore>> {
        let _epoch_guard = types::EpochGuard::take();
        let system_table = txn.engine().system_table();
        let (mut catalog, mut next_oid) = (Catalog::builtin(builtin), oids::FIRST_FREE.0);
        let (snapshot, mut cursor) = (txn.latest_snapshot(), Cursor::default());
        cursor.open_table();
        while let Some(entry) = cursor.next(txn, &system_table, &snapshot)? {
            let (scope, object) = stored::decode(entry.bytes)?;
            next_oid = next_oid.max(highest_oid(&object).0.saturating_add(1));
            catalog.apply(&Change::Put { scope, object, row: entry.id, writer: entry.writer });
        }
        txn.release(snapshot);
        txn.commit()?;
        let is_new = catalog.roles().next().is_none();
        let newest = Mutex::new(Version { catalog, generation: 0, shared_generation: 0, lsn: Lsn(0) });
        let store = Arc::new(CatalogStore {
            system_table,
            newest,
            generation: 0.into(),
            publications: 0.into(),
            next_oid: next_oid.into(),
        });
        if is_new {
            bootstrap(CatalogTxn::new(Arc::clone(&store), SHARED), txn, locale)?;
        }
        Ok(store)
    }

    /// The newest catalog as seen from no database: roles, databases and builtin objects.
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

    /// Comes before a commit that will be [published](Self::publish).
    pub(crate) fn announce_publication(&self) -> Publication<'_> {
        self.publications.fetch_add(1, Ordering::SeqCst);
        Publication(&self.publications)
    }

    /// Returns once the newest catalog has every commit that a snapshot taken before this call sees.
    #[inline]
    pub(crate) fn await_publications(&self) {
        while self.publications.load(Ordering::Acquire) > 0 {
            runtime::yield_now();
        }
    }

    pub(crate) fn next_oid(&self) -> Oid {
        Oid(self.next_oid.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn reserve_oids_of(&self, object: &Object) {
        self.next_oid.fetch_max(highest_oid(object).0.saturating_add(1), Ordering::Relaxed);
    }

    /// Applies a commit's changes to the newest catalog, and gives the new generation.
    pub(crate) fn publish(&self, changes: &[Change], lsn: Lsn, is_shared: bool) -> u64 {
        let mut newest = self.newest.lock();
        debug_assert_eq!(newest.generation, self.generation(), "the generation changes only under the lock");
        for change in changes.iter() {
            newest.catalog.apply(change);
        }
        newest.generation += 1;
        if is_shared {
            newest.shared_generation = newest.generation;
        }
        newest.lsn = newest.lsn.max(lsn);
        self.generation.store(newest.generation, Ordering::Release);
        newest.generation
    }
}

fn highest_oid(object: &Object) -> Oid {
    object.inner_oids().into_iter().fold(object.oid(), Oid::max)
}

fn bootstrap(mut catalog: CatalogTxn, txn: &mut Txn, locale: &types::Locale) -> Result<()> {
    let owner = oids::BOOTSTRAP_ROLE;
    let first = Role::new(owner, "postgres");
    catalog.put(
        txn,
        Role {
            superuser: true,
            can_login: true,
            creates_roles: true,
            creates_databases: true,
            replicates: true,
            bypasses_row_security: true,
            ..first
        },
    )?;
    for &(oid, name) in oids::PREDEFINED_ROLES {
        let within: &[Oid] = match oid {
            oids::MONITOR => &[oids::READ_ALL_SETTINGS, oids::READ_ALL_STATS, oids::STAT_SCAN_TABLES],
            _ => &[],
        };
        let membership = |role: Oid| Membership {
            oid: Oid(role.0 + 7000),
            role,
            grantor: owner,
            admin: false,
            inherit: true,
            set: true,
        };
        catalog
            .put(txn, Role { memberships: within.iter().copied().map(membership).collect(), ..Role::new(oid, name) })?;
    }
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
            connection_limit: -1,
            acl: (oid != oids::POSTGRES_DATABASE).then(|| {
                let mut grants = crate::Securable::Database.default_grants(owner);
                for it in grants.iter_mut().filter(|it| it.grantee == crate::PUBLIC) {
                    it.privileges = crate::Privileges::CONNECT;
                }
                grants
            }),
            settings: Vec::new(),
            locale: locale.clone(),
        };
        catalog.put_in(txn, oid, Schema::open_to_all(oids::PUBLIC_SCHEMA, "public", oids::DATABASE_OWNER).into())?;
        let subject = Address::whole(oids::PUBLIC_SCHEMA);
        let text = "standard public schema".to_owned();
        let comment = Comment {
            oid: Oid(oids::PUBLIC_SCHEMA.0 + 1),
            name: Comment::name_for(subject),
            subject,
            is_shared: false,
            text,
        };
        catalog.put_in(txn, oid, comment.into())?;
        catalog.put(txn, database)?;
    }
    // Otherwise a crash could lose the locale, which only the first start is told.
    catalog.commit(txn).map(|()| txn.wait_until_durable())
}
