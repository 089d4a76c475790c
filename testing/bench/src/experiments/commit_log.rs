//! Transaction status under many writers.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use base::{Oid, RowId};
use storage::Config;
use vfs::Disk;

use super::ON_AND_OFF;
use crate::bank::{OpenEngine, Session};
use crate::baselines::statuses::{StatusLog, WAYS};
use crate::pgbench::{self, Load, Script};
use crate::report::Report;
use crate::server::{Cluster, temporary_folder};
use crate::table::Table;
use crate::threads::{Worker, alongside, race};
use crate::{Options, Result};

const THREADS: [usize; 4] = [1, 2, 8, 64];
const SAVEPOINTS: [(u64, &str); 2] = [(0, "no savepoints"), (8, "8 savepoints")];
const LOOK_UPS: usize = 2;
const BUFFERS: [&str; 2] = ["128kB", "32MB"];
const SCAN: &str = "SELECT sum(abalance) FROM pgbench_accounts";
const PAUSE_BETWEEN_SCANS: Duration = Duration::from_millis(200);
const SETTINGS: &str = "shared_buffers=1GB max_connections=300 pg_prewarm.autoprewarm=off";

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (cluster, scale) = (Cluster::trunkline(options)?, options.size(10, 1));
    pgbench::initialize(&cluster.start(SETTINGS)?, scale, &["--unlogged-tables"])?;
    four_ways(options, report)?;
    engine_commits(options, report)?;
    report.method(&format!("The rest is pgbench's TPC-B, prepared, on unlogged tables at scale {scale}, over rounds."));
    group_update_at_two_clients(options, &cluster, report)?;
    buffers_under_an_old_snapshot(options, &cluster, report)
}

fn four_ways(options: &Options, report: &mut Report) -> Result<()> {
    report.method(&format!(
        "Four rival logs of two bits a transaction, in which each savepoint has an id. A step takes ids, commits them, \
         and looks up {LOOK_UPS} recent ones. Over rounds of {:?}.",
        options.burst()
    ));
    for (savepoints, label) in SAVEPOINTS {
        let mut table = Table::new(&format!("Rival logs, {label}"), "million commits/s", "Threads");
        for _ in options.rounds() {
            for (threads, (way, name)) in THREADS.into_iter().flat_map(|threads| WAYS.map(|way| (threads, way))) {
                let log = StatusLog::new(way, threads);
                let rate = race(&mut Worker::team(threads, || Ok(()))?, options.burst(), |worker| {
                    let ids = log.begin(savepoints);
                    log.commit(worker.index, ids.clone());
                    for _ in 0..LOOK_UPS {
                        black_box(log.has_committed(ids.start.saturating_sub(worker.below(100_000))));
                    }
                    Ok(())
                })?;
                table.record(threads, name, rate / 1e6);
            }
        }
        report.table_and_bars(&table);
    }
    Ok(())
}

fn engine_commits(options: &Options, report: &mut Report) -> Result<()> {
    /// Keeps the threads' rows in different pages.
    const ROW_SPACING: u64 = 200;
    report.method(
        "The engine itself, through its API, with `commit_group_update` on and off. A step sets its savepoints, updates \
         the thread's own row in a logged table, and commits without waiting for the disk. Over rounds.",
    );
    let mut table = Table::new("The engine, group update on and off", "million commits/s", "Threads");
    let most_threads = THREADS[THREADS.len() - 1];
    for (group_update, state) in options.rounds().flat_map(|_| ON_AND_OFF) {
        let folder = temporary_folder()?;
        let config = Config { group_update, threads: most_threads, ..Config::default() };
        let engine = OpenEngine::new(Arc::new(Disk), folder.path(), config)?;
        let rows = engine.create_table(most_threads as u64 * ROW_SPACING, Oid(0))?;
        for (threads, (savepoints, label)) in THREADS.into_iter().flat_map(|threads| SAVEPOINTS.map(|s| (threads, s))) {
            let rate = race(&mut Worker::team(threads, || Session::new(&engine))?, options.burst(), |worker| {
                for _ in 0..savepoints {
                    black_box(worker.state.txn.savepoint());
                }
                worker.state.credit(&rows, RowId(1 + worker.index as u64 * ROW_SPACING))?;
                Ok(worker.state.txn.commit()?)
            })?;
            table.record(
                threads,
                if savepoints == 0 { state.to_owned() } else { format!("{state}, {label}") },
                rate / 1e6,
            );
        }
    }
    report.table_and_bars(&table);
    Ok(())
}

fn group_update_at_two_clients(options: &Options, cluster: &Cluster, report: &mut Report) -> Result<()> {
    let mut table = Table::new("TPC-B by commit_group_update", "transactions/s", "Clients");
    for (_, state) in options.rounds().flat_map(|_| ON_AND_OFF) {
        let server = cluster.start(&format!("{SETTINGS} commit_group_update={state}"))?;
        server.run(SCAN)?;
        table.record(2, state, Load::new(Script::Builtin("tpcb-like"), 2, options.whole_seconds(3)).run(&server)?.rate);
    }
    report.table_and_bars(&table);
    Ok(())
}

fn buffers_under_an_old_snapshot(options: &Options, cluster: &Cluster, report: &mut Report) -> Result<()> {
    let seconds = options.whole_seconds(4);
    report.method(&format!(
        "Through each run of {seconds} s, a snapshot from before it sums the accounts, with {PAUSE_BETWEEN_SCANS:?} \
         between scans. The columns are values of `transaction_buffers`."
    ));
    let mut rates = Table::new("TPC-B under an old snapshot, by transaction_buffers", "transactions/s", "Clients");
    let mut misses = Table::new("Look-ups that missed the ring", "thousands in a run", "Clients");
    for buffers in options.rounds().flat_map(|_| BUFFERS) {
        let server = cluster.start(&format!("{SETTINGS} transaction_buffers={buffers}"))?;
        for clients in [2, 128, 256] {
            let mut old = server.connect()?;
            old.require("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
            let (sum, before) = (old.query(SCAN)?, server.counters()?);
            let scan =
                || if old.query(SCAN)? == sum { Ok(()) } else { Err("the old snapshot's sum has changed".into()) };
            let load = Load::new(Script::Builtin("tpcb-like"), clients, seconds);
            let (outcome, _) = alongside(PAUSE_BETWEEN_SCANS, scan, || load.run(&server))?;
            rates.record(clients, buffers, outcome.rate);
            misses.record(clients, buffers, server.counters()?.since(&before, "spill_lookups")? / 1e3);
        }
    }
    report.table_and_bars(&rates);
    report.table(&misses);
    Ok(())
}
