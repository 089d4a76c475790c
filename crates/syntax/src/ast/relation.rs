//! The definitions of tables, indexes, views and sequences.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary,
}

/// What the CREATE of any relation with columns starts with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RelationHead<'a> {
    pub name: QualifiedName<'a>,
    pub persistence: Persistence,
    pub if_not_exists: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TableStorage<'a> {
    pub method: Option<&'a str>,
    pub options: &'a [NamedOption<'a>],
    pub on_commit: Option<OnCommit>,
    pub tablespace: Option<Ident<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommit {
    PreserveRows,
    DeleteRows,
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateTable<'a> {
    pub head: RelationHead<'a>,
    pub elements: &'a [TableElement<'a>],
    pub storage: TableStorage<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateTableAs<'a> {
    pub head: RelationHead<'a>,
    pub columns: &'a [Ident<'a>],
    pub storage: TableStorage<'a>,
    /// A query, or an EXECUTE.
    pub source: Statement<'a>,
    pub with_data: bool,
    pub is_select_into: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableElement<'a> {
    Column(ColumnDefinition<'a>),
    Constraint(Constraint<'a>),
    Like { source: QualifiedName<'a>, including: &'a [Likeness] },
}

/// What `LIKE` may copy besides the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Comments,
    Constraints,
    Defaults,
    Generated,
    Identity,
    Indexes,
    /// Compression, statistics and storage, of which a table has none to copy.
    Physical,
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
    pub not_valid: bool,
    pub offset: u32,
}

/// A column's constraint names that column, as a table's would.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstraintKind<'a> {
    Null,
    NotNull(Ident<'a>),
    Default(SourceExpr<'a>),
    Generated { value: SourceExpr<'a>, is_virtual: bool },
    Identity(Identity<'a>),
    Check(SourceExpr<'a>),
    Key(KeyConstraint<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity<'a> {
    pub always: bool,
    pub options: &'a [SequenceOption<'a>],
}

/// `PRIMARY KEY` or `UNIQUE`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyConstraint<'a> {
    pub primary: bool,
    pub columns: &'a [Ident<'a>],
    /// `USING INDEX`, in place of all that follows.
    pub index: Option<Ident<'a>>,
    pub include: &'a [Ident<'a>],
    pub nulls_distinct: bool,
    pub options: &'a [NamedOption<'a>],
    pub tablespace: Option<Ident<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlterAction<'a> {
    AddColumn {
        definition: ColumnDefinition<'a>,
        if_not_exists: bool,
    },
    AlterColumn(&'a str, ColumnChange<'a>),
    AddConstraint(Constraint<'a>),
    ValidateConstraint(&'a str),
    Drop {
        member: Member<'a>,
        if_exists: bool,
        cascade: bool,
    },
    Rename(Member<'a>, &'a str),
    SetOptions(&'a [NamedOption<'a>]),
    ResetOptions(&'a [NamedOption<'a>]),
    SetTablespace(Ident<'a>),
    SetLogged(bool),
    SetOwner(Option<&'a str>),
    /// One that cannot change a result, such as `SET WITHOUT CLUSTER`.
    Physical,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnChange<'a> {
    SetDefault(Option<SourceExpr<'a>>),
    SetNotNull(bool),
    SetType {
        to: TypeName<'a>,
        collation: Option<QualifiedName<'a>>,
        using: Option<&'a Expr<'a>>,
    },
    SetExpression(SourceExpr<'a>),
    DropExpression {
        if_exists: bool,
    },
    AddIdentity(Identity<'a>),
    AlterIdentity {
        always: Option<bool>,
        options: &'a [SequenceOption<'a>],
    },
    DropIdentity {
        if_exists: bool,
    },
    /// Statistics, storage or compression.
    Physical,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateView<'a> {
    pub head: RelationHead<'a>,
    pub replace: bool,
    pub recursive: bool,
    pub columns: &'a [Ident<'a>],
    /// `WITH CHECK OPTION` arrives as `check_option`.
    pub options: &'a [NamedOption<'a>],
    pub query: Parsed<'a>,
}

/// Numbers are as written, and `None` stands for `NO MINVALUE` and the like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SequenceOption<'a> {
    Type(TypeName<'a>),
    Increment(&'a str),
    Min(Option<&'a str>),
    Max(Option<&'a str>),
    Start(&'a str),
    Restart(Option<&'a str>),
    Cache(&'a str),
    Cycle(bool),
    /// The parts of a column's name, or `none`.
    OwnedBy(&'a [&'a str]),
    Name(QualifiedName<'a>),
    Logged(bool),
}
