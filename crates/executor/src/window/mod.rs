//! Window functions, as in PostgreSQL's `nodeWindowAgg.c`. The input is sorted.
//!
//! A row is given as soon as the rows that its calls look at have been read. So `row_number` or a running sum streams, and
//! `ntile` waits for the whole [partition]. An aggregate [moves](moving) with its [frame], unless that has an EXCLUDE.

pub mod frame;
mod moving;
pub mod partition;

use std::ops::Range;

use base::{Result, bail};
use expr::Register;
use functions::{Body, WindowFunction};
use ir::FrameExclusion;
use types::Value;

use crate::aggregate::Signature;
use crate::operator::{Context, Operator};
use frame::Frame;
use moving::MovingAggregate;
use partition::Partition;

pub struct WindowCall {
    pub signature: Signature,
    /// Positions in a stored row.
    pub args: Vec<usize>,
    pub filter: Option<usize>,
    pub result: Register,
}

pub struct Window {
    partition: Partition,
    frame: Frame,
    /// Whether any call looks at the frame.
    uses_frame: bool,
    calls: Vec<(WindowCall, Option<MovingAggregate>)>,
}

/// Whether the calls need to know which rows are peers.
pub fn uses_peers(calls: &[WindowCall], frame: &Frame) -> bool {
    use WindowFunction::{CumeDist, DenseRank, PercentRank, Rank};
    calls.iter().any(|call| match call.signature.function.body {
        Body::Window(Rank | DenseRank | PercentRank | CumeDist) => true,
        _ => call.uses_frame() && frame.uses_peers(),
    })
}

impl Window {
    pub fn new(partition: Partition, frame: Frame, calls: Vec<WindowCall>) -> Window {
        let uses_frame = calls.iter().any(WindowCall::uses_frame);
        Window { partition, frame, uses_frame, calls: calls.into_iter().map(|call| (call, None)).collect() }
    }

    fn forget_aggregates(&mut self) {
        for (_, state) in &mut self.calls {
            *state = None;
        }
    }

    /// The first row that a later row may look at, given the current one's frame.
    fn first_needed(&self, span: &Range<usize>) -> usize {
        let mut first = self.partition.row;
        if self.uses_frame {
            first = first.min(self.frame.first_needed(&self.partition));
        }
        for (call, state) in &self.calls {
            first = first.min(match (call.signature.function.body, state) {
                // An offset is an argument, so any row may ask for any other.
                (Body::Window(WindowFunction::Lag | WindowFunction::Lead), _) if call.args.len() > 1 => 0,
                (Body::Window(WindowFunction::Ntile), _) => 0,
                _ if !call.uses_frame() => first,
                (_, Some(running)) if self.frame.starts_with_partition() => running.end(),
                _ => span.start,
            });
        }
        first
    }
}

impl Operator for Window {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.frame.compute_offsets(cx)?;
        self.partition.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        if !self.partition.advance(cx)? {
            return Ok(false);
        }
        if self.partition.row == 0 {
            self.forget_aggregates();
        }
        let partition = &mut self.partition;
        let span = if self.uses_frame { self.frame.span(partition, cx)? } else { 0..0 };
        for (call, state) in &mut self.calls {
            cx.registers[call.result] = match call.signature.function.body {
                Body::Window(function) => call.built_in(function, &self.frame, &span, partition, cx)?,
                _ if self.frame.exclusion == FrameExclusion::NoOthers => {
                    call.slide(state, span.clone(), partition, cx)?
                }
                _ => call.recompute(&self.frame.parts(&span, partition), partition, cx)?,
            };
        }
        if partition.has_rows_to_drop() {
            self.partition.drop_before(self.first_needed(&span), cx)?;
        }
        self.partition.restore(self.partition.row, cx).map(|()| true)
    }

    fn close(&mut self) {
        self.forget_aggregates();
        self.partition.close();
    }
}

impl WindowCall {
    fn uses_frame(&self) -> bool {
        use WindowFunction::{FirstValue, LastValue, NthValue};
        match self.signature.function.body {
            Body::Window(function) => matches!(function, FirstValue | LastValue | NthValue),
            _ => true,
        }
    }

    /// An argument of the call at some row, if the call has so many.
    fn arg(&self, number: usize, row: usize, partition: &mut Partition) -> Result<Option<Value>> {
        match self.args.get(number) {
            Some(&slot) => Ok(Some(partition.values(row)?[slot].clone())),
            None => Ok(None),
        }
    }

    fn built_in(
        &self,
        function: WindowFunction,
        frame: &Frame,
        span: &Range<usize>,
        partition: &mut Partition,
        cx: &mut Context<'_>,
    ) -> Result<Value> {
        if matches!(function, WindowFunction::PercentRank | WindowFunction::CumeDist | WindowFunction::Ntile) {
            partition.read_rows(usize::MAX, cx)?;
        }
        let (row, rows) = (partition.row, partition.len());
        let count = |n: usize| Ok(Value::Int(n as i64));
        let source = match function {
            WindowFunction::RowNumber => return count(row + 1),
            WindowFunction::Rank => return count(partition.peers().start + 1),
            WindowFunction::DenseRank => return count(partition.group + 1),
            WindowFunction::PercentRank => {
                return Ok((partition.peers().start as f64 / (rows - 1).max(1) as f64).into());
            }
            WindowFunction::CumeDist => return Ok((partition.peers().end as f64 / rows as f64).into()),
            WindowFunction::Ntile => {
                let Some(Value::Int(tiles)) = self.arg(0, 0, partition)? else { return Ok(Value::Null) };
                return count(tile(row, rows, tiles)?);
            }
            WindowFunction::Lag | WindowFunction::Lead => {
                let Value::Int(steps) = self.arg(1, row, partition)?.unwrap_or(Value::Int(1)) else {
                    return Ok(Value::Null);
                };
                let steps = if function == WindowFunction::Lag { -steps } else { steps };
                let other = row.checked_add_signed(steps as isize);
                partition.read_rows(other.map_or(0, |other| other + 1), cx)?;
                if other.is_none_or(|other| other >= partition.len()) {
                    return Ok(self.arg(2, row, partition)?.unwrap_or_default());
                }
                other
            }
            WindowFunction::FirstValue => frame.parts(span, partition).into_iter().flatten().next(),
            WindowFunction::LastValue => frame.parts(span, partition).into_iter().flatten().next_back(),
            WindowFunction::NthValue => match self.arg(1, row, partition)? {
                Some(Value::Int(..=0)) => {
                    bail!(INVALID_ARGUMENT_FOR_NTH_VALUE, "argument of nth_value must be greater than zero")
                }
                Some(Value::Int(n)) => {
                    let [before, current, after] = frame.parts(span, partition);
                    before.chain(current).chain(after).nth(n as usize - 1)
                }
                _ => None,
            },
        };
        let Some(source) = source else { return Ok(Value::Null) };
        Ok(self.arg(0, source, partition)?.unwrap_or_default())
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
