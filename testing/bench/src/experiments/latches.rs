//! Shared latches, snapshots and connections.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use runtime::{Latch, Padded};
use storage::Config;
use vfs::Disk;

use crate::bank::OpenEngine;
use crate::baselines::latches::{CompareAndSwap, Counting, RwLatch, UnderSpinlock};
use crate::pgbench::{self, Load, Script};
use crate::report::Report;
use crate::server::{Cluster, temporary_folder};
use crate::table::{Table, figure};
use crate::threads::{Worker, race};
use crate::{Options, Result};

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (cluster, scale) = (Cluster::trunkline(options)?, options.size(20, 1));
    pgbench::initialize(&cluster.start("")?, scale, &[])?;
    rivals(options, report)?;
    snapshots(options, report)?;
    select_only(options, &cluster, scale, report)?;
    idle_connections(options, &cluster, report)
}

fn rivals(options: &Options, report: &mut Report) -> Result<()> {
    report.method(&format!(
        "All threads take one latch, and read or change the eight words that it guards. With more threads than cores, \
         a wait includes the time for which a thread was not scheduled. Over rounds of {:?}.",
        options.burst()
    ));
    let contenders = [
        contend::<Latch>,
        contend::<Counting<UnderSpinlock>>,
        contend::<Counting<CompareAndSwap>>,
        contend::<std::sync::RwLock<()>>,
        contend::<parking_lot::RwLock<()>>,
    ];
    let mut waits = Table::new("A writer's worst wait", "ms", "Threads, writers");
    for percent in [0, 1, 10] {
        let mut rates = Table::new(&format!("One latch, {percent}% writers"), "million holds/s", "Threads");
        for threads in options.rounds().flat_map(|_| [1, 2, 16]) {
            for contender in contenders {
                let (name, rate, worst_wait) = contender(threads, percent, options.burst())?;
                rates.record(threads, name, rate / 1e6);
                if percent > 0 && threads > 1 {
                    waits.record(format!("{threads}, {percent}%"), name, worst_wait.as_secs_f64() * 1e3);
                }
            }
        }
        report.table_and_bars(&rates);
    }
    report.table_and_bars(&waits);
    Ok(())
}

/// Returns the latch's name, its holds a second, and the longest that a writer waited.
fn contend<L: RwLatch>(
    threads: usize,
    percent_writers: u64,
    duration: Duration,
) -> Result<(&'static str, f64, Duration)> {
    let (latch, words) = (Padded(L::default()), Padded(<[AtomicU64; 8]>::default()));
    let mut workers = Worker::team(threads, || Ok(Duration::ZERO))?;
    let rate = race(&mut workers, duration, |worker| {
        if worker.below(100) < percent_writers {
            let asked = Instant::now();
            latch.writing(|| {
                for word in words.iter() {
                    word.store(word.load(Relaxed) + 1, Relaxed);
                }
            });
            // The clock is read outside, so as not to lengthen the hold.
            worker.state = worker.state.max(asked.elapsed());
        } else if latch.reading(|| words.iter().any(|word| word.load(Relaxed) != words[0].load(Relaxed))) {
            return Err(format!("{} let a reader in beside a writer", L::NAME).into());
        }
        Ok(())
    })?;
    Ok((L::NAME, rate, workers.iter().map(|worker| worker.state).max().unwrap_or_default()))
}

fn snapshots(options: &Options, report: &mut Report) -> Result<()> {
    report.method(
        "One thread takes and releases snapshots, while each other session holds a snapshot and an id. Over rounds.",
    );
    let mut table = Table::new("A snapshot", "ns", "Sessions");
    for sessions in options.rounds().flat_map(|_| [10, 10_000]) {
        let folder = temporary_folder()?;
        let engine =
            OpenEngine::new(Arc::new(Disk), folder.path(), Config { max_txns: sessions + 10, ..Config::default() })?;
        let mut txns = (0..sessions).map(|_| engine.txn()).collect::<base::Result<Vec<_>>>()?;
        let (taker, others) = txns.split_at_mut(1);
        for txn in others {
            txn.snapshot();
            txn.assign_xid()?;
        }
        let rate = race(taker, options.burst(), |txn| {
            let snapshot = black_box(txn.snapshot());
            txn.release(snapshot);
            Ok(())
        });
        for txn in &mut txns {
            txn.rollback();
        }
        table.record(figure(sessions as f64).trim_end_matches(".0"), "take and release", 1e9 / rate?);
    }
    report.table_and_bars(&table);
    Ok(())
}

fn select_only(options: &Options, cluster: &Cluster, scale: u32, report: &mut Report) -> Result<()> {
    let (data, seconds) = (cluster.megabytes_in("trees")?, options.whole_seconds(2));
    let pools = [("inside the pool", data * 2.0), ("beyond the pool", data / 4.0)];
    report.method(&format!(
        "pgbench's select-only, prepared, at scale {scale} ({data:.0} MB), with a pool of {:.0} MB and of {:.0} MB. The \
         operating system's cache holds the rest. Over rounds of {seconds} s.",
        pools[0].1, pools[1].1
    ));
    let mut table = Table::new("Select-only", "transactions/s", "Clients");
    for (name, pool) in options.rounds().flat_map(|_| pools) {
        let server =
            cluster.start(&format!("shared_buffers={pool:.0}MB max_connections=600 pg_prewarm.autoprewarm=off"))?;
        server.run("SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')")?;
        for clients in [2, 8, 32, 128, 512] {
            table.record(clients, name, Load::new(Script::Builtin("select-only"), clients, seconds).run(&server)?.rate);
        }
    }
    report.table_and_bars(&table);
    Ok(())
}

fn idle_connections(options: &Options, cluster: &Cluster, report: &mut Report) -> Result<()> {
    let count = options.size(10_000, 1000);
    report.method(
        "The growth of a new server's resident memory, divided by the connections. The kernel's memory for their sockets \
         is not in it. Over rounds.",
    );
    let mut table = Table::new("An idle connection", "kB", "Connections");
    for _ in options.rounds() {
        let server = cluster.start(&format!("max_connections={} pg_prewarm.autoprewarm=off", count + 10))?;
        let query = "SELECT abalance FROM pgbench_accounts WHERE aid = 1";
        server.run(query)?;
        let (before, row) = (server.resident_kilobytes()?, figure(f64::from(count)));
        let each = || -> Result<f64> { Ok((server.resident_kilobytes()? - before) / f64::from(count)) };
        let connections: Result<Vec<_>> = (0..count).map(|_| server.connect()).collect();
        let mut connections = connections.map_err(|cause| format!("could not open {row} connections: {cause}"))?;
        table.record(&row, "new", each()?);
        connections.iter_mut().try_for_each(|connection| connection.require(query))?;
        table.record(&row, "after a query", each()?);
    }
    report.table(&table);
    Ok(())
}
