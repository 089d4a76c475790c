//! What all sessions share: the data directory, the catalog, the plans and the server's settings.

pub mod health;
pub mod maintenance;
pub mod metrics;
pub mod upgrade;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use base::{Result, error};
use catalog::{Catalog, CatalogStore, oids};
use runtime::{Mutex, TaskMutex};
use settings::{Configuration, Id, Sources};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use storage::Engine;
use types::Value;

use crate::plans::PlanCache;
use crate::{Backends, Encryption, Endpoints, Settings};

/// It holds the first role's password, from the first start until that role is given another.
pub const PASSWORD_FILE: &str = "password";

/// Hears of each reloaded configuration.
type ReloadHook = Arc<dyn Fn(&Settings) + Send + Sync>;

/// Reads the files that say who may connect, as they are now, for the views of them. It may block.
pub trait AccessFiles: Send + Sync {
    /// The rows of `pg_hba_file_rules`.
    fn rules(&self, settings: &Settings) -> Result<Vec<Vec<Value>>>;

    /// The rows of `pg_ident_file_mappings`.
    fn mappings(&self, settings: &Settings) -> Result<Vec<Vec<Value>>>;
}

pub struct Cluster {
    /// Set by whoever listens for clients.
    pub access_files: OnceLock<Box<dyn AccessFiles>>,
    pub backends: Backends,
    pub(crate) engine: Engine,
    pub(crate) catalog: Arc<CatalogStore>,
    pub(crate) plans: PlanCache,
    pub(crate) listeners: Arc<notify::Registry>,
    pub(crate) exports: crate::transaction::exports::Exports,
    pub(crate) started_at: i64,
    pub(crate) statement_stats: monitoring::StatementStats,
    pub sources: Sources,
    configuration: ArcSwap<Configuration>,
    /// Counts the reloads, for sessions to poll.
    pub(crate) reloads: AtomicU64,
    /// The settings as they were loaded at the start. The mutex also serializes reloads and changes of the configuration.
    pub(crate) first_settings: TaskMutex<Settings>,
    reload_hooks: Mutex<Vec<ReloadHook>>,
    sessions: AtomicUsize,
    may_have_password_file: AtomicBool,
}

/// What a client asked for when it connected.
#[derive(Default)]
pub struct Login {
    pub user: String,
    pub database: String,
    pub settings: Vec<(String, String)>,
    /// `None` for a Unix socket.
    pub endpoints: Option<Endpoints>,
    pub encryption: Option<Box<Encryption>>,
    /// How the client proved who it is, and as whom, as in `peer:ann`. `None` if it was trusted.
    pub system_user: Option<String>,
    /// By the `replication` lines of the rules for clients.
    pub is_barred_from_backups: bool,
}

/// What a user's password is checked against.
pub enum Credentials {
    /// In PostgreSQL's format.
    Verifier(String),
    /// The role that the cluster was created with, until its password is first set or cleared.
    FirstRole,
    None,
}

impl Cluster {
    /// Creates the data directory, or opens and recovers it. Nothing is synced if it `is_temporary`.
    /// `first_settings` are as they were loaded, before any port was picked.
    pub fn open(
        sources: Sources,
        configuration: Configuration,
        first_settings: Settings,
        is_temporary: bool,
    ) -> Result<Arc<Cluster>> {
        let _epoch_guard = types::EpochGuard::take();
        let wants_rings = configuration.settings.choice(Id::IoMethod) == "io_uring";
        if wants_rings
            && !configuration.settings.is_default(Id::IoMethod)
            && let Err(cause) = runtime::probe_io_uring()
        {
            tracing::warn!("io_uring cannot be used, so threads will read and write: {cause}");
        }
        runtime::use_io_uring(wants_rings);
        let disk: Arc<dyn vfs::Vfs> = if is_temporary { Arc::new(vfs::Throwaway) } else { Arc::new(vfs::Disk) };
        let engine = Engine::open_on(disk, &sources.data_directory, configuration.storage(), Engine::new_identity()?)?;
        let opened = Cluster::on(engine.clone(), sources, configuration, first_settings)
            .and_then(|cluster| cluster.clear_orphans().map(|()| cluster));
        let cluster = opened.inspect_err(|_| drop(engine.close()))?;
        cluster.configure_engine();
        cluster.may_have_password_file.store(true, Relaxed);
        cluster.remove_dead_password();
        Ok(cluster)
    }

    /// Loads the catalog of an engine that is open, or creates it.
    pub fn on(
        engine: Engine,
        sources: Sources,
        configuration: Configuration,
        first_settings: Settings,
    ) -> Result<Arc<Cluster>> {
        let _epoch_guard = types::EpochGuard::take();
        crate::context::upcalls::register_builtins();
        let locale = types::Locale::named(configuration.settings.get(Id::InitialLocale).as_str())?;
        let catalog = CatalogStore::open(&mut engine.txn()?, crate::context::upcalls::builtin_objects(), &locale)
            .map_err(|error| match error.code {
                base::SqlState::DATA_CORRUPTED => error.hint("The catalog is damaged. Restore a backup."),
                _ => error,
            })?;
        crate::transaction::two_phase::reserve_oids(&engine, &catalog)?;
        let settings = &configuration.settings;
        let is_in_effect = catalog.newest().database(oids::TEMPLATE0).is_none_or(|template| template.locale == locale);
        if !is_in_effect && !settings.is_default(Id::InitialLocale) {
            tracing::warn!("initial_locale has no effect, since the data directory was created with another locale");
        }
        Ok(Arc::new(Cluster {
            access_files: OnceLock::new(),
            backends: Backends::default(),
            engine,
            catalog,
            plans: PlanCache::new(settings.worker_threads(), settings.amount(Id::SharedBuffers)),
            listeners: Default::default(),
            exports: Default::default(),
            started_at: types::datetime::clock(),
            statement_stats: monitoring::StatementStats::new(settings.worker_threads()),
            sources,
            configuration: ArcSwap::from_pointee(configuration),
            reloads: AtomicU64::new(0),
            first_settings: TaskMutex::new(first_settings),
            reload_hooks: Mutex::default(),
            sessions: AtomicUsize::new(0),
            may_have_password_file: AtomicBool::new(false),
        }))
    }

    fn configure_engine(&self) {
        let settings = &self.configuration().settings;
        self.engine.log_checkpoints(settings.is_on(Id::LogCheckpoints) && settings.logs(base::Severity::Log));
    }

    /// Drops what the sessions of the last run left behind. It must come before any session of this one.
    pub fn clear_orphans(&self) -> Result<()> {
        commands::clear_orphans(&self.catalog, &mut self.engine.txn()?)
    }

    /// Every session must have been closed.
    pub fn close(&self) -> Result<()> {
        self.engine.close()
    }

    pub fn configuration(&self) -> Arc<Configuration> {
        self.configuration.load_full()
    }

    pub(crate) fn session_count(&self) -> usize {
        self.sessions.load(Relaxed)
    }

    /// The newest committed one, as seen from no database.
    pub fn catalog(&self) -> catalog::Catalog {
        self.catalog.newest()
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn on_reload(&self, hook: impl Fn(&Settings) + Send + Sync + 'static) {
        self.reload_hooks.lock().push(Arc::new(hook));
    }

    /// Reads the files again. If one is bad, that is logged and nothing changes.
    pub fn reload(&self) -> Result<()> {
        let first_settings = self.first_settings.lock();
        let running = self.configuration();
        let loaded = runtime::blocking(|| running.reload(&self.sources));
        let mut next =
            loaded.inspect_err(|error| tracing::error!("the settings stay as they were: {}", error.message))?;
        next.keep_restart_settings(&first_settings, &running.settings);
        for warning in &next.warnings {
            tracing::warn!("{warning}");
        }
        let (next, hooks) = (Arc::new(next), self.reload_hooks.lock().clone());
        self.configuration.store(Arc::clone(&next));
        self.reloads.fetch_add(1, Release);
        self.configure_engine();
        runtime::blocking(|| hooks.iter().for_each(|hook| hook(&next.settings)));
        tracing::info!("reloaded the settings");
        Ok(())
    }

    /// Ends the session whose snapshot keeps more undo than it may. Call it now and then.
    pub fn limit_undo(&self) {
        let limit = self.configuration().settings.amount(Id::MaxSnapshotUndo);
        if let Some(storage::OldestSnapshot { session: pid, undo_bytes }) = self.engine.oldest_snapshot()
            && limit > 0
            && undo_bytes > limit
        {
            let error = error!(CONFIGURATION_LIMIT_EXCEEDED, "terminating connection because its snapshot is too old")
                .detail("It keeps more undo than \"max_snapshot_undo\" allows.");
            tracing::warn!(pid, "{}", error.message);
            self.backends.interrupt(pid as i32, error.severity(base::Severity::Fatal));
        }
    }

    /// Directly or not. Being a superuser does not count.
    pub fn is_member(&self, user: &str, group: &str) -> bool {
        let catalog = self.catalog.newest();
        let (mut pending, mut seen) = (Vec::from_iter(catalog.role_named(user)), std::collections::HashSet::new());
        while let Some(role) = pending.pop() {
            if role.name == group {
                return true;
            }
            pending.extend(
                role.memberships.iter().filter(|it| seen.insert(it.role)).filter_map(|it| catalog.role(it.role)),
            );
        }
        false
    }

    /// Whether the first role still has the password that a start makes.
    pub fn has_first_password(&self) -> bool {
        self.catalog
            .newest()
            .role(oids::BOOTSTRAP_ROLE)
            .is_some_and(|role| role.password.is_none() && !role.has_set_password)
    }

    /// If a crash takes back the commit that has replaced the password, the next start makes a new one.
    pub(crate) fn remove_dead_password(&self) {
        if self.has_first_password() || !self.may_have_password_file.swap(false, Relaxed) {
            return;
        }
        let path = self.sources.data_directory.join(PASSWORD_FILE);
        if let Err(cause) = runtime::blocking(|| std::fs::remove_file(&path))
            && cause.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!("could not remove \"{}\", whose password no longer holds: {cause}", path.display());
        }
    }

    pub fn credentials(&self, user: &str) -> Credentials {
        let is_current = |role: &&Arc<catalog::Role>| role.valid_until.is_none_or(|end| end > types::datetime::clock());
        match self.catalog.newest().role_named(user).filter(is_current).map(|role| (role.oid, role.password.clone())) {
            Some((_, Some(verifier))) => Credentials::Verifier(verifier),
            Some((oids::BOOTSTRAP_ROLE, None)) if self.has_first_password() => Credentials::FirstRole,
            _ => Credentials::None,
        }
    }
}

/// One of the `max_connections` slots.
pub(crate) struct ConnectionSlot {
    pub cluster: Arc<Cluster>,
}

impl ConnectionSlot {
    pub fn take(cluster: &Arc<Cluster>, settings: &Settings, catalog: &Catalog, user: &str) -> Result<ConnectionSlot> {
        let all = settings.max_connections();
        let for_members = all.saturating_sub(settings.amount(Id::SuperuserReservedConnections) as usize);
        let for_anyone = for_members.saturating_sub(settings.amount(Id::ReservedConnections) as usize);
        let limit = match catalog.role_named(user) {
            Some(role) if role.superuser => all,
            Some(role)
                if for_anyone < for_members && catalog.has_privileges_of(role.oid, oids::USE_RESERVED_CONNECTIONS) =>
            {
                for_members
            }
            _ => for_anyone,
        };
        match cluster.sessions.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)) {
            Ok(_) => Ok(ConnectionSlot { cluster: cluster.clone() }),
            Err(taken) if taken < for_members => Err(error!(
                TOO_MANY_CONNECTIONS,
                "remaining connection slots are reserved for roles with privileges of the \"pg_use_reserved_connections\" role"
            )),
            Err(taken) if taken < all => Err(error!(
                TOO_MANY_CONNECTIONS,
                "remaining connection slots are reserved for roles with the SUPERUSER attribute"
            )),
            Err(_) => Err(error!(TOO_MANY_CONNECTIONS, "sorry, too many clients already")),
        }
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.cluster.sessions.fetch_sub(1, Relaxed);
    }
}
