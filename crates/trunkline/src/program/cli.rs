//! The commands and their options.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};

const LOCAL: &str = "postgresql://";

/// A transaction server that any PostgreSQL client can use. With no arguments, it serves with the defaults.
#[derive(Parser)]
#[command(
    name = "trunkline",
    version,
    after_help = "Examples:
  trunkline serve -D data
  trunkline sql postgresql://postgres@127.0.0.1/postgres
  trunkline backup --from postgresql://postgres@127.0.0.1/postgres --to /mnt/backups

A URL may leave out what PGHOST, PGPORT, PGUSER, PGDATABASE and PGPASSWORD say.
A PLACE is a folder, or s3://BUCKET/PREFIX with its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)]
pub enum Command {
    /// Run the server until SIGINT or SIGTERM; SIGHUP reloads its settings
    #[command(
        after_help = "Examples:\n  trunkline serve -D data -h '*' -c archive_to=/mnt/backups\n  trunkline serve --temporary"
    )]
    Serve(Serve),
    /// Run statements, or prompt for them
    #[command(
        after_help = "Examples:\n  trunkline sql postgresql://postgres@127.0.0.1/shop\n  trunkline sql -D data -f schema.sql -c 'SELECT count(*) FROM orders'"
    )]
    Sql(Sql),
    /// Copy a live PostgreSQL database into an empty one, and compare the two
    #[command(
        after_help = "Example:\n  trunkline import --from postgresql://postgres@old/shop --to postgresql://postgres@127.0.0.1/shop"
    )]
    Import(Import),
    /// Back up a running server
    #[command(
        after_help = "Example:\n  trunkline backup --from postgresql://postgres@127.0.0.1 --to s3://backups/shop"
    )]
    Backup {
        /// The server, as a superuser or a role with REPLICATION
        #[arg(long, value_name = "URL", default_value = LOCAL)]
        from: String,
        /// A directory, or s3://BUCKET/PREFIX
        #[arg(long, value_name = "PLACE")]
        to: String,
    },
    /// List, verify or prune the backups in a place
    #[command(subcommand, after_help = "Example:\n  trunkline backups prune /mnt/backups --keep 7")]
    Backups(Backups),
    /// Make a new data directory from a backup and the archived WAL
    #[command(
        after_help = "Examples:\n  trunkline restore --from /mnt/backups -D data\n  trunkline restore --from /mnt/backups -D data --time '2026-03-01 14:30:00+01'"
    )]
    Restore(Restore),
    /// Show what a server is doing, live
    Top {
        /// The server
        #[arg(default_value = LOCAL)]
        url: String,
        /// The time between screens
        #[arg(short = 'n', long, value_name = "SECONDS", default_value = "1")]
        interval: NonZeroU64,
    },
    /// Look for damage in a data directory that no server is using, without changing it
    Check {
        /// The data directory
        #[arg(value_name = "DIR")]
        data: PathBuf,
    },
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(trunkline completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Serve {
    /// The data directory, which is created if need be
    #[arg(short = 'D', long, value_name = "DIR", default_value = "trunkline-data")]
    pub data: PathBuf,
    /// For tests: take a free port, trust clients, sync nothing, and delete the data at the end
    #[arg(long, conflicts_with = "data")]
    pub temporary: bool,
    /// The port; 0 picks a free one [default: 5432]
    #[arg(short, long)]
    pub port: Option<u16>,
    /// The addresses to listen on, separated by commas; '*' is every address [default: localhost]
    #[arg(short = 'h', long, value_name = "ADDRESS")]
    pub host: Vec<String>,
    /// The directory for the Unix socket; '' for none [default: /tmp]
    #[arg(short = 'k', long, value_name = "DIR")]
    pub socket_directory: Option<String>,
    /// The locale of a new data directory's databases, such as en-US (ICU) or en_US.UTF-8 [default: C.UTF-8]
    #[arg(long, value_name = "NAME")]
    pub locale: Option<String>,
    /// How clients on this machine prove who they are, unless there is a pg_hba.conf [default: scram-sha-256]
    #[arg(long, value_enum)]
    pub auth: Option<Method>,
    /// A setting, by PostgreSQL's name and in its units
    #[arg(short = 'c', long = "set", value_name = "NAME=VALUE", value_parser = split_setting)]
    pub settings: Vec<(String, String)>,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Method {
    /// With the password that the first start makes
    #[value(name = "scram-sha-256")]
    Scram,
    /// Not at all; only on loopback addresses
    Trust,
}

#[derive(Args)]
pub struct Sql {
    /// The server
    #[arg(default_value = LOCAL)]
    pub url: String,
    /// Work straight on a data directory that no server is using
    #[arg(short = 'D', long, value_name = "DIR", conflicts_with = "url")]
    pub data: Option<PathBuf>,
    /// Run this; -c and -f run in their order, up to the first error
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Vec<String>,
    /// Run a file; - is standard input
    #[arg(short, long)]
    pub file: Vec<PathBuf>,
    /// Set a variable, as \set does; ON_ERROR_STOP=off goes on after errors
    #[arg(short = 'v', long = "set", value_name = "NAME=VALUE", value_parser = split_setting)]
    pub variables: Vec<(String, String)>,
    /// Print values alone, between tabs
    #[arg(long)]
    pub plain: bool,
}

#[derive(Args)]
pub struct Import {
    /// The database to copy
    #[arg(long, value_name = "URL")]
    pub from: String,
    /// The empty database to fill
    #[arg(long, value_name = "URL")]
    pub to: String,
    /// How many connections copy at once
    #[arg(short, long, default_value = "4")]
    pub jobs: NonZeroUsize,
    /// Try it all in a transaction that is rolled back, and report what would fail or differ
    #[arg(long)]
    pub dry_run: bool,
    /// Go on without what is unsupported
    #[arg(long)]
    pub skip_unsupported: bool,
    /// Go on although some answers would differ, as the order of text may
    #[arg(long)]
    pub accept_differences: bool,
    /// The program that reads the schema; it must be as new as the source
    #[arg(long, value_name = "PROGRAM", default_value = "pg_dump")]
    pub pg_dump: PathBuf,
}

#[derive(Subcommand)]
pub enum Backups {
    /// Show the complete backups, oldest first
    List { place: String },
    /// Prove that a restore is possible, and say up to what moment
    Verify { place: String },
    /// Delete older backups, and the WAL that only they need
    Prune {
        place: String,
        /// How many of the newest to keep
        #[arg(long, value_name = "COUNT")]
        keep: NonZeroUsize,
    },
    /// Have a restored or moved data directory archive to the place, in the stead of the one that did
    TakeOver {
        place: String,
        /// The data directory, which no server may be using
        #[arg(short = 'D', long, value_name = "DIR")]
        data: PathBuf,
    },
}

#[derive(Args)]
pub struct Restore {
    /// Where the backups are
    #[arg(long, value_name = "PLACE")]
    pub from: String,
    /// The new data directory, which must be empty if it exists
    #[arg(short = 'D', long, value_name = "DIR")]
    pub data: PathBuf,
    /// Stop after the last commit up to this time, which needs its offset from UTC
    #[arg(long)]
    pub time: Option<jiff::Timestamp>,
    /// Stop at this point, named by pg_create_restore_point
    #[arg(long, value_name = "NAME", conflicts_with = "time")]
    pub point: Option<String>,
    /// Start from this backup, and not from the newest that fits
    #[arg(long, value_name = "ID")]
    pub backup: Option<String>,
    /// Replace the server that the backups are of: archive to the place from now on, and refuse that server
    #[arg(long)]
    pub take_over: bool,
}

fn split_setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}
