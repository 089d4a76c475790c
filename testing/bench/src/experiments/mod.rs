//! One module for each experiment.

pub mod applications;
pub mod bulk;
pub mod checkpoints;
pub mod commit_log;
pub mod endurance;
pub mod free_list;
pub mod growth;
pub mod latches;
pub mod migrations;
pub mod no_vacuum;
pub mod operations;
mod replacement;
pub mod tpcc;
pub mod tpch;
pub mod versus;

/// Measures, and adds what it finds to the report.
pub type Body = fn(&crate::Options, &mut crate::report::Report) -> crate::Result<()>;

const ON_AND_OFF: [(bool, &str); 2] = [(true, "on"), (false, "off")];
