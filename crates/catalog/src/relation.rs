//! Relations: tables, views and sequences, which all have columns, and indexes.

use std::sync::Arc;

use base::{Oid, TreeId};
use types::{Type, Value};

use crate::{
    Acl, Address, Constraint, ConstraintKind, PartitionBound, PartitionKey, RowSecurity, Sql, Trigger, VirtualTable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary(OnCommit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommit {
    PreserveRows,
    DeleteRows,
    Drop,
}

impl Persistence {
    pub fn is_temporary(self) -> bool {
        matches!(self, Persistence::Temporary(_))
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    /// The type of its rows, and of an array of those. Zero for a sequence or a virtual table.
    pub row_type: Oid,
    pub array_type: Oid,
    /// Zero for the database's own.
    pub tablespace: Oid,
    pub persistence: Persistence,
    /// In stored order, dropped ones included. A column's position here is its `attnum` less one.
    pub columns: Vec<Column>,
    pub constraints: Vec<Constraint>,
    /// In order of their names, which is the order in which they fire.
    pub triggers: Vec<Trigger>,
    /// The constraints that DISABLE TRIGGER ALL has stopped checking on writes to this table.
    pub suspended: Vec<Oid>,
    pub replica_identity: ReplicaIdentity,
    /// The index that CLUSTER ON has named. It may be gone.
    pub clustered_on: Option<Oid>,
    /// Storage parameters, each as `name=value`.
    pub options: Vec<String>,
    pub rows: Rows,
    pub materialized: Option<Materialized>,
    /// The tables that it inherits from. With a `bound` there is one, of which it is a partition.
    pub parents: Vec<Oid>,
    pub bound: Option<PartitionBound>,
    /// If so, its parent no longer reads or fills it, though older statements still may.
    pub is_detaching: bool,
    /// If so, the oldest snapshot for which it is no longer part of its parent. Like `copied_at`, it is not stored.
    pub detached_at: u64,
    pub partition_key: Option<PartitionKey>,
    pub security: RowSecurity,
    pub acl: Acl,
    /// The number of the oldest snapshot that sees the rows since they were copied to this tree. Zero if every one does.
    pub copied_at: u64,
}

/// What makes a stored table a materialized view.
#[derive(Clone, Debug)]
pub struct Materialized {
    pub query: Arc<Sql>,
    pub is_populated: bool,
}

/// It is only recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaIdentity {
    Default,
    Nothing,
    Full,
    /// The index may be gone.
    Index(Oid),
}

/// Where a table's rows come from.
#[derive(Clone, Debug)]
pub enum Rows {
    Stored(TreeId),
    Virtual(&'static VirtualTable),
    View(Arc<Sql>),
    /// The one row that shows the state of a sequence.
    Sequence(Sequence),
    /// It is only a type, and has none.
    Composite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sequence {
    /// Holds the counter. A change that can be rolled back takes a new tree.
    pub tree: TreeId,
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cache: i64,
    pub cycles: bool,
    /// The column that takes the sequence with it when it is dropped.
    pub owned_by: Option<Address>,
}

impl Table {
    /// A permanent relation with nothing but columns, and with no row type yet.
    pub fn new(oid: Oid, schema: Oid, name: &str, owner: Oid, columns: Vec<Column>, rows: Rows) -> Table {
        Table {
            oid,
            schema,
            name: name.to_owned(),
            owner,
            row_type: Oid(0),
            array_type: Oid(0),
            tablespace: Oid(0),
            persistence: Persistence::Permanent,
            columns,
            constraints: Vec::new(),
            triggers: Vec::new(),
            suspended: Vec::new(),
            replica_identity: ReplicaIdentity::Default,
            clustered_on: None,
            options: Vec::new(),
            rows,
            materialized: None,
            parents: Vec::new(),
            bound: None,
            is_detaching: false,
            detached_at: 0,
            partition_key: None,
            security: RowSecurity::default(),
            acl: None,
            copied_at: 0,
        }
    }

    /// The columns that have not been dropped, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    pub fn column_named(&self, name: &str) -> Option<(usize, &Column)> {
        self.live_columns().find(|(_, column)| column.name == name)
    }

    pub fn constraint_named(&self, name: &str) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.name == name)
    }

    pub fn constraint(&self, oid: Oid) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.oid == oid)
    }

    pub fn trigger(&self, oid: Oid) -> Option<&Trigger> {
        self.triggers.iter().find(|trigger| trigger.oid == oid)
    }

    /// The tree of its rows.
    pub fn tree(&self) -> Option<TreeId> {
        if let Rows::Stored(tree) = self.rows { Some(tree) } else { None }
    }

    pub fn sequence(&self) -> Option<&Sequence> {
        if let Rows::Sequence(sequence) = &self.rows { Some(sequence) } else { None }
    }

    pub fn view(&self) -> Option<&Arc<Sql>> {
        if let Rows::View(query) = &self.rows { Some(query) } else { None }
    }

    /// That of a view, materialized or not.
    pub fn query(&self) -> Option<&Arc<Sql>> {
        self.view().or(self.materialized.as_ref().map(|it| &it.query))
    }

    /// The index behind the primary key.
    pub fn primary_key(&self) -> Option<Oid> {
        self.constraints.iter().find_map(|constraint| match constraint.kind {
            ConstraintKind::PrimaryKey { index } => Some(index),
            _ => None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
    /// Also what a generated or identity column is computed by.
    pub default: Option<Arc<Sql>>,
    pub generated: Option<Generated>,
    /// What rows that were stored before the column was added hold.
    pub missing: Value,
    pub dropped: bool,
    /// Whether the table would have it even if no parent did.
    pub is_local: bool,
    pub tuning: Tuning,
    pub acl: Acl,
}

/// What ALTER COLUMN has asked for that cannot change a result. It is only recorded.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub statistics: Option<i32>,
    /// The letters of `attstorage` and `attcompression`.
    pub storage: Option<u8>,
    pub compression: Option<u8>,
    /// Each as `name=value`.
    pub options: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generated {
    /// From the other columns of the row. A virtual column is stored all the same, since nothing can tell.
    Expression {
        is_virtual: bool,
    },
    Identity {
        always: bool,
    },
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let (default, generated, missing, tuning) = Default::default();
        Column {
            name: name.into(),
            ty,
            not_null: false,
            default,
            generated,
            missing,
            dropped: false,
            is_local: true,
            tuning,
            acl: None,
        }
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.generated, Some(Generated::Identity { .. }))
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.generated, Some(Generated::Expression { .. }))
    }
}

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
    /// If so, it has an entry for each token of a row's keys, and no order.
    pub is_inverted: bool,
    pub keys: Vec<IndexKey>,
    /// The columns of INCLUDE. Entries do not hold them: they are read from the row.
    pub include: Vec<usize>,
    /// A partial index has only the rows for which this is true.
    pub predicate: Option<Arc<Sql>>,
    pub unique: bool,
    /// Whether a unique index admits equal keys that hold a NULL, as it does by default.
    pub nulls_distinct: bool,
    pub primary: bool,
    /// Whether its constraint is, so that for a while it may hold entries that conflict.
    pub deferrable: bool,
    /// If it serves an exclusion constraint, the symbol of an operator for each key.
    pub exclusion: Vec<String>,
    /// Storage parameters, each as `name=value`.
    pub options: Vec<String>,
    pub state: IndexState,
    pub tree: TreeId,
    /// The number of the oldest snapshot that can read it. Zero if every snapshot can, as after a restart.
    pub built_at: u64,
}

/// An index that is made or dropped while writers go on passes through these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexState {
    Valid,
    /// Writers keep it up to date, but it may lack older rows.
    Incomplete,
    /// Nobody uses it.
    Abandoned,
}

/// As the index was declared. All are ordered trees, of keys or of [tokens](Index::is_inverted).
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
}

#[derive(Clone, Debug)]
pub enum KeyValue {
    /// A position in [`Table::columns`].
    Column(usize),
    /// `name` is that of the index's own column.
    Expression { sql: Arc<Sql>, name: String, ty: Type },
}

impl IndexKey {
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
            built_at: 0,
        }
    }

    /// Whether no statement can ever see two equal keys.
    pub fn is_always_unique(&self) -> bool {
        self.unique && !self.deferrable && self.state == IndexState::Valid
    }

    /// Whether its entries are in the order of its keys, so that a plan can search them.
    pub fn is_searchable(&self) -> bool {
        self.state == IndexState::Valid && !self.is_inverted && self.exclusion.iter().all(|operator| operator == "=")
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
