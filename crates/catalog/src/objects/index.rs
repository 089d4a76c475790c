//! Indexes and their keys.

use std::sync::Arc;

use base::{Oid, TreeId};
use types::key::KeyColumn;
use types::{Order, Type};

use crate::{Column, Sql, Table};

/// Keys and INCLUDE together.
pub const MAX_INDEX_COLUMNS: usize = 32;
/// An [ordered](IndexLayout::Ordered) index keeps this much of a longer key, and a digest. It is part of the format.
pub const MAX_WHOLE_KEY_BYTES: usize = 1024;

/// An object apart from its table, since two transactions may index one table at once.
#[derive(Clone, Debug)]
pub struct Index {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub table: Oid,
    /// The index of a partitioned table that it is a partition of.
    pub parent: Option<Oid>,
    /// Zero for the database's own.
    pub tablespace: Oid,
    pub method: IndexMethod,
    /// Whether it has an entry for each token of a row's keys, as GIN does. It then has no order.
    pub is_inverted: bool,
    pub keys: Vec<IndexKey>,
    /// The columns of INCLUDE. See [`Index::stored_columns`].
    pub include: Vec<usize>,
    /// A partial index has only the rows for which this is true.
    pub predicate: Option<Arc<Sql>>,
    pub unique: bool,
    /// Whether a unique index admits equal keys that hold a NULL, as it does by default.
    pub nulls_distinct: bool,
    pub primary: bool,
    /// Whether its constraint is deferrable, so that for a while it may hold entries that conflict.
    pub deferrable: bool,
    /// If it serves an exclusion constraint, the symbol of an operator for each key.
    pub exclusion: Vec<String>,
    /// Storage parameters, each as `name=value`.
    pub options: Vec<String>,
    pub state: IndexState,
    pub tree: TreeId,
    /// A map from each row's id to the keys that `tree` has for it. An index has one unless its keys and its predicate are
    /// sure to come out the same whenever they are computed. A function that is only declared IMMUTABLE may not: it can be
    /// replaced, or follow the time zone. A row's entries are then removed by what this map says.
    pub stored_keys: Option<TreeId>,
    /// The name and version of each library that has shaped its keys. `None` for an index of format 1.
    pub key_versions: Option<Vec<(String, String)>>,
    /// Whether recovery or a rollback has had to leave a change to it out. Only a rebuild mends that.
    pub is_damaged: bool,
    /// The number of the oldest snapshot that can read it. Zero if every snapshot can, as after a restart.
    pub built_at: u64,
}

/// The states that an index passes through when it is created or dropped CONCURRENTLY.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexState {
    Valid,
    /// Writers keep it up to date, but it may lack older rows.
    Incomplete,
    /// Nobody uses it.
    Abandoned,
    /// It has every row, but an upgrade has found some that break its constraint. New rows are held to it.
    Violated,
}

/// What an index stores. `executor/index/method` has the formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexLayout {
    /// Each row's keys, in their order.
    Ordered,
    /// A hash of each row's key.
    Hashed,
    /// Each token of each row's keys.
    Inverted,
    /// The least and the greatest keys of each range of rows.
    Summarized,
}

/// The access method that the index was declared with. It has one of the [layouts](Index::layout).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexMethod {
    Btree,
    Hash,
    Gist,
    Gin,
    Brin,
    SpGist,
}

impl IndexMethod {
    /// Each with its name and its OID.
    pub const ALL: [(IndexMethod, &str, Oid); 6] = [
        (IndexMethod::Btree, "btree", Oid(403)),
        (IndexMethod::Hash, "hash", Oid(405)),
        (IndexMethod::Gist, "gist", Oid(783)),
        (IndexMethod::Gin, "gin", Oid(2742)),
        (IndexMethod::Brin, "brin", Oid(3580)),
        (IndexMethod::SpGist, "spgist", Oid(4000)),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn oid(self) -> Oid {
        Self::ALL[self as usize].2
    }
}

#[derive(Clone, Debug)]
pub struct IndexKey {
    pub value: KeyValue,
    pub descending: bool,
    pub nulls_first: bool,
    /// Its operator class, unless that is the default and of no extension. Only an inverted index goes by it.
    pub class: Option<String>,
    /// Only on a column, for a collation that is not the column's own and orders it alike. With any other, the key is an
    /// expression.
    pub collation: Option<KeyCollation>,
}

/// A key's COLLATE that changes no entry here. It is still part of the definition, since a server that a dump is restored
/// into may order by it.
#[derive(Clone, Debug)]
pub struct KeyCollation {
    /// As in `pg_collation`.
    pub oid: Oid,
    /// The column with its COLLATE.
    pub sql: Arc<Sql>,
}

#[derive(Clone, Debug)]
pub enum KeyValue {
    /// A position in [`Table::columns`].
    Column(usize),
    /// `name` is that of the index's own column.
    Expression { sql: Arc<Sql>, name: String, ty: Type },
}

impl KeyValue {
    /// The positions of the columns of its table that it names.
    pub fn columns_read(&self, table: Oid) -> Vec<usize> {
        match self {
            KeyValue::Column(position) => vec![*position],
            KeyValue::Expression { sql, .. } => sql.columns_of(table).collect(),
        }
    }
}

impl IndexKey {
    /// Ascending, with the default class and collation.
    pub fn new(value: KeyValue) -> IndexKey {
        IndexKey { value, descending: false, nulls_first: false, class: None, collation: None }
    }

    /// Its operator class, if that has to be named.
    pub fn chosen_class(&self, method: IndexMethod) -> Option<&'static crate::OperatorClass> {
        crate::OperatorClass::named(method, self.class.as_ref()?)
            .filter(|class| !class.is_default || class.extension.is_none())
    }

    pub fn column(&self) -> Option<usize> {
        if let KeyValue::Column(position) = self.value { Some(position) } else { None }
    }

    /// Its name and type as a column of the index.
    pub fn attribute<'a>(&'a self, table: &'a Table) -> (&'a str, Type) {
        match &self.value {
            &KeyValue::Column(position) => (&table.columns[position].name, table.columns[position].ty),
            KeyValue::Expression { name, ty, .. } => (name, *ty),
        }
    }
}

impl Index {
    /// A B-tree that is not unique and has no keys, no name, no OID and no tree yet.
    pub fn new(table: &Table) -> Index {
        Index {
            oid: Oid(0),
            schema: table.schema,
            name: String::new(),
            table: table.oid,
            parent: None,
            tablespace: Oid(0),
            method: IndexMethod::Btree,
            is_inverted: false,
            keys: Vec::new(),
            include: Vec::new(),
            predicate: None,
            unique: false,
            nulls_distinct: true,
            primary: false,
            deferrable: false,
            exclusion: Vec::new(),
            options: Vec::new(),
            state: IndexState::Valid,
            tree: TreeId(0),
            stored_keys: None,
            key_versions: Some(Vec::new()),
            is_damaged: false,
            built_at: 0,
        }
    }

    /// Whether it was declared with a method for values that have an extent.
    pub fn is_spatial(&self) -> bool {
        matches!(self.method, IndexMethod::Gist | IndexMethod::SpGist)
    }

    pub fn layout(&self) -> IndexLayout {
        match self.method {
            // A conflict is judged by the entries alone, so they must tell all keys apart.
            _ if !self.exclusion.is_empty() => IndexLayout::Ordered,
            _ if self.is_inverted => IndexLayout::Inverted,
            IndexMethod::Hash => IndexLayout::Hashed,
            IndexMethod::Brin => IndexLayout::Summarized,
            _ => IndexLayout::Ordered,
        }
    }

    /// The positions of the columns whose values an entry holds beside its key, for index-only scans. They are those of
    /// INCLUDE, and with them the keys that their key form does not give back, such as a `numeric`.
    pub fn stored_columns(&self, table: &Table) -> Vec<usize> {
        if self.include.is_empty() || self.layout() != IndexLayout::Ordered || !self.compares_by_equality() {
            return Vec::new();
        }
        let is_lossless =
            |position: usize| KeyColumn::ascending(table.columns[position].ty.def().order()).is_lossless();
        let unreadable = self.keys.iter().skip_while(|key| key.column().is_some_and(is_lossless));
        let mut positions = self.include.clone();
        positions.extend(unreadable.filter_map(IndexKey::column));
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The types of all that an entry is made of: its keys, and then its stored columns.
    pub fn entry_types(&self, table: &Table) -> Vec<Type> {
        let stored = self.stored_columns(table).into_iter().map(|position| table.columns[position].ty);
        self.keys.iter().map(|key| key.attribute(table).1).chain(stored).collect()
    }

    /// The positions of the columns that its keys, its INCLUDE and its predicate name.
    pub fn columns_read(&self) -> Vec<usize> {
        let mut positions = self.include.clone();
        for key in &self.keys {
            positions.extend(key.value.columns_read(self.table));
        }
        positions.extend(self.predicate.iter().flat_map(|sql| sql.columns_of(self.table)));
        positions
    }

    pub fn trees(&self) -> impl Iterator<Item = TreeId> + use<> {
        [self.tree].into_iter().chain(self.stored_keys)
    }

    /// Whether this release might give a row other keys than the index has for it. It must then be built again.
    pub fn is_outdated(&self) -> bool {
        self.key_versions.as_ref().is_none_or(|used| !used.is_empty() && *used != key_versions())
    }

    /// Whether it is damaged, or is outdated and may really hold other keys. Nobody reads or writes such an index.
    pub fn awaits_rebuild(&self, table: &Table) -> bool {
        self.is_damaged
            || (self.is_outdated() && !(self.has_plain_keys(table, |_| false) && self.has_layout_of_format_1(table)))
    }

    /// Format 1 stored every key whole and in order, whatever its length and the index's method, and no column beside it.
    fn has_layout_of_format_1(&self, table: &Table) -> bool {
        let mut longest_key = Some(0);
        for key in &self.keys {
            longest_key = longest_key.zip(longest_key_bytes(key.attribute(table).1)).map(|(sum, bytes)| sum + bytes);
        }
        // Nor did it keep networks in order under an exclusion constraint.
        let excludes_networks = |(key, operator): (&IndexKey, &String)| {
            operator == "&&" && [Type::INET.oid, Type::CIDR.oid].contains(&key.attribute(table).1.base().oid)
        };
        self.layout() == IndexLayout::Ordered
            && !self.keys.iter().zip(&self.exclusion).any(excludes_networks)
            && self.stored_columns(table).is_empty()
            && longest_key.is_some_and(|bytes| bytes <= MAX_WHOLE_KEY_BYTES)
    }

    /// Whether it has an entry for every row, made of nothing but columns that hold no text and no other values, or whose
    /// order `is_also_plain`.
    pub fn has_plain_keys(&self, table: &Table, is_also_plain: impl Fn(Order) -> bool) -> bool {
        use Order::{Bool, Bytes, Float, Int, Interval, Numeric, Unsigned};
        let is_plain =
            |order| matches!(order, Bool | Int | Unsigned | Float | Numeric | Bytes | Interval) || is_also_plain(order);
        !self.is_inverted
            && self.predicate.is_none()
            && self.keys.iter().all(|key| key.column().is_some_and(|at| is_plain(table.columns[at].ty.def().order())))
    }

    /// Whether it has exactly the entries of the table's rows, so that queries can rely on it.
    pub fn is_complete(&self) -> bool {
        matches!(self.state, IndexState::Valid | IndexState::Violated) && !self.is_outdated() && !self.is_damaged
    }

    /// Whether a foreign key can refer to it, so that a change of its keys must wait for the rows that do.
    pub fn can_be_referenced(&self) -> bool {
        self.unique && self.predicate.is_none() && self.keys.iter().all(|key| key.column().is_some())
    }

    /// Whether no two rows of one committed state have equal keys.
    pub fn is_always_unique(&self) -> bool {
        self.unique && !self.deferrable && self.state == IndexState::Valid && !self.is_outdated()
    }

    /// Whether a plan can look up keys in it.
    pub fn is_searchable(&self) -> bool {
        self.is_complete()
            && matches!(self.layout(), IndexLayout::Ordered | IndexLayout::Hashed)
            && self.compares_by_equality()
    }

    /// Whether a plan can search it, but only by the rules of its exclusion constraint.
    pub fn is_laid_out_for_exclusion(&self) -> bool {
        self.state == IndexState::Valid && self.is_complete() && !self.compares_by_equality()
    }

    /// The position of the key in whose order the entries lie, after those under `=`. There is one if the only other key of an
    /// exclusion constraint is a range or a network under `&&`.
    pub fn ordered_exclusion_key(&self, table: &Table) -> Option<usize> {
        let mut others = self.exclusion.iter().enumerate().filter(|(_, operator)| *operator != "=");
        let (Some((at, operator)), None) = (others.next(), others.next()) else { return None };
        let ty = self.keys[at].attribute(table).1.base().without_typmod();
        let is_ordered = (ty.subtype().is_some() && ty.range().is_none()) || [Type::INET, Type::CIDR].contains(&ty);
        (operator == "&&" && is_ordered).then_some(at)
    }

    /// Under an exclusion constraint with any other operator, entries are laid out for that constraint alone.
    fn compares_by_equality(&self) -> bool {
        self.exclusion.iter().all(|operator| operator == "=")
    }

    /// Whether writers keep its entries.
    pub fn is_maintained(&self) -> bool {
        self.state != IndexState::Abandoned
    }

    /// Its keys and included columns, as columns of its own. A name that repeats gets a number.
    pub fn columns(&self, table: &Table) -> Vec<Column> {
        let included =
            self.include.iter().map(|&position| (&*table.columns[position].name, table.columns[position].ty));
        let mut columns: Vec<Column> = Vec::new();
        for (stem, ty) in self.keys.iter().map(|key| key.attribute(table)).chain(included) {
            let mut names = [stem.to_owned()].into_iter().chain((1..).map(|number| format!("{stem}{number}")));
            let name = names.find(|name| columns.iter().all(|column| column.name != *name));
            columns.push(Column::new(name.unwrap_or_default(), ty));
        }
        columns
    }
}

/// A bound on the length of a value's key form, if its type sets one.
fn longest_key_bytes(ty: Type) -> Option<usize> {
    const OVERHEAD_BYTES: usize = 16;
    let bytes = match ty.def().order() {
        // The high half of the modifier is the precision, and no digit takes more than a byte.
        Order::Numeric => usize::try_from(ty.typmod).ok()? >> 16,
        // Any byte may be escaped.
        _ => 2 * usize::try_from(ty.def().len).ok()?,
    };
    Some(bytes + OVERHEAD_BYTES)
}

/// The [`Index::key_versions`] of an index that is built now, if any library shapes its keys.
pub fn key_versions() -> Vec<(String, String)> {
    types::key_versions().iter().map(|&(library, version)| (library.to_owned(), version.to_owned())).collect()
}
