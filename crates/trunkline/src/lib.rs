//! Trunkline is a transaction server that any PostgreSQL client can use. This library runs one inside your process.
//!
//! ```no_run
//! let server = trunkline::Server::start(trunkline::Config { data: "data".into(), port: 0, ..Default::default() })?;
//! println!("{}", server.url());
//! server.stop()?;
//! # Ok::<(), trunkline::Error>(())
//! ```

mod password;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use base::bail;
pub use base::{Error, Result};
pub use check::{Damage, check};
pub use password::Password;
use server::{Authentication, Listeners};
use session::{Cluster, Settings};

#[derive(Clone, Debug)]
pub struct Config {
    /// The data folder. It is created if need be.
    pub data: PathBuf,
    pub addresses: Vec<IpAddr>,
    /// Zero picks a free one.
    pub port: u16,
    /// Where to put a Unix socket.
    pub socket_directory: Option<PathBuf>,
    pub auth: Auth,
    /// Names and values, in PostgreSQL's spelling and units.
    pub settings: Vec<(String, String)>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            data: "trunkline-data".into(),
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
            port: 5432,
            socket_directory: None,
            auth: Auth::Password,
            settings: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auth {
    /// SCRAM-SHA-256, with a password that is made at the first start and kept in the data folder.
    Password,
    /// Anyone on this machine may connect as anyone. It is refused on any address but loopback.
    Trust,
}

/// A running server. Dropping it stops it.
pub struct Server {
    running: Option<(server::Server, Arc<Cluster>)>,
    address: SocketAddr,
    password: Option<Password>,
}

impl Server {
    /// Returns once the data is recovered and clients can connect.
    pub fn start(config: Config) -> Result<Server> {
        if let (Auth::Trust, Some(open)) = (config.auth, config.addresses.iter().find(|ip| !ip.is_loopback())) {
            bail!(INVALID_PARAMETER_VALUE, "cannot trust clients on {open}, which is not a loopback address");
        }
        let settings = Settings::new(&config.settings)?;
        let listeners = Listeners::bind(&config.addresses, config.port, config.socket_directory.as_deref())?;
        let address = SocketAddr::new(reachable(config.addresses.first().copied()), listeners.port());
        let cluster = Cluster::open(&config.data, settings)?;
        let serve = || {
            let password =
                (config.auth == Auth::Password).then(|| Password::load_or_create(&config.data)).transpose()?;
            let authentication = password
                .as_ref()
                .map_or(Authentication::Trust, |password| Authentication::Password(password.text.clone()));
            let server = server::Server::start(listeners, cluster.clone(), authentication)?;
            Ok(Server { running: Some((server, cluster.clone())), address, password })
        };
        serve().or_else(|error| cluster.close().and(Err(error)))
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// The password of the user `postgres`, unless clients are trusted.
    pub fn password(&self) -> Option<&Password> {
        self.password.as_ref()
    }

    /// Where to connect. It holds no password.
    pub fn url(&self) -> String {
        format!("postgresql://postgres@{}/postgres", self.address)
    }

    /// Ends every connection, rolls back open transactions, and writes a last checkpoint.
    pub fn stop(mut self) -> Result<()> {
        self.shut_down()
    }

    fn shut_down(&mut self) -> Result<()> {
        let Some((server, cluster)) = self.running.take() else { return Ok(()) };
        server.stop();
        cluster.close()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.shut_down() {
            tracing::error!("could not shut down cleanly: {error}");
        }
    }
}

/// An address at which a client on this machine finds a listener.
fn reachable(listening: Option<IpAddr>) -> IpAddr {
    match listening {
        Some(ip) if !ip.is_unspecified() => ip,
        Some(IpAddr::V6(_)) => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    }
}
