//! The constraints of tables and domains.

use std::sync::Arc;

use base::Oid;

use crate::{Catalog, Sql, Table};

#[derive(Clone, Debug)]
pub struct Constraint {
    pub oid: Oid,
    pub name: String,
    pub kind: ConstraintKind,
    pub standing: ConstraintValidity,
    pub deferral: Deferral,
    pub no_inherit: bool,
    /// Whether the table would have it even if no parent did.
    pub is_local: bool,
    /// For a partition's key or foreign key, the constraint of the partitioned table that it stands for.
    pub parent: Option<Oid>,
}

#[derive(Clone, Debug)]
pub enum ConstraintKind {
    Check {
        condition: Arc<Sql>,
    },
    /// The index has the constraint's name.
    PrimaryKey {
        index: Oid,
    },
    Unique {
        index: Oid,
    },
    Exclusion {
        index: Oid,
    },
    /// Gives a name to [`Column::not_null`](crate::Column::not_null).
    NotNull {
        column: usize,
    },
    ForeignKey(Arc<ForeignKey>),
    /// Lets SET CONSTRAINTS name a trigger.
    Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstraintValidity {
    Valid,
    /// Rows that are older than the constraint may break it.
    NotValid,
    NotEnforced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferral {
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<usize>,
    /// The table that is referenced, its columns, and its unique index on those.
    pub parent: Oid,
    pub parent_columns: Vec<usize>,
    pub index: Oid,
    /// MATCH FULL: a key must be all NULL or have no NULL.
    pub match_full: bool,
    pub on_update: ReferentialAction,
    pub on_delete: ReferentialAction,
    /// The columns that ON DELETE SET NULL or SET DEFAULT lists, if any.
    pub set_columns: Vec<usize>,
}

/// What becomes of the rows that refer to a key that goes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl Constraint {
    /// A valid constraint that is not deferrable.
    pub fn new(oid: Oid, name: String, kind: ConstraintKind) -> Constraint {
        Constraint {
            oid,
            name,
            kind,
            standing: ConstraintValidity::Valid,
            deferral: Deferral::NotDeferrable,
            no_inherit: false,
            is_local: true,
            parent: None,
        }
    }

    /// The index that belongs to it.
    pub fn index(&self) -> Option<Oid> {
        use ConstraintKind::{Exclusion, PrimaryKey, Unique};
        let (PrimaryKey { index } | Unique { index } | Exclusion { index }) = self.kind else { return None };
        Some(index)
    }

    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        if let ConstraintKind::ForeignKey(key) = &self.kind { Some(key) } else { None }
    }

    pub fn is_enforced(&self) -> bool {
        self.standing != ConstraintValidity::NotEnforced
    }
}

impl Table {
    pub fn foreign_keys(&self) -> impl Iterator<Item = (&Constraint, &ForeignKey)> {
        self.constraints.iter().filter_map(|constraint| Some((constraint, constraint.foreign_key()?)))
    }

    pub fn not_null_of(&self, position: usize) -> Option<&Constraint> {
        self.constraints.iter().find(|it| matches!(it.kind, ConstraintKind::NotNull { column } if column == position))
    }

    /// Sets [`constrained_at`](Self::constrained_at) for a definition that takes the place of `old` at this snapshot.
    pub(crate) fn stamp_constraints(self: &mut Arc<Table>, old: &Table, snapshot: u64) {
        let is_newly_required = |position| self.is_never_null(position) && !old.is_never_null(position);
        let is_stricter =
            (0..old.columns.len()).any(is_newly_required) || (self.bound.is_some() && old.bound.is_none());
        let since = if is_stricter { snapshot } else { old.constrained_at };
        if since > self.constrained_at {
            Arc::make_mut(self).constrained_at = since;
        }
    }

    /// Whether every current row has a value in the column.
    pub fn is_never_null(&self, position: usize) -> bool {
        self.not_null_of(position).is_some_and(|constraint| constraint.standing == ConstraintValidity::Valid)
    }

    /// Panics if there is none.
    pub fn constraint_mut(&mut self, oid: Oid) -> &mut Constraint {
        self.constraints.iter_mut().find(|constraint| constraint.oid == oid).expect("the table has the constraint")
    }

    /// The constraint that an index belongs to.
    pub fn constraint_of(&self, index: Oid) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.index() == Some(index))
    }
}

impl Catalog {
    /// The foreign keys that refer to a table, each with the table that has it. The copies in partitions are left out.
    pub fn references_to(&self, parent: Oid) -> impl Iterator<Item = (&Arc<Table>, &Constraint, &ForeignKey)> {
        self.dependents_of(parent).filter_map(|user| self.table(user)).flat_map(move |child| {
            let keys = child.foreign_keys().filter(move |(it, key)| key.parent == parent && it.parent.is_none());
            keys.map(move |(constraint, key)| (child, constraint, key))
        })
    }

    /// The foreign keys that refer to a table's rows, directly or through a table that it is a partition of.
    pub fn references_to_rows(
        &self,
        table: &Table,
    ) -> impl Iterator<Item = (&Arc<Table>, &Constraint, &ForeignKey)> + use<'_> {
        let above = self.partition_ancestors(table).map(|parent| parent.oid);
        [table.oid].into_iter().chain(above).flat_map(|parent| self.references_to(parent))
    }

    /// A constraint of any table, with that table.
    pub fn table_constraint(&self, oid: Oid) -> Option<(&Arc<Table>, &Constraint)> {
        let table = self.table(self.containing_object(oid)?.oid())?;
        Some((table, table.constraint(oid)?))
    }
}
