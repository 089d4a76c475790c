//! A free list kept full by the background writer.

use storage::PAGE_BYTES;

use super::ON_AND_OFF;
use crate::pgbench::{self, Load, Script};
use crate::report::Report;
use crate::server::{Cluster, MB, Server};
use crate::table::{Table, percentile};
use crate::{Options, Result};

/// As percentages of the data.
const POOLS: [u32; 3] = [30, 45, 60];
/// Each one's name, script and clients.
const WORKLOADS: [(&str, &str, u32); 3] =
    [("select-only, 8", "select-only", 8), ("select-only, 64", "select-only", 64), ("update, 32", "simple-update", 32)];
const PAGE_MB: f64 = PAGE_BYTES as f64 / MB;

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
         A column gives the pool as a share of the data; \"update\" is `simple-update`. Over rounds \
         of {seconds} s."
    ));
    let mut measures = Measures::default();
    for pool in options.rounds().flat_map(|_| POOLS) {
        for (_, state) in ON_AND_OFF {
            let server = cluster.start(&format!("{} bgwriter_free_list={state}", settings(pool)))?;
            for mode in ["read", "buffer"] {
                server.run(&format!(
                    "SELECT pg_prewarm('pgbench_accounts', '{mode}'), pg_prewarm('pgbench_accounts_pkey', '{mode}')"
                ))?;
            }
            for (workload, (_, script, clients)) in WORKLOADS.into_iter().enumerate() {
                let load = Load {
                    protocol: "simple",
                    logged_share: 0.2,
                    ..Load::new(Script::Builtin(script), clients, seconds)
                };
                measures.take(&server, load, (workload, pool, state))?;
            }
        }
    }
    measures.report(report);
    scan_and_working_set(options, &cluster, &settings(POOLS[0]), scale, report)
}

/// The index of the workload, the pool's size, and the state of the free list.
type Case = (usize, u32, &'static str);

/// Each measure's title, its unit, and whether it is plotted.
const MEASURES: [(&str, &str, bool); 6] = [
    ("Rate", "transactions/s", true),
    ("99th percentile of latency", "ms", true),
    ("Misses that swept the clock", "%", true),
    ("Pages that clients had to write", "for 100 misses", true),
    ("Read into the pool", "MB/s", false),
    ("Read from the device", "MB/s", false),
];

#[derive(Default)]
struct Measures(Vec<(Case, [f64; MEASURES.len()])>);

impl Measures {
    fn take(&mut self, server: &Server<'_>, load: Load<'_>, case: Case) -> Result<()> {
        let (before, from_disk) = (server.counters()?, server.megabytes_from_disk()?);
        let outcome = load.run(server)?;
        let (after, seconds) = (server.counters()?, f64::from(load.seconds));
        let grown = |name| after.since(&before, name);
        let misses = grown("allocations")?.max(1.0);
        eprintln!(
            "  {} clients, pool {}%, free list {}: {:.0} transactions/s",
            WORKLOADS[case.0].0, case.1, case.2, outcome.rate
        );
        let values = [
            outcome.rate,
            percentile(&outcome.latencies_ms, 0.99).ok_or("pgbench logged no transaction")?,
            100.0 * grown("sweeps")? / misses,
            100.0 * grown("bytes_written_by_clients")? / PAGE_BYTES as f64 / misses,
            grown("pages_read")? * PAGE_MB / seconds,
            (server.megabytes_from_disk()? - from_disk) / seconds,
        ];
        self.0.push((case, values));
        Ok(())
    }

    fn report(self, report: &mut Report) {
        for (measure, (title, unit, is_plotted)) in MEASURES.into_iter().enumerate() {
            let mut table = Table::new(&format!("{title}, by pool and free list"), unit, "Workload, clients");
            for &((workload, pool, state), values) in &self.0 {
                table.record(WORKLOADS[workload].0, format!("{pool}% {state}"), values[measure]);
            }
            if is_plotted { report.table_and_bars(&table) } else { report.table(&table) }
        }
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
