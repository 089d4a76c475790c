//! The experiments that measure each mechanism, and the comparison with PostgreSQL: `cargo xtask bench NAME`.
//!
//! Rivals take turns within each round, so that a drift in the machine's speed touches them all alike.

mod bank;
mod baselines;
mod experiments;
mod pair;
mod pgbench;
mod plot;
mod programs;
mod report;
mod seeking_disk;
mod server;
mod table;
mod threads;
mod tpcc;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum, value_parser};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::report::Report;

/// The server's allocator, for the experiments that run the engine in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Copy, ValueEnum)]
enum Experiment {
    /// Ways to set a transaction's status, and the size of the commit log's ring
    CommitLog,
    /// Shared latches, snapshots and idle connections
    Latches,
    /// Sorting and flushing, on the real disk and on one that charges for seeks
    Checkpoints,
    /// Misses with and without the background writer's free list
    FreeList,
    /// Space and speed under endless change and old snapshots
    NoVacuum,
    /// Trunkline beside PostgreSQL 18
    Versus,
    /// Other kinds of key, constraint and query, beside PostgreSQL 18
    Applications,
    /// The five transactions of TPC-C, beside PostgreSQL 18
    Tpcc,
    /// COPY, CREATE INDEX and UPDATE of ten million rows, beside PostgreSQL 18
    Bulk,
    /// Changes of the schema under TPC-B, beside PostgreSQL 18
    Migrations,
    /// Time and memory at ten times the rows, tables, connections and size of a transaction
    Growth,
    /// Backing up and importing, beside PostgreSQL 18's own tools
    Operations,
    /// Thirty minutes of TPC-B
    Endurance,
    /// The 22 queries of TPC-H, beside PostgreSQL 18
    Tpch,
}

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", about = "Runs experiments, and saves their results under target/bench")]
struct Options {
    #[arg(required = true, value_name = "NAME")]
    experiments: Vec<Experiment>,
    /// How often each measurement is repeated
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(3..=1000))]
    rounds: u32,
    /// The length of a short pgbench run. Every other duration grows in proportion
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(2..=3600))]
    seconds: u32,
    /// One brief round on little data, which shows only that the experiment works
    #[arg(long, conflicts_with_all = ["rounds", "seconds", "publish"])]
    quick: bool,
    /// Also write the tables into the manual, and the plot to docs/plots
    #[arg(long)]
    publish: bool,
    /// The Trunkline program to measure. By default, the one beside this program
    #[arg(long, value_name = "PROGRAM")]
    server: Option<PathBuf>,
}

impl Options {
    /// `full`, unless the run is a quick one.
    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    fn rounds(&self) -> std::ops::Range<u32> {
        0..self.size(self.rounds, 1)
    }

    /// The length of a run that takes `usual` seconds by default.
    fn whole_seconds(&self, usual: u32) -> u32 {
        self.size((usual * self.seconds).div_ceil(2), usual.div_ceil(6))
    }

    /// The length of a run that does no I/O.
    fn burst(&self) -> Duration {
        Duration::from_millis(self.size(100 * u64::from(self.seconds), 20))
    }

    /// The command that repeats this run of one experiment, and the build that it measures.
    fn origin(&self, name: &str) -> String {
        let length = match (self.quick, self.rounds, self.seconds) {
            (true, ..) => " --quick".to_owned(),
            (_, 3, 2) => String::new(),
            (_, rounds, seconds) => format!(" --rounds {rounds} --seconds {seconds}"),
        };
        match &self.server {
            Some(program) => format!("`cargo xtask bench {name}{length} --server {}`", program.display()),
            None => format!("`cargo xtask bench {name}{length}` (a release build)"),
        }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    match options.experiments.iter().try_for_each(|&experiment| run(experiment, &options)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(experiment: Experiment, options: &Options) -> Result<()> {
    if options.publish && cfg!(debug_assertions) {
        return Err("figures from a debug build cannot be published".into());
    }
    // Servers and pgbench inherit the limit.
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    setrlimit(Resource::Nofile, open_files)?;

    let (body, page): (experiments::Body, _) = match experiment {
        Experiment::CommitLog => (experiments::commit_log::run, "mechanisms.md"),
        Experiment::Latches => (experiments::latches::run, "mechanisms.md"),
        Experiment::Checkpoints => (experiments::checkpoints::run, "mechanisms.md"),
        Experiment::FreeList => (experiments::free_list::run, "mechanisms.md"),
        Experiment::NoVacuum => (experiments::no_vacuum::run, "mechanisms.md"),
        Experiment::Versus => (experiments::versus::run, "performance.md"),
        Experiment::Applications => (experiments::applications::run, "performance.md"),
        Experiment::Tpcc => (experiments::tpcc::run, "performance.md"),
        Experiment::Bulk => (experiments::bulk::run, "performance.md"),
        Experiment::Migrations => (experiments::migrations::run, "performance.md"),
        Experiment::Growth => (experiments::growth::run, "performance.md"),
        Experiment::Operations => (experiments::operations::run, "performance.md"),
        Experiment::Endurance => (experiments::endurance::run, "performance.md"),
        Experiment::Tpch => (experiments::tpch::run, "performance.md"),
    };
    let value = experiment.to_possible_value().expect("none is hidden");
    let (name, began) = (value.get_name(), Instant::now());
    let mut report = Report::new(name, &options.origin(name));
    body(options, &mut report)?;
    report.save()?;
    if options.publish {
        report.publish(page)?;
    }
    eprintln!("{name} took {:.0?}", began.elapsed());
    Ok(())
}
