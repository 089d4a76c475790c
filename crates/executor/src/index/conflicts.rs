//! Finds conflicts under exclusion constraints and deferrable unique keys. An entry is inserted first, and conflicting
//! entries are sought around it afterwards. So of two transactions that race, at least one sees the other. PostgreSQL does
//! the same in `check_exclusion_or_unique_constraint`.
//!
//! An entry's key begins with the columns that are compared by `=`, and only entries that share those can conflict. Any
//! other values follow whole, so that an entry can be judged without its row, which may be uncommitted. If that is one range or
//! network under `&&`, the entries are in its order. Committed ones do not overlap, so the search then ends at the first on
//! either side.
//!
//! Values that do not fit an entry leave only their digest there. Such an entry is judged by its row, and may conflict with
//! anything until its writer has ended.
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
use crate::index::method::ordered::{digest, is_cut};
use crate::maintenance::table_reader::TableReader;

/// Stands at the end of an entry for the length of its values, if it has only their digest.
const VALUES_LEFT_OUT: [u8; 2] = [u8::MAX; 2];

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
    /// Whether the entries are in the order of one range or network under `&&`.
    is_ordered: bool,
    /// How many leading bytes of the key that was encoded last a conflicting entry must share.
    pub shared_bytes: usize,
}

impl ConflictRule {
    pub fn of(index: &Index, table: &Table, types: &[Type]) -> Option<ConflictRule> {
        let others = index.exclusion.iter().enumerate().filter(|(_, symbol)| *symbol != "=");
        let others: Vec<_> = others
            .map(|(at, symbol)| (at, if symbol == "<>" { None } else { exclusion_operator(symbol, types[at]) }))
            .collect();
        let is_ordered = index.ordered_exclusion_key(table).is_some();
        (index.deferrable || !index.exclusion.is_empty()).then_some(ConflictRule {
            others,
            is_ordered,
            shared_bytes: 0,
        })
    }

    /// Adds to a key what follows its shared part.
    pub fn complete<'v>(&mut self, values: impl Iterator<Item = &'v Value>, types: &[Type], key: &mut Vec<u8>) {
        let Some(&(first, _)) = self.others.first() else { return };
        let (mut values, mut whole) = (Vec::from_iter(values.cloned()), Vec::new());
        if is_cut(key) {
            // The keys under `=` are here only for an error to quote, and an equal value will do for that.
            for (at, value) in values.iter_mut().enumerate() {
                if self.others.iter().all(|&(other, _)| other != at) {
                    *value = Value::Null;
                }
            }
        }
        if self.is_ordered {
            KeyColumn::ascending(types[first].def().order()).encode(&values[first], key);
        }
        row::encode(&Vec::from_iter(types.iter().map(|ty| ty.def())), &values, &mut whole);
        // The length comes before the values, in at most two bytes, and again after them.
        if key.len() + whole.len() + 2 * size_of::<u16>() <= storage::MAX_KEY_BYTES {
            key.put_counted(&whole);
            key.extend((whole.len() as u16).to_le_bytes());
        } else {
            key.put_counted(&digest(&whole));
            key.extend(VALUES_LEFT_OUT);
        }
    }
}

pub struct Conflict {
    pub id: RowId,
    values: Vec<Value>,
}

impl IndexEntry {
    /// The position of the range or network in whose order the entries lie, and its `&&`.
    pub fn ordered_key(&self) -> Option<(usize, &'static Function)> {
        let &(at, operator) = self.conflict_rule.as_ref().filter(|rule| rule.is_ordered)?.others.first()?;
        Some((at, operator?))
    }

    /// Where an entry with this range or network lies, among those that begin with `group`.
    pub fn place_in(&self, group: &[u8], value: &Value) -> Vec<u8> {
        let (at, _) = self.ordered_key().expect("the entries are in order");
        let mut place = group.to_vec();
        KeyColumn::ascending(self.types[at].def().order()).encode(value, &mut place);
        place
    }

    /// The values at the end of a key, as a row. `None` if it has only their digest.
    fn whole_values<'k>(&self, key: &'k [u8]) -> Result<Option<&'k [u8]>> {
        if key.ends_with(&VALUES_LEFT_OUT) {
            return Ok(None);
        }
        let whole = key
            .split_last_chunk()
            .and_then(|(rest, &len)| rest.get(rest.len().checked_sub(u16::from_le_bytes(len).into())?..));
        whole.ok_or_else(|| self.tree.damaged("an entry lacks its values")).map(Some)
    }

    /// Decodes the values of a key, and says whether it has them. Those under `=` are NULL if they are very long.
    pub fn read_values(&self, key: &[u8], values: &mut [Value]) -> Result<bool> {
        let Some(whole) = self.whole_values(key)? else { return Ok(false) };
        let mut reader = RowReader::new(whole)?;
        self.types.iter().zip(values).try_for_each(|(ty, value)| reader.read_into(ty.def(), value)).map(|()| true)
    }

    /// The part of an ordered key that conflicting entries share, if the key has its values. Those are left in `values`.
    pub fn group_of<'k>(&self, key: &'k [u8], values: &mut [Value]) -> Result<Option<&'k [u8]>> {
        let (Some(whole), Some((at, _))) = (self.whole_values(key)?, self.ordered_key()) else { return Ok(None) };
        self.read_values(key, values)?;
        let mut rest = self.place_in(&[], &values[at]);
        rest.put_counted(whole);
        let group = key[..key.len() - size_of::<u16>()].strip_suffix(&rest[..]);
        group.ok_or_else(|| self.tree.damaged("an entry does not lie where its values belong")).map(Some)
    }

    /// The values of another entry's key, if they conflict with ours, or may yet.
    fn conflict(
        &self,
        conflict_rule: &ConflictRule,
        other: &Neighbour,
        own: &[Value],
        host: &mut dyn Host,
    ) -> Result<Option<Vec<Value>>> {
        let mut values = own.to_vec();
        if !conflict_rule.others.is_empty() && other.key.ends_with(&VALUES_LEFT_OUT) {
            if other.undecided.is_some() {
                return Ok(Some(values));
            }
            let Some(found) = self.values_from_row(other, host)? else { return Ok(None) };
            values = found;
        } else if !conflict_rule.others.is_empty() {
            self.read_values(&other.key, &mut values)?;
            for (at, value) in values.iter_mut().enumerate() {
                if value.is_null() && self.index.exclusion[at] == "=" {
                    value.set(&own[at]);
                }
            }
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

    /// `None` if the row has since given up the entry. Whoever changed it has then searched for conflicts in turn.
    #[cold]
    fn values_from_row(&self, entry: &Neighbour, host: &mut dyn Host) -> Result<Option<Vec<Value>>> {
        let (mut reader, mut indexer) = TableReader::for_index(host, &self.table, &self.index)?;
        if !reader.fetch(entry.id, false)? {
            return Ok(None);
        }
        indexer.compute_keys(&mut reader)?;
        let values = indexer.entry.values(&reader.registers.values).cloned();
        Ok((indexer.packed_keys() == Some(&entry.key)).then(|| values.collect()))
    }

    /// A row other than `id` that conflicts with the key that was encoded last. Unless told to wait, it may be uncommitted.
    pub fn search(&self, id: RowId, wait: bool, registers: &[Value], host: &mut dyn Host) -> Result<Option<Conflict>> {
        let Some(conflict_rule) = &self.conflict_rule else { return Ok(None) };
        if !self.can_conflict(registers) {
            return Ok(None);
        }
        let (own, key) = (Vec::from_iter(self.values(registers).cloned()), self.packed_keys());
        'again: loop {
            for direction in [Direction::Backward, Direction::Forward] {
                let mut last: Option<Neighbour> = None;
                loop {
                    let from = last.as_ref().map_or((key, id), |it| (&it.key, it.id));
                    let shared = &key[..conflict_rule.shared_bytes];
                    let Some(next) = host.txn().index_neighbour(&self.tree, from, shared, direction)? else { break };
                    match (self.conflict(conflict_rule, &next, &own, host)?, next.undecided) {
                        (Some(_), Some(writer)) if wait => {
                            host.txn().wait_for(writer)?;
                            continue 'again;
                        }
                        (Some(values), _) => return Ok(Some(Conflict { id: next.id, values })),
                        // A row that has given up its entry says nothing of those beyond it.
                        (None, None) if conflict_rule.is_ordered && !next.key.ends_with(&VALUES_LEFT_OUT) => break,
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
            host.txn().index_insert(&self.tree, self.packed_keys(), id)?;
            if self.index.unique {
                host.txn().note_unique_insert();
            }
            return self.require_no_conflict(id, registers, host);
        }
        host.txn().index_insert(&self.tree, self.packed_keys(), id)?;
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
        row::put_count(1 + self.registers.len(), &mut arguments);
        row::put_column(Type::TID.def(), &Value::Int(id.0 as i64), &mut arguments);
        for (ty, &register) in self.index.entry_types(&self.table).iter().zip(&self.registers) {
            row::put_column(ty.def(), &registers[register], &mut arguments);
        }
        let trigger_event = TriggerEvent {
            source_hash: 0,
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

/// The late check of a deferrable index, for a row that had an entry made of these values.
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
    if host.txn().index_has(&entry.tree, entry.packed_keys(), id)? {
        entry.require_no_conflict(id, key, host)
    } else {
        Ok(())
    }
}
