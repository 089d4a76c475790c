//! Base backups, WAL archiving and point-in-time recovery, in a *repository*: a directory or an object store. A repository holds
//! named, compressed *pieces*, and `docs/formats.md` has their layout.
//!
//! BK1. A piece appears whole or not at all, and is checksummed together with its name.
//! BK2. A backup's manifest is written last and deleted first. Without it there is no backup.
//! BK3. A restored data directory starts a timeline of its own, so its WAL never mixes with that of its source.
//! BK4. A repository belongs to the data directory that its newest claim names. Claims are numbered, and never overwritten.
//! BK5. A WAL file is named by the LSN at which it begins, and never overwritten. So of two writers only one can continue the WAL.
//! BK6. Only pieces with names of our own are ever deleted.

mod archiver;
#[cfg(feature = "s3")]
mod bucket;
mod claims;
mod folder;
mod history;
mod inventory;
mod pipeline;
mod place;
mod prune;
mod restore;
mod take;
mod verify;

pub use archiver::{Archiver, Home};
pub use inventory::{Manifest, show_time};
pub use place::{Place, Store};
pub use prune::prune;
pub use restore::{Restored, restore};
pub use storage::Target;
pub use take::{Beginning, Source, take};
pub use verify::{Verdict, verify};
