//! Reads and writes a table hierarchy: a partitioned table, or a parent with inheritance children.
//!
//! The statement's plan only names the children. Each child is locked and planned when an execution first needs it, and has
//! registers of its own. So a statement that touches one partition of a thousand pays for one.

mod routing;
mod scan;

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Catalog, Table};
use expr::Registers;
use foldhash::HashMap;
use planner::Plan;
pub use routing::{Dispatcher, HierarchyChange, PartitionCheck, Router};
pub use scan::{HierarchyScan, Pruner};
use storage::LockMode;

use crate::operator::Context;

/// If more child plans than this are cached when an execution ends, all are dropped.
const KEPT_CHILDREN: usize = 4096;

/// One child table's plan and registers. `T` is the operator or the writer that runs the plan.
pub struct ChildPlan<T> {
    part: T,
    plan: Arc<Plan>,
    registers: Registers,
}

impl<T> ChildPlan<T> {
    #[inline]
    fn run<R>(&mut self, cx: &mut Context<'_>, work: impl FnOnce(&mut T, &mut Context<'_>) -> R) -> R {
        let registers = &mut self.registers.values;
        let subplans = &mut [];
        let ctes = &mut [];
        work(
            &mut self.part,
            &mut Context {
                registers,
                host: cx.host,
                snapshot: cx.snapshot,
                catalog: cx.catalog,
                memory: cx.memory,
                visited: cx.visited,
                subplans,
                ctes,
            },
        )
    }
}

struct Slot<T> {
    child: ChildPlan<T>,
    /// The catalog that the child was planned for. `None` if the plan must not be reused, because an index or a detachment
    /// was too new for the snapshot.
    catalog: Option<Catalog>,
    /// Whether this execution has locked the child.
    is_entered: bool,
}

struct ChildPlans<T> {
    slots: Vec<Slot<T>>,
    by_table: HashMap<Oid, usize>,
    entered: Vec<usize>,
}

impl<T> Default for ChildPlans<T> {
    fn default() -> Self {
        ChildPlans { slots: Vec::new(), by_table: HashMap::default(), entered: Vec::new() }
    }
}

impl<T> ChildPlans<T> {
    /// Locks a child, plans it with `make` unless its cached plan still holds, and gives its slot. `None` if it has been
    /// dropped.
    fn enter(
        &mut self,
        table: Oid,
        mode: LockMode,
        cx: &mut Context<'_>,
        make: impl FnOnce(&Catalog, &Arc<Table>, &mut Context<'_>) -> Result<ChildPlan<T>>,
    ) -> Result<Option<usize>> {
        let known = self.by_table.get(&table).copied();
        if known.is_some_and(|slot| self.slots[slot].is_entered) {
            return Ok(known);
        }
        base::stack::check()?;
        cx.host.lock_table(table, mode)?;
        let number = cx.host.txn().number_for_indexes(cx.snapshot);
        // A child that is only read may have been altered since the statement began.
        let catalog = cx.catalog.filter(|_| mode == LockMode::Read).unwrap_or(cx.host.catalog());
        let is_good = |Slot { child: ChildPlan { plan, .. }, catalog: planned_for, .. }: &Slot<T>| {
            planned_for.as_ref().is_some_and(|it| it.is(catalog)) && !plan.is_stale() && plan.oldest_snapshot <= number
        };
        let slot = known.unwrap_or(self.slots.len());
        if !self.slots.get(slot).is_some_and(is_good) {
            let catalog = catalog.clone();
            let Some(table) = catalog.table(table) else { return Ok(None) };
            let child = make(&catalog, table, cx)?;
            self.by_table.insert(table.oid, slot);
            let sees_all = catalog
                .indexes_of(table.oid)
                .map(|index| index.built_at)
                .chain(catalog.children_of(table.oid).map(|it| it.detached_at))
                .all(|at| at <= number);
            let catalog = sees_all.then_some(catalog);
            self.slots.splice(slot..self.slots.len().min(slot + 1), [Slot { child, catalog, is_entered: false }]);
        }
        self.slots[slot].is_entered = true;
        self.entered.push(slot);
        Ok(Some(slot))
    }

    #[inline]
    fn at(&mut self, slot: usize) -> &mut ChildPlan<T> {
        &mut self.slots[slot].child
    }

    fn close(&mut self, close: impl Fn(&mut T)) {
        for slot in self.entered.drain(..) {
            let Slot { child, is_entered, .. } = &mut self.slots[slot];
            close(&mut child.part);
            child.registers.trim();
            *is_entered = false;
        }
        if self.slots.len() > KEPT_CHILDREN {
            *self = ChildPlans::default();
        }
    }
}
