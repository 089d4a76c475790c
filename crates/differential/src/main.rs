//! `cargo xtask differ`

use std::io;
use std::process::ExitCode;

use clap::Parser;
use differential::{STATEMENTS_PER_SEED, Tester};
use sqltest::{Address, Connection};

#[derive(Parser)]
#[command(bin_name = "cargo xtask differ", about = "Compares the answers to random statements")]
struct Options {
    /// A PostgreSQL 18 that trusts a user who may create databases: postgres://user@host:port/database. Without one, only
    /// Trunkline's own plans are compared.
    url: Option<Address>,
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
    let options = Options::parse();
    let Some(url) = &options.url else { return compare(&options, None) };
    let (mut admin, database) = (Connection::open(url)?, format!("trunkline_differ_{}", std::process::id()));
    admin.create_database(&database)?;
    let outcome = compare(&options, Some(&Address { database: database.clone(), ..url.clone() }));
    admin.require(&format!("DROP DATABASE {database} WITH (FORCE)")).and(outcome)
}

fn compare(options: &Options, postgres: Option<&Address>) -> io::Result<ExitCode> {
    let (mut tester, mut differences) = (Tester::start(postgres)?, 0);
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
    Ok(if differences == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
