//! Differential testing: the same random SQL runs on Trunkline and on PostgreSQL 18, and any difference is shrunk.
//!
//! The testers reach Trunkline only as a program, so they can test any build of it.

pub mod application;
pub mod histories;
pub mod queries;
pub mod servers;
mod switches;
