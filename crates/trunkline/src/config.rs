//! What a server is started with.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::path::PathBuf;

use base::{Error, Result};

#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) data: Option<PathBuf>,
    pub(crate) auth: Auth,
    pub(crate) settings: Vec<(String, String)>,
}

/// How clients on this machine prove who they are, unless there is a `pg_hba.conf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// SCRAM-SHA-256, with a password that is made at the first start and kept in the data folder.
    Password,
    /// Anyone on this machine may connect as anyone. It is refused on any address but loopback.
    Trust,
}

impl Config {
    /// The data folder is created if need be, and its settings files are read.
    pub fn new(data: impl Into<PathBuf>) -> Config {
        Config { data: Some(data.into()), auth: Auth::Password, settings: Vec::new() }
    }

    /// It takes a free port on loopback, trusts its clients, syncs nothing, and deletes its data when it stops.
    pub fn temporary() -> Config {
        Config { data: None, auth: Auth::Trust, settings: Vec::new() }
            .set("port", "0")
            .set("unix_socket_directories", "")
            .set("shared_buffers", "128MB")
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

pub(crate) fn resolve<'a>(hosts: impl Iterator<Item = &'a str>) -> Result<Vec<IpAddr>> {
    let mut addresses = Vec::new();
    for host in hosts {
        match host {
            "*" => addresses.push(Ipv4Addr::UNSPECIFIED.into()),
            // Many machines list ::1 under this name and cannot bind to it.
            "localhost" => addresses.push(Ipv4Addr::LOCALHOST.into()),
            _ => addresses.extend(
                (host, 0)
                    .to_socket_addrs()
                    .map_err(|cause| Error::io(format_args!("resolve {host:?}"), &cause))?
                    .map(|at| at.ip()),
            ),
        }
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}
