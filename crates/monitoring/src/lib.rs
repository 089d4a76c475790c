//! What sessions are doing and have done: the list of backends, `pg_stat_activity` and `pg_stat_statements`.
//!
//! A statement pays almost nothing for it. Each session writes only its own entry, and each worker only its own counters.

mod activity;
mod backends;
mod databases;
mod signals;
mod statements;
mod views;
mod wait_events;

pub use activity::{Activity, ClientCertificate, Counter, Encryption, Endpoints, TransactionStatus};
pub use backends::{Backends, termination};
use base::Oid;
use catalog::{TransactionAccess, oids};
use functions::Hosted;
pub use statements::{Execution, StatementMemo, StatementStats};
pub use views::{PG_STAT_ACTIVITY, pg_stat_activity};

/// The capability to watch other sessions, and to signal them.
pub trait Monitor: TransactionAccess {
    fn backends(&self) -> &Backends;

    fn statement_stats(&self) -> &StatementStats;

    /// The session's own.
    fn activity(&self) -> &Activity;

    /// Whether the current role may see what the sessions of another do.
    fn may_watch(&self, role: Oid) -> bool {
        let (catalog, own) = (self.catalog(), self.role());
        catalog.has_privileges_of(own, role) || catalog.has_privileges_of(own, oids::READ_ALL_STATS)
    }

    fn may_signal(&self, pid: i32) -> bool {
        let (catalog, own) = (self.catalog(), self.role());
        self.backends().role_of(pid).is_none_or(|theirs| {
            let is_entitled =
                catalog.has_privileges_of(own, theirs) || catalog.has_privileges_of(own, oids::SIGNAL_BACKEND);
            catalog.is_superuser(own) || (is_entitled && !catalog.is_superuser(theirs))
        })
    }
}

pub static BUILTINS: &[&[Hosted<dyn Monitor>]] =
    &[databases::BUILTINS, signals::BUILTINS, statements::BUILTINS, views::BUILTINS, wait_events::BUILTINS];
