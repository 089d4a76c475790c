//! An index's entry for given values: its bytes, its insertion under the index's constraint, and its errors.

use std::sync::Arc;

use base::{Error, Result, RowId, error};
use catalog::{Index, KeyValue, Table};
use expr::Register;
use storage::{Tree, Txn};
use types::{Type, Value};

use crate::Host;
use crate::index::conflicts::ConflictRule;
use crate::index::method::ordered::split_stored_columns;
use crate::index::method::{self, AccessMethod};
use crate::memory::recycle;
use crate::write::constraints::{describe_key, with_table_fields};

/// A row's keys, as [`AccessMethod::encode`] packs them.
#[derive(Default)]
pub struct PackedKeys(pub Vec<u8>);

impl PackedKeys {
    pub fn close(&mut self) {
        recycle(&mut self.0);
    }
}

/// An index, and the keys that it has for the values in some registers.
pub struct IndexEntry {
    pub table: Arc<Table>,
    pub index: Arc<Index>,
    pub tree: Tree,
    pub method: Arc<dyn AccessMethod>,
    pub key: PackedKeys,
    /// Those of the index's keys, and then those of its stored columns.
    pub registers: Vec<Register>,
    /// Those of its keys.
    pub types: Vec<Type>,
    pub conflict_rule: Option<ConflictRule>,
    has_stored_columns: bool,
    /// False while the index is being built concurrently. An entry that is to be deleted may then be missing.
    is_complete: bool,
}

impl IndexEntry {
    /// `registers` hold the values of its keys, and then those of its [stored columns](Index::stored_columns).
    pub fn new(table: &Arc<Table>, index: &Arc<Index>, tree: Tree, registers: Vec<Register>) -> IndexEntry {
        debug_assert_eq!(registers.len(), index.keys.len() + index.stored_columns(table).len());
        let types = Vec::from_iter(index.keys.iter().map(|key| key.attribute(table).1));
        let method = method::of(index, table, &registers);
        let has_stored_columns = registers.len() > index.keys.len();
        IndexEntry {
            table: Arc::clone(table),
            index: Arc::clone(index),
            tree,
            method,
            key: PackedKeys::default(),
            registers,
            conflict_rule: ConflictRule::of(index, table, &types),
            types,
            has_stored_columns,
            is_complete: index.is_complete(),
        }
    }

    #[inline]
    pub fn encode(&mut self, registers: &[Value]) {
        let packed = &mut self.key.0;
        packed.clear();
        self.method.encode(registers, packed);
        if let Some(conflict_rule) = &mut self.conflict_rule {
            let key = if self.has_stored_columns { split_stored_columns(packed).0 } else { &packed[..] };
            conflict_rule.shared_bytes = key.len();
            conflict_rule.complete(self.registers.iter().map(|&at| &registers[at]), &self.types, packed);
        }
    }

    /// All the keys of the row that was encoded last. An index that serves a constraint has exactly one.
    #[inline]
    pub fn packed_keys(&self) -> &[u8] {
        &self.key.0
    }

    /// Each key of the row that was encoded last, in ascending order.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.packed_keys();
        std::iter::from_fn(
            move || if rest.is_empty() { None } else { rest.split_off(..self.method.first_key_bytes(rest)) },
        )
    }

    /// The part of one of this index's keys that uniqueness goes by.
    #[inline]
    pub fn without_stored_columns<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        if self.has_stored_columns { split_stored_columns(key).0 } else { key }
    }

    #[inline]
    pub fn contains(&self, key: &[u8], id: RowId, txn: &mut Txn) -> Result<bool> {
        self.method.contains(&self.tree, key, id, txn)
    }

    #[inline]
    pub fn delete(&self, key: &[u8], id: RowId, txn: &mut Txn) -> Result<()> {
        if self.is_complete || self.contains(key, id, txn)? {
            self.method.delete(&self.tree, key, id, txn)
        } else {
            Ok(())
        }
    }

    /// The values of its keys.
    pub fn values<'a>(&'a self, registers: &'a [Value]) -> impl Iterator<Item = &'a Value> {
        self.registers[..self.types.len()].iter().map(|&register| &registers[register])
    }

    #[inline]
    pub fn can_conflict(&self, registers: &[Value]) -> bool {
        !(self.index.nulls_distinct && self.values(registers).any(Value::is_null))
    }

    #[inline]
    pub fn must_be_unique(&self, registers: &[Value]) -> bool {
        self.index.unique && self.can_conflict(registers)
    }

    /// Inserts one of the keys that were encoded last, and holds it to the index's constraint.
    #[inline]
    pub fn insert(&self, key: &[u8], id: RowId, registers: &[Value], host: &mut dyn Host) -> Result<()> {
        if self.conflict_rule.is_some() {
            self.check_size(host)?;
            self.insert_checking_conflicts(id, registers, host)
        } else if self.try_insert(key, id, registers, host.txn())? {
            Ok(())
        } else {
            Err(self.duplicate(registers, host)?)
        }
    }

    /// Inserts a key, unless that must be unique and another row has it. It does not apply a [`ConflictRule`].
    #[inline]
    pub fn try_insert(&self, key: &[u8], id: RowId, registers: &[Value], txn: &mut Txn) -> Result<bool> {
        if !self.must_be_unique(registers) {
            return self.method.insert(&self.tree, key, id, txn).map(|()| true);
        }
        let unique_bytes = self.without_stored_columns(key).len();
        Ok(txn.index_insert_unique_by(&self.tree, key, unique_bytes, id)?.is_none())
    }

    /// The row that has the unique key that was encoded last, whatever the snapshot.
    pub fn find_duplicate(&self, txn: &mut Txn) -> Result<Option<RowId>> {
        txn.index_find_unique(&self.tree, self.without_stored_columns(self.packed_keys()))
    }

    #[cold]
    pub fn duplicate(&self, registers: &[Value], host: &mut dyn Host) -> Result<Error> {
        let error = error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{}\"", self.index.name);
        self.about_key(error, "already exists", registers, host)
    }

    pub fn describe<'a>(&'a self, values: impl Iterator<Item = &'a Value>, host: &mut dyn Host) -> Result<String> {
        let names = host.key_names(&self.table, &self.index)?;
        describe_key(&names, self.types.iter().copied().zip(values), host)
    }

    /// Only the range that a [`ConflictRule`] orders its entries by can make a key too long.
    #[inline]
    pub fn check_size(&self, host: &dyn Host) -> Result<()> {
        let size = self.packed_keys().len();
        let limit = storage::MAX_KEY_BYTES;
        let name = &self.index.name;
        if size <= limit || self.conflict_rule.is_none() {
            return Ok(());
        }
        let error =
            error!(PROGRAM_LIMIT_EXCEEDED, "index row size {size} exceeds maximum {limit} for index \"{name}\"");
        Err(with_table_fields(error.constraint(name), &self.table, host))
    }

    /// Adds "Key (a, b)=(1, 2) `verdict`." and the fields that name the constraint.
    #[cold]
    pub fn about_key(&self, error: Error, verdict: &str, registers: &[Value], host: &mut dyn Host) -> Result<Error> {
        let detail = format!("Key {} {verdict}.", self.describe(self.values(registers), host)?);
        Ok(self.about(error, detail, host))
    }

    /// `detail` quotes keys, so it is only for those who may read them.
    pub fn about(&self, error: Error, detail: String, host: &dyn Host) -> Error {
        let mut columns =
            self.index.keys.iter().map(|key| if let KeyValue::Column(at) = key.value { Some(at) } else { None });
        let error =
            if columns.all(|column| host.may_show_column(&self.table, column)) { error.detail(detail) } else { error };
        with_table_fields(error.constraint(&self.index.name), &self.table, host)
    }
}
