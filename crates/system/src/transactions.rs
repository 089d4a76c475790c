//! Transaction ids, snapshots and positions in the WAL.

use base::{Result, Xid};
use catalog::TransactionAccess;
use functions::{Hosted, builtins};
use storage::{Txn, TxnOutcome};
use types::Snapshot;

pub trait SnapshotAccess: TransactionAccess {
    /// That of the plan that is being run.
    fn running_snapshot(&self) -> Option<storage::Snapshot>;

    /// Gives the name under which other transactions can import it.
    fn export_snapshot(&mut self) -> Result<String>;
}

pub static BUILTINS: &[Hosted<dyn SnapshotAccess>] = builtins! {
    for dyn SnapshotAccess;
    stable "pg_current_xact_id" [call] () -> XID8 { call.env.txn().assign_xid()?.0 as i64 }
    stable "txid_current" [call] () -> INT8 { call.env.txn().assign_xid()?.0 as i64 }
    stable "pg_current_xact_id_if_assigned" [call] () -> XID8 { call.env.txn().xid().map(|xid| xid.0 as i64) }
    stable "txid_current_if_assigned" [call] () -> INT8 { call.env.txn().xid().map(|xid| xid.0 as i64) }
    volatile "pg_xact_status" [call] (id: XID8) -> TEXT { status(call.env.txn(), Xid(id as u64))? }
    volatile "txid_status" [call] (id: INT8) -> TEXT { status(call.env.txn(), Xid(id as u64))? }
    stable "pg_current_snapshot" [call] () -> PG_SNAPSHOT { current_snapshot(call.env)? }
    stable "txid_current_snapshot" [call] () -> TXID_SNAPSHOT { current_snapshot(call.env)? }
    stable "age" [call] (id: XID) -> INT4 {
        const FIRST_NORMAL: i64 = 3;
        let txn = call.env.txn();
        let now = txn.xid().unwrap_or_else(|| txn.engine().next_xid());
        if id < FIRST_NORMAL { i32::MAX } else { (now.0 as i32).wrapping_sub(id as i32) }
    }
    // No multixact is ever made, so the next is always the first.
    stable "mxid_age" (id: XID) -> INT4 { if id == 0 { i32::MAX } else { 1_i32.wrapping_sub(id as i32) } }
    volatile "pg_export_snapshot" [call] () -> TEXT { call.env.export_snapshot()? }
    volatile "pg_current_wal_lsn" [call] () -> PG_LSN { call.env.txn().engine().current_lsn().0 as i64 }
    volatile "pg_current_wal_insert_lsn" [call] () -> PG_LSN { call.env.txn().engine().current_lsn().0 as i64 }
    volatile "pg_current_wal_flush_lsn" [call] () -> PG_LSN { call.env.txn().engine().durable_lsn().0 as i64 }
};

fn status(txn: &mut Txn, xid: Xid) -> Result<Option<&'static str>> {
    if xid == Xid(0) {
        return Ok(None);
    }
    let Some((outcome, lsn)) = txn.engine().outcome(xid)? else { return Ok(None) };
    txn.observe(lsn);
    Ok(Some(match outcome {
        TxnOutcome::InProgress => "in progress",
        TxnOutcome::Committed => "committed",
        TxnOutcome::Aborted => "aborted",
    }))
}

fn current_snapshot(host: &mut dyn SnapshotAccess) -> Result<Snapshot> {
    let (running_snapshot, txn) = (host.running_snapshot(), host.txn());
    let storage::XidSnapshot { xmin, xmax, open } = match running_snapshot {
        Some(running) => txn.snapshot_as_xids(&running)?,
        None => {
            let snapshot = txn.snapshot();
            let described = txn.snapshot_as_xids(&snapshot);
            txn.release(snapshot);
            described?
        }
    };
    // It tells of commits whose rows the session has not read.
    txn.observe(txn.engine().current_lsn());
    Ok(Snapshot { xmin: xmin.0, xmax: xmax.0, open: open.into_iter().map(|xid| xid.0).collect() })
}
