//! Runs a range of seeds, and names each that fails. `cargo xtask sim` builds and starts it.

use std::process::ExitCode;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "cargo xtask sim", about = "Runs the engine under simulated crashes and faults")]
struct Options {
    /// Run whole sessions with SQL, and not the storage engine alone.
    #[arg(long)]
    sql: bool,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run. Simulated crashes leak about 1 MB for each, so run a long search in ranges.
    #[arg(long, default_value_t = 1000)]
    count: u64,
    #[arg(long, default_value_t = std::thread::available_parallelism().map_or(1, usize::from))]
    threads: usize,
    /// Stop after this many seeds have failed.
    #[arg(long, default_value_t = 1)]
    max_failures: u64,
}

fn main() -> ExitCode {
    let (options, began) = (Options::parse(), Instant::now());
    let [taken, passed, failed, crashes, commits] = [const { AtomicU64::new(0) }; 5];
    let (run, flag): (fn(u64) -> _, _) =
        if options.sql { (simulation::sql::run, "--sql ") } else { (simulation::run, "") };
    let work = || {
        while let index = taken.fetch_add(1, Relaxed)
            && index < options.count
            && failed.load(Relaxed) < options.max_failures
        {
            let (seed, started) = (options.seed + index, Instant::now());
            let Ok(report) = std::panic::catch_unwind(|| run(seed)) else {
                println!("seed {seed} failed; replay it with {flag}--seed {seed} --count 1");
                failed.fetch_add(1, Relaxed);
                continue;
            };
            if started.elapsed().as_secs() >= 10 {
                eprintln!("seed {seed} took {:.0?}: {report:?}", started.elapsed());
            }
            crashes.fetch_add(report.crashes + report.halts, Relaxed);
            commits.fetch_add(report.commits, Relaxed);
            if (passed.fetch_add(1, Relaxed) + 1).is_multiple_of(1000) {
                eprintln!("{} of {} seeds in {:.0?}", passed.load(Relaxed), options.count, began.elapsed());
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..options.threads {
            scope.spawn(work);
        }
    });
    println!("{commits:?} commits and {crashes:?} crashes in {:.1?}", began.elapsed());
    println!("{passed:?} passed, {failed:?} failed");
    if failed.into_inner() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
