//! Whole statements, and the columns that they define.

use std::ops::Index;
use std::sync::Arc;

use base::Oid;
use catalog::Table;
use types::Type;

use crate::{Computed, Expr, FromItem, Query, TableRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub u32);

impl ColumnId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct ColumnInfo {
    pub name: String,
    pub ty: Type,
}

/// Hands out a statement's column ids.
#[derive(Clone, Debug, Default)]
pub struct Columns(Vec<ColumnInfo>);

impl Columns {
    pub fn add(&mut self, name: impl Into<String>, ty: Type) -> ColumnId {
        self.0.push(ColumnInfo { name: name.into(), ty });
        ColumnId(self.0.len() as u32 - 1)
    }

    /// Defines the columns of one mention of a table.
    pub fn add_table(&mut self, table: Arc<Table>, alias: impl Into<String>) -> TableRef {
        let columns = table.columns.iter().map(|column| self.add(&column.name, column.ty)).collect();
        let (row_id, writer) = (self.add("ctid", Type::TID), self.add("xmin", Type::XID));
        TableRef { table, alias: alias.into(), columns, row_id, writer, lock: None }
    }

    /// For a column whose type is settled only by its use.
    pub fn set_type(&mut self, id: ColumnId, ty: Type) {
        self.0[id.index()].ty = ty;
    }

    /// An expression that reads the column.
    pub fn read(&self, id: ColumnId) -> Expr {
        Expr::column(id, self[id].ty)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Index<ColumnId> for Columns {
    type Output = ColumnInfo;

    fn index(&self, id: ColumnId) -> &ColumnInfo {
        &self.0[id.index()]
    }
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub command: Command,
    pub columns: Columns,
    pub parameters: Vec<Type>,
    /// Describes the query's output, or the RETURNING list.
    pub output: Vec<OutputColumn>,
}

/// What a client is told about a column of the result.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputColumn {
    pub name: String,
    pub ty: Type,
    /// The table and `attnum` that it is a plain copy of.
    pub origin: Option<(Oid, i16)>,
}

#[derive(Clone, Debug)]
pub enum Command {
    Select(Query),
    Insert(Insert),
    Update(Update),
    Delete(Delete),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Select,
    Insert,
    Update,
    Delete,
}

impl Command {
    pub fn kind(&self) -> StatementKind {
        match self {
            Command::Select(_) => StatementKind::Select,
            Command::Insert(_) => StatementKind::Insert,
            Command::Update(_) => StatementKind::Update,
            Command::Delete(_) => StatementKind::Delete,
        }
    }
}

/// The row that a write stores.
#[derive(Clone, Debug)]
pub struct NewRow {
    /// Names the row as written, for `checks` and RETURNING to read.
    pub table: TableRef,
    /// Positions in the table with their values, cast to the column's type and modifier. Defaults are among them.
    /// Any other column is NULL in an insert, and unchanged in an update.
    pub values: Vec<(usize, Expr)>,
    /// In the order in which they are tested.
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub condition: Expr,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub source: InsertSource,
    /// Its values read the source's columns.
    pub new: NewRow,
    pub returning: Vec<Computed>,
}

#[derive(Clone, Debug)]
pub enum InsertSource {
    /// One row with no columns: DEFAULT VALUES, or a single row of VALUES, whose expressions are in the new row.
    Single,
    Query(Box<Query>),
    /// The caller hands in the values of these columns, row by row, as COPY does.
    Supplied(Vec<ColumnId>),
}

#[derive(Clone, Debug)]
pub struct Update {
    /// The row as it was, for `filter` and the new values to read.
    pub target: TableRef,
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    /// With a second mention of the table.
    pub new: NewRow,
    pub returning: Vec<Computed>,
}

#[derive(Clone, Debug)]
pub struct Delete {
    pub target: TableRef,
    pub using: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub returning: Vec<Computed>,
}
