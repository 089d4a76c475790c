//! Row-level security.

use super::{Event, QualifiedName, RoleName, SourceExpr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PolicyCommand<'a> {
    pub name: &'a str,
    pub table: QualifiedName<'a>,
    pub action: PolicyAction<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyAction<'a> {
    Create { is_permissive: bool, scope: PolicyScope, terms: PolicyTerms<'a> },
    Alter(PolicyTerms<'a>),
    Rename(&'a str),
    Drop { if_exists: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyScope {
    All,
    Select,
    Write(Event),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PolicyTerms<'a> {
    pub roles: &'a [RoleName<'a>],
    pub using: Option<SourceExpr<'a>>,
    pub check: Option<SourceExpr<'a>>,
}
