//! The `trunkline` program.

mod log;

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::{Error, Result};
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use trunkline::{Auth, Config, Server};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A transaction server that any PostgreSQL client can use. With no arguments, it serves with the defaults.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server until SIGINT or SIGTERM
    Serve(Serve),
    /// Look for damage in a data folder that no server is using, without changing it
    Check {
        #[arg(value_name = "DIR")]
        data: PathBuf,
    },
}

#[derive(Args)]
#[command(disable_help_flag = true)]
struct Serve {
    /// The data folder, which is created if need be
    #[arg(short = 'D', long, value_name = "DIR", default_value_os_t = Config::default().data)]
    data: PathBuf,
    /// The port; 0 picks a free one
    #[arg(short, long, default_value_t = Config::default().port)]
    port: u16,
    /// The addresses to listen on, separated by commas; '*' is every IPv4 address
    #[arg(short = 'h', long, value_name = "ADDRESS", default_value = "127.0.0.1", value_delimiter = ',')]
    host: Vec<String>,
    /// The folder for the Unix socket; '' for none
    #[arg(short = 'k', long, value_name = "DIR", default_value = "/tmp")]
    socket_directory: std::ffi::OsString,
    /// How clients prove who they are
    #[arg(long, value_enum, default_value = "scram-sha-256")]
    auth: Method,
    /// A setting, by PostgreSQL's name and in its units
    #[arg(short = 'c', long = "set", value_name = "NAME=VALUE", value_parser = split_setting)]
    settings: Vec<(String, String)>,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// With the password that the first start makes
    #[value(name = "scram-sha-256")]
    Scram,
    /// Not at all; only on loopback addresses
    Trust,
}

fn split_setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

fn main() -> ExitCode {
    let cli = if std::env::args_os().len() > 1 { Cli::parse() } else { Cli::parse_from(["trunkline", "serve"]) };
    log::install();
    raise_open_file_limit();
    let outcome = match cli.command {
        Command::Serve(options) => serve(options).map(|()| ExitCode::SUCCESS),
        Command::Check { data } => check(&data),
    };
    match outcome {
        Ok(status) => status,
        Err(error) => {
            eprintln!("trunkline: {}", log::one_line(&error.message));
            ExitCode::FAILURE
        }
    }
}

fn check(data: &Path) -> Result<ExitCode> {
    // The exit status tells the outcome even if nobody reads these lines.
    let say = |line: String| _ = writeln!(std::io::stdout(), "{}", log::one_line(&line));
    let mut damaged = 0;
    let trees = trunkline::check(data, &mut |damage| {
        say(format!("{}: {}", damage.object, damage.error.message));
        damaged += 1;
    })?;
    say(format!("checked {trees} tables and indexes: {damaged} damaged"));
    Ok(if damaged == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve(options: Serve) -> Result<()> {
    let config = Config {
        data: options.data,
        addresses: resolve(&options.host)?,
        port: options.port,
        socket_directory: Some(options.socket_directory).filter(|path| !path.is_empty()).map(PathBuf::from),
        auth: match options.auth {
            Method::Scram => Auth::Password,
            Method::Trust => Auth::Trust,
        },
        settings: options.settings,
    };
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(|cause| Error::io("handle signals", &cause))?;
    let server = Server::start(config)?;
    // A closed standard output is no reason to stop serving.
    let _ = std::io::stdout().write_all(greeting(&server).as_bytes());
    signals.forever().next();
    tracing::info!("shutting down");
    server.stop()
}

fn greeting(server: &Server) -> String {
    let url = server.url();
    match server.password() {
        None => format!("Trunkline is ready: {url}\n"),
        Some(password) if password.is_new => format!(
            "Trunkline is ready: {}\nThe password in this URL is shown only once. It is kept in {:?}.\n",
            url.replacen('@', &format!(":{}@", password.text), 1),
            password.file
        ),
        Some(password) => format!("Trunkline is ready: {url}\nThe password is in {:?}.\n", password.file),
    }
}

fn resolve(hosts: &[String]) -> Result<Vec<IpAddr>> {
    let mut addresses = Vec::new();
    for host in hosts {
        match host.as_str() {
            "" => {}
            "*" => addresses.push(Ipv4Addr::UNSPECIFIED.into()),
            // Many machines list ::1 under this name and cannot bind to it.
            "localhost" => addresses.push(Ipv4Addr::LOCALHOST.into()),
            _ => {
                let found = (host.as_str(), 0).to_socket_addrs();
                addresses.extend(
                    found.map_err(|cause| Error::io(format_args!("resolve {host:?}"), &cause))?.map(|at| at.ip()),
                );
            }
        }
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

/// Each client and each open table takes a descriptor, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("could not raise the limit on open files: {cause}");
    }
}
