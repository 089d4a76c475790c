//! Bound, typed statements: what the binder makes and the planner takes.
//!
//! Names are gone. Every value that flows through a statement, whether a table's column, a grouping key, an aggregate's
//! result or an item of a select list, has a [`ColumnId`] that is defined in exactly one place. An expression refers to
//! it by that id from any depth, so a correlated or LATERAL reference needs no form of its own, and a subquery can be
//! merged into its parent without renumbering. Every cast is explicit.

mod expr;
mod query;
mod statement;
mod walk;

pub use expr::{Expr, ExprKind, Quantifier, Subquery, SubqueryKind, Subscript};
pub use query::{
    AggregateCall, Body, Computed, Distinct, FromItem, Grouping, Join, JoinKind, LockStrength, LockWait, Query,
    RowLock, Select, SortKey, SortOrder, TableRef, Values,
};
pub use statement::{
    Check, ColumnId, ColumnInfo, Columns, Command, Delete, Insert, InsertSource, NewRow, OutputColumn, Statement,
    StatementKind, Update,
};
