//! Bound queries. The tree keeps the structure of the SQL: clauses, not relational operators.

use std::sync::Arc;

use catalog::Table;
use functions::Function;

use crate::source_form;
use crate::{ColumnId, Command, Expr, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<Cte>,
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
    /// The original spelling. It is recorded only when a definition is bound for the deparser.
    pub written: Option<Arc<source_form::Clauses>>,
}

impl Query {
    /// A query with no WITH, ORDER BY, LIMIT or OFFSET.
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

/// A common table expression (CTE): one entry of WITH.
#[derive(Clone, Debug, PartialEq)]
pub struct Cte {
    /// Identifies the CTE within its statement.
    pub number: usize,
    pub name: String,
    /// The CTE's statement. If `recursive`, it is a UNION whose last branch reads the CTE itself.
    pub command: Command,
    pub recursive: bool,
    pub materialized: Option<bool>,
    /// How many times the CTE is referenced, not counting its own recursive reference.
    pub references: usize,
    /// The original spelling. It is recorded only when a definition is bound for the deparser.
    pub written: Option<Arc<source_form::CteClauses>>,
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
    pub branches: Vec<SetOperand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperand {
    pub query: Query,
    /// The query's output, cast to the types of the operation's columns.
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    /// The rows are the cross product of these items. With no item, there is one row.
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub grouping: Option<Grouping>,
    pub windows: Vec<Window>,
    /// The calls of set-returning functions outside FROM. Each comes after the calls whose results it reads.
    pub set_returning_calls: Vec<ComputedColumn>,
    /// The select list, then what only ORDER BY and DISTINCT ON need. Each has an id of its own, even a plain column.
    pub targets: Vec<ComputedColumn>,
    pub distinct: Distinct,
}

/// An expression, and the column that holds its result.
#[derive(Clone, Debug, PartialEq)]
pub struct ComputedColumn {
    pub id: ColumnId,
    pub expr: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    pub columns: Vec<ColumnId>,
    pub rows: Vec<Vec<Expr>>,
}

/// GROUP BY, the aggregates and HAVING.
/// After grouping, a column of FROM holds its value from an arbitrary row of the group. That is right for columns that are
/// grouping keys or functionally depend on them. So the binder only checks that, and rewrites nothing but aggregate calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    /// The GROUP BY expressions. With none, there is exactly one group.
    pub keys: Vec<Expr>,
    pub sets: Option<GroupingSets>,
    pub aggregates: Vec<AggregateCall>,
    pub having: Option<Expr>,
}

/// GROUPING SETS, ROLLUP and CUBE. Here the binder does rewrite later expressions, to read `columns` in place of the keys.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupingSets {
    /// Each set lists positions in [`Grouping::keys`].
    pub sets: Vec<Vec<usize>>,
    /// One for each key: its value, or NULL in a set that lacks it.
    pub columns: Vec<ColumnId>,
    /// The result of each call of GROUPING, and the keys that it asks about.
    pub grouping_calls: Vec<(ColumnId, Vec<usize>)>,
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
    /// A reference to a CTE. Within the CTE's own recursion, it reads the working table: the rows of the previous iteration.
    Cte {
        number: usize,
        name: String,
        columns: Vec<ColumnId>,
        alias: String,
    },
    Join(Box<Join>),
}

/// Functions in FROM, as in `ROWS FROM (f(), g())`. Their rows are laid side by side, the shorter padded with NULLs.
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

/// One reference to a table (PostgreSQL's range table entry). A self-join has two, with different column ids.
#[derive(Clone, Debug)]
pub struct TableRef {
    pub table: Arc<Table>,
    pub alias: String,
    /// One for each of the table's columns, dropped ones included.
    pub columns: Vec<ColumnId>,
    /// The row's id, as `tid`. Virtual tables have none to give.
    pub row_id: ColumnId,
    /// `xmin`: the low half of the id of the row's last writer.
    pub xmin: ColumnId,
    /// `tableoid`: the table that holds the row. It is present only if the reference includes the table's descendants.
    pub table_oid: Option<ColumnId>,
    /// The conditions of row-level security. They run before any condition that is not leakproof.
    pub policies: Vec<Expr>,
    /// The conditions of the views that a write goes through, innermost first, if one of them is a security barrier. They run
    /// after the policies, and likewise before any condition that is not leakproof.
    pub barrier: Vec<Expr>,
    /// Whether it is written with ONLY.
    pub only: bool,
    /// The row lock that FOR UPDATE, FOR SHARE or a variant asks for.
    pub lock: Option<RowLock>,
}

impl TableRef {
    /// Whether it has conditions that must run before any that could leak a row's values.
    pub fn has_security_conditions(&self) -> bool {
        !self.policies.is_empty() || !self.barrier.is_empty()
    }
    /// The name of the column `id`, if that is one of this table's system columns.
    pub fn system_column(&self, id: ColumnId) -> Option<&'static str> {
        if id == self.row_id {
            Some("ctid")
        } else if id == self.xmin {
            Some("xmin")
        } else if Some(id) == self.table_oid {
            Some("tableoid")
        } else {
            None
        }
    }

    pub fn system_columns(&self) -> impl Iterator<Item = ColumnId> + use<> {
        [self.row_id, self.xmin].into_iter().chain(self.table_oid)
    }
}

/// An index's key expressions and predicate, bound to the columns of one [`TableRef`].
#[derive(Clone, Debug, PartialEq)]
pub struct IndexExprs {
    /// All that an entry is made of: the index's keys, and then its [stored columns](catalog::Index::stored_columns).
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

/// What to do about a row that is already locked. If two clauses name one table, the greater value wins.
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

    /// For each side that an outer join can pad with NULLs, a column that is true where the side has a real row. It needs a
    /// value only if something reads it: see [`Columns::is_used`].
    ///
    /// [`Columns::is_used`]: crate::Columns::is_used
    pub presence: [Option<ColumnId>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}
