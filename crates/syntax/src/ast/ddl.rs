//! Commands: statements that define or maintain tables, and answer with a tag alone.

use super::{Expr, Ident, NamedOption, QualifiedName, TypeName};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command<'a> {
    CreateTable(CreateTable<'a>),
    CreateIndex(CreateIndex<'a>),
    AlterTable {
        name: QualifiedName<'a>,
        if_exists: bool,
        actions: &'a [AlterAction<'a>],
    },
    /// `ALTER INDEX ... SET TABLESPACE`
    MoveIndex {
        name: QualifiedName<'a>,
        if_exists: bool,
        tablespace: Ident<'a>,
    },
    CreateTablespace {
        name: &'a str,
        owner: Option<&'a str>,
        location: &'a str,
    },
    DropTablespace {
        name: &'a str,
        if_exists: bool,
    },
    Drop {
        kind: ObjectKind,
        names: &'a [QualifiedName<'a>],
        if_exists: bool,
        cascade: bool,
    },
    Truncate {
        tables: &'a [QualifiedName<'a>],
        restart_identity: bool,
        cascade: bool,
    },
    Lock {
        tables: &'a [QualifiedName<'a>],
        mode: TableLockMode,
        nowait: bool,
    },
    /// `VACUUM`, or else `ANALYZE`. The old unbracketed options arrive under the new names.
    Vacuum {
        is_vacuum: bool,
        options: &'a [NamedOption<'a>],
        tables: &'a [(QualifiedName<'a>, &'a [Ident<'a>])],
    },
    Checkpoint,
}

impl Command<'_> {
    /// The command tag, which is also how messages name the command.
    pub fn tag(&self) -> &'static str {
        match self {
            Command::CreateTable(_) => "CREATE TABLE",
            Command::CreateIndex(_) => "CREATE INDEX",
            Command::AlterTable { .. } => "ALTER TABLE",
            Command::Drop { kind: ObjectKind::Table, .. } => "DROP TABLE",
            Command::Drop { kind: ObjectKind::Index, .. } => "DROP INDEX",
            Command::MoveIndex { .. } => "ALTER INDEX",
            Command::CreateTablespace { .. } => "CREATE TABLESPACE",
            Command::DropTablespace { .. } => "DROP TABLESPACE",
            Command::Truncate { .. } => "TRUNCATE TABLE",
            Command::Lock { .. } => "LOCK TABLE",
            Command::Vacuum { is_vacuum: true, .. } => "VACUUM",
            Command::Vacuum { is_vacuum: false, .. } => "ANALYZE",
            Command::Checkpoint => "CHECKPOINT",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableLockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateTable<'a> {
    pub name: QualifiedName<'a>,
    pub persistence: Persistence,
    pub if_not_exists: bool,
    pub elements: &'a [TableElement<'a>],
    pub options: &'a [NamedOption<'a>],
    pub tablespace: Option<Ident<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableElement<'a> {
    Column(ColumnDefinition<'a>),
    Constraint(Constraint<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnDefinition<'a> {
    pub name: Ident<'a>,
    pub type_name: TypeName<'a>,
    pub collation: Option<QualifiedName<'a>>,
    pub constraints: &'a [Constraint<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constraint<'a> {
    pub name: Option<&'a str>,
    pub kind: ConstraintKind<'a>,
    pub offset: u32,
}

/// A column's constraint names that column, as a table's would.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstraintKind<'a> {
    Null,
    NotNull(Ident<'a>),
    Default(SourceExpr<'a>),
    Check(SourceExpr<'a>),
    Key(KeyConstraint<'a>),
}

/// `PRIMARY KEY` or `UNIQUE`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyConstraint<'a> {
    pub primary: bool,
    pub columns: &'a [Ident<'a>],
    pub include: &'a [Ident<'a>],
    pub nulls_distinct: bool,
    pub options: &'a [NamedOption<'a>],
    pub tablespace: Option<Ident<'a>>,
}

/// An expression that the catalog keeps, with its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceExpr<'a> {
    pub expr: &'a Expr<'a>,
    pub text: &'a str,
    /// Where `text` starts.
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlterAction<'a> {
    AddConstraint(Constraint<'a>),
    SetOptions(&'a [NamedOption<'a>]),
    SetTablespace(Ident<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateIndex<'a> {
    pub name: Option<Ident<'a>>,
    pub table: QualifiedName<'a>,
    pub unique: bool,
    pub concurrently: bool,
    pub if_not_exists: bool,
    pub method: Option<Ident<'a>>,
    pub keys: &'a [IndexKey<'a>],
    pub include: &'a [Ident<'a>],
    pub nulls_distinct: bool,
    pub options: &'a [NamedOption<'a>],
    pub tablespace: Option<Ident<'a>>,
    pub filter: Option<SourceExpr<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IndexKey<'a> {
    pub value: SourceExpr<'a>,
    pub collation: Option<QualifiedName<'a>>,
    pub operator_class: Option<QualifiedName<'a>>,
    pub descending: bool,
    pub nulls_first: Option<bool>,
}
