//! A parsed body. Names of variables and labels have been resolved.

use base::{Severity, SqlState};
use binder::OnConflict;
use syntax::ast::Motion;

/// A position in [`Program::variables`].
pub type Slot = usize;
/// A position in [`Program::snippets`].
pub type Sql = usize;
/// Tells a block or a loop from the others.
pub type Label = usize;

pub struct Program {
    pub variables: Vec<Variable>,
    pub snippets: Vec<Snippet>,
    pub body: Statement,
    pub on_conflict: Option<OnConflict>,
    pub prints_strict_parameters: bool,
}

pub struct Variable {
    pub name: String,
    pub ty: Declared,
    pub is_constant: bool,
    pub not_null: bool,
    pub default: Option<Sql>,
    pub cursor: Option<BoundCursor>,
    /// Whether anything names it.
    pub is_used: bool,
    pub line: u32,
}

#[derive(Clone)]
pub enum Declared {
    Known(types::Type),
    /// As SQL spells it, with any collation.
    Named(String, Option<Vec<String>>),
    /// `%TYPE` of a variable or of a field of one.
    LikeVariable(Slot, Option<String>),
    /// `%TYPE` of a column.
    LikeColumn(Vec<String>),
    /// `%ROWTYPE`
    RowOf(Vec<String>),
    ArrayOf(Box<Declared>),
}

pub struct BoundCursor {
    pub parameters: Vec<Slot>,
    pub query: Sql,
    pub scroll: Option<bool>,
}

pub struct Snippet {
    /// A whole statement. An expression has become a SELECT.
    pub text: String,

    pub is_for_cursor: bool,
    /// The variables that it may mean, innermost first: the label of each one's block, a name that it has, and its slot.
    pub names: Vec<(String, String, Slot)>,
}

pub struct Statement {
    pub kind: Kind,
    pub line: u32,
}

pub enum Kind {
    Block(Block),
    Assign(Target, Sql),
    /// `array[index] := value`, and what does the same for a variable of any type.
    AssignItem {
        index: Sql,
        value: Sql,
        array: Slot,
        general: Sql,
    },
    /// Also a CASE, whose subject is kept in a variable for the conditions. That fails if no arm is taken.
    If {
        subject: Option<(Slot, Sql)>,
        is_case: bool,
        arms: Vec<(Sql, Vec<Statement>)>,
        otherwise: Option<Vec<Statement>>,
    },
    Loop {
        label: Label,
        driver: Driver,
        body: Vec<Statement>,
    },
    Exit {
        label: Label,
        continues: bool,
        condition: Option<Sql>,
    },
    Return(Option<Sql>),
    ReturnNext(Option<Sql>),
    ReturnQuery(Source),
    Raise(Raise),
    Assert {
        condition: Sql,
        message: Option<Sql>,
    },
    Run {
        source: Source,
        into: Vec<Target>,
        is_strict: bool,
    },
    Perform(Sql),
    Diagnostics {
        is_stacked: bool,
        items: Vec<(Target, Item)>,
    },
    Open(Opening),
    /// With no targets, a MOVE. `count` replaces the number of the motion, and keeps its sign.
    Fetch {
        cursor: Slot,
        motion: Motion,
        count: Option<Sql>,
        into: Vec<Target>,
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
    /// `None` is OTHERS.
    pub conditions: Vec<Option<SqlState>>,
    pub body: Vec<Statement>,
}

/// A variable, or a field of one.
pub struct Target {
    pub slot: Slot,
    pub field: Option<String>,
}

pub enum Source {
    Static(Sql),
    Dynamic { text: Sql, using: Vec<Sql> },
}

pub struct Opening {
    pub cursor: Slot,
    pub arguments: Vec<(Slot, Sql)>,
    pub source: Source,
    pub scroll: Option<bool>,
}

pub enum Driver {
    Endless,
    While(Sql),
    Count { counter: Slot, bounds: [Sql; 2], step: Option<Sql>, reverse: bool },
    Rows { targets: Vec<Target>, source: Source },
    Cursor { targets: Vec<Target>, opening: Opening },
    Items { targets: Vec<Target>, slice: usize, array: Sql },
}

#[derive(Default)]
pub struct Raise {
    /// `None` passes on the error that is being handled.
    pub severity: Option<Severity>,
    /// With the name or the code as it was written.
    pub condition: Option<(SqlState, String)>,
    pub format: Option<(String, Vec<Sql>)>,
    pub options: Vec<(Item, Sql)>,
}

/// What RAISE can set, and GET DIAGNOSTICS can read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Item {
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

impl Kind {
    /// For the context of an error.
    pub fn doing(&self) -> &'static str {
        match self {
            Kind::Block(_) | Kind::Nothing => "at statement block",
            Kind::Assign(..) | Kind::AssignItem { .. } => "at assignment",
            Kind::If { is_case: false, .. } => "at IF",
            Kind::If { .. } => "at CASE",
            Kind::Loop { driver, .. } => match driver {
                Driver::Endless => "at LOOP",
                Driver::While(_) => "at WHILE",
                Driver::Count { .. } => "at FOR with integer loop variable",
                Driver::Rows { source: Source::Static(_), .. } => "at FOR over SELECT rows",
                Driver::Rows { .. } => "at FOR over EXECUTE statement",
                Driver::Cursor { .. } => "at FOR over cursor",
                Driver::Items { .. } => "at FOREACH over array",
            },
            Kind::Exit { continues: false, .. } => "at EXIT",
            Kind::Exit { .. } => "at CONTINUE",
            Kind::Return(_) => "at RETURN",
            Kind::ReturnNext(_) => "at RETURN NEXT",
            Kind::ReturnQuery(_) => "at RETURN QUERY",
            Kind::Raise(_) => "at RAISE",
            Kind::Assert { .. } => "at ASSERT",
            Kind::Run { source: Source::Static(_), .. } => "at SQL statement",
            Kind::Run { .. } => "at EXECUTE",
            Kind::Perform(_) => "at PERFORM",
            Kind::Diagnostics { is_stacked: false, .. } => "at GET DIAGNOSTICS",
            Kind::Diagnostics { .. } => "at GET STACKED DIAGNOSTICS",
            Kind::Open(_) => "at OPEN",
            Kind::Fetch { into, .. } if into.is_empty() => "at MOVE",
            Kind::Fetch { .. } => "at FETCH",
            Kind::Close(_) => "at CLOSE",
            Kind::EndTransaction { commit: true, .. } => "at COMMIT",
            Kind::EndTransaction { .. } => "at ROLLBACK",
        }
    }
}
