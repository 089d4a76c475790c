//! Turns a bound statement into a plan. It knows trees only by their size and by samples of their rows.
//!
//! 1. `logical` builds a tree of relational operators, through the constructors of `rewrite`, which push conditions down,
//!    turn subqueries into joins and simplify those.
//! 2. `physical` chooses access paths, an order of joins and the other operators, by the `cost` of the rows that `estimate`
//!    expects. Last, it works out which columns each node must carry.
//!
//! The [`plan`](mod@plan) names operators and columns, and says nothing of how the executor moves rows between them. It is
//! right for any arguments. Where they could make another one better, it has `variants`.

mod analyze;
mod column_set;
mod cost;
mod estimate;
mod explain;
mod family;
mod fold;
mod implied;
mod lazy;
mod logical;
mod mixed_times;
mod partitions;
mod physical;
pub mod plan;
mod plan_columns;
mod rewrite;
mod switches;
mod variants;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

pub use analyze::reads;
use base::{Oid, Result, TreeId};
use catalog::{Catalog, Index, Table, TransactionAccess};
pub use column_set::ColumnSet;
pub use estimate::sketch::analyze_table;
pub use estimate::summary::{ColumnSummary, VisibleSample};
pub use explain::{
    Format, Markup, Measure, Measures, MemberMeasures, Options as ExplainOptions, Serialization, explain,
};
pub use family::plan_errand;
pub use fold::fold;
use ir::{ColumnId, Columns, Command, Expr, IndexExprs, Statement, StatementKind, TableRef};
use logical::Rel;
pub use partitions::{Key as PartitionKey, PartitionMap, compare_ends};
use physical::Goal;
pub use plan::Plan;
use plan::{CommonPlan, Node, Op, Subplan};
use storage::{LockMode, Tree};
pub use switches::{Rule, RuleSet, Settings};
use variants::{Occasion, Sensitivities, Variants};

/// The session, as planning and execution see it.
pub trait Host: TransactionAccess {
    fn planner_settings(&self) -> Settings;

    fn work_mem_bytes(&self) -> usize;

    /// While it is quiet, notices are dropped. Says whether it was.
    fn set_quiet(&mut self, is_quiet: bool) -> bool;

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

/// The statement's tables must be locked.
pub fn plan(statement: Statement, catalog: &Catalog, host: &mut dyn Host) -> Result<Plan> {
    plan_for(statement, catalog, host, Occasion::ANY)
}

fn plan_for(statement: Statement, catalog: &Catalog, host: &mut dyn Host, occasion: Occasion<'_>) -> Result<Plan> {
    let original = statement.clone();
    let Statement { command, columns, parameters, output: described, views, permission_error: denial, is_for_cursor } =
        statement;
    let (kind, mut planner) = (command.kind(), Planner::new(catalog, host, occasion, columns));
    planner.parts.locks.extend(views.into_iter().map(|view| (view, LockMode::Read)));
    planner.parts.is_denied = denial.is_some();
    let (rel, output) = planner.build_command(command)?;
    let mut root = planner.optimize(rel.clone(), output.iter().collect(), &Goal::ALL)?;
    if is_for_cursor && root.cost.total() > root.cost.run {
        let goal = Goal { rows: Some((root.rows * cost::CURSOR_SHARE).max(1.0)), ..Goal::ALL };
        root = planner.optimize(rel, output.iter().collect(), &goal)?;
    }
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
    /// The oldest snapshot for which the partitions that were left out are detached, and the keys that were relied on hold.
    oldest_snapshot: u64,
    relies_on_keys: bool,
    /// The parameters that the plan may take as constants.
    constants: BTreeMap<usize, types::Value>,
    /// What stands for each column that has no register of its own.
    replacements: HashMap<ColumnId, Expr>,
    /// The expression of each virtual column. Unlike a replacement, it has not been prepared.
    virtual_columns: HashMap<ColumnId, Expr>,
    /// What each column that is not a table's is computed from, for estimates. Of a union, that is the first branch.
    definitions: HashMap<ColumnId, Expr>,
    /// The columns that are more than copies of other columns or constants.
    computed: ColumnSet,
    /// The columns below a security barrier.
    screened: ColumnSet,
    /// Whether the user may not read what the statement does. No row is then looked at.
    is_denied: bool,
    /// For a table, the oldest snapshot for which its constraints hold, and those of its partitions.
    constrained_at: BTreeMap<Oid, u64>,
    /// The entries of WITH, by their numbers.
    common_tables: HashMap<usize, logical::with::Common>,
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
    /// By the index, and the row id of the mention.
    index_terms: BTreeMap<(Oid, ColumnId), Rc<IndexExprs>>,
    trials: estimate::Trials,
    sensitivities: Sensitivities,
    /// How many operators have been planned.
    effort: usize,
    /// Whether an alternative of this kind is being planned, which is then not tried again within itself.
    is_skipping: bool,
    is_eager: bool,
    sources: usize,
    writes: bool,
    changes_rows: bool,
    reacts: bool,
    looks_back: bool,
    lacks_arbiter: bool,
}

impl<'a> Planner<'a> {
    fn new(catalog: &'a Catalog, host: &'a mut dyn Host, occasion: Occasion<'a>, columns: Columns) -> Self {
        let mut parts = Parts::default();
        for fact in occasion.facts {
            if let variants::Fact::Equals(number, value) = fact {
                parts.constants.insert(*number, value.clone());
            }
        }
        Planner { catalog, settings: host.planner_settings(), host, occasion, columns, parts }
    }

    /// With the `statement` that it is for, the plan can have variants.
    fn finish(
        self,
        kind: StatementKind,
        root: Node,
        output: Vec<ColumnId>,
        statement: Option<Statement>,
    ) -> Result<Plan> {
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
            mut sensitivities,
            relies_on_keys,
            ..
        } = self.parts;
        let roots = subplans.iter().map(|subplan| &subplan.root).chain(commons.iter().flat_map(|common| &common.root));
        let (mut oldest_snapshot, mut families) = (self.parts.oldest_snapshot, Vec::new());
        for node in roots.chain([&root]).flat_map(Node::descendants) {
            sensitivities.note(node);
            match &node.op {
                Op::IndexScan(_, access) => oldest_snapshot = access.index.built_at.max(oldest_snapshot),
                Op::InvertedScan(_, all) => {
                    oldest_snapshot = all.iter().map(|it| it.index.built_at).fold(oldest_snapshot, u64::max)
                }
                Op::ExclusionScan(_, access) => oldest_snapshot = access.index.built_at.max(oldest_snapshot),
                Op::SummaryScan(_, access) => oldest_snapshot = access.index.built_at.max(oldest_snapshot),
                Op::FamilyScan(family) => families.push(plan::FamilyScan::clone(family)),
                Op::Aggregate(node) => looks_back |= node.calls.iter().any(|call| analyze::is_routine(call.aggregate)),
                Op::Window(node) => looks_back |= node.calls.iter().any(|call| analyze::is_routine(call.function)),
                _ => {}
            }
        }
        let cost = root.cost.total();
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
            shape: sensitivities.shape(),
            variants: statement.and_then(|statement| {
                Variants::new(statement, (oldest_snapshot, relies_on_keys), (sensitivities, cost), &self.settings)
            }),
            oldest_snapshot,
            relies_on_keys,
        })
    }

    fn build_command(&mut self, command: Command) -> Result<(Rel, Vec<ColumnId>)> {
        match command {
            Command::Select(query) => self.build_query(*query, None),
            Command::Write(write) => self.build_write(*write),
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
        if let catalog::RelationKind::Virtual(definition) = table.rows {
            return Ok(definition.estimate_rows(self.catalog));
        }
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
        self.parts.definitions.insert(id, expr.clone());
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
