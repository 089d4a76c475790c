//! Scans a table hierarchy, with partition pruning at run time.
//!
//! The children that may hold a matching row are read one after another, like PostgreSQL's Append, or merged by a heap into
//! one order, like its MergeAppend. With monthly partitions, `WHERE day = $1` looks `$1` up among the bounds and opens one
//! child.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;
use std::sync::Arc;

use base::Result;
use expr::{Compiler, Program, Register};
use ir::{Columns, ExprKind};
use planner::{MemberMeasures, Plan, plan};
use types::{Env, Type, Value};

use super::{ChildPlan, ChildPlans};
use crate::build::{Builder, registers};
use crate::keys::{KeyEncoder, key_column};
use crate::operator::{Context, Input, Operator, skip_one_by_one};
use crate::write::hooks::Host;

/// Prunes partitions.
pub struct Pruner {
    plan: plan::FamilyScan,
    values: Option<(Program, Vec<Register>)>,
    selected: Vec<usize>,
}

struct PruningContext<'a>(&'a mut [Value], &'a mut dyn Env);

impl expr::EvalContext for PruningContext<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (self.0, self.1)
    }

    fn subplan(&mut self, _: usize) -> Result<Value> {
        unreachable!("the subplans of a family's scan are its operands")
    }
}

impl Pruner {
    /// A pruner that runs before the statement starts, and so can use only constants and parameters.
    pub fn early(plan: &plan::FamilyScan, compiler: &mut Compiler) -> Result<Pruner> {
        let mut is_known = true;
        for value in plan.values() {
            value.walk(&mut |node| {
                is_known &= match node.kind {
                    ExprKind::Call { function, .. } => function.is_builtin(),
                    ref kind => !matches!(kind, ExprKind::Column(_)),
                };
                Ok(())
            })?;
        }
        let values = is_known.then(|| compiler.compile_each(plan.values())).transpose()?;
        Ok(Pruner { plan: plan.clone(), values, selected: Vec::new() })
    }

    /// Chooses the children to scan. A value whose computation fails with a data exception (class 22) prunes nothing: a
    /// child's conditions report that error, if any row gets that far.
    fn select(&mut self, registers: &mut [Value], env: &mut dyn Env) -> Result<()> {
        let mut computed = self.values.as_ref();
        if let Some((compute, _)) = computed
            && let Err(error) = compute.run(&mut PruningContext(registers, env))
        {
            if !error.code.as_str().starts_with("22") {
                return Err(error);
            }
            computed = None;
        }
        let mut values = computed.into_iter().flat_map(|(_, results)| results).map(|&register| &registers[register]);
        self.plan.select(computed.map(|_| &mut values as _), &mut self.selected);
        Ok(())
    }

    /// Locks the children that survive pruning. This comes before the snapshot, because an earlier snapshot would miss the
    /// rows of a partition that was emptied and filled while we waited for its lock.
    pub fn lock_children(&mut self, registers: &mut [Value], host: &mut dyn Host) -> Result<()> {
        self.select(registers, host)?;
        for child in self.selected.iter().map(|&place| &self.plan.family.tables()[place]) {
            host.lock_table(child.oid, self.plan.mode)?;
            if child.is_partitioned() {
                let below = Vec::from_iter(host.catalog().with_descendants(child.oid).iter().map(|table| table.oid));
                for table in below {
                    host.lock_table(table, self.plan.mode)?;
                }
            }
        }
        Ok(())
    }
}

/// A min-heap of sort keys, each with the slot of its child.
type LeastFirst = BinaryHeap<Reverse<(Vec<u8>, usize)>>;

/// The registers of a child's plan have the same numbers as those of this plan.
pub struct HierarchyScan {
    pruner: Pruner,
    operands: Program,
    columns: Columns,
    parameters: (Vec<Type>, Range<Register>),
    inputs: Vec<Register>,
    outputs: Vec<Register>,
    lazy_columns: BTreeSet<Register>,
    children: ChildPlans<Input>,
    /// How many of the selected children have been opened.
    opened: usize,
    /// The slot of the child that gave the last row.
    current: Option<usize>,
    /// In a merge, the sort key of the current row of every other child.
    merge: Option<(KeyEncoder, LeastFirst)>,
    measures: Option<MemberMeasures>,
}

impl HierarchyScan {
    pub fn new(
        scan: &plan::FamilyScan,
        plan: &Plan,
        compiler: &mut Compiler,
        measures: Option<MemberMeasures>,
    ) -> Result<HierarchyScan> {
        let order =
            scan.order.iter().map(|key| (key.column.index(), key_column(plan.registers[key.column].ty, key.order)));
        Ok(HierarchyScan {
            pruner: Pruner {
                plan: scan.clone(),
                values: Some(compiler.compile_each(scan.values())?),
                selected: Vec::new(),
            },
            operands: compiler.compile_into(scan.operands.iter().map(|operand| (operand.id, &operand.expr)))?,
            columns: plan.registers.clone(),
            parameters: (plan.parameters.clone(), compiler.parameters()),
            inputs: registers(&scan.inputs()?),
            outputs: registers(&scan.outputs()),
            lazy_columns: compiler.lazy_columns.clone(),
            children: ChildPlans::default(),
            opened: 0,
            current: None,
            merge: (!scan.order.is_empty() && !scan.is_sequential).then(|| (KeyEncoder::new(order), BinaryHeap::new())),
            measures,
        })
    }

    /// Opens the next selected child, and gives its slot. `None` if no child is left.
    fn open_next(&mut self, cx: &mut Context<'_>) -> Result<Option<usize>> {
        let scan = &self.pruner.plan;
        while let Some(&place) = self.pruner.selected.get(self.opened) {
            runtime::yield_point()?;
            self.opened += 1;
            let make = |catalog: &_, table: &_, cx: &mut Context<'_>| {
                let number = cx.host.txn().number_for_indexes(cx.snapshot);
                let plan =
                    Arc::new(scan.plan_member(cx.host, catalog, (&self.columns, &self.parameters.0), table, number)?);
                let mut measures = self.measures.as_ref().map(|_| planner::Measures::default());
                let mut builder = Builder::for_child(&plan, &self.lazy_columns, measures.as_mut());
                let (part, registers) = (builder.node(&plan.root)?, builder.into_registers());
                if let (Some(all), Some(own)) = (&self.measures, measures) {
                    all.lock().push((Arc::clone(&plan), own));
                }
                Ok(ChildPlan { part, plan, registers })
            };
            let Some(slot) = self.children.enter(scan.family.tables()[place].oid, scan.mode, cx, make)? else {
                continue;
            };
            let child = self.children.at(slot);
            child.registers.set_parameters(&cx.registers[self.parameters.1.clone()]);
            for &input in &self.inputs {
                child.registers.values[input] = cx.registers[input].clone();
            }
            return child.run(cx, |root, cx| root.open(cx)).map(|()| Some(slot));
        }
        Ok(None)
    }

    #[inline]
    fn advance(&mut self, slot: usize, cx: &mut Context<'_>) -> Result<bool> {
        self.children.at(slot).run(cx, |root, cx| root.next(cx))
    }

    fn next_in_turn(&mut self, cx: &mut Context<'_>) -> Result<Option<usize>> {
        while !self.current.map_or(Ok(false), |slot| self.advance(slot, cx))? {
            self.current = self.open_next(cx)?;
            if self.current.is_none() {
                break;
            }
        }
        Ok(self.current)
    }

    fn next_in_order(&mut self, cx: &mut Context<'_>) -> Result<Option<usize>> {
        while let Some(slot) = self.current.take().map_or_else(|| self.open_next(cx), |last| Ok(Some(last)))? {
            if let (true, Some((key, heap))) = (self.advance(slot, cx)?, &mut self.merge) {
                heap.push(Reverse((key.encode(&self.children.at(slot).registers.values).to_vec(), slot)));
            }
        }
        Ok(self.merge.as_mut().and_then(|(_, heap)| heap.pop()).map(|Reverse((_, slot))| slot))
    }
}

impl Operator for HierarchyScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        (self.opened, self.current) = (0, None);
        if let Some((_, heap)) = &mut self.merge {
            heap.clear();
        }
        self.operands.run(cx)?;
        self.pruner.select(cx.registers, cx.host)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.current = if self.merge.is_some() { self.next_in_order(cx) } else { self.next_in_turn(cx) }?;
        let Some(slot) = self.current else { return Ok(false) };
        let own = &mut self.children.at(slot).registers.values;
        for &output in &self.outputs {
            std::mem::swap(&mut cx.registers[output], &mut own[output]);
        }
        Ok(true)
    }

    fn skip(&mut self, most: u64, cx: &mut Context<'_>) -> Result<u64> {
        if self.merge.is_some() {
            return skip_one_by_one(self, most, cx);
        }
        let mut skipped = 0;
        loop {
            if let Some(slot) = self.current {
                skipped += self.children.at(slot).run(cx, |root, cx| root.skip(most - skipped, cx))?;
            }
            if skipped == most {
                return Ok(most);
            }
            self.current = self.open_next(cx)?;
            if self.current.is_none() {
                return Ok(skipped);
            }
        }
    }

    fn close(&mut self) {
        if let Some((_, heap)) = &mut self.merge {
            *heap = BinaryHeap::new();
        }
        self.children.close(|root| root.close());
    }
}
