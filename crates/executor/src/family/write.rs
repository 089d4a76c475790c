//! Hands each row of a write to the member that has it or is to have it.

use std::sync::Arc;

use base::{Error, Oid, Result, RowId, bail, error};
use catalog::Table;
use expr::{Program, Register};
use ir::{Errand, TableRef};
use planner::plan::{Family, Op};
use planner::{PartitionKey, PartitionMap};
use storage::{LockMode, RowLockMode, Snapshot, Verdict};
use types::Value;

use super::{Member, Members};
use crate::build::{Builder, Part};
use crate::context::Context;
use crate::hooks::RowHooks;
use crate::new_row::AncestorPolicies;
use crate::table::RowMaker;
use crate::upsert::Outcome;

/// Tells whether a row belongs in a partition, at one level above it.
pub struct Fit {
    pub key: (Program, Vec<Register>),
    pub map: Arc<PartitionMap>,
    pub partition: Oid,
}

fn key_in<'a>(columns: &[Register], registers: &'a [Value]) -> PartitionKey<'a> {
    columns.iter().map(|&column| &registers[column]).collect()
}

impl Fit {
    pub fn holds(&self, cx: &mut Context<'_>) -> Result<bool> {
        self.key.0.run(cx)?;
        Ok(self
            .map
            .find(&key_in(&self.key.1, cx.registers))
            .is_some_and(|place| self.map.tables[place].oid == self.partition))
    }
}

struct Deputy {
    part: Part,
    /// Pairs of a register of the ancestor's and one of the member's: for the new row on its way in, and on its way out.
    given: Vec<[Register; 2]>,
    returned: Vec<[Register; 2]>,
    /// Unless it routes the row further.
    table: Option<Oid>,
}

/// Has members do one kind of errand.
pub struct Delegate {
    /// The ancestor's new row.
    row: TableRef,
    errand: Errand,
    /// If so, nothing looks at the rows that are stored, and they may wait to be written together.
    batches: bool,
    members: Members<Deputy>,
}

impl Delegate {
    pub fn new(row: &TableRef, errand: Errand, batches: bool) -> Delegate {
        Delegate { row: row.clone(), errand, batches, members: Members::default() }
    }

    /// Gives the member the new row.
    fn enter(&mut self, table: Oid, cx: &mut Context<'_>) -> Result<usize> {
        let Delegate { row, errand, batches, members } = self;
        let make = |table: &Arc<Table>, cx: &mut Context<'_>| {
            let plan = Arc::new(planner::plan_errand(cx.host, &row.table, table, errand)?);
            let Op::Write(write) = &plan.root.op else { unreachable!("an errand is a write") };
            let mut builder = Builder::new(&plan, None);
            let (part, own) = builder.errand(write, *batches)?;
            let given = row.columns.iter().zip(write.delegated.iter().flat_map(|it| &it.given));
            let given = given.filter(|_| own.is_some()).map(|(theirs, ours)| [theirs.index(), ours.index()]).collect();
            let returned = own.map_or_else(Vec::new, |own| {
                let columns = (0..row.columns.len())
                    .filter_map(|at| Some((row.columns[at], own.columns[table.counterpart(&row.table, at)?])));
                columns
                    .chain(row.system_columns().zip(own.system_columns()))
                    .map(|(theirs, ours)| [theirs.index(), ours.index()])
                    .collect()
            });
            let part = Deputy {
                part,
                given,
                returned,
                table: (!table.is_partitioned() || own.is_none()).then_some(table.oid),
            };
            Ok(Member { part, registers: builder.into_registers(), plan })
        };
        let dropped =
            || error!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent drop of a table");
        let slot = members.enter(table, LockMode::RowExclusive, cx, make)?.ok_or_else(dropped)?;
        let Member { part, registers, .. } = members.at(slot);
        part.given.iter().for_each(|&[theirs, ours]| registers.values[ours] = cx.registers[theirs].clone());
        Ok(slot)
    }

    /// Has a member work on the new row, and takes the row back as the member has made it.
    ///
    /// The policies of this table (those of `maker`) and of its own ancestor must meet the row in the midst of that work,
    /// after the member's triggers. They read this plan's registers and subplans, so `work` is lent a way back to them.
    fn store<T>(
        &mut self,
        slot: usize,
        maker: Option<&RowMaker>,
        mut ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Part, Option<&mut AncestorPolicies<'_>>, &mut Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let Member { part: Deputy { part, returned, table, .. }, registers, .. } = self.members.at(slot);
        let origin = self.row.member.zip(*table);
        let take_back = |own: &mut [Value], members: &[Value]| {
            for &[theirs, ours] in &*returned {
                own[theirs] = members[ours].clone();
            }
            if let Some((register, table)) = origin {
                own[register.index()] = table.into();
            }
        };
        let is_policed = ancestor.is_some() || maker.is_some_and(|maker| !maker.policies.is_empty());
        let Context { registers: own, host, snapshot, memory, visited, subplans, commons } = cx;
        let mut check_policies = |inner: &mut Context<'_>| {
            take_back(own, inner.registers);
            let outer = &mut Context {
                registers: own,
                host: inner.host,
                snapshot: inner.snapshot,
                memory: inner.memory,
                visited: inner.visited,
                subplans,
                commons,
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
            memory,
            visited,
            subplans: &mut [],
            commons: &mut [],
        };
        let outcome = work(part, if is_policed { Some(&mut check_policies) } else { None }, inner)?;
        if !self.batches {
            take_back(own, &registers.values);
        }
        Ok(outcome)
    }

    pub fn close(&mut self) {
        self.members.close(|deputy| deputy.part.close());
    }
}

/// Finds the partition for a new row.
pub struct Router {
    pub family: Arc<Family>,
    pub key: (Program, Vec<Register>),
    pub inserts: Delegate,
    /// The slot of the member that may have rows waiting.
    pub last: Option<usize>,
}

impl Router {
    fn route(&mut self, maker: &RowMaker, cx: &mut Context<'_>) -> Result<usize> {
        maker.require_fit(cx)?;
        self.key.0.run(cx)?;
        let place = match &*self.family {
            Family::Partitions(map) => map.find(&key_in(&self.key.1, cx.registers)),
            Family::Heirs(_) => Some(0),
        };
        let Some(place) = place else { return Err(self.homeless(cx)?) };
        let slot = self.inserts.enter(self.family.tables()[place].oid, cx)?;
        if self.last != Some(slot) {
            self.flush(cx)?;
            self.last = self.inserts.batches.then_some(slot);
        }
        Ok(slot)
    }

    #[cold]
    fn homeless(&self, cx: &mut Context<'_>) -> Result<Error> {
        let table = &self.inserts.row.table;
        let error = error!(CHECK_VIOLATION, "no partition of relation \"{}\" found for row", table.name);
        let index = table.key_as_index();
        let (names, keys) = (cx.host.key_names(table, &index)?, &index.keys);
        let values = keys.iter().map(|key| key.attribute(table).1).zip(key_in(&self.key.1, cx.registers));
        let shown = crate::describe_key(&names, values, cx.host)?;
        let may_show = keys.iter().all(|key| cx.host.may_quote(table, key.column()));
        let detail = format!("Partition key of the failing row contains {}.", shown.replacen(")=(", ") = (", 1));
        Ok(crate::about_table(if may_show { error.detail(detail) } else { error }, table, cx.host))
    }

    /// False if a trigger skips the row.
    pub fn insert(
        &mut self,
        maker: &RowMaker,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<bool> {
        let slot = self.route(maker, cx)?;
        self.inserts.store(slot, Some(maker), ancestor, cx, |part, ancestor, cx| {
            let Part::Insert(inserter) = part else { unreachable!("the errand is an insert") };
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
            let Part::Upsert(attempt) = part else { unreachable!("the errand is an upsert") };
            attempt.run(lock, ancestor, cx)
        })
    }

    pub fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(slot) = self.last.take() else { return Ok(()) };
        self.inserts.members.at(slot).run(cx, |deputy, cx| match &mut deputy.part {
            Part::Insert(inserter) => inserter.flush(cx),
            _ => Ok(()),
        })
    }

    pub fn close(&mut self) {
        self.last = None;
        self.inserts.close();
    }
}

/// A foreign key to a table between a partition and the one that is updated would take the move for a delete.
fn require_movable(catalog: &catalog::Catalog, partition: Oid, updated: Oid) -> Result<()> {
    let above = catalog.table(partition).into_iter().flat_map(|table| catalog.partitioned_above(table));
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

/// An update or a delete.
pub struct FamilyChange {
    /// Say which table has the old row, and where.
    pub member: Register,
    pub row_id: Register,
    pub changes: Delegate,
    /// An update's.
    pub maker: Option<RowMaker>,
    /// What takes a row out of its partition and puts it in another, if that is allowed.
    pub moves: Option<(Delegate, Router)>,
    pub hooks: Option<Box<RowHooks>>,
    pub is_sole_writer: bool,
}

impl FamilyChange {
    /// Like [`Change::apply`](crate::write::Change::apply).
    pub fn apply(&mut self, snapshot: Option<&Snapshot>, cx: &mut Context<'_>) -> Result<Option<Verdict>> {
        let (table, id) =
            (Oid(cx.registers[self.member].as_int() as u32), RowId(cx.registers[self.row_id].as_int() as u64));
        let is_sole_writer = self.is_sole_writer;
        let change = |part: &mut Part, ancestor: Option<&mut AncestorPolicies<'_>>, cx: &mut Context<'_>| {
            let Part::Change(target, change) = part else { unreachable!("the errand is a change") };
            // A member may have more columns than its ancestor, so it reads the row for itself.
            target.load(id, snapshot, cx)?;
            change.is_sole_writer = is_sole_writer;
            let verdict = change.apply(target, snapshot, ancestor, cx)?;
            Ok((verdict, change.take_has_left()))
        };
        self.maker.iter().try_for_each(|maker| maker.compute.run(cx))?;
        let slot = self.changes.enter(table, cx)?;
        let (mut verdict, has_left) = self.changes.store(slot, self.maker.as_ref(), None, cx, change)?;
        if has_left {
            let Some(((leaves, router), maker)) = self.moves.as_mut().zip(self.maker.as_ref()) else {
                return Err(crate::upsert::cannot_move());
            };
            maker.require_fit(cx)?;
            require_movable(cx.host.catalog(), table, maker.table.oid)?;
            let slot = leaves.enter(table, cx)?;
            verdict = leaves.members.at(slot).run(cx, |deputy, cx| change(&mut deputy.part, None, cx))?.0;
            if verdict == Some(Verdict::Done) && !router.insert(maker, None, cx)? {
                return Ok(None);
            }
        }
        if verdict == Some(Verdict::Done) {
            if let Some(hooks) = &mut self.hooks {
                hooks.after_member(has_left, cx)?;
            }
            if let Some(maker) = &self.maker {
                maker.check_views(cx)?;
            }
        }
        Ok(verdict)
    }

    pub fn close(&mut self) {
        self.changes.close();
        if let Some((leaves, router)) = &mut self.moves {
            leaves.close();
            router.close();
        }
    }
}
