//! The one error type, shaped like the protocol's ErrorResponse. Notices use it too.

use std::ops::{Deref, DerefMut};
use std::{fmt, io};

use crate::SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Debug,
    Log,
    Info,
    Notice,
    Warning,
    /// Ends the statement.
    Error,
    /// Ends the connection.
    Fatal,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Debug => "DEBUG",
            Severity::Log => "LOG",
            Severity::Info => "INFO",
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
            Severity::Error => "ERROR",
            Severity::Fatal => "FATAL",
        }
    }
}

/// One pointer wide, so that a `Result` costs the happy path next to nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<ErrorFields>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorFields {
    pub severity: Severity,
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// A byte offset into the statement's text. The protocol counts characters from 1, so it is converted on the way out.
    pub offset: Option<u32>,
    /// Where it happened, innermost first, a line each.
    pub context: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub data_type: Option<String>,
    pub constraint: Option<String>,
    /// Only where drivers branch on it.
    pub routine: Option<&'static str>,
}

macro_rules! text_setters {
    ($($field:ident),*) => {$(
        #[must_use]
        pub fn $field(mut self, text: impl Into<String>) -> Self {
            self.0.$field = Some(text.into());
            self
        }
    )*};
}

impl Error {
    #[cold]
    pub fn new(code: SqlState, message: impl Into<String>) -> Self {
        Error(Box::new(ErrorFields {
            severity: Severity::Error,
            code,
            message: message.into(),
            detail: None,
            hint: None,
            offset: None,
            context: None,
            schema: None,
            table: None,
            column: None,
            data_type: None,
            constraint: None,
            routine: None,
        }))
    }

    /// "`what` is not supported", with 0A000.
    #[cold]
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{what} is not supported"))
    }

    /// A fault of our own.
    #[cold]
    pub fn internal(message: impl Into<String>) -> Self {
        Error::new(SqlState::INTERNAL_ERROR, message)
    }

    /// Stored bytes that cannot be what we wrote.
    #[cold]
    pub fn corrupted(message: impl Into<String>) -> Self {
        Error::new(SqlState::DATA_CORRUPTED, message)
    }

    /// "could not `action`: `cause`", with the code that the cause calls for.
    #[cold]
    pub fn io(action: impl fmt::Display, cause: &io::Error) -> Self {
        const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];
        let code = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            io::ErrorKind::NotFound => SqlState::UNDEFINED_FILE,
            io::ErrorKind::PermissionDenied => SqlState::INSUFFICIENT_PRIVILEGE,
            io::ErrorKind::OutOfMemory => SqlState::OUT_OF_MEMORY,
            _ if cause.raw_os_error().is_some_and(|n| OUT_OF_DESCRIPTORS.contains(&n)) => {
                SqlState::INSUFFICIENT_RESOURCES
            }
            _ => SqlState::IO_ERROR,
        };
        Error::new(code, format!("could not {action}: {cause}"))
    }

    /// Whether something ran out that may come back: disk space, memory or file descriptors.
    pub fn is_shortage(&self) -> bool {
        self.code.as_str().starts_with("53")
    }

    text_setters!(detail, hint, schema, table, column, data_type, constraint);

    /// Points at a byte of the statement, unless something nearer to the cause already has.
    #[must_use]
    pub fn at(mut self, offset: u32) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// For an error in another text than the client's statement, or in something that the text does not spell out.
    #[must_use]
    pub fn without_offset(mut self) -> Self {
        self.0.offset = None;
        self
    }

    /// Adds an outer line of context.
    #[must_use]
    pub fn context(mut self, line: impl Into<String>) -> Self {
        let line = line.into();
        self.0.context = Some(match self.0.context.take() {
            Some(inner) => format!("{inner}\n{line}"),
            None => line,
        });
        self
    }

    #[must_use]
    pub fn severity(mut self, severity: Severity) -> Self {
        self.0.severity = severity;
        self
    }

    #[must_use]
    pub fn routine(mut self, routine: &'static str) -> Self {
        self.0.routine = Some(routine);
        self
    }
}

impl Deref for Error {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorFields {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.0.severity.as_str(), self.code, self.message)?;
        self.0.detail.iter().try_for_each(|detail| write!(f, " ({detail})"))
    }
}

impl std::error::Error for Error {}

/// `error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")`
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::Error::new($crate::SqlState::$code, ::std::format!($($message)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return ::std::result::Result::Err($crate::error!($($error)+))
    };
}
