//! `pg_stat_activity`, and the functions behind the other views of sessions.

use std::net::SocketAddr;

use base::{Oid, Result};
use catalog::VirtualTable;
use functions::{Hosted, builtins};
use runtime::Wait;
use storage::LockTag;
use types::{PlainEnv, Record, Type, Value};

use crate::activity::QUERY_BYTES;
use crate::backends::Backend;
use crate::{Encryption, Monitor, TransactionStatus, statements, wait_events};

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
    stable "pg_stat_get_activity" [call] (pid: INT4?) -> RECORD [
        "datid": OID, "pid": INT4, "usesysid": OID, "application_name": TEXT, "state": TEXT, "query": TEXT,
        "wait_event_type": TEXT, "wait_event": TEXT, "xact_start": TIMESTAMPTZ, "query_start": TIMESTAMPTZ,
        "backend_start": TIMESTAMPTZ, "state_change": TIMESTAMPTZ, "client_addr": INET, "client_hostname": TEXT,
        "client_port": INT4, "backend_xid": XID, "backend_xmin": XID, "backend_type": TEXT, "ssl": BOOL, "sslversion": TEXT,
        "sslcipher": TEXT, "sslbits": INT4, "ssl_client_dn": TEXT, "ssl_client_serial": NUMERIC, "ssl_issuer_dn": TEXT,
        "gss_auth": BOOL, "gss_princ": TEXT, "gss_enc": BOOL, "gss_delegation": BOOL, "leader_pid": INT4, "query_id": INT8
    ] rows {
        let (def, outputs, mut rows) = (call.result_type.def(), call.function.outputs, Vec::new());
        for (backend, row) in activity_rows(call.env, pid.map(|pid| pid as i32))? {
            let may_see = call.env.may_watch(backend.role);
            let value = |name| match column(&row, name) {
                Some(value) => Ok(value),
                None if may_see => encryption_column(backend.activity.encryption.as_deref(), name),
                None => Ok(Value::Null),
            };
            let values = outputs.iter().map(|output| value(output.name)).collect::<Result<_>>()?;
            rows.push(Ok(Record { def, values }.into()));
        }
        rows.into_iter()
    }
    // A backend's number is its process id.
    stable "pg_stat_get_backend_idset" [call] () -> INT4 rows {
        call.env.backends().list(None).into_iter().map(|backend| Ok(backend.pid.into()))
    }
    stable "pg_stat_get_backend_pid" [call] (id: INT4) -> INT4 { of_backend(call.env, id, "pid")? }
    stable "pg_stat_get_backend_dbid" [call] (id: INT4) -> OID { of_backend(call.env, id, "datid")? }
    stable "pg_stat_get_backend_userid" [call] (id: INT4) -> OID { of_backend(call.env, id, "usesysid")? }
    stable "pg_stat_get_backend_activity" [call] (id: INT4) -> TEXT { of_backend(call.env, id, "query")? }
    stable "pg_stat_get_backend_wait_event_type" [call] (id: INT4) -> TEXT { of_backend(call.env, id, "wait_event_type")? }
    stable "pg_stat_get_backend_wait_event" [call] (id: INT4) -> TEXT { of_backend(call.env, id, "wait_event")? }
    stable "pg_stat_get_backend_activity_start" [call] (id: INT4) -> TIMESTAMPTZ { of_backend(call.env, id, "query_start")? }
    stable "pg_stat_get_backend_xact_start" [call] (id: INT4) -> TIMESTAMPTZ { of_backend(call.env, id, "xact_start")? }
    stable "pg_stat_get_backend_start" [call] (id: INT4) -> TIMESTAMPTZ { of_backend(call.env, id, "backend_start")? }
    stable "pg_stat_get_backend_client_addr" [call] (id: INT4) -> INET { of_backend(call.env, id, "client_addr")? }
    stable "pg_stat_get_backend_client_port" [call] (id: INT4) -> INT4 { of_backend(call.env, id, "client_port")? }
};

/// A column of a row of `pg_stat_activity`, if it has one of that name.
fn column(row: &[Value], name: &str) -> Option<Value> {
    PG_STAT_ACTIVITY.columns.iter().position(|column| column.0 == name).map(|at| row[at].clone())
}

fn of_backend(monitor: &mut dyn Monitor, pid: i64, name: &str) -> Result<Option<Value>> {
    Ok(activity_rows(monitor, Some(pid as i32))?.first().and_then(|(_, row)| column(row, name)))
}

fn encryption_column(tls: Option<&Encryption>, name: &str) -> Result<Value> {
    let certificate = tls.and_then(|tls| tls.certificate.as_ref());
    Ok(match name {
        "ssl" => tls.is_some().into(),
        "sslversion" => tls.map(|tls| &*tls.version).into(),
        "sslcipher" => tls.map(|tls| &*tls.cipher).into(),
        "sslbits" => tls.map(|tls| tls.key_bits).into(),
        "ssl_client_dn" => certificate.map(|it| &*it.subject).into(),
        "ssl_client_serial" => {
            certificate.map(|it| Type::NUMERIC.parse(&it.serial, &PlainEnv::default())).transpose()?.into()
        }
        "ssl_issuer_dn" => certificate.map(|it| &*it.issuer).into(),
        // There is no GSSAPI.
        "gss_princ" => Value::Null,
        _ => false.into(),
    })
}

fn address(end: Option<SocketAddr>) -> Result<Value> {
    end.map_or(Ok(Value::Null), |end| Type::INET.parse(&end.ip().to_string(), &PlainEnv::default()))
}

pub fn pg_stat_activity(monitor: &mut dyn Monitor, values: &mut Vec<Value>) -> Result<()> {
    values.extend(activity_rows(monitor, None)?.into_iter().flat_map(|(_, row)| row));
    Ok(())
}

/// The rows of all sessions, or of only one.
fn activity_rows(monitor: &mut dyn Monitor, only: Option<i32>) -> Result<Vec<(Backend, Vec<Value>)>> {
    let (locks, catalog, mut rows) = (monitor.txn().engine().locks(), monitor.catalog(), Vec::new());
    for backend in monitor.backends().list(only) {
        runtime::yield_point()?;
        let Backend { pid, database, role, ref activity, wait } = backend;
        let (mut state, mut values) = (activity.state.lock().clone(), Vec::new());
        if state.hides_query {
            (state.query, state.query_start, state.transaction_start) = Default::default();
        }
        let locks = &locks[locks.partition_point(|lock| lock.label < pid as u32)
            ..locks.partition_point(|lock| lock.label <= pid as u32)];
        let words = match state.status {
            _ if state.hides_query => "disabled",
            None => "active",
            Some(TransactionStatus::Idle) => "idle",
            Some(TransactionStatus::Failed) => "idle in transaction (aborted)",
            Some(_) => "idle in transaction",
        };
        let lock = locks.iter().find(|lock| !lock.granted).map(|lock| wait_events::for_lock(lock.tag));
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
        // A text that may have been cut short would get another id than it has in `pg_stat_statements`.
        let has_id = may_see && !state.hides_query_id && (1..QUERY_BYTES - 3).contains(&state.query.len());
        let query_id = has_id.then(|| statements::identify(&state.query).0 as i64);
        values.extend([xid.into(), Value::Null, query_id.into(), query.into(), "client backend".into()]);
        rows.push((backend, values));
    }
    Ok(rows)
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
