//! Aggregates, over one group or a hash table of them.

use base::Result;
use expr::{Program, Register, any_null, with_args};
use functions::{Accumulator, Call};
use types::Type;

use crate::context::{Context, Input, Operator};
use crate::keys::{KeyEncoder, KeyTable};
use crate::memory::{Charge, RowStore, recycle, reserve};
use crate::order::RowSorter;

/// What an accumulator is counted as.
const ACCUMULATOR_BYTES: usize = 64;

/// One aggregate of the query, with its state in every group.
pub struct AggregateCall {
    pub start: fn() -> Box<dyn Accumulator>,
    pub strict: bool,
    pub filter: Option<Program>,
    /// Computes the arguments and the keys of its ORDER BY.
    pub operands: Program,
    pub args: Vec<Register>,
    pub arg_types: Vec<Type>,
    pub result_type: Type,
    pub result: Register,
    /// With DISTINCT or ORDER BY, the input waits here, under the number of its group.
    pub sorter: Option<RowSorter>,
    pub distinct: bool,
    pub groups: Vec<Box<dyn Accumulator>>,
    /// If it keeps all its input, as `array_agg` does.
    pub kept: Option<Charge>,
}

impl AggregateCall {
    #[inline]
    fn add(&mut self, cx: &mut Context<'_>, group: usize) -> Result<()> {
        if !cx.holds(&self.filter)? {
            return Ok(());
        }
        self.operands.run(cx)?;
        match &mut self.sorter {
            _ if self.strict && any_null(cx.registers, &self.args) => Ok(()),
            Some(sorter) => sorter.push(cx, &group.to_be_bytes()),
            None => self.accumulate(cx, group),
        }
    }

    #[inline]
    fn accumulate(&mut self, cx: &mut Context<'_>, group: usize) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            kept.add(cx.memory, self.args.iter().map(|&arg| cx.registers[arg].memory_bytes()).sum())?;
        }
        let mut call = Call { env: cx.host, arg_types: &self.arg_types, result_type: self.result_type };
        with_args(cx.registers, &self.args, |args| self.groups[group].add(&mut call, args))
    }

    fn accumulate_sorted(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.sorter.iter_mut().try_for_each(|sorter| sorter.sort(cx))?;
        let mut previous = Vec::new();
        while let Some(sorter) = &mut self.sorter
            && let Some(key) = sorter.next(cx.registers)?
        {
            if self.distinct && key == previous {
                continue;
            }
            key.clone_into(&mut previous);
            let group = usize::from_be_bytes(*key.first_chunk().expect("a key starts with its group"));
            self.accumulate(cx, group)?;
        }
        Ok(())
    }
}

pub struct Aggregate {
    pub input: Input,
    pub compute_key: Program,
    pub key: KeyEncoder,
    pub calls: Vec<AggregateCall>,
    pub numbers: KeyTable,
    /// The first row of each group.
    pub rows: RowStore,
    pub position: usize,
}

impl Aggregate {
    fn start_group(&mut self, cx: &mut Context<'_>) -> Result<()> {
        for call in &mut self.calls {
            reserve(&mut call.groups, 1);
            call.groups.push((call.start)());
        }
        self.rows.save(cx.registers, cx.memory, self.calls.len() * ACCUMULATOR_BYTES)
    }
}

impl Operator for Aggregate {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        self.numbers.clear(cx.memory);
        self.rows.clear(cx.memory);
        for call in &mut self.calls {
            call.groups.clear();
            call.kept.iter_mut().for_each(|kept| kept.release(cx.memory));
            call.sorter.iter_mut().for_each(|sorter| sorter.start(cx, None));
        }
        let is_grouped = !self.key.is_empty();
        if !is_grouped {
            self.start_group(cx)?;
        }
        self.input.open(cx)?;
        while self.input.next(cx)? {
            let mut group = 0;
            if is_grouped {
                self.compute_key.run(cx)?;
                let is_new;
                (group, is_new) = self.numbers.insert(self.key.encode(cx.registers), cx.memory)?;
                if is_new {
                    self.start_group(cx)?;
                }
            }
            for call in &mut self.calls {
                call.add(cx, group)?;
            }
        }
        self.calls.iter_mut().try_for_each(|call| call.accumulate_sorted(cx))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::breathe()?;
        if self.position == self.rows.len() {
            return Ok(false);
        }
        self.rows.restore(self.position, cx.registers);
        for call in &self.calls {
            let mut surroundings = Call { env: cx.host, arg_types: &call.arg_types, result_type: call.result_type };
            cx.registers[call.result] = call.groups[self.position].result(&mut surroundings)?;
        }
        self.position += 1;
        Ok(true)
    }

    fn close(&mut self) {
        self.key.close();
        self.numbers.close();
        self.rows.close();
        for call in &mut self.calls {
            recycle(&mut call.groups);
            call.kept.iter_mut().for_each(|kept| *kept = Charge::default());
            call.sorter.iter_mut().for_each(RowSorter::close);
        }
        self.input.close();
    }
}
