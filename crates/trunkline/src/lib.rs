//! Trunkline is a transaction server that any PostgreSQL client can use. This library runs one inside your process.
//!
//! ```no_run
//! let server = trunkline::Server::temporary()?;
//! println!("connect to {}", server.url());
//! drop(server); // Nothing is left behind.
//! # Ok::<(), trunkline::Error>(())
//! ```

mod background;
mod config;
mod metrics;
mod ownership;
mod password;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use background::BackgroundThreads;
use base::bail;
pub use base::{Error, Result};
pub use check::{Damage, check};
use config::Purpose;
pub use config::{Auth, Config};
pub use ownership::require_own_folder;
pub use password::Password;
use server::{Authentication, Listeners};
use session::{Cluster, Configuration, Setting, Sources};
use tempfile::TempDir;

/// A running server. Dropping it stops it.
pub struct Server {
    running: Option<(server::Server, BackgroundThreads)>,
    cluster: Arc<Cluster>,
    port: u16,
    url: String,
    password: Option<Password>,
    _temporary_folder: Option<TempDir>,
}

impl Server {
    /// A server for a test: see [`Config::temporary`].
    pub fn temporary() -> Result<Server> {
        Server::start(Config::temporary())
    }

    /// Returns once the data is recovered and clients can connect.
    pub fn start(config: Config) -> Result<Server> {
        Server::start_observed(config, |_| ())
    }

    /// `observe` is told whether the log should be JSON, at the start and at each reload. It is no part of the API.
    #[doc(hidden)]
    pub fn start_observed(config: Config, observe: fn(bool)) -> Result<Server> {
        let temporary = config.data.is_none().then(|| TempDir::with_prefix("trunkline-")).transpose();
        let temporary = temporary.map_err(|cause| Error::io("make a temporary folder", &cause))?;
        let folder: PathBuf = config.data.or_else(|| Some(temporary.as_ref()?.path().join("data"))).unwrap_or_default();
        require_own_folder(&folder)?;
        let sources = Sources { data_directory: folder.clone(), overrides: config.settings };
        let mut configuration = Configuration::load(&sources)?;
        configuration.is_private = config.purpose != Purpose::Serving;
        let observe =
            move |settings: &session::Settings| observe(settings.get(Setting::LogDestination).as_str() == "jsonlog");
        observe(&configuration.settings);
        for warning in &configuration.warnings {
            tracing::warn!("{warning}");
        }

        let first_settings = configuration.settings.clone();
        let (listeners, url) = listen(&configuration.settings, config.auth)?;
        let (port, monitor) = (listeners.port(), metrics::listen(&mut configuration)?);
        configuration.show_port(Setting::Port, port);
        let cluster = Cluster::open(sources, configuration, first_settings, temporary.is_some())?;
        cluster.on_reload(observe);
        let serve = || {
            let needs_password = config.auth == Auth::Password && cluster.has_first_password();
            let password = needs_password.then(|| Password::load_or_create(&folder)).transpose()?;
            let authentication = match config.auth {
                Auth::Password => Authentication::Password(password.as_ref().map(|password| password.text.clone())),
                Auth::Trust => Authentication::Trust,
            };
            let chores = BackgroundThreads::start(&cluster, monitor, config.purpose)?;
            let running = Some((server::Server::start(listeners, cluster.clone(), authentication)?, chores));
            Ok(Server { running, cluster: cluster.clone(), port, url, password, _temporary_folder: temporary })
        };
        serve().or_else(|error| cluster.close().and(Err(error)))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The password of the user `postgres`, unless clients are trusted or the role has been given another.
    pub fn password(&self) -> Option<&Password> {
        if self.cluster.has_first_password() { self.password.as_ref() } else { None }
    }

    /// It is no part of the API.
    #[doc(hidden)]
    pub fn has_backup(&self) -> bool {
        self.cluster.engine().last_backup_micros().is_some()
    }

    /// Where to connect. It holds no password.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Reads the settings, the rules for clients and the certificate again. What is bad is logged, and stays as it was.
    pub fn reload(&self) -> Result<()> {
        self.cluster.reload()
    }

    /// Ends every connection, rolls back open transactions, and writes a last checkpoint.
    pub fn stop(mut self) -> Result<()> {
        self.shut_down()
    }

    fn shut_down(&mut self) -> Result<()> {
        let Some((server, chores)) = self.running.take() else { return Ok(()) };
        server.stop();
        drop(chores);
        self.cluster.close()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.shut_down() {
            tracing::error!("could not shut down cleanly: {error}");
        }
    }
}

/// Also gives the URL at which a client on this machine finds the server.
fn listen(settings: &session::Settings, auth: Auth) -> Result<(Listeners, String)> {
    let listeners = Listeners::bind(settings)?;
    if let (Auth::Trust, Some(open)) = (auth, listeners.remote_address()) {
        bail!(INVALID_PARAMETER_VALUE, "cannot trust clients on {open}, which is not a loopback address");
    }
    let addresses = Vec::from_iter(listeners.addresses().iter().map(SocketAddr::ip));
    let folders = Vec::from_iter(settings.items(Setting::UnixSocketDirectories).map(Path::new));
    let at = |ip: IpAddr| SocketAddr::new(ip, listeners.port()).to_string();
    let place = match (addresses.first(), folders.first()) {
        (Some(&ip), _) if !ip.is_unspecified() => at(ip),
        (Some(IpAddr::V6(_)), _) => at(Ipv6Addr::LOCALHOST.into()),
        (None, Some(folder)) => {
            let escape =
                |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
            format!("{}:{}", String::from_iter(folder.to_string_lossy().bytes().map(escape)), listeners.port())
        }
        _ => at(Ipv4Addr::LOCALHOST.into()),
    };
    Ok((listeners, format!("postgresql://postgres@{place}/postgres")))
}
