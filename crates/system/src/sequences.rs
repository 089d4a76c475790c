//! `nextval` and its kin.

use std::collections::hash_map::Entry;

use base::{Oid, Result, TreeId, bail, error};
use catalog::TransactionAccess;
use catalog::{CatalogTxn, Object, Privileges, Sequence, Table};
use foldhash::HashMap;
use functions::{Call, Hosted, builtins};
use storage::{LockMode, Tree, Txn};
use types::{Array, Type};

use crate::oid;

pub trait SequenceAccess: TransactionAccess {
    fn sequences(&mut self) -> SequenceSession<'_>;
}

/// The parts of a session that a sequence works with.
pub struct SequenceSession<'a> {
    pub sequences: &'a mut Sequences,
    pub catalog: &'a mut CatalogTxn,
    pub txn: &'a mut Txn,
    pub is_read_only: bool,
}

pub static BUILTINS: &[Hosted<dyn SequenceAccess>] = builtins! {
    for dyn SequenceAccess;
    volatile "nextval" [call] (sequence: REGCLASS) -> INT8 { next(&mut permitted(call, sequence, Privileges::USAGE | Privileges::UPDATE)?, oid(sequence))? }
    // The default of an identity column, for which the right to write to the table is enough.
    volatile "trunkline_next_identity" [call] (sequence: REGCLASS) -> INT8 {
        next(&mut call.env.sequences(), oid(sequence))?
    }
    volatile "currval" [call] (sequence: REGCLASS) -> INT8 { current(&mut permitted(call, sequence, Privileges::USAGE | Privileges::SELECT)?, oid(sequence))? }
    volatile "lastval" [call] () -> INT8 { last(call.env)? }
    volatile "setval" [call] (sequence: REGCLASS, value: INT8) -> INT8 { set(&mut permitted(call, sequence, Privileges::UPDATE)?, oid(sequence), value, true)? }
    volatile "setval" [call] (sequence: REGCLASS, value: INT8, is_called: BOOL) -> INT8 {
        set(&mut permitted(call, sequence, Privileges::UPDATE)?, oid(sequence), value, is_called)?
    }
    volatile "pg_sequence_last_value" [call] (sequence: REGCLASS) -> INT8 {
        last_value(call.env, oid(sequence))?
    }
    volatile "pg_get_sequence_data" [call] (sequence: REGCLASS) -> RECORD ["last_value": INT8, "is_called": BOOL] {
        let def = call.result_type.def();
        let count = permitted(call, sequence, Privileges::SELECT).ok().map(|mut session| count(&mut session, oid(sequence))).transpose()?;
        types::Record { def, values: vec![count.map(|it| it.value).into(), count.map(|it| it.is_called).into()] }
    }
    // What a query of the sequence itself reads.
    volatile "trunkline_sequence_state" [call] (sequence: INT8) -> INT8_ARRAY {
        let count = count(&mut call.env.sequences(), oid(sequence))?;
        Array::new(Type::INT8.def(), [count.value, count.logged_ahead, count.is_called.into()].map(Into::into).to_vec())
    }
};

fn permitted<'c>(
    call: &'c mut Call<dyn SequenceAccess>,
    sequence: i64,
    wanted: Privileges,
) -> Result<SequenceSession<'c>> {
    call.env.require_privilege(oid(sequence), wanted)?;
    Ok(call.env.sequences())
}

/// What a session remembers of the sequences that it has used.
#[derive(Default)]
pub struct Sequences {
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
    /// Finds or makes the entry of a sequence. Values that were cached from another counter are from before an ALTER, and are
    /// dropped.
    fn of<'u>(used: &'u mut HashMap<Oid, Used>, oid: Oid, counter: TreeId, txn: &Txn) -> Result<&'u mut Used> {
        let known = match used.entry(oid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Used { counter: txn.engine().tree(counter)?, current: None, cached: None })
            }
        };
        if known.counter.id() != counter {
            (known.counter, known.cached) = (txn.engine().tree(counter)?, None);
        }
        Ok(known)
    }
}

/// Keeps a session that makes and drops many sequences from remembering them all.
fn forget_dropped(host: &mut SequenceSession) {
    const FEW: usize = 64;
    if host.sequences.used.len() < FEW + 2 * host.sequences.survivors {
        return;
    }
    // A drop that has not been committed may yet be rolled back.
    let own = host.catalog.current();
    let committed = host.catalog.committed();
    host.sequences.used.retain(|&oid, _| own.table(oid).is_some() || committed.table(oid).is_some());
    host.sequences.survivors = host.sequences.used.len();
}

fn lock(host: &mut SequenceSession, oid: Oid) -> Result<()> {
    forget_dropped(host);
    host.catalog.lock_object(host.txn, oid, LockMode::RowExclusive)?;
    Ok(())
}

/// It borrows, since a clone would write a reference count that every user of the sequence shares.
fn find(catalog: &CatalogTxn, oid: Oid) -> Result<(&Table, Sequence)> {
    match catalog.current().object(oid) {
        Some(Object::Table(table)) if let Some(&sequence) = table.sequence() => Ok((table, sequence)),
        Some(other) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
        None => bail!(UNDEFINED_TABLE, "relation with OID {oid} does not exist"),
    }
}

fn require_writable(host: &SequenceSession, table: &Table, function: &str) -> Result<()> {
    if host.is_read_only && !table.persistence.is_temporary() {
        bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {function}() in a read-only transaction");
    }
    Ok(())
}

fn next(host: &mut SequenceSession, oid: Oid) -> Result<i64> {
    lock(host, oid)?;
    let (table, Sequence { tree, start, increment, min, max, cache, cycles, .. }) = find(host.catalog, oid)?;
    require_writable(host, table, "nextval")?;
    let (first, limit) = if increment > 0 { (min, max) } else { (max, min) };
    let skip = |value: i64, wanted: i64| {
        let steps = ((i128::from(limit) - i128::from(value)) / i128::from(increment)).clamp(0, wanted.into());
        ((i128::from(value) + steps * i128::from(increment)) as i64, steps as i64)
    };
    let after = |value| if let (next, 1) = skip(value, 1) { Some(next) } else { cycles.then_some(first) };
    let used = Used::of(&mut host.sequences.used, oid, tree, host.txn)?;
    let taken = match used.cached {
        None => host.txn.next_sequence_values(&used.counter, start, cache, after, skip)?,
        cached => cached,
    };
    let Some((value, last)) = taken else {
        let (bound, name) = (if increment > 0 { "maximum" } else { "minimum" }, &table.name);
        bail!(SEQUENCE_GENERATOR_LIMIT_EXCEEDED, "nextval: reached {bound} value of sequence \"{name}\" ({limit})");
    };
    (used.current, used.cached) = (Some(value), (value != last).then(|| (value + increment, last)));
    host.sequences.latest = Some(oid);
    Ok(value)
}

fn current(host: &mut SequenceSession, oid: Oid) -> Result<i64> {
    lock(host, oid)?;
    let name = &find(host.catalog, oid)?.0.name;
    let undefined = || {
        error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "currval of sequence \"{name}\" is not yet defined in this session")
    };
    host.sequences.used.get(&oid).and_then(|used| used.current).ok_or_else(undefined)
}

fn last(host: &mut dyn SequenceAccess) -> Result<i64> {
    match host.sequences().sequences.latest.filter(|&oid| host.catalog().table(oid).is_some()) {
        Some(oid) => host
            .require_privilege(oid, Privileges::USAGE | Privileges::SELECT)
            .and_then(|()| current(&mut host.sequences(), oid)),
        None => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "lastval is not yet defined in this session"),
    }
}

fn set(host: &mut SequenceSession, oid: Oid, value: i64, is_called: bool) -> Result<i64> {
    lock(host, oid)?;
    let (table, Sequence { tree, min, max, .. }) = find(host.catalog, oid)?;
    require_writable(host, table, "setval")?;
    if !(min..=max).contains(&value) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "setval: value {value} is out of bounds for sequence \"{}\" ({min}..{max})",
            table.name
        );
    }
    let used = Used::of(&mut host.sequences.used, oid, tree, host.txn)?;
    host.txn.set_sequence(&used.counter, value, is_called)?;
    (used.current, used.cached) = (is_called.then_some(value).or(used.current), None);
    Ok(value)
}

fn count(host: &mut SequenceSession, oid: Oid) -> Result<storage::SequenceState> {
    lock(host, oid)?;
    let (_, sequence) = find(host.catalog, oid)?;
    let counter = host.txn.engine().tree(sequence.tree)?;
    host.txn.read_sequence(&counter, sequence.start)
}

fn last_value(host: &mut dyn SequenceAccess, oid: Oid) -> Result<Option<i64>> {
    let may_see = host.require_privilege(oid, Privileges::USAGE | Privileges::SELECT).is_ok();
    count(&mut host.sequences(), oid).map(|count| (may_see && count.is_called).then_some(count.value))
}
