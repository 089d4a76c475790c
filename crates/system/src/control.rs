//! The control file, positions in the WAL, the state of recovery, and how the server was built.

use base::{Error, Result, Severity, bail, error};
use catalog::TransactionAccess;
use functions::{Hosted, builtins};
use listing::require_execute;
use storage::PAGE_BYTES;
use types::{Numeric, Record, Value};

use crate::record;

/// A timeline is a random number here, so PostgreSQL's count of them stays at one.
const TIMELINE: i32 = 1;
/// What PostgreSQL 18 has in its control file.
const CONTROL_VERSION: i32 = 1800;
const CATALOG_VERSION: i32 = 202_506_291;

pub static BUILTINS: &[Hosted<dyn TransactionAccess>] = builtins! {
    for dyn TransactionAccess;
    volatile "pg_control_system" [call] () -> RECORD [
        "pg_control_version": INT4, "catalog_version_no": INT4, "system_identifier": INT8, "pg_control_last_modified": TIMESTAMPTZ
    ] {
        let identity = call.env.txn().engine().identity() as i64;
        record(call, [CONTROL_VERSION.into(), CATALOG_VERSION.into(), identity.into(), Value::Null])
    }
    volatile "pg_control_checkpoint" [call] () -> RECORD [
        "checkpoint_lsn": PG_LSN, "redo_lsn": PG_LSN, "redo_wal_file": TEXT, "timeline_id": INT4, "prev_timeline_id": INT4,
        "full_page_writes": BOOL, "next_xid": TEXT, "next_oid": OID, "next_multixact_id": XID, "next_multi_offset": XID,
        "oldest_xid": XID, "oldest_xid_dbid": OID, "oldest_active_xid": XID, "oldest_multi_xid": XID, "oldest_multi_dbid": OID,
        "oldest_commit_ts_xid": XID, "newest_commit_ts_xid": XID, "checkpoint_time": TIMESTAMPTZ
    ] {
        let control = call.env.txn().engine().control();
        let (redo, next) = (Value::Int(control.redo.0 as i64), control.next_xid.0);
        let low_half = |xid: u64| Value::Int((xid as u32).into());
        let (database, zero, one) = (Value::from(catalog::oids::TEMPLATE1), Value::Int(0), Value::Int(1));
        record(call, [
            redo.clone(), redo, file_name(control.redo.0).into(), TIMELINE.into(), TIMELINE.into(), true.into(),
            format!("{}:{}", next >> 32, next as u32).into(), Value::Null, one.clone(), zero.clone(), low_half(next),
            database.clone(), low_half(control.oldest_open_xid.map_or(0, |xid| xid.0)), one, database, zero.clone(), zero,
            Value::Null,
        ])
    }
    volatile "pg_control_init" [call] () -> RECORD [
        "max_data_alignment": INT4, "database_block_size": INT4, "blocks_per_segment": INT4, "wal_block_size": INT4,
        "bytes_per_wal_segment": INT4, "max_identifier_length": INT4, "max_index_columns": INT4, "max_toast_chunk_size": INT4,
        "large_object_chunk_size": INT4, "float8_pass_by_value": BOOL, "data_page_checksum_version": INT4,
        "default_char_signedness": BOOL
    ] {
        let segment_bytes = call.env.txn().engine().control().segment_bytes as i64;
        let setting = |name| call.env.real_setting(name).map(|number| number as i64).into();
        record(call, [
            8_i32.into(), (PAGE_BYTES as i64).into(), Value::Null, setting("wal_block_size"), segment_bytes.into(),
            (types::string::MAX_NAME_BYTES as i64 + 1).into(), setting("max_index_keys"), Value::Null, Value::Null, true.into(),
            1_i32.into(), true.into(),
        ])
    }
    // No client is let in before recovery has reached its end.
    volatile "pg_control_recovery" [call] () -> RECORD [
        "min_recovery_end_lsn": PG_LSN, "min_recovery_end_timeline": INT4, "backup_start_lsn": PG_LSN, "backup_end_lsn": PG_LSN,
        "end_of_backup_record_required": BOOL
    ] {
        record(call, [Value::Int(0), Value::Int(0), Value::Int(0), Value::Int(0), false.into()])
    }

    immutable "pg_walfile_name" (lsn: PG_LSN) -> TEXT { file_name(lsn as u64) }
    immutable "pg_walfile_name_offset" [call] (lsn: PG_LSN) -> RECORD ["file_name": TEXT, "file_offset": INT4] {
        record(call, [file_name(lsn as u64).into(), Value::Int((lsn as u64 % SEGMENT_BYTES) as i64)])
    }
    stable "pg_split_walfile_name" [call] (file_name: TEXT) -> RECORD ["segment_number": NUMERIC, "timeline_id": INT8] {
        if file_name.len() != 24 || !file_name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            bail!(INVALID_PARAMETER_VALUE, "invalid WAL file name \"{file_name}\"");
        }
        let [timeline, high, low] = [0, 8, 16].map(|at| i64::from_str_radix(&file_name[at..at + 8], 16).expect("they are digits"));
        record(call, [Numeric::from(high * SEGMENTS_IN_4_GB as i64 + low).into(), timeline.into()])
    }

    // The server is always a primary.
    volatile "pg_last_wal_receive_lsn" () -> PG_LSN { Value::Null }
    volatile "pg_last_wal_replay_lsn" () -> PG_LSN { Value::Null }
    volatile "pg_last_xact_replay_timestamp" () -> TIMESTAMPTZ { Value::Null }
    volatile "pg_is_wal_replay_paused" () -> BOOL { not_in_recovery()? }
    volatile "pg_get_wal_replay_pause_state" () -> TEXT { not_in_recovery()? }
    volatile "pg_wal_replay_pause" [call] () -> VOID { control_recovery(call)? }
    volatile "pg_wal_replay_resume" [call] () -> VOID { control_recovery(call)? }
    volatile "pg_promote" [call] (_wait: BOOL = "true", _wait_seconds: INT4 = "60") -> BOOL { control_recovery(call)? }

    // As in PostgreSQL without `track_commit_timestamp`.
    volatile "pg_xact_commit_timestamp" (_xid: XID) -> TIMESTAMPTZ { Err::<Value, _>(no_commit_timestamps())? }
    volatile "pg_xact_commit_timestamp_origin" (_xid: XID) -> RECORD ["timestamp": TIMESTAMPTZ, "roident": OID] {
        Err::<Value, _>(no_commit_timestamps())?
    }
    volatile "pg_last_committed_xact" () -> RECORD ["xid": XID, "timestamp": TIMESTAMPTZ, "roident": OID] {
        Err::<Value, _>(no_commit_timestamps())?
    }

    // The server log goes to the standard error, as PostgreSQL's does without its collector.
    volatile "pg_current_logfile" [call] () -> TEXT { require_execute(call.env, call.function).map(|()| Value::Null)? }
    volatile "pg_current_logfile" [call] (format: TEXT) -> TEXT {
        require_execute(call.env, call.function)?;
        if !matches!(format, "stderr" | "csvlog" | "jsonlog") {
            bail!(INVALID_PARAMETER_VALUE, "log format \"{format}\" is not supported");
        }
        Value::Null
    }
    volatile "pg_rotate_logfile" [call] () -> BOOL {
        require_execute(call.env, call.function)?;
        let warning = error!(WARNING, "rotation not possible because log collection not active");
        call.env.notice(warning.severity(Severity::Warning));
        false
    }
    stable "pg_config" [call] () -> RECORD ["name": TEXT, "setting": TEXT] rows {
        require_execute(call.env, call.function)?;
        let folder = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.display().to_string()));
        let all = [("BINDIR", folder), ("VERSION", Some(format!("PostgreSQL {}", functions::SERVER_VERSION)))];
        let def = call.result_type.def();
        all.into_iter().map(move |(name, setting)| Ok(Record { def, values: vec![name.into(), setting.into()] }.into()))
    }
};

/// The size of PostgreSQL's segments, and of ours.
const SEGMENT_BYTES: u64 = 16 << 20;
const SEGMENTS_IN_4_GB: u64 = (1 << 32) / SEGMENT_BYTES;

/// The name that PostgreSQL would give the segment of a position.
fn file_name(lsn: u64) -> String {
    let segment = lsn / SEGMENT_BYTES;
    format!("{TIMELINE:08X}{:08X}{:08X}", segment / SEGMENTS_IN_4_GB, segment % SEGMENTS_IN_4_GB)
}

fn control_recovery(call: &functions::Call<dyn TransactionAccess>) -> Result<Value> {
    require_execute(call.env, call.function)?;
    not_in_recovery()
}

fn not_in_recovery() -> Result<Value> {
    Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "recovery is not in progress")
        .hint("Recovery control functions can only be executed during recovery."))
}

fn no_commit_timestamps() -> Error {
    error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "could not get commit timestamp data")
        .detail("The times of commits are not kept.")
}
