//! The original spelling of a statement, where its bound form no longer tells. Only the deparser reads this.
//!
//! For example, `CAST(x AS text)` and an implicit cast bind to the same tree, but `pg_get_viewdef` must show only the first.
//! Every expression has a [`Notation`]. The rest is recorded only when a definition is bound for the deparser, and such a
//! tree is never run: its views are not expanded, and its writes have no defaults, checks or triggers.

use crate::{ColumnId, Expr, JoinKind, MergeMatch, Query, RowLock, TableRef, Window};

/// Which of several spellings an expression had. It has no bearing on its value, nor on whether two are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    /// The default spelling: a call is shown as an operator if its function has one, and a cast is implicit.
    #[default]
    Standard,
    /// A call by name, with this many arguments written. Any others are defaults.
    Function(u8),
    /// A call with keywords between this many arguments, as in `TRIM(BOTH FROM x)`.
    Keywords(u8),
    /// One of [`SESSION_VALUES`], with any precision.
    SessionValue(u8, Option<u8>),
    /// The call of a function that a user has made a cast.
    ImplicitCast,
    /// The outermost step of a cast that was written out.
    ExplicitCast,
    Collate,
    /// A literal under COLLATE. It is read as `text`, but has no say in the choice of an overload or a common type.
    Untyped,
    /// NOT before a test, and not within it as in IS NOT NULL.
    Not,
    IsUnknown,
    /// The CASE that orders two rows.
    RowComparison,
    /// The `Let` that holds the operand of a CASE.
    CaseOperand,
    /// `table.*`, `table.tableoid` and any other system column that is computed, each with the table's row id or [`Source::handle`].
    WholeRow(ColumnId),
    TableOid(ColumnId),
    SystemColumn(ColumnId, &'static str),
    /// The result of JSON_OBJECTAGG or JSON_ARRAYAGG, in the type that it is to return.
    JsonAggregate,
}

/// The keywords that stand for a value of the session.
pub const SESSION_VALUES: [&str; 12] = [
    "current_timestamp",
    "localtimestamp",
    "current_time",
    "localtime",
    "current_date",
    "current_user",
    "current_role",
    "user",
    "current_catalog",
    "session_user",
    "current_schema",
    "system_user",
];

/// The clauses of one query.
#[derive(Clone, Debug, Default)]
pub struct Clauses {
    /// FROM, or the USING of a DELETE or a MERGE.
    pub from: Vec<Source>,
    pub is_distinct_on: bool,
    pub group_by: Vec<GroupItem>,
    pub group_distinct: bool,
    pub windows: Vec<WindowClause>,
    /// The result of each window call, and its position among the `windows`.
    pub over: Vec<(ColumnId, usize)>,
    /// The locking clauses, each with the [`Source::handle`] of the item that it locks.
    pub locks: Vec<(ColumnId, RowLock)>,
    /// If set, the query only stands for this write statement, and its select list is the RETURNING list.
    pub write: Option<Write>,
}

/// The clauses only repeat what their query says, so they take no part in comparing two queries.
impl PartialEq for Clauses {
    fn eq(&self, _: &Clauses) -> bool {
        true
    }
}

/// An item of FROM, or the target of a write.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub kind: SourceKind,
    /// A column id that identifies the item as a whole. For a table it is the row id.
    pub handle: ColumnId,
    pub alias: Option<String>,
    /// What the text calls it, alias or not.
    pub name: Option<String>,
    /// The columns that it has now. A join has none of its own.
    pub columns: Vec<ColumnId>,
    /// The columns that it has gained since the definition was written.
    pub added: Vec<ColumnId>,
    pub column_aliases: Vec<(ColumnId, String)>,
    pub is_lateral: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SourceKind {
    Table(TableRef),
    Subquery(Box<Query>),
    /// A reference to a CTE, by name.
    Cte(String),
    Functions {
        calls: Vec<SourceCall>,
        has_ordinality: bool,
    },
    JsonTable(Expr),
    Join(Box<Join>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceCall {
    pub call: Expr,
    /// The columns of its column definition list, if it has one.
    pub defined: Vec<ColumnId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub sides: [Source; 2],
    pub on: Option<Expr>,
    /// The columns that USING or NATURAL merges.
    pub merged: Vec<MergedColumn>,
    /// The alias after USING, and its handle.
    pub using_alias: Option<(String, ColumnId)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergedColumn {
    pub name: String,
    /// The merged column's id. It is the id of one side's column if it is just a copy of that.
    pub id: ColumnId,
    pub sides: [ColumnId; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupItem {
    /// One key, or any number in brackets.
    Keys(Vec<Expr>),
    Rollup(Vec<GroupItem>),
    Cube(Vec<GroupItem>),
    Sets(Vec<GroupItem>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowClause {
    /// The window's name, if it is defined in the WINDOW clause.
    pub name: Option<String>,
    /// The named window that this one extends.
    pub base: Option<String>,
    /// The parts of the window that do not come from `base`.
    pub own: Window,
    pub has_frame: bool,
    pub has_between: bool,
}

/// The clauses of a CTE besides its statement.
#[derive(Clone, Debug, PartialEq)]
pub struct CteClauses {
    /// Whether RECURSIVE is written, needed or not.
    pub may_recurse: bool,
    pub columns: Vec<String>,
    pub search: Option<Search>,
    pub cycle: Option<Cycle>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub is_breadth_first: bool,
    pub by: Vec<String>,
    pub sequence_column: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cycle {
    pub columns: Vec<String>,
    pub mark_column: String,
    /// The values of TO and DEFAULT.
    pub marks: Option<[Expr; 2]>,
    pub path_column: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub target: Source,
    pub action: Action,
    /// The other rows of the target that have a name: EXCLUDED, OLD and NEW, each under its alias.
    pub rows: Vec<TableRef>,
    /// What RETURNING WITH calls OLD and NEW.
    pub old_alias: Option<String>,
    pub new_alias: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Insert(Insert, Option<Box<OnConflict>>),
    Update(Vec<Assignment>),
    Delete,
    /// `action` is the column that `merge_action()` reads.
    Merge {
        on: Expr,
        arms: Vec<MergeArm>,
        action: ColumnId,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    /// Each is a column of the target, under any fields and subscripts.
    pub columns: Vec<Expr>,
    /// `SYSTEM` or `USER`.
    pub overriding: Option<&'static str>,
    /// The rows of VALUES, in which `None` is DEFAULT. With no rows and no query, it is DEFAULT VALUES.
    pub rows: Vec<Vec<Option<Expr>>>,
    pub query: Option<Box<Query>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Assignment {
    /// `None` is DEFAULT.
    Single(Expr, Option<Expr>),
    /// `(a, b) = (SELECT ...)`
    Multiple(Vec<Expr>, Expr),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OnConflict {
    /// The conflict target's expressions, each with its operator class if one is written.
    pub keys: Vec<(Expr, Option<String>)>,
    pub predicate: Option<Expr>,
    pub constraint: Option<String>,
    /// With none, it is DO NOTHING.
    pub assignments: Vec<Assignment>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeArm {
    pub when: MergeMatch,
    pub condition: Option<Expr>,
    /// `None` is DO NOTHING.
    pub action: Option<Action>,
}
