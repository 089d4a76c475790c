//! Looks for damage in a data folder that no server is using.
//!
//! The engine opens the folder through an [`overlay`], so recovery runs as it would at the next start, and the folder
//! stays as it is. Memory is the buffer pool, and a byte for each page of the largest tree.

mod overlay;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use base::{Error, Result, TreeId, bail};
use catalog::{Catalog, Object, Store};
use storage::{Config, Engine, Txn};

use crate::overlay::Overlay;

/// One table, index or file that is not as it should be. Only its first fault is given.
#[derive(Debug)]
pub struct Damage {
    /// Such as `table "public.orders" in database "shop"`.
    pub object: String,
    pub error: Error,
}

/// Calls `report` on each damaged object, and returns how many trees there are. It fails if the folder is in use, or
/// cannot be recovered at all.
pub fn check(folder: &Path, report: &mut dyn FnMut(Damage)) -> Result<usize> {
    if !folder.join("control").exists() {
        bail!(UNDEFINED_FILE, "folder \"{}\" is not a Trunkline data folder: it has no control file", folder.display());
    }
    let overlay = Overlay::new().map_err(|cause| Error::io("create a temporary file", &cause))?;
    let config = Config { is_inspection: true, autoprewarm: false, ..Config::default() };
    let engine = Engine::open_on(Arc::new(overlay), folder, config, 0)?;
    let unchecked: BTreeSet<_> = engine.trees().iter().map(|tree| tree.id()).collect();
    let trees = unchecked.len();
    let checked = engine.txn().map(|txn| Checker { txn, unchecked, report }.check_all());
    engine.close().and(checked).map(|()| trees)
}

struct Checker<'a> {
    txn: Txn,
    unchecked: BTreeSet<TreeId>,
    report: &'a mut dyn FnMut(Damage),
}

impl Checker<'_> {
    fn check_all(mut self) {
        let system_table = self.txn.engine().system_table().id();
        let store = self.check_tree("the catalog".into(), system_table, |txn| Store::open(txn, &[]));
        if let Some(cluster) = store.map(|store| store.newest()) {
            for database in cluster.databases() {
                self.check_database(&cluster.seen_from(database.oid), &database.name);
            }
        }
        // Without the catalog, there are only numbers to go by.
        while let Some(&id) = self.unchecked.first() {
            self.check_tree(format!("tree {id}"), id, |_| Ok(()));
        }
    }

    fn check_database(&mut self, catalog: &Catalog, database: &str) {
        for object in catalog.objects() {
            let Object::Table(table) = object else { continue };
            let Some(tree) = table.tree() else { continue };
            let schema = catalog.schema(table.schema).map_or("", |schema| &schema.name);
            let describe = |kind: &str, name: &str| format!("{kind} \"{schema}.{name}\" in database \"{database}\"");
            let rows = self.check_tree(describe("table", &table.name), tree, |txn| executor::verify_rows(txn, table));
            for index in catalog.indexes_of(table.oid) {
                let compare = |txn: &mut Txn| {
                    rows.filter(|_| index.is_maintained() && index.state == catalog::IndexState::Valid)
                        .map_or(Ok(()), |rows| executor::verify_index(txn, table, index, rows))
                };
                self.check_tree(describe("index", &index.name), index.tree, compare);
            }
        }
    }

    /// Verifies a tree's pages and, if they are sound, its contents.
    fn check_tree<T>(&mut self, object: String, id: TreeId, contents: impl FnOnce(&mut Txn) -> Result<T>) -> Option<T> {
        self.unchecked.remove(&id);
        let engine = self.txn.engine();
        let outcome = engine.tree(id).and_then(|tree| engine.verify(&tree)).and_then(|()| contents(&mut self.txn));
        self.txn.rollback();
        outcome.map_err(|error| (self.report)(Damage { object, error })).ok()
    }
}
