//! The network face of the server: listeners, authentication, and the protocol's state machine.
//!
//! S1. All replies to one batch of input leave in one write, unless they outgrow the buffer.
//! S2. Nothing is written before the session's durability gate has been passed.
//! S3. A connection at rest holds only its session and any incomplete message.

mod connection;
mod exchange;
mod handshake;
mod listener;
mod reply;
mod scram;
mod transcode;

use std::sync::Arc;

use base::Result;
pub use listener::Listeners;
use runtime::Workers;
pub use scram::random_token;
use session::Cluster;

use crate::listener::Acceptor;

/// How clients prove who they are.
pub enum Authentication {
    Trust,
    /// SCRAM-SHA-256. The password is that of the first role, for as long as the catalog has none for it.
    Password(String),
}

/// What all connections share.
struct Shared {
    cluster: Arc<Cluster>,
    /// `None` trusts everyone.
    passwords: Option<scram::Passwords>,
}

pub struct Server {
    shared: Arc<Shared>,
    acceptor: Acceptor,
}

impl Server {
    pub fn start(listeners: Listeners, cluster: Arc<Cluster>, authentication: Authentication) -> Result<Server> {
        let passwords = match authentication {
            Authentication::Trust => None,
            Authentication::Password(first) => Some(scram::Passwords::new(first)?),
        };
        let workers = Workers::start(cluster.settings().worker_threads())?;
        let shared = Arc::new(Shared { cluster, passwords });
        Ok(Server { acceptor: Acceptor::start(listeners, workers, shared.clone())?, shared })
    }

    /// Stops listening, ends every connection with 57P01, and waits until their transactions have rolled back.
    pub fn stop(self) {
        let workers = self.acceptor.stop();
        self.shared.cluster.backends.terminate_all();
        workers.stop();
    }
}
