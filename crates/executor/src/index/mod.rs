//! Index maintenance: from a row to its keys, and from keys to entries. Start with `indexer`, and then `method`.
//!
//! Every index is stored in a B+tree of byte keys, so an access method is a way to turn values into keys, and conditions
//! into ranges of keys. A new one needs:
//!
//! 1. Its `IndexLayout` (`catalog/objects/index.rs`), and its classes in `catalog/objects/operator_class.rs`.
//! 2. Its checks in `commands/index/mod.rs`.
//! 3. An implementation of [`method::AccessMethod`], which writers, builders and checkers all go through.
//! 4. An access path beside `planner/summary.rs`, and a scan beside `scan/summary.rs`, which `build/scans.rs` builds.

pub mod build;
pub mod conflicts;
pub mod entry;
pub mod indexer;
pub mod method;
