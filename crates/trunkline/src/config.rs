//! What a server is started with.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) data: Option<PathBuf>,
    pub(crate) auth: Auth,
    pub(crate) settings: Vec<(String, String)>,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serving,
    /// For one command of the program's.
    Private,
    /// The same, to make the place of the archive this directory's.
    TakingOver,
}

/// How clients on this machine prove who they are, unless there is a `pg_hba.conf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// SCRAM-SHA-256, with a password that is made at the first start and kept in the data directory.
    Password,
    /// Anyone on this machine may connect as anyone. It is refused on any address but loopback.
    Trust,
}

impl Config {
    /// The data directory is created if need be, and its settings files are read.
    pub fn new(data: impl Into<PathBuf>) -> Config {
        Config { data: Some(data.into()), auth: Auth::Password, settings: Vec::new(), purpose: Purpose::Serving }
    }

    /// It takes a free port on loopback, trusts its clients, syncs nothing, and deletes its data when it stops.
    pub fn temporary() -> Config {
        Config { data: None, auth: Auth::Trust, settings: Vec::new(), purpose: Purpose::Serving }
            .set("port", "0")
            .set("unix_socket_directories", "")
            .set("shared_buffers", "128MB")
    }

    /// A server that is reached only through `socket_folder`, whatever the directory's settings say. It is no part of the API.
    #[doc(hidden)]
    pub fn private(data: &Path, socket_folder: &Path) -> Config {
        Config { purpose: Purpose::Private, ..Config::new(data) }
            .auth(Auth::Trust)
            .set("listen_addresses", "")
            .set("unix_socket_directories", socket_folder.to_string_lossy())
            .set("unix_socket_group", "")
            .set("unix_socket_permissions", "0700")
            .set("hba_file", "")
            .set("ssl", "off")
            .set("metrics_port", "-1")
            .set("pg_prewarm.autoprewarm", "off")
            .set("allow_alter_system", "on")
            // The shell shows them.
            .set("log_min_messages", "panic")
    }

    /// For a private server. It is no part of the API.
    #[doc(hidden)]
    #[must_use]
    pub fn taking_over(self, place: &str) -> Config {
        Config { purpose: Purpose::TakingOver, ..self }.set("archive_to", place)
    }

    #[must_use]
    pub fn auth(self, auth: Auth) -> Config {
        Config { auth, ..self }
    }

    /// A setting, in PostgreSQL's spelling and units. It overrides the files.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Config {
        self.settings.push((name.into(), value.into()));
        self
    }
}
