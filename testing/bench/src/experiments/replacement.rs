//! How well the pool keeps hot pages, beside a clock that sees the same accesses.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::{Oid, Rng, RowId};
use storage::{Config, PAGE_BYTES};
use vfs::Throwaway;

use crate::bank::OpenEngine;
use crate::baselines::clock::Clock;
use crate::report::Report;
use crate::server::temporary_folder;
use crate::table::Table;
use crate::{Options, Result};

/// More than a leaf holds.
const ROW_SPACING: u64 = 70;
/// As percentages of the pages.
const POOLS: [usize; 2] = [5, 25];
/// Each load's name, its Zipf exponent, and how often other pages become the popular ones.
const LOADS: [(&str, f64, usize); 4] =
    [("uniform", 0.0, 0), ("Zipf 0.8", 0.8, 0), ("Zipf 0.99", 0.99, 0), ("Zipf 0.99, moving", 0.99, 4)];

pub fn hit_rates(options: &Options, report: &mut Report) -> Result<()> {
    let (pages, reads) = options.size((20_000, 1_000_000), (2000, 20_000));
    report.method(&format!(
        "One thread makes {reads} look-ups in {pages} pages through the engine's API, after half as many to warm up. The clock \
         is a model of PostgreSQL's with as many frames. In the moving load, other pages become the popular ones four times."
    ));
    let mut table = Table::new("Hit rate, by pool", "%", "Load");
    let folder = temporary_folder()?;
    let open = |config| OpenEngine::new(Arc::new(Throwaway), folder.path(), config);
    let id = open(Config::default())?.create_table(pages as u64 * ROW_SPACING, Oid(0))?.id();
    for ((load, exponent, moves), pool) in LOADS.into_iter().flat_map(|load| POOLS.map(|pool| (load, pool))) {
        let frames = pages * pool / 100;
        let engine = open(Config { pool_bytes: (frames * PAGE_BYTES) as u64, ..Config::default() })?;
        let (rows, mut txn, mut clock) = (engine.tree(id)?, engine.txn()?, Clock::new(frames, pages));
        let (popularity, mut rng, mut row) = (Zipf::new(pages, exponent), Rng::new(1), Vec::new());
        let snapshot = txn.snapshot();
        let mut run = |count: usize, moves: usize| -> Result<[u64; 2]> {
            for done in 0..count {
                let page = (popularity.draw(&mut rng) + (done * moves).div_ceil(count) * pages / 5) % pages;
                txn.get(&rows, RowId(1 + page as u64 * ROW_SPACING), &snapshot, &mut row)?.ok_or("a row is missing")?;
                clock.touch(page);
            }
            Ok([engine.stats().pool.reads.load(Relaxed), clock.misses])
        };
        let (before, after) = (run(reads / 2, 0)?, run(reads, moves)?);
        for (index, name) in ["Trunkline", "clock"].into_iter().enumerate() {
            let miss_share = (after[index] - before[index]) as f64 / reads as f64;
            table.record(load, format!("{pool}%, {name}"), 100.0 * (1.0 - miss_share));
        }
        txn.release(snapshot);
    }
    report.table_and_bars(&table);
    Ok(())
}

/// The weight of all ranks up to each.
struct Zipf(Vec<f64>);

impl Zipf {
    fn new(ranks: usize, exponent: f64) -> Zipf {
        let mut sum = 0.0;
        let add = |rank: usize| {
            sum += (rank as f64).powf(-exponent);
            sum
        };
        Zipf((1..=ranks).map(add).collect())
    }

    fn draw(&self, rng: &mut Rng) -> usize {
        let point = rng.next_u64() as f64 / u64::MAX as f64 * self.0[self.0.len() - 1];
        self.0.partition_point(|&weight| weight < point)
    }
}
