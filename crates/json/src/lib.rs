//! Functions, operators and aggregates on `json` and `jsonb`, the evaluation of paths, and what SQL/JSON calls.
//!
//! The values themselves belong to [`types::json`] and [`types::jsonpath`]. Most functions exist for both types, and
//! are written once, over [`Json`](document::Json).

mod aggregate;
mod construct;
mod containment;
mod document;
mod extract;
mod modify;
mod path;
mod populate;
pub mod sql_json;
pub mod table;
mod writer;

use functions::Function;
pub use modify::ASSIGN;

pub static TABLES: &[&[Function]] = &[
    aggregate::BUILTINS,
    construct::BUILTINS,
    construct::JSON,
    construct::JSONB,
    extract::CASTS,
    extract::JSON,
    extract::JSONB,
    modify::BUILTINS,
    path::BUILTINS,
    path::WITHOUT_ZONE,
    path::WITH_ZONE,
    populate::BUILTINS,
    populate::JSON,
    populate::JSONB,
    containment::BUILTINS,
];

/// The rows of a set-returning function that has computed them all.
fn rows(values: Vec<types::Value>) -> impl Iterator<Item = base::Result<types::Value>> {
    values.into_iter().map(Ok)
}

/// Whether an error is the fault of the data, and so may be replaced by a value where a query asks for that.
fn is_data_error(error: &base::Error) -> bool {
    matches!(&error.code.as_str()[..2], "22" | "23")
}
