//! The system functions: those builtins that look at the server, and not only at their arguments.
//!
//! They are [hosted](functions::Hosted). Each module declares its table for one capability, which says all that its functions
//! can reach.

pub mod addresses;
pub mod amcheck;
pub mod backups;
pub mod collations;
pub mod control;
pub mod definitions;
pub mod indexes;
pub mod locks;
pub mod partitions;
pub mod privileges;
pub mod procedural;
pub mod relations;
pub mod sequences;
pub mod transactions;
pub mod views;

use base::Oid;
use functions::Call;
use types::{Record, Value};

/// The result of a function with OUT parameters.
fn record<C: ?Sized>(call: &Call<C>, values: impl Into<Vec<Value>>) -> Record {
    Record { def: call.result_type.def(), values: values.into() }
}

/// An argument of the type `oid` arrives as an integer.
fn oid(argument: i64) -> Oid {
    Oid(argument as u32)
}
