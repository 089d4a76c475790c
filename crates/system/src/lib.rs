//! The system functions: those builtins that look at the server, and not only at their arguments.
//!
//! They are [hosted](functions::Hosted). Each module declares its table for one capability, which says all that its functions
//! can reach.

pub mod amcheck;
pub mod backups;
pub mod collations;
pub mod definitions;
pub mod locks;
pub mod partitions;
pub mod privileges;
pub mod procedural;
pub mod relations;
pub mod sequences;
pub mod transactions;

use base::Oid;

/// An argument of the type `oid` arrives as an integer.
fn oid(argument: i64) -> Oid {
    Oid(argument as u32)
}
