//! Scans of B-tree and hash indexes, including index-only scans. A [`Search`] says which keys to read.
//!
//! If order does not matter, row ids are gathered in batches and sorted, so that the table is read in its own order. That
//! does the job of PostgreSQL's bitmap heap scan.

use std::ops::Bound;
use std::sync::Arc;

use base::{Result, RowId, Xid, error};
use catalog::{Index, Table};
use expr::Register;
use storage::{Cursor, Entry, Tree, Txn};
use types::Value;
use types::key::KeyColumn;
use types::row::{self, ColumnToDecode};

use crate::index::method::ordered::{cut_if_long, is_cut, split_stored_columns};
use crate::memory::recycle;
use crate::operator::{Context, Operator, skip_in_strides, skip_one_by_one};
use crate::scan::filter::ScanFilter;
use crate::scan::long_keys::{self, SortedRun};
use crate::scan::search::Search;

/// The first batch is small, since the reader may stop early.
const BATCH_ROWS: std::ops::Range<usize> = 128..16_384;

/// A smaller batch of row ids is fetched by look-ups, however close its rows lie.
const MIN_RANGE_SCAN_ROWS: usize = 32;
/// How many rows are being prefetched while one is read.
const ROWS_AHEAD: usize = storage::MAX_PREFETCHED_ROWS - 1;
/// Rows whose ids are closer probably share a page.
const NEAR_ROWS: u64 = 32;

/// After so many rows in a row that closely follow each other in the table, the next ones are taken to do so too, and the
/// table is scanned that far ahead. The gap between two such rows is at most the last of these.
const MIN_STREAK: u64 = 16;
const MAX_WINDOW_ROWS: u64 = 4096;
const MAX_GAP: u64 = 3;

/// Tells when an index has its rows in the order of the table, as one on a serial key or a time of creation does.
#[derive(Default)]
pub struct Streak {
    length: u64,
    last: u64,
    /// The last id that the scan of the table covers.
    window_end: u64,
}

/// Where an index-only scan finds the columns that it needs.
pub struct Covering {
    /// The leading keys.
    pub keys: Vec<(KeyColumn, Register)>,
    /// The rest, among the index's stored columns.
    pub stored: Vec<ColumnToDecode>,
    /// Decodes them all from the row, for an entry that is too long to hold them.
    pub from_row: ScanFilter,
}

impl Covering {
    /// Says whether the entry has all the columns. `None` if it is malformed.
    #[inline]
    fn decode(&self, mut key: &[u8], stored: &[u8], registers: &mut [Value]) -> Option<bool> {
        if (is_cut(key) && !self.keys.is_empty()) || (stored.is_empty() && !self.stored.is_empty()) {
            return Some(false);
        }
        for &(column, register) in &self.keys {
            column.decode(&mut key, &mut registers[register])?;
        }
        if !self.stored.is_empty() {
            row::decode(stored, &self.stored, registers).ok()?;
        }
        Some(true)
    }
}

pub struct IndexScan {
    pub index: Arc<Index>,
    pub table: Arc<Table>,
    pub index_tree: Tree,
    pub table_tree: Tree,
    pub search: Search,
    pub scan_filter: ScanFilter,
    /// Whether the search gives a value for every key of the index.
    pub seeks_whole_keys: bool,
    pub has_stored_columns: bool,
    /// Whether the rows must come in the order of the index.
    pub is_ordered: bool,
    /// Set for an index-only scan.
    pub covers: Option<Box<Covering>>,
    /// Whether the current entry has given all that is needed, so that its row is not read.
    pub is_covered: bool,
    /// The run of cut keys whose rows come before the cursor's next entry.
    pub run: Option<Box<SortedRun>>,
    /// The last cut key that was found to be the only key of its run.
    pub sole_key: Vec<u8>,
    pub by_row_id: bool,
    /// The ids that wait to be fetched, the next one last.
    pub batch: Vec<RowId>,
    pub batch_size: usize,
    /// If the batch's rows lie close together, one scan of the table finds them, in place of a look-up for each.
    pub range_scan: Option<Cursor>,
    pub streak: Streak,
    pub cursor: Cursor,
    pub row: Vec<u8>,
    pub is_done: bool,
    /// How many of the rows after the current one have been prefetched.
    pub expected: usize,
    /// Counts that have not yet been added to the index's statistics.
    pub scans: u64,
    pub entries_read: u64,
    /// Whether it reads so little that the cursor's buffers are worth keeping.
    pub is_small: bool,
}

impl IndexScan {
    /// Puts the cursor before the search's current range.
    #[inline]
    fn position(&mut self, registers: &[Value]) {
        self.search.encode(registers);
        let [lower, upper] = if self.seeks_whole_keys {
            cut_if_long(&mut self.search.ends[0]);
            [Bound::Included(&self.search.ends[0][..]); 2]
        } else {
            self.search.bounds().map(long_keys::widened)
        };
        self.cursor.open_index(lower, upper, self.search.direction);
    }

    /// Moves to the next entry, and gives its row id. An index-only scan also decodes the entry into the registers.
    #[inline]
    fn next_entry(&mut self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        self.entry_after(&mut 0, cx)
    }

    /// The same, but entries that surely belong to the scan are counted off `to_skip` first.
    #[inline(always)]
    fn entry_after(&mut self, to_skip: &mut u64, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        while !self.is_done {
            runtime::yield_point()?;
            if let Some(run) = &mut self.run {
                if let Some(id) = run.next()? {
                    self.entries_read += 1;
                    self.is_covered = false;
                    return Ok(Some(id));
                }
                self.run = None;
            }
            let is_wanted = |bytes: &[u8]| {
                if *to_skip == 0 || is_cut(bytes) {
                    return true;
                }
                (*to_skip, self.entries_read) = (*to_skip - 1, self.entries_read + 1);
                false
            };
            let next = self.cursor.next_where(cx.host.txn(), &self.index_tree, cx.snapshot, is_wanted)?;
            let Some(Entry { id, bytes, .. }) = next else {
                self.is_done = !self.search.advance();
                if !self.is_done {
                    self.position(cx.registers);
                }
                continue;
            };
            let (key, stored) = if self.has_stored_columns { split_stored_columns(bytes) } else { (bytes, &[][..]) };
            if let Some(covers) = &self.covers {
                let Some(is_covered) = covers.decode(key, stored, cx.registers) else {
                    return Err(self.damaged("has a key that cannot be read"));
                };
                self.is_covered = is_covered;
            }
            if is_cut(key) && !self.seeks_whole_keys {
                let key = key.to_vec();
                if self.take_run(key, cx)? {
                    continue;
                }
            }
            self.entries_read += 1;
            return Ok(Some(id));
        }
        Ok(None)
    }

    fn next_by_row_id(&mut self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        if self.batch.is_empty() {
            while self.batch.len() < self.batch_size
                && let Some(id) = self.next_entry(cx)?
            {
                self.batch.push(id);
            }
            self.batch.sort_unstable_by(|a, b| b.cmp(a));
            self.range_scan = match self.batch[..] {
                [last, .., first]
                    if self.batch.len() >= MIN_RANGE_SCAN_ROWS && last.0 - first.0 < 2 * self.batch.len() as u64 =>
                {
                    let mut cursor = Cursor::default();
                    cursor.open_rows(first, last);
                    Some(cursor)
                }
                _ => None,
            };
            self.batch_size = (4 * self.batch_size).min(BATCH_ROWS.end);
        }
        Ok(self.batch.pop())
    }

    /// Prefetches the next few rows. Scattered rows each cost several cache misses, which can then overlap.
    #[inline]
    fn look_ahead(&mut self, current: RowId, txn: &mut Txn) {
        let upcoming = |distance| match self.by_row_id {
            true => self.batch.iter().rev().nth(distance).copied(),
            false => self.cursor.upcoming(distance),
        };
        self.expected = self.expected.saturating_sub(1);
        while self.expected < ROWS_AHEAD
            && let Some(id) = upcoming(self.expected)
        {
            if id.0.abs_diff(current.0) > NEAR_ROWS && !txn.prefetch_row(&self.table_tree, id) {
                self.table_tree.load_rows(std::iter::once(current).chain((0..).map_while(upcoming)));
            }
            self.expected += 1;
        }
    }

    /// Starts, keeps or ends the scan of the table that an unbatched index scan may have beside it.
    #[inline]
    fn follow_streak(&mut self, id: RowId) {
        let streak = &mut self.streak;
        let follows = (1..=MAX_GAP).contains(&id.0.wrapping_sub(streak.last));
        (streak.length, streak.last) = (if follows { streak.length + 1 } else { 0 }, id.0);
        if streak.length < MIN_STREAK {
            self.range_scan = None;
        } else if self.range_scan.is_none() || id.0 > streak.window_end {
            streak.window_end = id.0 + streak.length.min(MAX_WINDOW_ROWS);
            self.range_scan.get_or_insert_default().open_rows(id, RowId(streak.window_end));
        }
    }

    /// Fetches the row, and says whether it passes.
    #[inline]
    fn admits(&mut self, id: RowId, cx: &mut Context<'_>) -> Result<bool> {
        if self.is_covered {
            return self.scan_filter.admits(id, Xid(0), &[], cx);
        }
        runtime::yield_point()?;
        if !self.by_row_id && !self.is_small {
            self.follow_streak(id);
        }
        if let Some(cursor) = &mut self.range_scan {
            while let Some(entry) = cursor.next(cx.host.txn(), &self.table_tree, cx.snapshot)? {
                if entry.id == id {
                    if let Some(covers) = &self.covers {
                        covers.from_row.admits(id, entry.writer, entry.bytes, cx)?;
                    }
                    return self.scan_filter.admits(id, entry.writer, entry.bytes, cx);
                }
            }
        }
        let txn = cx.host.txn();
        self.look_ahead(id, txn);
        let writer = txn.get(&self.table_tree, id, cx.snapshot, &mut self.row)?;
        let writer = writer.ok_or_else(|| self.damaged("names a row that does not exist"))?;
        if let Some(covers) = &self.covers {
            covers.from_row.admits(id, writer, &self.row, cx)?;
        }
        self.scan_filter.admits(id, writer, &self.row, cx)
    }

    #[cold]
    pub fn damaged(&self, what: &str) -> base::Error {
        error!(INDEX_CORRUPTED, "index \"{}\" {what}", self.index.name)
    }
}

impl Operator for IndexScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.batch.clear();
        self.run = None;
        self.sole_key.clear();
        self.expected = 0;
        self.streak.length = 0;
        self.scans += 1;
        self.batch_size = BATCH_ROWS.start;
        self.is_done = !self.search.start(cx)?;
        if !self.is_done {
            self.position(cx.registers);
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while let Some(id) = if self.by_row_id { self.next_by_row_id(cx) } else { self.next_entry(cx) }? {
            if self.admits(id, cx)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// An index knows by itself which of its entries a snapshot sees, so an OFFSET reads no rows.
    fn skip(&mut self, most: u64, cx: &mut Context<'_>) -> Result<u64> {
        if self.by_row_id || !self.scan_filter.admits_all() {
            return skip_one_by_one(self, most, cx);
        }
        (self.expected, self.streak.length) = (0, 0);
        skip_in_strides(most, |to_skip| self.entry_after(to_skip, cx).map(|id| id.is_some()))
    }

    fn close(&mut self) {
        self.index_tree.count_usage(storage::UsageCounter::Scans, std::mem::take(&mut self.scans));
        self.index_tree.count_usage(storage::UsageCounter::Read, std::mem::take(&mut self.entries_read));
        recycle(&mut self.row);
        recycle(&mut self.search.ends[0]);
        if self.is_small {
            return;
        }
        self.search.close();
        recycle(&mut self.batch);
        self.cursor.close();
        self.range_scan = None;
        self.run = None;
    }
}
