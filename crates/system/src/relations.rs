//! Where relations are kept, how large they are, and warming them.

use base::{Oid, Result, Severity, bail, error};
use catalog::TransactionAccess;
use catalog::{Catalog, Object};
use functions::{Call, Hosted, builtins};
use storage::{LockMode, PAGE_BYTES, Tree, Warming};
use types::Value;

pub static BUILTINS: &[Hosted<dyn TransactionAccess>] = builtins! {
    for dyn TransactionAccess;
    volatile "pg_relation_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, true, false)? }
    volatile "pg_relation_size" [call] (oid: REGCLASS, fork: TEXT) -> INT8 { size(call, oid, is_main(fork)?, false)? }
    volatile "pg_table_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, true, false)? }
    volatile "pg_indexes_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, false, true)? }
    volatile "pg_total_relation_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, true, true)? }
    stable "pg_relation_filenode" [call] (oid: REGCLASS) -> OID {
        let relation = call.env.catalog().object(Oid(oid as u32));
        relation.and_then(Object::storage).map(|(tree, _)| Oid(tree.0 as u32))
    }
    stable "pg_relation_filepath" [call] (oid: REGCLASS) -> TEXT {
        let stored = call.env.catalog().object(Oid(oid as u32)).and_then(Object::storage);
        let is_partitioned = call.env.catalog().table(Oid(oid as u32)).is_some_and(|table| table.is_partitioned());
        let engine = call.env.txn().engine();
        let tree = stored.filter(|_| !is_partitioned).and_then(|(tree, _)| engine.tree(tree).ok());
        tree.map(|tree| engine.path_of(&tree)).transpose()?.map(|path| path.display().to_string())
    }
    stable "pg_filenode_relation" [call] (tablespace: OID, filenode: OID) -> REGCLASS {
        let catalog = call.env.catalog();
        let wanted = tablespace_meant(catalog, Oid(tablespace as u32));
        let is_it = |(tree, own): (base::TreeId, Oid)| tree.0 == filenode as u64 && tablespace_meant(catalog, own) == wanted;
        catalog.own_objects().find(|object| object.storage().is_some_and(is_it)).map(Object::oid)
    }
    stable "pg_tablespace_databases" [call] (tablespace: OID) -> OID rows {
        databases_in(call.env, Oid(tablespace as u32)).into_iter().map(|database| Ok(database.into()))
    }
    volatile "pg_database_size" [call] (database: OID) -> INT8 { database_size(call.env, Oid(database as u32))? }
    volatile "pg_database_size" [call] (name: NAME) -> INT8 {
        let host = &mut *call.env;
        let Some(database) = host.catalog().database_named(name).map(|database| database.oid) else {
            bail!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist")
        };
        database_size(host, database)?
    }
    volatile "pg_tablespace_size" [call] (tablespace: OID) -> INT8 { tablespace_size(call.env, Oid(tablespace as u32)) }
    volatile "pg_tablespace_size" [call] (name: NAME) -> INT8 {
        let host = &mut *call.env;
        let Some(tablespace) = host.catalog().named(catalog::NameSpace::Tablespaces, name).map(Object::oid) else {
            bail!(UNDEFINED_OBJECT, "tablespace \"{name}\" does not exist")
        };
        tablespace_size(host, tablespace)
    }
    stable "pg_stat_get_live_tuples" [call] (table: OID) -> INT8 { measure(call.env, Oid(table as u32), Tree::estimate_live_entries)? }
    // A dump may bring statistics along. Those here always come from the rows themselves.
    volatile "pg_restore_relation_stats" (_names_and_values: ANY?) variadic -> BOOL { true }
    volatile "pg_restore_attribute_stats" (_names_and_values: ANY?) variadic -> BOOL { true }
    stable "trunkline_block_count" [call] (table: OID) -> INT8 { measure(call.env, Oid(table as u32), blocks)? }
    stable "pg_tablespace_location" [call] (oid: OID) -> TEXT {
        let (host, oid) = (&mut *call.env, Oid(oid as u32));
        if oid != Oid(0) && host.catalog().tablespace(oid).is_none() {
            bail!(UNDEFINED_FILE, "tablespace with OID {oid} does not exist");
        }
        host.txn().engine().tablespaces().get(&oid).map_or_else(String::new, |path| path.display().to_string())
    }

    volatile "pg_prewarm" [call, args] (
        _oid: REGCLASS?, _mode: TEXT? = "'buffer'", _fork: TEXT? = "'main'", _first: INT8? = "NULL", _last: INT8? = "NULL"
    ) -> INT8 {
        prewarm(call, args)?
    }
};

/// Locks a relation so that its tree stays. An index is used under its table's lock.
pub(crate) fn open(host: &mut dyn TransactionAccess, oid: Oid) -> Result<Option<Object>> {
    let table = match host.catalog().object(oid) {
        Some(Object::Table(_)) => oid,
        Some(Object::Index(index)) => index.table,
        _ => return Ok(None),
    };
    let (catalog, txn) = host.catalog_txn();
    catalog.lock_object(txn, table, LockMode::Read)?;
    Ok(host.catalog().object(oid).cloned())
}

/// Zero stands for the database's default.
fn tablespace_meant(catalog: &Catalog, tablespace: Oid) -> Oid {
    let default = || catalog.database(catalog.current_database()).map(|database| database.tablespace);
    if tablespace == Oid(0) { default().unwrap_or_default() } else { tablespace }
}

/// The databases that keep anything in a tablespace.
fn databases_in(host: &mut dyn TransactionAccess, tablespace: Oid) -> Vec<Oid> {
    if tablespace == catalog::oids::GLOBAL_TABLESPACE {
        host.notice(error!(WARNING, "global tablespace never has databases").severity(Severity::Warning));
    } else if host.catalog().tablespace(tablespace).is_none() {
        host.notice(error!(WARNING, "{tablespace} is not a tablespace OID").severity(Severity::Warning));
    }
    let uses_it = |database: &&std::sync::Arc<catalog::Database>| {
        let is_there = |object: &Object| object.storage().is_some_and(|(_, own)| own == tablespace);
        database.tablespace == tablespace || host.catalog().seen_from(database.oid).own_objects().any(is_there)
    };
    host.catalog().databases().filter(uses_it).map(|database| database.oid).collect()
}

fn database_size(host: &mut dyn TransactionAccess, database: Oid) -> Result<Option<i64>> {
    host.require_privilege(database, catalog::Privileges::CONNECT)?;
    let catalog = host.catalog().seen_from(database);
    let pages = catalog
        .own_objects()
        .flat_map(Object::trees)
        .filter_map(|tree| host.txn().engine().tree(tree).ok())
        .map(|tree| tree.pages());
    Ok(catalog.database(database).map(|_| pages.sum::<u64>() as i64 * PAGE_BYTES as i64))
}

fn tablespace_size(host: &mut dyn TransactionAccess, tablespace: Oid) -> Option<i64> {
    let stored_as = if tablespace == catalog::oids::DEFAULT_TABLESPACE { Oid(0) } else { tablespace };
    let pages = host
        .txn()
        .engine()
        .trees()
        .iter()
        .filter(|tree| tree.options().tablespace == stored_as)
        .map(|tree| tree.pages())
        .sum::<u64>();
    host.catalog().tablespace(tablespace).map(|_| pages as i64 * PAGE_BYTES as i64)
}

/// A table's size in blocks: its pages, or if that is more, as many blocks as its `ctid`s reach into. Tools copy a table by
/// ranges of `ctid` up to its size, and would otherwise miss rows.
///
/// A `ctid` is a row id, with 65,536 ids to a block. So the pages are more unless hundreds of rows have come and gone for each
/// that is left. With fewer ids to a block, VACUUM FULL, which keeps ids, would hardly shrink a table.
fn blocks(table: &Tree) -> Result<u64> {
    match table.last_row_id() {
        Ok(last) => Ok(table.pages().max((last.0 >> 16) + 1)),
        // A damaged table must not make `pg_class` unreadable. Whoever reads its rows is told.
        Err(error) if error.code == base::SqlState::DATA_CORRUPTED => Ok(table.pages()),
        Err(error) => Err(error),
    }
}

/// Measures a table's tree. It waits for no lock and keeps none, so it is NULL while the table is being changed.
fn measure(host: &mut dyn TransactionAccess, table: Oid, how: fn(&Tree) -> Result<u64>) -> Result<Option<i64>> {
    let tag = storage::LockTag::Table { database: host.catalog().current_database(), table };
    let Some(tree) = host.catalog().table(table).and_then(|table| table.tree()) else { return Ok(None) };
    let before = host.txn().savepoint();
    let tree = host.txn().try_lock(tag, LockMode::Read).then(|| host.txn().engine().tree(tree).ok()).flatten();
    let amount = tree.as_ref().map(how).transpose();
    host.txn().rollback_to(before);
    Ok(amount?.map(|amount| amount as i64))
}

/// A relation has no other fork.
fn is_main(fork: &str) -> Result<bool> {
    match fork {
        "main" | "fsm" | "vm" | "init" => Ok(fork == "main"),
        _ => Err(error!(INVALID_PARAMETER_VALUE, "invalid fork name")
            .hint("Valid fork names are \"main\", \"fsm\", \"vm\", and \"init\".")),
    }
}

fn size(call: &mut Call<dyn TransactionAccess>, oid: i64, with_own: bool, with_indexes: bool) -> Result<Option<i64>> {
    let host = &mut *call.env;
    let Some(relation) = open(host, Oid(oid as u32))? else { return Ok(None) };
    let table = if let Object::Index(index) = &relation { index.table } else { relation.oid() };
    if host.catalog().table(table).is_some_and(|table| table.is_partitioned()) {
        return Ok(Some(0));
    }
    let mut trees = if with_own { relation.trees() } else { Vec::new() };
    if with_indexes {
        trees.extend(host.catalog().indexes_of(relation.oid()).flat_map(|index| index.trees()));
    }
    let rows = host.catalog().table(relation.oid()).and_then(|table| table.tree());
    let mut pages = 0;
    for id in trees {
        let tree = host.txn().engine().tree(id)?;
        pages += if Some(id) == rows { blocks(&tree)? } else { tree.pages() };
    }
    Ok(Some(pages as i64 * PAGE_BYTES as i64))
}

fn prewarm(call: &mut Call<dyn TransactionAccess>, args: &[&Value]) -> Result<i64> {
    let required = |position: usize, what: &str| match args.get(position) {
        Some(Value::Null) => Err(error!(INVALID_PARAMETER_VALUE, "{what} cannot be null")),
        given => Ok(given.copied()),
    };
    let oid = Oid(required(0, "relation")?.map_or(0, Value::as_int) as u32);
    let how = match required(1, "prewarm type")?.map_or("buffer", Value::as_str) {
        "prefetch" => Warming::Prefetch,
        "read" => Warming::Read,
        "buffer" => Warming::Buffer,
        _ => {
            return Err(error!(INVALID_PARAMETER_VALUE, "invalid prewarm type")
                .hint("Valid prewarm types are \"prefetch\", \"read\", and \"buffer\"."));
        }
    };
    let fork = required(2, "relation fork")?.map_or("main", Value::as_str);
    if !is_main(fork)? {
        bail!(INVALID_PARAMETER_VALUE, "fork \"{fork}\" does not exist for this relation");
    }
    let host = &mut *call.env;
    let Some(relation) = open(host, oid)? else { bail!(UNDEFINED_TABLE, "relation with OID {oid} does not exist") };
    host.require_privilege(
        if let Object::Index(index) = &relation { index.table } else { oid },
        catalog::Privileges::SELECT,
    )?;
    let Some((tree, _)) = relation.storage() else {
        bail!(WRONG_OBJECT_TYPE, "relation \"{}\" does not have storage", relation.name());
    };
    let tree = host.txn().engine().tree(tree)?;
    let highest = tree.pages() as i64 - 1;
    let block = |position: usize, default: i64, which: &str| match args.get(position) {
        Some(&&Value::Int(block)) if (0..=highest).contains(&block) => Ok(block as u32),
        Some(Value::Int(_)) => {
            Err(error!(INVALID_PARAMETER_VALUE, "{which} block number must be between 0 and {highest}"))
        }
        _ => Ok(default as u32),
    };
    let (first, last) = (block(3, 0, "starting")?, block(4, highest, "ending")?);
    if first > last { Ok(0) } else { Ok(tree.warm(first..last + 1, how)? as i64) }
}
