//! Index maintenance: from a row to its keys, and from keys to entries. Start with `indexer`.
//!
//! Every index is a B+tree of byte keys, so an index method (PostgreSQL's "access method") is a way to turn values into keys
//! and conditions into ranges of keys. There are two layouts, ordered and inverted, and each of PostgreSQL's methods
//! maps to one of them. A new method needs:
//!
//! 1. Its name in `IndexMethod` (`catalog/objects/index.rs`), and its classes in `catalog/objects/operator_class.rs`.
//! 2. Its checks and its layout in `commands/index/mod.rs`.
//! 3. Its keys in `IndexEntry::encode` and `IndexEntry::keys`, and their update in `indexer.rs`.
//! 4. An access path beside `planner/inverted.rs`, and a scan beside `scan/inverted.rs`, which `build/scans.rs` builds.

pub mod build;
pub mod conflicts;
pub mod entry;
pub mod indexer;
