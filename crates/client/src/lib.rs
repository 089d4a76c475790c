//! A blocking client of PostgreSQL's protocol, for the program's own commands.

mod address;
mod connection;
mod login;
mod stream;

pub use address::Address;
pub use connection::{Canceller, Column, Connection, Reply, Row};

/// A string constant that means the same whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
