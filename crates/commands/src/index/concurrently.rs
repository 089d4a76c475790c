//! CREATE INDEX, REINDEX and DROP INDEX with CONCURRENTLY, which let writers go on.
//!
//! The protocol is PostgreSQL's. CREATE first commits an empty index that writers maintain and readers ignore. It waits for the
//! transactions whose plans are older than that, adds the rows that the index lacks, and then marks it valid. DROP takes the
//! same steps backward.
//!
//! Each step is a transaction of its own. A failure leaves an index that is marked invalid, to be dropped or rebuilt. Writers
//! stop maintaining it, unless the failure was a crash.

use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{Address, CatalogAccess, Index, IndexState, Object, Table, TransactionAccess};
use storage::{LockMode, LockTag};
use syntax::ast::ObjectName;

use crate::constraint::ExistingRows;
use crate::object::find;
use crate::{Host, index};

/// This lock keeps out other changes to the table, and lets its readers and writers go on.
pub const LOCK: LockMode = LockMode::ShareUpdateExclusive;

/// Does work of several transactions with a table locked throughout.
pub fn with_table_locked(
    host: &mut dyn Host,
    table: Oid,
    work: impl FnOnce(&mut dyn Host) -> Result<()>,
) -> Result<()> {
    let tag = LockTag::Table { database: host.catalog().current_database(), table };
    host.txn().lock_for_session(tag, LOCK, true)?;
    let outcome = work(host);
    host.txn().unlock_for_session(tag, LOCK);
    outcome
}

pub fn commit_and_await_users(host: &mut dyn Host, table: Oid) -> Result<()> {
    host.transaction().commit_and_begin().and_then(|()| await_users(host, table))
}

/// Waits for the transactions that are using the table now.
pub fn await_users(host: &mut dyn TransactionAccess, table: Oid) -> Result<()> {
    let tag = LockTag::Table { database: host.catalog().current_database(), table };
    host.txn().wait_for_lockers(tag, LockMode::AccessExclusive)
}

fn index_copy(host: &dyn CatalogAccess, oid: Oid) -> Index {
    Index::clone(host.catalog().index(oid).expect("its table is locked"))
}

/// Adds an index that ends up complete, though not marked so.
fn build(host: &mut dyn Host, table: &Table, draft: Index, name: Option<&str>, label: &str) -> Result<Index> {
    let oid =
        index::add(host, table, Index { state: IndexState::Incomplete, ..draft }, name, label, ExistingRows::Empty)?
            .oid;
    host.transaction().commit_and_begin()?;
    let index = index_copy(host, oid);
    if let Err(error) = await_users(host, table.oid).and_then(|()| complete(host, table, index.clone())) {
        host.transaction().rollback_and_begin();
        crate::put(host, Index { state: IndexState::Abandoned, ..index })?;
        return host.transaction().commit_and_begin().and(Err(error));
    }
    Ok(Index { built_at: host.txn().engine().snapshot_number(), ..index })
}

/// Adds the rows that are older than the index, a few in each transaction.
fn complete(host: &mut dyn Host, table: &Table, index: Index) -> Result<()> {
    let (table, index, mut last) = (Arc::new(table.clone()), Arc::new(index), None);
    let end = executor::last_row(host, &table)?;
    loop {
        host.security().as_owner(table.owner, &mut |host| {
            executor::add_missing_entries(host, &table, &index, last, end).map(|next| last = next)
        })?;
        if last.is_none() {
            return Ok(());
        }
        host.transaction().commit_and_begin()?;
    }
}

pub fn create(host: &mut dyn Host, table: &Table, draft: Index, name: Option<&str>) -> Result<()> {
    crate::refuse_in_block(host, "CREATE INDEX CONCURRENTLY")?;
    with_table_locked(host, table.oid, |host| {
        let index = build(host, table, draft, name, "idx")?;
        crate::put(host, Index { state: IndexState::Valid, ..index })?;
        host.transaction().commit_and_begin()
    })
}

/// Builds a second index like this one, whose tree then takes the place of the old tree.
pub fn rebuild(host: &mut dyn Host, table: &Table, old: &Index) -> Result<()> {
    if !old.exclusion.is_empty() || old.deferrable {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot rebuild the index of an exclusion or a deferrable constraint concurrently"
        );
    }
    with_table_locked(host, table.oid, |host| {
        let twin = build(host, table, Index { primary: false, parent: None, ..old.clone() }, None, "ccnew")?;
        crate::table::rewrite::set_complete(host, table, with_trees_of(&twin, old), IndexState::Valid)?;
        // Those who have planned with the old index still read it, so it is kept up to date for now.
        let state = if old.is_maintained() { IndexState::Incomplete } else { IndexState::Abandoned };
        crate::put(host, Index { state, ..with_trees_of(old, &twin) })?;
        retire(host, twin.oid)
    })
}

fn with_trees_of(other: &Index, index: &Index) -> Index {
    let &Index { tree, stored_keys, built_at, .. } = other;
    Index {
        tree,
        stored_keys,
        built_at,
        is_damaged: other.is_damaged,
        key_versions: other.key_versions.clone(),
        ..index.clone()
    }
}

/// Takes an index out of use: first for readers, and once they are gone, for writers.
fn retire(host: &mut dyn Host, oid: Oid) -> Result<()> {
    let index = index_copy(host, oid);
    let steps = [IndexState::Incomplete, IndexState::Abandoned];
    for state in steps.into_iter().skip(usize::from(!index.is_maintained())) {
        crate::put(host, Index { state, ..index.clone() })?;
        commit_and_await_users(host, index.table)?;
    }
    crate::object::comment::set(host, Address::whole(oid), None)?;
    let (catalog, txn) = host.catalog_txn();
    index.trees().try_for_each(|tree| crate::object::drop::drop_tree(txn, tree))?;
    catalog.remove(txn, oid)?;
    host.transaction().commit_and_begin()
}

pub fn drop(host: &mut dyn Host, name: &ObjectName, if_exists: bool) -> Result<()> {
    crate::refuse_in_block(host, "DROP INDEX CONCURRENTLY")?;
    find::check_before_locking(host, &name.name, crate::object::drop::require_may_drop)?;
    let found = find::open(host, name, LOCK);
    let Some(ref found @ Object::Index(ref index)) = find::optional(host, found, if_exists)? else { return Ok(()) };
    crate::object::drop::require_may_drop(host, found)?;
    crate::object::drop::refuse_part_of_another(host, found)?;
    if host.catalog().table(index.table).is_some_and(|table| table.is_partitioned()) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot drop partitioned index \"{}\" concurrently", index.name);
    }
    if host.catalog().dependents(Address::whole(index.oid)).iter().any(|dependency| !dependency.is_automatic) {
        bail!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop index {} because other objects depend on it", index.name);
    }
    with_table_locked(host, index.table, |host| retire(host, index.oid))
}
