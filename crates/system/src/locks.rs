//! Advisory locks, and who waits for whom.

use base::{Result, Severity, error};
use catalog::TransactionAccess;
use functions::{Call, Hosted, builtins};
use storage::LockMode::{self, Exclusive, Share};
use storage::{LockTag, Txn};
use types::{Array, Type, Value};

/// Declares each function for one 64-bit key, and for two 32-bit ones.
macro_rules! advisory {
    ($($name:tt -> $result:ident = $action:ident($mode:ident);)*) => {
        builtins! {for dyn TransactionAccess; $(
            volatile $name [call] (key: INT8) -> $result { $action(Advisory::new(call, key, false, $mode))? }
            volatile $name [call] (high: INT4, low: INT4) -> $result {
                $action(Advisory::new(call, high << 32 | i64::from(low as u32), true, $mode))?
            }
        )*}
    };
}

pub static ADVISORY: &[Hosted<dyn TransactionAccess>] = advisory! {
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

pub static BUILTINS: &[Hosted<dyn TransactionAccess>] = builtins! {
    for dyn TransactionAccess;
    volatile "pg_advisory_unlock_all" [call] () -> VOID {
        call.env.txn().unlock_all_for_session();
        Value::void()
    }
    volatile "pg_blocking_pids" [call] (pid: INT4) -> INT4_ARRAY {
        Array::new(Type::INT4.def(), blockers(call.env.txn(), pid).collect())
    }
    volatile "pg_isolation_test_session_is_blocked" [call] (pid: INT4, among: INT4_ARRAY) -> BOOL {
        blockers(call.env.txn(), pid).any(|blocker| among.items.contains(&blocker))
    }
};

struct Advisory<'a> {
    host: &'a mut dyn TransactionAccess,
    tag: LockTag,
    mode: LockMode,
}

impl<'a> Advisory<'a> {
    fn new(call: &'a mut Call<dyn TransactionAccess>, key: i64, pair: bool, mode: LockMode) -> Self {
        let host = &mut *call.env;
        let database = host.catalog().current_database();
        Advisory { host, tag: LockTag::Advisory { database, key: key as u64, pair }, mode }
    }
}

fn lock(Advisory { host, tag, mode }: Advisory) -> Result<Value> {
    host.txn().lock_for_session(tag, mode, true).map(|_| Value::void())
}

fn try_lock(Advisory { host, tag, mode }: Advisory) -> Result<bool> {
    host.txn().lock_for_session(tag, mode, false)
}

fn lock_for_transaction(Advisory { host, tag, mode }: Advisory) -> Result<Value> {
    host.txn().lock(tag, mode).map(|()| Value::void())
}

fn try_lock_for_transaction(Advisory { host, tag, mode }: Advisory) -> Result<bool> {
    Ok(host.txn().try_lock(tag, mode))
}

fn unlock(Advisory { host, tag, mode }: Advisory) -> Result<bool> {
    let was_held = host.txn().unlock_for_session(tag, mode);
    if !was_held {
        host.notice(error!(WARNING, "you don't own a lock of type {mode}").severity(Severity::Warning));
    }
    Ok(was_held)
}

fn blockers(txn: &Txn, pid: i64) -> impl Iterator<Item = Value> {
    txn.engine().blockers(pid as u32).into_iter().map(|label| Value::from(label as i32))
}
