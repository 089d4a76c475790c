//! Queries, and the statements that change rows.

use super::{Expr, Ident, QualifiedName, SortKey, Statement, Subscript, TypeName, Window};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Query<'a> {
    pub with: Option<&'a With<'a>>,
    pub body: QueryBody<'a>,
    pub order_by: &'a [SortKey<'a>],
    /// `LIMIT ALL` is a null.
    pub limit: Option<&'a Expr<'a>>,
    pub skip: Option<&'a Expr<'a>>,
    pub with_ties: bool,
    pub locking: &'a [Locking<'a>],
}

impl<'a> Query<'a> {
    /// With no clause around the body.
    pub fn of(body: QueryBody<'a>) -> Self {
        Query { with: None, body, order_by: &[], limit: None, skip: None, with_ties: false, locking: &[] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueryBody<'a> {
    Select(&'a Select<'a>),
    Values(&'a [&'a [Expr<'a>]]),
    SetOperation { operator: SetOperator, all: bool, left: &'a Query<'a>, right: &'a Query<'a> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Select<'a> {
    /// Empty for a plain `DISTINCT`, or else the expressions of `DISTINCT ON`.
    pub distinct: Option<&'a [Expr<'a>]>,
    pub targets: &'a [SelectItem<'a>],
    pub from: &'a [FromItem<'a>],
    pub filter: Option<&'a Expr<'a>>,
    pub group_by: &'a [GroupItem<'a>],
    pub group_distinct: bool,
    pub having: Option<&'a Expr<'a>>,
    pub windows: &'a [(Ident<'a>, Window<'a>)],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SelectItem<'a> {
    pub expr: Expr<'a>,
    pub alias: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupItem<'a> {
    Expr(Expr<'a>),
    /// `()`
    Empty,
    Rollup(&'a [Expr<'a>]),
    Cube(&'a [Expr<'a>]),
    Sets(&'a [GroupItem<'a>]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct With<'a> {
    pub recursive: bool,
    pub tables: &'a [Cte<'a>],
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cte<'a> {
    pub name: Ident<'a>,
    pub columns: &'a [Ident<'a>],
    pub materialized: Option<bool>,
    pub statement: Statement<'a>,
    pub search: Option<Search<'a>>,
    pub cycle: Option<&'a Cycle<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Search<'a> {
    pub breadth_first: bool,
    pub by: &'a [Ident<'a>],
    pub sequence_column: Ident<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cycle<'a> {
    pub columns: &'a [Ident<'a>],
    pub mark_column: Ident<'a>,
    /// The values of `TO` and `DEFAULT`.
    pub marks: Option<(Expr<'a>, Expr<'a>)>,
    pub path_column: Ident<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Locking<'a> {
    pub strength: LockStrength,
    pub of: &'a [QualifiedName<'a>],
    pub wait: LockWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

impl LockStrength {
    pub fn clause(self) -> &'static str {
        match self {
            LockStrength::KeyShare => "FOR KEY SHARE",
            LockStrength::Share => "FOR SHARE",
            LockStrength::NoKeyUpdate => "FOR NO KEY UPDATE",
            LockStrength::Update => "FOR UPDATE",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Block,
    SkipLocked,
    NoWait,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FromItem<'a> {
    Table {
        table: &'a TableRef<'a>,
        sample: Option<&'a TableSample<'a>>,
    },
    Subquery {
        query: &'a Query<'a>,
        lateral: bool,
        alias: Option<Alias<'a>>,
    },
    /// One function, or those of `ROWS FROM`.
    Functions {
        functions: &'a [TableFunction<'a>],
        ordinality: bool,
        alias: Option<Alias<'a>>,
    },
    JsonTable(&'a super::JsonTable<'a>),
    Join(&'a Join<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableRef<'a> {
    pub name: QualifiedName<'a>,
    pub only: bool,
    pub alias: Option<Alias<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alias<'a> {
    pub name: Ident<'a>,
    pub columns: &'a [Ident<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableSample<'a> {
    pub method: QualifiedName<'a>,
    pub args: &'a [Expr<'a>],
    pub seed: Option<Expr<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableFunction<'a> {
    pub call: Expr<'a>,
    /// The columns of a function that returns `record`.
    pub definitions: &'a [(Ident<'a>, TypeName<'a>)],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Join<'a> {
    pub kind: JoinKind,
    pub left: FromItem<'a>,
    pub right: FromItem<'a>,
    pub condition: JoinCondition<'a>,
    pub alias: Option<Alias<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinCondition<'a> {
    Cross,
    Natural,
    On(Expr<'a>),
    Using { columns: &'a [Ident<'a>], alias: Option<Ident<'a>> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Insert<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: TableRef<'a>,
    pub columns: &'a [ColumnTarget<'a>],
    pub overriding: Option<Overriding>,
    /// None for `DEFAULT VALUES`.
    pub source: Option<&'a Query<'a>>,
    pub on_conflict: Option<&'a OnConflict<'a>>,
    pub returning: Option<Returning<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

/// A column that is written, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnTarget<'a> {
    pub name: Ident<'a>,
    pub path: &'a [Indirection<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Indirection<'a> {
    Field(&'a str),
    Subscript(Subscript<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OnConflict<'a> {
    pub arbiter: Option<Arbiter<'a>>,
    /// Empty for `DO NOTHING`.
    pub assignments: &'a [Assignment<'a>],
    pub filter: Option<&'a Expr<'a>>,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arbiter<'a> {
    Index { keys: &'a [super::IndexKey<'a>], filter: Option<&'a Expr<'a>> },
    Constraint(Ident<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Assignment<'a> {
    Single(ColumnTarget<'a>, Expr<'a>),
    /// `(a, b) = row`
    Multiple(&'a [ColumnTarget<'a>], Expr<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Returning<'a> {
    pub old_alias: Option<Ident<'a>>,
    pub new_alias: Option<Ident<'a>>,
    pub targets: &'a [SelectItem<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: TableRef<'a>,
    pub assignments: &'a [Assignment<'a>],
    pub from: &'a [FromItem<'a>],
    pub filter: Option<&'a Expr<'a>>,
    pub returning: Option<Returning<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delete<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: TableRef<'a>,
    pub using: &'a [FromItem<'a>],
    pub filter: Option<&'a Expr<'a>>,
    pub returning: Option<Returning<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merge<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: TableRef<'a>,
    pub source: FromItem<'a>,
    pub condition: Expr<'a>,
    pub arms: &'a [MergeArm<'a>],
    pub returning: Option<Returning<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MergeArm<'a> {
    pub when: MergeMatch,
    pub condition: Option<&'a Expr<'a>>,
    pub action: MergeAction<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMatch {
    Matched,
    /// `NOT MATCHED BY TARGET`
    NotMatchedByTarget,
    /// `NOT MATCHED BY SOURCE`
    NotMatchedBySource,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MergeAction<'a> {
    Nothing,
    /// `values` is empty for `DEFAULT VALUES`.
    Insert {
        columns: &'a [ColumnTarget<'a>],
        overriding: Option<Overriding>,
        values: &'a [Expr<'a>],
    },
    Update(&'a [Assignment<'a>]),
    Delete,
}
