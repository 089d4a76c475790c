//! Running the server.

use std::io::{IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base::{Error, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;
use trunkline::{Auth, Config, Server};

use crate::cli::{Method, Serve};

pub fn serve(options: Serve) -> Result<()> {
    let config = if options.temporary { Config::temporary() } else { Config::new(options.data) };
    let config = match options.auth {
        Some(Method::Scram) => config.auth(Auth::Password),
        Some(Method::Trust) => config.auth(Auth::Trust),
        None => config,
    };
    let flags = [
        ("port", options.port.map(|port| port.to_string())),
        ("listen_addresses", (!options.host.is_empty()).then(|| options.host.join(","))),
        ("unix_socket_directories", options.socket_directory),
        ("initial_locale", options.locale),
    ];
    let flags = flags.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let config =
        options.settings.into_iter().chain(flags).fold(config, |config, (name, value)| config.set(name, value));
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).map_err(|cause| Error::io("handle signals", &cause))?;
    let server = Server::start_observed(config, crate::log::use_json)?;
    crate::allocator::trim_in_background();
    // A closed standard output is no reason to stop serving.
    let _ = std::io::stdout().write_all(greeting(&server).as_bytes());
    tell_systemd();
    // A failure to reload has been logged.
    for _ in signals.forever().take_while(|&signal| signal == SIGHUP) {
        let _ = server.reload();
    }
    tracing::info!("shutting down");
    server.stop()
}

fn greeting(server: &Server) -> String {
    let url = server.url();
    match server.password() {
        None => format!("Trunkline is ready: {url}\n"),
        // Any other output is likely a log.
        Some(password) if password.is_new && std::io::stdout().is_terminal() => format!(
            "Trunkline is ready: {}\nThe password in this URL is shown only once. It is kept in {:?}.\n",
            url.replacen('@', &format!(":{}@", password.text), 1),
            password.file
        ),
        Some(password) => format!("Trunkline is ready: {url}\nThe password is in {:?}.\n", password.file),
    }
}

/// Services that need the database then start after recovery, not during it.
fn tell_systemd() {
    if let Some(socket) = std::env::var_os("NOTIFY_SOCKET")
        && let Err(cause) = std::os::unix::net::UnixDatagram::unbound().and_then(|own| own.send_to(b"READY=1", socket))
    {
        tracing::warn!("could not tell the service manager that the server is ready: {cause}");
    }
}

/// A server that only this process's user can reach, whatever the directory's settings say.
pub struct Private {
    pub server: Server,
    _socket_folder: TempDir,
}

impl Private {
    pub fn start(data: &Path, adjust: impl FnOnce(Config) -> Config) -> Result<Private> {
        let folder =
            tempfile::Builder::new().prefix("trunkline-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let folder = folder.map_err(|cause| Error::io("make a temporary folder", &cause))?;
        let server = Server::start(adjust(Config::private(data, folder.path())))?;
        Ok(Private { server, _socket_folder: folder })
    }
}

/// Each client and each open table takes a descriptor, and the usual soft limit is 1,024.
pub fn raise_open_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("could not raise the limit on open files: {cause}");
    }
}
