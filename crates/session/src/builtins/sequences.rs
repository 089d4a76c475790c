//! `nextval` and its kin.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Object, Privileges, Sequence, Table};
use foldhash::HashMap;
use functions::{Function, builtins};
use storage::{LockMode, Tree};
use types::{Array, Env, ObjectKind, Type};

use crate::context::Context;
use crate::settings::Id;

pub(super) static BUILTINS: &[Function] = builtins! {
    volatile "nextval" [call] (oid: REGCLASS) -> INT8 { next(permitted(call, oid, Privileges::USAGE | Privileges::UPDATE)?, Oid(oid as u32))? }
    // The default of an identity column, for which the right to write to the table is enough.
    volatile "trunkline_next_identity" [call] (oid: REGCLASS) -> INT8 {
        next(Context::of(call.env), Oid(oid as u32))?
    }
    volatile "currval" [call] (oid: REGCLASS) -> INT8 { current(permitted(call, oid, Privileges::USAGE | Privileges::SELECT)?, Oid(oid as u32))? }
    volatile "lastval" [call] () -> INT8 { last(Context::of(call.env))? }
    volatile "setval" [call] (oid: REGCLASS, value: INT8) -> INT8 { set(permitted(call, oid, Privileges::UPDATE)?, Oid(oid as u32), value, true)? }
    volatile "setval" [call] (oid: REGCLASS, value: INT8, is_called: BOOL) -> INT8 {
        set(permitted(call, oid, Privileges::UPDATE)?, Oid(oid as u32), value, is_called)?
    }
    volatile "pg_sequence_last_value" [call] (oid: REGCLASS) -> INT8 {
        last_value(Context::of(call.env), Oid(oid as u32))?
    }
    volatile "pg_get_sequence_data" [call] (oid: REGCLASS) -> RECORD ["last_value": INT8, "is_called": BOOL] {
        let def = call.result_type.def();
        let count = permitted(call, oid, Privileges::SELECT).ok().map(|cx| count(cx, Oid(oid as u32))).transpose()?;
        types::Record { def, values: vec![count.map(|it| it.value).into(), count.map(|it| it.is_called).into()] }
    }
    // What a query of the sequence itself reads.
    volatile "trunkline_sequence_state" [call] (oid: INT8) -> INT8_ARRAY {
        let count = count(Context::of(call.env), Oid(oid as u32))?;
        Array::new(Type::INT8.def(), [count.value, count.logged_ahead, count.is_called.into()].map(Into::into).to_vec())
    }
    stable "pg_get_serial_sequence" [call] (table: TEXT, column: TEXT) -> TEXT { serial_sequence(Context::of(call.env), table, column)? }
};

fn permitted<'c>(call: &'c mut functions::Call, sequence: i64, wanted: Privileges) -> Result<&'c mut Context> {
    let cx = Context::of(call.env);
    cx.require(Oid(sequence as u32), wanted).map(|()| cx)
}

/// What a session remembers of the sequences that it has used.
#[derive(Default)]
pub(crate) struct Sequences {
    used: HashMap<Oid, Used>,
    latest: Option<Oid>,
    /// How many were left when those that no longer exist were last forgotten.
    survivors: usize,
}

struct Used {
    counter: Tree,
    /// What `currval` gives.
    current: Option<i64>,
    /// The next and the last of the values that the session has taken for itself, with CACHE.
    cached: Option<(i64, i64)>,
}

impl Used {
    /// Values that were cached from another counter are from before an ALTER.
    fn of(used: &mut HashMap<Oid, Used>, oid: Oid, counter: Tree) -> &mut Used {
        let known = used.entry(oid).or_insert_with(|| Used { counter: counter.clone(), current: None, cached: None });
        if known.counter.id() != counter.id() {
            (known.counter, known.cached) = (counter, None);
        }
        known
    }
}

/// Keeps a session that makes and drops many sequences from remembering them all.
fn forget_dropped(cx: &mut Context) {
    const FEW: usize = 64;
    if cx.sequences.used.len() < FEW + 2 * cx.sequences.survivors {
        return;
    }
    // A drop that has not been committed may yet be rolled back.
    let own = cx.catalog.current();
    let committed = cx.seat.0.catalog.newest().seen_from(own.current_database());
    cx.sequences.used.retain(|&oid, _| own.table(oid).is_some() || committed.table(oid).is_some());
    cx.sequences.survivors = cx.sequences.used.len();
}

fn open(cx: &mut Context, oid: Oid) -> Result<(Arc<Table>, Sequence, Tree)> {
    forget_dropped(cx);
    cx.catalog.lock_object(&mut cx.txn, oid, LockMode::RowExclusive)?;
    match cx.catalog.current().object(oid) {
        Some(Object::Table(table)) if let Some(&sequence) = table.sequence() => {
            let known = cx.sequences.used.get(&oid).map(|used| &used.counter).filter(|tree| tree.id() == sequence.tree);
            Ok((Arc::clone(table), sequence, known.cloned().map_or_else(|| cx.txn.engine().tree(sequence.tree), Ok)?))
        }
        Some(other) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
        None => bail!(UNDEFINED_TABLE, "relation with OID {oid} does not exist"),
    }
}

fn require_writable(cx: &Context, table: &Table, function: &str) -> Result<()> {
    if cx.settings.current.is_on(Id::TransactionReadOnly) && !table.persistence.is_temporary() {
        bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {function}() in a read-only transaction");
    }
    Ok(())
}

fn next(cx: &mut Context, oid: Oid) -> Result<i64> {
    let (table, Sequence { start, increment, min, max, cache, cycles, .. }, counter) = open(cx, oid)?;
    require_writable(cx, &table, "nextval")?;
    let (first, limit) = if increment > 0 { (min, max) } else { (max, min) };
    let skip = |value: i64, wanted: i64| {
        let steps = ((i128::from(limit) - i128::from(value)) / i128::from(increment)).clamp(0, wanted.into());
        ((i128::from(value) + steps * i128::from(increment)) as i64, steps as i64)
    };
    let after = |value| if let (next, 1) = skip(value, 1) { Some(next) } else { cycles.then_some(first) };
    let used = Used::of(&mut cx.sequences.used, oid, counter);
    let taken = match used.cached {
        None => cx.txn.take_counts(&used.counter, start, cache, after, skip)?,
        cached => cached,
    };
    let Some((value, last)) = taken else {
        let (bound, name) = (if increment > 0 { "maximum" } else { "minimum" }, &table.name);
        bail!(SEQUENCE_GENERATOR_LIMIT_EXCEEDED, "nextval: reached {bound} value of sequence \"{name}\" ({limit})");
    };
    (used.current, used.cached) = (Some(value), (value != last).then(|| (value + increment, last)));
    cx.sequences.latest = Some(oid);
    Ok(value)
}

fn current(cx: &mut Context, oid: Oid) -> Result<i64> {
    let name = &open(cx, oid)?.0.name.clone();
    let undefined = || {
        error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "currval of sequence \"{name}\" is not yet defined in this session")
    };
    cx.sequences.used.get(&oid).and_then(|used| used.current).ok_or_else(undefined)
}

fn last(cx: &mut Context) -> Result<i64> {
    match cx.sequences.latest.filter(|&oid| cx.catalog.current().table(oid).is_some()) {
        Some(oid) => cx.require(oid, Privileges::USAGE | Privileges::SELECT).and_then(|()| current(cx, oid)),
        None => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "lastval is not yet defined in this session"),
    }
}

fn set(cx: &mut Context, oid: Oid, value: i64, is_called: bool) -> Result<i64> {
    let (table, Sequence { min, max, .. }, counter) = open(cx, oid)?;
    require_writable(cx, &table, "setval")?;
    if !(min..=max).contains(&value) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "setval: value {value} is out of bounds for sequence \"{}\" ({min}..{max})",
            table.name
        );
    }
    cx.txn.set_count(&counter, value, is_called)?;
    let used = Used::of(&mut cx.sequences.used, oid, counter);
    (used.current, used.cached) = (is_called.then_some(value).or(used.current), None);
    Ok(value)
}

fn count(cx: &mut Context, oid: Oid) -> Result<storage::Count> {
    let (_, sequence, counter) = open(cx, oid)?;
    cx.txn.count(&counter, sequence.start)
}

fn last_value(cx: &mut Context, oid: Oid) -> Result<Option<i64>> {
    let may_see = cx.require(oid, Privileges::USAGE | Privileges::SELECT).is_ok();
    count(cx, oid).map(|count| (may_see && count.is_called).then_some(count.value))
}

fn serial_sequence(cx: &mut Context, table: &str, column: &str) -> Result<Option<String>> {
    let (oid, catalog) = (cx.object_oid(ObjectKind::Relation, table)?, cx.catalog.current());
    let Some((position, _)) = catalog.table(oid).and_then(|table| table.column_named(column)) else {
        bail!(UNDEFINED_COLUMN, "column \"{column}\" of relation \"{table}\" does not exist");
    };
    let owned = catalog.sequences_of(oid).find(|&(owner, _)| owner == position);
    Ok(owned.map(|(_, sequence)| cx.names().qualified(&Object::Table(Arc::clone(sequence)))))
}
