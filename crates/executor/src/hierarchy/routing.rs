//! Partition routing (PostgreSQL's "tuple routing", in `execPartition.c`): hands each written row to the child table that
//! holds it or is to hold it.
//!
//! An insert computes the partition key, looks it up among the bounds, and copies the row into the registers of that
//! partition's plan. A partition that is partitioned itself routes the row again. An update or a delete goes to the child
//! that the scan found the row in.
//!
//! `UPDATE sales SET day = '2025-02-01'` on a row of January's partition first tries the update there. The new row fails that
//! partition's bound, so the row is deleted from January, and inserted through the router into February.

use std::sync::Arc;

use base::{Error, Oid, Result, RowId, bail, error};
use catalog::Table;
use expr::{Program, Register};
use ir::{RoutedWrite, TableRef};
use planner::plan::{Family, Op};
use planner::{PartitionKey, PartitionMap};
use storage::{LockMode, RowLockMode, Snapshot, WriteOutcome};
use types::Value;

use super::{ChildPlan, ChildPlans};
use crate::build::{Builder, ChildWriter};
use crate::operator::Context;
use crate::write::constraints::RowMaker;
use crate::write::hooks::RowHooks;
use crate::write::pipeline::AncestorPolicies;
use crate::write::upsert::Outcome;

/// Tells whether a row belongs in a partition, at one level above it.
pub struct PartitionCheck {
    /// Computes the partition key into the registers `key`.
    pub compute_key: Program,
    pub key: Vec<Register>,
    pub map: Arc<PartitionMap>,
    pub partition: Oid,
}

fn key_in<'a>(columns: &[Register], registers: &'a [Value]) -> PartitionKey<'a> {
    columns.iter().map(|&column| &registers[column]).collect()
}

impl PartitionCheck {
    pub fn holds(&self, cx: &mut Context<'_>) -> Result<bool> {
        self.compute_key.run(cx)?;
        Ok(self
            .map
            .find(&key_in(&self.key, cx.registers))
            .is_some_and(|place| self.map.tables[place].oid == self.partition))
    }
}

/// Where the parent's plan and the child's plan keep the same column.
#[derive(Clone, Copy)]
struct RegisterPair {
    parent: Register,
    child: Register,
}

struct RoutedChild {
    part: ChildWriter,
    /// The registers that carry the new row from the parent to the child, and back once the child has completed it.
    given: Vec<RegisterPair>,
    returned: Vec<RegisterPair>,
    /// The child's OID, or `None` if it routes the row further.
    table: Option<Oid>,
}

/// Sends one kind of routed write to the children of a table.
pub struct Dispatcher {
    /// The ancestor's new row.
    row: TableRef,
    routed_write: RoutedWrite,
    /// Whether rows may wait to be written together. Nothing then looks at the rows that are stored.
    batches: bool,
    /// Whether a child may put off deleting its index entries.
    pub defers_entries: bool,
    children: ChildPlans<RoutedChild>,
}

impl Dispatcher {
    pub fn new(row: &TableRef, routed_write: RoutedWrite, batches: bool) -> Dispatcher {
        Dispatcher { row: row.clone(), routed_write, batches, defers_entries: false, children: ChildPlans::default() }
    }

    /// Locks and plans the child if need be, copies the new row into its registers, and gives its slot.
    fn enter(&mut self, table: Oid, cx: &mut Context<'_>) -> Result<usize> {
        let Dispatcher { row, routed_write, batches, defers_entries, children } = self;
        let make = |_: &_, table: &Arc<Table>, cx: &mut Context<'_>| {
            let plan = Arc::new(planner::plan_errand(cx.host, &row.table, table, routed_write)?);
            let Op::Write(write) = &plan.root.op else { unreachable!("an errand is a write") };
            let mut builder = Builder::new(&plan, None);
            let (mut part, own) = builder.child_writer(write, *batches)?;
            if let (ChildWriter::Change(_, change), true) = (&mut part, *defers_entries && !plan.looks_back) {
                change.defer_entries();
            }
            let given = row.columns.iter().zip(write.delegated.iter().flat_map(|it| &it.parent_columns));
            let pair = |parent: ir::ColumnId, child: ir::ColumnId| RegisterPair {
                parent: parent.index(),
                child: child.index(),
            };
            let given =
                if own.is_some() { given.map(|(&parent, &child)| pair(parent, child)).collect() } else { Vec::new() };
            let returned = own.map_or_else(Vec::new, |own| {
                let columns = (0..row.columns.len())
                    .filter_map(|at| Some((row.columns[at], own.columns[table.corresponding_column(&row.table, at)?])));
                columns
                    .chain(row.system_columns().zip(own.system_columns()))
                    .map(|(parent, child)| pair(parent, child))
                    .collect()
            });
            let part = RoutedChild {
                part,
                given,
                returned,
                table: (!table.is_partitioned() || own.is_none()).then_some(table.oid),
            };
            Ok(ChildPlan { part, registers: builder.into_registers(), plan })
        };
        let dropped =
            || error!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent drop of a table");
        let slot = children.enter(table, LockMode::RowExclusive, cx, make)?.ok_or_else(dropped)?;
        let ChildPlan { part, registers, .. } = children.at(slot);
        for pair in &part.given {
            registers.values[pair.child] = cx.registers[pair.parent].clone();
        }
        Ok(slot)
    }

    /// Has a child work on the new row, and takes the row back as the child has left it.
    ///
    /// The policies of this table (those of `maker`) and of its own ancestor must meet the row in the midst of that work,
    /// after the child's triggers. They read this plan's registers and subplans, so `work` is lent a way back to them.
    fn store<T>(
        &mut self,
        slot: usize,
        maker: Option<&RowMaker>,
        mut ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut ChildWriter, Option<&mut AncestorPolicies<'_>>, &mut Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let ChildPlan { part: RoutedChild { part, returned, table, .. }, registers, .. } = self.children.at(slot);
        let origin = self.row.table_oid.zip(*table);
        let take_back = |own: &mut [Value], children: &[Value]| {
            for pair in &*returned {
                own[pair.parent] = children[pair.child].clone();
            }
            if let Some((register, table)) = origin {
                own[register.index()] = table.into();
            }
        };
        let has_policies = ancestor.is_some() || maker.is_some_and(|maker| !maker.policies.is_empty());
        let Context { registers: own, host, snapshot, catalog, memory, visited, subplans, ctes } = cx;
        let mut check_policies = |inner: &mut Context<'_>| {
            take_back(own, inner.registers);
            let outer = &mut Context {
                registers: own,
                host: inner.host,
                snapshot: inner.snapshot,
                catalog: inner.catalog,
                memory: inner.memory,
                visited: inner.visited,
                subplans,
                ctes,
            };
            if let Some(maker) = maker {
                maker.check_policies(outer)?;
            }
            ancestor.as_mut().map_or(Ok(()), |check_policies| check_policies(outer))
        };
        let inner = &mut Context {
            registers: &mut registers.values,
            host: *host,
            snapshot,
            catalog: *catalog,
            memory,
            visited,
            subplans: &mut [],
            ctes: &mut [],
        };
        let outcome = work(part, if has_policies { Some(&mut check_policies) } else { None }, inner)?;
        if !self.batches {
            take_back(own, &registers.values);
        }
        Ok(outcome)
    }

    pub fn close(&mut self) {
        self.children.close(|child| child.part.close());
    }
}

/// Finds the partition for a new row.
pub struct Router {
    pub hierarchy: Arc<Family>,
    /// Computes the partition key into the registers `key`.
    pub compute_key: Program,
    pub key: Vec<Register>,
    pub inserts: Dispatcher,
    /// The slot of the child that may have a batch of rows waiting.
    pub last: Option<usize>,
}

impl Router {
    fn route(&mut self, maker: &RowMaker, cx: &mut Context<'_>) -> Result<usize> {
        maker.require_within_bounds(cx)?;
        self.compute_key.run(cx)?;
        let place = match &*self.hierarchy {
            Family::Partitions(map) => map.find(&key_in(&self.key, cx.registers)),
            Family::Heirs(_) => Some(0),
        };
        let Some(place) = place else { return Err(self.no_partition_error(cx)?) };
        let slot = self.inserts.enter(self.hierarchy.tables()[place].oid, cx)?;
        if self.last != Some(slot) {
            self.flush(cx)?;
            self.last = self.inserts.batches.then_some(slot);
        }
        Ok(slot)
    }

    #[cold]
    fn no_partition_error(&self, cx: &mut Context<'_>) -> Result<Error> {
        let table = &self.inserts.row.table;
        let error = error!(CHECK_VIOLATION, "no partition of relation \"{}\" found for row", table.name);
        let index = table.key_as_index();
        let (names, keys) = (cx.host.key_names(table, &index)?, &index.keys);
        let values = keys.iter().map(|key| key.attribute(table).1).zip(key_in(&self.key, cx.registers));
        let shown = crate::describe_key(&names, values, cx.host)?;
        let may_show = keys.iter().all(|key| cx.host.may_show_column(table, key.column()));
        let detail = format!("Partition key of the failing row contains {}.", shown.replacen(")=(", ") = (", 1));
        Ok(crate::with_table_fields(if may_show { error.detail(detail) } else { error }, table, cx.host))
    }

    /// Inserts the current row into its partition. False if a trigger skips the row.
    pub fn insert(
        &mut self,
        maker: &RowMaker,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<bool> {
        let slot = self.route(maker, cx)?;
        self.inserts.store(slot, Some(maker), ancestor, cx, |part, ancestor, cx| {
            let ChildWriter::Insert(inserter) = part else { unreachable!("the errand is an insert") };
            inserter.insert(ancestor, cx)
        })
    }

    pub fn attempt(
        &mut self,
        maker: &RowMaker,
        lock: Option<RowLockMode>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Outcome> {
        let slot = self.route(maker, cx)?;
        self.inserts.store(slot, Some(maker), ancestor, cx, |part, ancestor, cx| {
            let ChildWriter::Upsert(attempt) = part else { unreachable!("the errand is an upsert") };
            attempt.run(lock, ancestor, cx)
        })
    }

    pub fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(slot) = self.last.take() else { return Ok(()) };
        self.inserts.children.at(slot).run(cx, |child, cx| match &mut child.part {
            ChildWriter::Insert(inserter) => inserter.flush(cx),
            _ => Ok(()),
        })
    }

    pub fn close(&mut self) {
        self.last = None;
        self.inserts.close();
    }
}

/// Refuses to move a row if a foreign key refers to a table between its partition and the updated table. That key would take
/// the move for a delete.
fn require_movable(catalog: &catalog::Catalog, partition: Oid, updated: Oid) -> Result<()> {
    let above = catalog.table(partition).into_iter().flat_map(|table| catalog.partition_ancestors(table));
    if let Some(between) =
        above.take_while(|it| it.oid != updated).find(|it| catalog.references_to(it.oid).next().is_some())
    {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot move a row out of \"{}\", which a foreign key refers to directly",
            between.name
        );
    }
    Ok(())
}

/// An update or a delete on a table hierarchy.
pub struct HierarchyChange {
    /// The registers that say which child has the old row, and under which id.
    pub member: Register,
    pub row_id: Register,
    pub changes: Dispatcher,
    /// Computes and checks the new row. A delete has none.
    pub maker: Option<RowMaker>,
    /// What takes a row out of its partition and puts it in another, if that is allowed.
    pub moves: Option<(Dispatcher, Router)>,
    pub hooks: Option<Box<RowHooks>>,
    pub is_sole_writer: bool,
    /// The slot of the child that changed the last row. Only that one can have work left, so a trigger of another finds all in order.
    pub last: Option<usize>,
}

impl HierarchyChange {
    /// Like [`Change::apply`](crate::write::Change::apply).
    pub fn apply(&mut self, snapshot: Option<&Snapshot>, cx: &mut Context<'_>) -> Result<Option<WriteOutcome>> {
        let table = Oid(cx.registers[self.member].as_int() as u32);
        let id = RowId(cx.registers[self.row_id].as_int() as u64);
        let is_sole_writer = self.is_sole_writer;
        let change = |part: &mut ChildWriter, ancestor: Option<&mut AncestorPolicies<'_>>, cx: &mut Context<'_>| {
            let ChildWriter::Change(target, change) = part else { unreachable!("the errand is a change") };
            // A child may have more columns than its ancestor, so it reads the row for itself.
            target.load(id, snapshot, cx)?;
            change.is_sole_writer = is_sole_writer;
            let verdict = change.apply(target, snapshot, ancestor, cx)?;
            Ok((verdict, change.take_must_move()))
        };
        if let Some(maker) = &self.maker {
            maker.compute.run(cx)?;
        }
        let slot = self.changes.enter(table, cx)?;
        if self.last != Some(slot) {
            self.finish(cx)?;
            self.last = Some(slot);
        }
        let (mut verdict, must_move) = self.changes.store(slot, self.maker.as_ref(), None, cx, change)?;
        if must_move {
            let Some(((leaves, router), maker)) = self.moves.as_mut().zip(self.maker.as_ref()) else {
                return Err(crate::write::upsert::cannot_move());
            };
            maker.require_within_bounds(cx)?;
            require_movable(cx.host.catalog(), table, maker.table.oid)?;
            let slot = leaves.enter(table, cx)?;
            verdict = leaves.children.at(slot).run(cx, |child, cx| change(&mut child.part, None, cx))?.0;
            if verdict == Some(WriteOutcome::Done) && !router.insert(maker, None, cx)? {
                return Ok(None);
            }
        }
        if verdict == Some(WriteOutcome::Done) {
            if let Some(hooks) = &mut self.hooks {
                hooks.after_child(must_move, cx)?;
            }
            if let Some(maker) = &self.maker {
                maker.check_views(cx)?;
            }
        }
        Ok(verdict)
    }

    /// Like [`Change::finish`](crate::write::Change::finish).
    pub fn finish(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(slot) = self.last.take() else { return Ok(()) };
        self.changes.children.at(slot).run(cx, |child, cx| match &mut child.part {
            ChildWriter::Change(_, change) => change.finish(cx),
            _ => Ok(()),
        })
    }

    pub fn close(&mut self) {
        self.last = None;
        self.changes.close();
        if let Some((leaves, router)) = &mut self.moves {
            leaves.close();
            router.close();
        }
    }
}
