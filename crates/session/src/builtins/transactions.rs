//! Transaction ids, snapshots and positions in the log.

use base::{Result, Xid};
use functions::{Call, Function, builtins};
use storage::{Outcome, Txn};
use types::Snapshot;

use crate::context::Context;

pub(super) static BUILTINS: &[Function] = builtins! {
    stable "pg_current_xact_id" [call] () -> XID8 { txn(call).assign_xid()?.0 as i64 }
    stable "txid_current" [call] () -> INT8 { txn(call).assign_xid()?.0 as i64 }
    stable "pg_current_xact_id_if_assigned" [call] () -> XID8 { txn(call).xid().map(|xid| xid.0 as i64) }
    stable "txid_current_if_assigned" [call] () -> INT8 { txn(call).xid().map(|xid| xid.0 as i64) }
    volatile "pg_xact_status" [call] (id: XID8) -> TEXT { status(txn(call), Xid(id as u64))? }
    volatile "txid_status" [call] (id: INT8) -> TEXT { status(txn(call), Xid(id as u64))? }
    stable "pg_current_snapshot" [call] () -> PG_SNAPSHOT { current_snapshot(Context::of(call.env))? }
    volatile "pg_current_wal_lsn" [call] () -> PG_LSN { txn(call).engine().current_lsn().0 as i64 }
    volatile "pg_current_wal_insert_lsn" [call] () -> PG_LSN { txn(call).engine().current_lsn().0 as i64 }
    volatile "pg_current_wal_flush_lsn" [call] () -> PG_LSN { txn(call).engine().durable_lsn().0 as i64 }
};

fn txn<'a>(call: &'a mut Call) -> &'a mut Txn {
    &mut Context::of(call.env).txn
}

fn status(txn: &mut Txn, xid: Xid) -> Result<Option<&'static str>> {
    if xid == Xid(0) {
        return Ok(None);
    }
    let Some((outcome, lsn)) = txn.engine().outcome(xid)? else { return Ok(None) };
    txn.observe(lsn);
    Ok(Some(match outcome {
        Outcome::InProgress => "in progress",
        Outcome::Committed => "committed",
        Outcome::Aborted => "aborted",
    }))
}

fn current_snapshot(Context { txn, running_snapshot, .. }: &mut Context) -> Result<Snapshot> {
    let (xmin, xmax, open) = match running_snapshot {
        Some(running) => txn.describe(running)?,
        None => {
            let snapshot = txn.snapshot();
            let described = txn.describe(&snapshot);
            txn.release(snapshot);
            described?
        }
    };
    // It tells of commits whose rows the session has not read.
    txn.observe(txn.engine().current_lsn());
    Ok(Snapshot { xmin: xmin.0, xmax: xmax.0, open: open.into_iter().map(|xid| xid.0).collect() })
}
