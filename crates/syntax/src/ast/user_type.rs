//! The commands that define and change types.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TypeDefinition<'a> {
    Enum(&'a [&'a str]),
    Composite(&'a [ColumnDefinition<'a>]),
    Range(&'a [(&'a str, Attribute<'a>)]),
    /// As the definition of a column.
    Domain(&'a ColumnDefinition<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TypeChange<'a> {
    /// `neighbor` is a label, and whether the new one goes before it.
    AddLabel {
        label: &'a str,
        if_not_exists: bool,
        neighbor: Option<(&'a str, bool)>,
    },
    RenameLabel {
        old: &'a str,
        new: &'a str,
    },
    Attributes(&'a [AttributeChange<'a>]),
    Domain(DomainChange<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttributeChange<'a> {
    Add(ColumnDefinition<'a>),
    Drop { name: &'a str, if_exists: bool, cascade: bool },
    SetType(ColumnDefinition<'a>),
    Rename { old: &'a str, new: &'a str },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DomainChange<'a> {
    SetDefault(Option<SourceExpr<'a>>),
    DropNotNull,
    /// SET NOT NULL is one of these.
    AddConstraint(Constraint<'a>),
    DropConstraint {
        name: &'a str,
        if_exists: bool,
    },
    RenameConstraint {
        old: &'a str,
        new: &'a str,
    },
    Validate(&'a str),
}
