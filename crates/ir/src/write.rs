//! The statements that change rows: INSERT, UPDATE, DELETE and MERGE.

use base::Oid;
use catalog::Event;

use crate::{ColumnId, ComputedColumn, Cte, Expr, FromItem, Hooks, Query, TableRef};

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub with: Vec<Cte>,
    /// The row as it was. Where a row is inserted, all of this is NULL.
    pub old: TableRef,
    /// The row as it is written. Where a row is deleted, all of this is NULL.
    pub new: TableRef,
    pub change: Change,
    /// The conditions that `new` must meet, in the order in which they are tested.
    pub checks: Vec<Check>,
    /// The triggers, for each kind of change that has any: insert, then update, then delete.
    pub hooks: Vec<Hooks>,
    /// If the target is a view with INSTEAD OF triggers, the query that defines the columns of `old`.
    pub view_rows: Option<FromItem>,
    pub returning: Vec<ComputedColumn>,
    /// Set if this write applies to one partition or child table the rows that a write to an ancestor routes to it.
    pub routed: Option<RoutedInput>,
}

/// What a write to a table hierarchy asks of one partition or child. The ancestor's plan computes each row, and routes it to
/// the table that holds it or is to hold it.
#[derive(Clone, Debug, PartialEq)]
pub enum RoutedWrite {
    Insert,
    Upsert {
        arbiters: Vec<Oid>,
        is_inferred: bool,
    },
    /// Updates the columns at these positions of the ancestor.
    Update(Vec<usize>),
    Delete,
    /// The first half of row movement: deletes a row that an update moves to another partition.
    MoveOut,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RoutedInput {
    /// The columns that receive the ancestor's new row, one for each of the ancestor's columns.
    pub parent_columns: Vec<ColumnId>,
    pub operation: RoutedWrite,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Insert { source: InsertSource, values: Assignments, on_conflict: Option<Box<OnConflict>> },
    Update { from: Vec<FromItem>, filter: Option<Expr>, values: Assignments },
    Delete { using: Vec<FromItem>, filter: Option<Expr> },
    Merge(Box<Merge>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assignments {
    /// Subexpressions that several of the values read, such as the row of `SET (a, b) = (SELECT ...)`.
    pub shared: Vec<ComputedColumn>,
    /// Positions in the table with their values, cast to the column's type and modifier. Defaults are among them.
    /// Any other column is NULL in an insert, and unchanged in an update.
    pub values: Vec<(usize, Expr)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub kind: CheckKind,
    pub condition: Expr,
}

/// Where a check comes from, which decides when a row is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckKind {
    /// Row-level security, for one kind of write. It comes before the constraints, whose errors could leak the row.
    Policy(Event),
    /// NOT NULL on the virtual generated column at this position. The other columns are tested as they are stored.
    NotNull(usize),
    Constraint,
    /// WITH CHECK OPTION. It comes last, and only for a row that has been stored.
    View,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsertSource {
    /// One row with no columns: DEFAULT VALUES, or a single row of VALUES, whose expressions are in the assignments.
    Single,
    Query(Box<Query>),
    /// The caller hands in the values of these columns, row by row, as COPY does.
    Supplied(Vec<ColumnId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OnConflict {
    /// The arbiter indexes: the unique indexes whose conflicts the clause handles.
    pub arbiters: Vec<Oid>,
    /// Whether the clause has a conflict target. Without one, a partition's own unique indexes are arbiters too.
    pub is_inferred: bool,
    pub undecided: Option<ConditionalArbiters>,
    /// `None` for DO NOTHING.
    pub update: Option<ConflictUpdate>,
}

/// Partial indexes that are arbiters only if `known` implies their predicates once the statement's parameters have values. It
/// is an error to run with no arbiter at all.
#[derive(Clone, Debug, PartialEq)]
pub struct ConditionalArbiters {
    /// The WHERE of the conflict target.
    pub known: Expr,
    pub predicates: Vec<(Oid, Expr)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConflictUpdate {
    /// The row that could not be inserted.
    pub excluded: TableRef,
    pub filter: Option<Expr>,
    pub values: Assignments,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub source: FromItem,
    pub condition: Expr,
    /// The WHEN clauses. The first that applies to a row decides its action.
    pub arms: Vec<MergeArm>,
    /// True where the source has a row.
    pub source_presence: ColumnId,
    /// `INSERT`, `UPDATE` or `DELETE`, as text.
    pub action: ColumnId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeArm {
    pub when: MergeMatch,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMatch {
    Matched,
    NotMatchedByTarget,
    NotMatchedBySource,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    Nothing,
    Insert(Assignments),
    Update(Assignments),
    Delete,
}
