//! Constraints and triggers.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constraint<'a> {
    pub name: Option<&'a str>,
    pub kind: ConstraintKind<'a>,
    pub attributes: ConstraintAttributes,
    pub offset: u32,
}

/// The attributes after a constraint, such as DEFERRABLE. Each is `None` if it is not written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConstraintAttributes {
    pub deferrable: Option<bool>,
    pub initially_deferred: Option<bool>,
    pub enforced: Option<bool>,
    pub inherits: Option<bool>,
    pub not_valid: bool,
}

impl ConstraintAttributes {
    pub fn is_deferrable(self) -> bool {
        self.deferrable == Some(true) || self.initially_deferred == Some(true)
    }

    pub fn mentions_deferral(self) -> bool {
        self.deferrable.or(self.initially_deferred).is_some()
    }
}

/// A constraint on a column names that column, as if it had been written as a constraint on the table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstraintKind<'a> {
    Null,
    NotNull(Ident<'a>),
    Default(SourceExpr<'a>),
    Generated {
        value: SourceExpr<'a>,
        is_virtual: bool,
    },
    Identity(Identity<'a>),
    Check(SourceExpr<'a>),
    Key(KeyConstraint<'a>),
    /// Its index, and an operator for each key of that.
    Exclusion(&'a CreateIndex<'a>, &'a [QualifiedName<'a>]),
    ForeignKey(&'a ForeignKey<'a>),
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
pub struct ForeignKey<'a> {
    pub columns: &'a [Ident<'a>],
    pub parent: QualifiedName<'a>,
    /// The referenced columns. With none, they are those of the primary key.
    pub parent_columns: &'a [Ident<'a>],
    pub match_full: bool,
    pub on_update: ReferentialAction,
    pub on_delete: ReferentialAction,
    pub set_columns: &'a [Ident<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TriggerCommand<'a> {
    pub name: &'a str,
    pub table: QualifiedName<'a>,
    pub action: TriggerAction<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TriggerAction<'a> {
    Create(&'a CreateTrigger<'a>),
    Rename(&'a str),
    Drop { if_exists: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateTrigger<'a> {
    pub replace: bool,
    pub timing: Timing,
    pub events: &'a [Event],
    pub columns: &'a [Ident<'a>],
    /// Set if it is a constraint trigger.
    pub constraint: Option<ConstraintAttributes>,
    pub from_table: Option<QualifiedName<'a>>,
    /// Each name of REFERENCING, and whether it is for the new rows.
    pub transitions: &'a [(&'a str, bool)],
    pub for_each_row: bool,
    pub condition: Option<SourceExpr<'a>>,
    pub function: QualifiedName<'a>,
    pub arguments: &'a [&'a str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Before,
    After,
    InsteadOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Insert,
    Delete,
    Update,
    Truncate,
}

/// What ENABLE or DISABLE TRIGGER is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerSelector<'a> {
    Named(&'a str),
    User,
    /// The checks of foreign keys too.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FiringMode {
    Origin,
    Replica,
    Always,
    Never,
}
