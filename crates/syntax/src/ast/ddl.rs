//! Utility commands: statements that define or maintain objects, and answer with a command tag alone.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command<'a> {
    CreateTable(CreateTable<'a>),
    CreateTableAs(CreateTableAs<'a>),
    CreateIndex(CreateIndex<'a>),
    CreateView(CreateView<'a>),
    CreateSequence {
        head: RelationHead<'a>,
        options: &'a [SequenceOption<'a>],
    },
    AlterSequence {
        name: QualifiedName<'a>,
        if_exists: bool,
        options: &'a [SequenceOption<'a>],
    },
    /// `ALTER TABLE`, or that of another `kind` of relation.
    AlterRelation {
        kind: ObjectKind,
        name: QualifiedName<'a>,
        if_exists: bool,
        only: bool,
        actions: &'a [AlterAction<'a>],
    },
    Trigger(TriggerCommand<'a>),
    Policy(PolicyCommand<'a>),
    Access(AccessCommand<'a>),
    Refresh {
        name: QualifiedName<'a>,
        concurrently: bool,
        with_data: bool,
    },
    CreateStatistics(CreateStatistics<'a>),
    /// `SET STATISTICS`
    AlterStatistics {
        object: ObjectName<'a>,
        if_exists: bool,
        target: Option<&'a str>,
    },
    CreateCast(CreateCast<'a>),
    CreateExtension {
        name: &'a str,
        if_not_exists: bool,
        schema: Option<&'a str>,
        version: Option<&'a str>,
    },
    /// `ALTER EXTENSION … UPDATE`
    UpdateExtension {
        object: ObjectName<'a>,
        version: Option<&'a str>,
    },
    DropIndexConcurrently {
        object: ObjectName<'a>,
        if_exists: bool,
    },
    CreateRoutine(CreateRoutine<'a>),
    AlterRoutine {
        object: ObjectName<'a>,
        options: &'a [RoutineOption<'a>],
    },
    CreateAggregate(CreateAggregate<'a>),
    /// Also `CREATE DOMAIN`.
    CreateType {
        name: QualifiedName<'a>,
        definition: TypeDefinition<'a>,
    },
    AlterType {
        object: ObjectName<'a>,
        change: TypeChange<'a>,
    },
    CreateSchema {
        /// The schema's name. If there is none, it is named after its owner.
        name: Option<&'a str>,
        owner: Option<&'a str>,
        if_not_exists: bool,
        elements: &'a [Command<'a>],
    },
    CreateCollation {
        name: QualifiedName<'a>,
        if_not_exists: bool,
        source: CollationSource<'a>,
    },
    /// `ALTER COLLATION … REFRESH VERSION`, or the like of a database.
    RefreshCollationVersion(ObjectName<'a>),
    TextSearch {
        object: ObjectName<'a>,
        action: SearchAction<'a>,
    },
    CreateDatabase {
        name: &'a str,
        options: &'a [NamedOption<'a>],
    },
    AlterDatabase {
        name: &'a str,
        options: &'a [NamedOption<'a>],
        setting: Option<SettingChange<'a>>,
    },
    DropDatabase {
        name: &'a str,
        if_exists: bool,
        force: bool,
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
    /// The forms of ALTER that all kinds of object have.
    Alter {
        object: ObjectName<'a>,
        if_exists: bool,
        change: ObjectChange<'a>,
    },
    Comment {
        object: ObjectName<'a>,
        member: Option<TableMember<'a>>,
        text: Option<&'a str>,
    },
    Drop {
        objects: &'a [ObjectName<'a>],
        if_exists: bool,
        cascade: bool,
    },
    Truncate {
        tables: &'a [TableRef<'a>],
        restart_identity: bool,
        cascade: bool,
    },
    /// The kind may be a database, whose name is then empty unless it is given.
    Reindex {
        object: ObjectName<'a>,
        concurrently: bool,
    },
    Lock {
        tables: &'a [TableRef<'a>],
        mode: TableLockMode,
        nowait: bool,
    },
    /// `VACUUM`, or else `ANALYZE`. The old unbracketed options arrive under the new names.
    Vacuum {
        is_vacuum: bool,
        options: &'a [NamedOption<'a>],
        tables: &'a [(QualifiedName<'a>, &'a [Ident<'a>])],
    },
    Cluster {
        options: &'a [NamedOption<'a>],
        table: Option<QualifiedName<'a>>,
        index: Option<&'a str>,
    },
    Checkpoint,
}

impl Command<'_> {
    /// The command tag, which is also how messages name the command.
    pub fn tag(&self) -> &'static str {
        match self {
            Command::CreateTable(_) => "CREATE TABLE",
            Command::CreateTableAs(CreateTableAs { is_select_into: true, .. }) => "SELECT INTO",
            Command::CreateTableAs(CreateTableAs { materialized: Some(_), .. }) => "CREATE MATERIALIZED VIEW",
            Command::CreateTableAs(_) => "CREATE TABLE AS",
            Command::CreateIndex(_) => "CREATE INDEX",
            Command::CreateView(_) => "CREATE VIEW",
            Command::CreateSequence { .. } => "CREATE SEQUENCE",
            Command::AlterSequence { .. } => "ALTER SEQUENCE",
            Command::Trigger(command) => match command.action {
                TriggerAction::Create(_) => "CREATE TRIGGER",
                TriggerAction::Rename(_) => "ALTER TRIGGER",
                TriggerAction::Drop { .. } => "DROP TRIGGER",
            },
            Command::Policy(command) => match command.action {
                PolicyAction::Create { .. } => "CREATE POLICY",
                PolicyAction::Alter(_) | PolicyAction::Rename(_) => "ALTER POLICY",
                PolicyAction::Drop { .. } => "DROP POLICY",
            },
            Command::CreateRoutine(CreateRoutine { is_procedure: true, .. }) => "CREATE PROCEDURE",
            Command::CreateRoutine(_) => "CREATE FUNCTION",
            Command::CreateAggregate(_) => "CREATE AGGREGATE",
            Command::CreateType { definition: TypeDefinition::Domain(_), .. } => "CREATE DOMAIN",
            Command::CreateType { .. } => "CREATE TYPE",
            Command::AlterType { object, .. } => object.kind.tags()[0],
            Command::CreateSchema { .. } => "CREATE SCHEMA",
            Command::CreateCollation { .. } => "CREATE COLLATION",
            Command::TextSearch { object, action: SearchAction::Create(_) } => match object.kind {
                ObjectKind::SearchDictionary => "CREATE TEXT SEARCH DICTIONARY",
                _ => "CREATE TEXT SEARCH CONFIGURATION",
            },
            Command::TextSearch { object, .. } | Command::RefreshCollationVersion(object) => object.kind.tags()[0],
            Command::CreateDatabase { .. } => "CREATE DATABASE",
            Command::AlterDatabase { .. } => "ALTER DATABASE",
            Command::DropDatabase { .. } => "DROP DATABASE",
            Command::CreateTablespace { .. } => "CREATE TABLESPACE",
            Command::DropTablespace { .. } => "DROP TABLESPACE",
            Command::AlterRelation { kind, .. } => kind.tags()[0],
            Command::Alter { object, .. } | Command::AlterRoutine { object, .. } => object.kind.tags()[0],
            Command::Drop { objects, .. } => objects[0].kind.tags()[1],
            Command::Comment { .. } => "COMMENT",
            Command::Truncate { .. } => "TRUNCATE TABLE",
            Command::Reindex { .. } => "REINDEX",
            Command::Access(command) => command.tag(),
            Command::Refresh { .. } => "REFRESH MATERIALIZED VIEW",
            Command::CreateStatistics(_) => "CREATE STATISTICS",
            Command::AlterStatistics { .. } => "ALTER STATISTICS",
            Command::CreateCast(_) => "CREATE CAST",
            Command::CreateExtension { .. } => "CREATE EXTENSION",
            Command::UpdateExtension { .. } => "ALTER EXTENSION",
            Command::DropIndexConcurrently { .. } => "DROP INDEX",
            Command::Lock { .. } => "LOCK TABLE",
            Command::Vacuum { is_vacuum: true, .. } => "VACUUM",
            Command::Vacuum { is_vacuum: false, .. } => "ANALYZE",
            Command::Cluster { .. } => "CLUSTER",
            Command::Checkpoint => "CHECKPOINT",
        }
    }
}

macro_rules! object_kinds {
    ($($kind:ident $word:ident $($more:ident)*),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ObjectKind { $($kind),* }

        impl ObjectKind {
            pub(crate) const BY_KEYWORD: &[(crate::Keyword, ObjectKind)] = &[$((crate::Keyword::$word, Self::$kind)),*];

            /// As messages call it.
            pub fn noun(self) -> &'static str {
                match self {
                    Self::MaterializedView => "materialized view",
                    Self::Statistics => "statistics object",
                    Self::SearchConfiguration => "text search configuration",
                    Self::SearchDictionary => "text search dictionary",
                    _ => Self::BY_KEYWORD[self as usize].0.as_str(),
                }
            }

            /// The command tags of its ALTER and its DROP.
            pub fn tags(self) -> [&'static str; 2] {
                match self {
                    $(Self::$kind => [
                        concat!("ALTER ", stringify!($word) $(, " ", stringify!($more))*),
                        concat!("DROP ", stringify!($word) $(, " ", stringify!($more))*),
                    ]),*
                }
            }
        }
    };
}
object_kinds!(
    Table TABLE, Index INDEX, View VIEW, Sequence SEQUENCE, Schema SCHEMA, Database DATABASE, Type TYPE, Domain DOMAIN,
    Function FUNCTION, Procedure PROCEDURE, Routine ROUTINE, Aggregate AGGREGATE, Collation COLLATION,
    MaterializedView MATERIALIZED VIEW, Statistics STATISTICS, Tablespace TABLESPACE, Role ROLE, Cast CAST, Extension EXTENSION,
    SearchConfiguration TEXT SEARCH CONFIGURATION, SearchDictionary TEXT SEARCH DICTIONARY
);

impl ObjectKind {
    pub fn is_relation(self) -> bool {
        matches!(self, Self::Table | Self::Index | Self::View | Self::Sequence | Self::MaterializedView)
    }

    pub fn is_routine(self) -> bool {
        matches!(self, Self::Function | Self::Procedure | Self::Routine | Self::Aggregate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateStatistics<'a> {
    pub name: Option<QualifiedName<'a>>,
    pub if_not_exists: bool,
    pub kinds: &'a [Ident<'a>],
    pub keys: &'a [IndexKey<'a>],
    pub table: QualifiedName<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateCast<'a> {
    pub types: ObjectName<'a>,
    /// The cast's function. With none, the cast is WITH INOUT, and goes through text.
    pub function: Option<ObjectName<'a>>,
    pub is_implicit: bool,
    pub is_for_assignment: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CollationSource<'a> {
    Copy(QualifiedName<'a>),
    Attributes(&'a [(&'a str, super::Attribute<'a>)]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ObjectName<'a> {
    pub kind: ObjectKind,
    pub name: QualifiedName<'a>,
    /// A routine's parameters, if they are given. For a cast, its two types.
    pub parameters: Option<&'a [Parameter<'a>]>,
}

impl<'a> ObjectName<'a> {
    pub fn new(kind: ObjectKind, name: QualifiedName<'a>) -> Self {
        ObjectName { kind, name, parameters: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableMember<'a> {
    Column(&'a str),
    Constraint(&'a str),
    Trigger(&'a str),
    Policy(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectChange<'a> {
    Rename(&'a str),
    SetSchema(&'a str),
    /// `None` is the session's own role.
    SetOwner(Option<&'a str>),
}

/// A setting that belongs to a database or a routine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SettingChange<'a> {
    /// No values means `DEFAULT`, or `RESET`.
    Set(&'a str, &'a [SetValue<'a>]),
    FromCurrent(&'a str),
    ResetAll,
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

/// An expression that the catalog keeps, with its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceExpr<'a> {
    pub expr: &'a Expr<'a>,
    pub text: &'a str,
    /// Where `text` starts.
    pub offset: u32,
}
