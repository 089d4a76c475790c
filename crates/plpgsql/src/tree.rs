//! A parsed body. Names of variables and labels have been resolved.

use base::{Severity, SqlState};
use binder::VariableConflict;
use syntax::ast::FetchDirection;

/// A position in [`Program::variables`].
pub type Slot = usize;
/// A position in [`Program::snippets`].
pub type SnippetId = usize;
/// Tells a block or a loop from the others.
pub type Label = usize;

pub struct Program {
    pub variables: Vec<Variable>,
    pub snippets: Vec<Snippet>,
    pub body: Statement,
    pub on_conflict: Option<VariableConflict>,
    pub prints_strict_parameters: bool,
}

pub struct Variable {
    pub name: String,
    pub ty: DeclaredType,
    pub is_constant: bool,
    pub not_null: bool,
    pub default: Option<SnippetId>,
    pub cursor: Option<BoundCursor>,
    /// Whether anything names it.
    pub is_used: bool,
    pub line: u32,
}

#[derive(Clone)]
pub enum DeclaredType {
    Known(types::Type),
    /// As SQL spells it, with any collation.
    Named(String, Option<Vec<String>>),
    /// `%TYPE` of a variable or of a field of one.
    LikeVariable(Slot, Option<String>),
    /// `%TYPE` of a column.
    LikeColumn(Vec<String>),
    /// `%ROWTYPE`
    RowOf(Vec<String>),
    ArrayOf(Box<DeclaredType>),
}

pub struct BoundCursor {
    pub parameters: Vec<Slot>,
    pub query: SnippetId,
    pub scroll: Option<bool>,
}

pub struct Snippet {
    /// A whole statement. An expression has become a SELECT.
    pub text: String,

    pub is_for_cursor: bool,
    /// The variable to which its value is assigned, if any.
    pub target: Option<Slot>,
    /// The variables that it may mean, innermost first.
    pub names: Vec<VariableName>,
}

/// One name by which a snippet can reach a variable.
pub struct VariableName {
    /// The label of the variable's block.
    pub owner: String,
    pub name: String,
    pub slot: Slot,
}

pub struct Statement {
    pub kind: StatementKind,
    pub line: u32,
}

pub enum StatementKind {
    Block(Block),
    Assign(AssignTarget, SnippetId),
    /// `array[i][j] := value`. `general` does the same in SQL, for a variable that turns out to be no plain array.
    AssignItem {
        subscripts: Vec<SnippetId>,
        value: SnippetId,
        array: Slot,
        general: SnippetId,
    },
    /// IF or CASE. A CASE keeps its subject in a variable for the conditions, and fails if no arm is taken.
    If {
        subject: Option<(Slot, SnippetId)>,
        is_case: bool,
        arms: Vec<(SnippetId, Vec<Statement>)>,
        otherwise: Option<Vec<Statement>>,
    },
    Loop {
        label: Label,
        driver: LoopKind,
        body: Vec<Statement>,
    },
    Exit {
        label: Label,
        continues: bool,
        condition: Option<SnippetId>,
    },
    Return(Option<SnippetId>),
    ReturnNext(Option<SnippetId>),
    ReturnQuery(Source),
    Raise(Raise),
    Assert {
        condition: SnippetId,
        message: Option<SnippetId>,
    },
    Run {
        source: Source,
        into: Vec<AssignTarget>,
        is_strict: bool,
    },
    Perform(SnippetId),
    Diagnostics {
        is_stacked: bool,
        items: Vec<(AssignTarget, DiagnosticsItem)>,
    },
    Open(OpenCursor),
    /// With no targets, a MOVE. `count` replaces the number of the motion, and keeps its sign.
    Fetch {
        cursor: Slot,
        motion: FetchDirection,
        count: Option<SnippetId>,
        into: Vec<AssignTarget>,
    },
    Close(Slot),
    EndTransaction {
        commit: bool,
        chain: bool,
    },
    Nothing,
}

pub struct Block {
    pub label: Label,
    pub variables: Vec<Slot>,
    pub body: Vec<Statement>,
    pub handlers: Vec<Handler>,
    /// SQLSTATE and SQLERRM, if there are handlers.
    pub error_variables: [Slot; 2],
}

pub struct Handler {
    /// The error codes that it catches. `None` is OTHERS.
    pub conditions: Vec<Option<SqlState>>,
    pub body: Vec<Statement>,
}

/// A variable, or a field of one.
pub struct AssignTarget {
    pub slot: Slot,
    pub field: Option<String>,
}

pub enum Source {
    Static(SnippetId),
    Dynamic { text: SnippetId, using: Vec<SnippetId> },
}

pub struct OpenCursor {
    pub cursor: Slot,
    pub arguments: Vec<(Slot, SnippetId)>,
    pub source: Source,
    pub scroll: Option<bool>,
}

pub enum LoopKind {
    Endless,
    While(SnippetId),
    Count { counter: Slot, bounds: [SnippetId; 2], step: Option<SnippetId>, reverse: bool },
    Rows { targets: Vec<AssignTarget>, source: Source },
    Cursor { targets: Vec<AssignTarget>, opening: OpenCursor },
    Items { targets: Vec<AssignTarget>, slice: usize, array: SnippetId },
}

#[derive(Default)]
pub struct Raise {
    /// `None` passes on the error that is being handled.
    pub severity: Option<Severity>,
    /// The error code, with the condition's name or the code as it was written.
    pub condition: Option<(SqlState, String)>,
    pub format: Option<(String, Vec<SnippetId>)>,
    pub options: Vec<(DiagnosticsItem, SnippetId)>,
}

/// What RAISE can set, and GET DIAGNOSTICS can read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DiagnosticsItem {
    RowCount,
    RoutineOid,
    CallStack,
    Code,
    Message,
    Detail,
    Hint,
    Context,
    Schema,
    Table,
    Column,
    DataType,
    Constraint,
}

impl StatementKind {
    /// What the statement is doing, for the context of an error.
    #[inline]
    pub fn activity(&self) -> &'static str {
        match self {
            StatementKind::Block(_) | StatementKind::Nothing => "at statement block",
            StatementKind::Assign(..) | StatementKind::AssignItem { .. } => "at assignment",
            StatementKind::If { is_case: false, .. } => "at IF",
            StatementKind::If { .. } => "at CASE",
            StatementKind::Loop { driver, .. } => match driver {
                LoopKind::Endless => "at LOOP",
                LoopKind::While(_) => "at WHILE",
                LoopKind::Count { .. } => "at FOR with integer loop variable",
                LoopKind::Rows { source: Source::Static(_), .. } => "at FOR over SELECT rows",
                LoopKind::Rows { .. } => "at FOR over EXECUTE statement",
                LoopKind::Cursor { .. } => "at FOR over cursor",
                LoopKind::Items { .. } => "at FOREACH over array",
            },
            StatementKind::Exit { continues: false, .. } => "at EXIT",
            StatementKind::Exit { .. } => "at CONTINUE",
            StatementKind::Return(_) => "at RETURN",
            StatementKind::ReturnNext(_) => "at RETURN NEXT",
            StatementKind::ReturnQuery(_) => "at RETURN QUERY",
            StatementKind::Raise(_) => "at RAISE",
            StatementKind::Assert { .. } => "at ASSERT",
            StatementKind::Run { source: Source::Static(_), .. } => "at SQL statement",
            StatementKind::Run { .. } => "at EXECUTE",
            StatementKind::Perform(_) => "at PERFORM",
            StatementKind::Diagnostics { is_stacked: false, .. } => "at GET DIAGNOSTICS",
            StatementKind::Diagnostics { .. } => "at GET STACKED DIAGNOSTICS",
            StatementKind::Open(_) => "at OPEN",
            StatementKind::Fetch { into, .. } if into.is_empty() => "at MOVE",
            StatementKind::Fetch { .. } => "at FETCH",
            StatementKind::Close(_) => "at CLOSE",
            StatementKind::EndTransaction { commit: true, .. } => "at COMMIT",
            StatementKind::EndTransaction { .. } => "at ROLLBACK",
        }
    }
}
