//! Statements, and the details of those that control a session.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statement<'a> {
    Query(&'a Query<'a>),
    Insert(&'a Insert<'a>),
    Update(&'a Update<'a>),
    Delete(&'a Delete<'a>),
    Merge(&'a Merge<'a>),
    Copy(&'a CopyStatement<'a>),
    Command(&'a Command<'a>),
    Transaction(Transaction<'a>),
    Set(Set<'a>),
    /// `RESET name`, or `RESET ALL`.
    Reset(Option<&'a str>),
    AlterSystem(super::SettingChange<'a>),
    /// `SHOW name`, or `SHOW ALL`.
    Show(Option<&'a str>),
    Explain {
        options: &'a [NamedOption<'a>],
        statement: &'a Statement<'a>,
    },
    Prepare {
        name: &'a str,
        types: &'a [TypeName<'a>],
        body: &'a Parsed<'a>,
    },
    Execute {
        name: &'a str,
        args: &'a [Expr<'a>],
    },
    /// `DEALLOCATE name`, or `DEALLOCATE ALL`.
    Deallocate(Option<&'a str>),
    Discard(Discard),
    Declare(&'a Declare<'a>),
    /// `FETCH`, or else `MOVE`.
    Fetch {
        cursor: &'a str,
        motion: FetchDirection,
        returns_rows: bool,
    },
    /// `CLOSE name`, or `CLOSE ALL`.
    Close(Option<&'a str>),
    /// `CALL`, held as `SELECT procedure(arguments)`.
    Call(&'a Statement<'a>),
    Do {
        body: &'a str,
        language: &'a str,
    },
    Listen(&'a str),
    /// `UNLISTEN name`, or `UNLISTEN *`.
    Unlisten(Option<&'a str>),
    Notify {
        channel: &'a str,
        payload: &'a str,
    },
    /// A valid statement of PostgreSQL that needs something that we lack, such as `CREATE RULE`. Running it fails.
    Unsupported(&'a str),
}

impl Statement<'_> {
    /// Whether it is a query or a write.
    pub fn is_plannable(&self) -> bool {
        matches!(self, Self::Query(_) | Self::Insert(_) | Self::Update(_) | Self::Delete(_) | Self::Merge(_))
    }
}

/// A statement and where it stands in the text, without its semicolon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parsed<'a> {
    pub statement: Statement<'a>,
    pub text: &'a str,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transaction<'a> {
    /// `start` tells `START TRANSACTION` from `BEGIN`, whose tags differ.
    Begin {
        modes: TransactionModes,
        start: bool,
    },
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(&'a str),
    Release(&'a str),
    RollbackTo(&'a str),
    Prepare(&'a str),
    /// `COMMIT PREPARED`, or `ROLLBACK PREPARED`.
    Finish {
        name: &'a str,
        commits: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionModes {
    pub isolation: Option<IsolationLevel>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Set<'a> {
    /// No values means `DEFAULT`. `TIME ZONE`, `NAMES`, `SCHEMA`, `ROLE` and the like arrive under their settings' names.
    Setting {
        name: &'a str,
        values: &'a [SetValue<'a>],
        local: bool,
    },
    FromCurrent {
        name: &'a str,
        local: bool,
    },
    Transaction(TransactionModes),
    SessionCharacteristics(TransactionModes),
    TransactionSnapshot(&'a str),
    /// No names means `ALL`.
    Constraints {
        names: &'a [QualifiedName<'a>],
        deferred: bool,
    },
}

/// Lists such as `search_path` quote their text items and not their numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetValue<'a> {
    Text(&'a str),
    Number(&'a str),
}

impl<'a> SetValue<'a> {
    pub fn as_str(self) -> &'a str {
        let (SetValue::Text(text) | SetValue::Number(text)) = self;
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CopyStatement<'a> {
    pub subject: CopySubject<'a>,
    /// `FROM` the client, or else `TO` it.
    pub is_from: bool,
    /// A file or program on the server, in place of the client.
    pub server_side: Option<&'a str>,
    /// The old unbracketed options arrive under the new names.
    pub options: &'a [NamedOption<'a>],
    pub filter: Option<&'a Expr<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopySubject<'a> {
    Table { name: QualifiedName<'a>, columns: &'a [Ident<'a>] },
    Query(Statement<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Declare<'a> {
    pub name: &'a str,
    pub binary: bool,
    pub scroll: Option<bool>,
    pub hold: bool,
    pub query: &'a Query<'a>,
}

/// Where a cursor goes. A negative number counts backward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchDirection {
    /// Moves over this many rows, and fetches them all. `ALL` is the largest number.
    Count(i64),
    /// To one row, counted from the start or the end.
    Absolute(i64),
    Relative(i64),
}
