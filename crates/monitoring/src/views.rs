//! `pg_stat_activity`, and the functions behind the other views of sessions and databases.

use std::net::SocketAddr;
use std::time::UNIX_EPOCH;

use base::{Oid, Result};
use catalog::VirtualTable;
use functions::{Hosted, builtins};
use runtime::Wait;
use storage::{LockInfo, LockTag, UsageCounter};
use types::{Array, PlainEnv, Type, Value};

use crate::backends::Backend;
use crate::{Encryption, Monitor, TransactionStatus};

pub(crate) static BUILTINS: &[Hosted<dyn Monitor>] = builtins! {
    for dyn Monitor;
    volatile "current_query" [call] () -> TEXT { call.env.activity().state.lock().query.clone() }
    stable "inet_client_addr" [call] () -> INET { address(call.env.activity().endpoints.map(|ends| ends.client))? }
    stable "inet_server_addr" [call] () -> INET { address(call.env.activity().endpoints.map(|ends| ends.server))? }
    stable "inet_client_port" [call] () -> INT4 { call.env.activity().endpoints.map(|ends| i32::from(ends.client.port())) }
    stable "inet_server_port" [call] () -> INT4 { call.env.activity().endpoints.map(|ends| i32::from(ends.server.port())) }
    // Counts are always current, so there is nothing to flush or to forget.
    volatile "pg_stat_force_next_flush" () -> VOID { Value::void() }
    volatile "pg_stat_clear_snapshot" () -> VOID { Value::void() }
    volatile "trunkline_encryption" [call] (pid: INT4) -> TEXT_ARRAY {
        let to_array = |it: Box<Encryption>| Array::new(Type::TEXT.def(), vec![it.version.into(), it.cipher.into()]);
        encryption_of(call.env, pid as i32).map(to_array)
    }
    volatile "trunkline_database_counts" [call] (database: OID) -> INT8_ARRAY {
        let counts = database_counts(call.env, Oid(database as u32));
        Array::new(Type::INT8.def(), counts.into_iter().map(|count| Value::from(count as i64)).collect())
    }
};

fn encryption_of(monitor: &dyn Monitor, pid: i32) -> Option<Box<Encryption>> {
    let backends = monitor.backends();
    if monitor.may_watch(backends.role_of(pid)?) { backends.activity_of(pid)?.encryption.clone() } else { None }
}

/// Those of [`crate::Counter`]; then rows read, inserted, updated and deleted; then how often damage was met, and when last.
fn database_counts(monitor: &mut dyn Monitor, database: Oid) -> Vec<u64> {
    let (catalog, engine) = (monitor.catalog().seen_from(database), monitor.txn().engine());
    let trees = Vec::from_iter(catalog.own_objects().filter_map(|object| engine.tree(object.storage()?.0).ok()));
    let mut counts = monitor.backends().counts(Some(database)).to_vec();
    for tally in [UsageCounter::Read, UsageCounter::Inserted, UsageCounter::Updated, UsageCounter::Deleted] {
        counts.push(trees.iter().map(|tree| tree.usage(tally)).sum());
    }
    let damage = trees.iter().map(|tree| tree.damage());
    let last = damage.clone().filter_map(|it| it.last?.duration_since(UNIX_EPOCH).ok()).max();
    counts.extend([damage.map(|it| it.count).sum(), last.unwrap_or_default().as_micros() as u64]);
    counts
}

fn address(end: Option<SocketAddr>) -> Result<Value> {
    end.map_or(Ok(Value::Null), |end| Type::INET.parse(&end.ip().to_string(), &PlainEnv::default()))
}

/// The `wait_event` of a wait for this lock.
fn awaited(lock: &LockInfo) -> &'static str {
    match lock.tag {
        LockTag::Table { .. } => "relation",
        LockTag::Object { .. } => "object",
        LockTag::Advisory { .. } => "advisory",
        LockTag::Row { .. } => "tuple",
        LockTag::Transaction(_) => "transactionid",
    }
}

pub fn pg_stat_activity(monitor: &mut dyn Monitor, values: &mut Vec<Value>) -> Result<()> {
    let (locks, catalog) = (monitor.txn().engine().locks(), monitor.catalog());
    for Backend { pid, database, role, activity, wait } in monitor.backends().list() {
        let state = activity.state.lock().clone();
        let locks = &locks[locks.partition_point(|lock| lock.label < pid as u32)
            ..locks.partition_point(|lock| lock.label <= pid as u32)];
        let words = match state.status {
            None => "active",
            Some(TransactionStatus::Idle) => "idle",
            Some(TransactionStatus::Failed) => "idle in transaction (aborted)",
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
        values.extend([
            database.into(),
            catalog.database(database).map(|it| &*it.name).into(),
            pid.into(),
            Value::Null,
        ]);
        values.extend([role.into(), catalog.role(role).map(|it| &*it.name).into(), state.application.into()]);
        let private = values.len();
        values.extend([
            address(activity.endpoints.map(|ends| ends.client))?,
            Value::Null,
            activity.endpoints.map_or(-1, |ends| ends.client.port().into()).into(),
        ]);
        values.extend(
            [Some(activity.started_at), state.transaction_start, state.query_start, Some(state.changed_at)]
                .map(Value::from),
        );
        values.extend([wait.map(|it| it.0).into(), wait.map(|it| it.1).into(), words.into()]);
        let may_see = monitor.may_watch(role);
        if !may_see {
            values[private..].fill(Value::Null);
        }
        let query = if may_see { &*syntax::without_passwords(&state.query) } else { "<insufficient privilege>" };
        values.extend([xid.into(), Value::Null, Value::Null, query.into(), "client backend".into()]);
    }
    Ok(())
}

pub static PG_STAT_ACTIVITY: VirtualTable = VirtualTable::of_session(
    Oid(12226),
    "pg_stat_activity",
    &[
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
);
