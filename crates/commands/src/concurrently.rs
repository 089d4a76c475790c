//! Makes, rebuilds and drops indexes while writers go on.
//!
//! Each step is a transaction of its own, after which all who may still have a plan from before it are waited for. A failure
//! leaves an index that is marked invalid, to be dropped or rebuilt.

use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{Address, Index, IndexState, Object, Table};
use storage::{LockMode, LockTag};
use syntax::ast::ObjectName;

use crate::constraint::Contents;
use crate::{Host, find, index};

/// It keeps out other changes to the table, and none of its users.
pub const LOCK: LockMode = LockMode::ShareUpdateExclusive;

/// Does work of several transactions with a table locked throughout.
pub fn holding(host: &mut dyn Host, table: Oid, work: impl FnOnce(&mut dyn Host) -> Result<()>) -> Result<()> {
    let tag = LockTag::Table { database: host.catalog().current_database(), table };
    host.txn().lock_for_session(tag, LOCK, true)?;
    let outcome = work(host);
    host.txn().unlock_for_session(tag, LOCK);
    outcome
}

pub fn publish(host: &mut dyn Host, table: Oid) -> Result<()> {
    host.commit_and_go_on().and_then(|()| await_users(host, table))
}

/// Waits for the transactions that are using the table now.
pub fn await_users(host: &mut dyn Host, table: Oid) -> Result<()> {
    let tag = LockTag::Table { database: host.catalog().current_database(), table };
    host.txn().outwait(tag)
}

fn index_copy(host: &dyn Host, oid: Oid) -> Index {
    Index::clone(host.catalog().index(oid).expect("its table is locked"))
}

/// Adds an index that ends up complete, though not marked so.
fn build(host: &mut dyn Host, table: &Table, draft: Index, name: Option<&str>, label: &str) -> Result<Index> {
    let oid =
        index::add(host, table, Index { state: IndexState::Incomplete, ..draft }, name, label, Contents::Empty)?.oid;
    publish(host, table.oid)?;
    let (table, index, mut last) = (Arc::new(table.clone()), Arc::new(index_copy(host, oid)), None);
    let end = executor::last_row(host, &table)?;
    while index.is_maintained() {
        // The index's functions are its owner's choice, and must not gain the rights of whoever builds it.
        host.as_role(table.owner, &mut |host| {
            executor::complete_index(host, &table, &index, last, end).map(|next| last = next)
        })?;
        if last.is_none() {
            break;
        }
        host.commit_and_go_on()?;
    }
    Ok(Index { built_at: host.txn().engine().snapshot_number(), ..index_copy(host, oid) })
}

pub fn create(host: &mut dyn Host, table: &Table, draft: Index, name: Option<&str>) -> Result<()> {
    crate::refuse_in_block(host, "CREATE INDEX CONCURRENTLY")?;
    holding(host, table.oid, |host| {
        let index = build(host, table, draft, name, "idx")?;
        crate::put(host, Index { state: IndexState::Valid, ..index })?;
        host.commit_and_go_on()
    })
}

/// Builds a twin, whose tree then takes the place of the index's own.
pub fn rebuild(host: &mut dyn Host, table: &Table, old: &Index) -> Result<()> {
    if !old.exclusion.is_empty() || old.deferrable {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot rebuild the index of an exclusion or a deferrable constraint concurrently"
        );
    }
    holding(host, table.oid, |host| {
        let twin = build(host, table, Index { primary: false, parent: None, ..old.clone() }, None, "ccnew")?;
        crate::put(host, Index { tree: twin.tree, built_at: twin.built_at, state: IndexState::Valid, ..old.clone() })?;
        crate::put(host, Index { tree: old.tree, ..twin.clone() })?;
        retire(host, twin.oid)
    })
}

/// Readers are the first to let go of it, and then writers.
fn retire(host: &mut dyn Host, oid: Oid) -> Result<()> {
    let index = index_copy(host, oid);
    for state in
        [IndexState::Incomplete, IndexState::Abandoned].into_iter().filter(|&state| state as u8 >= index.state as u8)
    {
        crate::put(host, Index { state, ..index.clone() })?;
        publish(host, index.table)?;
    }
    crate::comment::set(host, Address::whole(oid), None)?;
    let (catalog, txn) = host.catalog_txn();
    crate::drop::drop_tree(txn, index.tree)?;
    catalog.remove(txn, oid)?;
    host.commit_and_go_on()
}

pub fn drop(host: &mut dyn Host, name: &ObjectName, if_exists: bool) -> Result<()> {
    crate::refuse_in_block(host, "DROP INDEX CONCURRENTLY")?;
    find::vet(host, &name.name, crate::drop::require_dropper)?;
    let found = find::open(host, name, LOCK);
    let Some(ref found @ Object::Index(ref index)) = find::optional(host, found, if_exists)? else { return Ok(()) };
    crate::drop::require_dropper(host, found)?;
    crate::drop::refuse_part_of_another(host, found)?;
    if host.catalog().table(index.table).is_some_and(|table| table.is_partitioned()) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot drop partitioned index \"{}\" concurrently", index.name);
    }
    if host.catalog().dependents(Address::whole(index.oid)).iter().any(|dependency| !dependency.is_automatic) {
        bail!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop index {} because other objects depend on it", index.name);
    }
    holding(host, index.table, |host| retire(host, index.oid))
}
