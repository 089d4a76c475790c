//! Backups and the archive of the log, in a folder or an object store. `docs/formats.md` has their layout.
//!
//! K1. A piece appears whole or not at all, and is checksummed together with its name.
//! K2. A backup's manifest is written last and deleted first. Without it there is no backup.
//! K3. A restored folder starts a timeline of its own, so its log never mixes with that of its source.
//! K4. A place belongs to the data folder that its newest claim names. Claims are numbered, and never overwritten.
//! K5. A stretch of log is named by where it begins, and never overwritten. So of two writers only one can continue it.
//! K6. Only pieces with names of our own are ever deleted.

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
