//! Plans the reading and the writing of a table with its descendants.
//!
//! Such a plan names the members and nothing more. Each is locked, and gets a small plan of its own, when an execution
//! first needs it. So a statement pays only for the partitions that it touches.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Catalog, Table};
use ir::{ColumnId, Columns, Command, ComputedColumn, Expr, ExprKind, RoutedWrite, Statement, StatementKind, TableRef};
use storage::{LockMode, LockTag};
use types::{Type, Value};

use crate::analyze::{columns_of, conjuncts, is_volatile, reads};
use crate::column_set::ColumnSet;
use crate::cost::{self, Cost};
use crate::logical::Get;
use crate::partitions::PartitionMap;
use crate::physical::access::restriction::{plain_search, restrictions};
use crate::physical::{Goal, OrderKey, Path};
use crate::plan::{Family, FamilyScan, Fit, KeyMatch, KeySearch, Node, Op, Scan};
use crate::variants::Occasion;
use crate::{Host, Plan, Planner};

/// How many members are looked at to tell the size of the rest.
const SAMPLED_MEMBERS: usize = 32;

/// What estimates of a family rest on.
#[derive(Clone)]
pub(crate) struct Outline {
    pub family: Arc<Family>,
    /// The largest member that was found to have rows of its own.
    pub model: Option<Arc<Table>>,
    /// How many times the model's size the whole is.
    pub scale: f64,
}

impl Family {
    pub fn tables(&self) -> &[Arc<Table>] {
        match self {
            Family::Partitions(map) => &map.tables,
            Family::Heirs(tables) => tables,
        }
    }
}

impl FamilyScan {
    /// The places of the members that may have a row, in the order of the scan. `values` are those of the searches.
    pub fn select(&self, values: Option<&mut dyn Iterator<Item = &Value>>, found: &mut Vec<usize>) {
        found.clear();
        match (&*self.family, values) {
            (Family::Partitions(map), Some(values)) if !self.searches.is_empty() => {
                self.searches.iter().for_each(|search| map.select(search, values, found));
                found.sort_unstable();
                found.dedup();
            }
            (family, _) => found.extend(0..family.tables().len()),
        }
        if self.is_sequential && self.order[0].order.descending {
            found.reverse();
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        self.searches.iter().flat_map(KeySearch::values)
    }

    /// The columns that it reads from outside.
    pub fn inputs(&self) -> Result<Vec<ColumnId>> {
        let mut read = ColumnSet::new();
        self.conditions.iter().try_for_each(|condition| crate::analyze::add_reads(condition, &mut read))?;
        Ok((&read - &columns_of(&self.scan.source).collect()).to_vec())
    }

    /// The columns that a member must fill.
    pub fn outputs(&self) -> Vec<ColumnId> {
        let Scan { source, needed, needs_writer, .. } = &self.scan;
        let system = source.system_columns().filter(|&id| id != source.xmin || *needs_writer);
        let mut all = ColumnSet::from_iter(needed.iter().map(|&position| source.columns[position]).chain(system));
        all.extend(self.order.iter().map(|key| key.column));
        all.to_vec()
    }

    /// The plan of a member, which is locked. It has the `columns` and the `parameters` of the plan that this scan is in.
    pub fn plan_member(
        &self,
        host: &mut dyn Host,
        catalog: &Catalog,
        (columns, parameters): (&Columns, &[Type]),
        table: &Arc<Table>,
        snapshot: u64,
    ) -> Result<Plan> {
        // This plan has no variants, so it must be right for every transaction.
        let occasion = Occasion { snapshot, facts: &self.facts, has_unique_keys: false, ..Occasion::ANY };
        let mut planner = Planner::new(catalog, host, occasion, columns.clone());
        let (own, source) = (&self.scan.source, planner.columns.translate_table_ref(&self.scan.source, table));
        let source = TableRef { table_oid: own.table_oid.filter(|_| table.is_partitioned()), ..source };
        planner.use_table(&source, self.mode)?;
        let goal = Goal { order: planner.order_of(&self.order), rows: self.rows, bound: None, loops: self.loops };
        let get = Get { needed: self.needed.clone(), ..planner.get(source.clone()) };
        let path = planner.access(&get, &self.conditions, &goal)?;
        let node = planner.enforce(path, &goal)?;
        let name = |id| ComputedColumn { id, expr: Expr::constant(table.oid.into(), Type::OID) };
        let mut node =
            node.project(own.table_oid.filter(|_| source.table_oid.is_none()).map(name).into_iter().collect());
        planner.carry(&mut node, self.outputs().into_iter().collect())?;
        let plan = planner.finish(StatementKind::Select, node, self.outputs(), None)?;
        Ok(Plan { parameters: parameters.to_vec(), ..plan })
    }
}

/// The plan of a member's part in a write. Its root is that write.
pub fn plan_errand(
    host: &mut dyn Host,
    ancestor: &Arc<Table>,
    member: &Arc<Table>,
    errand: &RoutedWrite,
) -> Result<Plan> {
    let Statement { command, columns, .. } = host.bind_errand(ancestor, member, errand)?;
    let (catalog, kind, Command::Write(write)) = (host.catalog().clone(), command.kind(), command) else {
        unreachable!("an errand is a write")
    };
    let mut planner = Planner::new(&catalog, host, Occasion::ANY, columns);
    let (rel, _) = planner.build_command(Command::Write(write))?;
    let node = planner.optimize(rel, ColumnSet::new(), &Goal::ALL)?;
    planner.finish(kind, node, Vec::new(), None)
}

impl Planner<'_> {
    pub(crate) fn family(&mut self, table: &Table) -> Result<Arc<Family>> {
        if let Some(known) = self.parts.families.get(&table.oid) {
            return Ok(Arc::clone(known));
        }
        let family = if table.is_partitioned() {
            let (snapshot, detachments) =
                (self.occasion.snapshot, self.catalog.children_of(table.oid).map(|it| it.detached_at));
            self.parts.oldest_snapshot =
                detachments.filter(|&at| at <= snapshot).fold(self.parts.oldest_snapshot, u64::max);
            Family::Partitions(PartitionMap::of(self.catalog, table, snapshot)?)
        } else {
            let (own, schema_of) = (self.host.schemas(true), |table: &Table| self.catalog.schema(table.schema));
            let is_own =
                |table: &&Arc<Table>| schema_of(table).is_some_and(|it| !it.is_temporary() || own.contains(&it.name));
            Family::Heirs(self.catalog.with_descendants(table.oid).into_iter().filter(is_own).cloned().collect())
        };
        Ok(Arc::clone(self.parts.families.entry(table.oid).or_insert(Arc::new(family))))
    }

    pub(crate) fn outline(&mut self, table: &Table) -> Result<Outline> {
        if let Some(known) = self.parts.outlines.get(&table.oid) {
            return Ok(known.clone());
        }
        let (family, catalog) = (self.family(table)?, self.catalog);
        let members = family.tables();
        let sample = members.iter().step_by(members.len().div_ceil(SAMPLED_MEMBERS).max(1));
        let leaves = sample.clone().flat_map(|member| {
            if member.is_partitioned() { catalog.with_descendants(member.oid) } else { vec![member] }
        });
        let txn = self.host.txn();
        let pages = |leaf: &Table| {
            leaf.tree().and_then(|tree| txn.engine().tree(tree).ok()).map_or(0, |tree| tree.pages()).max(1)
        };
        let sized = Vec::from_iter(leaves.filter(|leaf| !leaf.is_partitioned()).map(|leaf| (pages(leaf), leaf)));
        let total =
            sized.iter().map(|it| it.0).sum::<u64>() as f64 * members.len() as f64 / sample.count().max(1) as f64;
        let mut outline = Outline { family: Arc::clone(&family), model: None, scale: 1.0 };
        // It is not worth waiting for, since the statement may never read it.
        let tag = |table: Oid| LockTag::Table { database: catalog.current_database(), table };
        if let Some(&(pages, model)) = sized.iter().max_by_key(|it| it.0)
            && txn.try_lock(tag(model.oid), LockMode::Read)
            && self.note_trees(model).is_ok()
        {
            (outline.model, outline.scale) = (Some(Arc::clone(model)), total / pages as f64);
        }
        Ok(self.parts.outlines.entry(table.oid).or_insert(outline).clone())
    }

    /// The expressions of a partitioned table's key, over a mention of it or of a descendant.
    pub(crate) fn partition_key(&mut self, parent: &Arc<Table>, row: &TableRef) -> Result<Vec<Expr>> {
        let row = self.columns.translate_table_ref(row, parent);
        Ok(self.index_terms(&parent.key_as_index(), &row)?.keys)
    }

    /// What keeps a row within a partition, at each level above it.
    pub(crate) fn fits(&mut self, row: &TableRef) -> Result<Vec<Fit>> {
        let (mut fits, mut partition) = (Vec::new(), &row.table);
        for parent in self.catalog.partition_ancestors(&row.table) {
            let map = Arc::new(PartitionMap::around(self.catalog, parent, partition)?);
            fits.push(Fit { key: self.partition_key(parent, row)?, map, partition: partition.oid });
            partition = parent;
        }
        Ok(fits)
    }

    pub(crate) fn scan_family(&mut self, get: &Get, conditions: &[Expr], goal: &Goal) -> Result<Path> {
        let table = &*get.table;
        let (Outline { family, model, scale }, own) =
            (self.outline(&table.table)?, ColumnSet::from_iter(columns_of(table)));
        let key = if table.table.is_partitioned() { self.partition_key(&table.table, table)? } else { Vec::new() };
        let (mut operands, mut handed, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for condition in conditions {
            match self.for_members(table, condition, &mut operands)? {
                Some(condition) => handed.push(condition),
                None => kept.push(condition.clone()),
            }
        }
        let searches = self.searches(table, &key, &handed)?;
        let order = goal.order.iter().map_while(OrderKey::as_sort_key);
        let mut order = Vec::from_iter(order.take_while(|key| table.columns.contains(&key.column)));
        let mut own_goal = Goal { bound: None, ..goal.with_prefix(self.order_of(&order)) };
        let (mut rows, mut cost, mut sorted) = (cost::MIN_TABLE_ROWS as f64, Cost::running(cost::DESCENT), 0);
        if let Some(model) = model {
            let row = self.columns.translate_table_ref(table, &model);
            let member = Get { needed: get.needed.clone(), ..self.get(row) };
            let path = self.access(&member, &handed, &own_goal)?;
            (rows, cost, sorted) = (path.node.rows, path.node.cost, path.sorted);
        }
        order.truncate(sorted);
        if order.is_empty() {
            own_goal = goal.unordered();
        }
        let is_point = |search: &KeySearch| {
            search.prefix.iter().filter(|it| !matches!(it, KeyMatch::AnyOf(_))).count() == key.len()
        };
        let members = if !searches.is_empty() && searches.iter().all(is_point) {
            scale.min(searches.len() as f64)
        } else {
            scale
        };
        let is_sequential = matches!(&*family, Family::Partitions(map) if map.is_ordered())
            && matches!((&key[..], &order[..]), ([key], [first, ..]) if key.kind == ExprKind::Column(first.column));
        let modes = self.parts.locks.iter().filter(|lock| lock.0 == table.table.oid).map(|lock| lock.1);
        // Members that are merged all start at once.
        let started = if order.is_empty() || is_sequential { 1.0 } else { members };
        let run = cost.run * members + cost.startup * (members - started);
        let cost = Cost { once: cost.once * members, startup: cost.startup * started, run };
        let scan = FamilyScan {
            scan: Scan::new(table.clone()),
            family,
            mode: modes.max().unwrap_or(LockMode::Read),
            operands,
            searches,
            conditions: handed,
            order,
            is_sequential,
            rows: own_goal.rows,
            loops: goal.loops,
            needed: get.needed.clone(),
            facts: self.occasion.facts.to_vec(),
        };
        let passing = rows * members * self.selectivity(&kept, &own)?;
        let node = Node::leaf(Op::FamilyScan(Box::new(scan)), rows * members, cost);
        Ok(Path { node: self.filtered(node, kept, passing)?, sorted })
    }

    /// A condition as a member can test it, if it can. The plans of members have no subplans, so those become `operands`.
    fn for_members(
        &mut self,
        table: &TableRef,
        condition: &Expr,
        operands: &mut Vec<ComputedColumn>,
    ) -> Result<Option<Expr>> {
        let own: &ColumnSet = &columns_of(table).collect();
        let (mut rewritten, mut computed, mut is_possible) = (condition.clone(), Vec::new(), !is_volatile(condition)?);
        // Elsewhere than as a side of the condition itself, a subplan may be one that must not run.
        if matches!(rewritten.kind, ExprKind::Call { .. } | ExprKind::Quantified { .. }) {
            rewritten.for_each_child_mut(&mut |side| {
                if crate::analyze::has_subquery(side)? && reads(side)?.is_disjoint(own) {
                    *side = Expr::column(self.column_of(side.clone(), &mut computed), side.ty);
                }
                Ok(())
            })?;
        }
        is_possible &= !crate::analyze::has_subquery(&rewritten)?
            && table.table_oid.is_none_or(|id| reads(&rewritten).is_ok_and(|read| !read.contains(&id)));
        operands.extend(computed.into_iter().filter(|_| is_possible));
        Ok(is_possible.then_some(rewritten))
    }

    /// One search if the conditions restrict the key, or else one for each arm of an OR that does.
    fn searches(&self, table: &TableRef, key: &[Expr], conditions: &[Expr]) -> Result<Vec<KeySearch>> {
        let search = |conditions: &[Expr]| -> Result<_> {
            let (search, used) = plain_search(key, restrictions(table, conditions, self.occasion.facts)?);
            Ok((!used.is_empty()).then_some(search))
        };
        let mut best = Vec::from_iter(search(conditions)?);
        for condition in conditions {
            if let (ExprKind::Or(arms), []) = (&condition.kind, &best[..]) {
                let arms = arms.iter().map(|arm| search(&conjuncts(arm.clone()))).collect::<Result<Option<_>>>()?;
                best = arms.unwrap_or_default();
            }
        }
        Ok(best)
    }
}
