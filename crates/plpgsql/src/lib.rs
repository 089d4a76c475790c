//! PL/pgSQL. A body is parsed into a tree whose leaves are pieces of SQL, each with the variables that it can name. The
//! session plans and runs those, with the variables as parameters.

mod control;
mod cursors;
mod function;
mod layout;
mod machine;
mod parser;
mod report;
mod statements;
mod tree;
mod variables;

pub use function::{Function, check};
