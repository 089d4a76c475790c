//! Backups and the archive of the log, in a folder or an object store. `docs/formats.md` has their layout.
//!
//! K1. A piece appears whole or not at all, and is checksummed together with its name.
//! K2. A backup's manifest is written last and deleted first. Without it there is no backup.
//! K3. A restored folder starts a timeline of its own, so its log never mixes with that of its source.

mod archiver;
#[cfg(feature = "s3")]
mod bucket;
mod folder;
mod inventory;
mod place;
mod restore;
mod take;
mod upkeep;

pub use archiver::Archiver;
pub use inventory::{Manifest, Stretch, show_time};
pub use place::Place;
pub use restore::{Restored, restore};
pub use storage::Target;
pub use take::take;
pub use upkeep::{prune, verify};
