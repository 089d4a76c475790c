//! The names of what a session may wait for, for `pg_stat_activity` and `pg_wait_events`.

use functions::{Hosted, builtins};
use runtime::Wait;
use storage::LockTag;
use types::Record;

use crate::Monitor;

const LOCKS: [(&str, &str); 5] = [
    ("relation", "Waiting for a lock on a table"),
    ("object", "Waiting for a lock on another object of the schema"),
    ("advisory", "Waiting for an advisory lock"),
    ("tuple", "Waiting in the queue for a row"),
    ("transactionid", "Waiting for another transaction to end"),
];

/// The class and the name of a wait for this lock.
pub(crate) fn for_lock(tag: LockTag) -> (&'static str, &'static str) {
    let [table, object, advisory, row, transaction] = LOCKS.map(|(name, _)| ("Lock", name));
    match tag {
        LockTag::Table { .. } => table,
        LockTag::Object { .. } => object,
        LockTag::Advisory { .. } => advisory,
        LockTag::Row { .. } => row,
        LockTag::Transaction(_) => transaction,
    }
}

fn description(wait: Wait) -> &'static str {
    match wait {
        Wait::ClientRead => "Waiting for the client to send more",
        Wait::ClientWrite => "Waiting for the client to take its output",
        Wait::BuffileRead => "Reading what has spilled to disk",
        Wait::BuffileWrite => "Spilling to disk",
        Wait::DataFileExtend => "Making room in the file of a table or an index",
        Wait::DataFileRead => "Reading a page from disk",
        Wait::DataFileWrite => "Waiting for a free frame of the pool",
        Wait::WalSync => "Waiting for the WAL to be durable",
        Wait::BufferIo => "Waiting for a page that another session is reading",
        Wait::CheckpointDone => "Waiting for a checkpoint to end",
        Wait::PgSleep => "Sleeping in pg_sleep",
    }
}

pub(crate) static BUILTINS: &[Hosted<dyn Monitor>] = builtins! {
    for dyn Monitor;
    volatile "pg_get_wait_events" [call] () -> RECORD ["type": TEXT, "name": TEXT, "description": TEXT] rows {
        let def = call.result_type.def();
        let waits = Wait::ALL.iter().map(|&wait| [wait.names().0, wait.names().1, description(wait)]);
        let rows = waits.chain(LOCKS.map(|(name, description)| ["Lock", name, description]));
        rows.map(move |row| Ok(Record { def, values: row.map(Into::into).into() }.into()))
    }
};
