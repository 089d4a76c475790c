//! Tables whose rows are computed when they are read.

use std::fmt;

use base::{Oid, Result};
use storage::Engine;
use types::{Env, Type, Value};

use crate::{Catalog, Column, Persistence, Rows, Table, oids};

/// A relation of `pg_catalog`, the same in every database.
pub struct VirtualTable {
    pub oid: Oid,
    pub name: &'static str,
    /// Whether PostgreSQL has it as a view rather than a table.
    pub is_view: bool,
    pub columns: &'static [(&'static str, Type)],
    /// The columns that `scan` can look rows up by, best first.
    pub keys: &'static [&'static str],
    pub scan: fn(&mut VirtualScan<'_>) -> Result<()>,
}

/// One reading of a virtual table.
pub struct VirtualScan<'a> {
    pub catalog: &'a Catalog,
    pub engine: &'a Engine,
    pub env: &'a mut dyn Env,
    /// One of the table's `keys`, and the value that it must have. Only a hint: the rows are filtered again.
    pub key: Option<(&'static str, &'a Value)>,
    /// The rows so far, one after another.
    pub values: &'a mut Vec<Value>,
}

impl VirtualTable {
    pub(crate) fn table(&'static self) -> Table {
        Table {
            oid: self.oid,
            schema: oids::PG_CATALOG,
            name: self.name.to_owned(),
            owner: oids::BOOTSTRAP_ROLE,
            row_type: Oid(0),
            array_type: Oid(0),
            tablespace: Oid(0),
            persistence: Persistence::Permanent,
            columns: self.columns.iter().map(|&(name, ty)| Column::new(name, ty)).collect(),
            constraints: Vec::new(),
            options: Vec::new(),
            rows: Rows::Virtual(self),
            copied_at: 0,
        }
    }
}

impl fmt::Debug for VirtualTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
