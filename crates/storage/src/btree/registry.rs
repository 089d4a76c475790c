//! The registry of all trees, and the directories that their files live in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use base::{Error, Oid, Result, TreeId, bail, error};
use pager::{BufferPool, Durability, FileSpec};
use runtime::Mutex;
use wal::Purpose;

use crate::btree::page_op::PageOp;
use crate::btree::{META, ROOT, Tree, TreeOptions};
use crate::data_directory::{DataDirectory, TREES};
use crate::engine::Engine;
use crate::recovery::control_file::{Control, ListedTree};
use crate::recovery::wal_record::Record;

pub(crate) struct TreeRegistry {
    pool: Arc<BufferPool>,
    next_id: AtomicU64,
    state: Mutex<State>,
}

struct State {
    trees: BTreeMap<TreeId, Tree>,
    /// For each tablespace, the directory of its files.
    directories: BTreeMap<Oid, PathBuf>,
}

/// Several servers can share a location, each with its own directory in it.
pub(crate) fn directory_in(location: &Path, identity: u64) -> PathBuf {
    location.join(format!("trunkline-{identity:016x}"))
}

pub(crate) fn tree_directories(directory: &DataDirectory, control: &Control) -> BTreeMap<Oid, PathBuf> {
    let others = control.tablespaces.iter().map(|(&oid, location)| (oid, directory_in(location, control.identity)));
    others.chain([(Oid(0), directory.path(TREES))]).collect()
}

/// The trees' files that exist, by tablespace. It fails if a tablespace's directory is missing.
pub(crate) fn tree_files(directory: &DataDirectory, control: &Control) -> Result<BTreeSet<(Oid, TreeId)>> {
    let mut files = BTreeSet::new();
    for (oid, path) in tree_directories(directory, control) {
        let names = directory.list(&path).map_err(|error| match error.code {
            base::SqlState::UNDEFINED_FILE if oid != Oid(0) => {
                error!(UNDEFINED_FILE, "tablespace folder \"{}\" is missing", path.display())
            }
            _ => error,
        })?;
        files.extend(names.iter().filter_map(|name| Some((oid, TreeId(name.parse().ok()?)))));
    }
    Ok(files)
}

impl TreeRegistry {
    pub fn new(pool: Arc<BufferPool>, directories: BTreeMap<Oid, PathBuf>, next_id: TreeId) -> TreeRegistry {
        TreeRegistry {
            pool,
            next_id: AtomicU64::new(next_id.0),
            state: Mutex::new(State { trees: BTreeMap::new(), directories }),
        }
    }

    pub fn next_id(&self) -> TreeId {
        TreeId(self.next_id.fetch_add(1, SeqCst))
    }

    pub fn find(&self, id: TreeId) -> Option<Tree> {
        self.state.lock().trees.get(&id).cloned()
    }

    pub fn get(&self, id: TreeId) -> Result<Tree> {
        self.find(id).ok_or_else(|| Error::corrupted(format!("tree {id} does not exist")))
    }

    /// The trees that have not been dropped.
    pub fn trees(&self) -> Vec<Tree> {
        self.state.lock().trees.values().filter(|tree| !tree.is_dropped()).cloned().collect()
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        self.state.lock().directories.values().cloned().collect()
    }

    pub fn path_of(&self, tablespace: Oid, id: TreeId) -> Result<PathBuf> {
        let path = self.state.lock().directories.get(&tablespace).map(|directory| directory.join(id.to_string()));
        path.ok_or_else(|| error!(UNDEFINED_OBJECT, "tablespace with OID {tablespace} does not exist"))
    }

    fn attach(&self, id: TreeId, options: TreeOptions, pages: u32) -> Result<Tree> {
        let durability = if options.logged { Durability::Logged } else { Durability::Unlogged };
        let path = self.path_of(options.tablespace, id)?;
        let spec = FileSpec { path, identity: id.0, durability, device: options.tablespace.0 };
        Ok(Tree::new(id, options, self.pool.attach(spec, pages), self.pool.clone()))
    }

    /// Takes in a tree that recovery has learnt of.
    pub fn restore(&self, listed: ListedTree) -> Result<Tree> {
        let tree = self.attach(listed.id, listed.options, listed.pages)?;
        if listed.has_delete_marks {
            tree.note_delete_mark();
        }
        if listed.is_condemned {
            tree.condemn();
        }
        self.state.lock().trees.insert(listed.id, tree.clone());
        Ok(tree)
    }

    /// Makes the empty tree that `record` names, and logs that.
    pub fn create(&self, record: Record<'_>, options: TreeOptions) -> Result<Tree> {
        let tree = self.attach(record.tree, options, 0)?;
        loop {
            let wal = self.pool.wal().expect("recovery creates no trees of its own");
            match wal.make_room(Purpose::Change).and_then(|()| self.try_create(&tree, record, wal)) {
                Ok(true) => return Ok(tree),
                Ok(false) => {}
                Err(error) => {
                    self.pool.remove(tree.file());
                    return Err(error);
                }
            }
        }
    }

    fn try_create(&self, tree: &Tree, record: Record<'_>, wal: &wal::Wal) -> Result<bool> {
        let mut pages = match tree.format_first_pages() {
            Ok(pages) => pages,
            Err(stall) => return tree.clear_stall(stall).map(|()| false),
        };
        let mut record = record.to_vec();
        if tree.options().logged {
            for (number, page) in [META, ROOT].into_iter().zip(&pages) {
                PageOp::image_of(page).encode(number, &mut record);
            }
        }
        // The record is appended under the registry's mutex, so that a checkpoint lists a tree if and only if its creation
        // is in the WAL.
        let mut state = self.state.lock();
        let lsn = wal.append(&record);
        state.trees.insert(tree.id(), tree.clone());
        for page in &mut pages {
            page.set_lsn(lsn);
        }
        Ok(true)
    }

    /// Removes a dropped tree and its file, once the drop is durable.
    pub fn remove(&self, tree: &Tree) {
        assert!(tree.is_dropped(), "only the file of a dropped tree is removed");
        self.pool.remove(tree.file());
        self.state.lock().trees.remove(&tree.id());
    }

    /// The live trees, and an id above theirs.
    pub fn list(&self, with_delete_marks: bool) -> (Vec<ListedTree>, TreeId) {
        let listed = |tree: Tree| ListedTree {
            id: tree.id(),
            options: tree.options(),
            pages: tree.file().pages(),
            has_delete_marks: with_delete_marks && tree.has_delete_marks(),
            is_condemned: tree.is_condemned(),
        };
        (self.trees().into_iter().map(listed).collect(), TreeId(self.next_id.load(SeqCst)))
    }
}

impl Engine {
    /// Lets trees be created in a directory that is made inside `location`, which must exist. It is durable at once, and no
    /// part of any transaction.
    pub fn add_tablespace(&self, oid: Oid, location: &Path) -> Result<()> {
        let core = &self.0;
        let mut control = core.control.lock();
        let path = directory_in(location, control.identity);
        if core.tree_registry.directories().contains(&path) || control.tablespaces.contains_key(&oid) {
            bail!(OBJECT_IN_USE, "directory \"{}\" already in use as a tablespace", location.display());
        }
        core.directory.list(location)?;
        core.directory.create_directory(&path)?;
        core.directory.sync_directory(location);
        let mut next = control.clone();
        next.tablespaces.insert(oid, location.into());
        next.write(&core.directory)?;
        *control = next;
        core.tree_registry.state.lock().directories.insert(oid, path);
        core.mark(crate::backup::Marker::Tablespace(oid)).map(|end| core.wal.flush_to(end))
    }

    /// The caller's locks must keep others from creating trees there. It fails with 55000 if any are left.
    pub fn remove_tablespace(&self, oid: Oid) -> Result<()> {
        let core = &self.0;
        let lives_there = |tree: &Tree| tree.options().tablespace == oid;
        if core.tree_registry.trees().iter().any(lives_there) {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "tablespace with OID {oid} is not empty");
        }
        // After this, recovery never hears of the trees that were there.
        self.checkpoint()?;
        while core.tree_registry.state.lock().trees.values().any(lives_there) {
            runtime::sleep(std::time::Duration::from_millis(10))?;
        }
        core.change_control(|control| _ = control.tablespaces.remove(&oid))?;
        let path = core.tree_registry.state.lock().directories.remove(&oid);
        path.map_or(Ok(()), |path| core.directory.call("remove folder", &path, |vfs, path| vfs.remove_directory(path)))
    }

    /// Each tablespace's location.
    pub fn tablespaces(&self) -> BTreeMap<Oid, PathBuf> {
        self.0.control.lock().tablespaces.clone()
    }
}
