//! Combines the row ids that several scans of one table find, and fetches those rows in the order of the table. It does the
//! job of PostgreSQL's bitmap scans with sorted lists of ids, which are never lossy. A list that outgrows its memory goes
//! to an external sort.

use base::{Result, RowId};
use expr::Register;
use storage::Tree;

use crate::memory::{Charge, recycle, run_unyielding};
use crate::operator::{Context, Input, Operator};
use crate::scan::filter::ScanFilter;
use crate::sort::external::Sorter;

/// Puts each id that all of its inputs give, or any of them, in the table's row id register.
pub struct RowIdSet {
    pub inputs: Vec<Input>,
    pub intersects: bool,
    pub row_id: Register,
    /// The next one last.
    pub ids: Vec<i64>,
    pub charge: Charge,
    /// Takes the place of `ids` once those have outgrown their memory. Each id has the number of the input that gave it.
    pub overflow: Option<Box<Sorter>>,
}

impl RowIdSet {
    fn sort(&mut self) {
        run_unyielding(size_of_val(&self.ids[..]), || self.ids.sort_unstable_by(|a, b| b.cmp(a)));
        self.ids.dedup();
    }

    /// Moves the ids, which count as the first input's, to a sorter.
    #[cold]
    fn spill(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let sorter = self.overflow.insert(Box::default());
        sorter.start(cx.host.work_mem_bytes(), None);
        for id in std::mem::take(&mut self.ids) {
            runtime::yield_point()?;
            sorter.push(cx.host.txn().engine(), &id.to_be_bytes(), &0u32.to_be_bytes())?;
        }
        self.charge.release(cx.memory);
        Ok(())
    }
}

impl Operator for RowIdSet {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.ids.clear();
        self.charge.release(cx.memory);
        self.overflow = None;
        let limit_bytes = cx.memory.spill_threshold(cx.hash_limit_bytes());
        for number in 0..self.inputs.len() {
            let narrows = self.intersects && number > 0 && self.overflow.is_none();
            let earlier = if narrows { std::mem::take(&mut self.ids) } else { Vec::new() };
            if narrows && earlier.is_empty() {
                break;
            }
            self.inputs[number].open(cx)?;
            while self.inputs[number].next(cx)? {
                let id = cx.registers[self.row_id].as_int();
                if let Some(sorter) = &mut self.overflow {
                    sorter.push(cx.host.txn().engine(), &id.to_be_bytes(), &(number as u32).to_be_bytes())?;
                } else if !narrows || earlier.binary_search_by(|other| id.cmp(other)).is_ok() {
                    self.charge.add(cx.memory, size_of::<i64>())?;
                    self.ids.push(id);
                    if !narrows && self.charge.bytes() > limit_bytes {
                        self.spill(cx)?;
                    }
                }
            }
            if self.intersects || number + 1 == self.inputs.len() {
                self.sort();
            }
        }
        if let Some(sorter) = &mut self.overflow {
            sorter.sort(cx.host.txn().engine())?;
            sorter.next()?;
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        let id = match &mut self.overflow {
            Some(sorter) => next_sorted(sorter, if self.intersects { self.inputs.len() } else { 1 })?,
            None => self.ids.pop(),
        };
        Ok(id.map(|id| cx.registers[self.row_id].set_int(id)).is_some())
    }

    fn close(&mut self) {
        recycle(&mut self.ids);
        (self.charge, self.overflow) = Default::default();
        for input in &mut self.inputs {
            input.close();
        }
    }
}

/// The next id, from the sorter's current record on, that at least so many inputs have given.
fn next_sorted(sorter: &mut Sorter, least_inputs: usize) -> Result<Option<i64>> {
    let current = |sorter: &Sorter| {
        let record = sorter.current()?;
        Some((i64::from_be_bytes(*record.key.first_chunk()?), u32::from_be_bytes(*record.payload.first_chunk()?)))
    };
    while let Some((id, mut last_input)) = current(sorter) {
        let mut inputs = 1;
        // The sort is stable, so the inputs of an id are in order.
        while let Some((_, input)) = current(sorter).filter(|&(other, _)| other == id) {
            inputs += usize::from(input != last_input);
            last_input = input;
            sorter.next()?;
        }
        if inputs >= least_inputs {
            return Ok(Some(id));
        }
    }
    Ok(None)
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
