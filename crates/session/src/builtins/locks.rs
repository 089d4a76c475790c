//! Advisory locks, who waits for whom, and signals to other sessions.

use std::time::Duration;

use base::{Error, Result, Severity, bail, error};
use functions::{Call, Function, builtins};
use storage::LockMode::{self, Exclusive, Share};
use storage::{LockTag, Txn};
use types::{Array, Env, Type, Value};

use crate::backends::{cancellation, termination};
use crate::context::Context;

/// Declares each function for one 64-bit key, and for two 32-bit ones.
macro_rules! advisory {
    ($($name:tt -> $result:ident = $action:ident($mode:ident);)*) => {
        builtins! {$(
            volatile $name [call] (key: INT8) -> $result { $action(Advisory::new(call, key, false, $mode))? }
            volatile $name [call] (high: INT4, low: INT4) -> $result {
                $action(Advisory::new(call, high << 32 | i64::from(low as u32), true, $mode))?
            }
        )*}
    };
}

pub(super) static ADVISORY: &[Function] = advisory! {
    "pg_advisory_lock" -> VOID = lock(Exclusive);
    "pg_advisory_lock_shared" -> VOID = lock(Share);
    "pg_try_advisory_lock" -> BOOL = try_lock(Exclusive);
    "pg_try_advisory_lock_shared" -> BOOL = try_lock(Share);
    "pg_advisory_unlock" -> BOOL = unlock(Exclusive);
    "pg_advisory_unlock_shared" -> BOOL = unlock(Share);
    "pg_advisory_xact_lock" -> VOID = lock_for_transaction(Exclusive);
    "pg_advisory_xact_lock_shared" -> VOID = lock_for_transaction(Share);
    "pg_try_advisory_xact_lock" -> BOOL = try_lock_for_transaction(Exclusive);
    "pg_try_advisory_xact_lock_shared" -> BOOL = try_lock_for_transaction(Share);
};

pub(super) static BUILTINS: &[Function] = builtins! {
    volatile "pg_advisory_unlock_all" [call] () -> VOID {
        Context::of(call.env).txn.unlock_all_for_session();
        Value::void()
    }
    volatile "pg_blocking_pids" [call] (pid: INT4) -> INT4_ARRAY {
        Array::new(Type::INT4.def(), blockers(&Context::of(call.env).txn, pid).collect())
    }
    volatile "pg_isolation_test_session_is_blocked" [call] (pid: INT4, among: INT4_ARRAY) -> BOOL {
        blockers(&Context::of(call.env).txn, pid).any(|blocker| among.items.contains(&blocker))
    }
    volatile "pg_cancel_backend" [call] (pid: INT4) -> BOOL { signal(Context::of(call.env), pid, cancellation())? }
    volatile "pg_terminate_backend" [call] (pid: INT4) -> BOOL { terminate(Context::of(call.env), pid, 0)? }
    volatile "pg_terminate_backend" [call] (pid: INT4, timeout_ms: INT8) -> BOOL {
        terminate(Context::of(call.env), pid, timeout_ms)?
    }
};

struct Advisory<'a>(&'a mut Context, LockTag, LockMode);

impl<'a> Advisory<'a> {
    fn new(call: &'a mut Call, key: i64, pair: bool, mode: LockMode) -> Self {
        let cx = Context::of(call.env);
        let database = cx.catalog.current().current_database();
        Advisory(cx, LockTag::Advisory { database, key: key as u64, pair }, mode)
    }
}

fn lock(Advisory(cx, tag, mode): Advisory) -> Result<Value> {
    cx.txn.lock_for_session(tag, mode, true).map(|_| Value::void())
}

fn try_lock(Advisory(cx, tag, mode): Advisory) -> Result<bool> {
    cx.txn.lock_for_session(tag, mode, false)
}

fn lock_for_transaction(Advisory(cx, tag, mode): Advisory) -> Result<Value> {
    cx.txn.lock(tag, mode).map(|()| Value::void())
}

fn try_lock_for_transaction(Advisory(cx, tag, mode): Advisory) -> Result<bool> {
    Ok(cx.txn.try_lock(tag, mode))
}

fn unlock(Advisory(cx, tag, mode): Advisory) -> Result<bool> {
    let was_held = cx.txn.unlock_for_session(tag, mode);
    if !was_held {
        warn(cx, error!(WARNING, "you don't own a lock of type {mode:?}Lock"));
    }
    Ok(was_held)
}

fn warn(cx: &mut Context, warning: Error) {
    cx.notice(warning.severity(Severity::Warning));
}

fn blockers(txn: &Txn, pid: i64) -> impl Iterator<Item = Value> {
    txn.engine().blockers(pid as u32).into_iter().map(|label| Value::from(label as i32))
}

fn signal(cx: &mut Context, pid: i64, interruption: Error) -> Result<bool> {
    if !cx.may_signal(pid as i32) {
        base::bail!(INSUFFICIENT_PRIVILEGE, "permission denied to signal process {pid}");
    }
    let was_found = cx.seat.0.backends.interrupt(pid as i32, interruption);
    if !was_found {
        warn(cx, error!(WARNING, "PID {pid} is not a PostgreSQL backend process"));
    }
    // The session may have signalled itself.
    runtime::check_interrupts().map(|()| was_found)
}

fn terminate(cx: &mut Context, pid: i64, timeout_ms: i64) -> Result<bool> {
    const POLL: Duration = Duration::from_millis(1);
    if timeout_ms < 0 {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"timeout\" must not be negative");
    }
    let was_found = signal(cx, pid, termination())?;
    let give_up_at = runtime::now() + Duration::from_millis(timeout_ms.min(i32::MAX.into()) as u64);
    while timeout_ms > 0 && cx.seat.0.backends.has(pid as i32) {
        if runtime::now() >= give_up_at {
            warn(cx, error!(WARNING, "backend with PID {pid} did not terminate within {timeout_ms} milliseconds"));
            return Ok(false);
        }
        runtime::sleep(POLL)?;
    }
    Ok(was_found)
}
