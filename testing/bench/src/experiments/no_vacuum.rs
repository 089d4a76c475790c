//! Space and speed under endless change, and under an old snapshot.

use std::thread;
use std::time::{Duration, Instant};

use crate::pgbench::{Load, Script};
use crate::plot::Curves;
use crate::report::Report;
use crate::server::{Cluster, MB};
use crate::table::{Table, figure};
use crate::threads::alongside;
use crate::{Options, Result};

const CLIENTS: u32 = 8;
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
const QUEUED_JOBS: u32 = 1000;
const PHASES: [&str; 3] = ["before", "old snapshot", "after"];

/// Each client keeps a sliding window of rows, so no key is ever used again.
const CHURN: &str = r"\set n :n + 1
\set new :n * :clients + :client_id
\set live :new - random(0, :window - 1) * :clients
\set old :new - :window * :clients
\set length random(10, 200)
BEGIN;
INSERT INTO churn VALUES (:new, repeat('i', :length));
UPDATE churn SET payload = repeat('u', :length) WHERE id = :live;
DELETE FROM churn WHERE id = :old;
END;
";

const HOT_ROW: &str = "UPDATE hot SET hits = hits + 1 WHERE id = 1;\n";

const QUEUE: &str = r"\set n :n + 1
\set new :n * :clients + :client_id
BEGIN;
INSERT INTO queue VALUES (:new, 'job');
DELETE FROM queue WHERE id = (SELECT id FROM queue ORDER BY id FOR UPDATE SKIP LOCKED LIMIT 1);
END;
";

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    churn(options, report)?;
    let seconds = options.whole_seconds(12);
    report.method(&format!(
        "{CLIENTS} clients update one row, or each add a job to a queue of {QUEUED_JOBS} and take the first with `FOR UPDATE \
         SKIP LOCKED`. A REPEATABLE READ snapshot is held through the middle {seconds} s of {}. Rates are over the seconds of \
         each phase, and undo is as the phase ends.",
        seconds * 3
    ));
    let mut rates = Table::new("Rate around an old snapshot", "transactions/s", "Workload");
    let mut undo = Table::new("Undo around an old snapshot", "MB", "Workload");
    let shaded = Some((PHASES[1], f64::from(seconds), f64::from(seconds * 2)));
    let mut rate_curves = Curves { shaded, ..Curves::new(&rates.title, &rates.unit) };
    let mut undo_curves = Curves { shaded, ..Curves::new(&undo.title, &undo.unit) };
    for (name, script) in [("hot row", HOT_ROW), ("queue", QUEUE)] {
        eprintln!("{name}: {} s", seconds * 3);
        let (rate_by_second, undo_sizes) = around_an_old_snapshot(options, script, seconds)?;
        for ((phase, rate), end) in PHASES.into_iter().zip(rate_by_second.chunks(seconds as usize)).zip(1..) {
            rates.record_all(name, phase, rate);
            let last = undo_sizes.iter().rfind(|sample| sample.0 < f64::from(end * seconds));
            undo.record_all(name, phase, last.map(|sample| sample.1).as_slice());
        }
        rate_curves.add(name, (0..).map(|second| f64::from(second) + 0.5).zip(rate_by_second));
        undo_curves.add(name, undo_sizes);
    }
    report.table(&rates);
    report.table(&undo);
    report.curves(rate_curves);
    report.curves(undo_curves);
    Ok(())
}

fn churn(options: &Options, report: &mut Report) -> Result<()> {
    let (seconds, window) = (options.whole_seconds(48), options.size(5000, 100));
    eprintln!("inserts, updates and deletes: {seconds} s");
    let cluster = Cluster::trunkline(options)?;
    // Frequent checkpoints, so that the files show what the trees hold.
    let server = cluster.start("checkpoint_timeout=2s max_wal_size=64MB")?;
    server.run("CREATE TABLE churn (id bigint PRIMARY KEY, payload text)")?;
    let arguments = format!("-D n=0 -D clients={CLIENTS} -D window={window}");
    let load = Load { arguments: &arguments, ..Load::new(Script::Custom(CHURN), CLIENTS, seconds) };
    let files = [("table and index", "trees"), ("undo file", "temp"), ("log", "log")];
    let began = Instant::now();
    let sample = || {
        let sizes: Result<Vec<_>> = files.iter().map(|file| cluster.megabytes_in(file.1)).collect();
        Ok((began.elapsed().as_secs_f64(), sizes?))
    };
    let (outcome, samples) = alongside(SAMPLE_EVERY, sample, || load.run(&server))?;

    report.method(&format!(
        "For {seconds} s, {CLIENTS} clients each insert a row with a new key, update a random one and delete the oldest, in a \
         table that starts empty and holds {} rows once full. They ran {} such transactions. Sizes are the disk space \
         set aside for the files, over the samples of each quarter.",
        window * CLIENTS,
        figure(outcome.rate * f64::from(seconds)),
    ));
    let mut table = Table::new("Files under endless change", "MB", "Quarter of the run");
    let mut sizes = Curves::new(&table.title, &table.unit);
    for (index, (name, _)) in files.into_iter().enumerate() {
        for (quarter, samples) in (1..).zip(samples.chunks(samples.len().div_ceil(4).max(1))) {
            table.record_all(quarter, name, &samples.iter().map(|sample| sample.1[index]).collect::<Vec<_>>());
        }
        sizes.add(name, samples.iter().map(|sample| (sample.0, sample.1[index])));
    }
    let mut rate = Curves::new("Rate under endless change", "transactions/s");
    rate.add("insert, update and delete", (0..).map(|second| f64::from(second) + 0.5).zip(outcome.rate_by_second));
    report.table(&table);
    report.curves(sizes);
    report.curves(rate);
    Ok(())
}

/// Megabytes, at a number of seconds from the start.
type Size = (f64, f64);

/// Returns the rate in each second, and the size of undo over time.
fn around_an_old_snapshot(options: &Options, script: &str, phase_seconds: u32) -> Result<(Vec<f64>, Vec<Size>)> {
    let cluster = Cluster::trunkline(options)?;
    let server = cluster.start("")?;
    let jobs: Vec<_> = (1..=QUEUED_JOBS).map(|job| format!("(-{job}, 'job')")).collect();
    server.run("CREATE TABLE hot (id int PRIMARY KEY, hits bigint); INSERT INTO hot VALUES (1, 0)")?;
    server.run(&format!(
        "CREATE TABLE queue (id bigint PRIMARY KEY, payload text); INSERT INTO queue VALUES {}",
        jobs.join(",")
    ))?;
    let arguments = format!("-D n=0 -D clients={CLIENTS}");
    let load = Load { arguments: &arguments, ..Load::new(Script::Custom(script), CLIENTS, phase_seconds * 3) };
    let (phase, began) = (Duration::from_secs(phase_seconds.into()), Instant::now());

    let hold_a_snapshot = || -> Result<()> {
        let mut old = server.connect()?;
        let look = "SELECT (SELECT hits FROM hot), count(*), sum(id) FROM queue";
        thread::sleep(phase);
        old.require("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        let seen = old.query(look)?;
        thread::sleep(phase);
        if old.query(look)? != seen {
            return Err("what the old snapshot sees has changed".into());
        }
        Ok(old.require("COMMIT")?)
    };
    let sample = || Ok((began.elapsed().as_secs_f64(), server.counters()?.get("undo_bytes")? / MB));
    thread::scope(|scope| {
        let holder = scope.spawn(hold_a_snapshot);
        let (outcome, undo) = alongside(SAMPLE_EVERY, sample, || load.run(&server))?;
        holder.join().expect("the snapshot's holder has panicked")?;
        Ok((outcome.rate_by_second, undo))
    })
}
