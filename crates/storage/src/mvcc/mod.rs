//! Multi-version concurrency control (MVCC), with updates in place and an undo log, as in InnoDB and Oracle. PostgreSQL
//! keeps old versions in the table instead, which is why it needs VACUUM.
//!
//! The life of one `UPDATE stock SET qty = 3`, where `qty` was 5:
//!
//! 1. The transaction gets the id 108 from the [`commit_log`].
//! 2. It writes "`qty` was 5" to its [`undo`] log, in a [`scratch`] page. It changes the row in its leaf, and the row's
//!    [`version`] header now names 108 and that undo record.
//! 3. A reader finds that 108 is still running, and rebuilds the old row from the undo. `txn/visibility.rs` has the rules.
//! 4. The transaction commits by [`group_update`], which gives it the commit sequence number (CSN) 42. Snapshots taken from now
//!    on see 3, and older ones still see 5.
//! 5. Once the sessions' [`slots`] show no snapshot below 42, [`purge`] frees the undo, and the commit log forgets 108.

pub(crate) mod commit_log;
pub(crate) mod deletion_vector;
pub(crate) mod group_update;
pub(crate) mod outcomes;
pub(crate) mod purge;
pub(crate) mod scratch;
pub(crate) mod slots;
mod sweep;
pub(crate) mod undo;
pub(crate) mod version;
