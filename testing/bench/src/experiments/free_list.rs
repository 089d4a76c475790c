//! A free list kept full by the background writer.

use storage::PAGE_BYTES;

use super::ON_AND_OFF;
use crate::pgbench::{self, Load, Script};
use crate::report::Report;
use crate::server::{Cluster, Server};
use crate::table::{Table, percentile};
use crate::{Options, Result};

/// As percentages of the data.
const POOLS: [u32; 3] = [30, 45, 60];
/// Where misses are served from, and the setting that sees to it.
const SOURCES: [(&str, &str); 2] = [("cache", "direct_io=auto"), ("device", "direct_io=on")];
/// Each one's name, script and clients.
const WORKLOADS: [(&str, &str, u32); 5] = [
    ("select-only, 8", "select-only", 8),
    ("select-only, 64", "select-only", 64),
    ("update, 2", "simple-update", 2),
    ("update, 8", "simple-update", 8),
    ("update, 32", "simple-update", 32),
];

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (cluster, scale) = (Cluster::trunkline(options)?, options.size(20, 2));
    pgbench::initialize(&cluster.start("")?, scale, &[])?;
    let data = cluster.megabytes_in("trees")?;
    let settings = |pool: u32| {
        format!("shared_buffers={:.0}kB pg_prewarm.autoprewarm=off", data * 1024.0 * f64::from(pool) / 100.0)
    };
    let seconds = options.whole_seconds(2);
    report.method(&format!(
        "pgbench at scale {scale} ({data:.0} MB), with the simple protocol and `bgwriter_free_list` on and off. After each \
         start, `pg_prewarm` reads the accounts and their index into the operating system's cache, and then into the pool. \
         A column gives the pool as a share of the data; \"update\" is `simple-update`. Misses come from that cache, or with \
         `direct_io=on` from the device. Over rounds of {seconds} s."
    ));
    let mut measures = Measures::new();
    for ((source, route), round) in SOURCES.into_iter().flat_map(|source| options.rounds().map(move |it| (source, it)))
    {
        for (pool, turn) in POOLS.into_iter().flat_map(|pool| [(pool, 0), (pool, 1)]) {
            // Whichever goes first in one round goes second in the next.
            let (_, state) = ON_AND_OFF[(round as usize + turn) % 2];
            let server = cluster.start(&format!("{} {route} bgwriter_free_list={state}", settings(pool)))?;
            for mode in ["read", "buffer"] {
                server.run(&format!(
                    "SELECT pg_prewarm('pgbench_accounts', '{mode}'), pg_prewarm('pgbench_accounts_pkey', '{mode}')"
                ))?;
            }
            for (workload, script, clients) in WORKLOADS {
                let load = Load {
                    protocol: "simple",
                    logged_share: 0.2,
                    ..Load::new(Script::Builtin(script), clients, seconds)
                };
                measures.take(&server, load, &format!("{source}, {workload}"), &format!("{pool}% {state}"))?;
            }
        }
    }
    measures.report(report);
    super::replacement::hit_rates(options, report)?;
    scan_and_working_set(options, &cluster, &settings(POOLS[0]), scale, report)
}

/// Each measure's title and unit.
const MEASURES: [(&str, &str); 5] = [
    ("Rate", "transactions/s"),
    ("99th percentile of latency", "ms"),
    ("Misses that had to search for a victim", "%"),
    ("Pages that clients had to write", "for 100 misses"),
    ("Read from the device", "MB/s"),
];

struct Measures([Table; MEASURES.len()]);

impl Measures {
    fn new() -> Measures {
        let table =
            |(title, unit)| Table::new(&format!("{title}, by pool and free list"), unit, "Misses, workload, clients");
        Measures(MEASURES.map(table))
    }

    fn take(&mut self, server: &Server<'_>, load: Load<'_>, row: &str, column: &str) -> Result<()> {
        let (before, from_disk) = (server.counters()?, server.megabytes_from_disk()?);
        let outcome = load.run(server)?;
        let after = server.counters()?;
        let grown = |name| after.since(&before, name);
        let misses = grown("allocations")?.max(1.0);
        let values = [
            outcome.rate,
            percentile(&outcome.latencies_ms, 0.99).ok_or("pgbench logged no transaction")?,
            100.0 * grown("sweeps")? / misses,
            100.0 * grown("bytes_written_by_clients")? / PAGE_BYTES as f64 / misses,
            (server.megabytes_from_disk()? - from_disk) / f64::from(load.seconds),
        ];
        for (table, value) in self.0.iter_mut().zip(values) {
            table.record(row, column, value);
        }
        Ok(())
    }

    /// The last three explain the first two, and need only the smallest pool.
    fn report(self, report: &mut Report) {
        let [rate, latency, causes @ ..] = self.0;
        report.table_and_bars(&rate);
        report.table_and_bars(&latency);
        let mut summary = Table::new(
            &format!("Behind those, with the {}% pool", POOLS[0]),
            "free list on and off",
            "Misses, workload, clients",
        );
        for (table, name) in causes.iter().zip(["% searched", "writes for 100 misses", "MB/s read"]) {
            for (row, column, value) in table.samples() {
                if let Some(state) = column.strip_prefix(&format!("{}% ", POOLS[0])) {
                    summary.record(row, format!("{name}, {state}"), value);
                }
            }
        }
        report.table(&summary);
    }
}

fn scan_and_working_set(
    options: &Options,
    cluster: &Cluster,
    settings: &str,
    scale: u32,
    report: &mut Report,
) -> Result<()> {
    let working_set = format!("SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN 1 AND {}", scale * 10_000);
    report.method(&format!(
        "With the {}% pool, a tenth of the accounts is read through the index, before and after a scan of them all. Over rounds.",
        POOLS[0]
    ));
    let mut table = Table::new("A full scan and the working set", "pages read into the pool", "Step");
    for _ in options.rounds() {
        let server = cluster.start(settings)?;
        let steps = [
            ("working set, cold", &*working_set),
            ("working set, again", &working_set),
            ("full scan", "SELECT sum(abalance) FROM pgbench_accounts"),
            ("working set, after the scan", &working_set),
        ];
        for (step, sql) in steps {
            let before = server.counters()?;
            server.run(sql)?;
            table.record(step, "pages", server.counters()?.since(&before, "pages_read")?);
        }
    }
    report.table(&table);
    Ok(())
}
