//! Whole statements, and the columns that they define.

use std::ops::Index;
use std::sync::Arc;

use base::Oid;
use catalog::Table;
use types::Type;

use crate::{Change, Expr, Query, TableRef, Write};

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

/// The name and type of every column of a statement, indexed by [`ColumnId`]. It hands out the ids.
#[derive(Clone, Debug, Default)]
pub struct Columns(Vec<ColumnInfo>);

impl Columns {
    pub fn add(&mut self, name: impl Into<String>, ty: Type) -> ColumnId {
        self.0.push(ColumnInfo { name: name.into(), ty });
        ColumnId(self.0.len() as u32 - 1)
    }

    /// Makes a reference to a table, with a new id for each of its columns.
    pub fn add_table(&mut self, table: Arc<Table>, alias: impl Into<String>) -> TableRef {
        let columns = table.columns.iter().map(|column| self.add(&column.name, table.read_type(column))).collect();
        let (row_id, writer) = (self.add("ctid", Type::TID), self.add("xmin", Type::XID));
        TableRef {
            table,
            alias: alias.into(),
            columns,
            row_id,
            xmin: writer,
            table_oid: None,
            only: false,
            policies: Vec::new(),
            barrier: Vec::new(),
            lock: None,
        }
    }

    /// Views the same rows as rows of `relative`, a parent or child table. Only the columns that `row` lacks get new ids.
    pub fn translate_table_ref(&mut self, row: &TableRef, relative: &Arc<Table>) -> TableRef {
        let column =
            |(position, column): (usize, &catalog::Column)| match row.table.corresponding_column(relative, position) {
                Some(own) => row.columns[own],
                None => self.add(&column.name, column.ty),
            };
        let columns = relative.columns.iter().enumerate().map(column).collect();
        TableRef {
            table: Arc::clone(relative),
            alias: row.alias.clone(),
            columns,
            table_oid: None,
            policies: Vec::new(),
            barrier: Vec::new(),
            ..*row
        }
    }

    /// Makes a table reference include the table's descendants, by giving it a `tableoid` column.
    pub fn add_table_oid(&mut self, row: &mut TableRef) {
        row.table_oid = Some(self.add("tableoid", Type::OID));
    }

    /// Sets the type of a column that started as `unknown`, once a use has decided it.
    pub fn set_type(&mut self, id: ColumnId, ty: Type) {
        self.0[id.index()].ty = ty;
    }

    /// Whether anything reads a column that is seldom wanted. Such a column has the type `unknown` until its first use.
    pub fn is_used(&self, id: ColumnId) -> bool {
        self[id].ty != Type::UNKNOWN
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
    /// The views and sequences that were expanded, which its plan must lock too.
    pub views: Vec<Oid>,
    /// The permission error that binding found. It is raised when the statement runs, and not when it is prepared.
    pub permission_error: Option<base::Error>,
    /// Whether a cursor reads it, and so may want only its first rows.
    pub is_for_cursor: bool,
}

/// Expressions over the row of one table, with no subquery. They are computed in order, and the column of a
/// [`Let`](crate::ExprKind::Let) keeps its value for those that follow.
pub struct RowExprs {
    pub columns: Columns,
    pub row: TableRef,
    pub values: Vec<Expr>,
}

/// What a client is told about a column of the result.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputColumn {
    pub name: String,
    pub ty: Type,
    /// The table and `attnum` that it is a plain copy of.
    pub origin: Option<(Oid, i16)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Select(Box<Query>),
    Write(Box<Write>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Select,
    Insert,
    Update,
    Delete,
    Merge,
}

impl StatementKind {
    pub fn keyword(self) -> &'static str {
        match self {
            StatementKind::Select => "SELECT",
            StatementKind::Insert => "INSERT",
            StatementKind::Update => "UPDATE",
            StatementKind::Delete => "DELETE",
            StatementKind::Merge => "MERGE",
        }
    }
}

impl Command {
    pub fn kind(&self) -> StatementKind {
        let Command::Write(write) = self else { return StatementKind::Select };
        match write.change {
            Change::Insert { .. } => StatementKind::Insert,
            Change::Update { .. } => StatementKind::Update,
            Change::Delete { .. } => StatementKind::Delete,
            Change::Merge(_) => StatementKind::Merge,
        }
    }

    /// The columns of its result.
    pub fn output(&self) -> Vec<ColumnId> {
        match self {
            Command::Select(query) => query.output.clone(),
            Command::Write(write) => write.returning.iter().map(|target| target.id).collect(),
        }
    }
}
