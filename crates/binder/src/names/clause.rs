//! The places in a statement where an expression can stand.

/// Where an expression stands, which decides what it may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Clause {
    /// The select list, ORDER BY and DISTINCT ON.
    Output,
    Having,
    WindowDefinition,
    Frame,
    #[default]
    From,
    FromFunction,
    JoinCondition,
    Where,
    Filter,
    GroupBy,
    Limit,
    Offset,
    Values,
    /// The only row of an INSERT's VALUES.
    SingleRow,
    UpdateValue,
    MergeWhen,
    IndexExpression,
    IndexPredicate,
    Returning,
    Check,
    Default,
    ArgumentDefault,
    CopyFilter,
    Generation,
    /// The USING of a change of type.
    Transform,
    ExecuteParameter,
    TriggerCondition,
    Policy,
}

impl Clause {
    /// The clause's name for messages, as in "aggregate functions are not allowed in ...".
    pub fn name(self) -> &'static str {
        match self {
            Clause::Output => "SELECT",
            Clause::From => "FROM clause of their own query level",
            Clause::FromFunction => "functions in FROM",
            Clause::JoinCondition => "JOIN conditions",
            Clause::Where => "WHERE",
            Clause::Filter => "FILTER",
            Clause::GroupBy => "GROUP BY",
            Clause::Limit => "LIMIT",
            Clause::Offset => "OFFSET",
            Clause::Having => "HAVING",
            Clause::WindowDefinition => "window definitions",
            Clause::Frame => "window frames",
            Clause::Values | Clause::SingleRow => "VALUES",
            Clause::MergeWhen => "MERGE WHEN conditions",
            Clause::IndexExpression => "index expressions",
            Clause::IndexPredicate => "index predicates",
            Clause::UpdateValue => "UPDATE",
            Clause::Returning => "RETURNING",
            Clause::Check => "check constraints",
            Clause::Generation => "column generation expressions",
            Clause::Transform => "transform expressions",
            Clause::Default | Clause::ArgumentDefault => "DEFAULT expressions",
            Clause::CopyFilter => "COPY FROM WHERE conditions",
            Clause::ExecuteParameter => "EXECUTE parameters",
            Clause::TriggerCondition => "trigger WHEN conditions",
            Clause::Policy => "policy expressions",
        }
    }

    pub fn follows_grouping(self) -> bool {
        matches!(self, Clause::Output | Clause::Having | Clause::WindowDefinition)
    }
}
