//! Window functions, as in PostgreSQL's `nodeWindowAgg.c`. The input is sorted, and a whole partition is spooled before its
//! first row is given.
//!
//! An aggregate slides with its [frame]. When `sum(x)` moves from rows 1..4 to rows 2..5, row 1 is taken back and row 4 is
//! added. An aggregate that cannot take a row back, or a frame with EXCLUDE, starts afresh.

pub mod frame;

use std::ops::Range;

use base::{Result, bail};
use expr::{Register, any_null, with_args};
use functions::{Accumulator, Body, WindowFunction};
use ir::FrameExclusion;
use types::Value;

use crate::aggregate::Signature;
use crate::keys::KeyRuns;
use crate::memory::spool::RegisterSpool;
use crate::memory::{Charge, RowStore, recycle, reserve};
use crate::operator::{Context, Input, Operator};
use crate::window::frame::{Frame, PartitionCursor};

pub struct WindowCall {
    pub signature: Signature,
    /// Positions in a stored row.
    pub args: Vec<usize>,
    pub filter: Option<usize>,
    pub result: Register,
    pub state: Option<MovingAggregate>,
}

/// An aggregate over some consecutive rows.
pub struct MovingAggregate {
    accumulator: Box<dyn Accumulator>,
    rows: Range<usize>,
    result: Option<Value>,
}

pub struct Window {
    pub input: Input,
    pub partitions: KeyRuns,
    pub peers: KeyRuns,
    pub frame: Frame,
    pub calls: Vec<WindowCall>,
    pub saved: RegisterSpool,
    /// The first row of the next partition, if there is one.
    pub next_first: RowStore,
    /// Where each group of peers begins in the partition, and then the number of rows.
    pub groups: Vec<usize>,
    pub charge: Charge,
    pub row: usize,
    pub group: usize,
}

impl Window {
    /// Starts from the row in the registers.
    fn read_partition(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.peers.restart();
        loop {
            if self.peers.begins(cx.registers) {
                self.charge.add(cx.memory, size_of::<usize>())?;
                reserve(&mut self.groups, 2);
                self.groups.push(self.saved.rows.len());
            }
            self.saved.save(cx)?;
            if !self.input.next(cx)? {
                break;
            } else if self.partitions.begins(cx.registers) {
                self.next_first.save(cx.registers, cx.memory, 0)?;
                break;
            }
        }
        self.groups.push(self.saved.rows.len());
        Ok(())
    }

    fn forget_partition(&mut self, cx: &mut Context<'_>) {
        (self.row, self.group) = (0, 0);
        self.saved.rows.clear();
        self.next_first.clear(cx.memory);
        self.groups.clear();
        self.charge.release(cx.memory);
        for call in &mut self.calls {
            call.state = None;
        }
    }
}

impl Operator for Window {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.frame.compute_offsets(cx)?;
        self.forget_partition(cx);
        self.partitions.restart();
        self.input.open(cx)?;
        if self.input.next(cx)? && self.partitions.begins(cx.registers) { self.read_partition(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        if self.row == self.saved.rows.len() {
            if self.next_first.len() == 0 {
                return Ok(false);
            }
            self.next_first.restore(0, cx.registers);
            self.forget_partition(cx);
            self.read_partition(cx)?;
        }
        self.group += usize::from(self.row == self.groups[self.group + 1]);
        debug_assert!(
            (self.groups[self.group]..self.groups[self.group + 1]).contains(&self.row),
            "a row is among its peers"
        );
        let mut cursor =
            PartitionCursor { rows: &mut self.saved.rows, groups: &self.groups, row: self.row, group: self.group };
        let span = self.frame.span(&mut cursor, cx)?;
        let parts = self.frame.parts(span.clone(), &cursor);
        for call in &mut self.calls {
            cx.registers[call.result] = match call.signature.function.body {
                Body::Window(function) => call.built_in(function, &parts, &mut cursor)?,
                _ if self.frame.exclusion == FrameExclusion::NoOthers => call.slide(span.clone(), &mut cursor, cx)?,
                _ => call.recompute(&parts, &mut cursor, cx)?,
            };
        }
        self.row += 1;
        self.saved.restore(self.row - 1, cx.registers).map(|()| true)
    }

    fn close(&mut self) {
        self.saved.rows.clear();
        self.next_first.close();
        recycle(&mut self.groups);
        self.charge = Charge::default();
        for call in &mut self.calls {
            call.state = None;
        }
        self.partitions.close();
        self.peers.close();
        self.input.close();
    }
}

impl WindowCall {
    fn built_in(
        &self,
        function: WindowFunction,
        frame: &[Range<usize>; 3],
        cursor: &mut PartitionCursor<'_>,
    ) -> Result<Value> {
        let row = cursor.row;
        let rows = cursor.rows.len();
        let peers = cursor.peers();
        let mut arg = |row: usize, number: usize| match self.args.get(number) {
            Some(&slot) => cursor.rows.row(row).map(|values| Some(values[slot].clone())),
            None => Ok(None),
        };
        let count = |n: usize| Ok(Value::Int(n as i64));
        let source = match function {
            WindowFunction::RowNumber => return count(row + 1),
            WindowFunction::Rank => return count(peers.start + 1),
            WindowFunction::DenseRank => return count(cursor.group + 1),
            WindowFunction::PercentRank => return Ok((peers.start as f64 / (rows - 1).max(1) as f64).into()),
            WindowFunction::CumeDist => return Ok((peers.end as f64 / rows as f64).into()),
            WindowFunction::Ntile => {
                return if let Some(Value::Int(tiles)) = arg(0, 0)? {
                    count(tile(row, rows, tiles)?)
                } else {
                    Ok(Value::Null)
                };
            }
            WindowFunction::Lag | WindowFunction::Lead => {
                let Value::Int(steps) = arg(row, 1)?.unwrap_or(Value::Int(1)) else { return Ok(Value::Null) };
                let steps = if function == WindowFunction::Lag { -steps } else { steps };
                match row.checked_add_signed(steps as isize).filter(|&other| other < rows) {
                    None => return Ok(arg(row, 2)?.unwrap_or_default()),
                    found => found,
                }
            }
            WindowFunction::FirstValue => frame.iter().cloned().flatten().next(),
            WindowFunction::LastValue => frame.iter().cloned().flatten().next_back(),
            WindowFunction::NthValue => match arg(row, 1)? {
                Some(Value::Int(..=0)) => {
                    bail!(INVALID_ARGUMENT_FOR_NTH_VALUE, "argument of nth_value must be greater than zero")
                }
                Some(Value::Int(n)) => {
                    frame[0].clone().chain(frame[1].clone()).chain(frame[2].clone()).nth(n as usize - 1)
                }
                _ => None,
            },
        };
        Ok(source.map_or(Ok(None), |source| arg(source, 0))?.unwrap_or_default())
    }

    /// Lends the arguments of each of the rows that the aggregate takes, until `visit` says false.
    fn each(
        &self,
        rows: Range<usize>,
        cursor: &mut PartitionCursor<'_>,
        mut visit: impl FnMut(&[&Value]) -> Result<bool>,
    ) -> Result<bool> {
        for row in rows {
            runtime::yield_point()?;
            let values = cursor.rows.row(row)?;
            let is_skipped = self.filter.is_some_and(|slot| !values[slot].is_true())
                || (self.signature.function.strict && any_null(values, &self.args));
            if !is_skipped && !with_args(values, &self.args, &mut visit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn recompute(
        &self,
        frame: &[Range<usize>; 3],
        cursor: &mut PartitionCursor<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Value> {
        let (mut accumulator, mut call) = (self.signature.start(&[]), self.signature.call(cx.host));
        for part in frame {
            self.each(part.clone(), cursor, |args| call.accumulate(&mut *accumulator, args).map(|()| true))?;
        }
        call.result_of(&mut *accumulator)
    }

    /// Moves the aggregate on from the last row's frame, by adding and taking back rows if it can.
    fn slide(&mut self, frame: Range<usize>, cursor: &mut PartitionCursor<'_>, cx: &mut Context<'_>) -> Result<Value> {
        let mut kept = self.state.take().filter(|state| frame.start <= state.rows.end && state.rows.end <= frame.end);
        if let Some(MovingAggregate { accumulator, rows, .. }) = &mut kept
            && !self.each(rows.start..frame.start, cursor, |args| Ok(accumulator.remove(args)))?
        {
            kept = None;
        }
        let fresh =
            || MovingAggregate { accumulator: self.signature.start(&[]), rows: frame.start..frame.start, result: None };
        let MovingAggregate { mut accumulator, rows, result } = kept.unwrap_or_else(fresh);
        let mut call = self.signature.call(cx.host);
        self.each(rows.end..frame.end, cursor, |args| call.accumulate(&mut *accumulator, args).map(|()| true))?;
        let result = match result {
            Some(unchanged) if rows == frame => unchanged,
            _ => call.result_of(&mut *accumulator)?,
        };
        self.state = Some(MovingAggregate { accumulator, rows: frame, result: Some(result.clone()) });
        Ok(result)
    }
}

/// The first tiles have one row more, if the rows do not divide evenly.
fn tile(row: usize, rows: usize, tiles: i64) -> Result<usize> {
    if tiles <= 0 {
        bail!(INVALID_ARGUMENT_FOR_NTILE, "argument of ntile must be greater than zero");
    }
    let (size, larger) = (rows / tiles as usize, rows % tiles as usize);
    Ok(1 + if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size })
}
