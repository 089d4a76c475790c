//! Finds conflicts under exclusion constraints and deferrable unique keys. An entry is inserted first, and conflicting
//! entries are sought around it afterwards. So of two transactions that race, at least one sees the other. PostgreSQL does
//! the same in `check_exclusion_or_unique_constraint`.
//!
//! An entry's key begins with the columns that are compared by `=`, and only entries that share those can conflict. Any
//! other values follow whole, so that an entry can be judged without its row, which may be uncommitted. If that is one range
//! under `&&`, the entries are in its order. Committed ranges do not overlap, so the search then ends at the first on either
//! side.
//!
//! Under `EXCLUDE (room WITH =, during WITH &&)`, a booking of room 7 for `[10, 12)` is compared with the bookings of room 7
//! just before and just after it.

use std::sync::Arc;

use base::codec::Put;
use base::{Error, Result, RowId, error};
use catalog::{Event, Index, Table};
use functions::Function;
use ir::{TriggerEvent, TriggerEventKind};
use storage::{Direction, Neighbour};
use types::key::KeyColumn;
use types::row::{self, RowReader};
use types::{Type, Value};

use crate::Host;
use crate::index::entry::IndexEntry;

/// The function behind `&&` or `-|-` on two values of a type.
pub fn exclusion_operator(symbol: &str, ty: Type) -> Option<&'static Function> {
    let declared = match ty.base() {
        ty if ty.range().is_some() => Type::ANYMULTIRANGE,
        ty if ty.subtype().is_some() => Type::ANYRANGE,
        ty if ty.is_array() => Type::ANYARRAY,
        ty if ty.without_typmod() == Type::CIDR => Type::INET,
        ty => ty.without_typmod(),
    };
    functions::operators(symbol).iter().copied().find(|function| function.args == [declared, declared])
}

/// How the entries of one index are compared for conflicts.
pub struct ConflictRule {
    /// The positions of the keys that are not compared by `=`, each with its operator, or with none for `<>`.
    others: Vec<(usize, Option<&'static Function>)>,
    /// Whether the entries are in the order of one range under `&&`.
    is_ordered: bool,
    /// How many leading bytes of the key that was encoded last a conflicting entry must share.
    shared_bytes: usize,
}

impl ConflictRule {
    pub fn of(index: &Index, types: &[Type]) -> Option<ConflictRule> {
        let others = index.exclusion.iter().enumerate().filter(|(_, symbol)| *symbol != "=");
        let others: Vec<_> = others
            .map(|(at, symbol)| (at, if symbol == "<>" { None } else { exclusion_operator(symbol, types[at]) }))
            .collect();
        let is_ordered =
            matches!(others[..], [(at, Some(it))] if index.exclusion[at] == "&&" && it.args[0] == Type::ANYRANGE);
        (index.deferrable || !index.exclusion.is_empty()).then_some(ConflictRule {
            others,
            is_ordered,
            shared_bytes: 0,
        })
    }

    /// Adds to a key what follows its shared part.
    pub fn complete<'v>(&mut self, values: impl Iterator<Item = &'v Value>, types: &[Type], key: &mut Vec<u8>) {
        self.shared_bytes = key.len();
        let Some(&(first, _)) = self.others.first() else { return };
        let (values, mut whole) = (Vec::from_iter(values.cloned()), Vec::new());
        if self.is_ordered {
            KeyColumn::ascending(types[first].def().order()).encode(&values[first], key);
        }
        row::encode(&Vec::from_iter(types.iter().map(|ty| ty.def())), &values, &mut whole);
        key.put_counted(&whole);
        key.extend((whole.len() as u16).to_le_bytes());
    }
}

pub struct Conflict {
    pub id: RowId,
    values: Vec<Value>,
}

impl IndexEntry {
    /// The values of another entry's key, if they conflict with ours.
    fn conflict(
        &self,
        conflict_rule: &ConflictRule,
        other: &[u8],
        own: &[Value],
        host: &mut dyn Host,
    ) -> Result<Option<Vec<Value>>> {
        let mut values = own.to_vec();
        if !conflict_rule.others.is_empty() {
            let whole = other
                .split_last_chunk()
                .and_then(|(rest, &len)| rest.get(rest.len().checked_sub(u16::from_le_bytes(len).into())?..));
            let mut reader = RowReader::new(whole.ok_or_else(|| self.tree.damaged("an entry lacks its values"))?)?;
            self.types.iter().zip(&mut values).try_for_each(|(ty, value)| reader.read_into(ty.def(), value))?;
        }
        for &(at, operator) in &conflict_rule.others {
            let holds = match operator {
                _ if values[at].is_null() => false,
                Some(operator) => operator.invoke(host, &[&own[at], &values[at]])?.is_true(),
                None => self.types[at].def().compare(&own[at], &values[at]).is_ne(),
            };
            if !holds {
                return Ok(None);
            }
        }
        Ok(Some(values))
    }

    /// A row other than `id` that conflicts with the key that was encoded last. Unless told to wait, it may be uncommitted.
    pub fn search(&self, id: RowId, wait: bool, registers: &[Value], host: &mut dyn Host) -> Result<Option<Conflict>> {
        let Some(conflict_rule) = &self.conflict_rule else { return Ok(None) };
        if !self.can_conflict(registers) {
            return Ok(None);
        }
        let (own, key) = (Vec::from_iter(self.values(registers).cloned()), self.key.key());
        'again: loop {
            for direction in [Direction::Backward, Direction::Forward] {
                let mut last: Option<Neighbour> = None;
                loop {
                    let from = last.as_ref().map_or((key, id), |it| (&it.key, it.id));
                    let shared = &key[..conflict_rule.shared_bytes];
                    let Some(next) = host.txn().index_neighbour(&self.tree, from, shared, direction)? else { break };
                    match (self.conflict(conflict_rule, &next.key, &own, host)?, next.undecided) {
                        (Some(_), Some(writer)) if wait => {
                            host.txn().wait_for(writer)?;
                            continue 'again;
                        }
                        (Some(values), _) => return Ok(Some(Conflict { id: next.id, values })),
                        (None, None) if conflict_rule.is_ordered => break,
                        (None, _) => last = Some(next),
                    }
                }
            }
            return Ok(None);
        }
    }

    pub fn insert_checking_conflicts(&self, id: RowId, registers: &[Value], host: &mut dyn Host) -> Result<()> {
        if !self.index.deferrable {
            // Wait for conflicting writers before inserting too. Two that waited with their entries in place would deadlock.
            self.require_no_conflict(id, registers, host)?;
            host.txn().index_insert(&self.tree, self.key.key(), id)?;
            return self.require_no_conflict(id, registers, host);
        }
        host.txn().index_insert(&self.tree, self.key.key(), id)?;
        // While conflicts are allowed, one range can hide another.
        let may_be_hidden = self.conflict_rule.as_ref().is_some_and(|conflict_rule| conflict_rule.is_ordered);
        if !may_be_hidden && self.search(id, false, registers, host)?.is_none() {
            return Ok(());
        }
        let constraint =
            self.table.constraint_of(self.index.oid).ok_or_else(|| Error::internal("the index has no constraint"))?;
        let table = self.table.oid;
        let trigger = base::Oid(0);
        let mut arguments = Vec::new();
        row::put_count(1 + self.types.len(), &mut arguments);
        row::put_column(Type::TID.def(), &Value::Int(id.0 as i64), &mut arguments);
        for (ty, value) in self.types.iter().zip(self.values(registers)) {
            row::put_column(ty.def(), value, &mut arguments);
        }
        let trigger_event = TriggerEvent {
            table,
            event: Event::Insert,
            kind: TriggerEventKind::RecheckUnique,
            trigger,
            constraint: constraint.oid,
        };
        host.queue_trigger_event(trigger_event, constraint.deferral, &arguments)
    }

    fn require_no_conflict(&self, id: RowId, registers: &[Value], host: &mut dyn Host) -> Result<()> {
        let Some(conflict) = self.search(id, true, registers, host)? else { return Ok(()) };
        if self.index.unique {
            return Err(self.duplicate(registers, host)?);
        }
        let error =
            error!(EXCLUSION_VIOLATION, "conflicting key value violates exclusion constraint \"{}\"", self.index.name);
        Err(self.about_conflict(error, "existing key", &conflict, registers, host)?)
    }

    #[cold]
    pub fn about_conflict(
        &self,
        error: Error,
        noun: &str,
        conflict: &Conflict,
        registers: &[Value],
        host: &mut dyn Host,
    ) -> Result<Error> {
        let own = self.describe(self.values(registers), host)?;
        let other = self.describe(conflict.values.iter(), host)?;
        Ok(self.about(error, format!("Key {own} conflicts with {noun} {other}."), host))
    }
}

/// The late check of a deferrable index, for a row that had a key with these values.
pub fn recheck_deferred_entry(
    host: &mut dyn Host,
    table: &Arc<Table>,
    index: &Arc<Index>,
    id: RowId,
    key: &[Value],
) -> Result<()> {
    let tree = host.txn().engine().tree(index.tree)?;
    let mut entry = IndexEntry::new(table, index, tree, (0..key.len()).collect());
    entry.encode(key);
    // The row is locked, since this transaction has written it.
    if host.txn().index_has(&entry.tree, entry.key.key(), id)? {
        entry.require_no_conflict(id, key, host)
    } else {
        Ok(())
    }
}
