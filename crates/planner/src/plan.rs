//! What the planner hands to the executor.
//!
//! A running plan has one register for each [`ColumnId`]. A node yields a row by filling the registers of the columns
//! that it defines, so joins copy nothing, and a column from outside a node (the outer row of a nested loop or of a
//! correlated subquery) is simply there to be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use base::{Oid, TreeId};
use catalog::{Index, Table};
use functions::Function;
use ir::{
    AggregateCall, Check, ColumnId, Columns, ComputedColumn, Expr, Frame, IndexExprs, MergeMatch, OutputColumn,
    Quantifier, SortKey, StatementKind, TableFunctions, TableRef,
};
use storage::{LockMode, Tree};
use types::{Type, Value};

use crate::column_set::ColumnSet;
use crate::cost::{self, Cost};
use crate::partitions::PartitionMap;
use crate::variants::{Fact, Variants};

pub struct Plan {
    pub kind: StatementKind,
    pub parameters: Vec<Type>,
    pub columns: Vec<OutputColumn>,
    pub returns_rows: bool,
    /// Whether it changes or locks rows.
    pub writes: bool,
    /// If so, it runs to its end however few rows are fetched.
    pub changes_rows: bool,
    /// Whether it can fire triggers, or leave constraints to be checked at its end.
    pub reacts: bool,
    /// Whether it may call a routine, directly or from a domain or an aggregate. Its queries see the rows that it has written so far.
    pub looks_back: bool,
    /// If so, its ON CONFLICT infers no index, and it must not run. A variant for certain arguments may.
    pub(crate) lacks_arbiter: bool,
    /// Why it may neither run nor be shown.
    pub denial: Option<base::Error>,
    /// The tables to lock before it runs.
    pub locks: Vec<(Oid, LockMode)>,
    /// Its scans of families, whose members are best locked before the snapshot is taken.
    pub families: Vec<FamilyScan>,
    pub root: Node,
    /// Where the root leaves each of `columns`.
    pub output: Vec<ColumnId>,
    pub subplans: Vec<Subplan>,
    pub commons: Vec<CommonPlan>,
    pub registers: Columns,
    /// The columns that may hold references to large values: see `lazy.rs`.
    pub lazy_columns: ColumnSet,
    /// Once one of these tables has a large value, the plan reads more of it than it needs.
    pub(crate) without_large_values: Vec<Tree>,
    /// The plan may be a bad one once one of these trees has more than this many pages.
    pub(crate) size_limits: Vec<(Tree, u64)>,
    pub(crate) trees: BTreeMap<TreeId, Tree>,
    /// The same for plans that use the same operators and indexes in the same places.
    pub(crate) shape: u64,
    pub(crate) variants: Option<Box<Variants>>,
    /// The oldest snapshot that can read all its indexes and tables.
    pub oldest_snapshot: u64,
    /// Whether it is wrong for a transaction that [may see](storage::Txn::may_see_duplicates) a unique key twice.
    pub(crate) relies_on_keys: bool,
}

/// Rows that are made once and read by any number of scans: an entry of WITH, or the last round of a recursion.
#[derive(Clone, Debug)]
pub struct CommonPlan {
    pub name: String,
    /// Runs only as far as some scan has read. A recursion fills in its rounds itself.
    pub root: Option<Node>,
    pub(crate) rows: f64,
    pub output: Vec<ColumnId>,
    /// The outer columns that the rows depend on.
    pub reads: Vec<ColumnId>,
    pub changes_rows: bool,
}

#[derive(Clone, Debug)]
pub struct Subplan {
    pub kind: SubplanKind,
    pub root: Node,
    /// If not, one run serves the whole execution.
    pub correlated: bool,
    /// For a correlated IN, how to hash its rows if the outer values stay the same for long.
    pub late_hashing: Option<LateHashing>,
}

/// `(values) IN (the keys)`, where the keys depend on the columns `outer`.
#[derive(Clone, Debug)]
pub struct LateHashing {
    pub values: Vec<Expr>,
    pub keys: Vec<Expr>,
    pub outer: Vec<ColumnId>,
}

#[derive(Clone, Debug)]
pub enum SubplanKind {
    Scalar(ColumnId),
    Exists,
    Array(ColumnId, Type),
    Quantified(Quantifier, Expr),
    /// `(values) IN (the keys)`, where the keys do not depend on the outer row.
    Hashed {
        values: Vec<Expr>,
        keys: Vec<Expr>,
    },
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Node>,
    /// Applied to what `op` yields.
    pub filter: Option<Expr>,
    pub rows: f64,
    pub(crate) cost: Cost,
}

#[derive(Clone, Debug)]
pub enum Op {
    /// One row with no columns.
    Single,
    /// Rows that the caller puts in these registers.
    Supplied(Vec<ColumnId>),
    Values(ir::Values),
    /// With an input, the functions are called for each of its rows.
    Functions(TableFunctions),
    VirtualScan {
        scan: Scan,
        /// Key columns and their values. A row must match one of them, if there are any.
        keys: Vec<(&'static str, Expr)>,
    },
    SeqScan(Scan),
    IndexScan(Scan, IndexAccess),
    /// It may give more rows than its tests ask for, so they are in the node's filter too.
    InvertedScan(Scan, Vec<InvertedAccess>),
    /// The same, through the index of an exclusion constraint.
    ExclusionScan(Scan, Box<ExclusionAccess>),
    /// A sequential scan that passes over some ranges of rows. All its conditions are in the node's filter.
    SummaryScan(Scan, SummaryAccess),
    /// Fetches the rows whose ids its input gives. That is a tree of the next two over scans of the table, and it may give
    /// too many, so all conditions are in the node's filter.
    BitmapScan(Scan),
    /// Each has the table's row id column.
    BitmapAnd(ColumnId),
    BitmapOr(ColumnId),
    /// Puts each distinct value of `source` in `current`, in ascending order. The first input finds the least, and the second
    /// the least after `current`.
    DistinctValues {
        source: ColumnId,
        current: ColumnId,
        ends_with_null: bool,
    },
    FamilyScan(Box<FamilyScan>),
    /// The rows with the ids in an array.
    RowIdScan(Scan, Expr),
    /// The rows from one `ctid` to another, both included.
    RowIdRangeScan(Scan, Box<[Expr; 2]>),
    /// `reads` are those of the common plan at `index`.
    CommonScan {
        index: usize,
        columns: Vec<ColumnId>,
        reads: Vec<ColumnId>,
        alias: String,
    },
    /// The extent of these common plans. It starts them afresh, and at its end finishes those that change rows.
    With(Vec<usize>),
    /// The rows of each input in turn. All of them fill the same registers.
    Append,
    /// The same for inputs that are each sorted by the keys, and so is the result.
    MergeAppend {
        keys: Vec<SortKey>,
        carried: Vec<ColumnId>,
    },
    /// The first input, and then the second over and over while it gives rows. That reads the common plan `work`, which
    /// has the rows of the last `round`.
    Recursion {
        columns: Vec<ColumnId>,
        distinct: bool,
        work: usize,
        round: ColumnId,
    },
    /// Reads its input only if the condition holds.
    Gate(Expr),
    Project(Vec<ComputedColumn>),
    /// The second input runs again for each row of the first, so only the first's rows can be kept without a partner.
    NestedLoop {
        kind: JoinKind,
        condition: Option<Expr>,
        inner_columns: Vec<ColumnId>,
    },
    HashJoin(HashJoin),
    /// Gives the rows for which the first of each key equals the second, which is known at the start. The input reads no
    /// outer column, so after `patience` runs it keeps them in a hash table. Until then it runs its second input, a look-up
    /// of the same rows, if it has one.
    Probe {
        keys: Vec<JoinKey>,
        carried: Vec<ColumnId>,
        patience: u64,
    },
    /// Like a probe by one key, for an input that is sorted by it and for keys that are asked for in ascending order.
    MergeSide {
        key: Box<JoinKey>,
        carried: Vec<ColumnId>,
    },
    /// Remembers the rows of its input for each value of the `keys`, which are all the outer columns that it reads.
    Memoize {
        keys: Vec<ColumnId>,
        carried: Vec<ColumnId>,
    },
    /// `reusable` if its input reads no outer column.
    Materialize {
        columns: Vec<ColumnId>,
        reusable: bool,
    },
    /// Gives each row once for each grouping set.
    Expand(Expand),
    Aggregate(Aggregate),
    /// Over rows that are sorted by its keys.
    Window(Window),
    /// Passes the first of each run of rows with equal keys.
    Unique(Vec<ColumnId>),
    /// `bound` is the register in which a `Limit` above says how many rows it can use. The input is in the order of the
    /// first `presorted` keys.
    Sort {
        keys: Vec<SortKey>,
        presorted: usize,
        carried: Vec<ColumnId>,
        bound: Option<ColumnId>,
    },
    /// Past the limit, it still passes the rows whose `ties` equal the last one's.
    Limit {
        limit: Option<Expr>,
        offset: Option<Expr>,
        bound: ColumnId,
        ties: Vec<ColumnId>,
    },
    LockRows {
        tables: Vec<Scan>,
        recheck: Vec<Recheck>,
    },
    /// Gives a row for each that it changes.
    Write(Box<Write>),
}

/// The first four keep rows of the first input, of the second or of both that have no partner. A semi-join gives each row
/// of one input that has a partner, once, and an anti-join each that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
    RightSemi,
    RightAnti,
}

/// An equality, and its sides.
#[derive(Clone, Debug)]
pub struct JoinKey {
    pub first: Expr,
    pub second: Expr,
    pub equality: Expr,
}

/// The memory of a [probe](Op::Probe)'s table. It cannot spill, so it is allowed many times `work_mem`.
pub fn probe_limit_bytes(work_mem_bytes: usize) -> usize {
    work_mem_bytes.saturating_mul(32).min(128 << 20)
}

#[derive(Clone, Debug)]
pub struct Expand {
    /// Positions among the keys.
    pub sets: Vec<Vec<usize>>,
    /// Where each key comes from, and where it goes if the set has it.
    pub keys: Vec<[ColumnId; 2]>,
    /// Gets the set's position.
    pub number: ColumnId,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub keys: Vec<Expr>,
    pub calls: Vec<AggregateCall>,
    /// Whether the rows of each group come together, so that it needs no hash table and keeps their order.
    pub is_sorted: bool,
    /// Groups that exist even with no rows. Each is the value of the first key, and any other keys are NULL.
    pub empty_sets: Vec<usize>,
    /// Kept from the first row of each group.
    pub carried: Vec<ColumnId>,
    /// What a row that has to wait for memory keeps.
    pub input_columns: Vec<ColumnId>,
}

impl Aggregate {
    /// The column of its result, if all that it does is count the rows of its input.
    pub fn row_count(&self) -> Option<ColumnId> {
        let ([], [call]) = (&self.keys[..], &self.calls[..]) else { return None };
        let is_count = call.aggregate.name == "count" && !crate::analyze::is_routine(call.aggregate);
        (is_count && call.args.is_empty() && call.filter.is_none()).then_some(call.id)
    }
}

#[derive(Clone, Debug)]
pub struct Window {
    pub partition_by: Vec<ColumnId>,
    pub order_by: Vec<SortKey>,
    pub frame: Frame,
    pub calls: Vec<WindowCall>,
    /// Includes all that the calls read.
    pub carried: Vec<ColumnId>,
}

#[derive(Clone, Debug)]
pub struct WindowCall {
    pub id: ColumnId,
    pub function: &'static Function,
    pub args: Vec<ColumnId>,
    pub filter: Option<ColumnId>,
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub source: TableRef,
    /// The positions of the columns that something reads, in order.
    pub needed: Vec<usize>,
    /// Those of them that nothing reads but the scan's own filter.
    pub only_tested: Vec<usize>,
    pub needs_writer: bool,
}

#[derive(Clone, Debug)]
pub struct IndexAccess {
    pub index: Arc<Index>,
    pub keys: Vec<Expr>,
    /// Set for an index-only scan. It needs only these leading keys, and the index's stored columns.
    pub covers: Option<Vec<ColumnId>>,
    pub search: KeySearch,
    /// Whether the plan relies on the order of the index.
    pub is_ordered: bool,
    pub backward: bool,
    /// Whether batches of rows are fetched in the order of their ids, which visits each page of the table once for a batch.
    pub by_row_id: bool,
    /// Whether it gives one value for every column of a unique index.
    pub single: bool,
    /// The conditions that the above stand for.
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub struct InvertedAccess {
    pub index: Arc<Index>,
    pub tests: Vec<TokenTest>,
}

#[derive(Clone, Debug)]
pub struct ExclusionAccess {
    pub index: Arc<Index>,
    /// The values of all the keys under `=`, if the conditions give them.
    pub equal: Option<Vec<Expr>>,
    /// What the index's range or network must overlap.
    pub overlapped: Option<(Overlap, Expr)>,
    /// For EXPLAIN.
    pub conditions: Vec<Expr>,
}

impl ExclusionAccess {
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        self.equal.iter().flatten().chain(self.overlapped.as_ref().map(|(_, operand)| operand))
    }
}

/// What a condition implies of a key and its operand. Every range contains the empty one, which overlaps none.
#[derive(Clone, Copy, Debug)]
pub enum Overlap {
    Operand,
    /// The operand is a point.
    Element,
    UnlessOperandIsEmpty,
    UnlessKeyIsEmpty,
}

#[derive(Clone, Debug)]
pub struct SummaryAccess {
    pub index: Arc<Index>,
    /// Each is on one key, and has that key's position.
    pub searches: Vec<(usize, KeySearch)>,
    /// The conditions that they come from.
    pub conditions: Vec<Expr>,
}

/// `column operator operand`, which is what `condition` says.
#[derive(Clone, Debug)]
pub struct TokenTest {
    pub column: ::search::inverted::InvertedColumn,
    pub operator: &'static str,
    pub operand: Expr,
    pub condition: Expr,
}

#[derive(Clone, Debug, Default)]
pub struct KeySearch {
    /// One for each of the leading key columns.
    pub prefix: Vec<KeyMatch>,
    /// On the column after them. It never holds NULL.
    pub range: Option<Box<KeyRange>>,
}

/// The tables that one with descendants stands for.
#[derive(Debug)]
pub enum Family {
    /// Any of them may be partitioned in turn.
    Partitions(PartitionMap),
    /// The table itself, and all that inherit from it.
    Heirs(Vec<Arc<Table>>),
}

#[derive(Clone, Debug)]
pub struct FamilyScan {
    pub scan: Scan,
    pub family: Arc<Family>,
    pub mode: LockMode,
    /// Computed first, for all that follows to read.
    pub operands: Vec<ComputedColumn>,
    /// If there are any, only the partitions that one of them finds are read.
    pub searches: Vec<KeySearch>,
    /// For each member to apply, as it does the order.
    pub conditions: Vec<Expr>,
    pub order: Vec<SortKey>,
    /// Whether reading the members in turn keeps that order. If not, they are merged.
    pub is_sequential: bool,
    /// What each member is planned for, besides the order.
    pub(crate) rows: Option<f64>,
    pub(crate) loops: f64,
    pub(crate) needed: ColumnSet,
    pub(crate) facts: Vec<Fact>,
}

/// A row belongs in `partition` if that is where the map sends its key.
#[derive(Clone, Debug)]
pub struct Fit {
    pub key: Vec<Expr>,
    pub map: Arc<PartitionMap>,
    pub partition: Oid,
}

#[derive(Clone, Debug)]
pub enum KeyMatch {
    Null,
    Equal(Expr),
    /// Like `Equal`, but NULL finds NULL.
    NotDistinct(Expr),
    /// An array.
    AnyOf(Expr),
}

#[derive(Clone, Debug, Default)]
pub struct KeyRange {
    pub lower: Option<KeyBound>,
    pub upper: Option<KeyBound>,
}

#[derive(Clone, Debug)]
pub struct KeyBound {
    pub value: Expr,
    pub inclusive: bool,
    /// Values for the next keys, which narrow an inclusive bound further, up to the first that is NULL.
    pub rest: Vec<Expr>,
}

/// The first input probes a table that is built from the second. `kind` takes them as left and right.
#[derive(Clone, Debug)]
pub struct HashJoin {
    pub kind: JoinKind,
    /// The probe side of each comes first.
    pub keys: Vec<JoinKey>,
    /// Whether both inputs are sorted and merged from the start, as they otherwise are once the table outgrows `work_mem`.
    pub merges: bool,
    pub condition: Option<Expr>,
    pub probe_columns: Vec<ColumnId>,
    pub build_columns: Vec<ColumnId>,
    /// Whether the table reads no outer column.
    pub reusable: bool,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub kind: StatementKind,
    pub old: Scan,
    pub new: TableRef,
    pub method: Method,
    /// Whether anything looks at the rows that it gives.
    pub is_read: bool,
    /// Whether its input has no row of the table twice.
    pub meets_rows_once: bool,
    pub hooks: Vec<ir::Hooks>,
    pub delegated: Option<ir::RoutedInput>,
    pub recheck: Vec<Recheck>,
}

#[derive(Clone, Debug)]
pub enum Method {
    Always(Action),
    /// `arbiters` are positions among the indexes of `insert`.
    Upsert {
        insert: Store,
        arbiters: Vec<usize>,
        is_inferred: bool,
        update: Option<Box<ConflictUpdate>>,
    },
    Merge {
        arms: Vec<MergeArm>,
        condition: Expr,
        source_presence: ColumnId,
        label: ColumnId,
    },
}

#[derive(Clone, Debug)]
pub struct ConflictUpdate {
    /// Copies the row that was not inserted.
    pub excluded: Vec<ComputedColumn>,
    pub filter: Option<Expr>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub struct MergeArm {
    pub when: MergeMatch,
    pub condition: Option<Expr>,
    pub action: Option<Action>,
}

/// Takes a row away, stores one, or does both as an update.
#[derive(Clone, Debug)]
pub struct Action {
    /// The entries of the old row. In an update they match the store's one for one.
    pub old: Option<Vec<IndexUse>>,
    pub store: Option<Store>,
}

/// How to make and check the row that a write stores.
#[derive(Clone, Debug)]
pub struct Store {
    /// Its columns are the registers that hold the row once `values` have been computed.
    pub row: TableRef,
    pub values: Vec<ComputedColumn>,
    pub checks: Vec<Check>,
    pub fits: Vec<Fit>,
    /// The positions of the columns that an update assigns.
    pub assigned: Vec<usize>,
    /// If the table has descendants: they, and its partition key over `row`.
    pub routes: Option<(Arc<Family>, Vec<Expr>)>,
    /// The row as it is read back from its stored bytes, which is all that its index keys may depend on.
    pub stored: TableRef,
    /// Those that the write can affect, over `stored`.
    pub indexes: Vec<IndexUse>,
}

#[derive(Clone, Debug)]
pub struct IndexUse {
    pub index: Arc<Index>,
    pub terms: IndexExprs,
}

/// A step in judging, at READ COMMITTED, the newest version of a row beside the partners that its old version had.
#[derive(Clone, Debug)]
pub enum Recheck {
    Require(Expr),
    /// An outer join's condition, and the columns of its nullable side.
    NullUnless(Expr, Vec<ColumnId>),
    Compute(ComputedColumn),
    /// The next steps may overwrite these columns, which the input of the recheck still needs.
    Preserve(Vec<ColumnId>),
}

impl Plan {
    /// How many of its parts change rows.
    pub fn writers(&self) -> usize {
        self.commons.iter().filter(|common| common.changes_rows).count()
            + usize::from(self.kind != StatementKind::Select)
    }

    /// Whether a table has changed so much that the statement should be planned again.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.size_limits.iter().any(|(tree, pages)| tree.pages() > *pages)
            || self.without_large_values.iter().any(Tree::may_have_large_values)
    }

    /// The tree of a table or an index that the plan names.
    pub fn tree(&self, id: TreeId) -> &Tree {
        &self.trees[&id]
    }
}

impl Op {
    pub(crate) fn nested_loop(kind: JoinKind, condition: Option<Expr>) -> Op {
        Op::NestedLoop { kind, condition, inner_columns: Vec::new() }
    }

    /// The table that it reads, if it is a scan of one.
    pub(crate) fn scan(&self) -> Option<&Scan> {
        match self {
            Op::SeqScan(scan)
            | Op::IndexScan(scan, _)
            | Op::InvertedScan(scan, _)
            | Op::ExclusionScan(scan, _)
            | Op::SummaryScan(scan, _)
            | Op::BitmapScan(scan)
            | Op::RowIdRangeScan(scan, _)
            | Op::RowIdScan(scan, _)
            | Op::VirtualScan { scan, .. } => Some(scan),
            Op::FamilyScan(family) => Some(&family.scan),
            _ => None,
        }
    }
}

impl Scan {
    pub(crate) fn new(source: TableRef) -> Scan {
        Scan { source, needed: Vec::new(), only_tested: Vec::new(), needs_writer: false }
    }
}

impl Node {
    pub(crate) fn new(op: Op, inputs: Vec<Node>, rows: f64, cost: Cost) -> Node {
        Node { op, inputs, filter: None, rows, cost }
    }

    pub(crate) fn leaf(op: Op, rows: f64, cost: Cost) -> Node {
        Node::new(op, Vec::new(), rows, cost)
    }

    /// Puts `op` above this node.
    pub(crate) fn under(self, op: Op, cost_per_row: f64) -> Node {
        let (rows, cost) = (self.rows, self.cost.plus_run(self.rows * cost_per_row));
        Node::new(op, vec![self], rows, cost)
    }

    /// `reusable` if it reads no outer column.
    pub(crate) fn materialized(self, reusable: bool) -> Node {
        let cost = self.cost.kept(self.rows * cost::PROBED_ROW, reusable).plus_run(self.rows * cost::EXPRESSION);
        Node { cost, ..self.under(Op::Materialize { columns: Vec::new(), reusable }, 0.0) }
    }

    /// Whether a run nearly always gives one row at most. A look-up of a unique key [can](Plan::relies_on_keys) give two.
    pub(crate) fn is_point(&self) -> bool {
        matches!(&self.op, Op::IndexScan(_, access) if access.single) || self.is_single_row()
    }

    /// Whether a run plainly gives one row at most.
    pub fn is_single_row(&self) -> bool {
        match &self.op {
            Op::Limit { limit: Some(limit), ties, .. } => ties.is_empty() && limit.as_const() == Some(&Value::Int(1)),
            _ => false,
        }
    }

    pub(crate) fn project(self, columns: Vec<ComputedColumn>) -> Node {
        if columns.is_empty() { self } else { self.under(Op::Project(columns), cost::EXPRESSION) }
    }
}

impl Plan {
    #[inline]
    pub fn require_allowed(&self) -> base::Result<()> {
        self.denial.as_ref().map_or(Ok(()), |denial| Err(denial.clone()))
    }
}
