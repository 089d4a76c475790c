//! Random histories. A seed gives a schema, and then DDL, writes and reads, in and out of transactions and through both
//! protocols. Each step must give the same rows or the same SQLSTATE on Trunkline as on PostgreSQL. At the end the two
//! dumps must mean the same, Trunkline's must restore alike into both, and `trunkline check` must pass.
//!
//! Only what SQL leaves open is excused: the order of rows and what follows from it ([`step::RowOrder`]), which of a
//! statement's two faults is reported, the gaps that a failed statement leaves in a sequence, and what is read through an
//! index whose function has changed. A step that Trunkline refuses with 0A000 is skipped and counted.

mod catalog;
mod dump;
mod generate;
mod kinds;
mod known;
mod lab;
mod pair;
mod restore;
mod shrink;
mod step;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::slice::Chunks;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use clap::Args;
use generate::Generator;
use lab::{Differences, Lab, Site};
use pair::{Difference, Verdict};
use step::Step;

use crate::servers::Postgres;

/// Enough to make the cost of starting a server and `pg_dump` small.
const BATCH: usize = 40;

#[derive(Args)]
pub struct Options {
    /// The Trunkline to test.
    #[arg(long, default_value = "target/quick/trunkline")]
    program: PathBuf,
    /// The folder of PostgreSQL 18's programs. By default, $PG_BIN.
    #[arg(long)]
    pg_bin: Option<PathBuf>,
    /// The databases' default collation, such as en-US. Without it, text sorts by code point.
    #[arg(long)]
    icu_locale: Option<String>,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many histories to run.
    #[arg(long, default_value_t = 200)]
    count: u64,
    /// Run just these seeds, such as 7,19.
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["seed", "count"])]
    seeds: Vec<u64>,
    /// Begin no batch, and shrink nothing, after this long.
    #[arg(long)]
    seconds: Option<u64>,
    /// How many batches run at once. The servers' folders are in $TMPDIR, and one in memory is fastest.
    #[arg(long, default_value_t = 2)]
    jobs: u16,
    /// PostgreSQL's port, after which each job takes one. By default, any free ones.
    #[arg(long)]
    port: Option<u16>,
    /// How many failures to shrink and show for each signature.
    #[arg(long, default_value_t = 1)]
    examples: usize,
    /// Shrink and show only the failures whose signature holds this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Also fail where a dump spells a definition otherwise than PostgreSQL's does, with the same meaning.
    #[arg(long)]
    spelling: bool,
    /// Show every step as it runs.
    #[arg(long)]
    verbose: bool,
}

impl Options {
    fn pg_bin(&self) -> PathBuf {
        self.pg_bin.clone().or_else(|| env::var_os("PG_BIN").map(PathBuf::from)).unwrap_or_default()
    }
}

struct History {
    seed: u64,
    steps: Vec<Step>,
}

#[derive(Default)]
struct Tally {
    histories: u64,
    /// Those that ended early, at a step whose outcome depends on the order of rows or that PostgreSQL itself gets wrong.
    diverged: u64,
    /// Those whose dump has other words than PostgreSQL's, for the same meaning.
    spelled_otherwise: u64,
    steps: u64,
    failed_steps: u64,
    /// How often each refusal was met.
    unsupported: BTreeMap<String, u64>,
    /// How often each of the [`known`] differences ended a history.
    known: BTreeMap<&'static str, u64>,
    /// The seeds of each signature.
    failures: BTreeMap<String, Vec<u64>>,
}

struct Run<'a> {
    options: &'a Options,
    started: Instant,
    batches: Mutex<Chunks<'a, u64>>,
    tally: Mutex<Tally>,
}

/// Returns whether all the histories agree.
pub fn run(options: &Options) -> io::Result<bool> {
    let postgres = Postgres::start(&options.pg_bin(), options.port, options.icu_locale.as_deref())?;
    lab::prepare_postgres(&postgres.address)?;
    let mut seeds = options.seeds.clone();
    if seeds.is_empty() {
        seeds.extend(options.seed..options.seed + options.count);
    }
    let batches = Mutex::new(seeds.chunks(seeds.len().div_ceil(options.jobs.into()).clamp(1, BATCH)));
    let run = Run { options, started: Instant::now(), batches, tally: Mutex::default() };
    thread::scope(|scope| {
        let (run, postgres) = (&run, &postgres.address);
        let jobs: Vec<_> =
            (0..options.jobs).map(|job| scope.spawn(move || run.work(&Site { options, postgres, job }))).collect();
        jobs.into_iter().try_for_each(|job| job.join().expect("a job does not panic"))
    })?;
    let tally = run.tally();
    for (message, count) in &tally.unsupported {
        println!("{count:6} skipped: {message}");
    }
    for (reason, count) in &tally.known {
        println!("{count:6} known: {reason}");
    }
    for (signature, seeds) in &tally.failures {
        println!("{:6} differ: {signature} (seeds {:?})", seeds.len(), &seeds[..seeds.len().min(3)]);
    }
    println!(
        "{} histories in {} s: {} differ, {} ended undecided, and {} have a dump that is spelled otherwise. \
         Of {} steps, {} failed on both servers.",
        tally.histories,
        run.started.elapsed().as_secs(),
        tally.failures.values().map(Vec::len).sum::<usize>(),
        tally.diverged,
        tally.spelled_otherwise,
        tally.steps,
        tally.failed_steps,
    );
    Ok(tally.failures.is_empty())
}

/// How a history's steps ended.
enum Ending {
    Agreed,
    Diverged,
    Differed(Difference),
}

impl Run<'_> {
    fn tally(&self) -> std::sync::MutexGuard<'_, Tally> {
        self.tally.lock().expect("a job does not panic")
    }

    fn is_out_of_time(&self) -> bool {
        self.options.seconds.is_some_and(|limit| self.started.elapsed() > Duration::from_secs(limit))
    }

    fn work(&self, site: &Site) -> io::Result<()> {
        while !self.is_out_of_time() {
            let Some(seeds) = self.batches.lock().expect("a job does not panic").next() else { break };
            for (history, difference) in self.run_batch(site, seeds)? {
                self.report(site, history, difference)?;
            }
        }
        Ok(())
    }

    fn run_batch(&self, site: &Site, seeds: &[u64]) -> io::Result<Vec<(History, Difference)>> {
        if seeds.is_empty() {
            return Ok(Vec::new());
        }
        let (mut lab, mut differences) = (Lab::start(site)?, Differences::new());
        let (mut histories, mut others) = (Vec::new(), Vec::new());
        for (at, &seed) in seeds.iter().enumerate() {
            let mut history = History { seed, steps: Vec::new() };
            lab.begin_history(seed)?;
            let ending = self.play(&mut lab, &mut history)?;
            if !matches!(ending, Ending::Agreed) {
                others.push(seed);
            }
            if let Ending::Differed(difference) = ending {
                differences.insert(seed, difference);
            }
            if let Err(error) = lab.end_history() {
                // The server is lost, so the rest of the batch starts afresh without this history.
                let lost =
                    Difference { signature: "end: the session is unusable".to_owned(), detail: error.to_string() };
                let failure = (history, differences.remove(&seed).unwrap_or(lost));
                drop(lab);
                self.tally().histories += 1;
                let mut failures = self.run_batch(site, &seeds[..at])?;
                failures.push(failure);
                failures.extend(self.run_batch(site, &seeds[at + 1..])?);
                return Ok(failures);
            }
            histories.push(history);
        }
        let agreed: Vec<_> = histories.iter().filter(|history| !others.contains(&history.seed)).collect();
        let dumped = if agreed.is_empty() { Differences::new() } else { lab.compare_dumps(&agreed, &others)? };
        for (seed, difference) in lab.check(seeds[0])?.into_iter().chain(dumped) {
            differences.entry(seed).or_insert(difference);
        }
        self.tally().histories += seeds.len() as u64;
        Ok(histories
            .into_iter()
            .filter_map(|history| differences.remove(&history.seed).map(|it| (history, it)))
            .collect())
    }

    /// Makes up the history's steps as they run.
    fn play(&self, lab: &mut Lab, history: &mut History) -> io::Result<Ending> {
        let mut generator = Generator::new(history.seed, &mut lab.pair.postgres)?;
        let mut has_failed = false;
        while let Some(step) = generator.next(&mut lab.pair.postgres, has_failed)? {
            let verdict = lab.pair.play(&step)?;
            has_failed = !matches!(verdict, Verdict::Succeeded);
            if self.options.verbose {
                println!("{step}{}", if has_failed { " -- fails" } else { "" });
            }
            history.steps.push(step);
            let mut tally = self.tally();
            tally.steps += 1;
            match verdict {
                Verdict::Succeeded => {}
                Verdict::Failed => tally.failed_steps += 1,
                Verdict::Unsupported(message) => *tally.unsupported.entry(message).or_default() += 1,
                Verdict::Diverged => {
                    tally.diverged += 1;
                    return Ok(Ending::Diverged);
                }
                Verdict::Differs(difference) => return Ok(Ending::Differed(difference)),
            }
        }
        Ok(Ending::Agreed)
    }

    /// Counts a failure, and prints the first few of its signature as scripts for psql.
    fn report(&self, site: &Site, mut history: History, mut difference: Difference) -> io::Result<()> {
        if difference.signature.starts_with(restore::SPELLING) && !self.options.spelling {
            self.tally().spelled_otherwise += 1;
            return Ok(());
        }
        let find_known = |history: &History, difference: &Difference| {
            known::find(&difference.signature, &history.steps.iter().map(Step::to_string).collect::<String>())
        };
        if known::is_vague(&difference.signature) && find_known(&history, &difference).is_some() {
            shrink::shrink(site, &mut history, &mut difference)?;
        }
        if let Some(known) = find_known(&history, &difference) {
            *self.tally().known.entry(known.reason).or_default() += 1;
            return Ok(());
        }
        let seen = {
            let mut tally = self.tally();
            let seeds = tally.failures.entry(difference.signature.clone()).or_default();
            seeds.push(history.seed);
            seeds.len()
        };
        if seen > self.options.examples || !difference.signature.contains(&self.options.only) || self.is_out_of_time() {
            return Ok(());
        }
        let repeats = shrink::shrink(site, &mut history, &mut difference)?;
        let mut script = format!("-- seed {}: {}\n", history.seed, difference.signature);
        if !repeats {
            script += "-- It fails only after the earlier histories of its batch, or not every time.\n";
        }
        let steps: String = history.steps.iter().map(|step| format!("{step}\n")).collect();
        let schema = lab::schema_of(history.seed);
        // Only as much of the setting as the steps need.
        for (sign, setup) in [
            ("BEGIN;", "\\set ON_ERROR_ROLLBACK on".to_owned()),
            ("visitor", format!("{};", lab::ROLE)),
            (&schema, format!("CREATE SCHEMA {schema}; SET search_path = {schema}, public;")),
        ] {
            if steps.contains(sign) {
                script += &format!("{setup}\n");
            }
        }
        if ["citext", "hstore", "USING gi"].iter().any(|sign| steps.contains(sign)) {
            script += &format!("{};\n", lab::EXTENSIONS);
        }
        println!("{script}{steps}-- {}\n", difference.detail.replace('\n', "\n-- "));
        Ok(())
    }
}
