//! The executor: runs plans. It knows no syntax.
//!
//! Operators follow the iterator model, and pass rows through registers: start with `operator`. All their state is owned and
//! holds no latch, so an [`Execution`] can rest between two fetches on no stack. It is kept for the next run of the same
//! plan, which then allocates nothing.
//!
//! Sorts and stored rows spill to disk past `work_mem`, and a hash table that outgrows twice that goes on by sorting.
//! Whatever else grows with the input is counted by `memory`, and fails with 53200 past 1 GB for a statement. All draw on one
//! limit for the server: when that is used up, they spill sooner.
//!
//! ```text
//! execution, build      the way in, and making operators from a plan
//! scan, join, sort      reading tables, and combining and ordering rows
//! aggregate, window     GROUP BY and window functions
//! unary, cte, subplan   filters and limits, WITH, and subqueries in expressions
//! write, index          INSERT, UPDATE, DELETE and MERGE, and the index entries that they maintain
//! hierarchy             partition pruning and routing
//! maintenance           passes over a whole table, for DDL and for checks
//! keys, memory          byte keys for sorting and hashing; accounting and spooling
//! ```

mod aggregate;
mod build;
mod cte;
mod execution;
mod hashed_in;
mod hierarchy;
mod index;
mod instrument;
mod join;
mod key_table;
mod keys;
mod maintenance;
mod memory;
mod operator;
mod scan;
mod sort;
mod subplan;
mod unary;
mod window;
mod write;

pub use execution::{Discard, Execution, Loader, Progress, Row, Sink};
pub use index::build::{ConflictHandler, add_missing_entries, build_index, last_row};
pub use index::conflicts::{exclusion_operator, recheck_deferred_entry};
pub use maintenance::alter::{Rows, any_partition_key, find_wrong_value};
pub use maintenance::rewrite::{convert_rows, index_rows, load_rows, unindex_rows};
pub use maintenance::table_reader::tree_of;
pub use maintenance::verify::{count_stale_keys, verify_index, verify_rows};
pub use memory::spool::Spool;
pub use scan::first_lookup::FirstLookup;
pub use scan::xmin;
pub use write::constraints::{describe_key, with_table_fields};
pub use write::hooks::Host;
