//! Reads the members that may have a row: one after another, or merged into one order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use base::Result;
use expr::{Compiler, Program, Register};
use ir::{Columns, ExprKind};
use planner::{MemberMeasures, Plan, plan};
use types::{Env, Type, Value};

use super::{Member, Members};
use crate::build::{Builder, registers};
use crate::context::{Context, Input, Operator};
use crate::hooks::Host;
use crate::keys::{KeyEncoder, key_column};

/// Prunes partitions.
pub struct Selector {
    plan: plan::FamilyScan,
    values: Option<(Program, Vec<Register>)>,
    places: Vec<usize>,
}

struct Outside<'a>(&'a mut [Value], &'a mut dyn Env);

impl expr::Context for Outside<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (self.0, self.1)
    }

    fn subplan(&mut self, _: usize) -> Result<Value> {
        unreachable!("the subplans of a family's scan are its operands")
    }
}

impl Selector {
    /// One that runs before the statement does, and so goes only by its arguments.
    pub fn early(plan: &plan::FamilyScan, compiler: &mut Compiler) -> Result<Selector> {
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
        Ok(Selector { plan: plan.clone(), values, places: Vec::new() })
    }

    /// A bad value prunes nothing. It is for a member's conditions to report, if they get that far.
    fn select(&mut self, registers: &mut [Value], env: &mut dyn Env) -> Result<()> {
        let computed = match self.values.as_ref().map(|(compute, _)| compute.run(&mut Outside(registers, env))) {
            Some(Err(error)) if !error.code.as_str().starts_with("22") => return Err(error),
            outcome => self.values.as_ref().filter(|_| outcome.is_some_and(|it| it.is_ok())),
        };
        let mut values = computed.into_iter().flat_map(|(_, results)| results).map(|&register| &registers[register]);
        self.plan.select(computed.map(|_| &mut values as _), &mut self.places);
        Ok(())
    }

    /// A snapshot from before a lock would miss the rows of a partition that was emptied and filled meanwhile.
    pub fn lock_members(&mut self, registers: &mut [Value], host: &mut dyn Host) -> Result<()> {
        self.select(registers, host)?;
        for member in self.places.iter().map(|&place| &self.plan.family.tables()[place]) {
            host.lock_table(member.oid, self.plan.mode)?;
            if member.is_partitioned() {
                let below = Vec::from_iter(host.catalog().family_of(member.oid).iter().map(|table| table.oid));
                below.into_iter().try_for_each(|table| host.lock_table(table, self.plan.mode))?;
            }
        }
        Ok(())
    }
}

/// A member's registers have the same numbers as ours.
type LeastFirst = BinaryHeap<Reverse<(Vec<u8>, usize)>>;

pub struct FamilyScan {
    selector: Selector,
    operands: Program,
    columns: Columns,
    parameters: (Vec<Type>, Range<Register>),
    inputs: Vec<Register>,
    outputs: Vec<Register>,
    members: Members<Input>,
    /// How many of the selected members have been opened.
    opened: usize,
    /// The slot of the member that gave the last row.
    current: Option<usize>,
    /// In a merge, the key of the row that each other member is at.
    merge: Option<(KeyEncoder, LeastFirst)>,
    measures: Option<MemberMeasures>,
}

impl FamilyScan {
    pub fn new(
        scan: &plan::FamilyScan,
        plan: &Plan,
        compiler: &mut Compiler,
        measures: Option<MemberMeasures>,
    ) -> Result<FamilyScan> {
        let order =
            scan.order.iter().map(|key| (key.column.index(), key_column(plan.registers[key.column].ty, key.order)));
        Ok(FamilyScan {
            selector: Selector {
                plan: scan.clone(),
                values: Some(compiler.compile_each(scan.values())?),
                places: Vec::new(),
            },
            operands: compiler.compile_into(scan.operands.iter().map(|operand| (operand.id, &operand.expr)))?,
            columns: plan.registers.clone(),
            parameters: (plan.parameters.clone(), compiler.parameters()),
            inputs: registers(&scan.inputs()?),
            outputs: registers(&scan.outputs()),
            members: Members::default(),
            opened: 0,
            current: None,
            merge: (!scan.order.is_empty() && !scan.is_sequential).then(|| (KeyEncoder::new(order), BinaryHeap::new())),
            measures,
        })
    }

    /// Gives its slot, or `None` if no member is left.
    fn open_next(&mut self, cx: &mut Context<'_>) -> Result<Option<usize>> {
        let scan = &self.selector.plan;
        while let Some(&place) = self.selector.places.get(self.opened) {
            runtime::breathe()?;
            self.opened += 1;
            let make = |table: &_, cx: &mut Context<'_>| {
                let number = cx.host.txn().number_for_indexes(cx.snapshot);
                let plan = Arc::new(scan.plan_member(cx.host, (&self.columns, &self.parameters.0), table, number)?);
                let mut measures = self.measures.as_ref().map(|_| planner::Measures::default());
                let mut builder = Builder::new(&plan, measures.as_mut());
                let (part, registers) = (builder.node(&plan.root)?, builder.into_registers());
                self.measures.iter().zip(measures).for_each(|(all, own)| all.lock().push((Arc::clone(&plan), own)));
                Ok(Member { part, plan, registers })
            };
            let Some(slot) = self.members.enter(scan.family.tables()[place].oid, scan.mode, cx, make)? else {
                continue;
            };
            let member = self.members.at(slot);
            member.registers.set_parameters(&cx.registers[self.parameters.1.clone()]);
            self.inputs.iter().for_each(|&input| member.registers.values[input] = cx.registers[input].clone());
            return member.run(cx, |root, cx| root.open(cx)).map(|()| Some(slot));
        }
        Ok(None)
    }

    #[inline]
    fn advance(&mut self, slot: usize, cx: &mut Context<'_>) -> Result<bool> {
        self.members.at(slot).run(cx, |root, cx| root.next(cx))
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
                heap.push(Reverse((key.encode(&self.members.at(slot).registers.values).to_vec(), slot)));
            }
        }
        Ok(self.merge.as_mut().and_then(|(_, heap)| heap.pop()).map(|Reverse((_, slot))| slot))
    }
}

impl Operator for FamilyScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        (self.opened, self.current) = (0, None);
        self.merge.iter_mut().for_each(|(_, heap)| heap.clear());
        self.operands.run(cx)?;
        self.selector.select(cx.registers, cx.host)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.current = if self.merge.is_some() { self.next_in_order(cx) } else { self.next_in_turn(cx) }?;
        let Some(slot) = self.current else { return Ok(false) };
        let own = &mut self.members.at(slot).registers.values;
        self.outputs.iter().for_each(|&output| std::mem::swap(&mut cx.registers[output], &mut own[output]));
        Ok(true)
    }

    fn close(&mut self) {
        self.merge.iter_mut().for_each(|(_, heap)| *heap = BinaryHeap::new());
        self.members.close(|root| root.close());
    }
}
