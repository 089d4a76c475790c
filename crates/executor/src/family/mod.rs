//! Reads and writes a table with its descendants. Each member has a plan and registers of its own, made at its first use.

mod scan;
mod write;

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Catalog, Table};
use expr::Registers;
use foldhash::HashMap;
use planner::Plan;
pub use scan::{FamilyScan, Selector};
use storage::LockMode;
pub use write::{Delegate, FamilyChange, Fit, Router};

use crate::context::Context;

/// With more, all are forgotten when the execution ends.
const KEPT_MEMBERS: usize = 4096;

/// `T` is what works on the member.
pub struct Member<T> {
    part: T,
    plan: Arc<Plan>,
    registers: Registers,
}

impl<T> Member<T> {
    #[inline]
    fn run<R>(&mut self, cx: &mut Context<'_>, work: impl FnOnce(&mut T, &mut Context<'_>) -> R) -> R {
        let (registers, subplans, commons) = (&mut self.registers.values, &mut [], &mut []);
        work(
            &mut self.part,
            &mut Context {
                registers,
                host: cx.host,
                snapshot: cx.snapshot,
                memory: cx.memory,
                visited: cx.visited,
                subplans,
                commons,
            },
        )
    }
}

struct Slot<T> {
    member: Member<T>,
    /// What it was planned for, unless it had to do without an index that was too new for the snapshot.
    catalog: Option<Catalog>,
    /// Whether this execution has it locked.
    is_entered: bool,
}

struct Members<T> {
    slots: Vec<Slot<T>>,
    by_table: HashMap<Oid, usize>,
    entered: Vec<usize>,
}

impl<T> Default for Members<T> {
    fn default() -> Self {
        Members { slots: Vec::new(), by_table: HashMap::default(), entered: Vec::new() }
    }
}

impl<T> Members<T> {
    /// Locks a member, and gives its slot, or `None` if it has been dropped.
    fn enter(
        &mut self,
        table: Oid,
        mode: LockMode,
        cx: &mut Context<'_>,
        make: impl FnOnce(&Arc<Table>, &mut Context<'_>) -> Result<Member<T>>,
    ) -> Result<Option<usize>> {
        let known = self.by_table.get(&table).copied();
        if known.is_some_and(|slot| self.slots[slot].is_entered) {
            return Ok(known);
        }
        base::stack::check()?;
        cx.host.lock_table(table, mode)?;
        let number = cx.host.txn().number_for_indexes(cx.snapshot);
        let is_good = |Slot { member: Member { plan, .. }, catalog, .. }: &Slot<T>| {
            catalog.as_ref().is_some_and(|it| it.is(cx.host.catalog()))
                && !plan.is_stale()
                && plan.oldest_snapshot <= number
        };
        let place = known.unwrap_or(self.slots.len());
        if !self.slots.get(place).is_some_and(is_good) {
            let catalog = cx.host.catalog().clone();
            let Some(table) = catalog.table(table) else { return Ok(None) };
            let member = make(table, cx)?;
            self.by_table.insert(table.oid, place);
            let sees_all = catalog
                .indexes_of(table.oid)
                .map(|index| index.built_at)
                .chain(catalog.children_of(table.oid).map(|it| it.detached_at))
                .all(|at| at <= number);
            let catalog = sees_all.then_some(catalog);
            self.slots.splice(place..self.slots.len().min(place + 1), [Slot { member, catalog, is_entered: false }]);
        }
        self.slots[place].is_entered = true;
        self.entered.push(place);
        Ok(Some(place))
    }

    #[inline]
    fn at(&mut self, slot: usize) -> &mut Member<T> {
        &mut self.slots[slot].member
    }

    fn close(&mut self, close: impl Fn(&mut T)) {
        for place in self.entered.drain(..) {
            let Slot { member, is_entered, .. } = &mut self.slots[place];
            close(&mut member.part);
            member.registers.trim();
            *is_entered = false;
        }
        if self.slots.len() > KEPT_MEMBERS {
            *self = Members::default();
        }
    }
}
