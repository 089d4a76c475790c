//! Transaction blocks, savepoints and time-outs.
//!
//! Every statement runs in a transaction. One that the client did not ask for ends with the simple query, or at Sync.

pub mod exports;
pub mod two_phase;

use base::{Error, Result, Severity, bail, error};
use catalog::TransactionAccess;
use monitoring::{Counter, TransactionStatus as Status};
use runtime::Deadline;
use storage::Isolation;
use syntax::ast::{self, IsolationLevel};
use types::Env;

use crate::Session;
use crate::context::Context;
use settings::{Id, TransactionModes};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    None,
    /// Started for one statement.
    Single,
    /// Spans the statements of a script or a pipeline.
    Implicit,
    Explicit,
    /// Explicit, and already rolled back as far as its innermost savepoint.
    Failed,
}

#[derive(Default)]
pub(crate) struct Transaction {
    state: State,
    savepoints: Vec<Savepoint>,
    pub timestamp: i64,
    pub statement_timestamp: i64,
    /// How many snapshots it has exported.
    pub exports: u32,
    pub statement_is_open: bool,
    has_set_deadline: bool,
    /// From `statement_timeout`.
    statement_deadline: Option<Deadline>,
    /// From `transaction_timeout`.
    deadline: Option<Deadline>,
}

struct Savepoint {
    /// Empty for that of a block with an exception handler.
    name: String,
    storage: storage::Savepoint,
    catalog: catalog::CatalogSavepoint,
    settings: usize,
    portals: u64,
    cursors: u64,
    triggers: triggers::Savepoint,
    notifications: usize,
}

impl Transaction {
    #[inline]
    pub fn status(&self) -> Status {
        match self.state {
            State::None | State::Single | State::Implicit => Status::Idle,
            State::Explicit => Status::InTransaction,
            State::Failed => Status::Failed,
        }
    }

    pub fn has_savepoints(&self) -> bool {
        !self.savepoints.is_empty()
    }

    pub fn is_open(&self) -> bool {
        self.state != State::None
    }

    /// Whether it was started for one statement, which may therefore end it.
    pub fn is_single(&self) -> bool {
        self.state == State::Single
    }

    pub fn is_block(&self) -> bool {
        !matches!(self.state, State::None | State::Single)
    }

    /// Notes that the transaction holds more than one statement.
    #[inline]
    pub fn widen(&mut self) {
        if self.state == State::Single {
            self.state = State::Implicit;
        }
    }

    #[inline]
    pub fn require_healthy(&self) -> Result<()> {
        if self.state == State::Failed {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    fn require_explicit(&self, what: &str) -> Result<()> {
        if self.status() == Status::Idle { Err(needs_block(what)) } else { Ok(()) }
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        let index = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        index.ok_or_else(|| error!(S_E_INVALID_SPECIFICATION, "savepoint \"{name}\" does not exist"))
    }
}

fn needs_block(what: &str) -> Error {
    error!(NO_ACTIVE_SQL_TRANSACTION, "{what} can only be used in transaction blocks")
}

fn earlier(a: Option<Deadline>, b: Option<Deadline>) -> Option<Deadline> {
    a.into_iter().chain(b).min_by_key(|deadline| deadline.at)
}

impl Context {
    /// Starts the statement's clock, and a transaction if none is open. Parse, Bind and Execute are one statement.
    #[inline]
    pub fn begin_statement(&mut self) {
        if !std::mem::replace(&mut self.transaction.statement_is_open, true) {
            self.transaction.statement_timestamp = types::datetime::clock();
            self.stack.stable_had_effect = false;
            if self.transaction.state == State::None {
                self.follow_reload();
                self.begin_transaction(self.settings.default_modes());
            }
            let timed_out = || error!(QUERY_CANCELED, "canceling statement due to statement timeout");
            self.transaction.statement_deadline = self.deadline_after(Id::StatementTimeout, timed_out);
            self.set_deadline();
        }
        self.catalog.refresh(&mut self.txn);
        if self.txn.is_next_snapshot_fresh() {
            self.catalog.unpin();
        }
        self.enter_default_collation();
    }

    #[inline]
    pub fn end_statement(&mut self) {
        self.transaction.statement_is_open = false;
        self.stack.snapshot = None;
        if std::mem::take(&mut self.transaction.has_set_deadline) {
            runtime::set_deadline(None);
        }
    }

    #[inline]
    fn set_deadline(&mut self) {
        let deadline = earlier(self.transaction.statement_deadline, self.transaction.deadline);
        if deadline.is_some() || self.transaction.has_set_deadline {
            self.transaction.has_set_deadline = true;
            runtime::set_deadline(deadline);
        }
    }

    /// Within a transaction, turning `transaction_timeout` on starts its clock and turning it off stops that. As in
    /// PostgreSQL, a new length leaves a running clock alone.
    pub fn follow_transaction_timeout(&mut self) {
        let is_on = self.settings.current.timeout(Id::TransactionTimeout).is_some();
        if self.transaction.state != State::None && is_on != self.transaction.deadline.is_some() {
            self.start_transaction_clock();
            if self.transaction.statement_is_open {
                self.set_deadline();
            }
        }
    }

    #[inline]
    fn start_transaction_clock(&mut self) {
        self.transaction.deadline = self.deadline_after(Id::TransactionTimeout, || {
            error!(TRANSACTION_TIMEOUT, "terminating connection due to transaction timeout").severity(Severity::Fatal)
        });
    }

    #[inline]
    fn deadline_after(&self, timeout: Id, error: fn() -> Error) -> Option<Deadline> {
        self.settings.current.timeout(timeout).map(|timeout| Deadline { at: runtime::now() + timeout, error })
    }

    #[inline]
    pub fn idle_deadline(&self) -> Option<Deadline> {
        let idle = match self.transaction.state {
            State::None => self.deadline_after(Id::IdleSessionTimeout, || {
                error!(IDLE_SESSION_TIMEOUT, "terminating connection due to idle-session timeout")
            }),
            _ => self.deadline_after(Id::IdleInTransactionSessionTimeout, || {
                error!(IDLE_IN_TRANSACTION_SESSION_TIMEOUT, "terminating connection due to idle-in-transaction timeout")
            }),
        };
        earlier(idle, self.transaction.deadline)
    }

    #[inline]
    fn begin_transaction(&mut self, modes: TransactionModes) {
        self.transaction.state = State::Single;
        self.transaction.timestamp = self.transaction.statement_timestamp;
        self.start_transaction_clock();
        self.settings.set_modes(modes);
        self.apply_isolation();
    }

    #[inline]
    fn apply_isolation(&mut self) {
        self.txn.set_isolation(match self.settings.current.choice(Id::TransactionIsolation) {
            "repeatable read" => Isolation::RepeatableRead,
            "serializable" => Isolation::Serializable,
            _ => Isolation::ReadCommitted,
        });
        // One that has written already cannot promise otherwise.
        self.txn.set_read_only(self.settings.current.is_on(Id::TransactionReadOnly) && self.txn.xid().is_none());
    }

    /// Comes before anything that takes a snapshot.
    #[inline]
    pub fn wait_if_deferrable(&mut self) -> Result<()> {
        if self.settings.current.is_on(Id::TransactionDeferrable) { self.txn.wait_for_safe_snapshot() } else { Ok(()) }
    }

    /// A command that drops or replaces a table conflicts with its readers only if the transaction has a snapshot.
    pub fn join_serializable_order(&mut self) -> Result<()> {
        if self.txn.isolation() == Isolation::Serializable { self.take_first_snapshot() } else { Ok(()) }
    }

    /// Fixes what the transaction will see, unless it is at READ COMMITTED or has done so.
    pub fn take_first_snapshot(&mut self) -> Result<()> {
        self.wait_if_deferrable()?;
        let snapshot = self.txn.snapshot();
        self.txn.release(snapshot);
        Ok(())
    }

    #[inline]
    fn end_transaction(&mut self) {
        self.transaction.state = State::None;
        self.transaction.deadline = None;
        self.transaction.savepoints.clear();
        self.output_needs_durability = true;
        self.apply_settings();
    }

    /// Checks, and passes on, whatever a SET did to the transaction's modes.
    pub fn accept_modes(&mut self, before: TransactionModes) -> Result<()> {
        let after = self.settings.modes();
        let changed = match after {
            _ if after.isolation != before.isolation => "SET TRANSACTION ISOLATION LEVEL",
            _ if after.deferrable != before.deferrable => "SET TRANSACTION [NOT] DEFERRABLE",
            TransactionModes { read_only: false, .. } if before.read_only => "transaction read-write mode",
            // Read-only is no promise if it comes late, or if ROLLBACK TO can take it back.
            _ if self.txn.has_snapshot() || !self.transaction.savepoints.is_empty() => return Ok(()),
            _ => {
                self.apply_isolation();
                return Ok(());
            }
        };
        if self.txn.has_snapshot() {
            bail!(ACTIVE_SQL_TRANSACTION, "{changed} must be called before any query");
        } else if !self.transaction.savepoints.is_empty() {
            bail!(ACTIVE_SQL_TRANSACTION, "{changed} must not be called in a subtransaction");
        }
        self.apply_isolation();
        Ok(())
    }

    /// Sets the modes of this transaction, or the defaults for later ones.
    pub fn set_modes(&mut self, modes: ast::TransactionModes, as_defaults: bool) -> Result<()> {
        let isolation = modes.isolation.map(|level| match level {
            IsolationLevel::ReadUncommitted => "read uncommitted",
            IsolationLevel::ReadCommitted => "read committed",
            IsolationLevel::RepeatableRead => "repeatable read",
            IsolationLevel::Serializable => "serializable",
        });
        let switch = |on: Option<bool>| on.map(|on| if on { "on" } else { "off" });
        for (name, value) in [
            ("default_transaction_isolation", isolation),
            ("default_transaction_read_only", switch(modes.read_only)),
            ("default_transaction_deferrable", switch(modes.deferrable)),
        ] {
            if value.is_some() {
                self.set_setting(if as_defaults { name } else { &name["default_".len()..] }, value, false)?;
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        // A failure from here on ends the block too.
        self.transaction.state = State::Single;
        triggers::fire_at_commit(self)?;
        if !self.cursors.open.is_empty() {
            self.hold_cursors()?;
            triggers::fire_at_commit(self)?;
        }
        if self.uses_temporary {
            commands::before_commit(self)?;
        }
        self.withdraw_exports();
        if self.txn.losses().is_some() {
            self.report_losses();
        }
        let changes_catalog = self.catalog.has_changes();
        if self.notifier.has_requests() {
            self.commit_and_notify()?;
        } else {
            self.catalog.commit(&mut self.txn)?;
        }
        if changes_catalog {
            self.slot.cluster.remove_dead_password();
        }
        self.note_cursors_committed();
        self.activity.count(Counter::Commit);
        self.settings.commit();
        self.end_transaction();
        Ok(())
    }

    #[cold]
    fn commit_and_notify(&mut self) -> Result<()> {
        let mut delivery = self.notifier.before_commit(self.pid)?;
        let outcome = self.catalog.commit(&mut self.txn);
        if outcome.is_ok() {
            self.notifier.after_commit(&mut delivery);
            self.wait_until_durable();
        }
        delivery.release(outcome.is_ok());
        outcome
    }

    fn rollback(&mut self) {
        self.withdraw_exports();
        if !matches!(self.transaction.state, State::None | State::Failed) {
            self.activity.count(Counter::Rollback);
        }
        self.close_cursors_since(0);
        self.txn.rollback();
        self.catalog.rollback();
        self.settings.rollback_to(0);
        self.triggers.clear();
        self.notifier.rollback_to(0);
        self.end_transaction();
    }

    /// The COMMIT or the ROLLBACK of a procedure.
    pub fn restart(&mut self, commit: bool, chain: bool) -> Result<()> {
        if !self.transaction.savepoints.is_empty() {
            bail!(
                INVALID_TRANSACTION_TERMINATION,
                "cannot {} while a subtransaction is active",
                if commit { "commit" } else { "roll back" }
            );
        }
        let modes = self.settings.modes();
        self.hold_pinned_cursors()?;
        if commit {
            self.commit()?
        } else {
            self.rollback()
        }
        self.begin_transaction(if chain { modes } else { self.settings.default_modes() });
        self.transaction.timestamp = types::datetime::clock();
        self.catalog.refresh(&mut self.txn);
        Ok(())
    }

    /// Commits and begins anew, for a command that takes several transactions.
    pub fn commit_and_begin(&mut self) -> Result<()> {
        self.commit()?;
        self.begin_transaction(TransactionModes::PLAIN);
        self.catalog.refresh(&mut self.txn);
        Ok(())
    }

    pub fn rollback_and_begin(&mut self) {
        self.rollback();
        self.begin_transaction(TransactionModes::PLAIN);
        self.catalog.refresh(&mut self.txn);
    }

    pub fn add_savepoint(&mut self, name: &str, portals: u64) {
        self.transaction.savepoints.push(Savepoint {
            name: name.to_owned(),
            storage: self.txn.savepoint(),
            catalog: self.catalog.savepoint(),
            settings: self.settings.mark(),
            portals,
            cursors: self.cursors.mark(),
            triggers: self.triggers.savepoint(),
            notifications: self.notifier.savepoint(),
        });
    }

    fn rollback_to(&mut self, index: usize) {
        self.transaction.savepoints.truncate(index + 1);
        let Savepoint { storage, catalog, settings, cursors, triggers, notifications, .. } =
            self.transaction.savepoints[index];
        self.close_cursors_since(cursors);
        self.txn.rollback_to(storage);
        self.catalog.rollback_to(catalog);
        self.settings.rollback_to(settings);
        self.triggers.rollback_to(triggers);
        self.notifier.rollback_to(notifications);
        self.apply_settings();
    }

    pub fn end_innermost_savepoint(&mut self, keep: bool) {
        if !keep {
            self.rollback_to(self.transaction.savepoints.len() - 1);
        }
        self.transaction.savepoints.pop();
    }

    pub fn warn_unless_in_block(&mut self, what: &str) {
        if !self.is_in_transaction_block() {
            self.notice(needs_block(what).severity(Severity::Warning));
        }
    }
}

impl Session {
    /// Commits a transaction that the client did not ask for.
    #[inline]
    pub(crate) fn commit_implicit(&mut self) -> Result<()> {
        if matches!(self.cx.transaction.state, State::Single | State::Implicit) { self.commit() } else { Ok(()) }
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.portals.close_since(0, &mut self.cx);
        self.cx.commit()
    }

    pub(crate) fn rollback(&mut self) {
        self.portals.close_since(0, &mut self.cx);
        self.cx.rollback();
    }

    fn rollback_to(&mut self, index: usize) {
        self.portals.close_since(self.cx.transaction.savepoints[index].portals, &mut self.cx);
        self.cx.rollback_to(index);
    }

    /// Undoes the work of a statement that failed, and frees its locks at once.
    pub fn fail(&mut self, error: &Error) {
        if error.code == base::SqlState::T_R_DEADLOCK_DETECTED {
            self.cx.activity.count(Counter::Deadlock);
        }
        self.cx.end_statement();
        self.cx.output_needs_durability = true;
        // A panic leaves these as they were.
        self.cx.planning.lookup_mode = Default::default();
        self.cx.stack = Default::default();
        self.cx.txn.let_reads_keep_definitions(false);
        self.cx.close_cursors(|cursor| cursor.is_pinned);
        self.cx.stop_acting();
        self.cx.transaction.savepoints.retain(|savepoint| !savepoint.name.is_empty());
        if self.status() == Status::Idle {
            return self.rollback();
        }
        if let Some(innermost) = self.cx.transaction.savepoints.len().checked_sub(1) {
            self.rollback_to(innermost);
        } else {
            self.rollback();
        }
        self.cx.transaction.state = State::Failed;
    }

    /// Returns the command tag.
    pub(crate) fn control(&mut self, statement: ast::Transaction) -> Result<&'static str> {
        let transaction = &mut self.cx.transaction;
        match statement {
            ast::Transaction::Begin { modes, start } => {
                if transaction.state == State::Explicit {
                    let warning = error!(ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress");
                    self.cx.notice(warning.severity(Severity::Warning));
                }
                self.cx.set_modes(modes, false)?;
                self.cx.transaction.state = State::Explicit;
                Ok(if start { "START TRANSACTION" } else { "BEGIN" })
            }
            ast::Transaction::Commit { chain } => {
                let commit = transaction.state != State::Failed;
                self.end_block(commit, chain)
            }
            ast::Transaction::Rollback { chain } => self.end_block(false, chain),
            ast::Transaction::Prepare(_) if transaction.state != State::Explicit => self.end_block(false, false),
            ast::Transaction::Prepare(name) => {
                // A failure from here on ends the block too.
                transaction.state = State::Single;
                self.portals.close_since(0, &mut self.cx);
                self.cx.prepare_transaction(name)?;
                self.cx.settings.commit();
                self.cx.end_transaction();
                Ok("PREPARE TRANSACTION")
            }
            ast::Transaction::Finish { name, commits } => {
                let tag = self.cx.finish_prepared(name, commits)?;
                self.cx.slot.cluster.remove_dead_password();
                Ok(tag)
            }
            ast::Transaction::Savepoint(name) => {
                transaction.require_explicit("SAVEPOINT")?;
                self.cx.add_savepoint(name, self.portals.mark());
                Ok("SAVEPOINT")
            }
            ast::Transaction::Release(name) => {
                transaction.require_explicit("RELEASE SAVEPOINT")?;
                transaction.savepoints.truncate(transaction.find_savepoint(name)?);
                Ok("RELEASE")
            }
            ast::Transaction::RollbackTo(name) => {
                transaction.require_explicit("ROLLBACK TO SAVEPOINT")?;
                let index = transaction.find_savepoint(name)?;
                transaction.state = State::Explicit;
                self.rollback_to(index);
                Ok("ROLLBACK")
            }
        }
    }

    fn end_block(&mut self, commit: bool, chain: bool) -> Result<&'static str> {
        let tag = if commit { "COMMIT" } else { "ROLLBACK" };
        if self.status() == Status::Idle {
            if chain {
                return Err(needs_block(&format!("{tag} AND CHAIN")));
            }
            let warning = error!(NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress");
            self.cx.notice(warning.severity(Severity::Warning));
        }
        let modes = self.cx.settings.modes();
        if commit {
            self.commit()?
        } else {
            self.rollback()
        }
        if chain {
            self.cx.begin_transaction(modes);
            self.cx.transaction.state = State::Explicit;
        }
        Ok(tag)
    }
}
