//! Changes of the schema under TPC-B, beside PostgreSQL 18.

use std::thread;
use std::time::{Duration, Instant};

use crate::pair::Pair;
use crate::pgbench::{self, Load, Script};
use crate::report::Report;
use crate::server::Server;
use crate::table::Table;
use crate::{Options, Result};

const SETTINGS: &str = "shared_buffers=1GB max_wal_size=8GB";
const CLIENTS: u32 = 32;
/// How long the load runs before the change begins.
const LEAD: Duration = Duration::from_millis(500);
const CHANGES: [(&str, &str); 4] = [
    ("none", "SELECT 1"),
    ("key to bigint", "ALTER TABLE pgbench_accounts ALTER aid TYPE bigint"),
    ("key to bigint, computed", "ALTER TABLE pgbench_accounts ALTER aid TYPE bigint USING aid + 0"),
    ("VACUUM FULL", "VACUUM FULL pgbench_accounts"),
];
const IMBALANCE: &str =
    "SELECT (SELECT sum(abalance) FROM pgbench_accounts) - (SELECT sum(delta) FROM pgbench_history)";

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (scale, seconds) = (options.size(20, 1), options.whole_seconds(12));
    let pair = Pair::new(options)?;
    let servers = pair.start(SETTINGS)?;
    for (_, server) in &servers {
        pgbench::initialize(server, scale, &[])?;
    }
    let mut slowest = Table::new("The slowest transaction", "ms", "Change");
    let mut durations = Table::new("The change itself", "s", "Change");
    for _ in options.rounds() {
        for (change, statement) in CHANGES {
            for (name, server) in &servers {
                let (latency, duration) = change_under_load(server, statement, seconds)?;
                slowest.record(change, name, latency);
                durations.record(change, name, duration);
                server.run("ALTER TABLE pgbench_accounts ALTER aid TYPE int; CHECKPOINT")?;
            }
        }
    }
    report.method(&format!(
        "{CLIENTS} clients run pgbench's TPC-B at scale {scale} for {seconds} s, while one statement changes the accounts. Widening \
         the key makes PostgreSQL rewrite the table, and Trunkline not; `USING aid + 0` makes both. No transaction fails, and the \
         balances add up afterwards. Both servers have `{SETTINGS}`."
    ));
    report.table_and_bars(&slowest);
    report.table_and_bars(&durations);
    Ok(())
}

/// The milliseconds that the slowest transaction takes, and the seconds that the statement does.
fn change_under_load(server: &Server<'_>, statement: &str, seconds: u32) -> Result<(f64, f64)> {
    let load = Load { logged_share: 1.0, ..Load::new(Script::Builtin("tpcb-like"), CLIENTS, seconds) };
    let began = Instant::now();
    let (outcome, duration, ended) = thread::scope(|scope| {
        let clients = scope.spawn(|| load.run(server));
        thread::sleep(LEAD);
        let (duration, ended) = (server.time(statement), began.elapsed());
        (clients.join().expect("running pgbench does not panic"), duration, ended)
    });
    let (outcome, duration) = (outcome?, duration?);
    if ended.as_secs() >= seconds.into() {
        return Err(format!("{statement} has outlasted the load: raise --seconds").into());
    } else if server.value(IMBALANCE)? != "0" {
        return Err(format!("the balances do not add up after {statement}").into());
    }
    Ok((outcome.latencies_ms.into_iter().fold(0.0, f64::max), duration))
}
