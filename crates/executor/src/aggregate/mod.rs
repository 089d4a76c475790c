//! Hash aggregation, with a sort as its way to spill. PostgreSQL's counterpart is `nodeAgg.c`.
//!
//! A hash table numbers the distinct keys, and each aggregate keeps one accumulator for each number. Without GROUP BY there
//! is one group and no table. Once the table is full, the groups in it go on accumulating, and the rows of all other groups
//! go to an external sort. Those come back in key order, and pass through the emptied table in small batches that end between
//! two keys.
//!
//! For `SELECT k, count(*) FROM t GROUP BY k` with the keys `b a d b c d` and room for two groups, `b` and `a` are counted in
//! the table and returned first. `d c d` is sorted to `c d d`, and counted afterwards.

pub mod count;
pub mod sorted;

use base::Result;
use expr::{Program, Register, any_null, with_args};
use functions::{Accumulator, Body, Call, Function};
use types::key::KeyColumn;
use types::{Env, Type, Value};

use crate::key_table::KeyTable;
use crate::keys::KeyEncoder;
use crate::memory::{Charge, RowStore, recycle, reserve};
use crate::operator::{Context, Input, Operator};
use crate::sort::RowSorter;

/// How large the hash table grows for one batch of spilled rows. A table of this size stays in the CPU's cache.
const BATCH_BYTES: usize = 16 << 10;
/// The memory that is charged for one accumulator.
const ACCUMULATOR_BYTES: usize = 64;

/// A function, with the types that it is called with.
pub struct Signature {
    pub function: &'static Function,
    pub arg_types: Vec<Type>,
    pub result_type: Type,
}

impl Signature {
    #[inline]
    pub fn call<'a>(&'a self, env: &'a mut dyn Env) -> Call<'a> {
        Call { env, function: self.function, arg_types: &self.arg_types, result_type: self.result_type }
    }

    /// Makes an accumulator. `order` is the WITHIN GROUP order of an ordered-set aggregate.
    pub fn start(&self, order: &[KeyColumn]) -> Box<dyn Accumulator> {
        match self.function.body {
            Body::Aggregate(start) => start(),
            Body::OrderedSet(start) => start(order),
            _ => unreachable!("the function is an aggregate"),
        }
    }
}

/// One aggregate of the query, with its state in every group.
pub struct AggregateCall {
    pub signature: Signature,
    pub order: Vec<KeyColumn>,
    pub filter: Option<Program>,
    /// Computes the arguments and the keys of its ORDER BY.
    pub operands: Program,
    pub args: Vec<Register>,
    pub result: Register,
    /// With DISTINCT or ORDER BY, the input waits here, under the number of its group.
    pub sorter: Option<RowSorter>,
    pub distinct: bool,
    pub groups: Vec<Box<dyn Accumulator>>,
    /// The memory of an aggregate that keeps its input, as `array_agg` does.
    pub kept: Option<Charge>,
}

impl AggregateCall {
    fn forget_groups(&mut self, cx: &mut Context<'_>) {
        self.groups.clear();
        if let Some(kept) = &mut self.kept {
            kept.release(cx.memory);
        }
        if let Some(sorter) = &mut self.sorter {
            sorter.start(cx, None);
        }
    }

    fn start_group(&mut self) {
        reserve(&mut self.groups, 1);
        self.groups.push(self.signature.start(&self.order));
    }

    /// Puts a group's result in its register.
    fn finish(&mut self, cx: &mut Context<'_>, group: usize) -> Result<()> {
        cx.registers[self.result] = self.signature.call(cx.host).result_of(&mut *self.groups[group])?;
        Ok(())
    }

    fn close(&mut self) {
        recycle(&mut self.groups);
        if let Some(kept) = &mut self.kept {
            *kept = Charge::default();
        }
        if let Some(sorter) = &mut self.sorter {
            sorter.close();
        }
    }

    #[inline(always)]
    fn add(&mut self, cx: &mut Context<'_>, group: usize) -> Result<()> {
        if !cx.holds(&self.filter)? {
            return Ok(());
        }
        self.operands.run(cx)?;
        match &mut self.sorter {
            _ if self.signature.function.strict && any_null(cx.registers, &self.args) => Ok(()),
            Some(sorter) => {
                with_args(cx.registers, &self.args, |args| self.groups[group].preview(args));
                sorter.push(cx, &group.to_be_bytes())
            }
            None => self.accumulate(cx, group),
        }
    }

    #[inline(always)]
    fn accumulate(&mut self, cx: &mut Context<'_>, group: usize) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            kept.add(cx.memory, with_args(cx.registers, &self.args, |args| self.groups[group].bytes_kept_of(args)))?;
        }
        let mut call = self.signature.call(cx.host);
        with_args(cx.registers, &self.args, |args| call.accumulate(&mut *self.groups[group], args))
    }

    fn accumulate_sorted(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if let Some(sorter) = &mut self.sorter {
            sorter.sort(cx)?;
        }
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
    /// The numbers of the empty grouping sets. Each gives a row even if the input has none.
    pub empty_sets: Vec<usize>,
    /// Maps each key to the number of its group.
    pub numbers: KeyTable,
    /// The first row of each group.
    pub rows: RowStore,
    /// The rows of the groups that found no room, if there are any.
    pub overflow: RowSorter,
    pub position: usize,
}

impl Aggregate {
    fn empty_table(&mut self, cx: &mut Context<'_>) {
        self.position = 0;
        self.numbers.clear(cx.memory);
        self.rows.clear(cx.memory);
        for call in &mut self.calls {
            call.forget_groups(cx);
        }
    }

    fn start_group(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.calls.iter_mut().for_each(AggregateCall::start_group);
        self.rows.save(cx.registers, cx.memory, self.calls.len() * ACCUMULATOR_BYTES)
    }

    /// The number of the group with this key, which the current row starts if there is none.
    #[inline]
    fn group_of(&mut self, key: Option<&[u8]>, cx: &mut Context<'_>) -> Result<usize> {
        let (group, is_new) = self.numbers.insert(key.unwrap_or(self.key.key()), cx.memory)?;
        if is_new { self.start_group(cx).map(|()| group) } else { Ok(group) }
    }

    #[inline]
    fn add_to(&mut self, group: usize, cx: &mut Context<'_>) -> Result<()> {
        self.calls.iter_mut().try_for_each(|call| call.add(cx, group))
    }

    fn read_grouped(&mut self, cx: &mut Context<'_>) -> Result<()> {
        for set in self.empty_sets.clone() {
            let values = [Value::Int(set as i64)].into_iter().chain(std::iter::repeat(Value::Null));
            for (register, value) in self.key.registers().zip(values) {
                cx.registers[register] = value;
            }
            self.key.encode(cx.registers);
            self.group_of(None, cx)?;
        }
        let (limit_bytes, mut overflows) = (cx.hash_limit_bytes(), false);
        self.overflow.start(cx, None);
        self.input.open(cx)?;
        while self.input.next(cx)? {
            self.compute_key.run(cx)?;
            let key = self.key.encode(cx.registers);
            let group = if self.numbers.bytes() + self.rows.bytes() <= limit_bytes {
                self.group_of(None, cx)?
            } else if let Some(group) = self.numbers.find(key) {
                group
            } else {
                overflows = true;
                self.overflow.push(cx, key)?;
                continue;
            };
            self.add_to(group, cx)?;
        }
        if overflows { self.overflow.sort_and_peek(cx) } else { Ok(()) }
    }

    fn read_batch(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.empty_table(cx);
        let mut last_key = Vec::new();
        while let Some(key) = self.overflow.peeked_key()
            && (self.numbers.bytes() + self.rows.bytes() < BATCH_BYTES || key == last_key)
        {
            key.clone_into(&mut last_key);
            self.overflow.take_peeked(cx.registers)?;
            let group = self.group_of(Some(&last_key), cx)?;
            self.add_to(group, cx)?;
        }
        self.calls.iter_mut().try_for_each(|call| call.accumulate_sorted(cx))
    }
}

impl Operator for Aggregate {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.empty_table(cx);
        if self.key.is_empty() {
            self.start_group(cx)?;
            self.input.open(cx)?;
            while self.input.next(cx)? {
                self.add_to(0, cx)?;
            }
        } else {
            self.read_grouped(cx)?;
        }
        self.calls.iter_mut().try_for_each(|call| call.accumulate_sorted(cx))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        if self.position == self.rows.len() {
            if self.overflow.peeked_key().is_none() {
                return Ok(false);
            }
            self.read_batch(cx)?;
        }
        debug_assert!(
            self.calls.iter().all(|call| call.groups.len() == self.rows.len()),
            "each group has every accumulator"
        );
        self.rows.restore(self.position, cx.registers);
        for call in &mut self.calls {
            call.finish(cx, self.position)?;
        }
        self.position += 1;
        Ok(true)
    }

    fn close(&mut self) {
        self.key.close();
        self.numbers.close();
        self.rows.close();
        self.overflow.close();
        self.calls.iter_mut().for_each(AggregateCall::close);
        self.input.close();
    }
}
