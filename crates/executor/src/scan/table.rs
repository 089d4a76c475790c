//! Reads a table in the order of its row ids: all of it (a sequential scan), a range of ids, or only given ones
//! (PostgreSQL's TID range scan and TID scan).

use base::{Result, RowId};
use expr::Program;
use storage::{Cursor, Tree};
use types::Value;

use super::RowDecoder;
use super::filter::{Pretest, ScanFilter};
use crate::memory::recycle;
use crate::operator::{Context, Operator, skip_in_strides, skip_one_by_one};
use crate::write::large_values;

pub struct SeqScan {
    pub tree: Tree,
    pub cursor: Cursor,
    pub scan_filter: ScanFilter,
    /// The rows that have not yet been added to the table's statistics.
    pub rows_read: u64,
    /// Whether `zero_damaged_pages` is on.
    pub may_lose_rows: bool,
}

impl SeqScan {
    /// Moves to the next row that passes. Those that pass as they are stored are counted off `to_skip` first.
    #[inline(always)]
    fn next_after(&mut self, to_skip: &mut u64, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            runtime::yield_point()?;
            let mut pretest = Pretest::Passes;
            let may_pass = |row: &[u8]| {
                self.rows_read += 1;
                pretest = self.scan_filter.pretest(row, cx.registers);
                if pretest == Pretest::Passes && *to_skip > 0 {
                    *to_skip -= 1;
                    return false;
                }
                pretest != Pretest::Fails
            };
            let Some(entry) = self.cursor.next_where(cx.host.txn(), &self.tree, cx.snapshot, may_pass)? else {
                return Ok(false);
            };
            if self.may_lose_rows && large_values::is_lost(cx.host.txn(), &self.tree, entry.id, entry.bytes)? {
                continue;
            }
            if self.scan_filter.examine(pretest, entry.id, entry.writer, entry.bytes, cx)? {
                return Ok(true);
            }
        }
    }
}

impl Operator for SeqScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.may_lose_rows = cx.host.txn().losses().is_some();
        self.tree.count_usage(storage::UsageCounter::Scans, 1);
        self.cursor.open_table();
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.next_after(&mut 0, cx)
    }

    fn skip(&mut self, most: u64, cx: &mut Context<'_>) -> Result<u64> {
        if self.may_lose_rows || self.scan_filter.has_stages() {
            return skip_one_by_one(self, most, cx);
        }
        skip_in_strides(most, |to_skip| self.next_after(to_skip, cx))
    }

    fn close(&mut self) {
        self.tree.count_usage(storage::UsageCounter::Read, std::mem::take(&mut self.rows_read));
        self.cursor.close();
    }
}

pub struct RowIdRangeScan {
    pub scan: SeqScan,
    /// The first and the last id. Neither is NULL.
    pub bounds: [Program; 2],
}

impl Operator for RowIdRangeScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let first = RowId(self.bounds[0].value(cx)?.as_int() as u64);
        let last = RowId(self.bounds[1].value(cx)?.as_int() as u64);
        self.scan.cursor.open_rows(first, last);
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.scan.next(cx)
    }

    fn close(&mut self) {
        self.scan.close();
    }
}

pub struct RowIdScan {
    pub tree: Tree,
    pub decoder: RowDecoder,
    pub compute_ids: Program,
    /// The ids that are left to fetch, the next one last.
    pub ids: Vec<i64>,
    pub row: Vec<u8>,
}

impl Operator for RowIdScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.ids.clear();
        if let Value::Array(array) = self.compute_ids.value(cx)? {
            self.ids.extend(array.items.iter().filter(|id| !id.is_null()).map(Value::as_int));
        }
        self.ids.sort_unstable_by(|a, b| b.cmp(a));
        self.ids.dedup();
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while let Some(id) = self.ids.pop().map(|id| RowId(id as u64)) {
            runtime::yield_point()?;
            if let Some(writer) = cx.host.txn().get(&self.tree, id, cx.snapshot, &mut self.row)? {
                self.decoder.set_writer(writer, cx.registers);
                return self.decoder.decode(id, &self.row, cx.registers, cx.host).map(|()| true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        recycle(&mut self.ids);
        recycle(&mut self.row);
    }
}
