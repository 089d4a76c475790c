//! The network face of the server: listeners, authentication, and the protocol's state machine.
//!
//! S1. All replies to one batch of input leave in one write, unless they outgrow the buffer or a notice is raised.
//! S2. Nothing is written before the session's durability gate has been passed.
//! S3. A connection at rest holds only its session and any incomplete message.

mod addresses;
mod connection;
mod exchange;
mod handshake;
mod ident;
mod link;
mod listener;
mod proof;
mod reply;
mod rules;
mod scram;
mod tls;
mod transcode;

use std::sync::Arc;

pub use addresses::listen_on;
use arc_swap::{ArcSwap, ArcSwapOption};
use base::Result;
pub use listener::Listeners;
use rules::HbaRules;
use runtime::{Instant, Mutex, Task, Workers};
pub use scram::random_token;
use session::{AccessFiles, Cluster, Settings};
use std::collections::BTreeMap;
use tls::Tls;
use types::Value;

use crate::listener::Acceptor;

/// How clients on this machine prove who they are, unless there is a file of rules.
pub enum Authentication {
    Trust,
    /// SCRAM-SHA-256. The password is the one that the first role has until it is given another.
    Password(Option<String>),
}

/// What all connections share.
struct Shared {
    cluster: Arc<Cluster>,
    passwords: scram::Passwords,
    access: Arc<Access>,
    /// The clients that have not logged in yet, in the order of their arrival.
    pending: Mutex<BTreeMap<(Instant, i32), Task>>,
}

/// What a reload replaces.
struct Access {
    rules: ArcSwap<HbaRules>,
    tls: ArcSwapOption<Tls>,
}

impl Access {
    fn follow(cluster: &Cluster, nearby: &'static str) -> Result<Arc<Access>> {
        let settings = &cluster.configuration().settings;
        let (rules, tls) = (HbaRules::load(settings, nearby)?, Tls::load(settings)?);
        let access = Arc::new(Access { rules: ArcSwap::from_pointee(rules), tls: ArcSwapOption::from_pointee(tls) });
        cluster.access_files.get_or_init(|| Box::new(Files { nearby }));
        let own = Arc::clone(&access);
        cluster.on_reload(move |settings| {
            match HbaRules::load(settings, nearby) {
                Ok(rules) => own.rules.store(rules.into()),
                Err(error) => tracing::error!("the rules for clients stay as they were: {error}"),
            }
            match Tls::load(settings) {
                Ok(tls) => own.tls.store(tls.map(Arc::new)),
                Err(error) => tracing::error!("TLS stays as it was: {error}"),
            }
        });
        Ok(access)
    }
}

struct Files {
    nearby: &'static str,
}

impl AccessFiles for Files {
    fn rules(&self, settings: &Settings) -> Result<Vec<Vec<Value>>> {
        rules::describe(settings, self.nearby)
    }

    fn mappings(&self, settings: &Settings) -> Result<Vec<Vec<Value>>> {
        ident::describe(settings)
    }
}

pub struct Server {
    shared: Arc<Shared>,
    acceptor: Acceptor,
}

impl Server {
    pub fn start(listeners: Listeners, cluster: Arc<Cluster>, authentication: Authentication) -> Result<Server> {
        let (nearby, first) = match authentication {
            Authentication::Trust => ("trust", None),
            Authentication::Password(first) => ("scram-sha-256", first),
        };
        let (access, passwords) =
            (Access::follow(&cluster, nearby)?, scram::Passwords::new(first, cluster.engine().identity()));
        let configuration = cluster.configuration();
        let workers = Workers::start(
            configuration.settings.worker_threads(),
            configuration.settings.is_on(session::Setting::BusyPoll),
        )?;
        let shared = Arc::new(Shared { cluster, passwords, access, pending: Mutex::default() });
        Ok(Server { acceptor: Acceptor::start(listeners, workers, shared.clone())?, shared })
    }

    /// Stops listening, ends every connection with 57P01, and waits until their transactions have rolled back.
    pub fn stop(self) {
        let workers = self.acceptor.stop();
        self.shared.cluster.backends.terminate_all();
        workers.stop();
    }
}
