//! The leaves of a plan: the operators that read tables, indexes, functions and lists of values.

pub mod bitmap;
mod decoder;
pub mod distinct_values;
pub mod exclusion;
pub mod filter;
pub mod first_lookup;
pub mod index;
pub mod inverted;
mod long_keys;
pub mod search;
pub mod set_functions;
pub mod source;
pub mod summary;
mod table;
pub mod virtual_table;

pub use decoder::{RowDecoder, xmin};
pub use table::{RowIdRangeScan, RowIdScan, SeqScan};
