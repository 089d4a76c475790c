//! One session's view of the catalog, and its uncommitted DDL.
//!
//! C1. DDL locks each name that it takes and each object that it changes, so its changes apply to any newer catalog.
//! C2. A commit is published before its locks go, so whoever gets a lock and then refreshes sees what it waited for.
//! C3. Each change is also a write to the system table, so a [`CatalogSavepoint`] is rolled back along with a storage savepoint.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use base::{Error, Oid, Result, bail};
use storage::{LockMode, LockTag, Snapshot, Txn, WriteOutcome};

use crate::pins::Pins;
use crate::snapshot::{Change, SHARED};
use crate::store::Version;
use crate::{Catalog, CatalogStore, NameSpace, Object, oids, stored};

/// The classes of `LockTag::Object`.
const NAME_LOCKS: Oid = Oid(0);
const OBJECT_LOCKS: Oid = Oid(1);

/// A position in a transaction's DDL.
#[derive(Clone, Copy, Debug, Default)]
pub struct CatalogSavepoint(usize);

pub struct CatalogTxn {
    pub(crate) store: Arc<CatalogStore>,
    base: Version,
    /// Whether the storage transaction knows that we have seen the commits in `base`.
    is_observed: bool,
    pub(crate) changes: Vec<Change>,
    pub(crate) pins: Pins,
    /// `base` with `changes`, unless an older catalog is pinned.
    current: Catalog,
    pub(crate) version: u64,
    /// The name of the session's schema for temporary objects, once it has one.
    temporary_schema: Option<String>,
    /// The generation of the session's own last commit.
    own_generation: u64,
}

impl CatalogTxn {
    pub fn new(store: Arc<CatalogStore>, database: Oid) -> CatalogTxn {
        let base = store.version();
        let current = base.catalog.seen_from(database);
        CatalogTxn {
            store,
            base,
            is_observed: false,
            changes: Vec::new(),
            pins: Pins::default(),
            current,
            version: 0,
            temporary_schema: None,
            own_generation: 0,
        }
    }

    #[inline]
    pub fn current(&self) -> &Catalog {
        &self.current
    }

    /// The newest committed catalog, without this transaction's changes.
    pub fn committed(&self) -> Catalog {
        self.store.newest().seen_from(self.current.current_database())
    }

    pub fn set_temporary_schema(&mut self, name: String) {
        self.temporary_schema = Some(name);
    }

    /// Names the committed catalog that [`current`](Self::current) is, unless that has uncommitted changes or pins. Other sessions'
    /// temporary objects do not count, since no plan of ours can use them.
    #[inline]
    pub fn generation(&self) -> Option<u64> {
        (self.changes.is_empty() && self.pins.is_empty())
            .then_some(self.base.shared_generation.max(self.own_generation))
    }

    /// Catches up with other sessions' commits.
    #[inline]
    pub fn refresh(&mut self, txn: &mut Txn) {
        if self.store.generation() != self.base.generation || !self.is_observed || !self.pins.is_empty() {
            self.catch_up(txn);
        }
        txn.confirm_locks();
    }

    #[cold]
    fn catch_up(&mut self, txn: &mut Txn) {
        let before = std::mem::replace(&mut self.base, self.store.version());
        assert!(self.base.generation >= before.generation, "a session's catalog never goes back in time");
        let [old, new] =
            [&before, &self.base].map(|version| version.catalog.seen_from(self.current.current_database()));
        if txn.holds_snapshot() {
            // Only then is it known whom the replaced trees are kept for.
            self.store.await_publications();
        }
        let have_pins_changed = self.pins.follow(&old, &new, !self.changes.is_empty(), txn);
        self.version += u64::from(have_pins_changed || before.shared_generation != self.base.shared_generation);
        txn.observe(self.base.lsn);
        self.is_observed = true;
        if have_pins_changed || self.base.generation != before.generation {
            self.replay();
        }
    }

    /// Changes whenever [`current`](Self::current) does, but for other sessions' temporary objects.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn replay(&mut self) {
        self.current = self.pins.catalog.clone().unwrap_or_else(|| self.newest());
        for change in &self.changes {
            self.current.apply(change);
        }
    }

    /// The committed catalog, as of the last refresh.
    pub(crate) fn newest(&self) -> Catalog {
        self.base.catalog.seen_from(self.current.current_database())
    }

    fn scope_of(&self, space: NameSpace) -> Oid {
        if space.is_shared() { SHARED } else { self.current.current_database() }
    }

    /// The object may be gone by the time the lock is granted.
    pub fn lock_object(&mut self, txn: &mut Txn, oid: Oid, mode: LockMode) -> Result<()> {
        let tag = match self.current.object(oid).map(Object::name_space) {
            Some(NameSpace::Relations(_)) | None => return self.lock_table(txn, oid, mode),
            Some(space) => LockTag::Object { database: self.scope_of(space), class: OBJECT_LOCKS, id: oid.0.into() },
        };
        txn.lock(tag, mode)?;
        self.refresh(txn);
        self.unpin();
        Ok(())
    }

    /// Keeps others from taking a name. The caller must check afterwards that the name is free.
    pub fn lock_name(&mut self, txn: &mut Txn, space: NameSpace, name: &str) -> Result<()> {
        let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((space, name));
        txn.lock(LockTag::Object { database: self.scope_of(space), class: NAME_LOCKS, id }, LockMode::AccessExclusive)?;
        self.refresh(txn);
        self.unpin();
        Ok(())
    }

    /// Finds an object and locks it. The name may mean another object once the lock is granted, so it looks again until both
    /// agree, as PostgreSQL's `RangeVarGetRelidExtended` does.
    pub fn find_and_lock(
        &mut self,
        txn: &mut Txn,
        mode: LockMode,
        find: impl Fn(&Catalog) -> Option<&Object>,
    ) -> Result<Option<Object>> {
        self.refresh(txn);
        let mut locked = None;
        loop {
            match find(&self.current) {
                Some(found) if locked != Some(found.oid()) => {
                    let oid = *locked.insert(found.oid());
                    self.lock_object(txn, oid, mode)?;
                }
                found => return Ok(found.cloned()),
            }
        }
    }

    pub fn new_oid(&self) -> Oid {
        loop {
            let oid = self.store.next_oid();
            if oid >= oids::FIRST_FREE && self.current.containing_object(oid).is_none() {
                return oid;
            }
        }
    }

    /// Adds an object, or replaces the one with its OID.
    pub fn put(&mut self, txn: &mut Txn, object: impl Into<Object>) -> Result<()> {
        let object = object.into();
        self.lock_dependencies(txn, &object)?;
        if self.current.is_member_of_itself(&object) {
            bail!(INVALID_TABLE_DEFINITION, "composite type {} cannot be made a member of itself", object.name());
        }
        self.put_in(txn, self.scope_of(object.name_space()), object)
    }

    /// Keeps others from dropping what an object has come to depend on.
    fn lock_dependencies(&mut self, txn: &mut Txn, object: &Object) -> Result<()> {
        let before = self.current.object(object.oid()).map(Object::dependencies).unwrap_or_default();
        let mut needed: BTreeSet<_> = object.dependencies().iter().map(|dependency| dependency.on.object).collect();
        for dependency in before.iter() {
            needed.remove(&dependency.on.object);
        }
        let named = self.current.object(object.oid()).map(Object::roles).unwrap_or_default();
        needed.extend(object.roles().into_iter().filter(|role| *role >= oids::FIRST_USER && !named.contains(role)));
        for oid in needed.into_iter().filter(|&oid| oid != object.oid() && !object.inner_oids().contains(&oid)) {
            let owner = self.current.containing_object(oid).map_or(oid, Object::oid);
            self.lock_object(txn, owner, LockMode::AccessShare)?;
            if self.current.containing_object(oid).is_none() {
                bail!(UNDEFINED_OBJECT, "an object that \"{}\" depends on was concurrently dropped", object.name());
            }
        }
        Ok(())
    }

    /// Like [`put`](Self::put), in any database. The caller keeps that database's sessions away.
    pub fn put_in(&mut self, txn: &mut Txn, scope: Oid, object: Object) -> Result<()> {
        let (table, row) = (&self.store.system_table, self.current.row_of(scope, object.oid()));
        if row.is_none() && scope == self.current.current_database() && self.current.object(object.oid()).is_some() {
            return Err(builtin(&object));
        }
        debug_assert!(scope == SHARED || !object.name_space().is_shared(), "a cluster-wide object is in no database");
        if cfg!(debug_assertions) {
            assert_well_formed(&object);
        }
        let bytes = stored::encode(scope, &object);
        let row = match row {
            Some(row) => {
                overwrite(txn, |txn, snapshot| txn.update(table, row, Some(snapshot), &bytes, false)).map(|()| row)?
            }
            None => txn.insert(table, &bytes)?,
        };
        let mut change = Change::Put { scope, object, row, writer: txn.assign_xid()? };
        stamp_constraints(&mut change, &self.current, txn.engine().snapshot_number());
        self.record(change);
        Ok(())
    }

    /// Removes that object alone: its trees, and what depends on it, are the caller's to drop.
    pub fn remove(&mut self, txn: &mut Txn, oid: Oid) -> Result<()> {
        if oid == crate::AvailableExtension::PLPGSQL {
            return self.put(txn, crate::Extension::plpgsql_tombstone());
        }
        let object = self.current.object(oid).ok_or_else(|| Error::internal(format!("object {oid} does not exist")))?;
        self.remove_from(txn, self.scope_of(object.name_space()), &object.clone())
    }

    /// Like [`remove`](Self::remove), in any database.
    pub fn remove_from(&mut self, txn: &mut Txn, scope: Oid, object: &Object) -> Result<()> {
        let oid = object.oid();
        let row = self.current.row_of(scope, oid).ok_or_else(|| builtin(object))?;
        overwrite(txn, |txn, snapshot| txn.delete(&self.store.system_table, row, Some(snapshot)))?;
        self.record(Change::Remove { scope, oid });
        Ok(())
    }

    fn record(&mut self, change: Change) {
        self.version += 1;
        self.current.apply(&change);
        self.changes.push(change);
    }

    #[inline]
    pub fn savepoint(&self) -> CatalogSavepoint {
        CatalogSavepoint(self.changes.len())
    }

    #[inline]
    pub fn rollback_to(&mut self, mark: CatalogSavepoint) {
        if self.changes.len() > mark.0 {
            self.changes.truncate(mark.0);
            self.version += 1;
            self.replay();
        }
    }

    /// The caller rolls the storage transaction back.
    #[inline]
    pub fn rollback(&mut self) {
        self.rollback_to(CatalogSavepoint(0));
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Commits the storage transaction too. After an error the caller must roll back.
    #[inline]
    pub fn commit(&mut self, txn: &mut Txn) -> Result<()> {
        if self.changes.is_empty() {
            return txn.commit();
        }
        let engine = txn.engine().clone();
        let is_shared = !self.changes.iter().all(|change| self.is_private(change));
        let publication = is_shared.then(|| self.store.announce_publication());
        txn.commit_with(|lsn| {
            stamp_with_commit(&mut self.changes, &self.base.catalog, engine.snapshot_number());
            self.own_generation = self.store.publish(&self.changes, lsn, is_shared);
        })?;
        drop(publication);
        self.changes = Vec::new();
        self.version += 1;
        self.refresh(txn);
        assert!(self.base.generation >= self.own_generation, "C2: a session sees its own commit");
        Ok(())
    }

    /// Whether a change touches only the session's own temporary objects. A child table is part of its parent.
    fn is_private(&self, change: &Change) -> bool {
        let Some(name) = &self.temporary_schema else { return false };
        let before = self.base.catalog.seen_from(self.current.current_database());
        let is_temporary = |object: &Object| {
            let schema = object.schema().unwrap_or(object.oid());
            let has_parents = matches!(object, Object::Table(table) if !table.parents.is_empty());
            !has_parents && self.current.schema(schema).or(before.schema(schema)).is_some_and(|it| it.name == *name)
        };
        let (scope, oid, put) = match change {
            Change::Put { scope, object, .. } => (*scope, object.oid(), Some(object)),
            Change::Remove { scope, oid } => (*scope, *oid, None),
        };
        scope == self.current.current_database() && before.object(oid).into_iter().chain(put).all(is_temporary)
    }
}

/// Checks what the rest of the server takes for granted of an object that DDL has made.
fn assert_well_formed(object: &Object) {
    match object {
        Object::Table(table) => {
            assert!(table.bound.is_none() || table.parents.len() == 1, "a partition has one parent");
            assert!(!table.parents.contains(&table.oid), "a table does not inherit from itself");
        }
        Object::Index(index) => {
            let operators = index.exclusion.len();
            assert!(operators == 0 || operators == index.keys.len(), "each key has an exclusion operator");
        }
        _ => {}
    }
}

/// Stamps new indexes and detachments with their commit. An index was built with its maker's uncommitted rows, so other
/// transactions can read it only from that commit on.
fn stamp_with_commit(changes: &mut [Change], before: &Catalog, commit: u64) {
    for change in changes {
        stamp_constraints(change, before, commit);
        let Change::Put { scope, object, .. } = change else { continue };
        if let Object::Table(table) = object
            && table.is_detaching
            && table.detached_at == 0
        {
            Arc::make_mut(table).detached_at = commit;
        }
        if before.seen_from(*scope).object(object.oid()).map(Object::storage) == Some(object.storage()) {
            continue;
        }
        if let Object::Index(index) = object
            && index.built_at > 0
        {
            Arc::make_mut(index).built_at = commit;
        }
    }
}

pub(crate) fn stamp_constraints(change: &mut Change, before: &Catalog, snapshot: u64) {
    if let Change::Put { scope, object: Object::Table(table), .. } = change
        && let Some(old) = before.seen_from(*scope).table(table.oid)
    {
        table.stamp_constraints(old, snapshot);
    }
}

/// Changes a row of the system table, whatever the transaction's own snapshot sees of it.
fn overwrite(txn: &mut Txn, write: impl FnOnce(&mut Txn, &Snapshot) -> Result<WriteOutcome>) -> Result<()> {
    let snapshot = txn.latest_snapshot();
    let verdict = write(txn, &snapshot);
    txn.release(snapshot);
    if verdict? != WriteOutcome::Done {
        bail!(T_R_SERIALIZATION_FAILURE, "could not change the catalog due to a concurrent change");
    }
    Ok(())
}

fn builtin(object: &Object) -> Error {
    base::error!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system catalog", object.name())
}
