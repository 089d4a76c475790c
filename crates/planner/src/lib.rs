//! Turns a bound statement into a plan. It knows trees only by their size and by samples of their rows.
//!
//! Expressions are readied first (`subquery`, `fold`). Then each query is flattened (`from`), its tables are given
//! access paths (`access`) and joined (`join`, `search`), and the rest of it is stacked on top (`query`, `group`,
//! `window`, `write`). Last, `prune` works out which columns each node must handle.
//!
//! A plan is right for any arguments. Where they could make another one better, it has `variants`.

mod access;
mod analyze;
mod cost;
mod derived;
mod estimate;
mod explain;
mod family;
mod fold;
mod from;
mod group;
mod implied;
mod index;
mod inverted;
mod join;
mod lazy;
mod mixed_times;
mod partitions;
pub mod plan;
mod policy;
mod prune;
mod pushdown;
mod query;
mod search;
mod set_operation;
mod statistics;
mod subquery;
mod summary;
mod variants;
mod window;
mod with;
mod write;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use analyze::reads;
use base::{Oid, Result, TreeId};
use catalog::{Catalog, Index, Table, TransactionAccess};
pub use explain::{
    Format, Markup, Measure, Measures, MemberMeasures, Options as ExplainOptions, Serialization, explain,
};
pub use family::plan_errand;
pub use fold::fold;
use ir::{ColumnId, Columns, Command, Expr, IndexExprs, Statement, StatementKind, TableRef};
pub use partitions::{Key as PartitionKey, PartitionMap, compare_ends};
pub use plan::Plan;
use plan::{CommonPlan, Node, Op, Subplan};
pub use statistics::forget_statistics;
use storage::{LockMode, Tree};
use variants::{Fact, Guard, Occasion, Variants};

/// The session, as planning and execution see it.
pub trait Host: TransactionAccess {
    fn planner_settings(&self) -> Settings;

    fn work_mem_bytes(&self) -> usize;

    /// Binds what an index holds, over the mention `row` of its table.
    fn index_terms(&mut self, columns: &mut Columns, index: &Index, row: &TableRef) -> Result<IndexExprs>;

    /// Binds the columns of a mention of a table that are computed when they are read.
    fn virtual_columns(&mut self, columns: &mut Columns, row: &TableRef) -> Result<Vec<ir::ComputedColumn>>;

    fn bind_errand(
        &mut self,
        ancestor: &Arc<Table>,
        member: &Arc<Table>,
        errand: &ir::RoutedWrite,
    ) -> Result<Statement>;
}

/// What is switched off is still used where there is no other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub enable_seqscan: bool,
    pub enable_indexscan: bool,
    pub enable_indexonlyscan: bool,
    pub enable_hashjoin: bool,
    pub enable_mergejoin: bool,
    pub enable_nestloop: bool,
    pub enable_sort: bool,
}

/// The statement's tables must be locked.
pub fn plan(statement: Statement, catalog: &Catalog, host: &mut dyn Host) -> Result<Plan> {
    plan_for(statement, catalog, host, Occasion::ANY)
}

fn plan_for(statement: Statement, catalog: &Catalog, host: &mut dyn Host, occasion: Occasion<'_>) -> Result<Plan> {
    let original = statement.clone();
    let Statement { command, columns, parameters, output: described, views, permission_error: denial } = statement;
    let (kind, mut planner) = (command.kind(), Planner::new(catalog, host, occasion, columns));
    planner.parts.locks.extend(views.into_iter().map(|view| (view, LockMode::Read)));
    let (root, output) = planner.plan_command(command)?;
    Ok(Plan { parameters, columns: described, denial, ..planner.finish(kind, root, output, Some(original))? })
}

struct Planner<'a> {
    catalog: &'a Catalog,
    host: &'a mut dyn Host,
    settings: Settings,
    occasion: Occasion<'a>,
    columns: Columns,
    parts: Parts,
}

/// What planning gathers as it goes.
#[derive(Default)]
struct Parts {
    /// Whether the query whose FROM is being taken apart makes other rows of those that it reads.
    is_summarizing: bool,
    /// The oldest snapshot for which all the partitions that were left out are detached.
    last_detachment: u64,
    /// What stands for each column that has no register of its own.
    replacements: HashMap<ColumnId, Expr>,
    /// The expression of each virtual column. Unlike a replacement, it has not been prepared.
    virtual_columns: HashMap<ColumnId, Expr>,
    /// The entries of WITH, by their numbers.
    common_tables: HashMap<usize, with::Common>,
    /// Every mention of a table so far.
    tables: Vec<TableRef>,
    families: BTreeMap<Oid, Arc<plan::Family>>,
    outlines: BTreeMap<Oid, family::Outline>,
    subplans: Vec<Subplan>,
    commons: Vec<CommonPlan>,
    locks: Vec<(Oid, LockMode)>,
    trees: BTreeMap<TreeId, Tree>,
    /// Estimates of rows.
    sizes: BTreeMap<TreeId, f64>,
    /// Whether a choice has rested on `sizes`.
    sizes_matter: bool,
    guards: Vec<Guard>,
    questions: Vec<Fact>,
    decisive_arguments: Vec<usize>,
    sources: usize,
    writes: bool,
    changes_rows: bool,
    reacts: bool,
    looks_back: bool,
    lacks_arbiter: bool,
}

impl<'a> Planner<'a> {
    fn new(catalog: &'a Catalog, host: &'a mut dyn Host, occasion: Occasion<'a>, columns: Columns) -> Self {
        Planner { catalog, settings: host.planner_settings(), host, occasion, columns, parts: Parts::default() }
    }

    /// With the `statement` that it is for, the plan can have variants.
    fn finish(
        self,
        kind: StatementKind,
        mut root: Node,
        output: Vec<ColumnId>,
        statement: Option<Statement>,
    ) -> Result<Plan> {
        self.prune(&mut root, output.iter().copied().collect())?;
        let Parts {
            subplans,
            commons,
            locks,
            trees,
            sizes,
            sizes_matter,
            writes,
            changes_rows,
            reacts,
            mut looks_back,
            guards,
            questions,
            decisive_arguments,
            ..
        } = self.parts;
        let roots = subplans.iter().map(|subplan| &subplan.root).chain(commons.iter().flat_map(|common| &common.root));
        let (mut oldest_snapshot, mut families) = (self.parts.last_detachment, Vec::new());
        for node in roots.chain([&root]).flat_map(Node::descendants) {
            match &node.op {
                Op::IndexScan(_, access) => oldest_snapshot = access.index.built_at.max(oldest_snapshot),
                Op::InvertedScan(_, access) => oldest_snapshot = access.index.built_at.max(oldest_snapshot),
                Op::SummaryScan(_, access) => oldest_snapshot = access.index.built_at.max(oldest_snapshot),
                Op::FamilyScan(family) => families.push(plan::FamilyScan::clone(family)),
                Op::Aggregate(node) => looks_back |= node.calls.iter().any(|call| analyze::is_routine(call.aggregate)),
                Op::Window(node) => looks_back |= node.calls.iter().any(|call| analyze::is_routine(call.function)),
                _ => {}
            }
        }
        let lazy_columns = lazy::lazy_columns(&root, &subplans, &commons, &trees);
        let tables = trees.values().filter(|tree| tree.options().kind == storage::TreeKind::Table);
        let without_large_values = tables.filter(|tree| !tree.may_have_large_values()).cloned().collect();
        let sized = sizes.keys().filter(|_| sizes_matter).map(|id| &trees[id]);
        Ok(Plan {
            kind,
            parameters: Vec::new(),
            columns: Vec::new(),
            returns_rows: kind == StatementKind::Select || !output.is_empty(),
            writes,
            changes_rows,
            reacts,
            looks_back,
            lacks_arbiter: self.parts.lacks_arbiter,
            denial: None,
            locks,
            families,
            root,
            output,
            subplans,
            commons,
            registers: self.columns,
            size_limits: sized.map(|tree| (tree.clone(), tree.pages().max(1) * cost::GROWTH_FACTOR)).collect(),
            lazy_columns,
            without_large_values,
            trees,
            variants: statement
                .and_then(|statement| Variants::new(statement, oldest_snapshot, guards, questions, decisive_arguments)),
            oldest_snapshot,
        })
    }

    fn plan_command(&mut self, command: Command) -> Result<(Node, Vec<ColumnId>)> {
        match command {
            Command::Select(query) => self.plan_query(*query),
            Command::Write(write) => self.plan_write(*write),
        }
    }

    fn use_table(&mut self, mention: &TableRef, mode: LockMode) -> Result<()> {
        if mention.table.tree().is_some() {
            self.parts.tables.push(mention.clone());
            if !self.parts.locks.contains(&(mention.table.oid, mode)) {
                self.parts.locks.push((mention.table.oid, mode));
                self.note_trees(&mention.table)?;
            }
        }
        Ok(())
    }

    /// Has each virtual column of a mention stand for its expression. `nullable` if an outer join can null the row.
    fn use_virtual_columns(&mut self, mention: &TableRef, nullable: bool) -> Result<()> {
        if !mention.table.columns.iter().any(catalog::Column::is_virtual) {
            return Ok(());
        }
        let is_present = self.columns.read(mention.row_id).is_null().negated();
        for ir::ComputedColumn { id, expr } in self.host.virtual_columns(&mut self.columns, mention)? {
            self.parts.virtual_columns.insert(id, if nullable { expr.only_if(is_present.clone()) } else { expr });
        }
        Ok(())
    }

    fn note_trees(&mut self, table: &Table) -> Result<()> {
        for id in self
            .catalog
            .indexes_of(table.oid)
            .filter(|index| index.is_maintained() && !index.awaits_rebuild(table))
            .flat_map(|index| index.trees())
            .chain(table.tree())
        {
            self.parts.trees.insert(id, self.host.txn().engine().tree(id)?);
        }
        Ok(())
    }

    /// Those of its descendants too, if it stands for them.
    fn mention_rows(&mut self, mention: &TableRef) -> Result<f64> {
        match mention.table_oid.map(|_| self.outline(&mention.table)).transpose()? {
            Some(family::Outline { model: Some(model), scale, .. }) => Ok(self.table_rows(&model)? * scale),
            _ => self.table_rows(&mention.table),
        }
    }

    fn table_rows(&mut self, table: &Table) -> Result<f64> {
        let Some(tree) = table.tree() else { return Ok(cost::VIRTUAL_TABLE_ROWS) };
        let Parts { sizes, trees, .. } = &mut self.parts;
        Ok(*match sizes.entry(tree) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(trees[&tree].estimate_entries()?.max(cost::MIN_TABLE_ROWS) as f64),
        })
    }

    /// The column that holds `expr`: itself if it is one, or else a new one that is added to `computed`.
    fn column_of(&mut self, expr: Expr, computed: &mut Vec<ir::ComputedColumn>) -> ColumnId {
        if let ir::ExprKind::Column(id) = expr.kind {
            return id;
        }
        let id = self.columns.add("key", expr.ty);
        computed.push(ir::ComputedColumn { id, expr });
        id
    }
}

/// A built-in function that plans are made of.
fn builtin(name: &str, args: &[types::Type]) -> &'static functions::Function {
    let overloads = functions::functions(name).iter().chain(functions::operators(name));
    overloads.copied().find(|function| function.args == args).expect("the function is built in")
}

fn call(name: &str, args: Vec<Expr>) -> Expr {
    let function = builtin(name, &args.iter().map(|arg| arg.ty.without_typmod()).collect::<Vec<_>>());
    Expr::new(ir::ExprKind::Call { function, args }, function.result)
}
