//! Reloading, what `trunkline backup` calls, and the sources of some statistics views.

use std::io::ErrorKind;
use std::path::Path;

use base::{Error, Lsn, Oid, Result, Severity, bail, error};
use functions::{Call, Function, builtins};
use storage::{ArchiveState, Backup, Tally};
use types::{Array, Env, Record, Type, Value};

use crate::context::Context;
use crate::settings::Id;

const PIECE_BYTES: usize = 8 << 20;
const MAX_POINT_NAME_BYTES: usize = 63;

pub(super) static BUILTINS: &[Function] = builtins! {
    volatile "pg_reload_conf" [call] () -> BOOL {
        let cx = Context::of(call.env);
        cx.require_superuser("reload the settings")?;
        cx.seat.0.reload().map(|()| true)?
    }
    volatile "pg_create_restore_point" [call] (name: TEXT) -> PG_LSN {
        if name.len() > MAX_POINT_NAME_BYTES {
            bail!(INVALID_PARAMETER_VALUE, "value too long for restore point (maximum {MAX_POINT_NAME_BYTES} characters)");
        }
        let cx = for_replication(call)?;
        let end = cx.txn.engine().create_restore_point(name)?;
        archive_to(cx, end)?
    }
    volatile "pg_switch_wal" [call] () -> PG_LSN {
        let cx = for_replication(call)?;
        let end = cx.txn.engine().current_lsn();
        archive_to(cx, end)?
    }
    volatile "trunkline_backup_begin" [call] () -> BYTEA {
        let cx = for_backups(call)?;
        &cx.backup.insert(Box::new(cx.txn.engine().begin_backup()?)).control[..]
    }
    volatile "trunkline_backup_pages" [call] () -> BYTEA { backup(call)?.next_pages(PIECE_BYTES)?.map(|runs| Value::from(&runs[..])) }
    volatile "trunkline_backup_log" [call] () -> BYTEA {
        let piece = backup(call)?.next_log(PIECE_BYTES)?;
        Context::of(call.env).backup.take_if(|_| piece.is_none());
        piece.map(|piece| Value::from(&piece.bytes[..]))
    }
    volatile "trunkline_backup_settings" [call] () -> RECORD ["name": TEXT, "contents": BYTEA] rows {
        let (def, cx) = (call.result_type.def(), for_backups(call)?);
        let (settings, folder) = (&cx.settings.current, &cx.seat.0.sources.folder);
        let paths = [settings.path(Id::ConfigFile), folder.join("postgresql.auto.conf"), settings.path(Id::HbaFile)];
        let mut files = runtime::blocking(|| paths.iter().map(|path| read_if_there(path)).collect::<Result<Vec<_>>>())?;
        if let Some(whole) = runtime::blocking(|| crate::settings::flattened(&paths[0]))? {
            files[0] = Some(whole);
        }
        // The restored server would admit those whom the rules in force keep out.
        if files[2].is_none() && folder.join(crate::HAD_RULES_FILE).exists() && !settings.get(Id::HbaFile).as_str().is_empty() {
            bail!(UNDEFINED_FILE, "the file \"{}\" is missing, so no backup can have it", paths[2].display());
        }
        ["postgresql.conf", "postgresql.auto.conf", "pg_hba.conf"].into_iter().zip(files).filter_map(move |(name, contents)| {
            Some(Ok(Record { def, values: vec![name.into(), contents?[..].into()] }.into()))
        })
    }
    volatile "trunkline_backup_home" [call] () -> RECORD ["fingerprint": TEXT, "mount_id": TEXT] rows {
        let (def, cx) = (call.result_type.def(), for_backups(call)?);
        let values = runtime::blocking(|| cx.seat.0.sources.home())?.map(Value::from).into();
        std::iter::once(Ok(Record { def, values }.into()))
    }
    volatile "trunkline_backup_end" [call] () -> BOOL { for_backups(call)?.txn.engine().note_backup().map(|()| true)? }
    volatile "trunkline_encryption" [call] (pid: INT4) -> TEXT_ARRAY {
        let cx = Context::of(call.env);
        let (backends, pid) = (&cx.seat.0.backends, pid as i32);
        let may_see = backends.role_of(pid).is_some_and(|role| cx.may_watch(role));
        let names = if may_see { backends.activity_of(pid).and_then(|it| it.encryption.clone()) } else { None };
        names.map(|names| Array::new(Type::TEXT.def(), names.map(Value::from).into()))
    }
    // Those of `Event`, then rows read, inserted, updated and deleted, and then damage: how often, and when last.
    volatile "trunkline_database_counts" [call] (database: OID) -> INT8_ARRAY {
        let (cx, database) = (Context::of(call.env), Oid(database as u32));
        let catalog = cx.catalog.current().seen_from(database);
        let trees = Vec::from_iter(catalog.own_objects().filter_map(|it| cx.txn.engine().tree(it.storage()?.0).ok()));
        let rows = [Tally::Read, Tally::Inserted, Tally::Updated, Tally::Deleted].map(|what| trees.iter().map(|tree| tree.total(what)).sum());
        let damage = trees.iter().map(|tree| tree.damage());
        let last = damage.clone().filter_map(|it| it.last?.duration_since(std::time::UNIX_EPOCH).ok()).max();
        let damage = [damage.map(|it| it.count).sum(), last.unwrap_or_default().as_micros() as u64];
        let counts = cx.seat.0.backends.counts(Some(database)).into_iter().chain(rows).chain(damage);
        Array::new(Type::INT8.def(), counts.map(|count| Value::from(count as i64)).collect())
    }
};

fn archive_to(cx: &mut Context, end: Lsn) -> Result<i64> {
    if let ArchiveState::Failing(reason) = cx.txn.engine().await_archive(end)? {
        cx.notice(error!(WARNING, "the log could not be archived yet: {reason}").severity(Severity::Warning));
    }
    Ok(end.0 as i64)
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => Ok(None),
        read => read.map(Some).map_err(|cause| Error::io(format_args!("read \"{}\"", path.display()), &cause)),
    }
}

fn for_backups<'a>(call: &'a mut Call) -> Result<&'a mut Context> {
    let cx = for_replication(call)?;
    if cx.is_barred_from_backups {
        let error =
            error!(INVALID_AUTHORIZATION_SPECIFICATION, "pg_hba.conf does not let this connection make backups");
        return Err(
            error.hint("A \"replication\" line must admit it, by trust or by the method that it has logged in with.")
        );
    }
    Ok(cx)
}

/// A backup has everything, so it takes a superuser or a role with REPLICATION.
fn for_replication<'a>(call: &'a mut Call) -> Result<&'a mut Context> {
    let cx = Context::of(call.env);
    if !cx.catalog.current().role(cx.identity.current).is_some_and(|role| role.replicates) {
        cx.require_superuser("make backups")?;
    }
    Ok(cx)
}

fn backup<'a>(call: &'a mut Call) -> Result<&'a mut Backup> {
    for_backups(call)?
        .backup
        .as_deref_mut()
        .ok_or_else(|| error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "no backup has been begun"))
}
