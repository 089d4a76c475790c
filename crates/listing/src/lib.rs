//! The builtins as PostgreSQL's catalogs list them: with its OIDs, overloads, names of arguments and cross-references.
//!
//! `functions` declares what runs. `postgresql.tsv` has the facts of what PostgreSQL 18 has, and `cargo xtask listing`
//! writes it from a real server. This crate joins the two by their signatures.
//!
//! L1. A fact is listed only if a declaration stands behind it, if it is a support routine that other entries refer to, or if
//!     it would reach the server's files. A call of a routine that has no declaration fails with 0A000.
//! L2. An OID that the facts give never changes, since a database stores it. PostgreSQL fixes those below 10,000. Those of
//!     extensions are numbered from 14,000, so a new extension comes last.
//! L3. Nothing is read until it is asked for, by which time all builtins are registered. A statement that calls only declared
//!     builtins asks for nothing.

mod derived;
mod facts;
mod indexing;
mod operators;
mod routines;
mod type_routines;

pub use facts::{AggregateFacts, aggregate};
pub use indexing::{Family, Strategy, Support, family_of, strategies, supports};
pub use operators::{BuiltinOperator, ListedCast, casts, operator, operators};
pub use routines::{
    BuiltinRoutine, derived_functions, functions, is_unsupported, require_execute, routine, routine_of, routines,
    routines_named, schema_of,
};
pub use type_routines::{TypeFacts, type_facts};
