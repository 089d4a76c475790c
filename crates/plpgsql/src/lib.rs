//! PL/pgSQL. A body is parsed into a tree whose leaves are pieces of SQL (*snippets*), each with the variables that it can
//! name. A tree-walking interpreter runs it, like PostgreSQL's `pl_exec.c`, and the session plans and runs the snippets, with
//! the variables as parameters.
//!
//! In `IF n > 0 THEN total := total + n; END IF`, the snippets are `SELECT n > 0` and `SELECT total + n`. Each is planned at
//! its first use. One that is only an expression is then computed directly, with no executor.

mod control;
mod cursors;
mod dynamic;
mod formulas;
mod function;
mod interpreter;
mod parser;
mod raise;
mod row_layout;
mod statements;
mod tree;
mod variables;

pub use function::{Function, check};
