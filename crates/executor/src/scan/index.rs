//! B-tree index scans, including index-only scans.
//!
//! A search is a prefix of columns that equal a value or one of a list, and then at most one range. For an index on `(a, b)`,
//! `a IN (1, 2) AND b > 5` reads the keys after `(1, 5)` and then those after `(2, 5)`.
//!
//! If order does not matter, row ids are gathered in batches and sorted, so that the table is read in its own order. That
//! does the job of PostgreSQL's bitmap heap scan.

use std::ops::Bound;
use std::sync::Arc;

use base::{Result, RowId, Xid, error};
use catalog::Index;
use expr::{Program, Register};
use storage::{Cursor, Direction, Entry, Tree, Txn};
use types::Value;
use types::key::{KeyColumn, NULL_FIRST, NULL_LAST};

use crate::keys::ByteStrings;
use crate::memory::recycle;
use crate::operator::{Context, Operator};
use crate::scan::filter::ScanFilter;

/// The first batch is small, since the reader may stop early.
const BATCH_ROWS: std::ops::Range<usize> = 128..16_384;

/// A smaller batch of row ids is fetched by look-ups, however close its rows lie.
const MIN_RANGE_SCAN_ROWS: usize = 32;
/// How many rows are being prefetched while one is read.
const ROWS_AHEAD: usize = storage::MAX_PREFETCHED_ROWS - 1;
/// Rows whose ids are closer probably share a page.
const NEAR_ROWS: u64 = 32;

pub enum Match {
    Null,
    Equal(Register),
    AnyOf(Register, InList),
}

/// The distinct items of an array, as keys in the order of the scan.
#[derive(Default)]
pub struct InList {
    keys: ByteStrings,
    order: Vec<usize>,
    current: usize,
}

impl InList {
    fn load(&mut self, array: &Value, column: KeyColumn, direction: Direction) {
        match array {
            Value::Array(long) if long.items.len() > expr::MAX_WORKER_SORT_ITEMS => {
                runtime::blocking(|| self.sort(array, column, direction));
            }
            _ => self.sort(array, column, direction),
        }
    }

    fn sort(&mut self, array: &Value, column: KeyColumn, direction: Direction) {
        let InList { keys, order, current } = self;
        keys.clear();
        if let Value::Array(array) = array {
            for item in array.items.iter().filter(|item| !item.is_null()) {
                keys.push_with(|key| column.encode(item, key));
            }
        }
        order.clear();
        order.extend(0..keys.len());
        order.sort_unstable_by_key(|&number| keys.get(number));
        order.dedup_by_key(|number| keys.get(*number));
        if direction == Direction::Backward {
            order.reverse();
        }
        *current = 0;
    }
}

/// The bounds on the column after the prefix. They are in the order of the index, and each says whether it is inclusive.
pub struct Range {
    pub column: KeyColumn,
    pub ends: [Option<(Register, bool)>; 2],
}

/// The keys to look for.
pub struct Search {
    /// Computes the registers that the rest names.
    pub values: Program,
    pub prefix: Vec<(KeyColumn, Match)>,
    pub range: Option<Range>,
    pub direction: Direction,
    pub ends: [Vec<u8>; 2],
}

impl Search {
    /// Says whether there is anything to look for.
    fn start(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.values.run(cx)?;
        let mut possible = true;
        for (column, key_match) in &mut self.prefix {
            match key_match {
                Match::Null => {}
                Match::Equal(value) => possible &= !cx.registers[*value].is_null(),
                Match::AnyOf(array, choices) => {
                    choices.load(&cx.registers[*array], *column, self.direction);
                    possible &= !choices.order.is_empty();
                }
            }
        }
        let mut ends = self.range.iter().flat_map(|range| range.ends).flatten();
        Ok(possible && ends.all(|(value, _)| !cx.registers[value].is_null()))
    }

    /// Moves to the next combination of the IN lists' values, the last list fastest. False after the last combination.
    fn advance(&mut self) -> bool {
        self.prefix.iter_mut().rev().any(|(_, key_match)| {
            let Match::AnyOf(_, choices) = key_match else { return false };
            choices.current = (choices.current + 1) % choices.order.len();
            choices.current > 0
        })
    }

    fn position(&mut self, cursor: &mut Cursor, registers: &[Value]) {
        let [first, last] = &mut self.ends;
        first.clear();
        for (column, key_match) in &self.prefix {
            match key_match {
                Match::Null => column.encode(&Value::Null, first),
                Match::Equal(value) => column.encode(&registers[*value], first),
                Match::AnyOf(_, choices) => first.extend_from_slice(choices.keys.get(choices.order[choices.current])),
            }
        }
        let Some(range) = &self.range else {
            let bound = if first.is_empty() { Bound::Unbounded } else { Bound::Included(&first[..]) };
            return cursor.open_index(bound, bound, self.direction);
        };
        last.clone_from(first);
        let ends = [(first, range.ends[0], NULL_FIRST), (last, range.ends[1], NULL_LAST)];
        let [lower, upper] = ends.map(|(key, end, null)| {
            match end {
                Some((value, _)) => range.column.encode(&registers[value], key),
                None => key.push(null),
            }
            if matches!(end, Some((_, true))) { Bound::Included(&key[..]) } else { Bound::Excluded(&key[..]) }
        });
        cursor.open_index(lower, upper, self.direction);
    }
}

pub struct IndexScan {
    pub index: Arc<Index>,
    pub index_tree: Tree,
    pub table_tree: Tree,
    pub search: Search,
    pub scan_filter: ScanFilter,
    /// If set, the leading keys hold all that is needed, and the table is not read.
    pub covers: Option<Vec<(KeyColumn, Register)>>,
    pub by_row_id: bool,
    /// The ids that wait to be fetched, the next one last.
    pub batch: Vec<RowId>,
    pub batch_size: usize,
    /// If the batch's rows lie close together, one scan of the table finds them, in place of a look-up for each.
    pub range_scan: Option<Cursor>,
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
    /// Moves to the next entry, and gives its row id. An index-only scan also decodes the key into the registers.
    #[inline]
    fn next_entry(&mut self, cx: &mut Context<'_>) -> Result<Option<RowId>> {
        while !self.is_done {
            runtime::yield_point()?;
            if let Some(Entry { id, bytes: mut key, .. }) =
                self.cursor.next(cx.host.txn(), &self.index_tree, cx.snapshot)?
            {
                let decoded = self
                    .covers
                    .iter()
                    .flatten()
                    .try_for_each(|&(column, at)| column.decode(&mut key, &mut cx.registers[at]));
                self.entries_read += 1;
                return decoded.map(|()| Some(id)).ok_or_else(|| self.damaged("has a key that cannot be read"));
            }
            self.is_done = !self.search.advance();
            if !self.is_done {
                self.search.position(&mut self.cursor, cx.registers);
            }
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
            if id.0.abs_diff(current.0) > NEAR_ROWS {
                txn.prefetch_row(&self.table_tree, id);
            }
            self.expected += 1;
        }
    }

    /// Fetches the row, and says whether it passes.
    #[inline]
    fn admits(&mut self, id: RowId, cx: &mut Context<'_>) -> Result<bool> {
        if self.covers.is_some() {
            return self.scan_filter.admits(id, Xid(0), &[], cx);
        }
        runtime::yield_point()?;
        if let Some(cursor) = &mut self.range_scan {
            while let Some(entry) = cursor.next(cx.host.txn(), &self.table_tree, cx.snapshot)? {
                if entry.id == id {
                    return self.scan_filter.admits(id, entry.writer, entry.bytes, cx);
                }
            }
        }
        let txn = cx.host.txn();
        self.look_ahead(id, txn);
        let writer = txn.get(&self.table_tree, id, cx.snapshot, &mut self.row)?;
        self.scan_filter.admits(
            id,
            writer.ok_or_else(|| self.damaged("names a row that does not exist"))?,
            &self.row,
            cx,
        )
    }

    #[cold]
    fn damaged(&self, what: &str) -> base::Error {
        error!(INDEX_CORRUPTED, "index \"{}\" {what}", self.index.name)
    }
}

impl Operator for IndexScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.batch.clear();
        self.expected = 0;
        self.scans += 1;
        self.batch_size = BATCH_ROWS.start;
        self.is_done = !self.search.start(cx)?;
        if !self.is_done {
            self.search.position(&mut self.cursor, cx.registers);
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

    fn close(&mut self) {
        self.index_tree.count_usage(storage::UsageCounter::Scans, std::mem::take(&mut self.scans));
        self.index_tree.count_usage(storage::UsageCounter::Read, std::mem::take(&mut self.entries_read));
        recycle(&mut self.row);
        recycle(&mut self.search.ends[0]);
        if self.is_small {
            return;
        }
        recycle(&mut self.search.ends[1]);
        recycle(&mut self.batch);
        self.cursor.close();
        self.range_scan = None;
        for (_, key_match) in &mut self.search.prefix {
            if let Match::AnyOf(_, choices) = key_match {
                choices.keys.close();
                recycle(&mut choices.order);
            }
        }
    }
}
