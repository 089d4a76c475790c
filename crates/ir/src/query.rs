//! Queries, in the shape of their SQL.

use std::sync::Arc;

use catalog::Table;
use functions::Function;

use crate::written;
use crate::{ColumnId, Command, Expr, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<CommonTable>,
    pub body: Body,
    /// The result: columns that the body defines.
    pub output: Vec<ColumnId>,
    /// By columns that the body defines, which need not be in the output.
    pub order_by: Vec<SortKey>,
    /// `int8`, like `offset`. NULL means none.
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    /// Whether the rows that tie with the last one pass the limit too.
    pub with_ties: bool,
    /// Only in a definition that is to be shown.
    pub written: Option<Arc<written::Clauses>>,
}

impl Query {
    /// With no clause around the body.
    pub fn of(body: Body, output: Vec<ColumnId>) -> Query {
        Query {
            with: Vec::new(),
            body,
            output,
            order_by: Vec::new(),
            limit: None,
            offset: None,
            with_ties: false,
            written: None,
        }
    }
}

/// An entry of WITH.
#[derive(Clone, Debug, PartialEq)]
pub struct CommonTable {
    /// Unique in its statement.
    pub number: usize,
    pub name: String,
    /// If `recursive`, a UNION whose last branch reads the table itself.
    pub command: Command,
    pub recursive: bool,
    pub materialized: Option<bool>,
    /// How often it is read, not counting by itself.
    pub references: usize,
    /// Only in a definition that is to be shown.
    pub written: Option<Arc<written::CommonClauses>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Select(Box<Select>),
    Values(Values),
    SetOperation(SetOperation),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperation {
    pub operator: SetOperator,
    pub all: bool,
    pub columns: Vec<ColumnId>,
    /// Two, or for a UNION any larger number.
    pub branches: Vec<Branch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub query: Query,
    /// The query's output, cast to the types of the operation's columns.
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    /// Their cross product. With none, there is one row.
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub grouping: Option<Grouping>,
    pub windows: Vec<Window>,
    /// The calls of set-returning functions outside FROM, each after those that it reads.
    pub sets: Vec<Computed>,
    /// The select list, then what only ORDER BY and DISTINCT ON need. Each has an id of its own, even a plain column.
    pub targets: Vec<Computed>,
    pub distinct: Distinct,
}

/// Defines a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Computed {
    pub id: ColumnId,
    pub expr: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    pub columns: Vec<ColumnId>,
    pub rows: Vec<Vec<Expr>>,
}

/// Above it, a column of FROM holds its value in one row of the group. That is enough for columns that are keys, or
/// depend on them, so the binder checks those and rewrites nothing but aggregate calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    /// With none, there is exactly one group.
    pub keys: Vec<Expr>,
    pub sets: Option<GroupingSets>,
    pub aggregates: Vec<AggregateCall>,
    pub having: Option<Expr>,
}

/// Several groupings at once. Here the binder does rewrite the expressions above: they read `columns` in place of keys.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupingSets {
    /// Each lists positions among the keys.
    pub sets: Vec<Vec<usize>>,
    /// One for each key: its value, or NULL in a set that lacks it.
    pub columns: Vec<ColumnId>,
    /// The result of each call of GROUPING, and the keys that it asks about.
    pub tests: Vec<(ColumnId, Vec<usize>)>,
}

/// An ordered-set aggregate has the keys of its `order_by` among its `args` too, after the direct ones.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    /// Holds the result.
    pub id: ColumnId,
    pub aggregate: &'static Function,
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order_by: Vec<(Expr, SortOrder)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Distinct {
    #[default]
    No,
    /// Keeps the first row for each value of these targets. Plain DISTINCT lists the whole output.
    On(Vec<ColumnId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    pub column: ColumnId,
    pub order: SortOrder,
}

/// The default is ascending, with NULLs last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SortOrder {
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortOrder {
    #[must_use]
    pub fn reversed(self) -> SortOrder {
        SortOrder { descending: !self.descending, nulls_first: !self.nulls_first }
    }
}

/// An item is LATERAL if it reads a column of one to its left.
#[derive(Clone, Debug, PartialEq)]
pub enum FromItem {
    Table(TableRef),
    /// Its columns are the query's `output`.
    Subquery {
        query: Box<Query>,
        alias: String,
    },
    Functions(TableFunctions),
    /// A mention of an entry of WITH. Within the entry's own recursion, it reads the rows of the round before.
    Common {
        number: usize,
        name: String,
        columns: Vec<ColumnId>,
        alias: String,
    },
    Join(Box<Join>),
}

/// Calls whose rows are laid side by side, the shorter padded with NULLs.
#[derive(Clone, Debug, PartialEq)]
pub struct TableFunctions {
    pub calls: Vec<TableFunction>,
    pub ordinality: Option<ColumnId>,
    pub alias: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableFunction {
    /// Anything but a call of a set-returning function gives one row.
    pub call: Expr,
    pub columns: Vec<ColumnId>,
    /// Whether the columns are the fields of the result, and not the result itself.
    pub expands: bool,
}

/// One mention of a table.
#[derive(Clone, Debug)]
pub struct TableRef {
    pub table: Arc<Table>,
    pub alias: String,
    /// One for each of the table's columns, dropped ones included.
    pub columns: Vec<ColumnId>,
    /// The row's id, as `tid`. Virtual tables have none to give.
    pub row_id: ColumnId,
    /// `xmin`: the low half of the id of the row's last writer.
    pub writer: ColumnId,
    /// If it stands for its descendants too: `tableoid`, the table that has the row.
    pub member: Option<ColumnId>,
    /// What row-level security asks of a row. No condition that could give the row away may see it first.
    pub policies: Vec<Expr>,
    /// What the views that it is written through ask of a row, innermost first, if one is a security barrier. They screen
    /// the row as policies do, after those.
    pub barrier: Vec<Expr>,
    /// Whether it is written with ONLY.
    pub only: bool,
    /// From FOR UPDATE and its kin.
    pub lock: Option<RowLock>,
}

impl TableRef {
    /// Whether some of its rows must be kept from the conditions that could give them away.
    pub fn is_screened(&self) -> bool {
        !self.policies.is_empty() || !self.barrier.is_empty()
    }
    /// Its name, if it is one of this table's.
    pub fn system_column(&self, id: ColumnId) -> Option<&'static str> {
        (id == self.row_id)
            .then_some("ctid")
            .or((id == self.writer).then_some("xmin"))
            .or((Some(id) == self.member).then_some("tableoid"))
    }

    pub fn system_columns(&self) -> impl Iterator<Item = ColumnId> + use<> {
        [self.row_id, self.writer].into_iter().chain(self.member)
    }
}

/// What an index holds, in terms of one mention of its table.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexTerms {
    pub keys: Vec<Expr>,
    /// A partial index has only the rows for which this is true.
    pub predicate: Option<Expr>,
}

impl PartialEq for TableRef {
    fn eq(&self, other: &Self) -> bool {
        self.row_id == other.row_id
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowLock {
    pub strength: LockStrength,
    pub wait: LockWait,
}

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

/// Of two clauses for one table, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Wait,
    SkipLocked,
    NoWait,
}

/// USING and NATURAL become a condition. A merged column is an expression over the two sides, put where it is used.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: FromItem,
    pub right: FromItem,
    pub condition: Option<Expr>,

    /// For each side that can be padded with NULLs, a column that is true where it is not. See [`Columns::is_settled`].
    ///
    /// [`Columns::is_settled`]: crate::Columns::is_settled
    pub presence: [Option<ColumnId>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}
