//! Tables whose rows are computed when they are read.

use std::fmt;

use base::{Oid, Result};
use storage::Engine;
use types::{Env, Type, Value};

use crate::{Catalog, Column, Grant, PUBLIC, Privileges, RelationKind, Securable, Table, oids};

/// The catalogs that only a superuser may read.
const SECRET: &[&str] = &[
    "pg_authid",
    "pg_shadow",
    "pg_statistic",
    "pg_user_mapping",
    "pg_largeobject",
    "pg_buffercache",
    "pg_file_settings",
    "pg_hba_file_rules",
    "pg_ident_file_mappings",
];

/// A relation of `pg_catalog`.
pub struct VirtualTable {
    pub oid: Oid,
    pub name: &'static str,
    /// Whether PostgreSQL has it as a view rather than a table.
    pub is_view: bool,
    pub columns: &'static [(&'static str, Type)],
    /// The columns that `scan` can look rows up by, best first.
    pub keys: &'static [&'static str],
    /// About how many rows it has in a database of a few hundred tables.
    pub typical_rows: u32,
    pub scan: fn(&mut VirtualScan<'_>) -> Result<()>,
}

/// One reading of a virtual table.
pub struct VirtualScan<'a> {
    pub table: &'static VirtualTable,
    pub catalog: &'a Catalog,
    pub engine: &'a Engine,
    pub env: &'a mut dyn Env,
    /// One of the table's `keys`, and the value that it must have. Only a hint: the rows are filtered again.
    pub key: Option<(&'static str, &'a Value)>,
    /// Columns by position, each with the integers that it may hold. Another hint, which saves computing the rest of a row.
    pub allowed: &'a [(usize, Vec<i64>)],
    /// The positions of the columns that are wanted. There is at least one.
    pub wanted: &'a [usize],
    /// The wanted columns of the rows so far, one row after another.
    pub cells: &'a mut Vec<Value>,
}

impl VirtualScan<'_> {
    /// Adds a row, unless a hint rules it out. `column` computes the value at a position.
    #[inline]
    pub fn add_row(&mut self, mut column: impl FnMut(usize, &mut dyn Env) -> Result<Value>) -> Result<()> {
        self.env.yield_point()?;
        for (position, allowed) in self.allowed {
            if !matches!(column(*position, self.env)?, Value::Int(n) if allowed.contains(&n)) {
                return Ok(());
            }
        }
        for &position in self.wanted {
            self.cells.push(column(position, self.env)?);
        }
        Ok(())
    }
}

impl VirtualTable {
    pub const DEFAULT_ROWS: u32 = 1000;

    /// A view whose rows only the session knows. It gives them in an [upcall](types::Upcalls::scan_view).
    pub const fn of_session(oid: Oid, name: &'static str, columns: &'static [(&'static str, Type)]) -> VirtualTable {
        let scan = |scan: &mut VirtualScan| {
            let mut values = Vec::new();
            scan.env.upcalls()?.scan_view(scan.table.oid, scan.key.map(|(_, key)| key), &mut values)?;
            values.chunks(scan.table.columns.len()).try_for_each(|row| scan.add_row(|at, _| Ok(row[at].clone())))
        };
        VirtualTable { oid, name, is_view: true, columns, keys: &[], typical_rows: 500, scan }
    }

    /// A guess, since virtual tables have no statistics. Those that are not small are taken to grow with the catalog.
    pub fn estimate_rows(&self, catalog: &Catalog) -> f64 {
        const TYPICAL_OBJECTS: f64 = 2000.0;
        let growth =
            if self.typical_rows < Self::DEFAULT_ROWS { 1.0 } else { catalog.object_count() as f64 / TYPICAL_OBJECTS };
        f64::from(self.typical_rows) * growth.max(1.0)
    }

    pub fn table(&'static self) -> Table {
        Table::builtin(
            self.oid,
            self.name,
            self.columns.iter().map(|&(name, ty)| Column::new(name, ty)).collect(),
            RelationKind::Virtual(self),
        )
    }
}

impl Table {
    /// A relation that is the same in every database. It is in `pg_catalog`, unless its name has `information_schema` in
    /// front.
    pub fn builtin(oid: Oid, name: &str, columns: Vec<Column>, rows: RelationKind) -> Table {
        let (schema, name) =
            name.split_once('.').map_or((oids::PG_CATALOG, name), |(_, name)| (oids::INFORMATION_SCHEMA, name));
        let mut grants = Securable::Table.default_grants(oids::BOOTSTRAP_ROLE);
        if !SECRET.contains(&name) {
            grants.push(Grant { grantee: PUBLIC, privileges: Privileges::SELECT, ..grants[0] });
        }
        Table { acl: Some(grants), ..Table::new(oid, schema, name, oids::BOOTSTRAP_ROLE, columns, rows) }
    }
}

impl fmt::Debug for VirtualTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
