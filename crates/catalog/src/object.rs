//! The things that a catalog holds. Each is immutable: DDL clones one, changes the copy and puts it back.

use std::sync::Arc;

use base::{Oid, TreeId};
use types::{Type, Value};

use crate::VirtualTable;

/// The unit of change, of locking and of storage.
#[derive(Clone, Debug)]
pub enum Object {
    Role(Arc<Role>),
    Database(Arc<Database>),
    Tablespace(Arc<Tablespace>),
    Schema(Arc<Schema>),
    Table(Arc<Table>),
    Index(Arc<Index>),
}

impl Object {
    pub fn oid(&self) -> Oid {
        match self {
            Object::Role(role) => role.oid,
            Object::Database(database) => database.oid,
            Object::Tablespace(tablespace) => tablespace.oid,
            Object::Schema(schema) => schema.oid,
            Object::Table(table) => table.oid,
            Object::Index(index) => index.oid,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Object::Role(role) => &role.name,
            Object::Database(database) => &database.name,
            Object::Tablespace(tablespace) => &tablespace.name,
            Object::Schema(schema) => &schema.name,
            Object::Table(table) => &table.name,
            Object::Index(index) => &index.name,
        }
    }

    /// The tree and the tablespace of a stored table or an index.
    pub fn storage(&self) -> Option<(TreeId, Oid)> {
        match self {
            Object::Table(table) => Some((table.tree()?, table.tablespace)),
            Object::Index(index) => Some((index.tree, index.tablespace)),
            _ => None,
        }
    }

    pub fn name_space(&self) -> NameSpace {
        match self {
            Object::Role(_) => NameSpace::Roles,
            Object::Database(_) => NameSpace::Databases,
            Object::Tablespace(_) => NameSpace::Tablespaces,
            Object::Schema(_) => NameSpace::Schemas,
            Object::Table(table) => NameSpace::Relations(table.schema),
            Object::Index(index) => NameSpace::Relations(index.schema),
        }
    }
}

macro_rules! objects {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Object {
            fn from(object: $kind) -> Object {
                Object::$kind(Arc::new(object))
            }
        }
    )*};
}
objects!(Role, Database, Tablespace, Schema, Table, Index);

/// A set of objects within which names are unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NameSpace {
    Roles,
    Databases,
    Tablespaces,
    Schemas,
    /// The tables and indexes of one schema.
    Relations(Oid),
}

impl NameSpace {
    /// Whether its objects belong to the cluster rather than to one database.
    pub fn is_shared(self) -> bool {
        matches!(self, NameSpace::Roles | NameSpace::Databases | NameSpace::Tablespaces)
    }
}

#[derive(Clone, Debug)]
pub struct Role {
    pub oid: Oid,
    pub name: String,
    pub superuser: bool,
    pub can_login: bool,
    /// A SCRAM verifier, as `pg_authid` shows it.
    pub password: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Database {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub tablespace: Oid,
    pub is_template: bool,
    pub allows_connections: bool,
}

/// Storage knows its location.
#[derive(Clone, Debug)]
pub struct Tablespace {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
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
#[derive(Clone, Copy, Debug)]
pub enum Rows {
    Stored(TreeId),
    Virtual(&'static VirtualTable),
}

impl Table {
    /// The columns that have not been dropped, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    pub fn column_named(&self, name: &str) -> Option<(usize, &Column)> {
        self.live_columns().find(|(_, column)| column.name == name)
    }

    pub fn tree(&self) -> Option<TreeId> {
        match self.rows {
            Rows::Stored(tree) => Some(tree),
            Rows::Virtual(_) => None,
        }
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
    /// SQL text.
    pub default: Option<String>,
    /// What rows that were stored before the column was added hold.
    pub missing: Value,
    pub dropped: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Column { name: name.into(), ty, not_null: false, default: None, missing: Value::Null, dropped: false }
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
    /// `condition` is SQL text.
    Check {
        condition: String,
    },
    /// The index has the constraint's name.
    PrimaryKey {
        index: Oid,
    },
    Unique {
        index: Oid,
    },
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
    pub keys: Vec<IndexKey>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexKey {
    /// A position in [`Table::columns`].
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}
