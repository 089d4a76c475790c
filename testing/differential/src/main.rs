//! `cargo xtask differ` and `cargo xtask histories`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use differential::application::{self, Finding};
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
    /// Runs an application's statements on a database of so many people, in place of arbitrary ones on small tables. With
    /// PostgreSQL, it also reports those that take several times as long.
    #[arg(long, value_name = "PEOPLE")]
    application: Option<u64>,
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
    if let Some(people) = options.application {
        return compare_application(options, application::Tester::start(&server.address, postgres, people)?);
    }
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

fn compare_application(options: &Options, mut tester: application::Tester) -> io::Result<bool> {
    let (mut differences, mut cliffs) = (0, 0);
    for number in options.seed * STATEMENTS_PER_SEED..(options.seed + options.count) * STATEMENTS_PER_SEED {
        let (count, report) = match tester.run(number)? {
            Some(Finding::Difference(report)) => (&mut differences, report),
            Some(Finding::Cliff(report)) => (&mut cliffs, report),
            None => continue,
        };
        *count += 1;
        println!("-- statement {number}\n{report}");
        if differences == options.max_failures {
            break;
        }
    }
    println!("{} statements compared, {differences} differences", tester.compared);
    if !tester.speedups.is_empty() {
        let mean = (tester.speedups.iter().map(|it| it.ln()).sum::<f64>() / tester.speedups.len() as f64).exp();
        println!("{mean:.2} times PostgreSQL's speed, {cliffs} cliffs");
    }
    Ok(differences == 0 && cliffs == 0)
}
