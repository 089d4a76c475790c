//! Runs plans. It knows no syntax.
//!
//! Operators pull. All their state is owned and holds no latch, so an [`Execution`] can rest between two fetches on no
//! stack, and it is kept for the next run of the same plan, which then allocates nothing. Rows pass through registers:
//! see [`planner::plan`].
//!
//! Sorts spill to disk past `work_mem`. Whatever else grows with the input is counted by `memory`, and fails with
//! 53200 past 1 GB for a statement. Both draw on the server's `allowance`: when that is used up, sorts spill sooner.

mod aggregate;
mod allowance;
mod build;
mod context;
mod execution;
mod index_build;
mod index_scan;
mod join;
mod keys;
mod lock;
mod memory;
mod order;
mod scan;
mod sorter;
mod source;
mod subplan;
mod table;
mod unary;
mod verify;
mod write;

pub use execution::{Execution, Loader, Progress, Row, Sink};
pub use index_build::{build_index, validate_not_null};
pub use planner::Host;
pub use verify::{verify_index, verify_rows};
