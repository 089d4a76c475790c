//! How routines, triggers and foreign keys run SQL from within a statement. PostgreSQL calls this the SPI.

use std::any::Any;
use std::sync::Arc;

use base::Result;
use binder::Variables;
use executor::Sink;
use syntax::ast::FetchDirection;
use types::{Append, Type, Value};

use crate::Host;

/// Changes whenever a name may have come to mean something else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BindingVersion {
    pub catalog: u64,
    /// Of the role and the settings.
    pub scope: u64,
}

/// A statement that runs within another, and its plan.
pub struct NestedStatement {
    pub text: String,
    /// What its names meant, if it is part of a standard body.
    pub stored: Option<Arc<catalog::Sql>>,
    pub variables: Arc<Variables>,
    /// Whether it runs under the calling statement's snapshot and may change nothing, as in a STABLE function.
    pub is_read_only: bool,
    /// Whether it keeps the row ids that WHERE CURRENT OF needs. It can then only be opened as a cursor.
    pub is_for_cursor: bool,
    /// Whether the server has written it, as for a foreign key. It then needs no privileges.
    pub is_trusted: bool,
    /// Whether its text was made at run time, as for EXECUTE. It may then share a plan as a simple query does.
    pub is_dynamic: bool,
    /// The variables that stand for the one to which its value is assigned: see [`Description::append`].
    pub targets: Vec<usize>,
    /// The session's plan for it, which is opaque here.
    pub prepared: Option<Box<dyn Any + Send>>,
}

impl NestedStatement {
    pub fn new(text: impl Into<String>, variables: Arc<Variables>) -> NestedStatement {
        NestedStatement {
            text: text.into(),
            stored: None,
            variables,
            is_read_only: false,
            is_for_cursor: false,
            is_trusted: false,
            is_dynamic: false,
            targets: Vec::new(),
            prepared: None,
        }
    }
}

/// What is known of a statement before it runs.
#[derive(Default)]
pub struct Description {
    /// The names and the types of its columns, if it returns rows.
    pub columns: Option<Vec<(String, Type)>>,
    /// Whether it is an INSERT, an UPDATE, a DELETE or a MERGE.
    pub is_write: bool,
    /// Set if it is `target || piece`. It then selects only the piece, which the caller must append to the target.
    pub append: Option<Append>,
    /// For a CALL, the variable that each column goes back to, if its argument is one.
    pub outputs: Option<Vec<Option<usize>>>,
    row_type: Option<Type>,
}

impl Description {
    pub fn returning(columns: Option<Vec<(String, Type)>>) -> Description {
        Description { columns, ..Description::default() }
    }

    pub fn row_type(&mut self) -> Result<Type> {
        let columns = self.columns.iter().flatten().map(|(name, ty)| (name.as_str(), *ty));
        self.row_type.map_or_else(|| Ok(*self.row_type.insert(types::record_of(columns)?)), Ok)
    }
}

#[derive(Clone, Copy, Default)]
pub struct CursorOptions<'a> {
    /// With no name, one is made up.
    pub name: Option<&'a str>,
    pub scroll: Option<bool>,
    /// Whether it drives a loop, and so outlasts the end of a transaction.
    pub is_pinned: bool,
}

/// Runs statements from within another, to any depth. Each takes a value for each of its variables.
pub trait Spi: Host {
    /// Plans the statement unless it has a plan that is still good. This comes right before any other use of it.
    fn prepare_nested<'a>(&mut self, statement: &'a mut NestedStatement) -> Result<&'a mut Description>;

    /// Gives the number of rows. A write is done whole, however few of its rows are wanted.
    fn run_nested(
        &mut self,
        statement: &mut NestedStatement,
        values: &[Value],
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<u64>;

    fn binding_version(&self) -> BindingVersion;

    /// Whether `plpgsql.extra_errors` asks for a check.
    fn is_extra_error(&self, check: &str) -> bool;

    /// The expression of a SELECT that reads no table and calls no routine, and the number of columns that it defines. It
    /// serves while the binding version stays the same. `None` for any other statement, for one that must be prepared first,
    /// and for a volatile one in a routine that is not.
    fn formula<'a>(&self, statement: &'a mut NestedStatement) -> Option<(&'a ir::Expr, usize)>;

    /// Lets the statement that runs next end the transaction, if it is a CALL or a DO.
    fn allow_commit(&mut self);

    /// Opens a cursor on the statement, and gives its name.
    fn open_nested(
        &mut self,
        statement: &mut NestedStatement,
        values: &[Value],
        options: CursorOptions,
    ) -> Result<String>;

    /// Moves a cursor, and adds the rows that it fetches to any `rows`. Gives their number and their type.
    fn fetch_nested(
        &mut self,
        cursor: &str,
        motion: FetchDirection,
        rows: Option<&mut Vec<Vec<Value>>>,
    ) -> Result<(u64, Type)>;

    /// Only the loop that opened a pinned cursor may close it.
    fn close_nested(&mut self, cursor: &str, is_pinned: bool) -> Result<()>;

    fn begin_subtransaction(&mut self);

    fn end_subtransaction(&mut self, keep: bool);

    /// Ends the transaction, and begins another.
    fn restart_transaction(&mut self, commit: bool, chain: bool) -> Result<()>;

    /// A line for each routine that is waiting for a statement, outermost first.
    fn callers(&mut self) -> &mut Vec<CallFrame>;
}

/// Where a routine is.
#[derive(Clone)]
pub struct CallFrame {
    pub signature: Arc<str>,
    pub line: u32,
    pub doing: &'static str,
}

impl std::fmt::Display for CallFrame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PL/pgSQL function {} line {} {}", self.signature, self.line, self.doing)
    }
}
