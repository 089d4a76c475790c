//! Where relations are kept, how large they are, and warming them.

use base::{Oid, Result, bail, error};
use catalog::{Address, Object};
use functions::{Call, Function, builtins};
use storage::{LockMode, PAGE_BYTES, Warming};
use types::Value;

use crate::context::Context;

pub(super) static BUILTINS: &[Function] = builtins! {
    volatile "pg_relation_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, true, false)? }
    volatile "pg_relation_size" [call] (oid: REGCLASS, fork: TEXT) -> INT8 { size(call, oid, is_main(fork)?, false)? }
    volatile "pg_table_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, true, false)? }
    volatile "pg_indexes_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, false, true)? }
    volatile "pg_total_relation_size" [call] (oid: REGCLASS) -> INT8 { size(call, oid, true, true)? }
    stable "pg_relation_filenode" [call] (oid: REGCLASS) -> OID {
        let relation = Context::of(call.env).catalog.current().object(Oid(oid as u32));
        relation.and_then(Object::storage).map(|(tree, _)| Oid(tree.0 as u32))
    }
    stable "obj_description" [call] (oid: OID) -> TEXT { description(call, oid, None) }
    // No two objects share an OID, so their catalog need not be known.
    stable "obj_description" [call] (oid: OID, _catalog: NAME) -> TEXT { description(call, oid, None) }
    stable "col_description" [call] (oid: OID, number: INT4) -> TEXT { description(call, oid, (number as usize).checked_sub(1)) }
    stable "pg_tablespace_location" [call] (oid: OID) -> TEXT {
        let (cx, oid) = (Context::of(call.env), Oid(oid as u32));
        if oid != Oid(0) && cx.catalog.current().tablespace(oid).is_none() {
            bail!(UNDEFINED_FILE, "tablespace with OID {oid} does not exist");
        }
        cx.txn.engine().tablespaces().get(&oid).map_or_else(String::new, |path| path.display().to_string())
    }

    volatile "pg_prewarm" [call, args] (_oid: REGCLASS?) -> INT8 { prewarm(call, args)? }
    volatile "pg_prewarm" [call, args] (_oid: REGCLASS?, _mode: TEXT?) -> INT8 { prewarm(call, args)? }
    volatile "pg_prewarm" [call, args] (_oid: REGCLASS?, _mode: TEXT?, _fork: TEXT?) -> INT8 { prewarm(call, args)? }
    volatile "pg_prewarm" [call, args] (_oid: REGCLASS?, _mode: TEXT?, _fork: TEXT?, _first: INT8?) -> INT8 {
        prewarm(call, args)?
    }
    volatile "pg_prewarm" [call, args] (_oid: REGCLASS?, _mode: TEXT?, _fork: TEXT?, _first: INT8?, _last: INT8?) -> INT8 {
        prewarm(call, args)?
    }
};

/// Locks a relation so that its tree stays. An index is used under its table's lock.
fn open(cx: &mut Context, oid: Oid) -> Result<Option<Object>> {
    let table = match cx.catalog.current().object(oid) {
        Some(Object::Table(_)) => oid,
        Some(Object::Index(index)) => index.table,
        _ => return Ok(None),
    };
    cx.catalog.lock_object(&mut cx.txn, table, LockMode::AccessShare)?;
    Ok(cx.catalog.current().object(oid).cloned())
}

fn description(call: &mut Call, oid: i64, column: Option<usize>) -> Option<String> {
    let oid = Oid(oid as u32);
    let subject = column.map_or(Address::whole(oid), |position| Address::column(oid, position));
    Context::of(call.env).catalog.current().comment_on(subject).map(|comment| comment.text.clone())
}

/// A relation has no other fork.
fn is_main(fork: &str) -> Result<bool> {
    match fork {
        "main" | "fsm" | "vm" | "init" => Ok(fork == "main"),
        _ => Err(error!(INVALID_PARAMETER_VALUE, "invalid fork name")
            .hint("Valid fork names are \"main\", \"fsm\", \"vm\", and \"init\".")),
    }
}

fn size(call: &mut Call, oid: i64, with_own: bool, with_indexes: bool) -> Result<Option<i64>> {
    let cx = Context::of(call.env);
    let Some(relation) = open(cx, Oid(oid as u32))? else { return Ok(None) };
    let own = relation.storage().filter(|_| with_own).map(|(tree, _)| tree);
    let indexes = cx.catalog.current().indexes_of(relation.oid()).filter(|_| with_indexes).map(|index| index.tree);
    let pages = indexes.chain(own).map(|tree| Ok(cx.txn.engine().tree(tree)?.pages())).sum::<Result<u64>>()?;
    Ok(Some(pages as i64 * PAGE_BYTES as i64))
}

fn prewarm(call: &mut Call, args: &[&Value]) -> Result<i64> {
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
    let cx = Context::of(call.env);
    let Some(relation) = open(cx, oid)? else { bail!(UNDEFINED_TABLE, "relation with OID {oid} does not exist") };
    let Some((tree, _)) = relation.storage() else {
        bail!(WRONG_OBJECT_TYPE, "relation \"{}\" does not have storage", relation.name());
    };
    let tree = cx.txn.engine().tree(tree)?;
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
