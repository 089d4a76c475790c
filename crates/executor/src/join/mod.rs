//! Joins. A merge join is a mode of the hash join.

pub mod hash;
pub mod memoize;
pub mod merge;
pub mod nested_loop;
pub mod probe;
