//! Reloading, what `trunkline backup` calls, and the sources of some statistics views.

use base::{Oid, Result, bail, error};
use functions::{Call, Function, builtins};
use storage::{Backup, Tally};
use types::{Array, Record, Type, Value};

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
        for_backups(call)?.txn.engine().create_restore_point(name)?.0 as i64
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
        let files = runtime::blocking(|| paths.map(|path| std::fs::read(path).ok()));
        ["postgresql.conf", "postgresql.auto.conf", "pg_hba.conf"].into_iter().zip(files).filter_map(move |(name, contents)| {
            Some(Ok(Record { def, values: vec![name.into(), contents?[..].into()] }.into()))
        })
    }
    volatile "trunkline_encryption" [call] (pid: INT4) -> TEXT_ARRAY {
        let names = Context::of(call.env).seat.0.backends.activity_of(pid as i32).and_then(|it| it.encryption.clone());
        names.map(|names| Array::new(Type::TEXT.def(), names.map(Value::from).into()))
    }
    // Those of `Event`, and then rows read, inserted, updated and deleted.
    volatile "trunkline_database_counts" [call] (database: OID) -> INT8_ARRAY {
        let (cx, database) = (Context::of(call.env), Oid(database as u32));
        let catalog = cx.catalog.current().seen_from(database);
        let trees = Vec::from_iter(catalog.own_objects().filter_map(|it| cx.txn.engine().tree(it.storage()?.0).ok()));
        let rows = [Tally::Read, Tally::Inserted, Tally::Updated, Tally::Deleted].map(|what| trees.iter().map(|tree| tree.total(what)).sum());
        let counts = cx.seat.0.backends.counts(Some(database)).into_iter().chain(rows);
        Array::new(Type::INT8.def(), counts.map(|count| Value::from(count as i64)).collect())
    }
};

/// A backup has everything, so it takes a superuser or a role with REPLICATION.
fn for_backups<'a>(call: &'a mut Call) -> Result<&'a mut Context> {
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
