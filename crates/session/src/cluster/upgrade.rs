//! Brings every database's indexes, stored stems and hash partitions up to date at a start, and tells the log. [`commands::upgrade`] says why.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base::{Oid, Result, SqlState};
use catalog::{Catalog, Column, Index};
use commands::Host;
use commands::rehash::{has_outdated_hash, rehash};
use commands::upgrade::{Conflict, Stems, needs_rebuilding, table_lock, upgrade_index, upgrade_stems};
use storage::{LockInfo, LockMode, LockTag};

use crate::Cluster;

/// For each index.
const MAX_LOGGED_CONFLICTS: usize = 1000;
/// Once clients are in, a wait for a table holds up those who come after.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const BUSY: [SqlState; 3] =
    [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED, SqlState::TOO_MANY_CONNECTIONS];

/// What is still to be seen to, each with its database.
pub struct Upgrade {
    /// Those with outdated stems. They come first, since computing those again builds their indexes too.
    tables: Vec<(Oid, Oid)>,
    pending: BTreeSet<(Oid, Oid)>,
    /// How many of them take a rebuild, and how many of those have been begun.
    rebuilds: usize,
    begun: usize,
}

impl Upgrade {
    /// Sees to all that it can. What a prepared transaction has locked is left for [`Upgrade::resume`].
    pub fn start(cluster: &Arc<Cluster>) -> Upgrade {
        let _epoch_guard = types::EpochGuard::take();
        let upgrade = Upgrade::start_on_indexes_and_stems(cluster);
        // Rows can move only once their indexes take writes again.
        rehash_partitions(cluster);
        upgrade
    }

    fn start_on_indexes_and_stems(cluster: &Arc<Cluster>) -> Upgrade {
        let mut upgrade = Upgrade { tables: Vec::new(), pending: BTreeSet::new(), rebuilds: 0, begun: 0 };
        let newest = cluster.catalog.newest();
        for database in newest.databases() {
            let catalog = newest.seen_from(database.oid);
            for index in catalog.indexes().filter(|index| index.is_outdated()) {
                upgrade.add(&catalog, index);
            }
            let outdated = catalog.tables().filter(|table| table.columns.iter().any(Column::may_have_outdated_stems));
            upgrade.tables.extend(outdated.map(|table| (database.oid, table.oid)));
        }
        // A prepared transaction may have made an index of its own.
        for (_, note) in crate::transaction::two_phase::list(&cluster.engine) {
            let outdated = catalog::indexes_in(&note.changes).into_iter().filter(|index| index.is_outdated());
            for index in outdated {
                upgrade.add(&newest.seen_from(note.database), &index);
            }
        }
        if upgrade.is_done() {
            return upgrade;
        }
        tracing::info!(
            "upgrade: {} indexes are to be rebuilt, since another release made their keys",
            upgrade.rebuilds
        );
        upgrade.resume(cluster);
        for &(database, oid) in &upgrade.tables {
            let catalog = newest.seen_from(database);
            let table = catalog.table(oid).expect("it was found there");
            let name = catalog.describe_stored("table", table.schema, &table.name);
            tracing::warn!(
                "upgrade: {name} must wait for a prepared transaction. Until then a search may miss a few words"
            );
        }
        if !upgrade.pending.is_empty() {
            tracing::warn!(
                "upgrade: {} indexes must wait for prepared transactions to end. Until then no query uses them, and no \
                 row can be added under a constraint that one of them serves",
                upgrade.pending.len()
            );
        }
        upgrade
    }

    fn add(&mut self, catalog: &Catalog, index: &Index) {
        if self.pending.insert((catalog.current_database(), index.oid)) {
            self.rebuilds += usize::from(catalog.table(index.table).is_none_or(|table| needs_rebuilding(table, index)));
        }
    }

    pub fn is_done(&self) -> bool {
        self.pending.is_empty() && self.tables.is_empty()
    }

    /// Tries those that are left. Clients may be at work.
    pub fn resume(&mut self, cluster: &Arc<Cluster>) {
        let _epoch_guard = types::EpochGuard::take();
        // A prepared transaction has no label.
        let held = Vec::from_iter(cluster.engine.locks().into_iter().filter(|lock| lock.label == 0));
        self.tables.retain(|&(database, table)| !upgrade_one_table(cluster, database, table, &held));
        for (database, index) in std::mem::take(&mut self.pending) {
            if !self.upgrade_one_index(cluster, database, index, &held) {
                self.pending.insert((database, index));
            }
        }
        if self.is_done() {
            tracing::info!("upgrade: finished");
        }
    }

    /// False if it is to be tried again.
    fn upgrade_one_index(&mut self, cluster: &Arc<Cluster>, database: Oid, oid: Oid, held: &[LockInfo]) -> bool {
        let catalog = cluster.catalog.newest().seen_from(database);
        let is_held = |table, mode| {
            held.iter().any(|lock| lock.tag == LockTag::Table { database, table } && lock.mode.conflicts_with(mode))
        };
        let found = catalog.index(oid).and_then(|index| Some((index, catalog.table(index.table)?)));
        let Some((index, table)) = found else {
            let is_prepared = |(_, note): (_, crate::transaction::two_phase::PreparedNote)| {
                catalog::indexes_in(&note.changes).iter().any(|index| index.oid == oid)
            };
            // It may have been committed since we looked.
            return !crate::transaction::two_phase::list(&cluster.engine).any(is_prepared)
                && cluster.catalog.newest().seen_from(database).index(oid).is_none();
        };
        if is_held(table.oid, table_lock(table, index)) || is_held(oid, LockMode::AccessExclusive) {
            return false;
        }
        let name = catalog.describe_stored("index", index.schema, &index.name);
        if needs_rebuilding(table, index) {
            self.begun += 1;
            tracing::info!("upgrade: rebuilding {name} ({} of {})", self.begun.min(self.rebuilds), self.rebuilds);
        }
        report(&name, in_database(cluster, database, |host| upgrade_index(host, oid, MAX_LOGGED_CONFLICTS)))
    }
}

fn in_database<T>(cluster: &Arc<Cluster>, database: Oid, work: impl FnOnce(&mut dyn Host) -> Result<T>) -> Result<T> {
    cluster.maintain(database, |host| {
        host.txn().set_lock_timeouts(Some(LOCK_TIMEOUT), LOCK_TIMEOUT);
        let (catalog, txn) = host.catalog_txn();
        catalog.lock_object(txn, database, LockMode::RowExclusive)?;
        work(host)
    })
}

/// It runs only before clients are in, since an older snapshot would look for the moved rows in the wrong partitions.
fn rehash_partitions(cluster: &Arc<Cluster>) {
    let newest = cluster.catalog.newest();
    for database in newest.databases() {
        let catalog = newest.seen_from(database.oid);
        let goes_with_ancestor = |table| catalog.partition_ancestors(table).any(|above| has_outdated_hash(above));
        for table in catalog.tables().filter(|table| has_outdated_hash(table) && !goes_with_ancestor(table)) {
            let name = catalog.describe_stored("table", table.schema, &table.name);
            tracing::info!("upgrade: moving the rows of {name} to the partitions that PostgreSQL would choose");
            if let Err(error) = in_database(cluster, database.oid, |host| rehash(host, table.oid)) {
                tracing::warn!(
                    detail = error.detail.as_deref(),
                    "upgrade: could not move the rows of {name}: {}. It works as before, but must be dumped with \
                     --load-via-partition-root. Mend the cause, and then restart",
                    error.message
                );
            }
        }
    }
}

/// False if it is to be tried again.
fn upgrade_one_table(cluster: &Arc<Cluster>, database: Oid, oid: Oid, held: &[LockInfo]) -> bool {
    let catalog = cluster.catalog.newest().seen_from(database);
    let Some(table) = catalog.table(oid) else { return true };
    let mut locks = held.iter().filter(|lock| lock.tag == LockTag::Table { database, table: oid });
    let is_in_use = locks.clone().next().is_some();
    if locks.any(|lock| lock.mode.conflicts_with(LockMode::ShareUpdateExclusive)) {
        return false;
    }
    let name = catalog.describe_stored("table", table.schema, &table.name);
    match in_database(cluster, database, |host| upgrade_stems(host, oid, is_in_use)) {
        Ok(Stems { recomputed, left }) => {
            if !recomputed.is_empty() {
                tracing::info!("upgrade: computed {recomputed:?} of {name} again, with this release's stems");
            }
            if !left.is_empty() {
                tracing::warn!(
                    "upgrade: {name} has stems of another release in {left:?}, and a search may miss a few words. \
                     Compute them again"
                );
            }
        }
        Err(error) if BUSY.contains(&error.code) => return false,
        Err(error) => tracing::error!(
            detail = error.detail.as_deref(),
            "upgrade: could not compute the generated columns of {name} again: {}. A search may miss a few words. Mend the \
             cause, and then restart",
            error.message
        ),
    }
    true
}

/// False if the index was busy.
fn report(name: &str, outcome: Result<(Vec<Conflict>, u64)>) -> bool {
    match outcome {
        Ok((_, 0)) => {}
        Ok((conflicts, count)) => {
            for Conflict { error, rows: [first, second] } in conflicts {
                let detail = error.detail.as_deref().unwrap_or_default();
                tracing::warn!("upgrade: {name}: the rows with ctid {first} and {second} conflict. {detail}");
            }
            tracing::warn!(
                "upgrade: {name} has {count} conflicts, and is marked invalid. All rows are kept, and new ones are held to \
                 its constraint, but pg_dump leaves it out. Delete or change the conflicting rows, and then run REINDEX on it"
            );
        }
        Err(error) if BUSY.contains(&error.code) => return false,
        Err(error) => tracing::error!(
            "upgrade: could not rebuild {name}: {}. No query uses it, and no row can be added under a constraint that it \
             serves. Mend the cause, and then run REINDEX on it or restart",
            error.message
        ),
    }
    true
}
