//! Trunkline beside PostgreSQL 18.

use crate::pair::Pair;
use crate::pgbench::{self, Load, Script};
use crate::report::Report;
use crate::server::Server;
use crate::table::Table;
use crate::{Options, Result};

const SETTINGS: &str = "shared_buffers=1GB max_connections=1100 max_wal_size=4GB";
const PIPELINE_DEPTH: usize = 16;
const ISOLATION_CLIENTS: u32 = 4;
const SELECT: &str = "\\set aid random(1, 100000 * :scale)\nSELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n";
const LEVELS: [(&str, &str); 2] = [
    ("REPEATABLE READ", r"-c default_transaction_isolation=repeatable\ read"),
    ("SERIALIZABLE", "-c default_transaction_isolation=serializable"),
];

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (scale, seconds) = (options.size(30, 2), options.whole_seconds(2));
    // A new session's first statements are slow, above all in PostgreSQL, and must not make up much of a run.
    let crowd_seconds = options.whole_seconds(6);
    let pair = Pair::new(options)?;
    let servers = pair.start(SETTINGS)?;
    for (_, server) in &servers {
        pgbench::initialize(server, scale, &[])?;
        // PostgreSQL loads a table past its pool. A scan through the index brings both in.
        server.run("SET enable_seqscan = off; SELECT sum(abalance) FROM pgbench_accounts WHERE aid > 0")?;
    }
    report.method(&format!(
        "pgbench at scale {scale}, over loopback TCP, on the same cores as the servers. Both have `{SETTINGS}` and their \
         defaults otherwise, so commits are durable. Statements are prepared, and there are 32 clients, unless a row says \
         otherwise. The pipeline holds {PIPELINE_DEPTH} statements. Over rounds of {seconds} s \
         ({crowd_seconds} s at 1,000 clients), in which the servers take turns."
    ));

    let select_only = Load::new(Script::Builtin("select-only"), 32, seconds);
    let pipeline = format!("\\startpipeline\n{}\\endpipeline\n", SELECT.repeat(PIPELINE_DEPTH));
    let scale_argument = format!("--scale={scale}");
    let reads = [
        ("prepared", select_only, 1),
        ("simple", Load { protocol: "simple", ..select_only }, 1),
        (
            "pipelined",
            Load { script: Script::Custom(&pipeline), arguments: &scale_argument, ..select_only },
            PIPELINE_DEPTH,
        ),
        ("1,000 clients", Load { clients: 1000, seconds: crowd_seconds, ..select_only }, 1),
    ];
    let mut table = Table::new("Select-only", "statements/s", "Variant");
    for (variant, load, statements) in options.rounds().flat_map(|_| reads) {
        for (name, server) in &servers {
            table.record(variant, name, load.run(server)?.rate * statements as f64);
        }
    }
    report.table_and_bars(&table);

    let tpcb = Load::new(Script::Builtin("tpcb-like"), 32, seconds);
    let mut table = Table::new("TPC-B", "transactions/s", "Clients");
    for (label, clients, seconds) in
        options.rounds().flat_map(|_| [("32", 32, seconds), ("1,000", 1000, crowd_seconds)])
    {
        for (name, server) in &servers {
            table.record(label, name, Load { clients, seconds, ..tpcb }.run(server)?.rate);
            tidy(server)?;
        }
    }
    report.table_and_bars(&table);

    report.method(&format!(
        "{ISOLATION_CLIENTS} clients on {scale} branches, so that few transactions meet. One that fails to serialize is tried again."
    ));
    let mut rates = Table::new("TPC-B by isolation level", "transactions/s", "Level");
    let mut retries = Table::new("Transactions that were tried again", "%", "Level");
    for (level, session_settings) in options.rounds().flat_map(|_| LEVELS) {
        for (name, server) in &servers {
            let outcome = Load { clients: ISOLATION_CLIENTS, arguments: "--max-tries=0", session_settings, ..tpcb }
                .run(server)?;
            rates.record(level, name, outcome.rate);
            retries.record(level, name, outcome.percent_retried);
            tidy(server)?;
        }
    }
    report.table_and_bars(&rates);
    report.table_and_bars(&retries);
    Ok(())
}

/// What pgbench does by default between runs.
fn tidy(server: &Server<'_>) -> Result<()> {
    ["VACUUM pgbench_branches", "VACUUM pgbench_tellers", "TRUNCATE pgbench_history"]
        .into_iter()
        .try_for_each(|sql| server.run(sql))
}
