//! The intermediate representation (IR): bound, typed statements. The binder makes them and the planner takes them, like the
//! `Query` tree of PostgreSQL's parse analysis.
//!
//! Names have been resolved, and every cast is explicit. Each value that flows through a statement, whether a table's column,
//! a grouping key, an aggregate's result or an item of a select list, has a [`ColumnId`] that is defined in exactly one
//! place:
//!
//! ```text
//! SELECT a + 1 FROM t WHERE EXISTS (SELECT FROM u WHERE u.b = t.a)
//!
//! t defines #0 (a), u defines #1 (b), and the select list defines #2 = #0 + 1. The subquery's filter is #1 = #0.
//! ```
//!
//! An expression refers to a column by that id from any depth. So a correlated or LATERAL reference needs no form of its own
//! (PostgreSQL has `varlevelsup`), and a subquery can be pulled up into its parent without renumbering.

mod expr;
mod hook;
mod logic;
mod query;
pub mod source_form;
mod statement;
mod walk;
mod window;
mod write;

pub use expr::*;
pub use hook::*;
pub use logic::implies;
pub use query::*;
pub use statement::*;
pub use window::*;
pub use write::*;

/// The builtin that gives the `ctid` of a cursor's row. WHERE CURRENT OF is bound to a comparison with it.
pub const CURRENT_OF: &str = "trunkline_current_of";
