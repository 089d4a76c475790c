//! One connection's SQL life: statements, portals, transaction blocks, settings and cached plans. It knows no sockets.
//!
//! N1. After any error, the caller calls [`Session::fail`] before anything else.
//! N2. Before it sends any output, the caller calls [`Session::wait_until_durable`].
//! N3. A cached plan runs only once its tables are locked and the catalog is still the one that it was made from.

mod cluster;
mod context;
mod plans;
mod protocol;
mod routines;
mod transaction;
mod utility;

use std::sync::Arc;

use base::{Error, Result, SqlState};
pub use commands::password;
use monitoring::Counter;
pub use monitoring::{Backends, ClientCertificate, Encryption, Endpoints, TransactionStatus as Status};
use runtime::Deadline;
pub use settings::{Configuration, Id as Setting, Settings, Sources, manual_table as settings_manual};
pub use storage::ArchiveState;
pub use system::backups::HBA_MARKER_FILE;

use crate::context::Context;
use crate::plans::PlanHandle;
use crate::plans::cache::Cache;
use crate::protocol::extended::Portals;
use crate::protocol::statement::PreparedStatement;
pub use cluster::health::Health;
pub use cluster::metrics::Metric;
pub use cluster::upgrade::Upgrade;
pub use cluster::{AccessFiles, Cluster, Credentials, Login, PASSWORD_FILE};
pub use protocol::client::{Client, Column, Completion};

/// How much statement text each of a session's own caches remembers.
const LOCAL_CACHE_BYTES: usize = 8 << 10;

pub struct Session {
    cx: Context,
    unnamed: Option<Arc<PreparedStatement>>,
    /// Whether the client has learned nothing yet of the unnamed statement's columns.
    is_unnamed_undescribed: bool,
    portals: Portals,
    /// By text and parameter types, for drivers that send Parse every time.
    parsed: Cache<Arc<PreparedStatement>>,
    /// By the fingerprint of a simple query. A handle is out of its slot while it runs.
    by_fingerprint: Cache<Option<Box<PlanHandle>>>,
    fingerprint: syntax::Fingerprint,
    /// Scratch space for a key of `parsed`.
    key: Vec<u8>,
    /// What the last Parse bound, for a Bind that comes right after it.
    draft: Option<(Arc<PreparedStatement>, Box<plans::BoundStatement>)>,
}

impl Session {
    /// For a user who has been authenticated.
    pub fn open(cluster: &Arc<Cluster>, login: Login, pid: i32) -> Result<Session> {
        Ok(Session {
            cx: Context::new(cluster, login, pid)?,
            unnamed: None,
            is_unnamed_undescribed: false,
            portals: Portals::default(),
            parsed: Cache::new(LOCAL_CACHE_BYTES),
            by_fingerprint: Cache::new(LOCAL_CACHE_BYTES),
            fingerprint: syntax::Fingerprint::default(),
            key: Vec::new(),
            draft: None,
        })
    }

    /// Rolls back what is open, and passes the durability gate for any last output.
    pub fn close(mut self) {
        if self.cx.settings.current.is_on(Setting::LogDisconnections) {
            self.cx.log_event("disconnection", None, Some(types::datetime::clock() - self.cx.activity.started_at));
        }
        self.close_without_waiting();
        self.cx.wait_until_durable();
    }

    /// Counts a session that an error is about to end.
    pub fn count_failure(&self, error: &Error) {
        self.cx.activity.count(match error.code {
            SqlState::CONNECTION_FAILURE => Counter::Abandoned,
            SqlState::ADMIN_SHUTDOWN => Counter::Killed,
            _ => Counter::Fatal,
        });
    }

    pub fn settings(&self) -> &Settings {
        &self.cx.settings.current
    }

    /// Whether a `tcp_` setting has changed since the last call.
    #[inline]
    pub fn take_socket_change(&mut self) -> bool {
        std::mem::take(&mut self.cx.settings.socket_changed)
    }

    fn close_without_waiting(&mut self) {
        self.cx.end_statement();
        self.rollback();
        self.cx.close_cursors(|_| true);
        // If this fails, the next start sees to them.
        if self.cx.uses_temporary && commands::drop_temporary(&mut self.cx, true).and_then(|()| self.commit()).is_err()
        {
            self.rollback();
        }
        self.cx.txn.unlock_all_for_session();
        self.cx.notifier.close();
        self.release_definitions();
    }

    #[inline]
    pub fn status(&self) -> Status {
        self.cx.transaction.status()
    }

    /// Waits until a crash could no longer take back anything that the output so far shows.
    #[inline]
    pub fn wait_until_durable(&mut self) {
        if std::mem::take(&mut self.cx.output_needs_durability) {
            self.cx.wait_until_durable();
        }
    }

    #[inline]
    pub fn send_notices(&mut self, client: &mut dyn Client) {
        self.cx.send_notices(client);
    }

    #[inline]
    pub fn encoding(&self) -> &'static types::Encoding {
        types::Env::format(&self.cx).encoding
    }

    /// `backslash_quote`. Where a character can end like a backslash, a client that escapes quotes so is open to injection.
    fn require_safe_quotes(&self, text: &str) -> Result<()> {
        if self.encoding().embeds_ascii()
            && syntax::has_backslash_quote(text)
            && types::Env::setting(&self.cx, "backslash_quote").as_deref() != Some("on")
        {
            return Err(base::error!(NONSTANDARD_USE_OF_ESCAPE_CHARACTER, "unsafe use of \\' in a string literal")
                .hint("Write a quote within a string as two quotes."));
        }
        Ok(())
    }

    /// Tells of each reported setting that has changed, and the first time of all.
    #[inline]
    pub fn report_settings(&mut self, tell: impl FnMut(&str, &str)) {
        self.cx.settings.report(tell);
    }

    /// For when the client is told that the session is ready. Gives what it is told.
    #[inline]
    pub fn show_waiting(&self) -> Status {
        let status = self.status();
        self.cx.activity.show_waiting(status);
        status
    }

    /// Gives `receive` the sender, the channel and the payload of each notification, unless a transaction is open.
    #[inline]
    pub fn take_notifications(&mut self, receive: impl FnMut(i32, &str, &str)) {
        if !self.cx.transaction.is_open() {
            self.cx.notifier.take_arrived(receive);
        }
    }

    #[inline]
    pub fn has_notifications(&self) -> bool {
        !self.cx.transaction.is_open() && self.cx.notifier.has_arrived()
    }

    /// When the connection must end if the client stays silent from now on.
    #[inline]
    pub fn idle_deadline(&self) -> Option<Deadline> {
        self.cx.idle_deadline()
    }
}

/// Turns an error's byte offset into the count of characters that the client expects.
#[cold]
fn locate(mut error: Error, text: &str) -> Error {
    error.offset = error.offset.and_then(|offset| text.get(..offset as usize)).map(|head| head.chars().count() as u32);
    error
}
