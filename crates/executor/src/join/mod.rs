//! Joins. A merge join is a mode of the hash join.

pub mod hash;
pub mod nested_loop;
