//! Tables whose rows are computed when they are read.

use std::collections::HashMap;
use std::fmt;

use base::{Oid, Result};
use storage::Engine;
use types::{Env, Type, Value};

use super::row_types::row_types;
use crate::{
    Catalog, Column, Event, Grant, PUBLIC, Privileges, RelationKind, Securable, Sql, Table, Timing, Trigger,
    TriggerEnabled, oids,
};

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

/// Those in which some columns can be updated.
const UPDATABLE: &[&str] =
    &["pg_attribute", "pg_constraint", "pg_database", "pg_enum", "pg_index", "pg_settings", "pg_trigger"];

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
    /// Whether each row's cells end with its `ctid` and its `xmin`.
    pub has_system_columns: bool,
    /// If so, how many rows there have been about each object.
    pub counts: HashMap<Oid, u16>,
    /// The wanted columns of the rows so far, one row after another.
    pub cells: &'a mut Vec<Value>,
}

impl VirtualScan<'_> {
    /// Adds a row, unless a hint rules it out. `column` computes the value at a position. Past the last, it gives the OID
    /// of the object that the row is about, or NULL if that is in the first key, or else the first column.
    #[inline]
    pub fn add_row(&mut self, mut column: impl FnMut(usize, &mut dyn Env) -> Result<Value>) -> Result<()> {
        self.env.yield_point()?;
        let system = if self.has_system_columns { Some(self.system_columns(&mut column)?) } else { None };
        for (position, allowed) in self.allowed {
            if !matches!(column(*position, self.env)?, Value::Int(n) if allowed.contains(&n)) {
                return Ok(());
            }
        }
        for &position in self.wanted {
            self.cells.push(column(position, self.env)?);
        }
        self.cells.extend(system.into_iter().flatten());
        Ok(())
    }

    /// A row's `ctid` is its object and its place among that object's rows. Its `xmin` is the object's last writer.
    fn system_columns(&mut self, column: &mut dyn FnMut(usize, &mut dyn Env) -> Result<Value>) -> Result<[Value; 2]> {
        const BOOTSTRAP_XID: u32 = 1;
        let VirtualTable { columns, keys, .. } = self.table;
        let key = columns.iter().position(|(name, _)| keys.first() == Some(name)).unwrap_or(0);
        let object = match column(columns.len(), self.env)? {
            Value::Null => column(key, self.env)?,
            object => object,
        };
        let object = if let Value::Int(oid) = object { Oid(oid as u32) } else { Oid(0) };
        let count = self.counts.entry(object).or_default();
        *count = count.wrapping_add(1);
        let writer = self.catalog.writer_of(object).map_or(BOOTSTRAP_XID, |writer| writer.0 as u32);
        Ok([i64::from(object.0) << 16 | i64::from(*count), writer.into()].map(Value::Int))
    }
}

impl VirtualTable {
    pub const DEFAULT_ROWS: u32 = 1000;

    /// A view whose rows only the session knows. It gives them in an [upcall](types::Upcalls::scan_view).
    pub const fn of_session(oid: Oid, name: &'static str, columns: &'static [(&'static str, Type)]) -> VirtualTable {
        let scan = |scan: &mut VirtualScan| {
            let mut values = Vec::new();
            scan.env.upcalls()?.scan_view(scan.table.oid, scan.key.map(|(_, key)| key), &mut values)?;
            let mut rows = values.chunks(scan.table.columns.len());
            rows.try_for_each(|row| scan.add_row(|at, _| Ok(row.get(at).cloned().unwrap_or_default())))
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
            let updates = if name == "pg_settings" { Privileges::UPDATE } else { Privileges::SELECT };
            grants.push(Grant { grantee: PUBLIC, privileges: Privileges::SELECT | updates, ..grants[0] });
        }
        let [row_type, array_type] = row_types(oid).map(Oid);
        let table = Table::new(oid, schema, name, oids::BOOTSTRAP_ROLE, columns, rows);
        Table { acl: Some(grants), row_type, array_type, ..table }
    }

    /// For a catalog that UPDATE can change, a view of it with an INSTEAD OF trigger. The trigger has no function: the session
    /// turns each changed row into the command that it stands for.
    pub fn as_updatable_catalog(&self) -> Option<Table> {
        if !matches!(self.rows, RelationKind::Virtual(table) if UPDATABLE.contains(&table.name)) {
            return None;
        }
        let query = Sql { text: format!("SELECT * FROM {}", self.name), ..Sql::default() };
        let trigger = Trigger {
            oid: self.oid,
            name: self.name.clone(),
            function: Oid(0),
            arguments: Vec::new(),
            timing: Timing::InsteadOf,
            events: vec![Event::Update],
            columns: Vec::new(),
            for_each_row: true,
            condition: None,
            old_table: None,
            new_table: None,
            constraint: None,
            from_table: None,
            firing: TriggerEnabled::Always,
            parent: None,
        };
        Some(Table { rows: RelationKind::View(query.into()), triggers: vec![trigger], ..self.clone() })
    }

    /// Whether it is a table of `pg_catalog`, and not a view.
    pub fn is_catalog(&self) -> bool {
        matches!(self.rows, RelationKind::Virtual(table) if !table.is_view)
    }
}

impl fmt::Debug for VirtualTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
