//! The syntax tree. Nodes live in an arena and borrow from it and from the text, so they are `Copy` and never dropped.
//!
//! An `offset` is the byte of the text that an error about the node points at.

mod access;
mod constraint;
mod ddl;
mod expr;
mod json;
mod partition;
mod policy;
mod query;
mod relation;
mod routine;
mod statement;
mod text_search;
mod user_type;

use std::fmt;

pub use access::*;
pub use constraint::*;
pub use ddl::*;
pub use expr::*;
pub use json::*;
pub use partition::*;
pub use policy::*;
pub use query::*;
pub use relation::*;
pub use routine::*;
pub use statement::*;
pub use text_search::*;
pub use user_type::*;

/// An identifier: folded to lower case unless it was quoted, and cut to 63 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ident<'a> {
    pub name: &'a str,
    pub offset: u32,
}

/// The name of a relation, type, function, operator or collation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QualifiedName<'a> {
    pub database: Option<&'a str>,
    pub schema: Option<&'a str>,
    pub name: &'a str,
    pub offset: u32,
}

impl<'a> QualifiedName<'a> {
    pub fn bare(name: &'a str, offset: u32) -> Self {
        QualifiedName { database: None, schema: None, name, offset }
    }

    /// What a keyword of the grammar stands for, whatever the search path says.
    pub fn builtin(name: &'a str, offset: u32) -> Self {
        QualifiedName { database: None, schema: Some("pg_catalog"), name, offset }
    }

    /// As SQL that reads back as this name, without the database.
    pub fn quoted(&self) -> String {
        Vec::from_iter(self.schema.into_iter().chain([self.name]).map(crate::quote_identifier)).join(".")
    }
}

impl fmt::Display for QualifiedName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.iter().chain(&self.schema).try_for_each(|qualifier| write!(f, "{qualifier}."))?;
        f.write_str(self.name)
    }
}

/// A type as written. The standard's spellings are already translated: `double precision` is `pg_catalog.float8`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TypeName<'a> {
    pub name: QualifiedName<'a>,
    pub modifiers: &'a [Expr<'a>],
    /// How many pairs of brackets follow it. Any number but zero means the same array type.
    pub dimensions: u8,
}

/// An entry of an option list, such as those of COPY, VACUUM, EXPLAIN and `WITH (fillfactor = 90)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NamedOption<'a> {
    pub name: Ident<'a>,
    pub value: OptionValue<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OptionValue<'a> {
    Absent,
    /// A word, a string or a number.
    Text(&'a str),
    Star,
    List(&'a [Ident<'a>]),
}

impl<'a> NamedOption<'a> {
    pub fn boolean(&self) -> base::Result<bool> {
        let is = |words: [&str; 3]| match self.value {
            OptionValue::Text(text) => words.iter().any(|word| text.eq_ignore_ascii_case(word)),
            _ => false,
        };
        if self.value == OptionValue::Absent || is(["true", "on", "1"]) {
            Ok(true)
        } else if is(["false", "off", "0"]) {
            Ok(false)
        } else {
            base::bail!(SYNTAX_ERROR, "{} requires a Boolean value", self.name.name)
        }
    }

    pub fn text(&self) -> base::Result<&'a str> {
        match self.value {
            OptionValue::Text(text) => Ok(text),
            _ => base::bail!(SYNTAX_ERROR, "{} requires a parameter", self.name.name),
        }
    }
}
