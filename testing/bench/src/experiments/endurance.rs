//! Whether speed, memory and undo stay level through a long run.

use std::time::{Duration, Instant};

use crate::pgbench::{self, Load, Script};
use crate::plot::Curves;
use crate::report::Report;
use crate::server::{Cluster, MB};
use crate::table::{Table, figure};
use crate::threads::alongside;
use crate::{Options, Result};

/// The history soon fills this pool, so that memory can be seen to level off.
const SETTINGS: &str = "shared_buffers=256MB";
const CLIENTS: u32 = 32;
const WINDOW_SECONDS: u32 = 10;

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let scale = options.size(20, 2);
    let seconds = options.size(900 * options.seconds, 60);
    let cluster = Cluster::trunkline(options)?;
    let server = cluster.start(SETTINGS)?;
    pgbench::initialize(&server, scale, &[])?;
    let began = Instant::now();
    let sample = || {
        let megabytes = [server.resident_kilobytes()? / 1024.0, server.counters()?.get("undo_bytes")? / MB];
        Ok((began.elapsed().as_secs_f64(), megabytes))
    };
    let load = Load::new(Script::Builtin("tpcb-like"), CLIENTS, seconds);
    let (outcome, samples) = alongside(Duration::from_secs(WINDOW_SECONDS.into()), sample, || load.run(&server))?;

    let mean = |rates: &[f64]| rates.iter().sum::<f64>() / rates.len() as f64;
    let windows = Vec::from_iter(outcome.rate_by_second.chunks_exact(WINDOW_SECONDS as usize).map(mean));
    report.method(&format!(
        "TPC-B at scale {scale} with {CLIENTS} clients for {seconds} s, on `{SETTINGS}` and the defaults otherwise. The mean is {} \
         transactions a second, and the slowest window of {WINDOW_SECONDS} s has {}% of it. Cells are over the windows.",
        figure(mean(&windows)),
        figure(100.0 * windows.iter().copied().fold(f64::INFINITY, f64::min) / mean(&windows)),
    ));
    let mut table = Table::new("A long run", "transactions/s and MB", "Quarter of the run");
    let mut rate = Curves::new("Rate", "transactions/s");
    let mut memory = Curves::new("Memory", "MB");
    for (quarter, windows) in (1..).zip(windows.chunks(windows.len().div_ceil(4))) {
        table.record_all(quarter, "rate", windows);
    }
    rate.add("TPC-B", (1..).map(|window| f64::from(window * WINDOW_SECONDS)).zip(windows));
    for (index, name) in ["resident", "undo"].into_iter().enumerate() {
        for (quarter, samples) in (1..).zip(samples.chunks(samples.len().div_ceil(4))) {
            table.record_all(quarter, name, &Vec::from_iter(samples.iter().map(|sample| sample.1[index])));
        }
        memory.add(name, samples.iter().map(|sample| (sample.0, sample.1[index])));
    }
    report.table(&table);
    report.curves(rate);
    report.curves(memory);
    Ok(())
}
