//! Rewrites of the logical tree that are right for any data, and almost never make a plan worse.
//!
//! Most are in the constructors `filter`, `join`, `project` and `sort`. Each takes inputs in normal form and gives a tree in
//! normal form, so there is no loop that applies rules until nothing changes, and a point query pays for none. (CockroachDB's
//! optimizer normalizes in the same way.) In normal form:
//!
//! - a condition is as far down as it can go, and has been copied to the columns that equal its own;
//! - a join is inner rather than outer, and independent rather than lateral, wherever that gives the same rows;
//! - computed columns are above joins and sorts, so nothing stands between the joins that could be reordered.
//!
//! What depends on the operators above is left to one pass from the top, `prune`. What depends on costs is in `physical`.

pub mod aggregate;
pub mod condition;
pub mod equality;
mod filter;
pub mod join;
pub mod leakproof;
pub mod negation;
pub mod project;
mod prune;
