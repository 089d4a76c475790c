//! The project's chores, which developers and CI run alike.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use clap::Parser;
use sqltest::{Address, Connection, Script};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Checks the formatting, runs the lints with warnings denied, and runs every test.
    Check,
    /// Rewrites the expected results of SQL tests with those of a real PostgreSQL 18.
    Record {
        /// A server that trusts a user who may create databases: postgres://user@host:port/database
        url: Address,
        /// The scripts to record. By default, all of them.
        scripts: Vec<PathBuf>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Check => check(),
        Task::Record { url, scripts } => record(&url, scripts),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn check() -> io::Result<()> {
    cargo("fmt --all --check")?;
    cargo("clippy --workspace --all-targets -- --deny warnings")?;
    cargo("test --workspace")
}

fn cargo(arguments: &str) -> io::Result<()> {
    eprintln!("$ cargo {arguments}");
    let program = env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let status = Command::new(program).args(arguments.split(' ')).current_dir(root()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("cargo {arguments} failed"))) }
}

/// Each script runs in a new database, made to behave as a new Trunkline does.
fn record(server: &Address, mut paths: Vec<PathBuf>) -> io::Result<()> {
    if paths.is_empty() {
        paths = sqltest::scripts_in(&root().join("crates/trunkline/tests/sql"))?;
    }
    let scratch = Address { database: format!("trunkline_record_{}", std::process::id()), ..server.clone() };
    let name = &scratch.database;
    let mut admin = Connection::open(server)?;
    for path in paths {
        let mut script = Script::parse(&fs::read_to_string(&path)?)?;
        if !script.is_recorded() {
            continue;
        }
        admin.require(&format!(
            "CREATE DATABASE {name} TEMPLATE template0 ENCODING UTF8 LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'"
        ))?;
        let outcome = script.run(&scratch);
        admin.require(&format!("DROP DATABASE {name} WITH (FORCE)"))?;
        let changes = outcome.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        fs::write(&path, script.to_string())?;
        println!("{}: {} changed", path.file_name().unwrap_or_default().display(), changes.len());
    }
    Ok(())
}
