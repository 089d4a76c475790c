//! What each session is doing, for `pg_stat_activity`. Only its own session writes an entry, so its lock is uncontended.

use std::net::SocketAddr;

use runtime::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How much of a statement is shown.
pub(crate) const QUERY_BYTES: usize = 1023;

/// The discriminant is what ReadyForQuery says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TransactionStatus {
    Idle = b'I',
    InTransaction = b'T',
    Failed = b'E',
}

/// The two ends of a TCP connection.
#[derive(Clone, Copy)]
pub struct Endpoints {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

#[derive(Clone)]
pub struct Encryption {
    /// Of TLS.
    pub version: String,
    pub cipher: String,
    pub key_bits: i32,
    pub certificate: Option<ClientCertificate>,
}

#[derive(Clone)]
pub struct ClientCertificate {
    pub subject: String,
    /// In decimal.
    pub serial: String,
    pub issuer: String,
}

pub struct Activity {
    /// `None` for a Unix socket.
    pub(crate) endpoints: Option<Endpoints>,
    pub(crate) encryption: Option<Box<Encryption>>,
    pub started_at: i64,
    pub(crate) state: Mutex<State>,
    counts: [AtomicU64; Counter::SessionMicros as usize],
}

/// What is counted for `pg_stat_database`.
#[derive(Clone, Copy)]
pub enum Counter {
    Session,
    Commit,
    Rollback,
    Deadlock,
    /// The three ways in which a session ends without being asked to by its client.
    Abandoned,
    Fatal,
    Killed,
    ActiveMicros,
    IdleInTransactionMicros,
    // A session counts those above. The rest are worked out when they are read.
    SessionMicros,
    TempFiles,
    TempBytes,
    PagesRead,
    PagesHit,
    RowsReturned,
    RowsFetched,
    RowsInserted,
    RowsUpdated,
    RowsDeleted,
    Damage,
}

pub(crate) const COUNTERS: usize = Counter::Damage as usize + 1;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub application: String,
    pub query: String,
    /// `None` while a statement runs.
    pub status: Option<TransactionStatus>,
    pub transaction_start: Option<i64>,
    pub query_start: Option<i64>,
    pub changed_at: i64,
    /// By `track_activities` and `compute_query_id`.
    pub hides_query: bool,
    pub hides_query_id: bool,
}

impl Activity {
    #[inline]
    pub fn count(&self, counter: Counter) {
        self.add(counter, 1);
    }

    #[inline]
    fn add(&self, counter: Counter, amount: u64) {
        let count = &self.counts[counter as usize];
        count.store(count.load(Relaxed) + amount, Relaxed);
    }

    /// Counts the time that was spent in the state before.
    #[inline]
    fn change_status(&self, state: &mut State, status: Option<TransactionStatus>, now: i64) {
        let micros = (now - std::mem::replace(&mut state.changed_at, now)).max(0) as u64;
        match std::mem::replace(&mut state.status, status) {
            None => self.add(Counter::ActiveMicros, micros),
            Some(TransactionStatus::Idle) => {}
            Some(_) => self.add(Counter::IdleInTransactionMicros, micros),
        }
    }

    #[inline]
    pub fn show_running(&self, text: &str, transaction_start: i64, statement_start: i64) {
        let mut state = self.state.lock();
        text[..text.floor_char_boundary(QUERY_BYTES)].clone_into(&mut state.query);
        self.change_status(&mut state, None, statement_start);
        state.transaction_start = Some(transaction_start);
        state.query_start = Some(statement_start);
    }

    /// For when the client is told that the session is ready.
    #[inline]
    pub fn show_waiting(&self, status: TransactionStatus) {
        let mut state = self.state.lock();
        self.change_status(&mut state, Some(status), types::datetime::clock());
        if status == TransactionStatus::Idle {
            state.transaction_start = None;
        }
    }

    pub fn show_settings(&self, application: &str, hides_query: bool, hides_query_id: bool) {
        let mut state = self.state.lock();
        application.clone_into(&mut state.application);
        (state.hides_query, state.hides_query_id) = (hides_query, hides_query_id);
    }

    pub fn transaction_start(&self) -> Option<i64> {
        self.state.lock().transaction_start
    }

    /// Empty if the session is waiting for its client.
    pub fn running_statement(&self) -> String {
        let state = self.state.lock();
        if state.status.is_none() { state.query.clone() } else { String::new() }
    }

    pub(crate) fn add_counts_to(&self, totals: &mut [u64; COUNTERS]) {
        for (total, count) in totals.iter_mut().zip(&self.counts) {
            *total += count.load(Relaxed);
        }
    }

    pub fn new(endpoints: Option<Endpoints>, encryption: Option<Box<Encryption>>) -> Activity {
        let started_at = types::datetime::clock();
        Activity {
            endpoints,
            encryption,
            counts: std::array::from_fn(|counter| AtomicU64::new((counter == Counter::Session as usize).into())),
            started_at,
            state: Mutex::new(State {
                status: Some(TransactionStatus::Idle),
                changed_at: started_at,
                ..State::default()
            }),
        }
    }
}
