//! Work on a table that runs its owner's code: building an index, refreshing a view, or checking either.
//!
//! Whoever asks for it may have more rights than the owner. So the code runs in what PostgreSQL calls a security-restricted
//! operation: as the owner, and unable to leave anything in the session that would act after it has ended.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::oids;

use crate::context::Context;
use crate::{Cluster, Login, Session};

/// The process id of the server's own sessions, which have no client and may enter any database.
pub(crate) const INTERNAL_PID: i32 = -1;
/// The caller's path could lead the owner's code to the caller's functions and tables.
const SAFE_SEARCH_PATH: &str = "pg_catalog, pg_temp";

impl Context {
    pub fn restricted_to(&mut self, owner: Oid, work: impl FnOnce(&mut Context) -> Result<()>) -> Result<()> {
        let (settings, cursors) = (self.settings.mark(), self.cursors.mark());
        if self.pid != INTERNAL_PID {
            self.settings.set("search_path", Some(SAFE_SEARCH_PATH), true)?;
        }
        let was_restricted = std::mem::replace(&mut self.identity.is_restricted, true);
        let outcome = self.acting_as(owner, work);
        self.identity.is_restricted = was_restricted;
        self.close_cursors_since(cursors);
        self.settings.rollback_to(settings);
        self.apply_settings();
        outcome
    }

    pub fn require_unrestricted(&self, action: &str) -> Result<()> {
        if self.identity.is_restricted {
            bail!(INSUFFICIENT_PRIVILEGE, "cannot {action} within security-restricted operation");
        }
        Ok(())
    }
}

impl Cluster {
    /// Does some work in a transaction of the first superuser's, in a session of its own with the database's settings.
    pub fn maintain<T>(
        self: &Arc<Self>,
        database: Oid,
        work: impl FnOnce(&mut dyn commands::Host) -> Result<T>,
    ) -> Result<T> {
        let catalog = self.catalog.newest();
        let name_of = |oid| {
            let name = catalog.object(oid).map(|object| object.name().to_owned());
            name.ok_or_else(|| error!(UNDEFINED_OBJECT, "object with OID {oid} does not exist"))
        };
        let timeouts = ["statement_timeout", "transaction_timeout"].map(|name| (name.to_owned(), "0".to_owned()));
        let (user, database) = (name_of(oids::BOOTSTRAP_ROLE)?, name_of(database)?);
        let login = Login { user, database, settings: timeouts.into(), ..Login::default() };
        let callers_collation = types::DefaultCollation::current();
        let mut session = Session::open(self, login, INTERNAL_PID)?;
        session.cx.begin_statement();
        let outcome = work(&mut session.cx).and_then(|result| session.commit().map(|()| result));
        // A later commit, or a checkpoint, makes this one durable.
        session.close_without_waiting();
        callers_collation.enter();
        outcome
    }
}
