//! What each session is doing, for `pg_stat_activity`. Only its own session writes an entry, so its lock is uncontended.

use std::net::SocketAddr;

use base::{Oid, Result};
use catalog::{VirtualScan, VirtualTable};
use runtime::{Mutex, Wait};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use storage::{LockInfo, LockTag};
use types::{PlainEnv, Type, Value};

use crate::Status;
use crate::context::Context;

/// How much of a statement is shown.
const QUERY_BYTES: usize = 1023;

pub(crate) struct Activity {
    /// The client's end and ours.
    pub ends: Option<(SocketAddr, SocketAddr)>,
    pub encryption: Option<Box<[String; 2]>>,
    pub started_at: i64,
    pub state: Mutex<State>,
    counts: [AtomicU64; EVENTS],
}

/// What is counted for `pg_stat_database`.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Session,
    Commit,
    Rollback,
    Deadlock,
}

pub(crate) const EVENTS: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub application: String,
    pub query: String,
    /// `None` while a statement runs.
    status: Option<Status>,
    pub transaction_start: Option<i64>,
    query_start: Option<i64>,
    changed_at: i64,
}

impl Activity {
    #[inline]
    pub fn count(&self, event: Event) {
        let count = &self.counts[event as usize];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    /// Empty if the session is waiting for its client.
    pub fn running_statement(&self) -> String {
        let state = self.state.lock();
        if state.status.is_none() { state.query.clone() } else { String::new() }
    }

    pub fn add_counts_to(&self, totals: &mut [u64; EVENTS]) {
        totals.iter_mut().zip(&self.counts).for_each(|(total, count)| *total += count.load(Relaxed));
    }

    pub fn new(ends: Option<(SocketAddr, SocketAddr)>, encryption: Option<Box<[String; 2]>>) -> Activity {
        let started_at = types::datetime::clock();
        Activity {
            ends,
            encryption,
            counts: std::array::from_fn(|event| AtomicU64::new((event == Event::Session as usize).into())),
            started_at,
            state: Mutex::new(State { status: Some(Status::Idle), changed_at: started_at, ..State::default() }),
        }
    }
}

impl Context {
    #[inline]
    pub fn show_running(&self, text: &str) {
        let (mut state, now) = (self.activity.state.lock(), self.transaction.statement_timestamp);
        text[..text.floor_char_boundary(QUERY_BYTES)].clone_into(&mut state.query);
        (state.status, state.transaction_start, state.query_start, state.changed_at) =
            (None, Some(self.transaction.timestamp), Some(now), now);
    }
}

impl crate::Session {
    /// For when the client is told that the session is ready. Gives what it is told.
    #[inline]
    pub fn show_waiting(&self) -> Status {
        let (mut state, status) = (self.cx.activity.state.lock(), self.status());
        (state.status, state.changed_at) = (Some(status), types::datetime::clock());
        state.transaction_start.take_if(|_| status == Status::Idle);
        status
    }
}

pub(crate) fn address(end: Option<SocketAddr>) -> Result<Value> {
    end.map_or(Ok(Value::Null), |end| Type::INET.parse(&end.ip().to_string(), &PlainEnv::default()))
}

fn awaited(lock: &LockInfo) -> &'static str {
    match lock.tag {
        LockTag::Table { .. } => "relation",
        LockTag::Object { .. } => "object",
        LockTag::Advisory { .. } => "advisory",
        LockTag::Row { .. } => "tuple",
        LockTag::Transaction(_) => "transactionid",
    }
}

fn scan(scan: &mut VirtualScan) -> Result<()> {
    let (cx, catalog, locks) = (Context::of(scan.env), scan.catalog, scan.engine.locks());
    for (pid, database, role, activity, wait) in cx.seat.0.backends.activities() {
        let state = activity.state.lock().clone();
        let locks = &locks[locks.partition_point(|lock| lock.label < pid as u32)
            ..locks.partition_point(|lock| lock.label <= pid as u32)];
        let words = match state.status {
            None => "active",
            Some(Status::Idle) => "idle",
            Some(Status::Failed) => "idle in transaction (aborted)",
            Some(_) => "idle in transaction",
        };
        let lock = locks.iter().find(|lock| !lock.granted).map(|lock| ("Lock", awaited(lock)));
        let wait = lock.or(wait.or(state.status.map(|_| Wait::ClientRead)).map(Wait::names));
        let xid = locks.iter().find_map(|lock| {
            if let (LockTag::Transaction(xid), true) = (lock.tag, lock.granted) {
                Some(i64::from(xid.0 as u32))
            } else {
                None
            }
        });
        scan.values.extend([
            database.into(),
            catalog.database(database).map(|it| &*it.name).into(),
            pid.into(),
            Value::Null,
        ]);
        scan.values.extend([role.into(), catalog.role(role).map(|it| &*it.name).into(), state.application.into()]);
        let private = scan.values.len();
        scan.values.extend([
            address(activity.ends.map(|ends| ends.0))?,
            Value::Null,
            activity.ends.map_or(-1, |ends| ends.0.port().into()).into(),
        ]);
        scan.values.extend(
            [Some(activity.started_at), state.transaction_start, state.query_start, Some(state.changed_at)]
                .map(Value::from),
        );
        scan.values.extend([wait.map(|it| it.0).into(), wait.map(|it| it.1).into(), words.into()]);
        let may_see = cx.may_watch(role);
        if !may_see {
            scan.values[private..].fill(Value::Null);
        }
        let query = if may_see { &*syntax::without_passwords(&state.query) } else { "<insufficient privilege>" };
        scan.values.extend([xid.into(), Value::Null, Value::Null, query.into(), "client backend".into()]);
    }
    Ok(())
}

pub(crate) static PG_STAT_ACTIVITY: VirtualTable = VirtualTable {
    oid: Oid(12226),
    name: "pg_stat_activity",
    is_view: true,
    columns: &[
        ("datid", Type::OID),
        ("datname", Type::NAME),
        ("pid", Type::INT4),
        ("leader_pid", Type::INT4),
        ("usesysid", Type::OID),
        ("usename", Type::NAME),
        ("application_name", Type::TEXT),
        ("client_addr", Type::INET),
        ("client_hostname", Type::TEXT),
        ("client_port", Type::INT4),
        ("backend_start", Type::TIMESTAMPTZ),
        ("xact_start", Type::TIMESTAMPTZ),
        ("query_start", Type::TIMESTAMPTZ),
        ("state_change", Type::TIMESTAMPTZ),
        ("wait_event_type", Type::TEXT),
        ("wait_event", Type::TEXT),
        ("state", Type::TEXT),
        ("backend_xid", Type::XID),
        ("backend_xmin", Type::XID),
        ("query_id", Type::INT8),
        ("query", Type::TEXT),
        ("backend_type", Type::TEXT),
    ],
    keys: &[],
    scan,
};
