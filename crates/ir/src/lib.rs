//! Bound, typed statements: what the binder makes and the planner takes.
//!
//! Names are gone. Every value that flows through a statement, whether a table's column, a grouping key, an aggregate's
//! result or an item of a select list, has a [`ColumnId`] that is defined in exactly one place. An expression refers to
//! it by that id from any depth, so a correlated or LATERAL reference needs no form of its own, and a subquery can be
//! merged into its parent without renumbering. Every cast is explicit.

mod expr;
mod hook;
mod logic;
mod query;
mod statement;
mod walk;
mod window;
mod write;
pub mod written;

pub use expr::*;
pub use hook::*;
pub use logic::implies;
pub use query::*;
pub use statement::*;
pub use window::*;
pub use write::*;

/// The builtin that gives the `ctid` of a cursor's row. WHERE CURRENT OF is bound to a comparison with it.
pub const CURRENT_OF: &str = "trunkline_current_of";
