//! What every write does to a table: makes the row, holds it to the constraints, and keeps the indexes in step.

use std::sync::Arc;

use base::{Error, Result, RowId, error};
use catalog::{Index, KeyValue, Table};
use expr::{Program, Register};
use ir::SortOrder;
use search::inverted::{Class, Column, pack, unpack};
use storage::Tree;
use types::key::KeyColumn;
use types::{Env, Type, TypeDef, Value, row};

use crate::Host;
use crate::context::Context;
use crate::family::Fit;
use crate::keys::{KeyEncoder, key_column};
use crate::rivals::Rivalry;

/// How much of each value a "Failing row" shows.
const SHOWN_BYTES: usize = 64;

pub struct RowMaker {
    pub table: Arc<Table>,
    pub compute: Program,
    pub columns: Vec<(Register, &'static TypeDef)>,
    /// Positions in the table.
    pub not_null: Vec<usize>,
    pub checks: Vec<(String, Program)>,
    /// Each raises its own error.
    pub policies: Vec<Program>,
    /// If the table is a partition.
    pub fits: Vec<Fit>,
}

impl RowMaker {
    /// Holds the row in the registers to the constraints.
    #[inline]
    pub fn check(&self, cx: &mut Context<'_>) -> Result<()> {
        self.policies.iter().try_for_each(|policy| policy.run(cx))?;
        let table = &self.table.name;
        if let Some(&position) = self.not_null.iter().find(|&&at| cx.registers[self.columns[at].0].is_null()) {
            let column = &self.table.columns[position].name;
            let error = error!(
                NOT_NULL_VIOLATION,
                "null value in column \"{column}\" of relation \"{table}\" violates not-null constraint"
            );
            return Err(self.failing_row(error.column(column), cx)?);
        }
        for (name, condition) in &self.checks {
            if let Value::Bool(false) = condition.value(cx)? {
                let error =
                    error!(CHECK_VIOLATION, "new row for relation \"{table}\" violates check constraint \"{name}\"");
                return Err(self.failing_row(error.constraint(name), cx)?);
            }
        }
        self.require_fit(&self.fits, cx)
    }

    /// A family has only the checks of policies and views. The member that stores the row has the constraints.
    pub fn check_for_family(&self, cx: &mut Context<'_>) -> Result<()> {
        self.policies
            .iter()
            .chain(self.checks.iter().map(|(_, condition)| condition))
            .try_for_each(|check| check.run(cx))
    }

    #[inline]
    pub fn require_fit(&self, fits: &[Fit], cx: &mut Context<'_>) -> Result<()> {
        for fit in fits {
            if !fit.holds(cx)? {
                let error = error!(
                    CHECK_VIOLATION,
                    "new row for relation \"{}\" violates partition constraint", self.table.name
                );
                return Err(self.failing_row(error, cx)?);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn encode(&self, registers: &[Value], out: &mut Vec<u8>) {
        row::put_count(self.columns.len(), out);
        self.columns.iter().for_each(|&(register, def)| row::put_column(def, &registers[register], out));
    }

    #[cold]
    fn failing_row(&self, error: Error, cx: &Context<'_>) -> Result<Error> {
        let (mut names, mut shown) = (Vec::new(), Vec::new());
        for (position, column) in self.table.live_columns().filter(|it| cx.host.may_quote(&self.table, Some(it.0))) {
            names.push(column.name.as_str());
            let (register, def) = self.columns[position];
            let mut text = show(def, &cx.registers[register], cx.host)?;
            if text.len() > SHOWN_BYTES {
                text.replace_range(text.floor_char_boundary(SHOWN_BYTES).., "...");
            }
            shown.push(text);
        }
        let error = match (cx.host.may_quote(&self.table, None), shown.join(", ")) {
            (true, shown) => error.detail(format!("Failing row contains ({shown}).")),
            _ if names.is_empty() => error,
            (false, shown) => error.detail(format!("Failing row contains ({}) = ({shown}).", names.join(", "))),
        };
        Ok(about_table(error, &self.table, cx.host))
    }
}

fn show(def: &TypeDef, value: &Value, env: &dyn Env) -> Result<String> {
    if value.is_null() { Ok("null".to_owned()) } else { def.to_text(value, env) }
}

/// Fills in the error's schema and table.
pub fn about_table(error: Error, table: &Table, host: &dyn Host) -> Error {
    let schema = host.catalog().schema(table.schema).map_or("", |schema| &schema.name);
    error.schema(schema).table(&table.name)
}

/// `(a, b)=(1, 2)`
pub fn describe_key<'a>(columns: impl Iterator<Item = ((&'a str, Type), &'a Value)>, env: &dyn Env) -> Result<String> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for ((name, ty), value) in columns {
        names.push(syntax::quote_identifier(name));
        values.push(show(ty.def(), value, env)?);
    }
    Ok(format!("({})=({})", names.join(", "), values.join(", ")))
}

/// `types` are those of the index's keys.
pub fn key_columns(index: &Index, types: impl Iterator<Item = Type>) -> impl Iterator<Item = KeyColumn> {
    let order = |key: &catalog::IndexKey| SortOrder { descending: key.descending, nulls_first: key.nulls_first };
    types.zip(&index.keys).map(move |(ty, key)| key_column(ty, order(key)))
}

/// Works out a row's entry in an index.
pub struct Indexer {
    pub predicate: Option<Program>,
    pub compute_key: Program,
    pub entry: IndexEntry,
    /// Whether the index has an entry for the row that it saw last.
    pub has_row: bool,
}

impl Indexer {
    #[inline]
    pub fn see_row(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.has_row = cx.holds(&self.predicate)?;
        if self.has_row {
            self.compute_key.run(cx)?;
            self.entry.encode(cx.registers);
        }
        Ok(())
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.has_row.then(|| self.entry.key.key())
    }

    #[inline]
    pub fn insert(&self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        if self.has_row { self.entry.insert(id, cx) } else { Ok(()) }
    }

    #[inline]
    pub fn delete(&self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        match self.key() {
            Some(keys) if !self.entry.inverted.is_empty() => {
                unpack(keys).try_for_each(|key| self.entry.delete(key, id, cx))
            }
            Some(key) => self.entry.delete(key, id, cx),
            None => Ok(()),
        }
    }

    /// Trades its entries for those of the row's new version.
    #[inline]
    pub fn replace(&self, new: &Indexer, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        if self.entry.inverted.is_empty() {
            return self.delete(id, cx).and_then(|()| new.insert(id, cx));
        }
        let [before, after] =
            [self, new].map(|indexer| std::collections::BTreeSet::from_iter(unpack(indexer.key().unwrap_or_default())));
        before.difference(&after).try_for_each(|key| self.entry.delete(key, id, cx))?;
        after.difference(&before).try_for_each(|key| cx.host.txn().index_insert(&self.entry.tree, key, id))
    }
}

/// An index, and the key that it has for the values in some registers.
pub struct IndexEntry {
    pub table: Arc<Table>,
    pub index: Arc<Index>,
    pub tree: Tree,
    pub key: KeyEncoder,
    registers: Vec<Register>,
    pub types: Vec<Type>,
    pub rivalry: Option<Rivalry>,
    /// The columns of an inverted index, whose `key` is then all the row's keys, [packed](pack).
    inverted: Vec<Column>,
}

impl IndexEntry {
    pub fn new(
        table: &Arc<Table>,
        index: &Arc<Index>,
        tree: Tree,
        keys: impl Iterator<Item = (Register, Type)>,
    ) -> IndexEntry {
        let (registers, types): (Vec<_>, Vec<_>) = keys.unzip();
        let columns = registers.iter().copied().zip(key_columns(index, types.iter().copied())).enumerate();
        let leading = columns.filter(|&(at, _)| index.exclusion.get(at).is_none_or(|symbol| symbol == "="));
        let (key, rivalry) = (KeyEncoder::new(leading.map(|(_, column)| column)), Rivalry::of(index, &types));
        let column = |((number, key), &ty): ((u8, &catalog::IndexKey), _)| Column {
            number,
            class: Class::of(key.class.as_deref(), ty),
        };
        let inverted = (0..).zip(&index.keys).zip(&types).filter(|_| index.is_inverted).map(column).collect();
        IndexEntry {
            table: Arc::clone(table),
            index: Arc::clone(index),
            tree,
            key,
            registers,
            types,
            rivalry,
            inverted,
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
        if let Some(rivalry) = &mut self.rivalry {
            rivalry.complete(self.registers.iter().map(|&at| &registers[at]), &self.types, self.key.key_mut());
        }
        self.key.key()
    }

    /// Those of the row that was encoded last.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        let (one, packed) =
            if self.inverted.is_empty() { (Some(self.key.key()), &[][..]) } else { (None, self.key.key()) };
        one.into_iter().chain(unpack(packed))
    }

    #[inline]
    fn delete(&self, key: &[u8], id: RowId, cx: &mut Context<'_>) -> Result<()> {
        let txn = cx.host.txn();
        if self.index.state == catalog::IndexState::Valid || txn.index_has(&self.tree, key, id)? {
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
    fn insert(&self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        self.check_size(cx.host)?;
        if self.rivalry.is_some() {
            self.insert_among_rivals(id, cx.registers, cx.host)
        } else if !self.inverted.is_empty() {
            self.keys()
                .try_for_each(|key| runtime::breathe().and_then(|()| cx.host.txn().index_insert(&self.tree, key, id)))
        } else if !self.must_be_unique(cx.registers) {
            cx.host.txn().index_insert(&self.tree, self.key.key(), id)
        } else if cx.host.txn().index_insert_unique(&self.tree, self.key.key(), id)?.is_none() {
            Ok(())
        } else {
            Err(self.duplicate(cx.registers, cx.host)?)
        }
    }

    #[cold]
    pub fn duplicate(&self, registers: &[Value], host: &dyn Host) -> Result<Error> {
        let error = error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{}\"", self.index.name);
        self.about_key(error, "already exists", registers, host)
    }

    pub fn describe<'a>(&'a self, values: impl Iterator<Item = &'a Value>, env: &dyn Env) -> Result<String> {
        let names = self.index.keys.iter().map(|key| key.attribute(&self.table).0);
        describe_key(names.zip(self.types.iter().copied()).zip(values), env)
    }

    #[inline]
    pub fn check_size(&self, host: &dyn Host) -> Result<()> {
        let (size, limit, name) = (self.key.key().len(), storage::MAX_KEY_BYTES, &self.index.name);
        if size <= limit || !self.inverted.is_empty() {
            return Ok(());
        }
        let error =
            error!(PROGRAM_LIMIT_EXCEEDED, "index row size {size} exceeds maximum {limit} for index \"{name}\"");
        Err(about_table(error.constraint(name), &self.table, host))
    }

    /// Adds "Key (a, b)=(1, 2) `verdict`." and the fields that name the constraint.
    #[cold]
    pub fn about_key(&self, error: Error, verdict: &str, registers: &[Value], host: &dyn Host) -> Result<Error> {
        let detail = format!("Key {} {verdict}.", self.describe(self.values(registers), host)?);
        Ok(self.about(error, detail, host))
    }

    /// `detail` quotes keys, so it is only for those who may read them.
    pub fn about(&self, error: Error, detail: String, host: &dyn Host) -> Error {
        let mut columns =
            self.index.keys.iter().map(|key| if let KeyValue::Column(at) = key.value { Some(at) } else { None });
        let error =
            if columns.all(|column| host.may_quote(&self.table, column)) { error.detail(detail) } else { error };
        about_table(error.constraint(&self.index.name), &self.table, host)
    }
}
