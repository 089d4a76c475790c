//! Restore points, and what `trunkline backup` calls.

use std::io::ErrorKind;
use std::path::Path;

use base::{Error, Lsn, Result, Severity, bail, error};
use catalog::TransactionAccess;
use functions::{Call, Hosted, builtins};
use storage::{ArchiveState, Backup};
use types::{Record, Value};

use settings::{Id, Settings, Sources};

const PIECE_BYTES: usize = 8 << 20;
const MAX_POINT_NAME_BYTES: usize = 63;

/// Is in the data directory once the server has gone by a `pg_hba.conf`.
pub const HBA_MARKER_FILE: &str = "hba_file.used";

pub trait BackupAccess: TransactionAccess {
    fn backups(&mut self) -> &mut Backups;

    /// The settings in force, and where they come from.
    fn configuration(&self) -> (&Settings, &Sources);
}

/// A session's part in backups.
pub struct Backups {
    /// By the `replication` lines of `pg_hba.conf`.
    is_barred: bool,
    running: Option<Box<Backup>>,
}

impl Backups {
    pub fn new(is_barred: bool) -> Backups {
        Backups { is_barred, running: None }
    }
}

pub static BUILTINS: &[Hosted<dyn BackupAccess>] = builtins! {
    for dyn BackupAccess;
    volatile "pg_create_restore_point" [call] (name: TEXT) -> PG_LSN {
        if name.len() > MAX_POINT_NAME_BYTES {
            bail!(INVALID_PARAMETER_VALUE, "value too long for restore point (maximum {MAX_POINT_NAME_BYTES} characters)");
        }
        let host = for_wal_control(call)?;
        let end = host.txn().engine().create_restore_point(name)?;
        archive_to(host, end)?
    }
    volatile "pg_switch_wal" [call] () -> PG_LSN {
        let host = for_wal_control(call)?;
        let end = host.txn().engine().current_lsn();
        archive_to(host, end)?
    }
    volatile "trunkline_backup_begin" [call] () -> BYTEA {
        let host = for_backups(call)?;
        let backup = Box::new(host.txn().engine().begin_backup()?);
        &host.backups().running.insert(backup).control[..]
    }
    volatile "trunkline_backup_pages" [call] () -> BYTEA { backup(call)?.next_pages(PIECE_BYTES)?.map(|runs| Value::from(&runs[..])) }
    volatile "trunkline_backup_log" [call] () -> BYTEA {
        let piece = backup(call)?.next_wal(PIECE_BYTES)?;
        if piece.is_none() {
            call.env.backups().running = None;
        }
        piece.map(|piece| Value::from(&piece.bytes[..]))
    }
    volatile "trunkline_backup_settings" [call] () -> RECORD ["name": TEXT, "contents": BYTEA] rows {
        let (def, host) = (call.result_type.def(), for_backups(call)?);
        let (settings, Sources { data_directory: folder, .. }) = host.configuration();
        let paths = [settings.path(Id::ConfigFile), folder.join("postgresql.auto.conf"), settings.path(Id::HbaFile)];
        let mut files = runtime::blocking(|| paths.iter().map(|path| read_if_there(path)).collect::<Result<Vec<_>>>())?;
        if let Some(whole) = runtime::blocking(|| settings::flattened(&paths[0]))? {
            files[0] = Some(whole);
        }
        // The restored server would admit those whom the rules in force keep out.
        if files[2].is_none() && folder.join(HBA_MARKER_FILE).exists() && !settings.get(Id::HbaFile).as_str().is_empty() {
            bail!(UNDEFINED_FILE, "the file \"{}\" is missing, so no backup can have it", paths[2].display());
        }
        ["postgresql.conf", "postgresql.auto.conf", "pg_hba.conf"].into_iter().zip(files).filter_map(move |(name, contents)| {
            Some(Ok(Record { def, values: vec![name.into(), contents?[..].into()] }.into()))
        })
    }
    volatile "trunkline_backup_home" [call] () -> RECORD ["fingerprint": TEXT, "mount_id": TEXT] rows {
        let (def, host) = (call.result_type.def(), for_backups(call)?);
        let sources = host.configuration().1;
        let values = runtime::blocking(|| sources.home())?.map(Value::from).into();
        std::iter::once(Ok(Record { def, values }.into()))
    }
    volatile "trunkline_backup_end" [call] () -> BOOL { for_backups(call)?.txn().engine().note_backup().map(|()| true)? }
};

fn archive_to(host: &mut dyn BackupAccess, end: Lsn) -> Result<i64> {
    if let ArchiveState::Failing(reason) = host.txn().engine().await_archive(end)? {
        host.notice(error!(WARNING, "the log could not be archived yet: {reason}").severity(Severity::Warning));
    }
    Ok(end.0 as i64)
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => Ok(None),
        read => read.map(Some).map_err(|cause| Error::io(format_args!("read \"{}\"", path.display()), &cause)),
    }
}

fn for_backups<'a>(call: &'a mut Call<dyn BackupAccess>) -> Result<&'a mut dyn BackupAccess> {
    let host = for_replication(call)?;
    if host.backups().is_barred {
        let error =
            error!(INVALID_AUTHORIZATION_SPECIFICATION, "pg_hba.conf does not let this connection make backups");
        return Err(
            error.hint("A \"replication\" line must admit it, by trust or by the method that it has logged in with.")
        );
    }
    Ok(host)
}

/// A role that has been granted EXECUTE needs nothing more.
fn for_wal_control<'a>(call: &'a mut Call<dyn BackupAccess>) -> Result<&'a mut dyn BackupAccess> {
    if listing::require_execute(call.env, call.function).is_ok() { Ok(call.env) } else { for_replication(call) }
}

/// A backup has everything, so it takes a superuser or a role with REPLICATION.
fn for_replication<'a>(call: &'a mut Call<dyn BackupAccess>) -> Result<&'a mut dyn BackupAccess> {
    let host = &mut *call.env;
    if !host.catalog().role(host.role()).is_some_and(|role| role.replicates) {
        host.require_superuser("make backups")?;
    }
    Ok(host)
}

fn backup<'a>(call: &'a mut Call<dyn BackupAccess>) -> Result<&'a mut Backup> {
    for_backups(call)?
        .backups()
        .running
        .as_deref_mut()
        .ok_or_else(|| error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "no backup has been begun"))
}
