//! Relations: tables, views and sequences, which all have columns, and indexes.

use std::sync::Arc;

use base::{Oid, TreeId};
use types::{Type, Value};

use crate::{Address, Sql, VirtualTable};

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
    /// Storage parameters, each as `name=value`.
    pub options: Vec<String>,
    pub rows: Rows,
    /// The number of the oldest snapshot that sees the rows since they were copied to this tree. Zero if every one does.
    pub copied_at: u64,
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
        let (default, generated, missing) = (None, None, Value::Null);
        Column { name: name.into(), ty, not_null: false, default, generated, missing, dropped: false }
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.generated, Some(Generated::Identity { .. }))
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.generated, Some(Generated::Expression { .. }))
    }
}

#[derive(Clone, Debug)]
pub struct Constraint {
    pub oid: Oid,
    pub name: String,
    pub kind: ConstraintKind,
}

#[derive(Clone, Debug)]
pub enum ConstraintKind {
    Check {
        condition: Arc<Sql>,
        /// Whether the rows from before it are known to pass.
        validated: bool,
    },
    /// The index has the constraint's name.
    PrimaryKey {
        index: Oid,
    },
    Unique {
        index: Oid,
    },
    /// Gives a name to [`Column::not_null`].
    NotNull {
        column: usize,
    },
}

impl Constraint {
    /// The index that belongs to it.
    pub fn index(&self) -> Option<Oid> {
        match self.kind {
            ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => Some(index),
            _ => None,
        }
    }
}

/// An object apart from its table, since two transactions may index one table at once.
#[derive(Clone, Debug)]
pub struct Index {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub table: Oid,
    /// Zero for the database's own.
    pub tablespace: Oid,
    pub method: IndexMethod,
    pub keys: Vec<IndexKey>,
    /// The columns of INCLUDE. Entries do not hold them: they are read from the row.
    pub include: Vec<usize>,
    /// A partial index has only the rows for which this is true.
    pub predicate: Option<Arc<Sql>>,
    pub unique: bool,
    /// Whether a unique index admits equal keys that hold a NULL, as it does by default.
    pub nulls_distinct: bool,
    pub primary: bool,
    /// Storage parameters, each as `name=value`.
    pub options: Vec<String>,
    pub tree: TreeId,
    /// The number of the oldest snapshot that can read it. Zero if every snapshot can, as after a restart.
    pub built_at: u64,
}

/// As the index was declared. Both are ordered trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexMethod {
    Btree,
    Hash,
}

#[derive(Clone, Debug)]
pub struct IndexKey {
    pub value: KeyValue,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug)]
pub enum KeyValue {
    /// A position in [`Table::columns`].
    Column(usize),
    /// `name` is that of the index's own column.
    Expression { sql: Arc<Sql>, name: String, ty: Type },
}

impl IndexKey {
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
