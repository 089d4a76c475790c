//! Sorted, continuously flushed checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use base::{Oid, RowId};
use storage::{Config, DirectIo};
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
/// A checkpoint then comes about when half of the pages at the large scale are dirty.
const MAX_WAL_BYTES: u64 = 6 << 20;
/// About twenty seeks.
const LATE_MS: f64 = 15.0;

#[derive(Clone, Copy)]
struct Variant {
    name: &'static str,
    flushes: bool,
    sorts: bool,
    direct_io: DirectIo,
}

const VARIANTS: [Variant; 4] = [
    Variant { name: "neither", flushes: false, sorts: false, direct_io: DirectIo::Off },
    Variant { name: "sort", flushes: false, sorts: true, direct_io: DirectIo::Off },
    Variant { name: "flush", flushes: true, sorts: false, direct_io: DirectIo::Off },
    Variant { name: "both", flushes: true, sorts: true, direct_io: DirectIo::Off },
];
const DIRECT: Variant = Variant { name: "sorted, direct", direct_io: DirectIo::On, ..VARIANTS[3] };

/// One part of a run. With no rate, the clients go at full speed.
#[derive(Clone, Copy)]
struct Phase {
    clients: usize,
    rate: Option<u32>,
    seconds: u32,
}

/// One transaction: when it was due, in seconds from the start, and how long it took from then.
struct Sample {
    due: f64,
    latency_ms: f64,
}

/// The samples of each phase.
type Measured = Vec<Vec<Sample>>;

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let full = |clients, seconds| Phase { clients, rate: None, seconds: options.whole_seconds(seconds) };
    let fixed = |rate, seconds| Phase { clients: CLIENTS, rate: Some(rate), seconds: options.whole_seconds(seconds) };
    let [small, large] = options.size([1, 10], [1, 2]);
    report.method(&format!(
        "Threads run transactions of TPC-B's shape on the engine's API, with 100,000 accounts of 100 bytes for each unit of \
         scale, all in the pool in scattered order. {} As in the original, a checkpoint finds about half of the pages dirty at \
         the large scale (`max_wal_size` is {} MB), and the fixed rates are about a half, once and twice what the disk sustains with \
         neither mechanism. Latency counts from when a transaction was due. Each figure is for one run over several checkpoints.",
        seeking_disk::DESCRIPTION,
        MAX_WAL_BYTES >> 20,
    ));
    let mut rates = Table::new("Rate at full speed", "transactions/s", "Disk, scale, clients");
    let mut late = Table::new(&format!("Later than {LATE_MS} ms"), "%", "Disk, scale, rate");
    let mut record = |disk: &str, scale, variant: Variant, phases: &[Phase], measured: &Measured| {
        for (phase, samples) in phases.iter().zip(measured) {
            let (count, name) = (samples.len() as f64, variant.name);
            let late_count = samples.iter().filter(|sample| sample.latency_ms > LATE_MS).count() as f64;
            match phase.rate {
                None => {
                    rates.record(format!("{disk}, {scale}, {}", phase.clients), name, count / f64::from(phase.seconds))
                }
                Some(rate) => late.record(format!("{disk}, {scale}, {rate}"), name, 100.0 * late_count / count),
            }
        }
    };

    let mut curves = Curves::new("Latency at 1,500 a second on the disk that seeks", "worst in 0.1 s, ms");
    let at_large = [fixed(750, 24), fixed(1500, 16), fixed(3000, 12), full(1, 15), full(CLIENTS, 15)];
    for (scale, phases) in [(large, &at_large[..]), (small, &[fixed(1500, 12), full(CLIENTS, 10)])] {
        // Each has a disk of its own, and sleeps for most of the time.
        let all = thread::scope(|scope| {
            let trials = VARIANTS.map(|variant| scope.spawn(move || on_seeking_disk(variant, scale, phases)));
            trials.map(|trial| trial.join().expect("a trial has panicked"))
        });
        for (variant, measured) in VARIANTS.into_iter().zip(all) {
            let measured = measured?;
            record("seeking", scale, variant, phases, &measured);
            if scale == large {
                curves.add(variant.name, worst_of_each_tenth(&measured[1]));
            }
        }
    }
    let phases = [fixed(4000, 6), full(CLIENTS, 4)];
    for variant in VARIANTS.into_iter().chain([DIRECT]) {
        record("real", large, variant, &phases, &trial(Arc::new(Disk), variant, large, &phases, |_| ())?);
    }
    report.table_and_bars(&rates);
    report.table_and_bars(&late);
    report.curves(curves);
    tablespaces(options, report)
}

fn worst_of_each_tenth(samples: &[Sample]) -> impl Iterator<Item = (f64, f64)> + use<> {
    let mut worst = BTreeMap::<u32, f64>::new();
    for sample in samples {
        let tenth = worst.entry((sample.due * 10.0) as u32).or_default();
        *tenth = tenth.max(sample.latency_ms);
    }
    worst.into_iter().map(|(tenth, ms)| (f64::from(tenth) / 10.0, ms))
}

fn on_seeking_disk(variant: Variant, scale: u64, phases: &[Phase]) -> Result<Measured> {
    let disk = Arc::new(SeekingDisk::default());
    trial(disk.clone(), variant, scale, phases, |is_measuring| disk.charge(is_measuring))
}

/// `announce` hears when a phase begins and ends.
fn trial(
    disk: Arc<dyn Vfs>,
    variant: Variant,
    scale: u64,
    phases: &[Phase],
    announce: impl Fn(bool),
) -> Result<Measured> {
    let folder = temporary_folder()?;
    let usual = Config { pool_bytes: POOL_BYTES, threads: CLIENTS, wal_segment_bytes: 1 << 20, ..Config::default() };
    let trees = Bank::create(&OpenEngine::new(disk.clone(), folder.path(), usual.clone())?, scale)?;
    // What the loading left in the operating system's cache must not be written during the run.
    rustix::fs::syncfs(std::fs::File::open(folder.path())?)?;
    let config = Config {
        max_wal_bytes: MAX_WAL_BYTES,
        checkpoint_sort: variant.sorts,
        checkpoint_flush_after_bytes: if variant.flushes { usual.checkpoint_flush_after_bytes } else { 0 },
        direct_io: variant.direct_io,
        ..usual
    };
    let engine = OpenEngine::new(disk, folder.path(), config)?;
    let bank = Bank::open(&engine, &trees, scale)?;
    let run = |phase: &Phase| {
        let mut clients = Worker::team(phase.clients, || Session::new(&engine))?;
        // Each phase begins with a checkpoint, as every moment of a long run is within one or nearly so.
        engine.checkpoint()?;
        let begun = engine.stats().checkpoints.requested.load(Relaxed);
        while engine.stats().checkpoints.requested.load(Relaxed) == begun {
            bank.transact(&mut clients[0])?;
        }
        let interval = phase.rate.map(|rate| Duration::from_secs(phase.clients as u64) / rate);
        announce(true);
        let samples = drive(&bank, &mut clients, Duration::from_secs(phase.seconds.into()), interval);
        announce(false);
        samples
    };
    phases.iter().map(run).collect()
}

/// With an `interval`, each client keeps to a schedule. As with pgbench's `--latency-limit`, it skips a transaction that is late
/// before it has begun, and counts that as late.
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
            if began.elapsed().saturating_sub(due).as_secs_f64() * 1e3 <= LATE_MS {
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
