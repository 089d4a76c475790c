//! Enforces foreign keys, by statements whose plans the session keeps.
//!
//! A row that refers to a key holds a KEY SHARE lock on the referenced row until its transaction ends, and a change to that
//! key conflicts with the lock. So whoever has removed a key finds all the rows that refer to it committed, or its own.

use std::sync::Arc;

use base::{Oid, Result, error};
use binder::Variables;
use catalog::{Catalog, Event, ReferentialAction, Table};
use commands::{ForeignKeySql, NestedStatement};
use executor::{Discard, Sink};
use foldhash::HashMap;
use ir::{TriggerEvent, TriggerEventKind};
use storage::Isolation;
use types::{Type, Value};

use crate::Host;
use crate::queue::decode;

const KEPT_STATEMENTS: usize = 1024;

/// The queries that a session has prepared, by their constraints. One is taken out while it runs.
#[derive(Default)]
pub struct KeyStatements(HashMap<(Oid, KeyQuery), Cached>);

struct Cached {
    catalog_version: u64,
    statement: Box<NestedStatement>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum KeyQuery {
    /// Finds the row that a child refers to.
    LockParent,
    /// Reads a child's key as it is now.
    ReadKey,
    /// Finds another row with a key that has just been removed, which the children then refer to.
    LockOtherParent,
    /// Finds any row that refers to a key.
    LockChild,
    CountChildren,
    /// CASCADE, SET NULL or SET DEFAULT.
    ChangeChildren {
        is_update: bool,
    },
}

fn key_types(table: &Table, columns: &[usize]) -> impl Iterator<Item = Type> + Clone {
    columns.iter().map(|&position| table.columns[position].ty)
}

impl KeyQuery {
    fn statement(self, sql: ForeignKeySql, catalog: &Catalog) -> NestedStatement {
        let referenced = key_types(sql.parent, &sql.key.parent_columns);
        let (text, types): (_, Vec<_>) = match self {
            KeyQuery::LockParent => (sql.lock_parent(catalog), key_types(sql.child, &sql.key.columns).collect()),
            KeyQuery::ReadKey => (sql.read_key(catalog), vec![Type::TID]),
            KeyQuery::LockOtherParent => (sql.lock_other_parent(catalog), referenced.collect()),
            KeyQuery::LockChild => (sql.lock_child(catalog), referenced.collect()),
            KeyQuery::CountChildren => (sql.count_children(catalog), referenced.collect()),
            KeyQuery::ChangeChildren { is_update } => {
                (sql.change_children(catalog, is_update), referenced.clone().chain(referenced).collect())
            }
        };
        NestedStatement { is_trusted: true, ..NestedStatement::new(text, Arc::new(Variables::numbered(types))) }
    }
}

/// Gives the number of rows. `sees_latest` sets the transaction's snapshot aside.
fn run_query(
    host: &mut impl Host,
    sql: ForeignKeySql,
    query: KeyQuery,
    values: &[Value],
    sees_latest: bool,
    sink: &mut dyn Sink,
) -> Result<u64> {
    let version = host.catalog_txn().0.version();
    let known =
        host.key_statements().0.remove(&(sql.constraint.oid, query)).filter(|known| known.catalog_version == version);
    let mut statement = known.map_or_else(|| Box::new(query.statement(sql, host.catalog())), |known| known.statement);
    host.prepare_nested(&mut statement)?;
    let changes = matches!(query, KeyQuery::ChangeChildren { .. });
    host.trigger_queue().state().next_is_key_action = changes;
    let count = match sees_latest {
        true => host.run_on_latest(&mut statement, values, sink),
        false => host.run_nested(&mut statement, values, sink, (!changes).then_some(1)),
    };
    host.trigger_queue().state().next_is_key_action = false;
    if host.key_statements().0.len() >= KEPT_STATEMENTS {
        host.key_statements().0.clear();
    }
    host.key_statements().0.insert((sql.constraint.oid, query), Cached { catalog_version: version, statement });
    count
}

pub(crate) fn enforce(host: &mut impl Host, trigger_event: TriggerEvent, arguments: &[u8]) -> Result<()> {
    let catalog = host.catalog().clone();
    let Some((child, constraint)) = catalog.table_constraint(trigger_event.constraint) else { return Ok(()) };
    let Some((key, parent)) = constraint.foreign_key().and_then(|key| Some((key, catalog.table(key.parent)?))) else {
        return Ok(());
    };
    let (sql, referenced) = (ForeignKeySql { child, parent, constraint, key }, key_types(parent, &key.parent_columns));
    match (trigger_event.kind, trigger_event.event) {
        (TriggerEventKind::CheckForeignKey, _) => check_parent_exists(
            host,
            sql,
            &decode(arguments, [Type::TID].into_iter().chain(key_types(child, &key.columns)))?,
        ),
        (_, Event::Update) => {
            apply_key_action(host, sql, key.on_update, &decode(arguments, referenced.clone().chain(referenced))?)
        }
        _ => apply_key_action(host, sql, key.on_delete, &decode(arguments, referenced)?),
    }
}

/// `arguments` are the id of a row, and the key that it was given.
fn check_parent_exists(host: &mut impl Host, sql: ForeignKeySql, arguments: &[Value]) -> Result<()> {
    let ((id, key), mut rows) = (arguments.split_at(1), Vec::<Vec<Value>>::new());
    if run_query(host, sql, KeyQuery::LockParent, key, false, &mut Discard)? > 0 {
        return Ok(());
    }
    // It no longer matters if the row has since lost that key.
    run_query(host, sql, KeyQuery::ReadKey, id, true, &mut rows)?;
    if rows.first().is_some_and(|now| now == key) { Err(sql.missing_parent_error(key, host)?) } else { Ok(()) }
}

/// `keys` are the one that has gone, and any that has taken its place.
fn apply_key_action(host: &mut impl Host, sql: ForeignKeySql, action: ReferentialAction, keys: &[Value]) -> Result<()> {
    let (old, new) = keys.split_at(sql.key.columns.len());
    // An upgrade may have found the key twice. Its children then stay with the row that is left.
    let index = host.catalog().index(sql.key.index);
    let may_repeat = index.is_some_and(|index| !index.is_always_unique());
    if may_repeat && run_query(host, sql, KeyQuery::LockOtherParent, old, false, &mut Discard)? > 0 {
        return Ok(());
    }
    if !matches!(action, ReferentialAction::NoAction | ReferentialAction::Restrict) {
        require_children_seen(host, sql, old)?;
        // The triggers and defaults of the referring table run as its owner.
        let query = KeyQuery::ChangeChildren { is_update: !new.is_empty() };
        host.acting_as(sql.child.owner, |host| run_query(host, sql, query, keys, false, &mut Discard))?;
        // Only a default can be the very key that has gone.
        if action != ReferentialAction::SetDefault {
            return Ok(());
        }
    }
    let is_restricted = action == ReferentialAction::Restrict;
    if !is_restricted && run_query(host, sql, KeyQuery::LockOtherParent, old, false, &mut Discard)? > 0 {
        return Ok(());
    }
    match run_query(host, sql, KeyQuery::LockChild, old, true, &mut Discard)? {
        0 => Ok(()),
        _ => Err(sql.still_referenced_error(old, is_restricted, host)?),
    }
}

/// An action would miss the rows that are newer than the transaction's snapshot.
fn require_children_seen(host: &mut impl Host, sql: ForeignKeySql, key: &[Value]) -> Result<()> {
    let mut counts = Vec::<Vec<Value>>::new();
    if host.txn().isolation() != Isolation::ReadCommitted {
        run_query(host, sql, KeyQuery::CountChildren, key, false, &mut counts)?;
        run_query(host, sql, KeyQuery::CountChildren, key, true, &mut counts)?;
    }
    if counts.first() == counts.last() {
        return Ok(());
    }
    Err(error!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update"))
}
