//! The project's chores, which developers and CI run alike.

mod coverage;
mod deb;
mod guided;
mod listing;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use clap::{Args, Parser};
use sqltest::{Address, Connection, Script};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Checks the formatting, runs the lints with warnings denied, and runs every test and model.
    Check,
    /// Runs an experiment on a release build. Its --help lists them.
    #[command(disable_help_flag = true)]
    Bench(PassedOn),
    /// Runs the engine's simulation, optimized and with every assertion. Its --help lists the options.
    #[command(disable_help_flag = true)]
    Sim(PassedOn),
    /// Compares the answers to random statements with PostgreSQL's, and between plans. Its --help lists the options.
    #[command(disable_help_flag = true)]
    Differ(PassedOn),
    /// Compares random histories of DDL and writes with PostgreSQL's. Its --help lists the options.
    #[command(disable_help_flag = true)]
    Histories(PassedOn),
    /// Runs the tests on an instrumented build, and shows the share of each product crate's lines that they reach.
    Coverage {
        /// Lists the lines that no test reaches, in the files whose paths hold this text.
        #[arg(long, value_name = "TEXT")]
        missed: Option<String>,
        /// Reports on the last run, without another.
        #[arg(long)]
        again: bool,
    },
    /// Makes a profile-guided build in target/guided. It needs what the benchmarks do.
    Guided,
    /// Makes a Debian package in the target folder.
    Deb {
        /// Packs this program, such as a guided one, in place of a new release build.
        #[arg(long)]
        program: Option<PathBuf>,
    },
    /// Rewrites the table of PostgreSQL's OIDs and signatures from a real PostgreSQL 18.
    Listing {
        /// A server that has the contributed extensions, and trusts a superuser: postgres://user@host:port/database
        url: Address,
    },
    /// Rewrites the expected results of SQL tests with those of a real PostgreSQL 18.
    Record {
        /// A server that trusts a user who may create databases: postgres://user@host:port/database
        url: Address,
        /// The scripts to record. By default, all but those marked "Not recorded", which take a Trunkline server.
        scripts: Vec<PathBuf>,
    },
}

/// Options that belong to the program that a task runs.
#[derive(Args)]
struct PassedOn {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<String>,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Check => check(),
        Task::Bench(PassedOn { options }) => bench(&options),
        Task::Sim(PassedOn { options }) => run(cargo("run --profile checked --package simulation --").args(options)),
        Task::Differ(PassedOn { options }) => differential("queries", &options),
        Task::Histories(PassedOn { options }) => differential("histories", &options),
        Task::Coverage { missed, again } => coverage::measure(missed.as_deref(), again),
        Task::Guided => guided::build(),
        Task::Deb { program } => deb::build(program.as_deref()),
        Task::Listing { url } => listing::write(&url),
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
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --workspace --all-targets -- --deny warnings"))?;
    run(&mut cargo("test --workspace"))?;
    // In a folder of their own, because the flag would make every other build start afresh.
    let mut models = cargo("test --release --lib --target-dir target/loom -p runtime -p wal -p clog model");
    run(models.env("RUSTFLAGS", "--cfg loom"))
}

fn bench(options: &[String]) -> io::Result<()> {
    run(&mut cargo("build --release --package trunkline"))?;
    run(cargo("run --release --package bench --").args(options))
}

/// Tests a quick build, unless the options name another program.
fn differential(tester: &str, options: &[String]) -> io::Result<()> {
    if !options.iter().any(|option| option.starts_with("--program")) {
        run(&mut cargo("build --profile quick --package trunkline"))?;
    }
    run(cargo("run --profile quick --package differential --").arg(tester).args(options))
}

fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(arguments.split(' ')).current_dir(root());
    command
}

fn run(command: &mut Command) -> io::Result<()> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let line = command.get_args().fold(program, |line, argument| format!("{line} {}", argument.display()));
    eprintln!("$ {line}");
    if command.status()?.success() { Ok(()) } else { Err(io::Error::other(format!("{line} failed"))) }
}

fn output(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{} failed", command.get_program().display())));
    }
    String::from_utf8(output.stdout).map_err(io::Error::other)
}

/// One of the programs of the compiler's own LLVM.
fn llvm_tool(name: &str) -> io::Result<Command> {
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir"]))?;
    let tool = Path::new(libraries.trim()).with_file_name("bin").join(name);
    if !tool.exists() {
        return Err(io::Error::other(format!("{name} is missing: run `rustup component add llvm-tools`")));
    }
    Ok(Command::new(tool))
}

/// Each script runs in a new database, made to behave as a new Trunkline does.
fn record(server: &Address, mut paths: Vec<PathBuf>) -> io::Result<()> {
    let are_named = !paths.is_empty();
    if !are_named {
        paths = sqltest::scripts_in(&root().join("crates/trunkline/tests/sql"))?;
    }
    let scratch = Address { database: format!("trunkline_record_{}", std::process::id()), ..server.clone() };
    let name = &scratch.database;
    let mut admin = Connection::open(server)?;
    for path in paths {
        let mut script = Script::parse(&fs::read_to_string(&path)?)?;
        if !script.is_recorded() && !are_named {
            continue;
        }
        admin.create_database(name, script.icu_locale())?;
        let outcome = script.run(&scratch);
        admin.require(&format!("DROP DATABASE {name} WITH (FORCE)"))?;
        let changes = outcome.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        fs::write(&path, script.to_string())?;
        println!("{}: {} changed", path.file_name().unwrap_or_default().display(), changes.len());
    }
    Ok(())
}
