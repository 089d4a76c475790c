//! Turns a bound statement into a plan. It knows trees only by their size.
//!
//! Expressions are readied first (`subquery`, `fold`). Then each query is flattened (`from`), its tables are given
//! access paths (`access`) and joined (`join`), and the rest of it is stacked on top (`query`, `write`). Last, `prune`
//! works out which columns each node must handle.

mod access;
mod analyze;
mod cost;
mod explain;
mod fold;
mod from;
mod join;
pub mod plan;
mod prune;
mod query;
mod subquery;
mod write;

use std::collections::{BTreeMap, HashMap};

use base::{Oid, Result, TreeId};
use catalog::{Catalog, Table};
pub use explain::explain;
use ir::{ColumnId, Columns, Command, Expr, Statement, StatementKind};
pub use plan::Plan;
use plan::{Op, Subplan};
use storage::{LockMode, Tree, Txn};
use types::Env;

/// The session, as planning and execution see it.
pub trait Host: Env {
    fn txn(&mut self) -> &mut Txn;

    fn catalog(&self) -> &Catalog;

    fn planner_settings(&self) -> Settings;

    fn work_mem_bytes(&self) -> usize;
}

/// What is switched off is still used where there is no other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub enable_seqscan: bool,
    pub enable_indexscan: bool,
    pub enable_hashjoin: bool,
    pub enable_nestloop: bool,
    pub enable_sort: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            enable_seqscan: true,
            enable_indexscan: true,
            enable_hashjoin: true,
            enable_nestloop: true,
            enable_sort: true,
        }
    }
}

/// The statement's tables must be locked.
pub fn plan(statement: Statement, catalog: &Catalog, host: &mut dyn Host) -> Result<Plan> {
    plan_for_snapshot(statement, catalog, host, u64::MAX)
}

/// Plans without the indexes that are too new for the snapshot with this number.
pub fn plan_for_snapshot(statement: Statement, catalog: &Catalog, host: &mut dyn Host, snapshot: u64) -> Result<Plan> {
    let original = Box::new(statement.clone());
    let Statement { command, columns, parameters, output: described } = statement;
    let kind = command.kind();
    let mut planner = Planner {
        catalog,
        settings: host.planner_settings(),
        host,
        snapshot,
        columns,
        replacements: HashMap::new(),
        subplans: Vec::new(),
        locks: Vec::new(),
        trees: BTreeMap::new(),
        sizes: BTreeMap::new(),
        sizes_matter: false,
        sources: 0,
        writes: false,
    };
    let (mut root, output) = match command {
        Command::Select(query) => planner.plan_query(query)?,
        Command::Insert(insert) => planner.plan_insert(insert)?,
        Command::Update(update) => planner.plan_update(update)?,
        Command::Delete(delete) => planner.plan_delete(delete)?,
    };
    prune::prune(&mut root, &mut output.iter().copied().collect())?;

    let Planner { columns: registers, subplans, locks, trees, sizes, sizes_matter, writes, .. } = planner;
    let nodes = subplans.iter().map(|subplan| &subplan.root).chain([&root]).flat_map(|root| root.descendants());
    let built_at = nodes.filter_map(|node| match &node.op {
        Op::IndexScan(_, access) => Some(access.index.built_at),
        Op::SeqScan(scan) => Some(scan.source.table.copied_at),
        _ => None,
    });
    let needs_snapshot = built_at.max().filter(|&number| number > 0).map(|number| (number, original));
    if needs_snapshot.as_ref().is_some_and(|&(oldest, _)| snapshot < oldest) {
        base::bail!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent move of a table");
    }
    let sized = sizes.keys().filter(|_| sizes_matter).map(|id| &trees[id]);
    let size_limits = sized.map(|tree| (tree.clone(), tree.pages().max(1) * cost::GROWTH_FACTOR)).collect();
    let returns_rows = kind == StatementKind::Select || !output.is_empty();
    Ok(Plan {
        kind,
        parameters,
        columns: described,
        returns_rows,
        writes,
        locks,
        root,
        output,
        subplans,
        registers,
        size_limits,
        trees,
        needs_snapshot,
    })
}

struct Planner<'a> {
    catalog: &'a Catalog,
    host: &'a mut dyn Host,
    settings: Settings,
    snapshot: u64,
    columns: Columns,
    /// What stands for each column that has no register of its own.
    replacements: HashMap<ColumnId, Expr>,
    subplans: Vec<Subplan>,
    locks: Vec<(Oid, LockMode)>,
    trees: BTreeMap<TreeId, Tree>,
    /// Estimates of rows.
    sizes: BTreeMap<TreeId, f64>,
    /// Whether a choice has rested on `sizes`.
    sizes_matter: bool,
    sources: usize,
    writes: bool,
}

impl Planner<'_> {
    fn use_table(&mut self, table: &Table, mode: LockMode) -> Result<()> {
        let Some(tree) = table.tree() else { return Ok(()) };
        if !self.locks.contains(&(table.oid, mode)) {
            self.locks.push((table.oid, mode));
            for id in self.catalog.indexes_of(table.oid).map(|index| index.tree).chain([tree]) {
                self.trees.insert(id, self.host.txn().engine().tree(id)?);
            }
        }
        Ok(())
    }

    fn table_rows(&mut self, tree: TreeId) -> Result<f64> {
        if !self.sizes.contains_key(&tree) {
            self.sizes.insert(tree, self.trees[&tree].estimate_entries()?.max(cost::MIN_TABLE_ROWS) as f64);
        }
        Ok(self.sizes[&tree])
    }
}
