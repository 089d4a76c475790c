//! Scans a table by a [block range index](crate::index::method::summarized): a sequential scan that passes over the ranges
//! whose summaries rule out a match. The scan's filter tests every row of the others.

use std::ops::Bound;

use base::{Result, RowId};
use storage::{Cursor, Tree, UsageCounter};

use crate::index::method::summarized::{KeySummary, rows_of, shortened};
use crate::operator::{Context, Operator};
use crate::scan::SeqScan;
use crate::scan::search::{Match, Search};

/// What the conditions ask of one key of the index.
pub struct KeyTest {
    position: usize,
    search: Search,
    /// The inclusive bounds of each range of values that is sought, shortened as a summary's are, in ascending order.
    sought: Vec<(Vec<u8>, Vec<u8>)>,
}

impl KeyTest {
    pub fn new(position: usize, search: Search) -> KeyTest {
        KeyTest { position, search, sought: Vec::new() }
    }

    fn start(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.sought.clear();
        let mut has_more = self.search.start(cx)?;
        while has_more {
            runtime::yield_point()?;
            self.search.encode(cx.registers);
            let [lower, upper] = self.search.bounds().map(|bound| match bound {
                Bound::Included(key) | Bound::Excluded(key) => shortened(key).to_vec(),
                Bound::Unbounded => unreachable!("a test has a value or a range"),
            });
            self.sought.push((lower, upper));
            has_more = self.search.advance();
        }
        Ok(())
    }

    fn may_pass(&self, summary: KeySummary<'_>) -> bool {
        if let [(_, Match::Null)] = self.search.prefix[..] {
            return summary.has_null;
        }
        let first = self.sought.partition_point(|(_, upper)| &upper[..] < summary.least);
        summary.has_values() && self.sought.get(first).is_some_and(|(lower, _)| &lower[..] <= summary.greatest)
    }
}

pub struct SummaryScan {
    pub tree: Tree,
    pub tests: Vec<KeyTest>,
    pub summaries: Cursor,
    pub rows: SeqScan,
    /// Whether `rows` is reading some ranges.
    pub is_reading: bool,
}

impl SummaryScan {
    /// The first and the last id of the next ranges that adjoin, and that may all hold a match.
    fn next_ranges(&mut self, cx: &mut Context<'_>) -> Result<Option<(RowId, RowId)>> {
        let mut found = None;
        while let Some(entry) = self.summaries.next(cx.host.txn(), &self.tree, cx.snapshot)? {
            runtime::yield_point()?;
            let mut may_match = true;
            for test in &self.tests {
                let summary = KeySummary::all(entry.bytes).nth(test.position);
                may_match &= test.may_pass(summary.ok_or_else(|| self.tree.damaged("a summary is malformed"))?);
            }
            let (first, last) = rows_of(entry.id);
            match found {
                None if may_match => found = Some((first, last)),
                Some((first, _)) if may_match => found = Some((first, last)),
                Some(_) => break,
                None => {}
            }
        }
        Ok(found)
    }
}

impl Operator for SummaryScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.tree.count_usage(UsageCounter::Scans, 1);
        self.summaries.open_table();
        self.is_reading = false;
        self.tests.iter_mut().try_for_each(|test| test.start(cx))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while !(self.is_reading && self.rows.next(cx)?) {
            let Some((first, last)) = self.next_ranges(cx)? else { return Ok(false) };
            self.rows.cursor.open_rows(first, last);
            self.is_reading = true;
        }
        Ok(true)
    }

    fn close(&mut self) {
        for test in &mut self.tests {
            test.search.close();
            test.sought = Vec::new();
        }
        self.summaries.close();
        self.rows.close();
    }
}
