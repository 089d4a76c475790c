//! What every layer shares: errors with a SQLSTATE, ids, small codecs, a stack guard and seeded randomness.

pub mod codec;
mod error;
pub mod format;
mod ids;
pub mod machine;
mod prefetch;
mod private_file;
mod rng;
mod sqlstate;
pub mod stack;
mod worker_pool;

pub use error::{Error, ErrorFields, Result, Severity};
pub use ids::{Lsn, Oid, RowId, TreeId, Xid};
pub use prefetch::{CACHE_LINE_BYTES, prefetch, prefetch_span};
pub use private_file::{fingerprint, mount_id, sync_directory, write_private_file};
pub use rng::Rng;
pub use sqlstate::SqlState;
pub use worker_pool::run_in_worker_pool;
