//! What the planner hands to the executor.
//!
//! A running plan has one register for each [`ColumnId`]. A node yields a row by filling the registers of the columns
//! that it defines, so joins copy nothing, and a column from outside a node (the outer row of a nested loop or of a
//! correlated subquery) is simply there to be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use base::{Oid, TreeId};
use catalog::Index;
use functions::Function;
use ir::{
    AggregateCall, Check, ColumnId, Columns, Computed, Expr, JoinKind, OutputColumn, Quantifier, SortKey, Statement,
    StatementKind, TableRef,
};
use storage::{LockMode, Tree};
use types::Type;

pub struct Plan {
    pub kind: StatementKind,
    pub parameters: Vec<Type>,
    pub columns: Vec<OutputColumn>,
    pub returns_rows: bool,
    /// Whether it changes or locks rows.
    pub writes: bool,
    /// The tables to lock before it runs.
    pub locks: Vec<(Oid, LockMode)>,
    pub root: Node,
    /// Where the root leaves each of `columns`.
    pub output: Vec<ColumnId>,
    pub subplans: Vec<Subplan>,
    pub registers: Columns,
    /// The plan may be a bad one once one of these trees has more than this many pages.
    pub(crate) size_limits: Vec<(Tree, u64)>,
    pub(crate) trees: BTreeMap<TreeId, Tree>,
    /// If it reads an index or a copied table that some snapshots cannot: the oldest that can, and the statement to plan again.
    pub needs_snapshot: Option<(u64, Box<Statement>)>,
}

#[derive(Clone, Debug)]
pub struct Subplan {
    pub kind: SubplanKind,
    pub root: Node,
    /// If not, one run serves the whole execution.
    pub correlated: bool,
}

#[derive(Clone, Debug)]
pub enum SubplanKind {
    Scalar(ColumnId),
    Exists,
    Array(ColumnId, Type),
    Quantified(Quantifier, Expr),
    /// `value IN (the keys)`, where the keys do not depend on the outer row.
    Hashed {
        value: Expr,
        key: Expr,
    },
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Node>,
    /// Applied to what `op` yields.
    pub filter: Option<Expr>,
    pub rows: f64,
    pub cost: f64,
}

#[derive(Clone, Debug)]
pub enum Op {
    /// One row with no columns.
    Single,
    /// Rows that the caller puts in these registers.
    Supplied(Vec<ColumnId>),
    Values(ir::Values),
    Function(FunctionScan),
    VirtualScan {
        scan: Scan,
        key: Option<(&'static str, Expr)>,
    },
    SeqScan(Scan),
    IndexScan(Scan, IndexAccess),
    /// Reads its input only if the condition holds.
    Gate(Expr),
    Project(Vec<Computed>),
    /// `kind` is `Inner` or `Left`. The second input runs again for each row of the first.
    NestedLoop {
        kind: JoinKind,
        condition: Option<Expr>,
        inner_columns: Vec<ColumnId>,
    },
    HashJoin(HashJoin),
    /// `reusable` if its input reads no outer column.
    Materialize {
        columns: Vec<ColumnId>,
        reusable: bool,
    },
    /// `carried` are kept from the first row of each group.
    Aggregate {
        keys: Vec<Expr>,
        calls: Vec<AggregateCall>,
        carried: Vec<ColumnId>,
    },
    /// Passes the first row for each value of the keys, in the input's order.
    Distinct(Vec<ColumnId>),
    /// `bound` is the register in which a `Limit` above says how many rows it can use.
    Sort {
        keys: Vec<SortKey>,
        carried: Vec<ColumnId>,
        bound: Option<ColumnId>,
    },
    Limit {
        limit: Option<Expr>,
        offset: Option<Expr>,
        bound: ColumnId,
    },
    LockRows {
        tables: Vec<Scan>,
        recheck: Vec<Recheck>,
    },
    Insert(Store),
    Update {
        old: Scan,
        new: Store,
        recheck: Vec<Recheck>,
    },
    Delete {
        old: Scan,
        indexes: Vec<Arc<Index>>,
        recheck: Vec<Recheck>,
    },
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub source: TableRef,
    /// The positions of the columns that something reads, in order.
    pub needed: Vec<usize>,
    pub needs_writer: bool,
}

#[derive(Clone, Debug)]
pub struct FunctionScan {
    pub function: &'static Function,
    pub args: Vec<Expr>,
    pub columns: Vec<ColumnId>,
    pub ordinality: Option<ColumnId>,
    pub alias: String,
}

#[derive(Clone, Debug)]
pub struct IndexAccess {
    pub index: Arc<Index>,
    /// One for each of the leading key columns.
    pub prefix: Vec<KeyMatch>,
    /// On the column after them. It never holds NULL.
    pub range: Option<KeyRange>,
    pub backward: bool,
    /// Whether it gives one value for every column of a unique index.
    pub single: bool,
    /// The conditions that the above stand for.
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum KeyMatch {
    Null,
    Equal(Expr),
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
}

/// The first input probes a table that is built from the second. `kind` takes them as left and right.
#[derive(Clone, Debug)]
pub struct HashJoin {
    pub kind: JoinKind,
    /// For each: its probe side, its build side, and the comparison that it stands for.
    pub keys: Vec<[Expr; 3]>,
    pub condition: Option<Expr>,
    pub probe_columns: Vec<ColumnId>,
    pub build_columns: Vec<ColumnId>,
    /// Whether the table reads no outer column.
    pub reusable: bool,
}

/// How to make and check the row that a write stores.
#[derive(Clone, Debug)]
pub struct Store {
    /// Its columns are the registers that hold the row once `values` have been computed.
    pub row: TableRef,
    pub values: Vec<Computed>,
    pub checks: Vec<Check>,
    /// Those that the write can affect.
    pub indexes: Vec<Arc<Index>>,
}

/// A step in judging, at READ COMMITTED, the newest version of a row beside the partners that its old version had.
#[derive(Clone, Debug)]
pub enum Recheck {
    Require(Expr),
    /// An outer join's condition, and the columns of its nullable side.
    NullUnless(Expr, Vec<ColumnId>),
    Compute(Computed),
}

impl Plan {
    /// Whether a table has grown so much that the statement should be planned again.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.size_limits.iter().any(|(tree, pages)| tree.pages() > *pages)
    }

    /// The tree of a table or an index that the plan names.
    pub fn tree(&self, id: TreeId) -> &Tree {
        &self.trees[&id]
    }
}

impl Scan {
    pub(crate) fn new(source: TableRef) -> Scan {
        Scan { source, needed: Vec::new(), needs_writer: false }
    }
}

impl Node {
    pub(crate) fn leaf(op: Op, rows: f64, cost: f64) -> Node {
        Node { op, inputs: Vec::new(), filter: None, rows, cost }
    }

    /// Puts `op` above this node.
    pub(crate) fn under(self, op: Op, cost_per_row: f64) -> Node {
        let (rows, cost) = (self.rows, self.cost + self.rows * cost_per_row);
        Node { op, inputs: vec![self], filter: None, rows, cost }
    }

    pub(crate) fn filtered(mut self, mut conditions: Vec<Expr>) -> Node {
        if !conditions.is_empty() {
            self.cost += self.rows * crate::cost::EXPRESSION * conditions.len() as f64;
            self.rows = (self.rows * crate::cost::selectivity_of_all(&conditions)).max(1.0);
            conditions.splice(..0, self.filter.take().map(crate::analyze::conjuncts).unwrap_or_default());
            self.filter = Expr::all(conditions);
        }
        self
    }

    pub(crate) fn project(self, columns: Vec<Computed>) -> Node {
        if columns.is_empty() { self } else { self.under(Op::Project(columns), crate::cost::EXPRESSION) }
    }
}
