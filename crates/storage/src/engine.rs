//! An open data directory: its parts, and their start and end.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use base::{Error, Lsn, Oid, Result, TreeId};
use pager::BufferPool;
use runtime::{Mutex, Service, TaskMutex};
use vfs::{Disk, Vfs};
use wal::Wal;

use crate::btree::registry::TreeRegistry;
use crate::btree::{Tree, TreeKind, TreeOptions};
use crate::config::Config;
use crate::data_directory::{DataDirectory, TEMP};
use crate::locks::Locks;
use crate::mvcc::commit_log::CommitLog;
use crate::mvcc::deletion_vector::DeletionVectors;
use crate::mvcc::outcomes::Outcomes;
use crate::mvcc::purge::Purge;
use crate::mvcc::scratch::Scratch;
use crate::mvcc::slots::Slots;
use crate::mvcc::undo::Undo;
use crate::recovery::checkpointer::Checkpointer;
use crate::recovery::control_file::{Control, SYSTEM_TREE};
use crate::recovery::wal_record::Record;
use crate::recovery::{self, Recovered};
use crate::ssi::Ssi;
use crate::txn::{PreparedTxns, Rollbacks, Txn};

/// The background tasks that append to the WAL, beside the workers and purge.
const APPENDING_SERVICES: u64 = 1;

/// An open data directory. Clones share it, and its background tasks run until [`Engine::close`].
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub config: Config,
    pub directory: DataDirectory,
    pub control: TaskMutex<Control>,
    pub wal: Arc<Wal>,
    pub pool: Arc<BufferPool>,
    pub scratch: Arc<Scratch>,
    pub tree_registry: TreeRegistry,
    pub commit_log: CommitLog,
    pub outcomes: Mutex<Outcomes>,
    pub slots: Slots,
    pub locks: Locks,
    pub ssi: Ssi,
    /// Locks for the unique check of keys whose entries lie in several leaves, chosen by the key's hash.
    pub unique_key_locks: [TaskMutex<()>; 16],
    pub purge: Purge,
    pub deletion_vectors: DeletionVectors,
    pub prepared: PreparedTxns,
    pub rollbacks: Rollbacks,
    pub holds: crate::backup::WalRetention,
    pub archive: crate::backup::archive::ArchiveProgress,
    pub resets: crate::resets::Resets,
    pub checkpointer: Checkpointer,
    pub temp_files: AtomicU64,
    services: Mutex<Vec<Service>>,
    directory_lock: Mutex<Option<Box<dyn Send + Sync>>>,
}

impl Core {
    /// Changes the control file. The change is durable on return, or else has not been made.
    pub fn change_control(&self, change: impl FnOnce(&mut Control)) -> Result<()> {
        let mut control = self.control.lock();
        let mut next = control.clone();
        change(&mut next);
        next.write(&self.directory)?;
        *control = next;
        Ok(())
    }
}

impl Engine {
    /// Locks the directory, and creates or recovers it. Once this has returned, other files may be put there.
    pub fn open(directory: &Path, config: Config) -> Result<Engine> {
        Engine::open_on(Arc::new(Disk), directory, config, Engine::new_identity()?)
    }

    pub fn new_identity() -> Result<u64> {
        getrandom::u64().map_err(|cause| Error::internal(format!("could not get random bytes: {cause}")))
    }

    /// The system identifier. It is random, and lasts as long as the data directory.
    pub fn identity(&self) -> u64 {
        self.0.control.lock().identity
    }

    /// Like [`Engine::open`], on any disk. A new data directory gets `identity`, which tells its WAL from any other's.
    pub fn open_on(vfs: Arc<dyn Vfs>, directory: &Path, config: Config, identity: u64) -> Result<Engine> {
        let directory = DataDirectory { vfs, root: directory.into() };
        let directory_lock = directory.lock()?;
        if directory.is_initialized()? {
            // A killed run may have left its control file's name unsynced, and nothing may be built on that.
            directory.sync_directory(&directory.root);
        } else {
            directory.create_subdirectories()?;
            Control::new(identity, config.wal_segment_bytes).write(&directory)?;
        }
        let Recovered {
            mut control,
            pool,
            scratch,
            tree_registry,
            end,
            next_xid,
            outcomes,
            unfinished,
            deletion_vectors,
        } = recovery::analyze_and_redo(&directory, &config)?;

        let was_clean = std::mem::replace(&mut control.is_clean, false);
        control.generation = control.generation.wrapping_add(1);
        let archive = crate::backup::archive::ArchiveProgress::resume(&config.archiving, &mut control);
        let options = wal::Options {
            buffer_bytes: config.effective_wal_buffer_bytes(),
            threads: (config.threads + config.purge_threads()) as u64 + APPENDING_SERVICES,
            spare_bytes: config.max_wal_bytes / 2,
        };
        let start_wal = |()| Wal::start(control.wal_directory(&directory), end, control.generation, options);
        let wal = control.write(&directory).and_then(start_wal).inspect_err(|_| pool.stop())?;
        pool.attach_wal(wal.clone());

        let (purge, orphans) = Purge::new();
        let engine = Engine(Arc::new(Core {
            commit_log: CommitLog::new(config.effective_commit_log_bytes(), next_xid, scratch.clone()),
            outcomes: Mutex::new(outcomes),
            slots: Slots::new(config.max_txns),
            locks: Locks::new(),
            ssi: Ssi::new(config.max_predicate_locks, config.threads),
            unique_key_locks: Default::default(),
            checkpointer: Checkpointer::new(&config, control.redo, !was_clean),
            control: TaskMutex::new(control),
            temp_files: AtomicU64::new(0),
            deletion_vectors: DeletionVectors::default(),
            prepared: PreparedTxns::default(),
            rollbacks: Rollbacks::default(),
            holds: Default::default(),
            archive,
            resets: Default::default(),
            services: Mutex::default(),
            directory_lock: Mutex::new(Some(directory_lock)),
            config,
            directory,
            wal,
            pool,
            scratch,
            tree_registry,
            purge,
        }));
        for vector in &deletion_vectors {
            engine.0.publish_vector(vector);
        }
        let start = || {
            recovery::resume_open_txns(&engine, unfinished)?;
            engine.0.commit_log.advance_horizon(engine.0.commit_log.settled());
            engine.create_system_table()?;
            if !engine.0.config.is_inspection {
                engine.spawn("purge", move |core| core.run_purge(orphans))?;
            }
            engine.spawn("checkpointer", Core::run_checkpointer)?;
            engine.spawn("prewarm", Core::prewarm)
        };
        start().inspect_err(|_| engine.shut_down(|| ()))?;
        Ok(engine)
    }

    fn spawn(&self, name: &'static str, body: impl FnOnce(&Core) + Send + 'static) -> Result<()> {
        let core = self.0.clone();
        let service = runtime::spawn(name, move || body(&core))?;
        self.0.services.lock().push(service);
        Ok(())
    }

    fn create_system_table(&self) -> Result<()> {
        if self.0.tree_registry.find(SYSTEM_TREE).is_none() {
            let options = TreeOptions::new(TreeKind::Table, true, Oid(0));
            let mut undo = Vec::new();
            Undo::CreatedTree(options).encode(&mut undo);
            self.0.tree_registry.create(Record { undo: &undo, ..Record::redo_only(SYSTEM_TREE) }, options)?;
        }
        Ok(())
    }

    /// Writes a last checkpoint, stops the background tasks and unlocks the directory. Every [`Txn`] must have ended.
    pub fn close(&self) -> Result<()> {
        if self.0.directory_lock.lock().is_none() {
            return Ok(());
        }
        // A sequence that cannot be settled only skips a few values.
        for tree in self.trees() {
            _ = tree.write_back_sequence();
        }
        self.shut_down(|| {
            self.0.checkpoint_at_shutdown()?;
            if self.0.control.lock().undo_pages().next().is_none() {
                self.0.pool.remove(&self.0.scratch.file);
            }
            self.0.directory.empty(TEMP)
        })
    }

    fn shut_down<T>(&self, last_work: impl FnOnce() -> T) -> T {
        let core = &self.0;
        core.purge.stop();
        core.checkpointer.stop();
        let services = std::mem::take(&mut *core.services.lock());
        for service in services {
            service.join();
        }
        core.pool.stop();
        let result = last_work();
        core.wal.stop();
        core.pool.close_files();
        core.prepared.forget_all();
        *core.directory_lock.lock() = None;
        result
    }

    /// A handle for one session's transactions. 53300 if there are too many.
    pub fn txn(&self) -> Result<Txn> {
        Txn::new(self.clone())
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// A table that exists from the start, for the catalog.
    pub fn system_table(&self) -> Tree {
        self.0.tree_registry.find(SYSTEM_TREE).expect("opening creates it")
    }

    /// Looks a tree up. This takes a mutex, so keep the handle.
    pub fn tree(&self, id: TreeId) -> Result<Tree> {
        self.0.tree_registry.get(id)
    }

    /// Every tree that has not been dropped, committed or not.
    pub fn trees(&self) -> Vec<Tree> {
        self.0.tree_registry.trees()
    }

    /// What [`crate::Snapshot::number`] would be for a snapshot taken now.
    pub fn snapshot_number(&self) -> u64 {
        self.0.commit_log.visible().0
    }

    /// The end of the WAL.
    pub fn current_lsn(&self) -> Lsn {
        self.0.wal.end()
    }

    pub fn durable_lsn(&self) -> Lsn {
        self.0.wal.durable()
    }
}
