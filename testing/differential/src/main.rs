//! `cargo xtask differ` and `cargo xtask histories`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use differential::histories;
use differential::queries::{STATEMENTS_PER_SEED, Tester};
use differential::servers::Trunkline;
use sqltest::{Address, Connection};

#[derive(Parser)]
enum Task {
    /// Compares the answers to random statements.
    #[command(bin_name = "cargo xtask differ")]
    Queries(Options),
    /// Compares random histories of DDL, writes and reads with PostgreSQL's.
    #[command(bin_name = "cargo xtask histories")]
    Histories(histories::Options),
}

#[derive(Args)]
struct Options {
    /// A PostgreSQL 18 that trusts a user who may create databases: postgres://user@host:port/database. Without one, only
    /// Trunkline's own plans are compared.
    url: Option<Address>,
    /// The Trunkline to test.
    #[arg(long, default_value = "target/quick/trunkline")]
    program: PathBuf,
    /// The databases' default collation, such as en-US. Without it, text sorts by code point.
    #[arg(long)]
    icu_locale: Option<String>,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run. Each is 100 statements.
    #[arg(long, default_value_t = 100)]
    count: u64,
    /// Stop after this many differences.
    #[arg(long, default_value_t = 1)]
    max_failures: u64,
}

fn main() -> io::Result<ExitCode> {
    let all_agree = match Task::parse() {
        Task::Queries(options) => queries(&options)?,
        Task::Histories(options) => histories::run(&options)?,
    };
    Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn queries(options: &Options) -> io::Result<bool> {
    let Some(url) = &options.url else { return compare(options, None) };
    let (mut admin, database) = (Connection::open(url)?, format!("trunkline_differ_{}", std::process::id()));
    admin.create_database(&database, options.icu_locale.as_deref())?;
    let outcome = compare(options, Some(&Address { database: database.clone(), ..url.clone() }));
    admin.require(&format!("DROP DATABASE {database} WITH (FORCE)")).and(outcome)
}

fn compare(options: &Options, postgres: Option<&Address>) -> io::Result<bool> {
    let server = Trunkline::start(&options.program, None, options.icu_locale.as_deref())?;
    let (mut tester, mut differences) = (Tester::start(&server.address, postgres)?, 0);
    for (done, seed) in (1u64..).zip(options.seed..options.seed + options.count) {
        if let Some(difference) = tester.run(seed)? {
            println!("-- seed {seed}\n{difference}");
            differences += 1;
        }
        if differences == options.max_failures {
            break;
        } else if done.is_multiple_of(100) {
            eprintln!("{} statements", done * STATEMENTS_PER_SEED);
        }
    }
    println!("{} statements compared, {differences} differences", tester.compared);
    Ok(differences == 0)
}
