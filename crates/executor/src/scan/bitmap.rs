//! Combines the row ids that several scans of one table find, and fetches those rows in the order of the table. It does the
//! job of PostgreSQL's bitmap scans with sorted lists of ids, which are never lossy.

use base::{Result, RowId};
use expr::Register;
use storage::Tree;

use crate::memory::{Charge, recycle, run_unyielding};
use crate::operator::{Context, Input, Operator};
use crate::scan::filter::ScanFilter;

/// Puts each id that all of its inputs give, or any of them, in the table's row id register.
pub struct RowIdSet {
    pub inputs: Vec<Input>,
    pub intersects: bool,
    pub row_id: Register,
    /// The next one last.
    pub ids: Vec<i64>,
    pub charge: Charge,
}

impl RowIdSet {
    fn sort(&mut self) {
        run_unyielding(size_of_val(&self.ids[..]), || self.ids.sort_unstable_by(|a, b| b.cmp(a)));
        self.ids.dedup();
    }
}

impl Operator for RowIdSet {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.ids.clear();
        self.charge.release(cx.memory);
        for number in 0..self.inputs.len() {
            let narrows = self.intersects && number > 0;
            let earlier = if narrows { std::mem::take(&mut self.ids) } else { Vec::new() };
            if narrows && earlier.is_empty() {
                break;
            }
            self.inputs[number].open(cx)?;
            while self.inputs[number].next(cx)? {
                let id = cx.registers[self.row_id].as_int();
                if !narrows || earlier.binary_search_by(|other| id.cmp(other)).is_ok() {
                    self.charge.add(cx.memory, size_of::<i64>())?;
                    self.ids.push(id);
                }
            }
            if self.intersects || number + 1 == self.inputs.len() {
                self.sort();
            }
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        Ok(self.ids.pop().map(|id| cx.registers[self.row_id].set_int(id)).is_some())
    }

    fn close(&mut self) {
        recycle(&mut self.ids);
        self.charge = Charge::default();
        for input in &mut self.inputs {
            input.close();
        }
    }
}

pub struct BitmapScan {
    pub ids: Input,
    pub row_id: Register,
    pub tree: Tree,
    pub scan_filter: ScanFilter,
    pub row: Vec<u8>,
}

impl Operator for BitmapScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.ids.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.ids.next(cx)? {
            let id = RowId(cx.registers[self.row_id].as_int() as u64);
            let writer = cx.host.txn().get(&self.tree, id, cx.snapshot, &mut self.row)?;
            let writer =
                writer.ok_or_else(|| base::error!(INDEX_CORRUPTED, "an index names a row that does not exist"))?;
            if self.scan_filter.admits(id, writer, &self.row, cx)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        recycle(&mut self.row);
        self.ids.close();
    }
}
