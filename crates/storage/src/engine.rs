//! An open data folder: its parts, and their start and end.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use base::{Error, Lsn, Oid, Result, TreeId};
use pager::Pool;
use runtime::{Gate, Mutex, Service};
use vfs::{Disk, Vfs};
use wal::Log;

use crate::checkpointer::Checkpointer;
use crate::commit_log::CommitLog;
use crate::config::Config;
use crate::control::{Control, SYSTEM_TREE};
use crate::folder::{Folder, TEMP};
use crate::forest::Forest;
use crate::locks::Locks;
use crate::outcomes::Outcomes;
use crate::purge::Purge;
use crate::record::Record;
use crate::recovery::{self, Recovered};
use crate::scratch::Scratch;
use crate::slots::Slots;
use crate::ssi::Ssi;
use crate::tree::{Tree, TreeKind, TreeOptions};
use crate::txn::Registry;
use crate::txn::Txn;
use crate::undo::Undo;

/// The background tasks that append to the log, beside the workers.
const APPENDING_SERVICES: u64 = 2;

/// An open data directory. Clones share it, and its background tasks run until [`Engine::close`].
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub config: Config,
    pub folder: Folder,
    pub control: Gate<Control>,
    pub log: Arc<Log>,
    pub pool: Arc<Pool>,
    pub scratch: Arc<Scratch>,
    pub forest: Forest,
    pub commit_log: CommitLog,
    pub outcomes: Mutex<Outcomes>,
    pub slots: Slots,
    pub locks: Locks,
    pub ssi: Ssi,
    /// Locks for the unique check of keys whose entries lie in several leaves, chosen by the key's hash.
    pub key_gates: [Gate<()>; 16],
    pub purge: Purge,
    pub prepared: Registry,
    pub holds: crate::backup::Holds,
    pub archive: crate::archive::Progress,
    /// Where this run's log begins.
    pub first_lsn: Lsn,
    pub checkpointer: Checkpointer,
    pub temp_files: AtomicU64,
    services: Mutex<Vec<Service>>,
    folder_lock: Mutex<Option<Box<dyn Send + Sync>>>,
}

impl Core {
    /// Changes the control file. The change is durable on return, or else has not been made.
    pub fn change_control(&self, change: impl FnOnce(&mut Control)) -> Result<()> {
        let mut control = self.control.enter();
        let mut next = control.clone();
        change(&mut next);
        next.write(&self.folder)?;
        *control = next;
        Ok(())
    }
}

impl Engine {
    /// Locks the folder, and creates or recovers it. Once this has returned, other files may be put there.
    pub fn open(folder: &Path, config: Config) -> Result<Engine> {
        Engine::open_on(Arc::new(Disk), folder, config, Engine::new_identity()?)
    }

    pub fn new_identity() -> Result<u64> {
        getrandom::u64().map_err(|cause| Error::internal(format!("could not get random bytes: {cause}")))
    }

    /// The system identifier. It is random, and lasts as long as the data directory.
    pub fn identity(&self) -> u64 {
        self.0.control.enter().identity
    }

    /// Like [`Engine::open`], on any disk. A new data directory gets `identity`, which tells its WAL from any other's.
    pub fn open_on(vfs: Arc<dyn Vfs>, folder: &Path, config: Config, identity: u64) -> Result<Engine> {
        let folder = Folder { vfs, root: folder.into() };
        let folder_lock = folder.lock()?;
        if folder.is_initialized()? {
            // A killed run may have left its control file's name unsynced, and nothing may be built on that.
            folder.sync_folder(&folder.root);
        } else {
            folder.create_subfolders()?;
            Control::new(identity, config.wal_segment_bytes).write(&folder)?;
        }
        let Recovered { mut control, pool, scratch, forest, end, next_xid, outcomes, unfinished } =
            recovery::repeat_history(&folder, &config)?;

        let was_clean = std::mem::replace(&mut control.is_clean, false);
        control.generation = control.generation.wrapping_add(1);
        let archive = crate::archive::Progress::resume(&config.archiving, &mut control);
        let options = wal::Options {
            buffer_bytes: config.effective_wal_buffer_bytes(),
            threads: config.threads as u64 + APPENDING_SERVICES,
            spare_bytes: config.max_wal_bytes / 2,
        };
        let start_log = |()| Log::start(control.log_folder(&folder), end, control.generation, options);
        let log = control.write(&folder).and_then(start_log).inspect_err(|_| pool.stop())?;
        pool.follow(log.clone());

        let (purge, orphans) = Purge::new();
        let engine = Engine(Arc::new(Core {
            commit_log: CommitLog::new(config.effective_commit_log_bytes(), next_xid, scratch.clone()),
            outcomes: Mutex::new(outcomes),
            slots: Slots::new(config.max_txns),
            locks: Locks::new(),
            ssi: Ssi::new(config.max_read_notes),
            key_gates: Default::default(),
            checkpointer: Checkpointer::new(&config, control.redo, !was_clean),
            control: Gate::new(control),
            temp_files: AtomicU64::new(0),
            prepared: Registry::default(),
            holds: Default::default(),
            archive,
            first_lsn: end,
            services: Mutex::default(),
            folder_lock: Mutex::new(Some(folder_lock)),
            config,
            folder,
            log,
            pool,
            scratch,
            forest,
            purge,
        }));
        let start = || {
            recovery::settle(&engine, unfinished, was_clean)?;
            engine.0.commit_log.advance_horizon(engine.0.commit_log.settled());
            engine.create_system_table()?;
            if !engine.0.config.is_inspection {
                engine.spawn("purge", move |core| core.keep_purging(orphans))?;
            }
            engine.spawn("checkpointer", Core::keep_checkpointing)?;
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
        if self.0.forest.find(SYSTEM_TREE).is_none() {
            let options = TreeOptions::new(TreeKind::Table, true, Oid(0));
            let mut undo = Vec::new();
            Undo::CreatedTree(options).encode(&mut undo);
            self.0.forest.create(Record { undo: &undo, ..Record::redo_only(SYSTEM_TREE) }, options)?;
        }
        Ok(())
    }

    /// Writes a last checkpoint, stops the background tasks and unlocks the folder. Every [`Txn`] must have ended.
    pub fn close(&self) -> Result<()> {
        if self.0.folder_lock.lock().is_none() {
            return Ok(());
        }
        // A counter that cannot be settled only skips a few values.
        for tree in self.trees() {
            _ = tree.settle_count();
        }
        self.shut_down(|| self.0.checkpoint_at_shutdown().and_then(|()| self.0.folder.empty(TEMP)))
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
        core.log.stop();
        core.prepared.forget_all();
        *core.folder_lock.lock() = None;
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
        self.0.forest.find(SYSTEM_TREE).expect("opening creates it")
    }

    /// Looks a tree up. This takes a mutex, so keep the handle.
    pub fn tree(&self, id: TreeId) -> Result<Tree> {
        self.0.forest.get(id)
    }

    /// Every tree that has not been dropped, committed or not.
    pub fn trees(&self) -> Vec<Tree> {
        self.0.forest.trees()
    }

    /// What [`crate::Snapshot::number`] would be for a snapshot taken now.
    pub fn snapshot_number(&self) -> u64 {
        self.0.commit_log.visible().0
    }

    /// The end of the log.
    pub fn current_lsn(&self) -> Lsn {
        self.0.log.end()
    }

    pub fn durable_lsn(&self) -> Lsn {
        self.0.log.durable()
    }
}
