//! Runs plans. It knows no syntax.
//!
//! Operators pull. All their state is owned and holds no latch, so an [`Execution`] can rest between two fetches on no
//! stack, and it is kept for the next run of the same plan, which then allocates nothing. Rows pass through registers:
//! see [`planner::plan`].
//!
//! Sorts and stored rows spill to disk past `work_mem`, and a hash table that outgrows twice that goes on by sorting.
//! Whatever else grows with the input is counted by `memory`, and fails with 53200 past 1 GB for a statement. All draw on
//! the server's `allowance`: when that is used up, they spill sooner.

mod aggregate;
mod allowance;
mod build;
mod common;
mod context;
mod execution;
mod family;
mod frame;
mod hash_join;
mod hooks;
mod index_build;
mod index_entry;
mod index_scan;
mod indexer;
mod inverted_scan;
mod join;
mod keys;
mod lock;
mod measure;
mod memory;
mod merge;
mod new_row;
mod order;
mod rivals;
mod scan;
mod set_functions;
mod sieve;
mod sorter;
mod source;
mod spool;
mod subplan;
mod table;
mod table_reader;
mod table_work;
mod unary;
mod upsert;
mod verify;
mod visited;
mod window;
mod write;

pub use execution::{Discard, Execution, Loader, Progress, Row, Sink};
pub use hooks::Host;
pub use index_build::{Conflicts, build_index, complete_index, last_row};
pub use rivals::{exclusion_operator, recheck_entry};
pub use scan::xmin;
pub use spool::Spool;
pub use table::{about_table, describe_key};
pub use table_reader::tree_of;
pub use table_work::{find_misfit, find_wrong_value, rewrite_rows};
pub use verify::{count_stale_keys, verify_index, verify_rows};
