//! A blocking client of PostgreSQL's protocol, for the program's own commands.

mod address;
mod connection;
mod login;
mod password_file;
mod stream;

pub use address::{Address, parameters_of};
pub use connection::{Canceller, Column, Connection, Reply, Row};

/// What the tools run first in their sessions. The database's owner may have put a schema of theirs ahead of the catalogs.
pub const SAFE_PATH: &str = "SET search_path = pg_catalog";

/// A string constant that means the same whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
