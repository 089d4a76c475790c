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
    /// The tables of INHERITS or, if there is a `bound`, the table that it is a partition of.
    pub parents: &'a [QualifiedName<'a>],
    pub bound: Option<PartitionBound<'a>>,
    pub key: Option<PartitionKey<'a>>,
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
    /// For a materialized view, the text of the query.
    pub materialized: Option<&'a str>,
}

impl<'a> CreateTableAs<'a> {
    /// With no further clause.
    pub(crate) fn plain(head: RelationHead<'a>, source: Statement<'a>) -> Self {
        let storage = TableStorage::default();
        Self { head, columns: &[], storage, source, with_data: true, is_select_into: false, materialized: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableElement<'a> {
    Column(ColumnDefinition<'a>),
    /// What a partition says of one of its parent's columns.
    Options {
        name: Ident<'a>,
        constraints: &'a [Constraint<'a>],
    },
    Constraint(Constraint<'a>),
    Like {
        source: QualifiedName<'a>,
        including: &'a [LikeOption],
    },
}

/// What `LIKE` may copy besides the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LikeOption {
    Comments,
    Constraints,
    Defaults,
    Generated,
    Identity,
    Indexes,
    Compression,
    Statistics,
    Storage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnDefinition<'a> {
    pub name: Ident<'a>,
    pub type_name: TypeName<'a>,
    pub tuning: &'a [ColumnOption<'a>],
    pub collation: Option<QualifiedName<'a>>,
    pub constraints: &'a [Constraint<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity<'a> {
    pub always: bool,
    pub options: &'a [SequenceOption<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlterAction<'a> {
    AddColumn {
        definition: ColumnDefinition<'a>,
        if_not_exists: bool,
    },
    AlterColumn(&'a str, ColumnChange<'a>),
    AddConstraint(Constraint<'a>),
    AlterConstraint(&'a str, ConstraintAttributes),
    ValidateConstraint(&'a str),
    SetFiring(TriggerSelector<'a>, FiringMode),
    SetReplicaIdentity(ReplicaIdentity<'a>),
    /// `None` for `SET WITHOUT CLUSTER`.
    ClusterOn(Option<&'a str>),
    /// `None` for the default.
    SetAccessMethod(Option<&'a str>),
    Drop {
        member: TableMember<'a>,
        if_exists: bool,
        cascade: bool,
    },
    Rename(TableMember<'a>, &'a str),
    SetOptions(&'a [NamedOption<'a>]),
    ResetOptions(&'a [NamedOption<'a>]),
    SetTablespace(Ident<'a>),
    SetLogged(bool),
    /// ATTACH PARTITION. An index has no bound.
    Attach(QualifiedName<'a>, Option<PartitionBound<'a>>),
    Detach(QualifiedName<'a>, DetachMode),
    Inherit(QualifiedName<'a>),
    NoInherit(QualifiedName<'a>),
    EnableRowSecurity(bool),
    ForceRowSecurity(bool),
    SetOwner(Option<&'a str>),
    /// `SET WITHOUT OIDS`, of which no table has any.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplicaIdentity<'a> {
    Default,
    Nothing,
    Full,
    Index(&'a str),
}

/// A change to how a column is stored or analyzed. `None` stands for the default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnOption<'a> {
    Statistics(Option<&'a str>),
    Storage(Option<&'a str>),
    Compression(Option<&'a str>),
    SetOptions(&'a [NamedOption<'a>]),
    ResetOptions(&'a [NamedOption<'a>]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnChange<'a> {
    SetDefault(Option<SourceExpr<'a>>),
    SetNotNull(bool),
    SetType { to: TypeName<'a>, collation: Option<QualifiedName<'a>>, using: Option<&'a Expr<'a>> },
    SetExpression(SourceExpr<'a>),
    DropExpression { if_exists: bool },
    AddIdentity(Identity<'a>),
    AlterIdentity { always: Option<bool>, options: &'a [SequenceOption<'a>] },
    DropIdentity { if_exists: bool },
    Tune(ColumnOption<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateIndex<'a> {
    pub name: Option<Ident<'a>>,
    pub table: QualifiedName<'a>,
    pub only: bool,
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
