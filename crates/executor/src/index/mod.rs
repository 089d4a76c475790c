//! Index maintenance: from a row to its keys, and from keys to entries. Start with `indexer`.
//!
//! Every index is a B+tree of byte keys, so an index method (PostgreSQL's "access method") is a way to turn values into keys
//! and conditions into ranges of keys. There are two: ordered and inverted. A new one needs its keys in `IndexEntry::encode` and
//! `IndexEntry::keys`, a scan beside `scan/inverted.rs`, an access path in the planner, and its operator classes in the catalog.

pub mod build;
pub mod conflicts;
pub mod entry;
pub mod indexer;
