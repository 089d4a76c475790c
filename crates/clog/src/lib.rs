//! The lock-free core of the commit log, whose name in PostgreSQL is CLOG: the [`Ring`] of recent statuses, and the list
//! by which transactions end in groups ([`Publishing`]). `storage` adds what needs a disk: spilled pages and WAL records.
//!
//! It is a crate so that `loom` can check it under every interleaving without building the storage engine.

mod group_update;
#[cfg(all(test, loom))]
mod model;
mod ring;
mod status;

#[cfg(not(loom))]
use std::sync::atomic;

pub use group_update::{GroupRequest, Publishing, TxnEnd};
#[cfg(loom)]
use loom::sync::atomic;
pub use ring::Ring;
pub use status::{Csn, SlotId, Status};
