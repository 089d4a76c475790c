//! Base backups, WAL archiving and point-in-time recovery, in a *repository*: a directory or an object store. A
//! repository holds named, compressed *pieces*, and `docs/formats.md` has their layout.
//!
//! BK1. A piece appears whole or not at all, and is checksummed together with its name.
//! BK2. A backup's manifest is written last and deleted first. Without it there is no backup.
//! BK3. A restored data directory starts a timeline of its own, so its WAL never mixes with that of its source.
//! BK4. A repository belongs to the data directory that its newest claim names. Claims are numbered, and never overwritten.
//! BK5. A WAL file is named by the LSN at which it begins, and never overwritten. So of two writers only one can continue
//!      the WAL.
//! BK6. Only pieces with names of our own are ever deleted.

mod archiver;
mod base_backup;
mod claims;
mod directory_store;
mod inventory;
mod pipeline;
mod prune;
mod repository;
mod restore;
#[cfg(feature = "s3")]
mod s3_store;
mod timelines;
mod verify;

pub use archiver::{Archiver, DirectoryIdentity};
pub use base_backup::{BackupSource, BackupStart, take};
pub use inventory::{Manifest, show_time};
pub use prune::prune;
pub use repository::{Repository, Store};
pub use restore::{Restored, restore};
pub use storage::RecoveryTarget;
pub use verify::{VerifyReport, verify};
