//! The functions of `amcheck`: the checks of `trunkline check`, on a live server. They keep no writer waiting.

use std::sync::Arc;

use base::{Oid, Result, SqlState, bail, error};
use catalog::{IndexMethod, Object};
use functions::{Call, Hosted, builtins};
use types::{Record, Value};

use crate::relations::open;

pub static BUILTINS: &[Hosted<dyn commands::Host>] = builtins! {
    for dyn commands::Host;
    volatile "bt_index_check" [call] (index: REGCLASS, heapallindexed: BOOL = "false", checkunique: BOOL = "false") -> VOID {
        _ = checkunique;
        check_index(call, index, IndexMethod::Btree, heapallindexed)?
    }
    volatile "bt_index_parent_check" [call] (
        index: REGCLASS, heapallindexed: BOOL = "false", rootdescend: BOOL = "false", checkunique: BOOL = "false"
    ) -> VOID {
        _ = (rootdescend, checkunique);
        check_index(call, index, IndexMethod::Btree, heapallindexed)?
    }
    volatile "gin_index_check" [call] (index: REGCLASS) -> VOID { check_index(call, index, IndexMethod::Gin, false)? }
    volatile "verify_heapam" [call] (
        relation: REGCLASS?, on_error_stop: BOOL? = "false", check_toast: BOOL? = "false", skip: TEXT? = "'none'",
        startblock: INT8? = "NULL", endblock: INT8? = "NULL"
    ) -> RECORD ["blkno": INT8, "offnum": INT4, "attnum": INT4, "msg": TEXT] rows {
        require_superuser(call)?;
        // These only let PostgreSQL do less. The whole table is read here, up to its first fault.
        _ = (on_error_stop, check_toast, startblock, endblock);
        let is_known = |skip: &str| ["none", "all-visible", "all-frozen"].iter().any(|it| it.eq_ignore_ascii_case(skip));
        if !skip.is_some_and(is_known) {
            bail!(INVALID_PARAMETER_VALUE, "invalid skip option");
        }
        let relation = relation.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "relation cannot be null"))?;
        let (fault, ty) = (check_table(call.env, Oid(relation as u32))?, call.result_type);
        let row = move |message: String| vec![Value::Null, Value::Null, Value::Null, message.into()];
        fault.into_iter().map(move |message| Ok(Record { def: ty.def(), values: row(message) }.into()))
    }
};

/// Only a superuser may check, since a check tells of rows whatever the privileges and policies on them.
fn require_superuser(call: &mut Call<dyn commands::Host>) -> Result<()> {
    if !call.env.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied for function {}", call.function.name);
    }
    Ok(())
}

/// Uniqueness and the presence of every row are always checked. With `recomputes`, so is that the index's functions still
/// give the keys that they gave.
fn check_index(call: &mut Call<dyn commands::Host>, oid: i64, method: IndexMethod, recomputes: bool) -> Result<Value> {
    require_superuser(call)?;
    let host = &mut *call.env;
    let index = match open(host, Oid(oid as u32))? {
        Some(Object::Index(index)) => index,
        Some(other) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not an index", other.name()),
        None => bail!(UNDEFINED_TABLE, "could not open relation with OID {oid}"),
    };
    let table = Arc::clone(host.catalog().table(index.table).expect("it is locked"));
    if index.method != method || table.is_partitioned() {
        bail!(FEATURE_NOT_SUPPORTED, "expected \"{}\" index as targets for verification", method.name());
    } else if !index.is_complete() {
        return Err(
            error!(FEATURE_NOT_SUPPORTED, "cannot check index \"{}\"", index.name).detail("Index is not valid.")
        );
    }
    for tree in index.trees() {
        host.txn().engine().tree(tree)?.verify_pages()?;
    }
    host.security().as_owner(table.owner, &mut |host| {
        executor::verify_index(host, &table, &index)?;
        let stale = if recomputes { executor::count_stale_keys(host, &table, &index)? } else { 0 };
        if stale > 0 {
            let error = error!(
                DATA_CORRUPTED,
                "index \"{}\" has other keys for {stale} rows than they would get now", index.name
            );
            return Err(error.hint("One of its functions has been replaced, or is not immutable. Run REINDEX."));
        }
        Ok(())
    })?;
    Ok(Value::void())
}

/// Describes the first fault, if there is one.
fn check_table(host: &mut dyn commands::Host, oid: Oid) -> Result<Option<String>> {
    let table = match open(host, oid)? {
        Some(Object::Table(table)) if table.sequence().is_some() => return Ok(None),
        Some(Object::Table(table)) if table.tree().is_some() && !table.is_partitioned() => table,
        Some(other) => bail!(WRONG_OBJECT_TYPE, "cannot check relation \"{}\"", other.name()),
        None => bail!(UNDEFINED_TABLE, "could not open relation with OID {oid}"),
    };
    let checked = executor::tree_of(host, &table)?.verify_pages().and_then(|()| executor::verify_rows(host, &table));
    match checked {
        Err(error) if error.code == SqlState::DATA_CORRUPTED => Ok(Some(error.message.clone())),
        other => other.map(|()| None),
    }
}
