//! Scans the index of an exclusion constraint. It gives the rows that the index cannot rule out, and the plan's filter
//! rechecks each.
//!
//! The entries that share their keys under `=` are a *group*, and lie together in the order of their ranges (see
//! `index/conflicts.rs`). Since those do not overlap each other, the ones that overlap an operand lie around its place in that
//! order. So for `room = 7 AND during && '[10, 12)'` the scan goes to where that booking would be, and reads in both directions
//! up to the first entry that does not overlap. Without `room = 7`, it does so for each room.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use base::{Result, RowId};
use expr::{Program, Register};
use planner::plan::Overlap;
use storage::{Cursor, Direction};
use types::{Range, Value};

use crate::index::entry::IndexEntry;
use crate::memory::{Charge, run_unyielding};
use crate::operator::{Context, Operator};
use crate::scan::RowIdScan;

pub struct ExclusionScan {
    /// Encodes keys from `values`.
    pub entry: IndexEntry,
    /// One for each key of the index.
    pub values: Vec<Value>,
    pub compute_operands: Program,
    /// The positions of the keys under `=`, with the registers of their values. `None` if all groups are searched.
    pub equal: Option<Vec<(usize, Register)>>,
    /// The position of the range or network, and what it must overlap.
    pub overlapped: Option<(usize, Overlap, Register)>,
    pub cursor: Cursor,
    pub found: RowIdScan,
    pub charge: Charge,
}

impl ExclusionScan {
    fn note(&mut self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        self.found.ids.push(id.0 as i64);
        self.charge.add(cx.memory, size_of::<i64>())
    }

    /// Takes all entries that begin with these bytes.
    fn take_all(&mut self, prefix: &[u8], cx: &mut Context<'_>) -> Result<()> {
        self.cursor.open_index(Included(prefix), Included(prefix), Direction::Forward);
        while let Some(id) = self.cursor.next(cx.host.txn(), &self.entry.tree, cx.snapshot)?.map(|entry| entry.id) {
            runtime::yield_point()?;
            self.note(id, cx)?;
        }
        Ok(())
    }

    /// Takes the entries that overlap the operand, walking away from its place.
    fn take_side(
        &mut self,
        [lower, upper]: [Bound<&[u8]>; 2],
        direction: Direction,
        operand: &Value,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        let (at, operator) = self.entry.ordered_key().expect("the plan has found one");
        let (own_writes, mut values) = (cx.host.txn().xid(), self.values.clone());
        self.cursor.open_index(lower, upper, direction);
        while let Some(entry) = self.cursor.next(cx.host.txn(), &self.entry.tree, cx.snapshot)? {
            runtime::yield_point()?;
            let (id, writer) = (entry.id, entry.writer);
            if !self.entry.read_values(entry.bytes, &mut values)? {
                self.note(id, cx)?;
                continue;
            }
            if !values[at].is_null() && operator.invoke(cx.host, &[operand, &values[at]])?.is_true() {
                self.note(id, cx)?;
                continue;
            }
            // A longer range can lie behind this one only where the constraint is not in force. That includes our own rows,
            // which may have taken the place of one that our snapshot still sees.
            let may_hide_another =
                self.entry.index.deferrable || values.iter().any(Value::is_null) || Some(writer) == own_writes;
            if direction == Direction::Forward || !may_hide_another {
                break;
            }
        }
        Ok(())
    }

    fn search_group(&mut self, group: &[u8], cx: &mut Context<'_>) -> Result<()> {
        let Some((at, how, operand)) = self.overlapped else { return self.take_all(group, cx) };
        let (def, mut operand) = (self.entry.types[at].base().def(), cx.registers[operand].clone());
        match how {
            Overlap::Operand => {}
            Overlap::Element => {
                let bounds = [types::Bound::lower(operand.clone(), true), types::Bound::upper(operand, true)];
                operand = Range { def, bounds: Some(bounds) }.into();
            }
            Overlap::UnlessOperandIsEmpty if operand.as_range().bounds.is_none() => return self.take_all(group, cx),
            Overlap::UnlessOperandIsEmpty => {}
            Overlap::UnlessKeyIsEmpty => self.take_all(&self.entry.place_in(group, &Range::empty(def).into()), cx)?,
        }
        let place = self.entry.place_in(group, &operand);
        self.take_side([Included(&place), Included(group)], Direction::Forward, &operand, cx)?;
        self.take_side([Included(group), Excluded(&place)], Direction::Backward, &operand, cx)
    }

    fn search_all_groups(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let (mut cursor, mut group) = (Cursor::default(), Vec::new());
        cursor.open_index(Unbounded, Unbounded, Direction::Forward);
        while let Some(entry) = cursor.next(cx.host.txn(), &self.entry.tree, cx.snapshot)? {
            runtime::yield_point()?;
            let Some(shared) = self.entry.group_of(entry.bytes, &mut self.values)? else {
                self.note(entry.id, cx)?;
                continue;
            };
            shared.clone_into(&mut group);
            self.search_group(&group, cx)?;
            cursor.open_index(Excluded(&group), Unbounded, Direction::Forward);
        }
        Ok(())
    }
}

impl Operator for ExclusionScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.found.ids.clear();
        self.charge.release(cx.memory);
        self.compute_operands.run(cx)?;
        let equal = self.equal.iter().flatten().map(|&(_, register)| register);
        if equal.chain(self.overlapped.map(|(.., operand)| operand)).any(|register| cx.registers[register].is_null()) {
            return Ok(());
        }
        match &self.equal {
            None => self.search_all_groups(cx)?,
            Some(equal) => {
                for &(at, register) in equal {
                    self.values[at].set(&cx.registers[register]);
                }
                let mut group = Vec::new();
                self.entry.method.encode(&self.values, &mut group);
                self.search_group(&group, cx)?;
            }
        }
        let ids = &mut self.found.ids;
        self.entry.tree.count_usage(storage::UsageCounter::Scans, 1);
        self.entry.tree.count_usage(storage::UsageCounter::Read, ids.len() as u64);
        if ids.len() > 1 {
            run_unyielding(size_of_val(&ids[..]), || ids.sort_unstable_by(|a, b| b.cmp(a)));
            ids.dedup();
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.found.next(cx)
    }

    fn close(&mut self) {
        self.values.fill(Value::Null);
        self.charge = Charge::default();
        self.cursor.close();
        self.found.close();
    }
}
