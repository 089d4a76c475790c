//! Looks for damage in a data directory that no server is using.
//!
//! The engine opens the directory through an [`overlay`], so recovery runs as it would at the next start, and the directory
//! stays as it is. Indexes are compared with their tables in a session, which can compute their expressions. Memory is the
//! buffer pool, and a byte for each page of the largest tree.

mod overlay;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Result, TreeId, bail};
use catalog::{Catalog, Index, IndexState, Table};
use commands::Host;
use session::{Cluster, Configuration, Sources};
use storage::{Config, Engine};

use crate::overlay::Overlay;

/// An index's function may read a table that a prepared transaction has locked.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// One table, index or file that is not as it should be. Only its first fault is given.
#[derive(Debug)]
pub struct Damage {
    /// Such as `table "public.orders" in database "shop"`.
    pub object: String,
    pub error: Error,
}

/// Calls `report` on each damaged object, and returns how many trees there are. It fails if the directory is in use, or
/// cannot be recovered at all. An index that is sound but needs a REINDEX gets a warning in the log.
pub fn check(folder: &Path, report: &mut dyn FnMut(Damage)) -> Result<usize> {
    if !folder.join("control").exists() {
        bail!(UNDEFINED_FILE, "folder \"{}\" is not a Trunkline data folder: it has no control file", folder.display());
    }
    let overlay = Overlay::new().map_err(|cause| Error::io("create a temporary file", &cause))?;
    let config = Config { is_inspection: true, autoprewarm: false, ..Config::default() };
    let engine = Engine::open_on(Arc::new(overlay), folder, config, 0)?;
    let unchecked: BTreeSet<_> = engine.trees().iter().map(|tree| tree.id()).collect();
    let trees = unchecked.len();
    Checker { engine: &engine, unchecked, report }.check_all(folder);
    engine.close().map(|()| trees)
}

struct Checker<'a> {
    engine: &'a Engine,
    unchecked: BTreeSet<TreeId>,
    report: &'a mut dyn FnMut(Damage),
}

impl Checker<'_> {
    fn check_all(mut self, folder: &Path) {
        let (engine, configuration) = (self.engine, Configuration::defaults());
        let sources = Sources { data_directory: folder.into(), overrides: Vec::new() };
        let settings = configuration.settings.clone();
        let load = || Cluster::on(engine.clone(), sources, configuration, settings);
        if let Some(cluster) = self.check_trees("the catalog", [engine.system_table().id()], load) {
            for database in cluster.catalog().databases() {
                self.check_database(&cluster, &cluster.catalog().seen_from(database.oid));
            }
        }
        // Without the catalog, there are only numbers to go by.
        while let Some(&id) = self.unchecked.first() {
            self.check_trees(&format!("tree {id}"), [id], || Ok(()));
        }
    }

    fn check_database(&mut self, cluster: &Arc<Cluster>, catalog: &Catalog) {
        for table in catalog.tables().filter(|table| table.tree().is_some()) {
            let name = catalog.describe_stored("table", table.schema, &table.name);
            let read = || as_owner(cluster, catalog, table, |host| executor::verify_rows(host, table));
            let is_sound = self.check_trees(&name, table.tree(), read).is_some();
            for index in catalog.indexes_of(table.oid) {
                let name = catalog.describe_stored("index", index.schema, &index.name);
                if index.awaits_rebuild(table) && !index.is_damaged {
                    tracing::warn!("{name} has yet to be rebuilt for this release, so only its pages are checked");
                }
                if !is_sound || !index.is_complete() {
                    self.check_trees(&name, index.trees(), || Ok(()));
                    continue;
                }
                let compare = || as_owner(cluster, catalog, table, |host| executor::verify_index(host, table, index));
                if self.check_trees(&name, index.trees(), compare).is_some() {
                    warn_about(cluster, catalog, table, index, &name);
                }
            }
        }
    }

    /// Verifies the pages of an object's trees and, if they are sound, its contents.
    fn check_trees<T>(
        &mut self,
        object: &str,
        trees: impl IntoIterator<Item = TreeId>,
        contents: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        let mut pages = Ok(());
        for id in trees {
            self.unchecked.remove(&id);
            pages = pages.and_then(|()| self.engine.verify(&self.engine.tree(id)?));
        }
        let outcome = pages.and_then(|()| contents());
        outcome.map_err(|error| (self.report)(Damage { object: object.to_owned(), error })).ok()
    }
}

/// Tells of what is wrong with an index through no fault of the disk's.
fn warn_about(cluster: &Arc<Cluster>, catalog: &Catalog, table: &Arc<Table>, index: &Arc<Index>, name: &str) {
    if index.state == IndexState::Violated {
        tracing::warn!("{name} has rows that conflict. Delete or change them, and then run REINDEX on it");
    }
    if index.stored_keys.is_none() {
        return;
    }
    let mut stale = 0;
    match as_owner(cluster, catalog, table, |host| executor::count_stale_keys(host, table, index).map(|n| stale = n)) {
        Ok(()) if stale == 0 => {}
        Ok(()) => tracing::warn!(
            "{name} has other keys for {stale} rows than they would get now: one of its functions has been replaced, or is \
             not immutable. Run REINDEX on it"
        ),
        Err(error) => tracing::warn!("could not compute the keys of {name}: {}", error.message),
    }
}

fn as_owner(
    cluster: &Arc<Cluster>,
    catalog: &Catalog,
    table: &Table,
    mut work: impl FnMut(&mut dyn Host) -> Result<()>,
) -> Result<()> {
    cluster.maintain(catalog.current_database(), |host| {
        host.security().as_owner(table.owner, &mut |host| {
            host.txn().set_lock_timeouts(Some(LOCK_TIMEOUT), LOCK_TIMEOUT);
            work(host)
        })
    })
}
