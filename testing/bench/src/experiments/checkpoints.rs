//! Sorted, continuously flushed checkpoints.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use base::{Oid, RowId, TreeId};
use storage::{Config, WriteCause};
use vfs::{Disk, Vfs};

use crate::bank::{Bank, OpenEngine, Session};
use crate::plot::Curves;
use crate::report::Report;
use crate::seeking_disk::{self, SeekingDisk};
use crate::server::temporary_folder;
use crate::table::{Spread, Table};
use crate::threads::Worker;
use crate::{Options, Result};

const CLIENTS: usize = 4;
const POOL_BYTES: u64 = 512 << 20;
const LATE_MS: f64 = 10.0;
/// Each row's name, whether it flushes, and whether it sorts.
const VARIANTS: [(&str, bool, bool); 4] =
    [("neither", false, false), ("sort", false, true), ("flush", true, false), ("both", true, true)];
/// Each disk's name, whether it is simulated, and the fixed rate that it is given.
const DISKS: [(&str, bool, u32); 2] = [("real", false, 1000), ("simulated", true, 400)];

/// One transaction: when it was due, in seconds from the start, and how long it took from then.
struct Sample {
    due: f64,
    latency_ms: f64,
}

struct Trial {
    config: Config,
    is_simulated: bool,
    fixed_rate: u32,
    seconds: u32,
}

struct Measured {
    at_fixed_rate: Vec<Sample>,
    at_full_speed: Vec<Sample>,
    pages_a_write: f64,
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (seconds, timeout) = (options.whole_seconds(4), options.burst() * 5);
    report.method(&format!(
        "{CLIENTS} threads run transactions of TPC-B's shape on the engine's API, with 100,000 accounts of 100 bytes for \
         each unit of scale, all in the pool in scattered order. A checkpoint is due every {timeout:?}. Once the first has begun, they run \
         for {seconds} s at a fixed rate ({} a second on the real disk, {} on the simulated one), with latency counted \
         from when a transaction was due, and then for {seconds} s at full speed. Cells are over the seconds of that one \
         run, and a single figure is for all of it. {}",
        DISKS[0].2,
        DISKS[1].2,
        seeking_disk::DESCRIPTION
    ));
    let table = |title: &str, unit| Table::new(title, unit, "Disk, scale");
    let mut rates = table("Rate at full speed", "transactions/s");
    let mut late = table(&format!("Later than {LATE_MS} ms at the fixed rate"), "%");
    let mut merged = table("Mean size of a checkpoint's write call", "pages");
    let mut latencies = Vec::new();
    let scales = options.size([1, 10], [1, 2]);
    for scale in scales {
        eprintln!("loading the accounts at scale {scale}");
        let folder = temporary_folder()?;
        let trees = Bank::create(&OpenEngine::new(Arc::new(Disk), folder.path(), Config::default())?, scale)?;
        for (disk, is_simulated, fixed_rate) in DISKS {
            let row = format!("{disk}, {scale}");
            let mut curves =
                Curves::new(&format!("Latency at the fixed rate: {disk} disk, scale {scale}"), "worst in 0.1 s, ms");
            for (name, flushes, checkpoint_sort) in VARIANTS {
                let usual = Config { pool_bytes: POOL_BYTES, threads: CLIENTS, ..Config::default() };
                let checkpoint_flush_after_bytes = if flushes { usual.checkpoint_flush_after_bytes } else { 0 };
                let config =
                    Config { checkpoint_timeout: timeout, checkpoint_sort, checkpoint_flush_after_bytes, ..usual };
                let measured = Trial { config, is_simulated, fixed_rate, seconds }.run(folder.path(), &trees, scale)?;

                let count = |latencies: Vec<f64>| latencies.len() as f64;
                let percent_late =
                    |all: Vec<f64>| 100.0 * all.iter().filter(|&&ms| ms > LATE_MS).count() as f64 / count(all).max(1.0);
                let worst = |latencies: Vec<f64>| latencies.into_iter().fold(0.0, f64::max);
                rates.record_all(&row, name, &by_interval(&measured.at_full_speed, seconds, 1, count));
                late.record_all(&row, name, &by_interval(&measured.at_fixed_rate, seconds, 1, percent_late));
                merged.record(&row, name, measured.pages_a_write);
                let tenths = (1..).map(|tenth| f64::from(tenth) / 10.0);
                curves.add(name, tenths.zip(by_interval(&measured.at_fixed_rate, seconds, 10, worst)));
            }
            latencies.extend((scale == scales[1]).then_some(curves));
        }
    }
    report.table_and_bars(&rates);
    report.table_and_bars(&late);
    for curves in latencies {
        report.curves(curves);
    }
    report.table_and_bars(&merged);
    tablespaces(options, report)
}

/// Summarizes the latencies of each interval of a run.
fn by_interval(
    samples: &[Sample],
    seconds: u32,
    intervals_a_second: u32,
    summary: impl Fn(Vec<f64>) -> f64,
) -> Vec<f64> {
    let mut intervals = vec![Vec::new(); (seconds * intervals_a_second) as usize];
    for sample in samples {
        if let Some(interval) = intervals.get_mut((sample.due * f64::from(intervals_a_second)) as usize) {
            interval.push(sample.latency_ms);
        }
    }
    intervals.into_iter().map(summary).collect()
}

impl Trial {
    fn run(self, folder: &Path, trees: &[TreeId], scale: u64) -> Result<Measured> {
        // What an earlier trial left in the operating system's cache must not be written during this one.
        rustix::fs::syncfs(std::fs::File::open(folder)?)?;
        let simulated = Arc::new(SeekingDisk::default());
        let disk: Arc<dyn Vfs> = if self.is_simulated { simulated.clone() } else { Arc::new(Disk) };
        let length = Duration::from_secs(self.seconds.into());
        let warm_up = self.config.checkpoint_timeout;
        let engine = OpenEngine::new(disk, folder, self.config)?;
        let bank = Bank::open(&engine, trees, scale)?;
        let mut clients = Worker::team(CLIENTS, || Session::new(&engine))?;
        let interval = Some(Duration::from_secs(CLIENTS as u64) / self.fixed_rate);

        simulated.charge(true);
        drive(&bank, &mut clients, warm_up, interval)?;
        let at_fixed_rate = drive(&bank, &mut clients, length, interval)?;
        let at_full_speed = drive(&bank, &mut clients, length, None)?;
        simulated.charge(false);
        let pool = engine.stats().pool;
        let [pages, calls] =
            [&pool.pages_written, &pool.writes].map(|by_cause| by_cause[WriteCause::Checkpoint as usize].load(Relaxed));
        Ok(Measured { at_fixed_rate, at_full_speed, pages_a_write: pages as f64 / calls.max(1) as f64 })
    }
}

/// With an `interval`, each client keeps to a schedule, and has `length` again to catch up. What it has not begun by then
/// counts as waiting until then.
fn drive(
    bank: &Bank,
    clients: &mut [Worker<Session>],
    length: Duration,
    interval: Option<Duration>,
) -> Result<Vec<Sample>> {
    let began = Instant::now();
    let work = |client: &mut Worker<Session>| -> Result<Vec<Sample>> {
        let mut due = interval.unwrap_or_default() * client.index as u32 / CLIENTS as u32;
        let mut samples = Vec::new();
        while due < length {
            thread::sleep(due.saturating_sub(began.elapsed()));
            if began.elapsed() < length * 2 {
                bank.transact(client).inspect_err(|_| client.state.txn.rollback())?;
            }
            let ended = began.elapsed();
            samples.push(Sample { due: due.as_secs_f64(), latency_ms: (ended - due).as_secs_f64() * 1e3 });
            due = interval.map_or(ended, |interval| due + interval);
        }
        Ok(samples)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = clients.iter_mut().map(|client| scope.spawn(|| work(client))).collect();
        let samples: Result<Vec<_>> =
            threads.into_iter().map(|thread| thread.join().expect("a client has panicked")).collect();
        Ok(samples?.into_iter().flatten().collect())
    })
}

/// Follows one timed checkpoint over three tablespaces with unequal shares of the dirty pages.
fn tablespaces(options: &Options, report: &mut Report) -> Result<()> {
    /// Fewer than a page holds.
    const ROW_STEP: usize = 40;
    let folder = temporary_folder()?;
    let timeout = Duration::from_secs(options.whole_seconds(2).into());
    let open = |config| OpenEngine::new(Arc::new(Disk), &folder.path().join("data"), config);
    let mut tables = Vec::new();
    let engine = open(Config::default())?;
    for (tablespace, share) in [(Oid(1), 1), (Oid(2), 2), (Oid(3), 4)] {
        let location = folder.path().join(tablespace.0.to_string());
        let rows = share * options.size(50_000, 10_000);
        std::fs::create_dir(&location)?;
        engine.add_tablespace(tablespace, &location)?;
        tables.push((engine.create_table(rows, tablespace)?.id(), rows));
    }
    drop(engine);

    let engine = open(Config { checkpoint_timeout: timeout, ..Config::default() })?;
    let mut session = Session::new(&engine)?;
    for (id, rows) in tables {
        let table = engine.tree(id)?;
        (1..=rows).step_by(ROW_STEP).try_for_each(|row| session.credit(&table, RowId(row)))?;
    }
    session.txn.commit()?;
    let (mut began, mut lines, mut gaps) = (None, BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let deadline = Instant::now() + timeout * 30;
    while engine.stats().checkpoints.done.load(Relaxed) == 0 {
        if Instant::now() > deadline {
            return Err("the timed checkpoint did not end".into());
        }
        let mut percents = Vec::new();
        for storage::DeviceProgress { device, done, total } in engine.checkpoint_progress() {
            let at = began.get_or_insert_with(Instant::now).elapsed();
            let percent = 100.0 * done as f64 / total as f64;
            lines.entry((device, total)).or_default().push((at.as_secs_f64(), percent));
            percents.push(percent);
        }
        gaps.extend(Spread::of(&percents).map(|spread| spread.greatest - spread.least));
        thread::sleep(timeout / 200);
    }
    report.method(&format!(
        "One checkpoint, paced over {timeout:?}, with dirty pages in three tablespaces in the ratio 1:2:4. Over samples \
         taken while it ran."
    ));
    let mut table = Table::new("The lead of the foremost tablespace over the last", "percentage points", "Tablespaces");
    table.record_all(lines.len(), "lead", &gaps);
    report.table(&table);
    let mut curves = Curves::new("Each tablespace's progress through a checkpoint", "% of its pages");
    for ((_, pages), points) in lines {
        curves.add(&format!("{pages} pages"), points);
    }
    report.curves(curves);
    Ok(())
}
