//! Makes the operators of groupings and windows.

use base::Result;
use ir::{ColumnId, FrameBound};
use planner::plan;
use types::{Type, Value};

use super::{Builder, ascending, boxed, registers};
use crate::aggregate::count::CountRows;
use crate::aggregate::sorted::SortedAggregate;
use crate::aggregate::{Aggregate, AggregateCall, Signature};
use crate::key_table::KeyTable;
use crate::keys::{KeyEncoder, KeyRuns, key_column};
use crate::memory::{Charge, ParkedRow, RowStore};
use crate::operator::Input;
use crate::sort::RowSorter;
use crate::unary::Expand;
use crate::window::frame::{Bound, Frame, Offset};
use crate::window::partition::Partition;
use crate::window::{Window, WindowCall, uses_peers};

pub(super) fn expand(plan: &plan::Expand, input: Input) -> Input {
    let sets = plan.sets.iter().map(|set| (0..plan.keys.len()).map(|key| set.contains(&key)).collect()).collect();
    let keys = plan.keys.iter().map(|pair| pair.map(ColumnId::index)).collect();
    boxed(Expand { input, sets, keys, number: plan.number.index(), next_set: 0 })
}

impl Builder<'_> {
    pub(super) fn aggregate(&mut self, plan: &plan::Aggregate, input: Input) -> Result<Input> {
        if let Some(result) = plan.row_count() {
            return Ok(boxed(CountRows { input, result: result.index(), is_done: false }));
        }
        let (compute_key, key) = self.key(&plan.keys)?;
        let calls = plan.calls.iter().map(|call| self.aggregate_call(call)).collect::<Result<_>>()?;
        if plan.is_sorted {
            let [first, ahead] = [&plan.carried, &plan.input_columns].map(|columns| ParkedRow::new(registers(columns)));
            let runs = KeyRuns::new(key);
            return Ok(boxed(SortedAggregate { input, compute_key, runs, calls, first, ahead, has_more: false }));
        }
        Ok(boxed(Aggregate {
            input,
            compute_key,
            key,
            calls,
            empty_sets: plan.empty_sets.clone(),
            numbers: KeyTable::default(),
            rows: RowStore::new(registers(&plan.carried)),
            overflow: RowSorter::keyless(self.typed(&plan.input_columns)),
            position: 0,
        }))
    }

    fn aggregate_call(&mut self, call: &ir::AggregateCall) -> Result<AggregateCall> {
        let (operands, mut args) =
            self.compiler.compile_each(call.args.iter().chain(call.order_by.iter().map(|key| &key.0)))?;
        let order_registers = args.split_off(call.args.len());
        let arg_types: Vec<Type> = call.args.iter().map(|arg| arg.ty).collect();
        let order: Vec<_> = call.order_by.iter().map(|(key, order)| key_column(key.ty, *order)).collect();
        let is_ordered_set = matches!(call.aggregate.body, functions::Body::OrderedSet(_));
        let sorter = (call.distinct || !order.is_empty()).then(|| {
            let typed_args = || args.iter().copied().zip(arg_types.iter().copied());
            let mut key_columns: Vec<_> = order_registers.into_iter().zip(order.iter().copied()).collect();
            if call.distinct {
                key_columns.extend(typed_args().map(|(register, ty)| (register, ascending(ty))));
            }
            let key = KeyEncoder::new(key_columns);
            // Direct arguments are the same in every row, and the accumulator has them from its preview.
            let direct = if is_ordered_set { args.len() - order.len() } else { 0 };
            RowSorter::new(key, typed_args().skip(direct).map(|(at, ty)| (at, ty.def())).collect())
        });
        // SQL names the aggregates that collect their input this way.
        let collects = call.aggregate.name.contains("_agg") || call.aggregate.name.starts_with("percentile_");
        Ok(AggregateCall {
            signature: Signature { function: call.aggregate, arg_types, result_type: self.type_of(call.id) },
            order,
            filter: self.optional(&call.filter)?,
            operands,
            args,
            result: call.id.index(),
            sorter,
            distinct: call.distinct,
            groups: Vec::new(),
            kept: collects.then(Charge::default),
        })
    }

    pub(super) fn window(&mut self, plan: &plan::Window, input: Input) -> Result<Input> {
        let slot = |column: &ColumnId| plan.carried.binary_search(column).expect("what a window reads is carried");
        let call = |call: &plan::WindowCall| WindowCall {
            signature: Signature {
                function: call.function,
                arg_types: call.args.iter().map(|&arg| self.type_of(arg)).collect(),
                result_type: self.type_of(call.id),
            },
            args: call.args.iter().map(slot).collect(),
            filter: call.filter.as_ref().map(slot),
            result: call.id.index(),
        };
        let calls: Vec<_> = plan.calls.iter().map(call).collect();
        let ir::Frame { unit, start, end, exclusion } = &plan.frame;
        let bounds = [self.bound(start)?, self.bound(end)?];
        let key = plan.order_by.first().map(|key| (slot(&key.column), key.order));
        let frame = Frame { unit: *unit, bounds, exclusion: *exclusion, key };
        let order = Vec::from_iter(plan.order_by.iter().map(|key| key.column));
        let peers = uses_peers(&calls, &frame).then(|| KeyRuns::new(self.columns_key(&order)));
        let partitions = KeyRuns::new(self.columns_key(&plan.partition_by));
        Ok(boxed(Window::new(Partition::new(input, partitions, peers, self.saved(&plan.carried)), frame, calls)))
    }

    fn bound(&mut self, bound: &FrameBound) -> Result<Bound> {
        Ok(match bound {
            FrameBound::Unbounded => Bound::Unbounded,
            FrameBound::CurrentRow => Bound::CurrentRow,
            FrameBound::Offset { preceding, amount, in_range } => Bound::Offset(Box::new(Offset {
                preceding: *preceding,
                compute: self.compiler.compile(amount)?,
                amount: Value::Null,
                in_range: in_range.map(|function| Signature {
                    function,
                    arg_types: function.args.to_vec(),
                    result_type: Type::BOOL,
                }),
                reached: 0,
            })),
        })
    }
}
