//! An index's entry for given values: its bytes, its insertion under the index's constraint, and its errors.

use std::sync::Arc;

use base::{Error, Result, RowId, error};
use catalog::{Index, KeyValue, Table};
use expr::Register;
use ir::SortOrder;
use search::inverted::{InvertedColumn, InvertedOpClass, pack, unpack};
use storage::{Tree, Txn};
use types::key::KeyColumn;
use types::{Type, Value};

use crate::Host;
use crate::index::conflicts::ConflictRule;
use crate::keys::{KeyEncoder, key_column};
use crate::write::constraints::{describe_key, with_table_fields};

/// How each of an index's keys is encoded, for those who write it and those who search it. Only the catalog has a say.
pub fn key_columns<'a>(index: &'a Index, table: &'a Table) -> impl Iterator<Item = KeyColumn> + 'a {
    index.keys.iter().map(|key| {
        key_column(key.attribute(table).1, SortOrder { descending: key.descending, nulls_first: key.nulls_first })
    })
}

/// An index, and the key that it has for the values in some registers.
pub struct IndexEntry {
    pub table: Arc<Table>,
    pub index: Arc<Index>,
    pub tree: Tree,
    pub key: KeyEncoder,
    registers: Vec<Register>,
    pub types: Vec<Type>,
    pub conflict_rule: Option<ConflictRule>,
    /// The columns of an inverted index, whose `key` is then all the row's keys, [packed](pack).
    inverted: Vec<InvertedColumn>,
    /// False while the index is being built concurrently. An entry that is to be deleted may then be missing.
    is_complete: bool,
}

impl IndexEntry {
    /// `registers` hold the values of its keys.
    pub fn new(table: &Arc<Table>, index: &Arc<Index>, tree: Tree, registers: Vec<Register>) -> IndexEntry {
        let types = Vec::from_iter(index.keys.iter().map(|key| key.attribute(table).1));
        let columns = registers.iter().copied().zip(key_columns(index, table)).enumerate();
        let leading = columns.filter(|&(at, _)| index.exclusion.get(at).is_none_or(|symbol| symbol == "="));
        let key = KeyEncoder::new(leading.map(|(_, column)| column));
        let conflict_rule = ConflictRule::of(index, &types);
        let column = |((number, key), &ty): ((u8, &catalog::IndexKey), _)| InvertedColumn {
            number,
            class: InvertedOpClass::of(key.class.as_deref(), ty),
        };
        let inverted =
            if index.is_inverted { (0..).zip(&index.keys).zip(&types).map(column).collect() } else { Vec::new() };
        IndexEntry {
            table: Arc::clone(table),
            index: Arc::clone(index),
            tree,
            key,
            registers,
            types,
            conflict_rule,
            inverted,
            is_complete: index.is_complete(),
        }
    }

    #[inline]
    pub fn encode(&mut self, registers: &[Value]) -> &[u8] {
        if self.inverted.is_empty() {
            self.key.encode(registers);
        } else {
            pack(
                self.inverted.iter().copied().zip(self.registers.iter().map(|&at| &registers[at])),
                self.key.key_mut(),
            );
        }
        if let Some(conflict_rule) = &mut self.conflict_rule {
            conflict_rule.complete(self.registers.iter().map(|&at| &registers[at]), &self.types, self.key.key_mut());
        }
        self.key.key()
    }

    /// The keys of the row that was encoded last: one for a B-tree, and one for each token for an inverted index.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        let (one, packed) =
            if self.index.is_inverted { (None, self.key.key()) } else { (Some(self.key.key()), &[][..]) };
        one.into_iter().chain(unpack(packed))
    }

    #[inline]
    pub fn delete(&self, key: &[u8], id: RowId, txn: &mut Txn) -> Result<()> {
        if self.is_complete || txn.index_has(&self.tree, key, id)? {
            txn.index_delete(&self.tree, key, id)
        } else {
            Ok(())
        }
    }

    pub fn values<'a>(&'a self, registers: &'a [Value]) -> impl Iterator<Item = &'a Value> {
        self.registers.iter().map(|&register| &registers[register])
    }

    #[inline]
    pub fn can_conflict(&self, registers: &[Value]) -> bool {
        !(self.index.nulls_distinct && self.values(registers).any(Value::is_null))
    }

    #[inline]
    pub fn must_be_unique(&self, registers: &[Value]) -> bool {
        self.index.unique && self.can_conflict(registers)
    }

    /// Inserts the key that was encoded last.
    pub fn insert(&self, id: RowId, registers: &[Value], host: &mut dyn Host) -> Result<()> {
        self.check_size(host)?;
        if self.conflict_rule.is_some() {
            self.insert_checking_conflicts(id, registers, host)
        } else if !self.inverted.is_empty() {
            self.keys()
                .try_for_each(|key| runtime::yield_point().and_then(|()| host.txn().index_insert(&self.tree, key, id)))
        } else if !self.must_be_unique(registers) {
            host.txn().index_insert(&self.tree, self.key.key(), id)
        } else if host.txn().index_insert_unique(&self.tree, self.key.key(), id)?.is_none() {
            Ok(())
        } else {
            Err(self.duplicate(registers, host)?)
        }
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

    #[inline]
    pub fn check_size(&self, host: &dyn Host) -> Result<()> {
        let size = self.key.key().len();
        let limit = storage::MAX_KEY_BYTES;
        let name = &self.index.name;
        if size <= limit || !self.inverted.is_empty() {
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
