//! ANALYZE's count of each column's distinct values, which no small sample can tell.
//!
//! Each column is fed to a HyperLogLog sketch (Flajolet and others, 2007), which is right to about 1% in 16 kB. Of a large table
//! only some stretches are read. The catalog keeps the counts, and nothing from which a value could be told.

use base::{Result, RowId};
use catalog::{DistinctCount, DistinctCounts, Table};
use hyperloglockless::HyperLogLog;
use storage::{Cursor, Snapshot, Tree, Txn};
use types::row::RowReader;
use xxhash_rust::xxh3::xxh3_64;

use super::sample::{SAMPLE_ROWS, Sample};

/// A sketch has 2^14 registers. Its error seldom passes `SKETCH_ERROR`, which is three standard deviations.
const PRECISION: u8 = 14;
const SKETCH_ERROR: f64 = 0.025;
/// The most that is read of a table.
const MAX_ROWS: f64 = 1_200_000.0;
const MAX_PAGES: f64 = 30_000.0;

struct ColumnSketch {
    values: HyperLogLog,
    /// How many runs of equal values there have been, and the hash of the last.
    runs: u64,
    last_hash: u64,
}

impl ColumnSketch {
    fn new() -> ColumnSketch {
        ColumnSketch { values: HyperLogLog::seeded(PRECISION, 0), runs: 0, last_hash: 0 }
    }

    #[inline]
    fn add(&mut self, stored_value: &[u8]) {
        let hash = xxh3_64(stored_value);
        if hash != self.last_hash {
            self.values.insert_hash(hash);
            (self.runs, self.last_hash) = (self.runs + 1, hash);
        }
    }

    /// For the whole table, of which this `share` has been read.
    fn distinct(&self, share: f64) -> f64 {
        let (seen, runs) = (self.values.raw_count(), self.runs as f64);
        if seen >= runs * (1.0 - SKETCH_ERROR) {
            return runs / share;
        } else if share == 1.0 {
            return seen;
        }
        // The method of moments: find how many equally common values would show as many as were seen. Values that are
        // stored together are read together, so it goes by runs and not by rows.
        let all_runs = runs / share;
        let expected = |distinct: f64| distinct * (1.0 - (1.0 - share).powf(all_runs / distinct));
        let (mut low, mut high) = (seen, all_runs);
        while high - low > low * SKETCH_ERROR / 10.0 {
            let middle = (low * high).sqrt();
            if expected(middle) < seen { low = middle } else { high = middle }
        }
        low
    }
}

/// Has the table sampled afresh, and counts its values. `None` if the sample holds all rows, and so tells as much.
pub fn analyze_table(txn: &mut Txn, tree: &Tree, table: &Table) -> Result<Option<DistinctCounts>> {
    Sample::forget(tree);
    let entries = tree.estimate_entries()? as f64;
    if entries <= SAMPLE_ROWS as f64 {
        return Ok(None);
    }
    let mut sketches = Vec::from_iter(table.columns.iter().map(|_| ColumnSketch::new()));
    let wanted_share = (MAX_ROWS / entries).min(MAX_PAGES / tree.pages() as f64);
    let snapshot = txn.latest_snapshot();
    let read = read_share(txn, tree, &snapshot, (wanted_share < 1.0).then_some(wanted_share * entries), &mut sketches);
    txn.release(snapshot);
    let read = read?;
    let rows = if wanted_share < 1.0 { tree.estimate_live_entries()?.max(read) } else { read };
    let Some(sample) = Sample::of(tree, table, entries)?.filter(|_| read > 0) else { return Ok(None) };
    let mut columns = vec![None; table.columns.len()];
    for (position, _) in table.live_columns().filter(|&(position, _)| sketches[position].runs > 0) {
        runtime::yield_point()?;
        let counted = sketches[position].distinct(read as f64 / rows as f64).round().max(1.0) as usize;
        columns[position] = sample
            .own_statistics(table, position)?
            .map(|sampled| DistinctCount { counted, sampled: sampled.distinct.round() as usize });
    }
    Ok(Some(DistinctCounts { tree: tree.id(), rows: rows as usize, columns }))
}

/// Feeds the sketches all rows, or about `most_rows` in stretches that begin at the sampled ones. Gives how many it has read.
fn read_share(
    txn: &mut Txn,
    tree: &Tree,
    snapshot: &Snapshot,
    most_rows: Option<f64>,
    sketches: &mut [ColumnSketch],
) -> Result<u64> {
    let mut starts = if most_rows.is_some() { tree.sample_ids(SAMPLE_ROWS)? } else { vec![RowId(1)] };
    starts.sort_unstable();
    let rows_a_stretch = most_rows.map_or(u64::MAX, |rows| (rows / starts.len() as f64).ceil() as u64);
    let (mut cursor, last_id, mut read) = (Cursor::default(), tree.last_row_id()?, 0);
    for (number, &start) in starts.iter().enumerate() {
        cursor.open_rows(start, starts.get(number + 1).map_or(last_id, |next| RowId(next.0 - 1)));
        for _ in 0..rows_a_stretch {
            let Some(entry) = cursor.next(txn, tree, snapshot)? else { break };
            runtime::yield_point()?;
            let mut row = RowReader::new(entry.bytes)?;
            for sketch in sketches.iter_mut().take(row.remaining()) {
                let is_null = row.is_at_null();
                let stored = row.read_stored()?;
                if !is_null {
                    sketch.add(stored.bytes);
                }
            }
            read += 1;
        }
    }
    Ok(read)
}
