//! The relations that have columns of their own: tables, views and sequences.

use std::sync::Arc;

use base::{Oid, TreeId};
use types::{Type, Value};

use crate::{
    Acl, Address, Constraint, ConstraintKind, PartitionBound, PartitionKey, RowSecurity, Sql, Trigger, VirtualTable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary(OnCommit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommit {
    PreserveRows,
    DeleteRows,
    Drop,
}

impl Persistence {
    pub fn is_temporary(self) -> bool {
        matches!(self, Persistence::Temporary(_))
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    /// The type of its rows, and of an array of those. Zero for a sequence.
    pub row_type: Oid,
    pub array_type: Oid,
    /// Zero for the database's own.
    pub tablespace: Oid,
    pub persistence: Persistence,
    /// In stored order, dropped ones included. A column's position here is its `attnum` less one.
    pub columns: Vec<Column>,
    pub constraints: Vec<Constraint>,
    /// In order of their names, which is the order in which they fire.
    pub triggers: Vec<Trigger>,
    /// The constraints that DISABLE TRIGGER ALL has stopped checking on writes to this table.
    pub suspended: Vec<Oid>,
    pub replica_identity: ReplicaIdentity,
    /// The index that CLUSTER ON has named. It may be gone.
    pub clustered_on: Option<Oid>,
    /// Storage parameters, each as `name=value`.
    pub options: Vec<String>,
    pub rows: RelationKind,
    pub materialized: Option<Materialized>,
    /// The tables that it inherits from. With a `bound` there is one, of which it is a partition.
    pub parents: Vec<Oid>,
    pub bound: Option<PartitionBound>,
    /// Whether DETACH CONCURRENTLY has begun. Its parent then no longer reads or fills it, though older statements still may.
    pub is_detaching: bool,
    /// While it is detaching, the oldest snapshot for which it is no longer part of its parent. It is not stored.
    pub detached_at: u64,
    /// The oldest snapshot all of whose rows obey its NOT NULL constraints and its bound. An older one may see rows that were
    /// deleted to make way for those.
    pub constrained_at: u64,
    /// How often a USING has computed its values anew, and so may have changed what they mean.
    pub conversions: usize,
    pub partition_key: Option<PartitionKey>,
    pub security: RowSecurity,
    pub acl: Acl,
    pub distinct_counts: Option<Arc<DistinctCounts>>,
}

/// What ANALYZE has counted.
#[derive(Debug, PartialEq)]
pub struct DistinctCounts {
    /// They hold only while the table's rows are in this tree.
    pub tree: TreeId,
    pub rows: usize,
    /// By the column's position.
    pub columns: Vec<Option<DistinctCount>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DistinctCount {
    pub counted: usize,
    /// What the table's sample suggested at the time.
    pub sampled: usize,
}

/// What makes a stored table a materialized view.
#[derive(Clone, Debug)]
pub struct Materialized {
    pub query: Arc<Sql>,
    pub is_populated: bool,
}

/// What ALTER TABLE ... REPLICA IDENTITY has asked for. It is recorded, and has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaIdentity {
    Default,
    Nothing,
    Full,
    /// The index may be gone.
    Index(Oid),
}

/// Where a table's rows come from.
#[derive(Clone, Debug)]
pub enum RelationKind {
    Stored(TreeId),
    Virtual(&'static VirtualTable),
    View(Arc<Sql>),
    /// The one row that shows the state of a sequence.
    Sequence(Sequence),
    /// A composite type, which has columns and no rows.
    Composite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sequence {
    /// Holds the counter. A change that can be rolled back takes a new tree.
    pub tree: TreeId,
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cache: i64,
    pub cycles: bool,
    /// The column that takes the sequence with it when it is dropped.
    pub owned_by: Option<Address>,
}

impl Table {
    /// A permanent relation with nothing but columns, and with no row type yet.
    pub fn new(oid: Oid, schema: Oid, name: &str, owner: Oid, columns: Vec<Column>, rows: RelationKind) -> Table {
        Table {
            oid,
            schema,
            name: name.to_owned(),
            owner,
            row_type: Oid(0),
            array_type: Oid(0),
            tablespace: Oid(0),
            persistence: Persistence::Permanent,
            columns,
            constraints: Vec::new(),
            triggers: Vec::new(),
            suspended: Vec::new(),
            replica_identity: ReplicaIdentity::Default,
            clustered_on: None,
            options: Vec::new(),
            rows,
            materialized: None,
            parents: Vec::new(),
            bound: None,
            is_detaching: false,
            detached_at: 0,
            constrained_at: 0,
            conversions: 0,
            partition_key: None,
            security: RowSecurity::default(),
            distinct_counts: None,
            acl: None,
        }
    }

    /// The columns that have not been dropped, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    pub fn column_named(&self, name: &str) -> Option<(usize, &Column)> {
        self.live_columns().find(|(_, column)| column.name == name)
    }

    pub fn constraint_named(&self, name: &str) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.name == name)
    }

    pub fn constraint(&self, oid: Oid) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.oid == oid)
    }

    pub fn trigger(&self, oid: Oid) -> Option<&Trigger> {
        self.triggers.iter().find(|trigger| trigger.oid == oid)
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether a Boolean option is on.
    pub fn has_option(&self, name: &str) -> bool {
        self.option(name).and_then(types::scalar::parse_bool) == Some(true)
    }

    /// The tree of its rows.
    pub fn tree(&self) -> Option<TreeId> {
        if let RelationKind::Stored(tree) = self.rows { Some(tree) } else { None }
    }

    pub fn sequence(&self) -> Option<&Sequence> {
        if let RelationKind::Sequence(sequence) = &self.rows { Some(sequence) } else { None }
    }

    pub fn view(&self) -> Option<&Arc<Sql>> {
        if let RelationKind::View(query) = &self.rows { Some(query) } else { None }
    }

    /// The query of a view, materialized or not.
    pub fn query(&self) -> Option<&Arc<Sql>> {
        self.view().or(self.materialized.as_ref().map(|it| &it.query))
    }

    /// The type that a query sees in one of its columns. All text in the catalogs sorts as `name` does.
    pub fn read_type(&self, column: &Column) -> Type {
        match self.rows {
            RelationKind::Virtual(it) if !it.is_view => {
                column.ty.collated(Type::NAME.derivation()).unwrap_or(column.ty)
            }
            _ => column.ty,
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
    /// The default, or the expression that computes a generated or identity column.
    pub default: Option<Arc<Sql>>,
    pub generated: Option<Generated>,
    /// The value of the column in rows that were stored before it was added (PostgreSQL's `attmissingval`).
    pub missing: Value,
    pub dropped: bool,
    /// Whether the table would have it even if no parent did.
    pub is_local: bool,
    pub tuning: Tuning,
    pub acl: Acl,
    /// Whether its values were stored under another version of the stemmers.
    pub predates_stemmers: bool,
}

/// What ALTER COLUMN has asked for that cannot change a result. It is only recorded.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    /// The number of dimensions that an array was declared with. It binds no value.
    pub dimensions: u8,
    pub statistics: Option<i32>,
    /// The letters of `attstorage` and `attcompression`.
    pub storage: Option<u8>,
    pub compression: Option<u8>,
    /// Each as `name=value`.
    pub options: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generated {
    /// From the other columns of the row: when that is written, or for a virtual column when it is read.
    Expression {
        is_virtual: bool,
    },
    Identity {
        always: bool,
    },
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Column {
            name: name.into(),
            ty,
            not_null: false,
            default: None,
            generated: None,
            missing: Value::Null,
            dropped: false,
            is_local: true,
            tuning: Tuning::default(),
            acl: None,
            predates_stemmers: false,
        }
    }

    /// Whether its type is one of text search, whose values hold stems.
    pub fn has_search_type(&self) -> bool {
        [Type::TSVECTOR, Type::TSQUERY].contains(&self.ty.base().element().unwrap_or(self.ty).base())
    }

    /// Whether it may hold stems that a search no longer looks for.
    pub fn may_have_outdated_stems(&self) -> bool {
        self.predates_stemmers && !self.dropped && (self.has_search_type() || self.is_generated())
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.generated, Some(Generated::Identity { .. }))
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.generated, Some(Generated::Expression { .. }))
    }

    pub fn is_virtual(&self) -> bool {
        self.generated == Some(Generated::Expression { is_virtual: true })
    }
}
