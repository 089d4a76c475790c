//! Enforces foreign keys, by statements whose plans the session keeps.
//!
//! A row that refers to a key holds a KEY SHARE lock on the referenced row until its transaction ends, and a change to that
//! key conflicts with the lock. So whoever has removed a key finds all the rows that refer to it committed, or its own.

use std::sync::Arc;

use base::{Oid, Result, error};
use binder::Variables;
use catalog::{Catalog, Event, KeyAction, Table};
use commands::{KeySql, Nested, Sql};
use executor::{Discard, Sink};
use foldhash::HashMap;
use ir::{Duty, Reaction};
use storage::Isolation;
use types::{Type, Value};

use crate::context::Context;
use crate::events::decode;

const KEPT_STATEMENTS: usize = 1024;

/// Each is for one version of the catalog, and is taken out while it runs.
#[derive(Default)]
pub(crate) struct KeyStatements(HashMap<(Oid, Step), (u64, Box<Nested>)>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    LockParent,
    ReadKey,
    LockHeir,
    LockChild,
    CountChildren,
    ChangeChildren { is_update: bool },
}

fn key_types(table: &Table, columns: &[usize]) -> impl Iterator<Item = Type> + Clone {
    columns.iter().map(|&position| table.columns[position].ty)
}

impl Step {
    fn statement(self, sql: KeySql, catalog: &Catalog) -> Nested {
        let referenced = key_types(sql.parent, &sql.key.parent_columns);
        let (text, types): (_, Vec<_>) = match self {
            Step::LockParent => (sql.lock_parent(catalog), key_types(sql.child, &sql.key.columns).collect()),
            Step::ReadKey => (sql.read_key(catalog), vec![Type::TID]),
            Step::LockHeir => (sql.lock_heir(catalog), referenced.collect()),
            Step::LockChild => (sql.lock_child(catalog), referenced.collect()),
            Step::CountChildren => (sql.count_children(catalog), referenced.collect()),
            Step::ChangeChildren { is_update } => {
                (sql.change_children(catalog, is_update), referenced.clone().chain(referenced).collect())
            }
        };
        Nested { is_trusted: true, ..Nested::new(text, Arc::new(Variables::numbered(types))) }
    }
}

impl Context {
    /// Gives the number of rows. `sees_latest` sets the transaction's snapshot aside.
    fn take_step(
        &mut self,
        sql: KeySql,
        step: Step,
        values: &[Value],
        sees_latest: bool,
        sink: &mut dyn Sink,
    ) -> Result<u64> {
        let (version, kept) = (self.catalog.version(), &mut self.key_statements.0);
        let known = kept.remove(&(sql.constraint.oid, step)).filter(|known| known.0 == version);
        let mut statement =
            known.map_or_else(|| Box::new(step.statement(sql, self.catalog.current())), |known| known.1);
        self.prepare_nested(&mut statement)?;
        let changes = matches!(step, Step::ChangeChildren { .. });
        self.events.join_next(changes);
        let count = match sees_latest {
            true => self.run_on_latest(&mut statement, values, sink),
            false => self.run_nested(&mut statement, values, sink, (!changes).then_some(1)),
        };
        self.events.join_next(false);
        if self.key_statements.0.len() >= KEPT_STATEMENTS {
            self.key_statements.0.clear();
        }
        self.key_statements.0.insert((sql.constraint.oid, step), (version, statement));
        count
    }

    pub fn enforce_foreign_key(&mut self, reaction: Reaction, arguments: &[u8]) -> Result<()> {
        let catalog = self.catalog.current().clone();
        let Some((child, constraint)) = catalog.table_constraint(reaction.constraint) else { return Ok(()) };
        let Some((key, parent)) = constraint.foreign_key().and_then(|key| Some((key, catalog.table(key.parent)?)))
        else {
            return Ok(());
        };
        let (sql, referenced) = (KeySql { child, parent, constraint, key }, key_types(parent, &key.parent_columns));
        match (reaction.duty, reaction.event) {
            (Duty::FindParent, _) => self
                .find_parent(sql, &decode(arguments, [Type::TID].into_iter().chain(key_types(child, &key.columns)))?),
            (_, Event::Update) => {
                self.tend_children(sql, key.on_update, &decode(arguments, referenced.clone().chain(referenced))?)
            }
            _ => self.tend_children(sql, key.on_delete, &decode(arguments, referenced)?),
        }
    }

    /// `arguments` are the id of a row, and the key that it was given.
    fn find_parent(&mut self, sql: KeySql, arguments: &[Value]) -> Result<()> {
        let ((id, key), mut rows) = (arguments.split_at(1), Vec::<Vec<Value>>::new());
        if self.take_step(sql, Step::LockParent, key, false, &mut Discard)? > 0 {
            return Ok(());
        }
        // It no longer matters if the row has since lost that key.
        self.take_step(sql, Step::ReadKey, id, true, &mut rows)?;
        if rows.first().is_some_and(|now| now == key) { Err(sql.lacks_parent(key, self)?) } else { Ok(()) }
    }

    /// `keys` are the one that has gone, and any that has taken its place.
    fn tend_children(&mut self, sql: KeySql, action: KeyAction, keys: &[Value]) -> Result<()> {
        let (old, new) = keys.split_at(sql.key.columns.len());
        // An upgrade may have found the key twice. Its children then stay with the row that is left.
        let index = self.catalog.current().index(sql.key.index);
        let may_repeat = index.is_some_and(|index| !index.is_always_unique());
        if may_repeat && self.take_step(sql, Step::LockHeir, old, false, &mut Discard)? > 0 {
            return Ok(());
        }
        if !matches!(action, KeyAction::NoAction | KeyAction::Restrict) {
            self.require_children_seen(sql, old)?;
            // The triggers and defaults of the referring table run as its owner.
            let step = Step::ChangeChildren { is_update: !new.is_empty() };
            self.acting_as(sql.child.owner, |cx| cx.take_step(sql, step, keys, false, &mut Discard))?;
            // Only a default can be the very key that has gone.
            if action != KeyAction::SetDefault {
                return Ok(());
            }
        }
        let is_restricted = action == KeyAction::Restrict;
        if !is_restricted && self.take_step(sql, Step::LockHeir, old, false, &mut Discard)? > 0 {
            return Ok(());
        }
        match self.take_step(sql, Step::LockChild, old, true, &mut Discard)? {
            0 => Ok(()),
            _ => Err(sql.has_children(old, is_restricted, self)?),
        }
    }

    /// An action would miss the rows that are newer than the transaction's snapshot.
    fn require_children_seen(&mut self, sql: KeySql, key: &[Value]) -> Result<()> {
        let mut counts = Vec::<Vec<Value>>::new();
        if self.txn.isolation() != Isolation::ReadCommitted {
            self.take_step(sql, Step::CountChildren, key, false, &mut counts)?;
            self.take_step(sql, Step::CountChildren, key, true, &mut counts)?;
        }
        if counts.first() == counts.last() {
            return Ok(());
        }
        Err(error!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update"))
    }
}
