//! Statements that handle millions of rows, beside PostgreSQL 18.

use std::fmt::Write;

use base::Rng;

use crate::pair::Pair;
use crate::report::Report;
use crate::server::Server;
use crate::table::{Table, figure};
use crate::threads::timed;
use crate::{Options, Result};

const SETTINGS: &str = "shared_buffers=2GB max_wal_size=8GB";
const TABLE: &str = "sales (id bigint, customer int, quantity int, amount numeric(12, 2), sold date, note text)";
const SUMS: &str = "SELECT concat_ws(' ', count(*), sum(quantity), sum(amount), max(note)) FROM sales";
pub const STEPS: [&str; 3] = ["COPY", "CREATE INDEX", "UPDATE"];

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (rows, pair) = (options.size(10_000_000, 100_000), Pair::new(options)?);
    let (servers, data) = (pair.start(SETTINGS)?, data(rows));
    let mut table = Table::new("Bulk work", "s", "Statement");
    for _ in options.rounds() {
        let mut sums = Vec::new();
        for (name, server) in &servers {
            for (step, time) in STEPS.into_iter().zip(time_steps(server, &data)?) {
                table.record(step, name, time);
            }
            sums.push(server.value(SUMS)?);
            server.run("DROP TABLE sales")?;
        }
        if sums[0] != sums[1] {
            return Err("the table ends up other than on PostgreSQL".into());
        }
    }
    report.method(&format!(
        "{} rows of `{TABLE}`. They are copied in as text; indexed by `customer`, which is random; and, with the index dropped, \
         all given another quantity. Both servers have `{SETTINGS}`. Trunkline is {} times as fast.",
        figure(rows as f64),
        Vec::from_iter(table.ratios(1, 0).map(figure)).join(", "),
    ));
    report.table_and_bars(&table);
    Ok(())
}

pub fn data(rows: u64) -> String {
    let (mut rng, mut lines) = (Rng::new(1), String::new());
    for id in 0..rows {
        let [customer, quantity, whole, cents, month, day] =
            [rows / 10, 50, 10_000, 100, 12, 28].map(|limit| rng.below(limit));
        let month = month + 1;
        let day = day + 1;
        let note = rng.next_u64();
        writeln!(lines, "{id}\t{customer}\t{quantity}\t{whole}.{cents:02}\t2025-{month:02}-{day:02}\tsale {note:016x}")
            .expect("memory takes any write");
    }
    lines
}

/// The seconds that each of [`STEPS`] takes.
pub fn time_steps(server: &Server<'_>, data: &str) -> Result<[f64; 3]> {
    server.run(&format!("CREATE TABLE {TABLE}; CHECKPOINT"))?;
    let copy = timed(|| Ok(server.connect()?.copy("COPY sales FROM STDIN", data.as_bytes())?))?;
    // Or PostgreSQL's next statement would also be charged for marking the rows as committed.
    server.run("VACUUM sales")?;
    let index = server.time("CREATE INDEX by_customer ON sales (customer)")?;
    server.run("DROP INDEX by_customer")?;
    Ok([copy, index, server.time("UPDATE sales SET quantity = quantity + 1")?])
}
