//! The rows of the current partition. They are read only as far as the current row needs, and those that no later row needs
//! are dropped. Positions count from the start of the partition all the same.

use std::ops::Range;

use base::Result;
use types::Value;

use crate::keys::KeyRuns;
use crate::memory::spool::RegisterSpool;
use crate::memory::{Charge, RowStore, recycle, reserve};
use crate::operator::{Context, Input};

/// Dropping rows copies those that stay. So it waits for this many, and is done only if no more than that stay.
const DROP_BATCH_ROWS: usize = 1024;

pub struct Partition {
    input: Input,
    partitions: KeyRuns,
    /// `None` if nothing asks about peers. All rows are then one group.
    peers: Option<KeyRuns>,
    saved: RegisterSpool,
    /// The position of the first row in `saved`.
    first_row: usize,
    /// Where each group of peers begins, from the group numbered `first_group` on.
    group_starts: Vec<usize>,
    first_group: usize,
    charge: Charge,
    /// Whether its last row has been read.
    is_complete: bool,
    /// The first row of the next partition, if that has been read.
    next_first: RowStore,
    /// Which of its rows the registers hold, if any.
    in_registers: Option<usize>,
    /// The current row, and its group of peers.
    pub row: usize,
    pub group: usize,
}

impl Partition {
    pub fn new(input: Input, partitions: KeyRuns, peers: Option<KeyRuns>, saved: RegisterSpool) -> Partition {
        Partition {
            input,
            partitions,
            peers,
            next_first: RowStore::new(saved.registers.clone()),
            saved,
            first_row: 0,
            group_starts: Vec::new(),
            first_group: 0,
            charge: Charge::default(),
            is_complete: true,
            in_registers: None,
            row: 0,
            group: 0,
        }
    }

    pub fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.forget(cx);
        self.partitions.restart();
        self.input.open(cx)?;
        if self.input.next(cx)? && self.partitions.begins(cx.registers) {
            self.next_first.save(cx.registers, cx.memory, 0)?;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.saved.rows.clear();
        self.next_first.close();
        recycle(&mut self.group_starts);
        self.charge = Charge::default();
        self.partitions.close();
        if let Some(peers) = &mut self.peers {
            peers.close();
        }
        self.input.close();
    }

    fn forget(&mut self, cx: &mut Context<'_>) {
        (self.row, self.group, self.first_row, self.first_group) = (0, 0, 0, 0);
        self.is_complete = true;
        self.saved.rows.clear();
        self.next_first.clear(cx.memory);
        self.group_starts.clear();
        self.charge.release(cx.memory);
        if let Some(peers) = &mut self.peers {
            peers.restart();
        }
    }

    /// Moves to the next row, which is row 0 if it begins a partition. False at the end of the input.
    #[inline]
    pub fn advance(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.read_rows(self.row + 2, cx)?;
        if self.row + 1 < self.len() {
            self.row += 1;
            self.group += usize::from(self.row == self.group_start(self.group + 1));
            return Ok(true);
        }
        if self.next_first.len() == 0 {
            return Ok(false);
        }
        self.next_first.restore(0, cx.registers);
        self.forget(cx);
        self.is_complete = false;
        self.save_row(cx).map(|()| true)
    }

    /// How many rows have been read.
    #[inline]
    pub fn len(&self) -> usize {
        self.first_row + self.saved.rows.len()
    }

    #[inline]
    pub fn values(&mut self, row: usize) -> Result<&[Value]> {
        self.saved.rows.row(row.checked_sub(self.first_row).expect("only rows that are not needed are dropped"))
    }

    /// Where a group begins. One that has not been reached begins after the last row read.
    #[inline]
    pub fn group_start(&self, group: usize) -> usize {
        self.group_starts.get(group - self.first_group).copied().unwrap_or(self.len())
    }

    /// The peers of the current row, as far as they have been read.
    #[inline]
    pub fn peers(&self) -> Range<usize> {
        self.group_start(self.group)..self.group_start(self.group + 1)
    }

    /// Reads until there are this many rows, or the partition ends.
    #[inline]
    pub fn read_rows(&mut self, count: usize, cx: &mut Context<'_>) -> Result<()> {
        while !self.is_complete && self.len() < count {
            self.read_row(cx)?;
        }
        Ok(())
    }

    /// Reads until the start of a group is known.
    #[inline]
    pub fn read_to_group(&mut self, group: usize, cx: &mut Context<'_>) -> Result<usize> {
        while !self.is_complete && self.first_group + self.group_starts.len() <= group {
            self.read_row(cx)?;
        }
        Ok(self.group_start(group))
    }

    fn read_row(&mut self, cx: &mut Context<'_>) -> Result<()> {
        // The input expects its registers as it left them.
        self.restore(self.len() - 1, cx)?;
        self.in_registers = None;
        if !self.input.next(cx)? {
            self.is_complete = true;
            Ok(())
        } else if self.partitions.begins(cx.registers) {
            self.is_complete = true;
            self.next_first.save(cx.registers, cx.memory, 0)
        } else {
            self.save_row(cx)
        }
    }

    fn save_row(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let row = self.len();
        if self.peers.as_mut().map_or(row == 0, |peers| peers.begins(cx.registers)) {
            self.charge.add(cx.memory, size_of::<usize>())?;
            reserve(&mut self.group_starts, 1);
            self.group_starts.push(row);
        }
        self.in_registers = Some(row);
        self.saved.save(cx)
    }

    /// Puts a row in the registers.
    #[inline]
    pub fn restore(&mut self, row: usize, cx: &mut Context<'_>) -> Result<()> {
        if self.in_registers.replace(row) == Some(row) {
            return Ok(());
        }
        self.saved.restore(row - self.first_row, cx.registers)
    }

    /// Whether it is time to try [`drop_before`](Self::drop_before).
    #[inline]
    pub fn has_rows_to_drop(&self) -> bool {
        self.row > 0 && self.row.is_multiple_of(DROP_BATCH_ROWS)
    }

    /// May drop the rows before this one, and the groups that end before it.
    pub fn drop_before(&mut self, row: usize, cx: &mut Context<'_>) -> Result<()> {
        assert!(row <= self.row, "the current row is needed");
        if row <= self.first_row || self.len() - row > DROP_BATCH_ROWS {
            return Ok(());
        }
        let (mut kept, mut bytes) = (Vec::new(), 0);
        for at in row..self.len() {
            let values = self.values(at)?;
            bytes += values.iter().map(Value::memory_bytes).sum::<usize>();
            kept.extend_from_slice(values);
            if bytes > cx.host.work_mem_bytes() {
                return Ok(());
            }
        }
        let (count, width) = (self.len() - row, self.saved.registers.len());
        self.saved.rows.clear();
        self.first_row = row;
        for at in 0..count {
            self.saved.rows.push(cx.host, kept[at * width..][..width].iter())?;
        }
        let ended = self.group_starts.partition_point(|&start| start <= row) - 1;
        self.group_starts.drain(..ended);
        self.first_group += ended;
        self.charge.release(cx.memory);
        self.charge.add(cx.memory, size_of_val(&self.group_starts[..]))
    }
}
