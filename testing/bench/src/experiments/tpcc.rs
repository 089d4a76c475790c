//! TPC-C beside PostgreSQL 18, inside the pool and beyond it.

use std::time::Duration;

use crate::pair::Pair;
use crate::report::Report;
use crate::server::Server;
use crate::table::{Table, figure};
use crate::threads::race;
use crate::tpcc::{self, Terminal};
use crate::{Options, Result};

const SETTINGS: &str = "max_wal_size=8GB";
const CHECKING: &str = "shared_buffers=2GB work_mem=256MB";
const ROOMY_POOL_MB: u64 = 4096;
const TERMINALS: u32 = 32;
const SIZE: &str = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace";

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let warehouses = options.size(10, 1);
    let seconds = options.whole_seconds(10);
    let pair = Pair::new(options)?;
    let mut table = Table::new("TPC-C", "transactions/s", "Data");
    let mut first_size_mb = None;
    // They do not take turns, since what one has left to do in the background would be charged to the other.
    for (name, cluster) in pair.clusters() {
        eprintln!("loading {warehouses} warehouses into {name}");
        let server = cluster.start(SETTINGS)?;
        tpcc::load(&mut server.connect()?, warehouses)?;
        let size_mb = *first_size_mb.get_or_insert(server.value(SIZE)?.parse::<u64>()? >> 20);
        drop(server);

        let (mut new_orders, mut seed) = (0, 0);
        for (row, pool_mb) in [("inside the pool", ROOMY_POOL_MB), ("four times the pool", size_mb / 4)] {
            let server = cluster.start(&format!("{SETTINGS} shared_buffers={pool_mb}MB"))?;
            // The first round only warms the pool.
            for round in 0..=options.rounds().end {
                seed += 1;
                let rate = drive(&server, warehouses, seconds, seed, &mut new_orders)?;
                table.record_all(row, name, (round > 0).then_some(rate).as_slice());
            }
        }
        tpcc::check(&cluster.start(CHECKING)?, new_orders)?;
    }

    let size_mb = first_size_mb.unwrap_or_default();
    report.method(&format!(
        "{warehouses} warehouses ({size_mb} MB in Trunkline) and {TERMINALS} terminals, with all five transactions in the \
         standard mix and no think time, for {seconds} s a round. It is not an audited result. Statements are prepared, and \
         those that do not depend on each other share a round trip. Both servers have `{SETTINGS}`, a pool of {ROOMY_POOL_MB} MB \
         and then one of {} MB, and the operating system's cache holds all the data. The twelve consistency \
         conditions hold afterwards. Trunkline's rate is {} times PostgreSQL's.",
        size_mb / 4,
        Vec::from_iter(table.ratios(0, 1).map(figure)).join(" and "),
    ));
    report.table_and_bars(&table);
    Ok(())
}

fn drive(server: &Server<'_>, warehouses: u32, seconds: u32, seed: u64, new_orders: &mut u64) -> Result<f64> {
    let terminal = |number| Terminal::new(server.connect()?, number, warehouses, seed);
    let mut terminals = (0..TERMINALS).map(terminal).collect::<Result<Vec<_>>>()?;
    let rate = race(&mut terminals, Duration::from_secs(seconds.into()), Terminal::transact)?;
    *new_orders += terminals.iter().map(|terminal| terminal.new_orders).sum::<u64>();
    Ok(rate)
}
