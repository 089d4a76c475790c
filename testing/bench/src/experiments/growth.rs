//! What ten times the work costs Trunkline in time and memory.

use super::bulk;
use crate::report::Report;
use crate::server::{Cluster, Server};
use crate::table::{Table, figure};
use crate::threads::timed;
use crate::{Options, Result};

/// The pool is small, so that memory beyond it shows.
const SETTINGS: &str = "shared_buffers=128MB max_wal_size=8GB max_connections=5100";
const STATEMENTS_A_TRIP: u64 = 100;

/// Does a job of some size on a new server, and gives the seconds that it took.
type Job = fn(&Server<'_>, u64) -> Result<f64>;
const JOBS: [(&str, u64, Job); 4] = [
    ("rows", 1_000_000, rows),
    ("tables", 1000, tables),
    ("connections", 500, connections),
    ("statements", 300_000, one_transaction),
];

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let mut times = Table::new("Time", "s", "Job");
    let mut memory = Table::new("Peak memory", "MB", "Job");
    for (unit, size, job) in options.rounds().flat_map(|_| JOBS) {
        let size = options.size(size, size / 100);
        let row = format!("{} {unit}", figure(size as f64));
        for (column, factor) in [("that size", 1), ("ten times", 10)] {
            let cluster = Cluster::trunkline(options)?;
            let server = cluster.start(SETTINGS)?;
            times.record(&row, column, job(&server, size * factor)?);
            memory.record(&row, column, server.peak_megabytes()?);
        }
    }
    report.method(&format!(
        "Each job runs on a new server with `{SETTINGS}`, and memory includes the pool. The rows are copied, indexed and updated \
         as in bulk work. Each table is created with a primary key, written and read. Each connection stays open and runs 100 \
         queries. The statements insert or update one row each, in one transaction that is rolled back."
    ));
    report.table_and_bars(&times);
    report.table_and_bars(&memory);
    Ok(())
}

fn rows(server: &Server<'_>, count: u64) -> Result<f64> {
    Ok(bulk::time_steps(server, &bulk::data(count))?.iter().sum())
}

fn tables(server: &Server<'_>, count: u64) -> Result<f64> {
    let mut connection = server.connect()?;
    let script = |n| {
        format!("CREATE TABLE t{n} (id int PRIMARY KEY, note text); INSERT INTO t{n} VALUES (1, 'one'); TABLE t{n}")
    };
    timed(|| Ok((0..count).try_for_each(|number| connection.require(&script(number)))?))
}

fn connections(server: &Server<'_>, count: u64) -> Result<f64> {
    server.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(0, 99)")?;
    timed(|| {
        let mut all = (0..count).map(|_| server.connect()).collect::<Result<Vec<_>>>()?;
        for query in (0..100).map(|id| format!("SELECT id FROM t WHERE id = {id}")) {
            all.iter_mut().try_for_each(|connection| connection.require(&query))?;
        }
        Ok(())
    })
}

fn one_transaction(server: &Server<'_>, statements: u64) -> Result<f64> {
    let mut connection = server.connect()?;
    connection.require("CREATE TABLE t (id bigint PRIMARY KEY, n int)")?;
    connection.prepare("insert", "INSERT INTO t VALUES ($1, 0)")?;
    connection.prepare("update", "UPDATE t SET n = n + 1 WHERE id = $1")?;
    timed(|| {
        connection.require("BEGIN")?;
        for number in 0..statements {
            connection.queue(if number % 2 == 0 { "insert" } else { "update" }, &[&(number / 2)]);
            if (number + 1) % STATEMENTS_A_TRIP == 0 {
                connection.sync()?;
            }
        }
        Ok(connection.require("ROLLBACK")?)
    })
}
