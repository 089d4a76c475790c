//! Table hierarchies: tables that inherit from others, as partitions or by INHERITS.
//!
//! A child has every column of its parents under the same name, in whatever position. A partitioned table, and each of
//! its indexes, has a tree like any other, which stays empty.

use std::collections::BTreeSet;
use std::sync::Arc;

use base::{Oid, Result};
use types::row::{self, RowReader};
use types::{Type, Value};

use crate::{Catalog, Constraint, ConstraintKind, Index, IndexKey, Table};

#[derive(Clone, Debug)]
pub struct PartitionKey {
    pub strategy: PartitionStrategy,
    pub keys: Vec<IndexKey>,
    /// It counts only for hash partitions.
    pub hash_version: types::versions::HashVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionStrategy {
    Range,
    List,
    Hash,
}

impl PartitionStrategy {
    pub const ALL: [PartitionStrategy; 3] =
        [PartitionStrategy::Range, PartitionStrategy::List, PartitionStrategy::Hash];

    pub fn name(self) -> &'static str {
        ["range", "list", "hash"][self as usize]
    }
}

/// The keys that a partition takes. The catalog keeps each value as a row of one column.
#[derive(Clone, Debug)]
pub enum PartitionBound<V = Vec<u8>> {
    Default,
    List(Vec<V>),
    /// `from` is inclusive, and `to` is exclusive.
    Range {
        from: Vec<RangeBound<V>>,
        to: Vec<RangeBound<V>>,
    },
    Hash {
        modulus: usize,
        remainder: usize,
    },
}

/// One column of one end of a range.
#[derive(Clone, Debug)]
pub enum RangeBound<V = Vec<u8>> {
    Min,
    At(V),
    Max,
}

impl<V> PartitionBound<V> {
    /// `convert` is also given the position of the value's column in the key.
    fn map<W>(&self, convert: impl Fn(usize, &V) -> Result<W>) -> Result<PartitionBound<W>> {
        let edge = |(column, edge): (usize, &RangeBound<V>)| match edge {
            RangeBound::Min => Ok(RangeBound::Min),
            RangeBound::At(value) => convert(column, value).map(RangeBound::At),
            RangeBound::Max => Ok(RangeBound::Max),
        };
        let end = |edges: &[RangeBound<V>]| edges.iter().enumerate().map(edge).collect::<Result<_>>();
        Ok(match self {
            PartitionBound::Default => PartitionBound::Default,
            PartitionBound::List(values) => {
                PartitionBound::List(values.iter().map(|it| convert(0, it)).collect::<Result<_>>()?)
            }
            PartitionBound::Range { from, to } => PartitionBound::Range { from: end(from)?, to: end(to)? },
            &PartitionBound::Hash { modulus, remainder } => PartitionBound::Hash { modulus, remainder },
        })
    }
}

impl PartitionBound {
    pub fn decode(&self, types: &[Type]) -> Result<PartitionBound<Value>> {
        self.map(|column, stored| {
            let mut value = Value::Null;
            RowReader::new(stored)?.read_into(types[column].def(), &mut value).map(|()| value)
        })
    }
}

impl PartitionBound<Value> {
    pub fn encode(&self, types: &[Type]) -> Result<PartitionBound> {
        self.map(|column, value| {
            let mut stored = Vec::new();
            row::encode(&[types[column].def()], std::slice::from_ref(value), &mut stored);
            Ok(stored)
        })
    }
}

impl Table {
    pub fn is_partitioned(&self) -> bool {
        self.partition_key.is_some()
    }

    /// The table that it is a partition of.
    pub fn partition_of(&self) -> Option<Oid> {
        self.bound.as_ref().map(|_| self.parents[0])
    }

    pub fn is_default_partition(&self) -> bool {
        matches!(self.bound, Some(PartitionBound::Default))
    }

    /// Its partition key, as the definition of an index, which is how such expressions are bound and shown.
    pub fn key_as_index(&self) -> Index {
        Index { keys: self.partition_key.iter().flat_map(|key| key.keys.clone()).collect(), ..Index::new(self) }
    }

    pub fn key_types(&self) -> Vec<Type> {
        self.partition_key.iter().flat_map(|key| &key.keys).map(|key| key.attribute(self).1).collect()
    }

    /// The position in this table of the column that `relative`, a parent or a child, has at `position`.
    pub fn corresponding_column(&self, relative: &Table, position: usize) -> Option<usize> {
        let wanted = Some(&relative.columns[position]).filter(|column| !column.dropped)?;
        match self.columns.get(position) {
            Some(column) if column.name == wanted.name => Some(position),
            _ => self.column_named(&wanted.name).map(|(position, _)| position),
        }
    }

    /// The positions in this table of some columns of an ancestor.
    pub fn inherited(&self, ancestor: &Table, positions: &[usize]) -> Vec<usize> {
        positions.iter().filter_map(|&position| self.corresponding_column(ancestor, position)).collect()
    }
}

impl Catalog {
    /// The direct children of a table, oldest first.
    pub fn children_of(&self, parent: Oid) -> impl Iterator<Item = &Arc<Table>> {
        self.dependents_of(parent)
            .filter_map(|user| self.table(user))
            .filter(move |table| table.parents.contains(&parent))
    }

    pub fn parents_of<'a>(&'a self, child: &'a Table) -> impl Iterator<Item = &'a Arc<Table>> {
        child.parents.iter().filter_map(|&parent| self.table(parent))
    }

    /// Whether reading the table means reading others.
    pub fn is_hierarchy_root(&self, table: &Table) -> bool {
        table.is_partitioned() || self.children_of(table.oid).next().is_some()
    }

    /// The table and all that inherit from it, each once, level by level.
    pub fn with_descendants(&self, table: Oid) -> Vec<&Arc<Table>> {
        self.breadth_first(table, |table| self.children_of(table.oid).collect())
    }

    /// The table and all that it inherits from, nearest first.
    pub fn with_ancestors(&self, table: Oid) -> Vec<&Arc<Table>> {
        self.breadth_first(table, |table| self.parents_of(table).collect())
    }

    fn breadth_first<'a>(&'a self, start: Oid, next: impl Fn(&'a Table) -> Vec<&'a Arc<Table>>) -> Vec<&'a Arc<Table>> {
        let mut found = Vec::from_iter(self.table(start));
        let mut seen = BTreeSet::new();
        let mut at = 0;
        while let Some(&table) = found.get(at) {
            found.extend(next(table).into_iter().filter(|relative| seen.insert(relative.oid)));
            at += 1;
        }
        found
    }

    /// The tables that it is a partition of, nearest first.
    pub fn partition_ancestors(&self, table: &Table) -> impl Iterator<Item = &Arc<Table>> + use<'_> {
        let parent = |child: &Table| self.table(child.partition_of()?);
        std::iter::successors(parent(table), move |&table| parent(table))
    }

    /// The indexes of partitions that are attached to one of their table's.
    pub fn partitions_of_index(&self, parent: Oid) -> impl Iterator<Item = &Arc<Index>> {
        self.dependents_of(parent).filter_map(|user| self.index(user)).filter(move |index| index.parent == Some(parent))
    }

    /// From how many parents a table inherits a column.
    pub fn column_inheritances(&self, table: &Table, position: usize) -> usize {
        self.parents_of(table).filter(|parent| parent.corresponding_column(table, position).is_some()).count()
    }

    /// From how many parents a table inherits a constraint.
    pub fn constraint_inheritances(&self, table: &Table, constraint: &Constraint) -> usize {
        let hands_down =
            |parent: &&Arc<Table>| parent.corresponding_constraint(table, constraint).is_some_and(|it| !it.no_inherit);
        self.parents_of(table).filter(hands_down).count()
    }
}

impl Table {
    /// This table's copy of a constraint of `relative`, which is a parent or a child.
    pub fn corresponding_constraint(&self, relative: &Table, constraint: &Constraint) -> Option<&Constraint> {
        match constraint.kind {
            ConstraintKind::NotNull { column } => self.not_null_of(self.corresponding_column(relative, column)?),
            ConstraintKind::Check { .. } => {
                self.constraint_named(&constraint.name).filter(|it| matches!(it.kind, ConstraintKind::Check { .. }))
            }
            _ => self
                .constraints
                .iter()
                .find(|it| it.parent == Some(constraint.oid) || constraint.parent == Some(it.oid)),
        }
    }
}
