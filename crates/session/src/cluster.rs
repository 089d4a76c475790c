//! What all sessions share: the data folder, the catalog, the plans and the server's settings.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use base::{Result, error};
use catalog::{Store, oids};
use storage::Engine;

use crate::plans::SharedPlans;
use crate::{Backends, Settings};

pub struct Cluster {
    pub backends: Backends,
    pub(crate) engine: Engine,
    pub(crate) catalog: Arc<Store>,
    pub(crate) plans: SharedPlans,
    pub(crate) post: crate::mail::Post,
    pub(crate) exports: crate::exports::Exports,
    pub(crate) started_at: i64,
    settings: Settings,
    sessions: AtomicUsize,
}

/// What a client asked for when it connected.
#[derive(Default)]
pub struct Login {
    pub user: String,
    pub database: String,
    pub settings: Vec<(String, String)>,
    /// The client's end and ours, unless it has come by a Unix socket.
    pub ends: Option<(std::net::SocketAddr, std::net::SocketAddr)>,
}

/// What a user's password is checked against.
pub enum Credentials {
    /// In PostgreSQL's format.
    Verifier(String),
    /// The role that the cluster was created with, while it has no password in the catalog.
    FirstRole,
    None,
}

impl Cluster {
    /// Creates the data folder, or opens and recovers it.
    pub fn open(folder: &Path, settings: Settings) -> Result<Arc<Cluster>> {
        crate::builtins::register();
        let engine = Engine::open(folder, settings.storage())?;
        let load = || {
            let mut txn = engine.txn()?;
            let catalog = Store::open(&mut txn, crate::builtins::objects())?;
            crate::two_phase::reserve_oids(&engine, &catalog)?;
            commands::clear_orphans(&catalog, &mut txn).map(|()| catalog)
        };
        let catalog = load().inspect_err(|_| drop(engine.close()))?;
        Ok(Arc::new(Cluster {
            backends: Backends::default(),
            engine,
            catalog,
            plans: SharedPlans::new(settings.worker_threads()),
            post: Default::default(),
            exports: Default::default(),
            started_at: types::datetime::clock(),
            settings,
            sessions: AtomicUsize::new(0),
        }))
    }

    /// Every session must have been closed.
    pub fn close(&self) -> Result<()> {
        self.engine.close()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn credentials(&self, user: &str) -> Credentials {
        let is_current = |role: &&Arc<catalog::Role>| role.valid_until.is_none_or(|end| end > types::datetime::clock());
        match self.catalog.newest().role_named(user).filter(is_current).map(|role| (role.oid, role.password.clone())) {
            Some((_, Some(verifier))) => Credentials::Verifier(verifier),
            Some((oids::BOOTSTRAP_ROLE, None)) => Credentials::FirstRole,
            _ => Credentials::None,
        }
    }
}

/// One of the `max_connections` places.
pub(crate) struct Seat(pub Arc<Cluster>);

impl Seat {
    pub fn take(cluster: &Arc<Cluster>) -> Result<Seat> {
        let limit = cluster.settings.max_connections();
        match cluster.sessions.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)) {
            Ok(_) => Ok(Seat(cluster.clone())),
            Err(_) => Err(error!(TOO_MANY_CONNECTIONS, "sorry, too many clients already")),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.sessions.fetch_sub(1, Relaxed);
    }
}
